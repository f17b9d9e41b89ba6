"""The model's part in understanding a question: what to look up, and the SQL for it.

Each is one short call with constrained output, which works on small models whose tool calls are unreliable.
"""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wellread.agent.hooks import RunContext
from wellread.agent.state import fitting_length
from wellread.agent.step import step_of
from wellread.assistant.searching import content_words
from wellread.assistant.tables.catalog import Table, TableCatalog, describe
from wellread.assistant.verifier.markers import without_markers
from wellread.blocking import off_the_loop
from wellread.decoding import clean
from wellread.errors import UsageError
from wellread.llm.loose_json import as_object, parse
from wellread.llm.messages import Json, Message, Request
from wellread.retrieval.analyzer import terms

ACTIONS = {
    "mentions": 'it asks which documents or files mention something, as in "Which files speak of X?"',
    "list": "it asks which or how many documents there are",
    "overview": "it asks what all the documents cover",
    "summary": "it asks for a summary or the key points of one document",
    "read": "it asks what a numbered page, section or clause says",
    "table": "it asks for a total, count, average, largest or smallest over a table's rows",
    "draft": "it asks you to write a letter or to translate",
    "chat": "it only greets or thanks, or asks about this conversation",
    "search": "any other question",
}
PLAN_INSTRUCTIONS = "\n".join(
    [
        "Plan how to answer the user's last message from their documents. Do not answer it.",
        "question: the last message as a whole question that needs no conversation, in the same language. "
        'After "Who built the bridge?", "And the tower?" becomes "Who built the tower?"',
        "file: the document that it names, if any.",
        "action: the first of these that fits.",
        *(f"- {name}: {meaning}" for name, meaning in ACTIONS.items()),
        "targets: the word, part or subject to look for. If subjects are compared, one search for each.",
    ]
)
# At the prompt's end, or a small model copies the message as it is.
REWRITE = "What does the user want to know? As the question, write that out in full, with names in place of pronouns."
SQL_INSTRUCTIONS = (
    "Write one SQLite query that computes the answer to the question from these tables.\n"
    "For a total, use SUM. For a count, use COUNT. For the largest or smallest, use SELECT * with ORDER BY and LIMIT.\n"
    "Add no condition that the question does not ask for."
)
MOST_TARGETS = 4
EARLIER_MESSAGES = 4
SHARE = 0.08  # of the prompt's room for each message, so that the plan's prompt always fits
EARLIER_TOKENS, QUESTION_TOKENS, REPLY_TOKENS = 100, 600, 400
SQL_ATTEMPTS = 2


@dataclass(frozen=True)
class SearchPlan:
    question: str  # which stands without the conversation
    action: str = "search"
    targets: Sequence[str] = ()
    file: str = ""


def today(run: RunContext[Any]) -> str:
    return f"Today is {datetime.date.fromtimestamp(run.started_at):%A, %Y-%m-%d}."


async def plan_search(run: RunContext[Any], tables: Sequence[Table], default: SearchPlan) -> SearchPlan:
    """`tables` are those that a first search met. A reply that is no plan leaves the default."""
    room = int(SHARE * run.prompt_budget())
    earlier = run.history[-EARLIER_MESSAGES:]
    lines = [f"{role}: {_start(without_markers(text), min(room, EARLIER_TOKENS))}" for role, text in earlier]
    listed = "; ".join(f"{each.name} ({', '.join(column.name for column in each.columns)})" for each in tables)
    prompt = [
        f"Tables: {_start(listed, room)}" if tables else "",
        "\n".join(["Conversation:", *lines]) if lines else "",
        f"Last message: {_start(run.task, min(3 * room, QUESTION_TOKENS))}",
        REWRITE if lines else "",
    ]
    text = {"type": "string"}
    fields = {
        "question": text,
        "file": text,
        "action": {"type": "string", "enum": [*ACTIONS]},
        "targets": {"type": "array", "items": text, "minItems": 1},
    }
    given = await _ask(run, PLAN_INSTRUCTIONS, [Message("user", "\n\n".join(filter(None, prompt)))], fields)
    if _text(given.get("action")) not in ACTIONS:
        return default
    named = given.get("targets")
    targets = dict.fromkeys(filter(None, map(_text, named if isinstance(named, list) else [named])))
    # A first question already stands alone, and a rewrite could only lose something.
    question = (earlier and _text(given.get("question"))) or default.question
    if not _is_rewrite(question, run.task):
        return default
    return SearchPlan(question, _text(given["action"]), [*targets][:MOST_TARGETS], _text(given.get("file")))


def _is_rewrite(question: str, message: str) -> bool:
    """A small model may give an earlier question in its place. A rewrite keeps some of the message's own words."""
    own, there = content_words(message), set(terms(question))
    return len(own) <= 1 or any(not there.isdisjoint(terms(word)) for word in own)


async def write_query(run: RunContext[Any], catalog: TableCatalog, tables: Sequence[Table], question: str) -> str:
    """SQL that the engine has accepted, or nothing. A refused query is written once more, with the reason."""
    room = int(SHARE * run.prompt_budget())
    schema = _start(describe(tables), 4 * room)
    messages = [Message("user", f"{schema}\n\n{today(run)}\nQuestion: {_start(question, 2 * room)}")]
    for _ in range(SQL_ATTEMPTS):
        if not (sql := _text((await _ask(run, SQL_INSTRUCTIONS, messages, {"sql": {"type": "string"}})).get("sql"))):
            break
        try:
            await off_the_loop(catalog.query, sql)
        except UsageError as error:
            messages += [Message("assistant", sql), Message("user", f"{_start(str(error), room)}\nWrite it again.")]
        else:
            return sql
    return ""


async def _ask(run: RunContext[Any], instructions: str, messages: Sequence[Message], fields: Json) -> Json:
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    request = Request(
        instructions=instructions,
        messages=[*messages],
        schema=schema,
        effort="none",
        max_tokens=min(REPLY_TOKENS, run.prompt_budget() // 4),
        purpose="plan",
    )
    reply = await step_of(run).call_model(request)
    try:
        return as_object(parse(reply.text))
    except ValueError:
        return {}  # some servers ignore the schema, and the caller then searches as usual


def _start(text: str, tokens: int) -> str:
    return " ".join(text[: fitting_length(text, tokens)].split(" ")).strip()


def _text(value: object) -> str:
    return clean(value).strip() if isinstance(value, str) else ""

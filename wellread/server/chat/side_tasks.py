"""What a front end asks on its own account, such as a chat's title, and the answers that it expects.

No model is called, and nothing is stored: such a request repeats the conversation, which may quote local-only text.
"""

import json
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress

from wellread.llm.messages import Json
from wellread.server.chat.requests import OWN_QUERY, ChatRequest
from wellread.server.responses import ParameterError

TASK_HEADERS = ("x-wellread-task", "x-openwebui-task")
LONGEST_ORDER = 700  # characters that are read of one
_EMPTY = {
    "tags": {"tags": ["General"]},
    "follow": {"follow_ups": []},
    "quer": {"queries": []},
    "autocomplet": {"text": ""},
    "text": {"text": ""},
}
# These need a model to rework text that is not the user's, so they have no answer in code.
_NOT_SERVED = re.compile("image_prompt|function_calling|memory_review|compaction")
_MERGES_ANSWERS = "You have been provided with a set of responses from various models"
NOT_MERGED = "Wellread does not merge answers, since each is checked against its own sources."

# A conversation that is written out in one message: in a tag, as lines, or as JSON.
_TRANSCRIPT = re.compile(
    r'(?im)<chat_history>|^(?:conversation|chat history):[ \t]*$|^[^\w\n]{0,8}(?:user|human)(?::\s|>$)|^\[\{"role":'
)
_USERS_LINE = re.compile(r"(?im)^[^\w\n]{0,8}(?:user|human)[:>]\s*(.+)$")
_AFTER_THE_ORDER = re.compile(r'\n\n|: (?=")')

# Open WebUI's tasks. Their wordings change from release to release. The JSON that is asked for does not.
_ASKS_FOR_A_KEY = re.compile(
    r'(?s)### Task:(?:(?!<chat_history>|<context>).){0,6000}?\{\s*"(title|tags|follow_ups|queries|text)"\s*:'
)
_ORDERS_ONE = re.compile(
    r"(?is)(?:### Task:\s*)?[^\n]{0,200}?\b(?:generate|suggest|create|write|provide|analy[sz]e|you are an?)\b"
    r"[^\n]{0,200}?\b(title|tags|follow-up|search quer|autocompletion)"
)

# The signs of an order for a title. A person asks for "the title" of something, or for a title for something else.
_CHAT = (  # as a whole noun, and not as in "the chat policy"
    r"\b(?:this|the|our|a) (?:above |following |user's )?(?:conversation|chat)(?: history)?"
    r"(?=[^\w -]| ?$| [(-]| (?:an?|and|above|as|below|based|between|by|from|in|into|so|that|to|using|with|within)\b)"
)
_IS_OF_THE_CHAT = re.compile(f"(?im){_CHAT}")
_IS_OF_A_MESSAGE = re.compile(r"(?i)\b(?:the|this|user's|first) message\b|\bthe user is\b")
_A_NEW_TITLE = re.compile(
    r"(?im)(?:(?<=reply with )|(?<=respond with )|(?<!with )(?<!under )(?<!and ))"  # not as one part of an answer
    rf"\ban? (?:(?!an? )[\w,-]+ ){{0,6}}(?:title|name|summary(?=.*\bthe user is\b))\b(?! (?:for|of) (?!{_CHAT}))"
    r"(?![^.\n]*\?)"
)
_TITLE_OF_THE_CHAT = re.compile(f"(?im)(?:title|name) (?:for|of) {_CHAT}")
_LIMITS_ITS_LENGTH = re.compile(r"(?i)\b\d{1,2}[ -](?:word|character)")
_WANTS_NOTHING_ELSE = re.compile(r"(?i)\b(?:only|just|nothing else|no additional)\b")
_IS_ABOUT_ANSWERS = re.compile(r"(?i)\b(?:answer|question|responses|replies|(?:each|every|your) (?:response|reply))")
# Some front ends translate their order into the language of their menus.
_TITLE_IN_ANY_LANGUAGE = re.compile(r"(?i)\b(?:t[ií]t(?:le|el|re|[ou]l[ou]?)\b|заголов)|标题|標題|タイトル|제목")


def answer_side_task(request: ChatRequest, headers: Mapping[str, str]) -> str | None:
    """None for a real question."""
    task = request.task
    kind = next((headers[name].lower() for name in TASK_HEADERS if headers.get(name)), "")
    if "moa_response" in kind or task.startswith(_MERGES_ANSWERS):
        return NOT_MERGED  # after an error, Open WebUI would go on waiting
    if _NOT_SERVED.search(kind):
        raise ParameterError(
            "messages", "Wellread does not do this task of the chat front end. Give it to another model."
        )
    if not re.search("title|tags|follow|quer|autocomplet|emoji", kind):
        kind = _kind_of(request)
    if "title" in kind:
        return _as_expected(request, _title(request))
    return next((json.dumps(empty) for word, empty in _EMPTY.items() if word in kind), "💬" if kind else None)


def _kind_of(request: ChatRequest) -> str:
    task = request.task
    if OWN_QUERY.match(task):
        return ""
    is_templated = "<chat_history>" in task or (task.startswith("### Task:") and _TRANSCRIPT.search(task))
    if is_templated and (ordered := _ASKS_FOR_A_KEY.match(task) or _ORDERS_ONE.match(task)):
        return ordered[1].lower()
    is_title = _message_orders_title(request) or _system_orders_title(request) or _schema_orders_title(request)
    return "title" if is_title else ""


def _message_orders_title(request: ChatRequest) -> bool:
    """Where no conversation comes with it, it must have every sign, since a person might write the rest."""
    order = _parts_of(request.task)[0][:LONGEST_ORDER]
    if not _A_NEW_TITLE.search(order):
        return False
    is_of_the_chat = bool(_IS_OF_THE_CHAT.search(order))
    if is_of_the_chat and (_TRANSCRIPT.search(request.task) or (request.history and _wants_a_title_alone(order))):
        return True
    is_for_a_program = bool(_LIMITS_ITS_LENGTH.search(order) and _WANTS_NOTHING_ELSE.search(order))
    return is_for_a_program and (is_of_the_chat or bool(_IS_OF_A_MESSAGE.search(order)))


def _wants_a_title_alone(order: str) -> bool:
    return any(sign.search(order) for sign in (_TITLE_OF_THE_CHAT, _LIMITS_ITS_LENGTH, _WANTS_NOTHING_ELSE))


def _system_orders_title(request: ChatRequest) -> bool:
    """Not one that only says how to head an answer."""
    order = request.instructions[:LONGEST_ORDER]
    opening = order[:200]
    if _TRANSCRIPT.match(request.task) and not request.history:
        return bool(_TITLE_IN_ANY_LANGUAGE.search(opening) and re.search(r"\d", order))  # its length, in any language
    is_of_the_chat = _IS_OF_THE_CHAT.search(order) or _IS_OF_A_MESSAGE.search(order)
    is_ordered = _A_NEW_TITLE.search(opening) and _TITLE_IN_ANY_LANGUAGE.search(opening)
    return bool(is_ordered and is_of_the_chat and _wants_a_title_alone(order) and not _IS_ABOUT_ANSWERS.search(order))


def _schema_orders_title(request: ChatRequest) -> bool:
    """A front end's admin can change the prompt, and not the schema."""
    fields = _fields_asked_for(request)
    described = (each.get("description") for each in fields.values() if isinstance(each, dict))
    is_of_the_chat = any(_IS_OF_THE_CHAT.search(each) for each in described if isinstance(each, str))
    return is_of_the_chat and "title" in fields and fields.keys() <= {"title", "language"}


def _fields_asked_for(request: ChatRequest) -> Json:
    schema = (request.forced_function or {}).get("parameters") or request.answer_schema
    fields = schema.get("properties") if isinstance(schema, dict) else None
    return fields if isinstance(fields, dict) else {}


def _as_expected(request: ChatRequest, title: str) -> str:
    if fields := _fields_asked_for(request):
        return json.dumps({name: "unknown" if name == "language" else title for name in fields})
    is_json = request.answer_schema or "json" in _whole_order(request).lower()
    return json.dumps({"title": title}) if is_json else title


def _whole_order(request: ChatRequest) -> str:
    """Without the conversation. One that a transcript follows may have many paragraphs."""
    if _system_orders_title(request):
        return _TRANSCRIPT.split(request.instructions, maxsplit=1)[0]
    found = _TRANSCRIPT.search(request.task)
    return request.task[: found.start()] if found else _parts_of(request.task)[0]


def _parts_of(task: str) -> tuple[str, str]:
    """An order, and the text that it is about."""
    starts = [found.start() for each in (_TRANSCRIPT, _AFTER_THE_ORDER) if (found := each.search(task))]
    start = min(starts, default=len(task))
    return task[:start], task[start:].lstrip(":")


def _title(request: ChatRequest) -> str:
    """The first words of the conversation."""
    first = _first_said(request).strip().partition("\n")[0].strip('"') or "New chat"
    return textwrap.shorten(first, 50, placeholder="…").strip("…") or first[:50]


def _first_said(request: ChatRequest) -> str:
    task = request.task or request.instructions
    if earlier := next((each.text for each in request.history if each.role == "user"), None):
        return task if _A_NEW_TITLE.search(earlier[:LONGEST_ORDER]) and _system_orders_title(request) else earlier
    if task.startswith('[{"role":'):
        with suppress(ValueError, RecursionError):  # then it is read as any other text
            return next(
                (text for name, text in json.loads(task)[0].items() if name != "role" and type(text) is str), ""
            )
    if line := _USERS_LINE.search(task):
        return line[1]
    if _system_orders_title(request):
        return task
    about = _parts_of(task)[1]
    return about.partition("```\n")[2] or about

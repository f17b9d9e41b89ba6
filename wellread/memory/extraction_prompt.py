"""What a model is asked when it reads a message for facts, and the shape of its replies."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wellread.agent.state import fitting_length
from wellread.llm.loose_json import unfenced
from wellread.llm.messages import Json, Message, Reply, Request, why_cut
from wellread.memory.language.speech import Sentence, is_command, sentences
from wellread.store.memories import MemoryRow

INSTRUCTIONS = """You keep notes about the user. Read their Message, and reply as JSON.
facts: each lasting thing that the Message tells of the user, their people, work, belongings, plans or tastes.
- quote: the exact words of the Message that say it
- fact: a short first-person sentence that stands alone, in the Message's language. Take who and what from Earlier.
- topic: what it is about, in 1 to 3 English words
- when: its words such as "yesterday" or "next Monday", in English, else ""
- core: true only for the user's own name, health, diet, or a standing preference
- replaces: the Known facts that it changes or ends, copied exactly
instructions: the exact words of any order on how the assistant must behave from now on.
Questions, single tasks, wishes, passing moods, general knowledge and other people's words give nothing."""
COMPARING = """A user said A, and later B. Say how B bears on A, as JSON.
ends: B changes, corrects or ends the very thing that A says.
adds: B is one more thing of the same kind, or a detail, so A is still true.
unrelated: B is about another person or thing."""
RELATIONS = ("ends", "adds", "unrelated")
CLAUSE_END = re.compile(r"(?<=[,;:.!])\s+|(?<=[，；、])|\s+[-–—]\s+|\s+(?=¿)")
PORTION_TOKENS = 400  # a longer message takes several calls
KNOWN_TOKENS = 40  # of each known fact
TURN_TOKENS = 80  # of each earlier turn
REPLY_TOKENS = (500, 2000, 8000)  # at the first reading, the second and the third


class BadReply(Exception):
    """The model's reply is not what was asked for."""


class CutReply(BadReply):
    """The model's reply ended at its length limit."""


@dataclass(frozen=True)
class MessageInContext:
    """What the model is shown."""

    message: MemoryRow
    before: Sequence[MemoryRow] = ()  # the turns that lead up to it, as `shown_turn` gives them
    known: Sequence[MemoryRow] = ()


@dataclass(frozen=True)
class OfferedFact:
    """A fact as the model gave it, before any check."""

    quote: str
    fact: str
    topic: str = ""
    when: str = ""
    core: bool = False
    replaces: Sequence[str] = ()


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_FACT = _object(quote=_TEXT, fact=_TEXT, topic=_TEXT, when=_TEXT, core={"type": "boolean"}, replaces=_TEXTS)
SCHEMA = _object(facts={"type": "array", "items": _FACT}, instructions=_TEXTS)


def _prompt(text: str, before: Sequence[str] = (), known: Sequence[str] = ()) -> Message:
    lines = [*(["Known:", *known] if known else ()), *(["Earlier:", *before] if before else ()), "Message:", text]
    return Message("user", "\n".join(lines))


def _answer(body: Json) -> Message:
    return Message("assistant", json.dumps(body, ensure_ascii=False, separators=(",", ":")))


def _found(*facts: OfferedFact, instructions: Sequence[str] = ()) -> Message:
    return _answer({"facts": [vars(each) for each in facts], "instructions": instructions})


def _pair(earlier: str, later: str) -> Message:
    return Message("user", f"A: {earlier}\nB: {later}")


# Small models follow examples better than rules. These open every request, so that a server can cache them.
_EXAMPLES = (
    _prompt("Gout runs my life. Also took in a ferret, Bandit. What do they eat?", known=["I have a goldfish."]),
    _found(
        OfferedFact("Gout runs my life", "I have gout.", "health", core=True),
        OfferedFact("took in a ferret, Bandit", "I have a ferret called Bandit.", "pet"),
    ),
    _prompt("I'm knackered today, and I wish I had a sauna. Finland has three million of them."),
    _found(),
    _prompt("no, it's Ingrid now", ["assistant: Is it for your landlord, Paolo?"], ["My landlord is Paolo."]),
    _found(OfferedFact("it's Ingrid now", "My landlord is Ingrid.", "landlord", replaces=["My landlord is Paolo."])),
    _prompt("Your replies are too chatty, I only ever want the bare answer."),
    _found(instructions=["I only ever want the bare answer"]),
    _prompt("ok great, the second one then", ["user: Tidy this up.", "assistant: As a table or as a list?"]),
    _found(),
    _prompt("Sold the kayak last Monday. My aunt Bea teaches yoga.", known=["I own a kayak.", "I swim a lot."]),
    _found(
        OfferedFact(
            "Sold the kayak", "I sold my kayak last Monday.", "kayak", "last Monday", False, ["I own a kayak."]
        ),
        OfferedFact("My aunt Bea teaches yoga", "My aunt Bea teaches yoga.", "family"),
    ),
    _prompt("Got hooked on bouldering, no going back. Any tips?", known=["I swim a lot.", "My son is Leo."]),
    _found(OfferedFact("Got hooked on bouldering", "I am hooked on bouldering.", "sport")),
)
_COMPARED = [
    turn
    for earlier, later, relation in (
        ("I have a goldfish.", "I have a ferret.", "adds"),
        ("My landlord is Paolo.", "My landlord is Ingrid.", "ends"),
        ("I study law.", "My cousin studies art.", "unrelated"),
        ("I own a kayak.", "I sold my kayak.", "ends"),
        ("I can't eat eggs.", "I can't eat soy.", "adds"),
        ("My son rents in Turin.", "I bought a flat in Rome.", "unrelated"),
        ("I rent in Turin.", "I bought a flat in Rome and moved in.", "ends"),
        ("I play chess.", "I started playing squash.", "adds"),
    )
    for turn in (_pair(earlier, later), _answer({"relation": relation}))
]


def own_text(text: str) -> str:
    """Without what was pasted into it."""
    return " ".join(each.text for each in sentences(text) if each.mood != "pasted")


def stated_in(sentence: Sentence) -> str:
    """Of "I take warfarin, so what may I eat?", that is the part before the question."""
    if sentence.mood in ("pasted", "supposition"):
        return ""
    clauses = CLAUSE_END.split(sentence.text)
    if sentence.mood != "question" and not any(each.mood == "question" for each in sentences(clauses[-1])):
        return sentence.text
    parts = (each for clause in clauses[:-1] for each in sentences(clause))
    if any(each.mood in ("question", "supposition", "pasted") or is_command(each.core) for each in parts):
        return "" if sentence.mood == "question" else sentence.text
    return " ".join(clauses[:-1]).rstrip(",;:，；、")


def _without_closing_questions(text: str) -> str:
    """A small model attends to those, and overlooks what was said before them."""
    own = [each for each in sentences(text) if each.mood != "pasted"]
    while own and own[-1].mood == "question" and not stated_in(own[-1]):
        own.pop()
    return " ".join([*(each.text for each in own[:-1]), *(stated_in(each) or each.text for each in own[-1:])])


def shown_turn(turn: MemoryRow) -> MemoryRow:
    """Its end, since that is what the next turn answers."""
    text = " ".join((own_text(turn.text) if turn.role == "user" else turn.text).split())
    return replace(turn, text=text[len(text) - fitting_length(text[::-1], TURN_TOKENS) :])


def requests_for(shown: MessageInContext, failures: int = 0) -> Iterator[Request]:
    """One request for each portion of the message."""
    known = [_short(each.text) for each in shown.known]
    before = [
        f"{each.role if each.subject == shown.message.subject else each.subject}: {each.text}" for each in shown.before
    ]
    unread = _without_closing_questions(shown.message.text)
    while unread:
        size = fitting_length(unread, PORTION_TOKENS) or 1
        if size < len(unread) and (stop := unread.rfind(". ", size // 2, size)) > 0:
            size = stop + 2
        yield _request(shown, INSTRUCTIONS, [*_EXAMPLES, _prompt(unread[:size], before, known)], SCHEMA, failures)
        unread = unread[size:]


def comparison_request(shown: MessageInContext, earlier: str, later: str, failures: int = 0) -> Request:
    """Asks whether a later fact ends an earlier one. `is_outdated` reads the reply."""
    schema = _object(relation={"type": "string", "enum": [*RELATIONS]})
    return _request(shown, COMPARING, [*_COMPARED, _pair(_short(earlier), _short(later))], schema, failures)


def _short(text: str) -> str:
    return text[: fitting_length(text, KNOWN_TOKENS)]


def _request(
    shown: MessageInContext, instructions: str, messages: list[Message], schema: Json, failures: int
) -> Request:
    return Request(
        instructions=instructions,
        messages=messages,
        schema=schema,
        effort="none",
        max_tokens=REPLY_TOKENS[min(failures, len(REPLY_TOKENS) - 1)],
        local_only=any(each.local_only for each in (shown.message, *shown.before, *shown.known)),
        purpose="extraction",
    )


def offered_in(reply: Reply) -> tuple[list[OfferedFact], list[str]]:
    """The facts, and the quotations that instruct."""
    body = _body(reply)
    facts, instructions = body.get("facts"), body.get("instructions") or []
    if not (
        isinstance(facts, list) and isinstance(instructions, list) and all(isinstance(e, str) for e in instructions)
    ):
        raise BadReply(_NOT_AS_ASKED)
    return list(map(_offered, facts)), instructions


def is_outdated(reply: Reply) -> bool:
    if (verdict := _body(reply).get("relation")) not in RELATIONS:
        raise BadReply(_NOT_AS_ASKED)
    return bool(verdict == "ends")


_NOT_AS_ASKED = "it is not the JSON that was asked for"


def _body(reply: Reply) -> Json:
    try:
        body = json.loads(unfenced(reply.text))
    except ValueError as error:
        raise (CutReply(why_cut(reply)) if reply.finish == "length" else BadReply(_NOT_AS_ASKED)) from error
    if not isinstance(body, dict):
        raise BadReply(_NOT_AS_ASKED)
    return body


def _offered(entry: object) -> OfferedFact:
    """Only the quotation and the fact must be there, since not every server enforces a schema."""
    if not (isinstance(entry, dict) and all(isinstance(entry.get(name), str) for name in ("quote", "fact"))):
        raise BadReply(_NOT_AS_ASKED)
    topic, when = (each if isinstance(each := entry.get(name), str) else "" for name in ("topic", "when"))
    listed = given if isinstance(given := entry.get("replaces"), list) else [given]
    replaces = [each for each in listed if isinstance(each, str)]
    return OfferedFact(entry["quote"], entry["fact"], topic, when, entry.get("core") is True, replaces)

"""One short model call for a message, and the checks that its reply must pass."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wellread.agent.transcript import fitting
from wellread.llm.loose_json import unfenced
from wellread.llm.messages import Json, Message, Reply, Request
from wellread.memory.intake import Reading
from wellread.memory.language.instructions import INSTRUCTED, Instruction, is_directive, worded_as_rule
from wellread.memory.language.speech import Sentence, own_words, sentences
from wellread.memory.language.statements import Claim, claims_of
from wellread.memory.language.wording import gist, is_denial, specifics, stands_in
from wellread.redaction import MARK
from wellread.store.memory.items import Item

INSTRUCTIONS = """Read the user's message, and list what is worth remembering about them. Reply as JSON.
facts: lasting things that the user states about themselves, their people, work, belongings or tastes. For each, give
- quote: the exact words of the message that say it
- fact: one short first-person sentence that stands alone, in the message's language
- replaces: the number of a known fact that it makes untrue, else 0
instructions: the exact words of any order on how the assistant must behave from now on.
Leave out questions, guesses, moods and other people's words. Empty lists are fine."""
KNOWN = 5  # facts that the model is shown
KNOWN_TOKENS = 40  # of each
PORTION_TOKENS = 400  # a longer message takes several calls
REPLY_TOKENS = 500
_OF_ONESELF = re.compile(r"(?i)\b(?:i|my|me|mine|we|our|us|user)\b")
_WISHES = re.compile(r"(?i)\b(?:your?|want|need|prefer|expect|remember|\w+d like)\b")
# Words that say whose it is, or that it is over or hearsay. A fact that drops one says something else.
_QUALIFIES = re.compile(r"(?i)\b(?:used to|formerly|once|says|said|thinks|claims)\b|^my (\w+)(?!.*\b(?:i|we|me)\b)")
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|was|has|to|with|of)\b")


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


_TEXT = {"type": "string"}
SCHEMA = _object(
    facts={"type": "array", "items": _object(quote=_TEXT, fact=_TEXT, replaces={"type": "integer"})},
    instructions={"type": "array", "items": _TEXT},
)


class BadReply(Exception):
    """The model's reply is not what was asked for."""


def requests_for(message: Item, known: Sequence[Item]) -> Iterator[Request]:
    """What can give no fact is not sent: questions, suppositions and pasted text."""
    listed = "".join(f"{n}. {each.text[: fitting(each.text, KNOWN_TOKENS)]}\n" for n, each in enumerate(known, 1))
    lead = f"Known facts:\n{listed}\n" if known else ""
    unread = " ".join(
        each.text for each in sentences(message.text) if each.mood in ("statement", "fragment", "request")
    )
    while unread:
        size = fitting(unread, PORTION_TOKENS) or 1
        if size < len(unread) and (stop := unread.rfind(". ", size // 2, size)) > 0:
            size = stop + 2
        yield Request(
            instructions=INSTRUCTIONS,
            messages=[Message("user", f"{lead}Message:\n{unread[:size]}")],
            schema=SCHEMA,
            max_tokens=REPLY_TOKENS,
            local_only=message.local_only or any(each.local_only for each in known),
            purpose="extraction",
        )
        unread = unread[size:]


def reading_of(message: Item, known: Sequence[Item], replies: Sequence[Reply]) -> tuple[Reading, int]:
    """What the message bears out of the replies, and how many entries it does not."""
    parsed, reading, offered = sentences(message.text), Reading(message), 0
    bodies = [_parsed(reply) for reply in replies]
    for quote in (each for body in bodies for each in body["instructions"]):
        offered += 1
        own = _holding(quote, message.text, parsed)
        if own and all(each.mood in ("request", "fragment", "statement") for each in own) and _may_instruct(own):
            words = message.text[own[0].start : own[-1].end]
            reading.instructions.append(
                Instruction(worded_as_rule(words), words, INSTRUCTED, own[0].start, own[-1].end)
            )
    for entry in (each for body in bodies for each in body["facts"]):
        offered += 1
        own = _holding(entry["quote"], message.text, parsed)
        is_instructing = any(rule.start <= each.start < rule.end for rule in reading.instructions for each in own)
        if own and not is_instructing and _is_borne_out(entry["fact"], own):
            quote = entry["quote"] if entry["quote"] in message.text else message.text[own[0].start : own[-1].end]
            reading.claims += [
                _in_its_slot(replace(each, quote=quote), entry, known)
                for each in claims_of(entry["fact"], message.said)
            ]
    return reading, max(offered - len(reading.claims) - len(reading.instructions), 0)


def _parsed(reply: Reply) -> Json:
    try:
        given = json.loads(unfenced(reply.text))
        body = {"facts": given["facts"], "instructions": given.get("instructions") or []}
        texts = [*body["instructions"], *(each[name] for each in body["facts"] for name in ("quote", "fact"))]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = "it was cut off" if reply.finish == "length" else "it is not the JSON that was asked for"
        raise BadReply(cause) from error
    if not all(isinstance(each, list) for each in body.values()) or not all(isinstance(text, str) for text in texts):
        raise BadReply("it is not the JSON that was asked for")
    return body


def _holding(quote: str, text: str, parsed: Sequence[Sentence]) -> list[Sentence]:
    """The fewest neighbouring sentences that hold the quotation."""
    for length in (1, 2, 3):
        for first in range(len(parsed) - length + 1):
            if stands_in(quote, text[parsed[first].start : parsed[first + length - 1].end]):
                return list(parsed[first : first + length])
    return []


def _may_instruct(own: Sequence[Sentence]) -> bool:
    """Small models list plain statements as instructions too, which would hide them from recall."""
    return any(each.mood != "statement" or not each.core.isascii() or _WISHES.search(each.core) for each in own)


def _is_borne_out(fact: str, own: Sequence[Sentence]) -> bool:
    """A true quotation does not make a true fact: its names, figures and most of its words must be there too."""
    source = own_words(" ".join(each.text for each in own))
    if fact.isascii() and not _OF_ONESELF.search(fact) and _ENGLISH.search(fact):
        return False  # "Marie Curie moved to Paris" may be true, but is not about the user
    if any(each.mood not in ("statement", "fragment") for each in own) or MARK in source or is_directive(fact):
        return False
    if not all({*gist(found[1] or found[0])} <= {*gist(fact)} for found in _QUALIFIES.finditer(source)):
        return False
    words, said = gist(fact), set(gist(source))
    is_grounded = bool(words) and 2 * len(said.intersection(words)) >= len(words)
    # In a sentence that says more than the fact does, a negation may belong to the rest.
    keeps_sense = is_denial(fact) == is_denial(source) or (is_denial(source) and len(said.difference(words)) > 1)
    return is_grounded and keeps_sense and all(stands_in(each, source) for each in specifics(fact))


def _in_its_slot(claim: Claim, entry: Json, known: Sequence[Item]) -> Claim:
    """The model's word for a contradiction counts only where the rules do not know the claim's slot."""
    number = entry.get("replaces")
    if isinstance(number, int) and 1 <= number <= len(known) and claim.slot.startswith("said:"):
        old = known[number - 1]
        if gist(old.text) != gist(claim.text):
            return replace(claim, slot=(old.slot or "").rpartition("|")[2], value=claim.text, denies=False)
    return claim

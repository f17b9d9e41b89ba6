"""Standing instructions and corrections in a message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wellread.memory.language.speech import (
    DIRECTS,
    FROM_NOW_ON,
    LONGEST_PERSONAL,
    MANNER_VERBS,
    PRESCRIBES,
    REMEMBER,
    Sentence,
    any_of,
    asks,
    core_of,
    is_command,
    sentences,
)

INSTRUCTED = "The user gave a standing instruction."
CORRECTED = "The user corrected an answer."

_RECURRING = re.compile(
    r"(?i)\b(?:in (?:the )?future|(?<!the )next time|(?:every|each|any) time|whenever|by default|as a rule|always|never"
    r"|ever|at all times|anymore|any more|(?:all|every|each) (?:of )?(?:your )?(?:future )?(?:answer|repl|response)\w*"
    r"|(?:later|future|other|all) (?:conversations|chats|threads|sessions)|everything you \w+"
    r"|your (?:answers|replies|responses)|when (?:i ask|you)|^when \w+ing)\b"
)
_WISHES = re.compile(r"(?i)(?:i|we)(?:'d| would|'ll)? (?:\w+ )?(?:want|need|like|prefer|expect)\b(?! to )")
_ABOUT_ONESELF = re.compile(r"(?i)(?:i|we|my|our)\b")
_ALWAYS = re.compile(
    r"(?i)(?:please,? )?(?:always|never) (?!"
    + any_of(
        r"""mind give_up thought been had seen heard knew felt got happy here there good great glad nice fun a an the
        so too up on in at with for to my ready \w+ing \w{2,}[^e]ed \w+ful \w+[^su]s"""
    )
    + r"\b)\w+"
)
_STANDING = re.compile(
    r"(?i)(?:please,? )?(?:(?:stop|quit) \w+ing\b|(?:don't|do not) .*\b(?:again|any ?more)\b"
    r"|(?:call|address) me (?!at|on|back|when|if|later)"
    r"|(?:new )?rule:|remember to\b|make sure (?:that )?you\b"
    r"|keep (?:your |the |all )?(?:answers|replies|responses)\b)"
    r"|i(?:'d| would)? (?:always |really |much )?(?:prefer|like|want|hate|dislike|don't (?:like|want)) (?:\S+ ){0,3}"
    r"(?:answers|replies|responses|explanations|bullet points|emojis?|it when you)\b"
    r"|(?:all )?(?:your )?(?:answers|replies|responses) (?:should|must|need|have to)\b"
)
_DISAGREES = re.compile(
    r"(?i)(?:no[,.!]|nope\b|wrong\b|incorrect\b|not like that|i (?:already )?(?:told|asked) you"
    r"|(?:that|this|it)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct|how|what))"
    r"|you(?:'re| are| got it) wrong)"
    r"[\s,.:;!—–-]*(?:to )?"
)
_MANNER = re.compile(
    rf"(?i)(?:please,? )?(?:(?:don't |do not )?{MANNER_VERBS}\b(?! me\b)|you should\b|don't\b|do not\b)"
)


@dataclass(frozen=True)
class Instruction:
    rule: str
    quote: str
    reason: str
    start: int
    end: int


def instructions_in(text: str, parsed: Sequence[Sentence], *, only_explicit: bool = False) -> list[Instruction]:
    """`only_explicit` is for talk between people, where "never give up" is not meant for the assistant."""
    found: list[Instruction] = []
    only_explicit |= len(parsed) > LONGEST_PERSONAL
    disagrees = not only_explicit and bool(_DISAGREES.match(text.lstrip().replace("’", "'")))
    for sentence in parsed:
        if sentence.mood == "pasted":
            continue
        if rule := _standing(_without_remember(sentence.core), only_explicit):
            found.append(Instruction(rule, sentence.text, INSTRUCTED, sentence.start, sentence.end))
        elif disagrees and _MANNER.match(order := core_of(_DISAGREES.sub("", sentence.core, count=1))):
            found.append(Instruction(worded_as_rule(order), sentence.text, CORRECTED, sentence.start, sentence.end))
        elif found and _goes_on(found[-1], text[found[-1].end : sentence.start], sentence):
            last = found.pop()
            quote = text[last.start : sentence.end]
            found.append(Instruction(f"{last.rule} {sentence.core}", quote, last.reason, last.start, sentence.end))
    return [replace(each, rule=each.rule.lstrip(": ")) for each in found if any(map(str.isalnum, each.rule))]


def is_directive(text: str) -> bool:
    """Whether a would-be fact tells the assistant how to behave."""
    parsed = sentences(text)
    cores = [_without_remember(each.core) for each in parsed]
    return any(
        is_command(core) or DIRECTS.search(core) or PRESCRIBES.match(core) or _standing(core, False) for core in cores
    )


def _without_remember(core: str) -> str:
    if not (remember := REMEMBER.match(core)):
        return core
    kept = core[remember.end() :]
    prescribes = not remember["team"] and (
        PRESCRIBES.match(kept) or re.match(r"(?i)(?:no|only) \w+(?: \w+)?\W*$", kept)
    )
    return core if prescribes or DIRECTS.search(kept) or is_command(kept) else kept


def _standing(core: str, only_explicit: bool) -> str | None:
    if remember := REMEMBER.match(core):  # what is to be remembered is a directive
        return None if only_explicit else worded_as_rule(FROM_NOW_ON.sub(" ", core[remember.end() :]))
    rest = FROM_NOW_ON.sub(" ", core).strip()
    is_polite = re.search(r"(?i)\b(?:can|could|would|will) you\b|\bplease\b|, ok(?:ay)?\?", rest)
    if (rest.endswith("?") or (asks(rest) and not rest.lower().startswith("when "))) and not is_polite:
        return None
    is_directed = DIRECTS.search(rest) or any(map(is_command, re.split(r"[,:] ", rest)[:3]))
    if rest != core:
        is_news = _ABOUT_ONESELF.match(rest) and not (_STANDING.match(rest) or _WISHES.match(rest))
        return worded_as_rule(rest) if is_directed or not is_news else None
    if only_explicit:
        return None
    recurs = is_directed and not core.lower().startswith(("always", "never")) and _recurs(core)
    return worded_as_rule(core) if recurs or _ALWAYS.match(core) or _STANDING.match(core) else None


def _recurs(core: str) -> bool:
    """Not where the word belongs to what is asked about, as in "tell me why it always rains"."""
    found = _RECURRING.search(core)
    subject = r"(?i)\b(?:why|how|what|which|who|if|whether|that|where|about|i've|i have|because)\b"
    return bool(
        found
        and not re.search(subject, core[: found.start()])
        and len(re.split(r", (?:and )?", core[: found.start()])[-1].split()) <= 8
    )


def _goes_on(last: Instruction, gap: str, sentence: Sentence) -> bool:
    if gap.strip() or not sentence.core:
        return False
    is_item = sentence.text[0] in "-*•0123456789" and ":" in last.rule
    return last.rule.endswith(":") or is_item or sentence.mood == "fragment" or bool(_MANNER.match(sentence.core))


def worded_as_rule(rule: str) -> str:
    rule = re.sub(r"(?i)^(?:please,? |(?:can|could|would|will) you |(?:new )?rule: |i want you to )+", "", rule.strip())
    rule = re.sub(r"(?i)(?:,? please)?[\s,.!?]*$", "", rule)
    if not rule:
        return ":"  # after a bare "From now on", the rule is what follows
    return rule[:1].upper() + rule[1:] + ("" if rule.endswith((":", "。")) else ".")

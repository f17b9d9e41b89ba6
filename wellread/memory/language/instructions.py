"""Standing instructions in a message."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from wellread.memory.language.speech import (
    DIRECTS,
    FROM_NOW_ON,
    LONGEST_PERSONAL,
    PRESCRIBES,
    REMEMBER,
    Sentence,
    is_command,
    sentences,
)

INSTRUCTED = "The user gave a standing instruction."
_TELLS_OF_ONESELF = re.compile(r"(?i)(?:i|we|my|our)\b(?!(?:'d| would)? (?:want|need|like|prefer|expect)\b(?! to ))")


@dataclass(frozen=True)
class Instruction:
    rule: str
    quote: str
    reason: str
    start: int
    end: int


def instructions_in(
    text: str, parsed: Sequence[Sentence], means_a_rule: Callable[[Sentence], bool] = lambda sentence: False
) -> list[Instruction]:
    """Those that say "from now on" or "remember", and those that `means_a_rule` knows by their meaning."""
    found: list[Instruction] = []
    for sentence in (each for each in parsed if each.mood != "pasted"):
        if rule := _explicit(sentence, is_long=len(parsed) > LONGEST_PERSONAL):
            found.append(Instruction(rule, sentence.text, INSTRUCTED, sentence.start, sentence.end))
        elif found and _goes_on(found[-1], text[found[-1].end : sentence.start], sentence):
            last = found.pop()
            quote = text[last.start : sentence.end]
            found.append(Instruction(f"{last.rule} {sentence.core}", quote, last.reason, last.start, sentence.end))
        elif sentence.core and means_a_rule(sentence):
            found.append(
                Instruction(worded_as_rule(sentence.core), sentence.text, INSTRUCTED, sentence.start, sentence.end)
            )
    return [replace(each, rule=each.rule.lstrip(": ")) for each in found if any(map(str.isalnum, each.rule))]


def is_directive(text: str) -> bool:
    """Whether a would-be fact tells the assistant how to behave."""
    return any(_directs(each.core) or _explicit(each, is_long=False) for each in sentences(text))


def recurs(sentence: Sentence) -> bool:
    """Whether the request itself is for every time. In "tell me why it always rains", only what is asked about is."""
    request = re.split(r"(?i)\b(?:wh(?:y|at|o|ich|ere|ether)|how|that)\b", sentence.text, maxsplit=1)[0]
    return bool(re.search(r"(?i)\b(?:always|never|whenever)\b", request))


def _directs(core: str) -> bool:
    if remember := REMEMBER.match(core):
        kept = core[remember.end() :]
        forbids = PRESCRIBES.match(kept) or re.match(r"(?i)(?:no|only) \w+(?: \w+)?\W*$", kept)
        return bool((forbids and not remember["team"]) or DIRECTS.search(kept) or is_command(kept))
    return bool(is_command(core) or DIRECTS.search(core) or PRESCRIBES.match(core))


def _explicit(sentence: Sentence, *, is_long: bool) -> str | None:
    core = sentence.core
    if remember := REMEMBER.match(core):
        if _directs(core):
            return None if is_long else worded_as_rule(FROM_NOW_ON.sub(" ", core[remember.end() :]))
        core = core[remember.end() :]
    rest = FROM_NOW_ON.sub(" ", core).strip()
    is_news = _TELLS_OF_ONESELF.match(rest) or (sentence.mood == "question" and not rest.lower().startswith("when "))
    is_directed = DIRECTS.search(rest) or rest.lower().endswith((", ok?", ", okay?"))
    return worded_as_rule(rest) if rest != core and (is_directed or not is_news) else None


def _goes_on(last: Instruction, gap: str, sentence: Sentence) -> bool:
    if gap.strip() or not sentence.core:
        return False
    is_item = sentence.text[0] in "-*•0123456789" and ":" in last.rule
    return last.rule.endswith(":") or is_item or sentence.mood == "fragment"


def worded_as_rule(rule: str) -> str:
    rule = re.sub(r"(?i)^(?:please,? |(?:can|could|would|will) you |(?:new )?rule: |i want you to )+", "", rule.strip())
    rule = re.sub(r"(?i)(?:,? please)?[\s,.!?]*$", "", rule)
    if not rule:
        return ":"  # after a bare "From now on", the rule is what follows
    return rule[:1].upper() + rule[1:] + ("" if rule.endswith((":", "。")) else ".")

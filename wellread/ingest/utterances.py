"""The one form of chats, transcripts and subtitles: `[2026-09-14 10:32] Ines Calloway: I will order it.`"""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wellread import splitting
from wellread.decoding import clean
from wellread.ingest.blocks import DocumentBlock, Lines
from wellread.ingest.struck import struck
from wellread.splitting import Span, sentence_spans, trimmed

LONGEST = 600  # bytes. A longer speech is cut, and each piece gets the label, since the chunker would cut it without.
LONGEST_QUOTED, LONGEST_REPLY = 300, 120  # characters
# As in "Dr. Ann Ray", "Ray, Ann (she/her)" or "Speaker 2"
NAME = r"[^\W\d_][^\s:!?\[\]<>=|]{0,39}+(?: [^\s:!?\[\]<>=|]{1,40}+){0,5}"
LABEL = re.compile(
    r"""(?mx) ^\[ (?: (?P<day>\d[\d./ -]{4,12}\d) \ \d\d:\d\d (?:\ [^\]\n]{1,28})?  # a chat's day and time
    | (?:\d{4}-\d\d-\d\d,\ )? (?!0\d)\d+:\d\d:\d\d ) \]\  # or the time in a recording
    (?P<speaker> (?:[^\s:]{1,40}\ ){0,7} [^\s:]{1,40} :\ )?"""
)
_CODE_OR_STRUCK = re.compile(r"```(?s:.*?)```|`[^`\n]*`|(?<![^\s(*_])~(?=[^\s~/])([^~\n]*[^\s~])~(?![\w~/])")
_LIST = re.compile(r":\n|\n(?:[-*•]|\d+[.)]) ")


@dataclass(frozen=True)
class Utterance:
    """Give `line` if the text's lines are the file's own from that line on, and `lines` if it only comes from them."""

    time: str
    speaker: str  # empty for a notice, and in most subtitles
    text: str
    line: int | None = None
    lines: Lines | None = None


def utterance_blocks(utterances: Iterable[Utterance]) -> Iterator[DocumentBlock]:
    for each in utterances:
        speaker, text = " ".join(clean(each.speaker).split()), clean(each.text)
        label = f"[{each.time}] {speaker}: " if speaker else f"[{each.time}] "
        splitter = splitting.TextSplitter(text, LONGEST, lambda piece: len(piece.encode()))
        for start, end in splitter.pack([((0, len(text)), splitting.PROSE)]):
            line = each.line and each.line + text.count("\n", 0, start)
            origins = (each.lines,) * (text.count("\n", start, end) + 1) if each.lines else ()
            yield DocumentBlock("text", label + text[start:end], line=line, origins=origins)


def strike_tildes(text: str) -> str:
    """Slack and WhatsApp show ~this~ as struck out."""
    return _CODE_OR_STRUCK.sub(lambda found: struck(found[1]) if found[1] else found[0], text)


def utterance_spans(text: str) -> list[Span]:
    """What can be quoted of a passage: each utterance, or the sentences of a long one. Empty if it holds none.

    A short reply comes with what it follows, since "I will order it" matches no question on its own.
    """
    if not (labels := _labels(text)):
        return []
    ends = [*(label.start() for label in labels[1:]), len(text)]
    whole = [trimmed(text, label.start(), end) for label, end in zip(labels, ends, strict=True)]
    spans = sentence_spans(text[: labels[0].start()])
    for at, (label, (start, end)) in enumerate(zip(labels, whole, strict=True)):
        speech = text[label.end() : end]
        is_whole = len(speech) <= LONGEST_QUOTED or _LIST.search(speech)
        sentences = [(0, len(speech))] if is_whole else sentence_spans(speech)
        spans += [(label.end() + first if first else start, label.end() + last) for first, last in sentences]
        if label["speaker"] and at + 1 < len(labels) and (reply := labels[at + 1])["speaker"]:
            length = whole[at + 1][1] - reply.end()
            is_asked = speech.endswith(("?", "？", "؟")) and length <= LONGEST_QUOTED
            if is_asked or (length <= LONGEST_REPLY and reply["day"] == label["day"]):
                spans[-1] = spans[-1][0], whole[at + 1][1]
    return spans


def attributed(text: str, start: int, end: int) -> str | None:
    """A part of a passage after the time and speaker that it belongs to. None if it is in no utterance."""
    if not (earlier := [label for label in _labels(text) if label.start() <= start]):
        return None
    said = re.sub(r"\s*\n\s*", "\n", text[start:end])
    return said if earlier[-1].start() == start else f"{earlier[-1][0]}… {said}"


def _labels(text: str) -> list[re.Match[str]]:
    """One such line in the middle of prose, or some in a code block, are only examples."""
    labels = list(LABEL.finditer(text))
    is_chat = labels and (labels[0].start() == 0 or (len(labels) > 1 and "```" not in text[: labels[0].start()]))
    return labels if is_chat else []


def last_day_spoken(blocks: Sequence[DocumentBlock]) -> datetime.date | None:
    """The date of an archive that is mostly a chat."""
    days = [block.text[1:11] for block in blocks if LABEL.match(block.text)]
    if len(days) * 2 > sum(block.kind != "heading" for block in blocks):
        with suppress(ValueError):  # subtitles have only times
            return datetime.date.fromisoformat(max(days))
    return None


def seconds_of(time: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(time.replace(",", ".").split(":"))))


def time_of(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"

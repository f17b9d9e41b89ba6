"""Subtitles and meeting transcripts: speech as utterances, each with its time and its speaker."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from wellread.decoding import clean, decode
from wellread.ingest.blocks import Document, Lines, Outline
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import as_plain_text, paragraphs
from wellread.ingest.utterances import NAME, Utterance, seconds_of, time_of, utterance_blocks

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,3})?"
_TIMING = re.compile(rf"\s*({_TIME})(?:\s*-+>\s*|,(?=\d+:))({_TIME})(?:\s.*)?")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>")
_TAG = re.compile(r"(?i)</?(?:[biusvc]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<\d[\d:.]*>|\{\\[^{}]*\}")
_NAMED = re.compile(rf"({NAME}): (.*)")
_NO_SPEECH = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_ASS_FIELDS = "layer,start,end,style,name,marginl,marginr,marginv,effect,text"
_DRAWING = re.compile(r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*")
_PAUSE, _LONG_PAUSE = 2, 30  # seconds
_SHORT, _LONGEST = 20, 400  # characters in an utterance


@dataclass
class _Cue:
    start: float
    end: float
    speaker: str
    said: list[str]
    lines: Lines


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    lines, outline = text.split("\n"), Outline()
    if re.search(r"(?mi)^\[Events\]", text):
        cues = sorted(_ass_cues(lines, warnings), key=lambda cue: cue.start)
    elif timings := [number for number, line in enumerate(lines) if _TIMING.fullmatch(line)]:
        for number, opening in paragraphs(_without_next_name(lines[: timings[0]])):
            if not _NO_SPEECH.match(opening[0]):
                outline.add("text", "\n".join(opening), line=number)
        cues = [cue for first, end in pairwise([*timings, len(lines)]) for cue in _timed_cues(lines, first, end)]
    elif text.strip() in ("", "WEBVTT"):
        return Document([])
    else:
        return as_plain_text(text, [*warnings, "it has no subtitle timings, so it was read as plain text"])
    source.count_rows(len(cues))
    _drop_rolled(cues)
    _find_speakers(cues)
    for run in _runs([cue for cue in cues if cue.said]):
        speech = " ".join(line for cue in run for line in cue.said)
        span = min(cue.lines[0] for cue in run), max(cue.lines[1] for cue in run)
        outline.blocks += utterance_blocks([Utterance(time_of(run[0].start), run[0].speaker, speech, lines=span)])
    return Document(outline.blocks, warnings=warnings)


def _without_next_name(lines: Sequence[str]) -> Sequence[str]:
    """The line before a timing is that cue's number or name, if it stands apart from the speech before it."""
    is_name = bool(lines) and (len(lines) == 1 or not lines[-2].strip() or lines[-1].strip().isdecimal())
    return lines[:-1] if is_name else lines


def _timed_cues(lines: Sequence[str], first: int, end: int) -> Iterator[_Cue]:
    """One for each voice in the cue whose timing is line `first`."""
    start, stop = map(seconds_of, _TIMING.findall(lines[first])[0])
    body = lines[first:end] if end == len(lines) else _without_next_name(lines[first:end])
    found = [
        (at, each) for at, each in paragraphs(body[1:], first + 2) if at == first + 2 or not _NO_SPEECH.match(each[0])
    ]
    if found:
        span = (first + 1, found[-1][0] + len(found[-1][1]) - 1)
        pieces = ["", *_VOICE.split("\n".join(line for _, each in found for line in each))]
        for speaker, speech in zip(pieces[::2], pieces[1::2], strict=True):
            if said := _spoken(html.unescape(_TAG.sub("", speech.replace("[br]", "\n")))):
                yield _Cue(start, stop, " ".join(_spoken(html.unescape(speaker))), said, span)


def _ass_cues(lines: Sequence[str], warnings: list[str]) -> Iterator[_Cue]:
    names, broken = _ASS_FIELDS.split(","), []
    for number, line in enumerate(lines, 1):
        kind, _, rest = line.strip().partition(":")
        if kind == "Format" and rest.lower().endswith("text"):
            names = rest.lower().replace(" ", "").split(",")
        elif kind == "Dialogue":
            fields = dict(zip(names, map(str.strip, rest.split(",", len(names) - 1)), strict=False))
            times = [fields.get("start", ""), fields.get("end", "")]
            if "text" not in fields or not all(re.fullmatch(_TIME, time) for time in times):
                broken.append(number)
                continue
            speech = re.sub(r"\\[Nnh]", " ", re.sub(r"\{[^{}]*\}", "", _DRAWING.sub("", fields["text"])))
            speaker = fields.get("name") or fields.get("actor", "")
            yield _Cue(seconds_of(times[0]), seconds_of(times[1]), speaker, _spoken(speech), (number, number))
    if broken:
        warnings.append(f"its dialogue is malformed at line {', '.join(map(str, broken[:5]))}, which was not read")


def _spoken(text: str) -> list[str]:
    return [" ".join(line.split()) for line in clean(text).split("\n") if line.strip()]


def _drop_rolled(cues: Sequence[_Cue]) -> None:
    """Live captions show each line again as they scroll or grow. In other files, a repeated line was said twice."""
    fresh = [_new_lines(before, cue) for before, cue in pairwise(cues)]
    repeats = sum(new != cue.said for new, cue in zip(fresh, cues[1:], strict=True))
    if repeats > 1 and repeats * 3 > len(cues):
        for new, cue in zip(fresh, cues[1:], strict=True):
            cue.said = new


def _new_lines(before: _Cue, cue: _Cue) -> list[str]:
    if cue.start - before.end > 0.5 or cue.speaker != before.speaker:
        return cue.said
    shown = " ".join(cue.said) + " "
    for start in range(max(len(before.said) - 4, 0), len(before.said)):
        if shown.startswith(old := " ".join(before.said[start:]) + " "):
            return _spoken(shown[len(old) :])
    return cue.said


def _find_speakers(cues: Sequence[_Cue]) -> None:
    """Meeting programs begin every cue with "Name: "."""
    named = [(cue, found) for cue in cues if cue.said and not cue.speaker and (found := _NAMED.fullmatch(cue.said[0]))]
    if len(named) * 2 > len(cues):
        for cue, found in named:
            cue.speaker, cue.said[0] = found[1], found[2]


def _runs(cues: Sequence[_Cue]) -> Iterator[list[_Cue]]:
    """A sentence that runs over cues is joined. The next one starts anew, so that it has its own time."""
    run, length = list[_Cue](), 0
    for cue in cues:
        if run:
            pause, is_sentence = cue.start - run[-1].end, run[-1].said[-1].rstrip("\"'”»").endswith(tuple(".?!…。？！"))
            is_enough = length > _LONGEST or (is_sentence and (length > _SHORT or pause > _PAUSE))
            if cue.speaker != run[-1].speaker or pause > _LONG_PAUSE or is_enough:
                yield run
                run, length = [], 0
        run.append(cue)
        length += sum(map(len, cue.said))
    if run:
        yield run

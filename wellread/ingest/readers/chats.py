"""WhatsApp's exports and the transcripts of meetings. Only their content tells them from other text and Word files."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise

from wellread.decoding import decode
from wellread.ingest.blocks import Document
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import as_plain_text, with_headings
from wellread.ingest.utterances import NAME, Utterance, seconds_of, strike_tildes, time_of, utterance_blocks

_DIRECTION_MARKS = re.compile("[\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069]")
_LOG_LEVEL = re.compile(r"(?i)\b(?:trace|debug|info|notice|warn|warning|error|fatal|critical)\b")


def read_text(source: Source) -> Document:
    text, warnings = decode(source.data)
    if source.suffix in (".txt", ".text", ""):
        if chat := _whatsapp(text):
            return replace(chat, warnings=warnings + chat.warnings)
        if found := _transcript(text):
            start, date, turns = found
            return Document(
                [*as_plain_text(text[:start], []).blocks, *utterance_blocks(turns)], None, date, [], warnings
            )
    return with_headings(text, warnings)


def read_word(source: Source) -> Document:
    from wellread.ingest.readers import docx

    document = docx.read(source)
    written = [block.marked or block.text for block in document.blocks]
    text = "\n".join(written)
    if not (found := _transcript(text)):
        return document
    start, date, turns = found
    opening = []
    for block, own in zip(document.blocks, written, strict=True):
        if start > 0:
            opening.append(replace(block, text=own[:start].rstrip()))
        elif block.kind == "table":  # a report that only quotes a meeting
            return document
        start -= len(own) + 1
    spoken = utterance_blocks(replace(turn, line=None) for turn in turns)
    return replace(document, blocks=[*opening, *spoken], date=date or document.date)


def _are_people(speakers: set[str]) -> bool:
    """A log has the same shape as a chat, but with levels and programs where the names stand."""
    names = [name for name in speakers if not re.search(r"[\[\]_=\\]|\w\.\w\w", name)]
    is_written_as_a_name = any(not (name.isupper() or name.islower()) or " " in name for name in names)
    return is_written_as_a_name and len(names) * 2 > len(speakers) and not any(map(_LOG_LEVEL.match, speakers))


def _is_a_conversation(turns: Sequence[Utterance]) -> bool:
    full_names = {turn.speaker for turn in turns if " " in turn.speaker}
    return len(full_names) > 1 or any(re.search(r"(?m)[?？؟](?:\s|$)|^<[^<>]+>$", turn.text) for turn in turns)


# --- WhatsApp. Android writes `14/09/2026, 10:32 - Name: text`, and iOS `[14/09/2026, 10:32:05] Name: text`.

_MESSAGE = re.compile(
    r"""(?mx) ^(?P<ios>\[)? (?P<date> (\d{1,4}) (?P<mark>[./-])\ ? (\d{1,2}) (?P=mark)\ ? (\d{1,4}) )
    \.? (?:\ г\.)? (?P<comma>[,،])? \  (?P<before>[^\d\n\]]{0,14}?)
    (?P<hour>\d{1,2}) [:.] (?P<minute>\d\d) (?(ios)(?:[:.]\d\d)?) (?P<after>[^\d\n\]:]{0,14}?) (?(ios)\]|\ [-–])
    (?:\ |$) (?: (?P<name>[^:\n"“]{1,60}) : (?:\ |$) )?"""
)
# Other words for a time of day stay as they are written.
_HOURS_AHEAD = dict.fromkeys(["am", "上午", "午前", "오전", "ص"], 0) | dict.fromkeys(
    ["pm", "下午", "午後", "오후", "م"], 12
)
_FIRST_LINES = 5  # one of which holds the first message


def _whatsapp(written: str) -> Document | None:
    text = re.sub("[\u00a0\u202f\u2009]", " ", _DIRECTION_MARKS.sub("", written))
    first = _MESSAGE.search(text[:2000])
    if not first or text.count("\n", 0, first.start()) >= _FIRST_LINES:
        return None
    heads = [head for head in _MESSAGE.finditer(text) if head["ios"] == first["ios"]]  # others were pasted in
    dates, warnings = _dates(heads)
    has_24_hours = any(int(head["hour"]) > 12 for head in heads)
    times = [f"{date or head['date']} {_clock(head, has_24_hours)}" for date, head in zip(dates, heads, strict=True)]
    turns = [replace(turn, text=strike_tildes(turn.text)) for turn in _turns(text, heads, times)]
    speakers = [turn.speaker for turn in turns if turn.speaker]
    is_chat = _are_people(set(speakers)) and (first["comma"] or _is_a_conversation(turns))
    if len(speakers) * 3 < len(turns) or len(turns) < 2 or not (is_chat or "\u200e" in written):
        return None
    blocks = [*as_plain_text(text[: first.start()], []).blocks, *utterance_blocks(turns)]
    return Document(blocks, date=max(filter(None, dates), default=None), warnings=warnings)


def _turns(text: str, heads: Sequence[re.Match[str]], times: Sequence[str]) -> list[Utterance]:
    """All that stands between two heads is the first one's speech."""
    turns, line, counted = [], 1, 0
    for head, time, end in zip(heads, times, [*(each.start() for each in heads[1:]), len(text)], strict=True):
        line, counted = line + text.count("\n", counted, head.end()), head.end()
        speech = text[head.end() : end]
        turns.append(Utterance(time, (head["name"] or "").strip("~ "), speech if speech.strip() else "…", line))
    return turns


def _clock(head: re.Match[str], has_24_hours: bool) -> str:
    hour, period = int(head["hour"]), "" if has_24_hours else (head["before"] + head["after"]).strip()
    if (ahead := _HOURS_AHEAD.get(re.sub(r"[ .]", "", period).lower())) is not None:
        hour, period = hour % 12 + ahead, ""
    return f"{hour:02}:{int(head['minute']):02} {period}".strip()


def _dates(heads: Sequence[re.Match[str]]) -> tuple[list[datetime.date | None], list[str]]:
    """One order for the whole file: that in which the dates exist, follow each other, and lie closest together."""
    numbers = [(int(head[3]), int(head[5]), int(head[6])) for head in heads]
    first = heads[0]
    if len(first[3]) == 4:
        return [_day(*each) for each in numbers], []
    readings = [[_day(year, month, day) for day, month, year in numbers]]
    if first["mark"] != ".":
        is_american = (
            first["after"].strip() in ("AM", "PM") and len(first[6]) == 2 and "0" not in first[3][0] + first[5][0]
        )
        readings.insert(0 if is_american else 1, [_day(year, month, day) for month, day, year in numbers])
    best, *others = sorted(readings, key=_oddness)
    if not any(other != best and _oddness(other)[:2] == _oddness(best)[:2] for other in others):
        return best, []
    example = next(at for at, date in enumerate(best) if date != others[0][at])
    return best, [
        f"its dates may have the day or the month first, and {heads[example]['date']} was read as {best[example]}"
    ]


def _oddness(dates: Sequence[datetime.date | None]) -> tuple[int, int, int]:
    days = [date.toordinal() for date in dates if date] or [0]
    return dates.count(None), sum(later < day for day, later in pairwise(days)), max(days) - min(days)


def _day(year: int, month: int, day: int) -> datetime.date | None:
    """None also for a year of another calendar, such as the Thai or the Persian."""
    year += 2000 * (year < 100)
    try:
        return datetime.date(year, month, day) if 1990 < year < 2055 else None
    except ValueError:
        return None


# --- Transcripts

_TIME = r"(?P<time>\d{1,3}:[0-5]\d(?::[0-5]\d)?)(?:\.\d+)?"
_FULL_TIME = r"(?P<time>\d\d?:[0-5]?\d:[0-5]?\d)(?:\.\d+)?"
_NAME = rf"(?P<name>{NAME})"
_HEADS = [
    re.compile(rf"(?m)^{head}")
    for head in (
        rf"\[?{_NAME}\]?(?P<gap>[ \t]++)\(?{_TIME}\)?[ \t]*+$",  # Teams, Otter, and Zoom's captions
        rf"{_FULL_TIME} --> [\d:.]++\s++{_NAME}[ \t]*+$",  # older Teams
        rf"\[?{_FULL_TIME}\]?[ \t]++(?:From ++)?{_NAME} ?:\s",  # Zoom's chat
        rf"(?:{_FULL_TIME}\s*\n)?{_NAME}: ",  # Meet, with a time every few minutes
    )
]
_WRITTEN_DATE = re.compile(r"(?<!\d)(20\d\d)[-/]?(\d\d)[-/]?(\d\d)(?!\d)|(?:\w+ \d\d?,|\d\d? \w+) 20\d\d\b")
_OPENING = 60  # seconds. No timetable and no verse has a time such as 0:03.


def _transcript(written: str) -> tuple[int, datetime.date | None, list[Utterance]] | None:
    """Where the first turn starts, the meeting's date, and the turns."""
    text = written.replace("\u00a0", " ")
    for pattern in _HEADS if re.search(r":\d", text) else ():
        heads = list(pattern.finditer(text))
        timed = [head for head in heads if head["time"]]
        if not timed:
            continue
        if seconds_of(timed[0]["time"]) < _OPENING:  # a "Date: …" above the start is no turn
            heads = heads[heads.index(timed[0]) :]
        date, start, seconds = date_in(text[: heads[0].start()]), heads[0].start(), [0.0]
        for head in heads:
            seconds.append(seconds_of(head["time"]) if head["time"] else seconds[-1])
        turns = _turns(text, heads, [f"{date}, {time_of(each)}" if date else time_of(each) for each in seconds[1:]])
        is_dense = len(timed) == len(heads) or len(heads) * 3 > len(re.findall(r"\S.*", text[start:]))
        if is_dense and start < max(500, len(text) * 0.7) and _is_a_meeting(turns, timed):
            return start, date, turns
    return None


def _is_a_meeting(turns: Sequence[Utterance], timed: Sequence[re.Match[str]]) -> bool:
    """Timetables, lists of chapters and verses have names with times too."""
    seconds = [seconds_of(head["time"]) for head in timed]
    steps_back = sum(later < time for time, later in pairwise(seconds))
    spoken = sum(re.search(r"[.,?!。？，؟]|(?: \S+){6}", turn.text) is not None for turn in turns)
    speakers = [speaker for speaker, _ in groupby(turn.speaker for turn in turns)]
    if len(turns) < 2 or steps_back * 10 > len(seconds) or spoken * 2 < len(turns) or not _are_people(set(speakers)):
        return False
    one_returns = len(speakers) > len(set(speakers))
    if seconds[0] < _OPENING:
        return one_returns or len(speakers) == 1 or (len(turns) < 5 and timed[0].groupdict().get("gap") != " ")
    return one_returns and any(each % 5 for each in seconds) and _is_a_conversation(turns)


def date_in(opening: str) -> datetime.date | None:
    """The first date in the lines that open a transcript, unless its day and month could be swapped."""
    for found in _WRITTEN_DATE.finditer(opening[:500]):
        for form in ("%Y%m%d", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y"):
            with suppress(ValueError):
                return datetime.datetime.strptime("".join(found.groups("")) or found[0], form).date()
    return None

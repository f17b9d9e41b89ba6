"""Slack's exports: a day of a channel as utterances, and the lists of users and channels without their ids."""

import datetime
import json
import re
import zoneinfo
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from wellread.decoding import clean, decode
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers import structured
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.structured import NamedValue
from wellread.ingest.utterances import Utterance, strike_tildes, utterance_blocks

_ID = re.compile(r"[UWBCGD][A-Z0-9]+")
_TIMESTAMP = re.compile(r"\d{9,10}(?:\.\d+)?")
_MARKUP = re.compile(r"<((?:[@#!]|\w+:)[^<>|\s]+)(?:\|([^<>]*))?>")
_COMINGS_AND_GOINGS = {f"{place}_{verb}": verb for place in ("channel", "group") for verb in ("join", "leave")}
_SHOWN = ("pretext", "author_name", "title", "text", "value")  # of attachments and of the layouts of bots
_OF_ENTRIES = ("real_name", "name", "display_name", "title", "email", "phone", "topic", "purpose")
_OF_APP_LOGS = ("user_name", "change_type", "service_type", "app_type", "reason")


def read_json(source: Source) -> Document:
    return structured.read_json(source, partial(_export, source))


def _export(source: Source, values: Sequence[NamedValue]) -> Document | None:
    """None for any other JSON."""
    records = values[0].children if len(values) == 1 else values
    if not records or any(each.name for each in records):
        return None
    if all(map(_is_message, records)) and any(_ID.fullmatch(_text(each, "user", "bot_id")) for each in records):
        return _SlackWorkspace(source, "../", records).conversation(records)
    if all(map(_is_entry, records)):
        return _SlackWorkspace(source, "", records).directory(records)
    return None


def _is_message(record: NamedValue) -> bool:
    return bool(_text(record, "subtype") or _text(record, "type") == "message") and bool(
        _TIMESTAMP.fullmatch(_text(record, "ts"))
    )


def _is_entry(record: NamedValue) -> bool:
    """A user, a channel, or a line of the log of apps."""
    fields = {each.name for each in record.children}
    kinds = (
        {"id", "team_id", "name", "profile"},
        {"id", "created", "members"},
        {"user_id", "user_name", "change_type"},
    )
    is_slacks = re.fullmatch(r"[UWCGD](?=\d*[A-Z])[A-Z0-9]{4,}", _text(record, "id", "user_id"))
    return bool(is_slacks) and any(kind <= fields for kind in kinds)


def _text(record: NamedValue | None, *names: str) -> str:
    """The first of these fields that has a value."""
    texts = (record.text_of(name) for name in names) if record else ()
    return next((text for text in texts if text not in ("", "null")), "")


def _items(record: NamedValue, name: str) -> list[NamedValue]:
    return found.children if (found := record.get(name)) else []


@lru_cache(maxsize=4)  # each day of each channel needs the same lists
def _listed(data: bytes) -> tuple[dict[str, str], str]:
    """The names by their ids, and the commonest time zone."""
    names, zones = {}, Counter[str]()
    entries: Any = json.loads(decode(data)[0])
    for each in entries:
        profile = each.get("profile") or {}
        names[each["id"]] = str(profile.get("real_name") or each.get("real_name") or each.get("name") or "")
        zones.update([str(each["tz"])] if each.get("tz") and not each.get("is_bot") else [])
    return names, max(zones, key=zones.__getitem__, default="")


class _SlackWorkspace:
    """`top` leads from the file to the top of its export."""

    def __init__(self, source: Source, top: str, records: Sequence[NamedValue]) -> None:
        profiles = {
            _text(each, "user"): _text(profile, "real_name", "display_name", "name")
            for each in records
            if (profile := each.get("user_profile"))
        }
        self._lists, self._warnings = [profiles], list[str]()
        self._zone: datetime.tzinfo = datetime.UTC
        for file in ("users.json", "org_users.json", "channels.json", "groups.json"):
            try:
                names, zone = _listed(source.beside(top + file) or b"[]")
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError, UnreadableError):
                self._warnings.append(f"{file} is not as Slack writes it, so names may be missing; export it again")
                continue
            self._lists.insert(0, names)
            if zone and zone in _time_zones():
                self._zone = zoneinfo.ZoneInfo(zone)

    def _name(self, id_: str, label: str = "") -> str:
        if name := next(filter(None, (names.get(id_) for names in self._lists)), label):
            return name
        if id_[:1] in "UW":
            self._warnings.append("some people in it have no name; keep the export's users.json above its folder")
        return f"unknown {id_[-3:]}"  # enough to tell them apart

    def conversation(self, records: Sequence[NamedValue]) -> Document:
        messages: dict[str, NamedValue] = {}
        for record in sorted(records, key=lambda each: float(_text(each, "ts"))):
            kind, ts = _text(record, "subtype"), _text(record, "ts")
            earlier = record.get("original") or record.get("previous_message") or record.get("message")
            if kind in ("message_changed", "message_deleted"):  # only the last wording stands
                ts = _text(record, "original_ts", "deleted_ts") or _text(earlier, "ts") or ts
                messages.pop(ts, None)
            if kind not in ("message_deleted", "tombstone"):
                messages[ts + " " * len(messages) * (ts in messages)] = record.get("message") or record
        said, moves = list[Utterance](), dict[str, list[Utterance]]()
        # A thread's replies follow its first message, so that they share its chunk.
        for ts, message in sorted(messages.items(), key=lambda pair: (_text(pair[1], "thread_ts") or pair[0], pair[0])):
            turn = self._utterance(ts.strip(), message)
            verb = _COMINGS_AND_GOINGS.get(_text(message, "subtype"))
            (moves.setdefault(verb, []) if verb else said).append(turn)
        for verb, turns in moves.items():
            notice = ("Joined" if verb == "join" else "Left") + " the channel: " + ", ".join(t.speaker for t in turns)
            spans = [line for turn in turns for line in turn.lines or ()]
            said.append(Utterance(turns[0].time, "", notice, lines=(min(spans), max(spans))))
        blocks, date = list(utterance_blocks(said)), self._moment(_text(records[0], "ts")).date()
        return Document(blocks, date=date, warnings=list(dict.fromkeys(self._warnings)))

    def _moment(self, ts: str) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(float(ts), self._zone)

    def _utterance(self, ts: str, message: NamedValue) -> Utterance:
        bot = _text(message, "username") or _text(message.get("bot_profile"), "name")
        user = _text(message, "user") or _text(message.get("comment"), "user")
        speaker = self._name(user, bot) if user else bot or "A bot"
        own = _text(message, "text")
        # Rich text only repeats the message. Other layouts hold what a bot says.
        layouts = [each for each in _items(message, "blocks") if not own or _text(each, "type") != "rich_text"]
        shown = [text for each in layouts for text in _shown(each)]
        for each in _items(message, "attachments"):
            shown += list(_shown(each)) or [_text(each, "fallback")]
        files = [f"(file: {name})" for each in _items(message, "files") if (name := _text(each, "name", "title"))]
        text = "\n".join(filter(None, dict.fromkeys([own, *shown, *files])))
        place = (message.get("text") if own == text else None) or message
        lines = place.lines[0], _last_line(place)
        return Utterance(f"{self._moment(ts):%Y-%m-%d %H:%M}", speaker, self._plain(text), lines=lines)

    def _plain(self, text: str) -> str:
        text = _MARKUP.sub(self._reference, strike_tildes(text))
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _reference(self, found: re.Match[str]) -> str:
        target, label = found.groups("")
        if target[0] in "@#":
            return target[0] + self._name(target[1:], label)
        if target[0] == "!":
            return label or "@" + target[1:].partition("^")[0]
        return f"{label} ({target})" if label and label not in target else label or target

    def directory(self, records: Sequence[NamedValue]) -> Document:
        outline = Outline()
        for record in records:
            fields: dict[str, str] = {}
            for name in (*_OF_ENTRIES, *_OF_APP_LOGS):
                value = _text(record, name) or _text(record.get("profile"), name) or _text(record.get(name), "value")
                if value and value not in fields.values():
                    fields[name.replace("_", " ")] = self._plain(value)
            if members := _items(record, "members"):
                fields["members"] = ", ".join(self._name(each.text) for each in members)
            text = "; ".join(f"{name}: {value}" for name, value in fields.items())
            outline.add("text", clean(text), lines=(record.lines[0], _last_line(record)))
        return Document(outline.blocks)


_time_zones = lru_cache(zoneinfo.available_timezones)


def _shown(value: NamedValue) -> Iterator[str]:
    if value.name in _SHOWN and value.text not in ("", "null"):
        yield value.text
    if value.name != "accessory" and _text(value, "type") != "actions":  # buttons
        for child in value.children:
            yield from _shown(child)


def _last_line(value: NamedValue) -> int:
    return _last_line(value.children[-1]) if value.children else value.lines[1]

"""The YAML or TOML block that may open a Markdown file."""

import datetime
import re
import tomllib
from dataclasses import dataclass, field

import yaml

from wellread.decoding import clean

_BLOCK = re.compile(r"\s*(---|\+\+\+)[ \t]*\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_FIELD = re.compile(r"(?m)^[\w\"'-]+ *[:=]")
_USED = {"title", "date", "tags", "tag"}


@dataclass
class FrontMatter:
    lines: int = 0  # how many the block takes
    title: str | None = None
    date: datetime.date | None = None
    tags: list[str] = field(default_factory=list)
    has_other_fields: bool = False
    warnings: list[str] = field(default_factory=list)


def parse_front_matter(text: str) -> FrontMatter:
    block = _BLOCK.match(text)
    if not block or not _FIELD.search(block[2]):
        return FrontMatter()  # rules around ordinary text look the same
    found = FrontMatter(lines=block[0].rstrip("\n").count("\n") + 1, has_other_fields=True)
    try:
        # The base loader keeps every value as text: a tag named "no" must not become False.
        parsed = yaml.load(block[2], yaml.BaseLoader) if block[1] == "---" else tomllib.loads(block[2])
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError) as error:
        cause = getattr(error, "problem", None) or error
        found.warnings.append(f"its front matter is malformed ({cause}), so its title, date and tags are not used")
        return found
    if not isinstance(parsed, dict):
        return FrontMatter()
    fields = {name.lower(): value for name, value in parsed.items() if value}
    found.has_other_fields = bool(fields.keys() - _USED)
    found.title = _scalar(fields.get("title")) or None
    found.tags = _tags(fields.get("tags") or fields.get("tag") or [])
    if written := _scalar(fields.get("date")):
        found.date = _date(written)
        if not found.date:
            found.has_other_fields = True
            found.warnings.append(f"its date {written!r} is not written as YYYY-MM-DD, so the file's own date is used")
    return found


def _scalar(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict) else " ".join(clean(str(value)).split())


def _tags(value: object) -> list[str]:
    written = _scalar(value)
    listed = value if isinstance(value, list) else written.split("," if "," in written else None)
    return list(dict.fromkeys(tag for each in listed if (tag := _scalar(each).lstrip("#"))))


def _date(written: str) -> datetime.date | None:
    """Only forms that cannot be misread: the year first, or the month by name."""
    day = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d).*", r"\1 \2 \3", written).replace(",", "")
    for form in ("%Y %m %d", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"):
        try:
            return datetime.datetime.strptime(day, form).date()
        except ValueError:
            continue
    return None

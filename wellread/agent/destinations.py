"""Where a call would send data, and whether an allowlist has that place."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from wellread.agent.tools import AnyTool
from wellread.llm.messages import Json

_IN_TEXT = re.compile(r"""[a-zA-Z][\w+.-]{0,20}://[^\s<>"']+|(?<![^\s<>"',;(])[^\s<>"',;(]+@[\w.-]*\w""")
_MAIL = re.compile(r"[\w.+'-]+@[a-z0-9.-]+", re.ASCII)
_HOST = re.compile(r"[a-z0-9.:-]+")


def texts_in(value: object) -> Iterator[str]:
    """The keys too."""
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif value is not None:
        yield str(value)


def of(tool: AnyTool, arguments: Json) -> list[str]:
    """The arguments that it declares as its destination, or else each URL and mail address in any."""
    if not tool.destination:
        return [found for text in texts_in(arguments) for found in _IN_TEXT.findall(text)]
    declared = (text for name in tool.destination for text in texts_in(arguments.get(name)))
    return [
        each.strip()
        for text in declared
        for each in ([text] if "://" in text else re.split("[,;]", text))
        if each.strip()
    ]


def is_allowed(destination: str, allowed: Sequence[str]) -> bool:
    """What two parsers could read in two ways is refused."""
    if re.search(r"[\s\\]", destination) or not destination.isprintable():
        return False
    if "://" in destination:
        return any(_url_fits(destination, each) for each in allowed if "@" not in each)
    plain = destination.lower()
    if "@" in plain:
        return bool(_MAIL.fullmatch(plain)) and any(fnmatchcase(plain, each.lower()) for each in allowed if "@" in each)
    hosts = (each.lower() for each in allowed if "@" not in each and "://" not in each)
    return destination in allowed or (bool(_HOST.fullmatch(plain)) and any(fnmatchcase(plain, each) for each in hosts))


def _url_fits(url: str, pattern: str) -> bool:
    try:
        parts, wanted = urlsplit(url), urlsplit(pattern if "://" in pattern else f"//{pattern}")
        ports = parts.port, wanted.port
    except ValueError:
        return False
    host, path = parts.hostname or "", unquote(parts.path)
    if "@" in parts.netloc or not _HOST.fullmatch(host) or not fnmatchcase(host, wanted.hostname or ""):
        return False
    if parts.scheme not in ([wanted.scheme] if wanted.scheme else ["http", "https"]) or ports[0] != ports[1]:
        return False
    prefix = wanted.path.rstrip("/")
    return not prefix or ("\\" not in path and f"{posixpath.normpath(path or '/')}/".startswith(f"{prefix}/"))

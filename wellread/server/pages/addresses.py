"""Links and redirects, which stay on this server."""

import re
from urllib.parse import quote, urlencode

from fastapi import Response
from fastapi.responses import RedirectResponse

# A browser reads a backslash as a slash and drops tabs, so either could turn a path into a host.
_LOCAL = re.compile(r"/(?!/)[!-\[\]-~]*")


def address(path: str, *parts: object, **query: object) -> str:
    """`parts` are escaped and appended. Empty values are left out of the query."""
    path = "/".join([path, *(quote(str(each), safe="") for each in parts)])
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def local(path: str) -> str:
    return path if _LOCAL.fullmatch(path) else "/"


def see_other(path: str) -> Response:
    return RedirectResponse(local(path), 303)

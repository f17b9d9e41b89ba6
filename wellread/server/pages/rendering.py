"""Templates, filled in."""

from html import escape
from typing import Any

import jinja2
from fastapi import Response

from wellread.server.access import Caller
from wellread.server.citations import label_of
from wellread.server.desk import Desk
from wellread.server.pages import layout, marking, wording
from wellread.server.pages.addresses import address
from wellread.server.pages.assets import asset

PAGE_USER = "page_user"  # the field in which each form names the user whom its page was drawn for
MOST_COUNTED = 100  # waiting runs, for the badge
# An address names what was done and never holds the words, so a link cannot put its own on a page.
_DONE = {
    "approved": "Approved. It applies from the next answer.",
    "erased": "Erased for everyone. The audit log keeps who decided.",
    "rejected": "Rejected.",
    "revoked": "Revoked. It no longer applies.",
    "edited": "This is the new version. It has no effect until it is approved.",
    "remembered": "Remembered.",
    "proposed": "Proposed. It has no effect until a reviewer approves it.",
    "corrected": "Corrected. The earlier version stays in the history.",
    "uploaded": "Uploaded, and ready to be asked about.",
    "removed": "The document is removed.",
    "decided": "Your decision is recorded.",
    "resumed": "The run was resumed.",
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("wellread.server.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"address": address, "asset": asset}
_TEMPLATES.filters |= {
    each.__name__: each
    for each in (
        *(marking.exact_json, marking.with_escapes, marking.with_markers, marking.word_changes, label_of),
        *(layout.as_written, layout.laid_out),
        *(wording.audience_of, wording.cost_of, wording.count_of, wording.dollars, wording.duration),
        *(wording.file_name, wording.in_utc, wording.origin_of, wording.place_of),
    )
}


def load_templates() -> None:
    """At the start, so that no request waits for a file."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def page(desk: Desk, template: str, status: int = 200, /, done: str = "", **values: Any) -> Response:
    """It reads the record, so call it off the event loop."""
    waiting = desk.reviews.count_waiting() + len(desk.runs.every(status="waiting", limit=MOST_COUNTED))
    return bare_page(template, status, desk.caller, waiting_count=waiting, done=_DONE.get(done), **values)


def bare_page(template: str, status: int = 200, caller: Caller | None = None, /, **values: Any) -> Response:
    usual = {"who": caller, "waiting_count": 0, "done": None, "problems": ()}
    text = _TEMPLATES.get_template(f"{template}.html").render(usual | values)
    if caller:  # here, so that no form can lack it. Only a template can write the tag, since all text is escaped
        field = f'<input type="hidden" name="{PAGE_USER}" value="{escape(caller.user)}">'
        text = text.replace("</form>", f"{field}</form>")
    # A file name that is not UTF-8 holds lone surrogates.
    return Response(text.encode("utf-8", "backslashreplace"), status, media_type="text/html")

"""Documents: listing, uploading, replacing, removing and bringing back, and an admin's ingests."""

import re
from collections import Counter
from copy import copy
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

from fastapi import APIRouter, Cookie, Depends, Form, Header, Response, UploadFile

from wellread.errors import UsageError
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import PageNumber, ShortText, address, paginate, render_page, see_other
from wellread.server.user_documents import DocumentInfo, Order, in_order, with_words, without_commands
from wellread.server.user_services import UserServices
from wellread.server.user_uploads import UploadInfo

router = APIRouter()
Ticked = Annotated[bool, Form()]
MOST_UPLOADS_SHOWN = 50
LONGEST_COOKIE = 2000
_URGENCY = ("reading", "failed", "no_text", "stopped", "waiting", "ready")


@dataclass
class ListView:
    """Which part of which list a page shows."""

    collection: str = ""
    show: Literal["", "removed"] = ""
    q: str = ""
    sort: Order | Literal[""] = ""
    troubled: bool = False
    page: PageNumber = 1

    def address(self, **changes: object) -> str:
        return address("/documents", **asdict(self) | {"page": self.page if self.page > 1 else None} | changes)


@router.get("/documents")
def show_documents(
    services: ServicesDep,
    view: Annotated[ListView, Depends()],
    done: str = "",
    referer: Annotated[str, Header()] = "",
    wellread_list: Annotated[str, Cookie()] = "",
) -> Response:
    """A cookie keeps the last filter, for the way back from a document's page."""
    user, _, last = unquote(wellread_list).partition("\n")
    is_back = re.search(r"//[^/]+/documents/\d", referer) and view == ListView(view.collection)
    if is_back and user == services.caller.user and last.startswith(f"{view.address()}&"):
        has_news = done or referer.endswith("/replace")  # which stands above the list
        return _back(last, done) if has_news else see_other(f"{last}#lists")
    response = _documents(services, view, done=done)
    if len(kept := quote(f"{services.caller.user}\n{view.address()}", safe="")) < LONGEST_COOKIE:
        response.set_cookie("wellread_list", kept, path="/documents", httponly=True, samesite="strict")
    return response


@router.post("/documents")
def upload(
    services: ServicesDep,
    files: list[UploadFile],
    collection: ShortText = "",
    replace: Ticked = False,
    replaces: Annotated[int | None, Form()] = None,
    back: ShortText = "",
    by_script: Ticked = False,
) -> Response:
    """The queue shows what becomes of each file."""
    chosen = [each for each in files if each.filename]  # a picker that was left alone sends a part too
    if not chosen or (replaces is not None and len(chosen) > 1):
        raise UsageError("Choose one file to replace the document." if replaces else "Choose a file to upload.")
    services.documents.listed(collection or None)  # a page left open must not make a renamed collection anew
    read = ((each.filename or "", each.file.read()) for each in chosen)
    queued = services.uploads.add(read, collection or None, overwrites=replace, replaces=replaces)
    if by_script:
        return Response(status_code=204)
    return _back(back or address("/documents", collection=queued[0].collection if queued else collection))


@router.post("/documents/uploads")
def change_all_uploads(
    services: ServicesDep,
    what: Annotated[Literal["stop", "dismiss"], Form()],
    collection: ShortText,
    back: ShortText = "",
) -> Response:
    (services.uploads.stop_all if what == "stop" else services.uploads.dismiss_finished)(collection)
    return _back(back)


@router.post("/documents/uploads/{id}/{what}")
def change_upload(
    services: ServicesDep, id: int, what: Literal["stop", "retry", "dismiss"], back: ShortText = ""
) -> Response:
    {"stop": services.uploads.stop, "retry": services.uploads.retry, "dismiss": services.uploads.dismiss}[what](id)
    return _back(back)


@router.post("/documents/ingest")
def ingest(
    services: ServicesDep,
    path: ShortText = "",
    collection: ShortText = "",
    allow_mass_delete: Ticked = False,
    shown: ShortText = "",
) -> Response:
    services.caller.require("admin")
    paths = [path.strip()] if path.strip() else []
    try:
        begun = services.documents.ingest(paths, collection.strip() or None, allow_mass_delete=allow_mass_delete)
    except UsageError as error:
        return _documents(services, ListView(shown), 400, problems=[without_commands(str(error))], typed_path=path)
    return see_other(address("/documents", collection=begun.collection))


@router.post("/documents/ingests/{id}/stop")
def stop_ingest(services: ServicesDep, id: str, back: ShortText = "") -> Response:
    services.documents.stop_ingest(id)
    return _back(back)


@router.post("/documents/remove")
def remove_chosen(
    services: ServicesDep, ids: Annotated[list[int] | None, Form()] = None, purge: Ticked = False, back: ShortText = ""
) -> Response:
    if not ids:
        raise UsageError("No document is chosen. Tick those that you want to remove.")
    services.documents.remove_all(ids, purge=purge)
    return _back(back, "purged" if purge else "removed" if len(ids) == 1 else "all removed")


@router.post("/documents/removed/{id}/restore")
def bring_back(services: ServicesDep, id: str) -> Response:
    collection = services.uploads.bring_back(id).collection
    return see_other(address("/documents", collection=collection, done="brought back"))


@router.post("/documents/removed/{id}/erase")
def erase_removed(services: ServicesDep, id: str, back: ShortText = "") -> Response:
    services.uploads.erase(id)
    return _back(back, "purged")


@router.get("/documents/{id}/replace")
def offer_to_replace(services: ServicesDep, id: int) -> Response:
    services.documents.destination(None, id)
    most_megabytes = services.shared.settings.max_upload_mb
    return render_page(services, "replace", document=services.documents.read(id)[0], most_megabytes=most_megabytes)


@router.post("/documents/{id}/remove")
def remove(services: ServicesDep, id: int, purge: Ticked = False) -> Response:
    collection = services.documents.read(id)[0].collection
    services.documents.remove(id, purge=purge)
    return see_other(address("/documents", collection=collection, done="purged" if purge else "removed"))


def _back(to: str, done: str = "") -> Response:
    to = to or "/documents"
    return see_other(f"{to}{'&' if '?' in to else '?'}done={quote(done)}" if done else to)


def _documents(services: UserServices, view: ListView, status: int = 200, **values: Any) -> Response:
    documents, names = services.documents, services.documents.fillable()
    ingests = documents.ingests() if services.caller.has("admin") else []  # their reports name the server's folders
    # An ingest or an upload makes its collection a moment after it begins, and one that fails never makes it.
    is_coming = bool(view.collection) and view.collection not in names
    is_coming = is_coming and (
        any(each.collection == view.collection for each in ingests) or bool(services.uploads.every(view.collection))
    )
    view.collection = view.collection if is_coming else documents.listed(view.collection or None)
    uploads = services.uploads.every(view.collection)  # before the list, which then has all that this calls ready
    ingest = next((copy(each) for each in ingests if each.collection == view.collection), None)  # likewise
    every = [] if is_coming else documents.every(view.collection)
    removed = [] if is_coming else services.uploads.removed(view.collection)
    troubled = [each for each in every if each.problems or each.warnings or not each.chunks]
    rows = in_order(with_words(troubled if view.troubled else every, view.q), view.sort or "name")
    query = {name: value for name, value in asdict(view).items() if name != "page"}
    return render_page(
        services,
        "documents",
        status,
        collections=sorted({*names, view.collection}),
        collection=view.collection,
        view=view,
        pagination=paginate(removed if view.show else rows, view.page, "/documents", **query),
        total=len(every),
        matching=len(rows),
        troubled=len(troubled),
        removed=sum(not each.purged for each in removed),
        uploads=sorted(uploads, key=lambda each: _URGENCY.index(each.state))[:MOST_UPLOADS_SHOWN],
        states=Counter(each.state for each in uploads),
        namesakes=_namesakes(uploads, every),
        earlier=_earlier_versions(uploads, every),
        ingest=ingest,
        is_unfinished=documents.is_unfinished(view.collection),
        without_commands=without_commands,
        most_megabytes=services.shared.settings.max_upload_mb,
        **{"typed_path": ""} | values,
    )


def _earlier_versions(uploads: list[UploadInfo], every: list[DocumentInfo]) -> dict[int, int]:
    """For each upload that got a number, the uploader's document that has its name."""
    named = {(each.uploader, each.name): each.id for each in every}
    found = ((each, named.get((each.user, each.name))) for each in uploads if each.state == "ready" and each.document)
    return {each.id: id_ for each, id_ in found if id_ and id_ != each.document}


def _namesakes(uploads: list[UploadInfo], every: list[DocumentInfo]) -> set[int]:
    """The uploads whose file name another document has too, so that both answer."""
    names = Counter(each.name.rpartition("/")[2].casefold() for each in every)
    own = {each.id: each.name for each in every}
    return {
        each.id
        for each in uploads
        if each.document in own and "/" not in own[each.document] and names[own[each.document].casefold()] > 1
    }

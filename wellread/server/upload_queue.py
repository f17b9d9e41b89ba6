"""`UploadQueue`: reads the uploads that wait in the record. Any number of servers may share the work."""

import logging
import threading
import time

import sqlalchemy as sa

from wellread.errors import UnreadableError, UsageError, WellreadError
from wellread.ingest import uploading
from wellread.ingest.ingester import Ingester
from wellread.ingest.texts import SecretsError
from wellread.ingest.uploading import AddedFile, NoTextError, StoppedError
from wellread.paths import uploads_of
from wellread.store import traces, uploads
from wellread.store.uploads import PENDING, QueuedUpload, UploadState

log = logging.getLogger(__name__)
READ_AT_ONCE = 2  # files, each of another user
LOOK_SECONDS = 2  # for what other servers have queued, stopped or left unfinished
NO_TEXT = "No text was found in it, so no answer can draw on it."
SERVER_FAILED = "The server could not save it. Try again, or ask an admin to look at the server's log."


class UploadQueue:
    """Users take turns. One user's files are read in order, under a lock that a crash releases."""

    def __init__(self, ingester: Ingester) -> None:
        self._ingester, self._database = ingester, ingester.database
        self._woken, self._closed = threading.Event(), threading.Event()
        self._threads: dict[str, threading.Thread] = {}  # by user, as are the next two
        self._reading: dict[str, tuple[int, threading.Event]] = {}
        self._last_turn: dict[str, float] = {}
        self._held_secrets = False

    def start(self) -> None:
        threading.Thread(target=self._dispatch, name="wellread-uploads", daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        """A file that was being read is read again after the next start."""
        self._closed.set()
        self.wake()
        for _, stop in list(self._reading.values()):
            stop.set()
        for thread in list(self._threads.values()):
            thread.join(LOOK_SECONDS)

    def _dispatch(self) -> None:
        while not self._closed.is_set():
            self._woken.clear()
            try:
                self._hand_out()
            except WellreadError as error:
                log.warning("The queue of uploads waits: %s", error)
            self._woken.wait(LOOK_SECONDS)

    def _hand_out(self) -> None:
        with self._database.reading() as connection:
            waiting = uploads.users_waiting(connection)
        for id_, stop in list(self._reading.values()):
            if not self._still_reading(id_):
                stop.set()
        for user in sorted(waiting, key=lambda user: self._last_turn.get(user, 0)):
            if user not in self._threads and len(self._threads) < READ_AT_ONCE:
                self._last_turn[user] = time.monotonic()
                thread = threading.Thread(target=self._take_turn, args=[user], name="wellread-upload", daemon=True)
                self._threads[user] = thread
                thread.start()
        if self._held_secrets and not waiting:  # once for a whole batch, since it rewrites the record
            self._held_secrets = False
            self._database.scrub()

    def _take_turn(self, user: str) -> None:
        has_read = False
        try:
            with self._database.lock(f"uploads-{traces.digest(user)}").attempted(0) as is_free:
                has_read = is_free and self._read_next(user)
        except WellreadError as error:
            log.warning("The queue of uploads waits: %s", error)
        finally:
            self._reading.pop(user, None)
            del self._threads[user]
        if has_read:
            self.wake()

    def _read_next(self, user: str) -> bool:
        with self._database.writing() as connection:
            if self._closed.is_set() or not (entry := uploads.next_of(connection, user)):
                return False
            uploads.move(connection, entry.id, PENDING, "reading")
            data = uploads.queued_data(connection, entry.id) or b""
        self._reading[user] = entry.id, (stop := threading.Event())
        try:
            self._read(entry, data, stop)
        except StoppedError:
            log.debug("Upload %s was stopped.", entry.id)
        except NoTextError as error:
            self._end(entry, "no_text", str(error), data=None)
        except SecretsError as error:
            self._held_secrets = True
            self._end(entry, "failed", str(error), data=None)
        except (UsageError, UnreadableError) as error:
            self._end(entry, "failed", str(error))
        except Exception as error:  # its text may name the server's files, so only the log gets it
            if not stop.is_set():
                log.warning("Upload %s failed: %s", entry.id, error, exc_info=not isinstance(error, WellreadError))
                self._end(entry, "failed", SERVER_FAILED)
        return True

    def _read(self, entry: QueuedUpload, data: bytes, stop: threading.Event) -> None:
        def check() -> None:
            """Its collection may have been renamed or deleted meanwhile, and must not be made anew."""
            now = self._still_reading(entry.id)
            if not now or now.collection != entry.collection:
                raise StoppedError

        def finish(connection: sa.Connection, added: AddedFile) -> None:
            state: UploadState = "ready" if added.has_text else "no_text"
            notes = added.warnings if added.has_text else [NO_TEXT, *added.warnings]
            if not uploads.move(connection, entry.id, ["reading"], state, notes=notes, path=added.path, data=None):
                raise StoppedError
            uploads.bind(connection, added.collection)
            self._held_secrets |= uploading.NOT_KEPT in notes

        uploading.add_file(
            self._ingester,
            entry.collection,
            uploads_of(entry.user) + entry.name,
            data,
            overwrites=entry.overwrites,
            replaces=entry.replaces,
            keeps_text=True,
            uploaded=entry.added,
            stop=stop,
            on_parsed=check,
            on_saving=finish,
        )

    def _still_reading(self, id_: int) -> QueuedUpload | None:
        with self._database.reading() as connection:
            entry = uploads.entry(connection, id_)
        return entry if entry and entry.state == "reading" else None

    def _end(self, entry: QueuedUpload, state: UploadState, note: str, **values: object) -> None:
        with self._database.writing() as connection:
            uploads.move(connection, entry.id, ["reading"], state, notes=[note], **values)

"""One run's files while this process holds it: where they are, their history in its log, and their marks.

Subagents share the folder, so every change is written to the log of the run that a person started.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from wellread.agent.hooks import RunContext
from wellread.agent.state import THREAD_NOTE_PREFIX
from wellread.errors import RunError
from wellread.store import files
from wellread.toolkits.folders import Changes, Folder, Listing, Refused, Untracked, difference, is_untracked

FILES, PLACE = (
    f"{THREAD_NOTE_PREFIX}files",
    f"{THREAD_NOTE_PREFIX}place",
)  # notes: each change; where each run's files are
BEGUN, DONE = "files.begun", "files.done"  # notes on the calls that change files
_UNDER_WAY = ""  # as a path: the marks of a change that has not ended, which may have touched any file
MOST_NAMED = 8


class WorkspaceSession:
    def __init__(
        self,
        root: RunContext[Any],
        named: Path | None,
        open_folder: Callable[[Path], Folder],
        protected: Callable[[RunContext[Any]], list[str]],
        *,
        trusted: bool,
    ) -> None:
        self._root = root
        self._database = root.database
        self.named_folder = named  # a person's own, if one was given
        self._open = open_folder
        self._trusted = trusted
        self._protected = protected
        self._own = files.own_folder(self._database.home, self._root.id)
        self._is_settled, self._turn = False, asyncio.Lock()
        self._listing = Listing()
        for changes in self._notes(FILES):
            self._apply(changes)
        self.folder = open_folder(named or self._own)

    @property
    def listing(self) -> Listing:
        return self._listing

    @asynccontextmanager
    async def held(self) -> AsyncIterator[Folder]:
        """No other call, of any run or process, touches the folder meanwhile. So no path can change after its check."""
        async with self._turn:
            while True:
                lock = self._database.lock(f"workspace-{files.key_of(self.named_folder or self._own)}")
                with lock.attempted(0) as acquired:
                    if acquired:
                        if self._is_settled:
                            await self._record_changes("Files changed outside the run")
                        else:
                            await self._settle()
                        yield self.folder
                        return
                await asyncio.sleep(0.02)

    async def change(
        self,
        run: RunContext[Any],
        key: str,
        work: Callable[[Folder], Awaitable[str]],
        *,
        reads_all: bool = False,
        keeps: bool = True,
    ) -> str:
        """All of the work takes effect, and once, or none of it does."""
        async with self.held() as folder:
            folder.protect(self._protected(run))
            untracked, notices = await asyncio.to_thread(folder.untracked), list[str]()
            if reads_all:
                await self.take_marks(run, [*self._listing, *untracked])
            if done := next((each for each in self._notes(DONE) if each["key"] == key and keeps), None):
                await self.take_marks(run, done["read"])
                return str(done["result"])
            await self._commit({BEGUN: key}, "A change of files began")
            await self._mark({_UNDER_WAY: ("", _marks_of(run))})
            try:
                result = await work(folder)
                changes = None
                if keeps:
                    result += await asyncio.to_thread(self._undo_forbidden, untracked, notices)
                    changes = difference(self._listing, await asyncio.to_thread(folder.scan))
            except Exception:
                await self._roll_back(untracked)
                raise
            except BaseException:  # cancelled: whoever comes next rolls it back
                self._is_settled = False
                raise
            if changes is None:
                await self._roll_back(untracked)
                return result
            await self._mark(
                {name: entry and (entry[0], _marks_of(run)) for name, entry in changes.items()} | {_UNDER_WAY: None}
            )
            done = {"key": key, "result": result, "read": list(changes)}
            await self._record(changes, "Files changed", {DONE: done}, notices)
            return result

    async def take_marks(self, run: RunContext[Any], names: Iterable[str]) -> None:
        """A run that reads a file, or only its name, has read whatever its writer had."""

        def look() -> dict[str, files.Marked]:
            with self._database.reading() as connection:
                return files.marks_in(connection, self.folder.root)

        marked = await asyncio.to_thread(look)
        untrusted = []
        for name in names:
            marks = set(self._marks_on(name, marked))
            if "untrusted" in marks:
                untrusted.append(name)
            if "local_only" in marks:
                run.keep_local()
            run.add_sources(*marks - {"untrusted", "local_only"})
        for name in untrusted[:MOST_NAMED]:
            run.mark_untrusted(f"the file {name}")

    def _marks_on(self, name: str, marked: dict[str, files.Marked]) -> list[str]:
        digest, marks = marked.get(files.key_of(name), (None, []))
        is_as_written = digest == self._listing.get(name, ("?",))[0]
        unknown = [] if is_as_written or self._trusted else ["untrusted"]
        return [*marks, *unknown, *marked.get(files.key_of(_UNDER_WAY), ("", []))[1]]

    async def _settle(self) -> None:
        """Make the folder what the log says. A person's own folder is never overwritten to do that."""
        places = self._notes(PLACE)
        is_new = not places or places[-1]["run"] != self._root.id
        was_own = bool(places) and places[-1]["is_own"]
        if is_new and not was_own and self.named_folder and not (self._root.is_fork and self._has_begun()):
            await self._record_changes("The files at the start")
        why = None
        if self.named_folder and not (was_own or self._root.is_fork or self._root.agent.is_trial):
            if not is_new and await self._differs_after_repair():
                why = f"{self.named_folder} has changed since the run last saw it, and is left as it is"
        elif self.named_folder and not was_own:
            why = f"This run leaves {self.named_folder} as it is"
        if is_own := bool(why or was_own or not self.named_folder):
            await asyncio.to_thread(self._move_in, Path(places[-1]["folder"]) if places else self.folder.root)
        if is_new or is_own != was_own:
            notice = [f"{why}. The run's files are in {self._own}."] if why else []
            place = {"run": self._root.id, "is_own": is_own, "folder": str(self.folder.root)}
            await self._commit({PLACE: place}, "The workspace", str(self.folder.root), notice)
        self._is_settled = True

    def _has_begun(self) -> bool:
        """Whether the files were recorded in this run's own log, which a fork has copied."""
        return bool(self._root.notes(PLACE, inherited=False))

    async def _differs_after_repair(self) -> bool:
        done = {each["key"] for each in self._notes(DONE)}
        last = self._notes(BEGUN)[-1:]
        if last and last[0] and last[0] not in done:
            # A new .git or .venv may be a person's.
            await self._roll_back(None, "A change of files was interrupted, and undone")
        return bool(difference(self._listing, await asyncio.to_thread(self.folder.scan)))

    def _set_aside(self, undoing: Changes, why: str) -> list[str]:
        """A command's work looks like what a person saved while it ran, so what undoing replaces is kept."""
        if self.folder.root != self.named_folder:
            return []
        aside = self._open(files.aside_folder(self._database.home, self._root.id) / str(self._root.steps))
        changed = {name: entry for name, entry in self.folder.scan().items() if name in undoing}
        for name, entry in changed.items():
            aside.write(name, self.folder.content(name, entry), "file")
        return [f"{why}. What that replaced is in {aside.root}."] if changed else []

    def _move_in(self, earlier: Path) -> None:
        self._own.mkdir(parents=True, exist_ok=True)
        self.folder = self._open(self._own)
        self.folder.unlock()
        self._put_back(difference(self._unbounded_scan(), self._listing))
        with self._database.writing() as connection:
            files.use(connection, self._root.row_id, (digest for digest, _ in self._listing.values()))
            if earlier != self._own:
                marked = files.marks_in(connection, earlier)
                inherited = {}
                for name, (digest, _) in self._listing.items():
                    marks = self._marks_on(name, marked)
                    last = marked.get(files.key_of(name))
                    if last and last[0] != digest:  # it has changed there since, and may have been this run's
                        marks += _marks_of(self._root)
                    inherited[name] = digest, marks
                files.mark(connection, self._own, inherited)
            files.mark(connection, self._own, {_UNDER_WAY: None})

    def _unbounded_scan(self) -> Listing:
        """For undoing, which must work on a folder that has outgrown its limit."""
        try:
            return self.folder.scan()
        except Refused:
            for name, status in list(self.folder.walk()):
                if not is_untracked(name) and (
                    name not in self._listing or status.st_size > len(self._content(self._listing[name][0]))
                ):
                    self.folder.remove(name)
            return self.folder.scan()

    def _undo_forbidden(self, untracked: Untracked, notices: list[str]) -> str:
        """The sandbox keeps those that exist read-only. New ones, and tricks with their folders, are undone here."""
        self.folder.unlock()
        if moved_protected_paths := self.folder.moved_protected_paths(untracked):
            raise Refused(
                f"it moved {min(moved_protected_paths)}, which is read-only, so all that it changed was undone"
            )
        new = sorted(self.folder.untracked().keys() - untracked.keys())
        for name in new:
            self.folder.remove(name)
        changes = difference(self.folder.scan(), self._listing)
        undone = {name: entry for name, entry in changes.items() if self.folder.is_protected(name)}
        if any(name.startswith(f"{other}/") for name in undone for other in changes):
            raise Refused("it replaced a folder that holds read-only files, so all that it changed was undone")
        if undone:
            notices += self._set_aside(undone, "Changes to protected files were undone")
        self._put_back(undone)
        named = [*undone, *(name for name in new if not name.endswith(("_cache", "__pycache__")))]
        if not named:
            return ""
        return f"\n[These paths are read-only, so the changes to them were undone: {', '.join(named[:MOST_NAMED])}]"

    async def _roll_back(self, untracked: Untracked | None, why: str = "Changes of files were undone") -> None:
        notices: list[str] = []

        def undo() -> None:
            self.folder.unlock()
            with self.folder.returning(self.folder.moved_protected_paths(untracked or {})) as waiting:
                for name in self.folder.untracked().keys() - {*untracked, *waiting} if untracked is not None else ():
                    self.folder.remove(name)
                # What outgrew the limit is not kept, unless a person may have had the folder since, after a crash.
                with nullcontext() if untracked is None else suppress(Refused):
                    notices.extend(self._set_aside(difference(self.folder.scan(), self._listing), why))
                self._put_back(difference(self._unbounded_scan(), self._listing))

        await asyncio.to_thread(undo)
        await self._mark({_UNDER_WAY: None})
        await self._commit({BEGUN: None}, "No file was changed", notices=notices)

    def _put_back(self, changes: Changes) -> None:
        self.folder.restore(changes, self._content)

    def _content(self, digest: str) -> bytes:
        with self._database.reading() as connection:
            if (data := files.content(connection, digest)) is None:
                raise RunError("A file of this run's workspace has been erased. Start a new thread.")
            return data

    async def _record_changes(self, title: str) -> None:
        if changes := difference(self._listing, await asyncio.to_thread(self.folder.scan)):
            await self._record(changes, title, {})

    async def _record(self, changes: Changes, title: str, more: dict[str, Any], notices: Iterable[str] = ()) -> None:
        def store() -> None:
            names = {entry[0]: (name, entry) for name, entry in changes.items() if entry}
            with self._database.writing() as connection:
                for digest in files.lacking(connection, names):
                    if files.digest_of(data := self.folder.content(*names[digest])) != digest:
                        raise Refused(f"{names[digest][0]} changed while it was being read. Try again.")
                    files.add(connection, digest, data)
                files.use(connection, self._root.row_id, [*names, *(digest for digest, _ in self._listing.values())])

        await asyncio.to_thread(store)
        listed = ", ".join(list(changes)[:MOST_NAMED])
        if len(changes) > MOST_NAMED:
            listed += f" and {len(changes) - MOST_NAMED:,} more"
        await self._commit({FILES: changes, **more}, title if changes else "No file was changed", listed, notices)
        self._apply(changes)

    def _apply(self, changes: dict[str, Any]) -> None:
        merged = self._listing | changes
        self._listing = {name: (entry[0], entry[1]) for name, entry in merged.items() if entry}

    async def _mark(self, marked: dict[str, files.Marked | None]) -> None:
        def write() -> None:
            with self._database.writing() as connection:
                files.mark(connection, self.folder.root, marked)

        await asyncio.to_thread(write)

    async def _commit(self, notes: dict[str, Any], title: str, text: str = "", notices: Iterable[str] = ()) -> None:
        entry = self._root.lineage()[0]  # a new context, so that nothing else is saved with it
        entry.notify(*notices)
        for name, value in notes.items():
            entry.note(name, value)
        await entry.save(title, text)

    def _notes(self, name: str) -> list[Any]:
        return self._root.notes(name)


def _marks_of(run: RunContext[Any]) -> list[str]:
    return sorted(run.marks | run.sources)

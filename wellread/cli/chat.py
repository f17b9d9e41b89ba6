"""`chat`: each line is one run of a thread."""

import secrets
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from wellread import events
from wellread.agent.api import Agent, StartOptions
from wellread.agent.results import Run, WaitingCall, as_json
from wellread.agent.runs import record_of
from wellread.cli import agents, run_views, views
from wellread.cli.run_commands import command_for, person, progress_line
from wellread.cli.streams import Streamer, input_lines, note, output_diverted, print_json
from wellread.cli.typesetting import INDENT, display, styled, wrapped
from wellread.errors import RunError, UsageError
from wellread.results import Answer
from wellread.store import proposals

HELP = "/sources shows the cited passages, /new starts a new thread, /exit or Ctrl-D leaves. Ctrl-C stops a turn."
RECALLED = 200  # earlier lines for the arrow keys. They come from the runs, so that no other file holds them
REPLAYED = 3
Reader = Callable[[str], str]  # raises EOFError at the end


def run(arguments: Namespace) -> int:
    with agents.starter(arguments) as (agent, options):
        return _Chat(arguments, agent, options).hold()


class _Chat:
    def __init__(self, arguments: Namespace, agent: Agent, options: StartOptions) -> None:
        self._arguments, self._agent, self._options = arguments, agent, options
        self._thread = arguments.thread or secrets.token_hex(6)
        self._is_json = "json" in arguments
        self._last: Run | None = None
        self._noted: set[str] = set()
        self._waiting_reviews = 0
        earlier = agent.runs.list(user=arguments.user, limit=RECALLED, subagents=False)
        self._read_line, self._read_decision = readers([each.task for each in reversed(earlier)])

    def hold(self) -> int:
        if not self._is_json:
            note(f"Thread {self._thread}. {HELP}")
            self._note_reviews()
            self._replay()
        while True:
            try:
                line = self._read_line("> ").strip()
                if line in ("/exit", "/quit"):
                    return 0
                self._take(line)
            except KeyboardInterrupt:
                note("Stopped. To leave, press Ctrl-D or type /exit.")
            except EOFError:
                return 0

    def _note_reviews(self) -> None:
        with record_of(self._agent.runs).database.reading() as connection:
            waiting = len(proposals.for_reviewers(connection, waiting=True))
        if waiting > self._waiting_reviews:
            note(f"Proposals that await review: {waiting}. See: wellread review")
        self._waiting_reviews = waiting

    def _replay(self) -> None:
        earlier = self._agent.runs.list(user=self._arguments.user, thread=self._thread, limit=REPLAYED)
        for each in reversed(earlier):
            answer = self._agent.runs.get(each.id).answer or f"({each.status})"
            display([styled((wrapped(f"> {each.task}\n{answer}"), "dim"), "\n")])
        if earlier and earlier[0].status == "waiting" and earlier[0].agent == self._agent.name:
            with suppress(KeyboardInterrupt, EOFError):  # the run goes on waiting
                self._turn(earlier[0].id)

    def _take(self, line: str) -> None:
        if line == "/new":
            self._thread = secrets.token_hex(6)
            note(f"Thread {self._thread}.")
        elif line == "/sources":
            self._sources()
        elif line.startswith("/") and line[1:].isalpha():
            note(HELP)
        elif line:
            self._turn(self._agent.start(line, **(self._options | {"thread": self._thread})).id)

    def _turn(self, run_id: str) -> None:
        while True:
            with _cancelling_on_ctrl_c(self._agent, run_id):
                result = self._last = self._quietly(run_id) if self._is_json else self._aloud(run_id)
            if self._is_json or not result.waiting or not self._decide(result.id, result.waiting[0]):
                break
        if not self._is_json:
            self._conclude(result)

    def _quietly(self, run_id: str) -> Run:
        with output_diverted():
            result = self._agent.resume(run_id)
        print_json(as_json(result))
        return result

    def _aloud(self, run_id: str) -> Run:
        shows_drafts = self._arguments.agent is not None  # the assistant streams only what is final
        with closing(self._agent.stream_resume(run_id)) as stream, Streamer() as streamer:
            for event in stream:
                if isinstance(event, events.TextDelta):
                    streamer.write(event.text)
                elif isinstance(event, events.ReplyBlocked) and shows_drafts:
                    streamer.end_line()
                    note(f"(That was turned down. {event.reason})")
                elif (line := progress_line(event)) and (shows_drafts or not streamer.text):
                    streamer.end_line()
                    note(line)
            assert isinstance(event, events.RunStopped)
            result: Run = event.result
            if result.answer and not result.answer.startswith(streamer.text):
                streamer.end_line()
            streamer.write((result.answer or "").removeprefix(streamer.text))
        return result

    def _conclude(self, result: Run) -> None:
        shown = as_json(result) | {"answer": None, "command": command_for(self._arguments)}
        if result.status == "cancelled":
            note("Stopped.")
        elif result.status != "completed":
            run_views.show("run", shown)
        elif isinstance(result.output, Answer):
            views.show("ask", shown)
        for notice in result.notices:
            if notice not in self._noted or "runs show" in notice:
                note(f"Note: {notice}")
        self._noted.update(result.notices)
        self._note_reviews()
        print(flush=True)

    def _decide(self, run_id: str, waiting: WaitingCall) -> bool:
        """False leaves the call waiting."""
        runs, call = self._agent.runs, waiting.id
        display([run_views.call_line(vars(waiting))])
        discard_typeahead()
        choices = {"in_doubt": ["done", "failed", "retry"], "gone": ["no"]}.get(waiting.why, ["yes", "no", "edit"])
        question = "What became of it?" if waiting.why == "in_doubt" else "Approve?"
        while True:
            typed = self._read_decision(f"{question} {', '.join(choices)} or later: ").strip().lower()
            choice = next((each for each in [*choices, "later"] if typed and each.startswith(typed)), None)
            try:
                if choice == "yes":
                    runs.approve(run_id, call, by=person())
                elif choice == "edit":
                    edit = agents.json_flag("The edit", self._read_decision("The new arguments, as JSON: "))
                    if edit is None:
                        raise UsageError("The edit is null. Give a JSON object.")
                    runs.approve(run_id, call, edit=edit, by=person())
                elif choice == "no":
                    runs.reject(run_id, call, reason=self._read_decision("Why, for the model: "), by=person())
                elif choice in ("done", "failed", "retry"):
                    runs.settle(run_id, choice, call, by=person())  # type: ignore[arg-type]
            except UsageError as error:
                note(str(error))
            except RunError as error:  # someone else has decided
                note(str(error))
                return True
            else:
                if choice:
                    return choice != "later"

    def _sources(self) -> None:
        answer = self._last.output if self._last else None
        if not isinstance(answer, Answer) or not answer.citations:
            note("The last answer cites nothing.")
        elif not self._is_json:
            for each in answer.citations:
                display([views.place(f"[{each.n}]", vars(each)), styled(wrapped(each.text, INDENT), "\n")])


def discard_typeahead() -> None:
    """What was typed before something was shown is no decision on it."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        from prompt_toolkit.application import get_app_session
        from prompt_toolkit.input.typeahead import clear_typeahead

        keyboard = get_app_session().input
        clear_typeahead(keyboard)
        with keyboard.raw_mode():
            while keyboard.read_keys():
                pass


def readers(history: list[str]) -> tuple[Reader, Reader]:
    """One for messages, with history and editing, and one for decisions, which stay out of the history."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        from prompt_toolkit import PromptSession, prompt
        from prompt_toolkit.history import InMemoryHistory

        return PromptSession[str](history=InMemoryHistory(history)).prompt, prompt
    lines = input_lines()

    def read(question: str) -> str:
        nonlocal lines
        if question != "> ":
            note(question)
        try:
            return next(lines)
        except StopIteration:
            raise EOFError from None
        except KeyboardInterrupt:
            lines = input_lines()  # the interrupt has ended the generator
            raise

    return read, read


@contextmanager
def _cancelling_on_ctrl_c(agent: Agent, run_id: str) -> Iterator[None]:
    """The first Ctrl-C cancels the run, which lets calls with effects finish. A second does not wait for them."""

    def cancel(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(RunError):  # it has just completed
            agent.cancel(run_id)

    before = signal.signal(signal.SIGINT, cancel)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)

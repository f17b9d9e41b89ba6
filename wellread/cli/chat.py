"""`chat`: each line is one run of a thread."""

import secrets
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from wellread.cli.agents import agent_for_new_runs, new_run_options, parse_json
from wellread.cli.documents import answer_view, citation_view
from wellread.cli.options import CommonFlags, command
from wellread.cli.runs import call_line, progress_line, run_view
from wellread.cli.terminal import (
    Prompter,
    Streamer,
    discard_typeahead,
    display,
    login_name,
    note,
    note_all,
    output_diverted,
    print_json,
    styled,
    with_tables,
)
from wellread.errors import RunError, UsageError

if TYPE_CHECKING:
    from wellread.agent.api import Agent
    from wellread.agent.results import Run, WaitingCall
    from wellread.agent.runner import StartOptions

HELP = "/sources shows the cited passages, /new starts a new thread, /exit or Ctrl-D leaves. Ctrl-C stops a turn."
RECALLED = 200  # earlier lines for the arrow keys. They come from the runs, so that no other file holds them
REPLAYED = 3


@command()
@new_run_options
def chat(flags: CommonFlags, **choices: Any) -> None:
    """Hold a conversation with the assistant, or with an agent."""
    with agent_for_new_runs(flags, **choices) as (agent, options):
        _ChatSession(flags, agent, options).loop()


class _ChatSession:
    def __init__(self, flags: CommonFlags, agent: "Agent", options: "StartOptions") -> None:
        self._flags = flags
        self._agent = agent
        self._options = options
        self._thread = options["thread"] or secrets.token_hex(6)
        self._last: Run | None = None
        self._noted: set[str] = set()
        self._waiting_reviews = 0
        earlier = agent.runs.list(user=options["user"], limit=RECALLED, subagents=False)
        self._prompter = Prompter([each.task for each in reversed(earlier)])

    def loop(self) -> None:
        if not self._flags.json:
            note(f"Thread {self._thread}. {HELP}")
            self._note_reviews()
            self._replay()
        with suppress(EOFError):
            while True:
                try:
                    line = self._prompter.message().strip()
                    if line in ("/exit", "/quit"):
                        return
                    self._take(line)
                except KeyboardInterrupt:
                    note("Stopped. To leave, press Ctrl-D or type /exit.")

    def _note_reviews(self) -> None:
        from wellread.store import proposals

        with self._agent.runs.store.database.reading() as connection:
            waiting = len(proposals.for_reviewers(connection, waiting=True))
        if waiting > self._waiting_reviews:
            note(f"Proposals that await review: {waiting}. See: wellread review")
        self._waiting_reviews = waiting

    def _replay(self) -> None:
        earlier = self._agent.runs.list(user=self._options["user"], thread=self._thread, limit=REPLAYED)
        for each in reversed(earlier):
            answer = self._agent.runs.get(each.id).answer or f"({each.status})"
            display([styled((with_tables(f"> {each.task}\n{answer}"), "dim"), "\n")])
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
        from wellread.agent.results import as_json

        if self._flags.json:
            with _cancelling_on_ctrl_c(self._agent, run_id), output_diverted():
                self._last = self._agent.resume(run_id)
            print_json(as_json(self._last))
            return
        while True:
            with _cancelling_on_ctrl_c(self._agent, run_id):
                result = self._last = self._stream(run_id)
            if not result.waiting or not self._decide(result.id, result.waiting[0]):
                break
        self._conclude(result, as_json(result) | {"answer": None})

    def _stream(self, run_id: str) -> "Run":
        from wellread import events
        from wellread.results import Answer

        # The assistant streams only what is final, and a plain agent streams drafts that may be turned down. An agent
        # that cites streams a mix of the two, so its answer is printed whole.
        is_built_in = self._agent.config.is_built_in
        shows_drafts = not isinstance(self._agent.runner.get(run_id).output, Answer)
        with closing(self._agent.stream_resume(run_id)) as stream, Streamer() as streamer:
            for event in stream:
                if isinstance(event, events.TextDelta) and (is_built_in or shows_drafts):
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

    def _conclude(self, result: "Run", shown: dict[str, Any]) -> None:
        from wellread.results import Answer

        if result.status == "cancelled":
            note("Stopped.")
        elif result.status != "completed":
            display(run_view(self._flags, shown))
        elif isinstance(result.output, Answer):
            display(answer_view(shown))
        note_all(each for each in result.notices if each not in self._noted or "runs show" in each)
        self._noted.update(result.notices)
        self._note_reviews()
        print(flush=True)

    def _decide(self, run_id: str, waiting: "WaitingCall") -> bool:
        """False leaves the call waiting."""
        runs, call, by = self._agent.runs, waiting.id, login_name()
        display([call_line(vars(waiting))])
        discard_typeahead()
        choices = {"in_doubt": ["done", "failed", "retry"], "gone": ["no"]}.get(waiting.why, ["yes", "no", "edit"])
        question = "What became of it?" if waiting.why == "in_doubt" else "Approve?"
        while True:
            try:
                match choice := self._prompter.choose([*choices, "later"], question):
                    case "yes":
                        runs.approve(run_id, call, by=by)
                    case "edit":
                        edit = parse_json("The edit", self._prompter.ask("The new arguments, as JSON: "))
                        if edit is None:
                            raise UsageError("The edit is null. Give a JSON object.")
                        runs.approve(run_id, call, edit=edit, by=by)
                    case "no":
                        runs.reject(run_id, call, reason=self._prompter.ask("Why, for the model: "), by=by)
                    case "done" | "failed" | "retry":
                        runs.settle(run_id, choice, call, by=by)
                if choice:
                    return choice != "later"
            except UsageError as error:
                note(str(error))
            except RunError as error:  # someone else has decided
                note(str(error))
                return True

    def _sources(self) -> None:
        from wellread.results import Answer

        answer = self._last.output if self._last else None
        if not isinstance(answer, Answer) or not answer.citations:
            note("The last answer cites nothing.")
        elif not self._flags.json:
            for each in answer.citations:
                display([*citation_view(vars(each), full=True), styled()])


@contextmanager
def _cancelling_on_ctrl_c(agent: "Agent", run_id: str) -> Iterator[None]:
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

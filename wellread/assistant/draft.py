"""One reply of the model, let through a sentence at a time."""

import asyncio
from collections.abc import Awaitable, Callable

from wellread.agent.context import RunContext, step_of
from wellread.assistant import outcome, passages, prompts
from wellread.assistant.checking import Checked, Checker, SentenceSource, Splitter, renumbered, without_markers
from wellread.assistant.quoting import DECLINED
from wellread.assistant.scope import Scope
from wellread.llm.messages import Json
from wellread.retrieval.analyzer import surface

UNCHECKED_LABEL = "Unchecked: this text was not compared with the documents.\n\n"
PATIENCE = 3  # sentences after a failed one; a tool call may still follow, which makes the text a mere preamble


class StreamVerifier:
    def __init__(self, run: RunContext[Json], on_text: Callable[[str], Awaitable[bool | None]] | None) -> None:
        self._run, self._on_text = run, on_text
        self._passages = {each.n: each for each in passages.known(run)}
        self._shown = {_gist(piece["own_words"]) for piece in run.notes("pieces")}
        self._splitter = Splitter()
        self._checker: Checker | None = None
        self._held: list[Checked] = []  # what claims nothing waits for something that does
        self._is_first = True
        self._ignored = 0
        self.heard = ""
        self.failure: str | None = None

    async def hear(self, text: str) -> bool:
        """Take the next piece of the stream, and tell whether the model may as well stop."""
        self.heard += text
        for sentence in self._splitter.feed(text):
            await self._weigh(sentence)
        return self._ignored >= PATIENCE

    async def finish(self) -> None:
        for sentence in self._splitter.finish():
            await self._weigh(sentence)
        if not self.failure:
            await self._release(is_last=True)

    async def _weigh(self, sentence: str) -> None:
        if self.failure:
            self._ignored += 1
        elif sentence.strip() and (_gist(sentence) not in self._shown or not _gist(sentence).strip()):
            checked = await asyncio.to_thread(self._check, sentence)
            if self._checker and self._checker.notice:
                step_of(self._run).notices.append(self._checker.notice)
            if checked.failure:
                self.failure = prompts.failed(sentence.strip(), checked.failure)
                return
            self._held.append(checked)
            if checked.kind in outcome.CLAIMS:
                await self._release(is_last=False)

    def _check(self, sentence: str) -> Checked:
        if not self._checker:
            run, scope = self._run, Scope.of(self._run)
            sources = [SentenceSource(each.n, each.text, each.label, each.kind) for each in self._passages.values()]
            said = [piece["own_words"] for piece in run.notes("pieces") if piece["own_words"]]
            exchanges = step_of(run).state.past.exchanges
            embedder, entailer = scope.retriever.embedder(scope.name), scope.retriever.entailer(scope.name)
            self._checker = Checker(sources, run.task, exchanges, embedder, said, entailer)
        return self._checker.check(sentence)

    async def _release(self, *, is_last: bool) -> None:
        run, held, self._held = self._run, self._held, []
        has_answered = any(piece["kind"] in outcome.CLAIMS for piece in run.notes("pieces"))
        if has_answered or not is_last or len(run.notes("parts")) > 1:
            held = [each for each in held if _gist(each.text) != _gist(DECLINED)]  # it would deny the rest
        if not (text := "".join(map(self._note, held))):
            return
        if self._on_text:
            await step_of(run).commit("shown", payload={"text": text.strip()})  # first, so that no crash takes it back
            await self._on_text(text)

    def _note(self, checked: Checked) -> str:
        run, text = self._run, checked.text
        numbers = {
            each.n: outcome.note_citation(run, self._passages[each.n], each.start, each.end)
            for each in checked.supports
        }
        text = renumbered(text, numbers.__getitem__) if numbers else text
        if self._is_first and not text[:1].isspace():  # it follows what an earlier reply left off with
            text = ("\n" if run.notes("parts") or text[:2] in ("- ", "* ") else " ") + text
        if checked.kind == "unchecked" and all(piece["kind"] != "unchecked" for piece in run.notes("pieces")):
            text = f"\n\n{UNCHECKED_LABEL}{text.lstrip()}"
        self._is_first = False
        return outcome.note_piece(run, text, checked.kind, checked.text)


def _gist(sentence: str) -> str:
    return surface(without_markers(sentence))

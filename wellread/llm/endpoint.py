"""One model on one server: fitting a request to it, retrying, streaming the reply, and pricing it."""

import random
import threading
from asyncio import sleep
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from time import monotonic
from typing import TYPE_CHECKING

from wellread.errors import OutageError, ProviderError, WindowError, missing_extra
from wellread.llm.address import Address
from wellread.llm.loose_json import dump, tool_call
from wellread.llm.messages import FRAMING_TOKENS, Effort, Finish, Json, Reply, Request, ToolCall, Usage
from wellread.llm.protocols import (
    AnthropicReplyBuilder,
    ChatReplyBuilder,
    ReplyBuilder,
    anthropic_body,
    chat_completions_body,
)
from wellread.llm.tokens import estimate
from wellread.llm.tool_calling import RequestPlan, plan_request
from wellread.llm.transport import (
    OLLAMA_WINDOW,
    Quirks,
    RequestFailure,
    exchange,
    load_sdk,
    provider_error,
    reported_overflow,
    silent_truncation,
)

_DEFAULT_WINDOW = 8192
_LONGEST_REPLY = 16_384
_SHORTEST_REPLY = 32
_OPEN, _CLOSE = "<think>", "</think>"
LONGEST_WAIT = 60  # seconds; past this, a fallback or an error serves a waiting user better
if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Listing = tuple["Provider", "ModelInfo"]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    timeout: float
    retries: int
    requests_per_minute: int | None = None
    effort: Effort | None = None
    temperature: float | None = None
    window: int | None = None
    max_tokens: int | None = None
    price: tuple[float, ...] | None = None
    tools: str = "auto"


class Endpoint:
    def __init__(self, address: Address, options: ModelOptions) -> None:
        if address.provider == "anthropic" and not find_spec("anthropic"):
            raise missing_extra("anthropic", f"The model {address.name}")
        self.name, self.local = address.name, address.local
        self._address, self._options = address, options
        self._rate_limit = RateLimit(options.requests_per_minute) if options.requests_per_minute else None
        self._quirks = Quirks()

    @property
    def window(self) -> int:
        return self._known_window or (OLLAMA_WINDOW if self._address.provider == "ollama" else _DEFAULT_WINDOW)

    @property
    def max_tokens(self) -> int:
        usual = min(self.window // 8, _LONGEST_REPLY)
        # A setting that was meant for a larger model must still leave room for a prompt.
        return max(1, min(self._options.max_tokens or usual, self.window * 3 // 4))

    @property
    def _known_window(self) -> int | None:
        return self._options.window or (self._listing[1].context_window if self._listing else None)

    @cached_property
    def _listing(self) -> Listing | None:
        return find_listing(self._address)

    async def reply(self, request: Request) -> Reply:
        address, quirks, retries_made = self._address, self._quirks, 0
        if address.official and not address.key:
            raise ProviderError(f"{self.name} needs an API key. Set WELLREAD_API_KEY or {address.key_variable}.")
        await load_sdk(address)
        while True:
            fitted = self._fit(request, quirks)
            make_body = anthropic_body if address.provider == "anthropic" else chat_completions_body
            body = make_body(fitted.sent, address, quirks.refused, must_call=bool(fitted.answer_tool))
            try:
                reply = await self._attempt(fitted, body)
            except RequestFailure as failure:
                if overflow := reported_overflow(failure, self.name, request.tokens, fitted.sent.max_tokens or 0):
                    raise overflow from None
                if (adapted := quirks.after(failure, body, may_drop_tools=self._options.tools == "auto")) != quirks:
                    quirks = adapted
                    continue
                if error := self._reason_to_give_up(failure, retries_made):
                    raise error from None
                await back_off(failure, retries_made)
                retries_made += 1
            else:
                self._quirks = self._quirks.merged(quirks)  # only now is it known that they were the cause
                adaptations = quirks.notices(self.name, tools_optional=request.tools_optional or not request.tools)
                return replace(reply, model=self.name, notices=(*self._warnings(), *adaptations))

    def _fit(self, request: Request, quirks: Quirks) -> RequestPlan:
        options = self._options
        native_tools = options.tools != "schema" and "tools" not in quirks.refused
        if request.tools_optional and "tools" in quirks.refused:
            request = replace(request, tools=())
        planned = plan_request(request, self._address, quirks.refused, native_tools=native_tools)
        wanted = request.max_tokens or self.max_tokens
        shortest, room = min(wanted, _SHORTEST_REPLY), self.window - planned.tokens
        # A caller who kept to the window is not refused for what was added here: the estimate's margin covers that.
        if room < shortest and request.tokens + wanted > self.window:
            raise WindowError(
                f"The prompt has about {planned.tokens:,} tokens, and {self.name} takes {self.window:,} with its "
                "reply. Shorten the prompt, or set WELLREAD_WINDOW if the model takes more.",
                self.window,
            )
        sent = replace(
            planned.sent,
            max_tokens=min(wanted, max(room, shortest), quirks.reply_limit or wanted),
            effort=request.effort or options.effort,
            temperature=options.temperature if request.temperature is None else request.temperature,
        )
        return replace(planned, sent=sent)

    async def _attempt(self, fitted: RequestPlan, body: Json) -> Reply:
        anthropic = self._address.provider == "anthropic"
        builder = AnthropicReplyBuilder() if anthropic else ChatReplyBuilder()
        stream = ReplyStream(builder, fitted)
        if self._rate_limit:
            await self._rate_limit.wait()
        try:
            await exchange(self._address, body, self._options.timeout, stream.take)
            if not builder.finish and not stream.stopped:
                raise RequestFailure("its reply ended before the model had finished")
        except RequestFailure:
            # Text that was passed on cannot be taken back, and a finished reply lacks at most its usage.
            if not (builder.finish or (stream.text and fitted.sent.on_text)):
                raise
        from_ollama = builder.from_ollama or self._address.provider == "ollama"
        if from_ollama and (cut := silent_truncation(fitted.sent, builder.usage.input_tokens, self.name, self.window)):
            raise cut
        reply = await stream.finish(builder.finish) if builder.finish else stream.abandon()
        usage = replace(reply.usage, cost=self._cost(reply.usage, builder.cache_writes))
        return replace(reply, usage=usage, native=reply.native and {"model": self.name, **reply.native})

    def _reason_to_give_up(self, failure: RequestFailure, retries_made: int) -> ProviderError | None:
        if not failure.is_outage:
            return provider_error(failure, self._address)
        reason = failure.summary(self._address)
        if (failure.retry_after or 0) > LONGEST_WAIT:
            reason += f"; it asks for a wait of {failure.retry_after:.0f} seconds"
        elif failure.may_pass and retries_made < self._options.retries:
            return None
        return OutageError(f"{self.name} at {self._address.server} did not answer ({reason}).")

    def _cost(self, usage: Usage, cache_writes: int) -> float | None:
        if self._options.price:
            return cost_at(self._options.price, usage)
        if self.local:
            return 0.0
        return listed_cost(self._listing, usage, cache_writes) if self._listing else None

    def _warnings(self) -> list[str]:
        warnings = []
        if not self._known_window:
            warnings.append(
                f"The window of {self.name} is unknown, so {self.window:,} tokens are assumed. "
                "Set WELLREAD_WINDOW to what its server takes."
            )
        if not (self._options.price or self.local or self._listing):
            warnings.append(
                f"The price of {self.name} is unknown, so the limit on cost does not apply to it. "
                "Set WELLREAD_PRICE to the dollars for a million tokens of input and of output, as in 0.15,0.60."
            )
        return warnings


class ReplyStream:
    def __init__(self, builder: ReplyBuilder, plan: RequestPlan) -> None:
        self.builder = builder
        self.text = ""  # what has been passed on
        self.stopped = False
        self._plan, self._thinking = plan, ThinkingFilter()
        self._read_to = 0

    async def take(self, event: Json) -> bool:
        """True if no more is wanted."""
        self.builder.read(event)
        # The end is passed on by `finish`, so a reply that came whole is checked before anyone sees it.
        if not self.builder.finish:
            await self._pass_on(self._new_text())
        return self.stopped

    async def finish(self, finish: Finish) -> Reply:
        """The reply of a model that came to its end."""
        reader, written = self._plan.reader, self.builder.calls
        text = self._new_text() + reader.feed(self._thinking.close())
        rest, in_text = reader.close()
        text += rest
        cut = finish != "complete"
        calls = [tool_call(call.name, call.arguments, cut=cut and call is written[-1]) for call in written] or in_text
        answers = [call for call in calls if call.name == self._plan.answer_tool]
        calls = [call for call in calls if call not in answers]
        if answers and not calls:  # an answer beside other calls was written without their results
            text = (written[0].arguments if written else "") if answers[0].problem else dump(answers[0].arguments)
        await self._pass_on(text)
        if self.stopped:
            return self._reply("stopped", self._usage(self.builder.usage))
        return self._reply(finish, self._usage(self.builder.usage), calls=tuple(calls), native=self.builder.native)

    def abandon(self) -> Reply:
        """The reply of a stream that was stopped, or that broke. Its last count of output is out of date."""
        counted = Usage(input_tokens=self.builder.usage.input_tokens, cached_tokens=self.builder.usage.cached_tokens)
        return self._reply("stopped" if self.stopped else "interrupted", self._usage(counted))

    def _new_text(self) -> str:
        piece, self._read_to = self.builder.text[self._read_to :], len(self.builder.text)
        return self._plan.reader.feed(self._thinking.feed(piece)) if piece else ""

    async def _pass_on(self, text: str) -> None:
        self.text += text
        if text and self._plan.sent.on_text:
            self.stopped = bool(await self._plan.sent.on_text(text))

    def _usage(self, counted: Usage) -> Usage:
        if counted.input_tokens and counted.output_tokens:
            return counted
        written = [
            self.builder.text + self.builder.reasoning,
            *(call.name + call.arguments for call in self.builder.calls),
        ]
        return Usage(
            input_tokens=counted.input_tokens or self._plan.tokens,
            cached_tokens=counted.cached_tokens,
            output_tokens=counted.output_tokens
            or sum(map(estimate, written)) + FRAMING_TOKENS * len(self.builder.calls),
            estimated=True,
        )

    def _reply(
        self, finish: Finish, usage: Usage, calls: tuple[ToolCall, ...] = (), native: Json | None = None
    ) -> Reply:
        reasoning = self.builder.reasoning + self._thinking.reasoning
        return Reply(self.text, calls, finish=finish, usage=usage, reasoning=reasoning, native=native)


class ThinkingFilter:
    """Tags count only before the answer has begun: later, they are something that it talks about."""

    def __init__(self) -> None:
        self.reasoning = ""
        self._held, self._answering, self._thought = "", False, False

    def feed(self, piece: str) -> str:
        if self._answering:
            return piece
        self._held += piece
        while (start := self._held.lstrip()).startswith(_OPEN):
            thought, closed, after = start.removeprefix(_OPEN).partition(_CLOSE)
            if not closed:
                return ""
            self.reasoning += thought.strip()
            self._held, self._thought = after, True
        if _OPEN.startswith(start):
            return ""
        self._answering = True
        return self.close()

    def close(self) -> str:
        held, self._held = self._held, ""
        if held.lstrip().startswith(_OPEN):
            self.reasoning += held.lstrip().removeprefix(_OPEN).strip()
            return ""
        return held.lstrip() if self._thought else held


class RateLimit:
    """At most so many requests in any minute, across threads and event loops."""

    def __init__(self, per_minute: int) -> None:
        self._starts: deque[float] = deque(maxlen=per_minute)
        self._lock = threading.Lock()

    async def wait(self) -> None:
        while seconds := self._take_turn():
            await sleep(seconds)

    def _take_turn(self) -> float:
        with self._lock:
            now = monotonic()
            if len(self._starts) == self._starts.maxlen and now < self._starts[0] + 60:
                return self._starts[0] + 60 - now
            self._starts.append(now)
            return 0


async def back_off(failure: RequestFailure, retries_made: int) -> None:
    asked = failure.retry_after
    await sleep(min(0.5 * 2**retries_made, 30) * random.uniform(0.75, 1) if asked is None else asked)


def find_listing(address: Address) -> Listing | None:
    if address.provider == "ollama":  # its window is the server's setting, whatever the model could take
        return None
    from genai_prices.data_snapshot import get_snapshot

    # A gateway's address is unknown, but it usually serves a maker's model under the maker's name.
    for provider, url in ((None, address.server), (address.provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(address.model, None, provider, url)
    return None


def listed_cost(listing: Listing, usage: Usage, cache_writes: int) -> float:
    import genai_prices

    provider, model = listing
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=cache_writes,
        output_tokens=usage.output_tokens,
    )
    return float(model.calc_price(counts, provider).total_price)


def cost_at(price: tuple[float, ...], usage: Usage) -> float:
    for_input, for_output, for_cached = (*price, price[0])[:3]
    fresh = usage.input_tokens - usage.cached_tokens
    return (fresh * for_input + usage.cached_tokens * for_cached + usage.output_tokens * for_output) / 1e6

"""One model on one server: fitting a request to it, retrying, streaming the reply, and pricing it."""

import random
import re
import threading
import time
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
from wellread.llm.messages import FRAMING_TOKENS, Effort, Finish, Json, Reply, Request, ToolCall, Usage, why_cut
from wellread.llm.protocols import PROTOCOLS, ReplyBuilder, prefix_digest
from wellread.llm.tokens import estimate
from wellread.llm.tool_calling import RequestPlan, plan_request
from wellread.llm.transport import (
    NO_EFFORT,
    OLD_THINKING,
    OLLAMA_WINDOW,
    Quirks,
    RequestFailure,
    exchange,
    load_sdk,
    provider_error,
    reported_overflow,
    room_for_reply,
    silent_truncation,
)

_DEFAULT_WINDOW = 8192
_LONGEST_REPLY = 16_384
_SERVED_WINDOW_SECONDS = 60
_SHORTEST_REPLY = 32
_OPEN, _CLOSE = "<think>", "</think>"
_LONE_CLOSE = re.compile(r"""(?<![`'"])</think>(?![`'".,;:)]| [a-z])""")  # not one that a sentence talks about
_OPENS_IN_PROMPT = re.compile(r"(?i)deepseek-r1|qwq|thinking")  # their templates write the <think> for them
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
        self._thinks = False  # whether it has been seen to
        self._omits_opening = bool(_OPENS_IN_PROMPT.search(address.model))
        self._served_window: int | None = None  # as the server last showed it
        self._served_until = 0.0
        self._most_counted = 0  # tokens of any prompt, as the server counted them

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
        """A reply that thought has used up is asked for again: with more room, and then with no thought."""
        address, effort = self._address, request.effort or self._options.effort
        if address.official and not address.key:
            raise ProviderError(f"{self.name} needs an API key. Set WELLREAD_API_KEY or {address.key_variable}.")
        await load_sdk(address)
        reply = await self._reply_with_retries(request)
        usage, notices = reply.usage, []
        if self._lost_to_thought(request, reply) and self._fit(request, self._quirks).limit >= 1.5 * reply.limit:
            reply = await self._reply_with_retries(request)
            usage += reply.usage
        is_only_thought = reply.finish == "complete" and reply.reasoning and not (reply.text.strip() or reply.calls)
        if (is_only_thought or self._lost_to_thought(request, reply)) and effort != "none":
            cause = f"{self.name} ended its reply while it was still thinking." if is_only_thought else why_cut(reply)
            reply = await self._reply_with_retries(replace(request, effort="none"))
            usage += reply.usage
            notices = [f"{cause} It was asked again, to answer without thinking."] * (reply.finish != "length")
        if reply.finish == "length":
            notices = [why_cut(reply)]
        return replace(reply, usage=usage, notices=(*reply.notices, *notices))

    def _lost_to_thought(self, request: Request, reply: Reply) -> bool:
        is_in_use = (reply.text and request.on_text) or any(not call.problem for call in reply.calls)
        return reply.finish == "length" and self._thinks and not is_in_use

    async def _reply_with_retries(self, request: Request) -> Reply:
        quirks, retries_made = self._quirks, 0
        while True:
            fitted, path = self._fit(request, quirks), quirks.path(self._address)
            make_body, make_builder = PROTOCOLS[path]
            # Long thought would look like silence, so it is streamed even if no one listens.
            streams = not request.on_text and (self._thinks or self._address.provider == "ollama")
            sent = replace(fitted.sent, on_text=_ignore) if streams else fitted.sent
            body = make_body(sent, self._address, quirks.refused, must_call=bool(fitted.answer_tool))
            try:
                reply = await self._attempt(fitted, path, body, make_builder())
            except RequestFailure as failure:
                if overflow := reported_overflow(failure, self.name, request.tokens, fitted.limit):
                    room = room_for_reply(failure, fitted.tokens)
                    self._note_served_window(fitted.tokens + room)
                    if self._fit(request, quirks).limit <= room < fitted.limit:
                        continue  # only the room for thought was too much
                    raise overflow from None
                adapted = quirks.after(failure, path, body, may_drop_tools=self._options.tools == "auto")
                if adapted != quirks:
                    quirks = adapted
                    continue
                if error := self._reason_to_give_up(failure, retries_made):
                    raise error from None
                await back_off(failure, retries_made)
                retries_made += 1
            else:
                self._quirks = self._quirks.merged(quirks)  # only now is it known that they were the cause
                adaptations = quirks.notices(
                    self.name,
                    tools_optional=request.tools_optional or not request.tools,
                    chose_effort=request.purpose == "turn" and bool(request.effort or self._options.effort),
                )
                notices = (*self._warnings(), *adaptations, *reply.notices)
                native = self._native(reply, body, follows_refusal=OLD_THINKING in quirks.refused)
                return replace(reply, model=self.name, native=native, notices=notices, limit=fitted.limit)

    def _native(self, reply: Reply, body: Json, *, follows_refusal: bool) -> Json | None:
        """The reply's reasoning, with what tells a later request whether it may still be sent."""
        native = {**(reply.native or {}), **({"follows_refusal": True} if follows_refusal else {})}
        if "thinking" in native:
            native["prefix"] = prefix_digest(body)
        return {"model": self.name, **native} if native else None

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
                "reply. Shorten the prompt, or set WELLREAD_WINDOW if the server takes more.",
                self.window,
            )
        limit = max(min(wanted, room), shortest, self._with_room_for_thought(wanted, planned.tokens))
        effort = request.effort or options.effort
        sent = replace(
            planned.sent,
            max_tokens=min(limit, quirks.reply_limit or limit),
            effort="low" if effort == "none" and NO_EFFORT in quirks.refused else effort,
            temperature=options.temperature if request.temperature is None else request.temperature,
        )
        return replace(planned, sent=sent)

    def _with_room_for_thought(self, wanted: int, prompt: int) -> int:
        """Any model may think, and few servers say so beforehand. The user's own limit is not raised."""
        if self._options.max_tokens:
            limit = self.max_tokens if self._thinks else 0
        elif self._thinks:
            limit = wanted + _LONGEST_REPLY
        else:
            limit = wanted + min(self.window // 2, _LONGEST_REPLY) - self.max_tokens if wanted >= self.max_tokens else 0
        served = self._served_window if time.monotonic() < self._served_until else 0
        window = min(self.window, served or self.window)
        return min(limit, window - prompt * 9 // 8)  # the prompt's size is only an estimate

    async def _attempt(self, fitted: RequestPlan, path: str, body: Json, builder: ReplyBuilder) -> Reply:
        stream = ReplyStream(builder, fitted, omits_opening=self._omits_opening)
        if self._rate_limit:
            await self._rate_limit.wait()
        try:
            await exchange(self._address, path, body, self._options.timeout, stream.take)
            if not builder.finish and not stream.stopped:
                raise RequestFailure("its reply ended before the model had finished")
        except RequestFailure as failure:
            if failure.is_cut_reply:
                builder.finish, builder.usage = "length", Usage(output_tokens=fitted.limit)
            # Text that was passed on cannot be taken back, and a finished reply lacks at most its usage.
            if not (builder.finish or (stream.text and fitted.sent.on_text)):
                raise
        self._check_truncation(fitted.sent, builder)
        reply = await stream.finish(builder.finish) if builder.finish else stream.abandon()
        cut_before_text = reply.finish == "length" and not (builder.text or builder.calls)
        self._thinks |= bool(reply.reasoning or builder.thought_unseen or cut_before_text)
        self._omits_opening |= stream.thinking.met_lone_close
        return replace(reply, usage=replace(reply.usage, cost=self.cost_of(reply.usage, builder.cache_writes)))

    def _note_served_window(self, tokens: int | None) -> None:
        """It is soon forgotten, since it is partly a guess, and the server may be given a larger one."""
        self._served_window, self._served_until = tokens, time.monotonic() + _SERVED_WINDOW_SECONDS

    def _check_truncation(self, sent: Request, builder: ReplyBuilder) -> None:
        address = self._address
        ollama = builder.from_ollama or address.provider == "ollama"
        if not ollama and (address.official or address.speaks_responses):  # these refuse what does not fit
            return
        counted = builder.usage.input_tokens
        self._most_counted = max(self._most_counted, counted)
        if cut := silent_truncation(
            sent, counted, self.name, self.window, ollama=ollama, most_counted=self._most_counted
        ):
            self._note_served_window(cut.window)
            raise cut

    def _reason_to_give_up(self, failure: RequestFailure, retries_made: int) -> ProviderError | None:
        if not failure.is_outage:
            return provider_error(failure, self._address)
        reason = failure.summary(self._address)
        if (failure.retry_after or 0) > LONGEST_WAIT:
            reason += f"; it asks for a wait of {failure.retry_after:.0f} seconds"
        elif failure.may_pass and retries_made < self._options.retries:
            return None
        return OutageError(f"{self.name} at {self._address.server} did not answer ({reason}).")

    def cost_of(self, usage: Usage, cache_writes: int = 0) -> float | None:
        """US dollars, or None if the price is unknown."""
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


async def _ignore(text: str) -> None:
    """A listener for a stream that is wanted only as a sign of life."""


class ReplyStream:
    def __init__(self, builder: ReplyBuilder, plan: RequestPlan, *, omits_opening: bool) -> None:
        self.builder = builder
        self.text = ""  # what has been passed on
        self.stopped = False
        self.thinking = ThinkingFilter(holds=omits_opening or bool(plan.sent.schema) or not plan.sent.on_text)
        self._plan, self._omits_opening = plan, omits_opening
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
        if finish == "interrupted":  # Anthropic's word is that such a reply must not be used, nor its calls run
            withdrawn = self._reply(finish, self._usage(self.builder.usage))
            notice = "The provider withdrew a reply that did not fit its schema. Its calls were not run."
            return replace(withdrawn, text=self.text if self._plan.sent.on_text else "", notices=(notice,))
        reader, written = self._plan.reader, self.builder.calls
        text = self._new_text(is_last=True)
        text += reader.feed(self.thinking.close(is_thought=finish == "length" and self._omits_opening))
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

    def _new_text(self, *, is_last: bool = False) -> str:
        piece, self._read_to = self.builder.text[self._read_to :], len(self.builder.text)
        self.thinking.has_thought |= bool(self.builder.reasoning)
        had_met = self.thinking.met_lone_close
        answer = self.thinking.feed(piece, is_last=is_last)
        if self.thinking.met_lone_close and not had_met:
            self.text = ""  # what was passed on has turned out to be thought
        return self._plan.reader.feed(answer) if answer else ""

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
        reasoning = self.builder.reasoning + self.thinking.reasoning
        return Reply(self.text, calls, finish=finish, usage=usage, reasoning=reasoning, native=native)


class ThinkingFilter:
    """Keeps thought out of the answer.

    `<think>` counts only before the answer has begun: later, it is something that the answer talks about. A lone
    `</think>` makes thought of all before it. With `holds`, text waits for one, so that no thought is passed on.
    """

    def __init__(self, *, holds: bool) -> None:
        self.reasoning = ""
        self.has_thought = self.met_lone_close = False
        self._text, self._passed, self._holds, self._answering = "", 0, holds, False

    def feed(self, piece: str, *, is_last: bool) -> str:
        if self._answering:
            return piece
        self._text += piece
        while (start := self._text.lstrip()).startswith(_OPEN):
            thought, closed, after = start.removeprefix(_OPEN).partition(_CLOSE)
            if not closed:
                return ""
            self._take_thought(thought, after)
        if _OPEN.startswith(start):
            return ""
        if self.has_thought or start.startswith("{"):
            self._answering = True
            return self.close(is_thought=False)
        lone = _LONE_CLOSE.search(self._text, self._passed)
        if lone and _OPEN not in self._text[: lone.start()]:
            if not is_last and len(self._text) < lone.end() + 2:  # what follows tells whether it is talked about
                return ""
            self.met_lone_close = True
            self._take_thought(self._text[: lone.start()], self._text[lone.end() :])
            return self.feed("", is_last=is_last)
        if self._holds:
            return ""
        begun = next((n for n in range(len(_CLOSE), 0, -1) if self._text.endswith(_CLOSE[:n])), 0)
        passed, self._passed = self._passed, max(self._passed, len(self._text) - begun)
        return self._text[passed : self._passed]

    def close(self, *, is_thought: bool) -> str:
        """`is_thought` says what text is that no tag has ended."""
        rest, self._text, self._passed = self._text[self._passed :], "", 0
        if rest.lstrip().startswith(_OPEN) or (is_thought and not self.has_thought):
            self.reasoning += rest.lstrip().removeprefix(_OPEN).strip()
            return ""
        return rest.lstrip() if self.has_thought else rest

    def _take_thought(self, thought: str, after: str) -> None:
        self.reasoning += thought.strip()
        self._text, self._passed, self.has_thought = after, 0, True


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

"""One model on one server: fitting a request to it, trying again, and pricing the reply."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec

from wellread.errors import OutageError, ProviderError, WindowError, missing_extra
from wellread.llm import anthropic_messages, catalog, chat_completions
from wellread.llm.address import Address
from wellread.llm.failures import Failure, explained
from wellread.llm.messages import Effort, Json, Reply, Request, Usage
from wellread.llm.overflow import OLLAMA_WINDOW, reported_overflow, silent_cut
from wellread.llm.pacing import LONGEST_WAIT, RateLimit, back_off
from wellread.llm.plans import RequestPlan, plan
from wellread.llm.quirks import Quirks
from wellread.llm.receiver import Receiver
from wellread.llm.transport import exchange, load_sdk

_DEFAULT_WINDOW = 8192
_LONGEST_REPLY = 16_384
_SHORTEST_REPLY = 32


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
    def _listing(self) -> catalog.Listing | None:
        return catalog.look_up(self._address)

    async def reply(self, request: Request) -> Reply:
        address, quirks, retries_made = self._address, self._quirks, 0
        if address.official and not address.key:
            raise ProviderError(f"{self.name} needs an API key. Set WELLREAD_API_KEY or {address.key_variable}.")
        await load_sdk(address)
        while True:
            fitted = self._fit(request, quirks)
            protocol = anthropic_messages if address.provider == "anthropic" else chat_completions
            body = protocol.body(fitted.sent, address, quirks.refused, must_call=bool(fitted.answer_tool))
            try:
                reply = await self._attempt(fitted, body)
            except Failure as failure:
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
        planned = plan(request, self._address, quirks.refused, native_tools=native_tools)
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
        draft = anthropic_messages.AnthropicDraft() if anthropic else chat_completions.ChatDraft()
        receiver = Receiver(draft, fitted)
        if self._rate_limit:
            await self._rate_limit.wait()
        try:
            await exchange(self._address, body, self._options.timeout, receiver.take)
            if not draft.finish and not receiver.stopped:
                raise Failure("its reply ended before the model had finished")
        except Failure:
            # Text that was passed on cannot be taken back, and a finished reply lacks at most its usage.
            if not (draft.finish or (receiver.text and fitted.sent.on_text)):
                raise
        from_ollama = draft.from_ollama or self._address.provider == "ollama"
        if from_ollama and (cut := silent_cut(fitted.sent, draft.usage.input_tokens, self.name, self.window)):
            raise cut
        reply = await receiver.finish(draft.finish) if draft.finish else receiver.abandon()
        usage = replace(reply.usage, cost=self._cost(reply.usage, draft.cache_writes))
        return replace(reply, usage=usage, native=reply.native and {"model": self.name, **reply.native})

    def _reason_to_give_up(self, failure: Failure, retries_made: int) -> ProviderError | None:
        if not failure.is_outage:
            return explained(failure, self._address)
        reason = failure.summary(self._address)
        if (failure.retry_after or 0) > LONGEST_WAIT:
            reason += f"; it asks for a wait of {failure.retry_after:.0f} seconds"
        elif failure.may_pass and retries_made < self._options.retries:
            return None
        return OutageError(f"{self.name} at {self._address.server} did not answer ({reason}).")

    def _cost(self, usage: Usage, cache_writes: int) -> float | None:
        if self._options.price:
            return catalog.cost_at(self._options.price, usage)
        if self.local:
            return 0.0
        return catalog.listed_cost(self._listing, usage, cache_writes) if self._listing else None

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

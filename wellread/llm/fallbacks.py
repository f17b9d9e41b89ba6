"""Asking models in turn until one answers."""

from collections.abc import Sequence
from dataclasses import replace

from wellread.errors import LocalOnlyError, OutageError, ProviderError
from wellread.llm.messages import LanguageModel, Reply, Request
from wellread.llm.scripted import ScriptedModel


class _ListenerError(Exception):
    """Carries what `on_text` raised past the code that would take it for a server's failure."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def is_local(model: LanguageModel) -> bool:
    """A model of the user's own making counts as remote unless it says `local = True`."""
    return getattr(model, "local", isinstance(model, ScriptedModel)) is True


async def first_reply(models: Sequence[LanguageModel], request: Request) -> Reply:
    allowed = [model for model in models if is_local(model) or not request.local_only]
    if not allowed:
        raise LocalOnlyError(
            f"This request holds local-only text, and {models[0].name} is remote, so nothing was sent. Use a model on "
            "this machine, or set WELLREAD_BASE_URL_IS_LOCAL=true if WELLREAD_BASE_URL is a server of your own."
        )
    problems = [] if allowed[0] is models[0] else [f"{models[0].name} is remote, and the text is local-only."]
    try:
        return await _ask_in_turn(allowed, request, problems)
    except _ListenerError as carrier:
        error = carrier.error
    raise error


async def _ask_in_turn(models: Sequence[LanguageModel], request: Request, problems: list[str]) -> Reply:
    listener, passed_on = request.on_text, []

    async def listen(text: str) -> bool | None:
        passed_on.append(text)
        try:
            return await listener(text) if listener else None
        except Exception as error:
            raise _ListenerError(error) from error

    heard = replace(request, on_text=listen) if listener else request
    for model in models:
        try:
            reply = await model.reply(heard)
        except ProviderError as error:
            if passed_on and isinstance(error, OutageError):
                return Reply("".join(passed_on), finish="interrupted", model=model.name)
            # A fallback that is too small or wrongly set up must not hide the outage, nor the fallbacks after it.
            if passed_on or (model is models[0] and not isinstance(error, OutageError)):
                raise
            problems.append(str(error))
            continue
        notice = [f"The fallback {model.name} answered. {' '.join(problems)}"] if problems else []
        return replace(reply, model=reply.model or model.name, notices=(*notice, *reply.notices))
    raise OutageError(
        f"{' '.join(problems)} Check that the server is running and the account has credit, or try again later."
    )

"""`setup`: choose a language model, try it on one question, and only then write wellread.toml."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wellread.cli.options import CommonFlags, command, count_option, report
from wellread.cli.terminal import (
    Json,
    Lines,
    Prompter,
    is_interactive,
    note,
    preview,
    printable,
    progress_display,
    styled,
)
from wellread.errors import OutageError, ProviderError, UsageError, WellreadError, missing_extra

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

    from wellread.llm.address import Address
    from wellread.settings import Settings

CHOICES = {
    "ollama": "Ollama, which runs a model on your own machine",
    "openai": "OpenAI, or a compatible server such as llama.cpp, vLLM or OpenRouter",
    "anthropic": "Anthropic",
    "none": "No model: answers are quotations",
}
RECOMMENDED, RECOMMENDED_SIZE = "qwen3:4b-instruct", "2.5 GB"  # it calls tools, and spends no time on thought
PASSAGE = "The ferry to Skarvik leaves from pier 14. The crossing takes 35 minutes."
QUESTION, FACT = "Which pier does the ferry to Skarvik leave from?", "14"
OF_A_SERVER = ("base_url", "base_url_is_local", "api_key")
OF_A_MODEL = ("window", "price", "tool_mode")


@command()
@click.option("--provider", metavar="NAME", help="ollama, openai, anthropic or none. --model names one too.")
@click.option("--base-url", metavar="URL", help="The server's address. Default: the one in use, or the provider's.")
@click.option("--api-key-stdin", is_flag=True, help="Read a key from standard input, and save it.")
@click.option("--pull", is_flag=True, help="Have Ollama download the model, or with no --model a recommended one.")
@count_option("--window", None, "How many tokens the model takes. Default: what its server says.")
def setup(
    flags: CommonFlags, provider: str | None, base_url: str | None, api_key_stdin: bool, pull: bool, window: int | None
) -> int:
    """Choose a language model, try it, and save it in wellread.toml.

    On a terminal, it asks for what the flags leave open. The trial sends a built-in passage, and none of your text.
    """
    from wellread.llm import discovery

    settings = flags.load_settings()
    file = settings.home / "wellread.toml"
    prompter = Prompter() if is_interactive() and not flags.json else None
    provider, model = _provider_and_model(provider, flags.model, prompter)
    if pull and provider != "ollama":
        raise UsageError("Only Ollama downloads models. Leave out --pull.")
    if provider == "none":
        if base_url or api_key_stdin or window:
            raise UsageError("With no model, there is no address, key or window. Leave out those flags.")
        return _finish(flags, file, dict.fromkeys(("model", *OF_A_SERVER, *OF_A_MODEL)), None, None)

    saved = _read(file).unwrap()
    address = _choose_server(settings.home, provider, base_url, None if model else prompter)
    is_same_server = _saved_url(saved, provider) == address.url
    saved_key = saved.get("api_key") if is_same_server else None
    address, key = _choose_key(address, saved_key, api_key_stdin, prompter)
    with _with_remedy(address):
        address = _choose_model(address, model, pull, prompter)
        changes: Json = {"model": address.name} | dict.fromkeys(() if is_same_server else OF_A_SERVER)
        if saved.get("model") and not (is_same_server and saved["model"] == address.name):
            changes |= dict.fromkeys(OF_A_MODEL)
        changes |= {"base_url": _url_to_save(address), "api_key": key}
        if window := window or discovery.window_of(address):
            changes["window"] = window
        answer = _try_question(settings, address, saved | changes)
    return _finish(flags, file, changes, address, answer)


def _provider_and_model(provider: str | None, name: str | None, prompter: Prompter | None) -> tuple[str, str | None]:
    """Beside --provider, a model's name needs no prefix."""
    from importlib.util import find_spec

    from wellread.llm.address import PROVIDERS, locate
    from wellread.settings import one_of, provider_of

    if provider is not None:
        provider = one_of(*PROVIDERS, "none")("--provider", provider)
    if name:
        address = locate(name if provider is None or provider_of(name) in PROVIDERS else f"{provider}:{name}")
        if provider not in (None, address.provider):
            raise UsageError(f"--model {name} is not of --provider {provider}. Leave out --provider.")
        provider, name = address.provider, address.model
    elif not provider:
        if not prompter:
            raise UsageError("Run this on a terminal, or give --model PROVIDER:MODEL, or --provider none.")
        note("Which provider?")
        provider = _pick(prompter, list(CHOICES), list(CHOICES.values()))
    if provider == "anthropic" and not find_spec("anthropic"):
        raise missing_extra("anthropic", "Anthropic")
    return provider, name


def _choose_server(home: Path, provider: str, url: str | None, prompter: Prompter | None) -> "Address":
    """Its key is the one in the environment. WELLREAD_API_KEY counts only for the server that it was set for."""
    from wellread.llm.address import locate
    from wellread.settings import load_settings

    unnamed = f"{provider}:…"
    in_use = load_settings(home, model=unnamed)
    usual = locate(unnamed, _if_valid(provider, in_use.base_url))
    if not url and prompter:
        url = _ask(prompter, f"The server's address [{usual.server}]: ")
    address = locate(unnamed, url or usual.url)
    is_from_variable = in_use.api_key == os.environ.get("WELLREAD_API_KEY", "").strip()
    is_for_this_server = not in_use.base_url or address.url == _if_valid(provider, in_use.base_url)
    return locate(unnamed, address.url, in_use.api_key if is_from_variable and is_for_this_server else None)


def _saved_url(saved: Json, provider: str) -> str | None:
    """The address that the file gives this provider."""
    from wellread.settings import provider_of

    is_its_provider = provider_of(str(saved.get("model", provider))) == provider
    return _if_valid(provider, saved.get("base_url")) if is_its_provider else None


def _if_valid(provider: str, url: str | None) -> str | None:
    """An address in its normal form. A malformed one in the settings must not keep this command from replacing it."""
    from wellread.llm.address import locate

    try:
        return locate(f"{provider}:…", url).url
    except UsageError:
        return None


def _url_to_save(address: "Address") -> str | None:
    """Also one that came from a variable, so that it holds in another shell."""
    from wellread.llm.address import PROVIDERS, locate

    built_in = locate(address.name, PROVIDERS[address.provider].url)
    return None if address.url == built_in.url == locate(address.name).url else address.url


def _choose_key(
    address: "Address", saved: str | None, from_stdin: bool, prompter: Prompter | None
) -> tuple["Address", str | None]:
    """The address with its key, and the key to save. A key from a variable is not saved."""
    from wellread.llm.address import locate

    is_usual_server = address.url == locate(address.name).url
    if address.key and is_usual_server and not from_stdin:
        return address, None
    typed = ""
    if from_stdin:
        if not (typed := sys.stdin.readline().strip()):
            raise UsageError("Standard input holds no key. Pipe the key in, or leave out --api-key-stdin.")
    elif prompter and (address.provider != "ollama" or address.official):
        default = "the saved key" if saved else "the key in your environment" if address.key else "none"
        typed = _ask(prompter, f"The key for {address.server} [{default}]: ", secret=True)
    key = typed or saved
    if address.official and not (key or address.key):
        raise UsageError(f"{address.server} needs a key. Set {address.key_variable}, or give --api-key-stdin.")
    return locate(address.name, address.url, key or address.key), key


def _choose_model(address: "Address", model: str | None, pull: bool, prompter: Prompter | None) -> "Address":
    from wellread.llm import discovery

    is_ollama = address.provider == "ollama"
    if model and not is_ollama:  # some servers list nothing, or not all that they serve
        return replace(address, model=model)
    listed = discovery.list_models(address)
    if not model and is_ollama and (pull or not listed):
        model = RECOMMENDED
    elif not model and prompter:
        advice = f" Ollama can download others, such as {RECOMMENDED}." if is_ollama else ""
        note(f"Which model? Give {'its number or ' if listed else ''}its name.{advice}")
        model = _pick(prompter, listed, listed, takes_any=True)
    elif not model:
        raise UsageError(f"Name a model with --model. {address.server} lists: {', '.join(listed) or 'none'}.")
    address = replace(address, model=model)
    if is_ollama and not {model.lower(), f"{model.lower()}:latest"} & {each.lower() for each in listed}:
        _pull(address, pull, prompter)
    return address


def _pull(address: "Address", is_allowed: bool, prompter: Prompter | None) -> None:
    from wellread.llm import discovery
    from wellread.results import Progress

    named = address.model + (f" (recommended, {RECOMMENDED_SIZE})" if address.model == RECOMMENDED else "")
    if not is_allowed and prompter:
        is_allowed = _ask(prompter, f"Have Ollama download {named}? [y/N]: ").lower() in ("y", "yes")
    if not is_allowed:
        raise UsageError(f"Ollama does not have {named}. Add --pull to download it, or name another with --model.")
    note(f"Ollama is downloading {address.model}.")
    with progress_display("MB") as show:
        discovery.pull(
            address, lambda done, size: show(Progress(done=done // 10**6, total=size // 10**6, fraction=done / size))
        )


def _ask(prompter: Prompter, question: str, *, secret: bool = False) -> str:
    try:
        return prompter.ask(printable(question), secret=secret).strip()
    except EOFError:
        raise UsageError("The question was not answered, so nothing was changed. Run it again.") from None


def _pick(prompter: Prompter, names: Sequence[str], labels: Sequence[str], *, takes_any: bool = False) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    for number, label in zip(numbered, labels, strict=True):
        note(f"{number:>3}  {label}")
    while True:
        typed = _ask(prompter, "Your choice: ")
        if typed in numbered or typed in names or (takes_any and typed and not typed.isdecimal()):
            return numbered.get(typed, typed)
        note(f"Give a number from 1 to {len(names)}." if names else "Give the model's name.")


@contextmanager
def _with_remedy(address: "Address") -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        start = " To start Ollama, run `ollama serve`; it is at https://ollama.com." * (address.provider == "ollama")
        raise ProviderError(
            f"{error}\nNo setting was changed. `wellread setup` also takes --base-url, --model and --api-key-stdin."
            f"{start if isinstance(error, OutageError) else ''}"
        ) from error


def _try_question(settings: "Settings", address: "Address", written: Json) -> str:
    """The model's cited answer, under the settings that the file will hold. No other server takes part."""
    from wellread.retrieval.encoders.cache import model_folder
    from wellread.retrieval.presets import PRESETS
    from wellread.settings import checked

    note(f"Asking {address.name} a question about a built-in passage.")
    own: dict[str, Any] = {name: checked(name, written.get(name)) for name in ("base_url_is_local", *OF_A_MODEL)}
    own |= {"model": address.name, "base_url": address.url, "api_key": address.key, "fallback_models": ()}
    own |= {"tool_mode": own["tool_mode"] or "auto", "retries": min(settings.retries, 1), "memory": False}
    own |= dict.fromkeys(("embedder", "reranker", "query_prefix", "passage_prefix", "webhook_url"))
    fetched = (
        name
        for name, preset in PRESETS.items()
        if model_folder(preset.embedder, "embedder").exists() and model_folder(preset.reranker, "reranker").exists()
    )
    trial = replace(settings, preset=next(fetched, None), **own)
    answer, problem = _ask_assistant(trial) if trial.preset else _ask_model(trial)
    if problem is None and FACT in answer and "[1]" in answer:
        return answer
    raise ProviderError(
        f"{address.name} gave no correct, cited answer to the trial question. "
        f"{problem or f'It said: {preview(answer)!r}.'} If the server works, choose a larger model."
    )


def _ask_assistant(settings: "Settings") -> tuple[str, str | None]:
    """The whole of `ask`, in a temporary home. Gives the answer and, if the model did not write it, the reason."""
    from wellread.library import Library
    from wellread.services import Services

    with (
        _no_downloads(),
        tempfile.TemporaryDirectory(prefix="wellread-setup-") as folder,
        closing(Services(settings.alone_in(Path(folder)))) as services,
    ):
        library = Library(services)
        library.add_text(PASSAGE, "ferry")
        answer = library.ask(QUESTION)
    if answer.method == "checked":
        return answer.answer, None
    reasons = [each for each in answer.notices if str(answer.run) not in each]  # that run is gone
    return answer.answer, " ".join(reasons) or "Its sentences did not pass the check against the passage."


@contextmanager
def _no_downloads() -> Iterator[None]:
    """The check of a sentence may fetch a further model, in a child process. It does without one that is missing."""
    before = os.environ.get("HF_HUB_OFFLINE", "0")
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        yield
    finally:
        os.environ["HF_HUB_OFFLINE"] = before


def _ask_model(settings: "Settings") -> tuple[str, None]:
    """With no search, since its models have not been downloaded yet."""
    from wellread.assistant.writing import INSTRUCTIONS
    from wellread.blocking import blocking
    from wellread.llm.messages import Message, Request
    from wellread.llm.model import from_settings

    model = from_settings(settings)
    assert model
    prompt = Message("user", f"Passages:\n\n[1] {PASSAGE}\n\nQuestion: {QUESTION}")
    return blocking(model.reply)(Request(instructions=INSTRUCTIONS, messages=[prompt])).text.strip(), None


def _read(file: Path) -> "TOMLDocument":
    import tomlkit

    from wellread.decoding import decode

    return tomlkit.parse(decode(file.read_bytes())[0] if file.exists() else "")


def _write(file: Path, document: "TOMLDocument") -> None:
    """Whole or not at all. A link stays a link."""
    file = file.resolve()
    holds_secret = any(name.endswith(("_key", "_url")) for name in document)  # a URL may hold a password
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            new = Path(folder, file.name)
            new.write_text(document.as_string(), "utf-8")
            new.chmod(0o600 if holds_secret or not file.exists() else file.stat().st_mode)
            new.replace(file)
    except OSError as error:
        raise WellreadError(f"{file} cannot be written: {error.strerror}. Allow that, or give --home.") from error


def _finish(flags: CommonFlags, file: Path, changes: Json, address: "Address | None", answer: str | None) -> int:
    """Saves the changes, of which None removes a setting, and reports."""
    from wellread.settings import VARIABLES

    document = _read(file)  # again, since a download takes minutes
    removed = [name for name, value in changes.items() if value is None and name in document]
    for name in removed:
        del document[name]
    document.update({name: value for name, value in changes.items() if value is not None})
    _write(file, document)

    notices = [f"These settings no longer apply, and were removed: {', '.join(removed)}."] if removed else []
    tried = document.unwrap() | ({"base_url": address.url, "api_key": address.key} if address else {})
    for name in ("model", "base_url", "api_key", "window") if address else ("model",):
        value = os.environ.get(VARIABLES[name], "").strip().rstrip("/")
        if value and str(tried.get(name)) not in (value, f"{value}/v1"):
            notices.append(f"{VARIABLES[name]} is set, and counts before the file. Unset it.")
    result = {"file": str(file), "model": tried.get("model"), "server": address and address.server}
    result |= {"window": tried.get("window"), "key_saved": "api_key" in document, "answer": answer, "notices": notices}
    return report(flags, result, _setup_view)


def _setup_view(result: Json) -> Lines:
    if result["model"]:
        yield styled((f"{QUESTION}\n", "bold"), result["answer"], "\n")
        window = f", with a window of {result['window']:,} tokens" if result["window"] else ""
        yield styled(f"Wellread now uses {result['model']}{window}.")
    else:
        yield styled("Wellread now uses no language model, so answers are quotations.")
    yield styled(f"The settings{' and the key' * result['key_saved']} are in ", (result["file"], "cyan"))

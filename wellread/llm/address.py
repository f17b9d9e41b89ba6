"""Where a named model is served, with what key, and whether that is on this machine."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from wellread.errors import UsageError
from wellread.settings import provider_of


@dataclass(frozen=True)
class Provider:
    url: str
    url_variable: str
    key_variable: str


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "ollama": Provider("http://127.0.0.1:11434", "OLLAMA_HOST", "OLLAMA_API_KEY"),
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
}
_MAKERS_HOST = re.compile(r"(.+\.)?(api\.openai|api\.anthropic|ollama)\.com\.?")
_AZURE_HOST = re.compile(r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)\.?")


@dataclass(frozen=True)
class Address:
    provider: str
    model: str
    url: str = field(repr=False)  # it may hold a password
    key: str = field(repr=False)
    declared_local: bool | None

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def key_variable(self) -> str:
        return PROVIDERS[self.provider].key_variable

    @property
    def server(self) -> str:
        """The URL as errors may show it."""
        parts = urlsplit(self.url)
        return self.hide_secrets(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")

    @property
    def official(self) -> bool:
        return bool(_MAKERS_HOST.fullmatch(urlsplit(self.url).hostname or ""))

    @property
    def speaks_responses(self) -> bool:
        """OpenAI's own service and Azure's, whose current models take tools only in that protocol."""
        is_azure = _AZURE_HOST.fullmatch(urlsplit(self.url).hostname or "")
        return self.provider == "openai" and (self.official or bool(is_azure))

    @property
    def proxied(self) -> bool:
        """Whether HTTP_PROXY applies. A proxy would carry local text off the machine."""
        return not (self.loopback or self.local)

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            number = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return (getattr(number, "ipv4_mapped", None) or number).is_loopback or number.is_unspecified

    @property
    def local(self) -> bool:
        # An Ollama on this machine passes requests for its cloud models on.
        if self.official or self.model.lower().endswith(("-cloud", ":cloud")):
            return False
        return self.loopback if self.declared_local is None else self.declared_local

    def hide_secrets(self, text: str) -> str:
        for secret in filter(None, (self.key, urlsplit(self.url).password)):
            # A short dummy key, such as "x", must not eat into words.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<![\w.]){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
        return text


def locate(name: str, base_url: str | None = None, api_key: str | None = None, local: bool | None = None) -> Address:
    """What is not given comes from the provider's own variables."""
    if not isinstance(name, str) or provider_of(name) not in PROVIDERS or not re.fullmatch(r"[^:]+:\s*\S.*\s*", name):
        raise UsageError(
            f"{name!r} does not name a model. Write provider:model, as in ollama:llama3.2; "
            f"the providers are {', '.join(PROVIDERS)}. For any server that is compatible with OpenAI's, "
            "use openai: and set WELLREAD_BASE_URL."
        )
    provider = provider_of(name)
    usual = PROVIDERS[provider]
    source = "The base URL" if base_url else usual.url_variable
    url = _normal_url(provider, str(base_url or os.environ.get(usual.url_variable) or usual.url).strip(), source)
    key = api_key or os.environ.get(usual.key_variable, "")
    if not isinstance(key, str) or not re.fullmatch(r"[ -~]*", key.strip()):
        raise UsageError(f"The key for {name} holds characters that no key has. Copy it again.")
    return Address(provider, name.partition(":")[2].strip(), url, key.strip(), local)


def _normal_url(provider: str, url: str, source: str) -> str:
    bare = provider == "ollama" and "://" not in url  # OLLAMA_HOST is often a host, a host and port, or a port
    if bare:
        url = "http://" + ("127.0.0.1" if url.startswith(":") else "") + url
    try:
        parts = urlsplit(url)
        port = parts.port
        # Parsers disagree about the host of a URL with a backslash or a space, and the host decides what is local.
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\\\s]", url):
            raise ValueError
    except ValueError:
        raise UsageError(f"{source} is not a web address. Write it as in http://127.0.0.1:8080/v1.") from None
    netloc = parts.netloc + (":11434" if bare and port is None else "")
    path = parts.path.rstrip("/")
    if provider != "openai":
        path = path.removesuffix("/v1") + "/v1"
    elif path in ("", "/openai") and _AZURE_HOST.fullmatch(parts.hostname):  # as Azure's portal shows it
        path = "/openai/v1"
    return parts._replace(netloc=re.sub(r"^0\.0\.0\.0(?=:|$)", "127.0.0.1", netloc), path=path).geturl()

"""Signing in through OpenID Connect. Authlib speaks the protocol, and this decides who gets in, and as whom."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2

from wellread.blocking import blocking
from wellread.errors import UsageError, WellreadError, missing_extra
from wellread.server.access import is_loopback, usable_name
from wellread.server.responses import ForbiddenError, NotAuthenticatedError, SignInProviderError
from wellread.server.state import AppState
from wellread.settings import VARIABLES, Settings, collection_name
from wellread.store import keys
from wellread.store.keys import Key

log = logging.getLogger(__name__)
PROVIDER_SECONDS = 10
GOOGLE = "https://accounts.google.com"
NOT_LET_IN = "{} may not sign in here. Ask an admin to invite you."


@dataclass(frozen=True)
class Identity:
    """Whom the provider vouches for. `email` is set only if it is verified, and `domain` if that domain's owner did."""

    subject: str
    email: str | None
    domain: str | None


def normal_email(email: str) -> str:
    """Only ASCII is lowered, since the Kelvin sign would become another person's k."""
    return "".join(each.lower() if each.isascii() else each for each in email.strip())


class OidcClient:
    def __init__(self, app_state: AppState) -> None:
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError as error:
            raise missing_extra("oidc", "Signing in through OpenID Connect") from error
        self._database, self._settings = app_state.services.database, app_state.services.settings
        self.issuer = (self._settings.oidc_issuer or "").rstrip("/")
        self.host = urlsplit(self.issuer).hostname or ""
        self._client: Any = OAuth().register(
            "provider",
            client_id=self._settings.oidc_client_id,
            client_secret=self._settings.oidc_client_secret,
            server_metadata_url=f"{self.issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email",
                "code_challenge_method": "S256",
                "timeout": PROVIDER_SECONDS,
                "trust_env": not is_loopback(self.host),  # a proxy cannot reach this machine's loopback
            },
        )

    async def discover(self) -> None:
        """Authlib keeps the document, and refuses one of another issuer."""
        with _explained("The provider's discovery document could not be read", "Check the setting oidc_issuer."):
            found = await self._client.load_server_metadata()
            if missing := {"authorization_endpoint", "token_endpoint", "jwks_uri"} - found.keys():
                raise ValueError(f"it lacks {', '.join(sorted(missing))}")
        methods = found.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if self._settings.oidc_client_secret and "client_secret_basic" not in methods:
            self._client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"

    async def begin(self, callback: str) -> tuple[str, dict[str, str]]:
        """Where to send the browser, and the state, nonce and PKCE verifier, which `finish` needs."""
        await self.discover()
        flow: dict[str, str] = await self._client.create_authorization_url(callback)
        return flow.pop("url"), flow | {"callback": callback}

    async def finish(self, flow: Mapping[str, str], reply: Mapping[str, str]) -> Identity:
        """`reply` is the query with which the provider sent the browser back."""
        if not secrets.compare_digest(ascii(flow["state"]), ascii(reply.get("state"))):
            raise NotAuthenticatedError("That sign-in was not the last one begun in this browser. Try again.")
        if reply.get("error") == "access_denied":
            raise NotAuthenticatedError("The sign-in was cancelled, or the provider refused it.")
        await self.discover()
        remedy = "Try again. If it stays so, an admin must check the settings oidc_client_id and oidc_client_secret."
        with _explained("The provider did not complete the sign-in", remedy):
            if "code" not in reply:
                raise ValueError(reply.get("error", "it sent no code"))
            token = await self._client.fetch_access_token(
                flow["callback"], code=reply["code"], code_verifier=flow["code_verifier"]
            )
        with _explained("The provider's ID token was not accepted", "Try again. If it stays so, tell an admin."):
            audience = {"aud": {"essential": True, "value": self._settings.oidc_client_id}}
            if not (claims := await self._client.parse_id_token(token, flow["nonce"], audience)):
                raise ValueError("there is none")
            if not _verified_email(claims) and "userinfo_endpoint" in self._client.server_metadata:
                claims = await self._client.userinfo(token=token | {"userinfo": claims})  # some tell it only there
        email = _verified_email(claims)
        domain = email and email.rpartition("@")[2]
        # Google also verifies a private account's address at work, and the account outlasts the job.
        is_managed = self.issuer != GOOGLE or claims.get("hd")
        return Identity(str(claims["sub"]), email, domain if is_managed else None)

    def admit(self, person: Identity) -> Key:
        """The subject names a person for good. An address counts only for being let in, and for the first name."""
        with self._database.writing() as connection:
            account = keys.account_of(connection, self.issuer, person.subject)
            if not (account and account.invited) and not person.email:
                raise ForbiddenError(
                    "The provider has not verified your email address. Verify it there, and try again."
                )
            email = person.email or ""
            same_address = [] if account else keys.accounts_with(connection, email)
            invitations = [each for each in same_address if not each.issuer]
            account = account or min(invitations, key=lambda each: bool(each.revoked), default=None)
            if account and account.revoked:
                raise ForbiddenError("An admin has blocked your account.")
            role = self._first_role(person)
            if not role and not (account and account.invited):
                raise ForbiddenError(NOT_LET_IN.format(email))
            if not account:
                if same_address or keys.is_user_known(connection, usable_name(email)):
                    raise ForbiddenError(
                        f"{email} already belongs to a user of this server. If that is you, ask an admin to invite you."
                    )
                readable = None if role == "admin" else self._settings.oidc_collections or None
                account = keys.create_account(connection, email, usable_name(email), role or "user", readable, by=None)
            keys.bind_account(connection, account.name, self.issuer, person.subject)
        return account

    def _first_role(self, person: Identity) -> str | None:
        """None if the settings do not let them in."""
        if person.email in {normal_email(each) for each in self._settings.oidc_admins}:
            return "admin"
        allowed = {normal_email(each).removeprefix("@") for each in self._settings.oidc_allowed}
        return "user" if allowed & {person.email, person.domain} else None


def open_provider(app_state: AppState) -> OidcClient | None:
    """Wrong settings stop the start. A provider that is down does not, since keys still work."""
    settings = app_state.services.settings
    if not any(getattr(settings, name) for name in VARIABLES if name.startswith("oidc_")):
        return None
    _check_settings(settings, app_state)
    client = OidcClient(app_state)
    try:
        blocking(client.discover)()
    except WellreadError as error:
        cause = error.__cause__
        has_failed = isinstance(cause, httpx2.HTTPStatusError) and cause.response.is_server_error
        if not has_failed and not isinstance(cause, httpx2.TransportError):
            raise UsageError(str(error)) from error
        log.warning("Warning: Until the provider answers, only keys work.")
    return client


def _check_settings(settings: Settings, app_state: AppState) -> None:
    for name in ("oidc_issuer", "oidc_client_id"):
        if not getattr(settings, name):
            raise UsageError(f"Signing in through OpenID Connect needs the setting {name}. Your provider gives it.")
    issuer = urlsplit(settings.oidc_issuer or "")
    if issuer.scheme != "https" and not is_loopback(issuer.hostname or ""):
        raise UsageError("The setting oidc_issuer must begin with https://, since the provider says who gets in.")
    if not settings.public_url and not app_state.is_loopback:
        raise UsageError("Set public_url to this server's address, so that the provider can send people back to it.")
    for name in settings.oidc_collections:
        collection_name("A name in oidc_collections", name)
    with app_state.services.database.reading() as connection:
        has_admin = any(each.role == "admin" and not each.revoked for each in keys.every(connection))
    if not has_admin and not settings.oidc_admins:
        raise UsageError("Nobody would be an admin of this server. Put your email address in the setting oidc_admins.")


def _verified_email(claims: Mapping[str, Any]) -> str | None:
    """Microsoft Entra ID says it with `xms_edov`. Some providers send the word in place of the value."""
    email, verified = claims.get("email"), claims.get("email_verified", claims.get("xms_edov"))
    is_address = isinstance(email, str) and email.isprintable() and "@" in email
    return normal_email(str(email)) if is_address and (verified is True or verified == "true") else None


@contextmanager
def _explained(failure: str, remedy: str) -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.base_client.errors import MismatchingIssuerError

    try:
        yield
    except (AuthlibBaseError, httpx2.HTTPError, ValueError, AttributeError) as error:  # the last two: a malformed reply
        if isinstance(error, httpx2.HTTPStatusError):
            cause = f"HTTP {error.response.status_code} from {error.request.url}"
        elif isinstance(error, MismatchingIssuerError):  # its own text is advice for a programmer
            cause = "the issuer that it names does not match"
        else:
            cause = " ".join(str(error).split()).strip(":. ")[:300]
        message = f"{failure} ({cause or type(error).__name__}). {remedy}"
        log.warning("%s", message)
        raise SignInProviderError(message) from error

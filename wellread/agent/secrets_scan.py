"""Finding keys and passwords in arguments that are about to be sent out."""

import base64
import binascii
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from wellread.agent.destinations import texts_in
from wellread.llm.messages import Json
from wellread.redaction import holds_a_secret
from wellread.settings import Settings

SHORTEST_KNOWN = 12  # characters; a shorter value would be found by chance
_NAMES_A_SECRET = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}")
_READABLE = re.compile(rb"[ -~\n]{12,}")  # the bytes of a picture would hold "pw=" by chance
_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){12,}")


def finds_one(arguments: Json, settings: Settings) -> bool:
    """By the shapes of common keys, and by the values that this process holds."""
    held = [value for name, value in os.environ.items() if _NAMES_A_SECRET.search(name.upper())]
    held += filter(None, (settings.api_key, settings.qdrant_api_key, settings.embedder_api_key))
    known = [each for each in held if len(each) >= SHORTEST_KNOWN and not os.path.isabs(each)]
    forms = (form for text in texts_in(arguments) for form in _forms(text))
    return any(holds_a_secret(form) or any(each in form for each in known) for form in forms)


def _forms(text: str) -> Iterator[str]:
    """As it is, and with one layer of a common encoding undone."""
    yield from dict.fromkeys([text, plain := unquote(text)])
    decoded = [bytes.fromhex(each) for each in _HEX.findall(plain)]
    for run in _BASE64.findall(plain):
        for shift in range(4):  # it may follow a path's letters with no break
            with suppress(binascii.Error):  # a length that base64 cannot have
                decoded.append(base64.urlsafe_b64decode(run[shift:].replace("+", "-").replace("/", "_") + "==="))
    yield from (each.decode() for data in decoded for each in _READABLE.findall(data))

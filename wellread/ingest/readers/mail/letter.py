"""A message's parts, whichever format they came in, and the document that they make."""

import datetime
import re
from dataclasses import dataclass, field

from wellread.ingest import secrets
from wellread.ingest.blocks import Block, Document
from wellread.ingest.readers.parts import add_document, add_part, is_left_out, label_of, summarised, under
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import paragraphs

ENCRYPTED = "its text is encrypted, so only its headers were read; save a decrypted copy from your mail program"
_ARMOUR = re.compile(r"(?m)^-----BEGIN PGP (MESSAGE|SIGNATURE)-----\n(?:(?!-----).*\n)*-----END PGP \1-----$")
_SIGNED = re.compile(r"(?m)^-----BEGIN PGP SIGNED MESSAGE-----\n(?:Hash: .*\n)*")
_PICTURE_MARK = re.compile(r"\[cid:[^\]\s]{1,200}\]")
_ADDRESS = re.compile(r"\w{3,6}://\S+")


@dataclass
class Content:
    blocks: list[Block] = field(default_factory=list)
    files: list[tuple[str, bytes]] = field(default_factory=list)
    pictures: list[tuple[str, bytes]] = field(default_factory=list)  # those set in the text
    messages: list[Document] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_plain(self, text: str) -> None:
        if "-----BEGIN PGP " in text:
            self.warnings += [ENCRYPTED for armour in _ARMOUR.finditer(text) if armour[1] == "MESSAGE"]
            text = _SIGNED.sub("", _ARMOUR.sub("", text))
        found = paragraphs(_PICTURE_MARK.sub("", text).split("\n"))
        self.blocks += [Block("text", "\n".join(line.rstrip() for line in lines)) for _, lines in found]

    def add_best(self, versions: list["Content"]) -> None:
        """One of several forms of the same text: the last, which is the richest, unless it says much less."""
        sizes = [sum(len(_ADDRESS.sub("", block.text)) for block in each.blocks) for each in versions]
        for version, size in reversed(list(zip(versions, sizes, strict=True))):
            if size * 3 >= max(sizes):
                self.blocks += version.blocks
                self.warnings += version.warnings
                break
        for version in versions:
            self.files += version.files
            self.pictures += version.pictures
            self.messages += version.messages


def letter(source: Source, fields: dict[str, str], date: datetime.date | None, content: Content) -> Document:
    """Everything stands under the subject. The headers come first, as a paragraph."""
    subject = fields.get("Subject") or None
    place = (subject,) if subject else ()
    attached = ", ".join(label_of(name) for name, _ in content.files if not is_left_out(name))
    heads = "\n".join(f"{name}: {value}" for name, value in (fields | {"Attachments": attached}).items() if value)
    whole = Document([Block("heading", subject, place)] if subject else [], subject, date, warnings=content.warnings)
    is_secret = source.leaves_out(f"the text of {subject or 'a message'}", secrets.reason_by_content(content.blocks))
    whole.blocks += under(place, [Block("text", heads)] * bool(heads) + ([] if is_secret else content.blocks))
    for name, data in [*content.files, *_telling(content.pictures)]:
        if data:
            add_part(whole, source, name, data, place)
        else:
            whole.warnings.append(f"{label_of(name)} in it was not read: it is empty, or was not saved with it")
    for message in content.messages:
        add_document(whole, "Attached message", message, place)
    whole.warnings = summarised(whole.warnings)
    return whole


def _telling(pictures: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
    """Pasted screenshots and scans, and no logos."""
    if not pictures:
        return []
    from wellread.ingest.readers.image import is_decoration

    return [(name, data) for name, data in pictures if not is_decoration(data)]

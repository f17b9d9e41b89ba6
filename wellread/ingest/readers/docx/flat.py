"""Word documents that are one XML file, made into the package that the reader knows.

Word saves both kinds as .xml, and report generators write them as .doc.
"""

import base64
import io
import zipfile
from collections.abc import Iterator

from lxml import etree

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.elements import Element, attribute, child, children, descendants, name_of, parse

_RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_RENAMED = {"vmerge": "vMerge", "hmerge": "hMerge", "listPr": "numPr", "ilfo": "numId", "ilst": "abstractNumId"}
_RENAMED |= {"list": "num", "listDef": "abstractNum", "nfc": "numFmt"}
_RENAMED |= dict.fromkeys(("sect", "sub-section", "pBdrGroup", "content"), "customXml")  # which only wraps
_RENAMED_ATTRIBUTES = {"ilfo": "numId", "listDefId": "abstractNumId"}
_CHANGES = {"Word.Insertion": "ins", "Word.Deletion": "del"}
_NUMBER_FORMATS = {"1": "upperRoman", "2": "lowerRoman", "3": "upperLetter", "4": "lowerLetter", "23": "bullet"}


def packaged(data: bytes) -> bytes:
    root, buffer = parse(data), io.BytesIO()
    if name_of(root) not in ("package", "wordDocument"):
        raise UnreadableError(DAMAGED)
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, part in dict(_parts(root) if name_of(root) == "package" else _parts_of_2003(root)).items():
            archive.writestr(path, part)
    return buffer.getvalue()


def _parts(package: Element) -> Iterator[tuple[str, bytes]]:
    for part in children(package, "part"):
        markup = child(part, "xmlData", "*")
        yield attribute(part, "name"), _binary(child(part, "binaryData")) if markup is None else etree.tostring(markup)


def _binary(element: Element | None) -> bytes:
    return b"" if element is None else base64.b64decode((element.text or "") + "==")


def _parts_of_2003(root: Element) -> Iterator[tuple[str, bytes]]:
    """It has notes, headers and pictures where they are used, and a few other names."""
    _rename(root)
    links, parts = etree.Element("Relationships"), dict[str, bytes]()

    def add(kind: str, data: bytes) -> str:
        parts[name := f"part{len(parts)}"] = data
        etree.SubElement(links, "Relationship", Id=name, Type=kind, Target=name)
        return name

    pictures = {attribute(each, "name"): add("image", _binary(each)) for each in descendants(root, "binData")}
    for picture in descendants(root, "imagedata"):
        picture.set(_RELATIONSHIP, pictures.get(attribute(picture, "src"), ""))
    body = child(root, "body")
    for kind in ("footnote", "endnote"):
        notes = etree.Element("notes")
        for number, note in enumerate(list(descendants(body, kind))):
            etree.SubElement(notes, kind, id=str(number)).extend(list(note))
            note.tag = f"{kind}Reference"
            note.set("id", str(number))
        add(f"{kind}s", etree.tostring(notes))
    for margin in list(descendants(body, "hdr", "ftr")):
        name = add("header", etree.tostring(margin, with_tail=False))
        margin.clear()
        margin.tag = "headerReference"
        margin.set(_RELATIONSHIP, name)
    for kind, name in (("styles", "styles"), ("numbering", "lists")):
        if (listed := child(root, name)) is not None:
            add(kind, etree.tostring(listed, with_tail=False))
    yield "word/document.xml", etree.tostring(root)
    yield "word/_rels/document.xml.rels", etree.tostring(links)
    yield from ((f"word/{name}", data) for name, data in parts.items())


def _rename(root: Element) -> None:
    for element in list(descendants(root, *_RENAMED, "annotation", "hlink")):
        name = name_of(element)
        if name == "annotation":
            element.tag = _CHANGES.get(attribute(element, "type"), "comment")
        else:
            element.tag = _RENAMED.get(name, "hyperlink")
        for old, new in _RENAMED_ATTRIBUTES.items():
            if value := attribute(element, old):
                element.set(new, value)
        if name == "nfc":
            code = attribute(element, "val")
            element.clear()
            element.set("val", _NUMBER_FORMATS.get(code, "decimal"))

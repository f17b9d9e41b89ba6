"""Workbooks that no library writes, built from their parts."""

import io
import struct
import zipfile

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def zipped(parts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parts_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def relations(**targets):
    listed = (
        f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{path}"/>' for kind, path in targets.items()
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(listed)}</Relationships>'


def xlsx(rows, book="", **related):
    """One sheet in the strict namespace. `related` gives the XML of the sheet's other parts, by their kind."""
    namespace = 'xmlns="http://purl.oclc.org/ooxml/spreadsheetml/main"'
    sheets = f'<sheets><sheet xmlns:r="{RELATIONS}" name="Sheet1" r:id="worksheet"/></sheets>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": relations(officeDocument="/xl/workbook.xml"),
            "xl/workbook.xml": f"<workbook {namespace}>{sheets}{book}</workbook>",
            "xl/_rels/workbook.xml.rels": relations(worksheet="Sheet.xml"),
            "xl/sheet.xml": f"<worksheet {namespace}><sheetData>{rows}</sheetData></worksheet>",
            "xl/_rels/sheet.xml.rels": relations(**{kind: f"{kind}.xml" for kind in related}),
            **{f"xl/{kind}.xml": content for kind, content in related.items()},
        }
    )


def flat_ods(rows, styles=""):
    prefixes = ("office", "table", "text", "style")
    names = " ".join(f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in prefixes)
    return (
        f'<office:document {names} xmlns:number="urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0">'
        f"<office:automatic-styles>{styles}</office:automatic-styles><office:body><office:spreadsheet>"
        f'<table:table table:name="Sheet1">{rows}</table:table></office:spreadsheet></office:body></office:document>'
    )


def _record(kind, *content):
    def varying(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varying(number >> 7)

    return varying(kind) + varying(sum(map(len, content))) + b"".join(content)


def _string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def _integers(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _row(number, *cells):
    """A cell is its record's kind, its style and its value."""
    records = (_record(kind, _integers(at, style), value) for at, (kind, style, value) in enumerate(cells))
    return _record(0, _integers(number - 1, 0, 300, 0), b"\0") + b"".join(records)


def xlsb():
    styles = [_record(47, struct.pack("<HH", 0, number), bytes(12)) for number in (0, 14, 164)]
    rows = [
        _row(2, (7, 0, _integers(0)), (6, 0, _string("Day")), (6, 0, _string("Sum")), (6, 0, _string("Paid"))),
        _row(
            3, (7, 0, _integers(1)), (2, 1, _integers(45355 << 2 | 2)), (5, 2, struct.pack("<d", 1234.5)), (4, 0, b"\1")
        ),
        _row(4, (1, 0, b""), (2, 1, _integers(45356 << 2 | 2)), (2, 2, _integers(-2025 << 2 | 3)), (3, 0, b"\7")),
    ]
    names = (_record(19, b"\0", _string(text)) for text in ("Item", "Café"))
    note = _record(635, _integers(0, 3, 3, 2, 2), bytes(16)) + _record(637, b"\0", _string("A refund")) + _record(636)
    book = 'ContentType="application/vnd.ms-excel.sheet.binary.macroEnabled.main"'
    return zipped(
        {
            "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
            f'<Default Extension="bin" {book}/></Types>',
            "_rels/.rels": relations(officeDocument="xl/workbook.bin"),
            "xl/workbook.bin": _record(131)
            + _record(143)
            + _record(156, _integers(0, 1), _string("worksheet"), _string("Orders"))
            + _record(144)
            + _record(157, bytes(26))
            + _record(132),
            "xl/_rels/workbook.bin.rels": relations(
                worksheet="sheet.bin", styles="styles.bin", sharedStrings="sharedStrings.bin"
            ),
            "xl/styles.bin": _record(278)
            + _record(615, _integers(1))
            + _record(44, struct.pack("<H", 164), _string('"£"#,##0.00'))
            + _record(616)
            + _record(617, _integers(3))
            + b"".join(styles)
            + _record(618)
            + _record(279),
            "xl/sharedStrings.bin": _record(159, _integers(2, 2)) + b"".join(names) + _record(160),
            "xl/sheet.bin": _record(129)
            + _record(148, _integers(1, 3, 0, 3))
            + _record(145)
            + b"".join(rows)
            + _record(146)
            + _record(177, _integers(1))
            + _record(176, _integers(2, 3, 0, 0))
            + _record(178)
            + _record(130),
            "xl/_rels/sheet.bin.rels": relations(comments="comments.bin"),
            "xl/comments.bin": _record(628) + _record(633) + note + _record(634) + _record(629),
        }
    )

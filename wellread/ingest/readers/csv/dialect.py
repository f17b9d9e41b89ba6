"""Which character parts the fields. csv.Sniffer fails on titles, decimal commas and single columns."""

import re
from collections import Counter
from itertools import islice

from wellread.ingest.readers.csv.records import Record, records

DELIMITERS = "\t;|,"  # on a tie the earlier wins, since it is the less likely to be part of a value
NO_DELIMITER = "\0"  # decoded text holds none
SAMPLE_CHARACTERS, SAMPLE_RECORDS = 1_000_000, 300
_NUMBER_WITH_COMMAS = re.compile(r"[-+$€£ ]*(\d[\d. ]*,\d+|\d{1,3}(,\d{3})+(\.\d+)?)[ %€]*")


def find_delimiter(text: str) -> str:
    scores = {delimiter: _score(_sample(text, delimiter), delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0 else NO_DELIMITER


def usual_width(text: str, delimiter: str) -> int:
    return _width(_sample(text, delimiter))


def _sample(text: str, delimiter: str) -> list[Record]:
    sample = list(islice(records(text[:SAMPLE_CHARACTERS], delimiter), SAMPLE_RECORDS))
    return [record for record in sample if not record.written.startswith("#")] or sample


def _width(sample: list[Record]) -> int:
    widths = Counter(len(record.fields) for record in sample if len(record.fields) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _score(sample: list[Record], delimiter: str) -> float:
    """The records that it parts cleanly, where those of the usual width count most."""
    width = _width(sample)
    parted = [record for record in sample if len(record.fields) > 1]
    if not parted or _is_one_column(sample, parted, delimiter):
        return 0
    return sum(
        (1 if len(record.fields) == width else 0.6) * (0.3 if any(map(_is_cut, record.fields)) else 1)
        for record in parted
    ) * (0.9 if all(_is_prose(record, delimiter) for record in parted) else 1)


def _is_cut(field: str) -> bool:
    return field.count('"') % 2 == 1 or any(f'"{each}' in field or f'{each}"' in field for each in "\t;|")


def _is_prose(record: Record, delimiter: str) -> bool:
    return delimiter in ",;" and record.written.count(delimiter) == record.written.count(f"{delimiter} ")


def _is_one_column(sample: list[Record], parted: list[Record], delimiter: str) -> bool:
    """Under a single name, commas belong to the values: "Smith, John" or "1,5"."""
    if len(sample[0].fields) > 1:
        return False
    if all(_NUMBER_WITH_COMMAS.fullmatch(record.written) for record in parted):
        return True
    is_irregular = len(parted) < len(sample) - 1 or len({len(record.fields) for record in parted}) > 1
    has_figures = any(field.strip()[:1].isdigit() for record in parted for field in record.fields[1:])
    return (is_irregular or not has_figures) and all(_is_prose(record, delimiter) for record in parted)

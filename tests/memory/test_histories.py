import json

import pytest

from tests.support import write
from wellread.memory.transfer import lines_of

MESSAGES = [{"id": "a", "content": "Ich wohne in Köln."}, {"id": "b", "content": [{"text": "Schön."}]}]
COMPACT, INDENTED = (
    "\n".join(json.dumps(each, ensure_ascii=False, indent=by) for each in MESSAGES) for by in (None, 2)
)


@pytest.mark.parametrize(("text", "numbers"), [(f"```jsonl\n{COMPACT}\n```\n", [2, 3]), (f"\n{INDENTED}\n", [2, 6])])
def test_fenced_and_indented_objects_keep_their_lines(tmp_path, text, numbers):
    assert lines_of(write(tmp_path / "h.jsonl", text)) == (list(zip(numbers, MESSAGES, strict=True)), [])


def test_a_guessed_code_page_and_an_empty_file_are_doubts(tmp_path):
    lines, (doubt,) = lines_of(write(tmp_path / "h.jsonl", COMPACT.encode("cp1252")))
    assert ([value for _, value in lines], "cp1252" in doubt) == (MESSAGES, True)
    assert lines_of(write(tmp_path / "h.jsonl", "\n")) == ([], ["it is empty, so nothing was imported"])

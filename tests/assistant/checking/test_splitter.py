import random
import time

import pytest

from wellread.assistant.checking.splitter import Splitter


def split(*deltas):
    splitter = Splitter()
    return [piece for delta in deltas for piece in splitter.feed(delta)] + splitter.finish()


@pytest.mark.parametrize(
    "pieces",
    [
        ["It ends in May. [1]", " Next comes June [2].", " Then July.[1][2]", " Done (source 3)."],
        ["Dr. Lee paid 1.5 million, e.g. in cash.", " J. Smith did not."],
        ["Duties:", "\n\n1. The roof [1]", "\n2. The drains.", "\n- Ovens", "\n\n## Rent. And more", "\nIt is due."],
        ["| Bread | Min. Heat |", "\n|---|---|", "\n| Rye | 55 [1] |", "\n"],
        ["Run:", "\n```sh\nmake. Then\n\nmore\n```\n[2]", "\nThat is all."],
        ['It says "Feed it. Then wait." [1]', " “One. Two.” [2]", " Call `a. B` now."],
        ["租金是1850欧元。[1]", "押金是5550欧元【2】。", "“好。”", "对吗？"],
        ["Yes. The rent is due monthly [1].", " Pay it."],
        ["The rent is 1,850 euros a month,\ndue on Monday.", '\nA 5" disk fits.', " So does this."],
        ['A stray " mark.', " It stays open.", "\n\nNext."],
    ],
)
def test_pieces(pieces):
    text = "".join(pieces)
    assert split(text) == pieces
    assert split(*text) == pieces


def test_a_sentence_is_released_at_the_next_word():
    splitter = Splitter()
    assert splitter.feed("It ends in May. [1") == []
    assert splitter.feed("] Next ") == ["It ends in May. [1]"]


def test_the_split_does_not_depend_on_the_deltas():
    parts = [*'..!?。"“”„«»「」`|#>-*()[],:  \n\n', "```", "~~~", "[1]", " [2, 3]", "(source 2)", "【1】", "(#a)"]
    parts += ["The ", "It", "rent", " is ", "Dr", "A", "1", "12", "Yes", "租金", "However", "é", "\r\n", "\t"]
    chance = random.Random(1)
    for _ in range(3000):
        text = "".join(chance.choices(parts, k=chance.randint(1, 30)))
        cuts = sorted(chance.choices(range(len(text) + 1), k=4))
        whole = split(text)
        assert "".join(whole) == text and all(whole)
        assert split(*text) == whole
        assert split(*(text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))) == whole


@pytest.mark.parametrize("unit", [".", "[1]", '"', "“", "a ", "\n", "(", "`", ". [", "1."])
def test_odd_input_stays_fast(unit):
    started = time.process_time()
    assert "".join(split("x" + unit * 5000)) == "x" + unit * 5000
    assert time.process_time() - started < 2

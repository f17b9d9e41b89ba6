import random

import pytest
from markdown_it import MarkdownIt

from wellread.assistant.verifier.markers import Splitter, renumbered, without_markers
from wellread.assistant.verifier.verdicts import SourceText
from wellread.assistant.verifier.verifier import AnswerVerifier
from wellread.settings import load_settings

EVIDENCE = [
    SourceText(1, "The rent is 1,850 euros. Read `array[1]` to get the rent. See the lease."),
    SourceText(2, "| Bread | Minutes |\n| - | - |\n| Rye | 55 |\n| Brioche | 0 | 3 |\n| |", "ovens", "table", True),
    SourceText(3, "| a |\n| - |", kind="table"),
]
BLOCKS = [
    "The rent is 1,850 euros§. Rye takes 99 minutes§.",
    "**The rent is 1,850 euros.**§ See [the lease](http://a.example/x.y)§.",
    "*The rent is 1,850 euros. See the lease.*§",
    "The rent is **1,850 euros**§",
    "See [1](http://a.example) and [the lease. Rent](http://a.example)",
    "## The rent§ ##",
    "The rent\n===",
    "Read `array[1]` to get the rent§.",
    "- The rent is 1,850 euros§  \n  See the lease\n  - Rye: 55§\n- §See the lease",
    "1. See the lease.§\n2. Read it:\n   ```py\n   array[1]\n   ```\n3. Rye takes 55 minutes",
    "> The rent is 1,850 euros.§\n> See the lease.",
    "| Bread | Minutes§ |\n|:--|--:|\n| Rye§ | 55 |\n| Rye | 55 |§\n| Rye \\| brioche | 7. Or so§ |",
    "Bread | Minutes\n--- | ---\nRye | 55§",
    "```\nrent = array[1]  # see the lease. [2]\n\n```",
    "Code:\n\n    rent = array[1]",
    "---",
]


def split(*deltas):
    splitter = Splitter()
    return [unit for delta in deltas for unit in splitter.feed(delta)] + splitter.finish()


def rewritten(text):
    return "".join(each.text for each in AnswerVerifier(EVIDENCE, "Tell me.", [], load_settings()).check_all(text))


def structure(text):
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    tokens = [token for block in blocks for token in [block, *(block.children or [])] if token.type != "text"]
    return [(each.type, each.attrs, each.content if "code" in each.tag else "") for each in tokens]


def test_markdown_keeps_its_structure():
    chance = random.Random(0)
    for blocks in [*([each] for each in BLOCKS * 3), *(chance.sample(BLOCKS, 3) for _ in range(20))]:
        text = "\n\n".join(blocks).replace("§", chance.choice(["", " [1]", " [7][2]"]))
        assert structure(rewritten(text)) == structure(text), text


def test_no_text_makes_it_raise():
    parts = [
        *'0123456789.,,:%$€-+*/=()|#`"“[] \n\n\0½²٣万月İſ',
        "```",
        "[1]",
        " x ",
        "May ",
        " pm",
        " million",
        "Rye ",
        "two ",
    ]
    parts += ["| - | - |", "the rent ", "55", "1,850", " to ", "2022", "000"]
    chance = random.Random(0)
    for _ in range(150):
        text = "".join(chance.choices(parts, k=chance.randint(1, 20)))
        evidence = [*EVIDENCE, SourceText(4, text, text, "code")]
        verifier = AnswerVerifier(evidence, "What is it that the text says?", [], load_settings())
        for each in verifier.check_all("It is in the text that " + "".join(chance.sample(text, len(text)))):
            assert bool(each.reason) == (each.verdict == "unsupported")


@pytest.mark.parametrize(
    "pieces",
    [
        ["It ends in May. [1]", " Next comes June [2].", " Then July.[1][2]", " Done (source 3)."],
        ["Dr. Lee paid 1.5 million, e.g. in cash.", " J. Smith did not."],
        ["Duties:", "\n\n1. The roof [1]", "\n2. The drains.", "\n- Ovens", "\n\n## Rent. And more", "\nIt is due."],
        ["| Bread | Min. Heat |", "\n|---|---|", "\n| Rye | 55 [1] |", "\n"],
        ["Run:", "\n```sh\nmake. Then\n\nmore\n```\n[2]", "\nThat is all."],
        ['It says "Feed it. Then wait." [1]', " “One. Two.” [2]", " Call `a. B` now."],
        ["租金是1850欧元。[1]", "押金是5550欧元【2】。", "“我同意这个价格。”", "对吗？"],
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
    for _ in range(1000):
        text = "".join(chance.choices(parts, k=chance.randint(1, 30)))
        cuts = sorted(chance.choices(range(len(text) + 1), k=4))
        whole = split(text)
        assert "".join(whole) == text and all(whole)
        assert split(*text) == whole
        assert split(*(text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))) == whole


def test_renumbering_leaves_code_and_a_sources_own_brackets():
    text = "Use `a[1]` or b[2], as in “Smith [3] says” [1][2].\n```\nc [1]\n```\n[2]"
    assert renumbered(text, lambda n: n + 4) == text.replace("” [1][2]", "” [5][6]").replace("```\n[2]", "```\n[6]")


def test_two_markers_that_become_one_are_written_once():
    assert renumbered("So [1][2].", lambda n: 7) == "So [7]."


@pytest.mark.parametrize(
    "marker", ["[1]", "[1, 2]", "[1-3]", "【1】", "[^1]", "(source 2)", "[passage 2]", "[1], [2]", "(Sources 1 and 2)"]
)
def test_a_marker_goes_with_the_space_before_it(marker):
    assert without_markers(f" It is due {marker}.") == " It is due."


def test_other_brackets_stay():
    assert without_markers("In [2019] step (2) set x[0].") == "In [2019] step (2) set x[0]."


def test_emphasis_and_markers_hide_no_sentences_end():
    chance = random.Random(2)
    shapes = ["{w} {e}{x}{e}{m}{s}", "{w} {e}{x}{m}{e}{s}", "{w} {e}{x}{e}{s}{m}", "{w} {e}{x}{s}{e}{m}"]
    shapes += ["{e}{w} {x}{s}{m}{e}", "{e}{w}{e}{m} {x}{m}{s}", "{w} `{x}`{m}{s}", "{w} “{x}”{m}{s}"]
    shapes += ["**{w} *{x}* now**{m}{s}", "{w} ({e}{x}{e}){m}{s}"]
    choices = {
        "w": ["Harlow's monthly retainer is", "Extra work costs"],
        "x": ["£2,400", "£58.50 per hour", "12%"],
        "e": ["", "*", "**", "***", "_", "__"],
        "m": ["", "[1]", " [1]", " [1][2]", " [1], [2]", " (source 2)", "【1】"],
        "s": ".!?",
    }
    for _ in range(400):
        drawn = ({name: chance.choice(each) for name, each in choices.items()} for _ in range(3))
        first, *rest = (chance.choice(shapes).format(**each) for each in drawn)
        pieces = [first, *(chance.choice([" ", " ", "\n", "\n\n- "]) + each for each in rest)]
        assert split("".join(pieces)) == split(*"".join(pieces)) == pieces


@pytest.mark.parametrize("marker", ["[1] ", "[1]", "[1]  ", "[1]: ", "[2] [1] "])
@pytest.mark.parametrize("before", ["", "Here it is:\n", "Here it is:\n\n- ", "Here it is:\n\n1. "])
def test_a_marker_that_begins_a_line_moves_to_the_sentences_end(before, marker):
    assert rewritten(f"{before}{marker}The rent is 1,850 euros.") == f"{before}The rent is 1,850 euros [1]."
    assert rewritten(f"{before}{marker}1,850") == f"{before}1,850 [1]"

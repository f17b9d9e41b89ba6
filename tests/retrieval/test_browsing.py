"""Listing, naming, counting and reading in order, with no model."""

from contextlib import ExitStack

import docx
import openpyxl
import pytest

from tests import stores
from tests.retrieval.qdrant_standin import QdrantStandIn
from wellread import Filter, Library
from wellread.errors import UsageError
from wellread.retrieval import browsing, outlines
from wellread.retrieval.browsing import CollectionBrowser
from wellread.retrieval.index_sync import DocumentIndexSync
from wellread.retrieval.indexes import qdrant
from wellread.store.chunks import Chunk, StoredChunk
from wellread.store.documents import DocumentRow

TERMS = """# Terms of hire

## 1. Booking

1.1 A booking needs a deposit.

1.2 The hall may refuse a booking if:

(a) the date is taken; or

(b) the hirer:

(i) owes money, or

(ii) is under age.

1.3 Clause 1.2 also binds agents, who must (a) sign, and (b) pay at once.

## 2. Payment

The fee that the hirer pays for the hall and kitchen is
3.10 euros for each seat.

### Late payment

Interest is due after a week.

## 3. Cleaning

1. Sweep the floor.
   1. Begin at the stage.
   2. End at the door.
2. Lock up.

## Article IV

The hirer insures the hall.

## § 5 Haftung

(1) Der Mieter haftet.

(2) Der Vermieter haftet nicht.
"""
FEE = "The fee that the hirer pays for the hall and kitchen is\n3.10 euros for each seat."
PAYMENT = " ".join([*FEE.split(), "Interest is due after a week."])
FILES = {
    "terms.md": TERMS,
    "lease.txt": "The lease runs for ten years. No asbestos was found. Send an e-mail to the IT desk.",
    "Q3 report.txt": "Two fires broke out. The fire doors held. It cost 1,200 euros, on invoice INV-1187.",
    "report.txt": "A fir stands by the door. The contrary holds for INV-1181. We write C++, and it is by email.",
    "guides/troubleshooting.md": "# When things go wrong\n\nRestart the pump.",
    "guides/user-guide.md": "# Asbestos\n\nLeave it alone.",
    "minutes-march.md": "The landlord's consent came. The contract was signed.",
    "clients/A/agreement.md": "Notice is one month.",
    "clients/Brightwater/agreement.md": "Notice is three months.",
    "scan_0418.txt": "A blurred page.",
    "daily/2026-03-04.md": "Rain.",
    "daily/2026-04-03.md": "Sun.",
    "stock.csv": "item,note\nslate,grey\ntile,asbestos-free\n",
    "pl.txt": "Najemca może wypowiedzieć umowę w każdym czasie, jeżeli lokal ma wady zagrażające zdrowiu.",
    "de.txt": "Die Mieten werden jedes Jahr erhöht, und die Verträge gelten für alle Häuser in der Straße.",
    "zh.txt": "屋顶含有石棉。地板是木头的。",
    "ko.txt": "우리 집에는 석면이 없습니다.",
    "uk.txt": "Орендар сплачує за будинок щомісяця.",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def browser_of(library, where=None):
    retriever = library.services.retriever
    return CollectionBrowser(retriever, retriever.existing("default"), where)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    write(folder, FILES)
    book = openpyxl.Workbook()
    book.active.title = "North"
    for sheet, town in ((book.active, "Leeds"), (book.create_sheet("South"), "Dover")):
        sheet.append(["Town", "Sales"])
        sheet.append([town, 4])
    book.save(folder / "sales.xlsx")
    word = docx.Document()
    for text in ("Oil the hinge.", "Shut the gate."):
        word.add_paragraph(text, "List Number")
    word.save(folder / "steps.docx")
    with stores.fresh_store() as store:
        with stores.only(store):
            library = Library(tmp_path_factory.mktemp("home"), preset="english")
            library.ingest(folder)
        with library:
            yield library


@pytest.fixture
def browser(filled):
    return browser_of(filled)


def names(browser, documents):
    return [browser.name(each) for each in documents]


def mentioning(browser, words):
    return names(browser, (each.document for each in browser.mentions(words).found))


BOTH = ["clients/A/agreement.md", "clients/Brightwater/agreement.md"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lease.txt", ["lease.txt"]),
        ("the Lease", ["lease.txt"]),
        ("clients\\A\\agreement.md", BOTH[:1]),
        ("agreement.md", BOTH),
        ("the Brightwater agreement", BOTH[1:]),
        ("client A agreement", BOTH[:1]),
        ("clients/", BOTH),
        ("the clients folder", BOTH),
        ("the troubleshooting guide", ["guides/troubleshooting.md"]),
        ("the troubleshooting manual", ["guides/troubleshooting.md"]),
        ("When things go wrong", ["guides/troubleshooting.md"]),
        ("march minutes", ["minutes-march.md"]),
        ("report", ["report.txt"]),
        ("Q3 report.txt", ["Q3 report.txt"]),
        ("scan 418", ["scan_0418.txt"]),
        ("2026-03-04", ["daily/2026-03-04.md"]),
        ("*.xlsx", ["sales.xlsx"]),
        *((each, []) for each in ("scan_0999.txt", "scan_041.txt", "clients/C/agreement.md", "lease.pdf", "the", "")),
        *((each, []) for each in ("minutes april", "the Kubernetes guide", "Acme agreement", "release.txt")),
    ],
)
def test_a_name_gives_the_documents_that_it_means(browser, name, expected):
    assert names(browser, browser.resolve(name)) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is in LEASE.TXT?", ["lease.txt"]),
        ("Compare A/agreement.md with ./lease.txt.", [BOTH[0], "lease.txt"]),
        ("Is there a term in Brightwater's agreement.md?", BOTH[1:]),
        ("Is there a term in agreement.md?", BOTH),
        ("Summarise Q3 report.txt", ["Q3 report.txt"]),
        ("总结lease.txt的内容", ["lease.txt"]),
        ("And old-lease.txt, lease.txt.bak or C/agreement.md?", []),
        ("What does the lease say in 2.3?", []),
    ],
)
def test_a_question_names_files_with_their_extension(browser, question, expected):
    assert names(browser, browser.named_in(question)) == expected


def test_documents_are_listed_by_name_folder_and_type(browser):
    assert len(browser.documents()) == len(FILES) + 2
    assert names(browser, browser.documents("reports")) == ["Q3 report.txt", "report.txt"]
    assert names(browser, browser.documents(folder="Clients")) == BOTH
    assert names(browser, browser.documents(where=Filter(type="csv"))) == ["stock.csv"]
    assert names(browser, browser.documents(".xlsx")) == ["sales.xlsx"]


def test_folders_with_one_name_are_told_apart(library, tmp_path):
    write(tmp_path, {"x/docs/a.txt": "One.", "y/docs/a.txt": "Two.", "z/b.txt": "Three.", "real/c.txt": "Four."})
    (tmp_path / "link").symlink_to(tmp_path / "real")
    library.ingest([tmp_path / "x/docs", tmp_path / "y/docs", tmp_path / "z/b.txt", tmp_path / "link"])
    library.add_text("Five.", name="memo")
    browser = browser_of(library)
    assert sorted(names(browser, browser.documents())) == [
        "b.txt",
        "link/c.txt",
        "memo",
        "x/docs/a.txt",
        "y/docs/a.txt",
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("asbestos", ["guides/user-guide.md", "lease.txt", "stock.csv"]),
        ("fire", ["Q3 report.txt"]),
        ("fire door", ["Q3 report.txt"]),
        ("door fire", []),
        ("contracts", ["minutes-march.md"]),
        ("landlord’s consent", ["minutes-march.md"]),
        ("INV-1187", ["Q3 report.txt"]),
        ("1200", ["Q3 report.txt"]),
        ("email", ["lease.txt", "report.txt"]),
        ("e-mail", ["lease.txt", "report.txt"]),
        ("IT", ["lease.txt"]),
        ("C++", ["report.txt"]),
        ("troubleshooting", []),
        ("umowa", ["pl.txt"]),
        ("Miete", ["de.txt"]),
        ("Vertrag", ["de.txt"]),
        ("Haus", ["de.txt"]),
        ("будинку", ["uk.txt"]),
        ("石棉", ["zh.txt"]),
        ("棉石", []),
        ("석면", ["ko.txt"]),
        ("집", ["ko.txt"]),
    ],
)
def test_a_word_is_found_in_its_forms_and_no_other_word_is(browser, words, expected):
    assert mentioning(browser, words) == expected


def test_a_mention_has_its_count_and_first_sentence(browser):
    found = [
        (each.count, each.sentence.text) for words in ("fire", "asbestos") for each in browser.mentions(words).found
    ]
    assert found == [
        (2, "Two fires broke out."),
        (1, "Leave it alone."),
        (1, "No asbestos was found."),
        (1, "| tile | asbestos-free |"),
    ]


@pytest.mark.parametrize("words", ["", "?!", "word " * 100])
def test_mentions_need_some_words(browser, words):
    with pytest.raises(UsageError, match="Give"):
        browser.mentions(words)


@pytest.mark.parametrize("on_qdrant", [False, True])
def test_every_mention_is_found_also_while_the_index_lags(home, docs, monkeypatch, on_qdrant):
    monkeypatch.setattr(qdrant, "IDS_PER_PAGE", 7)
    write(docs, {f"{n}.txt": f"Room {n} has {'damp walls' if n % 4 else 'walls, and is damp'}." for n in range(40)})
    with ExitStack() as stack:
        if on_qdrant:
            monkeypatch.setenv("WELLREAD_QDRANT_URL", stack.enter_context(QdrantStandIn()).url)
        library = stack.enter_context(Library(home))
        library.ingest(docs)
        assert [browser_of(library).mentions(words).count for words in ("damp", "damp wall", "집")] == [40, 30, 0]
        monkeypatch.setattr(DocumentIndexSync, "_replay", lambda *_: 0)
        write(docs, {"1.txt": "It is dry.", "new.txt": "A damp wall."})
        library.ingest(docs)
        found = mentioning(browser_of(library), "damp wall")
        assert len(found) == 30 and "new.txt" in found and "1.txt" not in found


def test_nothing_outside_the_filter_is_shown(filled, browser):
    narrow, (lease,) = browser_of(filled, Filter(type="md")), browser.resolve("lease.txt")
    assert narrow.resolve("lease") == narrow.named_in("lease.txt") == narrow.documents(where=Filter(type="txt")) == []
    assert mentioning(narrow, "asbestos") == ["guides/user-guide.md"]
    assert narrow.outline(lease) == []


def test_a_withheld_file_is_not_shown(library, docs):
    from wellread.ingest.screening import with_verdict
    from wellread.store import documents

    write(docs, {"vault.txt": "The walrus is the password.", "zoo.txt": "The walrus eats fish."})
    library.ingest(docs)
    (vault,) = (before := browser_of(library)).resolve("vault.txt")
    with library.services.database.writing() as connection:
        documents.save_relied_on(connection, [with_verdict(vault, "holds passwords")])
    browser = browser_of(library)
    assert names(browser, browser.documents()) == mentioning(browser, "walrus") == ["zoo.txt"]
    assert browser.resolve("vault") == browser.named_in("vault.txt") == before.outline(vault) == []


@pytest.mark.parametrize(
    ("file", "part", "expected"),
    [
        ("terms", "1.1", "1.1 A booking needs a deposit."),
        ("terms", "clause 1.2(a)", "(a) the date is taken; or"),
        ("terms", "1.2 (b)", "(b) the hirer: (i) owes money, or (ii) is under age."),
        ("terms", "1.2(b)(ii)", "(ii) is under age."),
        ("terms", "1.3(b)", "(b) pay at once."),
        ("terms", "section 2", PAYMENT),
        ("terms", "the payment section", PAYMENT),
        ("terms", "late payments", "Interest is due after a week."),
        ("terms", "3.1.2", "2. End at the door."),
        ("terms", "3.2", "2. Lock up."),
        ("terms", "Article IV", "The hirer insures the hall."),
        ("terms", "art. 4", "The hirer insures the hall."),
        ("terms", "§5 Abs. 2", "(2) Der Vermieter haftet nicht."),
        ("terms", "§ 5", "(1) Der Mieter haftet. (2) Der Vermieter haftet nicht."),
        ("terms", "line 26", "Interest is due after a week."),
        ("steps", "step 2", "2. Shut the gate."),
        ("sales", "sheet South", "| Town | Sales | | - | - | | Dover | 4 |"),
        ("sales", "sheet 1", "| Town | Sales | | - | - | | Leeds | 4 |"),
    ],
)
def test_a_part_is_read_from_its_start_to_its_end(browser, file, part, expected):
    (document,) = browser.resolve(file)
    spans = browser.locate(document, part)
    assert " ".join(" ".join(each.text for each in spans).split()) == expected
    assert browser.read(document, part) == [each.stored for each in spans]


@pytest.mark.parametrize(
    ("file", "part", "remedy"),
    [
        ("terms", "1.4", '"1.1", "1.2", "1.3"'),
        ("terms", "3.10", "lines 5-"),
        ("terms", "1.2(c)", '"1.2"'),
        ("terms", "Article 2", '"Article IV"'),
        ("terms", "Parking", '"2. Payment"'),
        ("terms", "page 1", "lines 5-"),
        ("terms", "", "sections"),
        ("sales", "East", 'sheets "North", "South"'),
    ],
)
def test_a_missing_part_is_refused_with_what_there_is(browser, file, part, remedy):
    with pytest.raises(UsageError, match=remedy):
        browser.read(browser.resolve(file)[0], part)


def test_among_many_documents_only_the_likely_are_opened(browser, monkeypatch):
    monkeypatch.setattr(browsing, "MOST_OPENED", 2)
    ((span,),) = browser.locate_in_each(browser.documents(), "clause 1.2(a)")
    assert (span.clause, span.lead_in.text) == ("1.2(a)", "1.2 The hall may refuse a booking if:")
    with pytest.raises(UsageError, match="Name the file"):
        browser.locate_in_each(browser.documents(), "page 77")


def test_an_outline_has_headings_places_and_leading_sentences(browser):
    def outline(file):
        return [(s.heading[-1:], s.place, s.lead and s.lead.text) for s in browser.outline(browser.resolve(file)[0])]

    assert outline("terms")[:4] == [
        (["Terms of hire"], "lines 5-43", None),
        (["1. Booking"], "lines 5-17", "1.1 A booking needs a deposit."),
        (["2. Payment"], "lines 21-26", FEE),
        (["Late payment"], "line 26", "Interest is due after a week."),
    ]
    assert outline("lease") == [([], "line 1", "The lease runs for ten years.")]
    assert outline("sales")[1] == (["South"], "rows 1-2", "| Town | Sales |")


def paged(*chunks):
    return [
        StoredChunk(n, DocumentRow("a.pdf"), b"", Chunk("text", text, heading, page, None, None, None, ""))
        for n, (page, heading, text) in enumerate(chunks)
    ]


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("page 2", ["Risks are many."]),
        ("2", ["Risks are many."]),
        ("slides 2-3", ["Risks are many.", "Prices fall.\n\nItem 2. Properties 3"]),
        ("Item 1A", ["Risks are many.", "Prices fall.\n\nItem 2. Properties 3"]),
        ("risk factors", ["Risks are many.", "Prices fall.\n\nItem 2. Properties 3"]),
        ("Item 2", ["We own a shed."]),
        ("7.1", ["7.1 The roof is", "mended yearly."]),
        ("第2条", ["第2条 租金每月支付。"]),
        ("page 9", []),
        ("section 2", ["We own a shed."]),
        ("Note 2", []),
    ],
)
def test_parts_of_a_pdf_with_a_contents_page_a_footer_and_flat_headings(part, expected):
    whole = paged(
        (1, ["Contents"], "Item 1A. Risk Factors ...... 2\nItem 2. Properties ...... 4"),
        (2, ["Item 1A. Risk Factors"], "Risks are many."),
        (3, ["Market"], "Prices fall.\n\nItem 2. Properties 3"),
        (4, ["Item 2. Properties"], "We own a shed."),
        (4, ["Upkeep"], "7.1 The roof is"),
        (5, ["Upkeep"], "mended yearly.\n\n7.2 The door is oiled."),
        (6, ["租约"], "第1条 租期一年。\n第2条 租金每月支付。"),
    )
    assert [each.text for each in outlines.locate(whole, part)] == expected


def test_an_item_of_a_part_is_not_the_note_with_its_number():
    whole = paged(
        (1, ["Part I", "2. Debt"], "None."), (2, ["Part I", "Item 2. Review"], "Fine."), (3, ["Part II"], "End.")
    )
    assert [each.text for each in outlines.locate(whole, "Part I, Item 2")] == ["Fine."]
    assert [each.text for each in outlines.locate(whole, "paragraph 2")] == ["None."]


def test_a_footnote_is_not_the_note_with_its_number():
    whole = paged((1, ["Part I", "Cash"], "(4) Valued at cost."))
    assert outlines.locate(whole, "Note 4") == []
    assert [each.text for each in outlines.locate(whole, "Part I (4)")] == ["(4) Valued at cost."]

"""A file answers as soon as it is read, and its vectors follow."""

import math
from unittest.mock import patch

import pytest

from tests.agent.support import wait_until
from tests.support import NOTES, found, names, pdf, prose, write
from wellread import Library
from wellread.ingest import chunker, ingester
from wellread.ingest.parser_pool import ParserPool
from wellread.retrieval.encoders import Embedder


class Stop(Exception):
    pass


def ingest_until(library, *paths, waiting=10**6):
    def stop(now):
        if now.embedding and library.status().collections[0].unembedded < waiting:
            raise Stop

    with pytest.raises(Stop), patch.object(ingester, "SLOW_SECONDS", math.inf):
        library.ingest(*paths, progress=stop)
    return library.status().collections[0]


def test_a_folder_answers_before_it_is_embedded_as_it_does_after(library, notes):
    status = ingest_until(library, NOTES)
    assert status.unfinished and status.unembedded == status.chunks - 1
    assert f"{status.unembedded} passages wait to be embedded" in status.notices[0]
    for question in ("How much is the rent?", "Who won the 1998 World Cup?"):
        early, late = library.ask(question), notes.ask(question)
        assert (early.answered, early.citations) == (late.answered, late.citations)
        assert early.unfinished and status.notices[0] in early.notices

    told = []
    report = library.ingest(NOTES, progress=told.append)
    assert (report.added, report.embedded, told[-1].fraction) == (0, status.unembedded, 1)
    assert not library.status().collections[0].notices
    query = "what the flat costs"
    assert names(library.search(query, mode="dense")) == names(notes.search(query, mode="dense"))


@pytest.mark.parametrize("finish", [Library.ingest, Library.reindex, Library.doctor])
def test_what_was_embedded_stays_and_any_of_three_commands_embeds_the_rest(library, docs, finish, monkeypatch):
    monkeypatch.setattr(ingester, "SAVE_SECONDS", 0)
    monkeypatch.setattr(ingester.EmbeddingPipeline, "_has_room", lambda _, in_progress: not in_progress)
    write(docs / "long.md", "".join(f"# Part {part}\n\n{prose(part, 1)}\n\n" for part in range(120)))
    write(docs / "gone.md", "# One\n\nBees gather nectar.\n\n# Two\n\nWasps do not.")
    assert 0 < ingest_until(library, docs, waiting=121).unembedded < 121
    library.remove(docs / "gone.md")
    finish(library)
    assert len(library.search("text", 200, mode="dense")) == 120 and not library.search("text").unfinished


def test_copies_are_embedded_once_and_progress_only_grows(library, docs):
    for name in "abc":
        write(docs / f"{name}.md", "# One\n\nBees gather nectar.\n\n# Two\n\nWasps do not.\n\n# Three\n\nNor ants.")
    told = []
    assert library.ingest(docs, progress=told.append).embedded == 3
    assert [each.fraction for each in told] == sorted(each.fraction for each in told)
    assert (told[-1].done, told[-1].total, told[-1].fraction) == (3, 3, 1)


@pytest.fixture
def after_embedding(monkeypatch):
    """A PDF's reading ends only once this many texts are embedded. Gives the list of those texts."""

    def hold(count):
        texts, read, embed = [], ParserPool.read, Embedder.embed_passages

        def slow(self, data, path, *arguments, **options):
            result = read(self, data, path, *arguments, **options)
            wait_until(lambda: not path.endswith(".pdf") or len(texts) >= count)
            return result

        monkeypatch.setattr(ParserPool, "read", slow)
        monkeypatch.setattr(Embedder, "embed_passages", lambda self, some: texts.extend(some) or embed(self, some))
        return texts

    return hold


BOOK = [[f"# Chapter {page}", prose(page, 3)] for page in range(24)]


def test_a_long_pdf_is_embedded_while_it_is_read_and_no_text_twice(home, docs, after_embedding):
    book, texts = write(docs / "book.pdf", pdf(*BOOK)), after_embedding(15)
    with Library(home, jobs=2) as library:
        report = library.ingest(docs)
        assert report.embedded == report.chunks == len(texts) == 24
        assert [each.text for each in library.show(book)] == [text for _, text in BOOK]
        assert library.doctor(dry_run=True).healthy


def test_other_files_are_embedded_while_a_slow_one_is_read(home, docs, after_embedding):
    write(docs / "scan.pdf", pdf(["Bees gather nectar."]))
    write(docs / "long.md", "".join(f"# Part {part}\n\n{prose(part, 1)}\n\n" for part in range(20)))
    after_embedding(20)
    with Library(home, jobs=2) as library:
        assert library.ingest(docs).embedded == len(library.search("text", 50, mode="dense")) == 21


def test_of_a_long_table_only_the_start_and_rows_with_new_phrases_are_embedded(library, docs, monkeypatch):
    monkeypatch.setattr(chunker, "EMBEDDED_OF_A_TABLE", 2)
    rows = [f"INV-{7000 + at},Client{at} Ltd,{at * 13}.50,paid in full on time" for at in range(200)]
    rows[150] = "INV-7150,Harbour Ltd,88.00,the parcel was soaked by heavy rain"
    write(docs / "invoices.csv", "\n".join(["invoice,client,amount,note", *rows]))
    report = library.ingest(docs)
    assert report.embedded == 3 and report.chunks > 10 and not library.status().collections[0].unfinished
    assert "INV-7190" in library.search("How much was invoice INV-7190?")[0].text
    assert "soaked" in library.search("wet delivery after a storm", mode="dense")[0].text
    assert found(library, "Client199") and library.doctor(dry_run=True).healthy

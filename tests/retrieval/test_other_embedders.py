import json
import re
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.standin import HttpError, Raw, StandIn
from tests.support import NOTES, names, pdf, write
from wellread import Library, Memory, WellreadError
from wellread.ingest import ingester
from wellread.ingest.parser_pool import ParserPool
from wellread.retrieval.encoders import Embedder, EmbedderName
from wellread.retrieval.presets import PRESETS, chosen_models
from wellread.settings import load_settings

MINILM = PRESETS["english"].embedder
QUESTION = "Who maintains the roof?"


def embeddings(request, width=384):
    """The real small model's, in reverse order, as the protocol allows."""
    rows = enumerate(Embedder(MINILM).embed_passages(request["input"])[:, :width].tolist())
    return Raw(json.dumps({"data": [{"index": at, "embedding": row} for at, row in rows][::-1]}).encode())


@pytest.fixture
def serving(monkeypatch):
    with ExitStack() as stack:

        def start(script=embeddings):
            server = stack.enter_context(StandIn(script))
            monkeypatch.setenv("WELLREAD_EMBEDDER_URL", server.url)
            monkeypatch.setenv("WELLREAD_EMBEDDER_API_KEY", "a-secret-key")
            monkeypatch.setenv("WELLREAD_RETRIES", "1")
            return server

        yield start


def test_a_server_embeds_with_its_prefixes_and_the_collection_remembers_them(serving, home, docs):
    server = serving()
    settings = write(home / "wellread.toml", 'embedder = "openai:mini"\nquery_prefix = "q: "\npassage_prefix = "p: "')
    with Library(home) as library:
        library.ingest(NOTES)
    settings.unlink()
    with Library(home) as library:
        assert library.ask(QUESTION).citations[0].path.endswith("lease.txt")
        library.ask("I live in Oslo.")
        assert names(library.search("sourdough starter", 1, mode="dense")) == ["baking.md"]
        assert library.doctor().healthy
    texts = [text for request in server.requests for text in request["input"]]
    assert (f"q: {QUESTION}" in texts, any(each.startswith("p: Shop lease") for each in texts)) == (True, True)
    assert not any("Oslo" in each for each in texts)
    assert (set(server.paths), server.headers[0]["authorization"]) == ({"/v1/embeddings"}, "Bearer a-secret-key")
    with Memory(home) as memory:
        assert "Oslo" in memory.search("Where do I live?")[0].text


def test_a_server_gets_no_page_of_a_pdf_that_turns_out_to_hold_secrets(serving, home, docs, monkeypatch):
    server, read = serving(), ParserPool.read
    monkeypatch.setattr(ingester, "SLOW_SECONDS", 0)
    monkeypatch.setattr(ParserPool, "read", lambda *given, **options: (read(*given, **options), time.sleep(0.5))[0])
    write(docs / "vpn.pdf", pdf(*([f"API_KEY_{page}=sk-{'a1B2c3D4' * 5}{page}"] for page in range(24))))
    with Library(home, embedder="openai:mini", jobs=2) as library:
        assert len(library.ingest(docs).secrets) == 1
    assert "sk-" not in str(server.requests)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda _: HttpError(401, "a-secret-key is wrong"), r"401.*\[hidden\] is wrong"),
        (lambda _: HttpError(503, headers={"retry-after": 0}), "503"),
        (lambda _: Raw(b"<html>"), "holds no embeddings"),
        (lambda _: Raw(b'{"data": []}'), "one sound vector for each"),
        (lambda request: embeddings(request, 100), "100 numbers, and the stored ones 384"),
    ],
)
def test_a_failing_server_is_named_and_nothing_is_lost(serving, home, docs, script, message):
    serving()
    with Library(home, embedder="openai:mini") as library:
        library.ingest(NOTES)
    serving(script)
    with Library(home) as library:
        for work in (lambda: library.search(QUESTION), lambda: library.ingest(write(docs / "new.md", "New text."))):
            with pytest.raises(WellreadError, match=message):
                work()
        assert names(library.search(QUESTION, 1, mode="bm25")) == ["lease.txt"]


def test_local_only_text_never_reaches_a_remote_embedder(serving, library, home, monkeypatch):
    server = serving()
    monkeypatch.setenv("WELLREAD_EMBEDDER_IS_LOCAL", "false")
    library.ingest(NOTES, local_only=True)
    with Library(home, embedder="openai:mini") as remote:
        for work in (remote.reindex, lambda: remote.ingest(NOTES, collection="new", local_only=True)):
            with pytest.raises(WellreadError, match="local-only"):
                work()
    assert server.requests == []


def test_search_goes_on_from_the_old_vectors_while_a_reindex_builds_the_new(serving, library, home):
    library.ingest(NOTES)
    is_midway, may_go_on = threading.Event(), threading.Event()

    def slowly(request):
        if any("roof" in each for each in request["input"]):
            is_midway.set()
            assert may_go_on.wait(60)
        return embeddings(request, 200)

    server = serving(slowly)
    with Library(home, embedder="openai:mini") as switching:
        reindexing = threading.Thread(target=switching.reindex)
        reindexing.start()
        assert is_midway.wait(60)
        during = library.search(QUESTION, 1, mode="dense")
        may_go_on.set()
        reindexing.join()
    assert (names(during), during.notices) == (["lease.txt"], [])
    assert [QUESTION] not in [each["input"] for each in server.requests]
    with Library(home) as later:
        assert names(later.search(QUESTION, 1, mode="dense")) == ["lease.txt"]
    assert server.requests[-1]["input"] == [QUESTION]


@pytest.mark.parametrize("named", [EmbedderName("/m/what?x"), EmbedderName("ollama:a/b:1", "a/b?&= ", "", 99)])
def test_a_name_survives_being_stored(named):
    assert EmbedderName.parse(str(named)) == named


@pytest.mark.parametrize(
    ("model", "query", "passage"),
    [
        ("ollama:qwen3-embedding:0.6b", r"Instruct: [\w ,]+\nQuery:", ""),
        ("openai:Qwen/Qwen3-Embedding-4B", r"Instruct: [\w ,]+\nQuery:", ""),
        ("ollama:embeddinggemma", r"task: search result \| query: ", "title: none | text: "),
        ("ollama:snowflake-arctic-embed2", "query: ", ""),
        ("openai:Snowflake/snowflake-arctic-embed-l-v2.0", "query: ", ""),
        ("ollama:snowflake-arctic-embed:22m", r"Represent [\w ]+: ", ""),
    ],
)
def test_a_served_model_gets_its_familys_prefixes(serving, model, query, passage):
    server = serving()
    embedder = Embedder(chosen_models(replace(load_settings(), embedder=model)).embedder)
    embedder.embed_query("roof")
    embedder.embed_passages(["roof"])
    [asked], [stored] = (request["input"] for request in server.requests)
    assert re.fullmatch(f"{query}roof", asked) and stored == f"{passage}roof"

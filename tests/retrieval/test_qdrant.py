"""Wellread against a stand-in for Qdrant's server."""

import ssl
from contextlib import closing

import pytest
import trustme

from tests.retrieval.qdrant_standin import OPENAPI, QdrantStandIn, faults_in
from tests.retrieval.test_index_contract import entry, vector
from tests.server.conftest import serve  # noqa: F401
from tests.support import found, write
from wellread import Library, Memory, WellreadError
from wellread.memory import scrubbing
from wellread.retrieval.indexes import qdrant
from wellread.settings import load_settings


@pytest.fixture
def server(monkeypatch):
    with QdrantStandIn() as running:
        monkeypatch.setenv("WELLREAD_QDRANT_URL", running.url)
        yield running


def indexes(as_tenants=False, **settings):
    return closing(qdrant.QdrantIndexes(load_settings(**settings), as_tenants=as_tenants))


def collections_on(server):
    return [each.name for each in server.local.get_collections().collections]


@pytest.mark.skipif(not OPENAPI, reason="needs QDRANT_OPENAPI")
@pytest.mark.parametrize(
    ("path", "query", "body"),
    [
        ("/collections/a/nothing", {}, None),
        ("/collections/a", {"unknown": "1"}, {}),
        ("/collections/a", {}, {"shards": 2}),
        ("/collections/a", {}, {"on_disk_payload": True}),
        ("/collections/a", {}, {"hnsw_config": {"m": "many"}}),
    ],
)
def test_the_check_of_requests_finds_faults(path, query, body):
    assert faults_in("put", path, query, body) and not faults_in("put", "/collections/a", {}, {"shard_number": 2})


def test_a_collection_is_laid_out_as_the_settings_say(server):
    with indexes(qdrant_shards=6, qdrant_replicas=3, qdrant_quantization="scalar") as place:
        place.open("a-1").apply({1: [entry(1, "fox")]}, 1)
        assert list(place.open("a-1").nearest(vector(1), 1)) == [1]
    (made,) = server.sent("put", "/wellread-a-1")
    assert (made["shard_number"], made["replication_factor"], made["write_consistency_factor"]) == (6, 3, 2)
    assert (made["quantization_config"]["scalar"]["type"], made["vectors"]["dense"]["memory"]) == ("int8", "cold")
    assert server.sent("post", "/query")[0]["params"]["quantization"]["rescore"]


def test_no_request_outgrows_the_limit(server, monkeypatch):
    server.most_bytes = 4000
    monkeypatch.setattr(qdrant, "REQUEST_BYTES", server.most_bytes)
    monkeypatch.setattr(qdrant, "IDS_PER_FILTER", 50)
    with indexes() as place:
        index = place.open("a-1")
        index.apply({id_: [entry(id_, "red fox")] for id_ in range(1, 61)} | dict.fromkeys(range(100, 1100), ()), 1)
        assert list(index.nearest(vector(55), 3, within=range(1100))) == list(index.nearest(vector(55), 3))
        assert index.audited_size() == 60


def test_a_write_that_timed_out_does_not_move_the_cursor(server):
    with indexes() as place:
        index = place.open("a-1")
        index.apply({1: [entry(1, "fox")]}, 1)
        server.write_status = "wait_timeout"
        with pytest.raises(WellreadError, match="wait_timeout"):
            index.apply({2: [entry(2, "hen")]}, 2)
        assert index.cursor() == 1


def test_a_key_and_a_private_authority_are_used_and_named_when_wrong(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with QdrantStandIn("hunter2", context) as server:
        right = {"qdrant_url": server.url, "qdrant_api_key": "hunter2", "qdrant_ca_file": tmp_path / "ca.pem"}
        with indexes(**right) as place:
            assert place.names("a") == []
        for left_out in ("qdrant_api_key", "qdrant_ca_file"):
            with indexes(**right | {left_out: None}) as place, pytest.raises(WellreadError, match=left_out.upper()):
                place.names("a")


def test_tenants_share_a_collection_and_nothing_else(server):
    with indexes(as_tenants=True) as place:
        ada, bob = place.open("ada-1"), place.open("bob-1")
        ada.apply({1: [entry(1, "red fox")], 2: [entry(2, "owl")]}, 2)
        alone = ada.matching(["fox"], 5)
        bob.apply({id_: [entry(id_, "grey fox")] for id_ in range(1, 9)}, 8)
        assert (ada.matching(["fox", "grey"], 5), set(ada.nearest(vector(0), 20))) == (alone, {1, 2})
        place.drop("bob-1")
        assert (place.names("ada"), place.names("bob"), ada.cursor(), ada.audited_size()) == (["ada-1"], [], 2, 2)
    assert collections_on(server) == ["wellread-memories-16"]
    assert any(each["field_schema"].get("is_tenant") for each in server.sent("put", "/index"))


def test_a_reindex_switches_the_alias_in_one_request(server, library):
    library.add_text("Bees gather nectar.", "bees")
    library.reindex()
    first = collections_on(server)
    library.reindex()
    (alias,) = server.local.get_aliases().aliases
    assert collections_on(server) == [alias.collection_name] != first
    assert [next(iter(each)) for each in server.sent("post", "/aliases")[-1]["actions"]] == [
        "delete_alias",
        "create_alias",
    ]
    assert found(library, "nectar") == ["text:bees"]


def test_while_it_is_down_writes_commit_and_searches_say_so(server, library, memory, docs, serve):  # noqa: F811
    library.ingest(write(docs / "bees.md", "Bees gather nectar."))
    doomed = memory.add("I keep a quokka.")
    assert memory.search("quokka")
    server.is_down = True
    report = library.ingest(write(docs / "owls.md", "Owls hunt at night."))
    assert report.added == 1 and "not yet in search" in report.notices[0]
    assert library.remove(docs / "bees.md").removed == 1
    with pytest.raises(WellreadError, match=r"It is erased, but.*Qdrant failed"):
        memory.forget(doomed.id)
    memory.add("I live in Oslo.")
    for search in (library.search, library.ask, memory.search):
        with pytest.raises(WellreadError, match=r"Qdrant failed.*catches up"):
            search("Where do owls hunt?")
    http = serve().http()
    assert http.get("/readyz").json() == {"status": "degraded", "checks": {"record": "ok", "qdrant": "down"}}
    assert 'wellread_up{part="qdrant"} 0.0' in http.get("/metrics").text
    server.is_down = False
    with Library() as again, Memory() as remembered:
        assert found(again, "owls nectar") == ["owls.md"]
        assert remembered.search("quokka Oslo", kind="semantic")[0].text == "I live in Oslo."
        assert again.doctor().healthy


def test_a_lost_collection_is_built_again_and_not_taken_for_empty(server, library):
    library.add_text("Bees gather nectar.", "bees")
    server.local.delete_collection(*collections_on(server))
    assert not server.local.get_aliases().aliases
    assert found(library, "nectar") == ["text:bees"]
    assert [each.collection_name for each in server.local.get_aliases().aliases] == collections_on(server)


def test_an_erasure_rewrites_the_record_once_however_long_it_is_down(server, memory, home, monkeypatch):
    doomed, rewrites = memory.add("I keep a quokka."), []
    assert memory.search("quokka")
    monkeypatch.setattr(scrubbing.files, "sweep", rewrites.append)
    server.is_down = True
    with pytest.raises(WellreadError, match="It is erased, but"):
        memory.forget(doomed.id)
    for number in range(3):
        with Memory() as other:
            other.add(f"I have {number} cats.")
    server.is_down = False
    with Memory() as other:
        assert len(other.list()) == 3
    points = server.local.scroll(*collections_on(server), limit=100)[0]
    assert (len(rewrites), sum("entry" in each.payload for each in points)) == (1, 3)


def test_a_search_finds_its_collection_once(server, library):
    library.add_text("Bees gather nectar.", "bees")
    before = len(server.sent("get", "/exists"))
    assert found(library, "nectar") == ["text:bees"]
    assert len(server.sent("get", "/exists")) == before + 1


@pytest.mark.parametrize(
    ("url", "used"),
    [
        ("https://qdrant.example.org", "https://qdrant.example.org"),
        ("http://qdrant.example.org", "http://qdrant.example.org"),
        ("https://example.org/qdrant", "https://example.org/qdrant"),
        ("http://localhost/qdrant", "http://localhost/qdrant"),
        ("https://qdrant.example.org:6333", "https://qdrant.example.org:6333"),
        ("http://localhost:80", "http://localhost:80"),
        ("http://localhost", "http://localhost:6333"),
        ("http://qdrant/", "http://qdrant:6333"),
        ("http://127.0.0.1", "http://127.0.0.1:6333"),
        ("http://[::1]", "http://[::1]:6333"),
    ],
)
def test_a_url_with_no_port_goes_to_an_ingress_unless_it_names_a_bare_machine(url, used):
    """No request is sent."""
    with closing(qdrant.Cluster(load_settings(qdrant_url=url)).client) as client:
        assert client._client.rest_uri.rstrip("/") == used

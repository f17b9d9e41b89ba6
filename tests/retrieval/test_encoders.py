import json
import os
import shutil

import numpy as np
import pytest

from tests.support import NOTES, linux_only, prose, write
from wellread.retrieval.encoders import Embedder, Entailer, Reranker, convert
from wellread.retrieval.encoders.backends import OnnxBackend, ReferenceBackend, load_backend
from wellread.retrieval.encoders.cache import MANIFEST_FILE, ModelManifest, ensure_converted, model_folder
from wellread.retrieval.encoders.reference import PROBES, Reference, disagreement, probabilities
from wellread.retrieval.presets import PRESETS
from wellread.settings import load_settings

ENGLISH = PRESETS["english"]
TEXTS = [
    "Hi",
    *(NOTES / "lease.txt").read_text("utf-8").split("\n\n"),
    (NOTES / "pricing.py").read_text("utf-8"),
    "Najemca płaci czynsz do piątego dnia miesiąca.",
    prose(0, 90),  # longer than any window
]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty model cache, with the downloads still where they were."""
    from huggingface_hub.constants import HF_HOME

    ensure_converted(ENGLISH.embedder, "embedder")
    shared = model_folder(ENGLISH.embedder, "embedder")
    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: shutil.copytree(shared, model_folder(ENGLISH.embedder, "embedder"))


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_int8_vectors_agree_with_sentence_transformers(preset):
    assert isinstance(load_backend(preset.embedder, "embedder", "cpu"), OnnxBackend)
    expected = Reference(preset.embedder, "embedder", "cpu").model.encode(TEXTS, normalize_embeddings=True)
    cosines = np.vecdot(Embedder(preset.embedder, load_settings(device="cpu")).embed_passages(TEXTS), expected)
    assert cosines.min() > 0.97
    assert cosines.mean() > 0.985


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_int8_scores_agree_with_sentence_transformers(preset):
    assert isinstance(load_backend(preset.reranker, "reranker", "cpu"), OnnxBackend)
    reference, reranker = Reference(preset.reranker, "reranker", "cpu"), Reranker(preset.reranker, "cpu")
    queries = ["When is the rent due?", "Who repairs the roof?", prose(1, 60)]
    expected = reference.run([(query, text) for query in queries for text in TEXTS])[:, 0]
    scores = [score for query in queries for score in reranker.score(query, TEXTS, 2)]
    assert np.corrcoef(scores, expected)[0, 1] > 0.99
    assert np.abs(scores - expected).mean() < 0.4


def test_int8_inferences_agree_with_sentence_transformers():
    assert isinstance(load_backend(ENGLISH.entailer, "entailer", "cpu"), OnnxBackend)
    claims = ["No rent is due.", "The rent is paid every month.", "The tenant pays the rent monthly by cheque."]
    pairs = [("The tenant pays the rent monthly.", claim) for claim in claims]
    inferences = np.array([Entailer(ENGLISH.entailer, "cpu").infer(*pair) for pair in pairs])
    assert inferences.argmax(axis=1).tolist() == [0, 1, 2]
    assert np.abs(inferences - probabilities(Reference(ENGLISH.entailer, "entailer", "cpu").run(pairs))).max() < 0.15


def test_the_check_tells_a_wrong_model_from_a_right_one():
    for role, name in (("embedder", ENGLISH.embedder), ("reranker", ENGLISH.reranker), ("entailer", ENGLISH.entailer)):
        outputs = load_backend(name, role, "cpu").run(PROBES[role])
        assert disagreement(role, outputs * 1.001, outputs) is None
        assert disagreement(role, outputs[::-1], outputs)
        assert disagreement(role, outputs * np.nan, outputs)


@linux_only
@pytest.mark.filterwarnings("ignore")  # the exporter's, which a child process usually keeps to itself
def test_a_conversion_that_disagrees_falls_back_to_the_reference(own_cache, monkeypatch, caplog):
    monkeypatch.setattr("wellread.retrieval.encoders.reference.MIN_COSINE", 0.99999)  # more than int8 can give
    folder = model_folder(ENGLISH.embedder, "embedder")
    folder.mkdir(parents=True)
    convert.convert(ENGLISH.embedder, "embedder", folder)
    backend = load_backend(ENGLISH.embedder, "embedder", "cpu")
    assert isinstance(backend, ReferenceBackend)
    assert "cosine" in caplog.text
    assert backend.run(PROBES["embedder"][:1])[0] == pytest.approx(ModelManifest.read(folder).probe_output, abs=1e-4)


@linux_only
def test_a_damaged_cache_is_made_again(own_cache, caplog):
    weights = next(own_cache().glob("*.data"))
    weights.write_bytes(bytes(weights.stat().st_size))
    backend = load_backend(ENGLISH.embedder, "embedder", "cpu")
    assert "made again" in caplog.text
    assert isinstance(backend, OnnxBackend)
    assert json.loads((weights.parent / MANIFEST_FILE).read_text())["rejection"] is None
    assert not list(weights.parent.parent.glob("*.partial*"))


@linux_only
def test_a_model_that_cannot_be_fetched_says_how_to_go_on(cli, own_cache, tmp_path, unanswered_url):
    offline = {"HF_HOME": str(tmp_path / "no downloads"), "HF_ENDPOINT": unanswered_url}
    error = cli.json("ingest", NOTES, env=offline, status=1)["error"]
    assert ENGLISH.embedder in error and "offline" in error and "WELLREAD_EMBEDDER" in error
    assert str(tmp_path / "cache") in error

    copy = own_cache()  # the first remedy
    assert cli.json("ingest", NOTES, env=offline)["added"] == 4
    assert not list(copy.parent.glob("nli-*")), "ingest must not try for the entailment model"

    (copy / MANIFEST_FILE).unlink()
    assert "offline" in cli.json("search", "rent", env=offline, status=1)["error"]
    assert list(copy.glob("*.data")), "a copy that does not load must stay until another has been made"


@linux_only
def test_a_model_in_a_folder_works_offline_with_its_own_prefixes(cli, own_cache, tmp_path):
    model = Reference(ENGLISH.embedder, "embedder", "cpu").model
    model.prompts = {"query": "query: ", "document": "passage: "}
    model.save(str(tmp_path / "model"))
    offline = {"HF_HOME": str(tmp_path / "no downloads"), "HF_HUB_OFFLINE": "1"}
    assert cli.json("ingest", NOTES, env=offline | {"WELLREAD_EMBEDDER": str(tmp_path / "model")})["added"] == 4
    assert (
        "chimney" in cli.json("search", "who repairs the building", "--mode", "dense", env=offline)["hits"][0]["text"]
    )
    ours = Embedder(str(tmp_path / "model"), load_settings(device="cpu"))
    assert ours.embed_query("rent") @ model.encode_query("rent") > ours.embed_query("rent") @ model.encode("rent")


def test_once_cached_nothing_opens_a_socket_or_imports_torch(cli, tmp_path):
    assert cli.json("fetch")["entailer"] == ENGLISH.entailer
    guard = write(
        tmp_path / "guard" / "sitecustomize.py",
        "import os, sys\n"
        "def hook(event, arguments):\n"
        "    heavy = event == 'import' and arguments[0] in ('torch', 'huggingface_hub')\n"
        "    if heavy or event in ('socket.connect', 'socket.getaddrinfo'):\n"
        "        os._exit(99)\n"
        "sys.addaudithook(hook)\n",
    )
    guarded = {"PYTHONPATH": os.fspath(guard.parent), "WELLREAD_DEVICE": "cpu"}
    assert cli.json("ingest", NOTES, env=guarded)["added"] == 4
    assert cli.json("ask", "How much is the rent?", env=guarded)["answered"]

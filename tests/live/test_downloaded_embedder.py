"""An embedder outside the presets. It is here because its model is slow to download and convert."""

from tests.support import NOTES
from wellread import Library
from wellread.retrieval.encoders import EmbedderName


def test_another_sentence_transformers_model_gets_the_prefixes_that_it_was_trained_with(home, monkeypatch):
    monkeypatch.delenv("WELLREAD_MODEL")
    with Library(home, embedder="intfloat/e5-small-v2") as library:
        library.ingest(NOTES)
        named = EmbedderName.parse(library.status().collections[0].embedder)
        assert (named.query_prefix, named.passage_prefix) == ("query: ", "passage: ")
        assert "landlord" in library.ask("Who maintains the roof?").answer
        assert not library.ask("Who won the football final?").answered

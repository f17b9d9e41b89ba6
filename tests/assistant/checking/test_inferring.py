"""The second opinion, on the real entailment model."""

from dataclasses import replace

import pytest

from wellread.assistant.checking.checker import Checker
from wellread.assistant.checking.verdicts import SentenceSource
from wellread.retrieval.encoders import Entailer
from wellread.retrieval.presets import PRESETS

MODEL = PRESETS["english"].entailer
SOURCES = [
    SentenceSource(
        1, "Visitors must switch off their phones before entering the gallery. A ticket costs €14.", "museum.md"
    ),
    SentenceSource(
        2, "The east wing closed in 1988. A storm destroyed the glasshouse. Mara Holt runs the café.", "museum.md"
    ),
]
PARAPHRASE = "Visitors have to power down their mobiles prior to walking into the gallery"


def checker(entailer):
    return Checker(SOURCES, "What should I know?", entailer=entailer)


@pytest.mark.parametrize("marker", ["[1]", "[2]", "[9]"])
def test_a_paraphrase_that_the_rules_stop_passes_with_the_right_citation(marker):
    assert checker(None).check(f"{PARAPHRASE} {marker}.").failure
    checked = checker(Entailer(MODEL)).check(f"{PARAPHRASE} {marker}.")
    assert checked.text == f"{PARAPHRASE} [1]."
    assert SOURCES[0].text[: checked.supports[0].end].endswith("gallery.")


def test_an_addition_that_the_rules_pass_is_stopped():
    sources = [SentenceSource(1, "Calls within the country are unlimited. Roaming costs $6 per day.", "plans.html")]
    added = "Calls and texts within the country are unlimited [1]."
    assert Checker(sources, "What is included?").check(added).supports
    assert "does not follow" in Checker(sources, "What is included?", entailer=Entailer(MODEL)).check(added).failure


@pytest.mark.parametrize(
    "sentence", ["Getting in sets you back €15 [1].", "Mara Bolt looks after the café [2].", 'Phones are "banned" [1].']
)
def test_figures_names_and_quotations_are_never_overruled(sentence):
    class Credulous:
        def infer(self, premise, hypothesis):
            return Entailer(MODEL).infer(hypothesis, hypothesis)

    assert checker(Credulous()).check(sentence).failure


def test_without_the_model_the_rules_decide_and_a_notice_says_why(tmp_path, monkeypatch, unanswered_url):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", unanswered_url)
    unaided = checker(Entailer("wellread/absent", "cpu"))
    assert unaided.check("Hello!").kind == "social"
    assert unaided.check("A ticket costs €14 [1].").supports
    assert unaided.notice is None, "neither sentence needs the model"
    assert unaided.check("Tickets cost €14 each [1].").supports
    assert "cannot be fetched" in unaided.notice and "wellread fetch" in unaided.notice
    assert unaided.check(f"{PARAPHRASE} [1].").failure


def test_the_notice_reaches_the_answer(assistant, monkeypatch, tmp_path):
    (empty := tmp_path / "no model").mkdir()
    monkeypatch.setitem(PRESETS, "english", replace(PRESETS["english"], entailer=str(empty)))
    library, _ = assistant(["The rent is 1,850 euros per month [1]."])
    library.search("rent")  # loads the reranker while the shared cache is in reach
    monkeypatch.setattr("wellread.retrieval.encoders.cache.cache_folder", lambda: tmp_path / "models")
    answer = library.ask("How much is the rent?")
    assert answer.method == "checked"
    assert [notice for notice in answer.notices if "word rules alone" in notice and "cannot be loaded" in notice]

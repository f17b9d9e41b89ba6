"""The language of the text chooses the models, unless a person has."""

import json
import logging
from contextlib import closing
from dataclasses import replace

import pytest

from tests.stores import tamper
from tests.support import NOTES, counts, found, searchable, write
from wellread import Filter, Library, Memory
from wellread.errors import ModelError
from wellread.ingest import distributed, texts, uploading
from wellread.ingest.sync import sync
from wellread.retrieval import languages
from wellread.retrieval.languages import is_foreign

LEASE = (
    "Wynajmujący oddaje najemcy lokal mieszkalny na czas określony. Czynsz wynosi 2400 złotych miesięcznie.\n\n"
    "Najemca nie może oddać lokalu w podnajem bez pisemnej zgody. Umowę można wypowiedzieć z zachowaniem terminu."
)
FERRY = "The ferry leaves the harbour at six, and the tickets are sold on board."


def preset(library):
    return library.status().collections[0].preset


def preset_of_memory(library):
    return library.services.memory_store.find("default").preset


@pytest.fixture
def offline(monkeypatch):
    def refuse(name, role):
        raise ModelError(f"The model {name} cannot be fetched: no network.\nCheck your connection.")

    monkeypatch.setattr(languages, "missing_models", lambda: {"some/model": "embedder"})
    monkeypatch.setattr(languages, "ensure_converted", refuse)
    monkeypatch.setattr(languages, "_failure", (0.0, ""))


@pytest.mark.parametrize(
    "text",
    [
        "Umowa najmu została zawarta na czas określony.",
        "Договір оренди укладено на п'ять років.",
        "租赁合同的期限是五年，租金每月支付。",
        "De huurder betaalt de huur elke maand vooraf. Het contract loopt vijf jaar en kan worden verlengd.",
        "Ich bin allergisch gegen Nüsse.",
        "يدفع المستأجر الإيجار في بداية كل شهر.",
        "किरायेदार हर महीने की पहली तारीख को किराया देता है।",
        "ผู้เช่าต้องชำระค่าเช่าทุกต้นเดือน",
        f"{FERRY}\n\nLe bac quitte le port à six heures, et les billets sont vendus à bord.",
    ],
)
def test_prose_in_another_language_is_noticed(text):
    assert is_foreign(text.split("\n\n"))


@pytest.mark.parametrize(
    "text",
    [
        "The café in Łódź opens at nine.",
        "eggs, flour, 12 lemons",
        "Met Paweł Wiśniewski at dinner today.",
        "Anna Kowalska, Jan Nowak, Piotr Wiśniewski, Małgorzata Wójcik, Krzysztof Kamiński",
        "Jürgen Müller\n\nИван Петров\n\n张伟",
        "kubectl get pods -n prod | grep nginx",
        "12,50 € · 13,75 € · 1 200 zł",
        "\n\n".join([FERRY] * 4 + ["Il faut cultiver notre jardin, répondit-il à son maître."]),
    ],
)
def test_names_figures_code_and_a_quotation_are_no_other_language(text):
    assert not is_foreign(text.split("\n\n"))


def test_a_new_folder_gets_the_models_for_its_language_and_is_embedded_once(library, docs):
    for number in range(30):
        write(docs / f"{number}.txt", f"Za lokal numer {number} najemca płaci czynsz do piątego dnia miesiąca.")
    report = library.ingest(docs)
    assert (preset(library), counts(report), report.embedded) == ("multilingual", {"added": 30}, 30)
    assert len(searchable(library)) == 30 and "now uses the multilingual models" in report.notices[0]
    assert library.ingest(docs).notices == []


def test_a_collection_that_turns_mixed_switches_and_keeps_its_documents(library, docs):
    write(docs / "ferry.txt", FERRY)
    assert library.ingest(docs).notices == [] and preset(library) == "english"
    write(docs / "umowa.txt", LEASE)
    assert counts(library.ingest(docs)) == {"added": 1, "unchanged": 1}
    assert found(library, "monthly rent", "dense")[0] == "umowa.txt"
    assert found(library, "Kiedy odpływa prom?", "dense")[0] == "ferry.txt"


def test_a_watched_folder_switches_when_it_turns(library, docs):
    write(docs / "ferry.txt", FERRY)
    with closing(library.watch(docs)) as reports:
        next(reports)
        write(docs / "umowa.txt", LEASE)
        assert "now uses the multilingual models" in next(reports).notices[0]
    assert (preset(library), searchable(library)) == ("multilingual", ["ferry.txt", "umowa.txt"])


def test_one_stray_among_many_is_read_with_the_english_models(library, docs):
    for number in range(12):
        write(docs / f"{number}.txt", f"{FERRY} " * 7 + str(number))
    write(docs / "motto.txt", "Il faut cultiver notre jardin, répondit-il à son maître.")
    report = library.ingest(docs)
    assert preset(library) == "english" and "--preset multilingual" in report.notices[0]
    assert found(library, "jardin") == ["motto.txt"] and library.ingest(docs).notices == []


def test_english_never_loads_the_larger_detector(library, monkeypatch):
    monkeypatch.delattr(languages, "_identifier")
    assert library.ingest(NOTES).notices == []
    library.ask("I like rye. Is it sold here?")
    assert preset(library) == preset_of_memory(library) == "english"


def test_a_preset_that_was_asked_for_is_kept(home, library, docs):
    with Library(home, preset="english") as chosen:
        chosen.add_text(FERRY)
    report = library.ingest(write(docs / "umowa.txt", LEASE))
    library.add_text(LEASE)
    assert preset(library) == "english" and "--preset multilingual" in report.notices[0]


def test_going_back_to_english_lasts(home, library, docs):
    library.ingest(write(docs / "umowa.txt", LEASE))
    with Library(home, preset="english") as chosen:
        chosen.reindex()
    library.ingest()
    assert preset(library) == "english"


def test_an_earlier_release_s_collection_switches_at_its_next_ingest_and_answers_meanwhile(home, library, docs):
    with Library(home, preset="english") as earlier:
        earlier.ingest(write(docs / "umowa.txt", LEASE))
    [document] = library.services.retriever.documents(library.services.retriever.existing("default"), Filter())
    relied_on = json.dumps({name: value for name, value in document.relied_on.items() if name != "language"})
    tamper(home, "DELETE FROM server_values WHERE value = 'english'", f"UPDATE documents SET relied_on = '{relied_on}'")

    def interrupt(progress):
        assert found(library, "czynsz", "hybrid") == ["umowa.txt"]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.ingest(progress=interrupt)
    assert (preset(library), found(library, "czynsz")) == ("english", ["umowa.txt"])
    assert counts(library.ingest()) == {"unchanged": 1}
    assert (preset(library), found(library, "czynsz")) == ("multilingual", ["umowa.txt"])


def test_offline_the_ingest_goes_on_and_a_later_one_switches(library, docs, monkeypatch, offline, caplog):
    monkeypatch.setattr(logging.getLogger("wellread"), "propagate", True)
    with caplog.at_level(logging.INFO, "wellread"):
        [notice] = library.ingest(write(docs / "umowa.txt", LEASE)).notices
    assert "not in English, so Wellread is downloading some/model" in caplog.text
    assert "no network" in notice and "wellread fetch --preset multilingual" in notice
    assert (preset(library), found(library, "czynsz")) == ("english", ["umowa.txt"])
    monkeypatch.setattr(languages, "missing_models", dict)
    library.ingest()
    assert preset(library) == "multilingual"


def test_an_added_text_or_an_upload_switches_too(library):
    library.add_text(FERRY, "ferry")
    library.add_text(LEASE, "umowa", tags="flat")
    uploading.add_file(library.services.ingester, "uploads", "text:umowa.txt", LEASE.encode())
    assert [each.preset for each in library.status().collections] == ["multilingual"] * 2
    assert found(library, "rent", "dense", where=Filter(tag="flat"))[0] == "text:umowa"


def test_a_text_added_during_an_ingest_neither_waits_nor_is_lost(library, docs):
    added = []
    library.ingest(write(docs / "a.txt", FERRY), progress=lambda _: added or added.append(library.add_text(LEASE, "b")))
    assert (preset(library), searchable(library)) == ("multilingual", ["a.txt", "text:b"])


def test_a_text_is_saved_though_the_models_switch_while_it_is_read(library, monkeypatch):
    save = texts._save

    def save_after_a_switch(*arguments):
        monkeypatch.setattr(texts, "_save", save)
        library.add_text(LEASE, "umowa")
        save(*arguments)

    monkeypatch.setattr(texts, "_save", save_after_a_switch)
    library.add_text(FERRY, "ferry")
    assert found(library, "Kiedy odpływa prom?", "dense")[0] == "text:ferry"


def test_workers_are_given_a_collection_that_has_switched_already(home, docs, monkeypatch):
    for number in range(6):
        write(docs / f"{number}.txt", f"{LEASE} {number}")
    given = []

    def no_worker_reads(ingester, collection, parts, progress):
        given.append(collection.preset)
        return distributed.DistributedIngest()

    monkeypatch.setattr(distributed, "MOST_FILES", 3)
    monkeypatch.setattr(distributed, "run_on_workers", no_worker_reads)
    with Library(home) as library:
        ingester = library.services.ingester
        ingester = replace(ingester, settings=replace(ingester.settings, temporal_address="unused"))
        assert sync(ingester, "default", [str(docs)], False, None, None).added == 6
    assert given == ["multilingual"]


def test_memories_follow_their_own_language(library, memory):
    memory.add("I keep bees on the roof.")
    library.ask("Jak się mówi po angielsku „pszczoła”?")
    assert preset_of_memory(library) == "english"
    memory.add("Mam silną alergię na orzechy włoskie.")
    assert preset_of_memory(library) == "multilingual"
    assert "orzechy" in memory.search("What am I allergic to?")[0].text
    assert "bees" in memory.search("Co hoduję na dachu?")[0].text


def test_what_is_said_or_imported_counts_too(library, memory):
    library.ask("Meine Tochter heißt Lena und spielt seit zwei Jahren Geige.")
    assert preset_of_memory(library) == "multilingual"
    assert "Geige" in library.ask("Welches Instrument spielt meine Tochter?", thread="another").answer
    memory.add_messages([{"id": "1", "thread": "a", "role": "user", "content": LEASE}], user="ola")
    assert library.services.memory_store.find("ola").preset == "multilingual"


def test_memories_keep_a_preset_that_was_asked_for(home, library, memory):
    with Memory(home, preset="english") as chosen:
        chosen.add("I keep bees on the roof.")
    memory.add("Mam silną alergię na orzechy włoskie.")
    assert preset_of_memory(library) == "english"


def test_offline_a_memory_is_stored_all_the_same(library, memory, offline):
    memory.add("Mam silną alergię na orzechy włoskie.")
    assert preset_of_memory(library) == "english" and memory.search("orzechy")

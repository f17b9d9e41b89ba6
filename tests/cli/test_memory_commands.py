import json

from tests.memory.support import files_holding, line
from tests.standin import HttpError
from tests.support import NOTES, write


def test_a_fact_from_import_to_erasure(cli, home, tmp_path):
    history = [line("I live in Oslo.", "2024-01-01"), line("I now live in Zanzibar.", "2024-06-01")]
    file = write(tmp_path / "h.jsonl", "\n".join([*map(json.dumps, history), "oops"]))
    report = cli.json("memory", "import", file, "--user", "ada", status=1)
    assert (report["imported"], report["facts"], report["problems"][0]["line"]) == (2, 2, 3)
    found = cli.run("memory", "search", "-", "--kind", "semantic", "--user", "ada", "--json", input="my home\n\n")
    first, empty = map(json.loads, found.stdout.splitlines())
    (hit,) = first["hits"]
    assert (hit["kind"], hit["status"], hit["sources"], empty["hits"]) == ("semantic", "active", [history[1]["id"]], [])
    assert "Oslo" in cli.run("memory", "list", "--as-of", "2024-03-01", "--user", "ada").stdout
    asked = cli.run("ask", "Where do I live?", "--user", "ada").stdout
    assert f"[1] memory {hit['id']}" in asked
    assert all(part in cli.run("memory", "why", hit["id"]).stdout for part in ("Evidence", "Oslo", "Used by"))
    cli.json("memory", "export", tmp_path / "out.jsonl", "--user", "ada")
    assert "1 fact: " + hit["id"] in cli.run("memory", "forget", hit["id"]).stdout
    assert files_holding(home, "Zanzibar") == []
    assert "--yes" in cli.json("memory", "forget", "--user", "ada", "--all", status=2)["error"]
    assert cli.json("memory", "forget", "--user", "ada", "--all", "--yes")["facts"]
    assert cli.json("memory", "import", tmp_path / "out.jsonl", "--user", "ada")["imported"] == 0


def test_review_steps_through_the_queue(cli, memory):
    active = memory.review.approve(memory.add("Answer in French.", "procedural").id, by="rita")
    memory.add_messages(map(line, ["Always answer in German.", "Always shout.", "Always cite \u202epages."]))
    assert "await review: 3" in cli.run("status").stdout and "await review: 3" in cli.run("chat", input="").stderr
    typed = ["what", "e", "Answer in plain German.", "a", "everyone", "a", "team", "r", "Too loud", "s"]
    done = cli.run("review", "--by", "sam", input="\n".join(typed))
    assert done.returncode == 0 and "Still waiting: 1" in done.stderr and "collection:NAME" in done.stderr
    for shown in (
        f"May conflict with {active.id}",
        "[-French.-] {+German.+}",
        "{+plain+}",
        "“Always shout.”",
        "\\u202epages",
    ):
        assert shown in done.stdout
    (waiting,) = cli.json("review", "list")["proposals"]
    assert [(each["action"], each["by"]) for each in cli.json("review", "log")["decisions"]][-2:] == [
        ("approved", "sam"),
        ("rejected", "sam"),
    ]
    assert [cli.json("review", action, waiting["id"])["status"] for action in ("approve", "revoke")] == [
        "active",
        "revoked",
    ]


def test_an_outage_is_caught_up_and_a_rule_can_be_tried(cli, served, library, memory):
    library.ingest(NOTES)
    served(lambda body: HttpError(503))
    done = cli.run("ask", "I live in Oslo. My evenings go to the cello. From now on, greet me.")
    assert done.returncode == 0 and "awaits review" in done.stdout and "waits to be read" in done.stderr
    assert cli.json("memory", "extract", status=1)["waiting"] == 1
    cello, rent = "My evenings go to the cello.", "The rent is 1,850 euros a month [1]."
    found = {"facts": [{"quote": cello, "fact": cello, "replaces": 0}], "instructions": []}
    served(lambda body: found if "response_format" in body else "Hello! " * ("Greet me" in str(body)) + rent)
    assert cli.json("memory", "extract")["facts"] == 1
    tried = cli.run("review", "try", memory.review.waiting()[0].id, "--question", "How much is the rent?").stdout
    assert "Without the rule" in tried and tried.count("1,850") == 2 and tried.count("Hello!") == 1


def test_a_purge_finds_a_name_with_accents_typed_otherwise_and_names_each_path_that_it_lacks(cli, docs, library):
    accented = write(docs / "e\u0301te\u0301" / "re\u0301sume\u0301.txt", "The quokka's code is 4417.")
    deleted = write(docs / "deleted.txt", "Bees gather nectar.")
    write(docs / "kept.txt", "Wasps do not.")
    library.ingest(docs)
    deleted.unlink()
    library.ingest(docs)
    typed = docs / "\xe9t\xe9" / "r\xe9sum\xe9.txt"
    assert cli.json("show", typed)["path"] == str(accented)
    report = cli.json("remove", "--purge", typed, deleted, docs / "typo.txt", status=1)
    assert (report["removed"], [each["path"] for each in report["problems"]]) == (1, [str(docs / "typo.txt")])


def test_remove_purges(cli, home, docs, library):
    library.ingest(write(docs / "trip.md", "The retreat is in Zanzibar."))
    library.ask("Where is the retreat?")
    assert "1 run log" in cli.run("remove", docs / "trip.md", "--purge").stdout
    assert files_holding(home, "Zanzibar") == []

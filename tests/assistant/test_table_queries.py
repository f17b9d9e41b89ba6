"""SQL over stored tables: exact results, limits, scope, and the tools."""

import json
import re

import pytest

from tests.standin import StandIn
from tests.support import write
from wellread import Agent, Filter, Middleware, Model, ScriptedModel, ToolCall, UsageError
from wellread.assistant.notes import PASSAGES
from wellread.assistant.searching import as_context
from wellread.assistant.table_tools import format_result, table_tools
from wellread.assistant.tables import catalog as catalogs
from wellread.assistant.tables.catalog import TableCatalog, describe
from wellread.ingest import screening, secrets
from wellread.store import documents

FILES = {
    "costs.csv": "Date;Category;Person;Amount\n13.01.2026;Travel;Åsa;1.000.000,10 €\n02.03.2026;Meals;Bo;0,10 €\n"
    "05.03.2026;Meals;Åsa;0,20 €\n06.03.2026;Post;Bo;n/a\nSumme;;;1.000.000,40 €\n",
    "staff.md": "# Staff\n\n| Name | Team | Days |\n|-|-|-|\n| åsa | Sales | 1 |\n| Bo | Post | 4 |\n",
    "prices.csv": "Item,Price\nTea,€5\nCake,$7\nJam,€3\n",
    "2025/order.csv": "Item,Count\nNail,3\nScrew,9\n",
    "2026/order.csv": "Item,Count\n" + "".join(f"Bolt {n},{n % 7}\n" for n in range(60)),
    "2026/order.txt": "No table is in here.",
}


def catalog_for(library, **where):
    retriever = library.services.retriever
    return TableCatalog(retriever, retriever.existing("default"), Filter(**where))


@pytest.fixture
def catalog(library, docs):
    for name, text in FILES.items():
        write(docs / name, text)
    library.ingest(docs)
    return catalog_for(library)


def refusal(catalog, sql):
    with pytest.raises(UsageError) as raised:
        catalog.query(sql)
    return str(raised.value)


def test_results_are_exact_and_need_no_file(catalog, docs):
    (docs / "costs.csv").unlink()
    expected = {
        "SELECT sum(amount), count(*) FROM costs": [(1000000.4, 4)],
        "SELECT sum(amount) = 0.3, avg(amount) FROM Costs WHERE category = 'meals';": [(1, 0.15)],
        "SELECT sum(days), count(*) FROM staff WHERE days > 9": [(None, 0)],
        "SELECT max(amount) - 1000000 FROM costs": [(0.1,)],
        "SELECT sum(amount) OVER (ORDER BY date) FROM costs WHERE amount < 1": [(0.1,), (0.3,)],
        "SELECT min(days) / max(days), max(days) / 3 * 3, 'a/\"b\"' FROM staff": [(0.25, 3, 'a/"b"')],
        "SELECT count(*) FROM costs WHERE strftime('%m', date) = 3 AND year(date) = 2026": [(3,)],
        "SELECT count(*) FROM costs WHERE person LIKE 'å%'": [(2,)],
        'SELECT team, sum("amount") FROM costs JOIN staff ON person = name GROUP BY 1': [
            ("Post", 0.1),
            ("Sales", 1000000.3),
        ],
        "WITH prices AS (SELECT * FROM order__2025) SELECT sum(count) FROM prices": [(12,)],
        "SELECT price_unit, sum(price) FROM prices GROUP BY price_unit": [("$", 7), ("€", 8)],
    }
    assert {sql: catalog.query(sql).rows for sql in expected} == expected
    result = catalog.query("SELECT sum(amount) FROM costs")
    assert [table.name for table in result.tables] == ["costs"] and not result.is_part
    assert format_result(result, 500)[0] == (
        "| sum(amount) |\n| - |\n| 1,000,000.4 |\n\namount is in €.\n"
        'In amount, 1 cell is no number and left out: "n/a".\n'
        "The table's own totals are left out: Summe 1.000.000,40 €."
    )
    assert format_result(catalog.query("SELECT * FROM staff WHERE days > 9"), 500)[0].startswith("No rows match.")


def test_a_wrong_query_is_refused_with_its_remedy(catalog, tmp_path):
    expected = {
        'SELECT sum("amont") FROM costs': "no such column: amont.*costs has: date, category, person, amount",
        "SELECT sum(person) FROM costs": "was given text",
        "SELECT * FROM cost": "Did you mean costs",
        "SELECT * FROM orders": "order__2025, order__2026",
        "SELECT sum(price) FROM prices": "GROUP BY price_unit",
        "SELECT price_unit, max(round(price)) FROM prices": "GROUP BY price_unit",
        "SELECT 53": "reads no table",
        "SELECT * FROM staff; SELECT 1": "one statement",
        "": "Only a SELECT",
        "PRAGMA table_list": "Only a SELECT",
        f"ATTACH '{tmp_path / 'new.db'}' AS other": "Only a SELECT",
        "WITH a AS (SELECT 1) DELETE FROM staff": "Only a SELECT",
        "SELECT * FROM staff, pragma_database_list": "Only a SELECT",
        "SELECT load_extension('absent') FROM staff": "Only a SELECT",
        "SELECT zeroblob(2000000) FROM staff": "too big",
    }
    said = {sql: refusal(catalog, sql) for sql in expected}
    assert {sql: text for sql, text in said.items() if not re.search(expected[sql], text, re.S)} == {}
    assert not (tmp_path / "new.db").exists()


def test_time_memory_and_rows_are_limited(catalog, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT days FROM staff UNION ALL SELECT i + 1 FROM n) "
    monkeypatch.setattr(catalogs, "MEGABYTES", 20)
    assert "more than 20 MB" in refusal(catalog, endless + "SELECT hex(zeroblob(9999)) || i FROM n ORDER BY 1")
    result = catalog.query("SELECT a.item FROM order__2026 a, order__2026 b")
    text, is_cut = format_result(result, 5000)
    assert (len(result.rows), is_cut) == (1000, True) and "50 of 3,600 rows" in text
    monkeypatch.setattr(catalogs, "SECONDS", 0.2)
    assert "over 0.2 seconds" in refusal(catalog, endless + "SELECT max(i) FROM n")


def test_a_chunk_leads_to_its_whole_table(catalog, library, docs):
    long = "".join(f"{n},{'some words ' * 150}\n" for n in (4, 6))
    write(docs / "two.csv", f"Part,Size\nA,1\nB,5\n\nRemarks\nId,Remark\n{long}")
    library.ingest(docs)
    retriever = library.services.retriever
    found = {
        (table.name, table.row_count)
        for document in catalog.documents()
        for stored in retriever.whole(catalog.collection, document.id)
        if (table := catalog.table_at(stored))
    }
    assert found >= {("order__2026", 60), ("staff", 2), ("two__table", 2), ("two__table_2", 2)}
    assert describe(catalog.tables_of(next(catalog.documents("costs")))) == (
        "Table costs (4 rows)\n date date '2026-01-13' to '2026-03-06'\n category text 'Travel', 'Meals', 'Post'\n"
        " person text 'Åsa', 'Bo'\n amount number in €"
    )


def test_only_todays_documents_in_scope_are_read(catalog, library, docs):
    staff = next(catalog.documents("staff"))
    narrow = catalog_for(library, path=docs / "2025")
    assert narrow.query("SELECT sum(count) FROM order_").rows == [(12,)]
    assert narrow.tables_of(staff) == [] and "staff" not in refusal(narrow, "SELECT * FROM staf")
    assert "no table" in refusal(narrow, "SELECT * FROM staff")
    library.ingest(write(docs.parent / "other" / "wages.csv", "Name,Pay\nBo,5\nCy,9\n"), collection="other")
    assert "no table" in refusal(catalog, "SELECT * FROM wages")

    assert catalog.query("SELECT sum(days) FROM staff").rows == [(5,)]
    write(docs / "staff.md", FILES["staff.md"] + "| Cy | Post | 20 |\n")
    library.ingest(docs)
    assert catalog.query("SELECT sum(days) FROM staff").rows == [(25,)]
    library.remove(docs / "staff.md", purge=True)
    assert catalog.tables_of(staff) == [] and "no table" in refusal(catalog, "SELECT * FROM staff")


def test_a_result_says_what_it_lacks(library, docs):
    write(docs / "cut.csv", "Item,Kind,Cost\nA,x,5\nB,y,9\nC,z")
    write(docs / "vague.csv", "Item,Cost\nA,5\nB,9\nC,about 40\nD,2\nE,8\n")
    write(docs / "paid.csv", "Cost,Currency\n5,EUR\n9,USD\n")
    library.ingest(docs)
    query = catalog_for(library).query
    cut, vague, paid = (query(f"SELECT sum(cost) FROM {name}") for name in ("cut", "vague", "paid"))
    assert cut.is_part and "cut may lack rows." in cut.notes
    assert vague.is_part and "about 40" in vague.notes[0]
    assert "several currencies (EUR, USD)" in paid.notes[0]


class KeepsPassages(Middleware):
    def output_of(self, result, notes):
        return PASSAGES.stored_in(notes)


def run_with(library, model):
    agent = Agent(tools=table_tools(), model=model, middleware=[KeepsPassages()], resources=library.services.retriever)
    return agent.run("How much?", context=as_context("default", None))


def test_the_tools_list_tables_and_number_results(catalog, library, docs):
    sql = "SELECT * FROM order__2026"
    calls = [("list_tables", {}), ("list_tables", {"file": "staff.md"}), ("query_tables", {"sql": sql})]
    model = ScriptedModel([*(ToolCall(*call) for call in calls), "Done."])
    (passage,) = run_with(library, model).output
    every, one, result = (request.messages[-1].text for request in model.requests[1:])
    assert re.findall(r"Table (\w+)", every) == ["order__2025", "order__2026", "costs", "prices", "staff"]
    assert re.findall(r"Table (\w+)", one) == ["staff"] and "[1] Result of" in result
    assert passage.is_part and "50 of 60 rows" in passage.text
    assert (passage.place["query"], passage.place["files"]) == (sql, [str(docs / "2026" / "order.csv")])


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("list_tables", {}),
        ToolCall("query_tables", {"sql": "SELECT team FROM staff"}),
        ToolCall("query_tables", {"sql": "SELECT sum(team) FROM staff"}),  # whose error shows a cell
    ],
)
def test_a_local_only_table_reaches_no_remote_model(catalog, library, call):
    library.mark(local_only=True)
    with StandIn([call, "Done."]) as server:
        run = run_with(library, Model("openai:far", base_url=server.url, local=False))
    assert run.status == "failed" and "local-only" in run.reason
    assert "Sales" not in json.dumps(server.requests)


def test_a_withheld_file_has_no_tables(catalog, library):
    staff = next(catalog.documents("staff"))
    with library.services.retriever.database.writing() as connection:
        documents.save_relied_on(connection, [screening.with_verdict(staff, secrets.CREDENTIALS)])
    assert catalog.tables_of(staff) == [] and list(catalog.documents("staff")) == []
    assert refusal(catalog, "SELECT * FROM staff") == "There is no table staff. List the tables first."

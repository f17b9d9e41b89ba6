"""The model says what to look up, and is told what it cannot see."""

import datetime

import pytest

from tests.support import names, write
from wellread import Filter, Library, ScriptedModel, ToolCall
from wellread.assistant.quoting import DECLINED

ROWS = [(f"E{n:03}", "Travel" if n % 3 else "Meals", n * 7 % 191 + 1) for n in range(1, 301)]
TOTAL = sum(amount for *_, amount in ROWS)
SUM = "SELECT sum(amount) AS total FROM expenses"


def prompt_of(request):
    return "\n".join(message.text for message in request.messages)


@pytest.fixture
def ask(home, library, docs):
    def run(files, script, *questions, **options):
        for name, text in files.items():
            write(docs / name, text)
        library.ingest(docs)
        model = ScriptedModel(script)
        with Library(home, model=model) as asked:
            return [asked.ask(question, thread="t", **options) for question in questions][-1], model.requests

    return run


@pytest.fixture
def expenses():
    return {"expenses.csv": "Ref,Category,Amount\n" + "\n".join(",".join(map(str, row)) for row in ROWS)}


def test_a_total_is_computed_with_no_tool_call_and_cited_by_its_query(ask, expenses):
    script = [{"action": "table"}, {"sql": SUM}, f"The expenses come to {TOTAL:,} in total."]
    answer, requests = ask(expenses, script, "What is the total of the expenses?")
    assert (answer.answer, answer.unsupported) == (f"The expenses come to {TOTAL:,} in total [1].", [])
    (citation,) = answer.citations
    assert citation.query == SUM and str(TOTAL) in citation.text.replace(",", "")
    assert names([citation]) == ["expenses.csv"]
    assert all(each.schema and not each.tools for each in requests[:2]) and "300" in prompt_of(requests[1])


def test_a_refused_query_is_written_once_more(ask, expenses):
    script = [{"action": "table"}, {"sql": SUM.replace("amount", "cost")}, {"sql": SUM}, f"The total is {TOTAL}."]
    answer, requests = ask(expenses, script, "What is the total of the expenses?")
    assert "cost" in requests[2].messages[-1].text and answer.citations[0].query == SUM


def test_a_maximum_from_some_rows_does_not_pass_until_it_is_computed(ask, expenses):
    ref, _, most = max(ROWS, key=lambda row: row[2])

    def script(request):
        if request.purpose == "plan":
            return {"action": "search"}
        if request.messages[-1].role == "tool":
            return f"The largest expense is {ref}, with an amount of {most}."
        if "failed the check" in request.messages[-1].text:
            return ToolCall("query_tables", {"sql": "SELECT * FROM expenses ORDER BY amount DESC LIMIT 1"})
        assert "of 300 rows of the table expenses" in prompt_of(request)
        seen = [row for row in ROWS if f"| {row[0]} |" in prompt_of(request) and row[2] < most]
        return "The largest expense is {0}, with an amount of {2}.".format(*max(seen, key=lambda row: row[2]))

    answer, _ = ask(expenses, script, "What was the largest expense?")
    assert answer.answer == f"The largest expense is {ref}, with an amount of {most} [1]."
    assert "ORDER BY" in answer.citations[0].query


def test_each_subject_of_a_comparison_gets_its_own_search(ask):
    files = {f"aster{n}.md": f"# Aster Ltd\n\nThe net income of Aster in quarter {n} was {n}40." for n in range(1, 9)}
    files["birch.md"] = "# Birch plc\n\nBirch's profit after tax was 975."
    plan = {"action": "search", "targets": ["net income of Aster", "net income of Birch"]}
    _, requests = ask(files, [plan, DECLINED], "Compare the net income of the two, quarter by quarter")
    assert "975" in prompt_of(requests[1]) and "income of Aster in quarter" in prompt_of(requests[1])
    assert "of 9 matching files" in prompt_of(requests[1]) or "of 8 matching files" in prompt_of(requests[1])
    assert datetime.date.today().isoformat() in prompt_of(requests[1])


def test_a_follow_up_is_rewritten_before_the_search(ask):
    files = {f"note{n}.md": f"The oven {n} was bought in May and costs little to run." for n in range(9)}
    files["mixer.md"] = "The mixer's warranty ends in October 2029."
    plan = {"action": "search", "question": "When does the mixer's warranty end?"}
    script = [DECLINED, plan, "It ends in October 2029."]
    answer, requests = ask(files, script, "When was the oven bought?", "And when does the other one's cover end?")
    assert "When was the oven bought?" in prompt_of(requests[1]) and names(answer.citations) == ["mixer.md"]


def test_a_rewrite_into_an_earlier_question_is_not_used(ask):
    files = {f"note{n}.md": f"The oven {n} was bought in May." for n in range(9)} | {"pay.md": "Wages are paid weekly."}
    script = [DECLINED, {"action": "search", "question": "When was the oven bought?"}, DECLINED]
    _, requests = ask(
        files,
        script,
        "When was the oven bought?",
        "Several new colleagues heard recently that the weekly wages get paid late.",
    )
    assert "[1] pay.md" in prompt_of(requests[2])


def test_a_question_about_one_passage_needs_no_plan(ask):
    answer, requests = ask({"a.md": "The rent is 900 euros."}, lambda request: "It is 900 euros.", "What is the rent?")
    assert answer.answered and [each.purpose for each in requests] == ["turn"]


@pytest.mark.parametrize("plan", ["I will search.", "[1]", {"action": ["list"]}, {"action": "read", "targets": 7}])
def test_a_reply_that_is_no_plan_leaves_the_usual_search(ask, plan):
    def script(request):
        return plan if request.purpose == "plan" else "The rent is 900 euros."

    assert names(ask({"a.md": "The rent is 900 euros."}, script, "What do we pay monthly?")[0].citations) == ["a.md"]


SURVEYS = {f"site-{name}.md": f"# Survey\n\nAsbestos was found at {name}." for name in "abcdefghi"}
SURVEYS["guide/troubleshooting.md"] = "# Faults\n\n## Noise\n\nTighten the belt.\n\n## 2.3 Leaks\n\nChange the seal."


@pytest.mark.parametrize(
    ("plan", "seen"),
    [
        ({"action": "mentions", "targets": ["asbestos"]}, [*list(SURVEYS)[:9], "9 of the 10"]),
        ({"action": "list"}, [*SURVEYS, "10 documents"]),
        ({"action": "overview"}, ["Faults", "Survey", "10 documents"]),
        ({"action": "summary", "file": "the troubleshooting guide"}, ["whole file", "belt", "seal"]),
        ({"action": "read", "targets": ["section 2.3"]}, ["Change the seal"]),
    ],
)
def test_questions_about_the_collection_read_what_they_name(ask, plan, seen):
    _, requests = ask(SURVEYS, [plan, DECLINED], "Please tell me, as I have described")
    assert [each for each in seen if each not in prompt_of(requests[1])] == []


def test_a_plain_request_is_served_although_the_model_planned_a_search(ask):
    plan = {"action": "search", "targets": ["asbestos"]}
    _, requests = ask(SURVEYS, [plan, DECLINED], "Which documents mention asbestos?")
    assert "9 of the 10" in prompt_of(requests[1])


def test_a_filter_binds_the_tables_that_a_plan_can_reach(ask, expenses):
    script = [{"action": "table"}, DECLINED]
    _, requests = ask(expenses | {"a.md": "Nothing."}, script, "Total the expenses", where=Filter(type="md"))
    assert not any("E001" in prompt_of(each) or "Category" in prompt_of(each) for each in requests)

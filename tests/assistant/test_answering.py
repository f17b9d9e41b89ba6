"""The assistant with a model: only what the check lets through reaches the user."""

import asyncio
import re
from pathlib import Path

import pytest

from tests.agent.support import kinds
from tests.standin import HttpError, StandIn
from tests.support import names, prose, write
from wellread import Filter, Model, OutageError, ProviderError, Reply, Runs, ToolCall
from wellread.assistant.quoting import DECLINED

RENT = "The rent is 1,850 euros a month [1]."
DEPOSIT = "The deposit is 5,550 euros [1]."


def prompt_of(request):
    return "\n".join(message.text for message in request.messages)


def number_of(request, words):
    return next(
        n for n, text in re.findall(r"(?s)\[(\d+)\] (.*?)(?=\n\n\[\d+\] |\Z)", prompt_of(request)) if words in text
    )


def test_passages_are_retrieved_first_and_a_true_answer_is_cited_to_its_lines(assistant, home):
    library, model = assistant([RENT])
    answer = library.ask("How much is the rent?")
    assert (answer.answer, answer.answered, answer.method) == (RENT, True, "checked")
    (citation,) = answer.citations
    assert Path(citation.path).name == "lease.txt" and "1,850 euros" in citation.quote
    assert citation.quote_lines == (4, 5)
    assert "1,850 euros" in prompt_of(model.requests[0]) and answer.usage.output_tokens > 0
    with Runs(home) as runs:
        assert runs.timeline(answer.run)[-1].title == "Completed, PASSED"


@pytest.mark.parametrize("marker", [" [2]", " [9]", ""])
def test_a_wrong_or_missing_citation_is_mended_without_another_call(assistant, marker):
    library, model = assistant([f"The rent is 1,850 euros a month{marker}."])
    answer = library.ask("How much is the rent?")
    assert (answer.answer, names(answer.citations), len(model.requests)) == (RENT, ["lease.txt"], 1)


def test_streamed_text_outlives_an_interruption_in_mid_reply(assistant):
    class Stalling:
        name, window, max_tokens, local, calls = "stalling", 8192, 512, True, 0

        async def reply(self, request):
            if request.purpose == "plan":
                return Reply("{}")
            self.calls += 1
            if self.calls > 1:
                return Reply(DEPOSIT)
            await request.on_text(f"{RENT} The dep")
            await asyncio.Event().wait()

    library, _ = assistant(Stalling())
    agent = library.services.assistant
    stream = agent.stream("How much are the rent and the deposit?", context=library.services.assistant.context_for())
    first = next(event for event in stream if hasattr(event, "text"))
    stream.close()
    assert first.text == RENT
    assert agent.resume(first.run).answer == f"{RENT} {DEPOSIT}"


def test_a_reply_that_is_cut_off_keeps_its_whole_sentences_and_goes_on(assistant):
    library, _ = assistant([Reply(f"{RENT} The deposit is 5", finish="length"), DEPOSIT])
    assert library.ask("How much are the rent and the deposit?").answer == f"{RENT} {DEPOSIT}"


def test_an_outage_falls_back_to_quoting_and_says_so(assistant):
    library, _ = assistant([OutageError("The server did not answer.")])
    answer = library.ask("How much is the rent?")
    assert answer.answer.startswith("The model is unavailable") and "1,850" in answer.answer
    assert (answer.method, answer.notices) == ("quoted", ["The server did not answer."])


def test_a_wrong_key_is_an_error_and_no_quotation(assistant):
    library, _ = assistant([ProviderError("The key was refused.")])
    with pytest.raises(ProviderError, match="key was refused"):
        library.ask("How much is the rent?")


def test_the_model_may_decline(assistant):
    library, _ = assistant([DECLINED])
    answer = library.ask("What is the landlord's phone number?")
    assert (answer.answer, answer.answered, answer.citations, len(answer.nearest)) == (DECLINED, False, [], 3)


def test_it_searches_again_and_cites_what_it_found(assistant):
    def script(request):
        if request.messages[-1].role != "tool":
            assert "Tuesdays" not in prompt_of(request)
            return Reply("Let me look. The mill is in Paris.", (ToolCall("search", {"query": "flour delivery days"}),))
        return f"The mill delivers flour on Tuesdays and Fridays [{number_of(request, 'Tuesdays')}]."

    answer = assistant(script)[0].ask("How much is the rent?")
    assert answer.answer == "The mill delivers flour on Tuesdays and Fridays [1]."
    assert names(answer.citations) == ["suppliers.html"]


def test_it_reads_around_a_passage(assistant, docs):
    def script(request):
        if request.messages[-1].role != "tool":
            assert "Harbour Street" not in prompt_of(request)
            return ToolCall("read_around", {"passage": int(number_of(request, "zeppelin"))})
        return "The passengers meet in Harbour Street."

    library, _ = assistant(script)
    library.ingest(
        write(
            docs / "trip.md",
            "# One\n\nThe zeppelin leaves at six.\n\n# Two\n\nThe passengers meet in Harbour Street.\n",
        )
    )
    library.ingest(write(docs / "more.md", "\n\n".join(f"# Z{n}\n\nA zeppelin leaves on day {n}." for n in range(7))))
    answer = library.ask("Which zeppelin leaves at six?")
    assert (answer.answer, answer.citations[0].heading) == ("The passengers meet in Harbour Street [1].", ["Two"])


def test_a_model_that_only_searches_loses_its_tools_and_answers(assistant):
    library, model = assistant(lambda request: ToolCall("search", {"query": "rent"}) if request.tools else RENT)
    assert library.ask("How much is the rent?").answer == RENT
    assert len(model.requests) == 3
    (last,) = model.requests[-1].messages  # with no calls to imitate
    assert last.text.endswith("Question: How much is the rent?")


def test_a_model_that_refuses_tools_answers_from_the_first_passages(assistant):
    with StandIn([HttpError(400, "tiny does not support tools"), RENT]) as server:
        answer = assistant(Model("openai:tiny", base_url=server.url))[0].ask("How much is the rent?")
    assert answer.answer == RENT and not any("schema" in notice for notice in answer.notices)
    assert not {"tools", "response_format"} & server.requests[-1].keys()


def test_filters_bind_the_models_searches_too(assistant):
    library, model = assistant([ToolCall("search", {"query": "rent"}), DECLINED])
    library.ask("How much is the rent?", where=Filter(tag="kitchen"))
    assert "1,850" not in prompt_of(model.requests[-1]) and "baking.md" in prompt_of(model.requests[-1])


def test_a_greeting_needs_no_search_and_no_citation(assistant):
    library, model = assistant([{"action": "chat"}, "Hello! How can I help?"])
    answer = library.ask("Hi there")
    assert (answer.answer, answer.answered, answer.citations) == ("Hello! How can I help?", True, [])
    assert "Passages" not in prompt_of(model.requests[1])


def test_a_follow_up_and_a_question_about_the_conversation_use_the_thread(assistant):
    library, model = assistant([DEPOSIT, "It is returned within 30 days [1].", "You asked about the deposit."])
    thread = library.ask("How large is the deposit?").thread
    assert names(library.ask("When is it returned?", thread=thread).citations) == ["lease.txt"]
    assert [message.text for message in model.requests[1].messages[:2]] == ["How large is the deposit?", DEPOSIT]
    answer = library.ask("What did I ask you first?", thread=thread)
    assert (answer.answer, answer.citations) == ("You asked about the deposit.", [])


def test_a_thread_belongs_to_its_user(assistant):
    library, model = assistant([DEPOSIT, RENT])
    library.ask("How large is the deposit?", user="ada", thread="t")
    library.ask("How much is the rent?", user="bo", thread="t")
    assert len(model.requests[1].messages) == 1


def test_a_total_is_recomputed(assistant):
    total = "The rent of 1,850 euros and the deposit of 5,550 euros come to {} euros [1]."
    library, model = assistant([total.format("7,300"), total.format("7,400")])
    assert library.ask("What do one month's rent and the deposit cost together?").answer == total.format("7,400")
    assert len(model.requests) == 2


def test_a_draft_is_labelled_as_unchecked(assistant):
    library, _ = assistant([{"action": "draft"}, "Dear landlord, the roof has leaked since 3 May. Please mend it."])
    answer = library.ask("Draft a letter to the landlord about the roof")
    assert answer.method == "unchecked" and answer.answer.startswith("Unchecked:") and "3 May" in answer.answer


def test_a_named_file_is_summarised_whole_even_beyond_the_window(assistant, docs):
    def script(request):
        assert request.tokens < 2000
        if request.purpose == "plan":
            return {"action": "summary", "file": "depots.md"}
        return re.search(r"Depot \d+ opens at dawn", request.messages[-1].text)[0] + "."

    library, model = assistant(script, window=2000)
    sections = [f"# Part {n}\n\nDepot {n} opens at dawn. {prose(n, 8)}" for n in range(24)]
    library.ingest(write(docs / "depots.md", "\n\n".join(sections)))
    answer = library.ask("Summarise depots.md")
    read = " ".join(map(prompt_of, model.requests))
    assert all(f"Depot {n} opens" in read for n in range(24))
    assert len(answer.citations) == len(model.requests) - 1 == answer.answer.count("opens at dawn") > 2
    assert (answer.method, answer.notices) == ("checked", [])


def test_a_long_thread_is_summarised_and_goes_on(assistant):
    library, _ = assistant(lambda request: "They spoke of rent." if request.purpose == "summary" else RENT, window=1500)
    answers = [library.ask(f"How much is the rent? {prose(n, 3)}", thread="t") for n in range(10)]
    assert {answer.answer for answer in answers} == {RENT}
    agent = library.services.assistant
    assert any("summarised" in kinds(agent, agent.runs.get(answer.run)) for answer in answers)

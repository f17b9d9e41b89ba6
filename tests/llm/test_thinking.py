"""Models that think before they answer, in every job that Wellread gives a model."""

import asyncio
import json

import pytest

from tests.llm.asking import PERSON, answered, ask
from tests.memory.support import line
from tests.standin import Answer, HttpError, Raw, StandIn, chunk, events
from tests.support import NOTES
from wellread import Agent, Library, Memory, Model, ProviderError, Reply, ScriptedModel, tool
from wellread.admin import doctor
from wellread.agent.usage import UsageTracker
from wellread.evaluation.checks import Judge
from wellread.llm.messages import Message, Request, why_cut
from wellread.settings import load_settings
from wellread.store import jobs

RENT = "The rent is 1,850 euros a month [1]."
CELLO = "These days my evenings all go to the cello."
PLAYS = {"facts": [{"quote": CELLO, "fact": "My evenings go to the cello.", "replaces": 0}], "instructions": []}
ENDLESS = 10**6


def thinker(text, thought=900, *, can_stop=True):
    """A server whose model thinks for so many tokens, which count toward the reply's limit."""

    def respond(body):
        if can_stop and body.get("reasoning_effort") == "none":
            return Answer(text)
        if body["max_tokens"] <= thought:
            return Answer(reasoning="Let me see", finish="length", usage=(10, body["max_tokens"]))
        return Answer(text, reasoning="Let me see.", usage=(10, thought + 5))

    return StandIn(respond)


def qwen(server, **options):
    return Model("ollama:qwen3:8b", base_url=server.url, **options)


def asked(home, model, *, stream=False):
    with Library(home, model=model) as library:
        library.ingest(NOTES)
        if not stream:
            return library.ask("What is the rent?")
        heard = []
        answer = library.ask("What is the rent?", on_text=heard.append)
    assert "".join(heard) == answer.answer
    return answer


def test_thought_has_room_at_the_first_try(home):
    with thinker(RENT) as server:
        answer = asked(home, qwen(server))
    assert (answer.answer, len(server.requests)) == (RENT, 1) and "reasoning_effort" not in server.requests[0]


@pytest.mark.parametrize("stream", [False, True])
def test_long_thought_gets_the_rest_of_the_window_and_both_tries_are_paid_for(stream):
    with thinker("Yes.", 3000) as server:
        reply = ask(qwen(server), stream=stream)
    first, second = (body["max_tokens"] for body in server.requests)
    assert reply.text == "Yes." and first < 3000 < second < 4096 and reply.usage.output_tokens == first + 3005


def test_thought_that_cannot_fit_is_turned_off_and_the_user_is_told():
    with thinker("Yes.", ENDLESS) as server:
        reply = ask(qwen(server, window=4096))
    assert reply.text == "Yes." and "still thinking" in reply.notices[0] and "without thinking" in reply.notices[0]


def test_a_reply_that_ends_within_its_thought_is_asked_for_again_without():
    with StandIn(lambda body: "Yes." if body.get("reasoning_effort") == "none" else Answer(reasoning="Yes.")) as server:
        reply = ask(qwen(server))
    assert reply.text == "Yes." and "without thinking" in reply.notices[-1]


def test_ollama_gets_back_the_thought_behind_a_call():
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    message = {"role": "assistant", "content": "", "reasoning": "I must look.", "tool_calls": [call]}
    line = {"system_fingerprint": "fp_ollama", "choices": [{"message": message, "finish_reason": "tool_calls"}]}
    with StandIn([Raw(json.dumps(line).encode()), "Done."]) as server:
        Agent(tools=[tool(lambda: "Seen.", name="look")], model=qwen(server)).run("Look.")
    assert server.requests[1]["messages"][-2]["reasoning"] == "I must look."


def test_the_users_own_limit_is_not_raised():
    with thinker("Yes.") as server:
        assert ask(qwen(server, max_tokens=300)).text == "Yes."
    assert [body["max_tokens"] for body in server.requests] == [300, 300]


def test_room_for_thought_gives_way_to_a_window_that_is_smaller_than_assumed():
    refusal = HttpError(400, "This model's maximum context length is 4096 tokens and your request has 12 input tokens")
    with StandIn(lambda body: refusal if body["max_tokens"] > 4084 else "Yes.") as server:
        assert ask(Model("openai:any", base_url=server.url)).text == "Yes."


def test_openais_400_for_a_used_up_reply_is_a_cut():
    refusal = HttpError(400, "Could not finish the message because max_tokens or model output limit was reached.")
    reply, [first, second] = answered(refusal, "Yes.", max_tokens=16)
    assert reply.text == "Yes." and first["max_tokens"] == 16 < second["max_tokens"]


def test_a_cut_names_its_cause_and_remedy_in_an_answer_a_run_and_a_verdict(home, library):
    with thinker("", ENDLESS, can_stop=False) as server:
        model = qwen(server)
        answer = asked(home, model)
        assert len(server.requests) <= 3 and answer.method == "quoted" and "thinking" in answer.answer
        run = Agent(model=model, home=home).run("Go")
        judge = Judge(model, UsageTracker(library.services.database, library.services.settings), "default")
        with pytest.raises(ProviderError) as raised:
            judge.check("Why?", "Because.", "It is true.")
    for said in (" ".join(answer.notices), run.reason, str(raised.value)):
        assert "still thinking" in said and "WELLREAD_MAX_TOKENS" in said and "OLLAMA_CONTEXT_LENGTH" in said


def test_a_cut_names_the_last_limit_and_not_the_sum_of_all_attempts():
    with thinker("", ENDLESS, can_stop=False) as server:
        reply = ask(qwen(server))
    assert len(server.requests) > 1 and f"{server.requests[-1]['max_tokens']:,} tokens" in why_cut(reply)


def test_an_answer_that_is_cut_each_time_is_not_called_unverified(home):
    with StandIn(lambda body: Answer("The rent, as far as", finish="length")) as server:
        answer = asked(home, qwen(server))
    assert "cut off" in answer.answer and "WELLREAD_MAX_TOKENS" in " ".join(answer.notices)


@pytest.mark.parametrize("can_stop", [True, False])
def test_extraction_and_the_doctor_need_no_thought_and_survive_it(home, can_stop):
    with thinker(json.dumps(PLAYS), can_stop=can_stop) as server, Memory(home, model=qwen(server)) as memory:
        memory.add_messages([line(CELLO)])
        report = memory.extract()
        [check] = doctor.provider(load_settings(), qwen(server))
    assert (report.facts, report.waiting, check.status) == (1, 0, "ok")
    assert {body["reasoning_effort"] for body in server.requests} == {"none"}


def test_extraction_raises_its_limit_and_then_waits_to_be_asked(home, library):
    model = ScriptedModel(lambda request: Reply('{"facts": [', finish="length"))
    with Memory(home, model=model) as memory:
        memory.add_messages([line(CELLO)])
        report = [memory.extract() for _ in range(3)][-1]
    first, second, third = (request.max_tokens for request in model.requests)
    assert first < second < third and report.waiting == 1 and "wellread memory extract" in report.problems[0]
    with library.services.database.reading() as connection:
        assert not jobs.spaces_due(connection, 4e9)


@pytest.mark.parametrize(
    ("refusal", "then"),
    [
        ("Unsupported value: 'reasoning_effort' does not support 'none' with this model.", "low"),
        ("Reasoning is mandatory for this endpoint and cannot be disabled.", "low"),
        ("Unrecognized request argument supplied: reasoning_effort", None),
        ("Extra inputs are not permitted", None),
    ],
)
def test_a_server_may_refuse_to_turn_thought_off(refusal, then):
    reply, sent = answered(HttpError(400, refusal), "Yes.", effort="none", purpose="summary", options={"window": 999})
    assert (reply.text, reply.notices, sent[1].get("reasoning_effort")) == ("Yes.", (), then)


@pytest.mark.parametrize(
    "fields", [{}, {"stream": True, "model": "openai:DeepSeek-R1-Distill"}, {"stream": True, "schema": PERSON}]
)
def test_a_lone_closing_tag_ends_thought(fields):
    reply, _ = answered('They want a name.\n</think>\n\n{"name": "Ola"}', **fields)
    assert (reply.text, reply.reasoning) == ('{"name": "Ola"}', "They want a name.")


def test_a_lone_tag_in_pieces_is_found_and_the_next_stream_waits_for_it():
    heard = []

    async def listen(piece):
        heard.append(piece)

    with StandIn(lambda body: events(*(chunk(content=c) for c in "Hm.</think>Yes."), chunk("stop"))) as server:
        model = Model("openai:any", base_url=server.url)
        first = asyncio.run(model.reply(Request(messages=[Message("user", "Well?")], on_text=listen)))
        assert first.text == ask(model, stream=True).text == "Yes." and "<" not in "".join(heard)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "text",
    ["End it with `</think>` there.", "The </think> tag ends it.", "Use <think> and </think>", '{"a": "x</think>Y"}'],
)
def test_a_closing_tag_that_is_talked_about_stays(text, stream):
    assert answered(text, stream=stream)[0].text == text


@pytest.mark.parametrize("sentences", [1, 8])
def test_untagged_thought_does_not_fail_a_streamed_answer(home, sentences):
    with StandIn(lambda body: "Perhaps it is 99 euros. " * sentences + f"\n</think>\n\n{RENT}") as server:
        assert asked(home, Model("openai:any", base_url=server.url), stream=True).answer == RENT


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 1000, "total_tokens": 1010, "completion_tokens_details": {"reasoning_tokens": 900}},
        {"completion_tokens": 100, "total_tokens": 1010},
        {"completion_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 900}},
    ],
)
def test_thought_is_paid_for_once(usage):
    body = {"choices": [{"message": {"content": "Yes."}}], "usage": {"prompt_tokens": 10, **usage}}
    reply, _ = answered(Raw(json.dumps(body).encode()), options={"price": (0, 1000)})
    assert (reply.usage.output_tokens, reply.usage.cost) == (1000, 1)


@pytest.mark.parametrize("can_stop", [True, False])
def test_a_long_thread_is_summarised_without_thought_if_the_model_can(home, can_stop):
    with thinker("Noted.", 600, can_stop=can_stop) as server:
        agent = Agent(model=qwen(server), home=home)
        answers = [agent.run("Once more. " * 300, thread="t").answer for _ in range(7)]
    summaries = [body for body in server.requests if "Summarise" in body["messages"][0]["content"]]
    assert set(answers) == {"Noted."} and {body["reasoning_effort"] for body in summaries} == {"none"}

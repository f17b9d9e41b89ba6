from tests.llm.asking import answered, wire


def test_a_real_reply_that_thought_used_up_is_asked_for_again_without_thought():
    cut, whole = wire("ollama_thinking_length_stream.sse"), wire("ollama_chat_stream.sse")
    reply, sent = answered(cut, whole, model="ollama:any", options={"max_tokens": 6}, stream=True)
    assert reply.text == "Warsaw." and [body.get("reasoning_effort") for body in sent] == [None, "none"]
    assert any("without thinking" in notice for notice in reply.notices)

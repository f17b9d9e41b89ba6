"""What the chat endpoint takes as a body, and which parameter it names when it refuses one."""

import json

import pytest

from wellread.server.chat.requests import MOST_MESSAGES, openapi_body, parse_request
from wellread.server.responses import ParameterError

HELLO = {"role": "user", "content": "Hello"}


def parsed(**fields):
    return parse_request(json.dumps({"model": "wellread", "messages": [HELLO]} | fields).encode())


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("model", 5, "a text"),
        ("model", None, "missing"),
        ("messages", "Hello", "a list"),
        ("messages", [], "missing"),
        ("messages", ["Hello"], "with a role"),
        ("messages", [{"role": "robot"}], "with a role"),
        ("messages", [HELLO | {"content": ["Hello"]}], "content must be"),
        ("messages", [HELLO | {"name": 5}], "name must be"),
        ("messages", [None] * (MOST_MESSAGES + 1), "the limit is 2,000"),
        ("user", True, "a text"),
        ("stream", "true", "true or false"),
        ("stream_options", [], "an object"),
        ("max_tokens", 2.0, "whole number"),
        ("max_completion_tokens", -2, "1 or more"),
        ("stop", ["x"] * 17, "up to 16"),
    ],
)
def test_a_refusal_names_its_parameter(name, value, cause):
    with pytest.raises(ParameterError, match=cause) as refused:
        parsed(**{name: value})
    assert refused.value.parameter == name


def test_what_real_clients_send_is_taken():
    assert parsed(user={"id": 7, "name": "Ada"}).end_user == "7"
    assert parsed(user=" ", safety_identifier="ada").end_user == "ada"
    assert parsed(max_completion_tokens=-1, max_tokens=5).token_limit == 5
    assert parsed(stop="END", temperature=0.2, n=1).stops == ["END"]
    picture = {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "Look"}]}
    request = parsed(messages=[picture, {"role": "assistant", "content": None}, HELLO | {"content": "Hi \ud800"}])
    assert [each.text for each in request.history] == ["Look"] and request.task.startswith("Hi")


def test_the_openapi_document_describes_the_body_with_no_dangling_reference():
    schema = openapi_body()["content"]["application/json"]["schema"]
    assert schema["required"] == ["model", "messages"] and "$ref" not in json.dumps(schema)
    assert schema["properties"]["messages"]["maxItems"] == MOST_MESSAGES
    assert set(schema["properties"]["messages"]["items"]["properties"]) == {"role", "content", "name"}

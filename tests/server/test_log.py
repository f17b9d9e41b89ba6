"""What the server writes to its log."""

from tests.agent.support import wait_until
from tests.server.support import said


def test_the_log_does_not_quote_what_was_remembered(served, serve):
    fact = {"fact": "I live in Zanzibar.", "quote": "I live in Zanzibar.", "replaces": 0}
    served(lambda body: {"facts": [fact], "instructions": []} if "response_format" in body else "Noted.")
    server = serve()
    server.openai().chat.completions.create(model="wellread", messages=said("I live in Zanzibar."))
    wait_until(lambda: "Zanzibar" in server.http().get("/api/memories?kind=semantic").text)
    server.process.terminate()
    assert "Zanzibar" not in server.process.finished().stderr

"""What the server writes to its log."""

from tests.agent.support import wait_until
from tests.server.support import said

TOLD = "Pirate talk is how I want things from you."  # only a model finds the rule in it


def test_the_log_does_not_quote_what_was_remembered(served, serve):
    found = {"facts": [], "instructions": [TOLD]}
    served(lambda body: found if "response_format" in body else "Noted.")
    server = serve()
    server.openai().chat.completions.create(model="wellread", messages=said(TOLD))
    wait_until(lambda: "Pirate" in server.http().get("/api/proposals").text, 30)
    server.process.terminate()
    server.process.wait()
    assert "Pirate" not in server.log

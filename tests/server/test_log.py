"""What the server writes to its log."""

from tests.agent.support import wait_until
from tests.server.support import said

TOLD = "Prices in Zanzibar shillings would suit me better."  # only a model finds the rule in it


def test_the_log_does_not_quote_what_was_remembered(served, serve):
    found = {"facts": [], "instructions": [TOLD]}
    served(lambda body: found if "response_format" in body else "Noted.")
    server = serve()
    server.openai().chat.completions.create(model="wellread", messages=said(TOLD))
    wait_until(lambda: "Zanzibar" in server.http().get("/api/proposals").text, 30)
    server.process.terminate()
    server.process.wait()
    assert "Zanzibar" not in server.log

"""A model that runs a query, and answers with a table and a sentence that nothing backs. And an agent that cites."""

import json
import re

from tests.support import write
from wellread import ToolCall

QUESTION = "What did each team spend?"
QUERY = "SELECT team, sum(amount) AS total FROM costs GROUP BY team ORDER BY team"
UNBACKED = "The auditor Zebulon resigned in 1987."
ANSWER = "Here are the **totals**:\n\n| team | total |\n|---|--:|\n| north | 30 [1] |\n| south | 7 [1] |"
AGENT = """
from wellread import Agent, Citations, Library

agent = Agent("Help.", middleware=[Citations(Library(), collection="money")], name="clerk")
"""


def script(request):
    last = request["messages"][-1]
    if "You keep notes about the user" in json.dumps(request):
        return {"facts": [], "instructions": []}
    if last["content"].startswith("This failed the check"):
        return UNBACKED
    if result := last["role"] == "tool" and re.search(r"(\[\d+\]) Result of", last["content"]):
        return f"{ANSWER}\n\n{UNBACKED}".replace("[1]", result[1])
    return ToolCall("query_tables", {"sql": QUERY})


def citing_agent(library, folder):
    """Ingests the collection `money`, and gives the agent's file."""
    write(folder / "money" / "costs.csv", "team,amount\nnorth,12\nsouth,7\nnorth,18\n")
    library.ingest(folder / "money", collection="money")
    return write(folder / "clerk.py", AGENT)

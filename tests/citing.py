"""An agent that cites, whose answer has a table, a computed result and a sentence that its sources do not back."""

from tests.support import write

QUESTION = "What did each team spend?"
QUERY = "SELECT team, sum(amount) AS total FROM costs GROUP BY team ORDER BY team"
UNBACKED = "The auditor Zebulon resigned in 1987."
ANSWER = "Here are the **totals**:\n\n| team | total |\n|---|--:|\n| north | 30 [1] |\n| south | 7 [1] |"
AGENT = f"""
from wellread import Agent, Citations, Library, ScriptedModel
from wellread.agent.hooks import End
from wellread.assistant import notes, searching

retriever = Library().services.retriever

class Notes(Citations):
    async def before_agent(self, run, prompt):
        collection = retriever.look_up("money")[0]
        read = [each for each in retriever.documents(collection, searching.Filter()) if each.path.endswith(".csv")]
        text = "| team | total |\\n|---|---|\\n| north | 30 |\\n| south | 7 |"
        notes.add_citation(run, searching.number_result(run, collection, read, query={QUERY!r}, text=text), 0, 9)
        notes.UNSUPPORTED.add(run, {UNBACKED!r})
        return End(notes.add_piece(run, {ANSWER!r}, "cited"))

agent = Agent("Help.", model=ScriptedModel([]), middleware=[Notes(Library(), collection="money")], name="clerk")
"""


def citing_agent(library, folder):
    """Ingests the collection `money`, and gives the agent's file."""
    write(folder / "money" / "costs.csv", "team,amount\nnorth,12\nsouth,7\nnorth,18\n")
    library.ingest(folder / "money", collection="money")
    return write(folder / "clerk.py", AGENT)

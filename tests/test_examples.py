import subprocess
import sys

from tests.support import NOTES, PROJECT
from tests.toolkits.support import needs_sandbox

EXAMPLES = PROJECT / "examples"


@needs_sandbox
def test_fix_until_green_mends_recalls_its_recipe_and_stops_when_stuck():
    done = subprocess.run([sys.executable, EXAMPLES / "fix_until_green.py"], capture_output=True, text=True, check=True)
    first, second, third = done.stdout.splitlines()
    assert "completed in 6 turns" in first and "completed in 2 turns" in second
    assert "failed" in third and "The run is stuck" in third


def test_research_gives_a_cited_report_and_the_eval_compares_it_with_one_agent(library, cli):
    library.ingest(NOTES)
    line = ("eval", EXAMPLES / "research_cases.jsonl", "--agent")
    assert cli.json(*line, EXAMPLES / "research.py:single", "--pin")["summaries"][0]["passed"] == 3
    changes = {
        each["score"]: each for each in cli.json(*line, EXAMPLES / "research.py")["comparison"]["parts"][0]["changes"]
    }
    assert (changes["passed"]["after"], changes["turns"]["before"], changes["turns"]["after"]) == (1, 2, 6)
    assert changes["tokens"]["change"] > 0

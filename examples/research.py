"""Researchers search a collection side by side, and a writer gives one cited report. `single` does it all alone.

    wellread ingest examples/notes
    wellread run "What is the rent? Who delivers the flour?" --agent examples/research.py
    wellread eval examples/research_cases.jsonl --agent examples/research.py:single --pin
    wellread eval examples/research_cases.jsonl --agent examples/research.py

With no WELLREAD_MODEL, a script stands in for the model: it asks each question once, and quotes the best sentence.
"""

import os
import re
from typing import Any

from wellread import Agent, Library, Request, RunContext, ScriptedModel, ToolCall, Verdict, subagent

CITING = "End each finding with its place in brackets, as the search gives it, such as [lease.txt:4-8]."
CITATION = re.compile(r"\[([^\[\]]+\.\w+(?::\d+-\d+|, page \d+)?)\]")


def has_true_citations(run: RunContext[Any], answer: str) -> Verdict:
    """Each place that is cited was in a result, of a search or of a researcher."""
    read, cited = "\n".join(each.text for each in run.messages if each.role == "tool"), CITATION.findall(answer)
    if invented := [each for each in cited if each not in read]:
        return Verdict(False, f"No result names {invented[0]}. Cite only what you were given.")
    return Verdict(bool(cited) or "nothing" in answer.lower(), "Cite your sources, or say that you found nothing.")


def script(request: Request) -> list[ToolCall] | str:
    questions = [each.strip() for each in re.findall(r"[^?]+\??", request.messages[0].text) if each.strip()]
    results, delegates = (
        [each.text for each in request.messages if each.role == "tool"],
        "researcher" in request.tools[0].name,
    )
    if not results:
        return [ToolCall(request.tools[0].name, {"task" if delegates else "query": each}) for each in questions]
    return "\n".join(results if delegates else map(finding, questions, results))


def finding(question: str, hits: str) -> str:
    place, _, text = re.split(r"\n\n(?=\S+\.\w+[:,])", hits)[0].partition("\n")
    words, sentences = set(re.findall(r"\w{4,}", question.lower())), re.split(r"(?<=[a-z]\.)\s+|\n(?=[-|])", text)
    best = max(sentences, key=lambda each: sum(word[:5] in each.lower() for word in words))
    return (
        f"- {' '.join(best.split())} [{os.path.basename(place.partition(' > ')[0])}]"
        if text
        else "- Nothing was found."
    )


search = Library().as_tool()
shared = {"model": None if os.environ.get("WELLREAD_MODEL") else ScriptedModel(script), "verifier": has_true_citations}
researcher = Agent(
    f"Search the documents, and answer in a sentence or two. {CITING}", [search], name="researcher", **shared
)
agent = Agent(
    f"You are the writer. Give each question to a researcher, all in one reply. Then write one report. {CITING}",
    [subagent(researcher, "Answers one question from the documents, with citations.")],
    name="writer",
    **shared,
)
single = Agent(
    f"Search the documents for each question, all in one reply. Then write one report. {CITING}",
    [search],
    name="single",
    **shared,
)

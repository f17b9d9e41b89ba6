"""A run, as a question and its answer with the sources."""

from dataclasses import dataclass

from wellread.agent.results import Run
from wellread.results import Answer
from wellread.server import citations
from wellread.server.desk import Desk


@dataclass(frozen=True)
class Turn:
    """Only the assistant's runs have a `checked` answer. `links` has an address for each citation's number."""

    run: Run
    text: str
    checked: Answer | None
    links: dict[int, str]


def turn_of(desk: Desk, run: Run) -> Turn:
    checked = run.output if isinstance(run.output, Answer) else None
    links = {each["n"]: each["url"].removeprefix(desk.address) for each in citations.with_links(desk, run)}
    return Turn(run, run.answer or (checked.answer if checked else ""), checked, links)

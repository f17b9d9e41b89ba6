"""A run as the chat and the run's own page show it."""

from dataclasses import dataclass

from wellread.agent.results import Run
from wellread.results import Answer
from wellread.server import citations
from wellread.server.user_services import UserServices


@dataclass(frozen=True)
class TurnView:
    """Only an agent that cites has a `checked` answer. `links` has an address for each citation's number."""

    run: Run
    text: str
    checked: Answer | None
    links: dict[int, str]


def turn_of(services: UserServices, run: Run) -> TurnView:
    checked = run.output if isinstance(run.output, Answer) else None
    links = {each["n"]: each["url"].removeprefix(services.address) for each in citations.with_links(services, run)}
    return TurnView(run, run.answer or (checked.answer if checked else ""), checked, links)

"""A run as the chat and the run's own page show it."""

from dataclasses import dataclass

from wellread.agent.results import Run
from wellread.results import Answer
from wellread.server import citations
from wellread.server.user_services import UserServices
from wellread.server.user_threads import answer_as_markdown, exported

MARKDOWN_ENDINGS = (".md", ".markdown", ".mdx", ".ipynb")


@dataclass(frozen=True)
class TurnView:
    """Only an agent that cites has a `checked` answer. `links` has an address for each citation's number,
    and `nearest` one for each of the nearest passages.
    """

    run: Run
    text: str
    checked: Answer | None
    links: dict[int, str]
    nearest: list[str]

    @property
    def as_markdown(self) -> str:
        return answer_as_markdown(exported(self.run))

    @property
    def in_markdown(self) -> set[int]:
        """The citations of files in which a * is markup."""
        cited = self.checked.citations if self.checked else ()
        return {each.n for each in cited if (each.path or "").lower().endswith(MARKDOWN_ENDINGS) and not each.query}


def turn_of(services: UserServices, run: Run) -> TurnView:
    checked = run.output if isinstance(run.output, Answer) else None
    links = {each["n"]: each["url"].removeprefix(services.address) for each in citations.with_links(services, run)}
    nearest = [
        citations.link_to(services, run.id, -n).removeprefix(services.address)
        for n, _ in enumerate(checked.nearest if checked else (), 1)
    ]
    return TurnView(run, run.answer or (checked.answer if checked else ""), checked, links, nearest)


def activity_of(services: UserServices, turn: TurnView) -> str:
    """What a run that is under way is doing, by the last step of its log that tells."""
    for step in reversed(services.runs.timeline(turn.run.id)):
        match step.kind:
            case "called":
                return f"Using the tool {step.text.partition('(')[0]}"
            case "blocked":
                return "The answer was turned down, and the model is trying again"
            case "replied":
                return "Checking the answer"
            case "prepared" | "returned":
                return "Writing the answer" if turn.text else "The model is reading what was found"
    return "Searching the documents" if turn.checked else "Waiting for the model"

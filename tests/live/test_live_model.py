"""The assistant and the harness, on a small real model."""

from pydantic import BaseModel

from tests.support import NOTES
from wellread import Agent, tool


def test_an_answer_is_written_checked_and_cited(library):
    library.ingest(NOTES)
    pieces = []
    answer = library.ask("How much notice is needed to end the lease early?", on_text=pieces.append)
    assert answer.method == "checked" and "six months" in answer.answer.lower() and "[1]" in answer.answer
    assert answer.citations[0].path.endswith("lease.txt") and "six months" in answer.citations[0].quote
    assert "".join(pieces) == answer.answer and answer.usage.output_tokens > 0


def test_a_tool_loop_waits_for_approval_and_goes_on():
    booked = []

    @tool(effects="none")
    def find_free_room() -> str:
        """Find the number of a free meeting room."""
        return "Room 417 is free."

    @tool(approval=True)
    def book_room(number: int) -> str:
        """Book a meeting room by its number."""
        booked.append(number)
        return f"Room {number} is booked."

    agent = Agent("Find a free room, then book it.", [find_free_room, book_room])
    run = agent.run("I need a meeting room.")
    assert run.status == "waiting" and run.waiting[0].arguments == {"number": 417} and booked == []
    agent.runs.approve(run.id)
    run = agent.resume(run.id)
    assert run.status == "completed" and "417" in run.answer and booked == [417]


def test_output_is_typed():
    class Place(BaseModel):
        city: str
        country: str

    run = Agent(output=Place).run("Where is the Eiffel Tower?")
    assert run.output == Place(city="Paris", country="France")

"""A run's `Answer` from its log alone, for a reader that does not have its agent."""

from dataclasses import replace

from wellread.agent.results import Run
from wellread.agent.state import State
from wellread.assistant.notes import PIECES, answer_of


def has_answer(state: State) -> bool:
    """Whether it is a run of the assistant, or of another agent that cites."""
    return bool(state.start.envelope["built_in"] or state.notes.get(PIECES.name))


def with_answer(run: Run, state: State) -> Run:
    return replace(run, output=answer_of(run, state.notes)) if has_answer(state) else run

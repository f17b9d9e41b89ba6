"""Creating, renaming and deleting collections, as one caller."""

from wellread.errors import UsageError
from wellread.server.state import AppState
from wellread.settings import collection_name


def check_name(app_state: AppState, name: str) -> str:
    """For a collection that is about to be made or renamed. Collections and agents share one list of model ids."""
    name = collection_name("The collection's name", name)
    if taken := next((each for each in app_state.agents if each.casefold() == name.casefold()), None):
        raise UsageError(f"This server has a model named {taken}, so a collection cannot be. Choose another name.")
    return name

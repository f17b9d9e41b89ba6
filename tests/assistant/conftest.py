from contextlib import ExitStack

import pytest

from tests.support import NOTES
from wellread import Library, ScriptedModel


@pytest.fixture
def assistant(home, library):
    """Makes a Library of the example notes whose model follows a script."""
    library.ingest(NOTES)
    with ExitStack() as stack:

        def make(script, **options):
            model = script if hasattr(script, "reply") else ScriptedModel(script, **options)
            return stack.enter_context(Library(home, model=model)), model

        yield make

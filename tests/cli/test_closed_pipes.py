import os

import pytest

from tests.support import posix_only


@posix_only
@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["search", "lease", "--mode", "bm25"], 0),
        (["status", "--json"], 0),
        (["--help"], 0),
        (["search", "--json"], 2),
    ],
)
def test_a_reader_that_has_gone_is_no_failure(cli, library, words, status):
    library.add_text("The lease ends in May.")
    reading, writing = os.pipe()
    os.close(reading)
    process = cli.start(*words, stdout=writing, stderr=writing if status else -1)
    os.close(writing)
    assert (process.communicate()[1] or "", process.returncode) == ("", status)

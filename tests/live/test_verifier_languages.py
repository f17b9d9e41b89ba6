"""The verifier outside English. It is here because its entailment model takes minutes to download and convert."""

import pytest

from tests.assistant.verifier.test_verdicts import LEASE, verdicts
from wellread.assistant.verifier.verdicts import SourceText

POLISH = SourceText(
    1, "Czynsz wynosi 1850 złotych miesięcznie i jest płatny z góry. W lokalu nie wolno trzymać zwierząt."
)


@pytest.mark.parametrize(
    ("evidence", "question", "true", "false"),
    [
        (POLISH, "Czy mogę mieć w domu psa?", "Zwierzęta są w lokalu zabronione.", "W lokalu wolno trzymać zwierzęta."),
        (POLISH, "What does the lease say?", "The rent is paid in advance.", "The flat comes with a large garden."),
        (LEASE, "Kto zajmuje się naprawą dachu?", "Dach utrzymuje właściciel.", "Najemca może korzystać z basenu."),
        (
            SourceText(1, "会议有3万人参加。入场是免费的。"),
            "有多少人参加？",
            "有30,000人参加会议。",
            "有5万人参加会议。",
        ),
    ],
)
def test_other_languages(evidence, question, true, false):
    assert [verdicts(each, [evidence], question) for each in (true, false)] == [["supported"], ["unsupported"]]

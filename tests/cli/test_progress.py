from wellread.cli import terminal
from wellread.results import Progress


def test_the_time_left_is_not_guessed_while_one_long_file_is_read(monkeypatch):
    meter, now = terminal._ProgressMeter("files"), Progress(done=2, total=3, fraction=0.02)
    meter.describe(Progress(done=1, total=3, fraction=0.01))
    assert meter.describe(now).endswith("left")
    monkeypatch.setattr(terminal, "STALLED_SECONDS", -1)
    assert meter.describe(now) == "2/3 files"

import httpx2
import pytest

from wellread.admin.health import HealthChecks
from wellread.temporal.worker import serving_probes


def test_a_probe_that_fails_is_logged_and_the_next_is_answered(library, monkeypatch, caplog, capfd):
    health = HealthChecks(library.services.ingester, None)
    monkeypatch.setattr(health, "counters", lambda: 1 / 0)
    with serving_probes(health, "127.0.0.1", 0) as address, httpx2.Client(base_url=address, trust_env=False) as http:
        with pytest.raises(httpx2.RemoteProtocolError):
            http.get("/metrics")
        assert http.get("/readyz").json() == {"status": "ok", "checks": {"record": "ok"}}
    assert [each.exc_info[0] for each in caplog.records if "not answered" in each.message] == [ZeroDivisionError]
    assert "Traceback" not in capfd.readouterr().err

"""Run a command while PostgreSQL and Temporal listen on loopback, and stop them afterwards.

The command finds them in TEST_POSTGRES_URL and TEST_TEMPORAL_ADDRESS. One that is not installed comes from
conda-forge, through micromamba.
"""

import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import platformdirs
import psycopg

PACKAGES = {"initdb": "postgresql", "temporal": "temporalio-cli"}
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
NOT_ROOT: dict[str, Any] = {"user": 65534, "group": 65534, "extra_groups": []} if IS_ROOT else {}  # PostgreSQL insists
START_SECONDS = 90


def program(name: str) -> Path:
    # Root's cache is closed to the user that runs PostgreSQL.
    cache = Path("/var/cache/wellread") if IS_ROOT else platformdirs.user_cache_path("wellread", appauthor=False)
    folder = cache / "servers" / PACKAGES[name]
    places = [os.environ.get("PATH", ""), *sorted(glob.glob("/usr/lib/postgresql/*/bin"))[::-1], str(folder / "bin")]
    if found := shutil.which(name, path=os.pathsep.join(places)):
        return Path(found).resolve()
    if not shutil.which("micromamba"):
        sys.exit(f"{name} is not installed. Install it, or install micromamba, which then fetches {PACKAGES[name]}.")
    print(f"Installing {PACKAGES[name]} into {folder}.", file=sys.stderr, flush=True)
    line = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder), "-c", "conda-forge", PACKAGES[name]]
    subprocess.run(line, check=True, stdout=sys.stderr)
    return folder / "bin" / name


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class _Server:
    """It keeps its data and its port through `stop` and `start`."""

    stop_signal = signal.SIGINT

    def __init__(self) -> None:
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="wellread-server-")), free_port()
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        raise NotImplementedError

    def _launch(self, line: list[object], answers: Callable[[], bool], **options: Any) -> None:
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(list(map(str, line)), stdout=log, stderr=log, cwd=self.folder, **options)
        deadline = time.monotonic() + START_SECONDS
        while not answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{line[0]} did not start:\n{(self.folder / 'log').read_text()[-2000:]}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals | None = None) -> None:
        if self.process:
            self.process.send_signal(how or self.stop_signal)
            self.process.wait()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class PostgresServer(_Server):
    def __init__(self, *, is_durable: bool = False) -> None:
        super().__init__()
        self._is_durable, self._password = is_durable, secrets.token_hex(12)
        self.url = f"postgresql://wellread:{self._password}@127.0.0.1:{self.port}/postgres"

    def start(self) -> None:
        initdb, data = program("initdb"), self.folder / "data"
        if not data.exists():
            if IS_ROOT:
                os.chown(self.folder, NOT_ROOT["user"], NOT_ROOT["group"])
            (self.folder / "password").write_text(self._password)
            line = [initdb, data, "-U", "wellread", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "scram-sha-256"]
            subprocess.run([*line, "--pwfile=password"], check=True, capture_output=True, cwd=self.folder, **NOT_ROOT)
        options = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "max_connections": 300}
        options |= {"port": self.port, "fsync": self._is_durable}
        flags = [f"--{name}={value}" for name, value in options.items()]
        self._launch([initdb.with_name("postgres"), "-D", data, *flags], self._answers, **NOT_ROOT)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True


class TemporalServer(_Server):
    stop_signal = signal.SIGKILL

    def __init__(self, *, is_durable: bool = False) -> None:
        super().__init__()
        self._is_durable, self.address = is_durable, f"127.0.0.1:{self.port}"
        self._variables = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def start(self) -> None:
        line: list[object] = [program("temporal"), "server", "start-dev", "--ip", "127.0.0.1", "--port", self.port]
        line += ["--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=wal"] if self._is_durable else []
        self._launch([*line, "--headless", "--log-level", "error"], self._answers, env=self._variables)

    def _answers(self) -> bool:
        line = [str(program("temporal")), "workflow", "count", "--address", self.address]
        return subprocess.run(line, capture_output=True, env=self._variables).returncode == 0


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the servers are stopped then too
    with PostgresServer() as postgres, TemporalServer() as temporal:
        places = {"TEST_POSTGRES_URL": postgres.url, "TEST_TEMPORAL_ADDRESS": temporal.address}
        return subprocess.run(sys.argv[1:], env=os.environ | places).returncode


if __name__ == "__main__":
    sys.exit(main())

"""Runs one query on SQLite in memory, as a process of its own, which asks its parent for each table that it meets.

SQLite's limit on memory holds for a whole process, and one of its steps cannot be interrupted, hence the process.
It imports only the standard library, so that it starts quickly.
"""

import faulthandler
import marshal
import re
import sqlite3
import sys
from decimal import Decimal
from functools import partial
from typing import IO, Any

MOST_ROWS = 1000  # that are returned
MOST_COUNTED = 2_000_000
MOST_CHARACTERS = 1_000_000  # of a value, and of all rows that are returned
_QUOTED = re.compile(r"""('(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z))""", re.S)
_COMPARED_PART = re.compile(r"(?i)strftime\( *'%[YmdwHW]' *,[\w.` ]+\)(?= *(?:[=<>!]|in\b|between\b))")
_DIVISION = re.compile(r"/(?!\s*(\d+)\s*\)?\s*\*\s*\1\b)")  # but for `year / 10 * 10`, which means to round down


def send(pipe: IO[bytes], message: Any) -> None:
    data = marshal.dumps(message)
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    return marshal.loads(pipe.read(int.from_bytes(pipe.read(8))))


def without_traps(sql: str) -> str:
    """Left alone, SQLite takes a misspelt "name" for text, gives 0 for 1/2, and finds no year equal to 2026."""
    pieces = _QUOTED.split(sql)
    for at, piece in enumerate(pieces):
        if at % 2 == 0:
            is_quarter = "'%m'" in sql and re.search(r"\)\s*/\s*3\b", piece)
            pieces[at] = piece if is_quarter else _DIVISION.sub("*1.0/", piece)
        elif piece[0] == '"':
            pieces[at] = "`" + piece[1:-1].replace('""', '"').replace("`", "``") + "`"
    return _COMPARED_PART.sub(r"CAST(\g<0> AS INTEGER)", "".join(pieces))


class DecimalSum:
    """Stands in for sum, total and avg, whose binary fractions drift, and which take any text for 0."""

    def __init__(self, function: str, complaints: list[str]) -> None:
        self._function, self._complaints = function, complaints
        self._sum, self._count = Decimal(0), 0

    def step(self, value: Any, sign: int = 1) -> None:
        if value is None:
            return
        if isinstance(value, str | bytes) and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", str(value)):
            self._complaints.append(f"{self._function}() was given text, such as {value[:40]!r}. Use a number column.")
            raise TypeError(value)
        self._sum += sign * Decimal(f"{value:.15g}" if isinstance(value, float) else value)
        self._count += sign

    def inverse(self, value: Any) -> None:
        self.step(value, -1)

    def value(self) -> float | None:
        if not self._count:
            return 0 if self._function == "total" else None
        result = self._sum / self._count if self._function == "avg" else self._sum
        return int(result) if abs(result) < 2**63 and result == int(result) else float(result)

    finalize = value


class QueryProcess:
    def __init__(self, sql: str, seconds: float, megabytes: int) -> None:
        self._sql, self._seconds, self._megabytes = without_traps(sql), seconds, megabytes
        self._read: set[tuple[str, str]] = set()
        self._complaints: list[str] = []
        self._connection = connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.executescript(f"PRAGMA temp_store = MEMORY; PRAGMA hard_heap_limit = {megabytes * 10**6}")
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.create_collation("ANYCASE", lambda a, b: (a.lower() > b.lower()) - (a.lower() < b.lower()))
        for name in ("sum", "total", "avg"):
            connection.create_window_function(name, 1, partial(DecimalSum, name, self._complaints))
        for name, part in {"year": slice(4), "month": slice(5, 7), "day": slice(8, 10)}.items():
            connection.create_function(name, 1, lambda date, part=part: date and int(date[part]))
        if not sql.isascii():  # SQLite knows the case of English letters only
            like = partial(sqlite3.connect(":memory:").execute, "SELECT ? LIKE ?")
            connection.create_function(
                "like", 2, lambda wanted, text: like([_lower(text), _lower(wanted)]).fetchone()[0]
            )
            connection.create_function("lower", 1, _lower)
            connection.create_function("upper", 1, lambda text: text.upper() if isinstance(text, str) else text)

    def answer(self) -> dict[str, Any]:
        try:
            while True:
                try:
                    return self._run()
                except sqlite3.OperationalError as error:
                    if not (missing := re.fullmatch(r"no such table: (?:main\.)?(.+)", str(error), re.S)):
                        raise
                send(sys.stdout.buffer, {"needs": missing[1]})
                self._load(missing[1], receive(sys.stdin.buffer))
        except MemoryError:
            return {"error": f"The query needs more than {self._megabytes} MB. Filter its rows, or join them by a key."}
        except sqlite3.Error as error:
            return {"error": self._complaints[0] if self._complaints else f"{str(error).rstrip('.')}."}

    def _load(self, name: str, columns: list[tuple[str, str, list[Any]]]) -> None:
        declared = []
        for column, kind, values in columns:
            is_english = kind != "text" or all(each.isascii() for each in values if each)
            text = f"TEXT COLLATE {'NOCASE' if is_english else 'ANYCASE'}"
            declared.append(f"`{column}` {'NUMERIC' if kind == 'number' else text}")
        self._connection.set_authorizer(None)
        self._connection.executescript(f"BEGIN; CREATE TABLE `{name}` ({', '.join(declared)})")
        rows = zip(*(values for *_, values in columns), strict=True)
        self._connection.executemany(f"INSERT INTO `{name}` VALUES ({', '.join('?' * len(columns))})", rows)
        self._connection.commit()

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and not str(first).lower().startswith(("sqlite_", "pragma_")):
            self._read.add((str(first).lower(), second or ""))
            return sqlite3.SQLITE_OK
        is_function = action == sqlite3.SQLITE_FUNCTION and second not in ("load_extension", "fts3_tokenizer")
        if is_function or action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE):
            return sqlite3.SQLITE_OK
        self._complaints.append("Only a SELECT from the documents' tables is allowed.")
        return sqlite3.SQLITE_DENY

    def _run(self) -> dict[str, Any]:
        self._connection.set_authorizer(self._authorize)
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_CHARACTERS)
        faulthandler.dump_traceback_later(self._seconds, exit=True)  # which needs neither Python nor the parent
        try:
            cursor = self._connection.execute(self._sql)
            rows, size, count = list[Any](), 0, 0
            for count, row in enumerate(cursor, 1):
                if count > MOST_COUNTED:
                    return {"error": f"The query gives more than {MOST_COUNTED:,} rows. Filter or group them."}
                if count <= MOST_ROWS and size < MOST_CHARACTERS:
                    rows.append(row)
                    size += len(str(row))
        finally:
            faulthandler.cancel_dump_traceback_later()
        names = [each[0].replace("*1.0/", "/").replace("`", "") for each in cursor.description or ()]
        return {"columns": names, "rows": rows, "count": count, "read": self._read}


def _lower(text: Any) -> Any:
    return text.lower() if isinstance(text, str) else text


if __name__ == "__main__":
    send(sys.stdout.buffer, QueryProcess(*receive(sys.stdin.buffer)).answer())

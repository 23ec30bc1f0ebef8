"""What the benchmarks measure with: a clock, and the processes that they have started."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from adbc_driver_flightsql import dbapi

MIB = 1 << 20


def value(connection: dbapi.Connection, sql: str) -> object:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()[0][0]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def children() -> Iterator[tuple[str, Path]]:
    """The role and the /proc folder of each process that this one started."""
    for pid in Path("/proc/thread-self/children").read_text().split():
        folder = Path("/proc") / pid
        yield (folder / "cmdline").read_text().split("\0")[1], folder


def mebibytes(process: Path, field: str) -> int:
    lines = (process / "status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 // MIB

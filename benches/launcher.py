"""Starts a scheduler, a planner and executors as separate processes."""

import os
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from adbc_driver_flightsql import DatabaseOptions, dbapi

DEFAULT_BINARY = Path(__file__).parent.parent / "target" / "release" / "ebbtide"
PATIENCE_SECONDS = 60.0
POLL_SECONDS = 0.01

T = TypeVar("T")


class StartError(Exception):
    """A process did not come up."""


class Role(NamedTuple):
    child: subprocess.Popen[str]
    address: str
    http: str | None


def connect(url: str, timeout_seconds: float = 3600) -> dbapi.Connection:
    """Connects through ADBC, with a bound on every call."""
    timeouts = (DatabaseOptions.TIMEOUT_QUERY, DatabaseOptions.TIMEOUT_FETCH)
    options = {option.value: str(timeout_seconds) for option in timeouts}
    return dbapi.connect(url, db_kwargs=options, autocommit=True)


def wait_for(probe: Callable[[], T | None], what: str) -> T:
    """Calls `probe` until it gives something true, for a minute at most."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS:.0f} s for {what}")
        time.sleep(POLL_SECONDS)
    return found


def environment() -> dict[str, str]:
    """This process's environment, without variables that would act as a child's flags."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("EBBTIDE_") or name == "EBBTIDE_LOG"
    }


@contextmanager
def cluster(
    binary: Path,
    data: Path | str,
    executors: int,
    planner_args: Sequence[str] = (),
    logs: Path | None = None,
    executor_args: Sequence[str] = (),
) -> Iterator[str]:
    """Yields the planner's URL once all executors, of one core each, are alive."""
    with ExitStack() as stack:
        folder = logs or Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(role: str, args: Sequence[str], suffix: str = "") -> str:
            log = folder / f"{role}{suffix}.log"
            return stack.enter_context(started(binary, role, args, log)).address

        scheduler = ["--scheduler", start("scheduler", [])]
        places = ["--data", str(data)]
        if "--warehouse" not in planner_args:
            places += ["--warehouse", stack.enter_context(tempfile.TemporaryDirectory())]
        url = "grpc://" + start("planner", [*scheduler, *places, *planner_args])
        for number in range(1, executors + 1):
            start("executor", [*scheduler, "--cores", "1", *executor_args], f"-{number}")
        with connect(url, PATIENCE_SECONDS) as connection:
            wait_for(lambda: _count_alive(connection) == executors, f"{executors} live executors")
        yield url


def _count_alive(connection: dbapi.Connection) -> int:
    with connection.cursor() as cursor:
        cursor.execute("select id from system.executors where state = 'alive'")
        return len(cursor.fetchall())


@contextmanager
def started(binary: Path, role: str, args: Sequence[str], log: Path) -> Iterator[Role]:
    """Yields a role that is listening, which exits with this process however that ends."""
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            [binary.absolute(), role, "--listen", "127.0.0.1:0", "--exit-with-stdin", *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=environment(),
            start_new_session=True,
            text=True,
        ) as child,
    ):
        try:
            assert child.stdout is not None
            ready, _, _ = select.select([child.stdout], [], [], PATIENCE_SECONDS)
            line = child.stdout.readline() if ready else ""
            if not line.startswith("listening on "):
                said = log.read_text(errors="replace").strip().removeprefix("error: ")
                raise StartError(f"the {role} did not start: {said or 'it gave no reason'}")
            http = child.stdout.readline().split()[-1] if "--http" in args else None
            yield Role(child, line.split()[-1], http)
        finally:
            child.kill()

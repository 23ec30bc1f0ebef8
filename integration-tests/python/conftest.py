"""One cluster for the whole suite, over TPC-H data that is split into several tasks a stage."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from adbc_driver_flightsql.dbapi import Cursor

import engines
import launcher
import stores
from engines import Engine
from support import EXECUTORS, SCALE, SMALL_TASKS, TIMEOUT_SECONDS, unique_name


@pytest.fixture(scope="session")
def binary() -> Path:
    path = Path(os.environ.get("EBBTIDE_BINARY", ""))
    if not path.is_file():
        pytest.exit("set EBBTIDE_BINARY to the path of the ebbtide binary", returncode=2)
    return path.absolute()


@pytest.fixture(scope="session")
def data(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("tpch")
    subprocess.run(
        [binary, "generate", "--tpch", str(SCALE), "--data", folder],
        env=launcher.environment(),
        check=True,
        timeout=TIMEOUT_SECONDS,
    )
    return folder


@pytest.fixture(scope="session")
def url(binary: Path, data: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    logs = tmp_path_factory.mktemp("logs")
    with launcher.cluster(binary, data, EXECUTORS, SMALL_TASKS, logs) as planner:
        yield planner


@pytest.fixture
def cursor(url: str) -> Iterator[Cursor]:
    with launcher.connect(url, TIMEOUT_SECONDS) as connection, connection.cursor() as opened:
        yield opened


@pytest.fixture
def scratch(cursor: Cursor) -> Iterator[str]:
    """The name of a schema for this test's tables."""
    name = unique_name()
    cursor.execute(f"create schema {name}")
    yield name
    cursor.execute(f"drop schema {name} cascade")


@pytest.fixture(params=stores.SERVE)
def bucket(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[stores.Bucket]:
    """A new bucket in each store. Roles that start during the test reach it through its proxy."""
    with stores.new_bucket(request.param) as new:
        for name, value in new.server.environment(new.proxy.port).items():
            monkeypatch.setenv(name, value)
        yield new


@pytest.fixture(scope="session")
def duckdb(data: Path) -> Iterator[Engine]:
    with engines.open_duckdb(data, threads=1) as engine:
        yield engine

"""What the tests share besides fixtures."""

import uuid
from typing import Any

import pyarrow as pa
from adbc_driver_flightsql.dbapi import Cursor

import launcher

SCALE = 0.02
EXECUTORS = 2
TIMEOUT_SECONDS = 180
SMALL_TASKS = ["--split-bytes", "32KiB", "--small-query-bytes", "0"]
ENDLESS = "select count(*) as {} from generate_series(1, 1000000000000) t(v) where v % 7 = 1"


def fetch(cursor: Cursor, sql: str, *parameters: object) -> pa.Table:
    cursor.execute(sql, parameters or None)
    return cursor.fetch_arrow_table()


def rows(cursor: Cursor, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
    cursor.execute(sql, parameters or None)
    return cursor.fetchall()


def unique_name() -> str:
    """An alias by which to find a query in `system.queries`."""
    return f"tag_{uuid.uuid4().hex}"


def wait_for_state(cursor: Cursor, name: str, state: str) -> dict[str, Any]:
    """The row in `system.queries` of the query that mentions `name`, once it is in `state`."""

    def probe() -> dict[str, Any] | None:
        # Filtered here, or this query would mention the name too.
        queries = fetch(cursor, "select * from system.queries").to_pylist()
        return next((row for row in queries if name in row["sql"] and row["state"] == state), None)

    return launcher.wait_for(probe, f"the query to be {state}")

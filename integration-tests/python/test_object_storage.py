"""Tables and the spool in each cloud's store, reached through a proxy that misbehaves."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql.dbapi import Cursor, Error

import launcher
import workload
from answers import Answer as Expected
from engines import Engine
from proxy import Answer, Fault, Request
from stores import Bucket
from support import SMALL_TASKS, TIMEOUT_SECONDS, fetch, rows, unique_name

ROWS = 100_000
SUM = "select count(*), sum(n) from {}"
RIGHT = [(ROWS, sum(range(ROWS)))]


@pytest.fixture
def cursor(binary: Path, bucket: Bucket, tmp_path: Path) -> Iterator[Cursor]:
    flags = [*SMALL_TASKS, "--allow", f"{bucket.url}/open"]
    with (
        launcher.cluster(binary, f"{bucket.url}/data", 2, flags, tmp_path) as url,
        launcher.connect(url, TIMEOUT_SECONDS) as connection,
        connection.cursor() as opened,
    ):
        yield opened


def parquet(first: int = 0) -> bytes:
    """Has the same size whatever `first` is."""
    sink, numbers = pa.BufferOutputStream(), range(first, first + ROWS)
    table = pa.table({"n": numbers, "m": numbers})
    pq.write_table(table, sink, ROWS // 10, compression="none", use_dictionary=False)
    return bytes(sink.getvalue())


def test_tpch_is_right_with_a_spool_there_and_an_executor_killed(
    binary: Path, bucket: Bucket, data: Path, duckdb: Engine, tmp_path: Path
) -> None:
    bucket.upload(data, "data")
    with ExitStack() as stack:

        def start(owner: ExitStack, role: str, *flags: str) -> str:
            log = tmp_path / f"{unique_name()}.log"
            return owner.enter_context(launcher.started(binary, role, flags, log)).address

        scheduler = ["--scheduler", start(stack, "scheduler", "--checkpoint-after", "0s")]
        places = ["--data", f"{bucket.url}/data", "--warehouse", f"{bucket.url}/house"]
        url = "grpc://" + start(stack, "planner", *scheduler, *places, *SMALL_TASKS)
        doomed, once = stack.enter_context(ExitStack()), threading.Lock()
        for owner in (doomed, stack):
            start(owner, "executor", *scheduler, "--cores", "1", "--spool", f"{bucket.url}/spool")

        def kill_at_a_read_after_a_checkpoint(request: Request) -> None:
            is_spooled = any(
                "spool" in it.path for it in bucket.proxy.requests if it.method == "PUT"
            )
            if request.range and is_spooled and once.acquire(blocking=False):
                doomed.close()

        bucket.proxy.decide = kill_at_a_read_after_a_checkpoint
        connection = stack.enter_context(launcher.connect(url, TIMEOUT_SECONDS))
        cursor = stack.enter_context(connection.cursor())
        for name, sql in workload.load(scale=1).items():
            assert Expected(duckdb, sql).mismatch(fetch(cursor, sql)) is None, name
        assert rows(cursor, "select count(*) from system.executors where reason = 'lost'") == [(1,)]
        launcher.wait_for(lambda: not bucket.keys("spool"), "the spool to be emptied")


@pytest.mark.parametrize("fault", Fault)
def test_a_passing_fault_is_retried(cursor: Cursor, bucket: Bucket, fault: Fault) -> None:
    sink, table = pa.BufferOutputStream(), pa.table({"n": range(ROWS)})
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table, 10_000)
    bucket.put("data/a/k=1/part.parquet", parquet())
    bucket.put("data/b.csv", "\n".join(["n", *map(str, range(ROWS))]).encode())
    bucket.put("open/c.arrow", bytes(sink.getvalue()))
    turns: dict[tuple[str, str], Iterator[Fault | None]] = {}

    def every_other(request: Request) -> Fault | None:
        # A download that is resumed has the same end.
        key = (request.path, (request.range or "").partition("-")[2])
        return next(turns.setdefault(key, itertools.cycle([fault, None])))

    bucket.proxy.decide = every_other
    for source in ["a", "b", f"'{bucket.url}/open/c.arrow'", f"'{bucket.url}/open/*.arrow'"]:
        assert rows(cursor, SUM.format(source)) == RIGHT


def test_a_task_that_gives_up_on_a_read_runs_again(cursor: Cursor, bucket: Bucket) -> None:
    bucket.put("data/t.parquet", parquet())
    assert rows(cursor, SUM.format("t")) == RIGHT
    refusals = iter([Answer(400, b"<Error><Code>RequestTimeout</Code></Error>")])
    bucket.proxy.decide = lambda request: next(refusals, None) if request.range else None
    assert rows(cursor, SUM.format("t")) == RIGHT
    bucket.proxy.decide = lambda request: Answer(400, b"") if request.range else None
    with pytest.raises(Error, match=r"cannot read \w+://.*t\.parquet"):
        rows(cursor, SUM.format("t"))


def test_a_replaced_file_is_never_mixed_with_the_old(cursor: Cursor, bucket: Bucket) -> None:
    bucket.put("data/t.parquet", parquet())
    assert rows(cursor, SUM.format("t")) == RIGHT
    reads, once, replacement = itertools.count(), threading.Lock(), [parquet(first=1)]

    def replace_during_the_scan(request: Request) -> Fault | None:
        if request.range and next(reads) == 0:
            return Fault.CUT_BODY
        with once:
            if request.range and replacement:
                bucket.put("data/t.parquet", replacement.pop())
        return None

    bucket.proxy.decide = replace_during_the_scan
    with pytest.raises(Error, match=r"t\.parquet changed while the query ran"):
        rows(cursor, SUM.format("t"))
    bucket.proxy.decide = lambda _: None
    assert rows(cursor, "select min(n) from t") == [(1,)]


def test_a_query_asks_for_little(cursor: Cursor, bucket: Bucket) -> None:
    for year in range(3):
        bucket.put(f"data/t/year={year}/part.parquet", parquet())
    sql = "select sum(n + m) from t where year = 1"
    rows(cursor, sql)
    bucket.proxy.requests.clear()
    rows(cursor, sql)
    reads = [it for it in bucket.proxy.requests if not it.is_listing]
    assert {"year%3D1" in it.path or "year=1" in it.path for it in reads} == {True}
    # One for each row group, and a footer for an executor that had no task before.
    assert len(reads) <= 11
    assert len(bucket.proxy.requests) - len(reads) <= 2


def test_sql_names_no_other_bucket_or_endpoint(cursor: Cursor, bucket: Bucket) -> None:
    bucket.put("closed/t.csv", b"n\n1\n")
    bucket.proxy.requests.clear()
    for path in [
        f"{bucket.url}/closed/t.csv",
        f"{bucket.url}/open/../closed/t.csv",
        f"{bucket.url}/open/%2e%2e/closed/t.csv",
        f"{bucket.url}/opened/t.csv",
        f"{bucket.url}-other/open/t.csv",
        f"http://127.0.0.1:{bucket.proxy.port}/{bucket.name}/open/t.csv",
    ]:
        with pytest.raises(Error, match="outside the places"):
            rows(cursor, f"select * from '{path}'")
    with pytest.raises(Error, match="never from SQL"):
        rows(
            cursor,
            f"create external table t stored as csv location '{bucket.url}/open' "
            f"options ('aws.endpoint' 'http://127.0.0.1:{bucket.proxy.port}')",
        )
    assert all("prefix=data" in it.path for it in bucket.proxy.requests)


def test_a_path_that_only_looks_like_a_login_is_read(cursor: Cursor, bucket: Bucket) -> None:
    bucket.put("data/t.parquet", parquet())
    bucket.put("data/10:00/ann@example.org/t.parquet", parquet())
    by_path = rows(cursor, SUM.format(f"'{bucket.url}/data/10:00/ann@example.org/*.parquet'"))
    assert by_path == rows(cursor, SUM.format("t"))


def test_no_key_is_ever_shown(cursor: Cursor, bucket: Bucket, tmp_path: Path) -> None:
    bucket.put("data/t.parquet", parquet())
    key_id, secret = bucket.server.key_id, bucket.server.secret
    shown = [str(rows(cursor, "explain analyze select sum(n) from t"))]
    quoting = f"<Error><Code>InvalidAccessKeyId</Code><Message>{key_id}</Message></Error>"
    bucket.proxy.decide = lambda request: Answer(403, quoting.encode()) if request.range else None
    for sql, cause in [
        (SUM.format("t"), "403 Forbidden: InvalidAccessKeyId"),
        (
            f"select * from '{bucket.scheme}://{key_id}:{secret}@{bucket.name}/data/t.parquet'",
            "a password",
        ),
        *(
            (f"select * from '{bucket.scheme}://{login}@{bucket.name}/data'", "a password")
            for login in (f"a/{key_id}:{secret}", f"A+/{key_id}:{secret}", f"{key_id}:1/{secret}")
        ),
        (f"select * from '{bucket.url}/data/t.parquet?sig={secret}'", "a password"),
        (
            f"create external table e stored as csv location '{bucket.url}/open' "
            f"options ('aws.access_key_id' '{key_id}', 'aws.secret_access_key' '{secret}')",
            "never from SQL",
        ),
    ]:
        with pytest.raises(Error, match=cause) as refusal:
            rows(cursor, sql)
        shown.append(str(refusal.value))
    # A syntax error quotes its line, to the one who wrote it and to nobody else.
    for sql in [
        f"create external table e stored as csv location 'x' options (\n'secret' = '{secret}')",
        f"/* a tool */ set s3_secret_access_key = '{secret}'",
        f"create or replace secret (type s3, key_id '{key_id}', secret '{secret}')",
        f"copy t to 'x' credentials = (aws_key_id = '{key_id}' aws_secret_key = '{secret}')",
    ]:
        with pytest.raises(Error):
            rows(cursor, sql)
    tables = "select table_name from information_schema.tables where table_schema = 'system'"
    shown += [str(rows(cursor, f"select * from system.{name}")) for (name,) in rows(cursor, tables)]
    shown += [log.read_text() for log in tmp_path.glob("*.log")]
    assert [text for text in shown if key_id in text or secret in text] == []

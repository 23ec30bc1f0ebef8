"""Ingest and executemany through ADBC, a warehouse in a bucket, and folders that are not shared."""

import datetime
import decimal
import itertools
import random
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql.dbapi import Cursor
from adbc_driver_manager import Error

import launcher
import proxy
from stores import Bucket
from support import SMALL_TASKS, TIMEOUT_SECONDS, fetch, rows, unique_name

ORDERS = "select o_orderkey as k, o_orderstatus as status from orders"


@contextmanager
def served(
    binary: Path, data: Path, logs: Path, planner: Sequence[str], executor: Sequence[str] = ()
) -> Iterator[Cursor]:
    with (
        launcher.cluster(binary, data, 2, [*SMALL_TASKS, *planner], logs, executor) as url,
        launcher.connect(url, TIMEOUT_SECONDS) as connection,
        connection.cursor() as cursor,
    ):
        yield cursor


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("writes")


@pytest.fixture(scope="module")
def writer(binary: Path, data: Path, folder: Path) -> Iterator[Cursor]:
    (folder / "out").mkdir()
    flags = ["--warehouse", str(folder / "warehouse"), "--allow", str(folder / "out")]
    with served(binary, data, folder, flags) as cursor:
        yield cursor


def test_ingest_has_four_modes_and_exact_names(writer: Cursor) -> None:
    name, table = 'Sales "2026".x', pa.table({"Id": [1, 2], "id": ["a", None], "a.b": [0.5, 1.5]})
    everything = 'select * from "Sales ""2026"".x" order by 1'
    with pytest.raises(Error, match="not found"):
        writer.adbc_ingest(name, table, mode="append")
    assert writer.adbc_ingest(name, table, mode="create_append") == 2
    assert fetch(writer, everything) == table
    with pytest.raises(Error, match="already exists"):
        writer.adbc_ingest(name, table, mode="create")

    writer.adbc_ingest(name, pa.table({"a.b": [7], "Id": pa.array([3], pa.int8())}), mode="append")
    writer.adbc_ingest(name, table.to_batches()[0].slice(0, 0), mode="create_append")
    with pytest.raises(Error, match='no column "ID"'):
        writer.adbc_ingest(name, pa.table({"ID": [4]}), mode="append")
    assert rows(writer, everything) == [(1, "a", 0.5), (2, None, 1.5), (3, None, 7.0)]

    writer.adbc_ingest(name, pa.record_batch({"other": pa.array([], pa.date32())}), mode="replace")
    assert fetch(writer, everything).schema == pa.schema([("other", pa.date32())])


def test_ingest_keeps_types_and_order(writer: Cursor) -> None:
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC)
    table = pa.table(
        {
            "decimal": [decimal.Decimal("1.25"), None],
            "moment": pa.array([moment, None], pa.timestamp("s", "UTC")),
            "bytes": [b"\0", None],
            "list": [["a", None], None],
            "record": [{"a": "x", "b": [1]}, None],
            "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
            "nothing": [None, None],
        }
    )
    name = unique_name()
    writer.adbc_ingest(name, table)
    writer.adbc_ingest(name, table, mode="append")
    with pytest.raises(Error, match=r'no column "record\.c"'):
        writer.adbc_ingest(name, pa.table({"record": [{"a": "x", "c": 1}]}), mode="append")
    assert fetch(writer, f"select * from {name}").to_pylist() == 2 * table.to_pylist()


def test_a_long_ingest_is_whole_or_absent(writer: Cursor, folder: Path) -> None:
    def stream(fails: bool) -> pa.RecordBatchReader:
        # 40 MB, with another dictionary in each batch.
        def batch(number: int) -> pa.RecordBatch:
            if fails and number == 19:
                raise OSError("the source broke")
            words = pa.array([f"{number:0>1000}"] * 2000).dictionary_encode()
            return pa.record_batch({"n": range(number * 2000, (number + 1) * 2000), "word": words})

        return pa.RecordBatchReader.from_batches(batch(0).schema, map(batch, range(20)))

    name = unique_name()
    assert writer.adbc_ingest(name, stream(fails=False)) == 40_000
    with pytest.raises((Error, OSError)):
        writer.adbc_ingest(name, stream(fails=True), mode="append")
    assert fetch(writer, f"select n from {name}")["n"].to_pylist() == list(range(40_000))
    assert rows(writer, f"select count(distinct word) from {name}") == [(20,)]
    launcher.wait_for(
        lambda: not list(folder.glob("warehouse/files/*/upload*")), "the upload to go"
    )


def test_executemany_commits_all_of_its_rows_or_none(writer: Cursor) -> None:
    name = unique_name()
    writer.execute(f"create table {name} (n int not null, day date, note text default 'none')")
    insert = f"insert into {name} (day, n) values (?, ? + 1)"
    writer.executemany(insert, [("2026-01-02", n) for n in range(5000)])
    assert writer.rowcount == 5000
    with pytest.raises(Error, match="NOT NULL"):
        writer.executemany(insert, [("2026-01-02", 1), ("2026-01-02", None)])
    summary = f"select count(*), sum(n), min(day), min(note) from {name}"
    assert rows(writer, summary) == [(5000, 2500 * 5001, datetime.date(2026, 1, 2), "none")]

    writer.execute(f"insert overwrite {name} values (?, ?, ?)", (1, None, "one"))
    from_nation = f"insert into {name} (n, note) select n_nationkey, n_name from nation"
    writer.executemany(f"{from_nation} where n_nationkey = ?", [(2,), (3,)])
    writer.executemany(f"insert into {name} (n) values (?), (?)", [(4, 5), (6, 7)])
    found = rows(writer, f"select n, note from {name} order by n")
    assert found == [(1, "one"), (2, "BRAZIL"), (3, "CANADA"), *((n, "none") for n in range(4, 8))]


def test_a_new_table_takes_the_types_of_its_parameters(writer: Cursor) -> None:
    name = unique_name()
    writer.execute(f"create table {name} as select ? as a, ? as b", (1, "x"))
    assert rows(writer, f"select * from {name}") == [(1, "x")]


def test_pyarrow_reads_what_copy_writes(writer: Cursor, folder: Path) -> None:
    writer.execute(f"copy ({ORDERS}) to '{folder}/out/orders' partitioned by (status)")
    copied = pq.read_table(folder / "out/orders").sort_by("k")
    assert copied.to_pydict() == fetch(writer, f"{ORDERS} order by k").to_pydict()


def test_writes_to_a_bucket_happen_once_though_answers_are_lost(
    binary: Path, data: Path, tmp_path: Path, bucket: Bucket
) -> None:
    faults = itertools.cycle(
        [proxy.Fault.CUT_ANSWER, proxy.Fault.THROTTLE, proxy.Fault.CUT_REQUEST]
    )
    seen: set[str] = set()

    def disturb(request: proxy.Request) -> proxy.Fault | None:
        """Hits the first try of each entry of the log, and of each table's file."""
        if (
            request.method != "PUT"
            or "/house/" not in unquote(request.path)
            or request.path in seen
        ):
            return None
        seen.add(request.path)
        return next(faults)

    flags = ["--warehouse", f"{bucket.url}/house", "--allow", f"{bucket.url}/out", "--lease", "1s"]
    count = "select count(*), count(distinct k) from"
    with served(binary, data, tmp_path, flags) as cursor:
        rows(cursor, "show tables")
        assert bucket.keys() == []
        bucket.proxy.decide = disturb
        cursor.execute(f"create table t as {ORDERS}")
        for k in range(3):
            cursor.execute(f"insert into t values ({-k}, 'x')")
        cursor.adbc_ingest("t", pa.table({"k": [-3]}), mode="append")

    with served(binary, data, tmp_path, flags) as cursor:
        assert rows(cursor, f"{count} t") == [(30_004, 30_004)]
        for place in (f"'{bucket.url}/out/one.parquet'", f"'{bucket.url}/out/many/'"):
            cursor.execute(f"copy t to {place}")
            with pytest.raises(Error, match="already exists"):
                cursor.execute(f"copy t to {place}")
            assert rows(cursor, f"{count} {place}") == [(30_004, 30_004)]
            cursor.execute(f"copy ({ORDERS}) to {place} options (overwrite true)")
            assert rows(cursor, f"{count} {place}") == [(30_000, 30_000)]
        assert not [key for key in bucket.keys("out") if "_ebbtide" in key]
        cursor.execute("drop table t")
        launcher.wait_for(lambda: not bucket.keys("house/files"), "the sweep")


def test_a_file_that_goes_to_a_bucket_in_parts_is_whole(
    binary: Path, data: Path, tmp_path: Path, bucket: Bucket
) -> None:
    noise = random.Random(1)
    table = pa.table({"noise": [noise.randbytes(1000) for _ in range(24_000)]})
    flags = ["--warehouse", f"{bucket.url}/house", "--allow", f"{bucket.url}/out"]
    with served(binary, data, tmp_path, flags) as cursor:
        cursor.adbc_ingest("t", table.to_reader(max_chunksize=1000))
        cursor.execute(f"copy t to '{bucket.url}/out/t.parquet'")
        copied = fetch(cursor, f"select * from '{bucket.url}/out/t.parquet' order by noise")
        assert copied == table.sort_by("noise")
    assert any(re.search("partNumber=|comp=block&", it.path) for it in bucket.proxy.requests)


def with_own_folder(binary: Path, folder: Path) -> Path:
    """A binary whose executors each have an empty disk of their own at `folder`."""
    folder.mkdir()
    mount = shlex.quote(f'mount -t tmpfs own {shlex.quote(str(folder))} && exec "$0" "$@"')
    real, script = shlex.quote(str(binary)), folder.with_name("ebbtide")
    script.write_text(
        "#!/bin/sh\n"
        "export EBBTIDE_CHECKPOINT_AFTER=0s\n"
        f'[ "$1" = executor ] || exec {real} "$@"\n'
        f'exec unshare --user --map-root-user --mount sh -c {mount} {real} "$@"\n'
    )
    script.chmod(0o755)
    return script


def test_an_executor_that_sees_another_folder_writes_nothing(
    binary: Path, data: Path, tmp_path: Path
) -> None:
    place = tmp_path / "place"
    binary = with_own_folder(binary, place)
    (place / "out").mkdir()
    flags = ["--warehouse", f"{place}/warehouse", "--allow", f"{place}/out"]
    with served(binary, data, tmp_path, flags) as cursor:
        for sql in (f"create table t as {ORDERS}", f"copy nation to '{place}/out/a.csv'"):
            with pytest.raises(Error, match="does not see the same folder"):
                cursor.execute(sql)
        with pytest.raises(Error, match="does not see the same folder"):
            cursor.adbc_ingest("t", pa.table({"a": [1]}))
        assert rows(cursor, "select 1 from information_schema.tables where table_name = 't'") == []
    assert not list((place / "out").iterdir())


def test_a_spool_that_is_not_shared_is_not_written_to(
    binary: Path, data: Path, tmp_path: Path
) -> None:
    spool = tmp_path / "spool"
    binary, flags = with_own_folder(binary, spool), ["--spool", str(spool)]
    # The join needs the output of `orders` for as long as it runs, so a checkpoint must come.
    endless = """select count(o_custkey) from generate_series(1, 1000000000000) t(v)
        left join orders on o_custkey < -v"""
    with launcher.cluster(binary, data, 2, SMALL_TASKS, tmp_path, flags) as url:

        def is_refused() -> bool:
            with launcher.connect(url, 3) as brief, brief.cursor() as cursor, suppress(Exception):
                rows(cursor, endless)
            logs = "".join(log.read_text() for log in tmp_path.glob("executor-*.log"))
            return "do not see the same folder" in logs

        launcher.wait_for(is_refused, "the refusal")
        with launcher.connect(url) as connection, connection.cursor() as cursor:
            assert rows(cursor, "select sum(checkpoints) from system.queries") == [(0,)]

"""Files as other programs write them: each format, compression, partitioning and drift."""

import bz2
import gzip
import json
import lzma
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql.dbapi import Cursor, Error

import launcher
from support import TIMEOUT_SECONDS, fetch, rows

ROWS = 20_000
TABLE = pa.table(
    {
        "n": range(ROWS),
        "half": [None if n % 7 == 0 else n / 2 + 0.25 for n in range(ROWS)],
        "a_text": [f'é, "{n}"\n{"x" * (n % 50)}' for n in range(ROWS)],
    }
)


def written(write: Callable[[pa.NativeFile], object]) -> bytes:
    sink = pa.BufferOutputStream()
    write(sink)
    return bytes(sink.getvalue())


def ipc(new: Callable[..., pa.ipc.RecordBatchStreamWriter], **options: str) -> bytes:
    def write(sink: pa.NativeFile) -> None:
        with new(sink, TABLE.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(TABLE, max_chunksize=3000)

    return written(write)


def in_two(compress: Callable[[bytes], bytes], content: bytes) -> bytes:
    """As parallel compressors write: a reader that stops after the first part loses rows."""
    return compress(content[:1000]) + compress(content[1000:])


def zstd(content: bytes) -> bytes:
    return bytes(pa.compress(content, "zstd"))


CSV = written(lambda sink: pyarrow.csv.write_csv(TABLE, sink))
LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist()).encode()
FILES: dict[str, Callable[[], bytes]] = {
    "csv": lambda: CSV,
    "CSV.GZ": lambda: in_two(gzip.compress, CSV),
    "csv.bz2": lambda: in_two(bz2.compress, CSV),
    "csv.xz": lambda: in_two(lzma.compress, CSV),
    "csv.zst": lambda: in_two(zstd, CSV),
    "jsonl": lambda: LINES,
    "ndjson": lambda: b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n"),
    "json.gz": lambda: gzip.compress(LINES),
    "json": lambda: json.dumps(TABLE.to_pylist(), indent=1).encode(),
    "arrow": lambda: ipc(pa.ipc.new_file),
    "feather": lambda: ipc(pa.ipc.new_file, compression="lz4"),
    "arrows": lambda: ipc(pa.ipc.new_stream),
    "arrow.zst": lambda: zstd(ipc(pa.ipc.new_file)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def cursor(binary: Path, folder: Path) -> Iterator[Cursor]:
    flags = ["--split-bytes", "32KiB", "--small-query-bytes", "0"]
    flags += ["--warehouse", str(folder / "kept")]
    with (
        launcher.cluster(binary, folder, 2, flags) as url,
        launcher.connect(url, TIMEOUT_SECONDS) as connection,
        connection.cursor() as opened,
    ):
        yield opened


def put(path: Path, content: str | bytes | pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize("extension", FILES)
def test_each_format_gives_the_same_table(cursor: Cursor, folder: Path, extension: str) -> None:
    name = "as_" + extension.replace(".", "_").lower()
    put(folder / f"{name}.{extension}", FILES[extension]())
    assert fetch(cursor, f"select * from {name} order by n") == TABLE
    assert rows(cursor, f"select count(*) from {name}") == [(ROWS,)]
    assert rows(cursor, f"select count(half) from {name} where n < 14") == [(12,)]


@pytest.mark.parametrize("extension", ["csv.zst", "json.gz", "jsonl", "json", "arrow", "arrows"])
def test_a_file_that_is_cut_short_is_named(cursor: Cursor, folder: Path, extension: str) -> None:
    whole = FILES[extension]()
    put(folder / "cut" / f"t.{extension}", whole[: len(whole) // 2])
    with pytest.raises(Error, match=rf"t\.{extension} is not a valid"):
        rows(cursor, f"select count(*) from '{folder}/cut/t.{extension}'")


def test_sparks_timestamps_reach_from_the_year_1_to_9999(cursor: Cursor, folder: Path) -> None:
    times = [datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 10), datetime(9999, 12, 31)]
    table = pa.table({"t": times, "nested": [{"all": [time]} for time in times]})
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, folder / "spark.parquet", **spark)
    assert fetch(cursor, "select * from spark").to_pylist() == table.to_pylist()
    assert rows(cursor, "select t from spark where t > '2025-01-01'") == [(times[2],)]


def test_a_table_loses_no_part_of_its_files_unasked(cursor: Cursor, folder: Path) -> None:
    put(folder / "twice.parquet", pa.table([[1], [2]], ["a", "a"]))
    with pytest.raises(Error, match="two columns named a"):
        rows(cursor, "select * from twice")
    put(folder / "loose/Year=2024/1.parquet", pa.table({"x": [1.9, 2], "y": [-0.0, 2]}))
    place = f"stored as parquet location '{folder}/loose'"
    with pytest.raises(Error, match='declare "Year", in quotes'):
        rows(cursor, f"create external table strict (x int, year int) {place}")
    rows(cursor, f"create external table strict (x int, y int) {place}")
    assert rows(cursor, "select y from strict") == [(0,), (2,)]
    with pytest.raises(Error, match="column x: a value has a fraction"):
        rows(cursor, "select x from strict")


def test_json_objects_may_nest_and_differ(cursor: Cursor, folder: Path) -> None:
    put(folder / "events/1.json", '{"id": 1, "at": {"x": 1}, "tags": []}\n{"id": 2, "no": null}\n')
    put(folder / "events/2.json", '{"tags": ["a"], "id": "three", "at": {"x": 0.5, "y": 2}}')
    assert rows(cursor, "select * from events order by id") == [
        ("1", {"x": 1.0, "y": None}, [], None),
        ("2", None, None, None),
        ("three", {"x": 0.5, "y": 2}, ["a"], None),
    ]


@pytest.mark.parametrize(
    ("extension", "header", "row"),
    [("csv", "n,pad\n", "{},{}\n"), ("json", "", '{{"n":{},"pad":"{}"}}\n')],
)
def test_past_the_sample_rows_count_once_and_a_misfit_is_an_error(
    cursor: Cursor, folder: Path, extension: str, header: str, row: str
) -> None:
    path, count = folder / f"long_{extension}.{extension}", 70_000
    text = header + "".join(row.format(n, "x" * 1000) for n in range(count))
    put(path, text)
    sql = f"select count(*), sum(n) from long_{extension}"
    assert rows(cursor, sql) == [(count, sum(range(count)))]
    put(path, text + row.format(1.5, "x"))
    with pytest.raises(Error, match=r"column n: .*1\.5"):
        rows(cursor, sql)
    path.unlink()


@pytest.mark.parametrize("kind", ["parquet", "csv", "arrow"])
def test_partitions_are_columns_and_prune(cursor: Cursor, folder: Path, kind: str) -> None:
    days, cities = [date(2024, 1, 5), date(2024, 2, 5), date(2025, 2, 5)], ["a/b c", None, "Oslo"]
    table = pa.table({"n": [1, 2, 4], "day": days, "city": cities, "hour": [9, 10, 11]})
    name, keys = f"parted_{kind}", ["day", "city", "hour"]
    pyarrow.dataset.write_dataset(
        table, folder / name, format=kind, partitioning=keys, partitioning_flavor="hive"
    )
    for marker in ["_SUCCESS", ".part.crc", "README.md", "_temporary/day=1/part.csv"]:
        put(folder / name / marker, "not data")
    put(folder / name / f"empty.{kind}", "")
    assert fetch(cursor, f"select * from {name} order by n") == table
    assert rows(cursor, f"select hour from {name} where city is null") == [(10,)]

    put(folder / name / f"day=2026-03-05/city=x/hour=1/part.{kind}", 'n\n"damaged')
    pruned = f"select sum(n) from {name} where extract(month from day) = 2 and hour < 11"
    assert rows(cursor, pruned) == [(2,)]
    with pytest.raises(Error, match=f"hour=1/part.{kind} is not a valid"):
        rows(cursor, f"select sum(n) from {name}")


def test_columns_may_be_missing_reordered_or_widened(cursor: Cursor, folder: Path) -> None:
    old = {
        "id": pa.array([1], pa.int32()),
        "size": [2],
        "price": pa.array([Decimal("1.5")]),
        "at": pa.array([datetime(2024, 1, 1)], pa.timestamp("ms")),
        "kind": pa.array(["a"]).dictionary_encode(),
        "note": pa.nulls(1),
        "point": [{"x": 1}],
    }
    new = {
        "point": [{"y": "b", "x": 2}],
        "note": ["n"],
        "kind": ["b"],
        "at": [datetime(2024, 1, 2, microsecond=7)],
        "price": pa.array([Decimal("100.125")]),
        "size": [2.5],
        "id": [1 << 40],
        "extra": [True],
    }
    put(folder / "drifted/1.parquet", pa.table(old))
    put(folder / "drifted/2.parquet", pa.table(new))
    assert rows(cursor, "select * from drifted order by id") == [
        (1, 2.0, Decimal("1.5"), datetime(2024, 1, 1), "a", None, {"x": 1, "y": None}, None),
        (1 << 40, 2.5, Decimal("100.125"), new["at"][0], "b", "n", {"x": 2, "y": "b"}, True),
    ]
    for test in ["id < 2", "price = 1.5", "at < '2024-01-02'", "extra is null", "kind = 'a'"]:
        assert rows(cursor, f"select id from drifted where {test}") == [(1,)], test
    put(folder / "drifted/3.parquet", pa.table({"id": ["text"]}))
    with pytest.raises(Error, match=r"column id is .* in .*3\.parquet, and Int64 in earlier"):
        rows(cursor, "select * from drifted")


def test_an_external_table_takes_types_and_options(cursor: Cursor, folder: Path) -> None:
    put(folder / "raw/k=01/a.dat", "x y\n01/02/2024^1,5^-\n")
    options = "'skip_rows' '1', 'has_header' 'false', 'delimiter' '^', 'null_value' '-'"
    rows(
        cursor,
        "create external table declared (day date, price decimal(5, 2), note text, k int) "
        f"stored as csv partitioned by (k) location '{folder}/raw' "
        f"options ({options}, 'day_first' 'false', 'decimal_comma' 'true')",
    )
    assert rows(cursor, "select * from declared") == [(date(2024, 1, 2), Decimal("1.5"), None, 1)]
    with pytest.raises(Error, match="there is no option colour"):
        rows(
            cursor,
            f"create external table t stored as csv location '{folder}/raw' options ('colour' 'x')",
        )


def test_declared_columns_hide_no_mistake(cursor: Cursor, folder: Path) -> None:
    put(folder / "logs/1.txt", '{"N": 1}')
    create = "create external table {} stored as json location '{}'"
    rows(cursor, create.format('logged ("N" int, later text)', folder / "logs"))
    assert rows(cursor, "select * from logged") == [(1, None)]
    rows(cursor, create.format("unfilled (n int)", folder / "to-come"))
    assert rows(cursor, "select * from unfilled") == []
    with pytest.raises(Error, match='declare "N", in quotes'):
        rows(cursor, create.format("miscased (N int)", folder / "logs"))
    with pytest.raises(Error, match="there is no data file"):
        rows(cursor, create.format("mistyped (n int)", folder / "logs/2.json"))


def test_the_warehouse_is_reached_only_through_its_tables(cursor: Cursor, folder: Path) -> None:
    rows(cursor, "create table written as select 1 as n")
    assert list((folder / "kept").rglob("*.parquet"))
    for source, cause in [
        ("kept", "not found"),
        (f"'{folder}/kept'", "outside the places"),
        (f"'{folder}/kept/**/*.parquet'", "outside the places"),
        (f"'{folder}/kep?/**/*.parquet'", "there is no data file"),
    ]:
        with pytest.raises(Error, match=cause):
            rows(cursor, f"select * from {source}")

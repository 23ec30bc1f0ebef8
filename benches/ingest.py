#!/usr/bin/env python3
"""Times an ingest through ADBC against pyarrow writing the same rows as Parquet."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import launcher
from measure import children, mebibytes, timed, value

LEAST_RATIO = 0.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", type=Path, help="a Parquet file or folder, such as TPC-H's lineitem"
    )
    parser.add_argument("--binary", type=Path, default=launcher.DEFAULT_BINARY)
    parser.add_argument("--executors", type=int, default=2)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    # The driver sends each batch as one message, of 16 MiB at most.
    table = pa.Table.from_batches(pq.read_table(args.rows).to_batches(max_chunksize=50_000))
    print(f"{table.num_rows:,} rows, {table.nbytes / 1e6:,.0f} MB in memory")
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").mkdir()
        flags = ["--warehouse", str(folder / "warehouse")]
        with (
            launcher.cluster(args.binary, folder / "data", args.executors, flags) as url,
            launcher.connect(url) as connection,
            connection.cursor() as cursor,
        ):
            for run in range(1, args.runs + 1):
                theirs.append(timed(lambda: pq.write_table(table, folder / "pyarrow.parquet")))
                ours.append(timed(lambda: cursor.adbc_ingest("rows", table, mode="replace")))
                print(f"run {run}: pyarrow {theirs[-1]:.2f} s, Ebbtide {ours[-1]:.2f} s")
                if (stored := value(connection, 'select count(*) from "rows"')) != table.num_rows:
                    sys.exit(f"the table has {stored} rows")
            for role, process in children():
                print(f"{role}: at most {mebibytes(process, 'VmHWM')} MiB")
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"ingest runs at {ratio:.2f} of pyarrow's speed, and should reach {LEAST_RATIO}")
    return int(ratio < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())

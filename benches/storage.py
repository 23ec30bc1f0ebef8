"""Measures tables of files: TPC-H from an S3 server, and planning over many files."""

import argparse
import os
import statistics
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import engines
import launcher
import proxy
import seaweed
import workload
from answers import Answer
from measure import MIB, children, mebibytes, timed

MOST_SLOWDOWN = 2.0
MOST_PLANNING_SECONDS = 1.0
# Memory for each file may be this much more in the large table than in the small one.
MOST_MEMORY_GROWTH = 1.25
FILES_IN_A_PARTITION = 100


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=launcher.DEFAULT_BINARY)
    commands = parser.add_subparsers(required=True)
    s3 = commands.add_parser("s3", help="TPC-H from SeaweedFS, with a kill and with a delay")
    s3.add_argument("--data", type=Path, required=True, help="a folder of TPC-H tables")
    s3.add_argument("--scale", type=float, default=1)
    s3.add_argument("--delay", type=float, default=0.03, help="seconds added to each request")
    s3.add_argument("--runs", type=int, default=3)
    s3.set_defaults(run=from_s3)
    many = commands.add_parser("many", help="planning time and memory for a table of many files")
    many.add_argument("--files", type=int, default=10_000)
    many.set_defaults(run=many_files)
    args = parser.parse_args()
    return 0 if args.run(args) else 1


def from_s3(args: argparse.Namespace) -> bool:
    queries = workload.load(args.scale)
    with engines.open_duckdb(args.data, threads=2) as duckdb, ExitStack() as stack:
        server = stack.enter_context(seaweed.serve())
        between = stack.enter_context(proxy.before(server.port))
        bucket, logs = server.new_bucket(), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server.upload(args.data, f"{bucket}/data")
        os.environ.update(server.environment(between.port))

        def start(owner: ExitStack, role: str, *flags: str) -> str:
            log = Path(tempfile.mkstemp(dir=logs)[1])
            return owner.enter_context(launcher.started(args.binary, role, flags, log)).address

        scheduler = ["--scheduler", start(stack, "scheduler", "--checkpoint-after", "0s")]
        places = ["--data", f"s3://{bucket}/data", "--warehouse", str(logs / "warehouse")]
        url = "grpc://" + start(stack, "planner", *scheduler, *places)
        executor = [*scheduler, "--cores", "1", "--spool", f"s3://{bucket}/spool"]
        start(stack, "executor", *executor)
        doomed = stack.enter_context(ExitStack())
        start(doomed, "executor", *executor)
        ebbtide = stack.enter_context(engines.open_ebbtide(url))

        once = threading.Lock()

        def kill_once_the_spool_is_used(request: proxy.Request) -> None:
            if request.method == "PUT" and once.acquire(blocking=False):
                doomed.close()

        between.decide = kill_once_the_spool_is_used
        problems = {n: Answer(duckdb, sql).mismatch(ebbtide(sql)) for n, sql in queries.items()}
        wrong = {name: problem for name, problem in problems.items() if problem}
        lost = ebbtide("select id from system.executors where reason = 'lost'").num_rows
        print(
            f"{len(queries) - len(wrong)} of {len(queries)} right, {lost} executor killed",
            wrong or "",
        )
        is_right = not wrong and lost == 1

        # Checkpoints at once are no setting for a timing.
        with (
            launcher.cluster(args.binary, places[1], 2, executor_args=executor[-2:]) as url,
            engines.open_ebbtide(url) as ebbtide,
        ):
            seconds: dict[float, list[float]] = {0: [], args.delay: []}
            for between.delay in [0, *list(seconds) * args.runs]:
                between.requests.clear()
                seconds[between.delay].append(
                    timed(lambda: [ebbtide(it) for it in queries.values()])
                )
    plain, delayed = statistics.median(seconds[0][1:]), statistics.median(seconds[args.delay])
    print(f"{plain:.2f} s, and {delayed:.2f} s with {args.delay * 1000:.0f} ms more for each of")
    print(f"{len(between.requests)} requests: {delayed / plain:.2f} times as long")
    return is_right and delayed <= MOST_SLOWDOWN * plain


def many_files(args: argparse.Namespace) -> bool:
    _, few_bytes = plan_over(args.binary, args.files // 4)
    seconds, many_bytes = plan_over(args.binary, args.files)
    return seconds < MOST_PLANNING_SECONDS and many_bytes <= MOST_MEMORY_GROWTH * few_bytes


def plan_over(binary: Path, files: int) -> tuple[float, float]:
    """The time to plan over files that the planner has seen, and its memory for each of them."""
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "data")
        for number in range(files):
            folder = data / "t" / f"part={number // FILES_IN_A_PARTITION}"
            folder.mkdir(parents=True, exist_ok=True)
            ids = range(100 * number, 100 * (number + 1))
            table = pa.table({"id": ids, "x": [n / 2 for n in ids], "s": [f"s{n}" for n in ids]})
            pq.write_table(table, folder / f"{number}.parquet")
        with (
            launcher.cluster(binary, data, 0) as url,
            engines.open_ebbtide(url) as ebbtide,
        ):
            ebbtide("explain select 1")
            planner = dict(children())["planner"]
            before = mebibytes(planner, "VmRSS")
            sql = "explain select s, sum(x) from t where id > 5 group by s"
            first, *later = [timed(lambda: ebbtide(sql)) for _ in range(4)]
            each = (mebibytes(planner, "VmRSS") - before) * MIB / files
    seconds = statistics.median(later)
    print(
        f"{files} files: {first:.2f} s at first, then {seconds:.2f} s; {each / 1024:.1f} KiB each"
    )
    return seconds, each


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Measures a two-executor cluster under pressure: little memory, many clients, many queries."""

import argparse
import contextlib
import itertools
import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import adbc_driver_manager
from adbc_driver_flightsql import dbapi

import engines
import launcher
import workload
from answers import Answer
from measure import children, mebibytes, timed, value

BIG_RESULT = "select l_orderkey, l_extendedprice, l_shipdate, l_comment from lineitem limit {}"
CLIENTS = 32
FAILING = "select sum(l_orderkey / (l_linenumber - 7)) from lineitem"
ENDLESS = "select count(*) from generate_series(1, 1000000000000) t(v) where v % 7 = 1"
HELD = "select sum(queries + tasks + outputs + reserved_bytes + spilled_bytes) from system.usage"
# In MiB, for one of two rounds.
MOVED = "select sum(shuffled_bytes) / 1048576 / 2 from system.queries"
# How many ended queries the planner remembers.
HISTORY = 10_000


def count_rows(connection: dbapi.Connection, sql: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return sum(batch.num_rows for batch in cursor.fetch_record_batch())


def memory(args: argparse.Namespace, queries: dict[str, str]) -> None:
    """Every query, and a large result, with 512 MiB for each process."""
    small = ["--memory", "512MiB"]
    with (
        launcher.cluster(args.binary, args.data, 2, small, executor_args=small) as url,
        engines.open_ebbtide(url) as ebbtide,
        engines.open_duckdb(args.data, 2) as duckdb,
        launcher.connect(url) as connection,
    ):
        for name, sql in queries.items():
            if problem := Answer(duckdb, sql).mismatch(ebbtide(sql)):
                raise SystemExit(f"{name}: {problem}")
        print(f"{len(queries)} queries agree with DuckDB")
        print(f"a result of {count_rows(connection, BIG_RESULT.format(20_000_000))} rows arrived")
        for role, process in children():
            print(f"{role}: {mebibytes(process, 'VmHWM')} MiB at its peak")


def result(args: argparse.Namespace, _: dict[str, str]) -> None:
    """Reading ten million rows into Arrow, beside DuckDB."""
    sql = BIG_RESULT.format(10_000_000)
    with (
        launcher.cluster(args.binary, args.data, 2) as url,
        engines.open_ebbtide(url) as ebbtide,
        engines.open_duckdb(args.data, 2) as duckdb,
    ):
        runs = [(timed(lambda: ebbtide(sql)), timed(lambda: duckdb(sql))) for _ in range(4)]
        ours, theirs = (statistics.median(times) for times in zip(*runs[1:], strict=True))
        print(f"ebbtide {ours:.2f} s, duckdb {theirs:.2f} s: {ours / theirs:.2f}x")


def clients(args: argparse.Namespace, queries: dict[str, str]) -> None:
    """Queries per second with one client and with many."""
    with launcher.cluster(args.binary, args.data, 2) as url:

        def run(work: Iterator[str]) -> None:
            with launcher.connect(url) as connection:
                for sql in work:
                    count_rows(connection, sql)

        def rate(count: int, rounds: int) -> float:
            work = iter(list(queries.values()) * rounds)
            with ThreadPoolExecutor(count) as pool:
                seconds = timed(lambda: list(pool.map(run, [work] * count)))
            return len(queries) * rounds / seconds

        rate(1, 1)
        one, many = rate(1, 5), rate(CLIENTS, 10)
        print(f"1 client: {one:.1f} queries/s; {CLIENTS}: {many:.1f} ({many / one:.0%})")


def lookups(args: argparse.Namespace, queries: dict[str, str]) -> None:
    """A lookup's latency while two clients keep the cluster busy."""
    with launcher.cluster(args.binary, args.data, 2) as url, launcher.connect(url) as connection:

        def run(work: Iterator[str]) -> None:
            with launcher.connect(url) as busy:
                for sql in work:
                    count_rows(busy, sql)

        work, seconds = iter(queries.values()), []
        with ThreadPoolExecutor(2) as pool:
            running = [pool.submit(run, work) for _ in range(2)]
            while not all(client.done() for client in running):
                seconds.append(timed(lambda: count_rows(connection, workload.LOOKUP.format(7))))
                time.sleep(0.02)
        p50, p95 = (statistics.quantiles(seconds, n=100)[at] * 1000 for at in (49, 94))
        print(f"{len(seconds)} lookups: median {p50:.0f} ms, p95 {p95:.0f} ms")


def leaks(args: argparse.Namespace, queries: dict[str, str]) -> None:
    """What the processes hold after each thousand queries that finish, fail or are cancelled."""
    with launcher.cluster(args.binary, args.data, 2) as url, launcher.connect(url) as connection:

        def report(label: str) -> None:
            launcher.wait_for(lambda: value(connection, HELD) == 0, "executors to hold nothing")
            time.sleep(2)
            for role, process in children():
                files, resident = len(list((process / "fd").iterdir())), mebibytes(process, "VmRSS")
                print(f"{label}: {role} has {files} descriptors and {resident} MiB")

        def cancel() -> None:
            with launcher.connect(url, timeout_seconds=0.02) as impatient:
                count_rows(impatient, ENDLESS)

        for sql in [*queries.values(), *[workload.LOOKUP.format(7)] * HISTORY]:
            count_rows(connection, sql)
        report("history full")
        for thousand in (1, 2):
            for number, sql in zip(range(1000), itertools.cycle(queries.values())):
                if number % 10 < 8:
                    count_rows(connection, sql)
                    continue
                with contextlib.suppress(adbc_driver_manager.Error, OSError, ValueError):
                    cancel() if number % 10 == 8 else count_rows(connection, FAILING)
            report(f"after {thousand}000")
        for state in ("finished", "failed", "cancelled"):
            count = value(
                connection, f"select count(*) from system.queries where state = '{state}'"
            )
            print(f"{count} of the last {HISTORY} queries are {state}")


def scaling(args: argparse.Namespace, queries: dict[str, str]) -> None:
    """The CPU time of all processes, and the bytes that move, as executors are added."""

    def cpu_seconds() -> float:
        fields = [(process / "stat").read_text().split() for _, process in children()]
        return sum(int(it[13]) + int(it[14]) for it in fields) / os.sysconf("SC_CLK_TCK")

    with contextlib.ExitStack() as stack:
        sizes = (1, 2, 4, 8)
        urls = [stack.enter_context(launcher.cluster(args.binary, args.data, it)) for it in sizes]
        connections = [stack.enter_context(launcher.connect(url)) for url in urls]
        seconds = dict.fromkeys(sizes, 0.0)
        # The clusters take turns on each query, so that the machine's drift falls on all alike.
        for sql, (size, connection) in itertools.product(
            queries.values(), zip(sizes, connections, strict=True)
        ):
            count_rows(connection, sql)
            before = cpu_seconds()
            count_rows(connection, sql)
            seconds[size] += cpu_seconds() - before
        for size, connection in zip(sizes, connections, strict=True):
            moved = value(connection, MOVED)
            print(f"{size} executors: {seconds[size]:.1f} CPU-seconds, {moved} MiB shuffled")


def stops(args: argparse.Namespace, _: dict[str, str]) -> None:
    """How long work goes on after its query is cancelled or has timed out."""
    endless = {
        "a series": ENDLESS,
        "a nested loop": "select count(*) from orders, part where o_totalprice < p_retailprice",
        "a sort": "select * from lineitem order by l_comment",
        "a join": "select count(*) from lineitem a, lineitem b where a.l_suppkey = b.l_suppkey",
        "groups": "select l_comment, count(*) from lineitem group by 1",
    }
    for how, flags, limit in (("cancel", [], 1), ("timeout", ["--statement-timeout", "1s"], 60)):
        with (
            launcher.cluster(args.binary, args.data, 2, flags) as url,
            launcher.connect(url, limit) as impatient,
            launcher.connect(url) as connection,
        ):
            for name, sql in endless.items():
                started = time.perf_counter()
                with contextlib.suppress(adbc_driver_manager.Error, OSError, ValueError):
                    count_rows(impatient, sql)
                    raise SystemExit(f"{name} ended within a second: use a larger scale")
                launcher.wait_for(lambda: value(connection, HELD) == 0, "executors to hold nothing")
                late = time.perf_counter() - started - 1
                print(f"{how} of {name}: executors hold nothing {late * 1000:.0f} ms later")


def main() -> None:
    kinds = (memory, result, clients, lookups, leaks, scaling, stops)
    measures = {measure.__name__: measure for measure in kinds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--data", type=Path, required=True, help="a folder of TPC-H tables")
    parser.add_argument("--scale", type=float, required=True)
    parser.add_argument("--binary", type=Path, default=launcher.DEFAULT_BINARY)
    args = parser.parse_args()
    measures[args.measure](args, workload.load(args.scale))


if __name__ == "__main__":
    main()

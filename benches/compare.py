#!/usr/bin/env python3
"""Times Ebbtide, DuckDB and single-process DataFusion on the same files, query by query."""

import argparse
import json
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

import adbc_driver_manager

import engines
import launcher
import parameters
import workload
from answers import Answer
from engines import Engine

ENGINES = ("ebbtide", "duckdb", "datafusion")


LOOKUPS = 100


@dataclass
class Outcome:
    """One query's times on each engine, and what went wrong on any."""

    seconds: dict[str, list[float]] = field(default_factory=dict)
    medians: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def main() -> int:
    args = parse_args()
    queries = workload.load(args.scale, args.queries, args.queries_dir)
    if args.other_parameters:
        queries = {name: parameters.with_other(name, sql) for name, sql in queries.items()}
    has_nation = "nation" in engines.tables(args.data)
    with ExitStack() as stack:
        json_file = stack.enter_context(args.json.open("w")) if args.json else None
        duckdb = stack.enter_context(engines.open_duckdb(args.data, args.threads))
        timed = {
            name: duckdb if name == "duckdb" else open_engine(name, args, stack)
            for name in args.engines
        }
        ebbtide = timed.get("ebbtide")
        busy_before = busy_seconds(ebbtide) if ebbtide else {}

        print_header(args.engines)
        outcomes = {}
        for name, sql in queries.items():
            outcomes[name] = outcome = measure(sql, timed, duckdb, args.runs)
            print_line(name, args.engines, outcome.medians, outcome.problems)
        totals = {
            name: sum(outcome.medians[name] for outcome in outcomes.values())
            for name in timed
            if all(name in outcome.medians for outcome in outcomes.values())
        }
        print_line("total", args.engines, totals, {})

        shares = busy_shares(busy_before, busy_seconds(ebbtide)) if ebbtide else {}
        for address, share in shares.items():
            print(f"executor {address}: {share:.0%} of the busy time")
        lookup = lookup_seconds(ebbtide) if ebbtide and has_nation else None
        if lookup is not None:
            print(f"lookup in nation: {lookup * 1000:.1f} ms (median of {LOOKUPS})")

        if json_file:
            report = {
                "scale": args.scale,
                "threads": args.threads,
                "queries": {name: asdict(outcome) for name, outcome in outcomes.items()},
                "total_seconds": totals,
                "total_ratios": ratios(args.engines, totals),
                "busy_shares": shares,
                "lookup_seconds": lookup,
            }
            print(json.dumps(report, indent=2), file=json_file)
    return 1 if any(outcome.problems for outcome in outcomes.values()) else 0


def parse_args() -> argparse.Namespace:
    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be at least 1")
        return int(text)

    def names(text: str) -> list[str]:
        return list(dict.fromkeys(text.split(",")))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of Parquet tables")
    parser.add_argument("--scale", type=float, required=True, help="the data's scale factor")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--url", help="a planner that serves the same tables")
    target.add_argument(
        "--binary", type=Path, default=launcher.DEFAULT_BINARY, help="start a cluster"
    )
    parser.add_argument("--engines", type=names, default=list(ENGINES), help=",".join(ENGINES))
    parser.add_argument("--queries", type=names, default=[], help="such as 1,6 (default: all)")
    parser.add_argument("--queries-dir", type=Path, default=workload.TPCH_QUERIES)
    parser.add_argument("--other-parameters", action="store_true", help="for TPC-H's queries")
    parser.add_argument("--runs", type=count, default=3, help="timed runs after the warm-up")
    parser.add_argument("--threads", type=count, default=2, help="also the one-core executors")
    parser.add_argument("--json", type=Path, help="write every time to this file")
    args = parser.parse_args()
    if not args.scale > 0:
        parser.error("--scale must be above 0")
    if not set(args.engines) <= set(ENGINES):
        parser.error(f"--engines takes some of {','.join(ENGINES)}")
    return args


def open_engine(name: str, args: argparse.Namespace, stack: ExitStack) -> Engine:
    if name == "datafusion":
        return stack.enter_context(engines.open_datafusion(args.data, args.threads))
    url = args.url or stack.enter_context(launcher.cluster(args.binary, args.data, args.threads))
    return stack.enter_context(engines.open_ebbtide(url))


def measure(sql: str, timed: dict[str, Engine], reference: Engine, runs: int) -> Outcome:
    """Runs a warm-up round and then the timed ones, and checks each of Ebbtide's answers."""
    outcome = Outcome(seconds={name: [] for name in timed})
    results = []
    for round_number in range(runs + 1):
        # Taking turns to go first spreads the machine's drift evenly.
        first = round_number % len(timed)
        for name in [*timed][first:] + [*timed][:first]:
            if name in outcome.problems:
                continue
            started = time.perf_counter()
            try:
                result = timed[name](sql)
            except Exception as error:  # DataFusion raises nothing narrower.
                outcome.problems[name] = f"FAILED: {error}"
                continue
            if round_number > 0:
                outcome.seconds[name].append(time.perf_counter() - started)
            if name == "ebbtide":
                results.append(result)
    for name in timed:
        if name not in outcome.problems:
            outcome.medians[name] = statistics.median(outcome.seconds[name])
    if results and not outcome.problems.keys() & {"ebbtide", "duckdb"}:
        answer = Answer(reference, sql)
        if mismatch := next(filter(None, map(answer.mismatch, results)), None):
            outcome.problems["ebbtide"] = f"MISMATCH: {mismatch}"
    return outcome


def busy_seconds(ebbtide: Engine) -> dict[str, float]:
    table = ebbtide("select address, busy_seconds from system.executors where state <> 'dead'")
    return {row["address"]: row["busy_seconds"] for row in table.to_pylist()}


def busy_shares(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    spent = {address: seconds - before.get(address, 0) for address, seconds in after.items()}
    total = sum(spent.values())
    return {address: seconds / total for address, seconds in spent.items()} if total else {}


def lookup_seconds(ebbtide: Engine) -> float:
    def once(key: int) -> float:
        started = time.perf_counter()
        ebbtide(workload.LOOKUP.format(key % 25))
        return time.perf_counter() - started

    return statistics.median(map(once, range(LOOKUPS)))


def ratios(names: list[str], seconds: dict[str, float]) -> dict[str, float]:
    """The first engine's time over each other's: below 1, the first is faster."""
    first, *peers = names
    return {peer: seconds[first] / seconds[peer] for peer in peers if {first, peer} <= set(seconds)}


def print_header(names: list[str]) -> None:
    print(f"Median seconds, then {names[0]}'s time as a multiple of each peer's")
    print_cells("query", [*names, *(f"x {peer}" for peer in names[1:])])


def print_line(
    label: str, names: list[str], seconds: dict[str, float], problems: dict[str, str]
) -> None:
    ratio = ratios(names, seconds)
    cells = [f"{seconds[name]:.3f}" if name in seconds else "-" for name in names]
    cells += [f"{ratio[peer]:.2f}" if peer in ratio else "-" for peer in names[1:]]
    print_cells(label, cells + [f" {name} {problem}" for name, problem in problems.items()])


def print_cells(label: str, cells: list[str]) -> None:
    print(f"{label:<8}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, launcher.StartError, adbc_driver_manager.Error) as failure:
        sys.exit(f"error: {failure}")

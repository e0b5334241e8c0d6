"""`opwatch up` over all of maxas's master, from an empty database until it is quiet."""

import argparse
import time

from conformance import server
from conformance.git import git

from .harness import Bench, folder

GOAL_SECONDS = 180
GOAL_MEGABYTES = 200
CULPRIT = "b744f88"
FIX = "ca43bda"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=folder, metavar="DATA", help="holds maxas")
    parser.add_argument(
        "clone", type=folder, metavar="CLONE", help="of NervanaSystems/maxas"
    )


def measure(bench: Bench, args: argparse.Namespace) -> None:
    project = {
        "name": "maxas",
        "repo": args.clone,
        "branches": ["master"],
        "backfill": "all",
    }
    suite = {
        "name": "sass",
        "format": "listing",
        "corpus": {"dir": args.data / "maxas"},
        "include": ["corpus.raw.sass"],
        "driver": "maxas",
    }
    context = bench.context()
    config = context.config(project, suite)
    head = git(args.clone, "rev-parse", "master")
    start = time.perf_counter()
    with server.up(context, config, "maxas") as running:
        running.wait_until_idle(head)
        seconds = time.perf_counter() - start
        megabytes = running.peak_megabytes()
        found = [
            ((row["culprit"] or "")[:7], (row["fixed_by"] or "")[:7])
            for row in running.items("regressions")
        ]
    commits = git(args.clone, "rev-list", "--count", "master")
    report = bench.report
    report.expect(
        found == [(CULPRIT, FIX)],
        f"one regression, from {CULPRIT} to {FIX}",
        [] if found == [(CULPRIT, FIX)] else [f"found {found}"],
    )
    report.expect(
        seconds <= GOAL_SECONDS,
        f"{commits} commits: {seconds:.1f} s (goal {GOAL_SECONDS})",
    )
    report.expect(
        megabytes <= GOAL_MEGABYTES,
        f"opwatch's peak, without PostgreSQL or maxas: {megabytes:.0f} MB "
        f"(goal {GOAL_MEGABYTES})",
    )

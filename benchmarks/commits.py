"""A repository of 500,000 commits, with ten of them tested."""

import argparse
import statistics
import time

from .fleet import API, Fleet, site
from .harness import Bench, count
from .world import World, make_history


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--commits", type=count, default=500_000)


def measure(bench: Bench, args: argparse.Namespace) -> None:
    shas, note = make_history(bench.scratch / "repo", args.commits), bench.report.note
    with site(bench, {}, {}) as at:
        fleet = Fleet(at, World(1000, 100, 0, args.commits), shas)
        for sha, what in ((shas[-2], "the first fetch"), (shas[-1], "one more commit")):
            start = time.monotonic()
            at.push(sha)
            at.waiting()
            note(f"{what}, until its job waits: {time.monotonic() - start:.1f} s")
            fleet.drain(1)
        for path in (
            "/projects/big",
            "/projects/big/commits",
            f"{API}/opcodes/op1/history",
        ):
            median = statistics.median(at.send(path)[1] for _ in range(20))
            note(f"{path}: {1000 * median:.0f} ms")
        note(f"the database holds {at.stored() / 1e6:.0f} MB")
        peak = at.running.peak_megabytes()
        bench.report.expect(peak < 300, f"the server's peak: {peak:.0f} MB")

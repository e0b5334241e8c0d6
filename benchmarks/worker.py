"""A real worker's time and memory on a table of a million cases.

The tool is `cut`, which costs next to nothing. The second commit changes nothing, so
its upload holds only differences.
"""

import argparse
import os
import subprocess
import time

from conformance.harness import CannotRun

from .fleet import API, site
from .harness import Bench, count
from .world import World, make_history


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", type=count, default=1_000_000)


def measure(bench: Bench, args: argparse.Namespace) -> None:
    shas = make_history(bench.scratch / "repo", 2)
    world = World(args.cases, 10_000, 0, 1)
    with (bench.scratch / "cases.tsv").open("w") as table:
        table.write("asm\tbytes\n")
        for case in range(args.cases):
            answer = world.outcome(case, 0)[0]
            table.write(f"{world.opcode(case)} {answer}\t{answer}\n")
    suite = {"corpus": {"dir": "cases.tsv"}, "command": "cut -d ' ' -f 2"}
    with site(bench, {}, suite) as at:
        worker = subprocess.Popen(
            [bench.opwatch, "worker", "--server", at.running.url],
            cwd=bench.scratch,
            env={**os.environ, "OPWATCH_TOKEN": at.token, "OPWATCH_LOG": "warn"},
        )
        try:
            for sha, upload in zip(shas, ("whole", "of differences"), strict=True):
                at.push(sha)
                start = time.monotonic()
                while at.waiting():
                    time.sleep(0.2)
                commit = at.call(f"{API}/commits/{sha}")
                if commit["suites"][0].get("passing") != args.cases:
                    raise CannotRun(f"the suite did not pass: {commit['suites']}")
                bench.report.note(
                    f"with an upload {upload}: {time.monotonic() - start:.1f} s, "
                    f"of which the suite took {commit['runs'][0]['seconds']:.1f} s"
                )
        finally:
            worker.terminate()
            usage = os.wait4(worker.pid, 0)[2]
        peak = usage.ru_maxrss * 1024 / 1e6
        bench.report.expect(peak < 1000, f"its largest process: {peak:.0f} MB")
        bench.report.note(f"the server's peak: {at.running.peak_megabytes():.0f} MB")

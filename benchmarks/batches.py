"""Cases a second through `opwatch check`, in batches and with a process per case.

The peer is the same adapter behind a shell loop that starts it anew for each
request, on an even sample of the corpus. Both times include opwatch's start.
PYTHONPATH selects the unicorn.
"""

import argparse
import shlex
import sys
from pathlib import Path

from conformance.harness import ROOT, CannotRun, Json, read_table

from .harness import Bench, count

GOAL = 20
ADAPTERS = {"unicorn": "cpu.unicorn", "qemu": "cpu.qemu"}
VARIANTS = ("x86_64", "aarch64", "riscv64")
ONE_BY_ONE = """while read -r line; do printf '%s\\n' "$line" | {adapter}; done"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--driver", action="append", choices=ADAPTERS)
    parser.add_argument("--variant", action="append", choices=VARIANTS)
    parser.add_argument(
        "--sample",
        type=count,
        default=40,
        help="cases of each corpus that get a process each (default: 40)",
    )


def measure(bench: Bench, args: argparse.Namespace) -> None:
    for driver in args.driver or ADAPTERS:
        adapter = shlex.join([sys.executable, f"{ROOT}/adapters", ADAPTERS[driver]])
        together = {"driver": driver, "command": shlex.quote(sys.executable)}
        alone = {
            "driver": "lines",
            "command": shlex.join(["sh", "-c", ONE_BY_ONE.format(adapter=adapter)]),
            "timeout": "5m",
        }
        for variant in args.variant or VARIANTS:
            rows = read_table(ROOT / f"examples/simulators/{variant}.tsv")
            size = min(args.sample, len(rows))
            places = [at * len(rows) // size for at in range(size)]
            sample = [rows[at] for at in places]
            home = bench.scratch / f"{driver}-{variant}"
            fast, statuses = _rate(bench, home / "together", rows, together)
            slow, sampled = _rate(bench, home / "alone", sample, alone)
            differing = [
                f"{rows[at]['asm']}: {statuses[at]} in a batch, {status} alone"
                for at, status in zip(places, sampled, strict=True)
                if status != statuses[at]
            ]
            bench.report.expect(
                fast >= GOAL * slow and not differing,
                f"{driver}, {variant}: {fast:,.0f} cases a second against {slow:.1f}: "
                f"{fast / slow:.0f} times (goal {GOAL}); "
                f"{statuses.count('pass')} of {len(statuses)} pass",
                differing,
            )


def _rate(
    bench: Bench, home: Path, rows: list[dict[str, str]], keys: Json
) -> tuple[float, list[str]]:
    """Cases a second, and each row's status."""
    table = [rows[0], *(row.values() for row in rows)]
    seconds, cases = bench.check_table(
        home, table, {"kind": "execute"} | keys, "--jobs=1"
    )
    statuses = [case["status"] for case in sorted(cases, key=lambda c: c["line"])]
    if "pass" not in statuses:
        raise CannotRun(f"no case passes: {cases[0]}")
    return len(cases) / seconds, statuses

"""`opwatch check --format lit` against lit, and against the tools' processes alone.

An untimed run of lit warms the caches and records every call of an LLVM tool.
Replaying those calls, with their output discarded, gives the floor.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conformance.harness import JOBS, CannotRun, llvm_bin, write_script

from .harness import Bench, Timing, count, folder, timed

GOAL = 0.8
GOAL_MEGABYTES = 500
UTILITIES = ("FileCheck", "not", "count", "split-file")

RECORDER = """\
call=$(mktemp -d {calls}/XXXXXXXX)
printf '%s\\0' "$PWD" {tool} "$@" >"$call/words"
cat >"$call/stdin"
exec {tool} "$@" <"$call/stdin"
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=folder, metavar="DATA", help="holds llvm-mc")
    parser.add_argument("--release", type=int, default=22, help="LLVM's (default: 22)")
    parser.add_argument(
        "--rounds", type=count, default=2, help="the best counts (default: 2)"
    )
    parser.add_argument("--only", default="", metavar="PATH", help="a part of MC")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    if shutil.which("lit") is None:
        raise CannotRun("lit is missing: pip install lit")
    tests, tools = args.data / "llvm-mc/MC" / args.only, llvm_bin(args.release)
    utilities = _utilities(bench.scratch / "utilities")

    def lit(tools: Path, out: str) -> Timing:
        settings = [f"-Dbin={tools}", f"-Dutils={utilities}"]
        settings.append(f"-Dout={bench.scratch / out}")
        return timed(["lit", f"-j{JOBS}", *settings, tests], bench.scratch)

    calls = bench.scratch / "calls"
    calls.mkdir()
    for tool in tools.glob("llvm-*"):
        script = RECORDER.format(calls=shlex.quote(str(calls)), tool=tool)
        write_script(bench.scratch / "recorders" / tool.name, script)
    verdicts = lit(bench.scratch / "recorders", "recorded").stdout
    os.environ["PATH"] = f"{utilities}{os.pathsep}{os.environ['PATH']}"
    check: list[str | Path] = [bench.opwatch, "check", "--format=lit"]
    check += [f"--jobs={JOBS}", f"--tools={tools}", tests]

    lits, ours, floors = [], [], []
    for _ in range(args.rounds):
        lits.append(lit(tools, "timed"))
        ours.append(timed(check, bench.scratch))
        floors.append(_replay(calls))
    peer, own = (min(one.seconds for one in runs) for runs in (lits, ours))
    peers_peak, peak = (max(one.megabytes for one in runs) for runs in (lits, ours))
    floor = min(floors)

    report = bench.report
    totals = re.findall(r"^ +(\w[\w ]*?) *: +(\d+) \(", verdicts, re.MULTILINE)
    files = ", ".join(f"{number} {verdict.lower()}" for verdict, number in totals)
    report.note(f"lit -j{JOBS}: {peer:.2f} s, {peers_peak:.0f} MB; files: {files}")
    report.note(
        f"the tools' {len(os.listdir(calls))} processes alone: {floor:.2f} s, "
        f"{floor / peer:.2f} of lit"
    )
    report.expect(
        own <= GOAL * peer,
        f"opwatch check: {own:.2f} s, {own / peer:.2f} of lit (goal {GOAL}), "
        f"{own / floor:.2f} of the tools alone",
        ours[-1].stdout.strip().splitlines()[-1:],
    )
    report.expect(
        peak < GOAL_MEGABYTES,
        f"its largest process: {peak:.0f} MB (goal {GOAL_MEGABYTES})",
    )


def _utilities(links: Path) -> Path:
    """A folder of lit's helpers alone, so that every release gets the same ones."""
    links.mkdir()
    for name in UTILITIES:
        if not (llvm_bin(22) / name).exists():
            raise CannotRun(f"{name} is missing: apt install llvm-22-tools")
        (links / name).symlink_to(llvm_bin(22) / name)
    return links


def _replay(calls: Path) -> float:
    """The seconds that the recorded calls take."""

    def again(call: Path) -> None:
        cwd, *command = words[call]
        with (call / "stdin").open("rb") as stdin:
            sink = subprocess.DEVNULL
            subprocess.run(command, cwd=cwd, stdin=stdin, stdout=sink, stderr=sink)

    words = {
        call: (call / "words").read_bytes().split(b"\0")[:-1]
        for call in calls.iterdir()
    }
    if not words:
        raise CannotRun("lit ran no LLVM tool")
    writers = {call for call in words if words[call][1].endswith(b"/llvm-mc")}
    start = time.perf_counter()
    with ThreadPoolExecutor(JOBS) as pool:
        # The other tools read the objects that llvm-mc writes, so they wait for it.
        for group in (writers, words.keys() - writers):
            list(pool.map(again, sorted(group)))
    return time.perf_counter() - start

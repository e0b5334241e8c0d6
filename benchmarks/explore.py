"""The time of `opwatch explore`, against llvm-mc alone on the same inputs.

A first exploration records every run of llvm-mc. The peer then makes those runs again,
from files and into nothing. Both sides run one tool at a time. A second figure leaves
out of the peer's inputs the fences with which opwatch keeps a batch aligned.
"""

import argparse
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from conformance.harness import llvm_bin, run, write_script

from .harness import Bench, count, folder

GOAL = 1.5
FILES = (
    "Disassembler/AMDGPU/gfx90a_features.txt",
    "Disassembler/AArch64/basic-a64-instructions.txt",
    "RISCV/rvi-valid.s",
)
RECORDER = """call=$(mktemp {calls}/XXXXXXXX)
cat >"$call.in"
printf '%s\\n' {tool} "$@" >"$call"
exec {tool} "$@" <"$call.in"
"""

Call = tuple[list[str], Path]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=folder, help="the folder that holds llvm-mc")
    parser.add_argument("--file", action="append", help="under llvm-mc/MC; may repeat")
    parser.add_argument("--budget", type=count, help="(default: explore's own)")
    parser.add_argument("--runs", type=count, default=3, help="the best one counts")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    for at, name in enumerate(args.file or FILES):
        flags = [f"--budget={args.budget}"] if args.budget else []
        _measure(bench, bench.scratch / str(at), args.data, name, flags, args.runs)


def _measure(
    bench: Bench, home: Path, data: Path, name: str, flags: list[str], runs: int
) -> None:
    def explore(tools: Path) -> None:
        command: list[str | Path] = [bench.opwatch, "explore", "--format=lit", *flags]
        command += ["--jobs=1", "--good", tools, "--bad", tools]
        run([*command, data / "llvm-mc/MC" / name])

    (home / "calls").mkdir(parents=True)
    recorder = RECORDER.format(calls=home / "calls", tool=llvm_bin(22) / "llvm-mc")
    write_script(home / "llvm-mc", recorder)
    explore(home)
    inputs = sorted((home / "calls").glob("*.in"))
    calls = [(path.with_suffix("").read_text().splitlines(), path) for path in inputs]
    bare = [_without_fences(call) for call in calls]
    own, own_cpu = min(clock(lambda: explore(llvm_bin(22))) for _ in range(runs))
    peer, peer_cpu = min(clock(lambda: replay(calls)) for _ in range(runs))
    unfenced, _ = min(clock(lambda: replay(bare)) for _ in range(runs))
    bench.report.expect(
        own <= GOAL * peer,
        f"{name}: {own:.2f} s against {peer:.2f} s for {len(calls)} runs of llvm-mc: "
        f"{own / peer:.2f} times (goal {GOAL}); {own_cpu / peer_cpu:.2f} in CPU time",
    )
    bench.report.note(f"{own / unfenced:.2f} times llvm-mc's time without the fences")


def _without_fences(call: Call) -> Call:
    command, path = call
    lines = path.read_text().splitlines(keepends=True)
    if "--disassemble" not in command or len(set(lines[1::2])) != 1:
        return call
    path.with_suffix(".bare").write_text("".join(lines[::2]))
    return command, path.with_suffix(".bare")


def replay(calls: list[Call]) -> None:
    nowhere, env = subprocess.DEVNULL, {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    for command, path in calls:
        with path.open() as stdin:
            subprocess.run(
                command,
                stdin=stdin,
                stdout=nowhere,
                stderr=nowhere,
                env=env,
                check=False,
            )


def clock(action: Callable[[], None]) -> tuple[float, float]:
    """Seconds by the clock, and seconds of child processes' CPU."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, used = time.perf_counter(), cpu()
    action()
    return time.perf_counter() - start, cpu() - used

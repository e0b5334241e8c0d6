"""Cases a second through driver `file`, against a process for each case.

The peer is the same assembler behind driver `exec`, on the same table and the same
cores. One case in a hundred is a branch, and so runs alone under both.
"""

import argparse
import random
from pathlib import Path

from conformance.harness import Json

from .harness import Bench, count

GOAL = 20
REGISTERS = ("ax", "bx", "cx", "dx", "si", "di")
OPCODES = ("add", "sub", "and", "or", "xor", "cmp", "mov", "adc", "sbb", "test")
ALONE = "f=$(mktemp); echo {asm} >$f; nasm -o /dev/stdout $f | od -An -tx1; rm $f"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases", type=count, default=5000, help="the table's rows (default: 5000)"
    )


def measure(bench: Bench, args: argparse.Namespace) -> None:
    draw = random.Random(1)
    rows = [
        f"{draw.choice(OPCODES)} {draw.choice(REGISTERS)}, {at}"
        if at % 100
        else f"jmp {at}"
        for at in range(args.cases)
    ]
    together = {"driver": "file", "command": "nasm -o {output} {source}"}
    fast, answers = _run(bench, bench.scratch / "file", rows, together)
    alone = {"driver": "exec", "command": ALONE}
    slow, right = _run(bench, bench.scratch / "exec", rows, alone)
    differing = [row for row in rows if answers[row] != right[row]]
    bench.report.expect(
        slow >= GOAL * fast and not differing,
        f"{len(rows):,} cases in {fast:.2f} s against {slow:.1f} s: "
        f"{slow / fast:.0f} times (goal {GOAL})",
        differing,
    )


def _run(
    bench: Bench, home: Path, rows: list[str], keys: Json
) -> tuple[float, dict[str, str]]:
    """The time, and each row's answer."""
    table = [["asm", "bytes"], ["nop", "90"], *([row, ""] for row in rows)]
    seconds, cases = bench.check_table(home, table, {"kind": "encode"} | keys)
    return seconds, {case["input"]: case["observed"] for case in cases}

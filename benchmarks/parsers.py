"""The cost of reading each format, at one size and at four times that size.

Time and memory must grow no faster than the file, within a margin for noise.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

from .harness import Bench, Timing, count, timed

Maker = Callable[[int], str]

GROWTH = 4
MARGIN = 1.5


def _rows(row: Callable[[int], str], head: str = "", tail: str = "") -> Maker:
    return lambda size: head + "".join(map(row, range(size))) + tail


RESULTS: dict[str, Maker] = {
    "tap": _rows(lambda n: f"not ok - t{n}\n  ---\n  message: m\n  ...\n"),
    "dejagnu": _rows(lambda n: f"Running ./a{n}.exp ...\nFAIL: t{n}\n"),
    "junit": _rows(
        lambda n: f"<testcase name='t{n}'><failure>a&lt;</failure></testcase>\n",
        "<testsuite>",
        "</testsuite>",
    ),
    "lit-json": lambda size: json.dumps(
        {"tests": [{"name": f"S :: {n}.s", "code": "FAIL"} for n in range(size)]}
    ),
    "check-json": _rows(
        lambda n: f'{{"kind":"encode","input":"add {n}","status":"pass"}}\n'
    ),
}

CORPORA: dict[str, Maker] = {
    "table": _rows(lambda n: f"{n:08x},{n:08x}\n", "asm,bytes\n"),
    "listing": _rows(lambda n: f"  {n:x}:\t{n:08x} \tadd r{n}\n"),
    "capstone": _rows(
        lambda n: (
            f"- input: {{bytes: {list(n.to_bytes(4))}, arch: x}}\n"
            "  expected: {insns: [{asm_text: nop}]}\n"
        ),
        "test_cases:\n",
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size", type=count, default=100_000, help="records in the smaller file"
    )


def _read(bench: Bench, name: str, file: Path) -> Timing:
    if name in RESULTS:
        return timed([bench.opwatch, "import", "--dry-run", file], bench.scratch)
    suite = {"name": name, "kind": "decode", "format": name, "driver": "lines"}
    keys = {"corpus": {"dir": file}, "command": "cat"}
    config = bench.context().config({"name": "p", "repo": "."}, suite | keys)
    return timed([bench.opwatch, "check", "--config", config], bench.scratch)


def measure(bench: Bench, args: argparse.Namespace) -> None:
    file = bench.scratch / "file"
    for name, make in (RESULTS | CORPORA).items():
        timings = []
        for size in (args.size, args.size * GROWTH):
            file.write_text(make(size))
            timings.append(_read(bench, name, file))
        small, large = timings
        time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        bench.report.expect(
            max(time, memory) <= GROWTH * MARGIN,
            f"{name}: {GROWTH} times the file takes {time:.1f} times the time "
            f"({large.seconds:.2f} s) and {memory:.1f} times the memory "
            f"({large.megabytes:.0f} MB)",
        )

"""What `opwatch audit` finds at its default budget, and the time that it takes.

The tool is llvm-mc 22 behind a filter that spoils its text, and the reference is the
same program without it. Each fault is in another opcode, so one audit looks for all.
The opcodes and values come from random words, and not from the audit's own inputs.

The opcodes that it must reach are those in LLVM's own disassembler tests. Its time is
held against llvm-mc alone on the same inputs, with one tool at a time on both sides.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from pathlib import Path

from conformance.harness import CannotRun, Json, llvm_bin, write_script

from .explore import RECORDER, clock, replay
from .harness import Bench, count, folder

FOUND, REACHED, TIME = 0.9, 0.95, 1.5
TARGETS = {
    "aarch64": ("aarch64 +all", "AArch64"),
    "riscv64": ("riscv64 +m,+a,+f,+d,+c,+zba,+zbb,+v", "RISCV"),
    "gfx1100": ("amdgcn gfx1100", "AMDGPU"),
}
NUMBER = re.compile(r"(?<![.\w])[a-z#]?(\d+)\b")
FILTER = """
import json, re, sys
faults, seen = json.load(open(sys.argv[1])), set()
number = re.compile({pattern!r})
for line in sys.stdin:
    opcode = (line.split() or [""])[0]
    seen.add(opcode)
    if opcode in faults:
        kind, place, value = faults[opcode]
        found = list(number.finditer(line, line.index(opcode) + len(opcode)))
        if place < len(found):
            (start, end), old = found[place].span(1), int(found[place][1])
            new = {{"operand": old ^ 1, "bit": old & ~value}}
            new = new.get(kind, old ^ (old == value))
            line = line[:start] + str(new) + line[end:]
    sys.stdout.write(line)
open(sys.argv[2], "a").write(" ".join(seen) + "\\n")
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=folder, help="the folder that holds llvm-mc")
    parser.add_argument("--target", choices=TARGETS, default="aarch64")
    parser.add_argument("--faults", type=count, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time", action="store_true", help="measure only the time")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    variant, tests = TARGETS[args.target]
    if args.time:
        return _time(bench, variant)
    home = bench.scratch
    faults = _choose(variant, args.faults, random.Random(args.seed))
    (home / "faults.json").write_text(json.dumps(faults))
    (home / "filter.py").write_text(FILTER.format(pattern=NUMBER.pattern))
    spoil = f"{sys.executable} filter.py faults.json seen"
    write_script(home / "tool", f'{llvm_bin(22)}/llvm-mc "$@" | {spoil}')
    lines = _audit(bench, variant, {"command": "./tool"}, llvm_bin(22))
    wrong = {line["expected"].split()[0] for line in lines if line["status"] == "fail"}
    found = wrong & faults.keys()
    bench.report.expect(
        len(found) >= FOUND * len(faults) and wrong <= found,
        f"{variant}: {len(found)} of {len(faults)} faults found (goal {FOUND:.0%}), "
        f"and {len(wrong - found)} other opcodes blamed",
    )
    missed = [f"{opcode} {faults[opcode]}" for opcode in faults.keys() - found]
    bench.report.note(f"missed: {', '.join(sorted(missed)) or 'none'}")

    rows: set[bytes] = set()
    for path in (args.data / "llvm-mc/MC/Disassembler" / tests).glob("*.txt"):
        listed = re.findall(r"(?m)^\[?((?:0x\w\w[, ]*)+)", path.read_text())
        rows |= {bytes.fromhex(re.sub("0x|,", "", row)) for row in listed}
    known = {text.split()[0] for text in _decode(variant, sorted(rows))}
    lacking = known - set((home / "seen").read_text().split())
    bench.report.expect(
        bool(known) and len(lacking) <= (1 - REACHED) * len(known),
        f"{variant}: {len(known) - len(lacking)} of the {len(known)} opcodes of "
        f"LLVM's tests reached (goal {REACHED:.0%})",
    )
    bench.report.note(f"not reached: {' '.join(sorted(lacking)[:40]) or 'none'}")


def _decode(variant: str, rows: list[bytes]) -> list[str]:
    """The text of each instruction in some rows."""
    triple, *more = variant.split()
    flags = [f"--{'mattr' if '+' in word else 'mcpu'}={word}" for word in more]
    command = [f"{llvm_bin(22)}/llvm-mc", "--disassemble", f"--triple={triple}", *flags]
    source = "".join(f"[{' '.join(map(hex, row))}]\n" for row in rows)
    ran = subprocess.run(
        command, input=source, text=True, capture_output=True, check=False
    )
    lines = (re.split(" (?://|#|;) ", line)[0] for line in ran.stdout.splitlines())
    return [line.strip() for line in lines if line.strip() and "/*" not in line]


def _choose(variant: str, faults: int, rng: random.Random) -> Json:
    """By opcode: the kind of fault, which number has it, and a value or a bit."""
    texts = _decode(variant, [rng.randbytes(4) for _ in range(200_000)])
    examples = {text.split()[0]: text for text in texts}
    chosen: Json = {}
    for opcode in rng.sample(sorted(examples), len(examples)):
        numbers = [int(own) for own in NUMBER.findall(examples[opcode], len(opcode))]
        places = [place for place, value in enumerate(numbers) if value]
        if places and len(chosen) < faults:
            place, kind = rng.choice(places), rng.choice(["operand", "value", "bit"])
            bits = [1 << bit for bit in range(64) if numbers[place] >> bit & 1]
            value = rng.choice(bits) if kind == "bit" else numbers[place]
            chosen[opcode] = [kind, place, value]
    return chosen


def _audit(
    bench: Bench, variant: str, keys: Json, tools: Path, *flags: str
) -> list[Json]:
    reference = {"driver": "llvm-mc", "variant": variant, "tools": str(tools)}
    suite = {"name": "s", "kind": "decode", "driver": "llvm-mc", "reference": reference}
    config = bench.context().config({"name": "tool", "repo": "."}, suite | keys)
    command: list[str | Path] = [bench.opwatch, "audit", "--json", "--config", config]
    ran = subprocess.run(
        [*command, *flags],
        cwd=bench.scratch,
        text=True,
        capture_output=True,
        check=False,
    )
    if ran.returncode > 1:
        raise CannotRun(ran.stderr[-2000:])
    return [json.loads(line) for line in ran.stdout.splitlines()]


def _time(bench: Bench, variant: str) -> None:
    def audit(tool: Path, reference: Path) -> None:
        _audit(bench, variant, {"command": f"{tool}/llvm-mc"}, reference, "--jobs=1")

    calls = bench.scratch / "calls"
    calls.mkdir()
    for release in (19, 22):
        (bench.scratch / str(release)).mkdir()
        recorder = RECORDER.format(calls=calls, tool=llvm_bin(release) / "llvm-mc")
        write_script(bench.scratch / f"{release}/llvm-mc", recorder)
    audit(bench.scratch / "19", bench.scratch / "22")
    own, _ = clock(lambda: audit(llvm_bin(19), llvm_bin(22)))
    inputs = sorted(calls.glob("*.in"))
    made = [(path.with_suffix("").read_text().splitlines(), path) for path in inputs]
    peer, _ = clock(lambda: replay(made))
    bench.report.expect(
        own <= TIME * peer,
        f"{variant}: {own:.1f} s against {peer:.1f} s for {len(made)} runs of "
        f"llvm-mc: {own / peer:.2f} times (goal {TIME})",
    )

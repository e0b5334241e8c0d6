"""Seeded faults that the shared tests miss, and how many exploration finds.

A fault misprints one value of one operand of one mnemonic. It is made from text, by
writing another value into a test's instruction and assembling that, so it owes nothing
to how exploration finds fields. A file's faults are in different mnemonics, and are
all seeded at once.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .explore import explore, filtered, flags
from .harness import CannotRun, Case, Context, llvm_bin, run

SEED = 1
GOAL = 0.9
# For each target, its share of the 100, and the small file that gives the sample.
TARGETS = {
    "AMDGPU": (34, "Disassembler/AMDGPU/gfx1250_dasm_vop1_dpp16.txt"),
    "AArch64": (33, "Disassembler/AArch64/arm64-logical.txt"),
    "RISCV": (33, "RISCV/rv64i-valid.s"),
}
SAMPLE = 4
PER_FILE = 7
# The characters between words. The wrapper splits a line at the same ones.
BETWEEN = r"][ \t,(){}!|"
WORD = re.compile(f"[^{BETWEEN}]+".replace("][", r"\]\["))
IMMEDIATE = re.compile(r"(#|\w+:)?-?(0x[0-9a-f]+|\d+)")
COMMENT = re.compile(r"\s(//|;|#)\s.*")
WRAPPER = """
BEGIN { while ((getline < table) > 0) { at[$1] = $2; value[$1] = $3; wrong[$1] = $4 } }
$1 in at {
    done = ""; rest = $0
    for (n = 0; match(rest, /[^BETWEEN]+/); n++) {
        word = substr(rest, RSTART, RLENGTH)
        if (n == at[$1] && word "" == value[$1] "") word = wrong[$1]
        done = done substr(rest, 1, RSTART - 1) word
        rest = substr(rest, RSTART + RLENGTH)
    }
    print done rest; next
}
{ print }
""".replace("BETWEEN", BETWEEN)

Value = tuple[str, int, str]


@dataclass(frozen=True)
class Fault:
    """`value` is a mnemonic, a word's place in its text, and the word."""

    value: Value
    wrong: str
    example: str


def check(context: Context) -> None:
    root, chance = context.data / "llvm-mc/MC", random.Random(SEED)
    missed: list[str] = []
    seeded = 0
    for target, (share, small) in TARGETS.items():
        files = sorted(p for p in root.rglob("*.*") if target in p.parts)
        cases = _cases(context, files if context.full else [root / small])
        tested = {value for _, text in _printed(cases) for value in _values(text)}
        chance.shuffle(files)
        wanted = share if context.full else SAMPLE
        for file in files if context.full else [root / small]:
            own = _cases(context, [file]) if context.full else cases
            faults = _invent(own, tested, min(wanted, PER_FILE), chance)
            if faults:
                missed += _seek(context, file, own, faults)
                wanted, seeded = wanted - len(faults), seeded + len(faults)
            if not wanted:
                break
        else:
            raise CannotRun(f"{target} has room for too few faults")
    context.report.expect(
        seeded - len(missed) >= GOAL * seeded,
        f"{seeded - len(missed)} of {seeded} seeded faults are found; "
        f"at least {GOAL:.0%} must be",
        missed,
    )


def _values(text: str) -> list[Value]:
    words = WORD.findall(COMMENT.sub("", text))
    return [(words[0], at, word) for at, word in enumerate(words) if at]


def _cases(context: Context, files: list[Path]) -> list[Case]:
    return context.check("--format=lit", "--tools", llvm_bin(22), *files)


def _printed(cases: list[Case]) -> Iterator[tuple[str, str]]:
    """The variant and text of each instruction that llvm-mc printed."""
    for case in cases:
        if case.kind in ("encode", "decode", "roundtrip"):
            for line in case.observed.split("\n"):
                yield case.variant, COMMENT.sub("", " ".join(line.split()))


def _invent(
    cases: list[Case], tested: set[Value], most: int, chance: random.Random
) -> list[Fault]:
    """Draws mnemonics evenly, and then an instruction and an operand of each."""
    instructions = defaultdict(list)
    for variant, text in _printed(cases):
        if text[:1].isalpha() and _values(text) and "|" not in variant:
            instructions[text.split()[0]].append((variant, text))
    names = sorted({word for _, _, word in tested if not IMMEDIATE.fullmatch(word)})
    faults: list[Fault] = []
    for mnemonic in chance.sample(sorted(instructions), len(instructions)):
        variant, text = chance.choice(sorted(instructions[mnemonic]))
        _, at, word = chance.choice(_values(text))
        place = list(WORD.finditer(text))[at]
        others = _others(word, names, chance)
        lines = [
            text[: place.start()] + other + text[place.end() :] for other in others
        ]
        own, *assembled = _assemble(variant, [text, *lines])
        for example, length in filter(None, assembled):
            changed = [v for v in _values(example) if v not in _values(text)]
            fits = own and own[1] == length and len(changed) == 1
            if fits and changed[0][:2] == (mnemonic, at) and changed[0] not in tested:
                faults.append(Fault(changed[0], word, example))
                break
        if len(faults) == most:
            break
    return faults


def _others(word: str, names: list[str], chance: random.Random) -> list[str]:
    """Values to try in a word's place. The first that assembles is taken.

    An immediate's come widest first, so that it is drawn from its whole field.
    """
    if immediate := IMMEDIATE.fullmatch(word):
        return [
            f"{immediate[1] or ''}{sign * (chance.getrandbits(bits) & -step)}"
            for bits in range(32, 0, -1)
            for step in (1, 2, 4, 8, 16)
            for sign in chance.sample((1, -1), 2)
        ]
    others = chance.sample(names, min(len(names), 20))
    for bits in (8, 7, 6, 5, 4, 3) * 4:
        shift = chance.getrandbits(bits)
        if pair := re.fullmatch(r"(\d+):(\d+)", word):
            others.append(f"{shift}:{shift + int(pair[2]) - int(pair[1])}")
        else:
            others.append(re.sub(r"\d+", str(shift), word, count=1))
    return chance.sample(others, len(others))


def _assemble(variant: str, lines: list[str]) -> list[tuple[str, int] | None]:
    """Each line as llvm-mc prints it, and its length, if it needs no fixup."""
    command = [f"{llvm_bin(22)}/llvm-mc", "--show-encoding", *flags(variant)]
    source = "".join(f"line_{at}:\n{line}\n" for at, line in enumerate(lines))
    output = run(command, stdin=source, allow=None).stdout
    assembled: list[tuple[str, int] | None] = [None] * len(lines)
    pattern = r"line_(\d+):\n(.*)encoding: \[((?:0x\w\w,?)+)\]\n(?=line_|\Z)"
    for at, text, encoding in re.findall(pattern, output):
        plain = " ".join(COMMENT.sub("", text).split())
        assembled[int(at)] = plain, encoding.count("0x")
    return assembled


def _seek(
    context: Context, file: Path, cases: list[Case], faults: list[Fault]
) -> list[str]:
    """Seeds a file's faults and explores it. Gives those that were missed."""
    table, program = context.scratch / "faults", context.scratch / "faults.awk"
    rows = (" ".join(map(str, (*fault.value, fault.wrong))) for fault in faults)
    table.write_text("".join(f"{row}\n" for row in rows))
    program.write_text(WRAPPER)
    good, command = llvm_bin(22), f"LC_ALL=C awk -v table={table} -f {program}"
    bad = filtered(context.scratch / "bad", good, command)
    with_faults = context.check("--format=lit", "--tools", bad, file)
    failing = [sum(case.failed for case in each) for each in (cases, with_faults)]
    found = explore(context, good, bad, file)
    values = {fault.value for fault in faults}
    shown = [values.intersection(_values(case["expected"])) for case in found]
    missed = [fault for fault in faults if not any(fault.value in s for s in shown)]
    context.report.expect(
        failing[0] == failing[1] and all(shown),
        f"{file.name}: its cases miss {len(faults)} faults; exploration finds "
        f"{len(faults) - len(missed)}, and nothing else",
        [str(case) for case, own in zip(found, shown, strict=True) if not own][:20],
    )
    return [f"missed {fault.value[2]} in {fault.example}" for fault in missed]

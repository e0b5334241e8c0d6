"""Round trips flag a test that expects the wrong answer, and few others."""

import re
from pathlib import Path

from .harness import Case, Context, llvm_bin, tally, write_script

FEATURES = "MC/Disassembler/AMDGPU/gfx90a_features.txt"
SAMPLE_FILES = 30
MOST_FALSE_FLAGS = 0.001
RIGHT_TEXT = "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], 1.0"
WRONG_TEXT = "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], 0"


def check(context: Context) -> None:
    root = context.data / "llvm-mc"
    others = [
        path.relative_to(root)
        for path in (root / "MC/Disassembler").rglob("*")
        if path.suffix in (".txt", ".s") and path != root / FEATURES
    ]
    chosen = map(str, context.sample(others, SAMPLE_FILES))
    cases = _round_trips(context, llvm_bin(22), root, FEATURES, *chosen)
    decodes = [case for case in cases if case.kind == "decode"]
    flagged = [case for case in decodes if case.suspect]
    context.report.expect(
        len(flagged) <= MOST_FALSE_FLAGS * len(decodes),
        f"{len(flagged)} false flags in {len(decodes):,} decode cases; "
        f"at most {MOST_FALSE_FLAGS:.1%} may be",
        [tally(f"{case.opcode} ({Path(case.file).name})" for case in flagged)],
    )
    differing = [c for c in decodes if c.file == FEATURES and _differs_in_0x4000(c)]
    wrong = [case for case in differing if case.suspect]
    context.report.expect(
        differing and not wrong,
        f"{len(wrong)} flags on the {len(differing)} lines of {Path(FEATURES).name} "
        "that rightly differ in bit 0x4000",
        map(str, wrong),
    )
    _reenact_d143573(context, root / FEATURES)


def _round_trips(context: Context, tools: Path, root: Path, *paths: str) -> list[Case]:
    options = ("--format=lit", "--round-trips", "--tools", str(tools))
    return context.check(*options, *paths, cwd=root)


def _differs_in_0x4000(case: Case) -> bool:
    again = re.findall(r"0x(\w\w)", case.observed.partition("encoding:")[2])
    before, after = bytes.fromhex(case.input), bytes.fromhex("".join(again))
    return int.from_bytes(before, "little") ^ int.from_bytes(after, "little") == 0x4000


def _reenact_d143573(context: Context, original: Path) -> None:
    """A decoder prints 1.0 as 0, and the test is edited to expect that."""
    text = original.read_text()
    line = text[: text.index(RIGHT_TEXT)].count("\n") + 2
    copy = context.scratch / original.name
    copy.write_text(text.replace(RIGHT_TEXT, WRONG_TEXT))
    pattern = RIGHT_TEXT.replace("[", r"\[")
    real = llvm_bin(22) / "llvm-mc"
    tools = context.scratch / "tools"
    write_script(
        tools / "llvm-mc",
        f'case "$*" in *-disassemble*) ;; *) exec {real} "$@" ;; esac\n'
        f"{real} \"$@\" | sed 's/{pattern}/{WRONG_TEXT}/'\n",
    )
    cases = _round_trips(context, tools, context.scratch, copy.name)
    flagged = [case for case in cases if case.suspect]
    context.report.expect(
        not any(case.failed for case in cases)
        and [case.line for case in flagged] == [line],
        f"D143573, re-enacted: every case passes, and line {line} alone is flagged",
        [f"line {case.line}: {case.note}" for case in flagged]
        + [str(case) for case in cases if case.failed],
    )

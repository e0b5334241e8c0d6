"""`opwatch explore` on the gfx90a incident, identical builds and two real releases."""

import json
import re
import shlex
from pathlib import Path

from .harness import JOBS, CannotRun, Context, Json, llvm_bin, run, write_script

FEATURES = "llvm-mc/MC/Disassembler/AMDGPU/gfx90a_features.txt"
FLOAT = r"-?[0-9]\.[0-9]+"
PACKED = {"v_pk_add_f32", "v_pk_fma_f32", "v_pk_mov_b32", "v_pk_mul_f32"}
BETWEEN_RELEASES = "llvm-mc/MC/Disassembler/AMDGPU/gfx9_sopp.txt"


def explore(
    context: Context, good: Path, bad: Path, test: Path, budget: int | None = None
) -> list[Json]:
    """Runs `opwatch explore`, whose exit status must agree with its differences.

    A budget must be spent in full, so that finding nothing means something.
    """
    command: list[str | Path] = [context.opwatch, "explore", "--format=lit", "--json"]
    command += [f"--jobs={JOBS}", "--good", good, "--bad", bad, test]
    command += [f"--budget={budget}"] if budget else []
    done = run(command, cwd=context.scratch, allow=(0, 1))
    found = [json.loads(line) for line in done.stdout.split("\n") if line]
    if done.returncode != bool(found):
        raise CannotRun(f"exit status {done.returncode} disagrees with the differences")
    if budget and f" and {budget:,} more" not in done.stderr:
        raise CannotRun(f"the budget of {budget:,} was not spent: {done.stderr}")
    return found


def filtered(folder: Path, tools: Path, command: str) -> Path:
    """A folder of `tools`, with llvm-mc's output put through a command."""
    script = shlex.quote(f'{tools}/llvm-mc "$@" | {command}')
    write_script(folder / "llvm-mc", f'exec bash -o pipefail -c {script} - "$@"\n')
    write_script(folder / "llvm-objdump", f'exec {tools}/llvm-objdump "$@"\n')
    return folder


def flags(variant: str) -> list[str]:
    """The flags of llvm-mc for a variant such as `amdgcn gfx90a +xnack`."""
    triple, *words = variant.split(" | ")[0].split()
    names = {"-": "", "+": "--mattr="}
    return [f"--triple={triple}", *(names.get(w[0], "--mcpu=") + w for w in words)]


def check(context: Context) -> None:
    _check_incident(context)
    _check_releases(context)


def _check_incident(context: Context) -> None:
    blocks = (context.data / FEATURES).read_text().split("\n\n")
    test = context.scratch / "gfx90a.txt"
    test.write_text("\n\n".join(b for b in blocks if not re.search(FLOAT, b)))
    good = llvm_bin(22)
    bad = filtered(context.scratch / "bad", good, f"sed -E '/v_pk_/s/ {FLOAT}/ 0/g'")
    cases = context.check("--format=lit", "--tools", bad, test)
    context.report.expect(
        not any(case.failed for case in cases),
        f"gfx90a: the {len(cases)} cases without a float constant miss the fault",
    )
    found = explore(context, good, bad, test)
    opcodes = {case["opcode"] for case in found}
    others = [
        str(case)
        for case in found
        if not case["opcode"].startswith("v_pk_")
        or re.sub(f" {FLOAT}", " 0", case["expected"]) != case["observed"]
    ]
    context.report.expect(
        opcodes >= PACKED and not others,
        f"gfx90a: {len(found)} differences in {', '.join(sorted(opcodes))}",
        others[:20],
    )
    context.report.expect(
        any("bits 50 to 58, third source" in case["note"] for case in found),
        "gfx90a: the wrong bits are labelled with their operand",
    )
    found = explore(context, good, good, test, 100_000 if context.full else 20_000)
    context.report.expect(
        not found, f"identical builds: {len(found)} differences", map(str, found[:20])
    )


def _check_releases(context: Context) -> None:
    """The first difference of each kind is decoded again, alone, by both releases."""
    good, bad = llvm_bin(19), llvm_bin(22)
    test = context.data / BETWEEN_RELEASES
    found = explore(context, good, bad, test, 60_000)
    unseen = [case for case in found if "the corpus has" not in case["note"]]
    examples = {case["difference"]: case for case in reversed(unseen)}.values()
    context.report.expect(
        examples and all(_is_real(case, good, bad) for case in examples),
        f"LLVM 19 against 22: {len(unseen):,} differences that {test.name} misses",
        (f"{c['input']}: {c['expected']} -> {c['observed']}" for c in examples),
    )


def _is_real(case: Json, good: Path, bad: Path) -> bool:
    group = " ".join(f"{byte:#04x}" for byte in bytes.fromhex(case["input"]))

    def says(tools: Path, answer: str) -> bool:
        command = [f"{tools}/llvm-mc", "--disassemble", *flags(case["variant"])]
        done = run(command, stdin=f"[{group}]\n", allow=None)
        if answer.startswith("signal"):
            return done.returncode < 0
        if answer.startswith("error"):
            return "invalid instruction encoding" in done.stderr
        return done.returncode == 0 and answer in " ".join(done.stdout.split())

    return says(good, case["expected"]) and says(bad, case["observed"])

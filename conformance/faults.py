"""Seeded faults: one wrong line of llvm-mc's output must fail one instruction.

Real output is recorded and replayed with one line altered. A fault counts only
if the real FileCheck passes the recording and fails the altered one.
"""

import itertools
import shutil
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random

from . import mutate, origins, replay
from .harness import JOBS, CannotRun, Case, Context, read_table, tally
from .replay import Call, Output

FAULTS = 1000
SAMPLE_FAULTS = 100
SAMPLE_FILES = 36
SEED = 1
LARGEST_FILE = 24_000
MOST_RUN_LINES = 12
ATTEMPTS = 6
MOST_ROUNDS = 20


@dataclass(frozen=True)
class Recording:
    call: Call
    output: Output
    # Each output line of known origin: its stream, its index and its source line.
    lines: list[tuple[str, int, int]]


@dataclass(frozen=True)
class Fault:
    call: Call
    output: Output
    line: int
    kind: str
    before: str
    after: str
    repeated: bool


def check(context: Context) -> None:
    root = context.data / "llvm-mc"
    files = [
        root / row["path"]
        for row in read_table(root / "verdicts.tsv")
        if row[str(replay.RELEASE)] == "PASS" and _is_small(root / row["path"])
    ]
    files = context.sample(files, SAMPLE_FILES)
    wanted = FAULTS if context.full else SAMPLE_FAULTS
    with ThreadPoolExecutor(JOBS) as pool:
        found = pool.map(partial(_record, context.scratch), files)
        recorded = {file: r for file, r in zip(files, found, strict=True) if r}
        wrong = [case for case in _run(context, list(recorded), []) if case.failed]
        context.report.expect(
            not wrong,
            f"unaltered replays of {len(recorded)} of {len(files)} small files pass "
            "(the rest print no checked text of provable origin)",
            map(str, wrong[:10]),
        )
        results: list[tuple[Fault, list[Case]]] = []
        for number in itertools.count():
            if len(results) == wanted:
                break
            if number == MOST_ROUNDS:
                raise CannotRun(f"only {len(results)} faults could be seeded")
            chosen = list(recorded.values())
            Random(f"{SEED} {number}").shuffle(chosen)
            seed = partial(_seed, context.scratch, number)
            seeded = pool.map(seed, chosen[: 2 * (wanted - len(results)) + 10])
            faults = [fault for fault in seeded if fault][: wanted - len(results)]
            failed = defaultdict(list)
            for case in _run(context, [fault.call.file for fault in faults], faults):
                if case.failed:
                    failed[root / case.file].append(case)
            results += [(fault, failed[fault.call.file]) for fault in faults]
    _report(context, results)


def _is_small(file: Path) -> bool:
    small = file.stat().st_size <= LARGEST_FILE
    return small and len(replay.run_lines(file)) <= MOST_RUN_LINES


def _filecheck_passes(scratch: Path, call: Call, output: Output) -> bool:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        tools = Path(folder)
        replay.install(tools, tools)
        call.save(output, tools)
        return call.passes(tools)


def _record(scratch: Path, file: Path) -> list[Recording]:
    recordings = []
    for call in replay.calls(file):
        # Such checks cover a dump of the object's sections, and no line of llvm-mc's.
        if "llvm-readobj" in call.script:
            continue
        output = call.record()
        if not _filecheck_passes(scratch, call, output):
            continue
        call.save(output, scratch / "recorded")
        lines = [("stdout", *pair) for pair in origins.of_stdout(call, output).items()]
        if "2>&1" in call.script or "%t" in call.script:
            lines += [
                ("stderr", *pair) for pair in origins.of_stderr(call, output).items()
            ]
        if lines:
            recordings.append(Recording(call, output, lines))
    return recordings


def _seed(scratch: Path, number: int, recordings: list[Recording]) -> Fault | None:
    """A fault that a check covers, for one file and round, if one is soon found."""
    random = Random(f"{SEED} {number} {recordings[0].call.file.parts[-2:]}")
    for _ in range(ATTEMPTS):
        recording = random.choice(recordings)
        stream, at, line = random.choice(recording.lines)
        lines = getattr(recording.output, stream).split("\n")
        before, repeated = lines[at], lines.count(lines[at]) > 1
        alter = mutate.instruction if stream == "stdout" else mutate.diagnostic
        kind, lines[at] = alter(before, random)
        text = "\n".join(lines)
        if stream == "stdout":
            output = replace(recording.output, stdout=text)
        else:
            output = replace(recording.output, stderr=text)
        if not _filecheck_passes(scratch, recording.call, output):
            call = recording.call
            return Fault(call, output, line, kind, before, lines[at], repeated)
    return None


def _run(context: Context, files: list[Path], faults: list[Fault]) -> list[Case]:
    """One run of opwatch, with at most one fault in each file."""
    tools = context.scratch / "tools"
    replay.install(tools, tools / "altered", context.scratch / "recorded")
    replay.add_other_tools(tools)
    for fault in faults:
        fault.call.save(fault.output, tools / "altered")
    root = context.data / "llvm-mc"
    paths = [file.relative_to(root) for file in files]
    cases = context.check("--format=lit", "--tools", tools, *paths, cwd=root)
    shutil.rmtree(tools)
    return cases


def _verdict(fault: Fault, failed: list[Case]) -> str:
    if not failed:
        return "passed"
    if any(case.kind == "test" for case in failed):
        return "failed a whole test"
    own = {(case.input, case.expected) for case in failed if case.line == fault.line}
    if not own:
        return "failed another instruction"
    # Repeats with one expectation are one case, printed at each of its places.
    others = (case for case in failed if case.line != fault.line)
    if any((case.input, case.expected) not in own for case in others):
        return "failed others too"
    return "alone"


def _report(context: Context, results: list[tuple[Fault, list[Case]]]) -> None:
    report = context.report
    faults = [fault for fault, _ in results]
    misses = defaultdict(list)
    for fault, failed in results:
        verdict = _verdict(fault, failed)
        if verdict != "alone":
            misses[verdict].append(
                f"{verdict}: {fault.call.file.relative_to(context.data)}:{fault.line} "
                f"[{' '.join(fault.call.options)}] {fault.before!r} became "
                f"{fault.after!r}; failed lines {sorted({c.line for c in failed})[:8]}"
            )
    report.note(
        f"{len(faults):,} faults in {len({f.call.file for f in faults})} files and "
        f"{len({f.call for f in faults})} RUN lines: {tally(f.kind for f in faults)}; "
        f"{sum(f.call.disassembles for f in faults)} in disassembly, "
        f"{sum(f.repeated for f in faults)} in a line that is printed more than once"
    )
    alone = len(faults) - sum(map(len, misses.values()))
    passed = misses.pop("passed", [])
    report.expect(
        alone >= 0.99 * len(faults),
        f"{alone:,} ({alone / len(faults):.1%}) fail their instruction alone; "
        "at least 99% must",
        sorted(itertools.chain(*misses.values())),
    )
    report.expect(not passed, f"{len(passed)} pass; none may", sorted(passed))

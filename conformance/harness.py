"""What every check is given, and how it reports."""

import csv
import json
import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
JOBS = 2
TIMEOUT = 1200
SAMPLE_SEED = 1


class CannotRun(Exception):
    """A check lacks something that it needs, or a command under it broke."""


class Report:
    """Prints verdicts as they come, and counts them."""

    def __init__(self) -> None:
        self.passed = 0
        self.failed = 0

    def expect(self, holds: object, text: str, details: Iterable[str] = ()) -> None:
        """Records one verdict. The details are printed either way."""
        if holds:
            self.passed += 1
        else:
            self.failed += 1
        print(f"  {'ok  ' if holds else 'FAIL'}  {text}", flush=True)
        for line in details:
            print(f"          {line}", flush=True)

    def note(self, text: str) -> None:
        """Prints a figure with no threshold, or says what was sampled."""
        print(f"  note  {text}", flush=True)


@dataclass(frozen=True)
class Case:
    """One line of `opwatch check --json`."""

    file: str
    line: int
    kind: str
    variant: str
    opcode: str
    input: str
    expected: str
    observed: str
    status: str
    difference: str
    suspect: bool
    note: str

    @classmethod
    def parse(cls, line: str) -> "Case":
        row = json.loads(line)
        return cls(
            file=row["file"],
            line=row["line"],
            kind=row["kind"],
            variant=row["variant"],
            opcode=row["opcode"],
            input=row["input"],
            expected=row["expected"],
            observed=row["observed"],
            status=row["status"],
            difference=row.get("difference", ""),
            suspect=row.get("suspect", False),
            note=row.get("note", ""),
        )

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "crash", "timeout", "xpass")

    def __str__(self) -> str:
        return (
            f"{self.file}:{self.line}: {self.input}: {self.status}, "
            f"expected {self.expected!r}, observed {self.observed!r}"
        )


@dataclass(frozen=True)
class Context:
    """The inputs of one check. `scratch` is its own, and empty at first."""

    opwatch: Path
    data: Path
    maxas: Path | None
    scratch: Path
    report: Report
    full: bool = False

    def sample(self, files: list[Path], size: int) -> list[Path]:
        """All the files under --full. Otherwise the same few each time, and a note."""
        if self.full or len(files) <= size:
            return files
        self.report.note(
            f"SAMPLE: {size} of {len(files)} files, chosen by seed; --full takes all"
        )
        return sorted(Random(SAMPLE_SEED).sample(sorted(files), size))

    def check(self, *args: str | Path, cwd: Path | None = None) -> list[Case]:
        """Runs `opwatch check`, whose exit status must agree with its cases."""
        command = [self.opwatch, "check", "--json", f"--jobs={JOBS}", *args]
        done = run(command, cwd=cwd or self.scratch, allow=(0, 1))
        cases = [Case.parse(line) for line in done.stdout.split("\n") if line]
        if not cases:
            raise CannotRun(f"opwatch check gave no cases: {done.stderr}")
        if done.returncode != any(case.failed for case in cases):
            raise CannotRun(f"exit status {done.returncode} disagrees with the cases")
        return cases

    def config(self, project: Json, *suites: Json) -> Path:
        """Writes a config of one project, by default with no trial builds."""
        project = {"explain": False} | project
        tables = [("project", project), *(("project.suite", s) for s in suites)]
        path = self.scratch / "opwatch.toml"
        path.write_text(
            "".join(
                f"[[{name}]]\n" + "".join(f"{pair}\n" for pair in _pairs(keys))
                for name, keys in tables
            )
        )
        return path


def _pairs(table: Json) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in table.items()]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pairs(value)) + " }"
    return json.dumps(value, default=str, ensure_ascii=False)


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    allow: Sequence[int] | None = (0,),
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. `allow=None` takes any exit status."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=TIMEOUT,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotRun(str(error)) from error
    if allow is not None and done.returncode not in allow:
        words = " ".join(map(str, command[:4]))
        raise CannotRun(f"`{words}` exited {done.returncode}: {done.stderr[-2000:]}")
    return done


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a TSV file with a header, less its comment lines."""
    lines = [line for line in path.read_text().splitlines() if line[:1] != "#"]
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def write_table(path: Path, rows: Iterable[Iterable[str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(row) + "\n" for row in rows))


def write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}")
    path.chmod(0o755)


def llvm_bin(release: int) -> Path:
    """The tools of one of Debian's LLVM releases."""
    folder = Path(f"/usr/lib/llvm-{release}/bin")
    if not (folder / "llvm-mc").exists():
        raise CannotRun(f"{folder}/llvm-mc is missing: apt install llvm-{release}")
    return folder


def tally(items: Iterable[str]) -> str:
    """Counts, the largest first: `3 a, 1 b`."""
    counts = Counter(items).most_common()
    return ", ".join(f"{count:,} {item}" for item, count in counts) or "none"

"""What every benchmark is given."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance.harness import CannotRun, Context, Json, Report, write_table


@dataclass(frozen=True)
class Bench:
    """`scratch` is empty at first, and is removed afterwards."""

    opwatch: Path
    scratch: Path
    report: Report

    def context(self, home: Path | None = None) -> Context:
        """For writing a config and running a server, in `home` or in `scratch`."""
        home = home or self.scratch
        return Context(self.opwatch, home, None, home, self.report)

    def check_table(
        self, home: Path, table: Iterable[Iterable[str]], keys: Json, *flags: str
    ) -> tuple[float, list[Json]]:
        """The time of `opwatch check` on a table, and its cases."""
        write_table(home / "cases.tsv", table)
        suite = {"name": "cases", "format": "table", "corpus": {"dir": "cases.tsv"}}
        config = self.context(home).config({"name": "tool", "repo": "."}, suite | keys)
        command: list[str | Path] = [self.opwatch, "check", "--config", config]
        timing = timed([*command, *flags, "--json"], home)
        return timing.seconds, [json.loads(line) for line in timing.stdout.splitlines()]


@dataclass(frozen=True)
class Timing:
    """`megabytes` is the peak of the largest process, children included."""

    seconds: float
    megabytes: float
    stdout: str


def timed(command: Sequence[str | Path], cwd: Path) -> Timing:
    """Runs a test runner, which exits 1 when a test fails."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            process.terminate()
            raise
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout = out.read()
        if process.returncode not in (0, 1) or not stdout:
            said = err.read()[-2000:]
            raise CannotRun(f"{command[0]} exited {process.returncode}: {said}")
        return Timing(seconds, usage.ru_maxrss * 1024 / 1e6, stdout)


def count(text: str) -> int:
    """An argument that is a positive number."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def folder(text: str) -> Path:
    """An argument that is an existing folder."""
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is no folder")
    return Path(text).resolve()

"""A made-up history of a large suite."""

import bisect
import hashlib
import random
import subprocess
from collections.abc import Iterable
from pathlib import Path

from conformance.git import git

CHANGES = 100
BREAK_EVERY = 20


def make_history(repo: Path, commits: int) -> list[str]:
    """A line of empty commits on the branch `all`. Returns their ids, oldest first."""
    repo.mkdir()
    git(repo, "init", "--bare", "--initial-branch=main")
    script = "".join(
        f"commit refs/heads/all\ncommitter Bench <bench@example.org> {1700000000 + n} "
        f"+0000\ndata <<END\nChange number {n} of the made-up history\nEND\n\n"
        for n in range(commits)
    )
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=repo, input=script.encode(), check=True
    )
    return git(repo, "rev-list", "--reverse", "all").split()


def _text(*seed: object) -> str:
    """50 hex digits."""
    return hashlib.blake2b(repr(seed).encode(), digest_size=25).hexdigest()


class World:
    """What each case gives at each commit.

    Each of the first `changing` commits changes 100 random cases. Most edit
    expectations. Every 20th breaks its cases, and the commit ten later fixes them,
    except that every tenth break stays. Later commits change nothing, until
    `disaster` breaks every case.
    """

    def __init__(self, cases: int, opcodes: int, changing: int, disaster: int) -> None:
        self.cases, self.opcodes, self.disaster = cases, opcodes, disaster
        self.changed: list[list[int]] = [[]]
        self._changes_of: dict[int, list[int]] = {}
        rng = random.Random(1)
        for commit in range(1, changing + 1):
            fixes = self._fixes(commit)
            chosen = self.changed[-10] if fixes else rng.sample(range(cases), CHANGES)
            self.changed.append(chosen)
            for case in chosen:
                self._changes_of.setdefault(case, []).append(commit)
        broken = (case for chosen in self.changed[::BREAK_EVERY] for case in chosen)
        self._breakable = {self.key(case): case for case in broken}

    @staticmethod
    def _fixes(commit: int) -> bool:
        return commit % BREAK_EVERY == 10 and commit % (10 * BREAK_EVERY) != 10

    def opcode(self, case: int) -> str:
        return f"op{case % self.opcodes}"

    def input(self, case: int) -> str:
        return f"{self.opcode(case)} r{case // self.opcodes},r1"

    def key(self, case: int) -> str:
        parts = (b"encode", b"", self.input(case).encode(), b"", b"")
        whole = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
        return hashlib.sha256(whole).hexdigest()[:32]

    def outcome(self, case: int, commit: int) -> tuple[str, str]:
        """What is expected, and what is observed."""
        changes = self._changes_of.get(case, [])
        changes = changes[: bisect.bisect(changes, commit)]
        edits = [n for n in changes if n % BREAK_EVERY and not self._fixes(n)]
        expected = _text(case, edits[-1:])
        if commit >= self.disaster:
            return expected, _text(case, "disaster")
        broken = changes and changes[-1] % BREAK_EVERY == 0
        return expected, _text(case, "wrong", changes[-1]) if broken else expected

    def differing(self, one: int, other: int) -> Iterable[int]:
        old, new = sorted((one, other))
        if old < self.disaster <= new:
            return range(self.cases)
        return sorted({c for chosen in self.changed[old + 1 : new + 1] for c in chosen})

    def verdict(self, case: int, commit: int) -> str:
        expected, observed = self.outcome(case, commit)
        status = (
            '"pass"' if expected == observed else '"fail","difference":"wrong-bytes"'
        )
        return (
            f'{{"verdict":{{"case":{{"kind":"encode","input":"{self.input(case)}",'
            f'"opcode":"{self.opcode(case)}"}},"outcome":{{"status":{status},'
            f'"expected":"{expected}","observed":"{observed}"}},'
            f'"locations":[{{"file":"tests/{case // 1000}.s",'
            f'"line":{case % 1000}}}]}}}}'
        )

    def tally(self, key: str, commit: int, times: int) -> str:
        case, fails = self._breakable.get(key), commit >= self.disaster
        if case is not None:
            fails = len(set(self.outcome(case, commit))) == 2
        tally = f'"failures":{times * fails},"unsteady":false,"answer":{int(fails)}'
        return f'{{"tally":{{"key":"{key}",{tally}}}}}'

"""Generates the git history of a toy assembler, with known faults."""

import random
from dataclasses import dataclass
from pathlib import Path

from conformance.harness import run

COMMITS = 400
OPCODES = [f"op{number}" for number in range(40)]
REGISTERS = range(3)
FLAKY_RATES = (0.05, 0.2, 0.5)
STRETCHES = 4

BUILD = """\
echo >>"$BUILD_LOG"
test ! -e unbuildable && cat isa.awk main.awk >built.awk
"""
TOOL = """\
exec awk -v seed="$(od -An -N2 -tu2 /dev/urandom)" -f built.awk
"""
MAIN = """\
BEGIN { srand(seed + 0) }
{ printf "%02x%02x\\n", code[$1], substr($2, 2) + 16 * (rand() < flaky[$1]) }
"""


def encoding(opcode: str, register: int) -> str:
    """The right answer."""
    return f"{OPCODES.index(opcode):02x}{register:02x}"


@dataclass(frozen=True)
class History:
    """Commits are numbered so that parents come first. The last is the head."""

    parents: list[list[int]]
    on_branch: set[int]
    unbuildable: set[int]
    faults: dict[int, str]
    flaky: dict[str, float]

    @classmethod
    def generate(cls, seed: int) -> "History":
        """Each fault's commit and its parent build, so that it can be found."""
        rng = random.Random(seed)
        parents, on_branch = _graph(rng)
        unbuildable: set[int] = set()
        for commit in rng.sample(range(1, COMMITS - 1), STRETCHES):
            for _ in range(rng.randint(3, 12)):
                if commit:
                    unbuildable.add(commit)
                    commit = parents[commit][0]
        findable = {
            commit
            for commit, own in enumerate(parents)
            if len(own) == 1 and not unbuildable & {commit, *own}
        }
        culprits = rng.sample(sorted(findable & on_branch), 3)
        culprits += rng.sample(sorted(findable - set(culprits)), rng.randint(5, 9))
        opcodes = rng.sample(OPCODES, len(OPCODES))
        faults = {commit: opcodes.pop() for commit in culprits}
        flaky = {opcodes.pop(): rate for rate in FLAKY_RATES}
        return cls(parents, on_branch, unbuildable, faults, flaky)

    def write(self, repo: Path) -> list[str]:
        """Makes the repository, and returns each commit's hash."""
        broken: list[set[str]] = []
        stream = []
        for commit, parents in enumerate(self.parents):
            broken.append({opcode for parent in parents for opcode in broken[parent]})
            if commit in self.faults:
                broken[commit].add(self.faults[commit])
            stream += [
                f"commit refs/heads/main\nmark :{commit + 1}\n",
                f"committer Toy <toy@example.org> {1700000000 + commit * 3600} +0000\n",
                _data(f"Change {commit}\n"),
                *(f"from :{parent + 1}\n" for parent in parents[:1]),
                *(f"merge :{parent + 1}\n" for parent in parents[1:]),
                "deleteall\n",
            ]
            for name, text in self._files(commit, broken[commit]).items():
                stream.append(f"M 100644 inline {name}\n{_data(text)}")
        marks = repo / ".git/marks"
        run(["git", "init", "--quiet", "--initial-branch=main", repo])
        fast_import = ["git", "fast-import", "--quiet", f"--export-marks={marks}"]
        run(fast_import, cwd=repo, stdin="".join(stream))
        run(["git", "checkout", "--quiet", "--force", "main"], cwd=repo)
        hashes = dict(line.split() for line in marks.read_text().splitlines())
        return [hashes[f":{commit + 1}"] for commit in range(COMMITS)]

    def _files(self, commit: int, broken: set[str]) -> dict[str, str]:
        isa = "".join(
            f'BEGIN {{ code["{opcode}"] = {code + 128 * (opcode in broken)}; '
            f'flaky["{opcode}"] = {self.flaky.get(opcode, 0)} }}\n'
            for code, opcode in enumerate(OPCODES)
        )
        # Every commit has a tree of its own, so that no two can share a build.
        files = {"isa.awk": f"# Revision {commit}\n{isa}", "main.awk": MAIN}
        files |= {"build.sh": BUILD, "asm.sh": TOOL}
        return files | ({"unbuildable": ""} if commit in self.unbuildable else {})


def _graph(rng: random.Random) -> tuple[list[list[int]], set[int]]:
    """A main line, with branches that fork a little way back and merge into it."""
    parents: list[list[int]] = [[]]
    main = [0]
    while len(parents) < COMMITS:
        length = rng.randint(2, 16)
        merged = []
        if rng.random() < 0.08 and len(parents) + length < COMMITS:
            tip = rng.choice(main[-12:])
            for _ in range(length):
                parents.append([tip])
                tip = len(parents) - 1
            merged = [tip]
        parents.append([main[-1], *merged])
        main.append(len(parents) - 1)
    return parents, set(range(COMMITS)) - set(main)


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"

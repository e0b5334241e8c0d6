"""A repository with the shape of maxas's history, whose commits replay its verdicts.

commits.tsv gives the parents and the script's path, and transitions.tsv gives every
verdict that ever changes. The tables don't name the instructions that always fail, so
those pass here.
"""

import re
from collections import defaultdict
from pathlib import Path

from .git import git
from .harness import read_table

SCRIPT = Path(__file__).with_suffix(".pl")
INSTRUCTION = re.compile(r"/\*\w+\*/\s+([^;]*);\s*/\* (0x\w{16}) \*/")

# By an instruction's word, reuse bits and text: its grade, and the wrong bits of both.
Grades = dict[tuple[str, str, str], tuple[str, str, str]]


def write_history(data: Path, repo: Path) -> dict[str, str]:
    """Makes `repo`. Gives the commit that stands for each of maxas's."""
    commits = read_table(data / "commits.tsv")
    grades, aborting = _grades(data, commits), _aborting(data)
    marks = {row["commit"]: f":{at}" for at, row in enumerate(commits, 1)}
    stream = []
    for at, row in enumerate(commits):
        sha, parents = row["commit"], _parents(row)
        table = (key + grade for key, grade in (grades[sha] | aborting).items())
        stream += [
            f"commit refs/heads/master\nmark {marks[sha]}\n",
            f"committer Replay <replay@example.org> {1_420_000_000 + at} +0000\n",
            _data(f"Replay commit {at + 1}"),
            *(f"from {marks[parent]}\n" for parent in parents[:1]),
            *(f"merge {marks[parent]}\n" for parent in parents[1:]),
            "deleteall\n",
            _file(row["script"], SCRIPT.read_text()),
            _file("grades.tsv", "".join("\t".join(line) + "\n" for line in table)),
            # As in maxas, no two commits have the same tree.
            _file("COMMIT", sha),
            f"get-mark {marks[sha]}\n",
        ]
    repo.mkdir()
    git(repo, "init", "--bare", "--initial-branch=master")
    made = git(repo, "fast-import", "--quiet", stdin="".join(stream)).split()
    return dict(zip(marks, made, strict=True))


def _parents(commit: dict[str, str]) -> list[str]:
    return commit["parents"].replace(",", " ").split()


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def _file(path: str, text: str) -> str:
    return f"M 100644 inline {path}\n{_data(text)}"


def _squeeze(text: str) -> str:
    return "".join(text.split()).rstrip(";")


def _grade(row: dict[str, str], grade: str, encoding: str) -> tuple[str, str, str]:
    if grade != "fail":
        return grade, "0" if grade == "pass" else row["expected"], "0"
    reuse = row["expected_reuse"]
    wrong_bits = int(row["expected"], 16) ^ int(encoding, 16)
    return grade, hex(wrong_bits), str(int(reuse) ^ int(row["wrong_reuse"] or reuse))


def _grades(data: Path, commits: list[dict[str, str]]) -> dict[str, Grades]:
    """At each commit, those of its first parent with the changes on that edge."""
    initial: Grades = {}
    changes: dict[tuple[str, str], Grades] = defaultdict(dict)
    order = {row["commit"]: at for at, row in enumerate(commits)}
    transitions = read_table(data / "transitions.tsv")
    for row in sorted(transitions, key=lambda row: order[row["commit"]]):
        key = row["expected"], row["expected_reuse"], _squeeze(row["instruction"])
        after = _grade(row, row["after"], row["wrong_encoding"])
        changes[row["parent"], row["commit"]][key] = after
        before = _grade(row, row["before"], row["wrong_encoding_before"])
        initial.setdefault(key, before)
    grades = {commits[0]["commit"]: initial}
    for row in commits[1:]:
        parent = _parents(row)[0]
        grades[row["commit"]] = grades[parent] | changes[parent, row["commit"]]
    return grades


def _aborting(data: Path) -> Grades:
    """The lines that had to be respelt for maxas, whatever their reuse bits."""
    raw, respelt = (
        {(word, _squeeze(text)) for text, word in INSTRUCTION.findall(path.read_text())}
        for path in (data / "corpus.raw.sass", data / "corpus.sass")
    )
    return {
        (word, str(reuse), text): ("abort", "0", "0")
        for word, text in sorted(raw - respelt)
        for reuse in range(16)
    }

"""unicorn's releases as a history: one real regression and two real fixes."""

import os
import shlex
from pathlib import Path

from . import server
from .git import git
from .harness import ROOT, CannotRun, Context

RELEASES = ("1.0.3", "2.0.1.post1", "2.1.4")

# The first rows of the starter corpus: the one change of each, and its release.
CHANGES = {
    ("cmpxchg ebx, ecx", "rax=-1 rbx=-1"): ("broke", "2.0.1.post1"),
    ("blsr rax, rbx", "rbx=12"): ("fixed", "2.0.1.post1"),
    ("pdep rax, rbx, rcx", "rbx=5 rcx=0xf0"): ("fixed", "2.1.4"),
}
CORPUS = ROOT / "examples/simulators/x86_64.tsv"


def check(context: Context) -> None:
    commits = _history(context.scratch / "history")
    with server.up(context, _config(context, _unicorns()), "unicorn") as running:
        running.wait_until_idle(commits[RELEASES[-1]])
        changes = {at: running.changes(commit) for at, commit in commits.items()}
        regressions = running.items("regressions")
    rows = [line.split("\t") for line in CORPUS.read_text().splitlines()]
    for (asm, inputs), expected in CHANGES.items():
        line = [(*row[:1], *row[3:4]) for row in rows].index((asm, inputs)) + 1
        found = [
            (row["change"], at)
            for at, changed in changes.items()
            for row in changed
            if (row["line"], row["opcode"]) == (line, asm.split()[0])
            and row["change"] != "output-changed"
        ]
        context.report.expect(
            found == [expected],
            f"`{asm}` with {inputs}: {expected[0]} at {expected[1]}",
            [] if found == [expected] else [f"seen: {found}"],
        )
    culprits = [row["culprit"] for row in regressions if "cmpxchg" in row["opcodes"]]
    context.report.expect(
        commits["2.0.1.post1"] in culprits,
        f"a regression blames 2.0.1.post1 for cmpxchg ({len(regressions)} listed)",
    )


def _unicorns() -> Path:
    default = ROOT / "target/tools/unicorns"
    folder = Path(os.environ.get("OPWATCH_UNICORNS", default)).resolve()
    for release in RELEASES:
        if not (folder / f"unicorn-{release}").is_dir():
            raise CannotRun(
                f"unicorn {release} is missing. Set OPWATCH_UNICORNS, or run: "
                f"pip install --target {folder}/unicorn-{release} "
                f"unicorn=={release} 'setuptools<81'"
            )
    return folder


def _history(repo: Path) -> dict[str, str]:
    repo.mkdir()
    git(repo, "init", "--initial-branch=main")
    commits = {}
    for release in RELEASES:
        (repo / "RELEASE").write_text(f"{release}\n")
        git(repo, "add", "RELEASE")
        git(repo, "commit", "--message", f"unicorn {release}")
        commits[release] = git(repo, "rev-parse", "HEAD")
    return commits


def _config(context: Context, unicorns: Path) -> Path:
    project = {
        "name": "unicorn",
        "repo": "history",
        "backfill": "all",
        "prebuilt": f"ln -s {shlex.quote(str(unicorns))}/unicorn-$(cat RELEASE) site",
        "mounts": [unicorns],
    }
    suite = {
        "name": "x86_64",
        "kind": "execute",
        "format": "table",
        "corpus": {"dir": CORPUS.parent},
        "include": [CORPUS.name],
        "driver": "unicorn",
        "env": {"PYTHONPATH": "site"},
    }
    return context.config(project, suite)

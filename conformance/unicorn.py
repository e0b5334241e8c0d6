"""unicorn's releases as a history: one real regression and two real fixes."""

import os
import shlex
from pathlib import Path

from . import server
from .git import git
from .harness import ROOT, CannotRun, Context, Json, read_table, write_table

RELEASES = ("1.0.3", "2.0.1.post1", "2.1.4")

# The first rows of the starter corpus: the one change of each, and its release.
CHANGES = {
    ("cmpxchg ebx, ecx", "rax=-1 rbx=-1"): ("broke", "2.0.1.post1"),
    ("blsr rax, rbx", "rbx=12"): ("fixed", "2.0.1.post1"),
    ("pdep rax, rbx, rcx", "rbx=5 rcx=0xf0"): ("fixed", "2.1.4"),
}
CORPUS = ROOT / "examples/simulators/x86_64.tsv"
# The history runs the rows of CHANGES and a sample of the others.
SAMPLE_EVERY = 20


def check(context: Context) -> None:
    rows = read_table(CORPUS)
    _check_corpus(context, len(rows))
    every = 1 if context.full else SAMPLE_EVERY
    rows = rows[: len(CHANGES)] + rows[len(CHANGES) :: every]
    corpus = context.scratch / "corpus" / CORPUS.name
    write_table(corpus, [rows[0], *(row.values() for row in rows)])
    commits = _history(context.scratch / "history")
    with server.up(context, _config(context, corpus), "unicorn") as running:
        running.wait_until_idle(commits[RELEASES[-1]])
        changes = {at: running.changes(commit) for at, commit in commits.items()}
        regressions = running.items("regressions")
    for (asm, inputs), expected in CHANGES.items():
        line = [(row["asm"], row["inputs"]) for row in rows].index((asm, inputs)) + 2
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


def _check_corpus(context: Context, rows: int) -> None:
    """The history takes a sample, so the whole starter corpus runs once, on QEMU."""
    suite = _suite(CORPUS) | {"driver": "qemu"}
    config = context.config({"name": "qemu", "repo": "."}, suite)
    cases = context.check("--config", config)
    passed = sum(case.status == "pass" for case in cases)
    context.report.expect(
        len(cases) == rows and passed >= 0.95 * rows,
        f"QEMU passes {passed} of the {rows} rows of {CORPUS.name}; at least 95% must",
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


def _suite(corpus: Path) -> Json:
    return {
        "name": "x86_64",
        "kind": "execute",
        "format": "table",
        "corpus": {"dir": corpus.parent},
        "include": [corpus.name],
    }


def _config(context: Context, corpus: Path) -> Path:
    unicorns = _unicorns()
    project = {
        "name": "unicorn",
        "repo": "history",
        "backfill": "all",
        "prebuilt": f"ln -s {shlex.quote(str(unicorns))}/unicorn-$(cat RELEASE) site",
        "mounts": [unicorns],
    }
    suite = _suite(corpus) | {"driver": "unicorn", "env": {"PYTHONPATH": "site"}}
    return context.config(project, suite)

"""maxas's real history, against the verdicts of its own test mode."""

import json
import time
from collections import Counter, defaultdict
from pathlib import Path

from . import server
from .git import git
from .harness import JOBS, Case, Context, Json, read_table, run, tally

LISTING = "corpus.raw.sass"
GOOD, BAD, CULPRIT, FIX = "4df2399", "0a38c4e", "b744f88", "ca43bda"
LOST_BIT = "0x0010000000000000"
ABORTING_LINES = 4

# An instruction without its blanks, and its right encoding.
Key = tuple[str, int]


def check(context: Context) -> None:
    suite = {
        "name": "sass",
        "format": "listing",
        "corpus": {"dir": context.data / "maxas"},
        "include": [LISTING],
    }
    _check_listing(context, suite)
    if context.maxas is None:
        context.report.note(
            "NOT CHECKED: the bisection and the history need --maxas CLONE, "
            "a clone of github.com/NervanaSystems/maxas"
        )
        return
    project = {
        "name": "maxas",
        "repo": context.maxas,
        "branches": ["master"],
        "backfill": "all",
    }
    config = context.config(project, {**suite, "driver": "maxas"})
    _check_bisection(context, config)
    _check_history(context, config, git(context.maxas, "rev-parse", "master"))


def _check_listing(context: Context, suite: Json) -> None:
    tool = {"kind": "encode", "driver": "lines", "command": "sed s/.*/error/"}
    config = context.config({"name": "listing", "repo": "."}, {**suite, **tool})
    cases = context.check("--config", config)
    opcodes = {case.opcode for case in cases}
    context.report.expect(
        (len(cases), len(opcodes)) == (3726, 98),
        f"the listing reads as {len(cases):,} instructions and {len(opcodes)} opcodes",
    )


def _is_the_regression(regressions: list[Json]) -> bool:
    found = [((row["culprit"] or "")[:7], row["opcodes"]) for row in regressions]
    return found == [(CULPRIT, ["TLDS"])]


def _check_bisection(context: Context, config: Path) -> None:
    command: list[str | Path] = [context.opwatch, "bisect", "--config", config]
    command += ["--data", context.scratch / "bisect", f"--jobs={JOBS}"]
    command += ["--good", GOOD, "--bad", BAD]
    answer = json.loads(run([*command, "--json"]).stdout)
    found = _is_the_regression(answer["regressions"])
    context.report.expect(
        found and LOST_BIT in run(command).stdout,
        f"bisect names {CULPRIT}, TLDS and the bit {LOST_BIT}, and nothing else",
        [] if found else [json.dumps(answer)],
    )


def _check_history(context: Context, config: Path, head: str) -> None:
    report = context.report
    cases = context.check("--config", config, "--commit", head)
    crashed = [case for case in cases if case.status in ("crash", "timeout")]
    report.expect(
        [case.opcode for case in crashed] == ["IADD3"] * ABORTING_LINES,
        f"the lines that abort maxas fail alone: {tally(c.opcode for c in crashed)}",
    )
    commits = read_table(context.data / "maxas/commits.tsv")
    line = [row for row in commits if row["first_parent"] == "yes"]
    start = time.monotonic()
    with server.up(context, config, "maxas") as running:
        running.wait_until_idle(head)
        seconds, megabytes = time.monotonic() - start, running.peak_megabytes()
        report.expect(
            seconds <= 180 and megabytes <= 200,
            f"all of master takes {seconds:.0f} s and {megabytes:.0f} MB; "
            "the limits are 180 s and 200 MB",
        )
        _check_regression(context, running, "")
        changes = {row["commit"]: running.changes(row["commit"]) for row in line}
    _check_transitions(context, changes, crashed)
    _check_counts(context, line, changes, [c for c in cases if c not in crashed])
    with server.up(context, config, "maxas") as running:
        _check_regression(context, running, "after a restart, ")
        report.expect(
            all(running.changes(sha) == rows for sha, rows in changes.items()),
            "after a restart, every commit has the same changes",
        )


def _check_regression(context: Context, running: server.Server, when: str) -> None:
    regressions = running.items("regressions")
    page = running.page("/projects/maxas/opcodes/TLDS")
    history = json.dumps(running.items("opcodes/TLDS/history"))
    context.report.expect(
        _is_the_regression(regressions)
        and (regressions[0]["fixed_by"] or "").startswith(FIX)
        and all(sha in text for sha in (CULPRIT, FIX) for text in (page, history)),
        f"{when}the API and the TLDS page show one regression, "
        f"from {CULPRIT} to {FIX} ({len(regressions)} listed)",
    )


def _key(text: str, encoding: str) -> Key:
    return "".join(text.split()).rstrip(";"), int(encoding, 16)


def _grade(status: str, difference: str) -> str:
    """In the words of the tables."""
    return "unknown" if difference == "rejected" else status


def _grades(change: Json) -> tuple[str, str]:
    before, after = change["before"], change["outcome"]
    return (
        _grade(before["status"], before.get("difference", "")),
        _grade(after["status"], after.get("difference", "")),
    )


def _check_transitions(
    context: Context, changes: dict[str, list[Json]], crashed: list[Case]
) -> None:
    """The tables were made with the aborting lines respelt, so those are left out."""
    aborting = {int(case.expected, 16) for case in crashed}
    truth = {
        (row["commit"], _key(row["instruction"], row["expected"]))
        + (row["before"], row["after"])
        for row in read_table(context.data / "maxas/transitions.tsv")
        if row["first_parent_edge"] == "yes" and row["commit"] in changes
    }
    seen = {
        (commit, _key(row["input"], row["outcome"]["expected"]), *_grades(row))
        for commit, rows in changes.items()
        for row in rows
        # The table has changes of verdict, and not one wrong answer for another.
        if len(set(_grades(row))) == 2
    }
    wrong = [
        f"{'missed' if change in truth else 'extra'}: {change}"
        for change in sorted(truth ^ seen)
        if change[1][1] not in aborting
    ]
    context.report.expect(
        truth and not wrong,
        f"transitions.tsv: {len(truth & seen)} changes agree and {len(wrong)} don't, "
        f"over {len(changes)} first-parent commits",
        wrong[:20],
    )


def _check_counts(
    context: Context,
    line: list[dict[str, str]],
    changes: dict[str, list[Json]],
    at_head: list[Case],
) -> None:
    """Undoes the changes from the head back, counting a case once for each line."""
    lines = Counter(_key(case.input, case.expected) for case in at_head)
    grades = {
        _key(c.input, c.expected): _grade(c.status, c.difference) for c in at_head
    }
    wrong = []
    for row in reversed(line):
        counts: dict[str, int] = defaultdict(int)
        for key, count in lines.items():
            counts[grades[key]] += count
        rest = [int(row[name]) - counts[name] for name in ("pass", "fail", "unknown")]
        if min(rest) < 0 or sum(rest) != ABORTING_LINES:
            wrong.append(f"{row['commit'][:7]}: pass, fail, unknown are off by {rest}")
        for change in changes[row["commit"]]:
            key = _key(change["input"], change["outcome"]["expected"])
            grades[key] = _grades(change)[0]
    context.report.expect(
        not wrong,
        f"commits.tsv: the counts agree at {len(line) - len(wrong)} of {len(line)} "
        f"first-parent commits, but for the {ABORTING_LINES} aborting lines",
        wrong[:20],
    )

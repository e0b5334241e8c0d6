"""maxas's history, against the verdicts of its own test mode.

`check` replays the recorded verdicts, and `check_clone` runs maxas itself.
"""

import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from . import maxas_replay, server
from .git import git
from .harness import JOBS, CannotRun, Case, Context, Json, read_table, run, tally

LISTING = "corpus.raw.sass"
# The same, with the aborting lines respelt.
RESPELT_LISTING = "corpus.sass"
GOOD, BAD, CULPRIT, FIX = "4df2399", "0a38c4e", "b744f88", "ca43bda"
LOST_BIT = "0x0010000000000000"
ABORTING_LINES = 4

# An instruction without its blanks, and its right encoding.
Key = tuple[str, int]


@dataclass(frozen=True)
class History:
    """A repository, and its commit for each of those in commits.tsv."""

    repo: Path
    commits: dict[str, str]

    def commit(self, prefix: str) -> str:
        [found] = (own for sha, own in self.commits.items() if sha.startswith(prefix))
        return found


def check(context: Context) -> None:
    _check_listing(context)
    repo = context.scratch / "replay"
    history = History(repo, maxas_replay.write_history(context.data / "maxas", repo))
    # Isolating the aborting lines takes many runs, so it is done at one commit only.
    _check_bisection(context, _config(context, history, RESPELT_LISTING), history)
    _check_aborts(context, _config(context, history, LISTING), history)


def check_clone(context: Context) -> None:
    if context.maxas is None:
        raise CannotRun("give --maxas CLONE, of github.com/NervanaSystems/maxas")
    commits = read_table(context.data / "maxas/commits.tsv")
    history = History(context.maxas, {row["commit"]: row["commit"] for row in commits})
    config = _config(context, history, LISTING)
    _check_bisection(context, config, history)
    _check_hunks(context, config)
    _check_history(context, config, history, _check_aborts(context, config, history))


def _suite(context: Context, listing: str) -> Json:
    return {
        "name": "sass",
        "format": "listing",
        "corpus": {"dir": context.data / "maxas"},
        "include": [listing],
    }


def _config(context: Context, history: History, listing: str) -> Path:
    project = {
        "name": "maxas",
        "repo": history.repo,
        "branches": ["master"],
        "backfill": "all",
    }
    return context.config(project, _suite(context, listing) | {"driver": "maxas"})


def _check_listing(context: Context) -> None:
    tool = {"kind": "encode", "driver": "lines", "command": "sed s/.*/error/"}
    suite = _suite(context, LISTING) | tool
    config = context.config({"name": "listing", "repo": "."}, suite)
    cases = context.check("--config", config)
    opcodes = {case.opcode for case in cases}
    context.report.expect(
        (len(cases), len(opcodes)) == (3726, 98),
        f"the listing reads as {len(cases):,} instructions and {len(opcodes)} opcodes",
    )


def _is_the_regression(regressions: list[Json], history: History) -> bool:
    found = [(row["culprit"], row["opcodes"]) for row in regressions]
    return found == [(history.commit(CULPRIT), ["TLDS"])]


def _check_bisection(context: Context, config: Path, history: History) -> None:
    command: list[str | Path] = [context.opwatch, "bisect", "--config", config]
    command += ["--data", context.scratch / "bisect", f"--jobs={JOBS}"]
    command += ["--good", history.commit(GOOD), "--bad", history.commit(BAD)]
    answer = json.loads(run([*command, "--json"]).stdout)
    found = _is_the_regression(answer["regressions"], history)
    context.report.expect(
        found and LOST_BIT in run(command).stdout,
        f"bisect names {CULPRIT}, TLDS and the bit {LOST_BIT}, and nothing else",
        [] if found else [json.dumps(answer)],
    )


def _check_hunks(context: Context, config: Path) -> None:
    command: list[str | Path] = [context.opwatch, "bisect", "--config", config]
    command += ["--data", context.scratch / "bisect", "--explain", "--json"]
    answer = json.loads(run([*command, "--good", GOOD, "--bad", BAD]).stdout)
    found = answer["regressions"][0]
    patches = [hunk["patch"] for hunk in found["guilty"]]
    context.report.expect(
        len(patches) == 1 and "\n-TLDS: chnls" in patches[0] and bool(found["repair"]),
        "one hunk is guilty, which removes `TLDS: chnls`, and a repair is proven",
        patches if len(patches) != 1 else [],
    )


def _check_aborts(context: Context, config: Path, history: History) -> list[Case]:
    """Gives the cases at the head."""
    head = git(history.repo, "rev-parse", "master")
    cases = context.check("--config", config, "--commit", head)
    crashed = [case for case in cases if case.status in ("crash", "timeout")]
    context.report.expect(
        [case.opcode for case in crashed] == ["IADD3"] * ABORTING_LINES,
        f"the lines that abort maxas fail alone: {tally(c.opcode for c in crashed)}",
    )
    return cases


def _check_history(
    context: Context, config: Path, history: History, cases: list[Case]
) -> None:
    report, head = context.report, git(history.repo, "rev-parse", "master")
    crashed = [case for case in cases if case.status in ("crash", "timeout")]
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
        _check_regression(context, running, history, "")
        changes = {row["commit"]: running.changes(row["commit"]) for row in line}
    _check_transitions(context, changes, crashed)
    _check_counts(context, line, changes, [c for c in cases if c not in crashed])
    with server.up(context, config, "maxas") as running:
        _check_regression(context, running, history, "after a restart, ")
        report.expect(
            all(running.changes(sha) == rows for sha, rows in changes.items()),
            "after a restart, every commit has the same changes",
        )


def _check_regression(
    context: Context, running: server.Server, history: History, when: str
) -> None:
    regressions = running.items("regressions")
    page = running.page("/projects/maxas/opcodes/TLDS")
    events = json.dumps(running.items("opcodes/TLDS/history"))
    context.report.expect(
        _is_the_regression(regressions, history)
        and (regressions[0]["fixed_by"] or "").startswith(FIX)
        and all(sha in text for sha in (CULPRIT, FIX) for text in (page, events)),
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

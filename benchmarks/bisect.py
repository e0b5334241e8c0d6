"""Builds that `opwatch bisect` takes, against `git bisect run` fault by fault.

Both are counted by the build script itself. git is told each fault's instruction,
trusts the two ends without building them, and never meets the flaky cases.
"""

import argparse
import json
import os
from pathlib import Path

from conformance.harness import CannotRun, run, write_table

from .harness import Bench, count
from .history import OPCODES, REGISTERS, History, encoding

GOAL = 0.8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=count, default=3, help="histories (default: 3)")
    parser.add_argument("--first-seed", type=int, default=1, metavar="SEED")
    parser.add_argument("--jobs", type=count, default=1, help="opwatch's (default: 1)")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    builds = [_compare(bench, seed, args.jobs) for seed in seeds]
    ours, gits = map(sum, zip(*builds, strict=True))
    worst = max(one / other for one, other in builds)
    bench.report.expect(
        ours <= GOAL * gits,
        f"{ours} builds against git's {gits}: {ours / gits:.2f} (goal {GOAL}); "
        f"{worst:.2f} on the worst history",
    )


def _compare(bench: Bench, seed: int, jobs: int) -> tuple[int, int]:
    """The builds that opwatch and git take on one history."""
    home = bench.scratch / str(seed)
    history = History.generate(seed)
    hashes = history.write(home / "repo")
    culprits = {opcode: hashes[commit] for commit, opcode in history.faults.items()}
    good, bad = hashes[0], hashes[-1]
    gits = sum(_git_bisect(home, good, bad, *fault) for fault in culprits.items())

    rows = [(f"{op} r{n}", encoding(op, n)) for op in OPCODES for n in REGISTERS]
    write_table(home / "corpus/toy.tsv", [("asm", "bytes"), *rows])
    log = home / "opwatch-builds"
    project = {
        "name": "toy",
        "repo": "repo",
        "build": "sh build.sh",
        "sandbox": "none",
        "env": {"BUILD_LOG": log},
    }
    suite = {
        "name": "encoder",
        "kind": "encode",
        "format": "table",
        "corpus": {"dir": "corpus"},
        "driver": "lines",
        "command": "sh asm.sh",
    }
    config = bench.context(home).config(project, suite)
    options = [f"--config={config}", f"--data={home}/data"]
    options += [f"--good={good}", f"--bad={bad}", f"--jobs={jobs}", "--json"]
    result = json.loads(run([bench.opwatch, "bisect", *options]).stdout)
    ours = log.read_text().count("\n")

    named = {
        (opcode, regression["culprit"] or "no single commit")
        for regression in result["regressions"]
        for opcode in regression["opcodes"]
    }
    true = set(culprits.items())
    wrong = [f"missed {opcode} at {sha}" for opcode, sha in sorted(true - named)]
    wrong += [f"blamed {opcode} on {sha}" for opcode, sha in sorted(named - true)]
    if result["builds"] != ours:
        wrong.append(f"opwatch reports {result['builds']} builds")
    bench.report.expect(
        not wrong,
        f"seed {seed}: {len(true & named)} of {len(true)} culprits "
        f"({len(history.on_branch & set(history.faults))} in branches; "
        f"{sum(len(parents) > 1 for parents in history.parents)} merges, "
        f"{len(history.unbuildable)} unbuildable), "
        f"{ours} builds against {gits}: {ours / gits:.2f}",
        wrong,
    )
    return ours, gits


def _git_bisect(home: Path, good: str, bad: str, opcode: str, culprit: str) -> int:
    """The builds that git takes to find one fault."""
    repo, log = home / "repo", home / f"git-builds-{opcode}"
    test = (
        "sh build.sh || exit 125; "
        f'test "$(echo {opcode} r0 | sh asm.sh)" = {encoding(opcode, 0)}'
    )
    env = {**os.environ, "BUILD_LOG": str(log)}
    run(["git", "bisect", "start", bad, good], cwd=repo)
    run(["git", "bisect", "run", "sh", "-c", test], cwd=repo, env=env)
    found = run(["git", "rev-parse", "refs/bisect/bad"], cwd=repo).stdout.strip()
    run(["git", "bisect", "reset"], cwd=repo)
    if found != culprit:
        raise CannotRun(f"git blames {opcode} on {found}, not {culprit}")
    return log.read_text().count("\n")

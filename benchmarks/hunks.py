"""Guilty hunks that `opwatch bisect --explain` finds, against plain delta debugging.

Each commit reworks one extension of a toy assembler in Python, and breaks some of its
opcodes. A hunk is one line. The build runs the source, so an undefined name fails it.
Neither side's builds include the parent, the whole commit or the repair.
"""

import argparse
import json
import random
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from conformance.harness import CannotRun, Json, run, tally, write_table

from .harness import Bench, count

GOAL = 0.95
PER_HISTORY = 10
SINGLE = ("opcode", "shared", "pair", "needs a name", "in a rename")
KINDS = (*SINGLE, "two faults")

HEAD = """\
TABLE = {}
def op(name, pack, pad, code): TABLE[name] = f"{code + pad:04x}{pack(1):04x}"
def cost(name, cpu, cycles): assert name in TABLE
"""
MAIN = "import sys\nfor text in sys.stdin: print(TABLE[text.split()[0]], flush=True)\n"
TOOL = f"{Path(sys.executable).resolve()} -IS asm.py"
BUILD = f"cat head.py isa/*/*.py main.py >asm.py && {TOOL} </dev/null"
NUMBER = re.compile(r"\d+(?=\)?$)")


@dataclass(eq=False)
class Line:
    """A line in the parent and in the commit. It is empty where it is absent."""

    path: str
    old: str
    new: str


Hunks = frozenset[Line]


class Commit:
    """`faults` has each fault's smallest set of hunks, and the opcodes it breaks."""

    def __init__(self, rng: random.Random, words: list[str], size: int, kind: str):
        self.rng, self.word, self.folder = rng, words.pop, f"isa/{words.pop()}"
        self.lines: list[Line] = []
        self.names: dict[str, int] = {}
        families = [self._family() for _ in range(2 + size // 7)]
        kinds = [kind] if kind in SINGLE else rng.choices(SINGLE, k=2)
        self.kind = " + ".join(kinds)
        planted = list(map(self._plant, kinds, families))
        while (room := size - len(self.hunks())) > 0:
            self._rework(rng.choice(families), room)
        rng.shuffle(self.lines)
        self.lines.sort(key=lambda line: line.path)

        self.right = self.build(frozenset())
        self.wrong = self.build(frozenset(self.hunks()))
        self.faults = {hunks: self.broken(hunks) for hunks in planted}
        for hunks, opcodes in self.faults.items():
            if not opcodes or any(self.broken(hunks - {own}) for own in hunks):
                raise CannotRun(f"a planted set is not the smallest: {self.kind}")

    def hunks(self) -> list[Line]:
        return [line for line in self.lines if line.old != line.new]

    def build(self, hunks: Hunks) -> dict[str, str]:
        """Each opcode's bytes with some hunks, or none if those don't build."""
        scope: dict[str, Any] = {}
        texts = (line.new if line in hunks else line.old for line in self.lines)
        try:
            for text in (HEAD, *texts):
                exec(_compiled(text), scope)
        except NameError:
            return {}
        return dict(scope["TABLE"])

    def broken(self, hunks: Hunks) -> set[str]:
        """The opcodes that some hunks break as the whole commit does."""
        built = self.build(hunks)
        return {op for op in built if self.right[op] != built[op] == self.wrong[op]}

    def _add(self, file: str, text: str) -> Line:
        self.lines.append(Line(f"{self.folder}/{file}.py", text, text))
        return self.lines[-1]

    def _family(self) -> list[Line]:
        """Two constants, a helper, three opcodes that share them, and their costs."""
        pad, base, pack = self.word().upper(), self.word().upper(), self.word()
        number, ops = self.rng.randrange, [self.word() for _ in range(3)]
        texts = [("1_fields", f"{pad} = 0"), ("1_fields", f"{base} = {number(99)}")]
        texts += [("2_helpers", f"def {pack}(r): return r + {base} + {number(99)}")]
        for op in ops:
            text = f'op("{op}", {pack}, {pad} * 0, {number(999)})'
            texts.append((f"3_opcodes{number(3)}", text))
        for op in ops * 2:
            texts.append(("4_costs", f'cost("{op}", "{self.word()}", {number(9)})'))
        return [self._add(*own) for own in texts]

    def _plant(self, kind: str, family: list[Line]) -> Hunks:
        before, error = set(self.hunks()), self.rng.randint(1, 9)
        pad, shared, ops = family[0], family[1:3], family[3:6]
        lines = {"shared": shared, "opcode": ops, "pair": ops}.get(kind, shared + ops)
        line = self.rng.choice(lines)
        if kind == "pair":
            pad.new = pad.new.replace("= 0", f"= {error}")
            line.new = line.new.replace("* 0", "* 1")
        elif kind == "needs a name":
            _edit(line, lambda number: self._define(number + error))
        else:
            if kind == "in a rename":
                self._rename(*self.rng.choice([r for r in _uses(family) if line in r]))
            _edit(line, lambda number: str(number + error))
        return frozenset(self.hunks()) - before

    def _rework(self, family: list[Line], room: int) -> None:
        """Makes a harmless change of no more than `room` hunks, if it can."""
        line, draw = self.rng.choice(family), self.rng.random()
        group = self.rng.choice(_uses(family))
        if draw < 0.1:
            if len(group) <= room and all(own.old == own.new for own in group):
                self._rename(*group)
        elif line.old != line.new:
            return
        elif draw < 0.25 and room > 1:
            _edit(line, self._define)
        elif draw < 0.35 and self.names:
            name, value = self.rng.choice(list(self.names.items()))
            _edit(line, lambda number: f"{name} {number - value:+}")
        elif line.old.startswith("cost") and draw < 0.55:
            line.old, line.new = self.rng.choice([(line.old, ""), ("", line.new)])
        else:
            _edit(line, hex)

    def _define(self, value: int) -> str:
        name = self.word().upper()
        self._add("0_names", f"{name} = {value}").old = ""
        self.names[name] = value
        return name

    def _rename(self, definition: Line, *users: Line) -> None:
        old = re.findall(r"\w+", definition.old.removeprefix("def "))[0]
        new = self.word().upper() if old.isupper() else self.word()
        for line in (definition, *users):
            line.new = line.new.replace(old, new)

    def write(self, repo: Path, hunks: Hunks) -> None:
        """Seven lines that never change keep git from joining two hunks."""
        files: dict[str, str] = {}
        for at, line in enumerate(self.lines):
            text = line.new if line in hunks else line.old
            files.setdefault(line.path, "")
            files[line.path] += f"# {at}\n" * 7 + (text and f"{text}\n")
        (repo / self.folder).mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            (repo / path).write_text(text)


@cache
def _compiled(text: str) -> Any:
    return compile(text, "toy", "exec")


def _edit(line: Line, spell: Callable[[int], str]) -> None:
    line.new = NUMBER.sub(lambda found: spell(int(found[0])), line.new)


def _uses(family: list[Line]) -> list[list[Line]]:
    """For each name of a family, its definition and the lines that use it."""
    pad, base, helper, *ops = family[:6]
    return [[pad, *ops], [base, helper], [helper, *ops]]


def _ddmin(hunks: list[Line], shows: Callable[[Hunks], bool]) -> Hunks:
    """As in Zeller and Hildebrandt, 2002: subsets, complements, then finer parts."""
    n = 2
    while (size := len(hunks)) > 1:
        cuts = [(at * size // n, (at + 1) * size // n) for at in range(n)]
        tries = [(hunks[start:end], 2) for start, end in cuts]
        tries += [(hunks[:start] + hunks[end:], max(n - 1, 2)) for start, end in cuts]
        if found := next((own for own in tries if shows(frozenset(own[0]))), None):
            hunks, n = found
        elif n < size:
            n = min(2 * n, size)
        else:
            break
    return frozenset(hunks)


def _baseline(commit: Commit) -> tuple[int, bool]:
    """ddmin's builds, which a commit's faults share, and whether it is exact."""
    broken = cache(commit.broken)

    def finds(hunks: Hunks, opcodes: set[str]) -> bool:
        return _ddmin(commit.hunks(), lambda own: opcodes <= broken(own)) == hunks

    exact = [finds(*fault) for fault in commit.faults.items()]
    return broken.cache_info().misses, all(exact)


@dataclass(frozen=True)
class Result:
    size: int
    miss: str | None
    builds: int
    ddmin_builds: int
    ddmin_is_exact: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--commits", type=count, default=40, help="(default: 40)")
    parser.add_argument("--seed", type=int, default=1, help="(default: 1)")
    parser.add_argument("--jobs", type=count, default=1, help="opwatch's (default: 1)")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    rng, results, repairs = random.Random(args.seed), [], []
    sizes = [5 + 195 * at // max(args.commits - 1, 1) for at in range(args.commits)]
    rng.shuffle(sizes)
    plans = [(size, KINDS[at % len(KINDS)]) for at, size in enumerate(sizes)]
    syllables = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
    words = [f"{a}{b}{c}x" for a in syllables for b in syllables for c in syllables]
    for at in range(0, len(plans), PER_HISTORY):
        home, unused = bench.scratch / str(at), rng.sample(words, 1000 * PER_HISTORY)
        commits = [Commit(rng, unused, *plan) for plan in plans[at : at + PER_HISTORY]]
        for commit, regressions in _explain(bench, home, commits, args.jobs):
            results.append(_judge(commit, regressions))
            repairs += [_try_repair(home / "repo", commit, own) for own in regressions]

    misses = [own.miss for own in results if own.miss]
    is_met = len(results) - len(misses) >= GOAL * len(results)
    bench.report.expect(is_met, f"goal {GOAL:.0%}: {_figures(results)}", misses)
    for name, is_large in (("up to", False), ("over", True)):
        if part := [own for own in results if (own.size > 100) == is_large]:
            bench.report.note(f"{name} 100 hunks: {_figures(part)}")
    bench.report.expect(
        all(verdict != "failed" for verdict, _ in repairs),
        f"repairs: {tally(verdict for verdict, _ in repairs)} (goal: none fails)",
        [f"{verdict}: {why}" for verdict, why in repairs if why],
    )


def _figures(results: list[Result]) -> str:
    exact, total = sum(not own.miss for own in results), len(results)
    return (
        f"{exact} of {total} exact ({exact / total:.1%}) "
        f"in {sum(own.builds for own in results)} builds; "
        f"ddmin {sum(own.ddmin_is_exact for own in results)} "
        f"in {sum(own.ddmin_builds for own in results)}"
    )


def _explain(
    bench: Bench, home: Path, commits: list[Commit], jobs: int
) -> list[tuple[Commit, list[Json]]]:
    """Makes one history of some commits, and gives each its regressions."""
    repo, hashes = home / "repo", []
    run(["git", "init", "--quiet", "--initial-branch=main", repo])
    (repo / "head.py").write_text(HEAD)
    (repo / "main.py").write_text(MAIN)
    for commit in commits:
        commit.write(repo, frozenset())
    git = ["git", "-c", "user.name=Toy", "-c", "user.email=toy@example.org"]
    for change in (None, *commits):
        if change:
            change.write(repo, frozenset(change.hunks()))
        run([*git, "add", "."], cwd=repo)
        run([*git, "commit", "--quiet", "--message=Rework an extension"], cwd=repo)
        hashes.append(run([*git, "rev-parse", "HEAD"], cwd=repo).stdout.strip())

    rows = [(f"{op} r1", code) for own in commits for op, code in own.right.items()]
    write_table(home / "corpus/toy.tsv", [("asm", "bytes"), *rows])
    project = {"name": "toy", "repo": "repo", "build": BUILD, "sandbox": "none"}
    suite = {"name": "encoder", "kind": "encode", "format": "table", "driver": "lines"}
    config = bench.context(home).config(
        project, {**suite, "corpus": {"dir": "corpus"}, "command": TOOL}
    )
    options = [f"--config={config}", f"--data={home}/data", f"--jobs={jobs}"]
    options += [f"--good={hashes[0]}", f"--bad={hashes[-1]}", "--explain", "--json"]
    found = json.loads(run([bench.opwatch, "bisect", *options]).stdout)["regressions"]
    return [
        (commit, [own for own in found if own["culprit"] == sha])
        for commit, sha in zip(commits, hashes[1:], strict=True)
    ]


def _judge(commit: Commit, regressions: list[Json]) -> Result:
    """A commit is exact if each broken opcode is given its fault's hunks alone."""
    hunks = commit.hunks()
    named = {text: own for own in hunks for text in (f"-{own.old}", f"+{own.new}")}
    given: dict[str, set[Line]] = {}
    for guilty in (one for own in regressions for one in own["guilty"]):
        lines = [named[text] for text in guilty["patch"].splitlines() if text in named]
        for opcode in guilty["opcodes"]:
            given.setdefault(opcode, set()).update(lines)
    true = {op: set(own) for own, opcodes in commit.faults.items() for op in opcodes}
    diagnoses = [own["diagnosis"] for own in regressions]
    if any(own["hunks"] != len(hunks) for own in diagnoses):
        raise CannotRun(f"planted {len(hunks)} hunks, but opwatch has {diagnoses}")
    builds, miss = sum(own["builds"] for own in diagnoses), None
    if given != true:
        miss = f"{commit.kind}, {len(hunks)} hunks, {builds} builds: "
        for planted, opcodes in commit.faults.items():
            got = {line for op in opcodes for line in given.get(op, ())}
            miss += f"{len(got & planted)} of {len(planted)} planted "
            miss += f"and {len(got - planted)} others; "
        miss += f"is_smallest {[own['is_smallest'] for own in diagnoses]}"
    return Result(len(hunks), miss, builds, *_baseline(commit))


def _try_repair(repo: Path, commit: Commit, regression: Json) -> tuple[str, str]:
    """A verdict, and the reason if it is not a good one."""
    repair, name = regression["repair"], f"{commit.kind}, {len(commit.hunks())} hunks"
    if not repair:
        return "not offered", f"{name}: {regression['diagnosis']['obstacle']!r:.200}"
    run(["git", "checkout", "--quiet", "--force", repair["base"]], cwd=repo)
    done = run(["git", "apply"], cwd=repo, stdin=repair["patch"], allow=None)
    opcodes = [op for op, code in commit.right.items() if code == commit.wrong[op]]
    opcodes += regression["opcodes"]
    if done.returncode == 0:
        cases = "".join(f"{op} r1\n" for op in opcodes)
        done = run(
            ["sh", "-c", f"{BUILD} && {TOOL}"], cwd=repo, stdin=cases, allow=None
        )
    if done.stdout.split() != [commit.right[op] for op in opcodes]:
        return "failed", f"{name}: {done.stderr[-200:] or 'wrong bytes'!r}"
    return "held", ""

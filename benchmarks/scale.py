"""A million cases over 10,000 commits, through the real server and its Postgres.

The baseline is a row per result, loaded by COPY into the same database. Workers are
simulated; `world.py` says what they report. A plain VACUUM after every 100 uploads
stands for the autovacuum of the day that those would take.
"""

import argparse
import random
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from conformance.git import git
from conformance.harness import CannotRun

from .fleet import API, Fleet, Site, site
from .harness import Bench, count
from .pages import time_pages
from .world import CHANGES, World, make_history

DAY = 100
QUIET = 200
DISASTER = 8
REQUESTS = 100
WORKERS = 100
RELEASES = 12

Timings = dict[str, list[float]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", type=count, default=1_000_000)
    parser.add_argument("--opcodes", type=count, default=10_000)
    parser.add_argument("--commits", type=count, default=10_000, help="at least 500")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    last = args.commits
    shas = make_history(bench.scratch / "repo", last + QUIET + DISASTER + 1)
    world = World(args.cases, args.opcodes, last, last + QUIET + DISASTER // 2 + 1)
    with site(bench, {"backfill": "all", "tags": ["v*"], "explain": False}, {}) as at:
        fleet, note = Fleet(at, world, shas), bench.report.note
        at.push(shas[0])
        fleet.drain(1)
        seconds = fleet.uploads[0].seconds
        note(f"first import: {seconds:.1f} s, {at.stored() / 1e6:.0f} MB")
        baseline = _baseline(bench, at, world)

        early = last // 10
        per_commit = _grow(fleet, shas, early, random.Random(1))
        bench.report.expect(
            per_commit <= 50e3,
            f"stored: {per_commit / 1e3:.1f} kB a commit, over {early} in any order",
        )
        before = _queries(fleet, shas[: early + 1])

        start = time.monotonic()
        for head in range(early + DAY, last - 2 * DAY + 1, DAY):
            at.push(shas[head])
            fleet.round(2 * DAY)
            if head % (10 * DAY) == 0:
                note(f"{head} commits after {time.monotonic() - start:.0f} s")
        at.push(shas[last - DAY // 2 - WORKERS])
        fleet.drain(DAY)
        _crowd(bench, fleet, shas[: last - DAY // 2 + 1])
        _ingest(bench, fleet, shas[: last + 1], baseline)
        at.sql("VACUUM ANALYZE")
        for name, times in _queries(fleet, shas[: last + 1]).items():
            now, then = _rank(times, 95), _rank(before[name], 95)
            bench.report.expect(
                now < 100 and (now < 20 or now <= 2 * then),
                f"{name}: p95 {now:.0f} ms at {last} commits, {then:.0f} at {early}",
            )
        _pages(bench, at, shas[: last + 1])
        regressions = at.call(f"{API}/regressions?limit=50000")["items"]
        blamed = sorted(fleet.numbers.get(row["culprit"], -1) for row in regressions)
        bench.report.expect(
            blamed == list(range(20, last + 1, 20)) and not fleet.twice_run(),
            f"{len(blamed)} regressions, each with its culprit; no commit run twice",
        )
        note(f"the database holds {at.stored() / 1e6:.0f} MB")

        per_commit = _grow(fleet, shas, last + QUIET, None)
        bench.report.expect(
            per_commit < 2e3, f"stored: {per_commit / 1e3:.2f} kB a quiet commit"
        )
        note(f"the server's peak so far: {at.running.peak_megabytes():.0f} MB")
        _disaster(bench, fleet, shas)
        peak = at.running.peak_megabytes()
        bench.report.expect(peak < 300, f"the server's peak: {peak:.0f} MB")


def _rank(seconds: list[float], percentile: int) -> float:
    """In milliseconds."""
    return (
        1000 * statistics.quantiles(seconds, n=100, method="inclusive")[percentile - 1]
    )


def _baseline(bench: Bench, at: Site, world: World) -> float:
    """The median seconds for a commit."""
    at.sql(
        "CREATE TABLE baseline (seq int, case_id int, status smallint, observed text, "
        "PRIMARY KEY (seq, case_id))"
    )
    rows, times = bench.scratch / "rows.tsv", []
    observed = [world.outcome(case, 0)[1] for case in range(world.cases)]
    for commit in range(3):
        rows.write_text(
            "".join(f"{commit}\t{n}\t1\t{text}\n" for n, text in enumerate(observed))
        )
        start = time.perf_counter()
        at.sql(f"\\copy baseline FROM '{rows}'")
        times.append(time.perf_counter() - start)
    seconds, size = statistics.median(times), at.stored("baseline") / 3
    bench.report.note(f"baseline: {seconds:.2f} s and {size / 1e6:.0f} MB a commit")
    at.sql("DROP TABLE baseline")
    return seconds


def _grow(fleet: Fleet, shas: list[str], head: int, rng: random.Random | None) -> float:
    """Pushes many commits at once, and returns the bytes stored for each."""
    at, tested = fleet.site, len(fleet.runs)
    at.sql("VACUUM")
    before, vacuumed = at.stored(), len(fleet.uploads)
    at.push(shas[head])
    # With few workers, bisection decides the order, and lands in the middle each time.
    while fleet.round(20, rng):
        if len(fleet.uploads) >= vacuumed + DAY:
            vacuumed = len(fleet.uploads)
            at.sql("VACUUM ANALYZE")
    return (at.stored() - before) / (len(fleet.runs) - tested)


def _routes(fleet: Fleet, shas: list[str]) -> dict[str, Callable[[], str]]:
    at, rng = fleet.site, random.Random(2)
    breaking = shas[20::20][-20:]
    gates = [at.call(f"{API}/gates", {"commit": sha})["id"] for sha in breaking]
    fleet.drain(DAY)
    opcodes = fleet.world.opcodes
    return {
        "an opcode's last 50 changes": lambda: (
            f"opcodes/op{rng.randrange(opcodes)}/history?limit=50"
        ),
        "a gate's verdict": lambda: f"gates/{rng.choice(gates)}",
        "a commit's verdict": lambda: f"commits/{rng.choice(shas)}",
        "compare of any two": lambda: (
            f"compare?from={rng.choice(shas)}&to={rng.choice(shas)}&limit=100"
        ),
        "heatmap of 50 by 100": lambda: (
            f"heatmap?limit=50&columns=100&at={rng.choice(shas[len(shas) // 10 :])}"
        ),
    }


def _queries(fleet: Fleet, shas: list[str]) -> Timings:
    return {
        name: [fleet.site.send(f"{API}/{path()}")[1] for _ in range(REQUESTS)]
        for name, path in _routes(fleet, shas).items()
    }


def _pages(bench: Bench, at: Site, shas: list[str]) -> None:
    """Tags some releases, gives the server time to read them, and times every page."""
    for number in range(1, RELEASES + 1):
        sha = shas[number * len(shas) // (RELEASES + 1)]
        git(bench.scratch / "repo", "tag", f"v{number}", sha)
    at.webhook()
    time.sleep(20)
    time_pages(bench, at.running.url, 40)


def _crowd(bench: Bench, fleet: Fleet, shas: list[str]) -> None:
    """100 workers at once, while queries and webhooks are timed."""
    at, done, tested = fleet.site, threading.Event(), len(fleet.runs)
    routes = _routes(fleet, shas[:tested])
    times: Timings = {name: [] for name in [*routes, "webhook"]}
    held: set[str] = set()

    def work(worker: int) -> None:
        while not done.is_set():
            if job := fleet.lease(worker):
                held.add(job["lease"])
                fleet.finish(job)
                held.remove(job["lease"])

    def renew() -> None:
        while not done.wait(10):
            for lease in held.copy():
                # Its upload may have ended since.
                with suppress(CannotRun):
                    at.send(f"/worker/v1/jobs/{lease}/renew", b"")

    def query() -> None:
        while not done.is_set():
            for name, path in routes.items():
                times[name].append(at.send(f"{API}/{path()}")[1])

    def hook() -> None:
        while not done.wait(0.02):
            times["webhook"].append(at.webhook())

    fleet.prepare(range(tested, len(shas)))
    at.push(shas[-1])
    with ThreadPoolExecutor(WORKERS + 3) as pool:
        tasks = [pool.submit(work, worker) for worker in range(WORKERS)]
        tasks += [pool.submit(task) for task in (query, hook, renew)]
        try:
            while at.waiting() and not any(task.done() for task in tasks):
                time.sleep(0.5)
        finally:
            done.set()
        for task in tasks:
            task.result()
    runs = int(at.sql("SELECT count(*) FROM runs WHERE task->>'do' = 'run'"))
    bench.report.expect(
        runs == len(shas),
        f"{WORKERS} workers ran {len(fleet.runs) - tested} commits, each once",
    )
    hooks = times.pop("webhook")
    bench.report.expect(
        _rank(hooks, 99) <= 50,
        f"webhooks meanwhile: p99 {_rank(hooks, 99):.0f} ms of {len(hooks)}",
    )
    for name, taken in times.items():
        bench.report.note(f"{name} meanwhile: p95 {_rank(taken, 95):.0f} ms")


def _ingest(bench: Bench, fleet: Fleet, shas: list[str], baseline: float) -> None:
    """A push at a time, as in a day's work. The last is uploaded whole."""
    start, planning = len(fleet.uploads), []
    for sha in shas[len(fleet.runs) :]:
        fleet.site.push(sha)
        fleet.site.waiting()
        planned = fleet.site.plan_seconds()
        if job := fleet.lease(0):
            fleet.finish(job, whole=sha == shas[-1])
        fleet.site.waiting()
        planning.append(fleet.site.plan_seconds() - planned)
        fleet.drain(DAY)
    runs = [upload for upload in fleet.uploads[start:] if upload.task == "all"]
    median = statistics.median(run.seconds for run in runs if run.entries <= CHANGES)
    bench.report.expect(
        median <= baseline / 30,
        f"ingest: {1000 * median:.0f} ms, 1/{baseline / median:.0f} of the baseline",
    )
    plan = 1000 * statistics.median(planning)
    bench.report.expect(plan <= 22.5, f"the plan that follows: {plan:.1f} ms")
    bench.report.note(f"a full upload: {runs[-1].seconds:.1f} s")


def _disaster(bench: Bench, fleet: Fleet, shas: list[str]) -> None:
    at, text = fleet.site, 50 * fleet.world.cases
    before = at.stored()
    at.push(shas[-1])
    at.waiting()
    if job := fleet.lease(0):
        fleet.finish(job)
    start = time.perf_counter() - fleet.uploads[-1].seconds
    at.waiting()
    seconds, grown = time.perf_counter() - start, at.stored() - before
    bench.report.expect(
        seconds <= 30 and grown < 10e6 + text,
        f"every case breaks: {seconds:.1f} s, {grown / 1e6:.1f} MB, "
        f"with {text / 1e6:.0f} MB of new text before compression",
    )
    before, outcomes = at.stored(), at.stored("outcome_packs")
    fleet.drain(1)
    sha = shas[fleet.world.disaster]
    found = at.call(f"{API}/commits/{sha}")["regressions"]
    bench.report.expect(
        [row["culprit"] for row in found if sha not in row["altered_by"]] == [sha]
        and at.stored("outcome_packs") - outcomes < 100e3,
        f"bisecting it stores {(at.stored('outcome_packs') - outcomes) / 1e3:.0f} kB "
        f"of outcomes, and {(at.stored() - before) / 1e6:.1f} MB in all",
    )

"""A real server, and workers that only pretend to run a `World`'s suite."""

import bisect
import hmac
import io
import itertools
import json
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

import zstandard

from conformance import server
from conformance.git import git
from conformance.harness import CannotRun, Json, run

from .harness import Bench
from .world import World

API = "/api/v1/projects/big"
SECRET = "benchmark"


@dataclass(frozen=True)
class Upload:
    task: str
    commit: int
    entries: int
    seconds: float


class Site:
    """A server that watches the branch `main` of the repository `repo`."""

    def __init__(self, bench: Bench, running: server.Server) -> None:
        self.bench, self.running = bench, running
        self._local = threading.local()
        create = ["token", "create", "--scope=admin", "--data=data"]
        self.token = run([bench.opwatch, *create], cwd=bench.scratch).stdout.strip()

    def send(
        self, path: str, body: bytes | Json | None = None, **headers: str
    ) -> tuple[bytes, float]:
        """The reply, and the seconds that it took. Each thread keeps a connection."""
        if not hasattr(self._local, "connection"):
            address = urlsplit(self.running.url).netloc
            self._local.connection = HTTPConnection(address, timeout=600)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["authorization"] = f"Bearer {self.token}"
        if isinstance(body, dict):
            body, headers["content-type"] = (
                json.dumps(body).encode(),
                "application/json",
            )
        start = time.perf_counter()
        method = "GET" if body is None else "POST"
        self._local.connection.request(method, path, body, headers)
        response = self._local.connection.getresponse()
        reply = response.read()
        if response.status >= 300:
            raise CannotRun(f"{path}: {response.status} {reply[:500]!r}")
        return reply, time.perf_counter() - start

    def call(self, path: str, body: Json | None = None) -> Any:
        return json.loads(self.send(path, body)[0])

    def sql(self, statement: str) -> str:
        lock = self.bench.scratch / "data/postgres/cluster/postmaster.pid"
        host = lock.read_text().splitlines()[4]
        psql = ["psql", "-XAtq", "-h", host, "-U", "opwatch", "postgres", "-c"]
        return run([*psql, statement], cwd=self.bench.scratch).stdout.strip()

    def stored(self, table: str = "%") -> int:
        """Bytes, with indexes and TOAST."""
        return int(
            self.sql(
                "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables "
                f"WHERE relname LIKE '{table}'"
            )
        )

    def webhook(self) -> float:
        body = json.dumps({"ref": "refs/heads/main", "nonce": random.random()}).encode()
        signature = hmac.digest(SECRET.encode(), body, "sha256").hex()
        return self.send(
            "/hooks/big",
            body,
            content_type="application/json",
            x_github_event="push",
            x_hub_signature_256=f"sha256={signature}",
        )[1]

    def push(self, sha: str) -> None:
        git(self.bench.scratch / "repo", "update-ref", "refs/heads/main", sha)
        self.webhook()
        while sha not in self.send(f"{API}/refs")[0].decode():
            time.sleep(0.05)

    def plan_seconds(self) -> float:
        """How long all plans so far have taken, by the server's own clock."""
        metrics = self.send("/metrics")[0].decode()
        return float(metrics.partition("opwatch_plan_seconds_sum ")[2].split()[0])

    def waiting(self) -> int:
        """How many jobs there are, once the plan has seen all that is stored."""
        query = (
            "SELECT (SELECT count(*) FROM jobs) FROM projects WHERE planned = version"
        )
        while not (jobs := self.sql(query)):
            time.sleep(0.1)
        return int(jobs)


@contextmanager
def site(bench: Bench, project: Json, suite: Json) -> Iterator[Site]:
    os.environ["BENCHMARK_SECRET"] = SECRET
    hook = {"forge": "github", "secret_env": "BENCHMARK_SECRET"}
    project = {"name": "big", "repo": "repo", "webhook": hook, "poll": "1h", **project}
    suite = {
        "name": "encoder",
        "kind": "encode",
        "format": "table",
        "driver": "lines",
        "command": "./asm",
        "corpus": {"tree": "tests"},
        **suite,
    }
    config = bench.context().config(project, suite)
    with server.up(bench.context(), config, "big", worker=False) as running:
        yield Site(bench, running)


class Fleet:
    """Each upload holds the differences from the nearest commit's run so far."""

    def __init__(self, at: Site, world: World, shas: list[str]) -> None:
        self.site, self.world = at, world
        self.numbers = {sha: number for number, sha in enumerate(shas)}
        self.uploads: list[Upload] = []
        self.runs: list[tuple[int, int]] = []
        self._ready: dict[int, tuple[bytes, int]] = {}

    def lease(self, worker: int) -> Json | None:
        hello = {"protocol": 2, "instance": "1", "slots": 1, "environment": ""}
        job = self.site.call("/worker/v1/lease", {"name": f"w{worker}", **hello})
        return dict(job) if job else None

    def _differences(self, commit: int, whole: bool) -> tuple[bytes, int]:
        world, at = self.world, bisect.bisect(self.runs, (commit, 0))
        near = [] if whole else self.runs[max(0, at - 1) : at + 1]
        base = min(near, key=lambda run: abs(run[0] - commit), default=None)
        cases = world.differing(base[0], commit) if base else range(world.cases)
        lines = (world.verdict(case, commit) for case in cases)
        return _pack(base[1] if base else None, lines)

    def prepare(self, commits: range) -> None:
        """Packs uploads ahead, so that making them slows nothing that is timed."""
        self._ready = {commit: self._differences(commit, False) for commit in commits}

    def finish(self, job: Json, whole: bool = False) -> None:
        commit, work = self.numbers[job["commit"]], job["work"]
        if work["do"] == "repeat":
            keys, times = work["selection"]["keys"], work["times"]
            older = [self.numbers[work["beside"]["commit"]]] if work["beside"] else []
            sides = [*older, commit]
            tallies = (self.world.tally(key, at, times) for at in sides for key in keys)
            body, entries = _pack(None, tallies, len(keys) * len(older))
        else:
            body, entries = self._ready.get(commit) or self._differences(commit, whole)
        path = f"/worker/v1/jobs/{job['lease']}/result"
        reply, seconds = self.site.send(path, body)
        self.uploads.append(Upload(work["do"], commit, entries, seconds))
        if work["do"] == "all":
            bisect.insort(self.runs, (commit, json.loads(reply)["run"]))

    def round(self, most: int, rng: random.Random | None = None) -> bool:
        """Does a batch of jobs, in order unless shuffled. Says if any waited."""
        waiting = self.site.waiting()
        leased = (self.lease(worker) for worker in range(min(most, waiting)))
        jobs = [job for job in leased if job]
        jobs.sort(key=lambda job: self.numbers[job["commit"]])
        if rng:
            rng.shuffle(jobs)
        for job in jobs:
            self.finish(job)
        return waiting > 0

    def drain(self, most: int, rng: random.Random | None = None) -> None:
        while self.round(most, rng):
            pass

    def twice_run(self) -> int:
        runs = Counter(commit for commit, _ in self.runs)
        return sum(count > 1 for count in runs.values())


def _pack(base: int | None, lines: Iterable[str], older: int = 0) -> tuple[bytes, int]:
    """The first `older` lines are the older commit's, in a job that has two."""
    report: Json = {"ending": "done", "reason": "", "base": base, "clean": True}
    report |= {"built": False, "seconds": 1, "build_log": "", "tool_log": ""}
    report["older"] = {"clean": True, "built": False, "entries": older}
    packed, entries = io.BytesIO(), -1
    with zstandard.ZstdCompressor().stream_writer(packed, closefd=False) as writer:
        for line in itertools.chain([json.dumps(report)], lines):
            writer.write(f"{line}\n".encode())
            entries += 1
    return packed.getvalue(), entries

"""Every kind of page, on a history of Debian's LLVM 16, 19 and 22.

Pages are found by following links, from the heaviest opcodes, comparisons and
searches onwards. Every request counts, the first for each page included. Sizes are
of the uncompressed HTML.
"""

import argparse
import contextlib
import html
import json
import math
import re
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import parse_qs, quote, urldefrag, urlencode, urlsplit

from conformance import server
from conformance.git import git
from conformance.harness import ROOT, CannotRun, llvm_bin, tally

from .harness import Bench, count, folder

GOAL_MILLISECONDS = 200
GOAL_KILOBYTES = 300
RELEASES = (16, 19, 22)
PROGRESS_SECONDS = 15
QUIET_SECONDS = 3
PAGES_PER_SHAPE = 5
SEARCHES = (
    "a",
    "add",
    "v_cmp",
    "r0, r1",
    "0x00",
    "4005d0: 48 89 e5 mov",
    "#1",
    "no such",
)
KINDS = {
    "home": "/(projects)?",
    "search": "(/projects/[^/]+)?/search",
    "project": "/projects/[^/]+",
    **{
        kind: f"/projects/[^/]+/{pattern}"
        for kind, pattern in {
            "regressions": "regressions",
            "feed": r"regressions\.atom",
            "regression": r"regressions/\d+",
            "opcodes": "opcodes",
            "opcode": "opcodes/.+",
            "case": r"suites/[^/]+/cases/\d+",
            "suspects": "suspects",
            "trends": "trends",
            "releases": "releases",
            "references": "references",
            "acceptances": "acceptances",
            "deliveries": "deliveries",
            "commits": "commits",
            "commit": "commits/[^/]+",
            "compare": "compare",
            "variants": "variants",
            "run": r"runs/\d+",
            "queue": "queue",
            "coverage": "coverage",
            "inquiries": "inquiries",
            "requests": "requests",
        }.items()
    },
}


@dataclass(frozen=True)
class Sample:
    path: str
    milliseconds: float
    kilobytes: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "tests", type=folder, nargs="?", metavar="DATA", help="holds llvm-mc"
    )
    source.add_argument("--url", help="time a server that is already running")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="keep the history and the database here, and use them again",
    )
    parser.add_argument(
        "--keep", action="store_true", help="go on serving, until interrupted"
    )
    parser.add_argument("--only", default="", metavar="PATH", help="a part of MC")
    parser.add_argument(
        "--requests",
        type=count,
        default=40,
        help="the fewest for each kind of page (default: 40)",
    )


def measure(bench: Bench, args: argparse.Namespace) -> None:
    if args.url:
        time_pages(bench, args.url.rstrip("/"), args.requests)
        return
    home = (args.data or bench.scratch).resolve()
    head = _prepare(home, args.tests / "llvm-mc/MC" / args.only)
    with server.up(bench.context(home), home / "opwatch.toml", "llvm") as running:
        _wait(bench, running, head)
        time_pages(bench, running.url, args.requests)
        if args.keep:
            bench.report.note(f"serving on {running.url} until interrupted")
            with contextlib.suppress(KeyboardInterrupt):
                running.process.wait()


def _prepare(home: Path, tests: Path) -> str:
    """Lays `home` out as examples/llvm-releases does, and returns the head."""
    if not tests.is_dir():
        raise CannotRun(f"{tests} is no folder")
    for release in RELEASES:
        llvm_bin(release)
    history = home / "history"
    if not history.exists():
        history.mkdir(parents=True)
        git(history, "init", "--initial-branch=main")
        for release in RELEASES:
            (history / "RELEASE").write_text(f"{release}\n")
            git(history, "add", "RELEASE")
            git(history, "commit", f"--message=LLVM {release}")
            git(history, "tag", f"llvm-{release}")
    (home / "tests").unlink(missing_ok=True)
    (home / "tests").symlink_to(tests)
    example = ROOT / "examples/llvm-releases/opwatch.toml"
    (home / "opwatch.toml").write_text(example.read_text())
    return git(history, "rev-parse", "main")


def _wait(bench: Bench, running: server.Server, head: str) -> None:
    """Waits for the queue to empty, however long it takes, and says what it held."""
    start, reports = time.monotonic(), 0
    tasks: dict[int, str] = {}
    running.wait_for(lambda: running.get(f"commits/{head}"))
    # The queue is also empty for a moment whenever the next jobs are being planned.
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < QUIET_SECONDS:
        jobs = running.get("queue")["jobs"]["items"]
        if jobs or running.get(f"commits/{head}")["state"] == "pending":
            busy_at = time.monotonic()
        tasks |= {job["id"]: job["task"] for job in jobs}
        if (seconds := time.monotonic() - start) >= reports * PROGRESS_SECONDS:
            reports += 1
            queued = tally(job["task"] for job in jobs)
            bench.report.note(f"{seconds:.0f} s, in the queue: {queued}")
        time.sleep(0.5)
    running.wait_until_idle(head)
    bench.report.note(
        f"quiet after {busy_at - start:.0f} s; "
        f"jobs seen: {tally(tasks.values())}; "
        f"opwatch's peak {running.peak_megabytes():.0f} MB"
    )


def time_pages(bench: Bench, url: str, requests: int) -> None:
    samples = _crawl(url)
    for kind in KINDS:
        paths = [sample.path for sample in samples[kind]]
        if not paths:
            bench.report.note(f"{kind:<11} NOT TIMED: no page links to one")
            continue
        more = islice(cycle(paths), max(0, requests - len(paths)))
        taken = samples[kind] + [_fetch(url, path)[0] for path in more]
        taken.sort(key=lambda sample: sample.milliseconds)
        p95 = taken[math.ceil(0.95 * len(taken)) - 1]
        largest = max(taken, key=lambda sample: sample.kilobytes)
        misses = [f"slow: {p95.path}"] * (p95.milliseconds >= GOAL_MILLISECONDS)
        misses += [f"large: {largest.path}"] * (largest.kilobytes >= GOAL_KILOBYTES)
        bench.report.expect(
            not misses,
            f"{kind:<11} p95 {p95.milliseconds:4.0f} ms, "
            f"median {taken[len(taken) // 2].milliseconds:4.0f}, "
            f"slowest {taken[-1].milliseconds:4.0f}; "
            f"at most {largest.kilobytes:3.0f} kB; {len(paths)} different",
            misses,
        )
    bench.report.note(f"the goals: {GOAL_MILLISECONDS} ms and {GOAL_KILOBYTES} kB")


def _crawl(url: str) -> dict[str, list[Sample]]:
    """Fetches a few pages of each shape: a kind, with the names in its query."""
    starts = _starts(url)
    waiting, seen = deque(starts), set(starts)
    shapes: Counter[tuple[str, ...]] = Counter()
    samples: dict[str, list[Sample]] = defaultdict(list)
    while waiting:
        sample, body = _fetch(url, waiting.popleft())
        samples[_kind(sample.path) or ""].append(sample)
        for link in re.findall(r'href="([^"]*)', body):
            path = urldefrag(html.unescape(link)).url.removeprefix(urlsplit(url).path)
            kind, names = _kind(path), parse_qs(urlsplit(path).query)
            if kind is None or "format" in names or path in seen:
                continue
            shape = (kind, *sorted(names)) if len(names) < 3 else (kind, "...")
            if shapes[shape] < PAGES_PER_SHAPE:
                shapes[shape] += 1
                seen.add(path)
                waiting.append(path)
    return samples


def _starts(url: str) -> list[str]:
    """The home page, and heavy pages that are reached through forms or long lists."""
    starts = ["/", *(f"/search?q={quote(text)}" for text in SEARCHES)]
    home = _fetch(url, "/")[1]
    for project in sorted(set(re.findall(r'href="[^"]*?(/projects/[\w.-]+)"', home))):
        opcodes = json.loads(_fetch(url, f"/api/v1{project}/opcodes?limit=50000")[1])
        heaviest = sorted(
            opcodes["items"], key=lambda row: -row["passing"] - row["failing"]
        )
        starts += [
            f"{project}/opcodes/{quote(row['opcode'], safe='')}"
            for row in heaviest[:PAGES_PER_SHAPE]
        ]
        starts.append(f"{project}/suspects")
        for page in ("compare", "variants", "releases"):
            form = _fetch(url, f"{project}/{page}")[1]
            options = re.findall(r'<option[^>]*value="([^"]+)"', form)
            names = list(dict.fromkeys(map(html.unescape, options)))
            names = names[:: max(1, len(names) // (2 * PAGES_PER_SHAPE))]
            starts += [
                f"{project}/{page}?{urlencode({'from': one, 'to': other})}"
                for one, other in zip(names, names[1:] + names[:1], strict=True)
            ]
    return starts


def _kind(path: str) -> str | None:
    route = path.partition("?")[0]
    return next((kind for kind in KINDS if re.fullmatch(KINDS[kind], route)), None)


_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _fetch(url: str, path: str) -> tuple[Sample, str]:
    start = time.perf_counter()
    try:
        with _DIRECT.open(url + path, timeout=60) as response:
            body = response.read()
    except urllib.error.URLError as error:
        raise CannotRun(f"{path}: {error}") from error
    sample = Sample(path, 1000 * (time.perf_counter() - start), len(body) / 1000)
    return sample, body.decode()

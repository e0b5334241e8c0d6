"""From a push that breaks 100 of 200,000 cases to its confirmed culprit.

The tool is llvm-mc, on RISC-V, behind a script that the pushed commit changes. The peer
is llvm-mc alone, on all the instructions at once. A real worker runs the jobs.
"""

import argparse
import os
import re
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from conformance.git import git
from conformance.harness import Json

from .fleet import API, Site, site
from .harness import Bench, count

LLVM_MC = "/usr/lib/llvm-22/bin/llvm-mc"
OPCODES = ("add", "sub", "sll", "slt", "xor", "srl", "sra", "or", "and", "addw")
BROKEN = 100
# Each push breaks one of these.
MARKED = ("sllw", "srlw", "sraw")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", type=count, default=200_000)


def _commit(repo: Path, breaks: int) -> str:
    """Each break turns the 100 instructions of one marked opcode into others."""
    wrong = " ".join(f"-e 's/^{name} /subw /'" for name in MARKED[:breaks])
    tool = repo / "bin/llvm-mc"
    tool.parent.mkdir(exist_ok=True)
    tool.write_text(f'#!/bin/sh\nsed -e "" {wrong} | {LLVM_MC} "$@"\n')
    tool.chmod(0o755)
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message", f"Break {breaks}")
    return git(repo, "rev-parse", "HEAD")


def measure(bench: Bench, args: argparse.Namespace) -> None:
    def line(opcode: str, n: int) -> str:
        return f"{opcode} x{n % 32}, x{n // 32 % 32}, x{n // 1024 % 32}"

    lines = [line(name, n) for name in MARKED for n in range(BROKEN)]
    rest = range(args.cases - len(lines))
    lines += [line(OPCODES[n % len(OPCODES)], n // len(OPCODES)) for n in rest]
    repo = bench.scratch / "repo"
    repo.mkdir()
    git(repo, "init", "--quiet", "--initial-branch=work")
    shas = [_commit(repo, breaks) for breaks in range(len(MARKED) + 1)]

    times = []
    for _ in range(3):
        start = time.perf_counter()
        ran = subprocess.run(
            [LLVM_MC, "-triple=riscv64", "-show-encoding"],
            input="\n".join(lines),
            capture_output=True,
            text=True,
            check=True,
        )
        times.append(time.perf_counter() - start)
    rows = zip(lines, re.findall(r"encoding: (.*)", ran.stdout), strict=True)
    table = "".join(f"{text}\t{encoding}\n" for text, encoding in rows)
    (bench.scratch / "cases.tsv").write_text(f"asm\tbytes\n{table}")

    suite: Json = {"corpus": {"dir": "cases.tsv"}, "driver": "llvm-mc", "tools": "bin"}
    suite |= {"variant": "riscv64", "command": "llvm-mc"}
    with site(bench, {"branches": ["main"]}, suite) as at:
        worker = subprocess.Popen(
            [bench.opwatch, "worker", "--server", at.running.url],
            cwd=bench.scratch,
            env={**os.environ, "OPWATCH_TOKEN": at.token, "OPWATCH_LOG": "warn"},
        )
        try:
            taken = []
            for sha in shas:
                start = time.perf_counter()
                at.push(sha)
                if sha != shas[0]:
                    at.running.wait_for(partial(_is_blamed, at, sha), pause=0.05)
                taken.append(time.perf_counter() - start)
                at.running.wait_until_idle(sha)
        finally:
            worker.terminate()
            worker.wait()
    own, peer = statistics.median(taken[1:]), statistics.median(times)
    bench.report.expect(
        own <= 6 * peer, f"{own:.1f} s, {own / peer:.1f} times llvm-mc's {peer:.2f} s"
    )


def _is_blamed(at: Site, sha: str) -> bool:
    return any(row["culprit"] == sha for row in at.call(f"{API}/regressions")["items"])

"""A toy assembler with a short, eventful history, and the config that tracks it."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
ODD_OPCODES = ["c.add", "ld/st", "mod%2F", "..", "a?b#c", "<b>"]
BRANCH = "release/1.x"
FORGE = "https://forge.invalid/toy"
USER_HEADER = "X-Forwarded-User"
PROXY_SECRET = "known only to the proxy"


def through_proxy(user: str) -> dict[str, str]:
    return {USER_HEADER: user, "Opwatch-Proxy-Secret": PROXY_SECRET}


VARIANTS = ["narrow", "wide"]

# An instruction is two bytes: its operation's code, then its first register's number.
CODES = {
    "add": 0x10,
    "sub": 0x20,
    "mul": 0x30,
    "div": 0x40,
    "say": 0x50,
    "=sum": 0x60,
} | {name: 0x70 + index for index, name in enumerate(ODD_OPCODES)}
INSTRUCTIONS = [
    *[
        (f"{name} r{number}", name, number)
        for name in ["add", "sub", "mul", "div"]
        for number in [1, 2, 3]
    ],
    *[(f"{name} r1", name, 1) for name in ODD_OPCODES],
    (f"say r1, {MARKUP}", "say", 1),
    ("@p0 add r4", "add", 4),
    ("=sum r1", "=sum", 1),
]

ASSEMBLER = """#!/bin/sh
exec awk -v variant="$1" '
    BEGIN { while ((getline < "codes") > 0) code[$1] = $2 }
    { sub(/^@p0 /, "") }
    $1 == "div" && variant == "narrow" { print "error: no divider"; next }
    { printf "%s %02x\\n", code[$1], substr($2, 2, 1) }'
"""


@dataclass(frozen=True)
class History:
    """The commits that tests name."""

    first: str
    broke_sub: str
    fixed_sub: str
    unbuildable: str
    broke_mul: str
    broke_say: str
    backport: str


class Repository:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments: str) -> str:
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = [
            "git",
            "-c",
            "user.name=Toy Author",
            "-c",
            "user.email=toy@example.org",
            *arguments,
        ]
        return subprocess.check_output(
            command, cwd=self.path, env=environment, text=True
        ).strip()

    def commit(self, message: str, **files: str) -> str:
        for name, text in files.items():
            (self.path / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")


def codes(**wrong: int) -> str:
    return "".join(f"{name} {code:02x}\n" for name, code in (CODES | wrong).items())


def write_history(path: Path) -> History:
    repository = Repository(path)
    commit, build = repository.commit, "cp source asm && chmod +x asm\n"
    first = commit("Add the assembler", source=ASSEMBLER, build=build, codes=codes())
    repository.git("tag", "v1.0")
    broke_sub = commit("Renumber subtraction", codes=codes(sub=0x21))
    fixed_sub = commit("Restore subtraction", codes=codes())
    unbuildable = commit(
        "Rework the build", build=f"echo 'error: {MARKUP}' >&2; exit 1\n"
    )
    commit("Repair the build", build=build)
    broke_mul = commit("Tidy the table of codes", codes=codes(mul=0x34))
    commit("Write a manual", manual="To come.\n")
    repository.git("tag", "v2.0")
    broke_say = commit(
        f"Quote {MARKUP}\n\nAnd again: {MARKUP}", codes=codes(mul=0x34, say=0xD0)
    )
    repository.git("switch", "--quiet", "--create", BRANCH, fixed_sub)
    backport = commit("Prepare a point release", manual="1.1\n")
    repository.git("switch", "--quiet", "main")
    return History(
        first, broke_sub, fixed_sub, unbuildable, broke_mul, broke_say, backport
    )


def write_corpus(path: Path) -> None:
    rows = [
        f"{text}\t{CODES[name]:02x} {number:02x}\t{variant}\n"
        for variant in VARIANTS
        for text, name, number in INSTRUCTIONS
    ]
    path.mkdir()
    (path / "cases.tsv").write_text("asm\tbytes\tvariant\n" + "".join(rows))


def project(name: str, repo: Path, keys: str = "") -> str:
    return f"""
[[project]]
name = "{name}"
repo = "{repo}"
build = "sh build"
{keys}

[[project.suite]]
name = "encoder"
kind = "encode"
format = "table"
corpus = {{ dir = "{repo.parent / "corpus"}" }}
driver = "lines"
command = "./asm {{variant}}"
"""


def tracked(repo: Path, more_keys: str = "") -> str:
    """The project `toy`, with all of its history."""
    keys = f"""
branches = ["main", "release/*"]
tags = ["v*"]
backfill = "all"
web_url = "{FORGE}"
"""
    return project("toy", repo, keys + more_keys)

"""Real changes between LLVM's releases, tracked with examples/llvm-releases."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from . import server
from .git import git
from .harness import ROOT, Context, llvm_bin, run, write_table

EXAMPLE = ROOT / "examples/llvm-releases"
LIT_FILE = "llvm-mc/MC/AArch64/FP8_SVE2/luti2.s"
SUITE = """
[[project.suite]]
name = "{kind}"
kind = "{kind}"
format = "table"
corpus = {{ dir = "{kind}" }}
driver = "llvm-mc"
tools = "bin"
"""


@dataclass(frozen=True)
class Change:
    """The releases in `old` give this answer, and those from `new` on another."""

    old: range
    new: int
    kind: str
    variant: str
    asm: str
    bytes: str
    difference: str

    @property
    def opcode(self) -> str:
        return self.asm.split()[0]


CHANGES = (
    Change(
        range(14, 16),
        16,
        "encode",
        "amdgcn gfx1010",
        "v_cmpx_le_f32_e64 v1, v0",
        "000013d401010200",
        "equivalent-bytes",
    ),
    Change(
        range(14, 16),
        16,
        "decode",
        "aarch64 +sve",
        "st3h { z0.h, z1.h, z2.h }, p0, [x0]",
        "00e0d0e4",
        "equivalent-text",
    ),
    Change(
        range(14, 17),
        19,
        "decode",
        "amdgcn gfx90a",
        "ds_add_f64 v1, v[2:3] offset:65535 gds",
        "ffffb9d801020000",
        "wrong-text",
    ),
    Change(range(14, 17), 19, "encode", "riscv32", "uret", "73002000", "rejected"),
)
CHANGES_SINCE_21 = (
    Change(
        range(21, 22),
        22,
        "decode",
        "amdgcn gfx950",
        "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:19], v[20:23], "
        "33, 9 op_sel_hi:[0,0,0]",
        "0000acd3a11201000008add304195204",
        "wrong-text",
    ),
)


def check(context: Context) -> None:
    _check_changes(context, CHANGES, (14, 16, 19, 22))


def check_21(context: Context) -> None:
    _check_changes(context, CHANGES_SINCE_21, (16, 21, 22))


def _check_changes(
    context: Context, expected: tuple[Change, ...], required: tuple[int, ...]
) -> None:
    for release in required:
        llvm_bin(release)
    history = context.scratch / "history"
    tags = run([EXAMPLE / "make-history.sh", history]).stdout.split()
    commits = {int(tag.split("-")[1]): git(history, "rev-parse", tag) for tag in tags}
    context.report.note(f"the history is {', '.join(tags)}")
    with server.up(context, _config(context, expected), "llvm") as running:
        running.wait_until_idle(commits[max(commits)])
        changes = {at: running.changes(commit) for at, commit in commits.items()}
        suites = [running.get(f"commits/{c}")["suites"] for c in commits.values()]
    since_16 = [row for at, rows in changes.items() if at > 16 for row in rows]
    context.report.expect(
        all(row["state"] == "done" for rows in suites for row in rows)
        and any(row["suite"] == "mc" and row["change"] == "fixed" for row in since_16),
        "every suite runs at every release, and the lit file shows its fixes",
    )
    for change in expected:
        name = f"{change.opcode} ({change.variant})"
        before = max(at for at in commits if at in change.old)
        after = min(at for at in commits if at >= change.new)
        found = [
            (at, row["outcome"].get("difference"))
            for at, rows in changes.items()
            for row in rows
            if row["opcode"] == change.opcode and row["change"] == "broke"
        ]
        context.report.expect(
            len(found) == 1
            and before < found[0][0] <= after
            and found[0][1] == change.difference,
            f"{name} breaks between {before} and {after} as {change.difference}",
            [f"seen at {at}: {difference}" for at, difference in found],
        )


def _config(context: Context, changes: tuple[Change, ...]) -> Path:
    """The example's config, with a table for each direction."""
    (context.scratch / "tests").mkdir()
    shutil.copy(context.data / LIT_FILE, context.scratch / "tests")
    text = (EXAMPLE / "opwatch.toml").read_text()
    for kind in ("encode", "decode"):
        rows = [(c.asm, c.bytes, c.variant) for c in changes if c.kind == kind]
        header = ("asm", "bytes", "variant")
        write_table(context.scratch / kind / "changes.tsv", [header, *rows])
        text += SUITE.format(kind=kind) if rows else ""
    config = context.scratch / "opwatch.toml"
    config.write_text(text)
    return config

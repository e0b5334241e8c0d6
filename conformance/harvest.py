"""A corpus harvested from this machine's libc makes its round trips through GNU as."""

import random
from pathlib import Path

from .harness import CannotRun, Context, read_table, run, write_table

LEAST_OPCODES = 150


def check(context: Context) -> None:
    mapped = Path("/proc/self/maps").read_text().split()
    libc = next((path for path in mapped if Path(path).name == "libc.so.6"), None)
    if libc is None:
        raise CannotRun("Python has not loaded a libc.so.6")
    table = context.scratch / "libc.tsv"
    done = run([context.opwatch, "harvest", "--output", table, libc])
    for line in done.stderr.splitlines():
        context.report.note(line)
    # In another order, each instruction stands at another address.
    rows = read_table(table)
    random.Random(1).shuffle(rows)
    write_table(table, [rows[0], *(row.values() for row in rows)])
    suite = {"name": "libc", "kind": "roundtrip", "format": "table", "driver": "gnu"}
    project = {"name": "binutils", "repo": "."}
    config = context.config(project, suite | {"corpus": {"dir": table}})
    cases = context.check("--config", config)
    failed = [case for case in cases if case.status != "pass"]
    opcodes = {case.opcode for case in cases}
    branches = sum(".+0x" in row["asm"] or ".-0x" in row["asm"] for row in rows)
    context.report.expect(
        len(cases) == len(rows)
        and len(opcodes) >= LEAST_OPCODES
        and branches
        and not failed,
        f"{len(cases) - len(failed):,} of {len(rows):,} round trips hold, "
        f"in {len(opcodes)} opcodes, with {branches} branches",
        map(str, failed[:20]),
    )

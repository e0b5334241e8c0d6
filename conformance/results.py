"""`opwatch import` on public results files, against their harnesses' own counts."""

import json
from collections import Counter

from .harness import Context, Json, read_table, run, tally

# Each column of expected.tsv, by the status that it counts.
COLUMNS = {
    "pass": "pass",
    "fail": "fail",
    "crash": "crash",
    "timeout": "timeout",
    "xfail": "expected-fail",
    "xpass": "unexpected-pass",
    "unsupported": "unsupported",
    "not-run": "not-run",
}


def _name(case: Json, tap: bool) -> tuple[object, ...]:
    """A test's name as the table's TAP parsers read it: up to any `#`, if it has one.

    opwatch keeps what follows, so it tells more of those tests apart.
    """
    name = case["input"].split("#")[0].strip() if tap else case["input"]
    return case["variant"], case.get("context"), name or case["line"]


def check(context: Context) -> None:
    root = context.data / "results"
    for row in read_table(root / "expected.tsv"):
        name = row["file"]
        command = [str(context.opwatch), "import", "--dry-run", "--json", name]
        done = run(command, cwd=root, allow=(0, 2))
        if row["complete"] == "malformed" or done.returncode:
            refused = done.returncode == 2 and not done.stdout
            context.report.expect(
                refused and row["complete"] == "malformed", done.stderr.strip()
            )
            continue
        cases = [json.loads(line) for line in done.stdout.split("\n") if line]
        counts = Counter(case["status"] for case in cases)
        names = {_name(case, name.endswith(".tap")) for case in cases}
        found = {column: str(counts[status]) for status, column in COLUMNS.items()}
        found["total"] = str(len(cases))
        found["repeated-names"] = str(len(cases) - len(names))
        found["complete"] = "no" if " is incomplete: " in done.stderr else "yes"
        wrong = [
            f"{column}: {value}, not {row[column]}"
            for column, value in found.items()
            if value != row[column]
        ]
        context.report.expect(not wrong, f"{name}: {tally(counts.elements())}", wrong)

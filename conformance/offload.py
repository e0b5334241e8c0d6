"""The offload-test-suite's files, against upstream's runner on Mesa 26."""

from collections import defaultdict

from .harness import Case, Context, read_table, tally

COLUMN = "slang-mesa26"
MUST_PASS = ("HLSLLib/ldexp.32.test", "HLSLLib/ldexp.16.test")


def check(context: Context) -> None:
    root, report = context.data / "offload", context.report
    truth = {row["file"]: row[COLUMN] for row in read_table(root / "verdicts.tsv")}
    cases: dict[str, list[Case]] = defaultdict(list)
    for case in context.check("--format=offload", "HLSLLib", cwd=root):
        cases[case.file].append(case)
    verdicts = {file: _verdict(cases[file]) for file in truth}
    report.expect(
        "missing" not in verdicts.values(),
        f"{len(truth)} files have a verdict: {tally(verdicts.values())}",
    )
    for file in MUST_PASS:
        report.expect(
            verdicts[file] == "pass"
            and all((c.kind, c.opcode) == ("execute", "ldexp") for c in cases[file]),
            f"{file} executes and passes, in {len(cases[file])} cases",
        )

    passing = [file for file in truth if truth[file] == "pass"]
    missed = [file for file in passing if verdicts[file] != "pass"]
    report.expect(
        passing and len(missed) <= 0.1 * len(passing),
        f"{len(passing) - len(missed)} of the {len(passing)} that pass upstream pass "
        "here; at least 90% must",
        [str(case)[:300] for file in missed for case in _not_passing(cases[file])[:1]],
    )
    mismatching = [file for file in truth if truth[file] == "mismatch"]
    report.expect(
        mismatching and all(verdicts[file] == "fail" for file in mismatching),
        f"the {len(mismatching)} that mismatch upstream fail here",
        [f"{file}: {verdicts[file]}" for file in mismatching],
    )


def _not_passing(cases: list[Case]) -> list[Case]:
    return [case for case in cases if case.status != "pass"]


def _verdict(cases: list[Case]) -> str:
    statuses = {case.status for case in cases}
    if not cases:
        return "missing"
    if statuses == {"pass"}:
        return "pass"
    barred = statuses == {"unsupported"} or statuses & {"xfail", "xpass"}
    return "barred" if barred else "fail"

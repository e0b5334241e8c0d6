"""Agreement with real lit's verdict on each file, under three releases."""

from .harness import Context, llvm_bin, read_table

RELEASES = (16, 19, 22)


def check(context: Context) -> None:
    for release in RELEASES:
        _check_release(context, release)


def _check_release(context: Context, release: int) -> None:
    root = context.data / "llvm-mc"
    truth = {
        row["path"]: row[str(release)] for row in read_table(root / "verdicts.tsv")
    }
    cases = context.check("--format=lit", "--tools", llvm_bin(release), "MC", cwd=root)
    verdicts = {case.file: "PASS" for case in cases}
    verdicts |= {case.file: "FAIL" for case in cases if case.failed}
    wrong = [
        f"{file}: lit says {truth.get(file)}, opwatch {verdicts.get(file)}"
        for file in sorted(truth.keys() | verdicts.keys())
        if truth.get(file) != verdicts.get(file)
    ]
    context.report.expect(
        not wrong,
        f"LLVM {release}: {len(wrong)} of {len(truth)} files disagree with lit "
        f"({list(verdicts.values()).count('FAIL')} files fail, "
        f"in {sum(case.failed for case in cases):,} cases)",
        wrong,
    )
    whole = sum(case.kind == "test" for case in cases)
    share = 1 - whole / len(cases)
    context.report.expect(
        share >= 0.95,
        f"LLVM {release}: {share:.2%} of {len(cases):,} cases are split out "
        f"({whole} whole tests); at least 95% must be",
    )

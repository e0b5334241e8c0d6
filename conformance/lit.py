"""Agreement with real lit's verdict on each file, under three releases."""

from pathlib import Path

from .harness import Context, llvm_bin, read_table

OLDER_RELEASES, NEWEST_RELEASE = (16, 19), 22
# The few files above this size are long tables of one shape, and take most of the time.
# The newest release runs them all, and the older ones a sample.
LARGE_FILE_BYTES = 300_000
SAMPLE_LARGE_FILES = 2


def check(context: Context) -> None:
    root = context.data / "llvm-mc"
    rows = {Path(row["path"]): row for row in read_table(root / "verdicts.tsv")}
    large = [file for file in rows if (root / file).stat().st_size > LARGE_FILE_BYTES]
    left_out = set(large) - set(context.sample(large, SAMPLE_LARGE_FILES))
    chosen = {file: row for file, row in rows.items() if file not in left_out}
    for release in OLDER_RELEASES:
        _check_release(context, release, list(chosen), list(chosen.values()))
    _check_release(context, NEWEST_RELEASE, [Path("MC")], list(rows.values()))


def _check_release(
    context: Context, release: int, paths: list[Path], rows: list[dict[str, str]]
) -> None:
    root, tools = context.data / "llvm-mc", llvm_bin(release)
    truth = {row["path"]: row[str(release)] for row in rows}
    cases = context.check("--format=lit", "--tools", tools, *paths, cwd=root)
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

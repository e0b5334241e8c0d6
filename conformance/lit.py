"""Agreement with real lit's verdict on each file, under three releases."""

from pathlib import Path

from .harness import Context, llvm_bin, read_table

OLDER_RELEASES, NEWEST_RELEASE = (16, 19), 22
# The few files above this size are long tables of one shape, and take most of the time.
LARGE_FILE_BYTES = 300_000
SAMPLE_LARGE_FILES = 3
# The older releases fail half of the files, and each failure takes more runs.
SAMPLE_FOR_OLDER = 110


def check(context: Context) -> None:
    root = context.data / "llvm-mc"
    rows = {Path(row["path"]): row for row in read_table(root / "verdicts.tsv")}
    large = [file for file in rows if (root / file).stat().st_size > LARGE_FILE_BYTES]
    small = [file for file in rows if file not in large]
    some_large = context.sample(large, SAMPLE_LARGE_FILES)
    older = context.sample(small, SAMPLE_FOR_OLDER) + some_large
    for release in (*OLDER_RELEASES, NEWEST_RELEASE):
        files = small + some_large if release == NEWEST_RELEASE else older
        _check_release(context, release, files, [rows[file] for file in files])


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

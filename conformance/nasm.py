"""Debian's nasm and ndisasm on NASM 2.16.03's answers, and cstool with no wrapper."""

import re

from .harness import Case, Context, Json, read_table, run, write_table

# XCHG's operands commute, and Debian's NASM 2.16.01 takes them in the other order
# than 2.16.03 does. By kind and input: its answer, and the kind of difference.
SWAPPED_OPERANDS = {
    ("encode", "xchg rdx,rsi"): ("4887d6", "equivalent-bytes"),
    ("encode", "xchg bl,cl"): ("86d9", "equivalent-bytes"),
    ("decode", "4887f2"): ("xchg rsi,rdx", "equivalent-text"),
    ("decode", "870f"): ("xchg ecx,[rdi]", "equivalent-text"),
    ("decode", "86cb"): ("xchg cl,bl", "equivalent-text"),
}
CSTOOL_EVERY = 5


def check(context: Context) -> None:
    context.report.note(run(["nasm", "-v"]).stdout.strip())
    for kind in ("encode", "decode"):
        _check_table(context, kind)
    _check_cstool(context)


def _table(context: Context, kind: str, keys: Json) -> list[Case]:
    suite = {"name": kind, "kind": kind, "format": "table", **keys}
    config = context.config({"name": "x86", "repo": "."}, suite)
    return context.check("--config", config)


def _check_table(context: Context, kind: str) -> None:
    folder, file = context.data / "nasm", f"{kind}.tsv"
    keys = {"corpus": {"dir": folder}, "include": [file], "driver": "nasm"}
    cases = _table(context, kind, keys)
    differing = [case for case in cases if case.status != "pass"]
    explained = [
        case
        for case in differing
        if SWAPPED_OPERANDS.get((kind, case.input)) == (case.observed, case.difference)
    ]
    rows = len(read_table(folder / file))
    context.report.expect(
        len(cases) == rows and explained == differing,
        f"{file}: {len(cases) - len(differing):,} of {rows:,} rows pass, and "
        f"{len(explained)} differ only in the order of XCHG's operands",
        [
            f"{'' if case in explained else 'unexplained: '}{case} ({case.difference})"
            for case in differing
        ],
    )


def _check_cstool(context: Context) -> None:
    """Capstone spells its own way, so each row is judged against cstool run here."""
    rows = read_table(context.data / "nasm/decode.tsv")[::CSTOOL_EVERY]
    corpus = context.scratch / "cstool"
    table = [(row["asm"], row["bytes"], "x64") for row in rows]
    write_table(corpus / "rows.tsv", [("asm", "bytes", "variant"), *table])
    command = "cstool {variant} {bytes}"
    keys = {"corpus": {"dir": corpus}, "driver": "exec", "command": command}
    cases = _table(context, "decode", keys)
    wrong = [case for case in cases if not _agrees_with_cstool(case)]
    passed = sum(case.status == "pass" for case in cases)
    rejected = sum(case.difference == "rejected" for case in cases)
    context.report.expect(
        len(cases) == len(rows) and passed and not wrong,
        f"cstool: {len(cases) - len(wrong)} of {len(rows)} verdicts are right "
        f"({passed} spelt as ndisasm does, {rejected} rejected, "
        f"{len(cases) - passed - rejected} other text)",
        map(str, wrong[:20]),
    )


def _agrees_with_cstool(case: Case) -> bool:
    output = run(["cstool", "x64", case.input], allow=None).stdout
    if output.startswith("ERROR"):
        return case.status == "fail" and case.difference == "rejected"
    text = ";".join(re.split(" {2,}", line)[-1] for line in output.splitlines())
    if _squeeze(case.observed) != _squeeze(text):
        return False
    if _squeeze(text) != _squeeze(case.expected):
        return case.status == "fail"
    # Blanks inside an operand may count as spelling; those between operands don't.
    same_operands = " ".join(text.split()).replace(", ", ",") == case.expected
    return case.status == "pass" or not same_operands


def _squeeze(text: str) -> str:
    return "".join(text.split())

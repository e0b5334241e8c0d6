"""The command line."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from . import (
    explore,
    faults,
    harvest,
    lit,
    maxas,
    nasm,
    offload,
    releases,
    results,
    seeded,
    suspects,
    unicorn,
    webhooks,
)
from .harness import ROOT, CannotRun, Context, Report

CHECKS: dict[str, Callable[[Context], None]] = {
    "faults": faults.check,
    "lit": lit.check,
    "suspects": suspects.check,
    "releases": releases.check,
    "results": results.check,
    "explore": explore.check,
    "seeded": seeded.check,
    "harvest": harvest.check,
    "nasm": nasm.check,
    "maxas": maxas.check,
    "offload": offload.check,
    "unicorn": unicorn.check,
    "webhooks": webhooks.check,
}
# These need what scripts/install-deps can't install, and run only when asked for.
OPTIONAL_CHECKS: dict[str, Callable[[Context], None]] = {
    "maxas-clone": maxas.check_clone,
    "releases-21": releases.check_21,
}


def main() -> int:
    checks = CHECKS | OPTIONAL_CHECKS
    parser = argparse.ArgumentParser(
        prog="python -m conformance",
        description="Checks the binary $OPWATCH (default: target/debug/opwatch).",
    )
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="the folder that holds llvm-mc, maxas, nasm, offload and results",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=checks,
        help="run this check; may repeat. "
        f"These are not run by default: {', '.join(OPTIONAL_CHECKS)}",
    )
    parser.add_argument(
        "--full", action="store_true", help="take every input where a check samples"
    )
    parser.add_argument(
        "--maxas",
        type=Path,
        metavar="CLONE",
        help="a clone of NervanaSystems/maxas; adds the check maxas-clone",
    )
    args = parser.parse_args()
    binary = os.environ.get("OPWATCH", str(ROOT / "target/debug/opwatch"))
    found = shutil.which(binary)
    if found is None:
        parser.error(f"{binary} is no program: build it, or set OPWATCH")
    for folder in (args.data, args.maxas):
        if folder is not None and not folder.is_dir():
            parser.error(f"{folder} is no folder")

    # Unwinding stops the servers and removes the scratch folders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Each history gets a database of its own.
    os.environ.pop("DATABASE_URL", None)
    report = Report()
    names = args.only or list(CHECKS)
    if args.maxas and "maxas-clone" not in names:
        names.append("maxas-clone")
    for name in names:
        print(name, flush=True)
        start, verdicts = time.monotonic(), report.passed + report.failed
        with tempfile.TemporaryDirectory(prefix="opwatch-") as scratch:
            # Under root, PostgreSQL runs as another user, who must get through.
            os.chmod(scratch, 0o755)
            context = Context(
                opwatch=Path(found).resolve(),
                data=args.data.resolve(),
                maxas=args.maxas and args.maxas.resolve(),
                scratch=Path(scratch).resolve(),
                report=report,
                full=args.full,
            )
            try:
                checks[name](context)
            except (CannotRun, OSError) as error:
                report.expect(False, f"could not run: {error}")
            except (LookupError, ValueError):
                lines = traceback.format_exc().splitlines()
                report.expect(False, "could not read an answer", lines)
        if report.passed + report.failed == verdicts:
            report.expect(False, "found nothing to check")
        print(f"  time  {time.monotonic() - start:.1f} s", flush=True)
    print(f"{report.passed} passed, {report.failed} failed")
    return 1 if report.failed else 0


if __name__ == "__main__":
    sys.exit(main())

"""The command line."""

import argparse
import importlib
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from conformance.harness import ROOT, CannotRun, Report

from .harness import Bench

NAMES = (
    "bisect",
    "hunks",
    "lit",
    "maxas",
    "batches",
    "files",
    "explore",
    "audit",
    "pages",
    "scale",
    "worker",
    "push",
    "commits",
    "parsers",
)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures the binary $OPWATCH (default: target/release/opwatch). "
        "Exits 1 if a goal is missed, and 2 if it cannot run.",
    )
    commands = parser.add_subparsers(metavar="NAME", required=True)
    for name in NAMES:
        module = importlib.import_module(f".{name}", __package__)
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about.split("\n")[0], description=about
        )
        module.add_arguments(command)
        command.set_defaults(measure=module.measure)
    args = parser.parse_args()
    binary = os.environ.get("OPWATCH", str(ROOT / "target/release/opwatch"))
    found = shutil.which(binary)
    if found is None:
        parser.error(f"{binary} is no program: build it, or set OPWATCH")

    # Unwinding stops the servers and removes the scratch folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Each history gets a database of its own.
    os.environ.pop("DATABASE_URL", None)
    report = Report()
    with tempfile.TemporaryDirectory(prefix="opwatch-") as scratch:
        # Under root, PostgreSQL runs as another user, who must get through.
        os.chmod(scratch, 0o755)
        try:
            args.measure(Bench(Path(found).resolve(), Path(scratch), report), args)
        except (CannotRun, OSError) as error:
            print(f"could not run: {error}", file=sys.stderr)
            return 2
    print("goals missed" if report.failed else "goals met")
    return 1 if report.failed else 0


if __name__ == "__main__":
    sys.exit(main())

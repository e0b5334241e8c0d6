"""Stands in for `conda create` on a machine with no conda, mamba or micromamba.

It uses rattler, the conda project's library, which pip can install. It takes only the
arguments that install-deps and adapters/offload/install.sh pass.
"""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def create(prefix: Path, channel: str, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["create", "install"])
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--channel", required=True)
    for implied in ["--yes", "--quiet", "--override-channels"]:
        parser.add_argument(implied, action="store_true")
    args = parser.parse_args()
    asyncio.run(create(args.prefix, args.channel, args.packages))
    # rattler's threads outlive the call, and can crash Python as it shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()

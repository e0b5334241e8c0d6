"""Start an adapter: `python3 FOLDER MODULE [ARGUMENT]...`, where FOLDER is this one.

Python puts FOLDER on its path, so this works from any directory and leaves PYTHONPATH
to the user. The packages' own folders stay off the path, so `cpu.unicorn` does not
hide the `unicorn` that it imports.
"""

import os
import runpy
import sys

MODULES = (
    "cpu.qemu",
    "cpu.unicorn",
    "decoders.capstone",
    "offload.runner",
    "ptx.cuda",
    "ptx.gpgpu_sim",
    "ptx.host",
)


def main() -> None:
    """Run the module that the first argument names, with the other arguments."""
    if len(sys.argv) < 2 or sys.argv[1] not in MODULES:
        choices = "|".join(MODULES)
        print(f"usage: python3 {sys.argv[0]} {choices} [ARGUMENT]...", file=sys.stderr)
        sys.exit(os.EX_USAGE)
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()

"""Run PTX cases on an already built GPGPU-Sim, many in each launch."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import protocol

from . import host, kernel

LOG_LINES = 4
LOG_BYTES = 8192
CONFIG_NAME = "gpgpusim.config"
PTX_NAME = "cases.1.sm_60.ptx"
HOST_COMMAND = [
    sys.executable,
    "-u",
    str(Path(__file__).resolve().parents[1]),
    "ptx.host",
]

HOW_TO_POINT = (
    "Build GPGPU-Sim (github.com/gpgpu-sim/gpgpu-sim_distribution), then run in its "
    "checkout, or pass --lib PATH/libcudart.so and --config PATH/gpgpusim.config."
)

# Appended to the configuration, where the last value of an option wins.
OVERRIDES = """
-gpgpu_ptx_sim_mode 1
-gpgpu_ptx_use_cuobjdump 1
-gpgpu_ptx_convert_to_ptxplus 0
-power_simulation_enabled 0
"""

# The simulator asks the toolkit for the program's PTX files and for a kernel's
# register count, which only timing depends on, and asks ldd which CUDA version the
# program was linked with. These shell scripts answer instead. Its awk only trims the
# list of files, and is absent from a sandbox without /etc/alternatives.
STAND_INS = {
    "cuobjdump": f'case "$1" in -lptx) echo "PTX file 1:{PTX_NAME}";; esac',
    "ptxas": (
        f"echo \"ptxas info    : Compiling entry function '{kernel.ENTRY}'\" >&2\n"
        'echo "ptxas info    : Used 16 registers" >&2'
    ),
    "ldd": 'echo "libcudart.so.$OPWATCH_CUDA_MAJOR => gpgpu-sim"',
    "awk": "exec cat",
}


class SimulatorError(Exception):
    """The simulator ended without a result. The message ends with its log."""


@dataclasses.dataclass(frozen=True)
class Simulator:
    """A built libcudart.so and the configuration to run it with."""

    library: Path
    config: Path

    def launch(self, cases: Sequence[kernel.Case]) -> bytes:
        """Run the cases as one kernel and return their blocks."""
        with tempfile.TemporaryDirectory(prefix="opwatch-gpgpu-sim-") as name:
            folder = Path(name)
            self._prepare(folder, cases)
            log = folder / "simulator.log"
            with log.open("wb") as output:
                status = subprocess.run(
                    HOST_COMMAND,
                    cwd=folder,
                    env=_environment(folder),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    check=False,
                ).returncode
            result = folder / host.RESULT_FILE
            if status == protocol.EXIT_UNAVAILABLE:
                protocol.exit_unavailable(f"{_last_lines(log)}\n{HOW_TO_POINT}")
            # After a syntax error the simulator runs whatever it had parsed so far.
            if error := _parser_error(log):
                raise SimulatorError(f"GPGPU-Sim cannot parse the PTX:\n{error}")
            # The simulator also gives up with exit(0).
            if status != 0 or not result.exists():
                raise SimulatorError(f"{_describe_exit(status)}:\n{_last_lines(log)}")
            return result.read_bytes()

    def _prepare(self, folder: Path, cases: Sequence[kernel.Case]) -> None:
        config = self.config.read_text(errors="replace")
        (folder / CONFIG_NAME).write_text(config + OVERRIDES)
        # A configuration names its interconnect's file relative to itself.
        for word in set(config.split()) - {CONFIG_NAME}:
            if "/" not in word and os.path.isfile(self.config.parent / word):
                (folder / word).write_bytes((self.config.parent / word).read_bytes())
        (folder / "bin").mkdir()
        for tool, script in STAND_INS.items():
            (folder / "bin" / tool).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "bin" / tool).chmod(0o755)
        (folder / PTX_NAME).write_text(kernel.module(cases))
        job = {
            "library": str(self.library),
            "entry": kernel.ENTRY,
            "buffer": b"".join(case.block for case in cases).hex(),
            "textures": [
                {**dataclasses.asdict(texture), "texels": texture.texels.hex()}
                for case in cases
                for texture in case.textures
            ],
        }
        (folder / host.JOB_FILE).write_text(json.dumps(job))


def _environment(folder: Path) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PTX_SIM_")
    }
    return {
        **inherited,
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        # Relative, because the simulator puts them in shell commands unquoted.
        "CUDA_INSTALL_PATH": ".",
        "PTXAS_CUDA_INSTALL_PATH": ".",
        # The simulator reads fields that it never sets, and gets away with it on a C
        # program's fresh heap. This has malloc zero what Python has used before.
        "GLIBC_TUNABLES": "glibc.malloc.perturb=255:glibc.malloc.tcache_count=0",
        "CUOBJDUMP_SIM_FILE": "unused",
        "PTX_SIM_USE_PTX_FILE": "1",
        "PTX_SIM_KERNELFILE": PTX_NAME,
    }


def _last_lines(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return "\n".join([line for line in lines if line.strip()][-LOG_LINES:])


def _parser_error(log: Path) -> str | None:
    """The parser's first error, and the line of PTX that it quotes."""
    with log.open(errors="replace") as file:
        lines = (line.strip() for line in file if line.strip())
        for line in lines:
            if match := re.search(r"(Syntax|Parse) error:.*", line):
                return f"{match[0]} {next(lines, '')}"
    return None


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"GPGPU-Sim died ({signal.strsignal(-status)})"
    return f"GPGPU-Sim exited with status {status} and no result"


def find_library(root: Path) -> Path | None:
    """The most recently built libcudart.so under `root`/lib."""
    found = [path for path in root.glob("lib/**/libcudart.so") if path.is_file()]
    return max(found, key=lambda path: path.stat().st_mtime, default=None)


def find_config(root: Path) -> Path | None:
    """A configuration under `root`/configs, preferably the small, long-lived GTX480."""
    return min(
        root.glob(f"configs/**/{CONFIG_NAME}"),
        key=lambda path: (
            "deprecated" in str(path.relative_to(root)),
            "GTX480" not in path.parent.name,
            path,
        ),
        default=None,
    )


def _existing(path: Path | None, not_found: str) -> Path:
    if path is None:
        protocol.exit_unavailable(f"{not_found}. {HOW_TO_POINT}")
    if not path.is_file():
        protocol.exit_unavailable(f"{path} is not a file. {HOW_TO_POINT}")
    return path.resolve()


def run(simulator: Simulator, cases: Sequence[kernel.Case]) -> None:
    """Answer every case. After one that ends the thread, the rest launch again."""
    while cases:
        batch = cases[: kernel.CASES_PER_LAUNCH]
        cases = cases[kernel.answer(batch, simulator.launch(batch)) :]


def probe(simulator: Simulator) -> None:
    """End the adapter as unavailable unless the simulator can launch a kernel."""
    output = protocol.Output("d", "u32", 4)
    request = protocol.Request(0, "ptx", "mov.u32 d, 1", None, (), (output,))
    try:
        simulator.launch([kernel.translate(request, 0)])
    except SimulatorError as error:
        protocol.exit_unavailable(f"{error}\n{HOW_TO_POINT}")


def main() -> None:
    """Answer the requests on stdin."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--lib", type=Path, help="the simulator's libcudart.so (default: under lib/)"
    )
    parser.add_argument(
        "--config", type=Path, help=f"a {CONFIG_NAME} (default: under configs/)"
    )
    options = parser.parse_args()
    here = Path.cwd()
    simulator = Simulator(
        _existing(options.lib or find_library(here), "No libcudart.so under lib/"),
        _existing(
            options.config or find_config(here), f"No {CONFIG_NAME} under configs/"
        ),
    )
    # Aborts are routine here, and each would dump a large core.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    requests = protocol.read_requests()
    if not requests:
        probe(simulator)
    try:
        run(simulator, kernel.translate_all(requests))
    except SimulatorError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

"""Run x86, Arm and RISC-V cases on QEMU user mode, or on the host CPU."""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from protocol import exit_unavailable

from . import program
from .batch import describe_exit, empty_case, serve
from .case import Case, Snapshot
from .machine import CaseError, Machine, Unsupported

_INSTALL = "Install QEMU user mode: apt install qemu-user"
_RISCV_OPTIONS = "v=true,vlen=128,vext_spec=v1.0,Zfh=true"
# For each variant: the program, the optional register files, and CPU models. The
# first model that this QEMU accepts is used. SVE and SME are off because the driver
# does not reset their registers between cases.
_TARGETS: dict[str, tuple[str, list[str], list[str]]] = {
    "x86_64": ("qemu-x86_64", ["AVX"], ["max"]),
    "i386": ("qemu-i386", ["AVX"], ["max"]),
    "aarch64": ("qemu-aarch64", [], ["max,sve=off,sme=off", "max,sve=off"]),
    "arm": ("qemu-arm", [], ["max"]),
    "thumb": ("qemu-arm", [], ["max"]),
    "riscv64": ("qemu-riscv64", ["V"], [f"rv64,{_RISCV_OPTIONS}", "max,vlen=128"]),
    "riscv32": ("qemu-riscv32", ["V"], [f"rv32,{_RISCV_OPTIONS}", "max,vlen=128"]),
}


class _NotStarted(Exception):
    """The program did not get through an empty case."""


class ProgramDevice:
    """Runs the generated program under the first of `commands` that works."""

    def __init__(self, machine: Machine, commands: list[list[str]]) -> None:
        self.machine = machine
        self._commands = commands

    def launch(self, cases: Sequence[Case]) -> Iterator[Snapshot | CaseError]:
        """Yield results in order, up to the first case that ends the program."""
        failures = []
        while self._commands:
            try:
                yield from self._launch(self._commands[0], cases)
                return
            except _NotStarted as failure:
                command = " ".join(self._commands.pop(0)) or "the host CPU"
                failures.append(f"{command}: {failure}")
        name = self.machine.name
        exit_unavailable("\n".join([f"Cannot run a program for {name}.", *failures]))

    def _launch(
        self, command: list[str], cases: Sequence[Case]
    ) -> Iterator[Snapshot | CaseError]:
        # An empty case goes first, to tell a broken simulator from a fatal case.
        probe = empty_case(self.machine)
        stop = empty_case(self.machine, self.machine.exit())
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            log = stack.enter_context((folder / "log").open("wb"))
            frames = stack.enter_context((folder / "frames").open("w+b"))
            for serial, case in enumerate([probe, *cases, stop]):
                frames.write(program.frame(self.machine, serial, case))
            frames.seek(0)

            reader, writer = os.pipe()
            reports = stack.enter_context(open(reader, "rb"))
            executable = folder / "program"
            try:
                descriptors = (frames.fileno(), writer)
                executable.write_bytes(program.build(self.machine, *descriptors))
                executable.chmod(0o700)
                process = subprocess.Popen(
                    [*command, str(executable)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    pass_fds=descriptors,
                )
            except OSError as error:
                raise _NotStarted(error) from error
            finally:
                os.close(writer)
            stack.callback(process.wait)
            stack.callback(process.kill)

            def exit_reason() -> CaseError:
                reports.close()  # Ends a program that is still writing.
                return describe_exit(process.wait())

            if program.read_report(reports, 0, probe) is None:
                cause = exit_reason()
                said = (folder / "log").read_text(errors="replace").strip()
                raise _NotStarted(said or cause)
            for serial, case in enumerate(cases, start=1):
                result = program.read_report(reports, serial, case)
                yield result or exit_reason()
                if result is None:
                    return


def _find_qemu(name: str) -> str | None:
    return shutil.which(name) or shutil.which(f"{name}-static")


def _open_qemu(machine: type[Machine]) -> ProgramDevice:
    name, extensions, models = _TARGETS[machine.name]
    qemu = _find_qemu(name)
    if qemu is None:
        exit_unavailable(f"{name} is not on PATH. {_INSTALL}")
    # The seed fixes pointer authentication keys and random number instructions.
    commands = [[qemu, "-seed", "1", "-cpu", model] for model in models]
    return ProgramDevice(machine(extensions), commands)


def _open_host(machine: type[Machine]) -> ProgramDevice:
    host = platform.machine()
    if machine.name != host and (host, machine.name) != ("x86_64", "i386"):
        raise Unsupported(
            f"the host CPU, {host}, cannot run variant {machine.name}; "
            "use driver `qemu` or `unicorn`"
        )
    # A RISC-V host may lack V, or have vectors of another length.
    return ProgramDevice(machine(["AVX"] if host == "x86_64" else []), [[]])


def main() -> None:
    """Check that the device exists, then answer the requests on stdin."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--native", action="store_true", help="use the host CPU")
    if parser.parse_args().native:
        if sys.platform != "linux":
            exit_unavailable("--native needs a Linux host.")
        serve(_open_host)
    else:
        if not any(_find_qemu(name) for name, _, _ in _TARGETS.values()):
            exit_unavailable(f"QEMU is not on PATH. {_INSTALL}")
        serve(_open_qemu)


if __name__ == "__main__":
    main()

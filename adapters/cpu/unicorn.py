"""Run x86, Arm and RISC-V cases on the unicorn that Python imports.

Each case gets a new engine. The engines live in a forked worker, because some
instructions make unicorn abort.
"""

from __future__ import annotations

import argparse
import importlib
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from protocol import exit_unavailable

from .aarch64 import AArch64
from .arm import Arm, Thumb
from .batch import CPU_SECONDS, describe_exit, serve
from .case import Case, Snapshot
from .machine import (
    CODE,
    DRIVER,
    REGION_SIZE,
    STATE,
    STORE,
    WINDOW,
    CaseError,
    Machine,
    Unsupported,
)
from .riscv import RiscV32, RiscV64
from .x86 import I386, X86_64

_LOAD, _END = DRIVER + 0x800, DRIVER + 0x1000
_CR4_OSFXSR_OSXMMEXCPT = 0x600
_CPACR_FPEN = 3 << 20
_CPACR_CP10_CP11, _FPEXC_EN, _CPSR_USER = 0xF << 20, 1 << 30, 0x10
_MSTATUS_FS = 3 << 13


def _import_unicorn() -> Any:
    """The module, untyped because its releases differ."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Old releases use deprecated modules.
            return importlib.import_module("unicorn")
    except (ImportError, OSError) as error:
        exit_unavailable(
            f"Cannot import unicorn ({error}). Install it: pip install unicorn\n"
            "Releases before 2.1 also need Python 3.11 or older, "
            "and: pip install 'setuptools<81'"
        )


class UnicornDevice:
    """One of unicorn's architectures. Subclasses supply the engine."""

    machine: Machine
    architecture: str
    mode: str
    pc: str

    def __init__(self, unicorn: Any) -> None:
        if not hasattr(unicorn, f"UC_ARCH_{self.architecture}"):
            raise Unsupported(
                f"unicorn {unicorn.__version__} has no {self.machine.name}; "
                "use a later release, or driver `qemu`"
            )
        self.unicorn = unicorn
        self.constants = importlib.import_module(
            f"unicorn.{self.architecture.lower()}_const"
        )
        store, load = self.machine.store(), self.machine.load()
        # On Arm, release 1.0.3 updates the program counter only at a jump.
        store += self.machine.jump(STORE + len(store), _END)
        self._driver = store.ljust(_LOAD - STORE, b"\0") + load
        self._driver += self.machine.enter(_LOAD + len(load))

    def configure(self, engine: Any) -> None:
        """Choose the CPU model and turn on the floating-point unit."""
        raise NotImplementedError

    def launch(self, cases: Sequence[Case]) -> Iterator[Snapshot | CaseError]:
        """Yield results in order, up to the first case that ends the worker."""
        reader, writer = os.pipe()
        worker = os.fork()
        if worker == 0:
            os.close(reader)
            self._work(cases, writer)
        os.close(writer)
        with open(reader, "rb") as results:
            try:
                for _ in cases:
                    yield pickle.load(results)
                finished = True
            except (EOFError, pickle.UnpicklingError):
                finished = False
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        if not finished:
            yield describe_exit(status)

    def _work(self, cases: Sequence[Case], writer: int) -> NoReturn:
        status = 1
        try:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # unicorn may print.
            with open(writer, "wb") as results:
                for case in cases:
                    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
                    pickle.dump(self._run(case), results)
                    results.flush()
            status = 0
        except Exception:  # noqa: BLE001 (os._exit would hide the traceback)
            traceback.print_exc()
        finally:
            os._exit(status)

    def _run(self, case: Case) -> Snapshot | CaseError:
        uc = self.unicorn
        engine = uc.Uc(
            getattr(uc, f"UC_ARCH_{self.architecture}"), getattr(uc, self.mode)
        )
        self.configure(engine)
        engine.mem_map(CODE, STATE - CODE, uc.UC_PROT_READ | uc.UC_PROT_EXEC)
        for region in (STATE, WINDOW):
            engine.mem_map(region, REGION_SIZE, uc.UC_PROT_READ | uc.UC_PROT_WRITE)
        engine.mem_write(STORE, self._driver)
        engine.mem_write(CODE, case.code)
        engine.mem_write(STATE, case.state)
        engine.mem_write(case.memory_address, case.memory)
        try:
            engine.emu_start(_LOAD, _END)
        except uc.UcError as error:
            if error.errno == uc.UC_ERR_INSN_INVALID:
                return CaseError("illegal instruction")
            return CaseError(str(error))
        if engine.reg_read(getattr(self.constants, self.pc)) != _END:
            return CaseError("the CPU halted before the end of the case")
        span = case.result_span
        return Snapshot(
            bytes(engine.mem_read(STATE, len(case.state))),
            bytes(engine.mem_read(span.start, len(span))),
        )


class _X86Device(UnicornDevice):
    machine: Machine = X86_64()
    architecture, mode, pc = "X86", "UC_MODE_64", "UC_X86_REG_RIP"

    def configure(self, engine: Any) -> None:
        cr4 = self.constants.UC_X86_REG_CR4
        engine.reg_write(cr4, engine.reg_read(cr4) | _CR4_OSFXSR_OSXMMEXCPT)


class _I386Device(_X86Device):
    machine = I386()
    mode, pc = "UC_MODE_32", "UC_X86_REG_EIP"


class _AArch64Device(UnicornDevice):
    machine = AArch64()
    architecture, mode, pc = "ARM64", "UC_MODE_ARM", "UC_ARM64_REG_PC"

    def configure(self, engine: Any) -> None:
        if hasattr(engine, "ctl_set_cpu_model"):
            engine.ctl_set_cpu_model(self.constants.UC_CPU_ARM64_MAX)
        engine.reg_write(self.constants.UC_ARM64_REG_CPACR_EL1, _CPACR_FPEN)


class _ArmDevice(UnicornDevice):
    machine: Machine = Arm()
    architecture, mode, pc = "ARM", "UC_MODE_ARM", "UC_ARM_REG_PC"

    def configure(self, engine: Any) -> None:
        if hasattr(engine, "ctl_set_cpu_model"):
            engine.ctl_set_cpu_model(self.constants.UC_CPU_ARM_MAX)
        engine.reg_write(self.constants.UC_ARM_REG_C1_C0_2, _CPACR_CP10_CP11)
        engine.reg_write(self.constants.UC_ARM_REG_FPEXC, _FPEXC_EN)
        # `cpsr` shows the mode, so it must be the one that QEMU has.
        engine.reg_write(self.constants.UC_ARM_REG_CPSR, _CPSR_USER)


class _ThumbDevice(_ArmDevice):
    machine = Thumb()


class _RiscV64Device(UnicornDevice):
    machine: Machine = RiscV64()
    architecture, mode, pc = "RISCV", "UC_MODE_RISCV64", "UC_RISCV_REG_PC"

    def configure(self, engine: Any) -> None:
        mstatus = self.constants.UC_RISCV_REG_MSTATUS
        engine.reg_write(mstatus, engine.reg_read(mstatus) | _MSTATUS_FS)


class _RiscV32Device(_RiscV64Device):
    machine = RiscV32()
    mode = "UC_MODE_RISCV32"


_DEVICES: dict[type[Machine], type[UnicornDevice]] = {
    type(device.machine): device
    for device in (
        *(_X86Device, _I386Device),
        *(_AArch64Device, _ArmDevice, _ThumbDevice),
        *(_RiscV64Device, _RiscV32Device),
    )
}


def main() -> None:
    """Check that unicorn imports, then answer the requests on stdin."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    unicorn = _import_unicorn()
    serve(lambda machine: _DEVICES[machine](unicorn))


if __name__ == "__main__":
    main()

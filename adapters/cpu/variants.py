"""The instruction sets, and the names by which a request can choose one."""

from __future__ import annotations

from .aarch64 import AArch64
from .arm import Arm, Thumb
from .machine import Machine, Unsupported
from .riscv import RiscV32, RiscV64
from .x86 import I386, X86_64

# The qemu driver of opwatch needs the same names, to know which program a case runs.
ALIASES: dict[type[Machine], tuple[str, ...]] = {
    X86_64: ("x86-64", "amd64", "x64"),
    I386: ("x86", "i486", "i586", "i686", "ia32"),
    AArch64: ("arm64",),
    Arm: ("arm32", "armv7", "armv7a", "a32"),
    Thumb: ("thumb2", "thumbv7", "thumbv7a", "t32"),
    RiscV64: ("rv64",),
    RiscV32: ("rv32",),
}


def find_machine(variant: str) -> type[Machine]:
    """The instruction set that `variant` names, in any letter case."""
    for machine, aliases in ALIASES.items():
        if variant.lower() in (machine.name, *aliases):
            return machine
    problem = f"unknown variant `{variant}`" if variant else "the case has no variant"
    known = ", ".join(machine.name for machine in ALIASES)
    raise Unsupported(f"{problem}; the variants are {known}")

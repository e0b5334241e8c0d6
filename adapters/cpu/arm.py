"""Registers and driver code for 32-bit Arm. The driver never runs in Thumb state."""

from __future__ import annotations

import re
import struct
from collections.abc import Collection

from .machine import CODE, LEGACY_SYSCALLS, STATE, STORE, Machine, words
from .register import Register

# The state block holds r0 to r14, cpsr, fpscr, then d0 to d31.
_CPSR, _FPSCR, _VECTOR = 60, 64, 72

_LDR, _STR = 0xE5900000, 0xE5800000
_LDM_R0_TO_LR, _STMIB_R1_TO_LR = 0xE8907FFF, 0xE9807FFE  # At r0.
_VLDM_16, _VSTM_16, _FROM_D16 = 0xECB10B20, 0xECA10B20, 1 << 22  # At r1, moving on.
_MRS_R1, _MSR_FLAGS_R1 = 0xE10F1000, 0xE12CF001  # The flags are NZCVQ and GE.
_VMRS_R1, _VMSR_R1 = 0xEEF11A10, 0xEEE11A10
_MRC_TPIDRURW, _MCR_TPIDRURW = 0xEE1D0F50, 0xEE0D0F50
_CLREX, _SETEND_LE, _SVC = 0xF57FF01F, 0xF1010000, 0xEF000000
_LDR_PC_NEXT_WORD = 0xE51FF004
_THUMB_NOP = struct.pack("<H", 0xBF00)
_THUMB_TO_ARM = struct.pack("<H", 0x4778) + _THUMB_NOP  # bx pc, at a multiple of 4.

_LITERAL = re.compile(r",\s*=")


def condition_flags(register: Register) -> dict[str, Register]:
    """N, Z, C and V, which AArch64 has in the same bits."""
    bits = {"n": 31, "z": 30, "c": 29, "v": 28}
    return register.flags({**bits, **{f"{name}f": bits[name] for name in bits}})


def with_literal_pool(text: str) -> str:
    """`text`, and a branch over the constants that `ldr r0, =1234` puts after it."""
    return f"{text}\nb 9999f\n.ltorg\n9999:" if _LITERAL.search(text) else text


def _registers() -> dict[str, Register]:
    table = {f"r{n}": Register.at(4 * n, 4) for n in range(15)}
    for n, name in enumerate(("sb", "sl", "fp", "ip", "sp", "lr"), start=9):
        table[name] = table[f"r{n}"]
    for view, size, count in (("s", 4, 32), ("d", 8, 32), ("q", 16, 16)):
        for n in range(count):
            table[f"{view}{n}"] = Register.at(_VECTOR + size * n, size)
    cpsr, fpscr = Register.at(_CPSR, 4).control(), Register.at(_FPSCR, 4).control()
    table.update(cpsr=cpsr, apsr=cpsr.only(0xF80F0000), nzcv=cpsr.only(0xF0000000))
    table.update(condition_flags(cpsr), q=cpsr.field(27), ge=cpsr.field(16, 4))
    table.update(fpscr=fpscr, qc=fpscr.field(27))
    return table


def _set(register: int, value: int) -> list[int]:
    """movw, then movt."""
    return [
        opcode | half >> 12 << 16 | register << 12 | half & 0xFFF
        for opcode, half in ((0xE3000000, value & 0xFFFF), (0xE3400000, value >> 16))
    ]


def _on_state(opcode: int, offset: int) -> int:
    """A load or store of r1 at [r0, offset]."""
    return opcode | 1 << 12 | offset


def _vectors(opcode: int) -> list[int]:
    return [*_set(1, STATE + _VECTOR), opcode, opcode | _FROM_D16]


class Arm(Machine):
    """Armv7-A or later in Arm state, with 32 double registers."""

    name = "arm"
    word_size = 4
    elf_machine = 40
    elf_flags = 0x0500_0400  # EABI version 5, hard-float ABI.
    alignment = 4
    state_size = _VECTOR + 8 * 32
    registers = _registers()
    program_counters = ("pc", "r15")
    syscall_numbers = {**LEGACY_SYSCALLS, "exit_group": 248}
    triple = "armv8.6a-linux-gnueabihf"
    assembler_options = ("-mattr=+neon,+crc,+crypto,+fullfp16,+fp16fml,+dotprod",)

    def source(self, text: str) -> str:
        return with_literal_pool(text)

    def load(self) -> bytes:
        code = [*_set(0, STATE), *_vectors(_VLDM_16), _CLREX]
        code += [*_set(1, 0), _MCR_TPIDRURW | 1 << 12]
        code += [_on_state(_LDR, _FPSCR), _VMSR_R1]
        code += [_on_state(_LDR, _CPSR), _MSR_FLAGS_R1]
        return words([*code, _LDM_R0_TO_LR])

    def store(self) -> bytes:
        # r0 waits in the thread pointer while it addresses the state block.
        code = [_SETEND_LE, _MCR_TPIDRURW, *_set(0, STATE), _STMIB_R1_TO_LR]
        code += [_MRC_TPIDRURW | 1 << 12, _on_state(_STR, 0)]
        code += [_MRS_R1, _on_state(_STR, _CPSR), _VMRS_R1, _on_state(_STR, _FPSCR)]
        return words([*code, *_vectors(_VSTM_16)])

    def jump(self, source: int, target: int) -> bytes:
        return words([0xEA000000 | (target - source - 8) >> 2 & 0xFFFFFF])

    def syscall(self, name: str, *arguments: int) -> bytes:
        code = [word for n, value in enumerate(arguments) for word in _set(n, value)]
        return words([*code, *_set(7, self.syscall_numbers[name]), _SVC])


class Thumb(Arm):
    """The same machine, with each case in Thumb state."""

    name = "thumb"
    alignment = 2
    triple = "thumbv8.6a-linux-gnueabihf"

    def enter(self, address: int) -> bytes:
        return words([_LDR_PC_NEXT_WORD, CODE | 1])

    def leave(self, address: int, outputs: Collection[Register]) -> bytes:
        # Four nops finish any IT block that the case left open. A fifth aligns.
        code = _THUMB_NOP * (4 + address % 4 // 2) + _THUMB_TO_ARM
        return code + self.jump(address + len(code), STORE)

    def exit(self) -> bytes:
        return _THUMB_TO_ARM + super().exit()

"""Registers and driver code for AArch64."""

from __future__ import annotations

from .arm import condition_flags, with_literal_pool
from .machine import GENERIC_SYSCALLS, STATE, Machine, words
from .register import Register

# The state block holds x0 to x30, sp, the system registers, a zero, then v0 to v31.
_SP, _ZERO, _VECTOR = 248, 280, 288
_SYSTEM = {"nzcv": (256, 0x5A10), "fpcr": (264, 0x5A20), "fpsr": (272, 0x5A21)}
_TPIDR_EL0 = 0x5E82

_LDR_X, _STR_X, _LDR_Q, _STR_Q = 0xF9400000, 0xF9000000, 0x3DC00000, 0x3D800000
_MOV_SP_X1, _MOV_X1_SP = 0x9100003F, 0x910003E1
_CLREX, _SVC = 0xD5033F5F, 0xD4000001
_XZR = 31


def _registers() -> dict[str, Register]:
    table = {}
    for n in range(31):
        table[f"x{n}"] = Register.at(8 * n, 8)
        table[f"w{n}"] = Register.at(8 * n, 4)
    table.update(sp=Register.at(_SP, 8), wsp=Register.at(_SP, 4))
    table.update(ip0=table["x16"], ip1=table["x17"], fp=table["x29"], lr=table["x30"])
    table["xzr"] = table["wzr"] = Register.at(_ZERO, 8).control(0)
    for n in range(32):
        for view, size in {"v": 16, "q": 16, "d": 8, "s": 4, "h": 2, "b": 1}.items():
            table[f"{view}{n}"] = Register.at(_VECTOR + 16 * n, size)
    for name, (offset, _) in _SYSTEM.items():
        table[name] = Register.at(offset, 8).control(0xFFFFFFFF)
    # Debuggers show the flags among other bits, which `msr nzcv` ignores.
    status = table["pstate"] = table["cpsr"] = table["nzcv"]
    table["nzcv"] = status.control(0xF0000000)
    table.update(condition_flags(status), qc=table["fpsr"].field(27))
    return table


def _set(register: int, value: int) -> list[int]:
    """movz, then movk of the second halfword."""
    return [
        0xD2800000 | (value & 0xFFFF) << 5 | register,
        0xF2A00000 | value >> 16 << 5 | register,
    ]


def _on_state(opcode: int, register: int, offset: int, size: int = 8) -> int:
    """A load or store at [x0, offset]."""
    return opcode | offset // size << 10 | register


def _vectors(opcode: int) -> list[int]:
    return [_on_state(opcode, n, _VECTOR + 16 * n, 16) for n in range(32)]


def _msr(system: int, register: int) -> int:
    return 0xD5100000 | system << 5 | register


def _mrs(register: int, system: int) -> int:
    return 0xD5300000 | system << 5 | register


class AArch64(Machine):
    """AArch64 with Advanced SIMD."""

    name = "aarch64"
    word_size = 8
    elf_machine = 183
    alignment = 4
    state_size = _VECTOR + 16 * 32
    registers = _registers()
    syscall_numbers = GENERIC_SYSCALLS
    triple = "aarch64-linux-gnu"
    assembler_options = ("-mattr=+v8.7a,+aes,+sha2,+sha3,+sm4,+fullfp16,+fp16fml,+all",)

    def source(self, text: str) -> str:
        return with_literal_pool(text)

    def load(self) -> bytes:
        code = [*_set(0, STATE), *_vectors(_LDR_Q), _CLREX, _msr(_TPIDR_EL0, _XZR)]
        for offset, system in _SYSTEM.values():
            code += [_on_state(_LDR_X, 1, offset), _msr(system, 1)]
        code += [_on_state(_LDR_X, 1, _SP), _MOV_SP_X1]
        code += [_on_state(_LDR_X, n, 8 * n) for n in reversed(range(31))]
        return words(code)

    def store(self) -> bytes:
        # x0 waits in the thread pointer while it addresses the state block.
        code = [_msr(_TPIDR_EL0, 0), *_set(0, STATE), *_vectors(_STR_Q)]
        code += [_on_state(_STR_X, n, 8 * n) for n in range(1, 31)]
        code += [_MOV_X1_SP, _on_state(_STR_X, 1, _SP)]
        for offset, system in [(0, _TPIDR_EL0), *_SYSTEM.values()]:
            code += [_mrs(1, system), _on_state(_STR_X, 1, offset)]
        return words(code)

    def jump(self, source: int, target: int) -> bytes:
        return words([0x14000000 | (target - source) >> 2 & 0x3FFFFFF])

    def syscall(self, name: str, *arguments: int) -> bytes:
        code = [word for n, value in enumerate(arguments) for word in _set(n, value)]
        return words([*code, *_set(8, self.syscall_numbers[name]), _SVC])

"""Registers and driver code for 64-bit RISC-V."""

from __future__ import annotations

from collections.abc import Collection

from .machine import (
    GENERIC_SYSCALLS,
    STATE,
    STORE,
    CaseError,
    Machine,
    Register,
    words,
)

# The state block holds x0 to x31, f0 to f31, two CSRs, then v0 to v31.
_FLOAT, _FCSR, _VCSR, _VECTOR = 256, 512, 520, 528
_VECTOR_BYTES = 16

_CSR_FCSR, _CSR_VSTART, _CSR_VCSR = 0x003, 0x008, 0x00F
_LOAD, _LOAD_FLOAT, _STORE, _STORE_FLOAT = 0x03, 0x07, 0x23, 0x27
_VL8RE8, _VS8R = 0xE2800007, 0xE2800027  # Whole groups of eight registers.
_VSETIVLI_EMPTY = 0xC0007057  # vsetivli zero, 0, e8, m1, tu, mu
_FMV_D_X, _ECALL = 0xF2000053, 0x73
_TEMP, _A0, _A7, _BASE = 5, 10, 17, 31


def _numbered(prefix: str, start: int, stop: int) -> list[str]:
    return [f"{prefix}{n}" for n in range(start, stop)]


def _registers() -> dict[str, Register]:
    def saved_and_arguments(prefix: str) -> list[str]:
        saved = _numbered(f"{prefix}s", 0, 12)
        return saved[:2] + _numbered(f"{prefix}a", 0, 8) + saved[2:]

    integer = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2"]
    integer += saved_and_arguments("") + _numbered("t", 3, 7)
    floats = _numbered("ft", 0, 8) + saved_and_arguments("f") + _numbered("ft", 8, 12)
    table = {"fcsr": Register.at(_FCSR, 8), "vcsr": Register.at(_VCSR, 8, "V")}
    for n in range(32):
        table[f"x{n}"] = table[integer[n]] = Register.at(8 * n, 8)
        table[f"f{n}"] = table[floats[n]] = Register.at(_FLOAT + 8 * n, 8)
        table[f"v{n}"] = Register.at(_VECTOR + _VECTOR_BYTES * n, _VECTOR_BYTES, "V")
    table["fp"] = table["s0"]
    return table


def _i_type(opcode: int, function: int, rd: int, rs1: int, immediate: int) -> int:
    return (immediate & 0xFFF) << 20 | rs1 << 15 | function << 12 | rd << 7 | opcode


def _set(register: int, value: int) -> list[int]:
    """lui, then addi."""
    upper = (value + 0x800) & ~0xFFF
    return [upper | register << 7 | 0x37, _i_type(0x13, 0, register, register, value)]


def _load(opcode: int, register: int, offset: int) -> int:
    return _i_type(opcode, 3, register, _BASE, offset)


def _store(opcode: int, register: int, offset: int) -> int:
    immediate = offset >> 5 << 25 | (offset & 31) << 7
    return immediate | register << 20 | _BASE << 15 | 3 << 12 | opcode


def _csrw(csr: int, register: int) -> int:
    return _i_type(0x73, 1, 0, register, csr)


def _csrr(register: int, csr: int) -> int:
    return _i_type(0x73, 2, register, 0, csr)


def _vectors(opcode: int) -> list[int]:
    code = [_csrw(_CSR_VSTART, 0), _VSETIVLI_EMPTY]
    for n in range(0, 32, 8):
        code += _set(_TEMP, STATE + _VECTOR + _VECTOR_BYTES * n)
        code.append(opcode | _TEMP << 15 | n << 7)
    return code


class RiscV(Machine):
    """RV64GC. The extension `V` adds 128-bit vector registers."""

    name = "riscv64"
    elf_machine = 243
    elf_flags = 0x5  # Compressed instructions, double-float ABI.
    alignment = 2
    state_size = _VECTOR + _VECTOR_BYTES * 32
    registers = _registers()
    syscall_numbers = GENERIC_SYSCALLS

    def load(self) -> bytes:
        code = _set(_BASE, STATE)
        if "V" in self.extensions:
            code += _vectors(_VL8RE8)
            code += [_load(_LOAD, _TEMP, _VCSR), _csrw(_CSR_VCSR, _TEMP)]
        code += [_load(_LOAD_FLOAT, n, _FLOAT + 8 * n) for n in range(32)]
        code += [_load(_LOAD, _TEMP, _FCSR), _csrw(_CSR_FCSR, _TEMP)]
        # An sc.d to the slot of x0 drops any reservation of the previous case.
        code.append(0x1800302F | _BASE << 15)
        code += [_load(_LOAD, n, 8 * n) for n in range(1, 32)]
        return words(code)

    def leave(self, address: int, outputs: Collection[Register]) -> bytes:
        # User mode has no scratch CSR, so x31 gives way to the state block's
        # address by passing through a float register that is not an output.
        code = _set(_BASE, STATE)
        if self.registers[f"x{_BASE}"] in outputs:
            free = [n for n in range(32) if self.registers[f"f{n}"] not in outputs]
            if not free:
                raise CaseError("one case cannot read x31 and all 32 float registers")
            code.insert(0, _FMV_D_X | _BASE << 15 | free[0] << 7)
            code.append(_store(_STORE_FLOAT, free[0], 8 * _BASE))
        return words(code) + self.jump(address + 4 * len(code), STORE)

    def store(self) -> bytes:
        code = [_store(_STORE, n, 8 * n) for n in range(_BASE)]
        code += [_store(_STORE_FLOAT, n, _FLOAT + 8 * n) for n in range(32)]
        code += [_csrr(_TEMP, _CSR_FCSR), _store(_STORE, _TEMP, _FCSR)]
        if "V" in self.extensions:
            code += [_csrr(_TEMP, _CSR_VCSR), _store(_STORE, _TEMP, _VCSR)]
            code += _vectors(_VS8R)
        return words(code)

    def jump(self, source: int, target: int) -> bytes:
        offset = target - source
        immediate = (offset >> 20 & 1) << 31 | (offset >> 1 & 0x3FF) << 21
        immediate |= (offset >> 11 & 1) << 20 | offset & 0xFF000
        return words([immediate | 0x6F])

    def syscall(self, name: str, *arguments: int) -> bytes:
        code = [w for n, value in enumerate(arguments, _A0) for w in _set(n, value)]
        return words([*code, *_set(_A7, self.syscall_numbers[name]), _ECALL])

"""Registers and driver code for 32-bit and 64-bit RISC-V."""

from __future__ import annotations

import re
from collections.abc import Collection

from .machine import GENERIC_SYSCALLS, STATE, STORE, Invalid, Machine, words
from .register import Register

# The state block holds x0 to x31, f0 to f31, two CSRs, then v0 to v31. All but
# the vectors have eight bytes each, whatever their width.
_FLOAT, _FCSR, _VCSR, _VECTOR = 256, 512, 520, 528
_VECTOR_BYTES = 16

_CSR_FCSR, _CSR_VSTART, _CSR_VCSR = 0x003, 0x008, 0x00F
_LOAD, _LOAD_FLOAT, _STORE, _STORE_FLOAT = 0x03, 0x07, 0x23, 0x27
_VL8RE8, _VS8R = 0xE2800007, 0xE2800027  # Whole groups of eight registers.
_VSETIVLI_EMPTY = 0xC0007057  # vsetivli zero, 0, e8, m1, tu, mu
_FMV_FROM_INTEGER = {4: 0xF0000053, 8: 0xF2000053}  # fmv.w.x and fmv.d.x
_WIDTH = {4: 2 << 12, 8: 3 << 12}  # How a memory access encodes its size.
_SC, _ECALL = 0x1800002F, 0x73
_TEMP, _A0, _A7, _BASE = 5, 10, 17, 31

_COMPRESSED = re.compile(r"(^|[;:\s])c\.", re.IGNORECASE)


def _numbered(prefix: str, start: int, stop: int) -> list[str]:
    return [f"{prefix}{n}" for n in range(start, stop)]


def _registers(word_size: int) -> dict[str, Register]:
    def saved_and_arguments(prefix: str) -> list[str]:
        saved = _numbered(f"{prefix}s", 0, 12)
        return saved[:2] + _numbered(f"{prefix}a", 0, 8) + saved[2:]

    integer = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2"]
    integer += saved_and_arguments("") + _numbered("t", 3, 7)
    floats = _numbered("ft", 0, 8) + saved_and_arguments("f") + _numbered("ft", 8, 12)
    table = {}
    for n in range(32):
        table[f"x{n}"] = table[integer[n]] = Register.at(8 * n, word_size)
        table[f"f{n}"] = table[floats[n]] = Register.at(_FLOAT + 8 * n, 8)
        table[f"v{n}"] = Register.at(_VECTOR + _VECTOR_BYTES * n, _VECTOR_BYTES, "V")
    table["fp"] = table["s0"]
    table["x0"] = table["zero"] = table["x0"].control(0)
    fcsr = Register.at(_FCSR, word_size).control(0xFF)
    table.update(fcsr=fcsr, fflags=fcsr.field(0, 5), frm=fcsr.field(5, 3))
    table.update(fcsr.flags({"nv": 4, "dz": 3, "of": 2, "uf": 1, "nx": 0}))
    vcsr = Register.at(_VCSR, word_size, "V").control(0x7)
    table.update(vcsr=vcsr, vxsat=vcsr.field(0), vxrm=vcsr.field(1, 2))
    return table


def _i_type(opcode: int, function: int, rd: int, rs1: int, immediate: int) -> int:
    return (immediate & 0xFFF) << 20 | rs1 << 15 | function << 12 | rd << 7 | opcode


def _set(register: int, value: int) -> list[int]:
    """lui, then addi."""
    upper = (value + 0x800) & ~0xFFF
    return [upper | register << 7 | 0x37, _i_type(0x13, 0, register, register, value)]


def _load(opcode: int, register: int, offset: int, size: int) -> int:
    return _i_type(opcode, 0, register, _BASE, offset) | _WIDTH[size]


def _store(opcode: int, register: int, offset: int, size: int) -> int:
    immediate = offset >> 5 << 25 | (offset & 31) << 7
    return immediate | register << 20 | _BASE << 15 | _WIDTH[size] | opcode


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


class _RiscV(Machine):
    """RV32GC or RV64GC. The extension `V` adds 128-bit vector registers."""

    elf_machine = 243
    elf_flags = 0x5  # Compressed instructions, double-float ABI.
    alignment = 2
    state_size = _VECTOR + _VECTOR_BYTES * 32
    syscall_numbers = GENERIC_SYSCALLS
    assembler_options = ("-mattr=+m,+a,+f,+d,+v,+zba,+zbb,+zbc,+zbs,+zfh,-relax",)

    def source(self, text: str) -> str:
        return f".option {'rvc' if _COMPRESSED.search(text) else 'norvc'}\n{text}"

    def load(self) -> bytes:
        word = self.word_size
        code = _set(_BASE, STATE)
        if "V" in self.extensions:
            code += _vectors(_VL8RE8)
            code += [_load(_LOAD, _TEMP, _VCSR, word), _csrw(_CSR_VCSR, _TEMP)]
        code += [_load(_LOAD_FLOAT, n, _FLOAT + 8 * n, 8) for n in range(32)]
        code += [_load(_LOAD, _TEMP, _FCSR, word), _csrw(_CSR_FCSR, _TEMP)]
        # An sc to the slot of x0 drops any reservation of the previous case.
        code.append(_SC | _WIDTH[word] | _BASE << 15)
        code += [_load(_LOAD, n, 8 * n, word) for n in range(1, 32)]
        return words(code)

    def leave(self, address: int, outputs: Collection[Register]) -> bytes:
        # User mode has no scratch CSR, so x31 gives way to the state block's
        # address by passing through a float register that is not an output.
        code = _set(_BASE, STATE)
        if self.registers[f"x{_BASE}"] in outputs:
            free = [n for n in range(32) if self.registers[f"f{n}"] not in outputs]
            if not free:
                raise Invalid(
                    "one case cannot read x31 and all float registers; split the case"
                )
            code.insert(
                0, _FMV_FROM_INTEGER[self.word_size] | _BASE << 15 | free[0] << 7
            )
            code.append(_store(_STORE_FLOAT, free[0], 8 * _BASE, self.word_size))
        return words(code) + self.jump(address + 4 * len(code), STORE)

    def store(self) -> bytes:
        word = self.word_size
        code = [_store(_STORE, n, 8 * n, word) for n in range(_BASE)]
        code += [_store(_STORE_FLOAT, n, _FLOAT + 8 * n, 8) for n in range(32)]
        code += [_csrr(_TEMP, _CSR_FCSR), _store(_STORE, _TEMP, _FCSR, word)]
        if "V" in self.extensions:
            code += [_csrr(_TEMP, _CSR_VCSR), _store(_STORE, _TEMP, _VCSR, word)]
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


class RiscV64(_RiscV):
    """RV64GC."""

    name = "riscv64"
    word_size = 8
    registers = _registers(word_size)
    triple = "riscv64-linux-gnu"


class RiscV32(_RiscV):
    """RV32GC."""

    name = "riscv32"
    word_size = 4
    registers = _registers(word_size)
    triple = "riscv32-linux-gnu"

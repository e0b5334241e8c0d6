"""Registers and driver code for 32-bit and 64-bit x86."""

from __future__ import annotations

import struct
from abc import abstractmethod

from .machine import LEGACY_SYSCALLS, STATE, Machine
from .register import Register

# The state block is an XSAVE area in standard form, then rflags and the general
# registers, eight bytes each. The bytes below rflags serve as the driver's stack.
_FCW, _MXCSR, _MM, _XMM, _XSTATE_BV, _YMM_HIGH = 0, 24, 32, 160, 512, 576
_RFLAGS, _GENERAL = 840, 848

_X87_SSE, _AVX, _AVX512 = 0x03, 0x04, 0xE0  # XSAVE components.
_USER_FLAGS = 0x202  # Bit 1 and IF, which user code always sees set.
_SETTABLE_FLAGS = 0x3FFEFF  # Not TF, which would trap in the driver.
_FLAGS = {"cf": 0, "pf": 2, "af": 4, "zf": 6, "sf": 7, "df": 10, "of": 11}
_RAX, _RDX, _RSP = 0, 2, 4
_SYSCALLS_64 = {
    "read": 0,
    "mmap": 9,
    "mprotect": 10,
    "readv": 19,
    "writev": 20,
    "setitimer": 38,
    "arch_prctl": 158,
    "exit_group": 231,
}
_ARCH_SET_GS, _ARCH_SET_FS = 0x1001, 0x1002
_PUSHF, _POPF = b"\x9c", b"\x9d"


def _registers(word_size: int) -> dict[str, Register]:
    views = [(f"r{c}x", f"e{c}x", f"{c}x", f"{c}l") for c in "acdb"]
    views += [(f"r{n}", f"e{n}", n, f"{n}l") for n in ("sp", "bp", "si", "di")]
    if word_size == 8:
        views += [(f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)]
    table = {}
    for n, names in enumerate(views):
        for width, name in enumerate(names):
            size = 8 >> width
            if word_size == 8 or size in (2, 4) or size == 1 and n < 4:
                table[name] = Register.at(_GENERAL + 8 * n, size)
    for n, letter in enumerate("acdb"):
        table[f"{letter}h"] = Register.at(_GENERAL + 8 * n + 1, 1)
    for n in range(len(views)):
        low = table[f"xmm{n}"] = Register.at(_XMM + 16 * n, 16)
        table[f"ymm{n}"] = low.joined(Register.at(_YMM_HIGH + 16 * n, 16, "AVX"))
    for n in range(8):
        table[f"mm{n}"] = Register.at(_MM + 16 * n, 8)
    flags = Register.at(_RFLAGS, 8).control(_SETTABLE_FLAGS)
    table.update(flags.flags(_FLAGS), rflags=flags, eflags=flags)
    table["mxcsr"] = Register.at(_MXCSR, 4).control(0xFFFF)
    return table


def _set(register: int, value: int) -> bytes:
    """mov r32, imm32"""
    prefix = b"\x41" if register >= 8 else b""
    return prefix + struct.pack("<BI", 0xB8 | register & 7, value)


class _X86(Machine):
    """The extension `AVX` adds the ymm registers, and needs XSAVE."""

    alignment = 1
    state_size = _GENERAL + 8 * 16
    program_counters = ("pc", "rip", "eip", "ip")
    assembler_options = ("-x86-asm-syntax=intel",)
    general_count: int
    syscall_arguments: tuple[int, ...]
    syscall_instruction: bytes

    def initial_state(self) -> bytearray:
        state = super().initial_state()
        struct.pack_into("<H", state, _FCW, 0x37F)
        struct.pack_into("<I", state, _MXCSR, 0x1F80)
        return state

    def finish_state(self, state: bytearray) -> None:
        (flags,) = struct.unpack_from("<Q", state, _RFLAGS)
        struct.pack_into("<Q", state, _RFLAGS, flags | _USER_FLAGS)
        # xrstor clears the components left out here, AVX-512 among them.
        uses_ymm = any(state[_YMM_HIGH : _YMM_HIGH + 16 * 16])
        state[_XSTATE_BV] = _X87_SSE | (_AVX if uses_ymm else 0)

    def load(self) -> bytes:
        if "AVX" in self.extensions:
            code = _set(_RAX, _X87_SSE | _AVX | _AVX512) + _set(_RDX, 0)
            code += self._on_state(b"\x0f\xae", 5, 0)  # xrstor
        else:
            code = self._on_state(b"\x0f\xae", 1, 0)  # fxrstor
        code += _set(_RSP, STATE + _RFLAGS) + _POPF
        return code + self._move_general(b"\x8b")

    def store(self) -> bytes:
        code = self._move_general(b"\x89")
        code += _set(_RSP, STATE + _RFLAGS + self.word_size) + _PUSHF
        code += struct.pack("<BI", 0x68, _USER_FLAGS) + _POPF  # push imm32
        if "AVX" in self.extensions:
            code += _set(_RAX, _X87_SSE | _AVX) + _set(_RDX, 0)
            return code + self._on_state(b"\x0f\xae", 4, 0)  # xsave
        return code + self._on_state(b"\x0f\xae", 0, 0)  # fxsave

    def jump(self, source: int, target: int) -> bytes:
        return struct.pack("<Bi", 0xE9, target - source - 5)

    def syscall(self, name: str, *arguments: int) -> bytes:
        code = b"".join(map(_set, self.syscall_arguments, arguments))
        return code + _set(_RAX, self.syscall_numbers[name]) + self.syscall_instruction

    def _move_general(self, opcode: bytes) -> bytes:
        return b"".join(
            self._on_state(opcode, n, _GENERAL + 8 * n)
            for n in range(self.general_count)
        )

    @abstractmethod
    def _on_state(self, opcode: bytes, register: int, offset: int) -> bytes:
        """An instruction of full width whose memory operand is an address in STATE."""


class X86_64(_X86):
    """x86 in 64-bit mode."""

    name = "x86_64"
    word_size = 8
    elf_machine = 62
    registers = _registers(word_size)
    general_count = 16
    syscall_numbers = _SYSCALLS_64
    syscall_arguments = (7, 6, 2, 10, 8, 9)  # rdi, rsi, rdx, r10, r8, r9
    syscall_instruction = b"\x0f\x05"  # syscall
    triple = "x86_64-linux-gnu"

    def reset_thread(self) -> bytes:
        return (
            _set(_RAX, 0)
            + b"\x8e\xd8\x8e\xc0"  # mov ds, eax; mov es, eax
            + self.syscall("arch_prctl", _ARCH_SET_FS, 0)
            + self.syscall("arch_prctl", _ARCH_SET_GS, 0)
        )

    def _on_state(self, opcode: bytes, register: int, offset: int) -> bytes:
        rex = bytes([0x48 | register >> 3 << 2])
        modrm = (register & 7) << 3 | 4
        return rex + opcode + struct.pack("<BBI", modrm, 0x25, STATE + offset)


class I386(_X86):
    """x86 in 32-bit protected mode, with flat segments."""

    name = "i386"
    word_size = 4
    elf_machine = 3
    registers = _registers(word_size)
    general_count = 8
    syscall_numbers = {**LEGACY_SYSCALLS, "exit_group": 252}
    syscall_arguments = (3, 1, 2, 6, 7, 5)  # ebx, ecx, edx, esi, edi, ebp
    syscall_instruction = b"\xcd\x80"  # int 0x80
    triple = "i386-linux-gnu"

    def reset_thread(self) -> bytes:
        return (
            b"\x8c\xd0\x8e\xd8\x8e\xc0"  # mov eax, ss; mov ds, eax; mov es, eax
            + _set(_RAX, 0)
            + b"\x8e\xe0\x8e\xe8"  # mov fs, eax; mov gs, eax
        )

    def _on_state(self, opcode: bytes, register: int, offset: int) -> bytes:
        # The prefix chooses ss, which a case cannot make null as it can ds.
        return b"\x36" + opcode + struct.pack("<BI", register << 3 | 5, STATE + offset)

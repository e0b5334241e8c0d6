"""Registers and driver code for x86-64."""

from __future__ import annotations

import struct

from .machine import STATE, Machine, Register

# The state block is an XSAVE area in standard form, then rflags and the general
# registers. The eight bytes below rflags serve as the driver's stack.
_FCW, _MXCSR, _MM, _XMM, _XSTATE_BV, _YMM_HIGH = 0, 24, 32, 160, 512, 576
_RFLAGS, _GENERAL = 840, 848

_X87_SSE, _AVX, _AVX512 = 0x03, 0x04, 0xE0  # XSAVE components.
_USER_FLAGS = 0x202  # Bit 1 and IF, which user code always sees set.
_RAX, _RDX, _RSP = 0, 2, 4
_SYSCALL_ARGUMENTS = (7, 6, 2, 10, 8, 9)  # rdi, rsi, rdx, r10, r8, r9
_SYSCALLS = {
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
_PUSHFQ, _POPFQ = b"\x9c", b"\x9d"


def _registers() -> dict[str, Register]:
    views = [(f"r{c}x", f"e{c}x", f"{c}x", f"{c}l") for c in "acdb"]
    views += [(f"r{n}", f"e{n}", n, f"{n}l") for n in ("sp", "bp", "si", "di")]
    views += [(f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)]
    table = {"rflags": Register.at(_RFLAGS, 8), "mxcsr": Register.at(_MXCSR, 4)}
    for n, names in enumerate(views):
        for width, name in enumerate(names):
            table[name] = Register.at(_GENERAL + 8 * n, 8 >> width)
        low = table[f"xmm{n}"] = Register.at(_XMM + 16 * n, 16)
        high = Register.at(_YMM_HIGH + 16 * n, 16)
        table[f"ymm{n}"] = Register(low.offsets + high.offsets, "AVX")
    for n, letter in enumerate("acdb"):
        table[f"{letter}h"] = Register.at(_GENERAL + 8 * n + 1, 1)
    for n in range(8):
        table[f"mm{n}"] = Register.at(_MM + 16 * n, 8)
    return table


def _set(register: int, value: int) -> bytes:
    """mov r32, imm32"""
    prefix = b"\x41" if register >= 8 else b""
    return prefix + struct.pack("<BI", 0xB8 | register & 7, value)


def _on_state(opcode: bytes, register: int, offset: int) -> bytes:
    """A 64-bit instruction whose memory operand is an absolute address in STATE."""
    rex = bytes([0x48 | register >> 3 << 2])
    modrm = (register & 7) << 3 | 4
    return rex + opcode + struct.pack("<BBI", modrm, 0x25, STATE + offset)


class X86(Machine):
    """x86-64. The extension `AVX` adds the ymm registers, and needs XSAVE."""

    name = "x86_64"
    elf_machine = 62
    alignment = 1
    state_size = _GENERAL + 8 * 16
    registers = _registers()
    syscall_numbers = _SYSCALLS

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

    def reset_thread(self) -> bytes:
        return (
            _set(_RAX, 0)
            + b"\x8e\xd8\x8e\xc0"  # mov ds, eax; mov es, eax
            + self.syscall("arch_prctl", _ARCH_SET_FS, 0)
            + self.syscall("arch_prctl", _ARCH_SET_GS, 0)
        )

    def load(self) -> bytes:
        if "AVX" in self.extensions:
            code = _set(_RAX, _X87_SSE | _AVX | _AVX512) + _set(_RDX, 0)
            code += _on_state(b"\x0f\xae", 5, 0)  # xrstor64
        else:
            code = _on_state(b"\x0f\xae", 1, 0)  # fxrstor64
        code += _set(_RSP, STATE + _RFLAGS) + _POPFQ
        return code + self._move_general(b"\x8b")

    def store(self) -> bytes:
        code = self._move_general(b"\x89")
        code += _set(_RSP, STATE + _RFLAGS + 8) + _PUSHFQ
        code += struct.pack("<BI", 0x68, _USER_FLAGS) + _POPFQ  # push imm32
        if "AVX" in self.extensions:
            code += _set(_RAX, _X87_SSE | _AVX) + _set(_RDX, 0)
            return code + _on_state(b"\x0f\xae", 4, 0)  # xsave64
        return code + _on_state(b"\x0f\xae", 0, 0)  # fxsave64

    def jump(self, source: int, target: int) -> bytes:
        return struct.pack("<Bi", 0xE9, target - source - 5)

    def syscall(self, name: str, *arguments: int) -> bytes:
        code = b"".join(map(_set, _SYSCALL_ARGUMENTS, arguments))
        return code + _set(_RAX, self.syscall_numbers[name]) + b"\x0f\x05"

    @staticmethod
    def _move_general(opcode: bytes) -> bytes:
        return b"".join(_on_state(opcode, n, _GENERAL + 8 * n) for n in range(16))

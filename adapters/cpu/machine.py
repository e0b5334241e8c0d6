"""What the CPU adapters need from an instruction set, and the guest's memory map.

Registers reach a case through guest code, never through a simulator's own API:
`load` fills them from a state block and `store` writes them back. So every
simulator, and the host CPU, is observed the way a program would observe it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

REGION_SIZE = 0x10000
WINDOW = 0x1000_0000  # The case's data.
CODE = 0x2000_0000  # The case's instructions, then a jump to STORE.
DRIVER = 0x2001_0000  # The code that runs between cases.
STATE = 0x2002_0000  # The state block.
STORE = DRIVER + 0x100  # Leaves room for ELF headers.


class CaseError(Exception):
    """One case cannot run as written."""


class Unsupported(Exception):
    """One case needs something that this device lacks."""


@dataclass(frozen=True)
class Register:
    """Where each byte of a register lies in the state block, lowest first."""

    offsets: tuple[int, ...]
    extension: str | None = None

    @classmethod
    def at(cls, offset: int, size: int, extension: str | None = None) -> Register:
        """A register whose bytes are contiguous."""
        return cls(tuple(range(offset, offset + size)), extension)


class Machine(ABC):
    """An instruction set's registers, and the machine code that moves them."""

    name: str
    elf_machine: int
    elf_flags = 0
    alignment: int
    state_size: int
    registers: Mapping[str, Register]
    syscall_numbers: Mapping[str, int]

    def __init__(self, extensions: Collection[str] = ()) -> None:
        """`extensions` names the optional register files that the device has."""
        self.extensions = extensions

    def initial_state(self) -> bytearray:
        """The state block of a case without inputs."""
        return bytearray(self.state_size)

    def finish_state(self, state: bytearray) -> None:
        """Make `state` loadable once the inputs are in it."""

    def reset_thread(self) -> bytes:
        """Code that clears the Linux thread state that `load` does not reach."""
        return b""

    def leave(self, address: int, outputs: Collection[Register]) -> bytes:
        """Code, placed at `address`, that goes to STORE with `outputs` intact."""
        return self.jump(address, STORE)

    @abstractmethod
    def load(self) -> bytes:
        """Code that sets every register from the state block."""

    @abstractmethod
    def store(self) -> bytes:
        """Code that follows `leave` and writes every register to the state block."""

    @abstractmethod
    def jump(self, source: int, target: int) -> bytes:
        """A jump, placed at `source`, that changes no register or flag."""

    @abstractmethod
    def syscall(self, name: str, *arguments: int) -> bytes:
        """A Linux system call with constant arguments from 0 to 2**31 - 2049."""


# The numbers that AArch64 and RISC-V share.
GENERIC_SYSCALLS = {
    "read": 63,
    "readv": 65,
    "writev": 66,
    "exit_group": 94,
    "setitimer": 103,
    "mmap": 222,
    "mprotect": 226,
}


def words(instructions: Iterable[int]) -> bytes:
    """32-bit instructions as little-endian bytes."""
    return b"".join(word.to_bytes(4, "little") for word in instructions)

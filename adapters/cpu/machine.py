"""What the CPU adapters need from an instruction set, and the guest's memory map.

Registers reach a case through guest code, never through a simulator's own API:
`load` fills them from a state block and `store` writes them back. So every
simulator, and the host CPU, is observed the way a program would observe it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping

from .register import Register

REGION_SIZE = 0x10000
WINDOW = 0x1000_0000  # The case's data.
CODE = 0x2000_0000  # The case's instructions, then a jump to STORE.
DRIVER = 0x2001_0000  # The code that runs between cases.
STATE = 0x2002_0000  # The state block.
STORE = DRIVER + 0x100  # Leaves room for ELF headers.


class CaseError(Exception):
    """The simulator refused one case, or failed on it."""


class Invalid(Exception):
    """One case has a mistake in it. The message says what, and the remedy."""


class Unsupported(Exception):
    """One case needs something that this device lacks."""


class Machine(ABC):
    """An instruction set's registers, and the machine code that moves them."""

    name: str
    word_size: int  # Of an address, in bytes.
    elf_machine: int
    elf_flags = 0
    alignment: int
    state_size: int
    registers: Mapping[str, Register]
    program_counters: tuple[str, ...] = ("pc",)  # Names that get an explanation.
    syscall_numbers: Mapping[str, int]
    # For llvm-mc, which only warns about a feature that its release does not know.
    triple: str
    assembler_options: tuple[str, ...]

    def __init__(self, extensions: Collection[str] = ()) -> None:
        """`extensions` names the optional register files that the device has."""
        self.extensions = extensions

    def source(self, text: str) -> str:
        """What the assembler is given for a case's `text`."""
        return text

    def initial_state(self) -> bytearray:
        """The state block of a case without inputs."""
        return bytearray(self.state_size)

    def finish_state(self, state: bytearray) -> None:
        """Make `state` loadable once the inputs are in it."""

    def reset_thread(self) -> bytes:
        """Code that clears the Linux thread state that `load` does not reach."""
        return b""

    def enter(self, address: int) -> bytes:
        """Code, placed at `address`, that follows `load` and goes to CODE."""
        return self.jump(address, CODE)

    def leave(self, address: int, outputs: Collection[Register]) -> bytes:
        """Code, placed at `address`, that goes to STORE with `outputs` intact."""
        return self.jump(address, STORE)

    def exit(self) -> bytes:
        """The code of a case that ends the program."""
        return self.syscall("exit_group", 0)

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
# The numbers that 32-bit x86 and Arm share.
LEGACY_SYSCALLS = {
    "read": 3,
    "setitimer": 104,
    "mprotect": 125,
    "readv": 145,
    "writev": 146,
    "mmap": 192,  # mmap2, which takes its arguments in registers.
}


def words(instructions: Iterable[int]) -> bytes:
    """32-bit instructions as little-endian bytes."""
    return b"".join(word.to_bytes(4, "little") for word in instructions)

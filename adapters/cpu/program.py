"""A static Linux program that runs cases, and the streams it reads and writes.

For each case the program maps fresh code and data regions, reads a frame into
them, runs it and writes a report. A frame is the state block, a control block,
the code and the input memory. A report is the state block, the frame's serial
number and the output memory. The control block holds the iovecs for both, so the
program needs only system calls with constant arguments.
"""

from __future__ import annotations

import struct
from typing import IO

from .batch import CPU_SECONDS
from .case import Case, Snapshot
from .machine import CODE, DRIVER, REGION_SIZE, STATE, STORE, WINDOW, Machine

_SERIAL_SIZE = 8
_WORD = {4: "I", 8: "Q"}  # The struct format of a word, by its size.

_PROT_READ_WRITE, _PROT_READ_EXEC = 3, 5
_MAP_PRIVATE_FIXED_ANONYMOUS = 0x32
_ITIMER_PROF = 2

_ET_EXEC, _PT_LOAD, _PT_GNU_STACK = 2, 1, 0x6474E551
_PF_READ_EXEC, _PF_READ_WRITE = 5, 6


def build(machine: Machine, frames_fd: int, reports_fd: int) -> bytes:
    """The ELF file. `frames_fd` must be a regular file, so no read is short."""
    read_iovecs, write_iovecs, timer, end = (
        STATE + machine.state_size + _SERIAL_SIZE + 4 * machine.word_size * n
        for n in range(4)
    )
    call = machine.syscall
    code = machine.store() + call("writev", reports_fd, write_iovecs, 2)
    entry = STORE + len(code)
    for region in (CODE, WINDOW):
        flags = _MAP_PRIVATE_FIXED_ANONYMOUS
        code += call("mmap", region, REGION_SIZE, _PROT_READ_WRITE, flags, 0, 0)
    code += call("read", frames_fd, STATE, end - STATE)
    code += call("readv", frames_fd, read_iovecs, 2)
    code += call("mprotect", CODE, REGION_SIZE, _PROT_READ_EXEC)
    code += call("setitimer", _ITIMER_PROF, timer, 0)
    code += machine.reset_thread() + machine.load()
    code += machine.enter(STORE + len(code))
    return _elf(machine, code, entry)


def frame(machine: Machine, serial: int, case: Case) -> bytes:
    """What the program reads to run `case`."""
    # A serial number, two iovecs to read, two to write, and an itimerval.
    control = struct.pack(
        f"<Q12{_WORD[machine.word_size]}",
        serial,
        *(CODE, len(case.code), case.memory_address, len(case.memory)),
        *(STATE, machine.state_size + _SERIAL_SIZE),
        *(case.result_span.start, len(case.result_span)),
        *(0, 0, CPU_SECONDS, 0),
    )
    return case.state + control + case.code + case.memory


def read_report(reports: IO[bytes], serial: int, case: Case) -> Snapshot | None:
    """The result of `case`, or None if the program ended or lost its place."""
    state = reports.read(len(case.state))
    if reports.read(_SERIAL_SIZE) != serial.to_bytes(_SERIAL_SIZE, "little"):
        return None
    memory = reports.read(len(case.result_span))
    return Snapshot(state, memory) if len(memory) == len(case.result_span) else None


def _elf(machine: Machine, code: bytes, entry: int) -> bytes:
    word = _WORD[machine.word_size]
    elf_header = struct.Struct(f"<16sHHI3{word}I6H")

    def segment(kind: int, flags: int, address: int, stored: int, size: int) -> bytes:
        layout = (0, address, address, stored, size)
        if machine.word_size == 4:
            return struct.pack("<8I", kind, *layout, flags, REGION_SIZE)
        return struct.pack("<II6Q", kind, flags, *layout, REGION_SIZE)

    file_size = STORE - DRIVER + len(code)
    segments = [
        segment(_PT_LOAD, _PF_READ_EXEC, DRIVER, file_size, file_size),
        segment(_PT_LOAD, _PF_READ_WRITE, STATE, 0, REGION_SIZE),
        segment(_PT_GNU_STACK, _PF_READ_WRITE, 0, 0, 0),
    ]
    header = elf_header.pack(
        b"\x7fELF%c\x01\x01" % (machine.word_size // 4),  # Little-endian, version 1
        *(_ET_EXEC, machine.elf_machine, 1, entry),
        *(elf_header.size, 0, machine.elf_flags),
        *(elf_header.size, len(segments[0]), len(segments)),
        *(0, 0, 0),  # No sections.
    )
    return b"".join([header, *segments]).ljust(STORE - DRIVER, b"\0") + code

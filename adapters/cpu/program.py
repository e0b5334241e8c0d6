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

# A serial number, two iovecs to read, two to write, and an itimerval.
_CONTROL = struct.Struct("<Q4Q4Q4Q")
_SERIAL_SIZE, _READ_IOVECS, _WRITE_IOVECS, _TIMER = 8, 8, 40, 72

_PROT_READ_WRITE, _PROT_READ_EXEC = 3, 5
_MAP_PRIVATE_FIXED_ANONYMOUS = 0x32
_ITIMER_PROF = 2

_ELF_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_ET_EXEC, _PT_LOAD, _PT_GNU_STACK = 2, 1, 0x6474E551
_PF_READ_EXEC, _PF_READ_WRITE = 5, 6


def build(machine: Machine, frames_fd: int, reports_fd: int) -> bytes:
    """The ELF file. `frames_fd` must be a regular file, so no read is short."""
    control = STATE + machine.state_size
    call = machine.syscall
    code = machine.store() + call("writev", reports_fd, control + _WRITE_IOVECS, 2)
    entry = STORE + len(code)
    for region in (CODE, WINDOW):
        flags = _MAP_PRIVATE_FIXED_ANONYMOUS
        code += call("mmap", region, REGION_SIZE, _PROT_READ_WRITE, flags, 0, 0)
    code += call("read", frames_fd, STATE, machine.state_size + _CONTROL.size)
    code += call("readv", frames_fd, control + _READ_IOVECS, 2)
    code += call("mprotect", CODE, REGION_SIZE, _PROT_READ_EXEC)
    code += call("setitimer", _ITIMER_PROF, control + _TIMER, 0)
    code += machine.reset_thread() + machine.load()
    code += machine.jump(STORE + len(code), CODE)
    return _elf(machine, code, entry)


def frame(machine: Machine, serial: int, case: Case) -> bytes:
    """What the program reads to run `case`."""
    control = _CONTROL.pack(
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
    def segment(kind: int, flags: int, address: int, stored: int, size: int) -> bytes:
        return _SEGMENT.pack(
            kind, flags, 0, address, address, stored, size, REGION_SIZE
        )

    file_size = STORE - DRIVER + len(code)
    segments = [
        segment(_PT_LOAD, _PF_READ_EXEC, DRIVER, file_size, file_size),
        segment(_PT_LOAD, _PF_READ_WRITE, STATE, 0, REGION_SIZE),
        segment(_PT_GNU_STACK, _PF_READ_WRITE, 0, 0, 0),
    ]
    header = _ELF_HEADER.pack(
        b"\x7fELF\x02\x01\x01",  # 64-bit, little-endian, version 1
        *(_ET_EXEC, machine.elf_machine, 1, entry),
        *(_ELF_HEADER.size, 0, machine.elf_flags),
        *(_ELF_HEADER.size, _SEGMENT.size, len(segments)),
        *(0, 0, 0),  # No sections.
    )
    return b"".join([header, *segments]).ljust(STORE - DRIVER, b"\0") + code

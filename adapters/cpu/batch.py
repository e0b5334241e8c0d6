"""Answer every request on stdin, with as few launches of a simulator as possible.

A case that kills the simulator gets the error, and a new launch takes over from
the case after it.
"""

from __future__ import annotations

import resource
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

import protocol

from .assemble import assemble
from .case import Case, Snapshot, prepare
from .machine import CaseError, Invalid, Machine, Unsupported
from .variants import find_machine

CPU_SECONDS = 1  # For each case. SIGPROF ends the simulator after that.

_SIGNAL_MEANINGS: dict[int, str] = {
    signal.SIGILL: "illegal instruction",
    signal.SIGSEGV: "memory or protection fault",
    signal.SIGBUS: "alignment or bus fault",
    signal.SIGFPE: "arithmetic fault",
    signal.SIGTRAP: "trap",
    signal.SIGABRT: "the simulator aborted",
    signal.SIGPROF: f"still running after {CPU_SECONDS} s of CPU time",
}


class Device(Protocol):
    """A simulator, or the host CPU, for one instruction set."""

    machine: Machine

    def launch(self, cases: Sequence[Case]) -> Iterator[Snapshot | CaseError]:
        """Yield the results of the first cases, at least one, in order."""


class DeviceOpener(Protocol):
    """Finds the device for an instruction set."""

    def __call__(self, machine: type[Machine], /) -> Device:
        """Raises Unsupported if there is none."""


def describe_exit(status: int) -> CaseError:
    """Why a process ended during a case. A negative status is a signal."""
    if status >= 0:
        return CaseError(f"the simulator exited with status {status}")
    return CaseError(_SIGNAL_MEANINGS.get(-status, f"killed by signal {-status}"))


def empty_case(machine: Machine, code: bytes = b"") -> Case:
    """A case that belongs to no request, and has no inputs or outputs."""
    request = protocol.Request(-1, machine.name, None, code, (), ())
    return prepare(machine, request, code)


def serve(open_device: DeviceOpener) -> None:
    """Read the requests, and reply to each."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Faults are routine here.
    by_variant = defaultdict(list)
    for request in protocol.read_requests():
        by_variant[request.variant].append(request)
    for variant, requests in by_variant.items():
        try:
            device = open_device(find_machine(variant))
        except Unsupported as reason:
            for request in requests:
                protocol.reply_unsupported(request.id, str(reason))
        else:
            _run(device, list(_prepare_all(device.machine, requests)))


def _prepare_all(
    machine: Machine, requests: Sequence[protocol.Request]
) -> Iterator[Case]:
    """Yield the cases that can run, and reply to the others."""
    sources = [r.asm for r in requests if r.code is None and r.asm is not None]
    assembled = assemble(machine, sources)
    for request in requests:
        try:
            yield prepare(machine, request, _code_of(request, assembled))
        except Invalid as mistake:
            protocol.reply_invalid(request.id, str(mistake))
        except Unsupported as reason:
            protocol.reply_unsupported(request.id, str(reason))


def _code_of(request: protocol.Request, assembled: dict[str, bytes | Invalid]) -> bytes:
    if request.code is not None:
        return request.code
    if request.asm is None:
        raise Invalid("the case has neither asm nor bytes; give it one")
    code = assembled[request.asm]
    if isinstance(code, Invalid):
        raise code
    return code


def _run(device: Device, cases: Sequence[Case]) -> None:
    done = 0
    while done < len(cases):
        # The cap bounds what a launch prepares in vain when a case kills it.
        for result in device.launch(cases[done : done + 2000]):
            case = cases[done]
            done += 1
            if isinstance(result, CaseError):
                protocol.reply_error(case.id, str(result))
            else:
                protocol.reply_outputs(case.id, case.read_outputs(result))

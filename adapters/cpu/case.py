"""Turn a request into memory images, and the images after a run into outputs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from protocol import Request

from .machine import (
    CODE,
    REGION_SIZE,
    WINDOW,
    CaseError,
    Machine,
    Register,
    Unsupported,
)

MAX_CODE_SIZE = REGION_SIZE - 256  # The rest is for the jump out.
_ADDRESS = re.compile(r"\[(0[xX][0-9a-fA-F]+|[0-9]+)\]")


@dataclass(frozen=True)
class Snapshot:
    """The state block after a case, and the addresses in its `result_span`."""

    state: bytes
    memory: bytes


@dataclass(frozen=True)
class Case:
    """A request that is ready to run: what goes at CODE, at STATE and in WINDOW."""

    id: int
    code: bytes
    state: bytes
    memory_address: int
    memory: bytes
    result_span: range
    outputs: dict[str, Register | range]

    def read_outputs(self, after: Snapshot) -> dict[str, bytes]:
        """Pick this case's outputs from what the run left."""
        values = {}
        for name, place in self.outputs.items():
            if isinstance(place, Register):
                values[name] = bytes(after.state[offset] for offset in place.offsets)
            else:
                start = place.start - self.result_span.start
                values[name] = after.memory[start : start + len(place)]
        return values


def prepare(machine: Machine, request: Request, code: bytes) -> Case:
    """Lay out `request` with its machine code. Raises CaseError or Unsupported."""
    if len(code) > MAX_CODE_SIZE:
        raise CaseError(f"the code is longer than {MAX_CODE_SIZE} bytes")
    if len(code) % machine.alignment:
        raise CaseError(f"the code is not a multiple of {machine.alignment} bytes")

    state = machine.initial_state()
    writes: list[tuple[range, bytes]] = []
    for item in request.inputs:
        place = _locate(machine, item.name, len(item.value))
        if isinstance(place, Register):
            padded = item.value.ljust(len(place.offsets), b"\0")
            for index, offset in enumerate(place.offsets):
                state[offset] = padded[index]
        else:
            writes.append((place, item.value))
    machine.finish_state(state)

    span = _covering(place for place, _ in writes)
    memory = bytearray(len(span))
    for place, value in writes:
        memory[place.start - span.start : place.stop - span.start] = value

    outputs: dict[str, Register | range] = {}
    registers = []
    # A reply has one value for each name, so the widest view of a name wins.
    for output in sorted(request.outputs, key=lambda output: output.size):
        place = _locate(machine, output.name, output.size)
        if isinstance(place, Register):
            registers.append(place)
            place = Register(place.offsets[: output.size])
        outputs[output.name] = place

    return Case(
        id=request.id,
        code=code + machine.leave(CODE + len(code), registers),
        state=bytes(state),
        memory_address=span.start,
        memory=bytes(memory),
        result_span=_covering(p for p in outputs.values() if isinstance(p, range)),
        outputs=outputs,
    )


def _locate(machine: Machine, name: str, size: int) -> Register | range:
    """The whole register called `name`, or the `size` addresses that it names."""
    if size < 1:
        raise CaseError(f"{name} needs a size of at least one byte")
    if match := _ADDRESS.fullmatch(name):
        start = int(match[1], 16 if "x" in match[1].lower() else 10)
        if not WINDOW <= start <= WINDOW + REGION_SIZE - size:
            raise CaseError(
                f"{name} with {size} bytes is outside the data window, "
                f"{WINDOW:#x} to {WINDOW + REGION_SIZE - 1:#x}"
            )
        return range(start, start + size)
    register = machine.registers.get(name)
    if register is None:
        raise CaseError(f"unknown {machine.name} register {name}")
    if register.extension and register.extension not in machine.extensions:
        raise Unsupported(f"{name} needs the {register.extension} extension")
    if size > len(register.offsets):
        raise CaseError(f"{name} holds {len(register.offsets)} bytes, not {size}")
    return register


def _covering(places: Iterable[range]) -> range:
    bounds = [bound for place in places for bound in (place.start, place.stop)]
    return range(min(bounds, default=WINDOW), max(bounds, default=WINDOW))

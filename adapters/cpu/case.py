"""Turn a request into memory images, and the images after a run into outputs."""

from __future__ import annotations

from dataclasses import dataclass

from protocol import Request

from .machine import CODE, REGION_SIZE, Invalid, Machine
from .places import covering, locate, place_inputs
from .register import Register

MAX_CODE_SIZE = REGION_SIZE - 256  # The rest is for the jump out.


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
    outputs: dict[str, tuple[Register | range, int]]  # A place and a size.

    def read_outputs(self, after: Snapshot) -> dict[str, bytes]:
        """Pick this case's outputs from what the run left."""
        values = {}
        for name, (place, size) in self.outputs.items():
            if isinstance(place, Register):
                values[name] = place.read(after.state, size)
            else:
                start = place.start - self.result_span.start
                values[name] = after.memory[start : start + size]
        return values


def prepare(machine: Machine, request: Request, code: bytes) -> Case:
    """Lay out `request` with its machine code. Raises Invalid or Unsupported."""
    if len(code) > MAX_CODE_SIZE:
        raise Invalid(f"the code is longer than {MAX_CODE_SIZE} bytes; split the case")
    if len(code) % machine.alignment:
        raise Invalid(
            f"{machine.name} code must be a multiple of {machine.alignment} bytes, "
            f"and this has {len(code)}; check the bytes and the variant"
        )

    state, span, memory = place_inputs(machine, request.inputs)
    # A reply has one value for each name, so the widest view of a name wins.
    outputs = {
        item.name: (locate(machine, item.name, item.type, item.size), item.size)
        for item in sorted(request.outputs, key=lambda item: item.size)
    }
    places = [place for place, _ in outputs.values()]
    registers = [place for place in places if isinstance(place, Register)]

    return Case(
        id=request.id,
        code=code + machine.leave(CODE + len(code), registers),
        state=bytes(state),
        memory_address=span.start,
        memory=memory,
        result_span=covering(place for place in places if isinstance(place, range)),
        outputs=outputs,
    )

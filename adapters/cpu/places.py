"""Find what a name means, and put inputs there. Each mistake raises Invalid."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from protocol import Input

from .machine import CODE, REGION_SIZE, WINDOW, Invalid, Machine, Unsupported
from .register import Register

_ADDRESS = re.compile(r"\[(0[xX][0-9a-fA-F]+|[0-9]+)\]")
_INTEGER_TYPE = re.compile(r"[ui][0-9]+")
_WINDOW_TEXT = f"{WINDOW:#x} to {WINDOW + REGION_SIZE - 1:#x}"


def locate(machine: Machine, name: str, type_name: str, size: int) -> Register | range:
    """The whole register called `name`, or the `size` addresses that it names."""
    if size < 1:
        raise Invalid(f"`{name}` needs a size of at least one byte")
    if name.startswith("["):
        return _addresses(name, size)
    register = machine.registers.get(name.lower())
    if register is None:
        raise Invalid(_unknown_name(machine, name))
    # An integer may be too wide, since a value without a type has 64 bits.
    if size > register.size and not _INTEGER_TYPE.fullmatch(type_name):
        raise Invalid(
            f"`{name}` holds {8 * register.size} bits, but {type_name} has {8 * size}; "
            "use a narrower type or a wider register"
        )
    if register.extension and register.extension not in machine.extensions:
        raise Unsupported(
            f"`{name}` needs the {register.extension} extension, "
            "which this simulator or CPU lacks"
        )
    return register


def place_inputs(
    machine: Machine, inputs: Sequence[Input]
) -> tuple[bytearray, range, bytes]:
    """The state block with `inputs` in it, and the addresses and bytes of memory."""
    registers: list[tuple[Input, Register]] = []
    spans: list[tuple[Input, range]] = []
    for item in inputs:
        place = locate(machine, item.name, item.type, len(item.value))
        if isinstance(place, Register):
            registers.append((item, place))
        else:
            spans.append((item, place))

    # Clearing comes first, so that the order of the inputs makes no difference.
    state = _Image(machine.initial_state())
    for _, register in registers:
        state.clear(register.offsets, register.mask)
    for item, register in registers:
        given = (1 << 8 * len(item.value)) - 1 << register.shift
        value = _fitted(item, register) << register.shift
        state.write(item.name, register.offsets, value, given & register.mask)
    machine.finish_state(state.data)

    whole = covering(span for _, span in spans)
    memory = _Image(bytearray(len(whole)))
    for item, span in spans:
        offsets = range(span.start - whole.start, span.stop - whole.start)
        value = int.from_bytes(item.value, "little")
        memory.write(item.name, offsets, value, (1 << 8 * len(span)) - 1)
    return state.data, whole, bytes(memory.data)


def covering(places: Iterable[range]) -> range:
    """The shortest run of addresses that has all of `places`."""
    bounds = [bound for place in places for bound in (place.start, place.stop)]
    return range(min(bounds, default=WINDOW), max(bounds, default=WINDOW))


class _Image:
    """Bytes that inputs are written to. Two inputs must agree on a bit they share."""

    def __init__(self, data: bytearray) -> None:
        self.data = data
        self._writers: dict[int, list[tuple[str, int]]] = defaultdict(list)

    def clear(self, offsets: Sequence[int], mask: int) -> None:
        for index, bits in enumerate(mask.to_bytes(len(offsets), "little")):
            self.data[offsets[index]] &= ~bits

    def write(self, name: str, offsets: Sequence[int], value: int, mask: int) -> None:
        values = value.to_bytes(len(offsets), "little")
        for index, bits in enumerate(mask.to_bytes(len(offsets), "little")):
            offset = offsets[index]
            for other, written in self._writers[offset]:
                if (self.data[offset] ^ values[index]) & bits & written:
                    raise Invalid(
                        f"the inputs `{other}` and `{name}` overlap and disagree; "
                        "make them agree, or leave one out"
                    )
            self._writers[offset].append((name, bits))
            self.data[offset] |= values[index]


def _fitted(item: Input, register: Register) -> int:
    """The input's value, without the zeros or the sign that extend it too far."""
    value = int.from_bytes(item.value, "little")
    signed = int.from_bytes(item.value, "little", signed=True)
    bits = 8 * register.size
    if register.numeric and value >> bits and -(1 << bits - 1) <= signed < 0:
        value = signed + (1 << bits)
    settable = register.settable
    if not value & ~settable:
        return value
    if settable == 0:
        remedy = "it is always 0"
    elif settable == 1:
        remedy = "write 0 or 1"
    elif register.numeric:
        remedy = f"write a value of {bits} bits"
    else:
        remedy = f"set only the bits {settable:#x}, or name single flags"
    raise Invalid(f"the input `{item.name}` cannot be {value:#x}; {remedy}")


def _addresses(name: str, size: int) -> range:
    match = _ADDRESS.fullmatch(name)
    if match is None:
        raise Invalid(f"`{name}` is no address; write a number from {_WINDOW_TEXT}")
    start = int(match[1], 16 if "x" in match[1].lower() else 10)
    if not WINDOW <= start <= WINDOW + REGION_SIZE - size:
        raise Invalid(
            f"`{name}` with {size} bytes is outside the data window; use {_WINDOW_TEXT}"
        )
    return range(start, start + size)


def _unknown_name(machine: Machine, name: str) -> str:
    if name.lower() in machine.program_counters:
        return (
            f"`{name}` cannot be set or read, because a case runs from {CODE:#x} to "
            "its end; to test a branch, jump over an instruction that sets a register"
        )
    names = _abridged(machine.registers)
    return f"unknown {machine.name} register or flag `{name}`; the names are {names}"


def _abridged(names: Iterable[str]) -> str:
    """The names, with a numbered series as its two ends: `r0-r14 sp lr`."""
    series = defaultdict(list)
    for name in names:
        series[re.sub(r"[0-9]+", "#", name)].append(name)
    ends = ([f"{run[0]}-{run[-1]}"] if len(run) > 2 else run for run in series.values())
    return " ".join(itertools.chain.from_iterable(ends))

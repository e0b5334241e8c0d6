"""A named part of the state block: a register, a piece of one, or a flag."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Register:
    """Where each byte of a register lies in the state block, lowest first.

    The register's value is the bits `mask` of those bytes, moved down by `shift`.
    An input may set only the bits `settable` of the value. A register that is not
    `numeric` holds flags or modes, and so has no negative values.
    """

    offsets: tuple[int, ...]
    mask: int
    settable: int
    shift: int = 0
    numeric: bool = True
    extension: str | None = None

    @classmethod
    def at(cls, offset: int, size: int, extension: str | None = None) -> Register:
        """A register whose bytes are contiguous."""
        ones = (1 << 8 * size) - 1
        return cls(tuple(range(offset, offset + size)), ones, ones, extension=extension)

    @property
    def size(self) -> int:
        """The width in bytes. A field has the width of its register."""
        return len(self.offsets)

    def joined(self, high: Register) -> Register:
        """A register with this one as its low part, and the extension of `high`."""
        ones = high.mask << 8 * self.size | self.mask
        offsets = self.offsets + high.offsets
        return Register(offsets, ones, ones, extension=high.extension)

    def control(self, settable: int | None = None) -> Register:
        """This register as one of flags or modes."""
        bits = self.settable if settable is None else settable
        return replace(self, settable=bits, numeric=False)

    def only(self, mask: int) -> Register:
        """Some bits of this register, left in their places."""
        return replace(self.control(mask), mask=mask)

    def field(self, lowest: int, width: int = 1) -> Register:
        """Adjacent bits of this register, as a number of their own."""
        ones = (1 << width) - 1
        return replace(self.control(ones), mask=ones << lowest, shift=lowest)

    def flags(self, bits: Mapping[str, int]) -> dict[str, Register]:
        """A one-bit field for each name."""
        return {name: self.field(bit) for name, bit in bits.items()}

    def read(self, state: bytes, size: int) -> bytes:
        """The low `size` bytes of the value.

        A number that is narrower than that keeps its own width, because only the
        caller knows whether to extend it with zeros or with its sign.
        """
        raw = int.from_bytes(bytes(state[offset] for offset in self.offsets), "little")
        value = ((raw & self.mask) >> self.shift).to_bytes(self.size, "little")
        return value[:size] if self.numeric else value[:size].ljust(size, b"\0")

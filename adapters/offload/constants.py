"""Moves a constant buffer's content from HLSL's packing to Slang's.

A test gives the bytes as dxc packs them, in rows of 16. slangpy always compiles
with the scalar layout, which has no such padding.
"""

from __future__ import annotations

import re
from typing import Any

from .request import Request, Unsupported

ROW = 16
SCALAR_SIZES = {
    "float16": 2,
    "int16": 2,
    "uint16": 2,
    "float64": 8,
    "int64": 8,
    "uint64": 8,
}
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
EXPLICIT_OFFSET = re.compile(r"\b(packoffset|vk::offset)\b")
EXPLICIT_ORDER = re.compile(r"\b(row_major|column_major|pack_matrix)\b")


def repack(data: bytes, layout: Any, request: Request) -> bytes:
    """Lay `data` out as the reflected type `layout` expects it."""
    if request.options.scalar_layout:
        return data[: layout.size].ljust(layout.size, b"\0")
    packer = _Packer(data, layout.size, request)
    packer.place(layout, 0)
    return bytes(packer.packed)


class _Packer:
    """Walks a type, taking each vector from the next place HLSL would put it."""

    def __init__(self, data: bytes, size: int, request: Request) -> None:
        self.packed = bytearray(size)
        self._data = data
        self._at = 0
        self._row_major = request.options.row_major
        self._code = COMMENT.sub(" ", request.source)
        if found := EXPLICIT_OFFSET.search(self._code):
            raise Unsupported(f"{found[0]} in a constant buffer")

    def place(self, layout: Any, target: int) -> None:
        kind = layout.kind.name
        if kind == "struct":
            self._align(ROW)
            if len(layout.fields) and layout.fields[0].offset:
                raise Unsupported("a derived struct in a constant buffer")
            for member in layout.fields:
                self.place(member.type_layout, target + member.offset)
        elif kind == "array":
            element = layout.element_type_layout
            for index in range(layout.type.element_count):
                self._align(ROW)
                self.place(element, target + index * element.stride)
        elif kind == "matrix":
            self._matrix(layout.type, target)
        elif kind in ("scalar", "vector"):
            self._vector(_scalar_size(layout.type), layout.size, target)
        else:
            raise Unsupported(f"a {kind} in a constant buffer")

    def _matrix(self, matrix: Any, target: int) -> None:
        count, length = matrix.col_count, matrix.row_count
        # Reflection doesn't tell the order, which decides a non-square's padding.
        if count != length and (found := EXPLICIT_ORDER.search(self._code)):
            raise Unsupported(f"{found[0]} with a non-square constant matrix")
        if self._row_major:
            count, length = length, count
        scalar = _scalar_size(matrix)
        for index in range(count):
            if count > 1:
                self._align(ROW)
            self._vector(scalar, scalar * length, target + index * scalar * length)

    def _vector(self, scalar: int, size: int, target: int) -> None:
        self._align(scalar)
        if self._at % ROW + size > ROW:
            self._align(ROW)
        value = self._data[self._at : self._at + size]
        self.packed[target : target + len(value)] = value
        self._at += size

    def _align(self, boundary: int) -> None:
        self._at += -self._at % boundary


def _scalar_size(numeric: Any) -> int:
    return SCALAR_SIZES.get(numeric.scalar_type.name, 4)

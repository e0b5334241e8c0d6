"""Reads from SPIR-V what slangpy's reflection leaves out."""

from __future__ import annotations

import struct
from dataclasses import dataclass

HEADER_WORDS = 5
OP_NAME = 5
OP_CAPABILITY = 17
OP_DECORATE = 71
BINDING = 33
DESCRIPTOR_SET = 34

# SPIR-V capabilities, by the slangpy feature that provides each.
CAPABILITIES = {9: "half", 10: "double", 11: "int64", 12: "atomic_int64", 22: "int16"}


@dataclass(frozen=True)
class Interface:
    """What a compiled shader asks of its pipeline and its device."""

    slots: dict[str, tuple[int, int]]
    """The descriptor set and binding of each resource that the shader uses."""
    features: list[str]


def interface(module: bytes) -> Interface:
    """Read the interface of a SPIR-V module."""
    words = struct.unpack(f"={len(module) // 4}I", module)
    names: dict[int, str] = {}
    decorations: dict[int, dict[int, int]] = {BINDING: {}, DESCRIPTOR_SET: {}}
    features = []
    at = HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        operands = words[at + 1 : at + length]
        if opcode == OP_NAME:
            text = module[4 * (at + 2) : 4 * (at + length)]
            names[operands[0]] = text.partition(b"\0")[0].decode()
        elif opcode == OP_DECORATE and operands[1] in decorations:
            decorations[operands[1]][operands[0]] = operands[2]
        elif opcode == OP_CAPABILITY and operands[0] in CAPABILITIES:
            features.append(CAPABILITIES[operands[0]])
        at += max(length, 1)
    slots = {
        names.get(target, f"%{target}"): (
            decorations[DESCRIPTOR_SET].get(target, 0),
            binding,
        )
        for target, binding in decorations[BINDING].items()
    }
    return Interface(slots, features)

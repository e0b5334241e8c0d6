"""Turn cases into one PTX kernel that runs them in turn, in a single thread.

The kernel takes one buffer. Each case owns a block of it, loads its inputs from
there, runs its instructions, stores its outputs and marks the block as done.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import protocol
from protocol import Input, Output, Request

ENTRY = "opwatch_cases"
CASES_PER_LAUNCH = 1000
PTX_VERSION = "5.0"
TARGET = "sm_60"
ALIGNMENT = 16
WIDEST_ACCESS = 32
MAX_MEMORY_BYTES = 4096
CHANNELS = 4
CHANNEL_BYTES = 4

_TYPE = re.compile(r"([ui](?:8|16|32|64)|f(?:16|32|64)|bf16)(?:x([1-9]\d*))?")
_NAME = r"[a-z][a-z0-9_]*"
_PREDICATE = re.compile(r"[pq]\d*")
_ADDRESS = re.compile(rf"\[\s*({_NAME})\s*(?:\+\s*(0x[0-9a-fA-F]+|0|[1-9]\d*)\s*)?\]")
_TEXTURE = re.compile(rf"\[\s*({_NAME})\s*,")
_STATEMENT = re.compile(
    r"(?P<labels>(?:\w+\s*:\s*)*)(?P<guard>@!?\w+\s+)?"
    r"(?P<opcode>[a-z][\w.:]*)?(?P<operands>.*)",
    re.DOTALL,
)
_IDENTIFIER = re.compile(r"(?<![\w%.$])([A-Za-z]\w*)(?:\.([xyzw])\b)?")
_SPACES = ("global", "shared", "local", "const")
_PACKED = ("f16x2", "bf16x2")


class CaseError(Exception):
    """A case that cannot be written as PTX."""


@dataclass(frozen=True)
class Texture:
    """Rows of four-channel texels, to be bound to the texture reference `symbol`."""

    symbol: str
    dimensions: int
    kind: str
    width: int
    height: int
    texels: bytes


@dataclass
class Case:
    """One request as PTX, with its block of the buffer.

    Byte 0 of the block is the done mark. `places` gives the offset of each output.
    """

    request: Request
    block: bytearray = field(default_factory=lambda: bytearray(ALIGNMENT))
    places: dict[str, int] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    registers: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    textures: list[Texture] = field(default_factory=list)
    scratch_bytes: int = 0

    def outputs(self, block: bytes) -> dict[str, bytes] | None:
        """Read the outputs from the block, or None if the case never finished."""
        if not block[0]:
            return None
        return {
            output.name: block[self.places[output.name] :][: output.size]
            for output in self.request.outputs
        }


@dataclass(frozen=True)
class _Statement:
    labels: list[str]
    guard: str
    opcode: str
    operands: str


def translate(request: Request, number: int) -> Case:
    """Write a request as PTX. `number` keeps its names apart from other cases'."""
    if request.code is not None or not (request.asm or "").strip():
        raise CaseError("PTX has no encoding: give the instruction as text")
    return _Translator(request, f"opw{number}_").run()


def translate_all(requests: Sequence[Request]) -> list[Case]:
    """Translate the requests, and answer at once those that cannot run."""
    cases = []
    for number, request in enumerate(requests):
        if request.variant not in ("", "ptx"):
            protocol.reply_unsupported(
                request.id, f"this driver runs the variant ptx, not {request.variant}"
            )
            continue
        try:
            cases.append(translate(request, number))
        except CaseError as error:
            protocol.reply_error(request.id, str(error))
    return cases


def answer(cases: Sequence[Case], blocks: bytes) -> int:
    """Reply for a launch's cases, up to one that ended the thread. Count them."""
    start = 0
    for count, case in enumerate(cases, start=1):
        outputs = case.outputs(blocks[start : start + len(case.block)])
        start += len(case.block)
        if outputs is None:
            protocol.reply_error(case.request.id, "the thread ended in this case")
            return count
        protocol.reply_outputs(case.request.id, outputs)
    return len(cases)


def module(
    cases: Sequence[Case], version: str = PTX_VERSION, target: str = TARGET
) -> str:
    """The PTX module whose kernel expects the cases' blocks back to back."""
    lines = [f".version {version}", f".target {target}", ".address_size 64"]
    lines += [f"{line};" for case in cases for line in case.variables]
    lines += [f".visible .entry {ENTRY}(.param .u64 opw_buffer)", "{"]
    body = [".reg .b64 opw_block", ".reg .b64 opw_word"]
    scratch = max((case.scratch_bytes for case in cases), default=0)
    if scratch:
        body += [
            f".{space} .align {ALIGNMENT} .b8 opw_{space}[{scratch}]"
            for space in ("shared", "local")
        ]
    body += [line for case in cases for line in case.registers]
    body += [
        "ld.param.u64 opw_block, [opw_buffer]",
        "cvta.to.global.u64 opw_block, opw_block",
    ]
    for case in cases:
        body += case.code
        body += [
            "mov.b64 opw_word, 1",
            "st.global.b64 [opw_block], opw_word",
            f"add.u64 opw_block, opw_block, {len(case.block)}",
        ]
    lines += [line if line.endswith(":") else f"\t{line};" for line in body]
    return "\n".join([*lines, "\tret;", "}", ""])


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _size(operand: Input | Output) -> int:
    return len(operand.value) if isinstance(operand, Input) else operand.size


def _shape(operand: Input | Output) -> tuple[int, int]:
    """The bytes in each element of an operand's type, and how many elements."""
    match = _TYPE.fullmatch(operand.type)
    if not match:
        raise CaseError(f"{operand.name}: unknown type {operand.type}")
    width, count = int(match[1].lstrip("uibf")) // 8, int(match[2] or 1)
    if _size(operand) != width * count:
        raise CaseError(
            f"{operand.name}: {operand.type} has {width * count} bytes, "
            f"not {_size(operand)}"
        )
    return width, count


def _register_shape(operand: Input | Output) -> tuple[int, int]:
    shape = _shape(operand)
    return (4, 1) if operand.type in _PACKED else shape


def _statements(asm: str) -> list[_Statement]:
    statements = []
    for text in asm.split(";"):
        match = _STATEMENT.fullmatch(text.strip())
        assert match, "every part of the pattern is optional"
        guard, opcode = match["guard"] or "", match["opcode"] or ""
        if not opcode and (guard or match["operands"]):
            raise CaseError(f"expected an instruction: {text.strip()}")
        labels = re.findall(r"\w+", match["labels"])
        statements.append(_Statement(labels, guard, opcode, match["operands"]))
    return statements


class _Translator:
    def __init__(self, request: Request, prefix: str) -> None:
        self.case = Case(request)
        self.prefix = prefix
        self.statements = _statements(request.asm or "")
        self.symbols: dict[str, list[str]] = {}
        self.stores: list[str] = []

    def run(self) -> Case:
        request = self.case.request
        registers: dict[str, list[Input | Output]] = {}
        memories: dict[str, list[tuple[int, Input | Output]]] = {}
        textures: dict[str, str] = {}
        operands: list[Input | Output] = [*request.inputs, *request.outputs]
        for operand in operands:
            _shape(operand)
            if address := _ADDRESS.fullmatch(operand.name):
                offset = int(address[2] or "0", 0)
                memories.setdefault(address[1], []).append((offset, operand))
            elif re.fullmatch(_NAME, operand.name):
                registers.setdefault(operand.name, []).append(operand)
            else:
                raise CaseError(f"{operand.name}: expected a name like a or [m+8]")
        for statement in self.statements:
            for label in statement.labels:
                self.define(label)
            for name in _TEXTURE.findall(statement.operands):
                textures[name] = statement.opcode

        for name, uses in registers.items():
            if _PREDICATE.fullmatch(name):
                self.predicate(name, uses)
            else:
                self.register(name, uses)
        for name, parts in memories.items():
            if name in textures:
                self.texture(name, textures[name], parts)
            else:
                self.memory(name, parts)

        for statement in self.statements:
            self.case.code += [f"{self.rename(label)}:" for label in statement.labels]
            if statement.opcode:
                guard, rest = statement.guard, statement.operands
                self.case.code.append(
                    self.rename(guard) + statement.opcode + self.rename(rest)
                )
        self.case.code += self.stores
        return self.case

    def define(self, name: str, count: int = 1) -> list[str]:
        if name in self.symbols:
            raise CaseError(f"{name} names two different things")
        symbol = self.prefix + name
        symbols = [f"{symbol}${i}" for i in range(count)] if count > 1 else [symbol]
        self.symbols[name] = symbols
        return symbols

    def rename(self, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            name, element = match[1], match[2]
            if name == "WARP_SZ":
                return match[0]
            if name not in self.symbols:
                raise CaseError(f"{name} is neither an input nor an output")
            symbols = self.symbols[name]
            if element is None:
                return f"{{{', '.join(symbols)}}}" if len(symbols) > 1 else symbols[0]
            index = "xyzw".index(element)
            if len(symbols) == 1 or index >= len(symbols):
                raise CaseError(f"{name} has no element {element}")
            return symbols[index]

        return _IDENTIFIER.sub(replace, text)

    def reserve(self, contents: bytes, size: int) -> int:
        offset = len(self.case.block)
        self.case.block += contents.ljust(_aligned(size), b"\0")
        return offset

    def reserve_register(
        self, uses: list[Input | Output], size: int
    ) -> tuple[int, int | None]:
        """Places for a register's first value and, if it is an output, its last."""
        value = next((use.value for use in uses if isinstance(use, Input)), b"")
        source = self.reserve(value, size)
        if not any(isinstance(use, Output) for use in uses):
            return source, None
        target = self.case.places[uses[0].name] = self.reserve(b"", size)
        return source, target

    def register(self, name: str, uses: list[Input | Output]) -> None:
        width, count = max(map(_register_shape, uses), key=lambda s: s[0] * s[1])
        source, target = self.reserve_register(uses, width * count)
        bits = f"b{width * 8}"
        for index, symbol in enumerate(self.define(name, count)):
            at = index * width
            self.case.registers.append(f".reg .{bits} {symbol}")
            self.case.code.append(
                f"ld.global.{bits} {symbol}, [opw_block+{source + at}]"
            )
            if target is not None:
                self.stores.append(
                    f"st.global.{bits} [opw_block+{target + at}], {symbol}"
                )

    def predicate(self, name: str, uses: list[Input | Output]) -> None:
        if not all(re.fullmatch(r"[ui]\d+", use.type) for use in uses):
            raise CaseError(f"{name} is a predicate: give it an integer type")
        source, target = self.reserve_register(uses, 8)
        (symbol,) = self.define(name)
        self.case.registers.append(f".reg .pred {symbol}")
        self.case.code += [
            f"ld.global.b64 opw_word, [opw_block+{source}]",
            f"setp.ne.u64 {symbol}, opw_word, 0",
        ]
        if target is not None:
            self.stores += [
                f"selp.b64 opw_word, 1, 0, {symbol}",
                f"st.global.b64 [opw_block+{target}], opw_word",
            ]

    def accesses(self, name: str) -> tuple[str, int]:
        """The state space that instructions reach `name` in, and how far they reach."""
        spaces = set()
        reach = 0
        for statement in self.statements:
            for base, offset in _ADDRESS.findall(statement.operands):
                if base == name:
                    modifiers = statement.opcode.split(".")
                    spaces.add(next((s for s in _SPACES if s in modifiers), "global"))
                    reach = max(reach, int(offset or "0", 0) + WIDEST_ACCESS)
        if len(spaces) > 1:
            raise CaseError(f"[{name}] is used as {' and '.join(sorted(spaces))}")
        return (spaces.pop() if spaces else "global"), reach

    def memory(self, name: str, parts: list[tuple[int, Input | Output]]) -> None:
        space, reach = self.accesses(name)
        end = max(offset + _size(part) for offset, part in parts)
        if max(end, reach - WIDEST_ACCESS) > MAX_MEMORY_BYTES:
            raise CaseError(f"[{name}] is larger than {MAX_MEMORY_BYTES} bytes")
        size = _aligned(max(end, reach))
        contents = bytearray(size)
        start = len(self.case.block)
        for offset, part in parts:
            if isinstance(part, Input):
                contents[offset : offset + len(part.value)] = part.value
            else:
                self.case.places[part.name] = start + offset
        self.reserve(bytes(contents), size)

        (symbol,) = self.define(name)
        self.case.registers.append(f".reg .b64 {symbol}")
        if space == "global":
            self.case.code.append(f"add.u64 {symbol}, opw_block, {start}")
        elif space == "const":
            values = ", ".join(map(str, contents))
            self.case.variables.append(
                f".const .align {ALIGNMENT} .b8 {symbol}$data[{size}] = {{{values}}}"
            )
            self.case.code.append(f"mov.u64 {symbol}, {symbol}$data")
        else:
            self.stage(symbol, space, start, size)

    def stage(self, symbol: str, space: str, start: int, size: int) -> None:
        """Copy memory into the shared or local scratch area, and back afterwards."""
        base = self.case.scratch_bytes
        self.case.scratch_bytes += size
        self.case.code += [
            f"mov.u64 {symbol}, opw_{space}",
            f"add.u64 {symbol}, {symbol}, {base}",
        ]
        for offset in range(0, size, 8):
            outer = f"[opw_block+{start + offset}]"
            inner = f"[opw_{space}+{base + offset}]"
            self.case.code += [
                f"ld.global.b64 opw_word, {outer}",
                f"st.{space}.b64 {inner}, opw_word",
            ]
            self.stores += [
                f"ld.{space}.b64 opw_word, {inner}",
                f"st.global.b64 {outer}, opw_word",
            ]

    def texture(
        self, name: str, opcode: str, parts: list[tuple[int, Input | Output]]
    ) -> None:
        parts = sorted(parts, key=lambda part: part[0])
        first = parts[0][1]
        width, count = _shape(first)
        if width != CHANNEL_BYTES or count % CHANNELS:
            raise CaseError(f"[{name}]: a texel has four 32-bit channels")
        texels = b""
        for offset, row in parts:
            if not isinstance(row, Input):
                raise CaseError(f"{row.name}: a texture cannot be an output")
            if row.type != first.type or offset != len(texels):
                raise CaseError(f"{row.name}: rows have one type and no gaps")
            texels += row.value
        (symbol,) = self.define(name)
        self.case.variables.append(f".global .texref {symbol}")
        dimensions = 2 if "2d" in opcode.split(".") else 1
        self.case.textures.append(
            Texture(
                symbol, dimensions, first.type[0], count // CHANNELS, len(parts), texels
            )
        )

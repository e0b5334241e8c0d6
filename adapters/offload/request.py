"""A request to the offload runner, checked and turned into typed values."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

Node = dict[str, Any]

STORAGE_BUFFERS = {
    "StructuredBuffer",
    "RWStructuredBuffer",
    "ByteAddressBuffer",
    "RWByteAddressBuffer",
}
TYPED_BUFFERS = {"Buffer", "RWBuffer"}
TEXTURES = {"Texture2D", "RWTexture2D"}
KINDS = STORAGE_BUFFERS | TYPED_BUFFERS | TEXTURES | {"ConstantBuffer", "Sampler"}

# dxc options that choose files, the language version or the SPIR-V dialect.
# Slang has no counterpart to them.
IGNORED_WITH_VALUE = ("-Fo", "-Fc", "-HV")
IGNORED = {"-spirv", "-Zi", "-Qembed_debug", "-Vd", "-WX", "-fvk-use-dx-layout"}
IGNORED_PREFIXES = ("-W", "-fspv-target-env=", "-fspv-extension=")
OPTIMIZATION = {
    "-Od": "none",
    "-O0": "none",
    "-O1": "default",
    "-O2": "high",
    "-O3": "maximal",
}


class Invalid(Exception):
    """The request is malformed, or disagrees with its shader."""


class Unsupported(Exception):
    """The request needs something that the runner or the device lacks."""


@dataclass
class Options:
    """What the dxc flags ask of the compiler."""

    native_16bit: bool = False
    strict_floats: bool = False
    row_major: bool = False
    scalar_layout: bool = False
    optimization: str = "default"
    defines: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Buffer:
    """An entry of `Buffers`. `parts` holds one content for each array element."""

    format: str
    channels: int
    parts: list[bytes]
    width: int
    height: int
    mip_levels: int


@dataclass(frozen=True)
class Sampler:
    """An entry of `Samplers`."""

    min_filter: str
    mag_filter: str
    address: str
    comparison: str
    min_lod: float
    max_lod: float
    lod_bias: float


@dataclass(frozen=True)
class Resource:
    """A buffer or sampler at a slot: a Vulkan descriptor set and binding."""

    name: str
    kind: str
    slot: tuple[int, int]
    content: Buffer | Sampler

    @property
    def writable(self) -> bool:
        """Whether the shader may change it."""
        return self.kind.startswith("RW")


@dataclass(frozen=True)
class Request:
    """One dispatch of one compute shader."""

    source: str
    entry: str
    options: Options
    groups: list[int]
    resources: list[Resource]


def parse_request(text: bytes) -> Request:
    """Read a request, or raise `Invalid` or `Unsupported`."""
    try:
        request = json.loads(text)
        if not isinstance(request["source"], str):
            raise Invalid("bad request: `source` is not text")
        pipeline = request["pipeline"]
        return Request(
            source=request["source"],
            entry=_entry(pipeline),
            options=_options(request.get("flags", [])),
            groups=_groups(pipeline),
            resources=_resources(pipeline),
        )
    except KeyError as error:
        raise Invalid(f"bad request: missing key {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise Invalid(f"bad request: {error}") from error


def _count(text: str) -> int:
    value = int(text, 16 if text.lower().startswith("0x") else 10)
    if not 0 <= value < 2**32:
        raise ValueError(f"{text} is out of range")
    return value


def _options(flags: list[str]) -> Options:
    options = Options()
    words = iter(flags)
    for word in words:
        if word.startswith(("-T", "-E", "-D", *IGNORED_WITH_VALUE)):
            flag = word[:3] if word.startswith(IGNORED_WITH_VALUE) else word[:2]
            value = word[len(flag) :] or next(words, "")
            if not value:
                raise ValueError(f"{flag} needs a value")
            if flag == "-T" and not value.startswith("cs_"):
                raise Unsupported(f"profile {value}: only compute shaders run")
            if flag == "-D":
                name, equals, body = value.partition("=")
                options.defines[name] = body if equals else "1"
        elif word == "-enable-16bit-types":
            options.native_16bit = True
        elif word == "-Gis":
            options.strict_floats = True
        elif word in ("-Zpr", "-Zpc"):
            options.row_major = word == "-Zpr"
        elif word == "-fvk-use-scalar-layout":
            options.scalar_layout = True
        elif word in OPTIMIZATION:
            options.optimization = OPTIMIZATION[word]
        elif word.startswith("-") and not (
            word in IGNORED or word.startswith(IGNORED_PREFIXES)
        ):
            raise Unsupported(f"dxc option {word}")
    return options


def _entry(pipeline: Node) -> str:
    shaders = pipeline["Shaders"]
    if not shaders:
        raise ValueError("`Shaders` is empty")
    stages = [shader["Stage"] for shader in shaders]
    if stages != ["Compute"]:
        raise Unsupported(f"stages {', '.join(stages)}: only one compute shader runs")
    if shaders[0].get("SpecializationConstants"):
        raise Unsupported("SpecializationConstants")
    for key in ("PushConstants", "AccelerationStructures"):
        if pipeline.get(key):
            raise Unsupported(key)
    if (pipeline.get("RuntimeSettings") or {}).get("DirectX"):
        raise Unsupported("DirectX root signatures")
    return str(shaders[0]["Entry"])


def _groups(pipeline: Node) -> list[int]:
    parameters = pipeline.get("DispatchParameters") or {}
    groups = [_count(n) for n in parameters.get("DispatchGroupCount", ["1"] * 3)]
    if len(groups) != 3:
        raise ValueError("DispatchGroupCount needs three numbers")
    return groups


def _resources(pipeline: Node) -> list[Resource]:
    resources = []
    for number, descriptors in enumerate(pipeline["DescriptorSets"] or []):
        for node in descriptors["Resources"] or []:
            resources.append(_resource(pipeline, number, node))
    taken: dict[tuple[int, int], Resource] = {}
    for resource in resources:
        first = taken.setdefault(resource.slot, resource)
        if first is not resource:
            raise ValueError(f"{first.name} and {resource.name} share a binding")
    return resources


def _resource(pipeline: Node, descriptor_set: int, node: Node) -> Resource:
    name, kind = node["Name"], node["Kind"]
    if kind not in KINDS:
        raise Unsupported(f"{name}: resource kind {kind}")
    for key in ("HasCounter", "IsReserved"):
        if node.get(key, "false").lower() not in ("false", "no", "off", "0"):
            raise Unsupported(f"{name}: {key}")
    for key in ("TilesMapped", "HeapIndex"):
        if key in node:
            raise Unsupported(f"{name}: {key}")
    if "VulkanBinding" not in node:
        raise Unsupported(f"{name} has no VulkanBinding")
    slot = (descriptor_set, _count(node["VulkanBinding"]["Binding"]))
    if kind == "Sampler":
        return Resource(name, kind, slot, _sampler(_named(pipeline, "Samplers", name)))
    return Resource(name, kind, slot, _buffer(_named(pipeline, "Buffers", name)))


def _named(pipeline: Node, section: str, name: str) -> Node:
    nodes: list[Node] = pipeline.get(section) or []
    for node in nodes:
        if node["Name"] == name:
            return node
    raise ValueError(f"{name} is not in `{section}`")


def _buffer(node: Node) -> Buffer:
    data = bytes.fromhex(node["Bytes"])
    count = _count(node.get("ArraySize", "1"))
    if not data:
        raise ValueError(f"{node['Name']} is empty")
    if count == 0 or len(data) % count:
        raise ValueError(f"{node['Name']}: {len(data)} bytes in {count} equal parts")
    size = len(data) // count
    image = node.get("OutputProps") or {}
    return Buffer(
        format=str(node["Format"]),
        channels=_count(node.get("Channels", "1")),
        parts=[data[at : at + size] for at in range(0, len(data), size)],
        width=_count(image.get("Width", "0")),
        height=_count(image.get("Height", "0")),
        mip_levels=_count(image.get("MipLevels", "1")),
    )


def _sampler(node: Node) -> Sampler:
    return Sampler(
        min_filter=node.get("MinFilter", "Linear"),
        mag_filter=node.get("MagFilter", "Linear"),
        address=node.get("Address", "Clamp"),
        comparison=node.get("ComparisonOp", "Never"),
        min_lod=float(node.get("MinLOD", "0")),
        max_lod=float(node.get("MaxLOD", "1000")),
        lod_bias=float(node.get("MipLODBias", "0")),
    )

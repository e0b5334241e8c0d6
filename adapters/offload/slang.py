"""Compiles and dispatches a request with slangpy."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found,unused-ignore]
import slangpy as spy  # type: ignore[import-not-found,import-untyped,unused-ignore]

from . import spirv
from .constants import repack
from .request import (
    TEXTURES,
    TYPED_BUFFERS,
    Buffer,
    Invalid,
    Options,
    Request,
    Resource,
    Sampler,
    Unsupported,
)

Reader = Callable[[], bytes]

FAILURES = (Invalid, RuntimeError, spy.SlangCompileError)
# A Slang warning runs up to the next warning or error.
WARNING = re.compile(
    r"^warning\[.*?(?=^(?:[a-z]+ )?error\b|\Z)", re.DOTALL | re.MULTILINE
)
CALL_SITE = re.compile(r"^\S+:\d+ in function .*", re.MULTILINE)
FAILED_CALL = re.compile(r"^\S+->(\w+)\(.*\) failed", re.MULTILINE)

SET_SIZE = 1024
SLOT = re.compile(
    r"(?P<head>\bregister\s*\(\s*[bstu]|\bvk::binding\s*\(\s*)(?P<binding>\d+)"
    r"(?P<tail>\s*,\s*(?:space)?(?P<set>\d+))"
)

# A buffer's Format as the bits and the kind of one channel of a texel.
TEXELS = {
    "Int16": (16, "sint"),
    "UInt16": (16, "uint"),
    "Float16": (16, "float"),
    "Int32": (32, "sint"),
    "UInt32": (32, "uint"),
    "Bool": (32, "uint"),
    "Float32": (32, "float"),
    "Depth32": (32, "float"),
    "Int64": (64, "sint"),
    "UInt64": (64, "uint"),
}
CHANNELS = {1: "r", 2: "rg", 3: "rgb", 4: "rgba"}
SHAPES = {
    "texture_buffer": "Buffer",
    "texture_2d": "Texture2D",
    "structured_buffer": "StructuredBuffer",
    "byte_address_buffer": "ByteAddressBuffer",
}
FILTERS = {"Nearest": "point", "Linear": "linear"}
ADDRESS_MODES = {
    "Clamp": "clamp_to_edge",
    "Repeat": "wrap",
    "Mirror": "mirror_repeat",
    "Border": "clamp_to_border",
    "MirrorOnce": "mirror_once",
}
COMPARISONS = {
    "Never": "never",
    "Less": "less",
    "Equal": "equal",
    "LessEqual": "less_equal",
    "Greater": "greater",
    "NotEqual": "not_equal",
    "GreaterEqual": "greater_equal",
    "Always": "always",
}
SIZES = ["", *"1234", *(f"{rows}x{columns}" for rows in "1234" for columns in "1234")]


def open_device() -> Any:
    """Open the first Vulkan device, or raise RuntimeError."""
    return spy.Device(type=spy.DeviceType.vulkan, enable_hot_reload=False)


def message(error: Exception) -> str:
    """An exception's text without the warnings and C++ that bury its errors."""
    text = CALL_SITE.sub("", str(error))
    text = FAILED_CALL.sub(r"\1 failed", text)
    brief = WARNING.sub("", text)
    return (brief if "error" in brief else text).strip()


def run(device: Any, request: Request, scratch: Path) -> dict[str, bytes]:
    """Dispatch the shader and return what each bound buffer then holds."""
    if any(resource.slot[1] >= SET_SIZE for resource in request.resources):
        raise Unsupported(f"bindings above {SET_SIZE - 1}")
    limits = device.info.limits.max_compute_dispatch_thread_groups
    if any(count > limits[axis] for axis, count in enumerate(request.groups)):
        raise Unsupported(f"DispatchGroupCount {request.groups} exceeds the device's")
    program = _link(device, request, scratch)
    pipeline = device.create_compute_pipeline(program)
    interface = _interface(scratch)
    for feature in interface.features:
        if not device.has_feature(spy.Feature[feature]):
            raise Unsupported(f"the device lacks {feature}")

    root = device.create_root_shader_object(program)
    parameters = dict(_parameters(program.layout.parameters, spy.ShaderCursor(root)))
    by_slot = {resource.slot: resource for resource in request.resources}
    users: dict[tuple[int, int], str] = {}
    readers: dict[str, list[Reader]] = {}
    for name, (descriptor_set, binding) in interface.slots.items():
        if descriptor_set:
            raise Unsupported(f"{name}: a descriptor set without a literal binding")
        slot = divmod(binding, SET_SIZE)
        where = f"set {slot[0]}, binding {slot[1]}"
        if name not in parameters:
            raise Unsupported(f"slangpy cannot bind {name} ({where})")
        if users.setdefault(slot, name) != name:
            raise Unsupported(f"{users[slot]} and {name} are both at {where}")
        if slot not in by_slot:
            raise Invalid(f"the pipeline has nothing for {name} ({where})")
        resource = by_slot[slot]
        bound = _bind(device, request, resource, *parameters[name])
        if resource.writable:
            readers[resource.name] = bound

    encoder = device.create_command_encoder()
    with encoder.begin_compute_pass() as compute:
        compute.bind_pipeline(pipeline, root)
        compute.dispatch_compute(request.groups)
    device.submit_command_buffer(encoder.finish())
    device.wait()

    # What the shader can't write, or never mentions, keeps its initial content.
    buffers = {
        resource.name: b"".join(resource.content.parts)
        for resource in request.resources
        if isinstance(resource.content, Buffer)
    }
    for name, parts in readers.items():
        written = b"".join(read() for read in parts)
        buffers[name] = written + buffers[name][len(written) :]
    return buffers


def _link(device: Any, request: Request, scratch: Path) -> Any:
    options = request.options
    session = device.create_slang_session(
        {
            "defines": _defines(options),
            "matrix_layout": spy.SlangMatrixLayout[
                "row_major" if options.row_major else "column_major"
            ],
            "floating_point_mode": spy.SlangFloatingPointMode[
                "precise" if options.strict_floats else "default"
            ],
            "optimization": spy.SlangOptimizationLevel[options.optimization],
            # The only way to the SPIR-V, which alone tells the binding numbers.
            "dump_intermediates": True,
            "dump_intermediates_prefix": str(scratch / "shader"),
        },
        add_default_include_paths=False,
    )
    # slangpy puts a line of its own first.
    source = "#line 1\n" + _into_one_set(request.source)
    module = session.load_module_from_source("source", source, "source.hlsl")
    _check_bindable(module.layout.parameters)
    return session.link_program([module], [module.entry_point(request.entry)])


def _into_one_set(source: str) -> str:
    """Renumber the bindings of later descriptor sets, on which slangpy aborts."""

    def renumber(found: re.Match[str]) -> str:
        binding = int(found["set"]) * SET_SIZE + int(found["binding"])
        return f"{found['head']}{binding}" + "\n" * found["tail"].count("\n")

    return SLOT.sub(renumber, source)


def _defines(options: Options) -> dict[str, str]:
    """Without -enable-16bit-types dxc's half is a float; Slang's never is."""
    if options.native_16bit:
        return options.defines
    return {f"half{size}": f"float{size}" for size in SIZES} | options.defines


def _interface(scratch: Path) -> spirv.Interface:
    dumps = sorted(scratch.glob("shader*.spv"))
    if not dumps:
        raise RuntimeError("Slang produced no SPIR-V")
    return spirv.interface(dumps[-1].read_bytes())


def _check_bindable(variables: Any) -> None:
    """Refuse the globals on which slangpy crashes or binds the wrong element."""
    for variable in variables:
        name, layout = variable.name, variable.type_layout
        element = layout.unwrap_array()
        if element.kind.name == "struct":
            _check_bindable(element.fields)
        if element.type.full_name.startswith(("AppendStruct", "ConsumeStruct")):
            raise Unsupported(f"{name}: buffers with counters")
        if layout.kind.name != "array" or element.size > 0:
            continue
        if element.kind.name == "constant_buffer":
            raise Unsupported(f"{name}: arrays of constant buffers")
        if layout.element_type_layout.kind.name == "array":
            raise Unsupported(f"{name}: arrays of arrays of resources")
        if not 0 < layout.type.element_count < 2**31 - 1:
            raise Unsupported(f"{name}: unbounded arrays of resources")


def _parameters(
    variables: Any, parent: Any, prefix: str = ""
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Each global's layout and cursor, under the name that it has in SPIR-V."""
    for variable in variables:
        name, layout = prefix + variable.name, variable.type_layout
        cursor = parent.find_field(variable.name)
        if layout.kind.name == "struct":
            yield from _parameters(layout.fields, cursor, f"{name}.")
        else:
            yield name, (layout, cursor)


def _elements(layout: Any, cursor: Any, supplied: int) -> list[Any]:
    """The cursors of a resource, or of an array of them."""
    if layout.kind.name != "array":
        return [cursor]
    count = min(layout.type.element_count, supplied)
    return [cursor.find_element(index) for index in range(count)]


def _declared_kind(layout: Any) -> str:
    """A shader parameter's type, as a pipeline's `Kind` would name it."""
    if layout.kind.name == "constant_buffer":
        return "ConstantBuffer"
    if layout.kind.name == "sampler_state":
        return "Sampler"
    if layout.kind.name != "resource" or layout.type.resource_shape.name not in SHAPES:
        raise Unsupported(f"shader parameters of type {layout.type.full_name}")
    access = "" if layout.type.resource_access.name == "read" else "RW"
    return access + SHAPES[layout.type.resource_shape.name]


def _descriptor(kind: str) -> str:
    """The same text for the kinds that Vulkan binds alike."""
    return re.sub(r"(RW)?(Structured|ByteAddress)", "Storage", kind)


def _bind(
    device: Any, request: Request, resource: Resource, layout: Any, cursor: Any
) -> list[Reader]:
    """Create and bind a resource; return a reader for each of its elements."""
    content, element = resource.content, layout.unwrap_array()
    supplied = len(content.parts) if isinstance(content, Buffer) else 1
    cursors = _elements(layout, cursor, supplied)
    declared = _declared_kind(element)
    if _descriptor(declared) != _descriptor(resource.kind):
        raise Invalid(
            f"{resource.name} is a {resource.kind} in the pipeline "
            f"and a {declared} in the shader"
        )
    if isinstance(content, Sampler):
        cursors[0].write(_sampler(device, content))
        return []
    readers = []
    for place, data in zip(cursors, content.parts, strict=False):
        if resource.kind == "ConstantBuffer":
            packed = repack(data, element.element_type_layout, request)
            place.dereference().set_data(_array(packed))
            continue
        create = _texture if resource.kind in TEXTURES else _buffer
        created, reader = create(device, resource, content, data)
        place.write(created)
        readers.append(reader)
    return readers


def _array(data: bytes) -> Any:
    return np.frombuffer(bytearray(data), dtype=np.uint8)


def _format(resource: Resource, content: Buffer) -> Any:
    """The texel format of a typed buffer or a texture."""
    bits, kind = TEXELS.get(content.format, (0, ""))
    channels = content.channels
    if (bits, channels) == (64, 2):
        bits, channels = 32, 4
    name = f"{CHANNELS.get(channels)}{bits}_{kind}"
    if content.format == "Depth32" and channels == 1:
        name = "d32_float"
    texel = spy.Format.__members__.get(name)
    if texel is None:
        raise Unsupported(
            f"{resource.name}: a {resource.kind} of "
            f"{content.channels} x {content.format}"
        )
    return texel


def _buffer(
    device: Any, resource: Resource, content: Buffer, data: bytes
) -> tuple[Any, Reader]:
    usage, texel = spy.BufferUsage.shader_resource, spy.Format.undefined
    if resource.kind in TYPED_BUFFERS:
        texel = _format(resource, content)
    if resource.kind != "Buffer":
        usage |= spy.BufferUsage.unordered_access
    buffer = device.create_buffer(format=texel, usage=usage, data=_array(data))
    return buffer, lambda: bytes(buffer.to_numpy().tobytes())


def _texture(
    device: Any, resource: Resource, content: Buffer, data: bytes
) -> tuple[Any, Reader]:
    texel = _format(resource, content)
    info = spy.get_format_info(texel)
    longest = max(content.width, content.height)
    if min(content.width, content.height, content.mip_levels) == 0:
        raise Invalid(f"{resource.name} needs OutputProps with a Width and a Height")
    if content.mip_levels > longest.bit_length():
        raise Invalid(f"{resource.name} has too many MipLevels")
    shapes = [
        (max(content.height >> level, 1), max(content.width >> level, 1))
        for level in range(content.mip_levels)
    ]
    sizes = [height * width * info.bytes_per_block for height, width in shapes]
    if sum(sizes) != len(data):
        raise Invalid(
            f"{resource.name} has {len(data)} bytes; its OutputProps need {sum(sizes)}"
        )
    usage = spy.TextureUsage.shader_resource
    if resource.writable:
        usage |= spy.TextureUsage.unordered_access
    texture = device.create_texture(
        format=texel,
        width=content.width,
        height=content.height,
        mip_count=content.mip_levels,
        usage=usage,
    )
    channel = f"u{info.bytes_per_block // info.channel_count}"
    depth = [info.channel_count] if info.channel_count > 1 else []
    for level, (shape, size) in enumerate(zip(shapes, sizes, strict=True)):
        start = sum(sizes[:level])
        texels = _array(data[start : start + size]).view(channel)
        texture.copy_from_numpy(texels.reshape(*shape, *depth), mip=level)
    return texture, lambda: b"".join(
        texture.to_numpy(mip=level).tobytes() for level in range(content.mip_levels)
    )


def _sampler(device: Any, sampler: Sampler) -> Any:
    try:
        min_filter = spy.TextureFilteringMode[FILTERS[sampler.min_filter]]
        mag_filter = spy.TextureFilteringMode[FILTERS[sampler.mag_filter]]
        address = spy.TextureAddressingMode[ADDRESS_MODES[sampler.address]]
        comparison = spy.ComparisonFunc[COMPARISONS[sampler.comparison]]
    except KeyError as error:
        raise Invalid(f"unknown sampler setting {error}") from error
    return device.create_sampler(
        min_filter=min_filter,
        mag_filter=mag_filter,
        mip_filter=spy.TextureFilteringMode.point,
        reduction_op=spy.TextureReductionOp[
            "average" if sampler.comparison == "Never" else "comparison"
        ],
        address_u=address,
        address_v=address,
        address_w=address,
        mip_lod_bias=sampler.lod_bias,
        comparison_func=comparison,
        border_color=spy.float4(0),
        min_lod=sampler.min_lod,
        max_lod=sampler.max_lod,
    )

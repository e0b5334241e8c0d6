"""The lit features of llvm/offload-test-suite that hold on a Vulkan device.

slangpy tells neither the driver's version, its extensions nor the three kinds
of 64-bit atomics apart, so those come from the Vulkan loader.
"""

from __future__ import annotations

import ctypes
import platform
from typing import Any

import slangpy as spy  # type: ignore[import-not-found,import-untyped,unused-ignore]

# VkStructureType values.
FEATURES_2 = 1000059000
PROPERTIES_2 = 1000059001
ATOMIC_INT64_FEATURES = 1000180000
DRIVER_PROPERTIES = 1000196000
IMAGE_ATOMIC_INT64_FEATURES = 1000234000

NAME_SIZE = 256
EXTENSION_SIZE = NAME_SIZE + 4

SHADER_MODELS = [f"SM_6_{minor}" for minor in range(10)]
TYPES = {"Half": "half", "Int16": "int16", "Int64": "int64", "Double": "double"}
BY_EXTENSION = {
    "VK_EXT_mesh_shader": "MeshShader",
    "VK_KHR_acceleration_structure": "acceleration-structure",
    "VK_KHR_ray_tracing_pipeline": "raytracing-pipeline",
}
BY_NAME = {
    "llvmpipe": "Lavapipe",
    "NVIDIA": "NV",
    "AMD": "AMD",
    "Radeon": "AMD",
    "Intel": "Intel",
    "Qualcomm": "QC",
}


class Chained(ctypes.Structure):
    """Any Vulkan output structure: its header, and room for the largest body."""

    _fields_ = (
        ("type", ctypes.c_uint32),
        ("next", ctypes.c_void_p),
        ("body", ctypes.c_uint32 * 512),
    )


class PhysicalDevice:
    """The VkPhysicalDevice behind a slangpy device."""

    def __init__(self, device: Any) -> None:
        self._loader = ctypes.CDLL("libvulkan.so.1")
        handles = {handle.type: handle.value for handle in device.native_handles}
        self._handle = ctypes.c_void_p(handles[spy.NativeHandleType.VkPhysicalDevice])

    def _query(self, function: str, outer: int, inner: int) -> Any:
        wanted = Chained(inner)
        chain = Chained(outer, ctypes.addressof(wanted))
        call = self._loader[function]
        call.restype = None
        call(self._handle, ctypes.byref(chain))
        return wanted.body

    def features(self, structure: int) -> list[bool]:
        """The flags of a feature structure, in their order of declaration."""
        body = self._query("vkGetPhysicalDeviceFeatures2", FEATURES_2, structure)
        return [bool(flag) for flag in body]

    def driver(self) -> str:
        """The driver's name and version."""
        body = self._query(
            "vkGetPhysicalDeviceProperties2", PROPERTIES_2, DRIVER_PROPERTIES
        )
        names = bytes(body)[4:]  # after driverID
        return f"{_text(names)} {_text(names[NAME_SIZE:])}".strip()

    def extensions(self) -> list[str]:
        """The names of the device's extensions."""
        call = self._loader.vkEnumerateDeviceExtensionProperties
        count = ctypes.c_uint32()
        call(self._handle, None, ctypes.byref(count), None)
        table = ctypes.create_string_buffer(count.value * EXTENSION_SIZE)
        call(self._handle, None, ctypes.byref(count), table)
        raw = table.raw
        return [_text(raw[n * EXTENSION_SIZE :]) for n in range(count.value)]


def _text(raw: bytes) -> str:
    return raw[:NAME_SIZE].partition(b"\0")[0].decode(errors="replace")


def describe(device: Any) -> dict[str, Any]:
    """The answer to `--features`."""
    physical = PhysicalDevice(device)
    name = device.info.adapter_name
    extensions = physical.extensions()
    in_buffers, in_shared = physical.features(ATOMIC_INT64_FEATURES)[:2]
    in_images = (
        "VK_EXT_shader_image_atomic_int64" in extensions
        and physical.features(IMAGE_ATOMIC_INT64_FEATURES)[0]
    )
    holds = {lit: device.has_feature(spy.Feature[own]) for lit, own in TYPES.items()}
    holds |= {
        "VulkanInt64BufferAtomics": in_buffers,
        "Int64GroupSharedAtomics": in_shared,
        "Int64TypedResourceAtomics": in_images,
        "host-arm64": platform.machine().lower() in ("arm64", "aarch64"),
    }
    features = [
        "Vulkan",
        *SHADER_MODELS,
        *(lit for lit, held in holds.items() if held),
        *sorted({lit for word, lit in BY_NAME.items() if word in name}),
        platform.system(),
        *(lit for extension, lit in BY_EXTENSION.items() if extension in extensions),
        *sorted(extensions),
    ]
    return {"device": f"{name}, {physical.driver()}", "features": features}

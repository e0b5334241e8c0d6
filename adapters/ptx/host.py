"""The CUDA host program: launch one kernel on GPGPU-Sim's libcudart.so.

The simulator prints on stdout, writes into the current directory and aborts on
what it cannot run, so this runs as a process of its own, in a scratch folder.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

from protocol import exit_unavailable

JOB_FILE = "job.json"
RESULT_FILE = "result.bin"

PR_SET_PDEATHSIG = 1
HOST_TO_DEVICE = 1
DEVICE_TO_HOST = 2
ADDRESS_CLAMP = 1
CHANNEL_KINDS = {"i": 0, "u": 1, "f": 2}


class Dim3(ctypes.Structure):
    """CUDA's dim3."""

    _fields_ = (("x", c_uint), ("y", c_uint), ("z", c_uint))


class ChannelFormat(ctypes.Structure):
    """CUDA's cudaChannelFormatDesc."""

    _fields_ = (("bits", c_int * 4), ("kind", c_int))


class TextureReference(ctypes.Structure):
    """CUDA's textureReference. Zero means unnormalised coordinates, no filtering."""

    _fields_ = (
        ("normalized", c_int),
        ("filter_mode", c_int),
        ("address_modes", c_int * 3),
        ("channels", ChannelFormat),
        ("rest", c_int * 32),
    )


class Runtime:
    """The few CUDA runtime calls that a launch needs."""

    def __init__(self, path: str) -> None:
        try:
            self.library = ctypes.CDLL(path)
            self.library["__cudaRegisterFatBinary"]
        except (OSError, AttributeError) as error:
            exit_unavailable(f"cannot load the simulator: {error}")
        # The simulator keeps pointers to these.
        self.retained: list[object] = []

    def call(self, name: str, *arguments: object) -> None:
        """Call a function that returns a cudaError_t."""
        if status := self.library[name](*arguments):
            sys.exit(f"{name} failed with CUDA error {status}")

    def register(self, entry: str) -> tuple[c_void_p, object]:
        """Have the PTX parsed. Returns handles for the module and for `entry`."""
        version = c_int()
        # Old simulators set the version and still return an error.
        self.library["cudaRuntimeGetVersion"](byref(version))
        os.environ["OPWATCH_CUDA_MAJOR"] = str(version.value // 1000)

        register_binary = self.library["__cudaRegisterFatBinary"]
        register_binary.restype = c_void_p
        binary = ctypes.create_string_buffer(256)
        module = c_void_p(register_binary(binary))
        kernel = ctypes.create_string_buffer(entry.encode())
        self.retained += [binary, kernel]
        self.library["__cudaRegisterFunction"](
            module, kernel, kernel, kernel, -1, None, None, None, None, None
        )
        return module, kernel

    def bind_texture(self, module: c_void_p, texture: dict[str, Any]) -> None:
        """Copy a texture to the device and bind it to its name."""
        channels = ChannelFormat((32,) * 4, CHANNEL_KINDS[texture["kind"]])
        reference = TextureReference(0, 0, (ADDRESS_CLAMP,) * 3, channels)
        self.retained.append(reference)
        name, dimensions = texture["symbol"].encode(), texture["dimensions"]
        self.library["__cudaRegisterTexture"](
            module, byref(reference), None, name, dimensions, 0, 0
        )
        array = c_void_p()
        extent = c_size_t(texture["width"]), c_size_t(texture["height"])
        self.call("cudaMallocArray", byref(array), byref(channels), *extent, 0)
        texels = bytes.fromhex(texture["texels"])
        origin, size = (c_size_t(0), c_size_t(0)), c_size_t(len(texels))
        self.call("cudaMemcpyToArray", array, *origin, texels, size, HOST_TO_DEVICE)
        self.call("cudaBindTextureToArray", byref(reference), array, byref(channels))

    def launch(self, kernel: object, buffer: bytes) -> bytes:
        """Run one thread of the kernel on a copy of `buffer`, and return the copy."""
        device, size = c_void_p(), c_size_t(len(buffer))
        self.call("cudaMalloc", byref(device), size)
        self.call("cudaMemcpy", device, buffer, size, HOST_TO_DEVICE)
        one = Dim3(1, 1, 1)
        self.call("cudaConfigureCall", one, one, c_size_t(0), None)
        self.call("cudaSetupArgument", byref(device), c_size_t(8), c_size_t(0))
        self.call("cudaLaunch", kernel)
        self.call("cudaThreadSynchronize")
        result = ctypes.create_string_buffer(len(buffer))
        self.call("cudaMemcpy", result, device, size, DEVICE_TO_HOST)
        return result.raw


def main() -> None:
    """Run the job in the current directory."""
    libc = ctypes.CDLL(None)
    # An endless kernel must not outlive an adapter that was killed for it.
    libc.prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
    # The reason for an abort would otherwise be lost in stdout's buffer.
    libc.setlinebuf(c_void_p.in_dll(libc, "stdout"))

    job = json.loads(Path(JOB_FILE).read_text())
    runtime = Runtime(job["library"])
    module, kernel = runtime.register(job["entry"])
    for texture in job["textures"]:
        runtime.bind_texture(module, texture)
    Path(RESULT_FILE).write_bytes(runtime.launch(kernel, bytes.fromhex(job["buffer"])))
    # The simulator's thread never ends, and crashes if destructors run under it.
    os._exit(0)


if __name__ == "__main__":
    main()

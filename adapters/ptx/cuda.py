"""Run PTX cases on an NVIDIA GPU, through the CUDA driver's own compiler."""

from __future__ import annotations

import argparse
import ctypes
import re
import sys
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

import protocol

from . import kernel

LIBRARY = "libcuda.so.1"
LOG_BYTES = 8192
HOW_TO_INSTALL = (
    "The driver `cuda` needs an NVIDIA GPU and its driver: apt install nvidia-driver "
    "on Debian, or see nvidia.com/drivers. A container also needs --gpus all. "
    "The CUDA toolkit is not needed."
)

JIT_ERROR_LOG_BUFFER = 5
JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
ERROR_INVALID_PTX = 218

_HANDLE = POINTER(c_void_p)
PROTOTYPES: dict[str, Sequence[type]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE, c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuModuleLoadDataEx": [_HANDLE, c_char_p, c_uint, POINTER(c_int), _HANDLE],
    "cuModuleGetFunction": [_HANDLE, c_void_p, c_char_p],
    "cuModuleUnload": [c_void_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, _HANDLE, _HANDLE],
}


class DriverError(Exception):
    """A call failed. After a kernel's fault, every later call of the process does."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Rejected(Exception):
    """The driver's compiler refused the PTX. The GPU is still usable."""


class Gpu:
    """One device, and the PTX version and target that modules declare."""

    def __init__(
        self, library: ctypes.CDLL, ordinal: int, version: str, target: str
    ) -> None:
        self.library, self.version, self.target = library, version, target
        for name, arguments in PROTOTYPES.items():
            getattr(library, name).argtypes = arguments
        device, context = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(device), ordinal)
        self._call("cuDevicePrimaryCtxRetain", byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def launch(self, cases: Sequence[kernel.Case]) -> bytes:
        """Run the cases as one kernel and return their blocks."""
        module = self._compile(kernel.module(cases, self.version, self.target))
        blocks = b"".join(case.block for case in cases)
        buffer = ctypes.create_string_buffer(blocks, len(blocks))
        entry, address = c_void_p(), c_uint64()
        parameters = (c_void_p * 1)(ctypes.addressof(address))
        grid = block = (1, 1, 1)
        self._call("cuModuleGetFunction", byref(entry), module, kernel.ENTRY.encode())
        self._call("cuMemAlloc_v2", byref(address), len(blocks))
        self._call("cuMemcpyHtoD_v2", address, buffer, len(blocks))
        self._call("cuLaunchKernel", entry, *grid, *block, 0, None, parameters, None)
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyDtoH_v2", buffer, address, len(blocks))
        self._call("cuMemFree_v2", address)
        self._call("cuModuleUnload", module)
        return buffer.raw

    def _compile(self, ptx: str) -> c_void_p:
        module, log = c_void_p(), ctypes.create_string_buffer(LOG_BYTES)
        keys = (c_int * 2)(JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), LOG_BYTES)
        try:
            self._call(
                "cuModuleLoadDataEx", byref(module), ptx.encode(), 2, keys, values
            )
        except DriverError as error:
            if error.code != ERROR_INVALID_PTX:
                raise
            said = _first_error(log.value.decode(errors="replace"))
            raise Rejected(said or str(error)) from error
        return module

    def _call(self, name: str, *arguments: object) -> None:
        if code := getattr(self.library, name)(*arguments):
            text = c_char_p()
            self.library.cuGetErrorName(code, byref(text))
            raise DriverError(
                f"{name}: {(text.value or b'error').decode()} ({code})", code
            )


def _first_error(log: str) -> str:
    """The compiler's first error, less what depends on the case's place in a batch."""
    error = re.search(r"(?:error|fatal)\s*: (.*)", log)
    return re.sub(r"\bopw\d+_", "", error[1] if error else log).strip()


def open_gpu(ordinal: int, version: str, target: str) -> Gpu:
    """End the adapter as unavailable unless the GPU can launch a kernel."""
    output = protocol.Output("d", "u32", 4)
    request = protocol.Request(0, "ptx", "mov.u32 d, 1", None, (), (output,))
    try:
        gpu = Gpu(ctypes.CDLL(LIBRARY), ordinal, version, target)
    except (OSError, AttributeError, DriverError) as error:
        protocol.exit_unavailable(f"{error}\n{HOW_TO_INSTALL}")
    try:
        gpu.launch([kernel.translate(request, 0)])
    except (DriverError, Rejected) as error:
        protocol.exit_unavailable(
            f"{error}\nThe GPU cannot run PTX {version} for {target}. "
            "Update its driver, or pass another --ptx-version or --target."
        )
    return gpu


def run(gpu: Gpu, cases: Sequence[kernel.Case]) -> None:
    """Answer every case, halving a batch that does not compile."""
    while cases:
        batch = cases[: kernel.CASES_PER_LAUNCH]
        answered = len(batch)
        try:
            answered = kernel.answer(batch, gpu.launch(batch))
        except Rejected as error:
            if len(batch) == 1:
                protocol.reply_error(batch[0].request.id, str(error))
            else:
                run(gpu, batch[: len(batch) // 2])
                run(gpu, batch[len(batch) // 2 :])
        cases = cases[answered:]


def main() -> None:
    """Answer the requests on stdin."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=int, default=0, help="the GPU's number")
    parser.add_argument(
        "--ptx-version", default=kernel.PTX_VERSION, help="for .version"
    )
    parser.add_argument("--target", default=kernel.TARGET, help="for .target")
    options = parser.parse_args()
    gpu = open_gpu(options.device, options.ptx_version, options.target)

    cases = kernel.translate_all(protocol.read_requests())
    for case in cases:
        if case.textures:
            protocol.reply_unsupported(
                case.request.id, "textures are not bound on a GPU"
            )
    try:
        run(gpu, [case for case in cases if not case.textures])
    except DriverError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

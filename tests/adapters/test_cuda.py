"""The CUDA adapter, against a stand-in for the driver. No test uses a GPU."""

import ctypes
import io
import json
import sys
from types import SimpleNamespace

import pytest

from ptx import cuda

# Wider than 32 bits, so that a truncated handle or address is noticed.
MODULE, ENTRY, ADDRESS = 0x7F01_0000_0000, 0x7F02_0000_0000, 0x7F03_0000_0000
ERROR_NAME = ctypes.create_string_buffer(b"CUDA_ERROR_STAND_IN")
ERROR_LOG = (
    b"ptxas application ptx input, line 12; error   : Unknown symbol 'opw1_d'\n"
    b"ptxas fatal   : Ptx assembly aborted due to errors\0"
)


class Driver:
    """Reached through C function pointers. Its kernels add 1 to every byte."""

    def __init__(self):
        self.failures = {}
        self.modules = []
        self.launches = []
        self.ordinal = None
        self.memory = b""
        self.held = 0

    def library(self):
        return SimpleNamespace(**{n: self.function(n) for n in cuda.PROTOTYPES})

    def function(self, name):
        def call(*arguments):
            body = getattr(self, name, lambda *_: 0)
            return self.failures.get(name) or body(*arguments) or 0

        return ctypes.CFUNCTYPE(ctypes.c_int, *cuda.PROTOTYPES[name])(call)

    def cuGetErrorName(self, code, text):
        text[0] = ctypes.addressof(ERROR_NAME)

    def cuDeviceGet(self, device, ordinal):
        self.ordinal = ordinal

    def cuModuleLoadDataEx(self, module, ptx, count, keys, values):
        if b"nonsense" in ptx:
            options = dict(zip(keys[:count], values[:count]))
            ctypes.memmove(options[5], ERROR_LOG, min(len(ERROR_LOG), options[6]))
            return 218
        self.modules.append(ptx.decode())
        self.held += 1
        module[0] = MODULE

    def cuModuleGetFunction(self, entry, module, name):
        entry[0] = ENTRY
        found = module == MODULE and f".entry {name.decode()}(" in self.modules[-1]
        return 0 if found else 500

    def cuModuleUnload(self, module):
        self.held -= module == MODULE

    def cuMemAlloc_v2(self, address, size):
        self.held += 1
        address[0] = ADDRESS

    def cuMemFree_v2(self, address):
        self.held -= address == ADDRESS

    def cuMemcpyHtoD_v2(self, address, source, size):
        self.memory = ctypes.string_at(source, size)
        return 0 if address == ADDRESS else 1

    def cuMemcpyDtoH_v2(self, target, address, size):
        ctypes.memmove(target, self.memory, size)
        return 0 if address == ADDRESS else 1

    def cuLaunchKernel(self, *arguments):
        *settings, parameters, _ = arguments
        buffer = ctypes.c_uint64.from_address(parameters[0]).value
        self.launches.append((*settings, buffer))
        self.memory = bytes(byte + 1 for byte in self.memory)

    def cuCtxSynchronize(self):
        return 719 if "trap" in self.modules[-1] else 0


@pytest.fixture
def driver(monkeypatch):
    driver = Driver()
    monkeypatch.setattr(ctypes, "CDLL", lambda _: driver.library())
    return driver


@pytest.fixture
def ask(monkeypatch, capsys):
    def ask(*requests, options=()):
        lines = [json.dumps({"id": n, **r}) for n, r in enumerate(requests)]
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
        monkeypatch.setattr(sys, "argv", ["cuda.py", *options])
        cuda.main()
        replies = map(json.loads, capsys.readouterr().out.splitlines())
        by_id = sorted(replies, key=lambda reply: reply["id"])
        assert [reply.pop("id") for reply in by_id] == list(range(len(requests)))
        return by_id

    return ask


def case(asm, value="00"):
    return {
        "asm": asm,
        "inputs": [{"name": "[m]", "type": "u8", "value": value}],
        "outputs": [{"name": "[m]", "type": "u8", "size": 1}],
    }


def test_cases_share_one_launch_of_one_thread(driver, ask):
    replies = ask(case("st.u8 [m], 1", "10"), case("st.u8 [m], 2", "20"))
    assert replies == [{"outputs": {"[m]": "11"}}, {"outputs": {"[m]": "21"}}]
    _probe, launch = driver.launches
    assert launch == (ENTRY, 1, 1, 1, 1, 1, 1, 0, None, ADDRESS)
    assert driver.held == 0


def test_a_case_that_does_not_compile_fails_alone(driver, ask):
    good, passed = case("st.u8 [m], 1"), {"outputs": {"[m]": "01"}}
    replies = ask(good, case("nonsense"), good, good, good)
    assert replies == [passed, {"error": "Unknown symbol 'd'"}, *[passed] * 3]


def test_a_fault_ends_the_adapter_with_no_answer(driver, ask, capsys):
    with pytest.raises(SystemExit, match="cuCtxSynchronize: CUDA_ERROR_STAND_IN"):
        ask(case("st.u8 [m], 1"), case("trap"))
    assert capsys.readouterr().out == ""


def test_textures_and_other_variants_are_unsupported(driver, ask):
    texture = {
        "asm": "tex.1d.v4.u32.s32 d, [t, {0}]",
        "inputs": [{"name": "[t]", "type": "u32x4", "value": "00" * 16}],
        "outputs": [{"name": "d", "type": "u32x4", "size": 16}],
    }
    replies = ask(texture, {"asm": "nop", "variant": "x86_64"})
    assert [list(reply) for reply in replies] == [["unsupported"]] * 2


def test_options_choose_the_device_and_the_module_header(driver, ask):
    ask(options=["--device=2", "--ptx-version=7.8", "--target=sm_90"])
    assert driver.ordinal == 2
    assert driver.modules[0].startswith(".version 7.8\n.target sm_90\n")


@pytest.mark.parametrize(
    ("call", "code", "advice"),
    [("cuInit", 100, "apt install"), ("cuModuleLoadDataEx", 209, "--target")],
)
def test_no_usable_gpu_is_unavailable(driver, ask, capsys, call, code, advice):
    driver.failures[call] = code
    with pytest.raises(SystemExit, match="^69$"):
        ask(case("ret"))
    assert advice in capsys.readouterr().err


def test_no_driver_is_unavailable(ask, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "LIBRARY", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(SystemExit, match="^69$"):
        ask()
    assert "apt install" in capsys.readouterr().err

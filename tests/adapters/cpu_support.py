"""Drive the CPU adapters through the line protocol, on the real simulators.

Needs an x86-64 Linux host that runs 32-bit programs too, qemu-user and llvm-mc.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ADAPTERS = Path(__file__).resolve().parents[2] / "adapters"
RELEASES = ["1.0.3", "2.0.1.post1", "2.1.4"]
DEVICES = {
    "x86_64": ["native", "qemu", *RELEASES],
    "aarch64": ["qemu", *RELEASES],
    "riscv64": ["qemu", *RELEASES[1:]],
    "i386": ["native", "qemu", *RELEASES],
    "arm": ["qemu", *RELEASES],
    "thumb": ["qemu", *RELEASES],
    "riscv32": ["qemu", *RELEASES[1:]],
}
WINDOW = 0x10000000
ONES = 2**64 - 1

every_target = pytest.mark.parametrize(
    ("variant", "device"), [(v, d) for v, devices in DEVICES.items() for d in devices]
)


class Adapters:
    def __init__(self, unicorns):
        self.unicorns = unicorns

    def start(self, device, text, python_options=(), **environment):
        command = [ADAPTERS, "cpu.qemu"]
        if device == "native":
            command.append("--native")
        elif device != "qemu":
            command = [ADAPTERS, "cpu.unicorn"]
            environment.setdefault("PYTHONPATH", str(self.unicorn(device)))
        return subprocess.run(
            [sys.executable, *python_options, *command],
            input=text,
            text=True,
            capture_output=True,
            env={**os.environ, **environment},
            timeout=120,
            check=False,
        )

    def unicorn(self, release):
        folder = self.unicorns / f"unicorn-{release}"
        if not folder.is_dir():
            pip = [sys.executable, "-m", "pip", "install", "--target", folder]
            subprocess.run([*pip, f"unicorn=={release}", "setuptools<81"], check=True)
        return folder

    def run(self, device, *requests, **environment):
        """The reply to each request, with outputs as integers."""
        done = self.start(device, lines(*requests), **environment)
        assert done.returncode == 0, done.stderr
        replies = sorted(map(json.loads, done.stdout.splitlines()), key=by_id)
        assert [reply.pop("id") for reply in replies] == list(range(len(requests)))
        return [
            {name: number(value) for name, value in reply["outputs"].items()}
            if "outputs" in reply
            else reply
            for reply in replies
        ]


def by_id(reply):
    return reply["id"]


def number(text):
    return int.from_bytes(bytes.fromhex(text), "little")


def lines(*requests):
    return "".join(json.dumps({"id": n, **r}) + "\n" for n, r in enumerate(requests))


def request(variant, asm, inputs=(), outputs=(), code=None):
    """Inputs are bytes or u64 values. Outputs are u64 names or (name, size) pairs."""

    def given(name, value):
        if isinstance(value, bytes):
            return {"name": name, "type": f"u8x{len(value)}", "value": value.hex()}
        raw = (value & ONES).to_bytes(8, "little")
        return {"name": name, "type": "u64", "value": raw.hex()}

    def wanted(item):
        if isinstance(item, str):
            return {"name": item, "type": "u64", "size": 8}
        return {"name": item[0], "type": f"u8x{item[1]}", "size": item[1]}

    return {
        "variant": variant,
        "asm": asm,
        "bytes": code,
        "inputs": [given(*item) for item in dict(inputs).items()],
        "outputs": [wanted(item) for item in outputs],
    }

"""Drive the CPU adapters through the line protocol, on the real simulators.

Needs an x86-64 Linux host, qemu-user and llvm-mc. The unicorn releases are taken
from $OPWATCH_UNICORNS/unicorn-VERSION, or installed by pip into pytest's cache.
"""

import json
import os
import shutil
import struct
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
}
WINDOW = 0x10000000
ONES = 2**64 - 1

every_target = pytest.mark.parametrize(
    ("variant", "device"), [(v, d) for v, devices in DEVICES.items() for d in devices]
)

ADD = {
    "x86_64": ("add rax, rbx", "4801d8", "rax", "rbx"),
    "aarch64": ("add x0, x0, x1", "0000018b", "x0", "x1"),
    "riscv64": ("add a0, a0, a1", "3305b500", "a0", "x11"),
}
REGISTERS = {
    "x86_64": [
        *((f"r{n}", 8) for n in ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp"]),
        *((f"r{n}", 8) for n in range(8, 16)),
        *((f"xmm{n}", 16) for n in range(16)),
        *((f"mm{n}", 8) for n in range(8)),
    ],
    "aarch64": [
        *((f"x{n}", 8) for n in range(31)),
        ("sp", 8),
        *((f"v{n}", 16) for n in range(32)),
    ],
    "riscv64": [
        *((f"x{n}", 8) for n in range(1, 32)),
        *((f"f{n}", 8) for n in range(1, 32)),
    ],
}
# Each control register's initial value, and another that it can hold.
CONTROL = {
    "x86_64": {"rflags": (0x202, 0xED7), "mxcsr": (0x1F80, 0x7F80)},
    "aarch64": {"nzcv": (0, 0xF << 28), "fpcr": (0, 3 << 22), "fpsr": (0, 0x1F)},
    "riscv64": {"fcsr": (0, 0x7F)},
}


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


@pytest.fixture(scope="session")
def adapters(pytestconfig):
    folder = os.environ.get("OPWATCH_UNICORNS") or pytestconfig.cache.mkdir("unicorn")
    return Adapters(Path(folder))


def by_id(reply):
    return reply["id"]


def number(text):
    return int.from_bytes(bytes.fromhex(text), "little")


def lines(*requests):
    return "".join(json.dumps({"id": n, **r}) + "\n" for n, r in enumerate(requests))


def request(variant, asm, inputs=(), outputs=(), code=None):
    """Inputs are bytes or u64 values. Outputs are names or (name, size) pairs."""
    raw = {
        name: value if isinstance(value, bytes) else value.to_bytes(8, "little")
        for name, value in dict(inputs).items()
    }
    sized = [(item, 8) if isinstance(item, str) else item for item in outputs]
    return {
        "variant": variant,
        "asm": asm,
        "bytes": code,
        "inputs": [
            {"name": name, "type": f"u8x{len(value)}", "value": value.hex()}
            for name, value in raw.items()
        ],
        "outputs": [
            {"name": name, "type": f"u8x{size}", "size": size} for name, size in sized
        ],
    }


def addition(variant, as_bytes=False):
    """A request, and its right answer."""
    asm, code, first, second = ADD[variant]
    inputs = {first: 1, second: 2}
    case = request(variant, asm, inputs, [first], code if as_bytes else None)
    return case, {first: 3}


@every_target
def test_text_and_bytes_agree_and_bytes_win(adapters, variant, device):
    text, answer = addition(variant)
    code, _ = addition(variant, as_bytes=True)
    cases = [text, {**code, "asm": None}, {**code, "asm": "nop"}]
    assert adapters.run(device, *cases) == [answer] * 3


@every_target
def test_state_arrives_and_does_not_leak(adapters, variant, device):
    places = [*REGISTERS[variant], ("[0x10000000]", 8), ("[0x1000fff8]", 8)]
    dirty = {
        name: bytes(range(n + 1, n + 1 + size)) for n, (name, size) in enumerate(places)
    }
    clean = dict.fromkeys(dirty, 0)
    for name, (initial, other) in CONTROL[variant].items():
        places.append((name, 4))
        clean[name], dirty[name] = initial, other.to_bytes(4, "little")
    first, second = adapters.run(
        device,
        request(variant, "nop", dirty, places),
        request(variant, "nop", {}, places),
    )
    assert first == {name: number(value.hex()) for name, value in dirty.items()}
    assert second == clean


@every_target
def test_memory_is_loaded_stored_and_cleared(adapters, variant, device):
    asm, base = {
        "x86_64": ("mov rax, [rbx]; mov [rbx + 16], rax", "rbx"),
        "aarch64": ("ldr x0, [x1]; str x0, [x1, #16]", "x1"),
        "riscv64": ("ld a0, 0(a1); sd a0, 16(a1)", "a1"),
    }[variant]
    inputs = {base: WINDOW + 0xFF0, "[0x10000ff0]": ONES - 1}
    assert adapters.run(
        device,
        request(variant, asm, inputs, ["[0x10001000]", ("[0x10000ff0]", 1)]),
        request(variant, "nop", {}, ["[0x10001000]"]),
    ) == [{"[0x10001000]": ONES - 1, "[0x10000ff0]": 0xFE}, {"[0x10001000]": 0}]


@every_target
def test_every_case_starts_at_the_same_address(adapters, variant, device):
    asm, name = {
        "x86_64": ("lea rax, [rip - 7]", "rax"),
        "aarch64": ("adr x0, #0", "x0"),
        "riscv64": ("auipc a0, 0", "a0"),
    }[variant]
    case = request(variant, asm, {}, [name])
    assert adapters.run(device, case, case) == [{name: 0x20000000}] * 2


@every_target
def test_a_fault_fails_alone(adapters, variant, device):
    fatal = {
        "x86_64": ["ud2", "mov rax, [rbx]", "div rbx", "hlt", "int3"],
        "aarch64": ["udf #0", "ldr x0, [x1]", "brk #0"],
        "riscv64": ["unimp", "ld a0, 0(a1)", "ebreak"],
    }[variant]
    good, answer = addition(variant)
    cases = [case for asm in fatal for case in (request(variant, asm), good)]
    replies = adapters.run(device, *cases)
    assert [list(reply) for reply in replies[::2]] == [["error"]] * len(fatal)
    assert not any("llvm-mc" in reply["error"] for reply in replies[::2])
    assert not any("still running" in reply["error"] for reply in replies[::2])
    assert replies[1::2] == [answer] * len(fatal)


# Each of these takes a second. The generated program sets its timer in each variant's
# own code, and the unicorn adapter sets one timer for all variants.
@pytest.mark.parametrize(
    ("variant", "device"),
    [
        ("x86_64", "native"),
        *((variant, "qemu") for variant in DEVICES),
        *zip(DEVICES, RELEASES),
    ],
)
def test_an_endless_loop_fails_alone(adapters, variant, device):
    asm = {"x86_64": "x: jmp x", "aarch64": "b .", "riscv64": "j ."}[variant]
    good, answer = addition(variant)
    stopped, after = adapters.run(device, request(variant, asm), good)
    assert "still running" in stopped["error"]
    assert after == answer


@pytest.mark.parametrize("device", ["native", "qemu"])
def test_unnamed_x86_state_does_not_leak(adapters, device):
    replies = adapters.run(
        device,
        request("x86_64", "vpcmpeqb ymm3, ymm3, ymm3; fld1", {}, [("ymm3", 32)]),
        request("x86_64", "fnstsw ax", {}, ["rax", ("ymm3", 32)]),
        request("x86_64", "nop", {"ymm3": b"\xff" * 17}, [("ymm3", 32)]),
    )
    assert replies == [
        {"ymm3": 2**256 - 1},
        {"rax": 0, "ymm3": 0},
        {"ymm3": 2**136 - 1},
    ]


def test_riscv_vectors_run_and_do_not_leak(adapters):
    asm = "vsetivli zero, 2, e64, m1, tu, mu; vadd.vv v31, v1, v1"
    assert adapters.run(
        "qemu",
        request("riscv64", asm, {"v1": struct.pack("<2Q", 1, 2)}, [("v31", 16)]),
        request("riscv64", "csrr a0, vl", {}, ["a0", ("v31", 16)]),
    ) == [{"v31": 4 << 64 | 2}, {"a0": 0, "v31": 0}]


def test_a_case_that_exits_fails_alone(adapters):
    good, answer = addition("x86_64")
    stop = request("x86_64", "syscall", {"rax": 60, "rdi": 3})
    assert adapters.run("qemu", stop, good) == [
        {"error": "the simulator exited with status 3"},
        answer,
    ]


def test_short_values_and_partial_registers(adapters):
    inputs = {"rax": b"\x01", "ah": b"\x02", "xmm1": b"\xff"}
    case = request("x86_64", "nop", inputs, ["rax", ("ax", 1), ("xmm1", 16)])
    assert adapters.run("qemu", case) == [{"rax": 0x201, "ax": 1, "xmm1": 0xFF}]


def test_bad_requests_fail_alone(adapters):
    good, answer = addition("x86_64")
    bad = {
        "unknown x86_64 register": request("x86_64", "nop", {"x0": 1}),
        "holds 4 bytes": request("x86_64", "nop", {"eax": 1}),
        "outside the data window": request("x86_64", "nop", {}, ["[0x1000fff9]"]),
        "neither asm nor bytes": request("x86_64", None),
        "malformed": request("x86_64", None, code="4g"),
        "multiple of 4": request("aarch64", None, code="00"),
        "longer than": request("x86_64", None, code="90" * 0x10000),
        "invalid instruction mnemonic": request("x86_64", "frobnicate rax"),
        "unknown name": request("x86_64", "mov rax, rbz"),
        "llvm-mc": request("x86_64", "jmp 7f"),
    }
    *replies, last = adapters.run("qemu", *bad.values(), good)
    for index, reason in enumerate(bad):
        assert reason in replies[index]["error"]
    assert last == answer


def test_assembler_state_does_not_leak(adapters):
    sources = [
        ".att_syntax; movl $1, %eax",
        "jmp done; ud2; done: mov al, 2",
        "jmp done; ud2; done: mov al, 3",
        "jmp 2f\nud2\n2: mov al, 4",
    ]
    cases = [request("x86_64", asm, {}, ["rax"]) for asm in sources]
    assert adapters.run("qemu", *cases) == [{"rax": n} for n in (1, 2, 3, 4)]


def test_riscv_text_is_compressed_only_on_request(adapters):
    cases = [
        request("riscv64", f"{first}; auipc a0, 0", {}, [("a0", 1)])
        for first in ("c.nop", "nop")
    ]
    assert adapters.run("qemu", *cases) == [{"a0": 2}, {"a0": 4}]


def test_a_large_batch_of_mixed_variants(adapters):
    cases, answers = zip(*[addition(variant) for variant in DEVICES] * 2100)
    assert adapters.run("qemu", *cases) == list(answers)


@pytest.mark.parametrize(
    ("device", "case"),
    [
        ("qemu", request("mips", "nop")),
        ("2.1.4", request("mips", "nop")),
        ("native", request("aarch64", "nop")),
        ("1.0.3", request("riscv64", "nop")),
        ("2.1.4", request("x86_64", "nop", {}, ["ymm0"])),
        ("2.1.4", request("riscv64", "nop", {"v1": 1})),
    ],
)
def test_missing_features_are_unsupported(adapters, device, case):
    assert list(adapters.run(device, case)[0]) == ["unsupported"]


@pytest.mark.parametrize(
    ("device", "answers"),
    [
        ("native", [ONES, 8, 0x50]),
        ("1.0.3", [ONES, 4, 0]),
        ("2.0.1.post1", [0xFFFFFFFF, 8, 0]),
        ("2.1.4", [0xFFFFFFFF, 8, 0x50]),
    ],
)
def test_known_unicorn_faults_show(adapters, device, answers):
    assert adapters.run(
        device,
        request("x86_64", "cmpxchg ebx, ecx", {"rax": ONES, "rbx": ONES}, ["rax"]),
        request("x86_64", "blsr rax, rbx", {"rbx": 12}, ["rax"]),
        request("x86_64", "pdep rax, rbx, rcx", {"rbx": 5, "rcx": 0xF0}, ["rax"]),
    ) == [{"rax": answer} for answer in answers]


@pytest.mark.parametrize("device", DEVICES["x86_64"])
def test_empty_input_succeeds(adapters, device):
    done = adapters.start(device, "")
    assert (done.returncode, done.stdout) == (0, "")


def test_a_line_without_an_id_is_refused(adapters):
    done = adapters.start("qemu", "[]\n")
    assert done.returncode == 65
    assert "line 1" in done.stderr


def test_missing_simulators_say_how_to_install(adapters):
    qemu = adapters.start("qemu", "", PATH="/nonexistent")
    assert qemu.returncode == 69
    assert "apt install qemu-user" in qemu.stderr
    unicorn = adapters.start("2.1.4", "", ["-S"], PYTHONPATH="")
    assert unicorn.returncode == 69
    assert "pip install unicorn" in unicorn.stderr


def test_a_broken_qemu_is_not_blamed_on_a_case(adapters, tmp_path):
    (tmp_path / "qemu-x86_64").symlink_to(shutil.which("false"))
    code, _ = addition("x86_64", as_bytes=True)
    done = adapters.start("qemu", lines(code), PATH=str(tmp_path))
    assert (done.returncode, done.stdout) == (69, "")
    assert "Cannot run a x86_64 program" in done.stderr


def test_only_text_needs_an_assembler(adapters, tmp_path):
    text, answer = addition("x86_64")
    code, _ = addition("x86_64", as_bytes=True)
    assert adapters.run("native", code, PATH=str(tmp_path)) == [answer]

    done = adapters.start("native", lines(text), PATH=str(tmp_path))
    assert done.returncode == 69
    assert "apt install llvm" in done.stderr

    (tmp_path / "llvm-mc-99").symlink_to(shutil.which("llvm-mc"))
    assert adapters.run("native", text, PATH=str(tmp_path)) == [answer]

"""The CPU adapters run each case alone, from a fresh state, on every variant."""

import shutil
import struct

import pytest
from cpu_support import (
    DEVICES,
    ONES,
    RELEASES,
    WINDOW,
    every_target,
    lines,
    number,
    request,
)

ADD = {
    "x86_64": ("add rax, rbx", "4801d8", "rax", "rbx"),
    "aarch64": ("add x0, x0, x1", "0000018b", "x0", "x1"),
    "riscv64": ("add a0, a0, a1", "3305b500", "a0", "x11"),
    "i386": ("add eax, ebx", "01d8", "eax", "ebx"),
    "arm": ("add r0, r0, r1", "010080e0", "r0", "r1"),
    "thumb": ("adds r0, r0, r1", "4018", "r0", "r1"),
    "riscv32": ("add a0, a0, a1", "3305b500", "a0", "x11"),
}
ARM_REGISTERS = [*((f"r{n}", 4) for n in range(15)), *((f"d{n}", 8) for n in range(32))]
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
    "i386": [
        *((f"e{n}", 4) for n in ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp"]),
        *((f"xmm{n}", 16) for n in range(8)),
        *((f"mm{n}", 8) for n in range(8)),
    ],
    "arm": ARM_REGISTERS,
    "thumb": ARM_REGISTERS,
    "riscv32": [
        *((f"x{n}", 4) for n in range(1, 32)),
        *((f"f{n}", 8) for n in range(1, 32)),
    ],
}
# Each control register's initial value, and another that it can hold.
CONTROL = {
    "x86_64": {"rflags": (0x202, 0xED7), "mxcsr": (0x1F80, 0x7F80)},
    "aarch64": {"nzcv": (0, 0xF << 28), "fpcr": (0, 3 << 22), "fpsr": (0, 0x1F)},
    "riscv64": {"fcsr": (0, 0x7F)},
    "i386": {"eflags": (0x202, 0xED7), "mxcsr": (0x1F80, 0x7F80)},
    "arm": {"cpsr": (0x10, 0xF80F0010), "fpscr": (0, 0xF8C0001F)},
    "thumb": {"cpsr": (0x10, 0xF80F0010), "fpscr": (0, 0xF8C0001F)},
    "riscv32": {"fcsr": (0, 0x7F)},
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
        "i386": ("movq xmm0, [ebx]; movq [ebx + 16], xmm0", "ebx"),
        "arm": ("ldrd r2, r3, [r1]; strd r2, r3, [r1, #16]", "r1"),
        "thumb": ("ldrd r2, r3, [r1]; strd r2, r3, [r1, #16]", "r1"),
        "riscv32": ("fld fa0, 0(a1); fsd fa0, 16(a1)", "a1"),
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
        "i386": ("mov esp, 0x10000010; call 1f; 1: pop eax; sub eax, 10", "eax"),
        "arm": ("sub r0, pc, #8", "r0"),
        "thumb": ("mov r0, pc; subs r0, #4", "r0"),
        "riscv32": ("auipc a0, 0", "a0"),
    }[variant]
    case = request(variant, asm, {}, [name])
    assert adapters.run(device, case, case) == [{name: 0x20000000}] * 2


@every_target
def test_a_fault_fails_alone(adapters, variant, device):
    fatal = {
        "x86_64": ["ud2", "mov rax, [rbx]", "div rbx", "hlt", "int3"],
        "aarch64": ["udf #0", "ldr x0, [x1]", "brk #0"],
        "riscv64": ["unimp", "ld a0, 0(a1)", "ebreak"],
        "i386": ["ud2", "mov eax, [ebx]", "div ebx", "hlt", "int3"],
        "arm": ["udf #0", "ldr r0, [r1]", "bkpt #0"],
        "thumb": ["udf #0", "ldr r0, [r1]", "bkpt #0"],
        "riscv32": ["unimp", "lw a0, 0(a1)", "ebreak"],
    }[variant]
    good, answer = addition(variant)
    cases = [case for asm in fatal for case in (request(variant, asm), good)]
    replies = adapters.run(device, *cases)
    assert [list(reply) for reply in replies[::2]] == [["error"]] * len(fatal)
    assert not any("still running" in reply["error"] for reply in replies[::2])
    assert replies[1::2] == [answer] * len(fatal)


# Each of these takes a second. The generated program sets its timer in each variant's
# own code, which Thumb shares with Arm, and the unicorn adapter sets one timer for
# all variants.
@pytest.mark.parametrize(
    ("variant", "device"),
    [
        ("x86_64", "native"),
        *((variant, "qemu") for variant in DEVICES if variant != "thumb"),
        *zip(DEVICES, RELEASES),
    ],
)
def test_an_endless_loop_fails_alone(adapters, variant, device):
    asm = {
        "x86_64": "x: jmp x",
        "i386": "x: jmp x",
        "aarch64": "b .",
        "arm": "b .",
        "riscv64": "j .",
        "riscv32": "j .",
    }[variant]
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


@pytest.mark.parametrize("variant", ["riscv64", "riscv32"])
def test_riscv_vectors_run_and_do_not_leak(adapters, variant):
    asm = "vsetivli zero, 2, e64, m1, tu, mu; vadd.vv v31, v1, v1"
    assert adapters.run(
        "qemu",
        request(variant, asm, {"v1": struct.pack("<2Q", 1, 2)}, [("v31", 16)]),
        request(variant, "csrr a0, vl", {}, ["a0", ("v31", 16)]),
    ) == [{"v31": 4 << 64 | 2}, {"a0": 0, "v31": 0}]


def test_a_case_that_exits_fails_alone(adapters):
    good, answer = addition("x86_64")
    stop = request("x86_64", "syscall", {"rax": 60, "rdi": 3})
    assert adapters.run("qemu", stop, good) == [
        {"error": "the simulator exited with status 3"},
        answer,
    ]


@pytest.mark.parametrize("device", ["native", "qemu"])
def test_i386_segments_do_not_leak(adapters, device):
    assert adapters.run(
        device,
        request("i386", "mov ds, eax; mov es, eax; inc eax", {}, ["eax"]),
        request(
            "i386", "mov al, [ebx]; stosb", {"ebx": WINDOW, "edi": WINDOW}, ["edi"]
        ),
    ) == [{"eax": 1}, {"edi": WINDOW + 1}]


@pytest.mark.parametrize("device", DEVICES["thumb"])
def test_thumb_code_may_end_anywhere(adapters, device):
    add, it_eq = "0130", "08bf"
    codes = [add, add * 2, add + it_eq]
    cases = [request("thumb", None, {"r0": 1}, ["r0"], code) for code in codes]
    assert adapters.run(device, *cases) == [{"r0": 2}, {"r0": 3}, {"r0": 2}]


def test_a_literal_pool_is_not_executed(adapters):
    cases = [
        request(variant, f"ldr {name}, =0xf7f0def0", {}, [name])
        for variant, name in [("arm", "r0"), ("thumb", "r0"), ("aarch64", "w0")] * 2
    ]
    values = [list(reply.values()) for reply in adapters.run("qemu", *cases)]
    assert values == [[0xF7F0DEF0]] * 6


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
    variants = ["x86_64", "thumb", "riscv64"]
    cases, answers = zip(*[addition(variant) for variant in variants] * 2100)
    assert adapters.run("qemu", *cases) == list(answers)


@pytest.mark.parametrize("device", ["qemu", "2.1.4"])
def test_variants_have_other_names(adapters, device):
    aliases = {
        "x86_64": ["X86_64", "x86-64", "amd64"],
        "i386": ["x86", "i686"],
        "aarch64": ["AArch64", "arm64"],
        "arm": ["ARM", "armv7"],
        "thumb": ["thumbv7"],
        "riscv64": ["rv64"],
        "riscv32": ["RV32"],
    }
    cases, answers = [], []
    for variant, names in aliases.items():
        case, answer = addition(variant, as_bytes=True)
        cases += [{**case, "variant": name} for name in names]
        answers += [answer] * len(names)
    assert adapters.run(device, *cases) == answers


@pytest.mark.parametrize(
    ("device", "case", "reason"),
    [
        ("qemu", request("mips", "nop"), "`mips`; the variants are x86_64, i386, "),
        ("2.1.4", request("mips", "nop"), "`mips`; the variants are x86_64, i386, "),
        ("qemu", request("", "nop"), "has no variant; the variants are"),
        ("native", request("arm64", "nop"), "cannot run variant aarch64"),
        ("1.0.3", request("riscv64", "nop"), "unicorn 1.0.3 has no riscv64"),
        ("2.1.4", request("x86_64", "nop", {}, ["ymm0"]), "`ymm0` needs the AVX"),
        ("2.1.4", request("riscv32", "nop", {"v1": 1}), "`v1` needs the V"),
    ],
)
def test_unsupported_says_why(adapters, device, case, reason):
    assert reason in adapters.run(device, case)[0]["unsupported"]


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
    assert "Cannot run a program for x86_64" in done.stderr


def test_only_text_needs_an_assembler(adapters, tmp_path):
    text, answer = addition("x86_64")
    code, _ = addition("x86_64", as_bytes=True)
    assert adapters.run("native", code, PATH=str(tmp_path)) == [answer]

    done = adapters.start("native", lines(text), PATH=str(tmp_path))
    assert done.returncode == 69
    assert "apt install llvm" in done.stderr

    (tmp_path / "llvm-mc-99").symlink_to(shutil.which("llvm-mc"))
    assert adapters.run("native", text, PATH=str(tmp_path)) == [answer]

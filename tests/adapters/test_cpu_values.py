"""The names and widths that the CPU adapters take, and the mistakes they refuse."""

import json

import pytest
from cpu_support import ONES, WINDOW, every_target, lines, request


def values(text):
    pairs = (item.split("=") for item in text.split())
    return {name: int(value, 0) for name, value in pairs}


# Each row is an instruction, its inputs and its outputs.
X86 = [
    ("stc", "", "cf=1 zf=0 eflags=0x203 rflags=0x203"),
    ("adc eax, ebx", "eax=1 ebx=2 cf=1", "eax=4 cf=0"),
    ("add al, bl", "al=0x7f bl=1", "al=0x80 cf=0 pf=0 af=1 zf=0 sf=1 of=1"),
    ("add eax, 1", "eax=-1", "eax=0 cf=1 pf=1 zf=1"),
    ("nop", "cf=1 pf=1 af=1 zf=1 sf=1 df=1 of=1", "eflags=0xed7"),
    ("nop", "eflags=0x646", "cf=0 pf=1 zf=1 df=1"),
    ("nop", "ah=1 al=2 si=-2 ebx=0xffffffff", "ax=0x102 esi=0xfffe bh=0xff"),
    ("nop", "mxcsr=0x7f80", "mxcsr=0x7f80"),
]
ARM = [
    ("adds r0, r1, r2", "r1=-1 r2=1", "r0=0 n=0 z=1 c=1 v=0 nzcv=0x60000000"),
    ("adc r0, r1, r2", "r1=1 r2=2 cf=1", "r0=4 c=1 apsr=0x20000000"),
    ("nop", "cpsr=0x900001f3", "n=1 z=0 c=0 v=1 cpsr=0x90000010"),
    ("qadd r0, r1, r1", "r1=0x7fffffff", "q=1 apsr=0x8000000 nzcv=0"),
    ("sel r0, r1, r2", "r1=-1 ge=0b0101", "r0=0xff00ff ge=5"),
    ("nop", "sb=1 sl=2 fp=3 ip=4 sp=5 lr=6", "r9=1 r10=2 r11=3 r12=4 r13=5 r14=6"),
    ("vmov r0, r1, d1", "s2=1 s3=2", "r0=1 r1=2 d1=0x200000001"),
    ("vqadd.u8 q15, q0, q0", "d0=0x80", "d30=0xff qc=1 fpscr=0x8000000"),
]
RISCV = [
    ("nop", "ra=1 sp=2 fp=3 t6=4 zero=0", "x1=1 x2=2 s0=3 x31=4 x0=0"),
    ("fmv.d ft0, fa0", "f10=7", "f0=7 ft0=7"),
    ("frrm a0; frflags a1", "frm=3 nv=1 nx=1", "a0=3 a1=0x11 fcsr=0x71"),
    ("fdiv.d fa0, fa1, fa2", "fa1=0x3ff0000000000000", "fflags=8 dz=1 nx=0 frm=0"),
]
NAMED = {
    "x86_64": [*X86, ("nop", "r8d=-1 sil=-1", "r8=0xffffffff rsi=0xff r8b=0xff")],
    "i386": X86,
    "aarch64": [
        ("adds w0, w1, w2", "w1=-1 w2=1", "w0=0 n=0 z=1 c=1 v=0 nzcv=0x60000000"),
        ("adc x0, x1, x2", "x1=1 x2=2 c=1", "x0=4 cf=1"),
        ("nop", "cpsr=0x90001000", "n=1 v=1 pstate=0x90000000"),
        ("nop", "ip0=1 fp=2 lr=3 wsp=4 xzr=0", "x16=1 x29=2 x30=3 sp=4 wzr=0"),
        ("uqadd b0, b1, b1", "s1=0x80", "b0=0xff h0=0xff d0=0xff qc=1"),
    ],
    "arm": ARM,
    "thumb": ARM,
    "riscv64": RISCV,
    "riscv32": [*RISCV, ("srli a0, a1, 1", "a1=-2", "a0=0x7fffffff a1=0xfffffffe")],
}


@every_target
def test_flags_and_registers_go_by_their_usual_names(adapters, variant, device):
    rows = NAMED[variant]
    cases = [request(variant, asm, values(i), values(o)) for asm, i, o in rows]
    assert adapters.run(device, *cases) == [values(o) for _, _, o in rows]


def test_flags_have_the_size_asked_for_and_numbers_at_most_their_own(adapters):
    outputs = ["r0", ("r1", 2), "c", ("z", 1), "nzcv"]
    case = request("arm", "nop", {"r0": -1, "r1": -1, "c": 1}, outputs)
    assert json.loads(adapters.start("qemu", lines(case)).stdout)["outputs"] == {
        "r0": "ffffffff",
        "r1": "ffff",
        "c": "0100000000000000",
        "z": "00",
        "nzcv": "0000002000000000",
    }


def test_short_values_and_partial_registers_in_any_order(adapters):
    inputs = [("rax", b"\x01"), ("ah", b"\x02"), ("xmm1", b"\xff"), ("mxcsr", b"\x01")]
    outputs = ["rax", ("ax", 1), ("xmm1", 16), "mxcsr"]
    cases = [request("x86_64", "nop", i, outputs) for i in (inputs, inputs[::-1])]
    answer = {"rax": 0x201, "ax": 1, "xmm1": 0xFF, "mxcsr": 1}
    assert adapters.run("qemu", *cases) == [answer] * 2


def test_overlapping_inputs_may_agree(adapters):
    inputs = values("rax=0x102 ah=1 rflags=3 cf=1 [0x10000000]=0x100 [0x10000001]=1")
    case = request("x86_64", "nop", inputs, ["rax", "cf", "[0x10000000]"])
    answer = {"rax": 0x102, "cf": 1, "[0x10000000]": 0x100}
    assert adapters.run("qemu", case) == [answer]


def given(variant, text):
    return request(variant, "nop", values(text))


MISTAKES = {
    "unknown x86_64 register or flag `x0`; the names": given("x86_64", "x0=1"),
    "unknown i386 register or flag `rax`": given("i386", "rax=1"),
    "unknown i386 register or flag `sil`": request("i386", "nop", {}, ["sil"]),
    "the names are r0-r14 sb sl fp ip sp lr s0-s31": given("arm", "r16=1"),
    "`pc` cannot be set or read": request("thumb", "nop", {}, ["pc"]),
    "`eax` cannot be 0x100000000; write a value of 32": given("i386", "eax=4294967296"),
    "`al` cannot be 0xffffffffffffff7f": given("x86_64", "al=-129"),
    "`cf` cannot be 0x2; write 0 or 1": given("x86_64", "cf=2"),
    f"`c` cannot be {ONES:#x}": given("arm", "c=-1"),
    "set only the bits 0xf0000000": given("aarch64", "nzcv=6"),
    "`mxcsr` cannot be 0x100000": given("x86_64", "mxcsr=0x100000"),
    "`eflags` cannot be 0x302": given("x86_64", "eflags=0x302"),
    "`frm` cannot be 0x8": given("riscv32", "frm=8"),
    "it is always 0": given("riscv64", "zero=1"),
    "`s0` holds 32 bits, but u8x8 has 64": request("arm", "nop", {"s0": bytes(8)}),
    "`d0` holds 64 bits": request("aarch64", "nop", {}, [("d0", 16)]),
    "`rax` and `eax` overlap and disagree": given("x86_64", "rax=1 eax=2"),
    "`a0` and `x10` overlap": given("riscv32", "a0=1 x10=2"),
    "`c` and `nzcv` overlap": given("thumb", "c=1 nzcv=0"),
    "`[0x10000004]` overlap": given("arm", "[0x10000000]=1 [0x10000004]=1"),
    "outside the data window": request("i386", "nop", {}, [f"[{WINDOW + 0xFFF9}]"]),
    "`[rbx]` is no address": given("x86_64", "[rbx]=1"),
    "neither asm nor bytes": request("x86_64", None),
    "malformed": request("x86_64", None, code="4g"),
    "multiple of 4": request("arm", None, code="0130"),
    "longer than": request("x86_64", None, code="90" * 0x10000),
    "invalid instruction mnemonic": request("x86_64", "frobnicate rax"),
    "for x86_64: unknown name": request("x86_64", "mov rax, rbz"),
    "for i386: unknown name": request("i386", "mov eax, ebz"),
    "for riscv32: instruction requires": request("riscv32", "addw a0, a0, a1"),
    "give the case its bytes": request("x86_64", "jmp 7f"),
    "all float registers": request(
        "riscv32", "nop", {}, ["x31", *(f"f{n}" for n in range(32))]
    ),
}


@pytest.mark.parametrize("device", ["qemu", "2.1.4"])
def test_a_mistake_is_invalid_and_spoils_no_other_case(adapters, device):
    good = request("x86_64", "inc eax", {}, ["eax"])
    *replies, last = adapters.run(device, *MISTAKES.values(), good)
    for message, reply in zip(MISTAKES, replies):
        assert message in reply.get("invalid", ""), reply
    assert last == {"eax": 1}

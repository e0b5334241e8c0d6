"""The parts of the GPGPU-Sim adapter that need no simulator."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from protocol import Input, Output, Request
from ptx import gpgpu_sim, kernel

ADAPTERS = Path(__file__).resolve().parents[2] / "adapters"
CORPUS = ADAPTERS.parent / "examples" / "simulators" / "ptx.tsv"


def size_of(type_name):
    bits, _, count = type_name.lstrip("uibf").partition("x")
    return int(bits) // 8 * int(count or 1)


def operands(text):
    return [item.split("=")[0].split(":") for item in text.split()]


def request(asm, inputs="", outputs="", *, id=0, variant="ptx", code=None):
    """Operands are written name:type. Each input holds the bytes 1, 2, 3..."""
    return Request(
        id,
        variant,
        asm,
        code,
        tuple(
            Input(name, kind, bytes(range(1, size_of(kind) + 1)))
            for name, kind in operands(inputs)
        ),
        tuple(Output(name, kind, size_of(kind)) for name, kind in operands(outputs)),
    )


def case(*arguments, **options):
    return kernel.translate(request(*arguments, **options), 0)


def replies(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def adapter(folder, *arguments):
    return subprocess.run(
        [sys.executable, ADAPTERS, "ptx.gpgpu_sim", *arguments],
        cwd=folder,
        input="",
        text=True,
        capture_output=True,
        check=False,
    )


def touch(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_registers_are_loaded_before_and_stored_after():
    made = case("neg.s32 d, a", "a:i32", "d:i32")
    assert made.code == [
        "ld.global.b32 opw0_a, [opw_block+16]",
        "ld.global.b32 opw0_d, [opw_block+32]",
        "neg.s32 opw0_d, opw0_a",
        "st.global.b32 [opw_block+48], opw0_d",
    ]
    assert made.block[16:20] == b"\1\2\3\4"
    assert made.places == {"d": 48}


def test_opcodes_literals_and_special_registers_keep_their_spelling():
    asm = "abs.f32 abs, 0f3F800000; add.u32 x, %tid.x, 0xff"
    made = case(asm, "", "abs:f32 x:u32")
    assert "abs.f32 opw0_abs, 0f3F800000" in made.code
    assert "add.u32 opw0_x, %tid.x, 0xff" in made.code


def test_a_register_with_two_types_has_the_wider():
    assert case("not.b64 a, a", "a:u32", "a:u64").registers == [".reg .b64 opw0_a"]


def test_predicates_guards_and_labels():
    made = case("@!p bra out; not.pred q, p; out:", "p:u8", "q:u64")
    assert made.registers == [".reg .pred opw0_p", ".reg .pred opw0_q"]
    assert "@!opw0_p bra opw0_out" in made.code
    assert "selp.b64 opw_word, 1, 0, opw0_q" in made.code
    assert "\nopw0_out:\n" in kernel.module([made])


def test_a_vector_is_a_list_of_registers_unless_packed():
    made = case("mov.b64 d, v; mov.b32 h, v.y", "v:u32x2", "d:u64 h:f16x2")
    assert "mov.b64 opw0_d, {opw0_v$0, opw0_v$1}" in made.code
    assert "mov.b32 opw0_h, opw0_v$1" in made.code
    assert ".reg .b32 opw0_h" in made.registers


def test_memory_operands_share_one_aligned_region():
    made = case("st.u8 [m+64], a", "a:u8 [m+8]:u16", "[m]:u64x2")
    start = made.places["[m]"]
    assert start % 16 == 0
    assert made.block[start : start + 12] == bytes(8) + b"\1\2\0\0"
    assert len(made.block) > start + 64
    assert f"add.u64 opw0_m, opw_block, {start}" in made.code


@pytest.mark.parametrize("space", ["shared", "local"])
def test_shared_and_local_memory_is_copied_in_and_out(space):
    made = case(f"st.{space}.u32 [m], 1", "[m]:u32", "[m]:u32")
    at = made.code.index(f"st.{space}.u32 [opw0_m], 1")
    assert f"st.{space}.b64 [opw_{space}+0], opw_word" in made.code[:at]
    assert f"ld.{space}.b64 opw_word, [opw_{space}+0]" in made.code[at:]
    assert f"opw_{space}[{made.scratch_bytes}]" in kernel.module([made])


def test_constant_memory_is_an_initialised_variable():
    (variable,) = case("ld.const.u16 d, [m]", "[m]:u16", "d:u16").variables
    assert variable.startswith(".const .align 16 .b8 opw0_m$data[32] = {1, 2, 0,")


def test_each_input_of_a_texture_is_a_row():
    inputs = "[t+32]:f32x8 [t]:f32x8 c:f32x2"
    made = case("tex.2d.v4.f32.f32 d, [t, c]", inputs, "d:f32x4")
    row = bytes(range(1, 33))
    assert made.textures == [kernel.Texture("opw0_t", 2, "f", 2, 2, row * 2)]
    assert made.variables == [".global .texref opw0_t"]


@pytest.mark.parametrize(
    ("asm", "inputs", "outputs", "message"),
    [
        (None, "", "", "as text"),
        ("mov.u32 d, a", "", "d:u32", "a is neither"),
        ("mov.u32 d, 1", "", "d:u24", "unknown type"),
        ("mov.u32 d, v.z", "v:u32x2", "d:u32", "no element z"),
        ("not.pred p, p", "p:f32", "", "integer type"),
        ("}", "", "", "expected an instruction"),
        ("ret", "%r1:u32", "", "expected a name"),
        ("ld.u32 m, [m]", "[m]:u32", "m:u32", "two different things"),
        ("ld.u8 d, [m+5000]", "[m]:u8", "d:u8", "larger than"),
        ("st.shared.u8 [m], 1; st.local.u8 [m], 1", "[m]:u8", "", "local and shared"),
        ("tex.1d.v4.f32.s32 d, [t, {0}]", "[t]:f32x2", "d:f32x4", "four 32-bit"),
        ("tex.1d.v4.f32.s32 d, [t, {0}]", "[t+16]:f32x4", "d:f32x4", "no gaps"),
    ],
)
def test_bad_cases_are_refused(asm, inputs, outputs, message):
    with pytest.raises(kernel.CaseError, match=message):
        case(asm, inputs, outputs)


def test_a_value_of_the_wrong_size_is_refused():
    bad = Request(0, "ptx", "ret", None, (Input("a", "u32", b"\1"),), ())
    with pytest.raises(kernel.CaseError, match="4 bytes, not 1"):
        kernel.translate(bad, 0)


def test_the_corpus_becomes_one_kernel_without_clashing_names():
    lines = [line for line in CORPUS.read_text().splitlines() if line[0] != "#"]
    rows = [line.split("\t") for line in lines[1:]]
    assert len(rows) >= 300
    cases = [
        kernel.translate(request(asm, inputs, outputs), number)
        for number, (asm, _, inputs, outputs) in enumerate(rows)
    ]
    text = kernel.module(cases)
    declared = re.findall(r"\.reg \S+ (\S+);", text)
    assert len(declared) == len(set(declared)) > len(rows)
    assert text.count(".entry") == 1


def test_cases_that_cannot_run_are_answered_without_a_launch(capsys):
    requests = [
        request("nop", id=1, variant="x86_64"),
        request("ret", id=2, code=b"\0"),
        request("mov.u32 d, 1", "", "d:u32", id=3),
    ]
    assert [made.request.id for made in kernel.translate_all(requests)] == [3]
    assert [(reply.pop("id"), *reply) for reply in replies(capsys)] == [
        (1, "unsupported"),
        (2, "error"),
    ]


class StopsAtExit:
    """Fills each block with its case's id, up to a case that exits."""

    launches = 0

    def launch(self, cases):
        self.launches += 1
        blocks, alive = b"", True
        for made in cases:
            alive = alive and made.request.asm != "exit"
            blocks += bytes([made.request.id if alive else 0]) * len(made.block)
        return blocks


def test_a_case_that_ends_the_thread_fails_alone(capsys):
    texts = ["mov.b16 d, 1", "exit", "mov.b16 d, 3", "mov.b16 d, 4"]
    cases = [case(asm, "", "d:u16", id=n) for n, asm in enumerate(texts, start=1)]
    simulator = StopsAtExit()
    gpgpu_sim.run(simulator, cases)
    assert simulator.launches == 2
    assert replies(capsys) == [
        {"id": 1, "outputs": {"d": "0101"}},
        {"id": 2, "error": "the thread ended in this case"},
        {"id": 3, "outputs": {"d": "0303"}},
        {"id": 4, "outputs": {"d": "0404"}},
    ]


@pytest.mark.parametrize(
    ("ending", "message"),
    [("os.abort()", "died"), ("os._exit(0)", "status 0 and no result")],
)
def test_a_launch_without_a_result_reports_the_last_lines(
    tmp_path, monkeypatch, ending, message
):
    program = f"import os\nprint('banner\\n' * 99 + 'no such opcode')\n{ending}\n"
    monkeypatch.setattr(gpgpu_sim, "HOST_COMMAND", [sys.executable, "-uc", program])
    simulator = gpgpu_sim.Simulator(tmp_path / "lib.so", touch(tmp_path / "a.config"))
    with pytest.raises(gpgpu_sim.SimulatorError, match=message) as raised:
        simulator.launch([case("ret")])
    assert str(raised.value).endswith("banner\nno such opcode")
    assert str(raised.value).count("banner") < 10


def test_a_result_after_a_syntax_error_is_not_believed(tmp_path, monkeypatch):
    program = (
        "print('a.ptx:9 Syntax error:\\n\\n   frob.u32 d;\\n   ^')\n"
        "open('result.bin', 'w').close()\n"
    )
    monkeypatch.setattr(gpgpu_sim, "HOST_COMMAND", [sys.executable, "-uc", program])
    simulator = gpgpu_sim.Simulator(tmp_path / "lib.so", touch(tmp_path / "a.config"))
    with pytest.raises(gpgpu_sim.SimulatorError, match="Syntax error: frob"):
        simulator.launch([case("ret")])


def test_the_default_config_is_a_current_gtx480(tmp_path):
    for name in ["deprecated-cfgs/GTX480", "tested-cfgs/A", "tested-cfgs/SM2_GTX480"]:
        touch(tmp_path / "configs" / name / "gpgpusim.config")
    assert gpgpu_sim.find_config(tmp_path).parent.name == "SM2_GTX480"


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ([], [], "No libcudart.so"),
        ([], ["--lib", "gone.so"], "gone.so is not a file"),
        (["lib/gcc/release/libcudart.so"], [], "No gpgpusim.config"),
        (["lib/libcudart.so", "configs/a/gpgpusim.config"], [], "cannot load"),
    ],
)
def test_a_missing_simulator_says_how_to_point_at_one(
    tmp_path, files, arguments, message
):
    for name in files:
        touch(tmp_path / name)
    result = adapter(tmp_path, *arguments)
    assert (result.returncode, result.stdout) == (69, "")
    assert message in result.stderr
    assert "--lib" in result.stderr

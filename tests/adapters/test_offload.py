"""Runs offload.runner as opwatch does, through the installed `offload-python`."""

import json
import os
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from offload.request import Invalid, Unsupported, parse_request

ADAPTERS = Path(__file__).resolve().parents[2] / "adapters"
RUNNER = (ADAPTERS, "offload.runner")
INSTALLER = ADAPTERS / "offload/install.sh"
PREFIX = Path(
    os.environ.get("OPWATCH_OFFLOAD") or Path.home() / ".local/share/opwatch/offload"
)
PYTHON = PREFIX / "bin/offload-python"
OUT = "RWStructuredBuffer<uint> Out : register(u0);"


@pytest.fixture(autouse=True)
def installed():
    assert PYTHON.exists(), f"no {PYTHON}: run `opwatch install offload`"


def call(*command, stdin="", **env):
    return subprocess.run(
        command,
        input=stdin,
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def answer(text):
    done = call(PYTHON, *RUNNER, stdin=text)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def pack(code, *values):
    return struct.pack(f"<{len(values)}{code}", *values).hex()


def bound(name, kind, binding, content, format="UInt32", set=0, **keys):
    buffer = {"Name": name, "Format": format, "Bytes": content, **keys}
    resource = {"Name": name, "Kind": kind, "VulkanBinding": {"Binding": str(binding)}}
    return set, buffer, resource


def out(count=1):
    return bound("Out", "RWStructuredBuffer", 0, "00000000" * count)


def request(declarations, body, *resources, flags=(), **keys):
    sets = [{"Resources": []} for _ in range(1 + max(r[0] for r in resources))]
    for number, _, resource in resources:
        sets[number]["Resources"].append(resource)
    return {
        "source": f"{declarations}\n[numthreads(1,1,1)]\n"
        f"void main(uint3 id : SV_DispatchThreadID) {{ {body} }}",
        "flags": ["-T", "cs_6_5", *flags],
        "pipeline": {
            "Shaders": [{"Stage": "Compute", "Entry": "main"}],
            "Buffers": [buffer for _, buffer, _ in resources],
            "DescriptorSets": sets,
            **keys,
        },
    }


def run(*arguments, **keys):
    return answer(json.dumps(request(*arguments, **keys)))


def buffers(*arguments, **keys):
    result = run(*arguments, **keys)
    assert list(result) == ["buffers"], result
    return result["buffers"]


def test_features_describe_the_device():
    # Without these variables, the launcher selects the lavapipe that it came with.
    done = call(PYTHON, *RUNNER, "--features", VK_DRIVER_FILES="", VK_ICD_FILENAMES="")
    assert done.returncode == 0
    found = json.loads(done.stdout)
    features = set(found["features"])
    assert {"Vulkan", "SM_6_0", "SM_6_9"} <= features
    assert not {"DXC", "Clang", "DirectX"} & features
    assert "llvmpipe" in found["device"]
    assert "Mesa" in found["device"]
    assert {"Lavapipe", "Half", "Int16", "Int64", "Double"} <= features
    assert {"Int64GroupSharedAtomics", "VulkanInt64BufferAtomics"} <= features


def test_resources_bind_by_slot_and_not_by_name_or_order():
    assert buffers(
        "StructuredBuffer<uint> A : register(t3);"
        "StructuredBuffer<uint> B : register(t0, space1);"
        "RWStructuredBuffer<uint> Unused : register(u1);"
        "[[vk::binding(7)]] RWStructuredBuffer<uint> C : register(u0);",
        "C[0] = A[0] - B[0];",
        bound("Result", "RWStructuredBuffer", 7, pack("I", 0, 99)),
        bound("Idle", "RWStructuredBuffer", 1, pack("I", 5)),
        bound("B", "StructuredBuffer", 3, pack("I", 10)),
        bound("A", "StructuredBuffer", 0, pack("I", 3), set=1),
    ) == {
        "Result": pack("I", 7, 99),
        "Idle": pack("I", 5),
        "B": pack("I", 10),
        "A": pack("I", 3),
    }


@pytest.mark.parametrize(
    ("hlsl", "code", "value"),
    [
        ("half", "e", 1.5),
        ("int16_t", "h", -300),
        ("double", "d", 1 + 2**-40),
        ("uint64_t", "Q", 2**40 + 1),
    ],
)
def test_narrow_and_wide_types(hlsl, code, value):
    result = buffers(
        f"RWStructuredBuffer<{hlsl}> Out : register(u0);",
        "Out[1] = Out[0] + Out[0];",
        bound("Out", "RWStructuredBuffer", 0, pack(code, value, 0, 7)),
        flags=["-enable-16bit-types"],
    )
    assert result["Out"] == pack(code, value, 2 * value, 7)


def test_half_is_float_without_the_flag():
    assert buffers(OUT, "Out[0] = sizeof(half2);", out())["Out"] == pack("I", 8)


def test_defines_and_ignored_flags():
    flags = ["-DA=4", "-D", "B", "-HV", "202x", "-Gis", "-Fo", "%t.o", "%t/s.hlsl"]
    assert buffers(OUT, "Out[0] = A + B;", out(), flags=flags)["Out"] == pack("I", 5)


@pytest.mark.parametrize(("flags", "element"), [([], 3), (["-Zpr"], 2)])
def test_matrices_are_column_major_by_default(flags, element):
    result = buffers(
        OUT + "StructuredBuffer<float2x2> M : register(t1);",
        "Out[0] = uint(M[0][0][1]);",
        out(),
        bound("M", "StructuredBuffer", 1, pack("f", 1, 2, 3, 4)),
        flags=flags,
    )
    assert result["Out"] == pack("I", element)


def test_dispatch_group_count():
    result = buffers(
        OUT,
        "Out[id.y * 2 + id.x] = 10 * id.y + id.x;",
        out(4),
        DispatchParameters={"DispatchGroupCount": ["2", "2", "1"]},
    )
    assert result["Out"] == pack("I", 0, 1, 10, 11)


def test_typed_and_byte_address_buffers():
    result = buffers(
        "Buffer<float2> A : register(t0); ByteAddressBuffer B : register(t1);"
        "RWBuffer<int> C : register(u2); RWByteAddressBuffer D : register(u3);",
        "C[1] = -int(A[1].y); D.Store(4, B.Load(4));",
        bound("A", "Buffer", 0, pack("f", 1, 2, 3, 4), "Float32", Channels="2"),
        bound("B", "ByteAddressBuffer", 1, pack("I", 5, 6)),
        bound("C", "RWBuffer", 2, pack("i", 9, 9), "Int32"),
        bound("D", "RWByteAddressBuffer", 3, pack("I", 8, 8)),
    )
    assert (result["C"], result["D"]) == (pack("i", 9, -4), pack("I", 8, 6))


def test_64_bit_atomics_on_a_typed_buffer():
    result = buffers(
        "RWBuffer<uint64_t> T : register(u0);",
        "InterlockedAdd(T[1], 1ull << 40);",
        bound("T", "RWBuffer", 0, pack("Q", 1, 2), "UInt64"),
    )
    assert result["T"] == pack("Q", 1, 2**40 + 2)


def test_textures_and_a_sampler():
    size = {"Width": "2", "Height": "1", "Depth": "1"}
    mips = size | {"MipLevels": "2"}
    sent = request(
        "Texture2D<float> A : register(t0); RWTexture2D<float> B : register(u1);"
        "SamplerState S : register(s2);",
        "B[uint2(0, 0)] = A.SampleLevel(S, float2(0.5, 0.5), 0);"
        "B[uint2(1, 0)] += A.Load(int3(0, 0, 1));",
        bound("A", "Texture2D", 0, pack("f", 2, 4, 8), "Float32", OutputProps=mips),
        bound("B", "RWTexture2D", 1, pack("f", 1, 1), "Float32", OutputProps=size),
        Samplers=[{"Name": "S"}],
    )
    sent["pipeline"]["DescriptorSets"][0]["Resources"].append(
        {"Name": "S", "Kind": "Sampler", "VulkanBinding": {"Binding": "2"}}
    )
    assert answer(json.dumps(sent))["buffers"]["B"] == pack("f", 3, 9)


def test_an_array_of_buffers_is_its_elements_end_to_end():
    result = buffers(
        "RWStructuredBuffer<uint> A[2] : register(u0);",
        "A[1][0] = A[0][1];",
        bound("A", "RWStructuredBuffer", 0, pack("I", 1, 2, 3, 4), ArraySize="2"),
    )
    assert result["A"] == pack("I", 1, 2, 2, 4)


def test_constant_buffers_are_packed_as_dxc_packs_them():
    result = buffers(
        OUT + "cbuffer C : register(b1) { uint2 a; uint3 b; uint c[2]; uint d; };",
        "Out[0] = a.y; Out[1] = b.x; Out[2] = c[1]; Out[3] = d;",
        out(4),
        bound("C", "ConstantBuffer", 1, pack("I", *range(16))),
    )
    assert result["Out"] == pack("I", 1, 4, 12, 13)


def test_a_compile_error_gives_its_line_without_the_warnings():
    error = run(OUT, "half h = 0.1f * Out[0]; Out[0] = nope;", out())["error"]
    assert "nope" in error
    assert "source.hlsl:3" in error
    assert "warning" not in error


@pytest.mark.parametrize(
    ("resource", "text"),
    [
        (bound("Out", "RWStructuredBuffer", 1, "00000000"), "nothing for Out"),
        (bound("Out", "RWBuffer", 0, "00000000"), "RWBuffer in the pipeline"),
    ],
)
def test_a_wrong_pipeline_is_an_error(resource, text):
    assert text in run(OUT, "Out[0] = 1;", resource)["error"]


def test_a_request_that_is_refused_gets_an_answer():
    assert answer("")["error"].startswith("bad request")
    assert (
        "-fvk-invert-y" in run(OUT, "", out(), flags=["-fvk-invert-y"])["unsupported"]
    )


# The next three tests call the parser, because the runner opens a device first, and
# that takes most of a second.
@pytest.mark.parametrize("text", [b"[]", b'{"source": ""}'])
def test_a_malformed_request_is_invalid(text):
    with pytest.raises(Invalid, match="^bad request"):
        parse_request(text)


@pytest.mark.parametrize(
    ("binding", "content", "text"),
    [(0, "xyz", "bad request"), (0, "", "Out is empty"), (-1, "00", "out of range")],
)
def test_a_malformed_resource_is_invalid(binding, content, text):
    sent = request(OUT, "", bound("Out", "RWStructuredBuffer", binding, content))
    with pytest.raises(Invalid, match=text):
        parse_request(json.dumps(sent).encode())


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"Shaders": [{"Stage": "Pixel", "Entry": "main"}]}, "Pixel"),
        ({"PushConstants": [{"Stage": "Compute"}]}, "PushConstants"),
    ],
)
def test_a_pipeline_that_the_runner_lacks_is_unsupported(keys, text):
    with pytest.raises(Unsupported, match=text):
        parse_request(json.dumps(request(OUT, "", out(), **keys)).encode())


@pytest.mark.parametrize(
    ("declaration", "text"),
    [
        ("RWBuffer<int> A[] : register(u1);", "unbounded"),
        ("AppendStructuredBuffer<int> A : register(u1);", "counters"),
        ("struct S { int a; }; ConstantBuffer<S> A[2] : register(b1);", "arrays"),
    ],
)
def test_a_declaration_that_the_runner_lacks_is_unsupported(declaration, text):
    assert text in run(OUT + declaration, "Out[0] = 1;", out())["unsupported"]


def test_a_crashed_worker_is_an_error():
    sent = request(
        OUT,
        "for (uint i = 0; i < 60000; i++) InterlockedAdd(Out[0], i);",
        out(),
        DispatchParameters={"DispatchGroupCount": ["65535", "1", "1"]},
    )
    with subprocess.Popen(
        [PYTHON, *RUNNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as runner:
        try:
            runner.stdin.write(json.dumps(sent))
            runner.stdin.close()
            os.kill(worker_with_a_device(runner.pid), signal.SIGKILL)
            assert "crashed" in json.load(runner.stdout)["error"]
            assert runner.wait() == 0
        finally:
            runner.kill()


def worker_with_a_device(pid):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            try:
                log = Path(f"/proc/{child}/fd/1").readlink()
            except FileNotFoundError:
                continue
            if log.is_absolute() and log.with_name("opened").exists():
                return int(child)
        time.sleep(0.01)
    raise AssertionError("no worker opened a device")


@pytest.mark.parametrize("arguments", [[], ["--features"]])
@pytest.mark.parametrize("variable", ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"])
def test_no_device_says_how_to_install(tmp_path, monkeypatch, variable, arguments):
    monkeypatch.delenv("VK_DRIVER_FILES", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "none.json"))
    done = call(PYTHON, *RUNNER, *arguments)
    assert (done.returncode, done.stdout) == (69, "")
    assert "no usable Vulkan device" in done.stderr
    assert "opwatch install offload" in done.stderr


def test_no_slangpy_says_how_to_install():
    done = call(PYTHON, "-S", *RUNNER, "--features")
    assert (done.returncode, done.stdout) == (69, "")
    assert "cannot import slangpy" in done.stderr
    assert "opwatch install offload" in done.stderr


def test_installing_again_only_restores_the_launcher(tmp_path):
    (tmp_path / "env").symlink_to(PREFIX / "env")
    shutil.copy(PREFIX / "installed", tmp_path)
    done = call("sh", INSTALLER, tmp_path)
    assert done.returncode == 0
    assert "already installed" in done.stdout
    assert call(tmp_path / "bin/offload-python", *RUNNER, "--features").returncode == 0


def test_installing_without_a_package_manager_says_so(tmp_path):
    done = call(shutil.which("sh"), INSTALLER, tmp_path / "new", PATH=str(tmp_path))
    assert done.returncode == 1
    assert "micromamba" in done.stderr
    assert not (tmp_path / "new").exists()

"""The adapters in examples/adapters, filled in with toys and run by `opwatch check`."""

import json
import os
import re
import select
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OPWATCH = Path(os.environ.get("OPWATCH", ROOT / "target/debug/opwatch")).resolve()
MARKED = re.compile(r"^(?://|#) FILL IN\n(.*)^(?://|#) END\n", re.M | re.S)

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
COMPILERS = {
    "c": ["cc", "-std=c99", *STRICT],
    "cpp": ["c++", "-std=c++11", *STRICT],
    "rs": ["rustc", "-Dwarnings"],
    "py": None,
}

# The encoder gives the bytes of the variant and then those of the text.
# The decoder takes two bytes, and prints them over two lines.
# The simulator adds [p], port p and its first byte to a, and stores a at [p+1] and
# port p. It copies v to w, counts the bytes of memory in n, and traps with its text
# if that starts with `trap`.
TOYS = {
    "encoder.c": r"""
static int encode_one(const char *text, uint8_t *bytes, size_t size, const char **e) {
    if (!strcmp(text, "bad")) return *e = "no\nsuch", -1;
    return snprintf((char *)bytes, size, "%s%s", getenv("OPWATCH_VARIANT"), text);
}""",
    "encoder.cpp": r"""
static std::vector<uint8_t> encode_one(const std::string &text) {
    if (text == "bad") throw std::runtime_error("no\nsuch");
    std::string all = std::getenv("OPWATCH_VARIANT") + text;
    return {all.begin(), all.end()};
}""",
    "encoder.rs": r"""
fn encode_one(text: &str) -> Result<Vec<u8>, Box<dyn Error>> {
    if text == "bad" { return Err("no\nsuch".into()); }
    Ok((std::env::var("OPWATCH_VARIANT")? + text).into_bytes())
}""",
    "encoder.py": r"""
import os
def encode_one(text):
    print("noise")
    if text == "bad":
        raise ValueError("no\nsuch")
    return (os.environ["OPWATCH_VARIANT"] + text).encode()""",
    "decoder.c": r"""
static int decode_one(const uint8_t *bytes, size_t length, char *text, size_t size) {
    if (bytes[0] == 255 || bytes[length + 63]) return strcpy(text, "no\nsuch"), -1;
    return snprintf(text, size, "op%d\n%d\n", bytes[0], bytes[1]), 2;
}""",
    "decoder.cpp": r"""
static size_t decode_one(const uint8_t *bytes, size_t length, std::string &text) {
    if (bytes[0] == 255 || bytes[length + 63]) throw std::runtime_error("no\nsuch");
    text = "op" + std::to_string(bytes[0]) + "\n" + std::to_string(bytes[1]) + "\n";
    return 2;
}""",
    "decoder.rs": r"""
fn decode_one(bytes: &[u8], length: usize) -> Result<(String, usize), Box<dyn Error>> {
    if bytes[0] == 255 || bytes[length + 63] != 0 { return Err("no\nsuch".into()); }
    Ok((format!("op{}\n{}\n", bytes[0], bytes[1]), 2))
}""",
    "decoder.py": r"""
def decode_one(data, length):
    print("noise")
    if data[0] == 255 or data[length + 63]:
        raise ValueError("no\nsuch")
    return f"op{data[0]}\n{data[1]}\n", 2""",
    "step.c": r"""
static const char *step_one(const char *text, const uint8_t *bytes, size_t length) {
    if (!strncmp(text, "trap", 4)) return text;
    put("n", cell_count);
    uint64_t p = get("p"), a = get("a") + peek(p) + port_in(p) + (length ? *bytes : 0);
    put("a", a), poke(p + 1, (uint8_t)a), port_out(p, a);
    uint8_t v[16];
    get_bytes("v", v, 16), put_bytes("w", v, 16);
    return NULL;
}""",
    "step.cpp": r"""
static void step_one(StepCase &c) {
    if (c.text.find("trap") == 0) throw std::runtime_error(c.text);
    c.put("n", c.memory.size());
    uint64_t p = c.get("p"), a = c.get("a") + c.memory[p] + c.ports_in[p];
    if (!c.bytes.empty()) a += c.bytes[0];
    c.put("a", a), c.memory[p + 1] = uint8_t(a), c.ports_out[p] = a;
    c.outputs["w"] = c.inputs["v"];
}""",
    "step.rs": r"""
fn step_one(c: &mut Case) -> Result<(), Box<dyn Error>> {
    if c.text.starts_with("trap") { return Err(c.text.clone().into()); }
    c.put("n", c.memory.len() as u64);
    let (p, first) = (c.get("p"), *c.bytes.first().unwrap_or(&0));
    let a = c.get("a") + c.peek(p) as u64 + c.port_in(p) + first as u64;
    c.put("a", a);
    c.poke(p + 1, a as u8);
    c.port_out(p, a);
    c.outputs.extend(c.inputs.remove("v").map(|v| ("w".into(), v)));
    Ok(())
}""",
    "step.py": r"""
def step_one(c):
    print("noise")
    if c.text.startswith("trap"):
        raise ValueError(c.text)
    c.put("n", len(c.memory))
    p = c.get("p")
    a = c.get("a") + c.memory[p] + c.ports_in[p] + sum(c.bytes[:1])
    c.put("a", a)
    c.memory[p + 1], c.ports_out[p] = a % 256, a
    c.put("w", c.get("v"))""",
}

WIDE, FAR = "0x112233445566778899aabbccddeeff00", "0xffff00000010"

# For each role: the kind, the columns, and rows that end with their verdict.
TABLES = {
    "encoder": (
        "encode",
        ("asm", "bytes", "error"),
        [
            ("nop", "766e6f70", "", "pass"),
            ("bad", "", "no such", "pass"),
            ("é a", "76c3a92061", "", "pass"),
            ("ret", "00", "", "fail other-bytes"),
            ("bad", "01", "", "fail rejected"),
        ],
    ),
    "decoder": (
        "decode",
        ("asm", "bytes", "error"),
        [
            ("op1 171", "01ab", "", "pass"),
            ("", "ff00", "no such", "pass"),
            ("op3 4 (2 of 3 bytes)", "030405", "", "pass"),
            ("", "06", "took 2 of 1 bytes: op6 0", "pass"),
            ("op7 9", "0708", "", "fail other-text"),
            ("op255 1", "ff01", "", "fail rejected"),
        ],
    ),
    "step": (
        "execute",
        ("asm", "bytes", "inputs", "outputs", "error"),
        [
            ("add", "", "a=1 p=16 [0x10]:u8=2", "a=3 [0x10]:u16=0x302", "", "pass"),
            ("fresh", "", "p=16", "a=0 [0x10]:u16=0 [0x20]:u8=0 n=3", "", "pass"),
            ("", "05", "a=0x100", "a:u16=0x105 [0x1]:u8=5", "", "pass"),
            ("io", "", "a=1 p=9 port[0x09]:u8=7", "port[0x9]:u8=8", "", "pass"),
            ("far", "", f"p={FAR} [{FAR}]=0x70004", f"[{FAR}]=0x70404", "", "pass"),
            ("wide", "", f"v:u128={WIDE}", f"w:u128={WIDE}", "", "pass"),
            ('trap "}]\\ é', "", "a=1", "", 'trap "}]\\ é', "pass"),
            ("wrong", "", "a=1", "a=2", "", "fail wrong-value"),
            ("trap", "", "a=1", "a=1", "", "fail rejected"),
        ],
    ),
}  # fmt: skip

REQUEST = {
    "id": 41,
    "variant": "v8",
    "asm": "name\n\x01",
    "bytes": "03",
    "inputs": [{"name": "a", "type": "u64", "value": "0200000000000000"}],
    "outputs": [
        {"name": "a", "type": "u8", "size": 1},
        {"name": "absent", "type": "u128", "size": 16},
        {"name": "port[0x7]", "type": "u8", "size": 1},
        {"name": "[0x1]", "type": "u16", "size": 2},
    ],
}
INPUTS = {"encoder": "nop", "decoder": "0102", "step": json.dumps(REQUEST)}


def build(name, folder, filled):
    """Build an adapter, and return the words of the command that runs it."""
    text = (ROOT / "examples/adapters" / name).read_text()
    start, end = MARKED.search(text).span(1)
    source = folder / name
    source.write_text(f"{text[:start]}{TOYS[name]}\n{text[end:]}" if filled else text)
    compiler = COMPILERS[source.suffix[1:]]
    if compiler is None:
        return [sys.executable, str(source)]
    # Plain rustc takes the oldest edition, and a crate may have the newest.
    edition = ["--edition=2024"] if source.suffix == ".rs" and not filled else []
    program = folder / name.replace(".", "-")
    subprocess.run([*compiler, *edition, source, "-o", program], check=True)
    return [str(program)]


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Futures of the commands, by the adapter's name and whether it is filled in."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield {
            (name, filled): pool.submit(
                build, name, tmp_path_factory.mktemp("adapter"), filled
            )
            for filled in (True, False)
            for name in TOYS
        }


def check(name, command, folder):
    kind, columns, rows = TABLES[Path(name).stem]
    lines = ["\t".join(row[: len(columns)]) + "\n" for row in [columns, *rows]]
    (folder / "cases.tsv").write_text("".join(lines), encoding="utf-8")
    (folder / "opwatch.toml").write_text(f"""
        [[project]]
        name = "toy"
        repo = "."
        [[project.suite]]
        name = "toy"
        kind = "{kind}"
        format = "table"
        corpus = {{ dir = "cases.tsv" }}
        variant = "v"
        driver = "lines"
        command = {json.dumps(shlex.join(command))}
    """)
    return run([OPWATCH, "check", "--json"], "", folder)


def run(command, given, folder=None):
    return subprocess.run(
        command, input=given, cwd=folder, capture_output=True, text=True, timeout=120
    )


def test_every_adapter_has_a_toy():
    files = [path for path in (ROOT / "examples/adapters").iterdir() if path.is_file()]
    assert {path.name for path in files} == set(TOYS)


@pytest.mark.parametrize("name", TOYS)
def test_a_filled_adapter_gives_each_case_its_verdict(name, commands, tmp_path):
    ran = check(name, commands[name, True].result(), tmp_path)
    assert ran.returncode == 1, ran.stderr
    cases = sorted(map(json.loads, ran.stdout.splitlines()), key=lambda c: c["line"])
    verdicts = [f"{c['status']} {c.get('difference') or ''}".strip() for c in cases]
    assert verdicts == [row[-1] for row in TABLES[Path(name).stem][2]], ran.stdout


@pytest.mark.parametrize("name", TOYS)
def test_an_answer_comes_before_the_input_ends(name, commands):
    with subprocess.Popen(
        commands[name, True].result(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"OPWATCH_VARIANT": "v"},
        bufsize=0,
    ) as tool:
        tool.stdin.write(INPUTS[Path(name).stem].encode() + b"\n")
        assert select.select([tool.stdout], [], [], 60)[0]
        assert b"error" not in tool.stdout.readline()
    assert tool.returncode == 0


@pytest.mark.parametrize("language", COMPILERS)
def test_a_decoder_rejects_what_is_not_hex(language, commands):
    ran = run(commands[f"decoder.{language}", True].result(), "zz00\n010\n0102")
    answers = [line.split()[0] for line in ran.stdout.splitlines()]
    assert answers == ["error:", "error:", "op1"]


@pytest.mark.parametrize("language", COMPILERS)
def test_a_step_takes_keys_in_any_order_and_omits_what_was_not_put(language, commands):
    backwards = json.loads(INPUTS["step"], object_pairs_hook=lambda p: dict(p[::-1]))
    requests = [
        json.dumps(REQUEST),
        json.dumps(backwards),
        json.dumps(REQUEST, sort_keys=True, separators=(",", ":")),
    ]
    ran = run(commands[f"step.{language}", True].result(), "\n".join(requests))
    reply = {"id": 41, "outputs": {"a": "05", "[0x1]": "0500"}}
    assert [json.loads(line) for line in ran.stdout.splitlines()] == [reply] * 3


@pytest.mark.parametrize("name", TOYS)
def test_an_unfilled_adapter_gives_no_answer(name, commands, tmp_path):
    command, message = commands[name, False].result(), f"_one() in {name}"
    assert run(command, "").returncode == 0
    ran = run(command, INPUTS[Path(name).stem] + "\n")
    assert (ran.returncode, ran.stdout) == (69, "")
    assert ran.stderr.startswith("fill in ") and message in ran.stderr

    ran = check(name, command, tmp_path)
    assert ran.returncode != 0 and message in ran.stdout + ran.stderr
    assert all(json.loads(case)["status"] != "pass" for case in ran.stdout.splitlines())

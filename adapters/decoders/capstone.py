"""Decode with the Capstone library that the working directory has built.

The arguments are an architecture, and its modes and options. Each line of stdin
is an address and some bytes, both in hex, and gets one line of stdout: how many bytes
decode, and their text. Constants and layouts change between releases, so they are
read from the checkout's header.
"""

from __future__ import annotations

import ctypes
import re
import sys
from pathlib import Path
from typing import NoReturn

from protocol import exit_unavailable

EXIT_LACKS_VARIANT = 66
HEADER = Path("include/capstone/capstone.h")
OLDER_NAMES = {"aarch64": "arm64", "systemz": "sysz"}


def lacks(what: str) -> NoReturn:
    """End the adapter because this build can't be set to the variant."""
    print(f"this Capstone has no {what}", file=sys.stderr)
    sys.exit(EXIT_LACKS_VARIANT)


def read_constants(header: str) -> dict[str, int]:
    """The values of the header's enums, which use only `<<`, `|` and earlier names."""
    constants: dict[str, int] = {}

    def term(text: str) -> int:
        numbers = [
            constants[word] if word in constants else int(word.rstrip("uUlL"), 0)
            for word in re.findall(r"\w+", text)
        ]
        return numbers[0] << sum(numbers[1:])

    for body in re.findall(r"\benum\b[^{;]*\{(.*?)\}", header, re.DOTALL):
        value = -1
        for name, formula in re.findall(r"(CS_\w+)\s*(?:=([^,]*))?", body):
            value = 0 if formula else value + 1
            for part in formula.split("|") if formula else ():
                value |= term(part)
            constants[name] = value
    return constants


def instruction_type(header: str) -> type[ctypes.Structure]:
    """The layout of `cs_insn`."""
    scalars = {
        "unsigned int": ctypes.c_uint,
        "uint64_t": ctypes.c_uint64,
        "uint16_t": ctypes.c_uint16,
    }
    sizes = dict(re.findall(r"#define\s+(\w+)\s+(\d+)", header))
    body = header.split("typedef struct cs_insn {")[1].split("}")[0]
    fields = []
    for kind, name, size in re.findall(r"(\w[\w ]*?[ *]+)(\w+)(?:\[(\w+)\])?;", body):
        scalar = ctypes.c_void_p if "*" in kind else scalars.get(kind.strip())
        count = int(sizes.get(size, size or 1))
        fields.append((name, scalar or ctypes.c_char * count))
    return type("Instruction", (ctypes.Structure,), {"_fields_": fields})


def load_library() -> ctypes.CDLL:
    """The shared library at the top of the checkout, or up to two folders below."""
    patterns = ("libcapstone.so*", "*/libcapstone.so*", "*/*/libcapstone.so*")
    found = [path for pattern in patterns for path in sorted(Path().glob(pattern))]
    if not found or not HEADER.is_file():
        exit_unavailable(
            f"driver `capstone` needs {HEADER} and libcapstone.so in the checkout; "
            "build with `make`, or with CMake's -DBUILD_SHARED_LIBS=ON"
        )
    return ctypes.CDLL(str(found[0].resolve()))


def open_handle(
    library: ctypes.CDLL, constants: dict[str, int], arch: str, options: list[str]
) -> ctypes.c_size_t:
    """Open the library for an architecture, and set its modes and options."""
    names = [f"CS_ARCH_{name.upper()}" for name in (arch, OLDER_NAMES.get(arch, arch))]
    number = next((constants[name] for name in names if name in constants), None)
    mode, settings = 0, []
    for option in map(str.upper, options):
        if f"CS_MODE_{option}" in constants:
            mode |= constants[f"CS_MODE_{option}"]
        elif f"CS_OPT_SYNTAX_{option}" in constants:
            settings.append(("CS_OPT_SYNTAX", f"CS_OPT_SYNTAX_{option}"))
        elif f"CS_OPT_{option}" in constants:
            settings.append((f"CS_OPT_{option}", "CS_OPT_ON"))
        else:
            lacks(f"mode or option `{option.lower()}`")
    handle = ctypes.c_size_t()
    if number is None or library.cs_open(number, mode, ctypes.byref(handle)):
        lacks(f"architecture `{arch}` with these modes")
    for kind, value in settings:
        if library.cs_option(
            handle, constants[kind], ctypes.c_size_t(constants[value])
        ):
            lacks(f"{value} for `{arch}`")
    return handle


def main() -> None:
    """Answer each line of stdin."""
    library = load_library()
    header = re.sub(r"//.*|/\*[\s\S]*?\*/", "", HEADER.read_text(errors="replace"))
    constants, instruction = read_constants(header), instruction_type(header)
    library.cs_disasm.restype = ctypes.c_size_t
    size = ctypes.c_size_t
    library.cs_close(
        ctypes.byref(open_handle(library, constants, sys.argv[1], sys.argv[2:]))
    )
    for line in sys.stdin:
        address, _, digits = line.partition(" ")
        code, found = bytes.fromhex(digits), ctypes.POINTER(instruction)()
        # A handle remembers an Arm `it` block, so each case gets a new one.
        handle = open_handle(library, constants, sys.argv[1], sys.argv[2:])
        start = ctypes.c_uint64(int(address, 16))
        count = library.cs_disasm(
            handle, code, size(len(code)), start, size(0), ctypes.byref(found)
        )
        texts = [(own.mnemonic + b" " + own.op_str).strip() for own in found[:count]]
        decoded = sum(own.size for own in found[:count])
        answer = b"%d %s" % (decoded, b"; ".join(texts)) if count else b"none"
        sys.stdout.buffer.write(answer.replace(b"\n", b" ") + b"\n")
        sys.stdout.buffer.flush()
        if count:
            library.cs_free(found, size(count))
        library.cs_close(ctypes.byref(handle))


if __name__ == "__main__":
    main()

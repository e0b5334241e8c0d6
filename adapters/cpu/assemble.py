"""Assemble many cases in one run of llvm-mc, each into a section of its own."""

from __future__ import annotations

import functools
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

from protocol import exit_unavailable

from .machine import CaseError

# llvm-mc only warns about a feature that its release does not know.
_OPTIONS = {
    "x86_64": ["-x86-asm-syntax=intel"],
    "aarch64": ["-mattr=+v8.7a,+aes,+sha2,+sha3,+sm4,+fullfp16,+fp16fml,+all"],
    "riscv64": ["-mattr=+m,+a,+f,+d,+v,+zba,+zbb,+zbc,+zbs,+zfh,-relax"],
}
# Directives, symbols, comments and quotes could change what a later case means.
_STANDS_ALONE = re.compile(r"""(^|[;:\n])\s*(\.|[A-Za-z_$][\w.$]*\s*[:=])|/\*|["']""")
_COMPRESSED = re.compile(r"(^|[;:\s])c\.", re.IGNORECASE)
_DIAGNOSTIC = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)$", re.MULTILINE)
_SECTION = ".case"
_SHT_RELA = 4


def assemble(variant: str, sources: Sequence[str]) -> dict[str, bytes | CaseError]:
    """Map each source text to its machine code, or to why it has none."""
    results: dict[str, bytes | CaseError] = {}
    unique = list(dict.fromkeys(sources))
    batches = [[text] for text in unique if _STANDS_ALONE.search(text)]
    batches.append([text for text in unique if not _STANDS_ALONE.search(text)])
    while batches:
        batch = batches.pop()
        if not batch:
            continue
        settled = _run(variant, batch)
        results.update(settled)
        if settled:
            batches.append([text for text in batch if text not in settled])
        else:
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return results


@functools.cache
def _find_llvm_mc() -> str:
    """`llvm-mc`, or else the highest `llvm-mc-N` on PATH."""
    plain = shutil.which("llvm-mc")
    if plain:
        return plain
    numbered = [
        (int(match[1]), str(path))
        for folder in os.get_exec_path()
        for path in Path(folder).glob("llvm-mc-*")
        if (match := re.fullmatch(r"llvm-mc-(\d+)", path.name))
        and os.access(path, os.X_OK)
    ]
    if not numbered:
        exit_unavailable(
            "A case without bytes needs llvm-mc on PATH. Install it: apt install llvm"
        )
    return max(numbered)[1]


def _run(variant: str, batch: Sequence[str]) -> dict[str, bytes | CaseError]:
    """Settle every source, or only those that llvm-mc blames, which may be none."""
    lines: list[str] = []
    owners: dict[int, str] = {}
    for index, text in enumerate(batch):
        lines.append(f'.section {_SECTION}{index},"ax"')
        if variant == "riscv64":
            lines.append(".option rvc" if _COMPRESSED.search(text) else ".option norvc")
        for line in text.split("\n"):
            lines.append(line)
            owners[len(lines)] = text
    done = subprocess.run(
        [_find_llvm_mc(), f"-triple={variant}-linux-gnu", "-filetype=obj"]
        + _OPTIONS[variant],
        input="\n".join([*lines, ""]).encode(errors="replace"),
        capture_output=True,
        check=False,
    )
    if done.returncode == 0:
        codes = _case_sections(done.stdout)
        return {text: codes[index] for index, text in enumerate(batch)}
    log = done.stderr.decode(errors="replace")
    blamed: dict[str, bytes | CaseError] = {
        owners[int(number)]: CaseError(f"llvm-mc: {message}")
        for number, message in reversed(_DIAGNOSTIC.findall(log))
        if int(number) in owners
    }
    if not blamed and len(batch) == 1:
        reason = re.search(r"error: (.*)", log, re.IGNORECASE)
        detail = reason[1] if reason else f"exit status {done.returncode}"
        blamed[batch[0]] = CaseError(f"llvm-mc: {detail}")
    return blamed


def _case_sections(elf: bytes) -> dict[int, bytes | CaseError]:
    """The code of each case in an ELF64 object, by its index in the batch."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<3H", elf, 0x3A)

    def header(index: int) -> tuple[int, ...]:
        """Name, type, offset, size, link and info."""
        return struct.unpack_from("<II16xQQII", elf, table + index * entry_size)

    # With 0xff00 sections or more, the real count is in the first header.
    headers = [header(index) for index in range(count or header(0)[3])]
    names = headers[names_index][2]
    relocated = {info for _, kind, *_, info in headers if kind == _SHT_RELA}
    codes: dict[int, bytes | CaseError] = {}
    for index, (name_offset, _, offset, size, _, _) in enumerate(headers):
        start = names + name_offset
        name = elf[start : elf.index(0, start)].decode(errors="replace")
        match = re.fullmatch(rf"{re.escape(_SECTION)}(\d+)", name)
        if match and index in relocated:
            codes[int(match[1])] = CaseError(
                "llvm-mc: unknown name, or a symbol that would need a linker"
            )
        elif match:
            codes[int(match[1])] = elf[offset : offset + size]
    return codes

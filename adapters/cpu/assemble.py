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

from .machine import Invalid, Machine

# Directives, symbols, comments and quotes could change what a later case means.
_STANDS_ALONE = re.compile(r"""(^|[;:\n])\s*(\.|[A-Za-z_$][\w.$]*\s*[:=])|/\*|["']""")
_DIAGNOSTIC = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)$", re.MULTILINE)
_SECTION = ".case"
_SHT_RELA, _SHT_REL = 4, 9
# By word size: where the ELF header has the section table's offset and dimensions,
# and the parts of a section header that are needed.
_FILE_HEADER = {4: "<32xI10x3H", 8: "<40xQ10x3H"}
_SECTION_HEADER = {4: "<II8xIIII", 8: "<II16xQQII"}


def assemble(machine: Machine, sources: Sequence[str]) -> dict[str, bytes | Invalid]:
    """Map each source text to its machine code, or to why it has none."""
    results: dict[str, bytes | Invalid] = {}
    unique = list(dict.fromkeys(sources))
    batches = [[text] for text in unique if _STANDS_ALONE.search(text)]
    batches.append([text for text in unique if not _STANDS_ALONE.search(text)])
    while batches:
        batch = batches.pop()
        if not batch:
            continue
        settled = _run(machine, batch)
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


def _run(machine: Machine, batch: Sequence[str]) -> dict[str, bytes | Invalid]:
    """Settle every source, or only those that llvm-mc blames, which may be none."""
    lines: list[str] = []
    owners: dict[int, str] = {}
    for index, text in enumerate(batch):
        lines.append(f'.section {_SECTION}{index},"ax"')
        for line in machine.source(text).split("\n"):
            lines.append(line)
            owners[len(lines)] = text
    done = subprocess.run(
        [_find_llvm_mc(), f"-triple={machine.triple}", "-filetype=obj"]
        + list(machine.assembler_options),
        input="\n".join([*lines, ""]).encode(errors="replace"),
        capture_output=True,
        check=False,
    )
    if done.returncode == 0:
        codes = _case_sections(machine, done.stdout)
        return {text: codes[index] for index, text in enumerate(batch)}
    log = done.stderr.decode(errors="replace")
    blamed: dict[str, bytes | Invalid] = {
        owners[int(number)]: _refused(machine, message)
        for number, message in reversed(_DIAGNOSTIC.findall(log))
        if int(number) in owners
    }
    if not blamed and len(batch) == 1:
        reason = re.search(r"error: (.*)", log, re.IGNORECASE)
        detail = reason[1] if reason else f"exit status {done.returncode}"
        blamed[batch[0]] = _refused(machine, detail)
    return blamed


def _refused(machine: Machine, reason: str) -> Invalid:
    return Invalid(
        f"llvm-mc cannot assemble the text for {machine.name}: {reason}; "
        "correct the text, or give the case its bytes"
    )


def _case_sections(machine: Machine, elf: bytes) -> dict[int, bytes | Invalid]:
    """The code of each case in an ELF object, by its index in the batch."""
    layout = _SECTION_HEADER[machine.word_size]
    table, entry_size, count, names_index = struct.unpack_from(
        _FILE_HEADER[machine.word_size], elf
    )

    def header(index: int) -> tuple[int, ...]:
        """Name, type, offset, size, link and info."""
        return struct.unpack_from(layout, elf, table + index * entry_size)

    # With 0xff00 sections or more, the real count is in the first header.
    headers = [header(index) for index in range(count or header(0)[3])]
    names = headers[names_index][2]
    relocated = {info for _, kind, *_, info in headers if kind in (_SHT_RELA, _SHT_REL)}
    codes: dict[int, bytes | Invalid] = {}
    for index, (name_offset, _, offset, size, _, _) in enumerate(headers):
        start = names + name_offset
        name = elf[start : elf.index(0, start)].decode(errors="replace")
        match = re.fullmatch(rf"{re.escape(_SECTION)}(\d+)", name)
        if match and index in relocated:
            codes[int(match[1])] = _refused(
                machine, "unknown name, or a symbol that would need a linker"
            )
        elif match:
            codes[int(match[1])] = elf[offset : offset + size]
    return codes

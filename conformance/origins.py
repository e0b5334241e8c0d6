"""Asks llvm-mc itself, never opwatch, which source line an output line is from."""

import re

from .replay import Call, Output

DIAGNOSTIC = re.compile(r"^[^:\s]+:(\d+):\d+: (?:error|warning): (?=\S)")
INSTRUCTION = re.compile(r"^\t[ \t]*\{?[A-Za-z]")
LOCATION = re.compile(r"^\t\.loc\s+\d+ (\d+)")
# `# 8 "test.s"` renumbers the lines after it.
LINE_MARKER = re.compile(r'^# *\d+ "', re.MULTILINE)
BYTES = re.compile(r"^\s*\[?\s*(0[xb]|\d)")

# Tracing by prefixes takes a process for each line of bytes.
MOST_PREFIXES = 40


def of_stderr(call: Call, output: Output) -> dict[int, int]:
    """Source lines by index of output line, as the diagnostics name them."""
    if LINE_MARKER.search(call.source):
        return {}
    found = map(DIAGNOSTIC.match, output.stderr.split("\n"))
    return {at: int(match[1]) for at, match in enumerate(found) if match}


def of_stdout(call: Call, output: Output) -> dict[int, int]:
    """Source lines by index of output line; empty where they can't be proved."""
    printed = _instructions(output)
    if not printed:
        return {}
    if call.disassembles:
        traced = _by_brackets(call, printed) or _by_prefixes(call, printed)
    else:
        traced = _by_debug_info(call, printed)
    return dict(zip(printed, traced, strict=True)) if traced else {}


def _instructions(output: Output) -> dict[int, str]:
    lines = enumerate(output.stdout.split("\n"))
    return {at: line for at, line in lines if INSTRUCTION.match(line)}


def _by_debug_info(call: Call, printed: dict[int, str]) -> list[int]:
    """With -g, a `.loc` comes before each statement's instructions."""
    if LINE_MARKER.search(call.source):
        return []
    if "hexagon" in " ".join(call.options):
        return []  # A packet is printed when it closes, and reordered.
    lines, texts, current = [], [], 0
    for text in call.on(call.source, "-g").stdout.split("\n"):
        if match := LOCATION.match(text):
            current = int(match[1])
        elif INSTRUCTION.match(text):
            lines.append(current)
            texts.append(text)
    return lines if texts == list(printed.values()) and all(lines) else []


def _byte_lines(call: Call) -> dict[int, str]:
    lines = enumerate(call.source.split("\n"), 1)
    return {at: line.split("#")[0] for at, line in lines if BYTES.match(line)}


def _by_brackets(call: Call, printed: dict[int, str]) -> list[int]:
    """In brackets, a line decodes alone: to an instruction or more, or a warning."""
    lines = _byte_lines(call)
    groups = (line if "[" in line else f"[{line}]" for line in lines.values())
    output = call.on("\n".join(groups) + "\n")
    invalid = re.findall(r":(\d+):\d+: warning: invalid instr", output.stderr)
    valid = [line for at, line in enumerate(lines, 1) if str(at) not in invalid]
    same = list(_instructions(output).values()) == list(printed.values())
    return valid if same and len(valid) == len(printed) else []


def _by_prefixes(call: Call, printed: dict[int, str]) -> list[int]:
    """Decodes ever more of the file. Each line must add whole instructions."""
    lines = _byte_lines(call)
    if len(lines) > MOST_PREFIXES:
        return []
    whole, source = list(printed.values()), ""
    traced: list[int] = []
    for number, line in lines.items():
        source += f"{line}\n"
        texts = list(_instructions(call.on(source)).values())
        if len(texts) <= len(traced) or texts != whole[: len(texts)]:
            return []
        traced += [number] * (len(texts) - len(traced))
    return traced if len(traced) == len(whole) else []

"""Ways to make one line of llvm-mc's output wrong."""

import re
from random import Random

from .origins import DIAGNOSTIC

ENCODING = re.compile(r"\s*(?:[;#@!]|//) encoding: ")


def instruction(line: str, random: Random) -> tuple[str, str]:
    """What was altered, and the altered line."""
    comment = ENCODING.search(line)
    end = comment.start() if comment else len(line)
    mnemonic = re.compile(r"[A-Za-z][\w.]*").search(line)
    start = mnemonic.end() if mnemonic else 0
    places = {
        "mnemonic": _places(r"[A-Za-z]", line, 0, start),
        "operand": _places(r"\d", line, start, end)
        or _places(r"[A-Za-z]", line, start, end),
        "bytes": _places(r"(?<=0x)[0-9a-f]|(?<=0x.)[0-9a-f]", line, end, len(line)),
    }
    kind = random.choice([kind for kind, found in places.items() if found])
    return kind, _replace(line, random.choice(places[kind]), random)


def diagnostic(line: str, random: Random) -> tuple[str, str]:
    """The same for an error or a warning, which keeps its place."""
    head = DIAGNOSTIC.match(line)
    places = _places(r"[A-Za-z]", line, head.end() if head else 0, len(line))
    return "message", _replace(line, random.choice(places), random)


def _places(pattern: str, line: str, start: int, end: int) -> list[int]:
    return [match.start() for match in re.compile(pattern).finditer(line, start, end)]


def _replace(line: str, at: int, random: Random) -> str:
    alphabet = "0123456789" if line[at].isdigit() else "abcdef"
    other = random.choice(alphabet.replace(line[at].lower(), ""))
    return line[:at] + other + line[at + 1 :]

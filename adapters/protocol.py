"""The line protocol between opwatch and a simulator adapter.

Requests arrive on stdin, one JSON object per line. Each gets one reply line on
stdout, in any order, flushed as soon as it is known.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

EXIT_BAD_REQUEST = 65
EXIT_UNAVAILABLE = 69


@dataclass(frozen=True)
class Input:
    """A register or memory location, and the little-endian bytes to put there."""

    name: str
    type: str
    value: bytes


@dataclass(frozen=True)
class Output:
    """A register or memory location whose low `size` bytes are wanted."""

    name: str
    type: str
    size: int


@dataclass(frozen=True)
class Request:
    """One case. `code` holds the request's `bytes`, which win over `asm`."""

    id: int
    variant: str
    asm: str | None
    code: bytes | None
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]


def parse_request(message: Mapping[str, Any]) -> Request:
    """Build a request from its JSON object."""
    code = message.get("bytes")
    return Request(
        id=message["id"],
        variant=message.get("variant") or "",
        asm=message.get("asm"),
        code=None if code is None else bytes.fromhex(code),
        inputs=tuple(
            Input(item["name"], item.get("type", "u64"), bytes.fromhex(item["value"]))
            for item in message.get("inputs", ())
        ),
        outputs=tuple(
            Output(item["name"], item.get("type", "u64"), int(item["size"]))
            for item in message.get("outputs", ())
        ),
    )


def read_requests() -> list[Request]:
    """Read stdin to its end.

    A malformed request gets the reply `invalid` here and is left out. A line
    without an id cannot be answered, so it ends the adapter.
    """
    requests = []
    for number, line in enumerate(sys.stdin, start=1):
        if not line.strip():
            continue
        try:
            message = json.loads(line)
            request_id = message["id"]
        except (ValueError, KeyError, TypeError):
            print(f"line {number}: expected a JSON object with an id", file=sys.stderr)
            sys.exit(EXIT_BAD_REQUEST)
        try:
            requests.append(parse_request(message))
        except (ValueError, KeyError, TypeError) as error:
            reply_invalid(request_id, f"malformed request: {error!r}")
    return requests


def reply_outputs(request_id: int, outputs: Mapping[str, bytes]) -> None:
    """Report the little-endian bytes of each output, by name."""
    _reply(request_id, "outputs", {name: raw.hex() for name, raw in outputs.items()})


def reply_error(request_id: int, message: str) -> None:
    """Report that the simulator refused one case, or failed on it."""
    _reply(request_id, "error", message)


def reply_invalid(request_id: int, mistake: str) -> None:
    """Report what is wrong with one case as it is written, and the remedy."""
    _reply(request_id, "invalid", mistake)


def reply_unsupported(request_id: int, reason: str) -> None:
    """Report that the device lacks a feature that one case needs."""
    _reply(request_id, "unsupported", reason)


def exit_unavailable(how_to_install: str) -> NoReturn:
    """End the adapter because its simulator, or a tool it needs, is missing."""
    print(how_to_install, file=sys.stderr)
    sys.exit(EXIT_UNAVAILABLE)


def _reply(request_id: int, key: str, value: object) -> None:
    print(json.dumps({"id": request_id, key: value}, separators=(",", ":")), flush=True)

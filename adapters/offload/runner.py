"""Run an HLSL compute shader of llvm/offload-test-suite with Slang on Vulkan.

`offload.runner --features` prints {"device": NAME, "features": [LIT_FEATURE, ...]}.

With no argument, stdin holds {"source": HLSL, "flags": [DXC_WORD, ...],
"pipeline": PIPELINE}. PIPELINE is pipeline.yaml with every scalar a string and
each buffer's content in hex under `Bytes` (an array's elements end to end).
The answer is {"buffers": {NAME: HEX}}, {"error": TEXT} or {"unsupported": TEXT}.

Exit status: 0 with an answer, 64 for bad arguments, 69 without slangpy or a
Vulkan device.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .request import Unsupported, parse_request

PR_SET_PDEATHSIG = 1
LOG_TAIL = 2000

Answer = dict[str, Any]
Job = Callable[[Path], Answer]


class Unavailable(Exception):
    """slangpy or a Vulkan device is missing."""


def open_device(scratch: Path) -> Any:
    """Open the first Vulkan device, and leave a mark in `scratch` once it works."""
    try:
        from . import slang
    except ImportError as error:
        raise Unavailable(f"cannot import slangpy: {error}") from error
    try:
        device = slang.open_device()
    except RuntimeError as error:
        reason = slang.message(error)
        raise Unavailable(f"no usable Vulkan device: {reason}") from error
    (scratch / "opened").touch()
    return device


def describe(scratch: Path) -> Answer:
    """Name the device and the lit features that hold on it."""
    device = open_device(scratch)
    from . import features

    return features.describe(device)


def execute(text: bytes, scratch: Path) -> Answer:
    """Answer one request."""
    device = open_device(scratch)
    from . import slang

    try:
        buffers = slang.run(device, parse_request(text), scratch)
    except Unsupported as lack:
        return {"unsupported": str(lack)}
    except slang.FAILURES as error:
        return {"error": slang.message(error)}
    return {"buffers": {name: data.hex() for name, data in buffers.items()}}


def work(job: Job, scratch: Path) -> NoReturn:
    """Do `job` in a forked child, whose stdout and stderr go to a log."""
    status = 1
    try:
        if sys.platform == "linux":
            # An endless shader must not outlive a runner killed for its time.
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        log = os.open(scratch / "log", os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        try:
            answer = job(scratch)
        except Unavailable as error:
            answer = {"unavailable": str(error)}
        (scratch / "answer").write_text(json.dumps(answer))
        status = 0
    except Exception:  # noqa: BLE001 - the parent reports the log
        traceback.print_exc()
    finally:
        os._exit(status)


def isolated(job: Job) -> Answer:
    """Do `job` in a child, since compilers and drivers both crash and print."""
    with tempfile.TemporaryDirectory(prefix="opwatch-offload-") as folder:
        scratch = Path(folder)
        (scratch / "log").touch()
        child = os.fork()
        if child == 0:
            work(job, scratch)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            answer: Answer = json.loads((scratch / "answer").read_text())
            return answer
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        log = (scratch / "log").read_text(errors="replace")[-LOG_TAIL:]
        detail = f"({how})\n{log}".strip()
        if not (scratch / "opened").exists():
            return {"unavailable": f"no usable Vulkan device {detail}"}
        return {"error": f"the compiler or driver crashed {detail}"}


def main(arguments: list[str]) -> int:
    """Print one answer and return the exit status."""
    if arguments == ["--features"]:
        answer = isolated(describe)
        if "error" in answer:
            answer = {"unavailable": answer["error"]}
    elif not arguments:
        text = sys.stdin.buffer.read()
        answer = isolated(lambda scratch: execute(text, scratch))
    else:
        print("usage: offload.runner [--features]", file=sys.stderr)
        return os.EX_USAGE
    if "unavailable" in answer:
        print(answer["unavailable"], file=sys.stderr)
        print("run `opwatch install offload`", file=sys.stderr)
        return os.EX_UNAVAILABLE
    print(json.dumps(answer))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

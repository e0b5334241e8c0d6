"""An opwatch adapter for a library that simulates: a JSON request in, a JSON reply out.

The case's variant is in the environment variable OPWATCH_VARIANT.
"""

import json
import sys
from collections import defaultdict
from typing import Any


class Case:
    """A register, byte or port that the case lacks reads as 0."""

    def __init__(self, text: str, code: bytes) -> None:
        # The instruction. Each is empty unless the case gives it.
        self.text, self.bytes = text, code
        # Registers of any width. An output that is never put is left out.
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}
        # Starts with every byte that the case names as [0xADDR], and answers the
        # outputs of such names.
        self.memory: dict[int, int] = defaultdict(int)
        # The inputs and outputs named port[0xADDR].
        self.ports_in: dict[int, int] = defaultdict(int)
        self.ports_out: dict[int, int] = {}

    def get(self, name: str) -> int:
        return self.inputs.get(name, 0)

    def put(self, name: str, value: int) -> None:
        self.outputs[name] = value


# FILL IN
def step_one(case: Case) -> None:
    """Reset the CPU, get its registers, run one instruction and put them.

    If the instruction traps, raise any exception.
    """
    sys.stderr.write("fill in step_one() in step.py to call your library\n")
    sys.exit(69)


# END


def cells(name: str, size: int) -> range:
    """The addresses of a value, which are none unless it is in memory."""
    if not name.startswith("[0x"):
        return range(0)
    start = int(name[1:-1], 16)
    return range(start, start + size)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    case = Case(request["asm"] or "", bytes.fromhex(request["bytes"] or ""))
    wanted = [(output["name"], output["size"]) for output in request["outputs"]]
    case.memory.update((at, 0) for name, size in wanted for at in cells(name, size))
    for given in request["inputs"]:
        name, data = given["name"], bytes.fromhex(given["value"])
        case.inputs[name] = int.from_bytes(data, "little")
        case.memory.update((at, data[i]) for i, at in enumerate(cells(name, len(data))))
        if name.startswith("port[0x"):
            case.ports_in[int(name[5:-1], 16)] = case.inputs[name]
    try:
        step_one(case)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    outputs = {}
    for name, size in wanted:
        value = case.outputs.get(name)
        if name.startswith("[0x"):
            data = bytes(case.memory[at] for at in cells(name, size))
            value = int.from_bytes(data, "little")
        elif name.startswith("port[0x"):
            value = case.ports_out.get(int(name[5:-1], 16))
        if value is not None:
            outputs[name] = (int(value) % 256**size).to_bytes(size, "little").hex()
    return {"outputs": outputs}


def main() -> None:
    # What the library prints must not be taken for a reply.
    replies, sys.stdout = sys.stdout, sys.stderr
    for request in map(json.loads, sys.stdin):
        reply = {"id": request["id"], **answer(request)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()

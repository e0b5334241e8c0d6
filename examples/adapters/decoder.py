"""An opwatch adapter for a library that decodes: a line of hex in, a line of text out.

The case's variant is in the environment variable OPWATCH_VARIANT.
"""

import sys


# FILL IN
def decode_one(data: bytes, length: int) -> tuple[str, int]:
    """Return the text of one instruction, and how many bytes it took.

    `data` holds the `length` bytes of the case, and then 64 zeros. To reject them,
    raise any exception.
    """
    sys.stderr.write("fill in decode_one() in decoder.py to call your library\n")
    sys.exit(69)


# END


def main() -> None:
    # What the library prints must not be taken for an answer.
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            data = bytes.fromhex(line)
            text, used = decode_one(data + bytes(64), len(data))
            if used > len(data):
                text = f"error: took {used} of {len(data)} bytes: {text}"
            elif used < len(data):
                text = f"{text} ({used} of {len(data)} bytes)"
        except Exception as error:
            text = f"error: {type(error).__name__}: {error}"
        print(*text.splitlines(), file=answers, flush=True)


if __name__ == "__main__":
    main()

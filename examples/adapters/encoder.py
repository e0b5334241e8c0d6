"""An opwatch adapter for a library that encodes: a line of text in, a line of hex out.

The case's variant is in the environment variable OPWATCH_VARIANT.
"""

import sys


# FILL IN
def encode_one(text: str) -> bytes:
    """Return the encoding of `text`. To reject the text, raise any exception."""
    sys.stderr.write("fill in encode_one() in encoder.py to call your library\n")
    sys.exit(69)


# END


def main() -> None:
    # What the library prints must not be taken for an answer.
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            answer = bytes(encode_one(line.rstrip("\r\n"))).hex()
        except Exception as error:
            answer = f"error: {type(error).__name__}: {error}"
        print(*answer.splitlines(), file=answers, flush=True)


if __name__ == "__main__":
    main()

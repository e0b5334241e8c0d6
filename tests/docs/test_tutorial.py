"""Follows docs/tutorial.md, and checks that each command prints what the page shows.

A block marked `sh` is a script that must succeed. In a block marked `console`, a line
that starts with `$ ` is a command, and the lines below it are all that it prints. There
`…` stands for any text within a line, and a line of only `…` for any number of lines.

$OPWATCH names the binary.
"""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OPWATCH = Path(os.environ.get("OPWATCH", ROOT / "target/debug/opwatch")).resolve()

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ADDRESS_IN_PAGE = "127.0.0.1:7878"
# Only a failing test waits this long.
TIMEOUT_SECONDS = 120


@dataclass
class Step:
    command: str
    # None for a script, whose output the page doesn't show.
    output: str | None

    def shows(self, printed: str) -> bool:
        assert self.output is not None
        pattern = "".join(
            r"(?:.*\n)*" if line == "…\n" else re.escape(line).replace("…", ".*")
            for line in self.output.splitlines(keepends=True)
        )
        return re.fullmatch(pattern, printed) is not None


def steps(page: str) -> Iterator[Step]:
    for language, block in BLOCK.findall(page):
        if language == "sh":
            yield Step(block, None)
            continue
        assert language == "console", f"this block would go untested:\n{block}"
        before, *commands = re.split(r"^\$ ", block, flags=re.MULTILINE)
        assert not before, f"no command prints this:\n{before}"
        for text in commands:
            command, _, output = text.partition("\n")
            yield Step(command, output)


class Terminal:
    """Runs commands as a reader would, with a home folder and a port of their own."""

    def __init__(self, home: Path, address: str, cleanup: ExitStack) -> None:
        self.home, self.address, self.cleanup = home, address, cleanup
        self.folder = ROOT
        (home / "bin").mkdir()
        (home / "bin/opwatch").symlink_to(OPWATCH)
        self.env = {
            "HOME": str(home),
            "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
            "OPWATCH_SERVER": f"http://{address}",
        }

    def run(self, script: str) -> tuple[int, str]:
        """Gives the exit code and the output. A `cd` holds for later commands."""
        done = subprocess.run(
            ["sh", "-ec", f'{script}\npwd >"$HOME/.folder"'],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        if done.returncode == 0:
            self.folder = Path((self.home / ".folder").read_text().strip())
        return done.returncode, done.stdout

    def start_server(self, command: str) -> Callable[[], str]:
        """Leaves the command running, and gives a way to read its standard output."""
        output = self.home / ".server-output"
        with output.open("w") as file:
            server = subprocess.Popen(
                [*command.split(), "--listen", self.address],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
            )
        self.cleanup.callback(server.wait, TIMEOUT_SECONDS)
        self.cleanup.callback(server.terminate)

        def printed() -> str:
            assert server.poll() is None, f"`{command}` has ended"
            return output.read_text().replace(self.address, ADDRESS_IN_PAGE)

        return printed


@pytest.fixture
def terminal() -> Iterator[Terminal]:
    assert OPWATCH.is_file(), f"there is no {OPWATCH}: build it, or set OPWATCH"
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        # Under root, Postgres runs as another user, who must be able to enter it.
        home.chmod(0o755)
        yield Terminal(home, address, cleanup)


def expect(step: Step, printed: Callable[[], str], wait: float) -> None:
    deadline = time.monotonic() + wait
    while not step.shows(latest := printed()):
        if time.monotonic() >= deadline:
            pytest.fail(f"$ {step.command}\n{latest}\nThe page shows:\n{step.output}")
        time.sleep(0.2)


def follow(step: Step, terminal: Terminal) -> None:
    if step.output is None:
        code, printed = terminal.run(step.command)
        assert code == 0, f"{step.command}\n{printed}"
    elif step.command == "opwatch up":
        expect(step, terminal.start_server(step.command), TIMEOUT_SECONDS)
    else:
        # The page tells the reader to repeat this one until the server has caught up.
        wait = TIMEOUT_SECONDS if step.command == "opwatch triage list" else 0
        expect(step, lambda: terminal.run(step.command)[1], wait)


def test_the_tutorial_leads_to_a_culprit(terminal: Terminal) -> None:
    page = list(steps((ROOT / "docs/tutorial.md").read_text(encoding="utf-8")))
    assert any("culprit" in (step.output or "") for step in page)
    for step in page:
        follow(step, terminal)

"""Runs `opwatch up` on loopback, and reads its API."""

import json
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .harness import JOBS, CannotRun, Context, Json

TIMEOUT_SECONDS = 240


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    url: str
    project: str
    log: Path

    def page(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path, timeout=60) as response:
            return str(response.read().decode())

    def get(self, path: str) -> Json:
        """An answer from under the project's part of the API."""
        return dict(json.loads(self.page(f"/api/v1/projects/{self.project}/{path}")))

    def items(self, path: str) -> list[Json]:
        page = self.get(f"{path}?limit=50000")
        if page["next"] is not None:
            raise CannotRun(f"{path} has more than one page")
        return list(page["items"])

    def changes(self, commit: str) -> list[Json]:
        return self.items(f"commits/{commit}/changes")

    def wait_until_idle(self, head: str) -> None:
        """Waits until `head` is known, and nothing is left to run or to confirm."""

        def idle() -> bool:
            stages = {row["stage"] for row in self.items("regressions")}
            return (
                self.get(f"commits/{head}")["state"] != "pending"
                and not self.get("queue")["jobs"]["items"]
                and not stages & {"narrowing", "confirming"}
            )

        def stays_idle() -> bool:
            if not idle():
                return False
            time.sleep(0.5)
            return idle()

        self.wait_for(stays_idle)
        for failure in self.get("queue")["failed"]:
            raise CannotRun(f"a run did not happen: {failure}")

    def wait_for(self, condition: Callable[[], object], pause: float = 0.5) -> None:
        deadline, cause = time.monotonic() + TIMEOUT_SECONDS, "still busy"
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if condition():
                    return
                cause = "still busy"
            except OSError as error:
                cause = str(error)
            time.sleep(pause)
        log = re.sub(r"token=\S+", "token=...", self.log.read_text()[-2000:])
        raise CannotRun(
            f"opwatch up: {cause}, exit status {self.process.poll()}\n{log}"
        )

    def peak_megabytes(self) -> float:
        """Of the one process, without PostgreSQL or the tools."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def up(
    context: Context, config: Path, project: str, worker: bool = True
) -> Iterator[Server]:
    """A server whose data lasts as long as the check's scratch folder."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = context.scratch / "up.log"
    command: list[str | Path] = [context.opwatch, "up" if worker else "server"]
    command += ["--config", config, *[f"--jobs={JOBS}"] * worker]
    command += ["--data", context.scratch / "data", "--listen", address]
    with log.open("wb") as sink:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
        )
    try:
        server = Server(process, f"http://{address}", project, log)
        server.wait_for(lambda: server.page("/healthz") is not None, pause=0.05)
        yield server
    finally:
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            context.report.expect(False, "opwatch up did not stop on SIGTERM")

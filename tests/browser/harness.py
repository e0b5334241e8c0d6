"""Starts `opwatch up`, and names its pages."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import toy

ROOT = Path(__file__).resolve().parents[2]
OPWATCH = Path(os.environ.get("OPWATCH", ROOT / "target/debug/opwatch")).resolve()
TIMEOUT_SECONDS = 180
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

T = TypeVar("T")


@dataclass(frozen=True)
class Site:
    url: str
    """With the path prefix, and no slash at its end."""
    sign_in_link: str
    data: Path

    def api(self, path: str) -> Any:
        request = urllib.request.Request(
            f"{self.url}/api/v1{path}", headers=toy.through_proxy("harness")
        )
        with DIRECT.open(request, timeout=60) as response:
            return json.load(response)

    def toy(self, path: str = "") -> str:
        return f"{self.url}/projects/toy{path}"

    def regression(self, opcode: str) -> str:
        (found,) = (
            item
            for item in self.api("/projects/toy/regressions")["items"]
            if opcode in item["opcodes"]
        )
        return self.toy(f"/regressions/{found['id']}")

    def token(self, scope: str, name: str) -> str:
        command = [
            str(OPWATCH),
            "token",
            "create",
            "--data",
            str(self.data),
            "--scope",
            scope,
            "--name",
            name,
        ]
        return subprocess.check_output(
            command, env=environment(), text=True, timeout=60
        ).strip()

    def is_diagnosed(self, regression: int) -> bool:
        diagnosis = self.api(f"/projects/toy/regressions/{regression}")["diagnosis"]
        return diagnosis is None or diagnosis["state"] == "done"

    def is_idle(self) -> bool:
        """Whether the toy's three culprits are found, and nothing is left to run."""
        regressions = self.api("/projects/toy/regressions")["items"]
        projects = self.api("/projects")["items"]
        return (
            len(regressions) == 3
            and all(item["culprit"] for item in regressions)
            and all(self.is_diagnosed(item["id"]) for item in regressions)
            and all(
                item["jobs"] == 0 and (item["name"] == "empty" or not item["waiting"])
                for item in projects
            )
        )


def environment() -> dict[str, str]:
    """Ours, without the variable that would point opwatch at a real database."""
    ours = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    return {**ours, "PROXY_SECRET": toy.PROXY_SECRET}


def status_of(address: str) -> int:
    """Asks as a visitor who is signed out, at less cost than the browser would."""
    try:
        with DIRECT.open(address, timeout=60) as response:
            response.read()
            return int(response.status)
    except urllib.error.HTTPError as error:
        return error.code


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.5)
    return found


@contextmanager
def serve(folder: Path, config: str, address: str = "127.0.0.1:0") -> Iterator[Site]:
    folder.mkdir()
    (folder / "opwatch.toml").write_text(
        f'sandbox = "none"\nuser_header = "{toy.USER_HEADER}"\n'
        f'proxy_secret_env = "PROXY_SECRET"\n{config}'
    )
    log = folder / "log"
    with log.open("w") as output:
        command = [str(OPWATCH), "up", "--listen", address]
        process = subprocess.Popen(
            command, cwd=folder, env=environment(), stdout=output, stderr=output
        )

    def wait(what: str, probe: Callable[[], T | None]) -> T:
        def while_running() -> T | None:
            if process.poll() is not None:
                raise RuntimeError("opwatch has ended")
            return probe()

        try:
            return wait_for(what, while_running)
        except RuntimeError as error:
            raise RuntimeError(f"{error}; it said:\n{log.read_text()}") from None

    try:
        link = wait(
            "the sign-in link",
            lambda: re.search(r"(http\S+)/sign-in\?token=\w+(?=\n)", log.read_text()),
        )
        site = Site(link[1], link[0], folder / "opwatch-data")
        wait("the history to be tested", site.is_idle)
        yield site
    finally:
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
            raise


# One page of each kind. `addresses` fills in the braces.
PAGES = {
    "home": "/",
    "project": "/projects/toy",
    "branch": "/projects/toy?at=release%2F1.x",
    "regressions": "/projects/toy/regressions",
    "regression": "/projects/toy/regressions/{say}",
    "fixed-regression": "/projects/toy/regressions/{sub}",
    "opcodes": "/projects/toy/opcodes",
    "opcode": "/projects/toy/opcodes/mul",
    "case": "/projects/toy/suites/encoder/cases/{case}",
    "suspects": "/projects/toy/suspects",
    "coverage": "/projects/toy/coverage",
    "gaps": "/projects/toy/coverage?variant=wide",
    "references": "/projects/toy/references",
    "inquiries": "/projects/toy/inquiries",
    "acceptances": "/projects/toy/acceptances",
    "commits": "/projects/toy/commits",
    "commit": "/projects/toy/commits/{history.broke_say}",
    "unbuilt-commit": "/projects/toy/commits/{history.unbuildable}",
    "run": "/projects/toy/runs/{run}",
    "compare": "/projects/toy/compare?from=v1.0&to=main",
    "variants": "/projects/toy/variants?from=wide&to=narrow",
    "trends": "/projects/toy/trends",
    "releases": "/projects/toy/releases?from=v1.0&to=v2.0",
    "queue": "/projects/toy/queue",
    "requests": "/projects/toy/requests",
    "deliveries": "/projects/toy/deliveries",
    "search": "/search?q=sub",
    "sign-in": "/sign-in",
    "error": "/projects/toy/opcodes/mull",
}


def addresses(site: Site, history: toy.History) -> dict[str, str]:
    ids = {
        item["opcodes"][0]: item["id"]
        for item in site.api("/projects/toy/regressions")["items"]
    }
    case = site.api(f"/projects/toy/regressions/{ids['say']}/cases")["items"][0]["id"]
    run = site.api(f"/projects/toy/commits/{history.unbuildable}")["runs"][0]["id"]
    return {
        kind: site.url + path.format(history=history, case=case, run=run, **ids)
        for kind, path in PAGES.items()
    }

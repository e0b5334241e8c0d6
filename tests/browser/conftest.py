"""Fixtures: two servers on the toy's history, and Chromium."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import harness
import pytest
import toy
from harness import Site
from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Dialog,
    Page,
    Request,
    expect,
    sync_playwright,
)

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def folder() -> Iterator[Path]:
    # Under root, Postgres runs as another user, who can't enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="opwatch-browser-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def history(folder: Path) -> toy.History:
    toy.write_corpus(folder / "corpus")
    return toy.write_history(folder / "toy")


@pytest.fixture(scope="session")
def site(folder: Path, history: toy.History) -> Iterator[Site]:
    config = (
        toy.tracked(folder / "toy")
        + toy.project(
            "secret",
            folder / "toy",
            'private = true\nbranches = ["main"]\nbackfill = 1',
        )
        + toy.project("empty", toy.Repository(folder / "empty").path)
    )
    with harness.serve(folder / "site", config) as running:
        yield running


@pytest.fixture(scope="session")
def prefixed(folder: Path, history: toy.History) -> Iterator[Site]:
    """Under a path prefix, and with the sandbox that inquiries need."""
    address = harness.free_address()
    project = toy.tracked(folder / "toy", 'sandbox = "bubblewrap"')
    config = f'public_url = "http://{address}/ci/opwatch"\n{project}'
    with harness.serve(folder / "prefixed", config, address) as running:
        yield running


@pytest.fixture(scope="session")
def pages(site: Site, history: toy.History) -> dict[str, str]:
    return harness.addresses(site, history) | {"empty": f"{site.url}/projects/empty"}


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextmanager
def watched_page(browser: Browser, *, scripts: bool = True) -> Iterator[Page]:
    """Fails on script errors, dialogs, policy violations and requests elsewhere."""
    faults: list[str] = []

    def on_request(request: Request) -> None:
        if (
            not request.is_navigation_request()
            and urlsplit(request.url)[:2] != urlsplit(request.frame.url)[:2]
        ):
            faults.append(f"a request to another host: {request.url}")

    def on_console(message: ConsoleMessage) -> None:
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def on_dialog(dialog: Dialog) -> None:
        faults.append(f"a dialog: {dialog.message}")
        dialog.dismiss()

    with browser.new_context(java_script_enabled=scripts) as context:
        page = context.new_page()
        page.on("request", on_request)
        page.on("console", on_console)
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield page
    assert faults == []


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with watched_page(browser) as fresh:
        yield fresh


@pytest.fixture
def scriptless(browser: Browser) -> Iterator[Page]:
    with watched_page(browser, scripts=False) as fresh:
        yield fresh


@pytest.fixture(scope="module")
def operator(browser: Browser, site: Site) -> Iterator[Page]:
    """A signed-in page that a module's tests share, since a new one is slow."""
    with watched_page(browser) as shared:
        shared.goto(site.sign_in_link)
        yield shared


@pytest.fixture(scope="module")
def reader(browser: Browser) -> Iterator[Page]:
    """The same, signed out."""
    with watched_page(browser) as shared:
        yield shared

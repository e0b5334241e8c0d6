"""What holds on every kind of page."""

from typing import Literal
from urllib.parse import urldefrag

import harness
import pytest
from harness import Site
from playwright.sync_api import Page
from toy import FORGE, History

AXE = harness.ROOT / "target/tools/node/node_modules/axe-core/axe.min.js"
SERIOUS_FAULTS = """async options =>
  (await axe.run({ ...options, preload: false, resultTypes: ["violations"] }))
    .violations
    .filter(rule => ["serious", "critical"].includes(rule.impact))
    .flatMap(rule => rule.nodes.map(node => [rule.id, node.html, node.failureSummary]))
"""
ADDRESSES = "all => all.map(element => element.href ?? element.src)"
KINDS = [*harness.PAGES, "empty"]


def visit(page: Page, kind: str, address: str) -> None:
    """Opens a page, and makes sure that no error page stands in its place."""
    response = page.goto(address)
    assert response
    assert response.status == (404 if kind == "error" else 200), kind


@pytest.mark.parametrize("kind", KINDS)
def test_axe_finds_no_serious_fault_and_a_narrow_screen_needs_no_sideways_scroll(
    operator: Page, pages: dict[str, str], kind: str
) -> None:
    operator.set_viewport_size({"width": 1280, "height": 800})
    visit(operator, kind, pages[kind])
    operator.locator("details").evaluate_all(
        "all => all.forEach(details => { details.open = true })"
    )
    operator.evaluate(AXE.read_text())
    # Only colours change with the scheme.
    schemes: dict[Literal["light", "dark"], object] = {
        "light": {},
        "dark": {"runOnly": ["color-contrast", "link-in-text-block"]},
    }
    for scheme, options in schemes.items():
        operator.emulate_media(color_scheme=scheme)
        assert operator.evaluate(SERIOUS_FAULTS, options) == [], scheme
    operator.set_viewport_size({"width": 400, "height": 800})
    assert operator.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_dark_scheme_is_dark(reader: Page, site: Site) -> None:
    reader.goto(site.url)
    brightest = (
        "Math.max(...getComputedStyle(document.body).backgroundColor.match(/\\d+/g))"
    )
    assert reader.evaluate(brightest) > 200
    reader.emulate_media(color_scheme="dark")
    assert reader.evaluate(brightest) < 50


@pytest.mark.parametrize("server", ["site", "prefixed"])
def test_every_link_answers(
    request: pytest.FixtureRequest, reader: Page, history: History, server: str
) -> None:
    site: Site = request.getfixturevalue(server)
    found_on: dict[str, str] = {}
    for kind, address in harness.addresses(site, history).items():
        visit(reader, kind, address)
        links = reader.locator("[href], [src]").evaluate_all(ADDRESSES)
        found_on |= {
            urldefrag(link).url: kind
            for link in links
            if not link.startswith(f"{FORGE}/")
        }
        actions = reader.locator("form").evaluate_all(
            "all => all.map(form => form.action)"
        )
        assert [
            link
            for link in [*found_on, *actions]
            if not link.startswith(f"{site.url}/")
        ] == [], kind
    assert len(found_on) > len(harness.PAGES)
    answers = {link: harness.status_of(link) for link in found_on}
    assert [
        (found_on[link], link, status)
        for link, status in answers.items()
        if status != 200
    ] == []

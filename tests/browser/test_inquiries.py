"""Trying an instruction from its page."""

import harness
import toy
from harness import Site
from playwright.sync_api import Page, expect
from test_every_page import AXE, SERIOUS_FAULTS

INQUIRY = "/projects/toy/inquiries/1"


def test_text_is_not_assembled_outside_a_sandbox(operator: Page, site: Site) -> None:
    operator.goto(site.toy("/inquiries"))
    operator.get_by_label("Instruction to assemble").fill("say r9")
    operator.get_by_role("button", name="Try").click()
    expect(operator.locator("main")).to_contain_text("only in a sandbox")
    expect(operator.locator("[aria-invalid]")).to_have_value("say r9")


def test_a_typed_instruction_leads_to_its_culprit(
    page: Page, prefixed: Site, history: toy.History
) -> None:
    page.goto(prefixed.toy("/inquiries"))
    expect(page.get_by_role("button", name="Try")).to_have_count(0)
    page.goto(prefixed.sign_in_link)
    page.goto(prefixed.toy("/inquiries"))
    page.get_by_label("Instruction to assemble").fill("say r9, <b>x</b>")
    page.get_by_label("Variant").fill("wide")
    page.get_by_role("button", name="Try").click()
    expect(page.locator("h1")).to_have_text("say r9, <b>x</b>")
    harness.wait_for("the answers", lambda: not prefixed.api(INQUIRY)["busy"])

    page.reload()
    page.get_by_role("button", name="Bisect this change").first.click()
    harness.wait_for("the culprit", lambda: not prefixed.api(INQUIRY)["busy"])
    page.reload()
    expect(page.locator(".regressions")).to_contain_text(history.broke_say[:7])
    page.evaluate(AXE.read_text())
    assert page.evaluate(SERIOUS_FAULTS, {}) == []
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400

"""Odd names, markup, and addresses that lead nowhere."""

import csv
from urllib.parse import quote

import pytest
from harness import Site
from playwright.sync_api import Page, expect
from toy import MARKUP, ODD_OPCODES


def test_an_unknown_opcode_suggests_near_ones(reader: Page, site: Site) -> None:
    for address in [site.toy("/opcodes/mull"), site.toy("/search?q=mull")]:
        reader.goto(address)
        reader.get_by_role("link", name="mul", exact=True).click()
        expect(reader.locator("h1")).to_have_text("mul")


def test_an_empty_project_says_what_it_waits_for(
    reader: Page, pages: dict[str, str]
) -> None:
    reader.goto(pages["empty"])
    expect(reader.locator("main")).to_contain_text("waiting for")
    for path in [
        "regressions",
        "regressions.atom",
        "opcodes",
        "commits",
        "compare",
        "variants",
        "queue",
        "search?q=a",
    ]:
        assert reader.request.get(f"{pages['empty']}/{path}").status == 200, path


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/projects/nothing", 404),
        ("/projects/toy/regressions/999", 404),
        ("/projects/toy/regressions/99999999999999999999", 404),
        ("/projects/toy/suites/encoder/cases/999999", 404),
        ("/projects/toy/suites/nothing/cases/1", 404),
        ("/projects/toy/commits/0000000", 404),
        ("/projects/toy/runs/-1", 404),
        ("/projects/toy/opcodes/%00", 404),
        ("/projects/toy/opcodes/%FF", 400),
        ("/projects/toy/compare?from=main&to=--help", 404),
        ("/projects/toy/variants?from=wide&to=nothing", 404),
        ("/projects/toy/opcodes?cursor=soon", 400),
        ("/projects/toy/opcodes?format=xls", 400),
        ("/sign-out", 405),
    ],
)
def test_an_error_is_a_page_with_a_way_on(
    reader: Page, site: Site, path: str, status: int
) -> None:
    response = reader.goto(site.url + path)
    assert response
    assert response.status == status
    assert reader.locator(".lead, #refusal").inner_text(), "the page gives no reason"
    expect(reader.locator('header a[href="/"]')).to_be_visible()


@pytest.mark.parametrize(
    "query",
    ["q=%00", "q=%25", "q=%5C", "q=%27", "q=a&limit=0", f"q=a&cursor={2**64 - 1}"],
)
def test_odd_filters_are_answered(reader: Page, site: Site, query: str) -> None:
    for path in ["", "/search", "/opcodes", "/opcodes/add", "/commits", "/regressions"]:
        assert reader.request.get(site.toy(f"{path}?{query}")).status == 200, path


@pytest.mark.parametrize(
    "kind",
    ["home", "project", "regression", "case", "commit", "commits", "compare", "run"],
)
def test_markup_stays_text(reader: Page, pages: dict[str, str], kind: str) -> None:
    reader.goto(pages[kind])
    expect(reader.locator("main")).to_contain_text(MARKUP)
    expect(reader.locator("main img, main script")).to_have_count(0)


def test_markup_in_an_address_stays_text(reader: Page, site: Site) -> None:
    text = quote(f'">{MARKUP}', safe="")
    for path in [
        f"/search?q={text}",
        f"/opcodes/{text}",
        f"/commits/{text}",
        f"?q={text}",
        f"/compare?from={text}",
    ]:
        reader.goto(site.toy(path))
        fields = reader.locator("input").evaluate_all("all => all.map(i => i.value)")
        shown = [reader.locator("main").inner_text(), *fields]
        assert any(MARKUP in each for each in shown), path
        expect(reader.locator('img[src="x"], body script')).to_have_count(0)


def test_the_content_security_policy_is_strict(
    reader: Page, pages: dict[str, str]
) -> None:
    for kind, address in pages.items():
        policy = reader.request.get(address).headers["content-security-policy"]
        rules = {name: sources for name, *sources in map(str.split, policy.split(";"))}
        assert rules["default-src"] == rules["frame-ancestors"] == ["'none'"], kind
        assert {source for sources in rules.values() for source in sources} <= {
            "'self'",
            "'none'",
        }, kind


@pytest.mark.parametrize("instruction", ["=sum r1", "@p0 add r4"])
def test_a_csv_cell_is_no_formula(reader: Page, site: Site, instruction: str) -> None:
    text = reader.request.get(
        site.toy(f"/search?q={quote(instruction)}&format=csv")
    ).text()
    cells = [cell for row in csv.reader(text.splitlines()) for cell in row]
    assert f"'{instruction}" in cells
    assert [
        cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))
    ] == []


@pytest.mark.parametrize("opcode", ODD_OPCODES)
def test_an_odd_opcode_has_a_page(reader: Page, site: Site, opcode: str) -> None:
    reader.goto(site.toy("/opcodes"))
    reader.get_by_role("link", name=opcode, exact=True).click()
    expect(reader.locator("h1")).to_have_text(opcode)
    expect(reader.locator(".lead")).to_contain_text("2 passing")


def test_a_failed_build_leads_to_its_log(reader: Page, pages: dict[str, str]) -> None:
    reader.goto(pages["unbuilt-commit"])
    expect(reader.locator(".lead")).to_contain_text("not run")
    expect(reader.locator("main")).not_to_contain_text("passing")
    reader.get_by_role("link", name="Logs").click()
    expect(reader.locator("pre").first).to_contain_text(MARKUP)
    expect(reader.locator("pre mark")).to_be_focused()

"""What a visitor can find out."""

import csv
import json
import re
from xml.etree import ElementTree

import pytest
from harness import Site
from playwright.sync_api import Locator, Page, expect
from toy import BRANCH, FORGE, History


def section(page: Page, heading: str) -> Locator:
    return page.locator(
        "section", has=page.get_by_role("heading", name=heading, exact=True)
    )


def search(page: Page, text: str) -> None:
    with page.expect_navigation():
        page.get_by_role("searchbox").fill(text)
        page.get_by_role("searchbox").press("Enter")


def compare(page: Page, old: str, new: str) -> None:
    page.get_by_label("From", exact=True).fill(old)
    page.get_by_label("To", exact=True).fill(new)
    page.get_by_role("button", name="Compare").click()


@pytest.mark.parametrize("visitor", ["reader", "scriptless"])
def test_culprit_and_wrong_bit_are_two_clicks_from_home(
    request: pytest.FixtureRequest, visitor: str, site: Site, history: History
) -> None:
    page: Page = request.getfixturevalue(visitor)
    page.goto(site.url)
    page.get_by_role("link", name="toy", exact=True).click()
    page.get_by_role("link", name=re.compile(r"#\d+ mul")).click()

    culprit = section(page, "Culprit")
    for text in [history.broke_mul[:7], "Tidy the table of codes", "Toy Author"]:
        expect(culprit).to_contain_text(text)
    expect(section(page, "Guilty hunks")).to_contain_text("+mul 34")
    expect(
        culprit.locator(f'a[href="{FORGE}/commit/{history.broke_mul}"]')
    ).to_be_visible()
    expect(section(page, "What is wrong")).to_contain_text("6 cases")
    expect(page.locator(".bits mark")).to_have_text(["2", "0", "1"])


def test_a_regression_names_its_releases_and_its_fix(
    reader: Page, site: Site, history: History
) -> None:
    reader.goto(site.regression("mul"))
    expect(reader.locator("main")).to_contain_text(re.compile(r"v1\.0\W+not affected"))
    expect(reader.locator("main")).to_contain_text(re.compile(r"v2\.0\W+6 failing"))
    reader.goto(site.regression("sub"))
    expect(reader.locator("main")).to_contain_text(
        f"by {history.fixed_sub[:7]} Restore subtraction"
    )


def test_the_bug_report_is_copied(page: Page, site: Site, history: History) -> None:
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(site.regression("mul"))
    page.get_by_text("Bug report").click()
    page.locator("details").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert history.broke_mul[:7] in page.evaluate("navigator.clipboard.readText()")


def test_an_opcode_says_since_when(reader: Page, site: Site, history: History) -> None:
    for opcode, words in [
        ("sub", f"Works since {history.fixed_sub[:7]}"),
        ("mul", f"Fails since {history.broke_mul[:7]}"),
    ]:
        reader.goto(site.toy(f"/opcodes/{opcode}"))
        expect(reader.get_by_text(words)).to_have_count(2)


def test_a_heatmap_cell_leads_to_its_commit(reader: Page, site: Site) -> None:
    reader.goto(site.toy())
    reader.locator(".heatmap tr", has_text="mul").get_by_role(
        "link", name="broke"
    ).click()
    expect(reader.locator("h1")).to_have_text("Tidy the table of codes")


def test_heatmap_states_differ_in_more_than_colour(reader: Page, site: Site) -> None:
    reader.goto(site.toy())
    cells = reader.locator(".heatmap td a")
    looks = {
        tuple(look)
        for look in cells.evaluate_all(
            "all => all.map(a => [a.className, a.textContent])"
        )
    }
    assert {"all", "none", "broke", "fixed"} <= {state for state, _ in looks}
    assert len({sign.strip() for _, sign in looks} - {""}) == len(looks)


def test_a_commit_that_does_not_build_never_looks_like_a_pass(
    reader: Page, site: Site, history: History
) -> None:
    reader.goto(site.toy())
    unbuilt = reader.locator(f'.heatmap td a[href*="{history.unbuildable[:12]}"]')
    assert set(unbuilt.all_text_contents()) == {"!"}


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("mul", "mul"),
        ("MUL", "mul"),
        ("sub r2", "sub r2"),
        ("20 03", "sub r3"),
        ("2003", "sub r3"),
    ],
)
def test_search_finds_instructions(
    reader: Page, site: Site, text: str, link: str
) -> None:
    reader.goto(site.toy("/queue"))
    search(reader, text)
    reader.locator("main").get_by_role("link", name=link, exact=True).first.click()
    expect(reader.locator("h1")).to_have_text(link)


def test_search_finds_commits(scriptless: Page, site: Site, history: History) -> None:
    for text in [history.broke_mul, history.broke_mul[:7], "table of codes"]:
        scriptless.goto(site.url)
        search(scriptless, text)
        scriptless.get_by_role("link", name=history.broke_mul[:7]).click()
        expect(scriptless.locator("h1")).to_have_text("Tidy the table of codes")


def test_tags_and_branches_are_compared(scriptless: Page, site: Site) -> None:
    scriptless.goto(site.toy("/compare"))
    compare(scriptless, "v1.0", "v2.0")
    expect(scriptless.get_by_role("link", name="broke 6", exact=True)).to_be_visible()
    expect(scriptless.locator("#cases li")).to_contain_text(["mul"] * 6)
    compare(scriptless, "main", BRANCH)
    expect(scriptless.get_by_role("link", name="fixed 8", exact=True)).to_be_visible()


def test_variants_are_compared(reader: Page, site: Site) -> None:
    reader.goto(site.toy("/compare"))
    reader.get_by_role("link", name="variants").click()
    compare(reader, "wide", "narrow")
    expect(reader.locator("#cases li")).to_have_text([re.compile("div r")] * 3)


def test_filters_live_in_the_url(reader: Page, site: Site) -> None:
    reader.goto(site.toy("/opcodes"))
    reader.get_by_label("Status").select_option("fail")
    reader.get_by_role("button", name="Filter").click()
    expect(reader).to_have_url(re.compile("status=fail"))
    reader.goto(reader.url)
    assert sorted(reader.locator(".opcodes a").all_text_contents()) == [
        "div",
        "mul",
        "say",
    ]


def test_paging_shows_every_item_once(reader: Page, site: Site) -> None:
    reader.goto(site.toy("/opcodes"))
    names = reader.locator(".opcodes a")
    whole = names.all_text_contents()
    reader.goto(site.toy("/opcodes?limit=5"))
    paged = names.all_text_contents()
    assert len(paged) == 5
    while (onward := reader.get_by_role("link", name="Next")).count():
        with reader.expect_navigation():
            onward.click()
        paged += names.all_text_contents()
    assert paged == whole


def test_a_list_exports_as_csv_and_json(
    reader: Page, site: Site, history: History
) -> None:
    reader.goto(site.toy("/regressions"))
    with reader.expect_download() as download:
        reader.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    with reader.expect_navigation() as navigation:
        reader.get_by_role("link", name="JSON").click()
    culprits = {
        "mul": history.broke_mul,
        "sub": history.broke_sub,
        "say": history.broke_say,
    }
    assert {row["opcodes"]: row["culprit"] for row in rows} == culprits
    assert {
        item["opcodes"][0]: item["culprit"]
        for item in json.loads(navigation.value.body())["items"]
    } == culprits


def test_the_feed_is_atom(reader: Page, site: Site) -> None:
    reader.goto(site.toy())
    address = reader.locator('link[type="application/atom+xml"]').evaluate(
        "link => link.href"
    )
    response = reader.request.get(address)
    assert response.headers["content-type"].startswith("application/atom+xml")
    atom = {"": "http://www.w3.org/2005/Atom"}
    entries = ElementTree.fromstring(response.body()).findall("entry", atom)
    assert {entry.findtext("id", namespaces=atom) for entry in entries} == set(
        map(site.regression, ["mul", "sub", "say"])
    )
    assert all(
        entry.findtext(tag, namespaces=atom)
        for entry in entries
        for tag in ["title", "updated"]
    )


def test_a_live_page_follows_the_server(page: Page, site: Site) -> None:
    page.clock.install()
    page.goto(site.toy("/queue"))
    page.locator("h1").evaluate("heading => { heading.textContent = 'Stale' }")
    page.clock.fast_forward(3000)
    expect(page.locator("h1")).to_have_text("Queue")

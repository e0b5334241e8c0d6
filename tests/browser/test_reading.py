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
    looks = cells.evaluate_all("all => all.map(a => [a.classList, a.textContent])")
    signs = {list(classes.values())[-1]: sign for classes, sign in looks}
    assert {"all", "most", "none", "broke", "fixed"} <= signs.keys()
    assert len(set(signs.values())) == len(signs)


def test_the_heatmap_is_one_tab_stop_and_is_walked_with_the_arrows(
    reader: Page, site: Site
) -> None:
    reader.goto(site.toy())
    reader.get_by_role("button", name="Filter").focus()
    reader.keyboard.press("Tab")
    first = reader.locator(".heatmap tbody tr").first
    expect(first.locator("a").last).to_be_focused()
    reader.keyboard.press("ArrowDown")
    reader.keyboard.press("ArrowLeft")
    expect(reader.locator("output")).to_have_text("mul at v2.0: 6 of 6 fail")
    reader.keyboard.press("Tab")
    expect(reader.locator(".heatmap :focus")).to_have_count(0)


def test_the_overview_says_first_how_the_branch_stands(
    reader: Page, site: Site
) -> None:
    reader.goto(site.toy())
    expect(reader.locator("h2").first).to_have_text("✗ main has 2 open regressions")
    expect(section(reader, "Pass rate")).to_contain_text("73.8%")


def test_the_chosen_branch_holds_across_tabs_links_and_forms(
    scriptless: Page, site: Site, history: History
) -> None:
    page = scriptless
    page.goto(site.toy())
    page.locator(".branches summary").click()
    page.get_by_role("link", name=BRANCH, exact=True).click()
    expect(page.locator("h2").first).to_have_text(f"✓ {BRANCH} is healthy")
    page.get_by_role("link", name="Regressions", exact=True).click()
    expect(page.locator(".regressions .title")).to_have_text([re.compile("sub")])
    page.get_by_role("link", name="Opcodes", exact=True).click()
    page.get_by_role("button", name="Filter").click()
    search(page, "mul")
    page.get_by_role("link", name="mul", exact=True).click()
    expect(page.locator(".lead")).to_contain_text(
        f"6 passing at {history.backport[:7]}"
    )
    expect(page.locator(".branches summary")).to_have_text(BRANCH)


def test_release_notes_list_what_changed(scriptless: Page, site: Site) -> None:
    scriptless.goto(site.toy("/releases"))
    expect(scriptless.locator(".heatmap tbody th").first).to_have_text("mul")
    scriptless.get_by_role("button", name="List what changed").click()
    expect(scriptless.locator("pre")).to_contain_text("### Broken - `mul` (6 cases)")


def test_a_refused_filter_keeps_what_was_typed(scriptless: Page, site: Site) -> None:
    scriptless.goto(site.toy("/compare"))
    compare(scriptless, "v1.0", "v9.9")
    expect(scriptless.get_by_role("alert")).to_contain_text("v9.9")
    expect(scriptless.get_by_label("From", exact=True)).to_have_value("v1.0")
    expect(scriptless.locator("[aria-invalid]")).to_have_value("v9.9")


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
        (r"\x21\x03", "sub r3"),
        ("0x0234", "mul r2"),
        ("  4005d0:  34 02    mul r2", "mul r2"),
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
    for text in [
        history.broke_mul,
        f"since {history.broke_mul[:7]}.",
        "table of codes",
    ]:
        scriptless.goto(site.url)
        search(scriptless, text)
        scriptless.get_by_role("link", name=history.broke_mul[:7]).click()
        expect(scriptless.locator("h1")).to_have_text("Tidy the table of codes")


def test_search_finds_a_regression_and_offers_to_try_what_is_unknown(
    operator: Page, site: Site
) -> None:
    operator.goto(site.toy())
    search(operator, "#" + site.regression("mul").rpartition("/")[2])
    expect(operator.locator(".regressions .title")).to_contain_text("mul")
    search(operator, "0xfe, 0xed")
    operator.get_by_role("link", name="Try it").click()
    expect(operator.get_by_label("Or bytes to decode")).to_have_value("feed")


def test_hex_stays_text_in_a_spreadsheet(reader: Page, site: Site) -> None:
    text = reader.request.get(site.toy("/opcodes/add?format=csv")).text()
    rows = csv.DictReader(text.splitlines())
    assert {row["outcome.observed"] for row in rows} == {f"'100{n}" for n in "1234"}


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


def test_a_refresh_keeps_the_scroll_position_and_a_half_written_comment(
    page: Page, site: Site
) -> None:
    page.clock.install()
    page.goto(site.sign_in_link)
    page.goto(site.regression("mul"))
    page.get_by_text("Bug report").click()
    page.get_by_label("Comment").fill("Half a thou")
    page.locator("h1").evaluate(
        """heading => {
          heading.textContent = 'Stale';
          heading.after(document.createElement('span'));
          document.querySelector('main').dataset.live = '';
        }"""
    )
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0
    page.clock.fast_forward(3000)
    expect(page.locator("h1")).to_contain_text("mul")
    page.keyboard.type("ght")
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    expect(page.locator("main details")).to_have_attribute("open", "")
    assert page.evaluate("scrollY") == scrolled

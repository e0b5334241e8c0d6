"""The API's paging, ETags and errors, and browsing its document."""

from collections.abc import Iterator

import pytest
from harness import Site
from playwright.sync_api import Page, expect
from toy import History

TOY = "/projects/toy"


@pytest.mark.parametrize(
    ("path", "inner"),
    [
        ("/projects?", None),
        (f"{TOY}/refs?", None),
        (f"{TOY}/commits?", None),
        (f"{TOY}/opcodes?", None),
        (f"{TOY}/regressions?", None),
        (f"{TOY}/opcodes/sub/history?", None),
        (f"{TOY}/heatmap?", "rows"),
        (f"{TOY}/opcodes/mul?", "cases"),
        (f"{TOY}/search?q=r1&", "cases"),
        (f"{TOY}/compare?from=v1.0&to=main&", "cases"),
        (f"{TOY}/variants/compare?from=wide&to=narrow&", "cases"),
    ],
)
def test_pages_add_up_to_the_list(site: Site, path: str, inner: str | None) -> None:
    def get(query: str) -> dict:
        reply = site.api(path + query)
        return reply[inner] if inner else reply

    def walk() -> Iterator[object]:
        page = get("limit=2")
        yield from page["items"]
        while page["next"]:
            page = get(f"limit=2&cursor={page['next']}")
            assert 1 <= len(page["items"]) <= 2
            yield from page["items"]

    whole = get("")
    assert whole["total"] == len(whole["items"]) > 2
    assert list(walk()) == whole["items"]


def test_the_api_shows_what_the_pages_do(site: Site, history: History) -> None:
    overview = site.api(TOY)
    assert (overview["open"]["total"], overview["fixed"]["total"]) == (2, 1)
    broke = site.api(f"{TOY}/commits?change=broke")["items"]
    assert [commit["sha"] for commit in broke] == [
        history.broke_say,
        history.broke_mul,
        history.broke_sub,
    ]
    compared = site.api(f"{TOY}/compare?from=v1.0&to=main&opcode=mul")
    assert compared["counts"] == {"broke": 6}
    case = site.api(f"{TOY}/suites/encoder/cases/{compared['cases']['items'][0]['id']}")
    assert case["history"][0]["commit"]["sha"] == history.broke_mul
    heatmap = site.api(f"{TOY}/heatmap?q=mul")
    squares = zip(
        heatmap["columns"], heatmap["rows"]["items"][0]["squares"], strict=True
    )
    assert [
        column["commit"]["sha"]
        for column, square in squares
        if square["change"] == "broke"
    ] == [history.broke_mul]
    assert site.api(f"{TOY}/variants")["items"] == ["narrow", "wide"]
    assert site.api(f"{TOY}/opcodes/ld%2Fst")["passing"] == 2
    assert site.api(f"{TOY}/commits/release%2F1.x")["sha"] == history.backport


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (TOY, 200, "mul"),
        (f"/api/v1{TOY}/opcodes", 200, "mul"),
        (f"{TOY}/opcodes/nosuch", 404, "has no opcode"),
        (f"/api/v1{TOY}/opcodes/nosuch", 404, "has no opcode"),
    ],
)
def test_replies_and_errors_are_compressed_on_request(
    reader: Page, site: Site, path: str, status: int, words: str
) -> None:
    for asked, given in [("gzip", "gzip"), ("identity", None)]:
        reply = reader.request.get(site.url + path, headers={"Accept-Encoding": asked})
        assert (reply.status, reply.headers.get("content-encoding")) == (status, given)
        assert words in reply.text()


def test_an_etag_holds_until_the_reply_changes(reader: Page, site: Site) -> None:
    address = f"{site.url}/api/v1{TOY}/opcodes"
    tag = reader.request.get(address).headers["etag"]
    for known in [tag, f'"other", W/{tag}']:
        again = reader.request.get(address, headers={"If-None-Match": known})
        assert (again.status, again.headers["etag"], again.body()) == (304, tag, b"")
    other = reader.request.get(f"{address}?status=fail", headers={"If-None-Match": tag})
    assert other.status == 200
    assert other.headers["etag"] != tag


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        (f"{TOY}/regressions?state=opne", 400, "`state` takes one of: open, fixed"),
        (f"{TOY}/compare?from=main", 400, "needs `to`"),
        (f"{TOY}/commits?cursor=soon", 400, "cursor"),
        (f"{TOY}/regressions/999/cases", 404, "no regression"),
        (f"{TOY}/variants/compare?from=wide&to=thin", 404, "thin"),
        ("/projects/secret/heatmap", 404, "private"),
        ("/nowhere", 404, "nothing"),
    ],
)
def test_an_error_is_a_problem(
    reader: Page, site: Site, path: str, status: int, detail: str
) -> None:
    reply = reader.request.get(f"{site.url}/api/v1{path}")
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.status == reply.json()["status"] == status
    assert detail in reply.json()["detail"]


def test_a_search_leaves_private_projects_out(reader: Page, site: Site) -> None:
    found = reader.request.get(f"{site.url}/api/v1/search?q=mul").json()["items"]
    assert [matches["project"] for matches in found] == ["toy", "empty"]


def test_the_document_can_be_browsed_and_tried_under_a_prefix(
    page: Page, prefixed: Site
) -> None:
    page.goto(f"{prefixed.url}/api/docs")
    page.get_by_text("The projects that the caller may read.").click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{prefixed.url}/api/v1/projects"):
        page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"name": "toy"')
    refused = page.request.get(f"{prefixed.url}/api/v1{TOY}/regressions?state=opne")
    assert refused.status == 400

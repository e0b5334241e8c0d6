"""Signing in, and what it allows."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Site
from playwright.sync_api import Page, expect
from toy import FORGE, MARKUP, PROXY_SECRET, USER_HEADER, History, through_proxy


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def comment(page: Page, text: str) -> None:
    page.get_by_label("Comment").fill(text)
    page.get_by_role("button", name="Save", exact=True).click()


@contextmanager
def other_site(html: str) -> Iterator[int]:
    """Serves one page on a loopback port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_the_printed_link_signs_in(page: Page, site: Site) -> None:
    page.goto(site.sign_in_link)
    expect(page).to_have_url(f"{site.url}/")
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()


def test_sign_in_by_form_and_triage_need_no_scripts(
    scriptless: Page, site: Site
) -> None:
    page = scriptless
    page.goto(site.regression("say"))
    expect(page.get_by_label("Comment")).to_have_count(0)
    page.locator("main").get_by_role("link", name="Sign in").click()
    sign_in(page, "a guess")
    expect(page.locator("main")).to_contain_text("unknown or revoked")
    sign_in(page, site.token("triage", "grace"))
    expect(page).to_have_url(site.regression("say"))

    page.get_by_label("State").select_option("acknowledged")
    page.get_by_label("Bug").fill("#12")
    comment(page, f"Mine: {MARKUP}")
    expect(page.locator(".lead")).to_contain_text("acknowledged")
    expect(page.get_by_role("link", name="#12")).to_have_attribute(
        "href", f"{FORGE}/issues/12"
    )
    expect(page.locator(".events li", has_text=f"Mine: {MARKUP}")).to_contain_text(
        "grace"
    )


def test_an_old_form_overwrites_nothing_and_a_form_sent_twice_posts_once(
    operator: Page, site: Site
) -> None:
    address = site.regression("say")
    first, stale, staler = operator, *(operator.context.new_page() for _ in range(2))
    for page in (first, stale, staler):
        page.goto(address)
    before = first.get_by_label("Bug").input_value()
    first.get_by_label("Bug").fill("#71")
    comment(first, "I have it")
    expect(first.get_by_label("Bug")).to_have_value("#71")

    # A browser sends the same fields again on a double click, scripts or none.
    stale.get_by_label("Comment").fill("Me too")
    stale.get_by_label("Comment").evaluate(
        """({ form }) => Promise.all([1, 2].map(() => fetch(form.action,
            { method: "POST", body: new URLSearchParams(new FormData(form)) })))"""
    )
    staler.get_by_label("Bug").fill("#72")
    with staler.expect_response(f"{address}/triage?*") as reply:
        comment(staler, "It is another bug")
    assert reply.value.status == 409
    expect(staler.locator("main")).to_contain_text('changed its bug to "#71"')

    first.reload()
    expect(first.get_by_label("Bug")).to_have_value("#71")
    for said in ("Me too", "It is another bug"):
        expect(first.locator(".events li", has_text=said)).to_have_count(1)
    first.get_by_label("Bug").fill(before)
    comment(first, "")


def test_a_bug_is_a_web_address_or_a_number(operator: Page, site: Site) -> None:
    operator.goto(site.regression("sub"))
    operator.get_by_label("Bug").fill("javascript:alert(1)")
    with operator.expect_navigation() as navigation:
        comment(operator, f"\nA long thought: {MARKUP}")
    assert navigation.value.status == 422
    expect(operator.get_by_role("alert")).to_contain_text("a bug is")
    expect(operator.locator("[aria-invalid]")).to_have_value("javascript:alert(1)")
    expect(operator.get_by_label("Bug")).to_be_focused()
    assert operator.locator("textarea").input_value() == f"\nA long thought: {MARKUP}"
    operator.goto(site.regression("sub"))
    expect(operator.get_by_label("Bug")).to_have_value("")


def test_a_proxy_names_the_user(page: Page, site: Site) -> None:
    page.set_extra_http_headers(through_proxy("edsger"))
    page.goto(site.regression("sub"))
    comment(page, "Through the proxy")
    expect(page.locator(".events li", has_text="Through the proxy")).to_contain_text(
        "edsger"
    )


@pytest.mark.parametrize(
    ("secret", "status"),
    [(None, 404), ("", 404), ("a guess", 404), (PROXY_SECRET, 200)],
)
def test_a_name_counts_only_with_the_proxys_secret(
    reader: Page, site: Site, secret: str | None, status: int
) -> None:
    headers = {USER_HEADER: "edsger"}
    headers |= {} if secret is None else {"Opwatch-Proxy-Secret": secret}
    private = reader.request.get(f"{site.url}/projects/secret", headers=headers)
    assert private.status == status


def test_back_shows_no_private_page_after_signing_out(page: Page, site: Site) -> None:
    page.goto(site.sign_in_link)
    page.goto(f"{site.url}/projects/secret/opcodes/add")
    expect(page.locator("h1")).to_have_text("add")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    page.go_back()
    expect(page.locator("main")).to_contain_text("needs a sign-in")


def test_writing_needs_the_triage_scope(page: Page, site: Site) -> None:
    triage = f"{site.regression('mul')}/triage"
    assert page.request.post(triage, form={"comment": "Uninvited"}).status == 401
    page.goto(f"{site.url}/sign-in?token={site.token('read', 'visitor')}")
    assert page.request.post(triage, form={"comment": "Uninvited"}).status == 403
    page.goto(site.regression("mul"))
    expect(page.locator("main")).not_to_contain_text("Uninvited")


# Browsers send the cookie from another port of the same host,
# and a proxy adds its header to everything.
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("by_proxy", [False, True], ids=["cookie", "proxy"])
def test_a_post_from_another_site_is_refused(
    page: Page, site: Site, host: str, by_proxy: bool
) -> None:
    if by_proxy:
        page.set_extra_http_headers(through_proxy("edsger"))
    else:
        page.goto(site.sign_in_link)
    regression = site.regression("mul")
    form = f"""<form method="post" action="{regression}/triage">
        <button name="comment" value="Forged">Go</button></form>"""
    with other_site(form) as port:
        page.goto(f"http://{host}:{port}/")
        with page.expect_navigation() as navigation:
            page.get_by_role("button").click()
    assert navigation.value.status == 403
    page.goto(regression)
    expect(page.get_by_label("Comment")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("Forged")


@pytest.mark.parametrize(
    ("onward", "location"),
    [
        ("/projects/toy", "/projects/toy"),
        ("https://forge.invalid/", "/"),
        ("//forge.invalid/", "/"),
        ("/\\forge.invalid/", "/"),
    ],
)
def test_signing_in_never_leads_to_another_site(
    page: Page, site: Site, onward: str, location: str
) -> None:
    response = page.request.get(f"{site.sign_in_link}&next={onward}", max_redirects=0)
    assert response.headers["location"] == location


def test_a_private_project_needs_a_sign_in(page: Page, site: Site) -> None:
    def expect_shown(shown: bool) -> None:
        for path in ["/", "/search?q=add", "/api/v1/projects"]:
            text = page.request.get(site.url + path).text()
            assert ("toy" in text, "secret" in text) == (True, shown), path
        for path in [
            "/projects/secret",
            "/projects/secret/opcodes/add",
            "/projects/secret/opcodes?format=csv",
            "/projects/secret/regressions.atom",
            "/projects/secret/queue",
            "/api/v1/projects/secret/regressions",
        ]:
            status = page.request.get(site.url + path).status
            assert status == (200 if shown else 404), path

    expect_shown(False)
    page.goto(site.sign_in_link)
    expect_shown(True)
    page.get_by_role("link", name="secret").click()
    expect(page.locator("h1")).to_have_text("secret")


def test_signing_in_returns_to_the_private_page(page: Page, site: Site) -> None:
    page.goto(f"{site.url}/projects/secret/opcodes/add")
    page.locator("main").get_by_role("link", name="Sign in").click()
    with page.expect_navigation():
        sign_in(page, site.token("read", "insider"))
    assert page.locator("h1").inner_text() == "add"


def test_a_failed_build_is_retried_from_the_queue(
    operator: Page, site: Site, history: History
) -> None:
    def runs() -> int:
        return len(site.api(f"/projects/toy/commits/{history.unbuildable}")["runs"])

    before = runs()
    operator.goto(site.toy("/queue"))
    with operator.expect_navigation():
        operator.locator("li", has_text=history.unbuildable[:7]).get_by_role(
            "button", name="Retry"
        ).first.click()
    expect(operator.locator("main")).to_contain_text("Nothing is running or waiting")
    expect(operator.locator("main")).to_contain_text("Tried 2 times")
    assert runs() > before


def test_sign_in_and_triage_work_under_a_prefix(page: Page, prefixed: Site) -> None:
    assert prefixed.url.endswith("/ci/opwatch")
    page.goto(prefixed.sign_in_link)
    page.get_by_role("link", name="mul").click()
    comment(page, "Under a prefix")
    expect(page).to_have_url(f"{prefixed.regression('mul')}#triage")
    expect(page.locator(".events")).to_contain_text("Under a prefix")
    assert (
        prefixed.regression("mul")
        in page.request.get(prefixed.toy("/regressions.atom")).text()
    )
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{prefixed.url}/")
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()

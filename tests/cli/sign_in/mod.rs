//! Browsers' sessions, and signing in through providers. A real Gitea does so in `forges::signing_in`.

mod provider;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use self::provider::{CLIENT, FakeProvider, SECRET};
use crate::harness::browser::{Browser, PUBLIC_URL, Page};
use crate::harness::database::{psql, socket, url};
use crate::harness::{SUITE, Service, Toy, eventually};

fn sql(toy: &Toy, statement: &str) -> String {
    psql(&url(&socket(toy), "opwatch", "postgres"), statement)
}

/// Lets time pass for every session, so that its rights are due to be asked for again.
pub fn wait_for_recheck(toy: &Toy) {
    sql(toy, "UPDATE sessions SET checked_at = checked_at - interval '5 minutes'");
}

/// Gives the toy this table `sign_in`, and two private projects: `toy`, with these keys, and `other`.
pub fn configure(toy: &Toy, table: &str, keys: &str) {
    let project = |name, keys| format!("[[project]]\nname = '{name}'\nprivate = true\n{keys}\n{SUITE}");
    let projects = project("toy", keys) + &project("other", "repo = 'repo'\nforge.repository = 'team/toy'");
    let top = format!("public_url = '{PUBLIC_URL}'\n[sign_in]\nsecret_env = 'TOY_CLIENT'\n{table}");
    toy.write("opwatch.toml", &format!("{top}\n{projects}"));
    toy.set_env("NO_PROXY", "127.0.0.1");
}

/// Starts a server, and waits until it has fetched both projects.
pub fn serve(toy: &Toy) -> Service {
    let server = Service::start(toy, "server", &[]);
    eventually("both have a branch", || (sql(toy, "SELECT count(*) FROM refs") == "2").then_some(()));
    server
}

fn toy_with(fake: &FakeProvider, provider: &str, more: &str, api: &str) -> Toy {
    let (toy, url) = (Toy::new(""), &fake.url);
    let table = format!("provider = '{provider}'\nurl = '{url}/'\nclient_id = '{CLIENT}'\n{more}");
    configure(&toy, &table, &format!("repo = 'repo'\nforge = {{ api_url = '{url}{api}', repository = 'team/toy' }}"));
    toy.set_env("TOY_CLIENT", SECRET);
    toy
}

fn sign_in(browser: &Browser) -> Page {
    browser.get("/sign-in/start?next=/projects/toy")
}

#[test]
fn a_session_outlives_the_server_and_a_backup_and_ends_when_it_should() {
    let toy = Toy::new("private = true");
    let mut up = Service::start(&toy, "up", &[]);
    let link = up.next_line().split_once("/sign-in").map(|(_, rest)| format!("/sign-in{rest}")).unwrap();
    let token = toy.token(&["--scope", "read", "--name", "kim"]);
    let [mut operator, mut kim, mut twin] = [(); 3].map(|()| Browser::new(&up));
    operator.get(&link).says(200, "operator <button");
    for browser in [&kim, &twin] {
        browser.post("/sign-in", &[("token", &token)]).says(200, "kim <button");
    }
    assert!(kim.session() != token && kim.session() != twin.session());
    assert_eq!(up.request("/api/v1/projects/toy").bearer_auth(kim.session()).send().unwrap().status(), 401);
    assert!(!sql(&toy, "SELECT name, encode(sha256, 'escape'), rights FROM sessions").contains(&kim.session()));
    eventually("it has a branch", || (sql(&toy, "SELECT count(*) FROM refs") == "1").then_some(()));

    assert_eq!(toy.run(&["backup", "dump", "--data", "data"]).code, 0);
    up.signal(Signal::SIGTERM);
    std::fs::remove_dir_all(toy.path("data/postgres")).unwrap();
    assert_eq!(toy.run(&["restore", "dump", "--data", "data"]).code, 0);
    let server = Service::start(&toy, "server", &[]);
    for browser in [&mut operator, &mut kim, &mut twin] {
        browser.server.clone_from(&server.url);
    }
    assert_eq!([operator.may("toy"), kim.may("toy")], ["triage", "read"]);
    Browser::new(&server).get(&link).says(200, "unknown or revoked");

    let copy = twin.clone();
    twin.post("/sign-out", &[("", ""); 0]).says(200, ">Sign in<");
    assert_eq!([copy.may("toy"), kim.may("toy")], ["nothing", "read"]);
    assert_eq!(toy.run(&["token", "sign-out", "operator", "--data", "data"]).stdout, "Signed out 1 browser.\n");
    assert_eq!([operator.may("toy"), kim.may("toy")], ["nothing", "read"]);

    sql(&toy, "UPDATE sessions SET expires_at = expires_at - interval '30 days'");
    assert_eq!(kim.may("toy"), "nothing");
    twin.post("/sign-in", &[("token", &token)]);
    assert_eq!((twin.may("toy"), &*sql(&toy, "SELECT count(*) FROM sessions")), ("read", "1"));
    assert_eq!(toy.run(&["token", "revoke", "1", "--data", "data"]).code, 0);
    assert_eq!(twin.may("toy"), "nothing");
}

/// Follows one person's access as it shrinks. `access` gives the forge's reply for (writes, reads, private).
fn rights_follow_the_forge(provider: &str, api: &str, access: fn(bool, bool, bool) -> Value) {
    let fake = FakeProvider::start();
    let toy = toy_with(&fake, provider, "", api);
    let server = serve(&toy);
    let browser = Browser::new(&server);
    fake.state().user = json!({ if provider == "github" { "login" } else { "username" }: "<b>kim" });
    fake.state().access = access(false, true, false);
    sign_in(&browser).says(403, "has no rights on any project");

    fake.state().access = access(true, true, true);
    browser.get("/sign-in?next=/a").says(200, &format!("href=\"{PUBLIC_URL}/sign-in/start?next=%2Fa\""));
    let page = sign_in(&browser);
    assert_eq!(page.url.path(), "/projects/toy");
    page.says(200, "&#60;b&#62;kim (127.0.0.1) <button");
    assert_eq!([browser.may("toy"), browser.may("other")], ["triage", "nothing"]);
    let issued = fake.state().access_token.clone();
    assert!(!sql(&toy, "SELECT encode(sealed, 'escape') FROM sessions").contains(&issued));

    // The access token has expired meanwhile, and the refresh token works once, however many requests come.
    fake.state().access = access(false, true, true);
    fake.state().access_token.clear();
    assert_eq!(browser.may("toy"), "triage");
    wait_for_recheck(&toy);
    let tabs = [(); 6].map(|()| browser.clone()).map(|tab| std::thread::spawn(move || tab.may("toy")));
    assert_eq!(tabs.map(|tab| tab.join().unwrap()), ["read"; 6]);

    for (down, rights) in [(true, "nothing"), (false, "read")] {
        fake.state().down = down;
        wait_for_recheck(&toy);
        assert_eq!(browser.may("toy"), rights);
    }

    fake.state().access_token.clear();
    fake.state().refresh_token.clear();
    wait_for_recheck(&toy);
    browser.get("/").says(200, ">Sign in<");
    assert_eq!(sql(&toy, "SELECT count(*) FROM sessions"), "0");
}

#[test]
fn rights_follow_github() {
    rights_follow_the_forge(
        "github",
        "/api/v3",
        |push, pull, private| json!({ "private": private, "permissions": { "push": push, "pull": pull } }),
    );
}

#[test]
fn rights_follow_gitlab() {
    rights_follow_the_forge("gitlab", "/api/v4", |push, pull, private| {
        let permissions = json!({ "pushCode": push, "downloadCode": pull });
        json!({ "visibility": if private { "private" } else { "public" }, "userPermissions": permissions })
    });
}

#[test]
fn only_a_good_id_token_for_this_browser_signs_in_and_only_the_config_gives_rights() {
    let fake = FakeProvider::start();
    let grants = "groups_claim = 'roles'\n\
                  [[sign_in.grant]]\nscope = 'triage'\nprojects = ['toy']\ngroups = ['asm']\nsubjects = ['7']\n\
                  [[sign_in.grant]]\nscope = 'read'\nemails = ['Kim@opwatch.invalid']";
    let toy = toy_with(&fake, "oidc", grants, "");
    let server = serve(&toy);
    let with = |claims: Value| {
        fake.state().claims = claims;
        let browser = Browser::new(&server);
        (sign_in(&browser), browser)
    };
    let email = "kim@opwatch.invalid";
    for (claims, rights) in [
        (json!({ "roles": ["x", "asm"] }), ["triage", "nothing"]),
        (json!({ "email": email, "email_verified": true }), ["read", "read"]),
        (json!({ "email": email, "email_verified": true, "roles": "asm" }), ["triage", "read"]),
        (json!({ "email": email, "groups": ["asm"], "preferred_username": "7" }), ["nothing", "nothing"]),
    ] {
        let (_, browser) = with(claims.clone());
        assert_eq!([browser.may("toy"), browser.may("other")], rights, "{claims}");
    }
    for (claim, wrong) in [
        ("aud", json!("another")),
        ("azp", json!("another")),
        ("iss", json!("http://another.invalid")),
        ("exp", json!(1000)),
        ("nonce", json!("another")),
        ("sub", json!("7")),
    ] {
        with(json!({ "roles": ["asm"], claim: wrong })).0.says(403, "did not confirm");
    }
    fake.state().signing_key = "another";
    with(json!({ "roles": ["asm"] })).0.says(403, "did not confirm");
    fake.state().signing_key = SECRET;

    let [first, second] = [(); 2].map(|()| Browser::new(&server));
    let answer = first.step(first.step("/sign-in/start?next=//another.invalid").url.as_str()).url;
    second.get(answer.as_str()).says(400, "not begun in this browser");
    second.step("/sign-in/start");
    second.get(answer.as_str()).says(400, "not begun in this browser");
    assert_eq!(first.get(answer.as_str()).url.as_str(), format!("{PUBLIC_URL}/"));
    first.get(answer.as_str()).says(400, "not begun in this browser");

    // The tokens of one provider are not shown to the next.
    assert_eq!(first.may("toy"), "triage");
    let config = std::fs::read_to_string(toy.path("opwatch.toml")).unwrap();
    toy.write("opwatch.toml", &config.replace(CLIENT, "successor"));
    server.send(Signal::SIGHUP);
    eventually("the session is worth nothing", || (first.may("toy") == "nothing").then_some(()));
    fake.state().down = true;
    sign_in(&first).says(502, "no usable answer");
}

#[test]
fn a_sign_in_that_cannot_work_stops_the_start() {
    let toy = Toy::new("");
    let refused = |cause: &str| toy.run(&["server", "--listen", "127.0.0.1:0"]).refused(cause);
    let grant = "[[sign_in.grant]]\nscope = 'read'";
    for (provider, more, cause) in [
        ("oidc", String::new(), "opwatch.toml:2: with `oidc`, nobody has any rights"),
        ("oidc", grant.into(), "needs `groups`, `emails` or `subjects`"),
        ("oidc", format!("{grant}\ngroups = ['a']\nprojects = ['tyo']"), "the project \"tyo\""),
        ("gitea", format!("{grant}\ngroups = ['a']"), "a forge gives the rights itself"),
        ("gitea", "recheck = '1d'".into(), "`recheck` must be"),
        ("gitea", String::new(), "TOY_CLIENT must hold"),
    ] {
        let table = format!("provider = '{provider}'\nurl = 'http://forge.invalid'\nclient_id = 'c'\n{more}");
        configure(&toy, &table, "repo = 'repo'");
        refused(cause);
    }
    toy.set_env("TOY_CLIENT", SECRET);
    refused("no project's repository is on http://forge.invalid");
}

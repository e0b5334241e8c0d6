//! Signing in through a real Gitea, as a forge and as an OpenID Connect provider.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use super::gitea::Gitea;
use crate::harness::browser::{Browser, PUBLIC_URL, Page};
use crate::harness::{Toy, text};
use crate::sign_in::{configure, serve, wait_for_recheck};

const PASSWORD: &str = "a password for Kim";

/// Answers Gitea's question whether to let opwatch in.
fn answer(browser: &Browser, gitea: &Gitea, granted: &str) -> Page {
    let question = browser.get("/sign-in/start?next=/projects/toy");
    question.says(200, "/login/oauth/grant");
    let mut form = question.fields();
    form.insert("granted".into(), granted.into());
    browser.post(&format!("{}/login/oauth/grant", gitea.url), &form)
}

#[test]
fn a_real_gitea_signs_people_in_and_their_rights_follow_it() {
    let (gitea, toy) = (Gitea::start(), Toy::new(""));
    let call = |method, path: &str, body: Value| gitea.call(method, path, &body).unwrap();
    gitea.post("/user/repos", json!({ "name": "toy", "private": true, "default_branch": "main" }));
    let collaborator = "/repos/team/toy/collaborators/kim";
    let repo = format!("{}/team/toy.git", gitea.url).replace("://", &format!("://team:{}@", gitea.token));
    toy.git(&["-c", "http.proxy=", "push", "--quiet", &repo, "main"]);
    let register = |provider: &str, more: &str| {
        let back = format!("{PUBLIC_URL}/sign-in/callback");
        let application = json!({ "name": provider, "redirect_uris": [back], "confidential_client": true });
        let client = gitea.post("/user/applications/oauth2", application);
        let table =
            format!("provider = '{provider}'\nurl = '{}'\nclient_id = {}\n{more}", gitea.url, client["client_id"]);
        configure(&toy, &table, &format!("repo = '{repo}'"));
        toy.set_env("TOY_CLIENT", text(&client["client_secret"]));
        client["id"].clone()
    };
    register("gitea", "");
    let mut server = serve(&toy);

    let (mut browser, sign_up) = (Browser::new(&server), format!("{}/user/sign_up", gitea.url));
    let mut form = browser.get(&sign_up).fields();
    let kim = [("user_name", "kim"), ("email", "kim@opwatch.invalid"), ("password", PASSWORD), ("retype", PASSWORD)];
    form.extend(kim.map(|(name, value)| (name.into(), value.into())));
    browser.post(&sign_up, &form).says(200, "/user/logout");
    call(Method::PUT, collaborator, json!({ "permission": "write" }));
    answer(&browser, &gitea, "false").says(403, "access_denied");
    answer(&browser, &gitea, "true").says(200, "kim (127.0.0.1) <button");
    assert_eq!([browser.may("toy"), browser.may("other")], ["triage", "nothing"]);

    server.signal(Signal::SIGTERM);
    let mut server = serve(&toy);
    browser.server.clone_from(&server.url);
    call(Method::PUT, collaborator, json!({ "permission": "read" }));
    wait_for_recheck(&toy);
    assert_eq!(browser.may("toy"), "read");
    call(Method::DELETE, collaborator, Value::Null);
    wait_for_recheck(&toy);
    assert_eq!(browser.may("toy"), "nothing");

    // As an OpenID Connect provider, it gives an organisation's name as a group.
    server.signal(Signal::SIGTERM);
    let grant = "[[sign_in.grant]]\nscope = 'triage'\nprojects = ['toy']\ngroups = ['makers']\n\
                 [[sign_in.grant]]\nscope = 'read'\nemails = ['kim@opwatch.invalid']";
    let application = register("oidc", &format!("scopes = ['profile', 'email', 'groups']\n{grant}"));
    gitea.post("/orgs", json!({ "username": "makers" }));
    let owners = call(Method::GET, "/orgs/makers/teams", Value::Null)[0]["id"].clone();
    let member = format!("/teams/{owners}/members/kim");
    call(Method::PUT, &member, Value::Null);
    let server = serve(&toy);
    browser.server.clone_from(&server.url);
    browser.get("/").says(200, ">Sign in<");
    answer(&browser, &gitea, "true").says(200, "kim@opwatch.invalid (127.0.0.1) <button");
    assert_eq!([browser.may("toy"), browser.may("other")], ["triage", "read"]);
    call(Method::DELETE, &member, Value::Null);
    wait_for_recheck(&toy);
    assert_eq!(browser.may("toy"), "read");
    call(Method::DELETE, &format!("/user/applications/oauth2/{application}"), Value::Null);
    wait_for_recheck(&toy);
    assert_eq!(browser.may("toy"), "nothing");
}

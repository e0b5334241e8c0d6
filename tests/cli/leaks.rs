//! What a stranger, or a stranger's commit, must not learn.

use crate::harness::{SUITE, Service, Toy, git_in};

#[test]
fn a_submodule_reaches_no_repository_of_this_machine_unless_it_is_listed() {
    let toy = Toy::new("build = 'cat lib/plan; cat ops/* >built'");
    toy.write("secret/plan", "the plan\n");
    for arguments in [&["init", "--quiet"][..], &["add", "plan"], &["commit", "--quiet", "--message", "Start"]] {
        git_in(&toy.path("secret"), arguments);
    }
    toy.git(&["submodule", "--quiet", "add", "../secret", "lib"]);
    let path = toy.path("secret").display().to_string();
    for url in ["../secret".to_owned(), path.clone(), format!("file://{path}"), format!("localhost:{path}")] {
        toy.write("repo/.gitmodules", &format!("[submodule \"lib\"]\npath = lib\nurl = {url}\n"));
        toy.commit("Add a submodule");
        let ran = toy.run(&["check", "--commit", "main"]);
        ran.refused("add it to `submodule_repos`");
        assert!(!ran.stderr.contains("the plan"), "{url}");
    }
    toy.configure("build = 'cat lib/plan; cat ops/* >built'\nsubmodule_repos = ['../secret']", SUITE);
    let ran = toy.run(&["check", "--commit", "main~1"]);
    assert!(ran.code == 0 && ran.stderr.contains("the plan"), "{}", ran.stderr);
}

#[test]
fn check_shows_its_builds_and_tools_no_secret() {
    let toy = Toy::new("");
    let unseen = "test -z \"$TOY_SECRET$OPWATCH_TOKEN\"";
    let suite = SUITE.replace("\"sh asm.sh\"", &format!("'{unseen} && sh asm.sh'"));
    toy.configure(&format!("build = '{unseen} && cat ops/* >built'"), &suite);
    let ran = toy.run_with(&["check"], &[("OPWATCH_TOKEN", "token")]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

#[test]
fn a_proxy_needs_a_secret() {
    let toy = Toy::new("");
    let projects = std::fs::read_to_string(toy.path("opwatch.toml")).unwrap();
    let start = |keys: &str| {
        toy.write("opwatch.toml", &format!("# Behind a proxy\nuser_header = 'user'\n{keys}\n{projects}"));
        toy.run(&["server", "--data", "data", "--listen", "127.0.0.1:0"])
    };
    start("").refused("opwatch.toml:2: `user_header` needs `proxy_secret_env`");
    start("proxy_secret_env = 'TOY_SECRET'").refused("of at least 16 characters");
}

#[test]
fn a_webhook_and_a_worker_cannot_tell_a_private_project_from_none() {
    let toy = Toy::new("");
    let other = |name| format!("[[project]]\nname = '{name}'\nrepo = 'repo'\nprivate = true\n{SUITE}");
    toy.configure("private = true", &format!("{SUITE}{}{}", other("unhooked"), other("own")));
    let server = Service::start(&toy, "server", &[]);
    let token = toy.token(&["--scope", "worker", "--project", "own"]);
    let replies = |project: &str| {
        let hook = server.post(&format!("/hooks/{project}")).body("{}");
        let git = server.request(&format!("/worker/v1/git/{project}/info/refs")).bearer_auth(&token);
        [hook, git].map(|request| request.send().map(|reply| (reply.status(), reply.text().unwrap())).unwrap())
    };
    assert_eq!([replies("toy"), replies("unhooked")], [replies("none"), replies("none")]);
    assert_eq!(server.push("secret"), 202);
}

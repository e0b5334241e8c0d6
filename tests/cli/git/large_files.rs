//! Git LFS, with the real client.

use super::host::{Host, TOKEN};
use crate::harness::{SUITE, Service, Toy, blame, git_in, pair, text};

const BUILD: &str = "set -e; git describe --tags --dirty | grep -v dirty; lib/tool; cat ops/* >built";

/// The toy's opcodes, its corpus and a program in its submodule are all large files.
fn toy_with_large_files() -> (Toy, Host) {
    let toy = Toy::new("");
    let host = Host::start(toy.path(""));
    toy.write_program("lib/tool", "echo the whole tool");
    toy.write("repo/corpus/cases.tsv", &Toy::table());
    git_in(&toy.path("lib"), &["init", "--quiet"]);
    for (repo, patterns) in [("lib", &["tool"][..]), ("repo", &["ops/*", "*.tsv"])] {
        let git = |arguments: &[&str]| git_in(&toy.path(repo), arguments);
        git(&["lfs", "install", "--local", "--skip-repo"]);
        git(&[&["lfs", "track"], patterns].concat());
        git(&["add", "--all"]);
        git(&["add", "--renormalize", "."]);
        git(&["commit", "--quiet", "--message", "Use LFS"]);
    }
    let module = git_in(&toy.path("lib"), &["rev-parse", "HEAD"]);
    toy.write("repo/.gitmodules", "[submodule \"lib\"]\npath = lib\nurl = ../lib.git\n");
    toy.write("repo/.lfsconfig", &format!("[lfs]\nurl = {}/trap\nfetchexclude = *\n", host.url));
    std::fs::create_dir(toy.path("repo/lib")).unwrap();
    toy.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{module},lib")]);
    toy.commit("Add a submodule");
    toy.git(&["tag", "--force", "good"]);
    // A mirror's `HEAD` names this branch, and git-lfs would read `.lfsconfig` there.
    toy.git(&["branch", "master"]);

    toy.write("gitconfig", "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired = true\n");
    toy.set_env("GIT_CONFIG_GLOBAL", toy.path("gitconfig").to_str().unwrap());
    toy.set_env("TOY_TOKEN", TOKEN);
    toy.set_env("NO_PROXY", "127.0.0.1");
    (toy, host)
}

fn configure(toy: &Toy, repo: &str, corpus: &str, keys: &str) {
    let suite = SUITE.replace("dir = \"corpus\"", corpus);
    let project = format!("[[project]]\nname = 'toy'\nrepo = '{repo}'\nexplain = false\nbuild = '{BUILD}'");
    toy.write("opwatch.toml", &format!("{project}\n{keys}\n{suite}"));
}

#[test]
fn large_files_come_from_where_their_commit_does_and_only_listed_submodules_get_credentials() {
    let (toy, host) = toy_with_large_files();
    let culprit = toy.set("add", "11");
    toy.idle(1);
    host.records().private.push("/repo.git");
    let (repo, token) = (format!("{}/repo.git", host.url), "credentials.token_env = 'TOY_TOKEN'");
    configure(&toy, &repo, "tree = 'corpus', pin = 'good'", &format!("{token}\nincremental = true"));
    let ran = toy.run(&["bisect", "--data", "data", "--json", "--good", "good", "--bad", "main"]);
    assert_eq!(blame(&ran.json()["regressions"]), [pair("add", &culprit)]);
    assert!(!ran.stderr.contains("tried again"), "{}", ran.stderr);

    let check = || toy.run(&["check", "--commit", "good"]);
    configure(&toy, &repo, "tree = 'corpus'", token);
    host.records().private.push("/lib.git/info/lfs");
    check().refused("add it to `submodule_repos`");
    let calls = std::mem::take(&mut host.records().calls);
    assert!(calls.iter().any(|(path, _)| path.starts_with("/lib.git/info/lfs/content")), "{calls:?}");
    let proper =
        |(path, shown): &(String, bool)| path.starts_with("/repo.git/") || path.starts_with("/lib.git/") && !shown;
    assert!(calls.iter().all(proper), "{calls:?}");

    configure(&toy, &repo, "tree = 'corpus'", &format!("{token}\nsubmodule_repos = ['../lib.git']"));
    let ran = check();
    assert!(ran.code == 0 && ran.stderr.contains("the whole tool"), "{}", ran.stderr);

    // A repository on this machine is read directly.
    std::os::unix::fs::symlink(toy.path("lib/.git"), toy.path("lib.git")).unwrap();
    let listed = "submodule_repos = ['../lib.git']";
    configure(&toy, "repo", "tree = 'corpus'", listed);
    assert_eq!(check().code, 0);
    std::fs::remove_dir_all(toy.path("repo/.git/lfs")).unwrap();
    check().refused("set `lfs = false`");
    configure(&toy, "repo", "tree = 'corpus'", &format!("{listed}\nlfs = false"));
    check().refused("version: not found");
}

#[test]
fn a_commit_is_checked_against_a_pin_that_came_later_and_holds_large_files() {
    let (toy, host) = toy_with_large_files();
    toy.write("repo/corpus/cases.tsv", &format!("{}nop\t00\n", Toy::table()));
    toy.commit("Test an opcode that is to come");
    toy.git(&["tag", "later"]);
    configure(&toy, &format!("{}/repo.git", host.url), "tree = 'corpus', pin = 'later'", "");
    assert_eq!(toy.run(&["check", "--json", "--commit", "good"]).troubled(), ["nop fail"]);
}

#[test]
fn a_cases_command_gets_the_checkout_that_the_workers_had() {
    let (toy, _host) = toy_with_large_files();
    std::os::unix::fs::symlink(toy.path("lib/.git"), toy.path("lib.git")).unwrap();
    toy.write("repo/table", "add 01\n");
    toy.commit("Keep the opcodes out of LFS");
    toy.write("repo/table", "add 11\n");
    let culprit = toy.commit("Renumber add");
    std::fs::remove_dir_all(toy.path("repo/.git/lfs")).unwrap();
    let build = "build = 'grep -q ^version lib/tool && cp table built'";
    toy.configure(&format!("{build}\nlfs = false\nsubmodule_repos = ['../lib.git']"), SUITE);
    let up = Service::start(&toy, "up", &[]);
    up.await_culprits(&[pair("add", &culprit)]);
    let words = shlex::split(text(&up.api("/regressions/1")["reproduce"])).unwrap();
    let mut command = toy.command(&words[1..].iter().map(String::as_str).collect::<Vec<_>>());
    let output = command.current_dir(toy.path("repo")).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(said.contains("observed  11"), "{said}");
}

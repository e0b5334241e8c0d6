//! A real Gitea, with a private repository.

use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::unistd::{User, geteuid};
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::fakes::{FakeForge, SLACK_PATH};
use crate::harness::{Ci, Place, SUITE, Service, Toy, blame, eventually, pair, text};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/gitea/bin/gitea");
const REPO: &str = "/repos/team/toy";

pub struct Gitea {
    child: Child,
    pub url: String,
    ssh_port: u16,
    pub token: String,
    client: Client,
    place: Place,
}

impl Gitea {
    pub fn start() -> Self {
        let place = Place::new();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, ssh_port] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\nOFFLINE_MODE = true\n\
             START_SSH_SERVER = true\nSSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh_port}\nBUILTIN_SSH_SERVER_USER = git\n\
             SSH_SERVER_HOST_KEYS = {}\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
             [security]\nINSTALL_LOCK = true\n[webhook]\nALLOWED_HOST_LIST = loopback\nDELIVER_TIMEOUT = 120\n\
             [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n[log]\nLEVEL = error\n",
            place.path("host").display()
        );
        place.write("app.ini", &settings);
        make_key(&place, "host");
        // Gitea won't run as root, and another user may not be able to reach the checkout.
        let installed = Command::new("install").arg(PROGRAM).arg(place.path("gitea")).status().unwrap();
        assert!(installed.success(), "run `scripts/install-deps test`");
        let user = geteuid().is_root().then(|| User::from_name("nobody").unwrap().unwrap());
        for (user, name) in user.iter().flat_map(|user| ["", "app.ini", "host"].map(|name| (user, name))) {
            chown(place.path(name), Some(user.uid.as_raw()), None).unwrap();
        }
        let gitea = |arguments: &str| {
            let mut command = Command::new(place.path("gitea"));
            command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", place.path(""));
            command.current_dir(place.path("")).arg("--config").arg(place.path("app.ini")).args(arguments.split(' '));
            if let Some(user) = &user {
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            }
            command
        };
        let run = |arguments| {
            let output = gitea(arguments).output().unwrap();
            assert!(output.status.success(), "{arguments}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        run("migrate");
        let said = run(
            "admin user create --username team --email team@opwatch.invalid --random-password --must-change-password=false --access-token",
        );
        let token =
            said.lines().find(|line| line.starts_with("Access token")).unwrap().rsplit(' ').next().unwrap().to_owned();
        drop(listeners);
        let child = gitea("web").stdin(Stdio::null()).spawn().unwrap();
        let client = Client::builder().no_proxy().timeout(None).build().unwrap();
        let mut gitea = Self { child, url: format!("http://127.0.0.1:{port}"), ssh_port, token, client, place };
        eventually("Gitea starts", || {
            assert!(gitea.child.try_wait().unwrap().is_none(), "Gitea stopped");
            gitea.client.get(format!("{}/api/v1/version", gitea.url)).send().ok()
        });
        gitea
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let request = self.client.request(method, format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token);
        let reply = request.json(body).send().unwrap();
        if reply.status().is_success() { Ok(reply.json().unwrap_or_default()) } else { Err(reply.text().unwrap()) }
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.call(Method::POST, path, &body).unwrap()
    }

    /// Another token of the same user.
    fn token_with(&self, scopes: &str) -> String {
        let request =
            self.client.post(format!("{}/api/v1/users/team/tokens", self.url)).basic_auth("team", Some(&self.token));
        let body = json!({ "name": scopes, "scopes": scopes.split(',').collect::<Vec<_>>() });
        let made: Value = request.json(&body).send().unwrap().json().unwrap();
        made["sha1"].as_str().unwrap_or_else(|| panic!("{made}")).to_owned()
    }

    /// Waits for a commit's status to reach a state, and returns its description.
    #[track_caller]
    fn shows(&self, sha: &str, context: &str, state: &str) -> String {
        eventually(&format!("{context} of {sha} is {state}"), || {
            let combined = self.call(Method::GET, &format!("{REPO}/commits/{sha}/status"), &Value::Null).unwrap();
            let mut statuses = combined["statuses"].as_array()?.iter();
            let status = statuses.find(|status| status["context"] == context && status["status"] == state)?;
            Some(text(&status["description"]).to_owned())
        })
    }

    /// Waits for a request's last comment to hold the words, and returns all of them.
    #[track_caller]
    fn says(&self, number: u32, words: &str) -> Vec<Value> {
        eventually(&format!("request {number} says {words}"), || {
            let comments = self.call(Method::GET, &format!("{REPO}/issues/{number}/comments"), &Value::Null).unwrap();
            text(&comments.as_array()?.last()?["body"]).contains(words).then(|| comments.as_array().unwrap().clone())
        })
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns its public half.
fn make_key(place: &Place, name: &str) -> String {
    let made = Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"])
        .arg(place.path(name))
        .status();
    assert!(made.unwrap().success());
    std::fs::set_permissions(place.path(name), std::fs::Permissions::from_mode(0o600)).unwrap();
    std::fs::read_to_string(place.path(&format!("{name}.pub"))).unwrap()
}

/// Gives the toy this `repo` and these keys. Its build fails if it can see a credential.
fn configure(toy: &Toy, repo: &str, keys: &str) {
    let hidden = format!("! env | grep -e TOKEN -e OPWATCH_SSH && test ! -e \"{}\"", toy.path("my key").display());
    toy.configure(&format!("build = '{hidden} && cat ops/* >built'\npoll = '1h'\nprivate = false\n{keys}"), SUITE);
    toy.edit_config("'repo'", &format!("'{repo}'"));
    toy.edit_config("'github'", "'gitea'");
}

#[test]
fn a_pull_request_on_a_real_gitea_goes_red_and_then_green_and_no_credential_shows() {
    let (gitea, toy) = (Gitea::start(), Toy::new(""));
    gitea.post("/user/repos", json!({ "name": "toy", "private": true, "default_branch": "main" }));
    let repo = format!("{}/team/toy.git", gitea.url);
    let with_password = repo.replace("://", &format!("://team:{}@", gitea.token));
    let push = |more: &[&str]| toy.git(&[&["-c", "http.proxy=", "push", "--quiet", &with_password], more].concat());
    let broken = toy.propose("main", "refs/heads/tidy", "mul", "13");
    push(&["main", "tidy", "good"]);

    let forge = "forge = { token_env = 'TOY_TOKEN', pace = '0s' }";
    configure(&toy, &repo, &format!("{forge}\ncredentials = {{ token_env = 'TOY_TOKEN' }}"));
    for (name, value) in
        [("TOY_TOKEN", &*gitea.token), ("NO_PROXY", "127.0.0.1"), ("GIT_TRACE", toy.path("trace").to_str().unwrap())]
    {
        toy.set_env(name, value);
    }
    let up = Service::start(&toy, "up", &[]);
    let hook = json!({ "url": format!("{}/hooks/toy", up.url), "content_type": "form", "secret": "secret" });
    gitea.post(
        &format!("{REPO}/hooks"),
        json!({ "type": "gitea", "active": true, "events": ["push", "pull_request"], "config": hook }),
    );
    let open = json!({ "head": "tidy", "base": "main", "title": "Tidy" });
    eventually("Gitea has seen the push", || gitea.call(Method::POST, &format!("{REPO}/pulls"), &open).ok());
    assert!(gitea.shows(&broken, "opwatch", "failure").contains("mul"));
    let red = gitea.says(1, "`mul`");

    let fixed = toy.propose(&broken, "refs/heads/tidy", "mul", "03");
    push(&["tidy"]);
    gitea.shows(&fixed, "opwatch", "success");
    let green = gitea.says(1, &format!("Commit `{}`", &fixed[..7]));
    assert_eq!((green.len(), &green[0]["id"], text(&green[0]["body"]).contains("mul")), (1, &red[0]["id"], false));

    // Anyone who can read a repository may push a request in this way, so it counts as a fork's.
    let unvetted = toy.propose("main", "refs/spare/unvetted", "sub", "12");
    push(&["refs/spare/unvetted:refs/for/main/other"]);
    up.pull_request(&unvetted, "needs-approval");

    let culprit = toy.set("add", "11");
    push(&["main"]);
    assert!(gitea.shows(&culprit, "opwatch/culprit", "failure").ends_with("broke add"));
    for page in ["", "/requests", "/deliveries", "/queue", "/regressions/1"] {
        assert!(!up.get(&format!("/projects/toy{page}")).1.contains(&gitea.token));
    }
    drop(up);

    // A submodule's other host asks for credentials, and gets none.
    let other = FakeForge::start();
    toy.write("repo/.gitmodules", &format!("[submodule \"m\"]\npath = m\nurl = {}/m.git\n", other.url));
    toy.git(&["add", ".gitmodules"]);
    toy.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},m", "1".repeat(40))]);
    toy.git(&["commit", "--quiet", "--message", "Add a submodule"]);
    push(&["main:module"]);
    configure(&toy, &with_password, "");
    let ran = toy.run(&["check", "--commit", "module"]);
    ran.refused("can't fetch the submodule m");
    let calls = std::mem::take(&mut other.records().calls);
    assert!(
        !calls.is_empty() && calls.iter().all(|call| call.status == 401 && !call.headers.contains_key("authorization"))
    );
    let trace = std::fs::read_to_string(toy.path("trace")).unwrap();
    assert!(trace.contains("git-remote-http") && !(trace + &ran.stderr).contains(&gitea.token));

    gitea.post(
        &format!("{REPO}/keys"),
        json!({ "title": "opwatch", "key": make_key(&toy, "my key"), "read_only": true }),
    );
    let ssh = format!("ssh://git@127.0.0.1:{}/team/toy.git", gitea.ssh_port);
    let by_key = "credentials = { ssh_key = 'my key', known_hosts = 'my hosts' }";
    let bisect = || toy.run(&["bisect", "--data", "data", "--json", "--good", "good", "--bad", "main"]);
    configure(&toy, &ssh, &format!("{by_key}\nmounts = ['.']"));
    bisect().refused("which builds can read");
    configure(&toy, &ssh, by_key);
    bisect().refused("Host key verification failed");
    let host = std::fs::read_to_string(gitea.place.path("host.pub")).unwrap();
    toy.write("my hosts", &format!("[127.0.0.1]:{} {host}", gitea.ssh_port));
    assert_eq!(blame(&bisect().json()["regressions"]), [pair("add", &culprit)]);
}

#[test]
fn a_click_opens_a_request_with_the_repair_and_nothing_is_pushed_before() {
    let (gitea, toy, chat) = (Gitea::start(), Toy::new(""), FakeForge::start());
    gitea.post("/user/repos", json!({ "name": "toy", "private": true, "default_branch": "main" }));
    let repo = format!("{}/team/toy.git", gitea.url);
    let with_password = repo.replace("://", &format!("://team:{}@", gitea.token));
    let git = |verb: &str, name: &str| toy.git(&["-c", "http.proxy=", verb, "--quiet", &with_password, name]);
    git("push", "main");
    let keys = "forge = { token_env = 'TOY_TOKEN', pace = '0s' }\ncredentials = { token_env = 'TOY_TOKEN' }";
    configure(&toy, &repo, &format!("{keys}\nexplain = true\nannounce = {{ slack_env = 'TOY_SLACK' }}"));
    toy.edit_config("'1h'", "'300ms'");
    for (name, value) in
        [("TOY_TOKEN", &*gitea.token), ("NO_PROXY", "127.0.0.1"), ("TOY_SLACK", &format!("{}{SLACK_PATH}", chat.url))]
    {
        toy.set_env(name, value);
    }
    let up = Service::start(&toy, "up", &[]);
    up.settle(&toy.git(&["rev-parse", "HEAD"]));
    toy.write("repo/notes", "Harmless\n");
    let culprit = toy.set("mul", "13");
    git("push", "main");
    let said = eventually("chat hears of the repair", || chat.records().chat.get(1).cloned());
    assert!(said.contains("Guilty: `ops/mul:1`\nA repair is proven"), "{said}");
    assert_eq!(git("ls-remote", "refs/heads/*").lines().count(), 1);

    let ci = Ci::new(&toy, &up);
    let propose = |base: &str| ci.post("/regressions/1/repair", json!({ "base": base }));
    assert_eq!(propose("0123456").0, 422);
    let opened = eventually("Gitea has seen the branch", || Some(propose(&culprit)).filter(|own| own.0 == 200));
    assert_eq!((&opened, text(&opened.1["url"])), (&propose(&culprit), &*format!("{}/team/toy/pulls/1", gitea.url)));
    let request = gitea.call(Method::GET, &format!("{REPO}/pulls/1"), &Value::Null).unwrap();
    assert_eq!([&request["title"], &request["base"]["ref"]], ["Repair mul", "main"]);
    git("fetch", text(&request["head"]["ref"]));
    assert_eq!(toy.git(&["diff", "--name-only", "good", "FETCH_HEAD"]), "notes");
    assert!(up.get("/projects/toy/regressions/1").1.contains("/pulls/1"));
}

#[test]
fn requests_that_changed_while_the_server_was_down_are_caught_up_with_after_a_rename() {
    let (gitea, toy) = (Gitea::start(), Toy::new(""));
    gitea.post("/user/repos", json!({ "name": "toy", "private": true, "default_branch": "main" }));
    let repo = format!("{}/team/toy.git", gitea.url);
    let with_password = repo.replace("://", &format!("://team:{}@", gitea.token));
    let heads = ["11", "12", "13"].map(|answer| toy.propose("main", &format!("refs/heads/b{answer}"), "mul", answer));
    toy.git(&["-c", "http.proxy=", "push", "--quiet", "--all", &with_password]);
    let open = |repository: &str, branch: &str| {
        let (path, body) = (format!("{repository}/pulls"), json!({ "head": branch, "base": "main", "title": "Tidy" }));
        eventually("Gitea has seen the push", || gitea.call(Method::POST, &path, &body).ok());
    };
    configure(
        &toy,
        &repo,
        "forge = { token_env = 'TOY_TOKEN', pace = '0s' }\ncredentials = { token_env = 'TOY_READ' }",
    );
    for (name, value) in [("TOY_TOKEN", &*gitea.token), ("TOY_READ", &gitea.token), ("NO_PROXY", "127.0.0.1")] {
        toy.set_env(name, value);
    }
    open(REPO, "b11");
    let server = Service::start(&toy, "server", &[]);
    gitea.shows(&heads[0], "opwatch", "pending");
    drop(server);

    gitea.call(Method::PATCH, &format!("{REPO}/pulls/1"), &json!({ "state": "closed" })).unwrap();
    open(REPO, "b12");
    gitea.call(Method::PATCH, REPO, &json!({ "name": "game" })).unwrap();
    let up = Service::start(&toy, "up", &[]);
    eventually("the request is closed", || (up.api("/requests?state=closed")["items"][0]["number"] == 1).then_some(()));
    gitea.shows(&heads[1], "opwatch", "failure");
    gitea.says(2, "`mul`");

    // Webhooks now come under the new name.
    let hook = json!({ "url": format!("{}/hooks/toy", up.url), "content_type": "json", "secret": "secret" });
    gitea.post(
        "/repos/team/game/hooks",
        json!({ "type": "gitea", "active": true, "events": ["pull_request"], "config": hook }),
    );
    open("/repos/team/game", "b13");
    gitea.shows(&heads[2], "opwatch", "failure");
    drop(up);

    let doctor = |token: &str| toy.run_with(&["doctor", "server", "--data", "data"], &[("TOY_TOKEN", token)]).stdout;
    for (token, words) in [
        (gitea.token_with("write:repository,write:issue"), "it grants what is needed"),
        (gitea.token_with("write:repository"), "may not write comments in team/toy. Grant it the scopes"),
        (gitea.token_with("read:repository,write:issue"), "may not set commit statuses in team/toy"),
        (gitea.token_with("read:user"), "can't see team/toy"),
        ("0".repeat(40), "has expired, or the forge does not know it"),
    ] {
        let said = doctor(&token);
        assert!(said.contains(words), "{said}");
    }
}

//! How the server judges a gate.

use serde_json::{Value, json};

use crate::harness::{SUITE, Service, Toy, eventually, text};

struct Ci<'a> {
    server: &'a Service,
    token: String,
}

impl Ci<'_> {
    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let request = self.server.post(&format!("/api/v1/projects/toy{path}")).bearer_auth(&self.token);
        let response = request.json(&body).send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    fn open(&self, commit: &str) -> Value {
        let (status, gate) = self.post("/gates", json!({ "commit": commit }));
        assert_eq!(status, 202, "{gate}");
        gate["id"].clone()
    }

    fn wait(&self, id: &Value) -> Value {
        eventually("a verdict", || {
            Some(self.server.api(&format!("/gates/{id}"))).filter(|gate| gate["state"] != "pending")
        })
    }

    fn judge(&self, commit: &str) -> Value {
        self.wait(&self.open(commit))
    }
}

/// Makes commits that no branch holds, under the ref of a pull request.
fn propose(toy: &Toy, number: u32, work: impl FnOnce()) -> String {
    toy.git(&["checkout", "--quiet", "--detach", "main"]);
    work();
    let name = format!("refs/pull/{number}/head");
    toy.git(&["update-ref", &name, "HEAD"]);
    toy.git(&["checkout", "--quiet", "main"]);
    name
}

#[test]
fn only_what_a_request_itself_breaks_fails_it_and_its_branch_learns_nothing() {
    let toy = Toy::new(
        "backfill = 1\npoll = '200ms'\npaths = ['ops', 'BROKEN']\ncaches = ['NOTES']
         build = 'echo $OPWATCH_COMMIT >>$NOTES/seen; cat $NOTES/seen; test ! -e BROKEN && cat ops/* >built'",
    );
    let base = toy.set("xor", "16");
    let up = Service::start(&toy, "up", &["--jobs", "2"]);
    let ci = Ci { server: &up, token: toy.token(&["--scope", "admin"]) };
    up.settle(&base);

    let mut culprit = String::new();
    let breaking = propose(&toy, 1, || {
        culprit = toy.set("mul", "13");
        toy.idle(2);
    });
    let gate = ci.judge(&breaking);
    assert_eq!([&gate["state"], &gate["base"], &gate["inherited_from"]].map(text), ["fail", &base, &culprit]);
    assert_eq!((&gate["opcodes"], &gate["counts"]["known"]), (&json!(["mul"]), &json!(1)));
    assert_eq!(gate["broken"][0]["wrong_bits"], "10");
    assert!(up.get(&format!("/projects/toy/gates/{}", gate["id"])).1.contains("mul r1, r2"));
    let run = up.api(&format!("/runs/{}", up.api(&format!("/commits/{culprit}"))["suites"][0]["run"]));
    assert!(text(&run["build_log"]).contains(&base), "it reads the branch's cache");
    assert_eq!(std::fs::read_to_string(toy.path("data/worker/caches/toy/NOTES/seen")).unwrap().trim(), base);

    assert_eq!(ci.post(&format!("/gates/{}/accept", gate["id"]), json!({})).0, 204);
    let accepted = ci.judge(&breaking);
    assert_eq!((text(&accepted["state"]), &accepted["counts"]["intended"]), ("pass", &json!(1)));

    let idle = ci.judge(&propose(&toy, 2, || drop(toy.idle(1))));
    assert_eq!([&idle["state"], &idle["inherited_from"]].map(text), ["pass", &base]);
    let unbuildable = ci.judge(&propose(&toy, 3, || {
        toy.write("repo/BROKEN", "");
        toy.commit("Break the build");
    }));
    assert_eq!(unbuildable["state"], "no-verdict");
    assert!(text(&unbuildable["reason"]).contains("the build command failed"), "{unbuildable}");

    // The case fails on its first run only.
    let once = "[ $op = div ] && [ ! -e ran ] && answer=ff && touch ran; case $answer in";
    let flaky = ci.judge(&propose(&toy, 4, || {
        let script = std::fs::read_to_string(toy.path("repo/asm.sh")).unwrap();
        toy.write("repo/asm.sh", &script.replace("case $answer in", once));
        toy.set("xor", "06");
    }));
    assert_eq!(
        (text(&flaky["state"]), &flaky["counts"]["flaky"], &flaky["counts"]["fixed"]),
        ("pass", &json!(1), &json!(1))
    );

    assert_eq!(up.api("/regressions?state=all")["total"], 0);
    assert_eq!(up.api("/opcodes/mul/history")["total"], 1);
    let on_main = toy.set("div", "14");
    eventually("the case is not taken for flaky on the branch", || {
        (up.regressions()[0]["culprit"] == on_main).then_some(())
    });
    assert_eq!(ci.judge("main")["opcodes"], json!(["div"]));
    assert_eq!(ci.post("/regressions/1/triage", json!({ "triage": "intended" })).0, 200);
    assert_eq!(ci.judge("main")["state"], "pass");
}

#[test]
fn a_cancelled_run_is_no_verdict_and_a_deleted_test_hides_nothing() {
    let toy = Toy::new("");
    toy.configure("backfill = 1", &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.write("repo/tests/a.tsv", &Toy::table());
    toy.commit("Add tests");
    let request = propose(&toy, 1, || {
        toy.write("repo/tests/a.tsv", &Toy::table().replace("mul r1, r2\t03\n", ""));
        toy.set("mul", "33");
    });
    let server = Service::start(&toy, "server", &[]);
    let ci = Ci { server: &server, token: toy.token(&["--scope", "admin"]) };
    let reader = Ci { server: &server, token: toy.token(&["--scope", "triage"]) };
    assert_eq!(reader.post("/gates", json!({ "commit": request })).0, 403);
    for unknown in ["refs/pull/2/head", "--upload-pack=x", &"1".repeat(40)] {
        assert_eq!(ci.post("/gates", json!({ "commit": unknown })).0, 422);
    }

    let id = ci.open(&request);
    let job = eventually("its job", || {
        let queue = server.api("/queue");
        queue["jobs"]["items"].as_array().unwrap().iter().find(|job| job["purpose"] == "gate").cloned()
    });
    assert_eq!(ci.post(&format!("/jobs/{}/cancel", job["id"]), json!({})).0, 204);
    let _worker = Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &ci.token]);
    assert_eq!(ci.wait(&id)["state"], "no-verdict");

    let again = ci.judge(&request);
    assert_eq!([&again["state"], &again["broken"][0]["file"]].map(text), ["fail", "tests/a.tsv"]);
}

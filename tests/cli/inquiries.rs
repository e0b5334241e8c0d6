//! Typed instructions, from the cached builds' answers to a culprit.

use serde_json::{Value, json};

use crate::harness::{SUITE, Service, Toy, blame, eventually, pair, text};

fn post(up: &Service, token: &str, path: &str, body: Value) -> (u16, Value) {
    let response =
        up.post(&format!("/api/v1/projects/toy/inquiries{path}")).bearer_auth(token).json(&body).send().unwrap();
    (response.status().as_u16(), response.json().unwrap_or_default())
}

fn at_rest(up: &Service, id: u32) -> Value {
    eventually("the inquiry's work ends", || {
        Some(up.api(&format!("/inquiries/{id}"))).filter(|own| own["busy"] == false)
    })
}

/// What each build said, or why it said nothing.
fn answers(inquiry: &Value) -> Vec<&str> {
    let builds = inquiry["builds"].as_array().unwrap().iter();
    builds.map(|build| build["observed"].as_str().unwrap_or(text(&build["reason"]))).collect()
}

#[test]
fn a_typed_instruction_becomes_a_regression_with_a_culprit_and_a_fix() {
    let toy = Toy::new("branches = ['main']\nbackfill = 1\npoll = '1s'");
    let first = toy.set("neg", "07");
    let (triager, up) = (toy.token(&["--scope", "triage"]), Service::start(&toy, "up", &[]));
    up.settle(&first);
    toy.git(&["checkout", "--quiet", "-b", "work"]);
    toy.idle(2);
    let culprit = toy.set("neg", "17");
    let head = toy.idle(3).pop().unwrap();
    toy.git(&["branch", "--force", "main"]);
    toy.git(&["checkout", "--quiet", "main"]);
    up.settle(&head);

    assert_eq!(post(&up, &triager, "", json!({ "asm": " neg  <b>r1</b> " })).0, 202);
    assert_eq!(answers(&at_rest(&up, 1)), ["07", "17"]);
    let page = up.get("/projects/toy/inquiries/1").1;
    assert!(page.contains("bit 4") && !page.contains("<b>r1"), "{page}");
    assert_eq!(post(&up, &triager, "/1/bisect", json!({ "good": head, "bad": first })).0, 422);
    assert_eq!(post(&up, &triager, "/1/bisect", json!({})).0, 202);
    assert_eq!(blame(&at_rest(&up, 1)["regressions"]), [pair("neg", &culprit)]);
    assert!(up.get("/projects/toy/regressions/1").1.contains("href=\"/projects/toy/inquiries/1\""));
    assert_eq!(up.get("/projects/toy/opcodes/neg").0, 200);
    assert_eq!(up.api(&format!("/commits/{head}"))["suites"].as_array().unwrap().len(), 1);
    assert_eq!(up.api("/opcodes")["total"], 6);

    drop(up);
    toy.configure("branches = ['main']\nbackfill = 1\npoll = '1s'", &SUITE.replace("encoder", "renamed"));
    let up = Service::start(&toy, "up", &[]);
    up.settle(&toy.idle(1)[0]);
    assert_eq!(up.api("/regressions/1")["state"], "open");

    let fix = toy.set("neg", "07");
    eventually("the inquiry ends", || (up.api("/inquiries/1")["state"] == "closed").then_some(()));
    up.settle(&toy.idle(1).pop().unwrap());
    let regression = &up.api("/inquiries/1")["regressions"][0];
    assert_eq!((text(&regression["state"]), text(&regression["fixed_by"])), ("fixed", &*fix));

    // The same change again is followed by a copy, and closing that withdraws nothing that was fixed.
    assert_eq!(post(&up, &triager, "/1/bisect", json!({})).1["id"], 2);
    assert_eq!(post(&up, &triager, "/2/close", json!({})).0, 204);
    assert_eq!(at_rest(&up, 2)["state"], "closed");
    assert_eq!(up.api("/regressions/1")["state"], "fixed");
}

#[test]
fn typed_text_is_checked_and_limited_and_starts_no_build() {
    let toy = Toy::new("backfill = 2");
    let head = toy.set("neg", "crash");
    let (triager, reader) = (toy.token(&["--scope", "triage"]), toy.token(&["--scope", "read"]));
    let up = Service::start(&toy, "up", &["--jobs", "1", "--cache-size", "0"]);
    up.settle(&head);
    assert_eq!(up.post("/api/v1/projects/toy/inquiries").json(&json!({ "asm": "neg" })).send().unwrap().status(), 401);
    assert_eq!(post(&up, &reader, "", json!({ "asm": "neg" })).0, 403);
    for (body, cause) in [
        (json!({}), "give either"),
        (json!({ "asm": "neg", "bytes": "07" }), "give either"),
        (json!({ "asm": ".incbin built" }), "`.incbin` can't be tried"),
        (json!({ "asm": "neg\n.fill 9" }), "`.fill` can't be tried"),
        (json!({ "asm": "n".repeat(1001) }), "at most 1000"),
        (json!({ "asm": "neg", "variant": "--help" }), "one that a case has"),
        (json!({ "bytes": "0g" }), "hex digits"),
        (json!({ "bytes": "07" }), "no tested suite has a tool to decode"),
    ] {
        let (status, problem) = post(&up, &triager, "", body);
        assert!(status == 422 && text(&problem["detail"]).contains(cause), "{status}: {problem}");
    }

    assert_eq!(post(&up, &triager, "", json!({ "asm": "neg $(touch typed)" })).0, 202);
    let inquiry = at_rest(&up, 1);
    // The cache holds only the build that was made last.
    assert_eq!(answers(&inquiry), ["error: unknown", "its build is no longer cached"]);
    assert!(
        inquiry["builds"]
            .as_array()
            .unwrap()
            .iter()
            .all(|build| up.api(&format!("/runs/{}", build["run"]))["built"] == false)
    );
    assert_eq!(post(&up, &triager, "/1/bisect", json!({})).0, 422);
    assert_eq!(up.api("")["failed_run"], Value::Null);
    let refused = (0..101).map(|_| post(&up, &triager, "", json!({ "asm": "neg" })).0).find(|&status| status != 202);
    assert_eq!(refused, Some(429));
}

#[test]
fn a_fix_opens_no_regression_and_a_known_break_counts_once() {
    let toy = Toy::new("branches = ['main']\nbackfill = 1\npoll = '1s'");
    let (old, start) = (toy.set("neg", "07"), toy.set("neg", "17"));
    let (triager, up) = (toy.token(&["--scope", "triage"]), Service::start(&toy, "up", &[]));
    up.settle(&start);
    toy.git(&["checkout", "--quiet", "--detach"]);
    let fix = toy.set("neg", "07");
    toy.idle(3);
    let culprit = toy.set("mul", "13");
    toy.git(&["checkout", "--quiet", "-B", "main"]);
    up.await_culprits(&[pair("mul", &culprit)]);

    // Only an older commit, which has never been built, shows that the newest change goes back.
    assert_eq!(post(&up, &triager, "", json!({ "asm": "neg r1", "from": old })).0, 202);
    assert_eq!(answers(&at_rest(&up, 1))[..3], ["07", "17", "07"]);
    assert_eq!(post(&up, &triager, "/1/bisect", json!({})).1["is_fix"], true);
    assert_eq!(at_rest(&up, 1)["builds"][2]["commit"]["sha"], fix);

    assert_eq!(post(&up, &triager, "", json!({ "asm": "mul r1, r2" })).0, 202);
    at_rest(&up, 2);
    assert_eq!(post(&up, &triager, "/2/bisect", json!({})).0, 202);
    assert_eq!(blame(&at_rest(&up, 2)["regressions"]), [pair("mul", &culprit)]);
    let all = up.api("/regressions?state=all");
    assert_eq!(
        json!([all["total"], all["items"][0]["cases"], up.api("/regressions/1/cases")["total"]]),
        json!([1, 1, 1])
    );
}

#[test]
fn a_simulator_takes_an_instruction_with_its_inputs() {
    let toy = Toy::new("");
    toy.configure("", &SUITE.replace("\"encode\"", "\"execute\"").replace("asm.sh", "sim.sh"));
    let simulator = r#"while read -r line; do id=${line#*:}; op=${line#*\"asm\":\"}; op=${op%%[ \"]*}
        echo "{\"id\":${id%%,*},\"outputs\":{\"r\":\"$(sed -n "s/^$op //p" built)\"}}"; done"#;
    toy.write("repo/sim.sh", simulator);
    toy.write("corpus/cases.tsv", "asm\toutputs\nadd\tr:u8=1\n");
    toy.commit("Simulate");
    let (culprit, head) = (toy.set("mul", "13"), toy.idle(1).remove(0));
    let (triager, up) = (toy.token(&["--scope", "triage"]), Service::start(&toy, "up", &[]));
    up.settle(&head);
    assert_eq!(post(&up, &triager, "", json!({ "asm": "mul", "outputs": "r:u8=3" })).0, 422);
    assert_eq!(post(&up, &triager, "", json!({ "asm": "mul", "inputs": "a=2", "outputs": "r:u8" })).0, 202);
    assert_eq!(answers(&at_rest(&up, 1)), ["r:u8=3", "r:u8=0x13", "r:u8=0x13"]);
    assert_eq!(post(&up, &triager, "/1/bisect", json!({})).0, 202);
    assert_eq!(blame(&at_rest(&up, 1)["regressions"]), [pair("mul", &culprit)]);
}

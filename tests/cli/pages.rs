//! What the dashboard says of histories with branches, and what its commands and buttons do.

use serde_json::{Value, json};

use crate::harness::{Ci, Place, SUITE, Service, Toy, eventually, pair, text};

const WATCHED: &str = "branches = ['main', 'stable']\ntags = ['v*']\nbackfill = 'all'\npoll = '1s'";

#[test]
fn since_and_releases_follow_each_branch() {
    let toy = Toy::new(WATCHED);
    toy.write("corpus/cases.tsv", &(Toy::table() + "add r3, r4\t01\n"));
    let start = toy.idle(1).remove(0);
    toy.set("add", "11");
    toy.git(&["tag", "v1"]);
    let fix = toy.set("add", "01");
    toy.git(&["tag", "v2"]);
    let again = toy.set("add", "11");
    toy.set("add", "21");
    toy.git(&["tag", "v3"]);
    toy.write("repo/BROKEN", "");
    let head = toy.commit("Break the build");
    toy.git(&["tag", "v4"]);
    // A release branch with no watched head gets the second break as a backport.
    toy.git(&["checkout", "--quiet", "-b", "unwatched", &fix]);
    toy.idle(1);
    toy.set("add", "11");
    toy.git(&["tag", "v2.1"]);
    toy.git(&["checkout", "--quiet", "-b", "stable", &format!("{start}^")]);
    let stable = toy.idle(1).remove(0);

    let up = Service::start(&toy, "up", &[]);
    let blaming = |culprit: &str| up.regressions().as_array()?.iter().find(|own| own["culprit"] == culprit).cloned();
    let id = eventually("the second break is found", || blaming(&again))["id"].take();
    [&head, &stable].into_iter().for_each(|commit| up.settle(commit));
    let since = |at: &str| up.api(&format!("/opcodes/add?at={at}"))["timelines"][0]["since"].take();
    assert_eq!([&since("main")["commit"]["sha"], &since("v2")["commit"]["sha"]], [&again, &fix].map(String::as_str));
    assert_eq!([&since("stable")["change"], &since("stable")["exact"]], [&Value::Null, &json!(false)]);

    let mut releases = up.api(&format!("/regressions/{id}"))["releases"].as_array().unwrap().clone();
    releases.sort_by_key(|own| text(&own["tag"]).to_owned());
    let facts: Vec<Value> = releases.iter().map(|own| json!([own["tag"], own["affected"], own["failing"]])).collect();
    assert_eq!(
        json!(facts),
        json!([["v1", false, 0], ["v2", false, 0], ["v2.1", true, 2], ["v3", true, 2], ["v4", true, null]])
    );

    assert_eq!(
        ["main", "stable", "v2"].map(|at| up.api(&format!("?at={at}"))["condition"].take()),
        ["regressed", "healthy", "healthy"]
    );
    assert_eq!(up.api("/regressions?at=stable")["total"], 0);
    let row = up.api("/releases")["rows"]["items"][0].take();
    assert_eq!(
        json!([row["opcode"], row["releases"]["v1"]["failing"], row["releases"]["v4"]]),
        json!(["add", 2, null])
    );
    let notes = up.api("/releases/notes?from=v1&to=v2")["markdown"].take();
    assert_eq!(notes, "## Instructions that changed from `v1` to `v2`\n\n### Fixed\n\n- `add` (2 cases)\n");
    assert!(text(&up.api("/releases/notes?from=v3&to=v4")["markdown"]).contains("may be incomplete"));

    let found = up.api("/search?q=%5Cx11")["cases"].take();
    assert_eq!(json!([found["total"], found["items"][0]["before"]["observed"]]), json!([2, "11"]));
    let last = up.api("/trends")["periods"].as_array().unwrap().last().unwrap().clone();
    assert_eq!(json!([last["open"], last["passing"], last["failing"]]), json!([1, 5, 2]));
}

#[test]
fn a_cases_command_works_on_a_machine_with_only_a_clone() {
    let toy = Toy::new("");
    toy.write_program("glue/build", "cat ops/* >built");
    toy.configure("glue = 'glue'\nbuild = '\"$OPWATCH_GLUE/build\"'", SUITE);
    let culprit = toy.set("mul", "13");
    let up = Service::start(&toy, "up", &[]);
    up.await_culprits(&[pair("mul", &culprit)]);
    let command = text(&up.api("/regressions/1")["reproduce"]).to_owned();
    assert!(!command.contains(toy.path("").to_str().unwrap()), "{command}");

    let elsewhere = Place::new();
    toy.git(&["clone", "--quiet", ".", elsewhere.path("clone").to_str().unwrap()]);
    let words = shlex::split(&command).unwrap();
    let run = |token: &str| {
        let mut command = elsewhere.command(&words[1..].iter().map(String::as_str).collect::<Vec<_>>());
        let output = command
            .current_dir(elsewhere.path("clone"))
            .envs(Some(("OPWATCH_TOKEN", token)).filter(|_| !token.is_empty()))
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(run("").contains("OPWATCH_TOKEN"), "no page shows the glue, so it is not for everyone");
    let said = run(&toy.token(&["--scope", "read"]));
    assert!(said.contains("1 case: 1 fail") && said.contains("observed  13"), "{said}");
}

#[test]
fn a_retried_build_is_followed_as_it_runs_and_its_outcome_is_shown() {
    let toy = Toy::new("");
    let [down, hold] = ["down", "hold"].map(|name| toy.path(name).display().to_string());
    let build = format!(
        "if [ -e {down} ]; then echo fetching; echo mirror: error: down; exit 1; fi; \
         echo compiling $((6 * 7)); while [ -e {hold} ]; do sleep 0.05; done; cat ops/* >built"
    );
    toy.configure(&format!("sandbox = 'none'\nbuild = '{build}'"), SUITE);
    toy.write("down", "");
    let up = Service::start(&toy, "up", &[]);
    let (ci, page) = (Ci::new(&toy, &up), |rest: &str| up.get(&format!("/projects/toy{rest}")).1);
    let retry = || assert_eq!(ci.post("/commits/main/rerun", json!({})).0, 202);
    let failure = || {
        up.settle("main");
        let failed = up.api("/queue")["failed"].take();
        assert_eq!(failed.as_array().unwrap().len(), 1, "{failed}");
        json!([failed[0]["tries"], failed[0]["can_retry"], failed[0]["later"]["ending"]])
    };
    assert_eq!(failure(), json!([1, true, null]));
    assert!(page("/commits/main/logs/encoder").contains("autofocus>mirror: error: down</mark>"));
    retry();
    assert_eq!(failure(), json!([2, true, null]));

    toy.write("hold", "");
    std::fs::remove_file(&down).unwrap();
    retry();
    assert!(page("/queue").contains("It is being tried again"));
    eventually("the log grows", || page("/commits/main/logs/encoder").contains("compiling 42").then_some(()));
    std::fs::remove_file(&hold).unwrap();
    assert_eq!(failure(), json!([2, false, "done"]));
    assert!(page("/queue").contains("It has run since") && page("").contains("main is healthy"));
}

#[test]
fn a_gate_links_each_case_to_its_history_its_line_and_its_log() {
    let toy = Toy::new("");
    toy.write("repo/tests/cases.tsv", &Toy::table());
    toy.configure("web_url = 'https://forge.invalid/toy'", &SUITE.replace("dir = \"corpus\"", "tree = \"tests\""));
    toy.commit("Add the tests");
    let request = toy.request(1, || drop(toy.set("mul", "13")));
    let (up, head) = (Service::start(&toy, "up", &[]), toy.git(&["rev-parse", &request]));
    let gate = Ci::new(&toy, &up).judge(&request);
    let page = up.get(&format!("/projects/toy/gates/{}", gate["id"])).1;
    assert!(page.contains(&format!("https://forge.invalid/toy/blob/{head}/tests/cases.tsv#L4")), "{page}");
    for (link, shown) in [
        (format!("/projects/toy/suites/encoder/cases/{}?at={head}", gate["broken"][0]["id"]), "Make mul 13"),
        (format!("/projects/toy/commits/{}/logs/encoder", &head[..12]), "building"),
    ] {
        assert!(page.contains(&format!("href=\"{link}\"")) && up.get(&link).1.contains(shown), "{link}");
    }
}

//! Workers that stall, lack a program, or have their tools or their own program changed.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Ci, SUITE, Service, Toy, blame, eventually, pair, text};

/// A toy that is built by `machine/cc` and run through `machine/glue`, both outside its repository.
fn toy() -> Toy {
    let toy = Toy::new("");
    toy.write_program("machine/cc", "cat ops/* >built");
    toy.write_program("machine/glue", "sh asm.sh");
    let [cc, glue] = ["machine/cc", "machine/glue"].map(|name| toy.path(name).display().to_string());
    let suite = SUITE.replace("sh asm.sh", &glue) + "timeout = '3s'";
    toy.configure(&format!("build = '{cc}'\nmounts = ['machine']\npoll = '1s'"), &suite);
    toy
}

fn badge(up: &Service) -> String {
    text(&serde_json::from_str::<Value>(&up.get("/projects/toy/badge.json").1).unwrap()["message"]).to_owned()
}

fn push(toy: &Toy, up: &Service) -> String {
    let head = toy.idle(1).remove(0);
    up.settle(&head);
    head
}

#[test]
fn a_changed_compiler_blames_no_commit_and_hides_no_break_once_it_is_put_back() {
    let toy = toy();
    let up = Service::start(&toy, "up", &[]);
    push(&toy, &up);
    toy.write_program("machine/cc", "cat ops/* | sed 's/add 01/add ff/' >built");
    let innocent = toy.set("mul", "13");
    up.settle(&innocent);
    let regressions = up.regressions();
    assert_eq!(blame(&regressions), [pair("add", ""), pair("mul", &innocent)]);
    let spoilt = regressions.as_array().unwrap().iter().find(|found| found["culprit"].is_null()).unwrap();
    assert_eq!((text(&spoilt["stage"]), &spoilt["candidates"]), ("environment", &json!([])));
    let commit = up.api(&format!("/commits/{innocent}"));
    assert_eq!((&commit["environment"], commit["regressions"].as_array().unwrap().len()), (&json!([spoilt["id"]]), 1));
    assert!(up.get(&format!("/projects/toy/regressions/{}", spoilt["id"])).1.contains("no commit is to blame"));

    // The very next commit breaks the same case in the same way.
    toy.write_program("machine/cc", "cat ops/* >built");
    let request = toy.request(1, || drop(toy.set("add", "ff")));
    let gate = Ci::new(&toy, &up).judge(&request);
    assert_eq!((text(&gate["state"]), &gate["opcodes"]), ("fail", &json!(["add"])));
    toy.git(&["merge", "--quiet", "--ff-only", &request]);
    let culprit = toy.git(&["rev-parse", "HEAD"]);
    up.settle(&culprit);
    assert_eq!(blame(&up.regressions()), [pair("add", &culprit), pair("mul", &innocent)]);
}

#[test]
fn a_case_that_varied_once_is_counted_there_and_breaks_later_like_any_other() {
    let toy = toy();
    toy.write_program("machine/glue", "if [ -e ONCE ] && mkdir ran; then sh asm.sh | sed s/01/ee/; else sh asm.sh; fi");
    let up = Service::start(&toy, "up", &[]);
    push(&toy, &up);
    toy.write("repo/ONCE", "");
    let varied = push(&toy, &up);
    assert_eq!([&up.api("")["flaky"], &up.api(&format!("/commits/{varied}"))["suites"][0]["flaky"]], [1, 1]);
    assert_eq!((&*badge(&up), &up.api("/regressions?state=all")["total"]), ("no regressions, 1 flaky", &json!(0)));
    assert!(up.get("/projects/toy").1.contains("Set aside as flaky: 1 case"));

    std::fs::remove_file(toy.path("repo/ONCE")).unwrap();
    push(&toy, &up);
    assert_eq!((&*badge(&up), &up.api("")["trends"][0]["flaky"]), ("no regressions", &json!(1)));
    let culprit = toy.set("add", "ee");
    assert_eq!(Ci::new(&toy, &up).judge(&culprit)["state"], "fail");
    up.settle(&culprit);
    assert_eq!(blame(&up.regressions()), [pair("add", &culprit)]);
    assert_eq!(up.api(&format!("/commits/{culprit}/changes?change=broke"))["total"], 1);
}

#[test]
fn a_stall_or_a_missing_program_fails_no_case_and_is_tried_again() {
    let toy = toy();
    let up = Service::start(&toy, "up", &[]);
    push(&toy, &up);
    for (glue, reason) in [("sleep 100", "hangs even with no input"), ("no-such-filter | sh asm.sh", "no-such-filter")]
    {
        toy.write_program("machine/glue", glue);
        let head = push(&toy, &up);
        let commit = || up.api(&format!("/commits/{head}"));
        assert_eq!(
            [&commit()["runs"][0]["ending"], &commit()["suites"][0]["failing"]],
            [&json!("could-not-run"), &Value::Null]
        );
        assert!(text(&commit()["runs"][0]["reason"]).contains(reason) && badge(&up) == "not run", "{}", commit());
        toy.write_program("machine/glue", "sh asm.sh");
        eventually("the commit is run again", || (commit()["suites"][0]["passing"] == 6).then_some(()));
    }
    assert_eq!((&up.api("/regressions?state=all")["total"], &up.api("")["trends"][0]["flaky"]), (&json!(0), &json!(0)));
}

#[test]
fn bisect_notices_that_its_glue_was_edited() {
    let toy = toy();
    let culprit = toy.set("add", "11");
    toy.write_program("machine/glue", "sh asm.sh | sed s/11/01/");
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), []);
    toy.write_program("machine/glue", "sh asm.sh");
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("add", &culprit)]);
}

#[test]
fn a_script_that_is_missing_refuses_no_instruction() {
    let keys = "kind = 'encode'\ndriver = 'exec'\ncommand = 'python3 gone.py {asm}'";
    toy().check_table(keys, &Toy::table()).refused("the tool can't be run");
}

#[test]
fn a_worker_goes_on_when_an_upgrade_replaces_its_program() {
    for sandbox in ["bubblewrap", "none"] {
        let toy = Toy::new(&format!("sandbox = '{sandbox}'\npoll = '1s'"));
        let (usual, installed) = (toy.command(&[]), toy.path("opwatch"));
        assert!(Command::new("cp").arg(usual.get_program()).arg(&installed).status().unwrap().success());
        let mut command = Command::new(&installed);
        command.args(["up", "--data", "data", "--listen", "127.0.0.1:0"]).current_dir(toy.path(""));
        command.env_remove("DATABASE_URL").envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let up = Service::launch(command.env("OPWATCH_LOG", "error")).announced();
        up.settle("main");

        toy.write_program("opwatch", "exit 1");
        let culprit = toy.set("mul", "13");
        up.settle(&culprit);
        assert_eq!(blame(&up.regressions()), [pair("mul", &culprit)], "{sandbox}");
    }
}

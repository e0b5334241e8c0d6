//! `opwatch bisect`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{SUITE, Service, Toy, blame, eventually, git_in, pair, text};

#[test]
fn one_range_with_a_merge_a_broken_stretch_a_crash_and_a_flaky_case() {
    let toy = Toy::new("");
    toy.idle(2);
    toy.git(&["branch", "side"]);
    toy.set("div", "flaky");
    let plain = toy.set("add", "81");
    toy.idle(3);
    toy.write("repo/BROKEN", "");
    let mut hidden = vec![toy.commit("Break the build"), toy.set("and", "00")];
    std::fs::remove_file(toy.path("repo/BROKEN")).unwrap();
    hidden.push(toy.commit("Mend the build"));
    toy.git(&["checkout", "--quiet", "side"]);
    toy.idle(2);
    let on_branch = toy.set("sub", "crash");
    toy.idle(2);
    toy.git(&["checkout", "--quiet", "main"]);
    toy.git(&["merge", "--quiet", "--no-ff", "--no-edit", "side"]);
    toy.idle(2);

    let found = toy.bisect(&["--jobs", "2"]).json();
    assert_eq!(blame(&found["regressions"]), [pair("add", &plain), pair("and", ""), pair("sub", &on_branch)]);
    let of = |opcode: &str| {
        found["regressions"].as_array().unwrap().iter().find(|regression| regression["opcodes"][0] == opcode).unwrap()
    };
    assert_eq!(of("and")["candidates"], json!(hidden));
    assert_eq!(
        (text(&of("add")["commit"]["lines"][1]["text"]), text(&of("add")["smallest"]["wrong_bits"])),
        ("+add 81", "80")
    );

    let command = shlex::split(text(&of("add")["reproduce"])).unwrap();
    let reproduced = toy.run(&command[1..].iter().map(String::as_str).collect::<Vec<_>>());
    assert!(
        reproduced.code == 1 && reproduced.stdout.contains("1 case: 1 fail"),
        "{}{}",
        reproduced.stdout,
        reproduced.stderr
    );
}

#[test]
fn it_goes_on_after_an_interruption_and_obeys_its_limits() {
    let toy = Toy::new("");
    toy.idle(9);
    let wanted = toy.set("add", "11");
    toy.idle(9);
    let other = toy.set("xor", "16");
    toy.idle(9);
    let limited = toy.bisect(&["--max-builds", "3", "--opcode", "add"]).json();
    assert_eq!((&limited["builds"], blame(&limited["regressions"])), (&json!(3), vec![pair("add", "")]));

    let mut interrupted =
        Service::spawn(&toy, &["bisect", "--data", "data", "--good", "good", "--bad", "HEAD", "--opcode", "add"]);
    eventually("another build starts", || {
        (toy.path("data/worker/builds").read_dir().unwrap().count() > 3).then_some(())
    });
    interrupted.signal(Signal::SIGKILL);
    let resumed = toy.bisect(&["--opcode", "add"]).json();
    assert!(
        blame(&resumed["regressions"]) == [pair("add", &wanted)] && resumed["builds"].as_u64() <= Some(5),
        "{resumed}"
    );
    assert_eq!(blame(&toy.bisect(&[]).json()["regressions"]), [pair("add", &wanted), pair("xor", &other)]);
    assert_eq!(toy.bisect(&[]).json()["builds"], 0);
}

#[test]
fn one_instruction_needs_no_config_and_no_expectation() {
    let toy = Toy::new("");
    toy.idle(3);
    let culprit = toy.set("mul", "13");
    toy.set("add", "11");
    std::fs::remove_file(toy.path("opwatch.toml")).unwrap();
    let found = toy
        .bisect(&[
            "--repo",
            "repo",
            "--build",
            "cat ops/* >built",
            "--driver",
            "lines",
            "--command",
            "sh asm.sh",
            "--asm",
            "mul r1, \"$x\"",
        ])
        .json();
    assert_eq!(blame(&found["regressions"]), [pair("mul", &culprit)]);
    let command = shlex::split(text(&found["regressions"][0]["reproduce"])).unwrap();
    assert!(toy.run(&command[1..].iter().map(String::as_str).collect::<Vec<_>>()).stdout.contains("expected  03"));
}

#[test]
fn release_tags_are_compared_through_their_merge_base_and_relands_are_linked() {
    let toy = Toy::new("");
    toy.set("and", "00");
    toy.git(&["checkout", "--quiet", "-b", "release"]);
    toy.set("and", "05");
    toy.git(&["tag", "--force", "good"]);
    toy.git(&["checkout", "--quiet", "main"]);
    toy.idle(1);
    let first = toy.set("add", "11");
    toy.idle(3);
    toy.git(&["revert", "--no-edit", &first]);
    toy.git(&["cherry-pick", &first]);
    let found = toy.bisect(&[]).json();
    assert!(text(&found["notes"][0]).contains("already failed at the merge base"), "{found}");
    assert_eq!(blame(&found["regressions"]), [pair("add", &first)]);

    let revert = toy.run(&["bisect", "--data", "data", "--json", "--good", "HEAD~1", "--bad", "HEAD"]).json();
    assert_eq!(
        revert["regressions"][0]["related"],
        json!({ "id": found["regressions"][0]["id"], "relation": "reland" })
    );
}

#[test]
fn a_range_that_cannot_be_bisected_says_why() {
    let toy = Toy::new("");
    toy.idle(2);
    let between = |good, bad| toy.run(&["bisect", "--data", "data", "--good", good, "--bad", bad]);
    let unchanged = between("good", "main");
    assert!(unchanged.code == 0 && unchanged.stdout.contains("No change"), "{}", unchanged.stdout);
    between("v9", "main").refused("unknown revision \"v9\"");
    between("main", "good").refused("swapped");
    toy.bisect(&["--opcode", "addd"]).refused("nearest are: add");
    toy.git(&["checkout", "--quiet", "--orphan", "apart"]);
    toy.commit("Start again");
    between("good", "apart").refused("unrelated histories");
    git_in(
        &toy.path(""),
        &[
            "clone",
            "--quiet",
            "--depth=1",
            "--branch=main",
            &format!("file://{}", toy.path("repo").display()),
            "shallow",
        ],
    );
    toy.run(&["bisect", "--repo", "shallow", "--driver", "nasm", "--asm", "nop", "--good", "HEAD~1", "--bad", "HEAD"])
        .refused("shallow clone");
}

#[test]
fn a_break_after_an_edited_expectation_shows_the_edited_one() {
    let toy = Toy::new("");
    toy.configure("backfill = 'all'", &SUITE.replace("dir = \"corpus\"", "tree = \"cases.tsv\""));
    toy.write("repo/cases.tsv", &Toy::table());
    toy.commit("Add the cases");
    let up = Service::start(&toy, "up", &[]);
    up.settle(&toy.git(&["rev-parse", "HEAD"]));
    toy.write("repo/cases.tsv", &Toy::table().replace("\t03", "\t13"));
    let edit = toy.set("mul", "13");
    up.push("secret");
    up.settle(&edit);
    let culprit = toy.set("mul", "23");
    up.push("secret");
    up.settle(&culprit);
    assert_eq!(blame(&up.regressions()), [pair("mul", &culprit)]);
    let outcome = &up.api("/regressions/1/cases")["items"][0]["outcome"];
    assert_eq!((text(&outcome["expected"]), text(&outcome["observed"])), ("13", "23"));
}

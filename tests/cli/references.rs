//! References in the service: findings, their histories, decisions and gates.

use serde_json::{Value, json};

use crate::harness::{Ci, Service, Toy, blame, eventually, pair, text};

/// A decoder of two bytes: an opcode, and a value. `FAULTS` stands for statements that change `name` or `value`.
const DECODER: &str = r#"exec gawk '{
    split("add sub and or xor", names); name = names[strtonum("0x" substr($0, 1, 2)) % 8]; value = strtonum("0x" substr($0, 3))
    FAULTS
    print length($0) == 4 && /^0[0-7]/ && name ? name " r" int(value / 32) ", " value % 32 : "error"
}'"#;

const NO_XOR: &str = r#"if (name == "xor") name = "";"#;
const OLD_FAULT: &str = r#"if (name == "and" && value % 32 == 9) value++;"#;

fn set_faults(toy: &Toy, faults: &[&str]) -> String {
    toy.write_program("repo/dis", &DECODER.replace("FAULTS", &faults.concat()));
    toy.commit("Change the decoder")
}

/// `corpus` holds the keys of the suite's own cases, if it has any.
fn project(backfill: u32, corpus: &str) -> Toy {
    let toy = Toy::new("");
    toy.write_program("glue/reference", &DECODER.replace("FAULTS", ""));
    let reference = "reference = { driver = 'lines', command = '$OPWATCH_GLUE/reference' }\naudit_budget = 3000";
    let suite = format!(
        "[[project.suite]]\nname = 'dis'\nkind = 'decode'\ndriver = 'lines'\ncommand = './dis'\n{corpus}\n{reference}"
    );
    toy.configure(
        &format!("build = 'true'\nglue = 'glue'\nbackfill = {backfill}\npoll = '1s'\nbranches = ['main']"),
        &suite,
    );
    toy
}

/// Each finding's opcode and state, once no work is left.
fn await_findings(up: &Service, head: &str, expected: &[&str]) -> Vec<Value> {
    up.settle(head);
    let all = up.api("/findings")["items"].as_array().unwrap().clone();
    let mut states: Vec<String> =
        all.iter().map(|own| format!("{} {}", text(&own["opcode"]), text(&own["state"]))).collect();
    states.sort();
    assert_eq!(states, expected, "{}", up.api("/references"));
    all
}

#[test]
fn a_finding_is_bisected_or_always_so_and_keeps_its_id_and_decision() {
    let toy = project(3, "format = 'table'\ncorpus.dir = 'own.tsv'");
    toy.write("own.tsv", "bytes\tasm\n0100\tadd r0, 0\n");
    let oldest = set_faults(&toy, &[OLD_FAULT]);
    let culprit = set_faults(&toy, &[OLD_FAULT, r#"if (name == "sub" && value % 32 == 17) value--;"#]);
    let head = toy.idle(1).remove(0);
    let up = Service::start(&toy, "up", &[]);
    let found = await_findings(&up, &head, &["and always-so", "sub regressed"]);
    let old = found.iter().find(|own| own["opcode"] == "and").unwrap();
    assert_eq!([&old["since"], &old["expected"], &old["observed"]], [&*oldest, "and r0, 9", "and r0, 10"]);
    assert_eq!(blame(&up.regressions()), [pair("sub", &culprit)]);
    assert!(up.get("/projects/toy").1.contains("2 open findings"));
    assert!(up.get("/projects/toy/references").1.contains("Regression #1"));
    assert_eq!(up.api("/references/opcodes?q=XOR")["items"][0]["differ"], 0);

    let token = toy.token(&["--scope", "triage"]);
    let decide = |finding: &Value, decision: &str| {
        let request = up.post(&format!("/api/v1/projects/toy/findings/{}/decide", finding["id"])).bearer_auth(&token);
        request.json(&json!({"decision": decision, "reason": "<b>The manual</b>"})).send().unwrap().status().as_u16()
    };
    let new = found.iter().find(|own| own["opcode"] == "sub").unwrap();
    assert_eq!([decide(old, "reference"), decide(new, "accepted"), decide(new, "accepted")], [204; 3]);
    eventually("the regression is accepted", || (up.api("/regressions/1")["state"] == "accepted").then_some(()));
    assert_eq!(up.api("/acceptances")["total"], 2);
    assert!(
        !up.get("/projects/toy").1.contains("open finding") && !up.get("/projects/toy/references").1.contains("<b>The")
    );
    assert_eq!(decide(new, "acknowledged"), 204);
    eventually("the regression is open again", || (up.api("/regressions/1")["state"] == "open").then_some(()));

    let fixed = set_faults(&toy, &[OLD_FAULT]);
    let found = await_findings(&up, &fixed, &["and always-so", "sub fixed"]);
    assert_eq!([&found[0]["id"], &found[0]["decision"]], [&old["id"], &json!("reference")]);
    assert_eq!((up.api("/regressions/1")["state"].take(), decide(new, "accepted")), (json!("fixed"), 422));
}

#[test]
fn a_suite_with_no_corpus_has_a_history_and_its_gate_checks_a_new_opcode() {
    let toy = project(1, "");
    let head = set_faults(&toy, &[NO_XOR, OLD_FAULT]);
    let up = Service::start(&toy, "up", &[]);
    await_findings(&up, &head, &["and always-so"]);

    let ci = Ci::new(&toy, &up);
    let sound = toy.request(1, || drop(set_faults(&toy, &[OLD_FAULT])));
    assert_eq!(ci.judge(&sound)["state"], "pass");
    let faulty =
        toy.request(2, || drop(set_faults(&toy, &[OLD_FAULT, r#"if (name == "xor" && value == 37) value++;"#])));
    let verdict = ci.judge(&faulty);
    assert_eq!(
        [&verdict["state"], &verdict["broken"][0]["input"], &verdict["counts"]["broke"]],
        [&json!("fail"), &json!("0525"), &json!(1)]
    );

    let culprit = set_faults(&toy, &[NO_XOR, OLD_FAULT, r#"if (name == "or") value = value % 32;"#]);
    up.await_culprits(&[pair("or", &culprit)]);
}

//! GitHub's OpenAPI description, which `openapi.py` applies.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// One serves all the tests, and ends with them.
static CHECKER: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let mut command = Command::new(format!("{ROOT}/target/tools/venv/bin/python"));
    command.current_dir(ROOT).args(["tests/cli/forges/openapi.py", "target/tools/github-api/api.github.com.json"]);
    Mutex::new(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("run `scripts/install-deps test`"))
});

/// Returns the faults of a call and its reply, and the reply with every field that GitHub always sends.
pub fn check(
    method: &str,
    path: &str,
    query: &str,
    body: &Value,
    (status, reply): (u16, Value),
) -> (Vec<String>, Value) {
    let call =
        json!({ "method": method, "path": path, "query": query, "body": body, "status": status, "reply": reply });
    let (mut checker, mut answer) = (CHECKER.lock().unwrap(), String::new());
    let _ = writeln!(checker.stdin.as_mut().unwrap(), "{call}");
    let _ = BufReader::new(checker.stdout.as_mut().unwrap()).read_line(&mut answer);
    serde_json::from_str(&answer).unwrap_or((vec!["openapi.py failed; run `scripts/install-deps test`".into()], reply))
}

#[test]
fn what_github_would_not_take_or_send_is_a_fault() {
    let faults = |path: &str, query, body: Value, reply| {
        check("POST", &format!("/repos/a/b/{path}"), query, &body, reply).0.join("; ")
    };
    let (good, made) = (|| json!({ "state": "pending" }), || (201, json!({ "id": 1 })));
    assert_eq!(faults("statuses/1", "", good(), made()), "");
    for (found, words) in [
        (faults("status/1", "", good(), made()), "no such operation"),
        (faults("statuses/1", "limit=1", good(), made()), "the query has an unknown field limit"),
        (faults("statuses/1", "", json!({ "state": "failed" }), made()), "the body at ['state']"),
        (faults("statuses/1", "", json!({ "state": "error", "name": "a" }), made()), "unknown field name"),
        (faults("statuses/1", "", good(), (201, json!({ "id": "1" }))), "the reply at ['id']"),
        (faults("statuses/1", "", good(), (200, json!({}))), "no reply 200"),
    ] {
        assert!(found.contains(words), "{found}");
    }
}

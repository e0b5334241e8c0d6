//! Stand-ins on loopback: GitHub's and GitLab's APIs with Slack's webhook, and a mail server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::TOKEN;
use crate::harness::{eventually, text};

pub const SLACK_PATH: &str = "/services/T0/B0/hush";

/// An error for the next call whose method and path hold `on`.
#[derive(Default)]
pub struct BatchFailure {
    pub on: &'static str,
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: &'static str,
    /// The call takes effect, and only its reply is lost.
    pub done: bool,
}

pub struct Call {
    pub at: Instant,
    /// The method and the path.
    pub line: String,
    pub headers: HeaderMap,
    pub status: u16,
}

#[derive(Default)]
pub struct Records {
    pub down: bool,
    pub troubles: Vec<BatchFailure>,
    pub calls: Vec<Call>,
    /// Each commit's id, and the body that was posted.
    pub statuses: Vec<(String, Value)>,
    /// Each one's id, thread and text.
    pub comments: Vec<(usize, String, String)>,
    pub chat: Vec<String>,
}

impl Records {
    fn status(&mut self, sha: &str, body: Value, gitlab: bool) -> (u16, Value) {
        let (state, description) = (text(&body["state"]), text(&body["description"]));
        let known = if gitlab {
            ["pending", "success", "failed", "canceled"]
        } else {
            ["pending", "success", "failure", "error"]
        };
        if !known.contains(&state) || description.chars().count() > 140 || description.chars().any(|c| c > '\u{ffff}') {
            return (422, json!({ "message": "Validation Failed" }));
        }
        let last = self.statuses.iter().rfind(|(commit, old)| commit == sha && old["name"] == body["name"]);
        if gitlab && state == "pending" && last.is_some_and(|(_, old)| old["state"] == "pending") {
            return (400, json!({ "message": "Cannot transition status via :enqueue from :pending" }));
        }
        if gitlab && body["ref"].is_null() {
            return (404, json!({ "message": "404 References for commit Not Found" }));
        }
        self.statuses.push((sha.to_owned(), body));
        (201, json!({}))
    }

    fn answer(&mut self, method: &str, uri: &Uri, headers: &HeaderMap, body: Value) -> (u16, Value) {
        if uri.path() == SLACK_PATH {
            self.chat.push(text(&body["text"]).to_owned());
            return (200, json!("ok"));
        }
        let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
        let github = uri.path().strip_prefix("/repos/team/toy/").filter(|_| {
            has("authorization", &format!("Bearer {TOKEN}"))
                && has("x-github-api-version", "2022-11-28")
                && headers.contains_key("user-agent")
        });
        let gitlab = uri.path().strip_prefix("/projects/team%2Ftoy/").filter(|_| has("private-token", TOKEN));
        let Some(path) = github.or(gitlab) else { return (401, json!({ "message": "Bad credentials" })) };
        let field = if path.starts_with("repository/") { "note" } else { "body" };
        match (method, gitlab.is_some(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("POST", gitlab, ["statuses", sha]) => self.status(sha, body, gitlab),
            ("PATCH", false, ["issues", "comments", id]) | ("PUT", true, ["merge_requests", _, "notes", id]) => {
                let comment = self.comments.iter_mut().find(|comment| comment.0.to_string() == *id);
                comment.map_or((404, json!({ "message": "Not Found" })), |comment| {
                    comment.2 = text(&body[field]).to_owned();
                    (200, json!({ "id": comment.0 }))
                })
            }
            (_, false, ["issues" | "commits", _, "comments"])
            | (_, true, ["merge_requests", _, "notes"] | ["repository", "commits", _, "comments"]) => {
                if method == "POST" {
                    self.comments.push((self.calls.len(), path.to_owned(), text(&body[field]).to_owned()));
                    return (201, json!({ "id": self.calls.len() }));
                }
                // Someone else's comments fill the first page.
                let page = uri.query().and_then(|query| query.rsplit("&page=").next()).unwrap_or("1");
                let ours = self.comments.iter().filter(|comment| comment.1 == path && page == "2");
                let others = (0..100).filter(|_| page == "1").map(|id| json!({ "id": 9000 + id, field: "Thanks" }));
                (200, others.chain(ours.map(|(id, _, said)| json!({ "id": id, field: said }))).collect())
            }
            _ => (404, json!({ "message": "Not Found" })),
        }
    }

    fn serve(&mut self, method: &Method, uri: &Uri, headers: HeaderMap, body: &str) -> Response {
        let line = format!("{method} {}", uri.path());
        let due = self.troubles.iter().position(|trouble| line.contains(trouble.on));
        let down = self.down.then(|| BatchFailure { status: 502, ..Default::default() });
        let (trouble, mut reply) = (down.or_else(|| Some(self.troubles.remove(due?))), (0, Value::Null));
        if trouble.as_ref().is_none_or(|trouble| trouble.done) {
            reply = self.answer(method.as_str(), uri, &headers, serde_json::from_str(body).unwrap_or_default());
        }
        let status = trouble.as_ref().map_or(reply.0, |trouble| trouble.status);
        let (more, body) =
            trouble.map_or((Vec::new(), reply.1.to_string()), |trouble| (trouble.headers, trouble.body.into()));
        self.calls.push(Call { at: Instant::now(), line, headers, status });
        (StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(more), body).into_response()
    }
}

/// Speaks as GitHub or GitLab, by the path that is asked for, about the repository `team/toy`.
pub struct FakeForge {
    pub url: String,
    records: Arc<Mutex<Records>>,
    _runtime: tokio::runtime::Runtime,
}

impl FakeForge {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, records) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Records>>::default());
        let shared = records.clone();
        let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            shared.lock().unwrap().serve(&method, &uri, headers, &body)
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        Self { url, records, _runtime: runtime }
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    /// The states that a commit has had under one name, in order.
    pub fn states(&self, sha: &str, name: &str) -> Vec<String> {
        let records = self.records();
        let own = records
            .statuses
            .iter()
            .filter(|(commit, body)| commit == sha && (body["context"] == name || body["name"] == name));
        own.map(|(_, body)| text(&body["state"]).to_owned()).collect()
    }

    /// Waits for a commit's status to reach a state, and returns its body.
    #[track_caller]
    pub fn shows(&self, sha: &str, name: &str, state: &str) -> Value {
        eventually(&format!("{name} of {sha} is {state}"), || (self.states(sha, name).last()? == state).then_some(()));
        let records = self.records();
        records.statuses.iter().rfind(|(commit, body)| commit == sha && body["state"] == state).unwrap().1.clone()
    }

    /// Waits for a comment that holds the words, which must be its thread's only one.
    #[track_caller]
    pub fn says(&self, thread: &str, words: &str) -> String {
        let texts = || -> Vec<String> {
            self.records()
                .comments
                .iter()
                .filter(|comment| comment.1 == thread)
                .map(|comment| comment.2.clone())
                .collect()
        };
        let found =
            eventually(&format!("{thread} says {words}"), || texts().into_iter().find(|said| said.contains(words)));
        assert_eq!(texts().len(), 1, "{:?}", texts());
        found
    }
}

/// Takes mail, after putting off the first message as a greylisting server does.
pub struct FakeMail {
    pub url: String,
    /// Each message's recipient and text.
    pub messages: Arc<Mutex<Vec<(String, String)>>>,
}

impl FakeMail {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let fake = Self { url: format!("smtp://{}", listener.local_addr().unwrap()), messages: Arc::default() };
        let messages = fake.messages.clone();
        std::thread::spawn(move || {
            for (visit, stream) in listener.incoming().flatten().enumerate() {
                let say = |reply: &str| drop((&stream).write_all(format!("{reply}\r\n").as_bytes()));
                let (mut lines, mut to) = (BufReader::new(&stream).lines().map_while(Result::ok), String::new());
                say("220 ready");
                while let Some(line) = lines.next() {
                    match line.split_once(':').unwrap_or((&line, "")) {
                        ("RCPT TO", _) if visit == 0 => say("451 try again later"),
                        ("RCPT TO", address) if address.contains("gone") => say("550 no such user"),
                        ("RCPT TO", address) => {
                            to = address.trim_matches(['<', '>']).to_owned();
                            say("250 ok");
                        }
                        ("DATA", _) => {
                            say("354 go on");
                            let body: Vec<String> = lines.by_ref().take_while(|line| line != ".").collect();
                            messages.lock().unwrap().push((to.clone(), body.join("\n")));
                            say("250 ok");
                        }
                        ("QUIT", _) => {
                            say("221 bye");
                            break;
                        }
                        _ => say("250 ok"),
                    }
                }
            }
        });
        fake
    }
}

//! Stand-ins on loopback: GitHub's and GitLab's APIs with Slack's webhook, and a mail server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use regex::Regex;
use serde_json::{Value, json};

use super::fake_github::FakeApp;
use super::fake_gitlab::Pipeline;
use super::openapi;
use crate::harness::{eventually, text};

pub const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

/// The calls by which opwatch signs in, checks its rights and catches up. They are no deliveries.
static LOOK: LazyLock<Regex> = LazyLock::new(|| {
    let lists = r"^GET /(repos/\w+|repositories|projects)/[^/]+(/pulls.*|/merge_requests|/pipelines|/git/.*)?$";
    Regex::new(&format!("{lists}|installation|{NO_COMMIT}|/comments/0$")).unwrap()
});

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

/// What the token may do.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Grant {
    #[default]
    Write,
    Read,
    Expired,
}

pub struct Asked<'a> {
    pub method: &'a str,
    uri: &'a Uri,
    headers: &'a HeaderMap,
    pub body: Value,
}

impl Asked<'_> {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn parameter(&self, name: &str) -> String {
        let url = reqwest::Url::parse(&format!("http://fake{}", self.uri)).unwrap();
        url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
    }
}

/// A status and a body.
pub type Reply = (u16, Value);

pub fn refusal(status: u16, message: &str) -> Reply {
    (status, json!({ "message": message }))
}

#[derive(Default)]
pub struct Records {
    pub down: bool,
    pub grant: Grant,
    pub troubles: Vec<BatchFailure>,
    /// The repository's new name.
    pub renamed: Option<&'static str>,
    /// Another host, to which everything is redirected.
    pub elsewhere: Option<String>,
    pub app: Option<FakeApp>,
    /// The git directory that the app may fetch and push.
    pub git: Option<PathBuf>,
    /// As the forge lists them, the last changed first.
    pub requests: Vec<Value>,
    /// The merge queue's refs, with their commits.
    pub queue: Vec<(String, String)>,
    pub pipelines: Vec<Pipeline>,

    pub calls: Vec<Call>,
    /// How many calls there were that `calls` and `troubles` leave out.
    pub looks: usize,
    /// Each commit's id, and the body that was posted.
    pub statuses: Vec<(String, Value)>,
    pub checks: Vec<Value>,
    /// Each one's id, thread and text.
    pub comments: Vec<(usize, String, String)>,
    pub chat: Vec<String>,
    /// What the real GitHub would not have taken or sent. Any fails the test.
    pub faults: Vec<String>,
}

impl Records {
    pub(super) fn name(&self) -> &'static str {
        self.renamed.unwrap_or("team/toy")
    }

    pub(super) fn edit_comment(&mut self, id: &str, said: &Value) -> Reply {
        let comment = self.comments.iter_mut().find(|comment| comment.0.to_string() == id);
        comment.map_or(refusal(404, "Not Found"), |comment| {
            comment.2 = text(said).to_owned();
            (200, json!({ "id": comment.0 }))
        })
    }

    pub(super) fn thread(&mut self, asked: &Asked, path: &[&str], field: &str) -> Reply {
        let (path, id) = (path.join("/"), self.calls.len() + 1);
        if asked.method == "POST" {
            self.comments.push((id, path, text(&asked.body[field]).to_owned()));
            return (201, json!({ "id": id }));
        }
        // Someone else's comments fill the first page.
        let page = asked.parameter("page");
        let ours = self.comments.iter().filter(|comment| comment.1 == path && page == "2");
        let others = (0..100).filter(|_| page == "1").map(|id| json!({ "id": 9000 + id, field: "Thanks" }));
        (200, others.chain(ours.map(|(id, _, said)| json!({ "id": id, field: said }))).collect())
    }

    pub(super) fn list_requests(&self, asked: &Asked) -> Reply {
        let [page, size] = ["page", "per_page"].map(|name| asked.parameter(name).parse().unwrap_or(1));
        (200, self.requests.iter().skip((page - 1) * size).take(size).cloned().collect())
    }

    pub(super) fn request(&self, field: &str, number: &str) -> Reply {
        let found = self.requests.iter().find(|request| request[field] == number.parse::<u32>().unwrap());
        found.map_or(refusal(404, "Not Found"), |request| (200, request.clone()))
    }

    /// Where a call is sent on to, once the repository has moved.
    fn redirect(&self, uri: &Uri) -> Option<String> {
        let by_id = |old, new| Some(format!("{new}{}", uri.to_string().strip_prefix(old)?));
        let renamed = || by_id("/repos/team/toy", "/repositories/1").or(by_id("/projects/team%2Ftoy", "/projects/1"));
        self.elsewhere.as_ref().map(|host| format!("{host}{uri}")).or(self.renamed.and_then(|_| renamed()))
    }

    fn answer(&mut self, asked: &Asked) -> Reply {
        let (path, name) = (asked.uri.path().split('/').skip(1).collect::<Vec<_>>(), self.name());
        let rest = match path[..] {
            _ if asked.uri.path() == SLACK_PATH => {
                self.chat.push(text(&asked.body["text"]).to_owned());
                return (200, json!("ok"));
            }
            ["projects", "2", ..] => return self.gitlab(asked, 2, &path[2..]),
            ["projects", id, ..] if id == "1" || id == name.replace('/', "%2F") => {
                return self.gitlab(asked, 1, &path[2..]);
            }
            ["repos", owner, repository, ..] if format!("{owner}/{repository}") == name => &path[3..],
            ["repositories", "1", ..] => &path[2..],
            ["app", ..] => &path[..],
            _ => return refusal(401, "Bad credentials"),
        };
        let described = asked.uri.path().replace("/repositories/1", "/repos/by/id");
        let (query, reply) = (asked.uri.query().unwrap_or_default(), self.github(asked, rest));
        let (status, (faults, reply)) = (reply.0, openapi::check(asked.method, &described, query, &asked.body, reply));
        self.faults.extend(faults.into_iter().map(|fault| format!("{} {}: {fault}", asked.method, asked.uri)));
        (status, reply)
    }

    /// Lets git's own HTTP server answer whoever has a token of the app.
    fn serve_git(&self, asked: &Asked, path: &str, body: &[u8]) -> Response {
        let basic = |token| base64::engine::general_purpose::STANDARD.encode(format!("x-access-token:{token}"));
        let mut tokens = self.app.iter().flat_map(|app| &app.tokens);
        if !tokens.any(|token| asked.header("authorization") == format!("Basic {}", basic(token))) {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response();
        }
        let mut command = Command::new("git");
        command.arg("http-backend").env("GIT_PROJECT_ROOT", self.git.as_ref().unwrap()).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "app"),
            ("PATH_INFO", path),
            ("REQUEST_METHOD", asked.method),
            ("QUERY_STRING", asked.uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", asked.header("content-type")),
            ("HTTP_CONTENT_ENCODING", asked.header("content-encoding")),
            ("GIT_PROTOCOL", asked.header("git-protocol")),
        ]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(body).unwrap();
        let mut head = child.wait_with_output().unwrap().stdout;
        let body = head.split_off(head.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(head).unwrap();
        let kind = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap_or_default();
        ([("content-type", kind)], body).into_response()
    }

    fn serve(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
        let asked =
            Asked { method: method.as_str(), uri, headers, body: serde_json::from_slice(body).unwrap_or_default() };
        if let Some(path) = uri.path().strip_prefix("/team/toy.git") {
            return self.serve_git(&asked, path, body);
        }
        let line = format!("{method} {}", uri.path());
        let is_look = LOOK.is_match(&line);
        let down = self.down.then(|| BatchFailure { status: 502, ..Default::default() });
        let moved = self.redirect(uri).map(|location| {
            let status = match (uri.path().starts_with("/projects/"), asked.method) {
                (true, "GET") => 302,
                (true, _) => return BatchFailure { status: 405, ..Default::default() },
                (false, "GET") => 301,
                (false, _) => 307,
            };
            BatchFailure { status, headers: vec![("location", location)], ..Default::default() }
        });
        let due = self.troubles.iter().position(|trouble| !is_look && line.contains(trouble.on));
        let (trouble, mut reply) = (down.or(moved).or_else(|| Some(self.troubles.remove(due?))), (0, Value::Null));
        if trouble.as_ref().is_none_or(|trouble| trouble.done) {
            reply = self.answer(&asked);
        }
        let status = trouble.as_ref().map_or(reply.0, |trouble| trouble.status);
        let (more, body) =
            trouble.map_or((Vec::new(), reply.1.to_string()), |trouble| (trouble.headers, trouble.body.into()));
        self.looks += usize::from(is_look);
        self.calls.extend((!is_look).then(|| Call { at: Instant::now(), line, headers: headers.clone(), status }));
        (StatusCode::from_u16(status).unwrap(), AppendHeaders(more), body).into_response()
    }
}

/// Speaks as GitHub or GitLab, by the path that is asked for, about the repository `team/toy`.
pub struct FakeForge {
    pub url: String,
    records: Arc<Mutex<Records>>,
    _runtime: tokio::runtime::Runtime,
}

impl Drop for FakeForge {
    fn drop(&mut self) {
        let faults = self.records.lock().map(|records| records.faults.clone()).unwrap_or_default();
        assert!(faults.is_empty() || std::thread::panicking(), "{faults:#?}");
    }
}

impl FakeForge {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, records) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Records>>::default());
        let shared = records.clone();
        let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            shared.lock().unwrap().serve(&method, &uri, &headers, &body)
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

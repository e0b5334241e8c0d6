//! A running opwatch, and requests to it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::{Place, blame};

/// Waits for something to become true. The limit only ends a test that has already failed.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        let looked = Instant::now();
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(240), "never happened: {what}");
        // On a busy machine, looking would take much of the time that the work needs.
        std::thread::sleep((20 * looked.elapsed()).clamp(Duration::from_millis(100), Duration::from_millis(700)));
    }
}

pub struct Service {
    child: Child,
    pub url: String,
    client: Client,
    project: OnceLock<String>,
    _stdout: BufReader<ChildStdout>,
}

impl Service {
    /// Runs `up`, `server` or `demo` on a free port.
    pub fn start(place: &Place, command: &str, more: &[&str]) -> Self {
        super::database::provide(place);
        Self::spawn(place, &[&[command, "--data", "data", "--listen", "127.0.0.1:0"], more].concat()).announced()
    }

    /// Waits until it says where it serves.
    pub fn announced(mut self) -> Self {
        let mut lines = self._stdout.by_ref().lines().map(Result::unwrap);
        let local = lines.find_map(|line| Some(line[line.find("http://127.0.0.1:")?..].to_owned()));
        self.url = local.expect("it prints its URL").trim_end_matches('/').to_owned();
        self
    }

    /// Waits for the next line that it prints.
    pub fn next_line(&mut self) -> String {
        self._stdout.by_ref().lines().next().unwrap().unwrap()
    }

    pub fn spawn(place: &Place, arguments: &[&str]) -> Self {
        Self::launch(place.command(arguments).env("OPWATCH_LOG", "error"))
    }

    pub fn launch(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self {
            child,
            url: String::new(),
            project: OnceLock::new(),
            client: Client::builder().no_proxy().build().unwrap(),
            _stdout: stdout,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn send(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Returns its exit code.
    pub fn signal(&mut self, signal: Signal) -> Option<i32> {
        self.send(signal);
        self.child.wait().unwrap().code()
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    /// The value of a series, which is named with its labels.
    pub fn metric(&self, series: &str) -> Option<i64> {
        self.get("/metrics").1.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let response = self.request(path).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url))
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).1).unwrap()
    }

    /// A route under the first project's.
    pub fn api(&self, path: &str) -> Value {
        let first = || self.json("/api/v1/projects")["items"][0]["name"].as_str().map(str::to_owned);
        let project = self.project.get_or_init(|| eventually("a project is listed", first));
        self.json(&format!("/api/v1/projects/{project}{path}"))
    }

    pub fn regressions(&self) -> Value {
        self.api("/regressions")["items"].take()
    }

    /// Waits until just these are blamed. Blaming any other commit on the way is a failure.
    pub fn await_culprits(&self, expected: &[(String, String)]) {
        eventually(&format!("the culprits are {expected:?}"), || {
            let found = blame(&Some(self.regressions()).filter(Value::is_array)?);
            let innocent = |culprit: &str| !culprit.is_empty() && expected.iter().all(|(_, guilty)| guilty != culprit);
            assert!(!found.iter().any(|(_, culprit)| innocent(culprit)), "{found:?} are blamed, not {expected:?}");
            (found == expected).then_some(())
        });
    }

    /// Waits until a commit is known, and the first project has nothing left to do.
    pub fn settle(&self, commit: &str) {
        let ended =
            || self.api(&format!("/commits/{commit}"))["state"].as_str().is_some_and(|state| state != "pending");
        let idle = || self.json("/api/v1/projects")["items"][0]["jobs"] == 0;
        eventually("the queue empties", || (ended() && idle()).then_some(()));
    }

    /// Sends a push webhook, and returns its status.
    pub fn push(&self, secret: &str) -> u16 {
        let body = r#"{"ref": "refs/heads/main"}"#;
        let signature =
            Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body).finalize().into_bytes();
        let request = self
            .post("/hooks/toy")
            .header("x-github-event", "push")
            .header("x-hub-signature-256", format!("sha256={}", hex::encode(signature)));
        request.body(body).send().unwrap().status().as_u16()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(Signal::SIGTERM);
        }
    }
}

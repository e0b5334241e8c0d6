//! A CI job that asks a running opwatch for gates.

use serde_json::{Value, json};

use super::{Service, Toy, eventually};

pub struct Ci<'a> {
    pub server: &'a Service,
    pub token: String,
}

impl<'a> Ci<'a> {
    pub fn new(toy: &Toy, server: &'a Service) -> Self {
        Self { server, token: toy.token(&["--scope", "admin"]) }
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let request = self.server.post(&format!("/api/v1/projects/toy{path}")).bearer_auth(&self.token);
        let response = request.json(&body).send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    pub fn open(&self, commit: &str) -> Value {
        let (status, gate) = self.post("/gates", json!({ "commit": commit }));
        assert_eq!(status, 202, "{gate}");
        gate["id"].clone()
    }

    pub fn wait(&self, id: &Value) -> Value {
        eventually("a verdict", || {
            Some(self.server.api(&format!("/gates/{id}"))).filter(|gate| gate["state"] != "pending")
        })
    }

    pub fn judge(&self, commit: &str) -> Value {
        self.wait(&self.open(commit))
    }
}

impl Toy {
    /// Makes commits that no branch holds, and returns the ref of their pull request.
    pub fn request(&self, number: u32, work: impl FnOnce()) -> String {
        self.git(&["checkout", "--quiet", "--detach", "main"]);
        work();
        let name = format!("refs/pull/{number}/head");
        self.git(&["update-ref", &name, "HEAD"]);
        self.git(&["checkout", "--quiet", "main"]);
        name
    }
}

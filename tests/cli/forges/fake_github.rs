//! GitHub's API, as far as opwatch uses it.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::TOKEN;
use super::fakes::{Asked, Grant, NO_COMMIT, Records, Reply, refusal};
use crate::harness::text;

pub const APP_ID: &str = "Iv1.toy";

pub struct FakeApp {
    pub public_key: DecodingKey,
    /// `None` while it is not installed.
    pub permissions: Option<Value>,
    /// The tokens that work.
    pub tokens: Vec<String>,
    /// When the next token is said to end.
    pub expires_at: &'static str,
}

impl FakeApp {
    fn signed(&self, jwt: &str) -> bool {
        let mut rules = Validation::new(Algorithm::RS256);
        rules.set_issuer(&[APP_ID]);
        let now = jsonwebtoken::get_current_timestamp();
        jsonwebtoken::decode::<Value>(jwt, &self.public_key, &rules).is_ok_and(|jwt| {
            let [issued, ends] = ["iat", "exp"].map(|claim| jwt.claims[claim].as_u64());
            issued.is_some_and(|time| time <= now) && ends.is_some_and(|time| time <= now + 600)
        })
    }

    fn answer(&mut self, asked: &Asked, jwt: &str) -> Reply {
        match (&self.permissions, asked.method) {
            _ if !self.signed(jwt) => refusal(401, "A JSON web token could not be decoded"),
            (None, _) => refusal(404, "Not Found"),
            (Some(_), "GET") => (200, json!({ "id": 77 })),
            (Some(permissions), _) => {
                let token = format!("ghs_{}", fastrand::u64(..));
                self.tokens.push(token.clone());
                (201, json!({ "token": token, "expires_at": self.expires_at, "permissions": permissions }))
            }
        }
    }
}

impl Records {
    pub(super) fn github(&mut self, asked: &Asked, path: &[&str]) -> Reply {
        let bearer = asked.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
        if asked.header("x-github-api-version") != "2022-11-28" || asked.header("user-agent").is_empty() {
            return refusal(400, "Bad Request");
        }
        let is_app = self.app.as_ref().is_some_and(|app| app.tokens.iter().any(|token| token == bearer));
        match (&mut self.app, path) {
            (Some(app), ["installation"] | ["app", "installations", "77", "access_tokens"]) => {
                return app.answer(asked, bearer);
            }
            _ if !is_app && (bearer != TOKEN || self.grant == Grant::Expired) => {
                return refusal(401, "Bad credentials");
            }
            _ if self.grant == Grant::Read && asked.method != "GET" => return refusal(403, "Resource not accessible"),
            _ => {}
        }
        let body = &asked.body;
        match (asked.method, path) {
            ("GET", []) => (200, json!({ "id": 1, "full_name": self.name() })),
            ("POST", ["statuses", NO_COMMIT]) => refusal(422, "No commit found for SHA"),
            ("POST", ["statuses", sha]) => {
                let description = text(&body["description"]);
                if description.chars().count() > 140 || description.chars().any(|c| c > '\u{ffff}') {
                    return refusal(422, "Validation Failed");
                }
                self.statuses.push(((*sha).to_owned(), body.clone()));
                (201, json!({}))
            }
            (_, ["check-runs", ..]) if !is_app => refusal(403, "You must authenticate via a GitHub App."),
            ("POST", ["check-runs"]) => {
                self.checks.push(body.clone());
                (201, json!({ "id": self.checks.len() }))
            }
            ("PATCH", ["check-runs", id]) => {
                let run = &mut self.checks[id.parse::<usize>().unwrap() - 1];
                if run["status"] == "completed" {
                    self.faults.push(format!("the completed check run {id} was changed"));
                }
                run.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
                (200, json!({}))
            }
            ("GET", ["commits", sha, "check-runs"]) => {
                let name = asked.parameter("check_name");
                let own = self.checks.iter().zip(1..).filter(|(run, _)| run["head_sha"] == *sha && run["name"] == name);
                let brief = |(run, id): (&Value, u32)| json!({ "id": id, "status": run["status"], "external_id": run["external_id"] });
                (200, json!({ "check_runs": own.map(brief).collect::<Value>() }))
            }
            ("PATCH", ["issues", "comments", id]) => self.edit_comment(id, &body["body"]),
            (_, ["issues" | "commits", _, "comments"]) => self.thread(asked, path, "body"),
            ("GET", ["pulls"]) => self.list_requests(asked),
            ("GET", ["pulls", number]) => self.request("number", number),
            ("POST", ["pulls"]) if self.requests.iter().any(|open| open["head"]["ref"] == body["head"]) => {
                refusal(422, "Validation Failed")
            }
            ("POST", ["pulls"]) => {
                let mut pull = super::listed_pull(self.requests.len() + 1, &"1".repeat(40), "open", "2026-01-01");
                (pull["head"]["ref"], pull["base"]["ref"]) = (body["head"].clone(), body["base"].clone());
                (pull["title"], pull["body"]) = (body["title"].clone(), body["body"].clone());
                self.requests.push(pull.clone());
                (201, pull)
            }
            ("GET", ["git", "matching-refs", "heads", "gh-readonly-queue"]) => {
                (200, self.queue.iter().map(|(name, sha)| json!({ "ref": name, "object": { "sha": sha } })).collect())
            }
            _ => refusal(404, "Not Found"),
        }
    }
}

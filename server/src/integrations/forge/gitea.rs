//! Gitea and Forgejo, which follow GitHub in most things.

use anyhow::Result;
use opwatch_model::findings::message::{Place, Status};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::event::{Event, Hook, signed_in_hex};
use super::github::{self, Github};
use super::rights::{NO_COMMIT, Probe};
use super::{Dialect, Proposal, Thread};

pub struct Gitea;

fn header<'a>(hook: &'a Hook, name: &str) -> Option<&'a str> {
    hook.header(&format!("x-gitea-{name}")).or_else(|| hook.header(&format!("x-forgejo-{name}")))
}

impl Dialect for Gitea {
    /// Unlike GitHub, it signs the JSON and not the form that carries it.
    fn verify(&self, secret: &str, hook: &Hook) -> bool {
        signed_in_hex(secret, &hook.payload(), header(hook, "signature"))
    }

    fn read(&self, hook: &Hook) -> Result<Event> {
        match header(hook, "event") {
            None | Some("push" | "create" | "delete") => Ok(Event::Refs),
            Some("pull_request") => github::read_pull(hook),
            Some(_) => Ok(Event::Other),
        }
    }

    fn api_url(&self, site: &str) -> String {
        format!("{site}/api/v1")
    }

    fn headers(&self, token: &str) -> Vec<(&'static str, String)> {
        vec![("authorization", format!("token {token}"))]
    }

    fn repository(&self, name: &str) -> String {
        Github.repository(name)
    }

    fn name_field(&self) -> &'static str {
        Github.name_field()
    }

    fn status(&self, status: &Status) -> (String, Value) {
        Github.status(status)
    }

    fn thread(&self, place: Place) -> Option<Thread> {
        Github.thread(place).filter(|_| matches!(place, Place::Request(_)))
    }

    fn requests(&self) -> (&'static str, &'static str) {
        ("/pulls", "state=all&sort=recentupdate&limit=50")
    }

    fn read_request(&self, request: Value) -> Result<Event> {
        Github.read_request(request)
    }

    fn proposal(&self, proposal: &Proposal) -> (Value, &'static str) {
        Github.proposal(proposal)
    }

    fn needs(&self) -> &'static str {
        "the scopes write:repository and write:issue, for a user who may write to the repository"
    }

    fn probes(&self) -> Vec<Probe> {
        // A list is no status. A status of an unknown commit would be an error in Gitea's log.
        let probe = |to, method, path, body| Probe { to, method, path, body, refusals: &[StatusCode::FORBIDDEN] };
        vec![
            probe("set commit statuses", Method::POST, format!("/statuses/{NO_COMMIT}"), Some(json!([]))),
            probe("write comments", Method::PATCH, "/issues/comments/0".into(), Some(json!({ "body": "None" }))),
        ]
    }
}

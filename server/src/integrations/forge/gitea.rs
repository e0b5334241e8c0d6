//! Gitea and Forgejo, which follow GitHub in most things.

use anyhow::Result;
use opwatch_model::findings::message::{Place, Status};
use serde_json::Value;

use super::event::{Event, Hook, signed_in_hex};
use super::github::{self, Github};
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

    fn status(&self, repository: &str, status: &Status) -> (String, Value) {
        Github.status(repository, status)
    }

    fn request(&self, repository: &str, proposal: &Proposal) -> (String, serde_json::Value, &'static str) {
        Github.request(repository, proposal)
    }

    fn thread(&self, repository: &str, place: Place) -> Option<Thread> {
        Github.thread(repository, place).filter(|_| matches!(place, Place::Request(_)))
    }
}

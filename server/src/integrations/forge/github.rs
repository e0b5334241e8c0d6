//! GitHub, and GitHub Enterprise Server.

use anyhow::Result;
use chrono::{DateTime, Utc};
use opwatch_model::findings::message::{Place, Status, StatusState};
use opwatch_model::findings::request::{Notice, Phase};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::event::{Event, Hook, signed_in_hex};
use super::{Dialect, Proposal, Thread};

pub struct Github;

#[derive(Deserialize)]
struct Repository {
    id: Option<i64>,
    full_name: Option<String>,
}

#[derive(Deserialize)]
struct PullEvent {
    action: String,
    number: i64,
    pull_request: Pull,
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct Pull {
    #[serde(default)]
    title: String,
    #[serde(default)]
    state: String,
    html_url: Option<String>,
    user: Option<User>,
    head: End,
    base: End,
    merged: Option<bool>,
    merge_commit_sha: Option<String>,
    updated_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct User {
    login: Option<String>,
}

#[derive(Deserialize)]
struct End {
    #[serde(rename = "ref", default)]
    branch: String,
    #[serde(default)]
    sha: String,
    repo: Option<Repository>,
    /// Gitea's.
    repo_id: Option<i64>,
}

impl End {
    fn repository(&self) -> Option<i64> {
        self.repo_id.or_else(|| self.repo.as_ref()?.id)
    }
}

/// Reads a `pull_request` event, whose form Gitea shares.
pub(super) fn read_pull(hook: &Hook) -> Result<Event> {
    let PullEvent { action, number, pull_request: pull, repository } = serde_json::from_slice(&hook.payload())?;
    let same_repository = pull.head.repository().is_some() && pull.head.repository() == pull.base.repository();
    // On Gitea, anyone who can read a repository can push a request into it, which then has no branch.
    let fork = !same_repository || pull.head.branch.starts_with("refs/");
    let phase = match action.as_str() {
        _ if action == "closed" || pull.state == "closed" => Phase::Closed,
        "reopened" => Phase::Reopened,
        _ => Phase::Open,
    };
    let notice = Notice {
        repository: repository.and_then(|repository| repository.full_name),
        number: Some(number),
        title: pull.title,
        author: pull.user.and_then(|user| user.login),
        url: pull.html_url,
        source: pull.head.branch,
        target: pull.base.branch,
        head_ref: format!("refs/pull/{number}/head"),
        head: pull.head.sha,
        fork,
        merge_commit: pull.merge_commit_sha.filter(|_| pull.merged == Some(true)),
        phase,
        at: pull.updated_at.unwrap_or(hook.received_at),
    };
    Event::request(notice)
}

#[derive(Deserialize)]
struct QueueEvent {
    action: String,
    merge_group: Group,
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct Group {
    head_sha: String,
    head_ref: String,
    base_ref: String,
}

fn read_queue(hook: &Hook) -> Result<Event> {
    let QueueEvent { action, merge_group: group, repository } = serde_json::from_slice(&hook.payload())?;
    // These events carry no time, but a group that is destroyed never comes back.
    let (phase, at) = match action.as_str() {
        "checks_requested" => (Phase::Open, DateTime::UNIX_EPOCH),
        "destroyed" => (Phase::Closed, hook.received_at),
        _ => return Ok(Event::Other),
    };
    let [source, target] = [&group.head_ref, &group.base_ref].map(|name| name.trim_start_matches("refs/heads/"));
    let notice = Notice {
        repository: repository.and_then(|repository| repository.full_name),
        number: None,
        title: source.to_owned(),
        author: None,
        url: None,
        source: source.to_owned(),
        target: target.to_owned(),
        head_ref: format!("refs/heads/{source}"),
        head: group.head_sha,
        fork: false,
        merge_commit: None,
        phase,
        at,
    };
    Event::request(notice)
}

impl Dialect for Github {
    fn verify(&self, secret: &str, hook: &Hook) -> bool {
        signed_in_hex(secret, hook.body, hook.header("x-hub-signature-256").and_then(|hex| hex.strip_prefix("sha256=")))
    }

    fn read(&self, hook: &Hook) -> Result<Event> {
        match hook.header("x-github-event") {
            None | Some("push" | "create" | "delete") => Ok(Event::Refs),
            Some("pull_request") => read_pull(hook),
            Some("merge_group") => read_queue(hook),
            Some(_) => Ok(Event::Other),
        }
    }

    fn api_url(&self, site: &str) -> String {
        if site == "https://github.com" { "https://api.github.com".into() } else { format!("{site}/api/v3") }
    }

    fn headers(&self, token: &str) -> Vec<(&'static str, String)> {
        vec![
            ("authorization", format!("Bearer {token}")),
            ("accept", "application/vnd.github+json".into()),
            ("x-github-api-version", "2022-11-28".into()),
        ]
    }

    fn status(&self, repository: &str, status: &Status) -> (String, Value) {
        let state = match status.state {
            StatusState::Pending => "pending",
            StatusState::Success => "success",
            StatusState::Failure => "failure",
            StatusState::Error | StatusState::Cancelled => "error",
        };
        let mut body = json!({ "state": state, "context": status.context, "description": status.brief() });
        if let Some(url) = &status.url {
            body["target_url"] = json!(url);
        }
        (format!("/repos/{repository}/statuses/{}", status.commit), body)
    }

    fn request(&self, repository: &str, proposal: &Proposal) -> (String, serde_json::Value, &'static str) {
        let Proposal { branch, target, title, text } = proposal;
        (
            format!("/repos/{repository}/pulls"),
            serde_json::json!({ "head": branch, "base": target, "title": title, "body": text }),
            "html_url",
        )
    }

    fn thread(&self, repository: &str, place: Place) -> Option<Thread> {
        let (path, edit) = match place {
            Place::Request(number) => (
                format!("/repos/{repository}/issues/{number}/comments"),
                Some((Method::PATCH, format!("/repos/{repository}/issues/comments"))),
            ),
            Place::Commit(sha) => (format!("/repos/{repository}/commits/{sha}/comments"), None),
        };
        Some(Thread { path, field: "body", edit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integrations::forge::event::tests::with_hook;

    #[test]
    fn the_documented_example_verifies_and_nothing_else_does() {
        let right = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let verifies = |signature: &str, body: &str| {
            let headers = [("x-hub-signature-256", signature)];
            with_hook(&headers, body, 0, |hook| Github.verify("It's a Secret to Everybody", hook))
        };
        assert!(verifies(right, "Hello, World!"));
        assert!(!verifies(right, "Hello, World?"));
        for wrong in ["", "sha256=", &right[..39], &right[7..]] {
            assert!(!verifies(wrong, "Hello, World!"), "{wrong}");
        }
    }

    #[test]
    fn a_request_is_a_forks_unless_it_shows_a_branch_of_the_same_repository() {
        for (head, fork) in [
            (json!({ "ref": "fix", "repo": { "id": 1, "fork": true } }), false),
            (json!({ "ref": "fix", "repo": { "id": 2 } }), true),
            (json!({ "ref": "fix", "repo": null }), true),
            (json!({ "ref": "refs/pull/1/head", "repo_id": 1 }), true),
        ] {
            let mut pull = json!({ "head": head, "base": { "ref": "main", "repo": { "id": 1 } } });
            pull["head"]["sha"] = json!("a".repeat(64));
            let body = json!({ "action": "opened", "number": 1, "pull_request": pull }).to_string();
            let Event::Request(notice) = with_hook(&[], &body, 0, read_pull).unwrap() else { panic!("{body}") };
            assert_eq!(notice.fork, fork, "{body}");
        }
    }
}

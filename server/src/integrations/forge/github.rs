//! GitHub, with Enterprise Cloud and Enterprise Server.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use opwatch_model::findings::message::{Place, Status, StatusState};
use opwatch_model::findings::request::{Notice, Phase};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::event::{Event, Hook, signed_in_hex};
use super::rights::{NO_COMMIT, Probe};
use super::{Dialect, Proposal, Thread};

pub struct Github;

/// Where a merge queue keeps its heads, below `refs/`.
pub(super) const QUEUE: &str = "heads/gh-readonly-queue/";

#[derive(Default, Deserialize)]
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
    /// A list of requests has this, and not `merged`.
    merged_at: Option<String>,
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
    pull_notice(serde_json::from_slice(&hook.payload())?, Some(hook))
}

fn pull_notice(event: PullEvent, hook: Option<&Hook>) -> Result<Event> {
    let PullEvent { action, number, pull_request: pull, repository } = event;
    let repository = repository.unwrap_or_default();
    let same_repository = pull.head.repository().is_some() && pull.head.repository() == pull.base.repository();
    // On Gitea, anyone who can read a repository can push a request into it, which then has no branch.
    let fork = !same_repository || pull.head.branch.starts_with("refs/");
    let phase = match action.as_str() {
        _ if action == "closed" || pull.state == "closed" => Phase::Closed,
        "reopened" => Phase::Reopened,
        _ => Phase::Open,
    };
    let notice = Notice {
        repository: repository.full_name,
        repository_id: repository.id,
        number: Some(number),
        title: pull.title,
        author: pull.user.and_then(|user| user.login),
        url: pull.html_url,
        source: pull.head.branch,
        target: pull.base.branch,
        head_ref: format!("refs/pull/{number}/head"),
        head: pull.head.sha,
        fork,
        merge_commit: pull.merge_commit_sha.filter(|_| pull.merged == Some(true) || pull.merged_at.is_some()),
        phase,
        at: pull.updated_at.or(hook.map(|hook| hook.received_at)).context("the request has no `updated_at`")?,
        asked: hook.is_none(),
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
    group_notice(group, repository.unwrap_or_default(), phase, at)
}

/// Reads a merge queue's ref, whose name ends in `TARGET/pr-NUMBER-BASE`.
pub(super) fn read_queued(queued: &Value) -> Result<Event> {
    let [name, sha] = [&queued["ref"], &queued["object"]["sha"]].map(|text| text.as_str().unwrap_or_default());
    let parts = name.strip_prefix(&format!("refs/{QUEUE}")).and_then(|rest| rest.rsplit_once("/pr-"));
    let Some((target, _)) = parts else { return Ok(Event::Other) };
    let group = Group { head_sha: sha.into(), head_ref: name.into(), base_ref: target.into() };
    group_notice(group, Repository::default(), Phase::Open, DateTime::UNIX_EPOCH)
}

fn group_notice(group: Group, repository: Repository, phase: Phase, at: DateTime<Utc>) -> Result<Event> {
    let [source, target] = [&group.head_ref, &group.base_ref].map(|name| name.trim_start_matches("refs/heads/"));
    let notice = Notice {
        repository: repository.full_name,
        repository_id: repository.id,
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
        asked: false,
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
        match site.to_ascii_lowercase().split_once("://").map_or("", |(_, host)| host.trim_end_matches(":443")) {
            "github.com" | "www.github.com" | "ssh.github.com" => "https://api.github.com".into(),
            host if host.ends_with(".ghe.com") => format!("https://api.{host}"),
            _ => format!("{site}/api/v3"),
        }
    }

    fn headers(&self, token: &str) -> Vec<(&'static str, String)> {
        vec![
            ("authorization", format!("Bearer {token}")),
            ("accept", "application/vnd.github+json".into()),
            ("x-github-api-version", "2022-11-28".into()),
        ]
    }

    fn repository(&self, name: &str) -> String {
        format!("/repos/{name}")
    }

    fn name_field(&self) -> &'static str {
        "full_name"
    }

    fn status(&self, status: &Status) -> (String, Value) {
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
        (format!("/statuses/{}", status.commit), body)
    }

    fn thread(&self, place: Place) -> Option<Thread> {
        let (path, edit) = match place {
            Place::Request(number) => {
                (format!("/issues/{number}/comments"), Some((Method::PATCH, "/issues/comments".into())))
            }
            Place::Commit(sha) => (format!("/commits/{sha}/comments"), None),
        };
        Some(Thread { path, field: "body", edit })
    }

    fn requests(&self) -> (&'static str, &'static str) {
        ("/pulls", "state=all&sort=updated&direction=desc&per_page=50")
    }

    fn read_request(&self, request: Value) -> Result<Event> {
        let number = request["number"].as_i64().context("the request has no number")?;
        let pull_request = serde_json::from_value(request)?;
        pull_notice(PullEvent { action: String::new(), number, pull_request, repository: None }, None)
    }

    fn proposal(&self, Proposal { branch, target, title, text }: &Proposal) -> (Value, &'static str) {
        (json!({ "head": branch, "base": target, "title": title, "body": text }), "html_url")
    }

    fn needs(&self) -> &'static str {
        "write access to the repository, as the scope repo or as the permissions Commit statuses (write), \
         Pull requests (write) and Contents (read)"
    }

    fn probes(&self) -> Vec<Probe> {
        // GitHub answers 404 to a classic token that lacks a scope, and 422 for an unknown commit.
        const HIDDEN: &[StatusCode] = &[StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];
        let probe = |to, method, path: &str, body, refusals| Probe { to, method, path: path.into(), body, refusals };
        let (status, comment) = (Some(json!({ "state": "pending" })), Some(json!({ "body": "None" })));
        vec![
            probe("set commit statuses", Method::POST, &format!("/statuses/{NO_COMMIT}"), status, HIDDEN),
            probe("read requests", Method::GET, "/pulls?per_page=1", None, HIDDEN),
            probe("write comments", Method::PATCH, "/issues/comments/0", comment, &HIDDEN[..1]),
        ]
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

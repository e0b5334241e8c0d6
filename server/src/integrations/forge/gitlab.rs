//! GitLab.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use hmac::Mac;
use opwatch_model::findings::message::{Place, Status, StatusState};
use opwatch_model::findings::request::{Notice, Phase};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::event::{Event, Hook, Rerun, mac};
use super::rights::{NO_COMMIT, Probe};
use super::{Dialect, Proposal, Thread, escaped};

/// How far a signature's time may be from ours.
const FRESH_SECONDS: u64 = 300;

pub struct Gitlab;

#[derive(Deserialize)]
struct MergeEvent {
    object_attributes: Merge,
    project: Option<Project>,
    /// Whoever caused the event.
    user: Option<User>,
}

#[derive(Default, Deserialize)]
struct Project {
    id: Option<i64>,
    path_with_namespace: Option<String>,
}

#[derive(Deserialize)]
struct User {
    id: Option<i64>,
    username: Option<String>,
}

#[derive(Deserialize)]
struct Merge {
    iid: i64,
    #[serde(default)]
    title: String,
    action: Option<String>,
    state: Option<String>,
    #[serde(alias = "web_url")]
    url: Option<String>,
    author_id: Option<i64>,
    #[serde(default)]
    source_branch: String,
    target_branch: String,
    source_project_id: Option<i64>,
    target_project_id: Option<i64>,
    last_commit: Option<Commit>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    updated_at: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

/// Some releases write `2025-08-05 21:48:27 UTC`, and others ISO 8601. chrono reads both.
fn time(text: &str) -> Result<DateTime<Utc>> {
    text.parse().with_context(|| format!("`updated_at` is no time: {text:?}"))
}

fn merge_notice(event: MergeEvent, hook: Option<&Hook>) -> Result<Event> {
    let MergeEvent { object_attributes: merge, project, user } = event;
    let project = project.unwrap_or_default();
    let at = merge.updated_at.as_deref().map(time).transpose()?.or(hook.map(|hook| hook.received_at));
    // A request may be opened before its branch has a commit.
    let Some(Commit { id: head }) = merge.last_commit else { return Ok(Event::Other) };
    let (action, state) = (merge.action.unwrap_or_default(), merge.state.unwrap_or_default());
    let merged = action == "merge" || state == "merged";
    let phase = match action.as_str() {
        _ if merged || action == "close" || state == "closed" => Phase::Closed,
        "reopen" => Phase::Reopened,
        _ => Phase::Open,
    };
    let notice = Notice {
        repository: project.path_with_namespace,
        repository_id: project.id,
        number: Some(merge.iid),
        title: merge.title,
        author: user.filter(|user| user.id.is_some() && user.id == merge.author_id).and_then(|user| user.username),
        url: merge.url,
        source: merge.source_branch,
        target: merge.target_branch,
        head_ref: format!("refs/merge-requests/{}/head", merge.iid),
        fork: merge.source_project_id.is_none() || merge.source_project_id != merge.target_project_id,
        merge_commit: merged.then(|| merge.merge_commit_sha.or(merge.squash_commit_sha).unwrap_or(head.clone())),
        head,
        phase,
        at: at.context("the request has no `updated_at`")?,
        asked: hook.is_none(),
    };
    Event::request(notice)
}

fn read_pipeline(hook: &Hook) -> Result<Event> {
    let event: Value = serde_json::from_slice(hook.body)?;
    let commit = event["object_attributes"]["sha"].as_str().filter(|sha| opwatch_git::is_id(sha));
    let commit = commit.context("the pipeline has no commit")?.to_owned();
    Ok(Event::Pipeline(Rerun { request: event["merge_request"]["iid"].as_i64(), commit }))
}

/// A secret token comes as it is. Comparing digests tells nothing of how much of it was right.
fn has_token(secret: &str, hook: &Hook) -> bool {
    let digest = |token: &[u8]| mac(secret.as_bytes(), &[token]).finalize();
    hook.headers.get("x-gitlab-token").is_some_and(|token| digest(token.as_bytes()) == digest(secret.as_bytes()))
}

/// A signing token signs as Standard Webhooks says.
fn has_signature(secret: &str, hook: &Hook) -> Option<bool> {
    let key = STANDARD.decode(secret.strip_prefix("whsec_")?).ok().filter(|key| !key.is_empty())?;
    let (id, time) = (hook.header("webhook-id")?, hook.header("webhook-timestamp")?);
    let fresh = hook.received_at.timestamp().abs_diff(time.parse().ok()?) <= FRESH_SECONDS;
    let right = mac(&key, &[id.as_bytes(), b".", time.as_bytes(), b".", hook.body]);
    let entries = hook.header("webhook-signature")?.split(' ');
    let mut signatures = entries.filter_map(|entry| STANDARD.decode(entry.strip_prefix("v1,")?).ok());
    Some(fresh && signatures.any(|signature| right.clone().verify_slice(&signature).is_ok()))
}

/// A status as a pipeline's job.
pub(super) fn job(status: &Status) -> Value {
    let state = match status.state {
        StatusState::Pending if status.held => "pending",
        StatusState::Pending => "running",
        StatusState::Success => "success",
        StatusState::Failure | StatusState::Error => "failed",
        StatusState::Cancelled => "canceled",
    };
    let mut body = json!({ "state": state, "name": status.context, "description": status.brief() });
    for (field, value) in [("target_url", &status.url), ("ref", &status.branch)] {
        if let Some(value) = value.as_ref().filter(|value| (1..=255).contains(&value.len())) {
            body[field] = json!(value);
        }
    }
    body
}

impl Dialect for Gitlab {
    fn verify(&self, secret: &str, hook: &Hook) -> bool {
        has_token(secret, hook) || has_signature(secret, hook) == Some(true)
    }

    fn read(&self, hook: &Hook) -> Result<Event> {
        match hook.header("x-gitlab-event") {
            None | Some("Push Hook" | "Tag Push Hook") => Ok(Event::Refs),
            Some("Merge Request Hook") => merge_notice(serde_json::from_slice(hook.body)?, Some(hook)),
            Some("Pipeline Hook") => read_pipeline(hook),
            Some(_) => Ok(Event::Other),
        }
    }

    fn api_url(&self, site: &str) -> String {
        format!("{}/api/v4", if site == "https://altssh.gitlab.com" { "https://gitlab.com" } else { site })
    }

    fn headers(&self, token: &str) -> Vec<(&'static str, String)> {
        vec![("private-token", token.to_owned())]
    }

    fn repository(&self, name: &str) -> String {
        format!("/projects/{}", escaped(name))
    }

    fn name_field(&self) -> &'static str {
        "path_with_namespace"
    }

    fn status(&self, status: &Status) -> (String, Value) {
        (format!("/statuses/{}", status.commit), job(status))
    }

    fn thread(&self, place: Place) -> Option<Thread> {
        Some(match place {
            Place::Request(number) => {
                let path = format!("/merge_requests/{number}/notes");
                Thread { edit: Some((Method::PUT, path.clone())), path, field: "body" }
            }
            Place::Commit(sha) => {
                Thread { path: format!("/repository/commits/{sha}/comments"), field: "note", edit: None }
            }
        })
    }

    fn requests(&self) -> (&'static str, &'static str) {
        ("/merge_requests", "state=all&order_by=updated_at&sort=desc&per_page=50")
    }

    fn read_request(&self, request: Value) -> Result<Event> {
        let user: Option<User> = Deserialize::deserialize(&request["author"])?;
        let last_commit = request["sha"].as_str().map(|id| Commit { id: id.into() });
        let merge = Merge { last_commit, author_id: request["author"]["id"].as_i64(), ..Merge::deserialize(&request)? };
        merge_notice(MergeEvent { object_attributes: merge, project: None, user }, None)
    }

    fn proposal(&self, Proposal { branch, target, title, text }: &Proposal) -> (Value, &'static str) {
        (json!({ "source_branch": branch, "target_branch": target, "title": title, "description": text }), "web_url")
    }

    fn needs(&self) -> &'static str {
        "the scope api and the role Developer, or Maintainer where only maintainers may merge into a watched branch"
    }

    fn probes(&self) -> Vec<Probe> {
        let (path, body) = (format!("/statuses/{NO_COMMIT}"), Some(json!({ "state": "pending" })));
        vec![Probe { to: "set commit statuses", method: Method::POST, path, body, refusals: &[StatusCode::FORBIDDEN] }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integrations::forge::event::tests::with_hook;

    #[test]
    fn a_signature_must_be_right_and_fresh() {
        const SENT: i64 = 1_614_265_330;
        let right = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
        let verifies = |signature: &str, body: &str, now| {
            let headers = [
                ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
                ("webhook-timestamp", &SENT.to_string()),
                ("webhook-signature", signature),
            ];
            with_hook(&headers, body, now, |hook| Gitlab.verify("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", hook))
        };
        let body = r#"{"test": 2432232314}"#;
        assert!(verifies(right, body, SENT + 300) && verifies(&format!("v2,AA== v1,AA== {right}"), body, SENT));
        assert!(!verifies(right, body, SENT + 301) && !verifies(right, body, SENT - 301));
        assert!(!verifies(right, "{}", SENT) && !verifies("v1,", body, SENT) && !verifies("", body, SENT));
    }

    #[test]
    fn a_secret_token_must_be_whole() {
        let verifies = |token| with_hook(&[("x-gitlab-token", token)], "{}", 0, |hook| Gitlab.verify("secret", hook));
        assert_eq!(["secret", "secre", "secrets", ""].map(verifies), [true, false, false, false]);
    }

    #[test]
    fn each_way_to_write_a_time_is_read() {
        for text in ["2025-08-05 21:48:27 UTC", "2025-08-05 23:48:27 +0200", "2025-08-05T21:48:27.000Z"] {
            assert_eq!(time(text).unwrap().timestamp(), 1_754_430_507, "{text}");
        }
    }
}

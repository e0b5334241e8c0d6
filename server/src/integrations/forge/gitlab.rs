//! GitLab.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use hmac::Mac;
use opwatch_model::findings::message::{Place, Status, StatusState};
use opwatch_model::findings::request::{Notice, Phase};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::event::{Event, Hook, mac};
use super::{Dialect, Proposal, Thread};

/// How far a signature's time may be from ours.
const FRESH_SECONDS: u64 = 300;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Gitlab;

#[derive(Deserialize)]
struct MergeEvent {
    object_attributes: Merge,
    project: Option<Project>,
    /// Whoever caused the event.
    user: Option<User>,
}

#[derive(Deserialize)]
struct Project {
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

fn read_merge(hook: &Hook) -> Result<Event> {
    let MergeEvent { object_attributes: merge, project, user } = serde_json::from_slice(hook.body)?;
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
        repository: project.and_then(|project| project.path_with_namespace),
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
        at: merge.updated_at.as_deref().map_or(Ok(hook.received_at), time)?,
    };
    Event::request(notice)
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

fn project_path(repository: &str) -> String {
    format!("/projects/{}", utf8_percent_encode(repository, ESCAPED))
}

impl Dialect for Gitlab {
    fn verify(&self, secret: &str, hook: &Hook) -> bool {
        has_token(secret, hook) || has_signature(secret, hook) == Some(true)
    }

    fn read(&self, hook: &Hook) -> Result<Event> {
        match hook.header("x-gitlab-event") {
            None | Some("Push Hook" | "Tag Push Hook") => Ok(Event::Refs),
            Some("Merge Request Hook") => read_merge(hook),
            Some(_) => Ok(Event::Other),
        }
    }

    fn api_url(&self, site: &str) -> String {
        format!("{site}/api/v4")
    }

    fn headers(&self, token: &str) -> Vec<(&'static str, String)> {
        vec![("private-token", token.to_owned())]
    }

    fn status(&self, repository: &str, status: &Status) -> (String, Value) {
        let state = match status.state {
            StatusState::Pending => "pending",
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
        (format!("{}/statuses/{}", project_path(repository), status.commit), body)
    }

    fn is_repeat(&self, reply: &str) -> bool {
        reply.contains("Cannot transition status")
    }

    fn request(&self, repository: &str, proposal: &Proposal) -> (String, serde_json::Value, &'static str) {
        let Proposal { branch, target, title, text } = proposal;
        let body = serde_json::json!({ "source_branch": branch, "target_branch": target, "title": title, "description": text });
        (format!("{}/merge_requests", project_path(repository)), body, "web_url")
    }

    fn thread(&self, repository: &str, place: Place) -> Option<Thread> {
        let project = project_path(repository);
        Some(match place {
            Place::Request(number) => {
                let path = format!("{project}/merge_requests/{number}/notes");
                Thread { edit: Some((Method::PUT, path.clone())), path, field: "body" }
            }
            Place::Commit(sha) => {
                Thread { path: format!("{project}/repository/commits/{sha}/comments"), field: "note", edit: None }
            }
        })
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

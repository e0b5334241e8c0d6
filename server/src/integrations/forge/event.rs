//! Webhooks, and the little that is taken from them.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use axum::http::HeaderMap;
use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::config::is_web;
use opwatch_model::findings::request::Notice;
use sha2::Sha256;

pub struct Hook<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub received_at: DateTime<Utc>,
}

impl Hook<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The JSON: the body, or its field `payload` if it is a form.
    pub fn payload(&self) -> Cow<'_, [u8]> {
        let form = self.body.starts_with(b"payload=").then(|| form_urlencoded::parse(self.body).next()).flatten();
        form.map_or(self.body.into(), |(_, json)| json.into_owned().into_bytes().into())
    }
}

/// The HMAC-SHA256 of the parts, whose `verify_slice` takes constant time.
pub fn mac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, Mac::chain_update)
}

pub fn signed_in_hex(secret: &str, text: &[u8], signature: Option<&str>) -> bool {
    let signature = signature.and_then(|signature| hex::decode(signature).ok());
    signature.is_some_and(|signature| mac(secret.as_bytes(), &[text]).verify_slice(&signature).is_ok())
}

pub enum Event {
    /// A branch or a tag has changed.
    Refs,
    Request(Box<Notice>),
    Pipeline(Rerun),
    Other,
}

/// A pipeline on GitLab, which may be a request's new head pipeline.
pub struct Rerun {
    pub request: Option<i64>,
    pub commit: String,
}

/// Whether git takes this for a branch's name, and for nothing more.
fn is_branch(name: &str) -> bool {
    let plain = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.len() <= 500
        && name.split('/').all(plain)
        && !name.ends_with('.')
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
}

impl Event {
    pub fn into_notice(self) -> Option<Notice> {
        if let Self::Request(notice) = self { Some(*notice) } else { None }
    }

    /// Refuses what git would misread, and makes the rest fit to store.
    pub fn request(notice: Notice) -> Result<Self> {
        ensure!(notice.number.is_none_or(|number| number > 0), "the request's number is not positive");
        ensure!(opwatch_git::is_id(&notice.head), "the head is no commit id");
        ensure!(is_branch(&notice.target) && is_branch(&notice.head_ref), "a branch's name is not valid");
        let tidy = |text: &str| printable(&clip(text.lines().next().unwrap_or_default(), 500));
        Ok(Self::Request(Box::new(Notice {
            title: tidy(&notice.title),
            author: notice.author.as_deref().map(tidy),
            url: notice.url.as_deref().filter(|url| is_web(url)).map(tidy),
            source: tidy(&notice.source),
            merge_commit: notice.merge_commit.filter(|sha| opwatch_git::is_id(sha)),
            ..notice
        })))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Hands over a webhook that arrived at a Unix time.
    pub fn with_hook<T>(headers: &[(&str, &str)], body: &str, time: i64, look: impl FnOnce(&Hook) -> T) -> T {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        look(&Hook {
            headers: &headers,
            body: body.as_bytes(),
            received_at: DateTime::from_timestamp(time, 0).unwrap(),
        })
    }

    #[test]
    fn a_branch_is_what_git_takes_for_one() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["a", "é", "b", "c", "-", "/", ".", ".lock", "@", "{", "*", ":", "^", " ", "~"];
        for _ in 0..150 {
            let name: String = (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut git = std::process::Command::new("git");
            let valid = git.arg("check-ref-format").arg(format!("refs/heads/{name}")).status().unwrap().success();
            assert_eq!(is_branch(&name), valid, "{name}");
        }
    }
}

//! What the outbox holds.

use serde::{Deserialize, Serialize};

use crate::base::named::named;
use crate::base::text::{clip, printable, short, some_of};
use crate::findings::diagnosis::GuiltyHunk;

/// The longest description that every forge takes, in characters.
const DESCRIPTION: usize = 140;

/// The most annotations that GitHub takes in one call.
const ANNOTATIONS: usize = 50;

named! {
    pub enum Channel {
        Forge,
        Slack,
        Mail,
    }
}

named! {
    pub enum DeliveryState {
        Waiting,
        Sent,
        Failed,
        /// There turned out to be nothing to say.
        Dropped,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StatusState {
    Pending,
    Success,
    Failure,
    /// There is no verdict.
    Error,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub commit: String,
    pub context: String,
    pub state: StatusState,
    pub description: String,
    pub url: Option<String>,
    /// The branch whose pipeline it joins, on GitLab.
    pub branch: Option<String>,
    /// The numbers of the requests whose pipelines it joins, on GitLab.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<i64>,
    /// While pending, it waits for a person and not for a run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    /// What a check run says at length, in Markdown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotations: Vec<Annotation>,
}

/// What a check run says of one line, in plain text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Annotation {
    pub path: String,
    pub line: u32,
    pub message: String,
}

impl Annotation {
    /// One for each hunk, as far as they fit in a check run.
    pub fn of_guilty(hunks: &[GuiltyHunk]) -> Vec<Self> {
        let at_hunk = |hunk: &GuiltyHunk| {
            let shared = hunks.iter().filter(|other| other.cause == hunk.cause).count() > 1;
            let subject = if shared { "Together with another change, this one" } else { "This change" };
            let message = printable(&clip(&format!("{subject} breaks {}.", some_of(&hunk.opcodes, 20)), 2000));
            Self { path: hunk.path.clone(), line: hunk.line.max(1), message }
        };
        hunks.iter().take(ANNOTATIONS).map(at_hunk).collect()
    }
}

impl Status {
    pub fn new(commit: String, context: String, state: StatusState, description: String, url: Option<String>) -> Self {
        let (branch, requests, held, summary, annotations) = Default::default();
        Self { commit, context, state, description, url, branch, requests, held, summary, annotations }
    }

    /// The [key](Message::key) of a commit's status.
    pub fn key(commit: &str, context: &str) -> String {
        format!("status/{commit}/{context}")
    }

    /// The description, on one short line and with none of the characters that GitHub refuses.
    pub fn brief(&self) -> String {
        let fit = |c: char| if c.is_control() || c > '\u{ffff}' { ' ' } else { c };
        let cut = self.description.chars().count() > DESCRIPTION;
        self.description.chars().map(fit).take(DESCRIPTION - usize::from(cut)).chain(cut.then_some('…')).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Request(i64),
    Commit(&'a str),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Message {
    Status(Status),
    /// A request's one comment.
    Comment {
        number: i64,
        text: String,
    },
    /// Its words are chosen when it is sent. Mail goes `to` an address, or else to the commit's author.
    Culprit {
        commit: String,
        to: Option<String>,
        /// The second announcement, once the guilty hunks are known.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        with_hunks: bool,
    },
}

impl Message {
    /// Messages with the same key are about the same thing, so a newer one replaces an older one.
    pub fn key(&self) -> String {
        match self {
            Self::Status(status) => Status::key(&status.commit, &status.context),
            Self::Comment { number, .. } => format!("comment/{number}"),
            Self::Culprit { commit, to, with_hunks } => format!(
                "{}/{commit}/{}",
                if *with_hunks { "hunks" } else { "culprit" },
                to.as_deref().unwrap_or_default()
            ),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Status(status) => format!("Status {} of {}: {}", status.context, short(&status.commit), status.state),
            Self::Comment { number, .. } => format!("Comment on request #{number}"),
            Self::Culprit { commit, with_hunks: true, .. } => format!("The guilty hunks of {}", short(commit)),
            Self::Culprit { commit, .. } => format!("Announcement of the culprit {}", short(commit)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_fits_every_forge() {
        let brief = |description: String| {
            Status::new(String::new(), String::new(), StatusState::Failure, description, None).brief()
        };
        assert_eq!(brief("é".repeat(140)), "é".repeat(140));
        assert_eq!(brief("é".repeat(141)), "é".repeat(139) + "…");
        assert_eq!(brief("a\n🦀b".into()), "a  b");
    }

    #[test]
    fn annotations_fit_in_one_call() {
        let hunk = |line: u32| {
            let (path, patch, opcodes) = ("a.c".into(), String::new(), vec!["é".repeat(40_000)]);
            GuiltyHunk { path, line, patch, cause: line.min(1), opcodes }
        };
        let all = Annotation::of_guilty(&(0..200).map(hunk).collect::<Vec<_>>());
        assert!(all.len() == 50 && all.iter().all(|own| own.line > 0 && own.message.len() < 64_000));
        assert!(all[0].message.starts_with("This change breaks") && all[1].message.starts_with("Together"));
    }
}

//! What the outbox holds.

use serde::{Deserialize, Serialize};

use crate::base::named::named;
use crate::base::text::short;

/// The longest description that every forge takes, in characters.
const DESCRIPTION: usize = 140;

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
    /// The ref whose pipeline it joins, on GitLab.
    pub branch: Option<String>,
}

impl Status {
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
            Self::Status(status) => format!("status/{}/{}", status.commit, status.context),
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
            let (commit, context, url, branch) = Default::default();
            Status { commit, context, state: StatusState::Failure, description, url, branch }.brief()
        };
        assert_eq!(brief("é".repeat(140)), "é".repeat(140));
        assert_eq!(brief("é".repeat(141)), "é".repeat(139) + "…");
        assert_eq!(brief("a\n🦀b".into()), "a  b");
    }
}

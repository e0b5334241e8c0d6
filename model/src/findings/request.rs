//! What a forge says of a pull or merge request.

use chrono::{DateTime, Utc};

/// Of two notices with the same time, the later here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    Closed,
    Reopened,
}

/// A request or a merge queue's head, as one webhook describes it.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The repository that it asks to change.
    pub repository: Option<String>,
    pub number: Option<i64>,
    pub title: String,
    pub author: Option<String>,
    pub url: Option<String>,
    /// The branch that it comes from, which may be another repository's.
    pub source: String,
    pub target: String,
    /// The ref at which the project's own repository keeps its head.
    pub head_ref: String,
    pub head: String,
    pub fork: bool,
    pub merge_commit: Option<String>,
    pub phase: Phase,
    pub at: DateTime<Utc>,
}

impl Notice {
    pub fn topic(&self) -> String {
        self.number.map_or_else(|| format!("queue/{}", self.head), |number| format!("request/{number}"))
    }
}

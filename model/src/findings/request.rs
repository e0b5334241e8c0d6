//! What a forge says of a pull or merge request.

use chrono::{DateTime, Utc};

/// Of two notices with the same time, the later here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    Closed,
    Reopened,
}

/// A request or a merge queue's head, as a webhook or the forge's API describes it.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The repository that it asks to change.
    pub repository: Option<String>,
    /// The forge's id of that repository.
    pub repository_id: Option<i64>,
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
    /// The API gave it, so it is how things stood after all the events of its time.
    pub asked: bool,
}

impl Notice {
    /// Of two notices with the same time, the one of higher rank wins.
    pub fn rank(&self) -> i32 {
        if self.asked { Phase::Reopened as i32 + 1 } else { self.phase as i32 }
    }

    pub fn topic(&self) -> String {
        self.number.map_or_else(|| format!("queue/{}", self.head), |number| format!("request/{number}"))
    }
}

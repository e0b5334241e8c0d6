//! The ends of a running job's logs, which go to the server with each renewal of its lease.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use opwatch_model::protocol::{Job, LIVE_LOG_BYTES, LogEnds};

/// The end of a log that is still being written.
#[derive(Default)]
pub struct Tail(Mutex<Vec<u8>>);

impl Tail {
    pub fn add(&self, bytes: &[u8]) {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.extend(bytes);
        let excess = held.len().saturating_sub(LIVE_LOG_BYTES);
        held.drain(..excess);
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

#[derive(Default)]
pub struct JobLogs {
    pub build: Tail,
    pub tool: Tail,
}

impl JobLogs {
    pub fn ends(&self) -> LogEnds {
        LogEnds { build: self.build.text(), tool: self.tool.text() }
    }
}

/// The logs of the jobs in hand, by lease.
#[derive(Default)]
pub struct LiveLogs(Mutex<HashMap<String, Arc<JobLogs>>>);

impl LiveLogs {
    /// A job's logs, which last as long as someone holds them.
    pub fn of(&self, job: &Job) -> Arc<JobLogs> {
        let mut jobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.retain(|_, logs| Arc::strong_count(logs) > 1);
        jobs.entry(job.lease.clone()).or_default().clone()
    }
}

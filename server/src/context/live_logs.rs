//! The ends of the logs of running jobs. They are held in memory only, since each renewal of a lease brings them anew.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use opwatch_model::base::ids::JobId;
use opwatch_model::base::text::{printable, tail};
use opwatch_model::protocol::{LEASE_SECONDS, LIVE_LOG_BYTES, LogEnds};

use crate::sync::locked;

/// While so many jobs have logs here, the others have none.
const MOST_JOBS: usize = 1000;

struct Entry {
    lease: String,
    received: Instant,
    logs: (String, String),
}

impl Entry {
    /// Another server may have seen the job end.
    fn is_current(&self) -> bool {
        self.received.elapsed() < Duration::from_secs(LEASE_SECONDS)
    }
}

#[derive(Default)]
pub struct LiveLogs(Mutex<HashMap<JobId, Entry>>);

impl LiveLogs {
    /// The ends of a running job's build log and tool log.
    pub fn get(&self, job: JobId) -> Option<(String, String)> {
        locked(&self.0).get(&job).filter(|entry| entry.is_current()).map(|entry| entry.logs.clone())
    }

    pub(crate) fn put(&self, job: JobId, lease: &str, ends: &LogEnds) {
        let shown = |log: &str| tail(&printable(tail(log, LIVE_LOG_BYTES)), LIVE_LOG_BYTES).to_owned();
        let entry =
            Entry { lease: lease.into(), received: Instant::now(), logs: (shown(&ends.build), shown(&ends.tool)) };
        let mut jobs = locked(&self.0);
        jobs.retain(|id, other| *id != job && other.is_current());
        if jobs.len() < MOST_JOBS {
            jobs.insert(job, entry);
        }
    }

    /// Drops the logs of a lease that has ended.
    pub(crate) fn forget(&self, lease: &str) {
        locked(&self.0).retain(|_, entry| entry.lease != lease);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_ends_are_kept_within_bounds_until_the_lease_ends() {
        let (logs, ends) = (LiveLogs::default(), |build: &str| LogEnds { build: build.into(), tool: "tool".into() });
        for job in 0..=MOST_JOBS as i64 {
            logs.put(JobId(job), &job.to_string(), &ends("old"));
        }
        assert_eq!(logs.get(JobId(MOST_JOBS as i64)), None);
        logs.put(JobId(0), "again", &ends(&format!("{}end", "\u{1b}".repeat(2 * LIVE_LOG_BYTES))));
        logs.forget("0");
        let (build, tool) = logs.get(JobId(0)).unwrap();
        assert!(build.len() <= LIVE_LOG_BYTES && build.ends_with("\u{fffd}end") && tool == "tool");
        logs.forget("again");
        assert_eq!(logs.get(JobId(0)), None);
    }
}

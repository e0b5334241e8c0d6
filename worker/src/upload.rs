//! Uploading a run as its differences from the worker's last one.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use backon::{BlockingRetryable, ConstantBuilder};
use opwatch_model::base::ids::RunId;
use opwatch_model::protocol::{Entry, Job, Report, Work};
use opwatch_model::{CaseKey, Status};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use crate::client::ClientError;
use crate::{Stop, Worker};

/// How often an upload is tried while the server can't be reached, two seconds apart.
const TRIES: usize = 25;

/// What this worker last uploaded for a setup.
#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    run: Option<RunId>,
    /// A digest of each case's outcome.
    outcomes: HashMap<CaseKey, u64>,
    /// The cases that crashed or hung.
    pub run_alone: HashSet<CaseKey>,
}

impl Baseline {
    fn path(worker: &Worker, job: &Job) -> PathBuf {
        worker.options.dir.join("baselines").join(format!("{}-{}.json", job.setup, job.shard.index))
    }

    pub fn load(worker: &Worker, job: &Job) -> Self {
        std::fs::read(Self::path(worker, job))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn save(&self, worker: &Worker, job: &Job) -> Result<()> {
        std::fs::create_dir_all(worker.options.dir.join("baselines"))?;
        let mut file = tempfile::NamedTempFile::new_in(worker.options.dir.join("scratch"))?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.persist(Self::path(worker, job))?;
        Ok(())
    }

    /// The compressed upload, and the baseline that it would become.
    fn pack(&self, report: &Report, entries: Option<&Path>) -> Result<(Vec<u8>, Self)> {
        let mut body = zstd::Encoder::new(Vec::new(), 3)?;
        writeln!(body, "{}", serde_json::to_string(&Report { base: self.run, ..report.clone() })?)?;
        let mut next = Self::default();
        let file = entries.map(|path| {
            ensure!(path.is_file(), "the suite left no results");
            Ok(BufReader::new(std::fs::File::open(path)?))
        });
        for line in file.transpose()?.into_iter().flat_map(BufRead::lines) {
            let line = line?;
            if let Entry::CaseResult(case_result) = serde_json::from_str(&line)? {
                let digest = opwatch_model::digest([serde_json::to_vec(&case_result.outcome)?]);
                let (key, digest) = (case_result.case.key(), u128::from_le_bytes(digest) as u64);
                next.outcomes.insert(key, digest);
                if matches!(case_result.outcome.status, Status::Crash | Status::Timeout) {
                    next.run_alone.insert(key);
                }
                if self.outcomes.get(&key) == Some(&digest) {
                    continue;
                }
            }
            writeln!(body, "{line}")?;
        }
        for key in self.outcomes.keys().filter(|key| !next.outcomes.contains_key(key)) {
            writeln!(body, "{}", serde_json::to_string(&Entry::Removed(*key))?)?;
        }
        // After a fault that crashes most cases, running each alone would be the slow way.
        if next.run_alone.len() > 200 {
            next.run_alone.clear();
        }
        Ok((body.finish()?, next))
    }
}

impl Worker {
    pub(crate) fn upload(
        &self,
        job: &Job,
        report: Report,
        entries: Option<&Path>,
        baseline: Baseline,
        stop: &Stop,
    ) -> Result<()> {
        let whole_suite = matches!(job.work, Work::All) && entries.is_some();
        let (body, mut next) = if whole_suite { baseline } else { Baseline::default() }.pack(&report, entries)?;
        let send = |body: Vec<u8>| {
            (|| self.client.upload(job, body.clone()))
                .retry(ConstantBuilder::new().with_delay(Duration::from_secs(2)).with_max_times(TRIES - 1))
                .sleep({
                    let stop = stop.clone();
                    move |wait| stop.sleep(wait)
                })
                .when(|error| !matches!(error, ClientError::Refused { .. }) && !stop.requested())
                .call()
        };
        let receipt = match send(body) {
            Err(ClientError::Refused { status: StatusCode::CONFLICT, .. }) => {
                let whole;
                (whole, next) = Baseline::default().pack(&report, entries)?;
                send(whole)?
            }
            // The job was cancelled, or has gone to another worker.
            Err(gone @ ClientError::Refused { status: StatusCode::GONE, .. }) => {
                stop.request();
                return Err(gone.into());
            }
            sent => sent?,
        };
        if whole_suite {
            Baseline { run: Some(receipt.run), ..next }.save(self, job)?;
        }
        Ok(())
    }
}

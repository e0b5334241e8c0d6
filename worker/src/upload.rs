//! Uploading a run as its differences from the worker's last one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use opwatch_model::base::ids::RunId;
use opwatch_model::protocol::{Corpus, Entry, Job, Receipt, Report, Work};
use opwatch_model::{CaseKey, CaseResult, Location, Status};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use crate::client::ClientError;
use crate::{Stop, Worker};

/// How often an upload is tried while the server is up, and how long apart.
const TRIES: usize = 25;
const PAUSE: Duration = Duration::from_secs(2);

/// The most places in one entry.
const PLACES: usize = 5000;

/// So many entries are read by one thread at a time.
const CHUNK: usize = 4096;

/// What this worker last uploaded for a suite. Its file is a line of JSON, and then each outcome's key and digest.
#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    run: Option<RunId>,
    /// How many outcomes the file holds.
    cases: usize,
    /// A digest of each case's outcome.
    #[serde(skip)]
    outcomes: HashMap<CaseKey, u64>,
    /// The cases that crashed or hung.
    pub run_alone: HashSet<CaseKey>,
    /// For each file, a digest of its cases' places as they were last reported.
    places: BTreeMap<Arc<str>, String>,
}

/// What is kept of a case's result.
struct Gist {
    key: CaseKey,
    digest: u64,
    place: Option<Location>,
    runs_alone: bool,
}

impl Gist {
    /// `None` for a line with another kind of entry.
    fn of(line: &str) -> Result<Option<Self>> {
        let Entry::CaseResult(CaseResult { case, outcome, locations }) = serde_json::from_str(line)? else {
            return Ok(None);
        };
        // If a later build hashes otherwise, one upload is whole.
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one((&outcome, &case.opcode));
        let runs_alone = matches!(outcome.status, Status::Crash | Status::Timeout);
        Ok(Some(Self { key: case.key(), digest, place: locations.into_iter().next(), runs_alone }))
    }
}

fn digest_of(places: &BTreeMap<Arc<str>, String>) -> String {
    opwatch_model::digest_hex(places.iter().flat_map(|(file, digest)| [&**file, digest]))
}

impl Baseline {
    fn path(worker: &Worker, job: &Job) -> PathBuf {
        worker.options.dir.join("baselines").join(format!("{}-{}", job.suite_id, job.shard.index))
    }

    /// Only a job that runs the whole suite needs the outcomes.
    pub fn load(worker: &Worker, job: &Job) -> Self {
        let read = || -> Result<Self> {
            let (mut file, mut line) = (BufReader::new(std::fs::File::open(Self::path(worker, job))?), String::new());
            file.read_line(&mut line)?;
            let (mut key, mut digest, mut baseline) = ([0; 16], [0; 8], serde_json::from_str::<Self>(&line)?);
            baseline.outcomes.reserve(if matches!(job.work, Work::All) { baseline.cases } else { 0 });
            while matches!(job.work, Work::All) && baseline.outcomes.len() < baseline.cases {
                file.read_exact(&mut key).and_then(|()| file.read_exact(&mut digest))?;
                baseline.outcomes.insert(CaseKey(key), u64::from_le_bytes(digest));
            }
            Ok(baseline)
        };
        read().unwrap_or_default()
    }

    fn save(&self, worker: &Worker, job: &Job) -> Result<()> {
        std::fs::create_dir_all(worker.options.dir.join("baselines"))?;
        let mut bytes = format!("{}\n", serde_json::to_string(self)?).into_bytes();
        self.outcomes.iter().for_each(|(key, digest)| bytes.extend(key.0.into_iter().chain(digest.to_le_bytes())));
        let mut file = tempfile::NamedTempFile::new_in(worker.options.dir.join("scratch"))?;
        file.write_all(&bytes)?;
        file.persist(Self::path(worker, job))?;
        Ok(())
    }

    /// The compressed upload, and the baseline that it would become.
    fn pack(&self, job: &Job, report: &Report, entries: Option<&Path>) -> Result<(Vec<u8>, Self)> {
        let mut body = zstd::Encoder::new(Vec::new(), 3)?;
        let mut next = Self { places: self.places.clone(), ..Self::default() };
        let mut files: BTreeMap<Arc<str>, Vec<(CaseKey, u32)>> = BTreeMap::new();
        let file = entries.map(|path| {
            ensure!(path.is_file(), "the suite left no results");
            Ok(BufReader::new(std::fs::File::open(path)?))
        });
        let mut lines = file.transpose()?.into_iter().flat_map(BufRead::lines).peekable();
        let cores = std::thread::available_parallelism()?.get();
        next.outcomes.reserve(self.outcomes.len());
        while lines.peek().is_some() {
            let lines: Vec<String> = lines.by_ref().take(cores * 4 * CHUNK).collect::<Result<_, _>>()?;
            let read = |chunk: &&[String]| chunk.iter().map(|line| Gist::of(line)).collect::<Result<Vec<_>>>();
            let gists = opwatch_corpus::until_error(cores, &lines.chunks(CHUNK).collect::<Vec<_>>(), read)?;
            for (line, gist) in lines.iter().zip(gists.into_iter().flatten()) {
                if let Some(Gist { key, digest, place, runs_alone }) = gist {
                    next.outcomes.insert(key, digest);
                    if let Some(place) = place.filter(|_| job.places.is_some()) {
                        files.entry(place.file).or_default().push((key, place.line));
                    }
                    next.run_alone.extend(runs_alone.then_some(key));
                    if self.outcomes.get(&key) == Some(&digest) {
                        continue;
                    }
                }
                writeln!(body, "{line}")?;
            }
        }
        for key in self.outcomes.keys().filter(|key| !next.outcomes.contains_key(key)) {
            Entry::Removed(*key).write(&mut body)?;
        }
        // After a fault that crashes most cases, running each alone would be the slow way.
        if next.run_alone.len() > 200 {
            next.run_alone.clear();
        }
        let mut report = Report { base: self.run, ..report.clone() };
        if let Some(held) = job.places.as_ref().filter(|_| entries.is_some()) {
            files.values_mut().for_each(|lines| lines.sort_unstable());
            let digest = |lines: &[(CaseKey, u32)]| {
                opwatch_model::digest_hex([lines
                    .iter()
                    .flat_map(|(key, line)| key.0.into_iter().chain(line.to_le_bytes()))
                    .collect::<Vec<u8>>()])
            };
            next.places = files.iter().map(|(file, lines)| (file.clone(), digest(lines))).collect();
            let (now, in_step) = (digest_of(&next.places), *held == digest_of(&self.places));
            files.retain(|file, _| now != *held && !(in_step && self.places.get(file) == next.places.get(file)));
            for (file, lines) in
                files.iter().flat_map(|(file, lines)| lines.chunks(PLACES).map(move |lines| (file, lines)))
            {
                Entry::Places { file: file.to_string(), lines: lines.to_vec() }.write(&mut body)?;
            }
            report.places = Some(now);
        }
        // The report comes first, in a frame of its own.
        let mut upload = zstd::encode_all(format!("{}\n", serde_json::to_string(&report)?).as_bytes(), 3)?;
        upload.extend(body.finish()?);
        Ok((upload, next))
    }
}

impl Worker {
    /// Sends an upload. A server or a database that is down is waited for, since the run may have taken hours.
    fn deliver(&self, job: &Job, body: &[u8], stop: &Stop) -> Result<Receipt, ClientError> {
        let mut tries = 0;
        loop {
            let sent = self.client.upload(job, body.to_vec());
            tries += 1;
            if matches!(sent, Ok(_) | Err(ClientError::Refused { .. })) || tries == TRIES {
                return sent;
            }
            stop.sleep(PAUSE);
            while !stop.requested() && self.client.is_down() {
                stop.sleep(PAUSE);
            }
            if stop.requested() {
                return sent;
            }
        }
    }

    pub(crate) fn upload(
        &self,
        job: &Job,
        report: Report,
        entries: Option<&Path>,
        baseline: Baseline,
        stop: &Stop,
    ) -> Result<()> {
        let whole_suite =
            matches!(job.work, Work::All) && entries.is_some() && !matches!(job.corpus, Corpus::Table { .. });
        let (body, mut next) = if whole_suite { baseline } else { Baseline::default() }.pack(job, &report, entries)?;
        let send = |body: Vec<u8>| self.deliver(job, &body, stop);
        let receipt = match send(body) {
            Err(ClientError::Refused { status: StatusCode::CONFLICT, .. }) => {
                let whole;
                (whole, next) = Baseline::default().pack(job, &report, entries)?;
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
            Baseline { run: Some(receipt.run), cases: next.outcomes.len(), ..next }.save(self, job)?;
        }
        Ok(())
    }
}

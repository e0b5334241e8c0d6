//! Running a server and a worker until one range needs nothing more.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use opwatch_model::base::text::{count, short};
use opwatch_model::config::{Config, Source};
use opwatch_server::store::projects::Range;
use opwatch_server::views::Reader;
use opwatch_server::{Options, RangeRequest, Server, store};
use opwatch_worker::Stop;

use super::Args;
use crate::local::{LocalWorker, unless_stopped};
use crate::print::Progress;

/// A job that this machine has failed at this often ends the bisection.
const MAX_ATTEMPTS: i32 = 5;

pub struct Session<'a> {
    pub args: &'a Args,
    pub worker: crate::worker::Flags,
    pub source: Source,
    pub data: PathBuf,
    /// The project's place in the config.
    pub index: usize,
    pub stop: &'a Stop,
    pub builds: u32,
    pub progress: Progress,
}

impl Session<'_> {
    /// Bisects the range, or only tests its good end, then reads what was found.
    pub async fn run<T>(
        &mut self,
        config: Config,
        request: &RangeRequest,
        good_only: bool,
        read: impl AsyncFnOnce(&mut Reader, &Range) -> Result<T>,
    ) -> Result<T> {
        let database_url = self.args.database_url.clone().filter(|url| !url.is_empty());
        let listen = ([127, 0, 0, 1], 0).into();
        self.progress.tick("starting".into());
        let mut server = Server::start(Options {
            config,
            source: self.source.clone(),
            data: self.data.clone(),
            database_url,
            listen,
            watch: false,
        })
        .await?;
        let project = server.app.projects[self.index].clone();
        let stop = self.stop;
        let mut worker = None;
        let work = async {
            self.progress.tick("fetching".into());
            let range = server.bisect(&project, request, good_only, &self.worker.environment).await?;
            let worker =
                worker.insert(LocalWorker::start(&server, &self.data, &self.worker, Some(project.name().to_owned()))?);
            let mut reader = Reader::open(&server.app, &project).await?;
            self.wait(&mut reader, worker).await?;
            read(&mut reader, &range).await
        };
        let result =
            unless_stopped(stop, work).await.context("interrupted; the same command goes on from here").flatten();
        let mut ended = Ok(());
        if let Some(worker) = worker {
            self.builds += worker.builds.load(Ordering::Relaxed);
            ended = worker.stop(&server).await;
        }
        server.stop(Duration::from_secs(2)).await;
        ended.and(result)
    }

    async fn wait(&mut self, reader: &mut Reader<'_>, worker: &LocalWorker) -> Result<()> {
        let project = reader.project.id;
        loop {
            let status = store::projects::status(&mut reader.db, project).await?;
            let jobs = store::jobs::list(&mut reader.db, project).await?;
            if jobs.is_empty() && status.planned == status.version {
                return Ok(());
            }
            ensure!(!worker.has_ended(), "the worker stopped");
            reader.app.check_tasks()?;
            if let Some(job) = jobs.iter().find(|job| job.attempts >= MAX_ATTEMPTS) {
                bail!(
                    "can't test {} on this machine: {}",
                    short(&job.commit),
                    job.last_error.as_deref().unwrap_or_default()
                );
            }
            if let Some(job) = jobs.iter().find(|job| job.running()) {
                let regressions = store::regressions::list(&mut reader.db, project, None).await?;
                let standing = || regressions.iter().map(|regression| &regression.found).filter(|found| found.stands());
                let left: usize =
                    standing().filter(|found| found.culprit().is_none()).map(|found| found.candidates.len()).sum();
                let (action, found) = (
                    if job.task == "repeat" { "rerunning" } else { "testing" },
                    standing().filter(|found| found.culprit().is_some()).count(),
                );
                let left = if left == 0 { String::new() } else { format!(", {} left", count(left, "candidate")) };
                self.progress.step(format!(
                    "{action} {} ({}): {} so far{left}",
                    short(&job.commit),
                    job.suite,
                    count(found, "culprit")
                ));
            }
            tokio::time::sleep(Duration::from_millis(60)).await;
        }
    }
}

//! Running a server and a worker until one range needs nothing more.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opwatch_model::config::{Config, Source};
use opwatch_server::queries::{Reader, bisection};
use opwatch_server::{Options, RangeRequest, Server};
use opwatch_worker::Stop;

use super::Args;
use crate::support::local::{LocalWorker, unless_stopped};
use crate::support::print::Progress;
use crate::support::worker_flags::Flags;

pub struct Session<'a> {
    pub args: &'a Args,
    pub worker: Flags,
    pub source: Source,
    pub data: PathBuf,
    /// The project's place in the config.
    pub index: usize,
    pub stop: &'a Stop,
    pub builds: u32,
    pub progress: Progress,
}

impl Session<'_> {
    /// Bisects the range, then reads what was found.
    pub async fn run(&mut self, config: Config, request: &RangeRequest) -> Result<bisection::Findings> {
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
            let range = server.bisect(&project, request, &self.worker.environment).await?;
            let worker =
                worker.insert(LocalWorker::start(&server, &self.data, &self.worker, Some(project.name().to_owned()))?);
            let mut reader = Reader::open(&server.app, &project).await?;
            self.wait(&mut reader, worker).await?;
            Ok(bisection::gather(&mut reader, &range).await?)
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
        while let bisection::Progress::Working(running) = bisection::progress(reader).await? {
            ensure!(!worker.has_ended(), "the worker stopped");
            running.into_iter().for_each(|words| self.progress.step(words));
            tokio::time::sleep(Duration::from_millis(60)).await;
        }
        Ok(())
    }
}

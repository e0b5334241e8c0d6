//! Turning a leased job into what its worker is sent.

use anyhow::Context;
use opwatch_model::Commit;
use opwatch_model::plan::{Purpose, Task};
use opwatch_model::protocol::{Beside, BuildMode, Corpus, Job, Work};

use crate::context::app::App;
use crate::context::project::Project;
use crate::ingest::explanations;
use crate::store;
use crate::store::Db;
use crate::store::jobs::Leased;
use crate::store::setups::Setup;

pub async fn context<'a>(app: &'a App, db: &mut Db, job: &Leased) -> crate::error::Result<(&'a Project, Setup)> {
    let project = app
        .projects
        .iter()
        .find(|project| project.id == job.project_id)
        .context("the job's project is not configured here")?;
    let setup = store::setups::all(db, project.id).await?.into_iter().find(|setup| setup.id == job.setup_id);
    Ok((project, setup.context("the job's setup is missing")?))
}

pub async fn describe(app: &App, db: &mut Db, job: &Leased) -> crate::error::Result<Job> {
    let (project, setup) = context(app, db, job).await?;
    let spec = setup.spec.0;
    let corpus = async |db: &mut Db, from: Option<Commit>| match (spec.corpus.clone(), from) {
        (Corpus::Checkout { path }, Some(from)) => crate::error::Result::<_>::Ok(Corpus::Commit {
            commit: store::commits::summary(db, project.id, from).await?.sha,
            path,
        }),
        (corpus, _) => Ok(corpus),
    };
    let mut clean = store::runs::has_clean(db, setup.id, job.seq).await?;
    let (work, from) = match &job.task.0 {
        Task::Run | Task::CleanRun => (Work::All, None),
        Task::Analysis { analysis } => (Work::Analysis { analysis: analysis.clone() }, None),
        Task::Explain { cells } => {
            (Work::Explain { case_results: explanations::questions(db, setup.suite_id, cells).await? }, None)
        }
        Task::Repeat { cases, times, from, before } => {
            let (selection, mut beside) = (store::cases::selection(db, setup.suite_id, cases).await?, None);
            if let Some(before) = before {
                let commit = store::commits::summary(db, project.id, before.commit).await?.sha;
                beside = Some(Beside { commit, corpus: corpus(db, before.from).await? });
                clean |= store::runs::has_clean(db, setup.id, before.commit as i32).await?;
            }
            (Work::Repeat { selection, times: *times, beside }, *from)
        }
        Task::Borrow { cases, from } => {
            (Work::Only(store::cases::selection(db, setup.suite_id, cases).await?), Some(*from))
        }
    };
    let corpus = corpus(db, from).await?;
    let isolated = store::gates::is_proposal(db, project.id, job.seq).await?;
    let build = match job.task.0 {
        Task::Run if job.purpose == Purpose::Rerun => BuildMode::Fresh,
        Task::Run if job.purpose == Purpose::Inquiry => BuildMode::Cached,
        // The tree that incremental builds share is a cache too.
        _ if isolated => BuildMode::Clean,
        Task::Run | Task::Analysis { .. } => BuildMode::Any,
        Task::CleanRun => BuildMode::Clean,
        _ if clean => BuildMode::Clean,
        _ => BuildMode::Any,
    };
    Ok(Job {
        lease: job.lease.clone().unwrap_or_default(),
        attempt: job.attempts as u32,
        project: project.name().to_owned(),
        commit: store::commits::summary(db, project.id, job.seq as u32).await?.sha,
        setup: setup.public_id,
        recipe: spec.recipe,
        suite: spec.suite,
        corpus,
        build,
        work,
        shard: job.shard(),
        isolated,
    })
}

//! Turning a leased job into what its worker is sent.

use anyhow::Context;
use opwatch_corpus::SuiteExt;
use opwatch_corpus::formats::{reference, table};
use opwatch_model::Commit;
use opwatch_model::config::{Recipe, Suite};
use opwatch_model::plan::{Analysis, Purpose, Task};
use opwatch_model::protocol::{Beside, BuildMode, Corpus, Job, Work};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::ingest::explanations;
use crate::store;
use crate::store::Db;
use crate::store::inquiries::{Inquiry, Which};
use crate::store::jobs::Leased;
use crate::store::setups::{Setup, Setups, Spec};

pub async fn context<'a>(app: &'a App, db: &mut Db, job: &Leased) -> Result<(&'a Project, Setups)> {
    let project = app
        .projects
        .iter()
        .find(|project| project.id == job.project_id)
        .context("the job's project is not configured here")?;
    Ok((project, store::setups::all(db, project.id).await?))
}

struct Describer<'a> {
    project: &'a Project,
    setups: &'a Setups,
    /// The job's, and its suite's current one.
    own: &'a Setup,
    today: &'a Setup,
    inquiry: Option<Inquiry>,
}

impl<'a> Describer<'a> {
    async fn sha(&self, db: &mut Db, commit: Commit) -> Result<String> {
        Ok(store::commits::summary(db, self.project.id, commit).await?.sha)
    }

    /// The setup under which a commit was tested.
    async fn setup_at(&self, db: &mut Db, commit: Commit) -> Result<&'a Setup> {
        let results = store::results::shown(db, self.project.id, Some(&[commit])).await?;
        let own = results.iter().find(|result| result.suite == self.own.suite_id);
        Ok(own.and_then(|result| self.setups.get(result.setup)).unwrap_or(self.own))
    }

    /// The build and the invocation of `tool`, on the cases of `cases`. What is in no key is as the config has it today.
    fn spec(&self, tool: &Setup, cases: &Setup) -> Spec {
        let (today, Suite { kind, format, corpus, include, exclude, variant, variants, answers, generate, ignore, .. }) =
            (&self.today.spec, cases.spec.suite.clone());
        let Recipe { sandbox, timeout, limits, caches, .. } = today.recipe.clone();
        let recipe = Recipe { sandbox, timeout, limits, caches, ..tool.spec.recipe.clone() };
        let (name, Suite { timeout, suite_timeout, .. }) = (self.today.suite.clone(), &today.suite);
        let references =
            if cases.spec.suite.is_by_reference() { cases } else { self.today }.spec.suite.references.clone();
        let suite =
            Suite { name, timeout: *timeout, suite_timeout: *suite_timeout, references, ..tool.spec.suite.clone() };
        let Some(inquiry) = &self.inquiry else {
            let suite =
                Suite { kind, format, corpus, include, exclude, variant, variants, answers, generate, ignore, ..suite };
            return Spec { recipe, suite, corpus: cases.spec.corpus.clone() };
        };
        let (variant, references) = (Some(reference::variant(&suite)), today.suite.references.clone());
        let mut suite = suite.asking(&suite.name, inquiry.kind).unwrap_or(suite);
        if inquiry.by_reference {
            suite = Suite { format: Suite::BY_REFERENCE.into(), variant, references, ..suite };
        }
        let text = table::of_questions(inquiry.kind, &inquiry.questions, inquiry.by_reference);
        Spec { recipe, suite, corpus: Corpus::Table { text } }
    }

    /// How some chosen cases are run on a commit: from today's corpus if that is outside the repository, and
    /// otherwise from the commit's own or that of `from`.
    async fn chosen(&self, db: &mut Db, tool: &Setup, commit: Commit, from: Option<Commit>) -> Result<Spec> {
        let lender = self.setup_at(db, from.unwrap_or(commit)).await?;
        let mut spec = self.spec(tool, if self.today.has_outside_corpus() { self.today } else { lender });
        if let (Corpus::Checkout { path }, Some(from)) = (&spec.corpus, from) {
            spec.corpus = Corpus::Commit { commit: self.sha(db, from).await?, path: path.clone() };
        }
        Ok(spec)
    }

    async fn beside(&self, db: &mut Db, commit: Commit, from: Option<Commit>) -> Result<Beside> {
        let earlier = self.setup_at(db, commit).await?;
        let Spec { recipe, suite, corpus } = self.chosen(db, earlier, commit, from).await?;
        // Both are asked alike, or else the command could be what makes them differ.
        let suite = Suite { tools: suite.tools, ..self.chosen(db, self.own, commit, from).await?.suite };
        let own_way = (earlier.tool != self.own.tool).then(|| Box::new((recipe, suite)));
        Ok(Beside { commit: self.sha(db, commit).await?, corpus, own_way })
    }
}

pub async fn describe(app: &App, db: &mut Db, job: &Leased) -> Result<Job> {
    let ((project, setups), commit) = (context(app, db, job).await?, job.seq as Commit);
    let own = setups.get(job.setup_id).context("the job's setup is missing")?;
    let (suite, today) = (own.suite_id, setups.of_suite(own.suite_id).unwrap_or(own));
    let inquiry = match job.inquiry {
        Some(id) => store::inquiries::list(db, project.id, Which::These(&[id])).await?.pop(),
        None => None,
    };
    let describer = Describer { project, setups: &setups, own, today, inquiry };
    let mut clean = store::runs::has_clean(db, suite, job.seq).await?;
    let (work, spec) = match &job.task.0 {
        Task::Run | Task::CleanRun => (Work::All, describer.spec(own, own)),
        Task::Analysis { analysis } => {
            let mut again = Vec::new();
            if matches!(analysis, Analysis::Audit { base: None, .. }) {
                let findings = store::audits::findings(db, project.id).await?.into_iter();
                let standing = findings.filter(|own| own.suite == suite && own.is_followed());
                let kind = reference::audited(&own.spec.suite);
                again.extend(
                    standing
                        .map(|own| own.disagreement)
                        .filter(|own| own.example.case.kind == kind)
                        .map(|own| own.question),
                );
            }
            (Work::Analysis { analysis: analysis.clone(), again }, describer.spec(own, own))
        }
        Task::Explain { cells } => {
            (Work::Explain { case_results: explanations::questions(db, suite, cells).await? }, describer.spec(own, own))
        }
        Task::Repeat { cases, times, from, before } => {
            let (selection, mut beside) = (store::cases::selection(db, suite, cases).await?, None);
            if let Some(before) = before {
                beside = Some(describer.beside(db, before.commit, before.from).await?);
                clean |= store::runs::has_clean(db, suite, before.commit as i32).await?;
            }
            (Work::Repeat { selection, times: *times, beside }, describer.chosen(db, own, commit, *from).await?)
        }
        Task::Trial { cases: None, .. } => (Work::Trial { only: None }, describer.spec(own, own)),
        Task::Trial { cases: Some(cases), from, .. } => (
            Work::Trial { only: Some(store::cases::selection(db, suite, cases).await?) },
            describer.chosen(db, own, commit, *from).await?,
        ),
        Task::Borrow { cases, from } => (
            Work::Only(store::cases::selection(db, suite, cases).await?),
            describer.chosen(db, own, commit, Some(*from)).await?,
        ),
    };
    let isolated = store::gates::is_proposal(db, project.id, job.seq).await?;
    let build = match job.task.0 {
        Task::Run if job.purpose == Purpose::Rerun => BuildMode::Fresh,
        Task::Run if job.purpose == Purpose::Inquiry => BuildMode::Cached,
        // The tree that incremental builds share is a cache too.
        _ if isolated => BuildMode::Clean,
        // Beside a run on a clean build, one on another would not count.
        Task::Run if clean => BuildMode::Clean,
        Task::Run | Task::Analysis { .. } => BuildMode::Any,
        Task::CleanRun | Task::Trial { cases: None, .. } => BuildMode::Clean,
        _ if clean => BuildMode::Clean,
        _ => BuildMode::Any,
    };
    // Links lead to where the first branch has its cases.
    let mut places = None;
    if job.task.0 == Task::Run && job.inquiry.is_none() && own.is_current {
        let first = store::projects::refs(db, project.id).await?.into_iter().find(|watched| !watched.is_tag);
        if first.is_some_and(|branch| branch.commit == commit) {
            places = Some(store::cases::places_digest(db, suite, job.shard).await?);
        }
    }
    Ok(Job {
        lease: job.lease.clone().unwrap_or_default(),
        attempt: job.attempts as u32,
        project: project.name().to_owned(),
        commit: if let Task::Trial { commit, .. } = &job.task.0 {
            commit.clone()
        } else {
            describer.sha(db, commit).await?
        },
        suite_id: own.public_id.clone(),
        recipe: spec.recipe,
        suite: spec.suite,
        corpus: spec.corpus,
        build,
        work,
        shard: job.shard(),
        isolated,
        places,
    })
}

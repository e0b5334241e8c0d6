//! From runs to changes, regressions and the next jobs, each time something new is stored.

mod analyses;
mod derive;
mod fold;
mod gates;
mod inquiries;
mod new_cases;
mod record;
mod related;
mod renames;
mod rewritten;
mod routine;
pub mod setups;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{JobId, SetupId};
use opwatch_model::findings::regression::Finding;
use opwatch_model::isa::instruction;
use opwatch_model::plan::{self, Inputs, Plan, Purpose, Rules, Task, TaskKind};
use opwatch_model::results::history::History;
use opwatch_model::{CaseSet, Commit, Graph};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::ingest::uploads;
use crate::store::jobs::{Queued, Wanted};
use crate::store::projects::{Range, Ref};
use crate::store::setups::Setup;
use crate::store::{self, Db, Lock};
use crate::sync::locked;

/// What is kept between plans only to save working it out again.
#[derive(Default)]
pub struct PlanCache {
    derived: HashMap<SetupId, derive::Cache>,
    patches: related::Patches,
    /// The commits that have been checked against the project's `paths`, and those that miss them.
    checked: BTreeSet<Commit>,
    irrelevant: BTreeSet<Commit>,
}

/// What one plan sees of a project.
struct PlanContext<'a> {
    app: &'a App,
    project: &'a Project,
    graph: Arc<Graph>,
    refs: Vec<Ref>,
    ranges: Vec<Range>,
    /// Empty when only one range is being bisected.
    watched: CaseSet,
    heads: Vec<Commit>,
    /// The commits that only gates have asked about.
    proposals: CaseSet,
    jobs: Vec<Queued>,
    pushes: Vec<routine::PushedCommits>,
}

pub async fn pass(app: &App, project: &Project, cache: &mut PlanCache) -> Result<()> {
    let status = store::projects::status(&mut *app.db().await?, project.id).await?;
    if status.planned == status.version {
        return Ok(());
    }
    uploads::catch_up(app, project).await?;
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    let context = PlanContext::begin(app, project, db).await?;
    let setups = store::setups::all(db, project.id).await?;
    let configured = |setup: &Setup| project.config.suites.iter().find(|suite| suite.name == setup.suite);
    let current = setups.iter().filter(|setup| setup.is_current).map(|setup| Some((setup, configured(setup)?)));
    // Until the setups have followed an edited config, a renamed suite would look as if it had no breaks.
    let Some(current) = current.collect::<Option<Vec<_>>>() else { return Ok(()) };

    let (mut tracks, mut wanted) = (Vec::new(), Vec::new());
    for (setup, suite) in current {
        let history = derive::update_history(&context, db, setup, cache.derived.entry(setup.id).or_default()).await?;
        wanted.extend(routine::schedule(&context, db, setup, &history, cache).await?);
        tracks.push((setup, suite.rules(&project.config), history));
    }
    routine::forget_tested_pushes(&context, db, &wanted).await?;
    wanted.extend(gates::judge(&context, db, &tracks).await?);
    cache.derived.retain(|id, _| tracks.iter().any(|(setup, _, _)| setup.id == *id));

    let workers = store::workers::list(db, project.name()).await?;
    let slots: i32 = workers
        .iter()
        .filter(|worker| worker.live && worker.environment == status.environment)
        .map(|worker| worker.slots)
        .sum();
    let share = (slots as usize).saturating_sub(wanted.len()) / tracks.len().max(1);
    let mut breaks = Vec::new();
    for (setup, rules, history) in &tracks {
        let plan = context.plan(db, setup, rules, history, share, cache).await?;
        derive::update_flaky(&context, db, setup, history, &plan.made_flaky).await?;
        // A rerun is cheap, and may save a probe, so it goes first.
        let rank = |want: &plan::Want| 2 * u16::from(want.rank) + u16::from(want.task == Task::Run);
        wanted.extend(plan.wants.into_iter().map(|want| Wanted {
            setup: setup.id,
            commit: want.commit,
            rank: rank(&want),
            task: want.task,
            purpose: Purpose::Bisect,
        }));
        breaks.extend(plan.breaks.into_iter().map(|found| (setup.suite_id, found)));
        wanted.extend(new_cases::schedule(&context, db, &setups, setup, rules, history).await?);
        let idle = wanted.iter().all(|job| job.setup != setup.id);
        wanted.extend(analyses::jobs(&context, db, setup, history, idle).await?);
    }
    let mut followed = inquiries::advance(&context, db, &setups, cache).await?;
    wanted.append(&mut followed.wanted);
    breaks.append(&mut followed.breaks);
    let setups = followed.among(&setups);

    let urgent = wanted.iter().any(|job| !matches!(job.purpose, Purpose::Backfill | Purpose::Gate | Purpose::Explore))
        || context.jobs.iter().any(|job| !job.done && job.purpose == Purpose::Recheck);
    let histories = tracks.iter().map(|(setup, _, history)| (setup.suite_id, (setup.id, history)));
    let histories = histories.chain(followed.histories()).collect();
    let rerunning = |job: &Wanted| job.purpose != Purpose::Gate && matches!(job.task, Task::Repeat { .. });
    let progress =
        record::Progress { settled: !urgent && !context.watched.is_empty(), rerunning: wanted.iter().any(rerunning) };
    let changed =
        record::write_regressions(&context, db, &setups, &histories, Finding::group(breaks), progress).await?;
    related::link(&context, db, &mut cache.patches, &changed).await?;
    let digested: Vec<JobId> = context.jobs.iter().filter(|job| job.done).map(|job| job.id).collect();
    store::jobs::replace(db, project.id, &digested, &wanted).await?;
    crate::notify::statuses::post_branches(app, db, project, &context.refs).await?;
    store::projects::mark_planned(db, project.id, status.version).await?;
    transaction.commit().await?;
    app.work.notify_waiters();
    Ok(())
}

impl<'a> PlanContext<'a> {
    async fn begin(app: &'a App, project: &'a Project, db: &mut Db) -> Result<Self> {
        // The jobs are read before the runs, so every job seen as done has its run seen too.
        let jobs = store::jobs::list(db, project.id).await?;
        // The pushes are read before the refs, so no push is ahead of its branch.
        let pushes = store::pushes::list(db, project.id).await?;
        let refs = store::projects::refs(db, project.id).await?;
        let only = locked(&project.only_range).clone();
        let ranges = match &only {
            Some(range) => vec![range.clone()],
            None => store::projects::ranges(db, project.id).await?,
        };
        let graph = project.graph(db).await?;
        let branches: Vec<Commit> = refs.iter().filter(|watched| !watched.is_tag).map(|branch| branch.commit).collect();
        let on_branches = graph.reachable(branches.iter().copied());
        let loose_ends = ranges.iter().map(|range| range.bad).filter(|&bad| !on_branches.contains(bad));
        let (heads, watched) = match only {
            Some(range) => ([range.bad].into_iter().chain(branches).collect(), CaseSet::new()),
            None => (
                branches.into_iter().chain(loose_ends).collect(),
                graph.reachable(refs.iter().map(|watched| watched.commit)),
            ),
        };
        let asked_for = ranges.iter().flat_map(|range| [range.good, range.bad]);
        let adopted = if ranges.is_empty() { watched.clone() } else { graph.reachable(asked_for) | &watched };
        let proposals = store::gates::adopt_proposals(db, project.id, &adopted).await?;
        let pushes =
            pushes.iter().map(|push| routine::PushedCommits::new(&graph, push, project.config.backfill)).collect();
        Ok(Self { app, project, graph, refs, ranges, watched, heads, proposals, jobs, pushes })
    }

    /// Checks commits against the project's `paths`. Returns whether any was newly found to miss them.
    async fn learn_relevance(
        &self,
        db: &mut Db,
        commits: impl IntoIterator<Item = Commit>,
        cache: &mut PlanCache,
    ) -> Result<bool> {
        let paths = self.project.config.paths.clone();
        let new: Vec<Commit> =
            commits.into_iter().filter(|&commit| !paths.is_empty() && cache.checked.insert(commit)).collect();
        if new.is_empty() {
            return Ok(false);
        }
        let summaries = store::commits::summaries(db, self.project.id, &new).await?;
        let shas: Vec<String> = summaries.values().map(|commit| commit.sha.clone()).collect();
        let touching = self.project.git(move |mirror| mirror.touching(&shas, &paths)).await?;
        let before = cache.irrelevant.len();
        cache
            .irrelevant
            .extend(summaries.values().filter(|commit| !touching.contains(&commit.sha)).map(|commit| commit.seq));
        Ok(cache.irrelevant.len() > before)
    }

    async fn plan(
        &self,
        db: &mut Db,
        setup: &Setup,
        rules: &Rules,
        history: &History,
        slots: usize,
        cache: &mut PlanCache,
    ) -> Result<Plan> {
        let catalog = self.app.catalogs.get(db, setup.suite_id).await?;
        let cases_of = |opcodes: &[String]| -> CaseSet {
            let named = |opcode: &str| opcodes.iter().any(|name| instruction::is_named(opcode, name));
            catalog.series.iter().filter(|series| named(&series.opcode)).flat_map(|series| &series.cases).collect()
        };
        let range = |range: &Range| plan::Range {
            good: range.good,
            bad: range.bad,
            only: (!range.opcodes.is_empty()).then(|| cases_of(&range.opcodes)),
            max_builds: range.max_builds,
        };
        // No worker runs an imported suite, so nothing in it is worth any work.
        let (imported, nothing) = (setup.spec.suite.is_imported(), CaseSet::new());
        let ranges: Vec<plan::Range> = self.ranges.iter().filter(|_| !imported).map(range).collect();
        let runs_now =
            self.jobs.iter().filter(|job| job.setup_id == setup.id && job.running() && job.task == TaskKind::Run);
        let running = runs_now.map(|job| job.seq as Commit).collect();
        loop {
            let (graph, heads, irrelevant) = (&*self.graph, &self.heads[..], &cache.irrelevant);
            let watched = if imported { &nothing } else { &self.watched };
            let inputs =
                Inputs { graph, history, rules, heads, watched, ranges: &ranges, irrelevant, running: &running, slots };
            let plan = tokio::task::block_in_place(|| plan::plan(&inputs));
            if !self.learn_relevance(db, plan.considered.iter().copied().collect::<Vec<_>>(), cache).await? {
                return Ok(plan);
            }
        }
    }
}

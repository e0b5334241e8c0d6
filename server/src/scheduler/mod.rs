//! From runs to changes, regressions and the next jobs, each time something new is stored.

mod analyses;
mod audits;
mod derive;
mod fold;
mod gates;
mod git_facts;
mod inquiries;
mod judge;
mod listing;
mod recipes;
mod record;
mod related;
mod renames;
mod rewritten;
mod routine;
pub mod setups;
pub mod snapshots;
mod sources;
mod track;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{JobId, RegressionId, TrackId};
use opwatch_model::findings::regression::Finding;
use opwatch_model::isa::instruction;
use opwatch_model::plan::{self, Purpose, Replanner, Task};
use opwatch_model::{CaseSet, Commit, Graph};

use self::derive::{Ledger, Scope};
use self::git_facts::GitFacts;
use self::track::Track;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::ingest::uploads;
use crate::store::inquiries::{Inquiry, Which};
use crate::store::jobs::{Queued, Wanted};
use crate::store::projects::{Range, Ref, Status};
use crate::store::setups::{Setup, Setups};
use crate::store::{self, Db, Lock};
use crate::sync::locked;

/// What is kept between plans only to save working it out again.
#[derive(Default)]
pub struct PlanCache {
    /// How many plans the project had had after the last one here. Another server may have made more.
    plans: i64,
    ledgers: HashMap<TrackId, Ledger>,
    replanners: HashMap<TrackId, Replanner>,
    /// Unless a break has changed since the regressions were written: whether cases were being rerun, and the refs' names.
    recorded: Option<(bool, Vec<String>)>,
    git: GitFacts,
    /// The regressions that have changed since their relations were looked for.
    unlinked: BTreeSet<RegressionId>,
}

/// What one plan sees of a project.
struct PlanContext<'a> {
    app: &'a App,
    project: &'a Project,
    graph: Arc<Graph>,
    setups: Setups,
    refs: Vec<Ref>,
    ranges: Vec<Range>,
    /// False when only one range is being bisected.
    is_watching: bool,
    watched: CaseSet,
    heads: Vec<Commit>,
    /// The commits that only gates have asked about.
    proposals: CaseSet,
    jobs: Vec<Queued>,
    pushes: Vec<routine::PushedCommits>,
    /// The commits whose runs have changed since the last plan.
    new_runs: Vec<Commit>,
}

/// Plans, if anything has changed. A plan that lacks something from git is made again once that is known.
pub async fn pass(app: &App, project: &Project, cache: &mut PlanCache) -> Result<()> {
    while !store::projects::status(&mut *app.db().await?, project.id).await?.is_planned() {
        uploads::catch_up(app, project).await?;
        let started = std::time::Instant::now();
        let mut transaction = app.pool.begin().await?;
        let db: &mut Db = &mut transaction;
        store::lock(db, Lock::Plan(project.id)).await?;
        let status = store::projects::status(db, project.id).await?;
        if status.plans != cache.plans {
            cache.ledgers.clear();
            cache.recorded = None;
        }
        let context = PlanContext::begin(app, project, db).await?;
        // Until the setups have followed an edited config, a renamed suite would look as if it had no breaks.
        if context.current().any(|setup| project.config.suites.iter().all(|suite| suite.name != setup.suite)) {
            return Ok(());
        }
        make_plan(&context, db, &status, cache).await?;
        let planned = if cache.git.is_lacking() { status.planned } else { status.version };
        cache.plans = store::projects::mark_planned(db, project.id, planned).await?;
        transaction.commit().await?;
        app.metrics.plan_seconds.observe(started.elapsed().as_secs_f64());
        app.work.notify_waiters();
        if !cache.git.is_lacking() {
            break;
        }
        cache.git.look_up(app, project).await?;
    }
    Ok(())
}

/// The track of each suite, and then of each inquiry that is being followed.
async fn tracks<'a>(
    context: &'a PlanContext<'a>,
    db: &mut Db,
    live: &[Inquiry],
    ledgers: &'a mut HashMap<TrackId, Ledger>,
) -> Result<Vec<Track<'a>>> {
    let good_end = context.ranges.first().filter(|_| !context.is_watching).map(|range| range.good);
    let of_suites = context.current().map(|setup| Scope { id: setup.suite_id.into(), setup, since: 0, good_end });
    let of_inquiry =
        |own: &Inquiry| inquiries::scope(context, own, context.current().find(|setup| setup.suite == own.suite)?);
    let scopes: Vec<Scope> = of_suites.chain(live.iter().filter_map(of_inquiry)).collect();
    ledgers.retain(|id, _| scopes.iter().any(|scope| scope.id == *id));
    for scope in &scopes {
        ledgers.entry(scope.id).or_default().update(context, db, scope).await?;
    }
    let mut tracks = Vec::new();
    for Scope { id, setup, .. } in scopes {
        let suite = context.project.config.suites.iter().find(|suite| suite.name == setup.suite);
        let (rules, ledger) = (suite.unwrap_or(&setup.spec.suite).rules(&context.project.config), &ledgers[&id]);
        let ranges = context.ranges_of(db, setup).await?;
        let track =
            Track { context, id, setup, rules, ranges, purpose: Purpose::Bisect, history: &ledger.history, ledger };
        tracks.push(match live.iter().find(|inquiry| Some(inquiry.id) == id.inquiry) {
            Some(inquiry) => inquiries::adapt(track, inquiry),
            None => track,
        });
    }
    Ok(tracks)
}

async fn make_plan(context: &PlanContext<'_>, db: &mut Db, status: &Status, cache: &mut PlanCache) -> Result<()> {
    let (project, PlanCache { ledgers, replanners, recorded, git, unlinked, .. }) = (context.project, cache);
    let mut live = store::inquiries::list(db, project.id, Which::Live).await?;
    live.retain(|_| context.is_watching);
    let tracks = tracks(context, db, &live, ledgers).await?;
    let suites = &tracks[..tracks.partition_point(|track| track.id.inquiry.is_none())];

    let mut wanted = Vec::new();
    for track in suites {
        wanted.extend(routine::schedule(track, db, git).await?);
    }
    let workers = store::workers::list(db, project.name()).await?;
    let workers = workers.iter().filter(|worker| worker.live && worker.environment == status.environment);
    let slots = workers.map(|worker| worker.slots).sum::<i32>() as usize;
    let idle = slots.saturating_sub(wanted.len());
    let mut changed = replanners.extract_if(|id, _| tracks.iter().all(|track| track.id != *id)).count() > 0;
    let mut plans = Vec::new();
    for track in &tracks {
        let (plan, own) = track.plan(replanners.entry(track.id).or_default(), idle / tracks.len(), git);
        plans.push(plan);
        changed |= own;
    }
    recorded.take_if(|_| changed);
    if git.is_lacking() {
        return Ok(());
    }
    routine::forget_tested_pushes(context, db, &wanted).await?;
    wanted.extend(gates::judge(context, db, suites).await?);
    for inquiry in &mut live {
        let before = (inquiry.answered, inquiry.closed);
        match suites.iter().find(|track| track.setup.suite == inquiry.suite && inquiry.suits(track.setup)) {
            Some(suite) if !inquiry.answered => wanted.extend(inquiries::survey(db, suite, inquiry).await?),
            Some(_) => {}
            None => inquiry.closed = true,
        }
        let own = tracks.iter().zip(&plans).find(|(track, _)| track.id.inquiry == Some(inquiry.id));
        if let Some((track, plan)) = own.filter(|_| !inquiry.closed) {
            wanted.extend(inquiries::follow(db, track, (plan, &replanners[&track.id].breaks), inquiry).await?);
        }
        if before != (inquiry.answered, inquiry.closed) {
            store::inquiries::update(db, inquiry).await?;
        }
    }
    for (track, plan) in tracks.iter().zip(plans) {
        wanted.extend(track.jobs(plan.wants));
        if track.id.inquiry.is_none() {
            track.store_flaky(db, &plan.made_flaky).await?;
            let idle = wanted.iter().all(|job| context.setups[job.setup].suite_id != track.id.suite);
            wanted.extend(analyses::jobs(track, db, idle).await?);
        }
    }

    let urgent = |job: &Wanted| !matches!(job.purpose, Purpose::Backfill | Purpose::Gate | Purpose::Explore);
    let deciding = |job: &Wanted| {
        job.purpose != Purpose::Gate
            && matches!(job.task, Task::Repeat { .. } | Task::Explain { .. } | Task::Borrow { .. })
    };
    let progress = record::Progress {
        settled: context.is_watching && !wanted.iter().any(urgent),
        rerunning: wanted.iter().any(deciding),
    };
    let under = (progress.rerunning, context.refs.iter().map(|watched| watched.name.clone()).collect());
    if recorded.as_ref() != Some(&under) {
        let breaks = replanners.iter().flat_map(|(&id, own)| own.breaks.iter().map(move |found| (id, found.clone())));
        let (findings, by_id) = (Finding::group(breaks), tracks.iter().map(|track| (track.id, track)).collect());
        let (changed, is_held) = record::write_regressions(context, db, &by_id, findings, progress).await?;
        unlinked.extend(changed);
        *recorded = Some(under).filter(|_| !is_held);
    }
    related::link(context, db, git, unlinked).await?;
    // A trial that is left out here is stopped, so no work that anyone waits for queues behind one.
    let pressing = wanted.iter().filter(|job| !matches!(job.purpose, Purpose::Backfill | Purpose::Explore)).count();
    if project.config.explain {
        let trials = store::diagnoses::wanted(db, project.id).await?.into_iter().map(|own| own.1);
        let is_current = |job: &Wanted| context.current().any(|own| own.suite_id == context.setups[job.setup].suite_id);
        wanted.extend(trials.filter(is_current).take(slots.max(1).saturating_sub(pressing)));
    }
    let digested: Vec<JobId> = context.jobs.iter().filter(|job| job.done).map(|job| job.id).collect();
    store::jobs::replace(db, project.id, &digested, &wanted).await?;
    crate::notify::statuses::post_branches(context.app, db, project, &context.refs).await
}

impl<'a> PlanContext<'a> {
    async fn begin(app: &'a App, project: &'a Project, db: &mut Db) -> Result<Self> {
        // The jobs are read before the runs, so every job seen as done has its run seen too.
        let jobs = store::jobs::list(db, project.id).await?;
        // The pushes are read before the refs, so no push is ahead of its branch.
        let pushes = store::pushes::list(db, project.id).await?;
        let new_runs = store::runs::take_new(db, project.id).await?;
        let (refs, setups) = (store::projects::refs(db, project.id).await?, store::setups::all(db, project.id).await?);
        let only = locked(&project.only_range).clone();
        let ranges = match &only {
            Some(range) => vec![range.clone()],
            None => store::projects::ranges(db, project.id).await?,
        };
        let graph = project.graph(db).await?;
        let branches: Vec<Commit> = refs.iter().filter(|watched| !watched.is_tag).map(|branch| branch.commit).collect();
        let on_branches = graph.reachable(branches.iter().copied());
        let loose_ends = ranges.iter().map(|range| range.bad).filter(|&bad| !on_branches.contains(bad));
        let is_watching = only.is_none();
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
        Ok(Self {
            app,
            project,
            graph,
            setups,
            refs,
            ranges,
            is_watching,
            watched,
            heads,
            proposals,
            jobs,
            pushes,
            new_runs,
        })
    }

    fn current(&self) -> impl Iterator<Item = &Setup> {
        self.setups.iter().filter(|setup| setup.is_current)
    }

    /// Whether commits of a suite may have been run under another setup than this.
    fn has_earlier(&self, setup: &Setup) -> bool {
        self.is_watching && self.setups.iter().any(|other| other.suite_id == setup.suite_id && other.id != setup.id)
    }

    /// The ranges that were asked for, with their opcodes as a suite's cases.
    async fn ranges_of(&self, db: &mut Db, setup: &Setup) -> Result<Vec<plan::Range>> {
        if self.ranges.is_empty() || setup.is_imported() {
            return Ok(Vec::new());
        }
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
        Ok(self.ranges.iter().map(range).collect())
    }
}

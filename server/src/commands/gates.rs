//! Asking whether a commit breaks anything that works at its merge base. The plan gives the answer.

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::GateId;
use opwatch_model::base::text;
use opwatch_model::config::CorpusSource;
use opwatch_model::findings::gate::{GateState, Override, Verdict};
use opwatch_model::{CaseSet, Commit};

use super::jobs;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, RangeError, Result, bail, ensure};
use crate::repo::mirror;
use crate::store::gates::{Commits, Gate};
use crate::store::{self, Db, Lock};

/// How far back the commit that stands for one outside `paths` is looked for.
const INHERITANCE: usize = 200;

const REASON_BYTES: usize = 1000;

pub struct NewGate {
    /// A commit id, or any ref of the repository.
    pub commit: String,
    /// The target branch, or any revision. Empty means the first watched branch.
    pub against: String,
    /// A new gate on a topic replaces the one before.
    pub topic: Option<String>,
    pub actor: String,
}

/// Fetches and stores the commit, and finds its base. A commit that its target already holds is
/// judged against its first parent.
async fn locate(app: &App, project: &Project, ask: &NewGate) -> Result<(Commit, Commit)> {
    let fetched = mirror::fetch(app, project).await?;
    let against = match ask.against.as_str() {
        "" => {
            let refs = store::projects::refs(&mut *app.db().await?, project.id).await?;
            let first = refs.into_iter().find(|watched| !watched.is_tag).map(|branch| branch.name);
            first.or(fetched.default_branch).unwrap_or_default()
        }
        named => named.to_owned(),
    };
    let mut shas = Vec::new();
    for revision in [&ask.commit, &against] {
        shas.push(mirror::obtain(project, revision).await?.ok_or_else(|| RangeError::Unknown(revision.clone()))?);
    }
    let mut transaction = app.pool.begin().await?;
    let numbers = mirror::store_commits(&mut transaction, project, shas.clone()).await?;
    transaction.commit().await?;
    let (graph, commit) = (project.graph(&mut *app.db().await?).await?, numbers[&shas[0]]);
    match (graph.merge_base(numbers[&shas[1]], commit), graph.parents(commit).first()) {
        (None, _) => bail!(RangeError::Unrelated(ask.commit.clone(), against)),
        (Some(base), _) if base != commit => Ok((commit, base)),
        (Some(_), Some(&parent)) => Ok((commit, parent)),
        (Some(_), None) => {
            bail!(Error::Invalid(format!("{} is a first commit, with nothing to be judged against", ask.commit)))
        }
    }
}

/// The nearest commit, from this one back to the base, that touches the project's `paths` or its tests.
async fn stand_in(db: &mut Db, project: &Project, own: &[Commit], commit: Commit, base: Commit) -> Result<Commit> {
    let (mut paths, sha) = (project.config.paths.clone(), store::commits::summary(db, project.id, base).await?.sha);
    let listed = paths.clone();
    // Paths that match no file are misspelt, and would let every commit through untested.
    if paths.is_empty() || !project.git(move |mirror| mirror.holds_any(&sha, &listed)).await? {
        return Ok(commit);
    }
    paths.extend(project.config.suites.iter().filter_map(|suite| match &suite.corpus {
        CorpusSource::Tree { path, pin: None } if !suite.is_report() => Some(path.clone()),
        _ => None,
    }));
    let graph = project.graph(db).await?;
    let line = graph.first_parents(commit).take_while(|commit| own.binary_search(commit).is_ok());
    let line: Vec<Commit> = line.take(INHERITANCE).collect();
    let summaries = store::commits::summaries(db, project.id, &line).await?;
    let shas: Vec<String> = summaries.values().map(|commit| commit.sha.clone()).collect();
    let touching = project.git(move |mirror| mirror.touching(&shas, &paths)).await?;
    let found = line.iter().find(|commit| touching.contains(&summaries[commit].sha));
    Ok(found.or(line.get(INHERITANCE - 1)).copied().unwrap_or(base))
}

/// Returns the gate's id. Asking a topic the same question again gives the gate that it has.
pub async fn open(app: &App, project: &Project, ask: NewGate) -> Result<GateId> {
    let (asked, base) = locate(app, project, &ask).await?;
    open_at(app, project, [asked, base], ask.topic.as_deref(), &ask.actor).await
}

/// As [`open`], for a commit and a base that are stored.
pub(crate) async fn open_at(
    app: &App,
    project: &Project,
    [asked, base]: [Commit; 2],
    topic: Option<&str>,
    actor: &str,
) -> Result<GateId> {
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    let graph = project.graph(db).await?;
    let own = graph.range(base, asked);
    let commits = Commits { asked, tested: stand_in(db, project, &own, asked, base).await?, base };

    store::lock(db, Lock::Plan(project.id)).await?;
    if let Some(topic) = topic {
        let last = store::gates::latest(db, project.id, topic).await?;
        if let Some(same) = last.filter(|gate| gate.commits == commits && gate.closed_at.is_none()) {
            return Ok(same.id);
        }
        store::gates::close(db, project.id, topic, "a newer commit took its place").await?;
    } else {
        // Whoever asks again, as a retried CI job does, wants another try at what did not run.
        let mut failed = store::runs::not_run(db, project.id).await?;
        failed.retain(|&commit| commit == base || commit == commits.tested);
        jobs::queue_reruns(db, project, &failed).await?;
    }
    let watched = graph.reachable(store::projects::refs(db, project.id).await?.iter().map(|watched| watched.commit));
    store::gates::add_proposals(db, project.id, &(own.into_iter().chain([base]).collect::<CaseSet>() - watched))
        .await?;

    let named = store::commits::summaries(db, project.id, &[asked, commits.tested, base]).await?;
    let sha = |commit: Commit| Some(named[&commit].sha.clone());
    let verdict = Verdict {
        state: GateState::Pending,
        reason: "waiting for its runs".into(),
        commit: sha(asked),
        base: sha(base),
        inherited_from: sha(commits.tested).filter(|_| commits.tested != asked),
        overridden: store::gates::earlier_override(db, project.id, commits).await?,
        ..Verdict::empty()
    };
    let id = store::gates::insert(db, project.id, topic, commits, actor, &verdict).await?;
    project.commit(transaction).await?;
    Ok(id)
}

/// Calls off a topic's gate, and the jobs that only it needs.
pub async fn close(app: &App, project: &Project, topic: &str) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    store::lock(&mut transaction, Lock::Plan(project.id)).await?;
    store::gates::close(&mut transaction, project.id, topic, "it was closed before its runs ended").await?;
    project.commit(transaction).await
}

/// A gate that a maintainer may still decide on, under the plan's lock.
pub(super) async fn undecided(db: &mut Db, project: &Project, id: GateId) -> Result<Gate> {
    store::lock(db, Lock::Plan(project.id)).await?;
    let gate = store::gates::get(db, project.id, id).await?;
    let gate = gate.ok_or_else(|| Error::not_found(format!("There is no gate {id}.")))?;
    ensure!(
        gate.topic.is_none() || gate.closed_at.is_none(),
        Error::Invalid("the gate is closed, or has a newer head".into())
    );
    Ok(gate)
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OverrideRequest {
    /// Why the commit may pass. It is shown with the verdict.
    pub reason: String,
}

/// Lets a gate's commit pass against its base, whatever its runs show. The first override stands.
pub async fn override_verdict(
    app: &App,
    project: &Project,
    actor: &str,
    id: GateId,
    request: &OverrideRequest,
) -> Result<()> {
    let reason = text::printable(request.reason.trim());
    ensure!(
        (1..=REASON_BYTES).contains(&reason.len()),
        Error::invalid("reason", format!("an override needs a reason, of at most {REASON_BYTES} bytes"))
    );
    let mut transaction = app.pool.begin().await?;
    let verdict = undecided(&mut transaction, project, id).await?.verdict;
    if verdict.overridden.is_none() {
        ensure!(verdict.state != GateState::Pass, Error::Invalid("the gate passes already".into()));
        store::gates::set_override(&mut transaction, id, &Override { by: actor.into(), reason }).await?;
    }
    project.commit(transaction).await
}

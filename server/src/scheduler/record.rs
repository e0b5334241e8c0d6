//! Writing a plan's findings down as regressions with lasting ids.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{RegressionId, SuiteId, TrackId};
use opwatch_model::base::text::{short, some_of};
use opwatch_model::findings::regression::{Extent, Finding, Identity, State, Triage, reconcile};
use opwatch_model::plan::Stage;
use opwatch_model::{CaseSet, Commit};

use super::track::Track;
use super::{PlanContext, rewritten};
use crate::error::Result;
use crate::notify::culprits;
use crate::queries::causes;
use crate::store::causes::Cause;
use crate::store::regressions::{Found, Part, Regression};
use crate::store::triage::{BISECTOR, log};
use crate::store::{self, Db, states};

pub type Tracks<'a> = BTreeMap<TrackId, &'a Track<'a>>;

/// How far the work has come that might show a regression again.
pub struct Progress {
    /// No work is left that an edit of the config or the corpus has caused.
    pub settled: bool,
    /// Some cases wait for reruns, explanations or older builds, and are in no finding meanwhile.
    pub rerunning: bool,
}

/// Returns the regressions that changed, and whether any is open with no finding to speak for it.
pub async fn write_regressions(
    context: &PlanContext<'_>,
    db: &mut Db,
    tracks: &Tracks<'_>,
    findings: Vec<Finding>,
    progress: Progress,
) -> Result<(BTreeSet<RegressionId>, bool)> {
    let project = context.project.id;
    let mut stored = store::regressions::list(db, project, None).await?;
    stored.sort_by_key(|regression| (!regression.found.stands(), regression.id));
    let mut parts: BTreeMap<RegressionId, Vec<Part>> = BTreeMap::new();
    for part in store::regressions::parts(db, project, None).await? {
        parts.entry(part.regression).or_default().push(part);
    }
    let parts_of = |id| parts.get(&id).map_or(&[][..], Vec::as_slice);
    let extent = |old: &Regression| {
        let mut cases: BTreeMap<SuiteId, CaseSet> = BTreeMap::new();
        parts_of(old.id).iter().for_each(|part| *cases.entry(part.track.suite).or_default() |= &part.cases);
        (
            old.id,
            Extent {
                cases,
                candidates: old.found.candidates.clone(),
                stage: old.found.stands().then_some(old.found.stage),
                triaged: old.triage != Triage::New || old.bug.is_some(),
                open_on: old.found.open_on.iter().cloned().collect(),
            },
        )
    };
    let known: Vec<_> = stored.iter().map(extent).collect();
    let mut findings: Vec<Finding> =
        findings.into_iter().flat_map(|finding| finding.keep_triage_apart(&known)).collect();
    rewritten::keep_triage_apart(tracks, &known, &mut findings);
    let mut matched = reconcile(
        &known,
        &findings
            .iter()
            .map(|finding| finding.extent(open_on(context, finding).into_iter().collect()))
            .collect::<Vec<_>>(),
    );
    let stored: BTreeMap<RegressionId, &Found> =
        stored.iter().map(|regression| (regression.id, &regression.found)).collect();
    rewritten::follow(context, tracks, &stored, &findings, &mut matched, progress.settled || !context.is_watching);

    let (mut ids, mut changed) = (BTreeMap::new(), BTreeSet::new());
    for (index, (finding, identity)) in findings.iter().zip(matched.identities).enumerate() {
        let id = match identity {
            Identity::Unrecorded => continue,
            Identity::Keeps(id) => id,
            Identity::New => store::regressions::create(db, project, None).await?,
            Identity::SplitFrom(origin) => {
                let id = store::regressions::create(db, project, Some(origin)).await?;
                log(db, id, BISECTOR, "split", &format!("from #{origin}")).await?;
                log(db, origin, BISECTOR, "split", &format!("some cases went to #{id}")).await?;
                id
            }
        };
        ids.insert(index, id);
        let basis = opwatch_model::digest_hex([fingerprint(context, tracks, finding)]);
        if stored.get(&id).is_none_or(|old| old.basis != basis) {
            let (found, parts) = describe(context, db, tracks, finding, basis).await?;
            store::regressions::update(db, id, &found, &parts).await?;
            announce(context, db, id, stored.get(&id).copied(), &found).await?;
            culprits::culprit_found(db, context.project, &context.graph, id, &found).await?;
            changed.insert(id);
        }
    }
    for (id, index) in matched.merged.into_iter().filter(|(id, _)| stored[id].stands()) {
        let Some(&survivor) = ids.get(&index) else { continue };
        store::regressions::close(db, id, State::Merged, Some(survivor)).await?;
        log(db, id, BISECTOR, "merged", &format!("into #{survivor}")).await?;
        changed.insert(id);
    }
    for id in matched.vanished.into_iter().filter(|id| stored[id].stands()) {
        if let Some((state, why)) = ending(context, db, tracks, stored[&id], parts_of(id), &findings, &progress).await?
        {
            store::regressions::close(db, id, state, None).await?;
            log(db, id, BISECTOR, if state == State::Withdrawn { "withdrawn" } else { "ended it," }, why).await?;
            changed.insert(id);
        }
    }
    let recorded: BTreeSet<&RegressionId> = ids.values().chain(&changed).collect();
    let is_held = stored.iter().any(|(id, found)| found.state == State::Open && !recorded.contains(id));
    Ok((changed, is_held))
}

/// What becomes of a regression that no finding resembles, and why. `None` leaves it as it is.
async fn ending(
    context: &PlanContext<'_>,
    db: &mut Db,
    tracks: &Tracks<'_>,
    old: &Found,
    parts: &[Part],
    findings: &[Finding],
    progress: &Progress,
) -> Result<Option<(State, &'static str)>> {
    let (state, mut dropped, mut accepted, mut others) = (old.state, 0, 0, 0);
    for part in parts {
        let Some((track, then)) = tracks.get(&part.track).zip(part.state) else { continue };
        // An ended regression stays as it is after an edit.
        if state != State::Open && part.setup != track.setup.id || state == State::Accepted {
            continue;
        }
        let then = context.app.states.load(db, then).await?;
        for case in &part.cases {
            let now = track.history.cell(part.bad, case);
            *match () {
                () if track.has_dropped(case) => &mut dropped,
                () if now.passing() && now.expectation() != states::get(&then, case).expectation() => &mut accepted,
                () => &mut others,
            } += 1;
        }
    }
    let is_today = |part: &Part| tracks.get(&part.track).is_some_and(|track| track.setup.id == part.setup);
    let is_closed = |part: &Part| part.track.inquiry.is_some() && !tracks.contains_key(&part.track);
    Ok(match state {
        _ if others == 0 && accepted > 0 => Some((State::Accepted, "since its answers are now the expected ones")),
        State::Open if others == 0 && dropped > 0 => Some((State::Deleted, "since its cases have left the corpus")),
        _ if progress.rerunning || state == State::Accepted => None,
        State::Open
            if old.stage == Stage::Found
                && parts.iter().any(|part| still_fails(context, tracks, old, part, findings)) =>
        {
            None
        }
        _ if parts.iter().all(is_today) => {
            Some((State::Withdrawn, "its cases are flaky, or later runs did not show the break"))
        }
        State::Open if context.is_watching && parts.iter().all(is_closed) => {
            Some((State::Withdrawn, "its inquiry was closed"))
        }
        State::Open if progress.settled => {
            Some((State::Withdrawn, "its cases do not break there under today's config and corpus"))
        }
        _ => None,
    })
}

/// Whether a branch that has a regression still fails one of its cases, for no reason that a finding gives.
/// An expectation that no commit meets, as after a typo, is then no sign that the break has gone.
fn still_fails(context: &PlanContext, tracks: &Tracks, old: &Found, part: &Part, findings: &[Finding]) -> bool {
    let Some(Track { history, .. }) = tracks.get(&part.track) else { return false };
    let mut branches = context.refs.iter().filter(|own| !own.is_tag && old.open_on.contains(&own.name));
    branches.any(|branch| {
        let breaks = findings.iter().filter_map(|finding| finding.parts.get(&part.track));
        let explained = breaks.flat_map(|found| &found.open).filter(|(head, _)| *head == branch.commit);
        let cases = explained.fold(part.cases.clone(), |cases, (_, failing)| cases - failing);
        let tested = history.newest_tested(&context.graph, branch.commit);
        let is_as_broken = |commit, case| {
            let cell = history.cell(commit, case);
            cell.failing() && cell.outcome() != history.cell(part.good, case).outcome()
        };
        tested.is_some_and(|commit| cases.iter().any(|case| is_as_broken(commit, case)))
    })
}

fn open_on(context: &PlanContext, finding: &Finding) -> Vec<String> {
    let heads = finding.open_on();
    context
        .refs
        .iter()
        .filter(|branch| !branch.is_tag && heads.contains(&branch.commit))
        .map(|branch| branch.name.clone())
        .collect()
}

fn still_failing(found: &opwatch_model::plan::Break) -> &CaseSet {
    found.open.first().map_or(&found.span.cases, |(_, failing)| failing)
}

/// All that is stored of a finding. A head that moves without changing any of it leaves this alone.
fn fingerprint(context: &PlanContext, tracks: &Tracks, finding: &Finding) -> String {
    let part = |(id, found): (&TrackId, &opwatch_model::plan::Break)| {
        let [cases, failing] = [&found.span.cases, still_failing(found)]
            .map(|cases| opwatch_model::digest_hex([cases.iter().flat_map(u32::to_le_bytes).collect::<Vec<u8>>()]));
        let altered: Vec<_> = found.alterations.iter().map(|span| (&span.candidates, span.cases.len())).collect();
        let cells =
            found.span.cases.iter().flat_map(|case| tracks[id].history.cell(found.span.bad, case).0.to_le_bytes());
        let cells = opwatch_model::digest_hex([cells.collect::<Vec<u8>>()]);
        serde_json::json!([
            tracks[id].setup.id,
            tracks[id].ledger.regroupings,
            id.inquiry,
            found.span.good,
            found.span.bad,
            cases,
            cells,
            failing,
            altered
        ])
    };
    let parts: Vec<_> = finding.parts.iter().map(part).collect();
    let summary = (finding.state(), finding.stage(), finding.worst(), finding.end(), open_on(context, finding));
    serde_json::json!([summary, finding.candidates(), parts]).to_string()
}

async fn describe(
    context: &PlanContext<'_>,
    db: &mut Db,
    tracks: &Tracks<'_>,
    finding: &Finding,
    basis: String,
) -> Result<(Found, Vec<Part>)> {
    let (mut opcodes, mut causes, mut parts): (BTreeSet<String>, Vec<Cause>, Vec<Part>) = Default::default();
    let mut counted: BTreeMap<SuiteId, CaseSet> = BTreeMap::new();
    for (id, found) in &finding.parts {
        let (span, Track { setup, history, .. }) = (&found.span, tracks[id]);
        let catalog = context.app.catalogs.get(db, setup.suite_id).await?;
        opcodes.extend(
            span.cases.iter().map(|case| catalog.opcode(case)).collect::<BTreeSet<_>>().into_iter().map(str::to_owned),
        );
        let counted = counted.entry(id.suite).or_default();
        let cases = &span.cases - &*counted;
        *counted |= &cases;
        let cells: Vec<_> = cases.iter().map(|case| (case, history.cell(span.bad, case))).collect();
        let mut own = causes::group(db, setup, &cells).await?;
        own.iter_mut().for_each(|cause| cause.example.inquiry = id.inquiry);
        causes.extend(own);
        causes::contrast(db, setup, &mut causes, |case| history.cell(span.good, case)).await?;
        let (cases, still_failing) = (span.cases.clone(), still_failing(found).clone());
        parts.push(Part {
            regression: RegressionId::default(),
            track: *id,
            setup: setup.id,
            state: tracks[id].state(span.bad),
            good: span.good,
            bad: span.bad,
            cases,
            still_failing,
        });
    }
    let fix = finding.end();
    let found = Found {
        state: finding.state(),
        stage: finding.stage(),
        worst: finding.worst(),
        candidates: finding.candidates().to_vec(),
        cases: counted.values().map(|cases| cases.len() as u32).sum(),
        opcodes: opcodes.into_iter().collect(),
        open_on: open_on(context, finding),
        fix_candidates: fix.map(|(candidates, _)| candidates.to_vec()).unwrap_or_default(),
        fix_stage: fix.map(|(_, stage)| stage),
        altered_by: alterations(db, tracks, finding).await?,
        causes: causes::worst_first(causes),
        basis,
    };
    Ok((found, parts))
}

/// The commits that changed a wrong answer itself. An outcome also changes with its expectation or its note.
async fn alterations(db: &mut Db, tracks: &Tracks<'_>, finding: &Finding) -> Result<Vec<Commit>> {
    let mut commits = BTreeSet::new();
    for (id, found) in &finding.parts {
        for span in &found.alterations {
            let (history, cases) = (&tracks[id].history, span.cases.iter().collect::<Vec<_>>());
            let outcomes = store::outcomes::load(db, id.suite, &cases).await?;
            let answer = |commit, case| outcomes.of(case, history.cell(commit, case)).map(|own| &own.observed);
            if cases.iter().any(|&case| answer(span.good, case) != answer(span.bad, case)) {
                commits.extend(&span.candidates);
            }
        }
    }
    Ok(commits.into_iter().collect())
}

/// Logs the steps that people wait for.
async fn announce(
    context: &PlanContext<'_>,
    db: &mut Db,
    id: RegressionId,
    old: Option<&Found>,
    new: &Found,
) -> Result<()> {
    let (name, opcodes) = (context.project.name(), some_of(&new.opcodes, 5));
    if old.is_none_or(|old| !old.stands() || old.state == State::Accepted) {
        log(db, id, BISECTOR, "opened", "").await?;
    }
    if new.stage == Stage::Environment && old.is_none_or(|old| old.stage != new.stage) {
        log(db, id, BISECTOR, "blamed the environment", "both ends fail when they are run side by side").await?;
    }
    let steps = [
        ("broken by", Found::culprit as fn(&Found) -> _),
        ("fixed by", Found::fixed_by),
        ("cases deleted by", Found::deleted_by),
    ];
    for (action, commit_of) in steps {
        if let Some(commit) = commit_of(new).filter(|&commit| old.and_then(commit_of) != Some(commit)) {
            let commit = store::commits::summary(db, context.project.id, commit).await?;
            let events = store::triage::events(db, id).await?;
            if events
                .iter()
                .rfind(|event| event.action == action)
                .is_some_and(|event| event.detail == short(&commit.sha))
            {
                continue;
            }
            tracing::info!("{name} #{id}: {opcodes} {action} {} {}", short(&commit.sha), commit.subject);
            log(db, id, BISECTOR, action, short(&commit.sha)).await?;
        }
    }
    Ok(())
}

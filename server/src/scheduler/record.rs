//! Writing a plan's findings down as regressions with lasting ids.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{RegressionId, SetupId, SuiteId};
use opwatch_model::base::text::{short, some_of};
use opwatch_model::findings::regression::{Extent, Finding, Identity, State, Triage, reconcile};
use opwatch_model::plan::Stage;
use opwatch_model::results::history::History;
use opwatch_model::{CaseSet, Commit};

use super::{PlanContext, rewritten};
use crate::error::Result;
use crate::notify::culprits;
use crate::queries::causes;
use crate::store::causes::Cause;
use crate::store::regressions::{Found, Part, Regression};
use crate::store::setups::Setup;
use crate::store::triage::{BISECTOR, log};
use crate::store::{self, Db};

/// Each suite's current setup, and its history.
pub type Histories<'a> = BTreeMap<SuiteId, (SetupId, &'a History)>;

/// How far the work has come that might show a regression again.
pub struct Progress {
    /// The current setups have had their chance to show what earlier ones did.
    pub settled: bool,
    /// Some cases wait for reruns, and are in no finding meanwhile.
    pub rerunning: bool,
}

/// Returns the regressions that changed.
pub async fn write_regressions(
    context: &PlanContext<'_>,
    db: &mut Db,
    setups: &[Setup],
    histories: &Histories<'_>,
    findings: Vec<Finding>,
    Progress { settled, rerunning }: Progress,
) -> Result<BTreeSet<RegressionId>> {
    let project = context.project.id;
    let mut stored = store::regressions::list(db, project, None).await?;
    stored.sort_by_key(|regression| (!regression.found.stands(), regression.id));
    let mut parts: BTreeMap<RegressionId, Vec<(&Setup, CaseSet)>> = BTreeMap::new();
    for part in store::regressions::parts(db, project, None).await? {
        parts
            .entry(part.regression)
            .or_default()
            .extend(setups.iter().find(|setup| setup.id == part.setup).map(|setup| (setup, part.cases)));
    }
    let parts_of = |id| parts.get(&id).into_iter().flatten();
    let extent = |old: &Regression| {
        let cases = parts_of(old.id).map(|(setup, cases)| (setup.suite_id, cases.clone())).collect();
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
    let mut matched = reconcile(
        &stored.iter().map(extent).collect::<Vec<_>>(),
        &findings
            .iter()
            .map(|finding| finding.extent(open_on(context, finding).into_iter().collect()))
            .collect::<Vec<_>>(),
    );
    let stored: BTreeMap<RegressionId, &Found> =
        stored.iter().map(|regression| (regression.id, &regression.found)).collect();
    rewritten::follow(context, histories, &stored, &findings, &mut matched);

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
        let basis = opwatch_model::digest_hex([fingerprint(context, histories, finding)]);
        if stored.get(&id).is_none_or(|old| old.basis != basis) {
            let (found, parts) = describe(context, db, setups, histories, finding, basis).await?;
            store::regressions::update(db, id, &found, &parts).await?;
            announce(context, db, id, stored.get(&id).copied(), &found).await?;
            culprits::culprit_found(db, context.project, &context.graph, id, &found).await?;
            changed.insert(id);
        }
    }
    for (id, index) in matched.merged.into_iter().filter(|(id, _)| stored[id].stands()) {
        let Some(&survivor) = ids.get(&index) else { continue };
        store::regressions::close(db, id, Some(survivor)).await?;
        log(db, id, BISECTOR, "merged", &format!("into #{survivor}")).await?;
        changed.insert(id);
    }
    for id in matched.vanished.into_iter().filter(|id| stored[id].stands() && !rerunning) {
        let why = if parts_of(id).all(|(setup, _)| setup.is_current) {
            "its cases are flaky, or later runs did not show the break"
        } else if stored[&id].state == State::Open
            && parts_of(id).all(|(setup, _)| store::inquiries::of_suite(&setup.suite).is_some())
            && parts_of(id).all(|(setup, _)| !histories.contains_key(&setup.suite_id))
        {
            "its inquiry was closed"
        } else if settled && stored[&id].state == State::Open {
            "it does not appear since the config, corpus or environment changed"
        } else {
            continue;
        };
        store::regressions::close(db, id, None).await?;
        log(db, id, BISECTOR, "withdrawn", why).await?;
        changed.insert(id);
    }
    Ok(changed)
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
fn fingerprint(context: &PlanContext, histories: &Histories, finding: &Finding) -> String {
    let part = |(suite, found): (&SuiteId, &opwatch_model::plan::Break)| {
        let [cases, failing] = [&found.span.cases, still_failing(found)]
            .map(|cases| opwatch_model::digest_hex([cases.iter().flat_map(u32::to_le_bytes).collect::<Vec<u8>>()]));
        let altered: Vec<_> = found.alterations.iter().map(|span| (&span.candidates, span.cases.len())).collect();
        serde_json::json!([histories[suite].0, found.span.good, found.span.bad, cases, failing, altered])
    };
    let parts: Vec<_> = finding.parts.iter().map(part).collect();
    let summary = (finding.state(), finding.stage(), finding.worst(), finding.end(), open_on(context, finding));
    serde_json::json!([summary, finding.candidates(), parts]).to_string()
}

async fn describe(
    context: &PlanContext<'_>,
    db: &mut Db,
    setups: &[Setup],
    histories: &Histories<'_>,
    finding: &Finding,
    basis: String,
) -> Result<(Found, Vec<Part>)> {
    let (mut opcodes, mut causes, mut parts): (BTreeSet<String>, Vec<Cause>, Vec<Part>) = Default::default();
    for setup in setups.iter().filter(|setup| setup.is_current) {
        let Some(found) = finding.parts.get(&setup.suite_id) else { continue };
        let (span, history) = (&found.span, histories[&setup.suite_id].1);
        let catalog = context.app.catalogs.get(db, setup.suite_id).await?;
        opcodes.extend(
            span.cases.iter().map(|case| catalog.opcode(case)).collect::<BTreeSet<_>>().into_iter().map(str::to_owned),
        );
        let cells: Vec<_> = span.cases.iter().map(|case| (case, history.cell(span.bad, case))).collect();
        causes.extend(causes::group(db, setup, &cells).await?);
        causes::contrast(db, setup, &mut causes, |case| history.cell(span.good, case)).await?;
        let (cases, still_failing) = (span.cases.clone(), still_failing(found).clone());
        parts.push(Part {
            regression: RegressionId::default(),
            setup: setup.id,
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
        cases: parts.iter().map(|part| part.cases.len() as u32).sum(),
        opcodes: opcodes.into_iter().collect(),
        open_on: open_on(context, finding),
        fix_candidates: fix.map(|(candidates, _)| candidates.to_vec()).unwrap_or_default(),
        fix_stage: fix.map(|(_, stage)| stage),
        altered_by: alterations(db, histories, finding).await?,
        causes: causes::worst_first(causes),
        basis,
    };
    Ok((found, parts))
}

/// The commits that changed a wrong answer itself. An outcome also changes with its expectation or its note.
async fn alterations(db: &mut Db, histories: &Histories<'_>, finding: &Finding) -> Result<Vec<Commit>> {
    let mut commits = BTreeSet::new();
    for (suite, found) in &finding.parts {
        for span in &found.alterations {
            let (history, cases) = (histories[suite].1, span.cases.iter().collect::<Vec<_>>());
            let outcomes = store::outcomes::load(db, *suite, &cases).await?;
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
    if old.is_none_or(|old| !old.stands()) {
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

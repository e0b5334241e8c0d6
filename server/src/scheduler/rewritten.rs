//! Keeping an open regression across a force-push that rewrites its culprit.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{RegressionId, TrackId};
use opwatch_model::findings::regression::{Extent, Finding, Identity, Reconciled, State};
use opwatch_model::plan::{Break, Stage};
use opwatch_model::results::history::History;
use opwatch_model::{CaseSet, Commit, Graph};

use super::PlanContext;
use super::record::Tracks;
use crate::store::regressions::Found;

/// Looks after each open regression whose commits have left its branches. Its id goes to the
/// finding that shows the same break in the new history. Until that is known, it stays as it is.
pub fn follow(
    context: &PlanContext,
    tracks: &Tracks,
    stored: &BTreeMap<RegressionId, &Found>,
    findings: &[Finding],
    matched: &mut Reconciled,
    settled: bool,
) {
    for (at, orphan) in findings.iter().enumerate().filter(|(_, finding)| finding.state() == State::Unreachable) {
        let id = match matched.identities[at] {
            Identity::Keeps(id) if stored[&id].state == State::Open => id,
            Identity::Keeps(id) if stored[&id].stands() => continue,
            // What no watched branch holds opens no regression, and brings none back.
            _ => {
                matched.identities[at] = Identity::Unrecorded;
                continue;
            }
        };
        let branches = context.refs.iter().filter(|own| !own.is_tag && stored[&id].open_on.contains(&own.name));
        let heads: BTreeSet<Commit> = branches.map(|branch| branch.commit).collect();
        let on_them = |finding: &Finding| !finding.open_on().is_disjoint(&heads);
        let inherits = |(finding, identity): (&Finding, &Identity)| {
            let unclaimed = match identity {
                Identity::Keeps(own) => is_searching(stored[own].stage) && *own > id,
                Identity::New | Identity::SplitFrom(_) => true,
                Identity::Unrecorded => false,
            };
            unclaimed && on_them(finding) && repeats(tracks, finding, orphan)
        };
        if let Some(heir) = findings.iter().zip(&matched.identities).position(inherits) {
            matched.identities[at] = Identity::Unrecorded;
            // Cases of another break may still join a range that is being narrowed.
            let narrowed = !is_searching(findings[heir].stage());
            match matched.identities[heir] {
                Identity::Keeps(own) if narrowed => drop(matched.merged.insert(own, heir)),
                Identity::Keeps(_) => continue,
                _ => {}
            }
            matched.identities[heir] = if narrowed { Identity::Keeps(id) } else { Identity::Unrecorded };
            continue;
        }
        // While probes are out, an older break of the same cases may yet prove to have been fixed on the way.
        let explains = |finding: &&Finding| settled && on_them(finding) && !is_searching(finding.stage());
        let explained: Vec<&Finding> = findings.iter().filter(explains).collect();
        let may_stand = orphan.parts.iter().any(|(track, found)| {
            let others: Vec<&Break> = explained.iter().filter_map(|finding| finding.parts.get(track)).collect();
            heads.iter().any(|&head| may_stand(&context.graph, tracks[track].history, found, head, &others))
        });
        if may_stand {
            matched.identities[at] = Identity::Unrecorded;
        }
    }
}

fn is_searching(stage: Stage) -> bool {
    matches!(stage, Stage::Narrowing | Stage::Confirming)
}

/// Sets the cases that repeat each triaged regression apart, where its commits have left its branches. A squash may
/// have made one culprit of several.
pub fn keep_triage_apart(tracks: &Tracks, known: &[(RegressionId, Extent)], findings: &mut Vec<Finding>) {
    let is_triaged = |orphan: &&Finding| {
        known.iter().any(|(_, old)| old.triaged && !old.open_on.is_empty() && old.candidates == orphan.candidates())
    };
    let orphans = findings.iter().filter(|finding| finding.state() == State::Unreachable);
    for orphan in orphans.filter(is_triaged).cloned().collect::<Vec<_>>() {
        let named = findings.iter_mut().filter(|own| own.state() == State::Open && own.stage() == Stage::Found);
        let apart: Vec<Finding> =
            named.map(|own| own.split_off(|track, found| repeated(tracks, track, found, &orphan))).collect();
        findings.extend(apart);
        findings.retain(|finding| !finding.parts.is_empty());
    }
    findings.sort_by(|a, b| a.candidates().cmp(b.candidates()));
}

/// The cases of a break that are the orphan's, with the same wrong answers.
fn repeated(tracks: &Tracks, track: TrackId, Break { span, .. }: &Break, orphan: &Finding) -> CaseSet {
    let (history, Some(Break { span: old, .. })) = (&tracks[&track].history, orphan.parts.get(&track)) else {
        return CaseSet::new();
    };
    let same = |&case: &u32| history.cell(span.bad, case).fails_like(history.cell(old.bad, case));
    (&span.cases & &old.cases).iter().filter(same).collect()
}

/// Whether a finding has no other cases than those. Triage was given to them alone.
fn repeats(tracks: &Tracks, finding: &Finding, orphan: &Finding) -> bool {
    finding.parts.iter().all(|(&track, found)| repeated(tracks, track, found, orphan) == found.span.cases)
}

/// Whether a rewritten branch is untested, or still fails a case of the break that none of `others` has.
fn may_stand(graph: &Graph, history: &History, found: &Break, head: Commit, others: &[&Break]) -> bool {
    let is_new = |&commit: &Commit| commit == head || !graph.is_ancestor(commit, found.span.bad);
    let Some(tested) = history.newest_tested(graph, head).filter(is_new) else {
        return true;
    };
    let unexplained = others.iter().fold(found.span.cases.clone(), |cases, other| cases - &other.span.cases);
    unexplained.iter().any(|case| history.cell(tested, case).failing())
}

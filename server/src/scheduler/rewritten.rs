//! Keeping an open regression across a force-push that rewrites its culprit.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::RegressionId;
use opwatch_model::findings::regression::{Finding, Identity, Reconciled, State};
use opwatch_model::plan::{Break, Stage};
use opwatch_model::results::history::History;
use opwatch_model::{Commit, Graph};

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
) {
    for (at, orphan) in findings.iter().enumerate().filter(|(_, finding)| finding.state() == State::Unreachable) {
        let id = match matched.identities[at] {
            Identity::Keeps(id) if stored[&id].state == State::Open => id,
            Identity::Keeps(_) => continue,
            // What no watched branch holds opens no regression.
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
                Identity::Keeps(own) => stored[own].stage == Stage::Narrowing && *own > id,
                Identity::New | Identity::SplitFrom(_) => true,
                Identity::Unrecorded => false,
            };
            unclaimed && on_them(finding) && repeats(tracks, finding, orphan)
        };
        if let Some(heir) = findings.iter().zip(&matched.identities).position(inherits) {
            matched.identities[at] = Identity::Unrecorded;
            // Cases of another break may still join a range that is being narrowed.
            let narrowed = findings[heir].stage() != Stage::Narrowing;
            match matched.identities[heir] {
                Identity::Keeps(own) if narrowed => drop(matched.merged.insert(own, heir)),
                Identity::Keeps(_) => continue,
                _ => {}
            }
            matched.identities[heir] = if narrowed { Identity::Keeps(id) } else { Identity::Unrecorded };
            continue;
        }
        let explained: Vec<&Finding> =
            findings.iter().filter(|finding| on_them(finding) && finding.stage() != Stage::Narrowing).collect();
        let may_stand = orphan.parts.iter().any(|(track, found)| {
            let others: Vec<&Break> = explained.iter().filter_map(|finding| finding.parts.get(track)).collect();
            heads.iter().any(|&head| may_stand(&context.graph, tracks[track].history, found, head, &others))
        });
        if may_stand {
            matched.identities[at] = Identity::Unrecorded;
        }
    }
}

/// Whether all of a finding's cases are the orphan's, with the same wrong answers. Triage was given
/// to those alone.
fn repeats(tracks: &Tracks, finding: &Finding, orphan: &Finding) -> bool {
    finding.parts.iter().all(|(track, Break { span, .. })| {
        let (history, Some(Break { span: old, .. })) = (&tracks[track].history, orphan.parts.get(track)) else {
            return false;
        };
        let same = |case| history.cell(span.bad, case).fails_like(history.cell(old.bad, case));
        span.cases.is_subset(&old.cases) && span.cases.iter().all(same)
    })
}

/// Whether a rewritten branch is untested, or still fails a case of the break that none of `others` has.
fn may_stand(graph: &Graph, history: &History, found: &Break, head: Commit, others: &[&Break]) -> bool {
    let is_new = |&commit: &Commit| commit == head || !graph.is_ancestor(commit, found.span.bad);
    let Some(tested) = graph.first_parents(head).find(|&commit| history.is_tested(commit)).filter(is_new) else {
        return true;
    };
    let unexplained = others.iter().fold(found.span.cases.clone(), |cases, other| cases - &other.span.cases);
    unexplained.iter().any(|case| history.cell(tested, case).failing())
}

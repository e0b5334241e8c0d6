//! Whether a commit has a regression. Its results say so where they can, and its ancestry otherwise.

use std::collections::BTreeSet;

use opwatch_model::base::ids::RegressionId;
use opwatch_model::findings::regression::State;
use opwatch_model::{CaseSet, Commit, Graph};
use serde::Serialize;

use super::Reader;
use super::place::Place;
use crate::error::Result;
use crate::store::regressions::{Found, Part};
use crate::store::{self, states};

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = RegressionRelease)]
pub struct Release {
    pub tag: String,
    /// How many of the regression's cases fail there because of it. `None` where they were not run at the tag.
    pub failing: Option<u64>,
    /// Where they were not run, this follows from the tag's ancestors. `None` if the tag lies among the candidates.
    pub affected: Option<bool>,
}

/// Whether a history holds the one commit among some candidates. `None` if it holds only some of them.
fn holds(reached: &CaseSet, candidates: &[Commit]) -> Option<bool> {
    match candidates.iter().filter(|&&commit| reached.contains(commit)).count() {
        0 => Some(false),
        held => (held == candidates.len()).then_some(true),
    }
}

/// Whether a history holds the culprit, and whether it holds the fix.
fn ends(found: &Found, reached: &CaseSet) -> [Option<bool>; 2] {
    let fixed = if found.state == State::Deleted { Some(false) } else { holds(reached, &found.fix_candidates) };
    [holds(reached, &found.candidates), fixed]
}

/// The parts of the regressions that stand.
pub async fn standing_parts(reader: &mut Reader<'_>) -> Result<Vec<Part>> {
    let regressions = reader.regressions().await?;
    let standing: BTreeSet<RegressionId> =
        regressions.iter().filter(|own| own.found.stands()).map(|own| own.id).collect();
    let mut parts = store::regressions::parts(&mut reader.db, reader.project.id, None).await?;
    parts.retain(|part| standing.contains(&part.regression));
    Ok(parts)
}

/// Those of a part's cases that fail after its culprit, and that no later regression has broken again.
fn unfixed(graph: &Graph, part: &Part, all: &[Part], reached: &CaseSet, failing: &CaseSet) -> CaseSet {
    let cases = &part.cases & failing;
    let is_later = |other: &&Part| {
        other.track == part.track
            && other.bad > part.bad
            && reached.contains(other.bad)
            && !other.cases.is_disjoint(&cases)
            && graph.is_ancestor(part.bad, other.bad)
    };
    all.iter().filter(is_later).fold(cases.clone(), |left, later| left - &later.cases)
}

/// The regressions that are open on a watched branch, or at any other commit.
pub async fn open_at(reader: &mut Reader<'_>, at: &str) -> Result<BTreeSet<RegressionId>> {
    let regressions = reader.regressions().await?;
    if let Some(branch) = reader.branch(at) {
        let open =
            regressions.iter().filter(|own| own.found.state == State::Open && own.found.open_on.contains(&branch.name));
        return Ok(open.map(|own| own.id).collect());
    }
    let Some(commit) = reader.head(at).await? else { return Ok(BTreeSet::new()) };
    let (place, parts) = (reader.place(commit).await?, standing_parts(reader).await?);
    let graph = reader.project.graph(&mut reader.db).await?;
    let fails = |part: &&Part| {
        let result = place.result(part.track.suite).filter(|_| place.reached.contains(part.bad));
        result.is_some_and(|(_, outline)| !unfixed(&graph, part, &parts, &place.reached, &outline.failing).is_empty())
    };
    Ok(parts.iter().filter(fails).map(|part| part.regression).collect())
}

/// Those of a part's cases that fail in its way on a branch that forked before it: the culprit was backported.
async fn backported(reader: &mut Reader<'_>, part: &Part, place: &Place) -> Result<u64> {
    let (suite, graph) = (part.track.suite, reader.project.graph(&mut reader.db).await?);
    let Some(((result, outline), bad)) = place.result(suite).zip(part.state) else { return Ok(0) };
    let mut cases = &part.cases & &outline.failing;
    if let Some(fork) =
        Some(part.good).filter(|_| !cases.is_empty()).and_then(|good| graph.merge_base(result.commit, good))
        && let Some((_, before)) = reader.place(fork).await?.result(suite)
    {
        cases -= &before.failing;
    }
    if cases.is_empty() {
        return Ok(0);
    }
    let (there, bad) = (
        reader.app.states.load(&mut reader.db, result.state).await?,
        reader.app.states.load(&mut reader.db, bad).await?,
    );
    Ok(cases.iter().filter(|&case| states::get(&there, case).fails_like(states::get(&bad, case))).count() as u64)
}

/// Which releases have a regression.
pub async fn releases(reader: &mut Reader<'_>, found: &Found, parts: &[Part]) -> Result<Vec<Release>> {
    let (places, mut releases) = (reader.releases().await?, Vec::new());
    let all = if places.is_empty() { Vec::new() } else { standing_parts(reader).await? };
    let graph = reader.project.graph(&mut reader.db).await?;
    for (tag, place) in places {
        let (ancestry, mut failing, mut is_tested) = (ends(found, &place.reached), None, true);
        for part in parts.iter().filter(|part| part.track.inquiry.is_none()) {
            // An earlier commit speaks for the tag if neither the culprit nor the fix came between them.
            let witness = place.result(part.track.suite).filter(|(result, outline)| {
                !part.cases.is_disjoint(&outline.counted) && ends(found, &graph.reachable([result.commit])) == ancestry
            });
            is_tested &= witness.is_some_and(|(result, _)| result.commit == place.commit);
            if let Some((_, outline)) = witness {
                *failing.get_or_insert(0) += match ancestry[0] {
                    Some(true) => unfixed(&graph, part, &all, &place.reached, &outline.failing).len(),
                    _ => backported(reader, part, &place).await?,
                };
            }
        }
        let affected = match (failing, ancestry) {
            (Some(1..), _) => Some(true),
            (Some(0), _) if is_tested => Some(false),
            (Some(0), [Some(_), _]) | (_, [Some(false), _] | [_, Some(true)]) => Some(false),
            (_, [Some(true), Some(false)]) => Some(true),
            _ => None,
        };
        releases.push(Release { tag, failing: failing.filter(|_| is_tested), affected });
    }
    Ok(releases)
}

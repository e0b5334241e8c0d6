//! Linking relands, cherry-picks and reverted fixes to the regression that they repeat.

use std::collections::BTreeSet;

use opwatch_model::Commit;
use opwatch_model::base::ids::RegressionId;
use opwatch_model::findings::relation::relate;

use super::PlanContext;
use super::git_facts::GitFacts;
use crate::error::Result;
use crate::store::regressions::Regression;
use crate::store::{self, Db};

/// Looks again at the pairs of regressions of which one has changed. They stay in `changed` while a patch is lacking.
pub async fn link(
    context: &PlanContext<'_>,
    db: &mut Db,
    git: &mut GitFacts,
    changed: &mut BTreeSet<RegressionId>,
) -> Result<()> {
    if changed.is_empty() {
        return Ok(());
    }
    let regressions = store::regressions::list(db, context.project.id, None).await?;
    let mut blamed: Vec<(Commit, &Regression)> =
        regressions.iter().filter_map(|regression| Some((regression.found.culprit()?, regression))).collect();
    blamed.sort_by_key(|(culprit, _)| *culprit);
    for &(culprit, regression) in &blamed {
        let shares_opcode = |other: &Regression| {
            other.found.opcodes.iter().any(|opcode| regression.found.opcodes.binary_search(opcode).is_ok())
        };
        let stale = changed.contains(&regression.id) || regression.related.is_some();
        let may_relate = |other: &Regression| (stale || changed.contains(&other.id)) && shares_opcode(other);
        let mut related = None;
        for &(other_culprit, other) in
            blamed.iter().filter(|(other_culprit, other)| *other_culprit != culprit && may_relate(other))
        {
            let fix = other.found.fixed_by().and_then(|fix| git.patch(fix));
            let (Some(own), Some(theirs)) = (git.patch(culprit), git.patch(other_culprit)) else { continue };
            // Of two equal patches the later one is the copy, unless a message says otherwise.
            if theirs.cites_as_origin(&own) || other_culprit > culprit && !own.cites_as_origin(&theirs) {
                continue;
            }
            related = relate(&own, &theirs, fix.as_ref(), context.graph.is_ancestor(other_culprit, culprit))
                .map(|relation| (other.id, relation));
            if related.is_some() {
                break;
            }
        }
        if related != regression.related && !git.is_lacking() {
            store::regressions::relate(db, regression.id, related).await?;
        }
    }
    changed.retain(|_| git.is_lacking());
    Ok(())
}

//! Linking relands, cherry-picks and reverted fixes to the regression that they repeat.

use std::collections::{BTreeSet, HashMap};

use opwatch_model::Commit;
use opwatch_model::base::ids::RegressionId;
use opwatch_model::findings::relation::{Patch, relate};

use super::PlanContext;
use crate::error::Result;
use crate::store::regressions::Regression;
use crate::store::{self, Db};

pub type Patches = HashMap<Commit, Patch>;

async fn read(context: &PlanContext<'_>, db: &mut Db, patches: &mut Patches, commit: Commit) -> Result<Patch> {
    if let Some(patch) = patches.get(&commit) {
        return Ok(patch.clone());
    }
    let sha = store::commits::summary(db, context.project.id, commit).await?.sha;
    // A mirror that was made again lacks commits that a force-push dropped. They then link to nothing.
    let patch = |mirror: &opwatch_git::Repo| {
        Ok(Patch { message: mirror.message(&sha).unwrap_or_default(), id: mirror.patch_id(&sha).ok().flatten(), sha })
    };
    let patch = context.project.git(patch).await?;
    patches.insert(commit, patch.clone());
    Ok(patch)
}

/// Looks again at the pairs of regressions of which one has changed.
pub async fn link(
    context: &PlanContext<'_>,
    db: &mut Db,
    patches: &mut Patches,
    changed: &BTreeSet<RegressionId>,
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
            let (own, theirs) =
                (read(context, db, patches, culprit).await?, read(context, db, patches, other_culprit).await?);
            // Of two equal patches the later one is the copy, unless a message says otherwise.
            if theirs.cites_as_origin(&own) || other_culprit > culprit && !own.cites_as_origin(&theirs) {
                continue;
            }
            let fix = match other.found.fixed_by() {
                Some(fix) => Some(read(context, db, patches, fix).await?),
                None => None,
            };
            related = relate(&own, &theirs, fix.as_ref(), context.graph.is_ancestor(other_culprit, culprit))
                .map(|relation| (other.id, relation));
            if related.is_some() {
                break;
            }
        }
        if related != regression.related {
            store::regressions::relate(db, regression.id, related).await?;
        }
    }
    Ok(())
}

//! Asking for a range to be bisected.

use opwatch_model::base::text::short;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::repo::ranges;
use crate::repo::ranges::RangeRequest;
use crate::store;
use crate::store::{Db, Lock, triage};

/// Adds a range to those that are bisected. Returns its ends.
pub async fn bisect(app: &App, project: &Project, actor: &str, request: &RangeRequest) -> Result<[String; 2]> {
    let range = ranges::prepare(app, project, request, false).await?;
    ensure!(
        range.good != range.bad,
        Error::Invalid("the good and bad revisions are the same commit, so the range holds no change".into())
    );
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    store::projects::add_range(db, project.id, &range, actor).await?;
    let ends = [
        store::commits::summary(db, project.id, range.good).await?.sha,
        store::commits::summary(db, project.id, range.bad).await?.sha,
    ];
    let within = project.graph(db).await?.range(range.good, range.bad);
    for regression in store::regressions::list(db, project.id, None).await? {
        if regression.found.stands()
            && regression.found.candidates.iter().any(|commit| within.binary_search(commit).is_ok())
        {
            triage::log(
                db,
                regression.id,
                actor,
                "asked to bisect",
                &format!("{}..{}", short(&ends[0]), short(&ends[1])),
            )
            .await?;
        }
    }
    project.commit(transaction).await?;
    Ok(ends)
}

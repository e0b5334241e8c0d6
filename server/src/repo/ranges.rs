//! Turning two revisions into a range that can be bisected.

use anyhow::Context;
use serde::Deserialize;

use super::mirror;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{RangeError, Result, bail};
use crate::store::projects::Range;

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RangeRequest {
    pub good: String,
    pub bad: String,
    /// Empty means all.
    #[serde(default)]
    pub opcodes: Vec<String>,
    pub max_builds: Option<u32>,
}

/// Fetches, stores the range's commits, and checks its ends. `as_local` is as for [`mirror::resolve`].
pub async fn prepare(app: &App, project: &Project, request: &RangeRequest, as_local: bool) -> Result<Range> {
    mirror::fetch(app, project).await?;
    let mut shas = Vec::new();
    for revision in [&request.good, &request.bad] {
        shas.push(
            mirror::resolve(project, revision, as_local).await?.ok_or_else(|| RangeError::Unknown(revision.clone()))?,
        );
    }
    let mut transaction = app.pool.begin().await?;
    let numbers = mirror::store_commits(&mut transaction, project, shas.clone()).await?;
    transaction.commit().await?;
    let number = |sha| numbers.get(sha).copied().context("a commit was not stored");
    let (good, bad) = (number(&shas[0])?, number(&shas[1])?);
    match project.graph(&mut *app.db().await?).await?.merge_base(good, bad) {
        None => bail!(RangeError::Unrelated(request.good.clone(), request.bad.clone())),
        Some(base) if base == bad && good != bad => {
            bail!(RangeError::Swapped { good: request.good.clone(), bad: request.bad.clone() })
        }
        Some(_) => Ok(Range { good, bad, opcodes: request.opcodes.clone(), max_builds: request.max_builds }),
    }
}

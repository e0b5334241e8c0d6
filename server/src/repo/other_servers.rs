//! Keeping up with other servers on one database. Each has a mirror of its own, which lacks the
//! commits that another has just fetched and stored.

use opwatch_model::{CaseSet, Commit};

use super::mirror;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::store;

/// Fetches those of the commits that are stored, but not in the mirror. A failure shows when one is used.
pub async fn supply(app: &App, project: &Project, shas: Vec<String>) -> Result<()> {
    let shas: Vec<String> =
        project.git(move |mirror| Ok(shas.into_iter().filter(|sha| mirror.resolve(sha).is_none()).collect())).await?;
    if shas.is_empty() {
        return Ok(());
    }
    let stored = store::commits::numbers(&mut *app.db().await?, project.id, &shas).await?;
    if !stored.is_empty() && mirror::fetch(app, project).await.is_ok() {
        for sha in stored.keys() {
            mirror::obtain(project, sha).await?;
        }
    }
    Ok(())
}

/// Gets the commits that were stored since the last call. `seen` is how many there were then.
pub async fn catch_up(app: &App, project: &Project, seen: &mut Option<Commit>) -> Result<()> {
    let graph = project.graph(&mut *app.db().await?).await?;
    let new = seen.replace(graph.len()).unwrap_or(graph.len())..graph.len();
    if new.is_empty() {
        return Ok(());
    }
    let parents: CaseSet = new.clone().flat_map(|commit| graph.parents(commit)).collect();
    let tips: Vec<Commit> = new.filter(|&commit| !parents.contains(commit)).collect();
    drop(graph);
    let tips = store::commits::summaries(&mut *app.db().await?, project.id, &tips).await?;
    supply(app, project, tips.into_values().map(|commit| commit.sha).collect()).await
}

/// Gets the commit that a worker's `git fetch` asks for.
pub async fn supply_wanted(app: &App, project: &Project, request: &[u8]) -> Result<()> {
    let request = String::from_utf8_lossy(request);
    let wanted = request.lines().find_map(|line| line.split_once("want ")).map(|(_, sha)| sha);
    match wanted.filter(|sha| opwatch_git::is_id(sha)) {
        Some(sha) => supply(app, project, vec![sha.to_owned()]).await,
        None => Ok(()),
    }
}

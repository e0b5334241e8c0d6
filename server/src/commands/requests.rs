//! What webhooks and maintainers say of requests.

use opwatch_model::base::text::short;
use opwatch_model::findings::request::Notice;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::store;

/// Stores a webhook's notice. Returns false if it is about another repository, as some of an
/// organisation's webhooks are.
pub async fn notice(app: &App, project: &Project, notice: &Notice) -> Result<bool> {
    let names = notice.repository.as_deref().zip(project.config.forge_repository());
    if names.is_some_and(|(theirs, ours)| !theirs.eq_ignore_ascii_case(ours)) {
        return Ok(false);
    }
    store::requests::note(&mut *app.db().await?, project.id, notice).await?;
    project.requested.notify_one();
    Ok(true)
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// The full id of the commit that was reviewed.
    pub head: String,
}

/// Lets a request's present head run, and no later one.
pub async fn approve(app: &App, project: &Project, actor: &str, number: i64, approval: &Approval) -> Result<()> {
    let (mut db, head) = (app.db().await?, approval.head.trim());
    let request = store::requests::numbered(&mut db, project.id, number).await?;
    let request = request.ok_or_else(|| Error::not_found(format!("There is no request #{number}.")))?;
    ensure!(request.closed_at.is_none(), Error::Invalid(format!("Request #{number} is closed.")));
    let now = request.head.as_deref().unwrap_or("not fetched yet");
    ensure!(
        request.head.as_deref() == Some(head),
        Error::Invalid(format!(
            "The head of request #{number} is {now}. Review that commit, and approve it by its full id."
        ))
    );
    store::requests::approve(&mut db, request.id, head, actor).await?;
    tracing::info!("{}: {actor} approved {} of request #{number}", project.name(), short(head));
    project.requested.notify_one();
    Ok(())
}

//! What webhooks and maintainers say of requests.

use opwatch_model::base::text::short;
use opwatch_model::findings::message::{Channel, Status};
use opwatch_model::findings::request::Notice;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::integrations::forge::event::Rerun;
use crate::store;

/// Whether a webhook is about the project's repository. Some of an organisation's are not. The id
/// that came with the config's name still tells after a rename.
async fn is_ours(app: &App, project: &Project, notice: &Notice) -> Result<bool> {
    let Some((theirs, ours)) = notice.repository.as_deref().zip(project.config.forge_repository()) else {
        return Ok(true);
    };
    let db = &mut *app.db().await?;
    if !theirs.eq_ignore_ascii_case(ours) {
        let known = store::repositories::get(db, project.id, ours).await?;
        return Ok(known.is_some_and(|known| Some(known.forge_id) == notice.repository_id));
    }
    if let Some(id) = notice.repository_id {
        store::repositories::identify(db, project.id, ours, id).await?;
    }
    Ok(true)
}

/// Stores a webhook's notice. Returns false if it is about another repository.
pub async fn notice(app: &App, project: &Project, notice: &Notice) -> Result<bool> {
    let is_ours = is_ours(app, project, notice).await?;
    if is_ours {
        note(app, project, notice).await?;
    }
    Ok(is_ours)
}

pub(crate) async fn note(app: &App, project: &Project, notice: &Notice) -> Result<()> {
    store::requests::note(&mut *app.db().await?, project.id, notice).await?;
    project.requested.notify_one();
    Ok(())
}

/// Sends a request's status again, since a new pipeline starts without it.
pub(crate) async fn rerun(app: &App, project: &Project, rerun: &Rerun) -> Result<()> {
    let db = &mut *app.db().await?;
    let request = match rerun.request {
        Some(number) => store::requests::numbered(db, project.id, number).await?,
        None => store::requests::with_head(db, project.id, &rerun.commit).await?.pop(),
    };
    let Some(head) = request.filter(|request| request.closed_at.is_none()).and_then(|request| request.head) else {
        return Ok(());
    };
    let key = Status::key(&head, &project.config.forge.context);
    store::deliveries::put_again(db, project.id, Channel::Forge, &key).await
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

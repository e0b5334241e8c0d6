//! Opening a request with a regression's repair. Nothing else in opwatch pushes.

use opwatch_model::base::ids::RegressionId;
use opwatch_model::base::text::short;
use serde::{Deserialize, Serialize};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, bail, ensure};
use crate::integrations::forge::Proposal;
use crate::queries::{Reader, diagnosis, regression_detail};
use crate::store;
use crate::store::exclusive::ExclusiveLock;

#[derive(Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RepairRequest {
    /// The `base` of the repair that was looked at.
    pub base: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct OpenedRequest {
    pub url: String,
}

/// Asking again gives the request that is there. Its branch is never written over.
pub async fn propose(
    app: &App,
    project: &Project,
    actor: &str,
    id: RegressionId,
    request: &RepairRequest,
) -> Result<OpenedRequest> {
    let Some(api) = &project.integrations.api else {
        bail!(Error::Invalid(
            "the project has no `forge.token_env` or `forge.app`, so no request can be opened; download the patch"
                .into()
        ))
    };
    let Some(mut lock) = ExclusiveLock::take(&app.pool, &format!("repair {id}")).await? else {
        bail!(Error::TooMany("A request is being opened for this regression just now.".into()))
    };
    let mut reader = Reader::open(app, project).await?;
    let (detail, (_, commit)) =
        (regression_detail::view(&mut reader, id).await?, diagnosis::of_regression(&mut reader, id).await?);
    if let Some(url) = detail.diagnosis.request() {
        return Ok(OpenedRequest { url: url.into() });
    }
    let Some((repair, commit)) = detail.diagnosis.repair.as_ref().zip(commit) else {
        bail!(Error::Invalid(format!("regression #{id} has no repair that is proven on its branch's head")))
    };
    ensure!(
        repair.base == request.base,
        Error::Invalid(format!("the head has moved to {}; look at the new repair first", short(&repair.base)))
    );
    let target = reader.refs.iter().find(|own| !own.is_tag && detail.regression.open_on.contains(&own.name));
    let (target, branch) =
        (target.map(|own| own.name.clone()).unwrap_or_default(), format!("opwatch/repair-{id}-{}", short(&commit)));
    drop(reader);

    let (remote, name) = (project.integrations.writable(&project.config).await?, branch.clone());
    let title = project
        .git(move |mirror| Ok(mirror.push(&remote, &commit, &name).and_then(|()| mirror.message(&commit))))
        .await?;
    let title = title.map_err(|error| {
        Error::Invalid(format!(
            "the repair could not be pushed; the token must be allowed to write to the repository ({error:#})"
        ))
    })?;
    let link = app.page_url(project, &format!("/regressions/{id}")).unwrap_or_default();
    let proposal = Proposal {
        branch: &branch,
        target: &target,
        title: title.lines().next().unwrap_or_default(),
        text: &format!("{}\n{link}\n", detail.markdown()),
    };
    let url = api.open_request(&proposal).await;
    let url = url.map_err(|error| {
        Error::Invalid(format!("the branch {branch} was pushed, and the forge opened no request: {}", error.text))
    })?;
    store::diagnoses::set_request(lock.db(), id, &url).await?;
    store::triage::log(lock.db(), id, actor, "proposed", &format!("the repair, as {url}")).await?;
    lock.end().await?;
    Ok(OpenedRequest { url })
}

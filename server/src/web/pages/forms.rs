//! What the pages' forms send: triage, and changes to the queue.

use axum::Form;
use axum::response::Redirect;
use opwatch_model::base::ids::EventId;
use opwatch_model::findings::regression::Triage;
use serde::Deserialize;

use crate::commands::gates::OverrideRequest;
use crate::commands::triage::{Shown, TriageRequest};
use crate::commands::{gates, jobs, ranges, triage};
use crate::ingest::uploads;
use crate::repo::ranges::RangeRequest;
use crate::web::error::Result;
use crate::web::request::InProject;

#[derive(Deserialize)]
pub struct TriageForm {
    triage: Option<Triage>,
    bug: Option<String>,
    comment: Option<String>,
    rerun: Option<String>,
    shown_triage: Option<Triage>,
    #[serde(default)]
    shown_bug: String,
    #[serde(default)]
    shown_event: EventId,
}

pub async fn triage(at: InProject, Form(form): Form<TriageForm>) -> Result<Redirect> {
    let shown = form.shown_triage.map(|triage| Shown { triage, bug: form.shown_bug, event: form.shown_event });
    let request =
        TriageRequest { triage: form.triage, bug: form.bug, comment: form.comment, rerun: form.rerun.is_some(), shown };
    let id = triage::triage(&at.app, &at.project, at.actor()?, at.number("regression")?, request).await?;
    Ok(Redirect::to(&format!("{}#triage", at.links.regression(id))))
}

pub async fn rerun(at: InProject) -> Result<Redirect> {
    at.actor()?;
    let commit = at.reader().await?.find(at.param("commit")).await?;
    jobs::rerun(&at.app, &at.project, commit).await?;
    Ok(at.back("/queue"))
}

pub async fn override_verdict(at: InProject, Form(request): Form<OverrideRequest>) -> Result<Redirect> {
    gates::override_verdict(&at.app, &at.project, at.actor()?, at.number("gate")?, &request).await?;
    Ok(Redirect::to(&at.links.gate(at.param("gate"))))
}

pub async fn withdraw(at: InProject) -> Result<Redirect> {
    let run = at.number("run")?;
    uploads::withdraw(&at.app, &at.project, at.actor()?, run).await?;
    Ok(Redirect::to(&at.links.run(run)))
}

pub async fn bisect(at: InProject, Form(request): Form<RangeRequest>) -> Result<Redirect> {
    ranges::bisect(&at.app, &at.project, at.actor()?, &request).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}

pub async fn cancel(at: InProject) -> Result<Redirect> {
    jobs::cancel(&at.app, &at.project, at.actor()?, at.number("job")?).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}

pub async fn retry(at: InProject) -> Result<Redirect> {
    at.actor()?;
    jobs::retry(&at.app, &at.project, at.number("job")?).await?;
    Ok(Redirect::to(&at.links.to("/queue")))
}

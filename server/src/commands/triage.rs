//! Triage: what people say of a regression.

use opwatch_model::Commit;
use opwatch_model::base::ids::{EventId, RegressionId};
use opwatch_model::base::text::printable;
use opwatch_model::config::is_web;
use opwatch_model::findings::regression::Triage;
use serde::Deserialize;

use super::jobs::queue_reruns;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::store::regressions::Regression;
use crate::store::{self, Db, Lock, triage};

const COMMENT_BYTES: usize = 10_000;

const COMMENTED: &str = "commented";
const ASKED_RERUN: &str = "asked for a rerun";

/// Any of the things that can be done to a regression. Those left out stay as they are.
#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TriageRequest {
    pub triage: Option<Triage>,
    /// A URL or `#123`. Empty removes the link.
    pub bug: Option<String>,
    pub comment: Option<String>,
    /// Builds and runs both ends of its range again.
    #[serde(default)]
    pub rerun: bool,
    /// What the page showed, where the request comes from its form.
    #[serde(skip)]
    pub shown: Option<Shown>,
}

/// A regression as a form showed it.
#[derive(Debug)]
pub struct Shown {
    pub triage: Triage,
    pub bug: String,
    /// The id of its newest event.
    pub event: EventId,
}

impl TriageRequest {
    /// Leaves in a form's request only what its sender changed, and has not sent before. Returns
    /// what it may not change.
    async fn narrow(&mut self, db: &mut Db, actor: &str, now: &Regression) -> Result<Vec<String>> {
        let Some(shown) = self.shown.take() else { return Ok(Vec::new()) };
        let (bug, mut conflicts) = (now.bug.as_deref().unwrap_or_default(), Vec::new());
        self.triage.take_if(|triage| [shown.triage, now.triage].contains(triage));
        self.bug.take_if(|new| [shown.bug.as_str(), bug].contains(&new.trim()));
        conflicts.extend(
            self.triage.take_if(|_| shown.triage != now.triage).map(|_| format!("its state to {}", now.triage)),
        );
        conflicts.extend(self.bug.take_if(|_| shown.bug != bug).map(|_| format!("its bug to {bug:?}")));
        for event in
            triage::events(db, now.id).await?.iter().filter(|event| event.id > shown.event && event.actor == actor)
        {
            self.comment.take_if(|comment| event.action == COMMENTED && printable(comment.trim()) == event.detail);
            self.rerun &= event.action != ASKED_RERUN;
        }
        Ok(conflicts)
    }
}

/// Returns the regression that was changed: the one asked for, or the one that it became part of.
pub async fn triage(
    app: &App,
    project: &Project,
    actor: &str,
    mut id: RegressionId,
    mut request: TriageRequest,
) -> Result<RegressionId> {
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    // Under the plan's lock, a split copies either all of this or none of it.
    store::lock(db, Lock::Plan(project.id)).await?;
    let regression = loop {
        let found = store::regressions::list(db, project.id, Some(id))
            .await?
            .pop()
            .ok_or_else(|| Error::not_found(format!("There is no regression #{id}.")))?;
        match found.merged_into {
            Some(survivor) => id = survivor,
            None => break found,
        }
    };
    let conflicts = request.narrow(db, actor, &regression).await?.join(" and ");
    if let Some(state) = request.triage.filter(|state| *state != regression.triage) {
        triage::set(db, id, state).await?;
        store::gates::review_open(db, project.id).await?;
        triage::log(db, id, actor, "marked", state.name()).await?;
    }
    if let Some(bug) =
        request.bug.as_deref().map(str::trim).filter(|bug| *bug != regression.bug.as_deref().unwrap_or_default())
    {
        let is_number = bug.strip_prefix('#').is_some_and(|number| number.parse::<u64>().is_ok());
        let is_url = is_web(bug) && bug.len() <= 500 && !bug.contains(|c: char| c.is_whitespace() || c.is_control());
        ensure!(
            bug.is_empty() || is_number || is_url,
            Error::invalid("bug", "a bug is an http(s) URL of at most 500 bytes, or a number such as #123")
        );
        triage::link_bug(db, id, Some(bug).filter(|bug| !bug.is_empty())).await?;
        triage::log(db, id, actor, if bug.is_empty() { "unlinked the bug" } else { "linked" }, bug).await?;
    }
    if let Some(comment) = request.comment.as_deref().map(str::trim).filter(|comment| !comment.is_empty()) {
        ensure!(
            comment.len() <= COMMENT_BYTES,
            Error::invalid("comment", format!("a comment is at most {COMMENT_BYTES} bytes"))
        );
        triage::log(db, id, actor, COMMENTED, comment).await?;
    }
    if request.rerun {
        let ends: Vec<Commit> = store::regressions::parts(db, project.id, Some(id))
            .await?
            .iter()
            .flat_map(|part| [part.good, part.bad])
            .collect();
        queue_reruns(db, project, &ends).await?;
        triage::log(db, id, actor, ASKED_RERUN, "").await?;
    }
    project.commit(transaction).await?;
    let advice = "That stands, and the rest of your form is saved. Open the regression again to change it.";
    ensure!(
        conflicts.is_empty(),
        Error::Conflict(format!("Since you opened the page, somebody changed {conflicts}. {advice}"))
    );
    Ok(id)
}

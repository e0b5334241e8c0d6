//! GitLab's pipelines. A status holds up a merge request only as a job of its head pipeline, which
//! may belong to a fork, and may run on a merge of the head and not on the head itself.

use opwatch_model::findings::message::{Status, StatusState};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::event::Rerun;
use super::link::Link;
use super::{escaped, gitlab};
use crate::integrations::error::{SendError, SendFailure};

/// How many of a request's newest pipelines are searched for a status that was left unfinished.
const RECENT: usize = 10;

/// How many pages of 100 new pipelines are read in catching up.
const PAGES: usize = 10;

#[derive(Deserialize)]
struct Pipeline {
    /// `None` for one that the status is to start.
    id: Option<i64>,
    project_id: i64,
    sha: String,
    #[serde(rename = "ref")]
    reference: String,
}

#[derive(Deserialize)]
struct MergeRequest {
    state: String,
    sha: Option<String>,
    source_branch: String,
    source_project_id: Option<i64>,
    target_project_id: i64,
    head_pipeline: Option<Pipeline>,
}

fn read<T: serde::de::DeserializeOwned>(reply: Value) -> Result<T, SendError> {
    let unclear = |error| SendError::new(SendFailure::Unclear, format!("GitLab's reply is malformed: {error}"));
    serde_json::from_value(reply).map_err(unclear)
}

impl Pipeline {
    /// The number of the merge request on whose own ref it runs.
    fn request(&self) -> Option<i64> {
        self.reference.strip_prefix("refs/merge-requests/")?.split('/').next()?.parse().ok()
    }

    fn path(&self, rest: &str) -> String {
        format!("/projects/{}{rest}", self.project_id)
    }

    /// Whether it runs on this commit, or on the result of merging it.
    async fn tests(&self, link: &Link, commit: &str) -> Result<bool, SendError> {
        if self.sha == commit || self.request().is_none() || !self.reference.ends_with("/merge") {
            return Ok(self.sha == commit);
        }
        let merge = link.call(Method::GET, &self.path(&format!("/repository/commits/{}", self.sha)), None).await?;
        Ok(merge["parent_ids"][1] == commit)
    }

    /// Its job of this name.
    async fn job(&self, link: &Link, name: &str) -> Result<Option<Value>, SendError> {
        let Some(id) = self.id else { return Ok(None) };
        let rest = format!("/repository/commits/{}/statuses?name={}&pipeline_id={id}", self.sha, escaped(name));
        let jobs: Vec<Value> = read(link.call(Method::GET, &self.path(&format!("{rest}&per_page=100")), None).await?)?;
        Ok(jobs.into_iter().filter(|job| job["pipeline_id"] == id).max_by_key(|job| job["id"].as_i64()))
    }

    /// A job goes from `pending` to `running` to an end, and never back or to the state that it has.
    /// After an end, GitLab takes any state for a new job, which replaces the old one.
    async fn set(&self, link: &Link, status: &Status, job: Option<Value>) -> Result<(), SendError> {
        let mut body = gitlab::job(status);
        let needless = job.is_some_and(|job| match job["status"].as_str() {
            Some("running") => status.state == StatusState::Pending,
            Some("pending") => body["state"] == "pending",
            _ => job["status"] == body["state"] && job["description"] == body["description"],
        });
        if needless {
            return Ok(());
        }
        body["ref"] = json!(self.reference);
        if let Some(id) = self.id {
            body["pipeline_id"] = json!(id);
        }
        match link.call(Method::POST, &self.path(&format!("/statuses/{}", self.sha)), Some(&body)).await {
            Err(fault) if status.state == StatusState::Pending && fault.text.contains("Cannot transition") => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// Ends the status in a pipeline that is no longer the head's, which would otherwise run for ever.
    async fn finish(&self, link: &Link, status: &Status) -> Result<(), SendError> {
        let unfinished = |job: &Value| job["status"] == "pending" || job["status"] == "running";
        match self.job(link, &status.context).await?.filter(unfinished) {
            Some(job) if self.tests(link, &status.commit).await? => self.set(link, status, Some(job)).await,
            _ => Ok(()),
        }
    }
}

fn is_denied(fault: &SendError) -> bool {
    fault.is(&[StatusCode::FORBIDDEN, StatusCode::NOT_FOUND])
}

async fn post_to_request(link: &Link, status: &Status, number: i64) -> Result<(), SendError> {
    let request: MergeRequest = read(link.get(&format!("/merge_requests/{number}")).await?)?;
    let (is_open, is_head) = (request.state == "opened", request.sha.as_ref() == Some(&status.commit));
    let head = match request.head_pipeline {
        Some(pipeline) if pipeline.tests(link, &status.commit).await? => Some(pipeline),
        // GitLab takes a pipeline on the source branch for the head pipeline, while there is no other.
        _ if is_open && is_head => request.source_project_id.map(|project_id| Pipeline {
            id: None,
            project_id,
            sha: status.commit.clone(),
            reference: request.source_branch,
        }),
        _ if is_open && status.state == StatusState::Pending => {
            return Err(SendError::new(SendFailure::Unclear, format!("GitLab shows another head for !{number}")));
        }
        _ => None,
    };
    if let Some(head) = &head {
        match async { head.set(link, status, head.job(link, &status.context).await?).await }.await {
            Err(fault) if is_denied(&fault) && head.project_id != request.target_project_id => {
                let text = format!(
                    "The status does not hold up !{number}, whose pipeline belongs to a fork where the token may not \
                     write. Run a pipeline for it in this project, and the status will join that."
                );
                return Err(SendError::new(SendFailure::Refused, text));
            }
            sent => sent?,
        }
    }
    if status.state != StatusState::Pending {
        for pipeline in link.list(&format!("/merge_requests/{number}/pipelines?per_page={RECENT}")).await? {
            let pipeline: Pipeline = read(pipeline)?;
            if head.as_ref().is_none_or(|head| head.id != pipeline.id) {
                pipeline
                    .finish(link, status)
                    .await
                    .or_else(|fault| if is_denied(&fault) { Ok(()) } else { Err(fault) })?;
            }
        }
    }
    Ok(())
}

/// Puts a status in the head pipeline of each of its requests. Doing so again changes nothing.
pub(super) async fn post(link: &Link, status: &Status) -> Result<(), SendError> {
    let mut outcome = Ok(());
    for &number in &status.requests {
        match post_to_request(link, status, number).await {
            Err(fault) if fault.cause == SendFailure::Refused => outcome = Err(fault),
            sent => sent?,
        }
    }
    outcome
}

/// The pipelines with a later id than this, newest first.
pub(super) async fn after(link: &Link, last: Option<i64>) -> Result<Vec<(i64, Rerun)>, SendError> {
    let mut found = Vec::new();
    for page in 1..=if last.is_some() { PAGES } else { 1 } {
        let listed = link.list(&format!("/pipelines?order_by=id&sort=desc&per_page=100&page={page}")).await?;
        let before = found.len();
        for pipeline in read::<Vec<Pipeline>>(listed.into())?.into_iter().filter(|pipeline| pipeline.id > last) {
            found.extend(pipeline.id.map(|id| (id, Rerun { request: pipeline.request(), commit: pipeline.sha })));
        }
        if found.len() - before < 100 {
            break;
        }
    }
    Ok(found)
}

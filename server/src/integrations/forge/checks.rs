//! GitHub's check runs, which an app makes in place of commit statuses.

use opwatch_model::base::text::fenced;
use opwatch_model::findings::message::{Annotation, Status, StatusState};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Earlier, fitted};
use super::escaped;
use super::link::Link;
use crate::integrations::error::SendError;

fn annotation(Annotation { path, line, message }: &Annotation) -> Value {
    json!({
        "path": path,
        "start_line": line,
        "end_line": line,
        "annotation_level": "failure",
        "title": "Guilty lines",
        "message": message,
    })
}

fn check_run(status: &Status, marker: &str) -> Value {
    let summary = status.summary.as_deref().map_or_else(|| fenced(&status.brief(), None), |text| fitted(text).into());
    let mut run = json!({
        "name": status.context,
        "external_id": marker,
        "output": { "title": status.brief(), "summary": summary },
    });
    let (field, value) = match status.state {
        StatusState::Pending if status.held => ("status", "queued"),
        StatusState::Pending => ("status", "in_progress"),
        StatusState::Success => ("conclusion", "success"),
        // `neutral` would let a request with no verdict be merged.
        StatusState::Failure | StatusState::Error => ("conclusion", "failure"),
        StatusState::Cancelled => ("conclusion", "cancelled"),
    };
    run[field] = json!(value);
    if status.state != StatusState::Pending {
        run["status"] = json!("completed");
    }
    if let Some(url) = &status.url {
        run["details_url"] = json!(url);
    }
    if !status.annotations.is_empty() {
        run["output"]["annotations"] = status.annotations.iter().map(annotation).collect();
    }
    run
}

/// A run that has completed can't begin again, nor lose an annotation. So only an unfinished one is
/// changed, and otherwise a new one of the same name takes the old one's place.
pub(super) async fn post(link: &Link, status: &Status, earlier: &Earlier<'_>) -> Result<(), SendError> {
    let mut run = check_run(status, earlier.marker);
    if earlier.begun {
        let query = format!("check_name={}&filter=all&per_page=100", escaped(&status.context));
        let listed = link.get(&format!("/commits/{}/check-runs?{query}", status.commit)).await?;
        let mut runs = listed["check_runs"].as_array().into_iter().flatten();
        if let Some(open) = runs.find(|run| run["external_id"] == earlier.marker && run["status"] != "completed") {
            let path = format!("/check-runs/{}", open["id"]);
            return link.in_repository(Method::PATCH, &path, Some(&run)).await.map(drop);
        }
    }
    run["head_sha"] = json!(status.commit);
    link.post("/check-runs", &run).await.map(drop)
}

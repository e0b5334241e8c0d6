//! GitLab's API, as far as opwatch uses it. The project's id is 1, and that of its fork is 2.

use serde_json::{Value, json};

use super::TOKEN;
use super::fakes::{Asked, Grant, NO_COMMIT, Records, Reply, refusal};
use crate::harness::text;

pub struct Pipeline {
    pub project: u32,
    pub sha: String,
    pub reference: String,
    /// The head whose merge it runs on.
    pub merges: Option<String>,
    /// The body that was posted last for each job, oldest job first.
    pub jobs: Vec<Value>,
}

impl Records {
    /// Returns its id.
    pub fn start_pipeline(&mut self, project: u32, sha: &str, reference: &str, merges: Option<&str>) -> usize {
        let (sha, reference, merges) = (sha.into(), reference.into(), merges.map(str::to_owned));
        self.pipelines.push(Pipeline { project, sha, reference, merges, jobs: Vec::new() });
        self.pipelines.len()
    }

    /// Newest first.
    fn pipelines_where(&self, keep: impl Fn(&Pipeline) -> bool) -> Vec<Value> {
        let kept = self.pipelines.iter().enumerate().rev().filter(|(_, own)| keep(own));
        kept.map(|(at, own)| json!({ "id": at + 1, "project_id": own.project, "sha": own.sha, "ref": own.reference }))
            .collect()
    }

    /// The first is the head pipeline: the request's own come before those of its branch.
    fn pipelines_of(&self, request: &Value) -> Vec<Value> {
        let prefix = format!("refs/merge-requests/{}/", request["iid"]);
        let of_branch =
            |own: &Pipeline| request["source_project_id"] == own.project && request["source_branch"] == own.reference;
        [self.pipelines_where(|own| own.reference.starts_with(&prefix)), self.pipelines_where(of_branch)].concat()
    }

    fn set_job(&mut self, sha: &str, body: &Value) -> Reply {
        let Some(reference) = body["ref"].as_str() else { return refusal(404, "404 References for commit Not Found") };
        let fitting = self.pipelines_where(|own| own.project == 1 && own.sha == sha && own.reference == reference);
        let found = fitting.iter().find(|own| body["pipeline_id"].is_null() || own["id"] == body["pipeline_id"]);
        let id = match found {
            Some(pipeline) => pipeline["id"].as_u64().unwrap() as usize,
            None if body["pipeline_id"].is_null() => self.start_pipeline(1, sha, reference, None),
            None => return refusal(404, "404 Pipeline for pipeline_id, sha and ref Not Found"),
        };
        let jobs = &mut self.pipelines[id - 1].jobs;
        let open = jobs
            .iter_mut()
            .find(|job| job["name"] == body["name"] && matches!(text(&job["state"]), "pending" | "running"));
        match (open, text(&body["state"])) {
            (Some(job), state) if state == "pending" || job["state"] == state => {
                return refusal(400, "Cannot transition status");
            }
            (Some(job), "running" | "success" | "failed" | "canceled") => *job = body.clone(),
            (None, "pending" | "running" | "success" | "failed" | "canceled") => jobs.push(body.clone()),
            _ => return refusal(400, "state does not have a valid value"),
        }
        self.statuses.push((sha.to_owned(), body.clone()));
        (201, json!({}))
    }

    pub(super) fn gitlab(&mut self, asked: &Asked, project: u32, path: &[&str]) -> Reply {
        if asked.header("private-token") != TOKEN || self.grant == Grant::Expired {
            return refusal(401, "401 Unauthorized");
        }
        if asked.method != "GET" && (project != 1 || self.grant == Grant::Read) {
            return refusal(403, "403 Forbidden");
        }
        let body = &asked.body;
        match (asked.method, path) {
            ("GET", []) => (200, json!({ "id": 1, "path_with_namespace": self.name() })),
            ("POST", ["statuses", NO_COMMIT]) => refusal(404, "404 Commit Not Found"),
            ("POST", ["statuses", sha]) => self.set_job(sha, body),
            ("GET", ["repository", "commits", sha]) => {
                let merged = self.pipelines.iter().find(|own| own.sha == *sha).and_then(|own| own.merges.as_ref());
                (200, json!({ "id": sha, "parent_ids": ["2".repeat(40), merged] }))
            }
            ("GET", ["repository", "commits", sha, "statuses"]) => {
                let own = self.pipelines.iter().zip(1..).filter(|(own, _)| own.project == project && own.sha == *sha);
                let jobs = own.flat_map(|(own, pipeline)| own.jobs.iter().map(move |job| (job, pipeline))).zip(1..);
                let named = jobs.filter(|((job, _), _)| job["name"] == asked.parameter("name"));
                let brief = |((job, pipeline), id): ((&Value, u32), u32)| json!({ "id": id, "pipeline_id": pipeline, "status": job["state"], "description": job["description"] });
                (200, named.map(brief).collect())
            }
            ("GET", ["pipelines"]) => (200, self.pipelines_where(|own| own.project == 1).into()),
            ("GET", ["merge_requests"]) => self.list_requests(asked),
            ("GET", ["merge_requests", number, rest @ ..]) if rest != ["notes"] => match self.request("iid", number) {
                (200, request) if rest == ["pipelines"] => (200, self.pipelines_of(&request).into()),
                (200, mut request) => {
                    request["head_pipeline"] = json!(self.pipelines_of(&request).first());
                    (200, request)
                }
                refused => refused,
            },
            ("POST", ["merge_requests"]) => {
                if self.requests.iter().any(|open| open["source_branch"] == body["source_branch"]) {
                    return refusal(409, "Another open merge request already exists for this source branch");
                }
                let mut request = super::listed_merge(self.requests.len() + 1, &"1".repeat(40), 1, "2026-01-01");
                for field in ["source_branch", "target_branch", "title", "description"] {
                    let Some(value) = body.get(field) else { return refusal(400, "a field is missing") };
                    request[field] = value.clone();
                }
                self.requests.push(request.clone());
                (201, request)
            }
            ("PUT", ["merge_requests", _, "notes", id]) => self.edit_comment(id, &body["body"]),
            (_, ["merge_requests", _, "notes"]) => self.thread(asked, path, "body"),
            (_, ["repository", "commits", _, "comments"]) => self.thread(asked, path, "note"),
            _ => refusal(404, "404 Not Found"),
        }
    }
}

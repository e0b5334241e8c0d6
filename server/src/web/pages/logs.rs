//! A suite's logs at a commit, which grow while it runs.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};

use super::show;
use crate::queries::logs::{self, Logs};
use crate::store::jobs::Queued;
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "logs.html")]
struct LogsPage<'a> {
    links: &'a Links,
    job: &'a Queued,
    build_log: &'a str,
    tool_log: &'a str,
}

pub async fn page(at: InProject) -> Result<Response> {
    let mut reader = at.reader().await?;
    let commit = reader.find(at.param("commit")).await?;
    match logs::find(&mut reader, commit, at.param("suite")).await? {
        Logs::Growing(job, [build, tool]) => {
            show(LogsPage { links: &at.links, job: &job, build_log: &build, tool_log: &tool })
        }
        Logs::Ended(run) => Ok(Redirect::temporary(&at.links.run(run)).into_response()),
    }
}

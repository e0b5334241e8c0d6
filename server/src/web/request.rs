//! What handlers take from a request.

use std::sync::Arc;

use axum::extract::{FromRequestParts, OriginalUri, Query, RawPathParams};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Redirect;
use opwatch_model::protocol::Scope;
use serde::Deserialize;

use super::auth::Caller;
use super::error::{Error, Result};
use super::links::Links;
use crate::context::app::App;
use crate::context::paging::Cursor;
use crate::context::project::Project;
use crate::queries::{Filter, Reader, Window};
use crate::store;

/// The most items in one page of the API, or in one export.
pub const MOST_ITEMS: usize = 50_000;

/// The longest query string.
const QUERY_BYTES: usize = 8192;

/// The keys of a query that are no filter.
const OTHER_KEYS: [&str; 6] = ["cursor", "limit", "format", "next", "token", "shard"];

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Csv,
    Json,
}

#[derive(Deserialize)]
struct Paging {
    cursor: Option<Cursor>,
    limit: Option<usize>,
    format: Option<Export>,
}

/// A request to read, in no particular project.
pub struct Visit {
    pub app: Arc<App>,
    pub caller: Caller,
    pub filter: Filter,
    pub links: Links,
    paging: Paging,
    params: Vec<(String, String)>,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let bad = |detail: String| Error::new(StatusCode::BAD_REQUEST, detail);
        if parts.uri.query().is_some_and(|query| query.len() > QUERY_BYTES) {
            return Err(Error::new(StatusCode::URI_TOO_LONG, format!("A query is at most {QUERY_BYTES} bytes.")));
        }
        let caller = Caller::from_request_parts(parts, app).await?;
        let Query(filter) = Query::try_from_uri(&parts.uri).map_err(|error| bad(error.body_text()))?;
        let Query(paging) = Query::try_from_uri(&parts.uri).map_err(|error| bad(error.body_text()))?;
        let params = RawPathParams::from_request_parts(parts, app).await.map_err(|error| bad(error.body_text()))?;
        let params = params.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut links =
            Links::new(app, parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0));
        links.enter(&caller, None);
        links.refusal = parts.extensions.get().cloned();
        links.host = parts.headers.get("host").and_then(|host| host.to_str().ok()).unwrap_or_default().to_owned();
        let visit = Self { app: app.clone(), caller, filter, links, paging, params };
        visit.allow_only(&[&Filter::KEYS[..], &OTHER_KEYS].concat())?;
        Ok(visit)
    }
}

impl Visit {
    /// Refuses any other key in the query, since a misspelt filter would look like an answer. What
    /// other sites add to a link is let through.
    pub fn allow_only(&self, keys: &[&str]) -> Result<()> {
        let mut given = form_urlencoded::parse(self.links.query.as_bytes()).map(|(key, _)| key);
        match given.find(|key| !keys.contains(&&**key) && !key.starts_with("utm_") && !key.ends_with("clid")) {
            Some(key) => Err(Error::new(StatusCode::BAD_REQUEST, format!("This address takes no query key {key:?}."))),
            None => Ok(()),
        }
    }

    fn is_page(&self) -> bool {
        self.links.path.starts_with("/projects/")
    }

    /// Takes the branch from `at` or else from the path. A form is still taken when its page's branch has gone.
    async fn choose_branch(
        &mut self,
        project: &Project,
        in_path: String,
        must_exist: bool,
    ) -> crate::error::Result<()> {
        let db = &mut *self.app.db().await?;
        self.links.busy = store::projects::is_busy(db, project.id).await?;
        let refs = store::projects::refs(db, project.id).await?;
        let branches: Vec<String> = refs.into_iter().filter(|own| !own.is_tag).map(|own| own.name).collect();
        if must_exist && !in_path.is_empty() && !branches.contains(&in_path) {
            return Err(crate::error::Error::not_found(format!(
                "{} has no watched branch {in_path:?}.",
                project.name()
            )));
        }
        self.links.branch =
            [&self.filter.at, &in_path].into_iter().find(|name| branches.contains(name)).cloned().unwrap_or_default();
        self.links.branches = branches;
        if self.filter.at.is_empty() {
            self.filter.at.clone_from(&self.links.branch);
        }
        Ok(())
    }

    pub fn export(&self) -> Option<Export> {
        self.paging.format
    }

    /// The part of a list that is asked for. An export takes as much as it can.
    pub fn window(&self, usual: usize) -> Window {
        let size = self.paging.limit.unwrap_or(if self.export().is_some() { MOST_ITEMS } else { usual });
        Window { start: self.paging.cursor.unwrap_or(Cursor::START), size: size.clamp(1, MOST_ITEMS) }
    }

    /// A part of the path, by its name in the route.
    pub fn param(&self, name: &str) -> &str {
        self.params.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value.trim())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<T> {
        self.param(name)
            .parse()
            .map_err(|_| crate::error::Error::not_found(format!("There is no {name} {:?}.", self.param(name))).into())
    }

    pub fn readable(&self) -> impl Iterator<Item = &Arc<Project>> {
        self.app.projects.iter().filter(|project| self.caller.may_read(project))
    }
}

/// A request within a project that the caller may read.
pub struct InProject {
    visit: Visit,
    pub project: Arc<Project>,
}

impl std::ops::Deref for InProject {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.visit
    }
}

impl FromRequestParts<Arc<App>> for InProject {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let mut visit = Visit::from_request_parts(parts, app).await?;
        // A private project looks like none at all.
        let named = visit.param("project").to_owned();
        let (name, branch) = named.split_once('@').filter(|_| visit.is_page()).unwrap_or((&named, ""));
        let project = app.project(name).filter(|project| visit.caller.may_read(project)).cloned();
        let project = project.ok_or_else(|| {
            crate::error::Error::not_found(format!(
                "There is no project {name:?}, or it is private and needs a sign-in."
            ))
        })?;
        visit.links.enter(&visit.caller, Some(&project));
        if visit.is_page() {
            visit.choose_branch(&project, branch.replace('~', "/"), parts.method.is_safe()).await?;
        }
        Ok(Self { visit, project })
    }
}

impl InProject {
    pub async fn reader(&self) -> Result<Reader<'_>> {
        let mut reader = Reader::open(&self.app, &self.project).await?;
        reader.site = Some(self.links.absolute(&self.links.base));
        Ok(reader)
    }

    /// Goes back to the page on which a form stood, or else to another of the project's.
    pub fn back(&self, rest: &str) -> Redirect {
        Redirect::to(&self.links.came_from().unwrap_or_else(|| self.links.to(rest)))
    }

    /// The caller's name, if they may change things.
    pub fn actor(&self) -> Result<&str> {
        self.caller.require(Scope::Triage, &self.project)
    }
}

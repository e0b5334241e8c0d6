//! Calling a forge's API.

use anyhow::{Context, Result};
use opwatch_model::config;
use opwatch_model::findings::message::{Place, Status};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{Dialect, Proposal, Thread};
use crate::integrations::error::{SendError, SendFailure};
use crate::integrations::{access, error};

/// GitHub takes 65,536 characters, and the others more.
const COMMENT_BYTES: usize = 60_000;

/// How many pages of 100 comments are searched for ours.
const PAGES: usize = 50;

pub struct Api {
    dialect: &'static dyn Dialect,
    client: Client,
    url: String,
    repository: String,
    token: SecretString,
}

/// What earlier attempts have left known of a comment.
pub struct KnownComment<'a> {
    /// It is written into the comment, which is found by it when the reply that gave its id was lost.
    pub marker: &'a str,
    /// Some attempt may have got through.
    pub begun: bool,
    pub id: Option<i64>,
}

/// The whole lines that fit in a comment.
fn fitted(text: &str) -> &str {
    if text.len() <= COMMENT_BYTES {
        return text;
    }
    text[..text.floor_char_boundary(COMMENT_BYTES)].rsplit_once('\n').map_or("", |(lines, _)| lines)
}

impl Api {
    pub fn new(project: &config::Project) -> Result<Option<Self>> {
        let Some((variable, kind)) = project.forge.token_env.as_ref().zip(project.forge_kind()) else {
            return Ok(None);
        };
        let (dialect, token) = (super::dialect(kind), access::secret(variable, "the forge's API token")?);
        let mut headers = HeaderMap::new();
        for (name, value) in dialect.headers(token.expose_secret()) {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let url = project.forge.api_url.clone().or_else(|| Some(dialect.api_url(&project.forge_site()?)));
        let (url, repository) = url.zip(project.forge_repository()).context("the forge's address is unknown")?;
        reqwest::Url::parse(&url).context("`api_url` is no URL")?;
        let (url, repository) = (url.trim_end_matches('/').to_owned(), repository.to_owned());
        Ok(Some(Self { dialect, client: error::client(headers)?, url, repository, token }))
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, SendError> {
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        if let Some(body) = body {
            request = request.json(body);
        }
        let reply = error::exchange(request, self.token.expose_secret()).await?;
        Ok(serde_json::from_str(&reply).unwrap_or_default())
    }

    pub async fn status(&self, status: &Status) -> Result<(), SendError> {
        let (path, body) = self.dialect.status(&self.repository, status);
        match self.call(Method::POST, &path, Some(&body)).await {
            Err(fault) if fault.status == Some(StatusCode::BAD_REQUEST) && self.dialect.is_repeat(&fault.text) => {
                Ok(())
            }
            sent => sent.map(drop),
        }
    }

    /// Returns the new request's address.
    pub async fn open_request(&self, proposal: &Proposal<'_>) -> Result<String, SendError> {
        let (path, body, field) =
            self.dialect.request(&self.repository, &Proposal { text: fitted(proposal.text), ..*proposal });
        let reply = self.call(Method::POST, &path, Some(&body)).await?;
        let url = reply[field].as_str().filter(|url| url.starts_with("http"));
        url.map(str::to_owned).ok_or_else(|| SendError::new(SendFailure::Unclear, "the forge answered with no address"))
    }

    pub fn thread(&self, place: Place) -> Option<Thread> {
        self.dialect.thread(&self.repository, place)
    }

    /// The comment that starts with the marker. A reply that quotes it starts otherwise.
    async fn find(&self, thread: &Thread, marker: &str) -> Result<Option<Value>, SendError> {
        let mut previous = Vec::new();
        for page in 1..=PAGES {
            let listed = self.call(Method::GET, &format!("{}?per_page=100&page={page}", thread.path), None).await?;
            let Value::Array(comments) = listed else {
                return Err(SendError::new(SendFailure::Unclear, "the forge answered with no list of comments"));
            };
            let ours = |comment: &&Value| comment[thread.field].as_str().is_some_and(|text| text.starts_with(marker));
            if let Some(comment) = comments.iter().find(ours) {
                return Ok(Some(comment.clone()));
            }
            // Gitea gives every comment on every page.
            if comments.is_empty() || comments == previous {
                break;
            }
            previous = comments;
        }
        Ok(None)
    }

    /// Makes one comment say this, and returns its id.
    pub async fn comment(
        &self,
        thread: &Thread,
        known: KnownComment<'_>,
        text: &str,
    ) -> Result<Option<i64>, SendError> {
        let marker = format!("<!-- opwatch {} -->", known.marker);
        let body = json!({ thread.field: format!("{marker}\n\n{}", fitted(text)) });
        let mut id = known.id;
        if id.is_none()
            && known.begun
            && let Some(found) = self.find(thread, &marker).await?
        {
            id = found["id"].as_i64();
            if thread.edit.is_none() {
                return Ok(id);
            }
        }
        if let Some((id, (method, path))) = id.zip(thread.edit.clone()) {
            match self.call(method.clone(), &format!("{path}/{id}"), Some(&body)).await {
                Err(fault) if fault.status == Some(StatusCode::NOT_FOUND) => {}
                edited => return edited.map(|_| Some(id)),
            }
            // Someone deleted it, and an attempt whose reply was lost may have added another since.
            if let Some(id) = self.find(thread, &marker).await?.and_then(|found| found["id"].as_i64()) {
                return self.call(method, &format!("{path}/{id}"), Some(&body)).await.map(|_| Some(id));
            }
        }
        Ok(self.call(Method::POST, &thread.path, Some(&body)).await?["id"].as_i64())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_comment_is_cut_between_lines() {
        let text = "`é @someone`\n".repeat(9000);
        let cut = super::fitted(&text);
        assert!((59_900..=60_000).contains(&cut.len()) && cut.ends_with("@someone`"));
    }
}

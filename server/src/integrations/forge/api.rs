//! What opwatch asks of a forge's API.

use anyhow::Result;
use chrono::{DateTime, Utc};
use opwatch_model::base::text::clip;
use opwatch_model::config::{self, Forge};
use opwatch_model::findings::message::{Place, Status};
use opwatch_model::findings::request::{Notice, Phase};
use reqwest::StatusCode;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::event::{Event, Rerun};
use super::link::{Account, Link};
use super::rights::Rights;
use super::{Proposal, Thread, checks, github, pipelines, rights};
use crate::integrations::error::{SendError, SendFailure};

/// GitHub takes 65,536 characters, and the others more.
const COMMENT_BYTES: usize = 60_000;

/// GitLab takes 255 characters, and the others no fewer.
const TITLE_BYTES: usize = 250;

/// How many pages of a list are read: of 100 comments, or of 50 requests.
const PAGES: usize = 50;

pub struct Api {
    kind: Forge,
    link: Link,
}

/// What earlier attempts at a delivery have left known.
pub struct Earlier<'a> {
    /// It is written into a comment or a check run, which is found by it when the reply that gave its id was lost.
    pub marker: &'a str,
    /// Some attempt may have got through.
    pub begun: bool,
    pub id: Option<i64>,
}

/// The requests that have changed since some time.
pub struct Changed {
    pub notices: Vec<Notice>,
    /// The time of the last change, by the forge's clock.
    pub newest: Option<DateTime<Utc>>,
    /// The list reaches back to that time.
    pub is_whole: bool,
}

/// The whole lines that fit in a comment.
pub(super) fn fitted(text: &str) -> &str {
    if text.len() <= COMMENT_BYTES {
        return text;
    }
    text[..text.floor_char_boundary(COMMENT_BYTES)].rsplit_once('\n').map_or("", |(lines, _)| lines)
}

/// One request that can't be read must not hide the rest.
fn readable(event: Result<Event>) -> Option<Notice> {
    event.inspect_err(|error| tracing::warn!("the forge listed a malformed request: {error:#}")).ok()?.into_notice()
}

impl Api {
    pub fn new(project: &config::Project) -> Result<Option<Self>> {
        Ok(project.forge_kind().zip(Link::new(project)?).map(|(kind, link)| Self { kind, link }))
    }

    /// A token that git may show to the forge.
    pub async fn token(&self) -> Result<SecretString, SendError> {
        let explain = |fault: SendError| match rights::remedy(&self.link, &fault) {
            Some(text) => SendError { text, ..fault },
            None => fault,
        };
        self.link.token().await.map_err(explain)
    }

    pub async fn rights(&self) -> Result<Rights, SendError> {
        rights::check(&self.link).await
    }

    pub async fn status(&self, status: &Status, earlier: &Earlier<'_>) -> Result<(), SendError> {
        match self.link.account {
            Account::App(_) => checks::post(&self.link, status, earlier).await,
            _ if self.kind == Forge::Gitlab && !status.requests.is_empty() => pipelines::post(&self.link, status).await,
            _ => {
                let (path, body) = self.link.dialect.status(status);
                self.link.post(&path, &body).await.map(drop)
            }
        }
    }

    async fn page_of_requests(&self, page: usize) -> Result<Vec<Value>, SendError> {
        let (path, query) = self.link.dialect.requests();
        self.link.list(&format!("{path}?{query}&page={page}")).await
    }

    /// One that changes meanwhile moves to the first page. That repeats another, and hides none but
    /// itself, which is then newer than `newest`.
    pub async fn changed_requests(&self, since: DateTime<Utc>) -> Result<Changed, SendError> {
        let mut changed = Changed { notices: Vec::new(), newest: None, is_whole: false };
        for page in 1..=PAGES {
            // A forge may be set to give shorter pages than are asked for.
            let listed = self.page_of_requests(page).await?;
            changed.is_whole = listed.is_empty();
            for request in listed {
                let at = request["updated_at"].as_str().and_then(|time| time.parse::<DateTime<Utc>>().ok());
                changed.newest = changed.newest.or(at);
                if at.is_some_and(|at| at < since) {
                    changed.is_whole = true;
                } else {
                    changed.notices.extend(readable(self.link.dialect.read_request(request)));
                }
            }
            if changed.is_whole {
                break;
            }
        }
        Ok(changed)
    }

    pub async fn request(&self, number: i64) -> Result<Option<Notice>, SendError> {
        let request = self.link.get(&format!("{}/{number}", self.link.dialect.requests().0)).await?;
        Ok(readable(self.link.dialect.read_request(request)))
    }

    /// The heads that are in GitHub's merge queues.
    pub async fn queued(&self) -> Result<Vec<Notice>, SendError> {
        if self.kind != Forge::Github {
            return Ok(Vec::new());
        }
        match self.link.list(&format!("/git/matching-refs/{}", github::QUEUE.trim_end_matches('/'))).await {
            // The repository is empty, or the token reads no contents.
            Err(fault) if fault.is(&[StatusCode::CONFLICT, StatusCode::FORBIDDEN]) => Ok(Vec::new()),
            refs => Ok(refs?.iter().filter_map(|queued| readable(github::read_queued(queued))).collect()),
        }
    }

    /// GitLab's pipelines with a later id than this, each with its own.
    pub async fn pipelines_after(&self, last: Option<i64>) -> Result<Vec<(i64, Rerun)>, SendError> {
        if self.kind == Forge::Gitlab { pipelines::after(&self.link, last).await } else { Ok(Vec::new()) }
    }

    /// Returns the address of the branch's request.
    pub async fn open_request(&self, proposal: &Proposal<'_>) -> Result<String, SendError> {
        let (dialect, title) = (self.link.dialect, clip(proposal.title, TITLE_BYTES));
        let (body, field) = dialect.proposal(&Proposal { title: &title, text: fitted(proposal.text), ..*proposal });
        let reply = match self.link.post(dialect.requests().0, &body).await {
            // An attempt whose reply was lost may have opened it.
            Err(fault) if fault.is(&[StatusCode::CONFLICT, StatusCode::UNPROCESSABLE_ENTITY]) => {
                let is_it = |own: &Notice| own.source == proposal.branch && !own.fork && own.phase != Phase::Closed;
                let listed = self.page_of_requests(1).await?.into_iter();
                let found = listed.filter_map(|request| readable(dialect.read_request(request))).find(is_it);
                return found.and_then(|notice| notice.url).ok_or(fault);
            }
            reply => reply?,
        };
        let url = reply[field].as_str().filter(|url| url.starts_with("http"));
        url.map(str::to_owned).ok_or_else(|| SendError::new(SendFailure::Unclear, "the forge answered with no address"))
    }

    pub fn thread(&self, place: Place) -> Option<Thread> {
        self.link.dialect.thread(place)
    }

    /// The comment that starts with the marker. A reply that quotes it starts otherwise.
    async fn find(&self, thread: &Thread, marker: &str) -> Result<Option<Value>, SendError> {
        let mut previous = Vec::new();
        for page in 1..=PAGES {
            let comments = self.link.list(&format!("{}?per_page=100&page={page}", thread.path)).await?;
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
    pub async fn comment(&self, thread: &Thread, known: Earlier<'_>, text: &str) -> Result<Option<i64>, SendError> {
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
            match self.link.in_repository(method.clone(), &format!("{path}/{id}"), Some(&body)).await {
                Err(fault) if fault.status == Some(StatusCode::NOT_FOUND) => {}
                edited => return edited.map(|_| Some(id)),
            }
            // Someone deleted it, and an attempt whose reply was lost may have added another since.
            if let Some(id) = self.find(thread, &marker).await?.and_then(|found| found["id"].as_i64()) {
                return self.link.in_repository(method, &format!("{path}/{id}"), Some(&body)).await.map(|_| Some(id));
            }
        }
        Ok(self.link.post(&thread.path, &body).await?["id"].as_i64())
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

//! Forges: what comes in by webhook, and what goes back out.

pub mod api;
pub mod event;
mod gitea;
mod github;
mod gitlab;

use anyhow::Result;
use opwatch_model::config::Forge;
use opwatch_model::findings::message::{Place, Status};

use self::event::{Event, Hook};

/// How one forge speaks.
pub trait Dialect: Sync {
    /// Whether the sender knows the secret.
    fn verify(&self, secret: &str, hook: &Hook) -> bool;

    /// What a verified webhook tells.
    fn read(&self, hook: &Hook) -> Result<Event>;

    /// The API of the forge at a web site.
    fn api_url(&self, site: &str) -> String;

    /// The headers of every API call.
    fn headers(&self, token: &str) -> Vec<(&'static str, String)>;

    /// The path and body that set a commit status.
    fn status(&self, repository: &str, status: &Status) -> (String, serde_json::Value);

    /// Whether a refusal only says that the status is so already.
    fn is_repeat(&self, _reply: &str) -> bool {
        false
    }

    /// The comments of a request or a commit, if the forge has such.
    fn thread(&self, repository: &str, place: Place) -> Option<Thread>;

    /// The path and body that open a request, and the field of the reply that holds its address.
    fn request(&self, repository: &str, proposal: &Proposal) -> (String, serde_json::Value, &'static str);
}

/// A request to merge a branch into another.
pub struct Proposal<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub title: &'a str,
    pub text: &'a str,
}

/// Where comments are listed and added, and how one is edited.
pub struct Thread {
    pub path: String,
    /// The JSON field that holds a comment's text.
    pub field: &'static str,
    /// A comment's id goes after this path.
    pub edit: Option<(reqwest::Method, String)>,
}

pub fn dialect(forge: Forge) -> &'static dyn Dialect {
    match forge {
        Forge::Github => &github::Github,
        Forge::Gitlab => &gitlab::Gitlab,
        Forge::Gitea | Forge::Forgejo => &gitea::Gitea,
    }
}

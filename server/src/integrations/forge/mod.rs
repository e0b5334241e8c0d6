//! Forges: what comes in by webhook, and what goes back out.

pub mod api;
mod app;
mod checks;
pub mod event;
mod gitea;
mod github;
mod gitlab;
mod link;
mod pipelines;
pub mod rights;

use anyhow::Result;
use opwatch_model::config::{Forge, Project};
use opwatch_model::findings::message::{Place, Status};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use reqwest::Url;
use serde_json::Value;

use self::event::{Event, Hook};
use self::rights::Probe;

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

    /// The path of a repository in the API. The paths below go after it.
    fn repository(&self, name: &str) -> String;

    /// The field of a repository that holds its whole name.
    fn name_field(&self) -> &'static str;

    /// The path and body that set a commit status.
    fn status(&self, status: &Status) -> (String, Value);

    /// The comments of a request or a commit, if the forge has such.
    fn thread(&self, place: Place) -> Option<Thread>;

    /// The path of the requests, and the query that lists all of them with the last changed first.
    fn requests(&self) -> (&'static str, &'static str);

    /// What a request is, as the API gives it.
    fn read_request(&self, request: Value) -> Result<Event>;

    /// The body that opens a request, and the field of the reply that holds its address.
    fn proposal(&self, proposal: &Proposal) -> (Value, &'static str);

    /// What to grant a token.
    fn needs(&self) -> &'static str;

    /// The calls that show whether a token has that.
    fn probes(&self) -> Vec<Probe>;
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

/// Text as one part of a URL's path or query.
fn escaped(text: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED)
}

/// Whether `repo` is the forge's own HTTP address, and not a mirror's, so that it may be shown the forge's token.
pub fn serves_repo(project: &Project) -> bool {
    let origin = |url: String| Some(Url::parse(&url).ok()?.origin());
    let usual = project.forge_kind().zip(project.forge_site()).map(|(kind, site)| dialect(kind).api_url(&site));
    Url::parse(&project.repo).is_ok_and(|repo| matches!(repo.scheme(), "http" | "https"))
        && usual.and_then(origin).is_some_and(|usual| Some(usual) == link::api_url(project).and_then(origin))
}

#[cfg(test)]
mod tests {
    use opwatch_model::config::Source;

    use super::*;

    fn project(repo: &str, forge: &str) -> Project {
        let suite = "name = 's'\nformat = 'lit'\ncorpus = { dir = 'c' }";
        let text =
            format!("[[project]]\nname = 'p'\nrepo = '{repo}'\nforge = {{ {forge} }}\n[[project.suite]]\n{suite}");
        Source { file: "o.toml".into(), text }.parse("/".as_ref(), |_, _| Ok(())).unwrap().projects.remove(0)
    }

    #[test]
    fn each_kind_of_host_has_its_api() {
        for (kind, repo, api) in [
            ("github", "https://GitHub.com/a/b", "https://api.github.com"),
            ("github", "https://www.github.com/a/b", "https://api.github.com"),
            ("github", "ssh://git@ssh.github.com:443/a/b", "https://api.github.com"),
            ("github", "https://acme.ghe.com/a/b", "https://api.acme.ghe.com"),
            ("github", "acme@acme.ghe.com:a/b.git", "https://api.acme.ghe.com"),
            ("github", "https://git.example.org:8443/a/b", "https://git.example.org:8443/api/v3"),
            ("github", "https://github.com.example.org/a/b", "https://github.com.example.org/api/v3"),
            ("gitlab", "ssh://git@altssh.gitlab.com:443/a/b", "https://gitlab.com/api/v4"),
        ] {
            assert_eq!(link::api_url(&project(repo, &format!("kind = '{kind}'"))).unwrap(), api);
        }
    }

    #[test]
    fn a_mirror_is_never_shown_the_forges_token() {
        for (repo, api, served) in [
            ("https://github.com/a/b", "https://api.github.com/", true),
            ("https://example.org/git/a/b", "https://example.org/git/api/v3", true),
            ("https://mirror.example.org/a/b", "https://api.github.com", false),
            ("http://example.org/a/b", "https://example.org/api/v3", false),
            ("git@github.com:a/b", "https://api.github.com", false),
        ] {
            assert_eq!(serves_repo(&project(repo, &format!("kind = 'github', api_url = '{api}'"))), served, "{repo}");
        }
    }
}

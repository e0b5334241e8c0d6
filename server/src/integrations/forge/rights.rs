//! Whether the forge lets opwatch do its work, and if not, what to grant.

use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::app::GithubApp;
use super::link::{Account, Link};
use crate::integrations::error::{SendError, SendFailure};

/// No repository has this commit.
pub(super) const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

/// An app's permissions: the name in the API, the name in its settings, and whether it must write.
const APP_NEEDS: [(&str, &str, bool); 3] = [
    ("checks", "Checks (write)", true),
    ("pull_requests", "Pull requests (write)", true),
    ("contents", "Contents (read)", false),
];

/// A call that changes nothing, and that the forge refuses for lack of a right before it looks any
/// further. Most kinds of token can't be asked what they may do.
pub struct Probe {
    /// What the right is for.
    pub to: &'static str,
    pub method: Method,
    pub path: String,
    pub body: Option<Value>,
    pub refusals: &'static [StatusCode],
}

pub enum Rights {
    /// With the repository's id.
    Enough(i64),
    /// What is wrong and how to put it right, with the repository's id if it can be seen.
    Lacking(String, Option<i64>),
}

/// The remedy, if a fault in finding the repository is one of rights. It holds none of the forge's words.
pub(super) fn remedy(link: &Link, fault: &SendError) -> Option<String> {
    let Link { variable, repository, .. } = link;
    if fault.location.is_some() {
        return Some(format!(
            "The forge sends calls about {repository} to an address outside its API, which opwatch does not follow. \
             Give the new address in `repo`, or in `forge.api_url` and `forge.repository`."
        ));
    }
    let (rejected, needs) = (fault.is(&[StatusCode::UNAUTHORIZED]), link.dialect.needs());
    if !rejected && !fault.is(&[StatusCode::FORBIDDEN, StatusCode::NOT_FOUND]) {
        return None;
    }
    Some(match &link.account {
        Account::Token(_) if rejected => format!(
            "The token in {variable} has expired, or the forge does not know it. Make a new one with {needs}, and \
             restart the server."
        ),
        Account::Token(_) => {
            format!("The token in {variable} can't see {repository}. Check that name, and grant the token {needs}.")
        }
        Account::App(app) if rejected => format!(
            "GitHub does not accept the key in {variable} for the app {}. Check `forge.app.id` and this machine's \
             clock, or make a new key and restart the server.",
            app.id
        ),
        Account::App(app) => format!(
            "The app {} is not installed on {repository}, or is suspended. Install it there, with the permissions {}.",
            app.id,
            APP_NEEDS.map(|(_, name, _)| name).join(", ")
        ),
    })
}

async fn app_lacks(link: &Link, app: &GithubApp) -> Result<Option<String>, SendError> {
    let granted = app.token(link).await?.permissions;
    let lacks = |&(key, _, write): &(&str, &str, bool)| granted[key] != "write" && (write || granted[key] != "read");
    let lacking: Vec<&str> = APP_NEEDS.into_iter().filter(lacks).map(|(_, name, _)| name).collect();
    Ok((!lacking.is_empty()).then(|| {
        format!(
            "The app {} lacks a permission on {}. Grant it {}, and accept that change where it is installed.",
            app.id,
            link.repository,
            lacking.join(", ")
        )
    }))
}

async fn token_lacks(link: &Link) -> Result<Option<String>, SendError> {
    let mut lacking = Vec::new();
    for Probe { to, method, path, body, refusals } in link.dialect.probes() {
        match link.in_repository(method, &path, body.as_ref()).await {
            Err(fault) if fault.is(refusals) => lacking.push(to),
            Err(fault) if matches!(fault.cause, SendFailure::Limited(_) | SendFailure::Down) => return Err(fault),
            _ => {}
        }
    }
    let Link { variable, repository, dialect, .. } = link;
    Ok((!lacking.is_empty()).then(|| {
        format!(
            "The token in {variable} may not {} in {repository}. Grant it {}.",
            lacking.join(" or "),
            dialect.needs()
        )
    }))
}

/// An error means that the forge could not be asked.
pub(super) async fn check(link: &Link) -> Result<Rights, SendError> {
    // A token keeps the installation and the permissions that it was made with.
    if let Account::App(app) = &link.account {
        app.forget_token().await;
    }
    let id = match link.locate().await {
        Ok(id) => id,
        Err(fault) => return remedy(link, &fault).map(|words| Rights::Lacking(words, None)).ok_or(fault),
    };
    let lacks = match &link.account {
        Account::App(app) => app_lacks(link, app).await?,
        Account::Token(_) => token_lacks(link).await?,
    };
    Ok(lacks.map_or(Rights::Enough(id), |words| Rights::Lacking(words, Some(id))))
}

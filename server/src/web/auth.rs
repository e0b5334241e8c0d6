//! Who is asking: a bearer token, a sign-in cookie, or a trusted proxy's header.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{Extensions, HeaderMap, StatusCode, header};
use cookie::Cookie;
use opwatch_model::base::text;
use opwatch_model::protocol::Scope;
use secrecy::ExposeSecret;

use super::error::{Error, Result};
use crate::commands::{self, sessions};
use crate::context::app::App;
use crate::context::project::Project;
use crate::integrations::access::PROXY_SECRET_HEADER;
use crate::store::sessions::{Identity, Rights};
use crate::store::tokens::{self, Grant};

pub const COOKIE: &str = "opwatch_token";

#[derive(Clone, Default)]
pub struct Caller(pub Option<Identity>);

impl Caller {
    pub fn may(&self, scope: Scope, project: &Project) -> bool {
        self.0.as_ref().is_some_and(|own| own.rights.allow(scope, project.name()))
    }

    pub fn may_read(&self, project: &Project) -> bool {
        !project.config.is_private() || self.may(Scope::Read, project)
    }

    /// The caller's name, if they have the scope.
    pub fn require(&self, scope: Scope, project: &Project) -> Result<&str> {
        match &self.0 {
            Some(own) if self.may(scope, project) => Ok(&own.name),
            Some(Identity { rights: Rights::Unknown, .. }) => Err(Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "The site that signed you in does not answer, so your rights are unknown. Try again in a moment.",
            )),
            Some(Identity { rights: Rights::Provider(_), name }) => Err(Error::new(
                StatusCode::FORBIDDEN,
                format!("This needs the scope `{scope}` for this project, which {name} does not have."),
            )),
            Some(_) => Err(Error::new(
                StatusCode::FORBIDDEN,
                format!("This needs a token with the scope `{scope}` for this project."),
            )),
            None => Err(Error::new(
                StatusCode::UNAUTHORIZED,
                format!("This needs a sign-in, or a token with the scope `{scope}`; `opwatch token create` makes one."),
            )),
        }
    }
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
    found.map(|cookie| cookie.value().to_owned())
}

/// What a request claims, before it is checked.
pub enum Credentials {
    None,
    Bearer(String),
    Cookie(String),
    Proxy(String),
}

impl Credentials {
    pub fn of(app: &App, headers: &HeaderMap, extensions: &Extensions) -> Self {
        let text =
            |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
        if let Some(token) = text("authorization").and_then(|value| {
            Some(value.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"))?.1.to_owned())
        }) {
            return Self::Bearer(token);
        }
        let (config, peer) =
            (&app.config, extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip().to_canonical()));
        let expected_peer = peer.is_some_and(|peer| {
            if config.trusted_proxies.is_empty() { peer.is_loopback() } else { config.trusted_proxies.contains(&peer) }
        });
        // A build may connect from the proxy's address. Comparing hashes leaks nothing through timing.
        let shown = app.proxy_secret.as_ref().zip(text(PROXY_SECRET_HEADER));
        let trusted = expected_peer
            && shown.is_some_and(|(secret, shown)| tokens::hash(secret.expose_secret()) == tokens::hash(&shown));
        if let Some(user) =
            config.user_header.as_deref().filter(|_| trusted).and_then(text).filter(|user| !user.is_empty())
        {
            return Self::Proxy(text::clip(&user, 200));
        }
        cookie(headers, COOKIE).map_or(Self::None, Self::Cookie)
    }

    pub async fn check(self, app: &App) -> Result<Caller> {
        Ok(Caller(match self {
            Self::None => None,
            Self::Proxy(name) => Some(Grant { name, scope: Scope::Triage, project: None }.into()),
            Self::Cookie(secret) => sessions::identify(app, &secret).await?,
            Self::Bearer(token) => {
                let unknown = || Error::new(StatusCode::UNAUTHORIZED, "The token is unknown or revoked.");
                Some(commands::tokens::find(app, &token).await?.ok_or_else(unknown)?.into())
            }
        }))
    }
}

/// Whether a browser says that another site made it send this request.
fn cross_site(app: &App, headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if let Some(site) = text("sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let host_of = |url: &str| url.split('/').nth(2).map(str::to_owned);
    let own = [text("host").map(str::to_owned), app.config.public_url.as_deref().and_then(host_of)];
    text("origin").is_some_and(|origin| host_of(origin).is_none_or(|host| !own.contains(&Some(host))))
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let credentials = Credentials::of(app, &parts.headers, &parts.extensions);
        if !parts.method.is_safe() && !matches!(credentials, Credentials::Bearer(_)) && cross_site(app, &parts.headers)
        {
            return Err(Error::new(StatusCode::FORBIDDEN, "Another site sent this request, so it was refused."));
        }
        credentials.check(app).await
    }
}

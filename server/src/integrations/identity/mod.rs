//! Signing someone in through a forge or an OpenID Connect provider, and asking it for their rights.

mod forge;
mod oidc;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AccessToken, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    HttpClientError, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope,
    StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use opwatch_model::base::text::{clip, printable};
use opwatch_model::config::{Config, ConfigError, Right, SignIn, Source};
use reqwest::{Client, RequestBuilder, StatusCode, Url, redirect};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{access, error};

/// Where the provider sends people back, under `public_url`.
pub const CALLBACK: &str = "/sign-in/callback";

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The provider no longer takes what it issued, or said something that can't be believed.
    #[error("{0}")]
    Refused(String),
    /// Asking again may succeed.
    #[error("{0}")]
    Unanswered(String),
}

/// What ties a provider's answer to the browser that asked for it. That browser keeps it meanwhile.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: CsrfToken,
    nonce: CsrfToken,
    verifier: PkceCodeVerifier,
}

/// What lets the provider be asked about one person.
#[derive(Serialize, Deserialize)]
pub struct Tokens {
    access: AccessToken,
    refresh: Option<RefreshToken>,
    /// Whom an OpenID Connect provider issued them for.
    subject: Option<String>,
}

pub struct Person {
    pub name: String,
    /// By the project's name.
    pub rights: BTreeMap<String, Right>,
}

#[derive(Clone)]
struct Endpoints {
    authorize: AuthUrl,
    token: TokenUrl,
    auth: AuthType,
}

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl oauth2::ExtraTokenFields for IdToken {}

type OauthClient = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

enum Authority {
    Forge(Box<forge::Site>),
    Oidc(Box<oidc::Issuer>),
}

pub struct Provider {
    pub config: SignIn,
    /// What people know it by.
    pub host: String,
    secret: ClientSecret,
    callback: RedirectUrl,
    http: Client,
    authority: Authority,
}

/// It follows a moved repository, but never to another host, which would be shown the token.
fn http_client() -> reqwest::Result<Client> {
    let within_the_host = redirect::Policy::custom(|next| match next.previous() {
        [first, rest @ ..] if rest.len() < 3 && first.origin() == next.url().origin() => next.follow(),
        _ => next.stop(),
    });
    let builder = Client::builder().user_agent(concat!("opwatch/", env!("CARGO_PKG_VERSION")));
    builder.redirect(within_the_host).timeout(Duration::from_secs(10)).build()
}

/// Asks in someone's name. `None` means that the thing is not there, or is not theirs to see.
async fn ask(request: RequestBuilder, token: &AccessToken) -> Result<Option<Value>, Fault> {
    let request = request.bearer_auth(token.secret()).header("accept", "application/json");
    match error::exchange(request, token.secret()).await {
        Ok(body) => serde_json::from_str(&body).map_err(|_| Fault::Unanswered("its reply is not JSON".into())),
        Err(fault) => match fault.status {
            Some(StatusCode::UNAUTHORIZED) => Err(Fault::Refused(fault.text)),
            Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)
                if !matches!(fault.cause, error::SendFailure::Limited(_)) =>
            {
                Ok(None)
            }
            _ => Err(Fault::Unanswered(fault.text)),
        },
    }
}

/// No fault holds more of a reply than its error, since the rest may be a token.
fn token_fault(error: RequestTokenError<HttpClientError<reqwest::Error>, BasicErrorResponse>) -> Fault {
    let reply = match error {
        RequestTokenError::ServerResponse(reply) => Some(reply),
        // GitHub sends its errors with the status 200.
        RequestTokenError::Parse(_, body) => serde_json::from_slice(&body).ok(),
        other => return Fault::Unanswered(format!("{:#}", anyhow::anyhow!(other))),
    };
    let Some(reply) = reply else { return Fault::Unanswered("its reply holds no token".into()) };
    let text = printable(&clip(&reply.to_string(), 300));
    match reply.error().as_ref() {
        "invalid_grant" | "unauthorized_client" | "bad_refresh_token" | "bad_verification_code" => Fault::Refused(text),
        _ => Fault::Unanswered(text),
    }
}

impl Provider {
    /// Reads the secret that the config names. It asks the provider nothing, so a server starts while that is down.
    pub fn new(config: &Config, source: &Source) -> Result<Option<Self>, ConfigError> {
        let Some((own, public_url)) = config.sign_in.as_ref().zip(config.public_url.as_ref()) else { return Ok(None) };
        let make = || {
            let secret = access::secret(&own.secret_env, "the secret that goes with `client_id`")?;
            let secret = ClientSecret::new(secret.expose_secret().to_owned());
            let url = Url::parse(&own.url).context("`url` is no URL")?;
            let callback = RedirectUrl::new(format!("{}{CALLBACK}", public_url.trim_end_matches('/')));
            let (callback, http) = (callback.context("`public_url` is no URL")?, http_client()?);
            let authority = match own.forge() {
                Some(kind) => Authority::Forge(forge::Site::new(kind, own.site(), config, http.clone())?.into()),
                None => Authority::Oidc(oidc::Issuer::new(own, config, secret.clone(), http.clone()).into()),
            };
            let host = url.host_str().unwrap_or_default().to_owned();
            anyhow::Ok(Self { config: own.clone(), host, secret, callback, http, authority })
        };
        make().map(Some).map_err(|error| source.top_error("sign_in", format!("{error:#}")))
    }

    /// Differs between any two providers, so that one is never shown the other's tokens.
    pub fn id(&self) -> String {
        format!("{} {} {}", self.config.provider, self.config.site(), self.config.client_id)
    }

    async fn client(&self) -> Result<OauthClient, Fault> {
        let Endpoints { authorize, token, auth } = match &self.authority {
            Authority::Forge(site) => site.endpoints.clone(),
            Authority::Oidc(issuer) => issuer.endpoints().await?,
        };
        Ok(oauth2::Client::new(ClientId::new(self.config.client_id.clone()))
            .set_client_secret(self.secret.clone())
            .set_redirect_uri(self.callback.clone())
            .set_auth_type(auth)
            .set_auth_uri(authorize)
            .set_token_uri(token))
    }

    /// Returns where to send a browser, and what it must bring back.
    pub async fn begin(&self) -> Result<(Url, Attempt), Fault> {
        let (client, nonce) = (self.client().await?, CsrfToken::new_random());
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let mut request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        let usual = match &self.authority {
            Authority::Forge(site) => site.usual_scopes(),
            Authority::Oidc(_) => {
                request = request.add_scope(Scope::new("openid".into())).add_extra_param("nonce", nonce.secret());
                &["profile", "email"]
            }
        };
        let scopes = self.config.scopes.clone().unwrap_or_else(|| usual.iter().map(|&name| name.into()).collect());
        let (url, state) = request.add_scopes(scopes.into_iter().filter(|name| name != "openid").map(Scope::new)).url();
        Ok((url, Attempt { state, nonce, verifier }))
    }

    /// Trades the code that the browser brought back.
    pub async fn finish(&self, attempt: Attempt, code: String) -> Result<(Tokens, Person), Fault> {
        let client = self.client().await?;
        let request = client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(attempt.verifier);
        let reply = request.request_async(&self.http).await.map_err(token_fault)?;
        let mut tokens =
            Tokens { access: reply.access_token().clone(), refresh: reply.refresh_token().cloned(), subject: None };
        let person = match &self.authority {
            Authority::Forge(site) => site.person(&tokens.access).await?,
            Authority::Oidc(issuer) => {
                let id_token = reply.extra_fields().id_token.as_deref();
                let claims =
                    issuer.verify(id_token.ok_or_else(|| Fault::Refused("it sent no ID token".into()))?).await?;
                if claims["nonce"] != **attempt.nonce.secret() {
                    return Err(Fault::Refused("the ID token is for another sign-in".into()));
                }
                tokens.subject = claims["sub"].as_str().map(str::to_owned);
                issuer.person(&tokens, Some(claims)).await?
            }
        };
        Ok((tokens, self.named(person)))
    }

    /// Asks for someone's rights as they are now. The tokens may be renewed even if it fails.
    pub async fn recheck(&self, tokens: &mut Tokens) -> Result<Person, Fault> {
        let person = match &self.authority {
            Authority::Forge(site) => match site.person(&tokens.access).await {
                Err(Fault::Refused(_)) if tokens.refresh.is_some() => {
                    self.renew(tokens).await?;
                    site.person(&tokens.access).await?
                }
                asked => asked?,
            },
            // Some providers list the groups only in an ID token, and renewing brings a new one.
            Authority::Oidc(issuer) => {
                let claims = match self.renew(tokens).await? {
                    Some(id_token) => Some(issuer.verify(&id_token).await?),
                    None => None,
                };
                issuer.person(tokens, claims).await?
            }
        };
        Ok(self.named(person))
    }

    /// Returns the ID token that came with the new tokens, if they can be renewed and one did.
    async fn renew(&self, tokens: &mut Tokens) -> Result<Option<String>, Fault> {
        let Some(refresh) = tokens.refresh.clone() else { return Ok(None) };
        let client = self.client().await?;
        let reply = client.exchange_refresh_token(&refresh).request_async(&self.http).await.map_err(token_fault)?;
        tokens.access = reply.access_token().clone();
        tokens.refresh = reply.refresh_token().cloned().or(Some(refresh));
        Ok(reply.extra_fields().id_token.clone())
    }

    /// People choose their own names there, so none may pass for a token's or for opwatch's own.
    fn named(&self, person: Person) -> Person {
        Person { name: format!("{} ({})", printable(&clip(&person.name, 100)), self.host), ..person }
    }
}

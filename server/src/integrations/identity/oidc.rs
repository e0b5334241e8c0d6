//! What an OpenID Connect provider says of someone, and the rights that the config gives for it.

use std::collections::BTreeMap;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use oauth2::{AuthType, AuthUrl, ClientSecret, TokenUrl};
use opwatch_model::config::{Config, SignIn, SignInGrant};
use reqwest::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Endpoints, Fault, Person, Tokens, ask};

/// The provider's description of itself.
#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: AuthUrl,
    token_endpoint: TokenUrl,
    userinfo_endpoint: Option<String>,
    jwks_uri: String,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

/// Its keys are read one by one, since some may be of kinds that sign nothing.
#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

pub struct Issuer {
    config: SignIn,
    projects: Vec<String>,
    secret: ClientSecret,
    http: Client,
    discovery: OnceCell<Discovery>,
}

/// At many providers, people can give any address that they like until it is verified.
fn verified_email(claims: &Value) -> Option<&str> {
    claims["email"].as_str().filter(|_| claims["email_verified"] == true || claims["email_verified"] == "true")
}

impl Issuer {
    pub fn new(own: &SignIn, config: &Config, secret: ClientSecret, http: Client) -> Self {
        let projects = config.projects.iter().map(|project| project.name.clone()).collect();
        Self { config: own.clone(), projects, secret, http, discovery: OnceCell::new() }
    }

    async fn read<T: DeserializeOwned>(&self, url: &str) -> Result<T, Fault> {
        let read = async { self.http.get(url).send().await?.error_for_status()?.json().await };
        read.await
            .map_err(|error| Fault::Unanswered(format!("can't read {url}: {:#}", anyhow::anyhow!(error.without_url()))))
    }

    async fn discovery(&self) -> Result<&Discovery, Fault> {
        let site = self.config.site();
        let discover = || async {
            let found: Discovery = self.read(&format!("{site}/.well-known/openid-configuration")).await?;
            if found.issuer.trim_end_matches('/') != site {
                return Err(Fault::Unanswered(format!("it calls itself {:?}, which `url` must be", found.issuer)));
            }
            Ok(found)
        };
        self.discovery.get_or_try_init(discover).await
    }

    pub(super) async fn endpoints(&self) -> Result<Endpoints, Fault> {
        let found = self.discovery().await?;
        let takes = |method: &str| found.token_endpoint_auth_methods_supported.iter().any(|own| own == method);
        let only_in_body = takes("client_secret_post") && !takes("client_secret_basic");
        Ok(Endpoints {
            authorize: found.authorization_endpoint.clone(),
            token: found.token_endpoint.clone(),
            auth: if only_in_body { AuthType::RequestBody } else { AuthType::BasicAuth },
        })
    }

    /// The claims of an ID token that this provider signed for us, and that has not expired.
    pub async fn verify(&self, id_token: &str) -> Result<Value, Fault> {
        let refused = |why: &str| Fault::Refused(format!("the ID token is not valid: {why}"));
        let header = jsonwebtoken::decode_header(id_token).map_err(|error| refused(&error.to_string()))?;
        let discovery = self.discovery().await?;
        let key = if matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) {
            DecodingKey::from_secret(self.secret.secret().as_bytes())
        } else {
            // They are read each time, since a provider may replace them at any moment.
            let keys = self.read::<KeySet>(&discovery.jwks_uri).await?.keys.into_iter();
            let mut keys = keys.filter(|key| key["use"] != "enc").flat_map(serde_json::from_value::<Jwk>);
            let named = keys.find(|key| header.kid.is_none() || key.common.key_id == header.kid);
            named.and_then(|key| DecodingKey::from_jwk(&key).ok()).ok_or_else(|| refused("its key is unknown"))?
        };
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[&discovery.issuer]);
        validation.set_audience(&[&self.config.client_id]);
        let decoded = jsonwebtoken::decode::<Value>(id_token, &key, &validation);
        let claims = decoded.map_err(|error| refused(&error.to_string()))?.claims;
        if claims.get("azp").is_some_and(|party| *party != *self.config.client_id) {
            return Err(refused("it was issued to another client"));
        }
        Ok(claims)
    }

    /// `from_id_token` holds the claims of an ID token that has only just been issued.
    pub async fn person(&self, tokens: &Tokens, from_id_token: Option<Value>) -> Result<Person, Fault> {
        let mut said: Vec<Value> = from_id_token.into_iter().collect();
        if let Some(url) = &self.discovery().await?.userinfo_endpoint {
            said.extend(ask(self.http.get(url), &tokens.access).await?);
        }
        let subject = tokens.subject.as_deref().unwrap_or_default();
        if said.is_empty() || said.iter().any(|claims| claims["sub"] != subject) {
            return Err(Fault::Refused("it does not confirm whose account this is".into()));
        }
        let mut rights = BTreeMap::new();
        for grant in self.config.grants.iter().filter(|grant| said.iter().any(|claims| self.names(grant, claims))) {
            for project in grant.projects.as_ref().unwrap_or(&self.projects) {
                let right = rights.entry(project.clone()).or_insert(grant.scope);
                *right = grant.scope.max(*right);
            }
        }
        let user_name = || said.iter().find_map(|claims| claims["preferred_username"].as_str());
        let name = said.iter().find_map(verified_email).or_else(user_name).unwrap_or(subject);
        Ok(Person { name: name.to_owned(), rights })
    }

    fn names(&self, grant: &SignInGrant, claims: &Value) -> bool {
        let groups = &claims[self.config.groups_claim.as_deref().unwrap_or("groups")];
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
        grant.subjects.iter().any(|subject| claims["sub"] == **subject)
            || grant.groups.iter().any(|group| groups.iter().any(|own| own == group))
            || verified_email(claims)
                .is_some_and(|own| grant.emails.iter().any(|email| email.eq_ignore_ascii_case(own)))
    }
}

//! A stand-in for the sign-in of GitHub, GitLab and an OpenID Connect provider. It has one user, who agrees at once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{EncodingKey, Header};
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const CLIENT: &str = "the-client";
pub const SECRET: &str = "the-secret";

#[derive(Default)]
pub struct State {
    pub down: bool,
    /// What a forge says of the user, and of their access to `team/toy`.
    pub user: Value,
    pub access: Value,
    /// They are added to an ID token's own, or replace them.
    pub claims: Value,
    pub signing_key: &'static str,
    /// The only ones that are good.
    pub access_token: String,
    pub refresh_token: String,
    /// The query of the last request to sign in, until its code is used.
    asked: Option<HashMap<String, String>>,
    url: String,
}

fn pairs(text: &str) -> HashMap<String, String> {
    Url::parse(&format!("form:?{text}")).unwrap().query_pairs().into_owned().collect()
}

impl State {
    fn issue(&mut self, path: &str, authorization: &str, form: &HashMap<String, String>) -> Response {
        let is = |key: &str, value: &str| form.get(key).is_some_and(|own| own == value);
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT}:{SECRET}")));
        let is_client = if path == "/token" {
            authorization == basic
        } else {
            is("client_id", CLIENT) && is("client_secret", SECRET)
        };
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(form.get("code_verifier").map_or("", |own| own)));
        let asked = self.asked.take().filter(|asked| {
            is("code", "the-code") && is("redirect_uri", &asked["redirect_uri"]) && asked["code_challenge"] == challenge
        });
        if !is_client || (asked.is_none() && !is("refresh_token", &self.refresh_token)) {
            return match path {
                "/login/oauth/access_token" => Json(json!({ "error": "bad_refresh_token" })).into_response(),
                _ => (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response(),
            };
        }
        [self.access_token, self.refresh_token] = [(); 2].map(|()| format!("token-{}", fastrand::u64(..)));
        let mut reply =
            json!({ "access_token": self.access_token, "refresh_token": self.refresh_token, "token_type": "bearer" });
        if path == "/token" {
            let (expiry, nonce) = (jsonwebtoken::get_current_timestamp() + 600, asked.map(|own| own["nonce"].clone()));
            let mut claims = json!({ "iss": self.url, "aud": CLIENT, "sub": "1", "exp": expiry, "nonce": nonce });
            claims.as_object_mut().unwrap().extend(self.claims.as_object().unwrap().clone());
            let key = EncodingKey::from_secret(self.signing_key.as_bytes());
            reply["id_token"] = jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap().into();
        }
        Json(reply).into_response()
    }

    fn answer(&mut self, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        let authorization = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let at = |path: &str| format!("{}{path}", self.url);
        let reply = match uri.path() {
            _ if self.down => return StatusCode::BAD_GATEWAY.into_response(),
            "/.well-known/openid-configuration" => json!({
                "issuer": self.url,
                "authorization_endpoint": at("/authorize"),
                "token_endpoint": at("/token"),
                "userinfo_endpoint": at("/userinfo"),
                "jwks_uri": at("/keys"),
            }),
            "/authorize" | "/oauth/authorize" | "/login/oauth/authorize" => {
                let asked = self.asked.insert(pairs(uri.query().unwrap()));
                assert_eq!(asked["code_challenge_method"], "S256");
                let answer = [("code", "the-code"), ("state", &asked["state"]), ("session_state", "its-own")];
                let back = Url::parse_with_params(&asked["redirect_uri"], answer).unwrap();
                return Redirect::to(back.as_str()).into_response();
            }
            "/token" | "/oauth/token" | "/login/oauth/access_token" => {
                return self.issue(uri.path(), authorization, &pairs(body));
            }
            _ if authorization != format!("Bearer {}", self.access_token) => {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            "/userinfo" => json!({ "sub": "1" }),
            "/api/v3/user" | "/api/v4/user" => self.user.clone(),
            // The repository has been renamed.
            "/api/v3/repos/team/toy" => return Redirect::permanent(&at("/api/v3/repositories/1")).into_response(),
            "/api/v3/repositories/1" => self.access.clone(),
            "/api/graphql" if body.contains("\"team/toy\"") => json!({ "data": { "project": self.access } }),
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        Json(reply).into_response()
    }
}

pub struct FakeProvider {
    pub url: String,
    state: Arc<Mutex<State>>,
    _runtime: tokio::runtime::Runtime,
}

impl FakeProvider {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { url: url.clone(), signing_key: SECRET, ..State::default() }));
        let shared = state.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: String| {
            std::future::ready(shared.lock().unwrap().answer(&uri, &headers, &body))
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, state, _runtime: runtime }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

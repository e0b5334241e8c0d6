//! Webhooks. One is only a hint to fetch: nothing in its body is believed.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, Mac};
use opwatch_model::config::{self, ConfigError, Forge, Source};
use secrecy::{ExposeSecret, SecretString};

use super::error::{Error, Result};
use crate::App;

/// GitHub sends nothing larger.
pub const BODY_BYTES: usize = 25 << 20;

/// Reads a project's webhook secret from the environment.
pub fn secret(source: &Source, index: usize, project: &config::Project) -> Result<Option<SecretString>, ConfigError> {
    let Some(config::Webhook { secret_env, .. }) = &project.webhook else { return Ok(None) };
    match std::env::var(secret_env) {
        Ok(secret) if !secret.is_empty() => Ok(Some(secret.into())),
        _ => Err(source.error(
            index,
            None,
            "webhook",
            format!("the environment variable {secret_env} must hold the webhook's secret"),
        )),
    }
}

fn signed_by_github(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let signature = headers
        .get("x-hub-signature-256")
        .and_then(|value| hex::decode(value.as_bytes().strip_prefix(b"sha256=")?).ok());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).ok();
    mac.zip(signature).is_some_and(|(mac, signature)| mac.chain_update(body).verify_slice(&signature).is_ok())
}

pub async fn receive(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<serde_json::Value>)> {
    let project = app.project(&name).ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "no such project"))?;
    let Some((webhook, secret)) = project.config.webhook.as_ref().zip(project.webhook_secret.as_ref()) else {
        return Err(Error::new(
            StatusCode::UNAUTHORIZED,
            "the project has no `webhook` in its config, so no signature can be checked",
        ));
    };
    let (signed, event) = match webhook.forge {
        Forge::Github => (signed_by_github(secret.expose_secret(), &headers, &body), headers.get("x-github-event")),
    };
    if !signed {
        return Err(Error::new(StatusCode::UNAUTHORIZED, "the signature is missing or wrong"));
    }
    let fetching = event.is_none_or(|event| ["push", "create", "delete"].iter().any(|name| event == name));
    if fetching {
        project.fetch.notify_one();
    }
    Ok((
        if fetching { StatusCode::ACCEPTED } else { StatusCode::OK },
        Json(serde_json::json!({ "fetching": fetching })),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_documented_example_verifies_and_nothing_else_does() {
        let right = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let verifies = |signature: &str, body: &str| {
            let headers = HeaderMap::from_iter([("x-hub-signature-256".parse().unwrap(), signature.parse().unwrap())]);
            signed_by_github("It's a Secret to Everybody", &headers, body.as_bytes())
        };
        assert!(verifies(right, "Hello, World!"));
        assert!(!verifies(right, "Hello, World?"));
        for wrong in ["", "sha256=", &right[..40], &right[7..]] {
            assert!(!verifies(wrong, "Hello, World!"), "{wrong}");
        }
    }
}

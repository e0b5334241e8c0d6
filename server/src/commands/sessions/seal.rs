//! Encrypting a provider's tokens with a key that comes from the browser's cookie, so that neither the
//! database nor a backup of it gives access to anyone's account.

use anyhow::{Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};

use crate::integrations::identity::{Provider, Tokens};

/// The key of one session at one provider.
fn key(secret: &str, provider: &Provider) -> Option<LessSafeKey> {
    let material = Salt::new(HKDF_SHA256, b"opwatch session").extract(secret.as_bytes());
    Some(LessSafeKey::new(UnboundKey::from(material.expand(&[provider.id().as_bytes()], &CHACHA20_POLY1305).ok()?)))
}

pub fn seal(secret: &str, provider: &Provider, tokens: &Tokens) -> Result<Vec<u8>> {
    let (mut nonce, mut bytes) = ([0; NONCE_LEN], serde_json::to_vec(tokens)?);
    getrandom::fill(&mut nonce).map_err(|error| anyhow!("no randomness: {error}"))?;
    key(secret, provider)
        .and_then(|key| {
            key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes).ok()
        })
        .ok_or_else(|| anyhow!("can't encrypt a session's tokens"))?;
    Ok([&nonce[..], &bytes].concat())
}

/// `None` if another provider issued them.
pub fn open(secret: &str, provider: &Provider, sealed: &[u8]) -> Option<Tokens> {
    let (nonce, rest) = sealed.split_first_chunk()?;
    let (nonce, mut bytes) = (Nonce::assume_unique_for_key(*nonce), rest.to_vec());
    serde_json::from_slice(key(secret, provider)?.open_in_place(nonce, Aad::empty(), &mut bytes).ok()?).ok()
}

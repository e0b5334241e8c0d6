//! Short digests, which name things by their content.

use sha2::{Digest, Sha256};

/// Hashes several parts so that moving a boundary between them changes the result.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> [u8; 16] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    let mut short = [0; 16];
    short.copy_from_slice(&hash.finalize()[..16]);
    short
}

/// [`digest`], in hex.
pub fn digest_hex<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    hex::encode(digest(parts))
}

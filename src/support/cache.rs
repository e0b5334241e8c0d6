//! The cache folder.

use anyhow::Result;

/// Where commands keep what they can make again.
pub fn cache_dir() -> Result<std::path::PathBuf> {
    let base =
        std::env::var_os("XDG_CACHE_HOME").map(Into::into).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(base.ok_or_else(|| anyhow::anyhow!("there is no home folder; set XDG_CACHE_HOME"))?.join("opwatch"))
}

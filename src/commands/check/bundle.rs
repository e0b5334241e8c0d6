//! A suite as a server runs it, fetched to be run here.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use opwatch_git::without_credentials;
use serde_json::{Value, json};

/// Puts the suite's config and folders into `dir`, and returns the config's path. Its `repo` is for the caller to replace.
pub fn fetch(url: &str, commit: &str, dir: &Path) -> Result<PathBuf> {
    let client = reqwest::blocking::Client::builder().timeout(None).build()?;
    let mut request = client.get(format!("{}/bundle.tar", url.trim_end_matches('/'))).query(&[("at", commit)]);
    // The command comes from a page, and must not carry the token of one server to another.
    let is_own =
        std::env::var("OPWATCH_SERVER").map_or(true, |own| url.starts_with(&format!("{}/", own.trim_end_matches('/'))));
    if let Some(token) = std::env::var("OPWATCH_TOKEN").ok().filter(|_| is_own) {
        request = request.bearer_auth(token.trim());
    }
    let shown = without_credentials(url);
    let reply = request.send().map_err(reqwest::Error::without_url).with_context(|| format!("can't reach {shown}"))?;
    ensure!(
        reply.status().is_success(),
        "{shown} answered {}; it may lack the suite or the commit, or need a token with the scope `read` in OPWATCH_TOKEN",
        reply.status()
    );
    tar::Archive::new(reply).unpack(dir).with_context(|| format!("{shown} is no suite of an opwatch server"))?;
    for name in ["corpus", "glue"] {
        if let Ok(archive) = File::open(dir.join(format!("{name}.tar.zst"))) {
            std::fs::create_dir_all(dir.join(name))?;
            tar::Archive::new(zstd::Decoder::new(archive)?).unpack(dir.join(name))?;
        }
    }
    let mut project: serde_json::Map<String, Value> = serde_json::from_reader(File::open(dir.join("project.json"))?)?;
    project.insert("repo".into(), ".".into());
    let config = dir.join("opwatch.toml");
    std::fs::write(&config, toml::to_string(&json!({ "project": [project] }))?)?;
    Ok(config)
}

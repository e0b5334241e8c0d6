//! Running one case on another machine: the command, and the bundle of config and files that it fetches.

use opwatch_corpus::SuiteExt;
use opwatch_model::config::{self, CorpusSource, Suite, is_url};
use opwatch_model::protocol::Corpus;
use serde_json::{Value, json};

use super::Reader;
use crate::context::project::Project;
use crate::error::{Error, Result};
use crate::store;
use crate::store::cases::CaseRow;
use crate::store::setups::Setup;
use crate::sync::locked;

/// A repository as others reach it, unless it is on the server's disk.
fn remote_address(repo: &str) -> Option<String> {
    let repo = repo.split('?').next().unwrap_or_default();
    match repo.split_once("://") {
        _ if repo.starts_with("file://") || !is_url(repo) => None,
        // SSH needs its user, and has no password in a URL.
        Some(("ssh", _)) | None => Some(repo.to_owned()),
        Some(_) => Some(opwatch_git::without_credentials(repo)),
    }
}

/// A repository that only the server has is taken to be the clone that the reader is in.
fn public_address(project: &config::Project) -> String {
    let on_the_web = || project.web_url.as_deref().map(opwatch_git::without_credentials);
    remote_address(&project.repo).or_else(on_the_web).unwrap_or(".".into())
}

fn public_submodules(project: &config::Project) -> Vec<String> {
    let is_relative = |repo: &str| repo.starts_with("../") || repo.starts_with("./");
    let shown = |repo: &String| if is_relative(repo) { Some(repo.clone()) } else { remote_address(repo) };
    project.submodule_repos.iter().filter_map(shown).collect()
}

/// One command that builds a commit and runs one case on it. `None` if the server doesn't know its own address.
pub fn command(reader: &Reader, row: &CaseRow, sha: &str) -> Option<String> {
    let (project, mut words) = (reader.project, vec!["opwatch".to_owned(), "check".into()]);
    let mut add = |flag: &str, value: &str| words.extend([flag.into(), value.into()]);
    if locked(&project.only_range).is_some() {
        // `opwatch bisect` ran on the reader's own machine, and its server is gone.
        add("--config", &reader.app.source.file.to_string_lossy());
        if reader.app.projects.len() > 1 {
            add("--project", project.name());
        }
        add("--suite", &row.suite);
    } else {
        add("--from", &format!("{}/projects/{}/suites/{}", reader.site.as_ref()?, project.name(), row.suite));
        add("--repo", &public_address(&project.config));
    }
    add("--commit", sha.get(..12).unwrap_or(sha));
    add("--input", &row.case.input);
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

/// Whether a bundle holds what no page shows: variables, glue, or outside files that are more than rows of cases.
pub fn needs_token(project: &Project, setup: &Setup) -> bool {
    let (recipe, suite) = (&setup.spec.recipe, &setup.spec.suite);
    let has_files =
        matches!(setup.spec.corpus, Corpus::Archive { .. }) && (!suite.has_rows() || suite.generate.is_some());
    project.config.is_private() || has_files || recipe.glue.is_some() || !recipe.env.is_empty() || !suite.env.is_empty()
}

/// A suite as it ran at a commit, with the corpus of today.
pub async fn setup(reader: &mut Reader<'_>, suite: &str, at: &str) -> Result<Setup> {
    let today = reader.current_setups().into_iter().find(|setup| setup.suite == suite && !setup.is_imported());
    let mut setup = today.ok_or_else(|| Error::not_found(format!("There is no suite {suite:?} that can be run.")))?;
    let commit = Vec::from_iter(reader.head(at).await?);
    if let Some(result) = reader.results(Some(&commit)).await?.iter().find(|result| result.suite == setup.suite_id) {
        let then = &reader.setups[result.setup].spec;
        (setup.spec.recipe, setup.spec.suite) = (then.recipe.clone(), then.suite.clone());
    }
    Ok(setup)
}

/// TOML has none.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(keys) => {
            keys.retain(|_, value| !value.is_null());
            keys.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A tar file. It holds `project.json`, which is a `[[project]]` less its `repo`, and the folders that this names, each
/// as `NAME.tar.zst`.
pub async fn bundle(reader: &mut Reader<'_>, setup: Setup) -> Result<Vec<u8>> {
    let (recipe, mut folders) = (setup.spec.recipe, Vec::new());
    let corpus = match setup.spec.corpus {
        Corpus::Archive { digest, path } => {
            folders.push(("corpus", digest));
            CorpusSource::Dir(std::path::Path::new("corpus").join(path))
        }
        Corpus::Commit { commit, path } => CorpusSource::Tree { path, pin: Some(commit) },
        Corpus::Checkout { .. } | Corpus::Table { .. } => setup.spec.suite.corpus.clone(),
    };
    let glue = recipe.glue.as_ref().map(|_| "glue");
    folders.extend(glue.zip(recipe.glue));
    let suite = Suite { name: setup.suite, corpus, references: Vec::new(), ..setup.spec.suite };
    let mut project = json!({
        "name": reader.project.name(), "build": recipe.build, "prebuilt": recipe.prebuilt, "glue": glue, "env": recipe.env,
        "caches": recipe.caches, "submodules": recipe.submodules, "lfs": !recipe.skips_lfs,
        "submodule_repos": public_submodules(&reader.project.config), "suite": [suite],
    });
    drop_nulls(&mut project);
    let mut tar = tar::Builder::new(Vec::new());
    let mut add = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, name, bytes)
    };
    add("project.json", &serde_json::to_vec(&project)?)?;
    for (name, digest) in folders {
        add(&format!("{name}.tar.zst"), &store::setups::corpus(&mut reader.db, &digest).await?)?;
    }
    Ok(tar.into_inner()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_repository_is_named_with_no_credential_and_no_path_of_the_server() {
        for (repo, web_url, shown) in [
            ("https://me:secret@forge/a.git?token=secret", None, "https://forge/a.git"),
            ("ssh://git@forge/a.git", None, "ssh://git@forge/a.git"),
            ("git@forge:a.git", None, "git@forge:a.git"),
            ("/srv/a.git", Some("https://forge/a"), "https://forge/a"),
            ("file:///srv/a.git", None, "."),
        ] {
            let project = serde_json::json!({ "name": "a", "repo": repo, "web_url": web_url });
            assert_eq!(super::public_address(&serde_json::from_value(project).unwrap()), shown);
        }
        let listed = ["../b.git", "/srv/c.git", "file:///srv/d.git", "https://me:secret@forge/e.git"];
        let project = serde_json::json!({ "name": "a", "repo": "/srv/a.git", "submodule_repos": listed });
        let shown = super::public_submodules(&serde_json::from_value(project).unwrap());
        assert_eq!(shown, ["../b.git", "https://forge/e.git"]);
    }
}

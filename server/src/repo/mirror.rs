//! Keeping a project's mirror, and copying its commits into the database.

use std::collections::HashMap;
use std::fs::File;

use opwatch_git::{Remote, Repo, without_credentials};
use opwatch_model::Commit;
use opwatch_model::config::is_url;
use opwatch_model::protocol::{LargeFileRequest, Submodule};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, ensure};
use crate::integrations::access;
use crate::store::{self, Db, Lock};

fn unreadable(app: &App, project: &Project, error: &Error) -> Error {
    let (url, shown) = (&project.config.repo, without_credentials(&project.config.repo));
    app.config_error(
        project,
        None,
        "repo",
        format!("can't use the repository {shown}: {}", format!("{error:#}").replace(url, &shown)),
    )
    .into()
}

fn refuse_shallow(remote: &Remote) -> anyhow::Result<()> {
    ensure!(
        is_url(remote.url()) || !Repo::open(remote.url()).is_shallow(),
        "it is a shallow clone, which hides history; run `git fetch --unshallow` in it"
    );
    Ok(())
}

/// Checks that the repository answers.
pub async fn probe(app: &App, project: &Project) -> Result<()> {
    let remote = project.integrations.remote().await?;
    let probed = project.git(move |_| refuse_shallow(&remote).and_then(|()| remote.probe()).map(drop));
    probed.await.map_err(|error| unreadable(app, project, &error))
}

/// What a fetch found.
#[derive(Default)]
pub struct Fetched {
    pub default_branch: Option<String>,
    /// Full names, with their commits.
    pub refs: Vec<(String, String)>,
}

pub async fn fetch(app: &App, project: &Project) -> Result<Fetched> {
    let _fetching = project.fetching.lock().await;
    let remote = project.integrations.remote().await?;
    let fetched = project.git(move |mirror| {
        refuse_shallow(&remote)?;
        if !mirror.dir().exists() {
            let Some(sample) = remote.probe()? else { return Ok(Fetched::default()) };
            Repo::ensure_bare(mirror.dir(), &sample)?;
        }
        mirror.mirror(&remote)?;
        let refs = mirror.refs()?;
        Ok(Fetched { default_branch: mirror.default_branch(&remote, &refs)?, refs })
    });
    fetched.await.map_err(|error| unreadable(app, project, &error))
}

/// Fetches refs by their full names, and returns the commits of those that exist.
pub async fn fetch_heads(app: &App, project: &Project, names: Vec<String>) -> Result<HashMap<String, String>> {
    if !project.mirror_dir.exists() && fetch(app, project).await?.refs.is_empty() {
        return Ok(HashMap::new());
    }
    let (_fetching, remote) = (project.fetching.lock().await, project.integrations.remote().await?);
    let heads = project.git(move |mirror| mirror.fetch_heads(&remote, &names)).await;
    heads.map_err(|error| unreadable(app, project, &error))
}

/// The commit that a revision names. With `as_local`, a repository on this machine is asked first,
/// so that `HEAD~3` and `origin/main` mean what they do there.
pub async fn resolve(project: &Project, revision: &str, as_local: bool) -> Result<Option<String>> {
    let (remote, revision) = (Remote::new(&project.config.repo), revision.to_owned());
    project
        .git(move |mirror| {
            let local = Some(remote.url())
                .filter(|url| as_local && !is_url(url))
                .and_then(|path| Repo::open(path).resolve(&revision));
            let Some(sha) = local else { return Ok(mirror.resolve(&revision)) };
            Repo::ensure_bare(mirror.dir(), &sha)?.fetch_commit(&remote, &sha)?;
            Ok(Some(sha))
        })
        .await
}

/// The commit that a revision names. One that no branch or tag holds, such as a request's head or
/// its merge, is fetched by its id or by its ref's full name.
pub async fn obtain(project: &Project, revision: &str) -> Result<Option<String>> {
    let (_fetching, remote) = (project.fetching.lock().await, project.integrations.remote().await?);
    let revision = revision.to_owned();
    project.git(move |mirror| Ok(mirror.resolve(&revision).or_else(|| mirror.fetch_revision(&remote, &revision)))).await
}

/// Stores the commits and their history, within a transaction, and returns their numbers.
pub async fn store_commits(db: &mut Db, project: &Project, heads: Vec<String>) -> Result<HashMap<String, Commit>> {
    store::lock(db, Lock::Commits(project.id)).await?;
    let stored = store::commits::numbers(db, project.id, &heads).await?;
    let new: Vec<String> = heads.iter().filter(|sha| !stored.contains_key(*sha)).cloned().collect();
    if new.is_empty() {
        return Ok(stored);
    }
    let known = store::commits::known_tips(db, project.id).await?;
    // A first fetch may bring half a million.
    for shas in project.git(move |mirror| mirror.new_commits(&new, &known)).await?.chunks(10_000).map(<[_]>::to_vec) {
        let commits = project.git(move |mirror| mirror.commit_infos(&shas)).await?;
        store::commits::insert(db, project.id, &commits).await?;
    }
    store::commits::numbers(db, project.id, &heads).await
}

/// Fetches a commit's submodules into the mirror, and lists them, outer ones first. A worker is waiting,
/// so this doesn't queue behind a poll, which may have stalled.
pub async fn submodules(app: &App, project: &Project, sha: String) -> Result<Vec<Submodule>> {
    let (sources, origin) =
        (access::submodule_sources(&app.config, &project.config), project.integrations.remote().await?);
    let found = project.git(move |mirror| mirror.fetch_submodules(&origin, &sources, &sha)).await?;
    Ok(found.into_iter().map(|module| Submodule { path: module.path, commit: module.commit }).collect())
}

/// Opens a file in Git LFS. If the mirror lacks it, all those of its commit are fetched.
pub async fn large_file(app: &App, project: &Project, wanted: LargeFileRequest) -> Result<File> {
    let (sources, origin) =
        (access::submodule_sources(&app.config, &project.config), project.integrations.remote().await?);
    let opened = project.git(move |mirror| {
        let store = mirror.large_file_store()?;
        match &wanted.submodule {
            _ if store.has(&wanted.oid) => {}
            None => mirror.fetch_large_files(&origin, &wanted.commit)?,
            Some(path) => {
                let modules = mirror.fetch_submodules(&origin, &sources, &wanted.commit)?;
                for module in modules.iter().filter(|module| module.path == *path) {
                    mirror.fetch_large_files_of(&origin, &sources, module)?;
                }
            }
        }
        store.open(&wanted.oid)
    });
    opened.await
}

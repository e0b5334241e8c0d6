//! The tree that `opwatch check` and `opwatch accept` build and test.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use opwatch_corpus::Request;
use opwatch_git::{Remote, Repo, SubmoduleSources, without_credentials};
use opwatch_model::config::{Config, CorpusSource, Project, Recipe, Suite, is_url};
use opwatch_worker::Stop;
use opwatch_worker::machine::Machine;

use crate::support::cache;

/// The environment variables from which opwatch's commands take secrets.
const OWN_SECRETS: [&str; 2] = ["OPWATCH_TOKEN", "DATABASE_URL"];

pub struct Checkout {
    pub dir: PathBuf,
    scratch: tempfile::TempDir,
    /// With `--commit`, the mirror that the tree is from, and its remote.
    origin: Option<(Repo, Remote)>,
    lfs: bool,
    /// Whether each command that has been run succeeded.
    built: HashMap<String, bool>,
    /// The environment variables that builds and tools must not see.
    pub secrets: Vec<String>,
}

/// This folder if it is a clone of the project, or else the project's own working tree if it has one.
fn usual_dir(project: &Project) -> PathBuf {
    let repo = Path::new(&project.repo);
    let is_clone = || Repo::open(repo).resolve("HEAD").is_some_and(|head| Repo::open(".").resolve(&head).is_some());
    let is_work_tree = !is_url(&project.repo) && repo.is_dir() && !Repo::open(repo).is_git_dir();
    if is_work_tree && !is_clone() { repo.to_owned() } else { ".".into() }
}

impl Checkout {
    pub fn choose(config: &Config, project: &Project, dir: Option<&Path>, commit: Option<&str>) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let (dir, origin) = match commit {
            Some(revision) => {
                let (sources, tree) = (opwatch_server::submodule_sources(config, project), scratch.path().join("tree"));
                let origin = clone(project, &sources, revision, scratch.path(), &tree)?;
                (tree, Some(origin))
            }
            None => (dir.map_or_else(|| usual_dir(project), Path::to_owned), None),
        };
        let dir = dir.canonicalize().with_context(|| format!("the checkout {} does not exist", dir.display()))?;
        let secrets = config.secret_variables().cloned().chain(OWN_SECRETS.map(String::from)).collect();
        Ok(Self { dir, scratch, origin, lfs: project.lfs, built: HashMap::new(), secrets })
    }

    /// Makes ready to run a suite on this tree.
    pub fn prepare(
        &mut self,
        project: &Project,
        suite: &Suite,
        build: bool,
        stop: &Stop,
    ) -> Result<(Request, Machine)> {
        let recipe = Recipe { env: project.local_env(), ..project.recipe(suite) };
        if build {
            self.build(&recipe)?;
        }
        let built_in = (build && recipe.makes_tool_of(suite)).then(|| self.dir.clone());
        let env = recipe.env.into_iter().chain(suite.env.clone()).collect();
        let mut machine = Machine::new(&self.dir, suite.tools.as_deref().map(Path::new), env, stop)?;
        machine.secrets.clone_from(&self.secrets);
        let mut request = Request { built_in, ..Request::new(suite.clone(), self.corpus(&suite.corpus)?) };
        opwatch_corpus::generate(&mut request, &machine, self.scratch.path())?;
        Ok((request, machine))
    }

    /// Runs `prebuilt`, or else `build`, unless another suite already has. Their output goes to standard error.
    pub fn build(&mut self, recipe: &Recipe) -> Result<()> {
        let mut succeeded = true;
        // A download is of the last commit, and lacks what has been edited since.
        let prebuilt = recipe.prebuilt.iter().filter(|_| recipe.build.is_none() || !Repo::open(&self.dir).is_edited());
        for script in prebuilt.chain(&recipe.build).collect::<Vec<_>>() {
            if !self.built.contains_key(script) {
                eprintln!("$ {script}");
                let mut command = Command::new("sh");
                for secret in &self.secrets {
                    command.env_remove(secret);
                }
                command
                    .args(["-c", script])
                    .current_dir(&self.dir)
                    .envs(&recipe.env)
                    .stdin(Stdio::null())
                    .stdout(std::io::stderr());
                command.envs(Repo::open(&self.dir).resolve("HEAD").map(|sha| ("OPWATCH_COMMIT", sha)));
                for name in recipe.caches.iter().filter(|name| std::env::var_os(name).is_none()) {
                    let dir = cache::cache_dir()?.join("caches").join(name);
                    std::fs::create_dir_all(&dir)?;
                    command.env(name, dir);
                }
                self.built.insert(script.clone(), command.status()?.success());
            }
            succeeded = self.built[script];
            if succeeded {
                break;
            }
        }
        ensure!(succeeded, "the build failed in {}", self.dir.display());
        Ok(())
    }

    pub fn corpus(&self, source: &CorpusSource) -> Result<PathBuf> {
        Ok(match source {
            CorpusSource::Dir(dir) => dir.clone(),
            CorpusSource::Tree { path, pin: None } => self.dir.join(path),
            CorpusSource::Tree { path, pin: Some(pin) } => {
                let (repo, sha) = self.pinned(pin)?;
                let into = self.scratch.path().join(&sha);
                let large = if self.lfs { repo.large_files(&sha, path)? } else { Vec::new() };
                repo.export(&sha, path, &large, &into)?;
                into.join(path)
            }
        })
    }

    /// A pin's commit, and a repository that holds it whole.
    fn pinned(&self, pin: &str) -> Result<(Repo, String)> {
        let Some((mirror, remote)) = &self.origin else {
            let repo = Repo::open(&self.dir);
            let sha = repo.resolve(pin);
            return Ok((
                repo,
                sha.with_context(|| format!("the pin {pin:?} is no revision of {}", self.dir.display()))?,
            ));
        };
        let sha = mirror.resolve(pin).or_else(|| mirror.fetch_revision(remote, pin));
        let sha = sha.with_context(|| format!("the pin {pin:?} is no revision of the repository"))?;
        if self.lfs {
            mirror.fetch_large_files(remote, &sha)?;
        }
        Ok((mirror.clone(), sha))
    }
}

/// Checks a revision out in `tree`. Returns the mirror that this took, and its remote.
fn clone(
    project: &Project,
    sources: &SubmoduleSources,
    revision: &str,
    scratch: &Path,
    tree: &Path,
) -> Result<(Repo, Remote)> {
    let remote = opwatch_server::remote(project)?;
    let context = || format!("can't use the repository {}", without_credentials(&project.repo));
    let sample = remote.probe().with_context(context)?.with_context(context)?;
    let mirror = Repo::ensure_bare(&scratch.join("mirror"), &sample)?;
    eprintln!("Fetching {}", without_credentials(&project.repo));
    mirror.mirror(&remote).with_context(context)?;
    let local = Some(&project.repo).filter(|repo| !is_url(repo)).and_then(|path| Repo::open(path).resolve(revision));
    local.iter().try_for_each(|sha| mirror.fetch_commit(&remote, sha))?;
    let sha = local.or_else(|| mirror.resolve(revision)).with_context(|| format!("unknown revision {revision:?}"))?;
    let large = |commit: &str| if project.lfs { mirror.large_files(commit, "") } else { Ok(Vec::new()) };
    if project.lfs {
        mirror.fetch_large_files(&remote, &sha)?;
    }
    mirror.check_out(&sha, &mirror.tags_behind(&sha)?, &large(&sha)?, &scratch.join("git"), tree)?;
    let modules = if project.submodules { mirror.fetch_submodules(&remote, sources, &sha)? } else { Vec::new() };
    for (index, module) in modules.iter().enumerate() {
        if project.lfs {
            mirror.fetch_large_files_of(&remote, sources, module)?;
        }
        let git_dir = scratch.join(format!("git-{index}"));
        mirror.check_out(&module.commit, &[], &large(&module.commit)?, &git_dir, &tree.join(&module.path))?;
    }
    Ok((mirror, remote))
}

//! `opwatch.toml`.

mod forge;
mod inventory;
mod keys;
mod limits;
mod recipe;
mod reference;
mod sign_in;
mod source;
mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

pub use self::forge::{Announce, Credentials, Forge, ForgeSettings, Forks, GithubApp, Webhook};
pub use self::inventory::InventorySource;
pub use self::limits::Limits;
pub use self::recipe::{GLUE_VARIABLE, Recipe};
pub use self::reference::Reference;
pub use self::sign_in::{ProviderKind, Right, SignIn, SignInGrant};
pub use self::source::{ConfigError, Source};
pub use self::suite::{CorpusSource, GlobError, Suite, globs};
use crate::base::named::named;
use crate::plan::{Follow, Rules};
use crate::results::case::Difference;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The default for every project.
    pub sandbox: Option<Sandbox>,
    /// Where people reach the server. Its path is the prefix of every page.
    pub public_url: Option<String>,
    /// A header in which a trusted proxy names the signed-in user.
    pub user_header: Option<String>,
    /// The environment variable that holds the secret with which that proxy proves itself.
    pub proxy_secret_env: Option<String>,
    /// The addresses from which that header is believed. Empty means loopback.
    #[serde(default)]
    pub trusted_proxies: Vec<std::net::IpAddr>,
    pub sign_in: Option<SignIn>,
    #[serde(default)]
    pub retention: Retention,
    #[serde(default, rename = "project")]
    pub projects: Vec<Project>,
}

impl Config {
    /// The environment variables that hold secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        let own = self.projects.iter().flat_map(|Project { webhook, forge, credentials, announce, .. }| {
            let optional = [&credentials.token_env, &announce.slack_env, &announce.smtp_env];
            optional
                .into_iter()
                .flatten()
                .chain(forge.secret_variable())
                .chain(webhook.iter().map(|webhook| &webhook.secret_env))
        });
        own.chain(&self.proxy_secret_env).chain(self.sign_in.iter().map(|sign_in| &sign_in.secret_env))
    }
}

/// How long things are kept.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub logs: Duration,
    /// Closed requests and gates, from when they closed.
    #[serde(with = "humantime_serde")]
    pub requests: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let quarter = minutes::<{ 90 * 24 * 60 }>();
        Self { logs: quarter, requests: quarter }
    }
}

fn explain_builds() -> u32 {
    24
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: String,
    pub repo: String,
    /// Names or globs. Empty means the repository's default branch.
    #[serde(default)]
    pub branches: Vec<String>,
    /// Names or globs of tags to test as releases.
    #[serde(default)]
    pub tags: Vec<String>,
    pub build: Option<String>,
    /// A command that supplies a commit's binaries. Where it fails, `build` is used.
    pub prebuilt: Option<String>,
    /// A folder of the user's own files, for builds and tools.
    pub glue: Option<PathBuf>,
    #[serde(default)]
    pub backfill: Backfill,
    /// Whether idle workers look for a culprit's guilty hunks and a repair, and in how many builds at most.
    #[serde(default = "yes")]
    pub explain: bool,
    #[serde(default = "explain_builds")]
    pub explain_builds: u32,
    pub webhook: Option<Webhook>,
    #[serde(default)]
    pub forge: ForgeSettings,
    #[serde(default)]
    pub credentials: Credentials,
    #[serde(default)]
    pub announce: Announce,
    #[serde(default = "minutes::<1>", with = "humantime_serde")]
    pub poll: Duration,
    /// The repository's web page, where `repo` doesn't give it.
    pub web_url: Option<String>,
    private: Option<bool>,

    pub sandbox: Option<Sandbox>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub mounts: Vec<PathBuf>,
    /// Environment variables, each set to a folder that lasts between builds.
    #[serde(default)]
    pub caches: Vec<String>,
    #[serde(default)]
    pub network: bool,
    #[serde(default = "yes")]
    pub submodules: bool,
    /// Whether files in Git LFS are checked out whole, and not as pointers.
    #[serde(default = "yes")]
    pub lfs: bool,
    /// Repositories that are not public, and that submodules may come from.
    #[serde(default)]
    pub submodule_repos: Vec<String>,
    #[serde(default = "minutes::<120>", with = "humantime_serde")]
    pub build_timeout: Duration,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub incremental: bool,
    /// The built paths that the suites need. Empty means the whole tree.
    #[serde(default)]
    pub keep: Vec<String>,

    /// Git pathspecs. Commits that touch none of them are passed over where possible.
    #[serde(default)]
    pub paths: Vec<String>,
    pub regressions: Option<Vec<Difference>>,
    pub follow: Option<Vec<Follow>>,
    pub max_skips: Option<u32>,

    #[serde(default, rename = "inventory")]
    pub inventories: Vec<InventorySource>,
    #[serde(default, rename = "suite")]
    pub suites: Vec<Suite>,
}

fn minutes<const N: u64>() -> Duration {
    Duration::from_secs(60 * N)
}

fn yes() -> bool {
    true
}

named! {
    /// What builds and tools run inside.
    pub enum Sandbox {
        Bubblewrap,
        None,
    }
}

/// How many past commits are tested at first, and how many of each push.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Backfill {
    All,
    Last(u32),
}

impl Default for Backfill {
    fn default() -> Self {
        Self::Last(10)
    }
}

impl TryFrom<toml::Value> for Backfill {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let count = value.as_integer().and_then(|count| u32::try_from(count).ok()).map(Self::Last);
        let all = (value.as_str() == Some("all")).then_some(Self::All);
        count.or(all).ok_or("expected \"all\" or a number of commits")
    }
}

/// A wrong value, and the key that holds it.
pub type KeyError = (&'static str, String);

/// Fails at `key` unless the condition holds.
pub fn require(condition: bool, key: &'static str, cause: impl FnOnce() -> String) -> Result<(), KeyError> {
    if condition { Ok(()) } else { Err((key, cause())) }
}

pub fn check_name(name: &str, taken: &mut BTreeSet<String>) -> Result<(), KeyError> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let valid = plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 64;
    require(valid, "name", || {
        format!("the name {name:?} must be 1 to 64 letters, digits, `-`, `_` or `.`, and start with a letter or digit")
    })?;
    require(taken.insert(name.to_owned()), "name", || format!("the name {name:?} is used twice"))
}

/// Checks that a path stays inside the checkout.
fn check_inside(key: &'static str, path: &str) -> Result<(), KeyError> {
    use std::path::Component::{CurDir, Normal};
    let inside = Path::new(path).components().all(|part| matches!(part, Normal(_) | CurDir));
    require(inside, key, || {
        format!("`{key}` takes a path inside the checkout, not {path:?}; reach other folders with `mounts` and `env`")
    })
}

/// Whether git takes this for a URL, `host:path` included, and not for a local path.
pub fn is_url(repo: &str) -> bool {
    repo.split_once(':').is_some_and(|(before, _)| !before.contains('/'))
}

pub fn is_web(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

impl Project {
    fn check(&self) -> Result<(), KeyError> {
        require(!self.repo.is_empty(), "repo", || "`repo` is empty".into())?;
        require(!self.suites.is_empty(), "name", || format!("project {:?} has no [[project.suite]]", self.name))?;
        require(self.poll >= Duration::from_millis(100), "poll", || "`poll` must be at least 100ms".into())?;
        self.check_forge()?;
        globs(&self.branches).map_err(|error| ("branches", error.to_string()))?;
        globs(&self.tags).map_err(|error| ("tags", error.to_string()))?;
        for name in &self.caches {
            let valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            require(valid, "caches", || {
                format!("`caches` takes names of environment variables, such as CCACHE_DIR, not {name:?}")
            })?;
        }
        self.inventories.iter().try_for_each(|inventory| inventory.check(&self.suites))?;
        self.keep.iter().try_for_each(|path| check_inside("keep", path))
    }

    /// What the planner needs to know of the project.
    pub fn rules(&self) -> Rules {
        let default = Rules::default();
        Rules {
            counted: self.regressions.clone().unwrap_or(default.counted),
            follow: self.follow.clone().unwrap_or(default.follow),
            max_skips: self.max_skips.unwrap_or(default.max_skips),
            ..default
        }
    }

    /// Whether reading needs a sign-in too. Unless the config says, it does where fetching needs an
    /// account, since pages show diffs and logs.
    pub fn is_private(&self) -> bool {
        let address = self.repo.split_once("://");
        let has_user = address.is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')));
        let by_ssh = is_url(&self.repo) && address.is_none_or(|(scheme, _)| scheme.contains("ssh"));
        self.private.unwrap_or(has_user || by_ssh || self.credentials.token_env.is_some() || self.credentials.app)
    }

    /// The variables of a build on this machine, which finds the glue where it is kept.
    pub fn local_env(&self) -> BTreeMap<String, String> {
        let glue = self.glue.iter().map(|dir| (GLUE_VARIABLE.to_owned(), dir.to_string_lossy().into_owned()));
        glue.chain(self.env.clone()).collect()
    }

    /// How a commit is made ready for one of the project's suites. The server adds the glue once it has read it.
    pub fn recipe(&self, suite: &Suite) -> Recipe {
        Recipe {
            build: suite.build.clone().or(self.build.clone()),
            prebuilt: self.prebuilt.clone(),
            glue: None,
            sandbox: self.sandbox.unwrap_or(Sandbox::Bubblewrap),
            env: self.env.clone(),
            mounts: self.mounts.clone(),
            caches: self.caches.clone(),
            network: self.network,
            submodules: self.submodules,
            skips_lfs: !self.lfs,
            timeout: self.build_timeout,
            limits: self.limits,
            incremental: self.incremental,
            keep: self.keep.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const GOOD: &str = r#"
[[project]]
name = "toy"
repo = "toy.git"
backfill = "all"

[[project.suite]]
name = "encoder"
kind = "encode"
format = "table"
corpus = { dir = "corpus" }
driver = "lines"
command = "./asm"
"#;

    #[test]
    fn a_repository_that_needs_an_account_is_private_unless_the_config_says() {
        for (keys, private) in [
            ("repo = 'https://example.org/a@b.git'", false),
            ("repo = 'toy.git'", false),
            ("repo = 'https://example.org/a.git'\ncredentials.token_env = 'T'", true),
            ("repo = 'https://token@example.org/a.git'", true),
            ("repo = 'ssh://example.org/a.git'", true),
            ("repo = 'git@example.org:a.git'", true),
            ("repo = 'git@example.org:a.git'\nprivate = false", false),
        ] {
            let config: Config = toml::from_str(&GOOD.replace("repo = \"toy.git\"", keys)).unwrap();
            assert_eq!(config.projects[0].is_private(), private, "{keys}");
        }
    }

    fn parse(text: &str) -> Result<Config, String> {
        Source { file: "o.toml".into(), text: text.into() }
            .parse(Path::new("/etc/o"), |_, _| Ok(()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn relative_paths_start_at_the_file() {
        let project = &parse(GOOD).unwrap().projects[0];
        assert_eq!((project.repo.as_str(), project.backfill), ("/etc/o/toy.git", Backfill::All));
        assert_eq!(project.suites[0].corpus, CorpusSource::Dir("/etc/o/corpus".into()));
        assert_eq!(parse(&GOOD.replace("toy.git", "git@host:a/b")).unwrap().projects[0].repo, "git@host:a/b");
    }

    #[test]
    fn each_fault_names_its_line_and_cause() {
        for (from, to, message) in [
            ("backfill", "backfil", "o.toml:5: unknown field `backfil`"),
            ("\"all\"", "-1", "o.toml:5: expected \"all\" or a number"),
            ("backfill = \"all\"", "limits = { memory = 1 }", "o.toml:5: unknown field `memory`, expected one of"),
            ("backfill = \"all\"", "limits = { processes = 0 }", "o.toml:5: invalid value: integer `0`"),
            ("\"toy\"", "\"a/b\"", "o.toml:3: the name \"a/b\""),
            ("dir = \"corpus\"", "dir = \"a\", tree = \"b\"", "o.toml:11: `corpus` takes"),
            ("command", "tools = \"../bin\"\ncommand", "o.toml:13: `tools` takes a path inside"),
        ] {
            let error = parse(&GOOD.replace(from, to)).unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}

//! Reading a config file, and pointing at its lines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::forge::Credentials;
use super::suite::CorpusSource;
use super::{Config, Suite, check_name, is_url};

/// A fault in a config file.
#[derive(Debug, thiserror::Error)]
#[error("{}:{line}: {cause}", file.display())]
pub struct ConfigError {
    pub file: PathBuf,
    pub line: usize,
    pub cause: String,
}

/// Finds the lines of a config file's keys.
#[derive(Clone, Debug)]
pub struct Source {
    pub file: PathBuf,
    pub text: String,
}

impl Source {
    fn error_at(&self, offset: usize, cause: String) -> ConfigError {
        let line = self.text.as_bytes().iter().take(offset).filter(|&&byte| byte == b'\n').count() + 1;
        ConfigError { file: self.file.clone(), line, cause }
    }

    /// Where a project or one of its suites starts, and where its key does if it has that key.
    fn find(&self, project: usize, suite: Option<usize>, key: &str) -> Option<(usize, Option<usize>)> {
        let root = toml::de::DeTable::parse(&self.text).ok()?;
        let mut table = root.get_ref().get("project")?.get_ref().as_array()?.get(project)?;
        if let Some(suite) = suite {
            table = table.get_ref().as_table()?.get("suite")?.get_ref().as_array()?.get(suite)?;
        }
        Some((table.span().start, table.get_ref().as_table()?.get(key).map(|value| value.span().start)))
    }

    /// An error at a key of a project or of one of its suites, or at the table if it lacks the key.
    pub fn error(&self, project: usize, suite: Option<usize>, key: &str, cause: String) -> ConfigError {
        self.error_at(self.find(project, suite, key).map_or(0, |(table, key)| key.unwrap_or(table)), cause)
    }

    /// An error at a key of the top level.
    pub fn top_error(&self, key: &str, cause: String) -> ConfigError {
        let root = toml::de::DeTable::parse(&self.text).ok();
        self.error_at(root.and_then(|root| Some(root.get_ref().get(key)?.span().start)).unwrap_or(0), cause)
    }

    /// Reads and checks the config. Relative paths are made to start at `base`. `check_suite` holds a
    /// suite to its format and driver, and is told whether the file gives the suite a `corpus`.
    pub fn parse(
        &self,
        base: &Path,
        check_suite: fn(&Suite, bool) -> Result<(), super::KeyError>,
    ) -> Result<Config, ConfigError> {
        let mut config: Config = toml::from_str(&self.text).map_err(|error| {
            self.error_at(error.span().map_or(0, |span| span.start), error.message().trim().to_owned())
        })?;
        if config.projects.is_empty() {
            return Err(self.error_at(0, "there is no [[project]]".into()));
        }
        if let Some(sign_in) = &config.sign_in {
            sign_in.check(&config).map_err(|(key, cause)| self.top_error(key, cause))?;
        }
        let mut names = BTreeSet::new();
        for (index, project) in config.projects.iter_mut().enumerate() {
            let checked = check_name(&project.name, &mut names).and_then(|()| project.check());
            checked.map_err(|(key, cause)| self.error(index, None, key, cause))?;
            let mut suite_names = BTreeSet::new();
            for (at, suite) in project.suites.iter_mut().enumerate() {
                let has_corpus = suite.corpus != CorpusSource::default()
                    || self.find(index, Some(at), "corpus").is_some_and(|(_, key)| key.is_some());
                let checked = check_name(&suite.name, &mut suite_names)
                    .and_then(|()| suite.check())
                    .and_then(|()| check_suite(suite, has_corpus));
                checked.map_err(|(key, cause)| self.error(index, Some(at), key, cause))?;
                let tools = suite.references.iter_mut().flat_map(|own| &mut own.tools);
                tools.for_each(|dir| *dir = base.join(&*dir));
                if let CorpusSource::Dir(dir) = &mut suite.corpus {
                    *dir = base.join(&*dir);
                }
            }
            project.sandbox = project.sandbox.or(config.sandbox);
            project.inventories.iter_mut().flat_map(|own| &mut own.file).for_each(|file| *file = base.join(&*file));
            project.mounts.iter_mut().chain(&mut project.glue).for_each(|dir| *dir = base.join(&*dir));
            let Credentials { ssh_key, known_hosts, .. } = &mut project.credentials;
            ssh_key.iter_mut().chain(known_hosts).for_each(|file| *file = base.join(&*file));
            if !is_url(&project.repo) {
                project.repo = base.join(&project.repo).to_string_lossy().into_owned();
            }
        }
        Ok(config)
    }
}

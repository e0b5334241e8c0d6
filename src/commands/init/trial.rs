//! Trying a guess at a suite, where a wrong one can do no harm.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use opwatch_corpus::Request;
use opwatch_model::config::Suite;
use opwatch_model::{CaseResult, Kind, Status};
use opwatch_worker::Stop;
use opwatch_worker::machine::Machine;

use super::draft::word;
use super::survey::Survey;

/// A program that is started in the wrong way may wait for ever.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Trials<'a> {
    pub survey: &'a Survey,
    pub stop: &'a Stop,
    /// No guess is tried after this.
    pub deadline: Instant,
}

/// What came of a trial.
pub struct Tried(pub Vec<CaseResult>);

impl Tried {
    /// An instruction that gives no bytes would pass with any program, and doesn't count.
    pub fn passing(&self) -> impl Iterator<Item = &CaseResult> {
        self.0.iter().filter(|own| own.outcome.status == Status::Pass && own.outcome.observed != "(no bytes)")
    }

    /// How many whole tests pass, and how many cases in all.
    pub fn score(&self) -> (usize, usize) {
        (self.passing().filter(|own| own.case.kind == Kind::Test).count(), self.passing().count())
    }

    /// How many different answers there are. A tool that ignores its input gives one.
    pub fn answers(&self) -> usize {
        self.passing().map(|own| &own.outcome.observed).collect::<BTreeSet<_>>().len()
    }
}

impl Trials<'_> {
    fn run(&self, suite: Suite, root: PathBuf, cwd: &Path) -> Result<Tried> {
        let mut machine = Machine::new(cwd, suite.tools.as_deref().map(Path::new), suite.env.clone(), self.stop)?;
        machine.jobs = std::thread::available_parallelism()?.get();
        let mut all = Vec::new();
        opwatch_corpus::run(&Request { explains: false, ..Request::new(suite, root) }, &machine, &mut |own| {
            all.extend(own)
        })?;
        Ok(Tried(all))
    }

    fn suite(keys: &str) -> Result<Suite> {
        Ok(toml::from_str(&format!("name = 'trial'\n{keys}"))?)
    }

    /// Runs a command that is known to be the project's own way to run its tests.
    pub fn in_place(&self, keys: &str) -> Result<Tried> {
        self.run(Self::suite(keys)?, self.survey.root.clone(), &self.survey.root)
    }

    /// Runs a guess on copies of some files, each given with its name. The tool may take one for its output, or write
    /// beside it. It runs among links to the checkout's folders and programs, so that it leaves nothing there.
    pub fn on_copies(&self, keys: &str, files: &[(String, Vec<u8>)]) -> Tried {
        let tried = || {
            let (corpus, cwd) = (tempfile::tempdir()?, tempfile::tempdir()?);
            files.iter().try_for_each(|(name, bytes)| std::fs::write(corpus.path().join(name), bytes))?;
            for entry in self.survey.root.read_dir()?.flatten() {
                let name = entry.file_name();
                if entry.path().is_dir() || keys.contains(&*name.to_string_lossy()) {
                    std::os::unix::fs::symlink(entry.path(), cwd.path().join(name))?;
                }
            }
            self.run(Suite { timeout: Some(PATIENCE), ..Self::suite(keys)? }, corpus.path().into(), cwd.path())
        };
        self.has_time().then(tried).and_then(Result::ok).unwrap_or(Tried(Vec::new()))
    }

    pub fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Files of the checkout, for [`Self::on_copies`].
    pub fn copies(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<(String, Vec<u8>)> {
        let copy = |path: PathBuf| {
            Some((path.file_name()?.to_str()?.to_owned(), std::fs::read(self.survey.root.join(&path)).ok()?))
        };
        paths.into_iter().filter_map(copy).collect()
    }
}

/// Stands in a command for the flags of a folder.
pub const FLAGS: &str = " $OPWATCH_VARIANT";

/// The usual ways to have a program turn a source into a file, with a place for `flags`. `ending` is that of the file
/// which it may write beside its source.
pub fn file_commands(program: &str, flags: &str, ending: &str) -> Vec<String> {
    let ways = [
        "@ -o {output} {source}",
        "@ -o {output} - < {source}",
        " {source}@ -o {output}",
        " {source}@ -o{output}",
        "@ {source} {output}",
        "@ {source}",
        "@ < {source}",
    ];
    let listing = (ending == "lst").then_some("@ -l {output} -o {output}.o {source}");
    let beside = format!(
        "cp {{source}} {{output}}.asm && {program}{flags} {{output}}.asm && mv {{output}}.{} {{output}}",
        word(ending)
    );
    ways.into_iter().chain(listing).map(|way| format!("{program}{}", way.replace('@', flags))).chain([beside]).collect()
}

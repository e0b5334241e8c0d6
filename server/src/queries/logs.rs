//! A suite's logs at a commit, whether it is still running there or has ended.

use std::sync::LazyLock;

use opwatch_model::Commit;
use opwatch_model::base::ids::RunId;
use opwatch_model::plan::TaskKind;
use regex::Regex;

use super::Reader;
use super::commit_state::is_whole;
use crate::error::{Error, Result};
use crate::store::jobs::Queued;
use crate::store::{self, runs};

pub enum Logs {
    /// The build log and the tool log, as far as they have come.
    Growing(Box<Queued>, [String; 2]),
    Ended(RunId),
}

/// The unfinished jobs and the runs at one commit.
pub struct AtCommit {
    jobs: Vec<Queued>,
    runs: Vec<runs::Listed>,
}

impl AtCommit {
    pub async fn load(reader: &mut Reader<'_>, commit: Commit) -> Result<Self> {
        let project = reader.project.id;
        let mut jobs = store::jobs::list(&mut reader.db, project).await?;
        jobs.retain(|job| job.seq as Commit == commit && job.task != TaskKind::Trial && !job.done);
        let filter = runs::Filter { commit: Some(commit), ..Default::default() };
        Ok(Self { jobs, runs: runs::list(&mut reader.db, project, filter, 200).await? })
    }

    /// Whether [`find`] has logs for the suite.
    pub fn has(&self, suite: &str) -> bool {
        self.jobs.iter().any(|job| job.suite == suite) || self.runs.iter().any(|run| run.suite == suite)
    }
}

pub async fn find(reader: &mut Reader<'_>, commit: Commit, suite: &str) -> Result<Logs> {
    let AtCommit { mut jobs, mut runs } = AtCommit::load(reader, commit).await?;
    jobs.retain(|job| job.suite == suite);
    runs.retain(|run| run.suite == suite);
    let run = runs.iter().find(|run| is_whole(run.task) && run.inquiry.is_none()).or(runs.first());
    if let Some(job) = jobs.into_iter().find(|job| is_whole(job.task) && job.inquiry.is_none() || run.is_none()) {
        let (build, tool) = reader.app.live_logs.get(job.id).unwrap_or_default();
        return Ok(Logs::Growing(Box::new(job), [build, tool]));
    }
    run.map(|run| Logs::Ended(run.id))
        .ok_or_else(|| Error::not_found(format!("Suite {suite:?} has not been run at this commit.")))
}

/// What comes before the first line that reports an error, that line, and the rest.
pub fn at_first_error(log: &str) -> Option<[&str; 3]> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"(^|[ :])((?i:error|fatal)( [A-Z]+\d+|\[\w+\])?:|[A-Z]\w+Error:|CMake Error|panicked at|undefined reference)";
        let rest = r"^FAILED: |: \*\*\* |: (command )?not found$|: No such file or directory$|Segmentation fault|Assertion .* failed";
        Regex::new(&format!("(?m)^.*?(?:{words}|{rest}).*$")).unwrap()
    });
    // A line that starts with `$` is the command, and not what it said.
    let line = ERROR.find_iter(log).find(|line| !line.as_str().starts_with("$ "))?;
    Some([&log[..line.start()], line.as_str(), &log[line.end()..]])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_error_is_told_from_what_only_mentions_one() {
        let noise = "$ make || echo error: no\ncc -Werror -c error.c\nerror.c:1:2: warning: unused\n0 errors\n";
        for line in [
            "a.c:3:1: error: expected ';'",
            "a.c:1:10: fatal error: b.h: No such file or directory",
            "error[E0308]: mismatched types",
            "make: *** No rule to make target 'all'.  Stop.",
            "sh: 1: cmake: not found",
            "FAILED: lib/a.o",
            "ValueError: no",
        ] {
            assert_eq!(
                super::at_first_error(&format!("{noise}{line}\nerror: later")),
                Some([noise, line, "\nerror: later"])
            );
        }
        assert_eq!(super::at_first_error(noise), None);
    }
}

//! Getting results for the other instructions when some stop the tool: those that crash or hang
//! it, and those whose rejection leaves no object file.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use opwatch_model::{Difference, Kind, Outcome};

use super::exec::{Ended, Shell};
use super::shell::Stage;
use super::split::{Judged, NO_OUTPUT, Split};
use crate::base::host::Exit;
use crate::base::scrub::gist;
use crate::drivers::llvm::diagnostics::rejections;

/// How many lines of one RUN line are singled out for crashing, and for hanging.
const MAX_CRASHES: usize = 32;
const MAX_HANGS: usize = 4;
/// Errors can hide later ones, so rejected lines are taken out up to this many times.
const MAX_REJECTION_ROUNDS: usize = 4;
/// While searching for a hang, a run is given at most this long.
const BRIEF: Duration = Duration::from_secs(5);

/// One run of a chain.
pub struct Attempt {
    pub ended: Vec<Ended>,
    /// What FileCheck would read.
    pub input: Vec<u8>,
}

impl Attempt {
    fn crash(&self) -> Option<(Difference, String)> {
        let ended = self.ended.iter().find(|ended| ended.crashed())?;
        Some(match (ended.exit, gist(&ended.stderr)) {
            (Exit::TimedOut, _) => (Difference::Timeout, "timed out".into()),
            (exit, said) if said.is_empty() || said.starts_with("PLEASE") || exit == Exit::Flooded => {
                (Difference::Crash, exit.to_string())
            }
            (exit, said) => (Difference::Crash, format!("{exit}: {said}")),
        })
    }
}

pub struct Recovery<'a> {
    pub split: &'a Split,
    pub shell: &'a Shell<'a>,
    /// The chain's stages, and the file that FileCheck reads if it has no pipe.
    pub stages: Vec<&'a Stage>,
    pub input_file: Option<&'a str>,
    pub text: &'a [u8],
}

impl Recovery<'_> {
    fn rerun(&self, timeout: Duration, emptied: impl Fn(u32) -> bool) -> Result<Attempt> {
        let mut shell = self.shell.without_lines(self.text, emptied)?;
        shell.timeout = timeout;
        let mut pipe = Vec::new();
        let ended = self.stages.iter().map(|stage| shell.run(stage, &mut pipe)).collect::<Result<_>>()?;
        Ok(Attempt { ended, input: self.input_file.map_or(pipe, |file| shell.read(file).unwrap_or_default()) })
    }

    /// The first instruction that makes the tool crash. Those before it stay, since they are its context.
    fn first_to_crash(&self, removed: &BTreeMap<u32, (Difference, String)>, hanging: bool) -> Result<Option<u32>> {
        let instructions = self.split.source.statements.iter().filter(|statement| statement.is_instruction);
        let lines: Vec<u32> =
            instructions.map(|statement| statement.line).filter(|line| !removed.contains_key(line)).collect();
        let timeout = if hanging { BRIEF.min(self.shell.timeout) } else { self.shell.timeout };
        let crashes = |kept: usize| {
            anyhow::Ok(
                self.rerun(timeout, |line| removed.contains_key(&line) || lines[kept..].binary_search(&line).is_ok())?
                    .crash()
                    .is_some(),
            )
        };
        if lines.is_empty() || removed.is_empty() && crashes(0)? {
            return Ok(None);
        }
        let (mut sound, mut crashing) = (
            removed.keys().next_back().map_or(0, |last| lines.partition_point(|line| line < last)).min(lines.len() - 1),
            lines.len(),
        );
        while crashing - sound > 1 {
            let middle = sound.midpoint(crashing);
            *if crashes(middle)? { &mut crashing } else { &mut sound } = middle;
        }
        Ok(Some(lines[sound]))
    }

    /// Judges an attempt, and runs the chain again without the lines that kept it from finishing.
    pub fn judge(&self, mut attempt: Attempt) -> Result<Judged> {
        let split = self.split;
        let mut removed: BTreeMap<u32, (Difference, String)> = BTreeMap::new();
        let (mut crashes, mut hangs, mut rounds, mut stuck) = (0, 0, 0, None);
        loop {
            if let Some(crash) = attempt.crash() {
                let hanging = crash.0 == Difference::Timeout;
                let (seen, most) = if hanging { (&mut hangs, MAX_HANGS) } else { (&mut crashes, MAX_CRASHES) };
                *seen += 1;
                match (*seen <= most).then(|| self.first_to_crash(&removed, hanging)).transpose()?.flatten() {
                    Some(line) => drop(removed.insert(line, crash)),
                    None => {
                        stuck = Some(crash);
                        break;
                    }
                }
            } else if split.chain.all_or_nothing && !attempt.ended[0].as_expected && rounds < MAX_REJECTION_ROUNDS {
                let (before, rejected) = (removed.len(), rejections(&attempt.ended[0].stderr));
                removed.extend(rejected.into_iter().map(|(line, said)| (line, (Difference::Rejected, said))));
                rounds += 1;
                if removed.len() == before {
                    break;
                }
            } else {
                break;
            }
            attempt = self.rerun(self.shell.timeout, |line| removed.contains_key(&line))?;
        }

        let first = &attempt.ended[0];
        let rejected = if first.stderr.is_empty() { BTreeMap::new() } else { rejections(&first.stderr) };
        let mut judged = split.judge(&attempt.input, &rejected, &|line| removed.contains_key(&line));
        let wrong_status = attempt.ended.iter().find(|ended| !ended.as_expected);
        if !first.as_expected && first.exit != Exit::Code(0) {
            let expects_it =
                |line: &u32| split.subject_at(*line).is_some_and(|at| split.subjects[at].case.kind == Kind::Reject);
            removed.extend(
                rejected
                    .into_iter()
                    .filter(|(line, _)| !expects_it(line))
                    .map(|(line, said)| (line, (Difference::Rejected, said))),
            );
        }
        for (line, (difference, said)) in removed {
            match split.subject_at(line) {
                Some(at) => {
                    judged.outcomes[at] = Outcome::failed(difference, split.subjects[at].expected.clone(), said)
                }
                None => drop(judged.residue.get_or_insert_with(|| {
                    format!(
                        "`{}`: {said}",
                        split.source.at_line(line).map_or("", |at| &split.source.statements[at].text)
                    )
                })),
            }
        }
        if let Some(ended) = wrong_status {
            // When the tool gave up as a whole, its complaint is why each instruction has no output.
            let (difference, said) = stuck.clone().unwrap_or_else(|| (Difference::Rejected, gist(&ended.stderr)));
            for outcome in judged.outcomes.iter_mut().filter(|outcome| {
                !said.is_empty()
                    && (outcome.observed == NO_OUTPUT
                        || stuck.is_some() && outcome.difference == Some(Difference::Accepted))
            }) {
                *outcome = Outcome::failed(difference, outcome.expected.clone(), said.clone());
            }
            if stuck.is_some() || judged.outcomes.iter().all(|outcome| !outcome.status.failing()) {
                judged.residue.get_or_insert(format!("{}: {said}", ended.exit));
            }
        }
        Ok(judged)
    }
}

//! A worker that answers from the world's truth, and builds nothing.

use std::collections::HashMap;

use opwatch_model::config::{Recipe, Suite};
use opwatch_model::protocol::{Corpus, Ending, Entry, Job, OlderRun, Report, Selection, Work};
use opwatch_model::{Case, CaseResult, Difference, Kind, Outcome, Status};

use super::world::{FROM_FLAG, Mishap, Rows, World, bytes, number};

/// The outside corpora that there have been, by digest.
pub type Archives = HashMap<String, Rows>;

struct Run<'a> {
    world: &'a World,
    archives: &'a Archives,
    mishap: Option<Mishap>,
}

impl Run<'_> {
    /// `None` if the commit does not build.
    fn cases(
        &self,
        commit: &str,
        (recipe, suite): (&Recipe, &Suite),
        corpus: &Corpus,
        only: Option<&Selection>,
    ) -> Option<Vec<CaseResult>> {
        let (commit, build) = (number(commit), recipe.build.as_deref().unwrap());
        let tree = self.world.tree(commit);
        if !tree.compiles || tree.uses_cmake != build.starts_with("cmake") || build.ends_with("typo") {
            return None;
        }
        let rows = match corpus {
            Corpus::Checkout { .. } => &tree.rows,
            Corpus::Commit { commit, .. } => &self.world.tree(number(commit)).rows,
            Corpus::Archive { digest, .. } => &self.archives[digest],
            Corpus::Table { .. } => panic!("no life has inquiries"),
        };
        let case_result = |(&opcode, &expected): (&usize, &Option<_>)| {
            let (name, answer) = (format!("op{opcode}"), self.world.observed(commit, opcode, self.mishap));
            let answer =
                if opcode > 1 && suite.command.as_ref().unwrap().ends_with("--wrong") { FROM_FLAG } else { answer };
            let written = expected.map_or(Outcome::NOT_GIVEN.into(), |expected| bytes(opcode, expected));
            let outcome = match () {
                () if self.mishap == Some(Mishap::Stall) => Outcome::failed(Difference::Timeout, written, "timed out"),
                () if suite.command.as_ref().unwrap().ends_with("typo") => {
                    Outcome::failed(Difference::Rejected, written, "usage")
                }
                () if expected.is_none_or(|expected| expected == answer) => {
                    Outcome::new(Status::Pass, written, bytes(opcode, answer))
                }
                () => Outcome::failed(Difference::OtherBytes, written, bytes(opcode, answer)),
            };
            let (variant, context, twin) = Default::default();
            let case = Case { kind: Kind::Encode, input: name.clone(), opcode: name, variant, context, twin };
            CaseResult { case, outcome, locations: Vec::new() }
        };
        let chosen = |own: &CaseResult| only.is_none_or(|only| only.keys.contains(&own.case.key()));
        Some(rows.iter().map(case_result).filter(chosen).collect())
    }

    fn entries(&self, job: &Job, report: &mut Report) -> Option<Vec<Entry>> {
        let own_way = (&job.recipe, &job.suite);
        let once = |only| {
            Some(self.cases(&job.commit, own_way, &job.corpus, only)?.into_iter().map(Entry::CaseResult).collect())
        };
        let (selection, times, beside) = match &job.work {
            Work::All => return once(None),
            Work::Only(selection) => return once(Some(selection)),
            Work::Repeat { selection, times, beside } => (Some(selection), *times, beside),
            work => panic!("no life needs {work:?}"),
        };
        let mut firsts = Vec::new();
        if let Some(older) = beside {
            let as_before = || {
                self.cases(
                    &older.commit,
                    older.own_way.as_deref().map(|(recipe, suite)| (recipe, suite))?,
                    &older.corpus,
                    selection,
                )
            };
            firsts = self.cases(&older.commit, own_way, &older.corpus, selection).or_else(as_before)?;
            report.older = Some(OlderRun { clean: true, built: false, entries: firsts.len() });
        }
        firsts.extend(self.cases(&job.commit, own_way, &job.corpus, selection)?);
        let tally = |first: CaseResult| Entry::Tally {
            key: first.case.key(),
            failures: if first.outcome.status.failing() { times } else { 0 },
            unsteady: false,
            answer: u128::from_le_bytes(opwatch_model::digest([&first.outcome.observed])) as u64,
            hung: false,
            first: Some(first),
        };
        Some(firsts.into_iter().map(tally).collect())
    }
}

/// The upload of a job's result.
pub fn perform(world: &mut World, archives: &Archives, job: &Job) -> Vec<u8> {
    let mishap = world.mishap.take_if(|_| matches!(job.work, Work::All));
    let mut report = Report { clean: true, ..Report::not_run(Ending::Done, String::new()) };
    let entries = Run { world, archives, mishap }.entries(job, &mut report);
    report.ending = match &entries {
        None => Ending::BuildFailed,
        Some(_) if mishap == Some(Mishap::CouldNotRun) => Ending::CouldNotRun,
        Some(_) => Ending::Done,
    };
    let entries =
        entries.into_iter().flatten().filter(|_| report.ending == Ending::Done).map(|entry| serde_json::json!(entry));
    let lines: String =
        [serde_json::json!(report)].into_iter().chain(entries).map(|line| format!("{line}\n")).collect();
    zstd::encode_all(lines.as_bytes(), 1).unwrap()
}

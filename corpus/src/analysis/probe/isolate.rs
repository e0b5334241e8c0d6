//! Getting answers where any number of the questions may crash the tool.
//!
//! A suite's run isolates every guilty row. Here one fault can crash thousands of probes, and a few
//! examples are enough. So a change that has crashed one instruction is kept out of later batches
//! and tried on only a few others, and a group that has given its examples is not searched further.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::Result;

use crate::base::parallel::parallel;
use crate::base::row::Row;
use crate::tool::driver::Answer;

/// How many guilty rows of one group are isolated. Fewer where the group is a whole opcode.
const SWEEP_EXAMPLES: usize = 6;
const OPCODE_EXAMPLES: usize = 2;

/// The answers of one run of the tool, or the answer of whichever row is guilty.
pub type Attempt = Result<Vec<Answer>, Answer>;

/// Runs the questions at some places. It is told whether they are part of a run that failed.
type Run<'a> = &'a (dyn Fn(&[usize], bool) -> Result<Attempt> + Sync);

#[derive(Clone, Copy)]
pub struct Plan {
    /// The most in one run.
    pub rows: usize,
    pub jobs: usize,
    /// How many guilty rows of one change are isolated.
    pub witnesses: usize,
}

struct Search<'a> {
    questions: &'a [Question<'a>],
    run: Run<'a>,
    answers: Vec<Option<Answer>>,
    witnesses: usize,
    guilty_groups: HashMap<(&'a str, &'a str), usize>,
    guilty_changes: &'a mut HashMap<u32, usize>,
    /// The rows that were kept out of their batches, by their change. `None` once it is their turn.
    suspects: Option<BTreeMap<u32, Vec<usize>>>,
}

/// A question that was given up has no answer. Which ones are does not depend on `jobs`.
pub fn answer(
    questions: &[Question],
    plan: Plan,
    guilty_changes: &mut HashMap<u32, usize>,
    run: Run,
) -> Result<Vec<Option<Answer>>> {
    let (count, witnesses) = (questions.len(), plan.witnesses);
    let (answers, guilty_groups, suspects) = (vec![None; count], HashMap::new(), Some(BTreeMap::new()));
    let mut search = Search { questions, run, answers, witnesses, guilty_groups, guilty_changes, suspects };
    let size = count.div_ceil(count.div_ceil(plan.rows).max(1)).max(1);
    let mut waiting: VecDeque<Vec<usize>> =
        (0..count).step_by(size).map(|start| (start..count.min(start + size)).collect()).collect();
    // Waves grow while nothing crashes. What one crash teaches may save the rest of its wave.
    let mut wave = 2;
    while !waiting.is_empty() {
        let mut batches: Vec<Vec<usize>> =
            waiting.drain(..wave.min(waiting.len())).map(|rows| search.classify(&rows)).collect();
        batches.retain(|rows| !rows.is_empty());
        let mut failed = Vec::new();
        for (attempt, rows) in parallel(plan.jobs, &batches, |rows| run(rows, false)).into_iter().zip(batches) {
            failed.extend((search.record(&rows, attempt?) && rows.len() > 1).then_some(rows));
        }
        wave = if failed.is_empty() { 64.min(4 * wave) } else { 2 };
        while let Some(rows) = failed.pop() {
            if failed.is_empty() { search.settle(&rows, true).map(drop)? } else { waiting.push_front(rows) }
        }
    }
    search
        .suspects
        .take()
        .into_iter()
        .flat_map(BTreeMap::into_values)
        .try_for_each(|rows| search.settle_suspects(&rows))?;
    Ok(search.answers)
}

impl Search<'_> {
    /// The rows without the suspects, which are kept for later.
    fn classify(&mut self, rows: &[usize]) -> Vec<usize> {
        let mut rows = rows.to_vec();
        if let Some(suspects) = self.suspects.as_mut().filter(|_| !self.guilty_changes.is_empty()) {
            for at in rows.extract_if(.., |at| self.guilty_changes.contains_key(&self.questions[*at].change)) {
                suspects.entry(self.questions[at].change).or_default().push(at);
            }
        }
        rows
    }

    /// Keeps what a run gave. Says whether it held a guilty row.
    fn record(&mut self, rows: &[usize], attempt: Attempt) -> bool {
        let failed = attempt.is_err();
        match (attempt, rows) {
            (Ok(answers), _) => rows.iter().zip(answers).for_each(|(&at, answer)| self.answers[at] = Some(answer)),
            (Err(case_result), &[at]) => {
                // Waiting for a hang is slow, so one is enough.
                let weight = if case_result == Answer::TimedOut { SWEEP_EXAMPLES } else { 1 };
                let Question { group, change, .. } = self.questions[at];
                *self.guilty_groups.entry(group).or_default() += weight;
                if change != 0 {
                    *self.guilty_changes.entry(change).or_default() += weight;
                }
                self.answers[at] = Some(case_result);
            }
            (Err(_), _) => {}
        }
        failed
    }

    fn attempt(&mut self, rows: &[usize]) -> Result<bool> {
        Ok(!rows.is_empty() && self.record(rows, (self.run)(rows, true)?))
    }

    /// Whether a row's change has been shown guilty often enough.
    fn witnessed(&self, row: usize) -> bool {
        self.guilty_changes.get(&self.questions[row].change).is_some_and(|&found| found >= self.witnesses)
    }

    /// Answers what it can of some rows, which may be known to hold a guilty one. Says whether they may.
    fn settle(&mut self, all: &[usize], failed: bool) -> Result<bool> {
        let rows = self.classify(all);
        let classified = rows.len() < all.len();
        if !failed || classified || rows.len() == 1 {
            let failed = self.attempt(&rows)?;
            if !failed || rows.len() == 1 {
                return Ok(failed || classified);
            }
        }
        let (group, middle) = (|at: usize| self.questions[rows[at]].group, rows.len() / 2);
        let examples = if group(0).1.is_empty() { OPCODE_EXAMPLES } else { SWEEP_EXAMPLES };
        let cut = match (1..rows.len()).filter(|&at| group(at - 1) != group(at)).min_by_key(|at| at.abs_diff(middle)) {
            _ if self.suspects.is_none() && self.witnessed(rows[0]) => return Ok(true),
            Some(border) => border,
            None if self.guilty_groups.get(&group(0)).is_some_and(|&found| found >= examples) => return Ok(true),
            None => middle,
        };
        let before = self.settle(&rows[..cut], false)?;
        self.settle(&rows[cut..], !before)?;
        Ok(true)
    }

    /// Takes rows of one change. Where it crashes them all, trying a few alone is the quickest way to see that.
    fn settle_suspects(&mut self, rows: &[usize]) -> Result<()> {
        if !self.attempt(rows)? || rows.len() == 1 {
            return Ok(());
        }
        for &at in rows.iter().step_by((rows.len() / self.witnesses).max(1)) {
            if self.witnessed(at) {
                return Ok(());
            }
            self.attempt(&[at])?;
        }
        let open: Vec<usize> = rows.iter().copied().filter(|&at| self.answers[at].is_none()).collect();
        self.settle(&open, false).map(drop)
    }
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Bytes(&'a [u8]),
    Text(&'a str),
    /// An instruction to run, with its inputs and outputs.
    State(&'a Row),
}

pub struct Question<'a> {
    pub input: Input<'a>,
    /// An opcode, and maybe one of its sweeps. Neighbours of one group are given up together.
    pub group: (&'a str, &'a str),
    /// As [`Probe::change`](super::Probe::change).
    pub change: u32,
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use proptest::prelude::*;

    use super::*;

    const VALUES: usize = 50;

    /// Sweeps a field of each opcode. Gives the answers, and how often the tool ran.
    fn sweep(opcodes: usize, jobs: usize, crashes: impl Fn(usize) -> bool + Sync) -> (Vec<Option<Answer>>, usize) {
        let names: Vec<String> = (0..opcodes).map(|opcode| opcode.to_string()).collect();
        let question = |at: usize| Question {
            input: Input::Text(""),
            group: (&names[at / VALUES], ""),
            change: (at % VALUES + 1) as u32,
        };
        let questions: Vec<Question> = (0..opcodes * VALUES).map(question).collect();
        let runs = AtomicUsize::new(0);
        let run = |rows: &[usize], _| {
            runs.fetch_add(1, Ordering::Relaxed);
            let answers = rows.iter().map(|at| Answer::Text(at.to_string())).collect();
            Ok(if rows.iter().any(|&at| crashes(at)) { Err(Answer::Crashed(String::new())) } else { Ok(answers) })
        };
        let answers = answer(&questions, Plan { rows: 300, jobs, witnesses: 4 }, &mut HashMap::new(), &run).unwrap();
        (answers, runs.into_inner())
    }

    #[test]
    fn a_value_that_crashes_every_opcode_costs_few_runs_and_no_other_answer() {
        let (answers, runs) = sweep(120, 1, |at| at % VALUES == 7);
        assert!(
            answers
                .iter()
                .enumerate()
                .all(|(at, answer)| matches!(answer, Some(Answer::Text(_))) == (at % VALUES != 7))
        );
        assert!(runs < 50, "{runs}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn answers_are_their_own_and_few_crashes_lose_none(bad in prop::collection::hash_set(0..20 * VALUES, 0..40)) {
            let (answers, _) = sweep(20, 1, |at| bad.contains(&at));
            for (at, answer) in answers.iter().enumerate() {
                let right = if bad.contains(&at) { Answer::Crashed(String::new()) } else { Answer::Text(at.to_string()) };
                prop_assert!(answer.as_ref().map_or(bad.len() > 2, |answer| *answer == right), "{at}: {answer:?}");
            }
            prop_assert_eq!(answers, sweep(20, 3, |at| bad.contains(&at)).0);
        }
    }
}

//! Batch, then isolate: one bad instruction never fails its neighbours.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::driver::{Answer, Batch, BatchFailure, CouldNotRun, Driver, NOT_FOUND};
use crate::base::host::Exit;
use crate::base::parallel::until_error;

/// How many rows are tried alone before a tool that fails with no input is taken to fail on all.
const SAMPLE_ROWS: usize = 5;

/// What to make of a tool that can't run at all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unusable {
    /// The suite did not run. A tool that dies by a signal still fails every case.
    IsError,
    /// Every case fails, as when the tool is known to have run on this build.
    FailsAll,
}

struct Isolation<'a> {
    driver: &'a dyn Driver,
    whole: Batch<'a>,
    answers: Vec<Option<Answer>>,
    /// The longest that a run with answers has taken.
    slowest: Option<Duration>,
    /// A row that the tool has answered.
    answered: Option<usize>,
}

/// Answers every row. The first `run_alone` rows are expected to crash or hang, and run alone.
pub fn ask_all(driver: &dyn Driver, whole: Batch, run_alone: usize, unusable: Unusable) -> Result<Vec<Answer>> {
    let count = whole.rows.len();
    let mut isolation = Isolation { driver, whole, answers: vec![None; count], slowest: None, answered: None };
    let size = driver.batch_rows();
    let batches: Vec<Range<usize>> = (run_alone..count).step_by(size).map(|at| at..count.min(at + size)).collect();
    // Batches overlap until one fails. From then on the tool has the machine to itself, since time is measured.
    if driver.is_concurrent() && batches.len() > 1 {
        let isolation = Mutex::new(&mut isolation);
        let _ = until_error(whole.host.jobs(), &batches, |range| {
            let (started, rows) = (Instant::now(), &whole.rows[range.clone()]);
            let answers = driver.ask(Batch { rows, ..whole }).map_err(drop)?;
            isolation.lock().map_err(drop)?.keep(range.clone(), answers, started).map_err(drop)
        });
    }
    let mut tool_checked = false;
    for range in batches.into_iter().chain((0..run_alone).map(|at| at..at + 1)) {
        if isolation.answers[range.start].is_some() {
            continue;
        }
        let Some((answer, hint, exit)) = isolation.attempt(range.clone(), whole.timeout)? else { continue };
        isolation.ensure_able(&answer, exit)?;
        if !std::mem::replace(&mut tool_checked, true) && isolation.slowest.is_none() && isolation.fails_always()? {
            return match answer {
                Answer::Crashed(said) | Answer::Nonsense(said)
                    if unusable == Unusable::IsError && exit.signal().is_none() =>
                {
                    bail!("the tool fails even with no input: {said}")
                }
                _ => Ok(vec![answer; count]),
            };
        }
        isolation.split(range, answer, hint)?;
    }
    Ok(isolation.answers.into_iter().flatten().collect())
}

impl Isolation<'_> {
    /// Runs some rows and keeps their answers, or says what went wrong.
    fn attempt(&mut self, range: Range<usize>, timeout: Duration) -> Result<Option<(Answer, Option<usize>, Exit)>> {
        let (started, rows) = (Instant::now(), &self.whole.rows[range.clone()]);
        match self.driver.ask(Batch { rows, timeout, ..self.whole }) {
            Err(BatchFailure::Unsupported(why)) => {
                self.answers[range].fill(Some(Answer::Unsupported(why)));
                Ok(None)
            }
            Ok(answers) => self.keep(range, answers, started).map(|()| None),
            Err(BatchFailure::Batch { answer, hint, exit }) => Ok(Some((answer, hint, exit))),
            Err(BatchFailure::Fatal(error)) => Err(error),
        }
    }

    fn keep(&mut self, range: Range<usize>, answers: Vec<Answer>, started: Instant) -> Result<()> {
        ensure!(answers.len() == range.len(), "the driver gave {} answers to {} rows", answers.len(), range.len());
        self.slowest = self.slowest.max(Some(started.elapsed()));
        self.answered = self.answered.or(range.clone().next());
        self.answers.splice(range, answers.into_iter().map(Some));
        Ok(())
    }

    /// No input, and then a few rows alone.
    fn samples(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let count = self.answers.len();
        std::iter::once(0..0).chain((0..count).step_by(count.div_ceil(SAMPLE_ROWS)).map(|at| at..at + 1))
    }

    /// After a hang or a missing program, fails unless the tool can still answer something.
    fn ensure_able(&mut self, answer: &Answer, exit: Exit) -> Result<()> {
        let fault = match answer {
            Answer::TimedOut => CouldNotRun::Hangs,
            Answer::Crashed(said) if exit == NOT_FOUND => CouldNotRun::Missing(said.clone()),
            _ => return Ok(()),
        };
        // A pipeline that lacks a program still gives no answers to no input.
        let samples = self.samples().skip(usize::from(exit == NOT_FOUND));
        for range in self.answered.map_or_else(|| samples.collect(), |at| Vec::from_iter(Some(at..at + 1))) {
            if self.attempt(range, self.whole.timeout)?.is_none_or(|(_, _, again)| again != exit) {
                return Ok(());
            }
        }
        bail!(fault)
    }

    fn fails_always(&mut self) -> Result<bool> {
        for range in self.samples() {
            if self.attempt(range, self.whole.timeout)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Splits a failed range until the guilty rows stand alone.
    fn split(&mut self, range: Range<usize>, answer: Answer, hint: Option<usize>) -> Result<()> {
        let mut failed = vec![(range, answer, hint)];
        while let Some((Range { start, end }, answer, hint)) = failed.pop() {
            if end - start == 1 {
                self.answers[start] = Some(answer);
                continue;
            }
            // A tool that buffers its output gives a hint that is too early, so the rest is halved too.
            let suspect = hint.map(|at| start + at).filter(|&at| at < end);
            let rest = suspect.map_or(start, |at| at + 1);
            let cuts = [start, suspect.unwrap_or(start), rest, rest.midpoint(end), end];
            for part in cuts.windows(2).map(|cut| cut[0]..cut[1]).filter(|part| !part.is_empty()) {
                // Only a row alone gets the full time. Cutting a group short just splits it again.
                let brief =
                    self.slowest.filter(|_| part.len() > 1).map(|slowest| 4 * slowest + Duration::from_millis(500));
                let timeout = brief.map_or(self.whole.timeout, |brief| brief.min(self.whole.timeout));
                let Some((answer, hint, exit)) = self.attempt(part.clone(), timeout)? else { continue };
                self.ensure_able(&answer, exit)?;
                failed.push((part, answer, hint));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::base::host::{Call, Finished, Host};
    use crate::base::row::Row;
    use crate::tool::driver::Direction;

    struct NoHost;

    impl Host for NoHost {
        fn run(&self, _: Call) -> Result<Finished> {
            bail!("no process is expected")
        }
        fn find(&self, _: &str) -> Option<std::path::PathBuf> {
            None
        }
        fn log(&self, _: &str) {}
        fn jobs(&self) -> usize {
            2
        }
    }

    /// Echoes rows, and dies on `bad` ones with a hint that may be wrong.
    struct Fragile {
        hint: Option<usize>,
        broken: bool,
    }

    impl Driver for Fragile {
        fn can(&self, _: Direction) -> bool {
            true
        }
        fn batch_rows(&self) -> usize {
            16
        }
        fn is_concurrent(&self) -> bool {
            true
        }
        fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
            if self.broken || batch.rows.iter().any(|row| row.asm == "bad") {
                return Err(BatchFailure::Batch {
                    answer: Answer::Crashed("died".into()),
                    hint: self.hint,
                    exit: Exit::Code(1),
                });
            }
            Ok(batch.rows.iter().map(|row| Answer::Text(row.asm.clone())).collect())
        }
    }

    fn ask(driver: &dyn Driver, bad: &[bool], run_alone: usize) -> Result<Vec<Answer>> {
        let row =
            |(at, &bad): (usize, &bool)| Row { asm: if bad { "bad".into() } else { at.to_string() }, ..Row::default() };
        let rows: Vec<Row> = bad.iter().enumerate().map(row).collect();
        let rows: Vec<&Row> = rows.iter().collect();
        let batch = Batch {
            host: &NoHost,
            direction: Direction::Decode,
            variant: "",
            rows: &rows,
            timeout: Duration::from_secs(1),
        };
        ask_all(driver, batch, run_alone.min(rows.len()), Unusable::IsError)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_guilty_rows_fail(bad in prop::collection::vec(prop::bool::weighted(0.15), 1..60), hint in prop::option::of(0..70usize), run_alone in 0..4usize) {
            let answers = ask(&Fragile { hint, broken: false }, &bad, run_alone).unwrap();
            let expected = bad.iter().enumerate().map(|(at, &bad)| if bad { Answer::Crashed("died".into()) } else { Answer::Text(at.to_string()) });
            prop_assert_eq!(answers, expected.collect::<Vec<_>>());
        }
    }

    /// Answers this many batches, and then hangs. It counts the batches.
    struct Stalling(usize, std::sync::atomic::AtomicUsize);

    impl Driver for Stalling {
        fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
            if self.1.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= self.0 {
                return Err(BatchFailure::Batch { answer: Answer::TimedOut, hint: None, exit: Exit::TimedOut });
            }
            Fragile { hint: None, broken: false }.ask(batch)
        }
    }

    #[test]
    fn a_stall_at_any_moment_fails_no_case_and_costs_few_timeouts() {
        let bad: Vec<bool> = (0..15_000).map(|at| at == 5007).collect();
        for sound in 0..20 {
            let driver = Stalling(sound, 0.into());
            let error = ask(&driver, &bad, 0).unwrap_err();
            assert!(error.is::<CouldNotRun>() && driver.1.into_inner() <= sound + 2 + SAMPLE_ROWS, "{sound}: {error}");
        }
    }

    #[test]
    fn a_tool_that_cannot_start_fails_no_case() {
        let error = ask(&Fragile { hint: None, broken: true }, &[false; 40], 0).unwrap_err();
        assert_eq!(error.to_string(), "the tool fails even with no input: died");
    }
}

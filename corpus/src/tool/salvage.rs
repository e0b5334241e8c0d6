//! Assembling a file without the instructions that the assembler refuses, dies on or hangs on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::driver::{Answer, BatchFailure, CouldNotRun, NOT_FOUND};

/// The search may take so many times the limit for one run.
const PATIENCE: u32 = 5;

pub enum Attempt<T> {
    Made(T),
    /// The tool named these instructions, by their place.
    Refused(BTreeMap<usize, String>),
    /// It named none. This is the answer for the one that is to blame.
    Failed(Answer),
}

impl<T> Attempt<T> {
    /// An error means that the tool can't be run at all.
    pub fn failed(failure: BatchFailure) -> Result<Self> {
        match failure {
            BatchFailure::Batch { answer: Answer::Crashed(said), exit: NOT_FOUND, .. } => {
                bail!(CouldNotRun::Missing(said))
            }
            BatchFailure::Batch { answer, .. } => Ok(Self::Failed(answer)),
            BatchFailure::Unsupported(why) => Ok(Self::Failed(Answer::Unsupported(why))),
            BatchFailure::Fatal(error) => Err(error),
        }
    }
}

/// What was made, and the answers of the instructions that had to be left out for that. Or why nothing could be.
pub type Salvaged<T> = Result<(T, BTreeMap<usize, Answer>), Answer>;

/// Tells an attempt whether to keep an instruction.
pub type Keeps<'a> = &'a dyn Fn(usize) -> bool;

/// Makes what can be made of a file of `count` instructions. If it hangs with none of them, the machine may have stalled.
pub fn salvage<T>(
    count: usize,
    timeout: Duration,
    attempt: impl Fn(Keeps, Duration) -> Result<Attempt<T>>,
) -> Result<Salvaged<T>> {
    let (mut left_out, started, mut limit) = (BTreeMap::new(), Instant::now(), timeout);
    // The file is known to do with only the instructions before this one.
    let mut sound: Option<usize> = None;
    loop {
        let mut answer = match attempt(&|at| !left_out.contains_key(&at), limit)? {
            Attempt::Made(made) => return Ok(Ok((made, left_out))),
            Attempt::Refused(named)
                if named.keys().any(|at| !left_out.contains_key(at)) && started.elapsed() < PATIENCE * timeout =>
            {
                left_out = named.into_iter().map(|(at, said)| (at, Answer::Rejected(said))).chain(left_out).collect();
                continue;
            }
            Attempt::Refused(named) => {
                return Ok(Err(Answer::Rejected(named.into_values().next().unwrap_or_default())));
            }
            Attempt::Failed(answer) => answer,
        };
        if sound.is_none() {
            let bare = Instant::now();
            match attempt(&|_| false, timeout)? {
                Attempt::Made(_) => limit = timeout.min(20 * bare.elapsed() + Duration::from_secs(2)),
                _ => return Ok(Err(answer)),
            }
        }
        let (mut good, mut bad) = (sound.unwrap_or(0), count);
        if good == bad || started.elapsed() > PATIENCE * timeout {
            return Ok(Err(answer));
        }
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            match attempt(&|at| at < middle && !left_out.contains_key(&at), limit)? {
                Attempt::Failed(own) => (bad, answer) = (middle, own),
                _ => good = middle,
            }
        }
        // A stall that came and went is no instruction's fault.
        if answer == Answer::TimedOut
            && !matches!(
                attempt(&|at| at < bad && !left_out.contains_key(&at), limit)?,
                Attempt::Failed(Answer::TimedOut)
            )
        {
            bail!(CouldNotRun::Hangs);
        }
        left_out.insert(good, answer);
        sound = Some(bad);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_guilty_instructions_are_left_out() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let lines: Vec<u8> = (0..rng.usize(..30)).map(|_| rng.u8(..8)).collect();
            let attempt = |keeps: Keeps, _| {
                let with = |fault| (0..lines.len()).filter(|&at| keeps(at) && lines[at] == fault).collect::<Vec<_>>();
                Ok(match (&with(0)[..], &with(1)[..]) {
                    ([], []) => Attempt::Made(()),
                    ([], [first, ..]) => Attempt::Refused([(*first, "no".into())].into()),
                    _ => Attempt::Failed(Answer::Crashed("died".into())),
                })
            };
            let ((), left_out) = salvage(lines.len(), Duration::from_secs(60), attempt).unwrap().unwrap();
            let answers = [Answer::Crashed("died".into()), Answer::Rejected("no".into())];
            let guilty =
                lines.iter().enumerate().filter_map(|(at, &own)| Some((at, answers.get(usize::from(own))?.clone())));
            assert_eq!(left_out, guilty.collect(), "{lines:?}");
        }
    }
}

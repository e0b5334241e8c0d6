//! With several references, saying who stands alone.

use anyhow::Result;

use super::bench::Bench;
use super::judge::Judge;
use super::trial::{Trial, Verdict};

/// Puts the first `sample` trials, and every later one that differs, to the other references. A difference stands
/// unless one of them sides with the tool.
pub fn gather(bench: &Bench, trials: &mut [Trial], sample: usize) -> Result<()> {
    let asked: Vec<usize> = (0..trials.len()).filter(|&at| at < sample || trials[at].proof().is_some()).collect();
    let mut opinions: Vec<Vec<Verdict>> = Vec::new();
    for at in 1..bench.references.len() {
        let mut judge = Judge::new(bench, at, &trials[..sample])?;
        judge.add_foreign(asked.iter().map(|&at| trials[at].untried()).collect())?;
        judge.settle();
        opinions.push(judge.trials.into_iter().map(|trial| trial.verdict).collect());
    }
    for (place, &at) in asked.iter().enumerate().filter(|_| !opinions.is_empty()) {
        let verdicts =
            || [&trials[at].verdict].into_iter().chain(opinions.iter().map(|own| &own[place])).zip(&bench.references);
        let named = |is_wanted: fn(&Verdict) -> bool| -> Vec<&str> {
            verdicts().filter(|(own, _)| is_wanted(own)).map(|(_, second)| second.name.as_str()).collect()
        };
        let (with, against) = (named(|own| *own == Verdict::Agrees), named(|own| matches!(own, Verdict::Differs(_))));
        match (&mut trials[at].verdict, &with[..], &against[..]) {
            (_, _, []) => {}
            (verdict, [_, ..], [alone]) => *verdict = Verdict::Unproven(format!("the reference {alone} stands alone")),
            (verdict, [_, ..], _) => {
                *verdict = Verdict::Unproven(format!(
                    "the references are split, and {} sides with the tool",
                    with.join(" and ")
                ))
            }
            (Verdict::Differs(proof), [], [_, _, ..]) => {
                proof.note += &format!("; the tool stands alone against {}", against.join(" and "))
            }
            (Verdict::Differs(proof), [], _) => proof.note += "; no other reference can tell",
            (verdict, [], _) => {
                *verdict = Verdict::Unproven(format!(
                    "only {} finds a difference, and the first reference can't tell",
                    against.join(" and ")
                ))
            }
        }
    }
    Ok(())
}

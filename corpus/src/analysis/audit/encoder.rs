//! Judging an encoder: the reference decodes both tools' bytes.

use anyhow::Result;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::target::Family;
use opwatch_model::{Difference, Kind};

use super::bench::{assemble, decode};
use super::decoder::{MAY_BE_ALIAS, align};
use super::effect::{self, Effect};
use super::judge::Judge;
use super::spelling::bare;
use super::targets::Targets;
use super::trial::{Proof, Trial, Verdict};
use crate::evaluate::explain::NO_INSTRUCTION;
use crate::evaluate::tool::show;
use crate::tool::driver::Answer;

/// Gives each text the bytes that this reference makes of it. One that it refuses keeps those that it has.
pub fn expect(judge: &Judge, trials: &mut [Trial]) -> Result<()> {
    // x86's assemblers read one another's addresses in different ways.
    let is_safe = |text: &&str| judge.bench.family != Family::X86 || !text.contains('[');
    let texts = trials.iter().map(|trial| Some(trial.text.as_str()).filter(is_safe).unwrap_or_default());
    let assembled = assemble(&judge.reference, texts)?;
    trials.iter_mut().zip(assembled).for_each(|(trial, bytes)| bytes.into_iter().for_each(|bytes| trial.bytes = bytes));
    Ok(())
}

pub fn judge(judge: &mut Judge, trials: &mut [Trial]) -> Result<()> {
    let answers = judge.tool.ask(&trials.iter().map(|trial| trial.question(Kind::Encode)).collect::<Vec<_>>())?;
    let (mut differing, mut same) = (Vec::new(), Vec::new());
    for (trial, answer) in trials.iter_mut().zip(answers) {
        match answer {
            None => {}
            Some(Answer::Bytes(bytes)) if bytes == trial.bytes => {
                trial.verdict = Verdict::Agrees;
                same.push(&*trial);
            }
            // An assembler may take a mnemonic that it lacks for a label.
            Some(Answer::Bytes(bytes)) if bytes.is_empty() => {
                trial.take_failure(&Answer::Rejected("(no bytes)".into()))
            }
            Some(Answer::Bytes(bytes)) => differing.push((trial, bytes)),
            Some(answer @ Answer::Relocated(..)) => {
                trial.observed = Some(show(&trial.row(), &answer));
                trial.verdict = Verdict::Unproven("the tool leaves its bytes to a linker".into());
            }
            Some(failure) => trial.take_failure(&failure),
        }
    }
    let texts = decode(&judge.reference, differing.iter().flat_map(|(trial, given)| [&trial.bytes[..], given]))?;
    let family = judge.bench.family;
    let targets = *judge.targets.get_or_insert_with(|| {
        let pairs = texts.chunks(2).zip(&differing);
        let pairs =
            pairs.filter_map(|(pair, own)| Some((bare(pair[0].as_ref()?), bare(pair[1].as_ref()?), own.1.len())));
        Targets::learn(family, pairs.chain(same.iter().map(|own| (&*own.text, &*own.text, own.bytes.len()))))
    });
    for ((trial, given), pair) in differing.into_iter().zip(texts.chunks(2)) {
        trial.observed = Some(hex::encode(&given));
        let (length, given) = (given.len(), Encoding::from_bytes(given));
        let mask = Encoding::from_bytes(trial.bytes.clone()).xor(&given);
        let proof = |note: String| Proof { mask, ..Proof::new(Difference::WrongBytes, note) };
        trial.verdict = match pair {
            [Some(right), Some(meant)] => {
                let (right, mut aligned) = (bare(right), bare(meant).to_owned());
                // A branch of another length reaches one place by another distance.
                let is_branch = crate::base::branches::reach(family, right).is_some();
                match align(&targets, right, &mut aligned, length, Difference::WrongBytes).filter(|_| is_branch) {
                    Some(Verdict::Agrees) => Verdict::Agrees,
                    _ if is_branch && length != trial.bytes.len() => {
                        Verdict::Unproven("the branch has another length".into())
                    }
                    Some(verdict @ Verdict::Unproven(_)) => verdict,
                    _ => match effect::compare(family, right, bare(meant)) {
                        Effect::Same => Verdict::Agrees,
                        Effect::Unknown => Verdict::Unproven(MAY_BE_ALIAS.into()),
                        Effect::Other => proof(format!("decodes to “{meant}”")).between(right, bare(meant)).into(),
                    },
                }
            }
            [Some(_), None] => Proof { place: "encoding".into(), ..proof(NO_INSTRUCTION.into()) }.into(),
            _ => Verdict::Unproven("the reference can't decode its own bytes".into()),
        };
    }
    Ok(())
}

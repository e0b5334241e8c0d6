//! Judging a decoder: the reference assembles its text, and decodes the result.

use std::sync::LazyLock;

use anyhow::Result;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::parts;
use opwatch_model::isa::target::Family;
use opwatch_model::{Difference, Kind};
use regex::Regex;

use super::bench::{assemble, decode};
use super::effect::{self, Effect};
use super::judge::Judge;
use super::spelling::{Spelling, bare};
use super::targets::{self, Target, Targets};
use super::trial::{Proof, Trial, Verdict};
use super::undefined;
use crate::analysis::probe::discover::is_sound;
use crate::base::pattern::regex;
use crate::base::printed::is_undecoded;
use crate::tool::driver::Answer;

/// How disassemblers say that some bytes are no instruction.
static REFUSAL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^(\.\w|[(<*]?(illegal|invalid|unknown|undefined|unsupported|bad|d[bwdq])\b|\?)"));

pub const NO_RULE: &str = "the tool's branch targets follow no rule";
pub const MAY_BE_ALIAS: &str = "it may be an alias with the same effect";

/// Fills in the reference's texts.
pub fn expect(judge: &Judge, trials: &mut [Trial]) -> Result<()> {
    let texts = decode(&judge.reference, trials.iter().map(|trial| &trial.bytes[..]))?;
    trials
        .iter_mut()
        .zip(texts)
        .for_each(|(trial, text)| trial.text = text.filter(|own| is_sound(own)).unwrap_or_default());
    Ok(())
}

fn take(trial: &mut Trial, answer: Answer) {
    match answer {
        Answer::Text(text) if text == trial.text => trial.verdict = Verdict::Agrees,
        Answer::Text(text) => {
            let own = bare(&text);
            trial.verdict = if REFUSAL.is_match(own) || is_undecoded(own) {
                Verdict::Lacking
            } else if trial.text.is_empty() {
                Verdict::Unproven("the reference takes the bytes for no instruction".into())
            } else if Spelling::new(own) == Spelling::new(bare(&trial.text)) {
                Verdict::Agrees
            } else {
                Verdict::Open { text: own.to_owned(), is_usual: false }
            };
            trial.observed = Some(text);
        }
        failure => trial.take_failure(&failure),
    }
    if trial.text.is_empty() && trial.verdict == Verdict::Lacking {
        trial.verdict = Verdict::Void;
    }
}

/// The verdict on a target that differs. `None` if the rest of the text has yet to be judged.
pub fn align(
    targets: &Targets,
    right: &str,
    given: &mut String,
    length: usize,
    difference: Difference,
) -> Option<Verdict> {
    match targets.compare(right, given, length) {
        Target::None => None,
        Target::Same(aligned) => {
            *given = aligned;
            (Spelling::new(given) == Spelling::new(right)).then_some(Verdict::Agrees)
        }
        Target::Unknown => Some(Verdict::Unproven(NO_RULE.into())),
        Target::Other => {
            let right = Spelling::new(right);
            let proof = Proof::new(difference, "the target is not where the tool's other branches would put it");
            Some(proof.at(&right, right.values.len().saturating_sub(1), right.values.last()).into())
        }
    }
}

/// x86's assemblers leave a branch to a bare number to the linker.
fn for_assembler(family: Family, right: &str, text: &str) -> String {
    let is_branch = family == Family::X86 && crate::base::branches::reach(family, right).is_some();
    targets::split(text).filter(|_| is_branch).map_or(text.to_owned(), |(before, ..)| format!("{before}.+8"))
}

pub fn judge(judge: &mut Judge, trials: &mut [Trial]) -> Result<()> {
    let answers = judge.tool.ask(&trials.iter().map(|trial| trial.question(Kind::Decode)).collect::<Vec<_>>())?;
    trials.iter_mut().zip(answers).for_each(|(trial, answer)| answer.into_iter().for_each(|own| take(trial, own)));
    let family = judge.bench.family;
    let targets = *judge.targets.get_or_insert_with(|| {
        let answered = trials.iter().filter(|trial| matches!(trial.verdict, Verdict::Agrees | Verdict::Open { .. }));
        Targets::learn(family, answered.map(|own| (bare(&own.text), bare(own.observed()), own.bytes.len())))
    });
    let mut open: Vec<(&mut Trial, String)> = Vec::new();
    for trial in trials.iter_mut() {
        let Verdict::Open { text, .. } = &mut trial.verdict else { continue };
        match align(&targets, bare(&trial.text), text, trial.bytes.len(), Difference::WrongText) {
            Some(verdict) => trial.verdict = verdict,
            None => {
                let text = for_assembler(family, &trial.text, text);
                open.push((trial, text));
            }
        }
    }

    let given = assemble(&judge.reference, open.iter().map(|(_, text)| text.as_str()))?;
    let mut rest = Vec::new();
    for ((trial, _), given) in open.into_iter().zip(given) {
        match given {
            Some(given) if given == trial.bytes => trial.verdict = Verdict::Agrees,
            given => rest.push((for_assembler(family, &trial.text, bare(&trial.text)), trial, given)),
        }
    }
    let usual = assemble(&judge.reference, rest.iter().map(|own| own.0.as_str()))?;
    let (mut assembled, has_assembler) = (Vec::new(), judge.reference.can_encode());
    for ((_, trial, given), usual) in rest.into_iter().zip(usual) {
        match (given, &mut trial.verdict) {
            (Some(given), _) if usual.as_ref() == Some(&given) => trial.verdict = Verdict::Agrees,
            (Some(given), _) => assembled.push((trial, given, usual)),
            (None, Verdict::Open { is_usual, .. }) => {
                *is_usual = if has_assembler { usual.as_ref() == Some(&trial.bytes) } else { family != Family::X86 }
            }
            (None, _) => {}
        }
    }
    let meant = decode(&judge.reference, assembled.iter().map(|own| &own.1[..]))?;
    for ((trial, given, usual), meant) in assembled.into_iter().zip(meant) {
        trial.verdict = by_meaning(family, trial, given, usual, meant);
    }
    Ok(())
}

/// `given` and `usual` are what the tool's text and the reference's assemble to, and `meant` is what `given` decodes to.
fn by_meaning(family: Family, trial: &Trial, given: Vec<u8>, usual: Option<Vec<u8>>, meant: Option<String>) -> Verdict {
    let unproven = |why: &str| Verdict::Unproven(why.into());
    let Some(meant) = meant else { return unproven("the reference can't decode what it makes of the tool's text") };
    match (effect::compare(family, bare(&trial.text), bare(&meant)), usual) {
        (Effect::Same, _) => Verdict::Agrees,
        (Effect::Unknown, _) => unproven(MAY_BE_ALIAS),
        _ if undefined::drops_idle_register(family, &trial.bytes, &given) => unproven(undefined::UNDEFINED),
        _ if undefined::is_older_meaning(family, &trial.bytes, &given) && parts(&meant).opcode != trial.opcode() => {
            Verdict::Lacking
        }
        (_, None) => unproven("the reference can't assemble its own text"),
        (_, Some(usual)) if undefined::has_idle_bits(family, &trial.bytes, &usual) => {
            unproven("the bytes hold a prefix or a bit that the reference's text leaves out")
        }
        (_, Some(usual)) => {
            let note = format!("assembles to {}, which is “{meant}”", hex::encode(&given));
            let mask = Encoding::from_bytes(usual).xor(&Encoding::from_bytes(given));
            Proof { mask, ..Proof::new(Difference::WrongText, note) }.between(bare(&trial.text), bare(&meant)).into()
        }
    }
}

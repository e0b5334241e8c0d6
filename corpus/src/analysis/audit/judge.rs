//! Putting inputs to the tool and to one reference, and giving each a verdict.

use anyhow::Result;
use opwatch_model::{Difference, Kind};

use super::bench::{Bench, assemble, decode};
use super::targets::Targets;
use super::trial::{Trial, Verdict};
use super::{decoder, dialect, encoder, gaps, simulator, undefined};
use crate::analysis::probe::ask::Asker;
use crate::tool::driver::Answer;

pub struct Judge<'a> {
    pub bench: &'a Bench<'a>,
    pub tool: Asker<'a>,
    pub reference: Asker<'a>,
    /// Learned from the first trials, which are a sample of every opcode.
    pub targets: Option<Targets>,
    pub trials: Vec<Trial>,
}

impl<'a> Judge<'a> {
    /// For the reference at a place. `sample` shows what the tool may be asked.
    pub fn new(bench: &'a Bench<'a>, at: usize, sample: &[Trial]) -> Result<Self> {
        let known: Vec<&[u8]> = sample.iter().filter(|own| !own.text.is_empty()).map(|own| &own.bytes[..]).collect();
        Ok(Self {
            bench,
            tool: bench.tool(&known)?,
            reference: bench.reference(at)?,
            targets: None,
            trials: Vec::new(),
        })
    }

    /// Takes trials that hold this reference's answers. A simulator's get them here.
    pub fn add(&mut self, mut trials: Vec<Trial>) -> Result<()> {
        match self.bench.kind {
            Kind::Execute => simulator::judge(self, &mut trials)?,
            Kind::Encode => encoder::judge(self, &mut trials)?,
            _ => decoder::judge(self, &mut trials)?,
        }
        self.trials.append(&mut trials);
        Ok(())
    }

    /// Takes trials that another reference made, or an earlier audit.
    pub fn add_foreign(&mut self, mut trials: Vec<Trial>) -> Result<()> {
        match self.bench.kind {
            Kind::Execute => {}
            Kind::Encode => encoder::expect(self, &mut trials)?,
            _ => decoder::expect(self, &mut trials)?,
        }
        self.add(trials)
    }

    /// Decides what only many trials together can tell. It runs no tool.
    pub fn settle(&mut self) {
        dialect::settle(self.bench.family, &mut self.trials);
    }

    /// Finds the wrong refusals, and takes back each difference that is not the tool's steady answer to a fair question.
    pub fn confirm(&mut self) -> Result<()> {
        self.find_refusals()?;
        let kind = self.bench.kind;
        if kind == Kind::Decode && self.reference.descriptor.needs_command {
            self.drop_padded()?;
        }
        // A crash or a hang has been seen alone already.
        let is_answer = |&at: &usize| {
            self.trials[at]
                .proof()
                .is_some_and(|own| !matches!(own.difference, Difference::Crash | Difference::Timeout))
        };
        let doubted: Vec<usize> = (0..self.trials.len()).rev().filter(is_answer).collect();
        let mut again: Vec<Trial> = doubted.iter().map(|&at| self.trials[at].untried()).collect();
        if kind == Kind::Execute {
            simulator::judge(self, &mut again)?;
        } else {
            let answers = self.tool.ask(&again.iter().map(|trial| trial.question(kind)).collect::<Vec<_>>())?;
            let show = |answer: Answer| crate::evaluate::tool::show(&Default::default(), &answer);
            again.iter_mut().zip(answers).for_each(|(trial, answer)| trial.observed = answer.map(show));
        }
        for (at, again) in doubted.into_iter().zip(again) {
            let trial = &mut self.trials[at];
            let is_refused = trial.proof().is_some_and(|own| own.difference == Difference::Rejected);
            if trial.state != again.state
                || trial.observed != again.observed && (!is_refused || again.observed.is_none())
            {
                trial.verdict = Verdict::Unproven("the answers vary from run to run".into());
            }
        }
        Ok(())
    }

    fn find_refusals(&mut self) -> Result<()> {
        let mut suspects = gaps::suspects(&self.trials);
        suspects.retain(|&at| !undefined::may_be_refused(self.bench.family, &self.trials[at]));
        // Unusual bytes may be another extension's way to write an old instruction.
        if self.bench.kind == Kind::Decode {
            let usual = assemble(&self.reference, suspects.iter().map(|&at| self.trials[at].text.as_str()))?;
            let (mut usual, is_unchecked) = (usual.into_iter(), !self.reference.can_encode());
            suspects.retain(|&at| usual.next().flatten().as_ref() == Some(&self.trials[at].bytes) || is_unchecked);
        }
        suspects.into_iter().for_each(|at| self.trials[at].verdict = gaps::refusal());
        Ok(())
    }

    /// A user's command may decode the first instruction of some bytes, and say nothing of the rest.
    fn drop_padded(&mut self) -> Result<()> {
        let cuts = |length: usize| [length / 2, length.saturating_sub(1)].map(|cut| cut.max(1));
        let doubted: Vec<&mut Trial> =
            self.trials.iter_mut().filter(|own| own.proof().is_some() && own.bytes.len() > 1).collect();
        let starts = doubted.iter().flat_map(|trial| cuts(trial.bytes.len()).map(|cut| &trial.bytes[..cut]));
        let texts = decode(&self.reference, starts)?;
        for (trial, texts) in doubted.into_iter().zip(texts.chunks(2)) {
            let is_padding = |(cut, text): (usize, &Option<String>)| {
                text.as_ref() == Some(&trial.text) && trial.bytes[cut..].iter().any(|&byte| byte != 0)
            };
            if cuts(trial.bytes.len()).into_iter().zip(texts).any(is_padding) {
                trial.verdict = Verdict::Void;
            }
        }
        Ok(())
    }
}

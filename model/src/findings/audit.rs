//! What comparing a tool with its references gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inquiry::Question;
use crate::base::named::named;
use crate::base::text::{count, thousands};
use crate::results::case::{CaseResult, Outcome};

/// How some inputs came out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Agreement {
    pub agree: u64,
    /// The tool is proven to differ.
    pub differ: u64,
    /// Neither a difference in meaning nor its absence can be shown.
    pub unproven: u64,
    /// The tool lacks the instruction.
    pub lacking: u64,
}

impl std::ops::AddAssign for Agreement {
    fn add_assign(&mut self, other: Self) {
        self.agree += other.agree;
        self.differ += other.differ;
        self.unproven += other.unproven;
        self.lacking += other.lacking;
    }
}

impl std::iter::Sum for Agreement {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        all.for_each(|own| total += own);
        total
    }
}

impl Agreement {
    pub fn inputs(&self) -> u64 {
        self.agree + self.differ + self.unproven + self.lacking
    }
}

impl std::fmt::Display for Agreement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [agree, differ, unproven, lacking] = [self.agree, self.differ, self.unproven, self.lacking].map(thousands);
        write!(
            f,
            "{}: {agree} agree, {differ} differ, {unproven} unproven, {lacking} lacking",
            count(self.inputs(), "input")
        )
    }
}

/// The inputs of one opcode on which a tool differs from its reference in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disagreement {
    /// What differs, such as `second operand`.
    pub place: String,
    /// The same for the opcodes that seem to share the fault.
    pub cause: String,
    pub inputs: u64,
    /// The smallest, as a failed case and as a question for other builds.
    pub example: CaseResult,
    pub question: Question,
    /// Shell commands that show it.
    pub commands: String,
}

impl Disagreement {
    /// How the note of a case that differs in some place ends.
    pub fn wording(place: &str) -> String {
        if place.is_empty() { String::new() } else { format!("; wrong in the {place}") }
    }

    /// Whether another case of its opcode, judged by the reference, fails in the same way.
    pub fn covers(&self, outcome: &Outcome) -> bool {
        let is_by_reference = self.place.is_empty() || outcome.note.contains(&Self::wording(&self.place));
        outcome.difference == self.example.outcome.difference && is_by_reference
    }

    /// Its identity within a suite, whatever example shows it.
    pub fn key(&self) -> String {
        let CaseResult { case, outcome, .. } = &self.example;
        let difference = outcome.difference.map_or("", |own| own.name());
        crate::digest_hex([case.kind.name(), &case.variant, &case.opcode, difference, &self.place])
    }
}

/// One comparison of a build with its references.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    /// Worst first, with those of one cause together.
    pub disagreements: Vec<Disagreement>,
    /// For each opcode and reason, an input that is unproven or lacking, as an unsupported case.
    pub apart: Vec<CaseResult>,
    pub opcodes: BTreeMap<String, Agreement>,
    /// What each example of an earlier audit gives now.
    pub again: Vec<CaseResult>,
}

impl Audit {
    pub fn total(&self) -> Agreement {
        self.opcodes.values().copied().sum()
    }
}

named! {
    /// What people make of a finding.
    #[derive(Default)]
    pub enum Decision {
        #[default]
        New,
        Acknowledged,
        /// The tool's answer is meant.
        Accepted,
        /// The reference is the one that is wrong.
        Reference,
    }
}

impl Decision {
    pub fn clears_the_tool(self) -> bool {
        matches!(self, Self::Accepted | Self::Reference)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::New => "not decided",
            Self::Acknowledged => "the tool is wrong",
            Self::Accepted => "the tool's answer is meant",
            Self::Reference => "the reference is wrong",
        }
    }
}

//! One input of an audit, and what came of it.

use opwatch_model::findings::audit::Disagreement;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{opcode, parts};
use opwatch_model::{CaseResult, Difference, Kind, Location, Outcome, Status};

use super::spelling::{Spelling, Value};
use crate::analysis::probe::isolate::{Input, Question};
use crate::analysis::probe::words::{ordinal, shape};
use crate::base::row::Row;
use crate::evaluate::judge::passing;
use crate::evaluate::tool::show;
use crate::tool::driver::Answer;

#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub bytes: Vec<u8>,
    /// What the reference decodes the bytes to, or what an encoder is given. Empty if they are no instruction.
    pub text: String,
    /// For a simulator: the inputs, and the outputs that the reference gives.
    pub state: Option<Box<Row>>,
    /// As [`Probe::change`](crate::analysis::probe::Probe::change).
    pub change: u32,
    /// `None` while it is the expected answer, letter for letter.
    pub observed: Option<String>,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    /// It was not answered, or is no fair question.
    #[default]
    Void,
    Agrees,
    /// The reference's assembler could not decide. `text` is the tool's, with its target as the reference writes it.
    Open {
        text: String,
        /// No other bytes are the usual way to write the reference's text.
        is_usual: bool,
    },
    /// The tool does not take the input.
    Lacking,
    Unproven(String),
    Differs(Box<Proof>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    pub difference: Difference,
    pub note: String,
    /// What differs, such as `second operand`.
    pub place: String,
    /// How it differs, with no numbers.
    pub change: String,
    pub operand: Option<usize>,
    pub mask: Option<Encoding>,
}

impl Proof {
    pub fn new(difference: Difference, note: impl Into<String>) -> Self {
        let (place, change, operand, mask) = Default::default();
        Self { difference, note: note.into(), place, change, operand, mask }
    }

    /// Lays it on one value of the reference's text.
    pub fn at(self, right: &Spelling, place: usize, given: Option<&Value>) -> Self {
        let operand = right.operand(place);
        let outline = |value: Option<&Value>| value.map_or("nothing".into(), |value| shape(&value.to_string()));
        let change = format!("{} for {}", outline(given), outline(right.values.get(place)));
        Self { place: format!("{} operand", ordinal(operand)), change, operand: Some(operand), ..self }
    }

    /// Lays it on the first thing in which two of the reference's texts differ.
    pub fn between(self, right: &str, meant: &str) -> Self {
        let (right, meant) = (Spelling::new(right), Spelling::new(meant));
        if right.head != meant.head {
            return Self { place: "mnemonic".into(), change: meant.head, ..self };
        }
        let same = right.values.iter().zip(&meant.values).take_while(|(a, b)| a == b).count();
        if same == right.values.len() && same == meant.values.len() {
            return Self { place: "modifiers".into(), ..self };
        }
        self.at(&right, same, meant.values.get(same))
    }
}

impl From<Proof> for Verdict {
    fn from(proof: Proof) -> Self {
        Self::Differs(Box::new(proof))
    }
}

impl Trial {
    pub fn new(bytes: Vec<u8>, text: String) -> Self {
        Self { bytes, text, ..Self::default() }
    }

    pub fn of_row(kind: Kind, row: &Row) -> Self {
        let bytes = row.bytes.clone().map(|own| own.bytes).unwrap_or_default();
        Self { state: (kind == Kind::Execute).then(|| Box::new(row.clone())), ..Self::new(bytes, row.asm.clone()) }
    }

    /// The same input, before any tool has answered it.
    pub fn untried(&self) -> Self {
        Self { observed: None, verdict: Verdict::Void, ..self.clone() }
    }

    pub fn opcode(&self) -> &str {
        let text = if self.text.is_empty() { self.observed() } else { &self.text };
        // Statements before the last only set a simulator up.
        parts(text.rsplit(';').next().filter(|_| self.state.is_some()).unwrap_or(text)).opcode
    }

    pub fn observed(&self) -> &str {
        self.observed.as_deref().unwrap_or(&self.text)
    }

    pub fn proof(&self) -> Option<&Proof> {
        if let Verdict::Differs(proof) = &self.verdict { Some(proof) } else { None }
    }

    pub fn question(&self, kind: Kind) -> Question<'_> {
        let input = match &self.state {
            Some(row) => Input::State(row),
            None if kind == Kind::Encode => Input::Text(&self.text),
            None => Input::Bytes(&self.bytes),
        };
        Question { input, group: (parts(&self.text).opcode, ""), change: self.change }
    }

    /// Takes an answer that is no instruction, no bytes and no values.
    pub fn take_failure(&mut self, answer: &Answer) {
        self.observed = Some(show(&Row::default(), answer));
        self.verdict = match answer {
            Answer::Rejected(_) | Answer::Unsupported(_) => Verdict::Lacking,
            Answer::Crashed(_) => Proof::new(Difference::Crash, "").into(),
            Answer::TimedOut => Proof::new(Difference::Timeout, "").into(),
            Answer::Invalid(_) => Verdict::Void,
            _ => Verdict::Unproven("the tool's output is no answer".into()),
        };
    }

    pub fn row(&self) -> Row {
        let bytes = Some(Encoding::from_bytes(self.bytes.clone()));
        self.state.as_deref().cloned().unwrap_or_else(|| Row { asm: self.text.clone(), bytes, ..Row::default() })
    }

    /// The trial as `check` would show it.
    pub fn case_result(&self, kind: Kind, variant: &str, location: Location) -> CaseResult {
        let mut result = passing(kind, location, &Row { variant: variant.to_owned(), ..self.row() });
        result.case.opcode = opcode(self.opcode());
        let expected =
            if self.text.is_empty() && self.state.is_none() { "error".into() } else { result.outcome.expected };
        let observed = self.observed.clone().unwrap_or(expected.clone());
        result.outcome = match &self.verdict {
            Verdict::Agrees => Outcome::new(Status::Pass, expected, observed),
            Verdict::Differs(proof) => Outcome::failed(proof.difference, expected, observed)
                .noting(proof.note.clone() + &Disagreement::wording(&proof.place)),
            Verdict::Lacking => Outcome::new(Status::Unsupported, expected, observed).noting(LACKING),
            Verdict::Unproven(why) => {
                Outcome::new(Status::Unsupported, expected, observed).noting(format!("unproven: {why}"))
            }
            Verdict::Void | Verdict::Open { .. } => Outcome::new(Status::Unsupported, expected, "it was not compared"),
        };
        result
    }
}

/// The note on an input that the tool does not take.
pub const LACKING: &str = "the tool lacks this instruction";

//! Cases and their outcomes.

use serde::{Deserialize, Serialize};

use crate::base::digest;
use crate::base::named::named;
use crate::isa::instruction;

named! {
    /// What a case asks of the tool.
    pub enum Kind {
        Encode,
        Decode,
        Roundtrip,
        Reject,
        Execute,
        /// A whole test that could not be split into instructions.
        Test,
    }
}

named! {
    /// How a case ended. The numbers are part of the stored format.
    pub enum Status {
        Pass = 1,
        Fail = 2,
        Crash = 3,
        Timeout = 4,
        Xfail = 5,
        Xpass = 6,
        Unsupported = 7,
    }
}

impl Status {
    /// Whether going from `pass` to this status is a break.
    pub fn failing(self) -> bool {
        matches!(self, Self::Fail | Self::Crash | Self::Timeout)
    }
}

named! {
    /// How a failing answer differs from the right one, worst first. The numbers are part of the
    /// stored format.
    pub enum Difference {
        WrongBytes = 1,
        WrongText = 2,
        WrongValue = 3,
        /// The bytes differ, and no decoder could say what they mean.
        OtherBytes = 4,
        /// The text differs, and no assembler could say what it means.
        OtherText = 5,
        Crash = 6,
        Timeout = 7,
        Rejected = 8,
        Accepted = 9,
        /// A whole test failed, a diagnostic changed, or the answer made no sense.
        Other = 10,
        EquivalentBytes = 11,
        EquivalentText = 12,
    }
}

impl Difference {
    /// A phrase for people.
    pub fn describe(self) -> &'static str {
        match self {
            Self::WrongBytes => "other bytes that mean something else",
            Self::WrongText => "other text that doesn't assemble to the same bytes",
            Self::WrongValue => "wrong value",
            Self::OtherBytes => "other bytes",
            Self::OtherText => "other text",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::Rejected => "now rejected",
            Self::Accepted => "now accepted",
            Self::Other => "other output",
            Self::EquivalentBytes => "other bytes that decode to the same instruction",
            Self::EquivalentText => "other text that assembles to the same bytes",
        }
    }

    /// What to call the bits in which an answer differs.
    pub fn bits_are(difference: Option<Self>) -> &'static str {
        if difference.is_some_and(Self::equivalent) { "changed" } else { "wrong" }
    }

    /// Whether the answer still means the right instruction.
    pub fn equivalent(self) -> bool {
        matches!(self, Self::EquivalentBytes | Self::EquivalentText)
    }
}

/// One instruction, of one kind, under one variant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Case {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub variant: String,
    pub input: String,
    /// What gives the input its meaning, such as `.intel_syntax` or a simulator's registers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub context: String,
    /// Tells apart cases that differ only in what they expect, as branches do.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub twin: String,
    /// No part of the identity.
    pub opcode: String,
}

impl Case {
    /// A case with no variant and no context.
    pub fn new(kind: Kind, input: String, opcode: String) -> Self {
        Self { kind, variant: String::new(), input, context: String::new(), twin: String::new(), opcode }
    }

    /// The case's identity within its suite.
    pub fn key(&self) -> CaseKey {
        let input = instruction::identity(&self.input);
        CaseKey(digest::digest([self.kind.name(), &self.variant, &input, &self.context, &self.twin]))
    }
}

/// A digest of a case's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CaseKey(#[serde(with = "hex")] pub [u8; 16]);

/// Where a case is written, relative to its corpus.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: std::sync::Arc<str>,
    pub line: u32,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A case's status, with what was expected and what was observed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Outcome {
    pub status: Status,
    pub expected: String,
    pub observed: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// More about the answer, such as what the wrong bytes decode to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// The expectation looks wrong. In a failing case, the observed text is truer to the bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
}

impl Outcome {
    /// What a case expects when its corpus gives only the input.
    pub const NOT_GIVEN: &str = "(not given)";

    /// An outcome with no difference and no note.
    pub fn new(status: Status, expected: impl Into<String>, observed: impl Into<String>) -> Self {
        let (expected, observed) = (expected.into(), observed.into());
        Self { status, expected, observed, difference: None, note: String::new(), suspect: false }
    }

    /// The outcome of a case that gave just what it expects.
    pub fn passed(expected: &str) -> Self {
        Self::new(Status::Pass, expected, expected)
    }

    /// A failing outcome, whose status follows from the difference.
    pub fn failed(difference: Difference, expected: impl Into<String>, observed: impl Into<String>) -> Self {
        let status = match difference {
            Difference::Crash => Status::Crash,
            Difference::Timeout => Status::Timeout,
            _ => Status::Fail,
        };
        Self { difference: Some(difference), ..Self::new(status, expected, observed) }
    }

    /// The same outcome, less any claim that its answer means the same as the right one.
    pub fn unexplained(self) -> Self {
        let difference = match self.difference {
            Some(Difference::EquivalentBytes) => Difference::OtherBytes,
            Some(Difference::EquivalentText) => Difference::OtherText,
            _ => return self,
        };
        Self { difference: Some(difference), note: String::new(), ..self }
    }

    /// The same outcome, with a note.
    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }
}

/// A case, its outcome, and every place where it is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    pub case: Case,
    pub outcome: Outcome,
    pub locations: Vec<Location>,
}

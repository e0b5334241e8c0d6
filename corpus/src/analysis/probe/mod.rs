//! Making encodings that no corpus holds, and putting them to a tool. Exploration and audits share it.

pub mod ask;
pub mod discover;
pub mod isolate;
pub mod learn;
pub mod survey;
pub mod sweep;
pub mod words;
mod x86;

use std::sync::Arc;

use opwatch_model::Location;
use serde::{Deserialize, Serialize};

use crate::base::host::Host;
use crate::base::request::Request;

/// An encoding, and what the explored build made of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub variant: Arc<str>,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    /// `None` if it was rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its place in the list of origins.
    pub origin: usize,
    /// The same for probes that give the same bits of their instructions the same value, and so may
    /// crash a tool alike. 0 for the corpus's own encodings.
    pub change: u32,
}

/// How some probes were made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The corpus's instruction from which they derive.
    pub location: Location,
    /// The corpus writes it as one number.
    pub word: bool,
    /// The opcode of the instruction that was varied.
    pub opcode: String,
    /// What was varied, such as `bits 50 to 58, third source`. Empty for the corpus's own encoding.
    pub varied: String,
}

/// A suite, and the tools of one build.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub request: &'a Request,
    pub host: &'a dyn Host,
}

/// How far a survey got.
#[derive(Default)]
pub struct Tally {
    pub variants: usize,
    pub own: usize,
    pub generated: usize,
    pub opcodes: usize,
    /// Sweeps of the corpus's own fields that the budget cut.
    pub unswept: usize,
    /// Probes that crash the explored build, or were given up with those that do.
    pub failed: usize,
}

//! The answer to "does this commit break an instruction?"

mod wording;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::case::named;
use crate::{Difference, Kind, Status};

/// The most broken cases that a verdict spells out.
pub const LISTED_CASES: usize = 1000;

named! {
    /// Where a gate stands.
    pub enum GateState {
        /// Its runs have not all ended.
        Pending,
        Pass,
        Fail,
        /// A run that it needs did not happen.
        NoVerdict,
    }
}

/// A case that passes at the base and fails at the commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BrokenCase {
    pub suite: String,
    /// In the repository where the corpus is, and otherwise in the corpus.
    pub file: String,
    pub line: u32,
    pub kind: Kind,
    pub variant: String,
    pub opcode: String,
    pub input: String,
    pub expected: String,
    pub observed: String,
    pub status: Status,
    pub difference: Option<Difference>,
    /// The mask of the bits that differ.
    pub wrong_bits: Option<String>,
}

/// How many cases differ from the base, or fail, and in which way. Only `broke` fails a gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct GateCounts {
    /// Every case that ran at the commit.
    pub cases: u64,
    pub broke: u64,
    pub fixed: u64,
    /// They fail at the base too.
    pub known: u64,
    pub flaky: u64,
    /// They broke, and the change is marked as intended or is of a kind that the project allows.
    pub intended: u64,
    /// They are new, and fail.
    pub added_failing: u64,
    pub expectation_changed: u64,
}

/// A commit, judged against its base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Judgement {
    pub state: GateState,
    /// What it waits for, or why there is no verdict.
    pub reason: String,
    /// Both are `None` where a working tree is judged against a file.
    pub commit: Option<String>,
    pub base: Option<String>,
    /// The ancestor that was tested in its place, because the commit changes nothing in `paths`.
    pub inherited_from: Option<String>,
    pub counts: GateCounts,
    /// Of all the broken cases.
    pub opcodes: Vec<String>,
    /// The first [`LISTED_CASES`], worst first.
    pub broken: Vec<BrokenCase>,
    /// The page that compares the two commits.
    pub url: Option<String>,
}

impl Judgement {
    /// One of which nothing is known yet.
    pub fn empty() -> Self {
        let (reason, commit, base, inherited_from, counts, opcodes, broken, url) = Default::default();
        Self { state: GateState::Pending, reason, commit, base, inherited_from, counts, opcodes, broken, url }
    }
}

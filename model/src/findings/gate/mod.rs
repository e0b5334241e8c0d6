//! The answer to "does this commit break an instruction?"

mod assemble;
mod classifier;
mod wording;

use serde::{Deserialize, Serialize};

pub use self::assemble::{Assembly, Described};
pub use self::classifier::{BaseTest, Classified, Sides, classify, lacks_too_many};
use crate::base::named::named;
use crate::results::case::{Difference, Kind, Status};

/// The most broken cases, and the most changed answers, that a verdict spells out.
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

/// A case that fails the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BrokenCase {
    pub suite: String,
    /// Its number in the suite, where a server gave the verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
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

/// A case to which the commit gives another answer than the base, without failing the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AnswerChange {
    pub suite: String,
    /// These three are as for a broken case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    #[serde(default)]
    pub file: String,
    #[serde(default)]
    pub line: u32,
    pub kind: Kind,
    pub variant: String,
    pub opcode: String,
    pub input: String,
    pub old: String,
    pub new: String,
}

/// A maintainer's decision to let a commit pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Override {
    pub by: String,
    pub reason: String,
}

/// How many cases differ from the base, or fail, and in which way. Only `broke` fails a gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct GateCounts {
    /// Every case that ran at the commit.
    pub cases: u64,
    pub broke: u64,
    pub fixed: u64,
    /// They fail at the base too.
    pub known: u64,
    /// Their runs disagree, so they are set aside.
    pub flaky: u64,
    /// They passed at the base once, and fail there when it is run beside the commit.
    pub environment: u64,
    /// The base ran them, and neither its version nor the commit's ran at the commit.
    pub untested: u64,
    /// They broke, and the change is marked as intended or is of a kind that the project allows.
    pub intended: u64,
    /// They are new, and fail.
    pub added_failing: u64,
    /// Their expectation was edited, and they don't fail it.
    pub expectation_changed: u64,
    pub answers_changed: u64,
}

impl std::ops::AddAssign for GateCounts {
    fn add_assign(&mut self, more: Self) {
        self.cases += more.cases;
        self.broke += more.broke;
        self.fixed += more.fixed;
        self.known += more.known;
        self.flaky += more.flaky;
        self.environment += more.environment;
        self.untested += more.untested;
        self.intended += more.intended;
        self.added_failing += more.added_failing;
        self.expectation_changed += more.expectation_changed;
        self.answers_changed += more.answers_changed;
    }
}

/// A commit, judged against its base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Verdict {
    pub state: GateState,
    /// What it waits for, or why there is no verdict.
    pub reason: String,
    /// Both are `None` where a working tree is judged against a file.
    pub commit: Option<String>,
    pub base: Option<String>,
    /// The ancestor that was tested in its place, because the commit changes nothing in `paths`.
    pub inherited_from: Option<String>,
    /// The merge base, where it does not build and `base` is the last commit before it that does.
    #[serde(default)]
    pub unbuilt_base: Option<String>,
    /// With this, the state is `pass` whatever the counts say.
    #[serde(default)]
    pub overridden: Option<Override>,
    pub counts: GateCounts,
    /// Of all the broken cases.
    pub opcodes: Vec<String>,
    /// The first [`LISTED_CASES`], worst first.
    pub broken: Vec<BrokenCase>,
    /// The first [`LISTED_CASES`] of `counts.answers_changed`.
    #[serde(default)]
    pub changed: Vec<AnswerChange>,
    /// The lines that break the cases. An idle worker finds them some time after the gate has failed.
    #[serde(default)]
    pub guilty: Vec<super::diagnosis::GuiltyHunk>,
    /// The page that compares the two commits.
    pub url: Option<String>,
}

impl Verdict {
    /// One of which nothing is known yet.
    pub fn empty() -> Self {
        let (reason, commit, base, inherited_from, unbuilt_base, overridden, url) = Default::default();
        let (state, (counts, opcodes, broken, changed, guilty)) = (GateState::Pending, Default::default());
        Self {
            state,
            reason,
            commit,
            base,
            inherited_from,
            unbuilt_base,
            overridden,
            counts,
            opcodes,
            broken,
            changed,
            guilty,
            url,
        }
    }
}

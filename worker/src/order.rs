//! What passes between a worker and the copy of itself that runs inside the sandbox.

use std::path::PathBuf;

use opwatch_corpus::Request;
use opwatch_model::CaseResult;
use opwatch_model::base::text::{clip, printable};
use opwatch_model::plan::Analysis;
use opwatch_model::protocol::TEXT_BYTES;
use serde::{Deserialize, Serialize};

/// What the worker tells the copy of itself that runs inside the sandbox.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub request: Request,
    /// Run this many times and count failures, in place of giving outcomes.
    pub times: Option<u32>,
    /// Say how these differ from the right answers, in place of running the suite.
    pub explain: Option<Vec<CaseResult>>,
    /// Do this in place of running the suite.
    pub analysis: Option<Analysis>,
    /// What the first step of an exploration left.
    pub explored: Option<PathBuf>,
    pub jobs: usize,
    /// Where the entries go, one a line.
    pub output: PathBuf,
}

/// Cuts an outcome's texts to the size that is stored.
pub fn storable(mut case_result: CaseResult) -> CaseResult {
    for text in [&mut case_result.outcome.expected, &mut case_result.outcome.observed, &mut case_result.outcome.note] {
        *text = printable(&clip(text, TEXT_BYTES));
    }
    case_result.locations.truncate(20);
    case_result
}

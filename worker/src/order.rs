//! What passes between a worker and the copy of itself that runs inside the sandbox.

use std::path::PathBuf;

use opwatch_corpus::Request;
use opwatch_model::CaseResult;
use opwatch_model::findings::inquiry::Question;
use opwatch_model::plan::Analysis;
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
    /// What an audit is to try again.
    pub again: Vec<Question>,
    /// What the step before left, in an analysis that has several.
    pub explored: Option<PathBuf>,
    pub jobs: usize,
    /// Where the entries go, one a line.
    pub output: PathBuf,
}

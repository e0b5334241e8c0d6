//! Tests that are expected to fail.

use opwatch_model::{CaseResult, Status};

/// Applies a file's XFAIL: its failures are expected, and having none is not.
pub fn expect_failure(case_results: &mut [CaseResult]) {
    let any_failed = case_results.iter().any(|case_result| case_result.outcome.status.failing());
    for outcome in case_results.iter_mut().map(|case_result| &mut case_result.outcome) {
        match outcome.status {
            status if status.failing() => outcome.status = Status::Xfail,
            Status::Pass if !any_failed => outcome.status = Status::Xpass,
            _ => {}
        }
    }
}

//! Tests that are expected to fail.

use opwatch_model::{Status, Verdict};

/// Applies a file's XFAIL: its failures are expected, and having none is not.
pub fn expect_failure(verdicts: &mut [Verdict]) {
    let any_failed = verdicts.iter().any(|verdict| verdict.outcome.status.failing());
    for outcome in verdicts.iter_mut().map(|verdict| &mut verdict.outcome) {
        match outcome.status {
            status if status.failing() => outcome.status = Status::Xfail,
            Status::Pass if !any_failed => outcome.status = Status::Xpass,
            _ => {}
        }
    }
}

//! Asking a good build about answers that another build took for equivalent to the right ones.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::{Case, CaseResult, Difference, Outcome};

use super::descriptor::Failure;
use super::suite::SuiteExt;
use crate::base::host::Host;
use crate::base::request::Request;
use crate::drivers;
use crate::evaluate::explain::{NO_BYTES, NO_INSTRUCTION, explain};
use crate::evaluate::tool::{Tool, require_program};
use crate::tool::driver::Direction;
use crate::tool::isolate::Unusable;

fn failure_of_row(case: &Case, outcome: &Outcome) -> Option<Failure> {
    let right = match outcome.difference {
        Some(Difference::OtherBytes) => Encoding::leading(&outcome.expected)?.bytes,
        _ => hex::decode(&case.input).ok()?,
    };
    Some((right, outcome.clone()))
}

/// Says anew how each answer differs from the right one, with this host's inverse tool. What that
/// can't read may be a spelling newer than it, and is left as other text or other bytes.
pub fn explain_again(request: &Request, host: &dyn Host, case_results: &mut [CaseResult]) -> Result<()> {
    let (suite, format) = (&request.suite, super::of(&request.suite)?);
    let (scripts, timeout) = (format.instructions(), format.timeout(suite));
    let descriptor = scripts.map_or_else(|| drivers::of(suite), |own| Ok(own.driver))?;
    let driver = (descriptor.open)(suite, suite.kind())?;
    let mut by_variant: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for CaseResult { case, outcome, .. } in case_results {
        *outcome = outcome.clone().unexplained();
        let (variant, failure) = match scripts {
            Some(own) => ((own.variant)(&case.variant), (own.failure)(case, outcome)),
            None => (&*case.variant, failure_of_row(case, outcome)),
        };
        by_variant.entry(variant).or_default().extend(failure.map(|own| (own, outcome)));
    }
    for (variant, mut questions) in by_variant {
        let tool = Tool { driver: &*driver, host, variant, timeout, unusable: Unusable::IsError };
        let own = |direction| require_program(request, tool, direction).is_ok();
        questions.retain(|((_, asked), _)| {
            own(if asked.difference == Some(Difference::OtherBytes) { Direction::Decode } else { Direction::Encode })
        });
        explain(tool, questions.iter_mut().map(|((right, asked), _)| (&right[..], asked)));
        for ((_, answer), outcome) in questions {
            match answer.note.as_str() {
                NO_BYTES | NO_INSTRUCTION => outcome.note = format!("{} with the good build", answer.note),
                _ => (outcome.difference, outcome.note) = (answer.difference, answer.note),
            }
        }
    }
    Ok(())
}

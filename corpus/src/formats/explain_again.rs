//! Asking a good build about answers that another build took for equivalent to the right ones.

use std::collections::BTreeMap;

use anyhow::Result;
use opwatch_model::config::Format;
use opwatch_model::isa::encoding::Encoding;
use opwatch_model::{Case, Difference, Kind, Outcome, Verdict};

use crate::tool::isolate::Unusable;
use crate::drivers::llvm::Llvm;
use crate::tool::driver::Direction;
use crate::tool::driver::Driver;
use crate::drivers::driver;
use crate::evaluate::explain::NO_BYTES;
use crate::evaluate::explain::NO_INSTRUCTION;
use crate::evaluate::tool::Tool;
use crate::evaluate::explain::explain;
use crate::evaluate::tool::require_program;
use crate::base::host::Host;
use crate::base::request::Request;

/// The bytes that a case's instruction should have, and its failure in the form that [`explain`] takes.
fn question(format: Format, case: &Case, outcome: &Outcome) -> Option<(Vec<u8>, Outcome)> {
    if format == Format::Lit {
        let decoding = case.kind == Kind::Decode || case.kind == Kind::Roundtrip && hex::decode(&case.input).is_ok();
        return super::lit::question(case, outcome, decoding);
    }
    let right = match outcome.difference {
        Some(Difference::OtherBytes) => Encoding::parse(&outcome.expected)?.bytes,
        _ => hex::decode(&case.input).ok()?,
    };
    Some((right, outcome.clone()))
}

/// Says anew how each answer differs from the right one, with this host's inverse tool. What that
/// can't read may be a spelling newer than it, and is left as other text or other bytes.
pub fn explain_again(request: &Request, host: &dyn Host, verdicts: &mut [Verdict]) -> Result<()> {
    let (suite, lit) = (&request.suite, request.suite.format == Format::Lit);
    let driver: Box<dyn Driver> = if lit { Box::new(Llvm::new(None)) } else { driver(suite)? };
    let mut by_variant: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for Verdict { case, outcome, .. } in verdicts {
        *outcome = outcome.clone().unexplained();
        // The variant of a pipeline goes on to name its later stages.
        let variant = case.variant.split(" | ").next().filter(|_| lit).unwrap_or(&case.variant);
        by_variant.entry(variant).or_default().extend(question(suite.format, case, outcome).map(|own| (own, outcome)));
    }
    for (variant, mut questions) in by_variant {
        let tool = Tool { driver: &*driver, host, variant, timeout: suite.timeout(), unusable: Unusable::IsError };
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

//! Format `reference`, for a suite with no corpus, and what any suite's `reference` must be.

use opwatch_model::Kind;
use opwatch_model::config::{KeyError, Reference, Suite, require};
use opwatch_model::isa::target::{Family, Isa};

use super::descriptor::{FormatDescriptor, Method, Rows};
use super::suite::{SuiteExt, check_suite};
use super::table;
use crate::drivers;
use crate::tool::driver::Direction;

pub const FORMAT: FormatDescriptor =
    FormatDescriptor { name: Suite::BY_REFERENCE, reads: |_| false, options: &[], method: Method::Reference };

/// The kinds that such a suite may have. Its rows come from no file.
pub const ROWS: Rows = Rows { kinds: &[Kind::Encode, Kind::Decode, Kind::Execute], ..Rows::new(|_, _| Ok(())) };

/// Which of a suite's tools is compared: its encoder, its decoder or its simulator.
pub fn audited(suite: &Suite) -> Kind {
    match suite.kind() {
        Kind::Roundtrip => Kind::Decode,
        Kind::Reject | Kind::Test => Kind::Encode,
        kind => kind,
    }
}

/// The variant under which a suite's own tool is compared. Tools that name their variants alike share one.
pub fn variant(suite: &Suite) -> String {
    let first = suite.references.first();
    let is_alike = |own: &&Reference| {
        suite.driver.as_ref().is_none_or(|driver| *driver == own.driver) || audited(suite) == Kind::Execute
    };
    suite.variant.clone().or(first.filter(is_alike).and_then(|own| own.variant.clone())).unwrap_or_default()
}

/// A reference as a suite of its own.
pub fn as_suite(suite: &Suite, reference: &Reference) -> Suite {
    let Reference { driver, variant, command, inverse, answer, args, env, .. } = reference.clone();
    let (driver, variant, timeout) = (Some(driver), variant.or(suite.variant.clone()), suite.timeout);
    let own = Suite { driver, variant, command, inverse, answer, args, env, timeout, ..table::suite(&suite.name, "") };
    // A tool that only decodes can still say what an encoder's bytes mean.
    let only_decodes = drivers::of(&own).is_ok_and(|driver| driver.kinds[0] == Kind::Decode);
    Suite {
        kind: Some(if only_decodes && audited(suite) == Kind::Encode { Kind::Decode } else { audited(suite) }),
        ..own
    }
}

/// The instruction set, as far as any of the variants and drivers tells.
pub fn family(suite: &Suite) -> Family {
    let tools = suite.references.iter().map(|own| (Some(&own.driver), &own.variant));
    let named = tools.chain([(suite.driver.as_ref(), &suite.variant)]).map(|(driver, variant)| {
        let variant = variant.as_deref().or(suite.variant.as_deref()).unwrap_or_default();
        match driver.map(String::as_str) {
            Some("nasm") => Family::X86,
            Some("gnu") => drivers::gnu::variant::Variant::parse(variant).isa.family,
            Some("llvm-mc") if variant.is_empty() => Isa::of(std::env::consts::ARCH).family,
            _ => Isa::of(variant).family,
        }
    });
    named.into_iter().find(|&family| family != Family::Other).unwrap_or_default()
}

/// Holds a suite's references to what their drivers take.
pub fn check(suite: &Suite) -> Result<(), KeyError> {
    require(suite.references.is_empty() || suite.asking("", audited(suite)).is_some(), "reference", || {
        "`reference` needs a tool that can be given single instructions: a `driver`, or format `lit`".into()
    })?;
    for reference in &suite.references {
        let own = as_suite(suite, reference);
        check_suite(&own, true).map_err(|(_, cause)| ("reference", format!("in `reference`, {cause}")))?;
        let has_decoder = |own: Suite| {
            let driver = drivers::of(&own).and_then(|driver| (driver.open)(&own, Kind::Decode));
            driver.is_ok_and(|driver| driver.can(Direction::Decode))
        };
        let can_judge = audited(suite) == Kind::Execute || own.asking("", Kind::Decode).is_some_and(has_decoder);
        require(can_judge, "reference", || {
            format!("the reference {} can't decode; name its disassembler in `inverse`", reference.name())
        })?;
    }
    Ok(())
}

//! Naming the fields that a case's wrong bits lie in.

use std::collections::{BTreeSet, HashMap};

use opwatch_model::Kind;
use opwatch_model::base::ids::SuiteId;
use opwatch_model::isa::encoding::{Encoding, both};
use opwatch_model::isa::instruction::family;

use crate::error::Result;
use crate::store::cases::CaseRow;
use crate::store::{self, Db};

/// The bytes that a case's instruction should have, and those that it was given: by the assembler,
/// or by assembling what the decoder printed.
fn encodings(row: &CaseRow) -> Option<(Encoding, Encoding)> {
    let outcome = row.outcome.as_ref().filter(|outcome| outcome.status.failing() || outcome.suspect)?;
    if row.wrong_bits.is_some() {
        return both(&outcome.expected, &outcome.observed);
    }
    let (_, again) = outcome.note.split_once("assembles to ").filter(|_| row.case.kind == Kind::Decode)?;
    Encoding::parse(&row.case.input).zip(Encoding::parse(again.split([',', ' ']).next()?))
}

/// Fills in the `fields` of rows. `suite` is any of their project's.
pub async fn label(db: &mut Db, suite: SuiteId, rows: Vec<&mut CaseRow>) -> Result<()> {
    let rows: Vec<_> = rows.into_iter().filter_map(|row| Some((encodings(row)?, row))).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let opcodes: BTreeSet<(&str, &str)> = rows.iter().map(|(_, row)| (&*row.case.variant, &*row.case.opcode)).collect();
    let learned = store::fields::load(db, suite, &opcodes.into_iter().collect::<Vec<_>>()).await?;
    let learned: HashMap<_, _> = learned.iter().map(|own| ((own.variant.clone(), own.family.clone()), own)).collect();
    for ((mut right, given), row) in rows {
        let Some(own) = learned.get(&(row.case.variant.clone(), family(&row.case.opcode).to_owned())) else { continue };
        // A label must number the bits as the mask beside it does.
        if row.wrong_bits.is_none() || right.word == own.word {
            right.word = own.word;
            row.fields =
                right.xor(&given).and_then(|mask| own.fields.label(&own.variant, &row.case.opcode, &right, &mask));
        }
    }
    Ok(())
}

//! What is wrong with a regression's cases, as it is stored with the regression.

use opwatch_model::Difference;
use opwatch_model::base::text::count;
use opwatch_model::isa::encoding::Encoding;
use serde::{Deserialize, Serialize};

use super::cases::CaseRow;

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Cause {
    pub difference: Difference,
    /// The bits that are wrong in every one of its cases.
    pub wrong_bits: Option<String>,
    pub cases: u32,
    /// The first few.
    pub opcodes: Vec<String>,
    /// Its case with the shortest input.
    pub example: CaseRow,
}

impl Cause {
    /// `bit 52 wrong (0x0010000000000000)`, or what kind of difference it is.
    pub fn describe(&self) -> String {
        match self.wrong_bits.as_deref().and_then(Encoding::parse) {
            Some(mask) if !self.difference.equivalent() => {
                format!("{} wrong ({})", mask.describe_bits(), mask.spaced())
            }
            _ => self.difference.describe().to_owned(),
        }
    }

    pub fn headline(&self) -> String {
        format!("{}: {}", count(self.cases, "case"), self.describe())
    }
}

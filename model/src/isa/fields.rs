//! Which bits of an instruction drive which operand, as exploration learned it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, describe_bits};
use super::instruction::family;

/// The bits that drive one operand, or one modifier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Each run's first and last bit, rising, numbered as [`Encoding::set_bits`] does.
    pub ranges: Vec<(usize, usize)>,
    /// Such as `third source` or `offset`.
    pub label: String,
}

impl Field {
    pub fn new(bits: &[usize], label: String) -> Self {
        let mut bits = bits.to_vec();
        bits.sort_unstable();
        bits.dedup();
        Self { ranges: bits.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect(), label }
    }

    pub fn holds(&self, bit: usize) -> bool {
        self.ranges.iter().any(|&(first, last)| (first..=last).contains(&bit))
    }
}

impl std::fmt::Display for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bits: Vec<usize> = self.ranges.iter().flat_map(|&(first, last)| first..=last).collect();
        write!(f, "{}, {}", describe_bits(&bits), self.label)
    }
}

/// The fields of one form of an opcode, and the instruction on which they were learned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub asm: String,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    pub fields: Vec<Field>,
}

impl Layout {
    /// In how many bits outside its fields an encoding differs from it.
    fn distance(&self, encoding: &Encoding) -> Option<usize> {
        let differing = encoding.xor(&Encoding::from_bytes(self.bytes.clone()))?.set_bits();
        Some(differing.into_iter().filter(|&bit| !self.fields.iter().any(|field| field.holds(bit))).count())
    }

    /// The fields that a mask touches, and then its other bits. `None` if it touches no field.
    pub fn label(&self, mask: &Encoding) -> Option<String> {
        let mut rest = mask.set_bits();
        let mut parts = Vec::new();
        for field in &self.fields {
            if rest.iter().any(|&bit| field.holds(bit)) {
                rest.retain(|&bit| !field.holds(bit));
                parts.push(field.to_string());
            }
        }
        if parts.is_empty() {
            return None;
        }
        parts.extend((!rest.is_empty()).then(|| describe_bits(&rest)));
        Some(parts.join("; "))
    }
}

/// Layouts by variant, and then by opcode.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fields(pub BTreeMap<String, BTreeMap<String, Vec<Layout>>>);

impl Fields {
    /// The opcode's layout that fits an encoding best. `v_add_f32` finds those of `v_add_f32_e64` too.
    pub fn layout(&self, variant: &str, opcode: &str, encoding: &Encoding) -> Option<&Layout> {
        let stem = family(opcode);
        let similar = self.0.get(variant)?.range(stem.to_owned()..).take_while(|(name, _)| name.starts_with(stem));
        let layouts = similar.filter(|(name, _)| family(name) == stem).flat_map(|(_, layouts)| layouts);
        let fitting = layouts.filter_map(|layout| Some((layout.distance(encoding)?, layout)));
        fitting.min_by_key(|(distance, _)| *distance).map(|(_, layout)| layout)
    }

    /// Labels the wrong bits of an instruction whose right encoding is `right`: `bits 50 to 58, third source`.
    pub fn label(&self, variant: &str, opcode: &str, right: &Encoding, mask: &Encoding) -> Option<String> {
        self.layout(variant, opcode, right)?.label(mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_is_labelled_by_the_layout_that_fits() {
        let layout = |bytes: [u8; 2], bits: &[usize], label: &str| Layout {
            asm: String::new(),
            bytes: bytes.into(),
            fields: vec![Field::new(bits, label.into())],
        };
        let layouts = vec![layout([0x01, 0x00], &[9, 8, 10], "first source"), layout([0x02, 0xf0], &[8, 12], "offset")];
        let fields = Fields([("v".into(), [("add_e64".into(), layouts)].into())].into());
        let label = |right: &str, mask: &str| {
            fields.label("v", "add", &Encoding::parse(right).unwrap(), &Encoding::parse(mask).unwrap())
        };
        assert_eq!(label("0107", "0002").unwrap(), "bits 8 to 10, first source");
        assert_eq!(label("02e1", "8001").unwrap(), "bits 8, 12, offset; bit 7");
        assert_eq!((label("0107", "8000"), label("010700", "000100")), (None, None));
    }
}

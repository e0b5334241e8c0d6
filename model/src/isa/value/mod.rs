//! Typed values of executed instructions, and the rules by which they are compared.

mod scalar;

use std::fmt::Write;

pub use self::scalar::Scalar;
use crate::base::text;

/// The most elements in one value of a table.
const MAX_ELEMENTS: usize = 256;

/// How many differing elements a note spells out.
const NOTED: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rule {
    #[default]
    Exact,
    /// Only these bits count.
    Mask(u128),
    /// The bit patterns are at most this far apart. If either value is within `zero_tolerance` of
    /// zero, their difference must be too.
    Ulp { most: u64, zero_tolerance: Option<f64> },
    /// The difference is strictly below this.
    Epsilon(f64),
    /// The same when printed to six digits.
    Printed,
}

/// What some elements should be.
#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub scalar: Scalar,
    /// Each element's bits. `None` stands for any NaN.
    pub elements: Vec<Option<u128>>,
    pub rule: Rule,
    /// Under the float rules, a zero of the same sign matches an expected f32 or f64 subnormal.
    pub flushable: bool,
}

/// How observed elements stand against an [`Expectation`].
pub struct Comparison {
    pub passes: bool,
    /// The observed bits, without those that don't count.
    pub elements: Vec<u128>,
    /// The elements that differ, within the tolerance or not.
    pub note: String,
}

impl Expectation {
    fn accepts(&self, expected: Option<u128>, observed: u128) -> bool {
        let scalar = self.scalar;
        let Some(expected) = expected else { return scalar.float(observed).is_nan() };
        let (wanted, given) = (scalar.float(expected), scalar.float(observed));
        let flushed = self.flushable
            && scalar.is_wide_subnormal(expected)
            && given == 0.0
            && given.is_sign_negative() == wanted.is_sign_negative();
        match self.rule {
            Rule::Exact => expected == observed,
            Rule::Mask(mask) => (expected ^ observed) & mask == 0,
            Rule::Printed if !scalar.is_float() => expected == observed,
            _ if wanted.is_nan() || given.is_nan() => wanted.is_nan() && given.is_nan(),
            _ if wanted == given || flushed => true,
            Rule::Printed => format!("{wanted:.5e}") == format!("{given:.5e}"),
            Rule::Ulp { zero_tolerance: Some(near), .. } if wanted.abs() <= near || given.abs() <= near => {
                (wanted - given).abs() <= near
            }
            Rule::Ulp { most, .. } => scalar.ulps(expected, observed) <= most.into(),
            Rule::Epsilon(epsilon) if scalar == Scalar::F64 => (wanted - given).abs() < epsilon,
            Rule::Epsilon(epsilon) => (wanted as f32 - given as f32).abs() < epsilon as f32,
        }
    }

    /// Compares little-endian bytes. `name` is what the note calls the value.
    pub fn compare(&self, name: &str, bytes: &[u8]) -> Comparison {
        let scalar = self.scalar;
        let mut elements = scalar.elements(bytes);
        if bytes.len() != self.elements.len() * scalar.bytes() {
            return Comparison {
                passes: false,
                elements,
                note: format!("{name} has {} bytes, not {}", bytes.len(), self.elements.len() * scalar.bytes()),
            };
        }
        let mut differing = Vec::new();
        for (index, (&expected, observed)) in self.elements.iter().zip(&mut elements).enumerate() {
            let accepted = self.accepts(expected, *observed);
            if let Rule::Mask(mask) = self.rule {
                *observed = *observed & mask | expected.unwrap_or(0) & !mask;
            }
            let both_nan = scalar.is_float()
                && scalar.float(*observed).is_nan()
                && expected.is_none_or(|bits| scalar.float(bits).is_nan());
            if !accepted || expected != Some(*observed) && !both_nan {
                differing.push((accepted, index, expected, *observed));
            }
        }
        let passes = differing.iter().all(|(accepted, ..)| *accepted);
        differing.retain(|(accepted, ..)| *accepted == passes);
        let mut lines: Vec<String> = Vec::new();
        for &(_, index, expected, observed) in differing.iter().take(NOTED) {
            let mut line = if self.elements.len() == 1 { name.to_owned() } else { format!("{name}[{index}]") };
            let _ = write!(
                line,
                ": expected {}, observed {}",
                expected.map_or("nan".into(), |bits| scalar.with_bits(bits)),
                scalar.with_bits(observed)
            );
            let _ = match expected {
                Some(bits) if !scalar.is_float() => write!(line, ", differing bits {:#x}", bits ^ observed),
                Some(bits) if !scalar.float(bits).is_nan() && !scalar.float(observed).is_nan() => {
                    write!(line, ", {} ULP apart", scalar.ulps(bits, observed))
                }
                _ => Ok(()),
            };
            lines.push(line + if passes { ", within the tolerance" } else { "" });
        }
        lines.extend((differing.len() > NOTED).then(|| format!("and {} more", differing.len() - NOTED)));
        Comparison { passes, elements, note: lines.join("\n") }
    }

    /// The expected elements, or observed ones in the same notation.
    pub fn show(&self, observed: Option<&[u128]>, separator: &str) -> String {
        let any_nan = |at: usize, bits| self.elements.get(at) == Some(&None) && self.scalar.float(bits).is_nan();
        let elements: Vec<Option<u128>> = match observed {
            Some(observed) => {
                observed.iter().enumerate().map(|(at, &bits)| Some(bits).filter(|_| !any_nan(at, bits))).collect()
            }
            None => self.elements.clone(),
        };
        elements
            .iter()
            .map(|element| element.map_or("nan".into(), |bits| self.scalar.show(bits)))
            .collect::<Vec<_>>()
            .join(separator)
    }
}

/// A register or a place in memory with its value, written `name[:type]=value[,value...][~rule]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    /// It has no elements while its value is `?`.
    pub value: Expectation,
    pub count: usize,
}

impl Assignment {
    /// One element, which is compared bit for bit.
    pub fn exactly(name: String, scalar: Scalar, bits: u128) -> Self {
        Self {
            name,
            value: Expectation { scalar, elements: vec![Some(bits)], rule: Rule::Exact, flushable: true },
            count: 1,
        }
    }

    /// Reads blank-separated assignments. The error says what is wrong with which.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let all: Vec<Self> = text
            .split_whitespace()
            .map(|item| Self::parse(item).map_err(|cause| format!("`{item}`: {cause}")))
            .collect::<Result<_, _>>()?;
        let mut names = std::collections::HashSet::new();
        match all.iter().find(|one| !names.insert(&one.name)) {
            Some(again) => Err(format!("`{}` is given twice", again.name)),
            None => Ok(all),
        }
    }

    fn parse(item: &str) -> Result<Self, String> {
        let item = item.to_lowercase();
        let (target, rest) = item
            .split_once('=')
            .filter(|(target, _)| !target.is_empty())
            .ok_or("expected NAME=VALUE or NAME:TYPE=VALUE, with no blank inside")?;
        let (name, type_name) = target.split_once(':').unwrap_or((target, "u64"));
        let (scalar, count) = type_name.split_once('x').unwrap_or((type_name, "1"));
        let unknown = || {
            format!(
                "`{type_name}` is no type; the types are u8 to u128, i8 to i64, f16, bf16, f32, f64, and vectors such as f32x4"
            )
        };
        let scalar: Scalar = scalar.parse().map_err(|_| unknown())?;
        let count = count.parse().ok().filter(|count| (1..=MAX_ELEMENTS).contains(count)).ok_or_else(unknown)?;
        let (values, rule) = rest.split_once('~').unwrap_or((rest, ""));
        let rule = match rule.split_once(':') {
            None if rule.is_empty() || rule == "exact" => Some(Rule::Exact),
            Some(("mask", mask)) if mask.starts_with("0x") || !scalar.is_float() => {
                Some(Rule::Mask(scalar.parse(mask)?))
            }
            Some(("ulp", most)) if scalar.is_float() => {
                most.parse().ok().map(|most| Rule::Ulp { most, zero_tolerance: None })
            }
            Some(("eps", epsilon)) if scalar.is_float() => {
                epsilon.parse().ok().filter(|epsilon| *epsilon >= 0.0).map(Rule::Epsilon)
            }
            _ => None,
        };
        let rule = rule.ok_or("the rules are ~mask:BITS, and for floats ~ulp:N and ~eps:X")?;
        let element = |text: &str| scalar.parse(text).map(|bits| Some(bits).filter(|_| text != "nan"));
        let elements: Vec<Option<u128>> =
            values.split(',').filter(|_| values != "?").map(element).collect::<Result<_, _>>()?;
        if !elements.is_empty() && elements.len() != count {
            return Err(format!("{type_name} takes {}, not {}", text::count(count, "value"), elements.len()));
        }
        Ok(Self { name: name.to_owned(), value: Expectation { scalar, elements, rule, flushable: true }, count })
    }

    pub fn type_name(&self) -> String {
        if self.count == 1 { self.value.scalar.to_string() } else { format!("{}x{}", self.value.scalar, self.count) }
    }

    pub fn size(&self) -> usize {
        self.count * self.value.scalar.bytes()
    }

    /// Little-endian.
    pub fn bytes(&self) -> Vec<u8> {
        let scalar = self.value.scalar;
        self.value.elements.iter().flat_map(|element| scalar.to_bytes(element.unwrap_or(scalar.quiet_nan()))).collect()
    }

    /// The value of a narrower register, at this output's size. Its sign is extended if the type is signed, or if
    /// that gives what is expected. `None` if the expected value can't be in such a register.
    pub fn widened(&self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let (scalar, own) = (self.value.scalar, bytes.len());
        if own == 0 || own >= self.size() || self.count > 1 || scalar.is_float() {
            return Some(bytes);
        }
        let extended = |low: &[u8], signed: bool| {
            let fill = if signed && low[own - 1] >= 0x80 { 0xff } else { 0 };
            [&low[..own], &vec![fill; self.size() - own]].concat()
        };
        let (is_signed, expected) = (scalar.to_string().starts_with('i'), self.bytes());
        if expected.is_empty() {
            return Some(extended(&bytes, is_signed));
        }
        let signed = [is_signed, !is_signed].into_iter().find(|&signed| extended(&expected, signed) == expected)?;
        Some(extended(&bytes, signed))
    }

    /// Written in one way, with its own value or with observed elements in its place.
    pub fn show(&self, observed: Option<&[u128]>) -> String {
        let type_name =
            Some(self.type_name()).filter(|name| name != "u64").map(|name| format!(":{name}")).unwrap_or_default();
        let rule = match self.value.rule {
            Rule::Mask(mask) => format!("~mask:{mask:#x}"),
            Rule::Ulp { most, .. } => format!("~ulp:{most}"),
            Rule::Epsilon(epsilon) => format!("~eps:{epsilon:e}"),
            Rule::Exact | Rule::Printed => String::new(),
        };
        let values = Some(self.value.show(observed, ",")).filter(|values| !values.is_empty()).unwrap_or("?".into());
        format!("{}{type_name}={values}{rule}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(expected: &str, observed: &str) -> Comparison {
        let [expected, observed] = [expected, observed].map(|text| Assignment::parse(text).unwrap());
        expected.value.compare("x", &observed.bytes())
    }

    #[test]
    fn a_narrow_register_is_extended_as_the_output_is_written() {
        let widened = |text| Assignment::parse_all(text).unwrap()[0].widened(vec![0xff; 4]).map(hex::encode);
        for text in ["r0=0xffffffff", "r0=?", "r0=5"] {
            assert_eq!(widened(text).unwrap(), "ffffffff00000000", "{text}");
        }
        assert_eq!([widened("r0=-1"), widened("r0:i64=?")], [Some("ff".repeat(8)), Some("ff".repeat(8))]);
        assert_eq!(widened("r0=0x100000000"), None);
    }

    #[test]
    fn each_rule_draws_its_line_where_the_manual_says() {
        for (expected, observed, passes) in [
            ("x=-1", "x=0xffffffffffffffff", true),
            ("x=0x11~mask:0xf0", "x=0x1f", true),
            ("x:f32=0", "x:f32=-0", false),
            ("x:f32=0~ulp:0", "x:f32=-0", true),
            ("x:f32=nan", "x:f32=0xffc00001", true),
            ("x:f32=0x7fc00000", "x:f32=0xffc00001", false),
            ("x:f32=0x400e2c11~ulp:2", "x:f32=0x400e2c13", true),
            ("x:f32=0x400e2c11~ulp:1", "x:f32=0x400e2c13", false),
            ("x:f32=inf~ulp:1", "x:f32=0x7f7fffff", true),
            ("x:f32=inf~ulp:9999999", "x:f32=nan", false),
            ("x:f32=-0x1p-140~ulp:0", "x:f32=-0", true),
            ("x:f32=-0x1p-140~ulp:0", "x:f32=0", false),
            ("x:f16=0x0010~ulp:0", "x:f16=0", false),
            ("x:f64=1~eps:0.5", "x:f64=1.5", false),
            ("x:bf16x2=1,2~eps:0.5", "x:bf16x2=1.25,2", true),
        ] {
            assert_eq!(judge(expected, observed).passes, passes, "{expected} {observed}");
        }
    }

    #[test]
    fn a_note_gives_the_element_both_values_their_bits_and_the_distance() {
        assert_eq!(
            judge("x:f32x2=1,1.5", "x:f32x2=1,0x3fc00003").note,
            "x[1]: expected 1.5 (0x3fc00000), observed 1.5000004 (0x3fc00003), 3 ULP apart"
        );
        assert!(judge("x:f32=1.5~ulp:3", "x:f32=0x3fc00003").note.ends_with("within the tolerance"));
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        for text in [
            "a:u8=256",
            "a:i8=-129",
            "a:i8=128",
            "a:f16=70000",
            "a:f16=0x10000",
            "a:u8x2=1",
            "a=1.5",
            "a=1~ulp:2",
            "a:f99=1",
            "a",
            "a=1 a=2",
        ] {
            assert!(Assignment::parse_all(text).is_err(), "{text}");
        }
    }
}

//! The types of one element, and how their bits are read and written.

use half::{bf16, f16};

use crate::base::named::named;

named! {
    pub enum Scalar { U8, U16, U32, U64, U128, I8, I16, I32, I64, F16, Bf16, F32, F64 }
}

/// Reads the digits of `0x1.8p3` that follow `0x`.
fn hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p').unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.clamp(-2000, 2000) - 4 * fraction.len() as i32;
    // In two steps, since the power alone may be out of range where the product is not.
    Some(mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::U128 => 16,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    fn all_bits(self) -> u128 {
        u128::MAX >> (128 - 8 * self.bytes())
    }

    fn sign_bit(self) -> u128 {
        1 << (8 * self.bytes() - 1)
    }

    pub fn to_bytes(self, bits: u128) -> Vec<u8> {
        bits.to_le_bytes()[..self.bytes()].to_vec()
    }

    pub fn elements(self, bytes: &[u8]) -> Vec<u128> {
        bytes
            .chunks_exact(self.bytes())
            .map(|element| element.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
            .collect()
    }

    /// The number that the bits stand for.
    pub fn float(self, bits: u128) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits as u64),
            _ => bits as f64,
        }
    }

    /// The bits of the nearest float.
    fn round(self, value: f64) -> u128 {
        match self {
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::Bf16 => bf16::from_f64(value).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits().into(),
        }
    }

    pub fn quiet_nan(self) -> u128 {
        self.round(f64::NAN) & !self.sign_bit()
    }

    pub fn is_wide_subnormal(self, bits: u128) -> bool {
        self == Self::F32 && f32::from_bits(bits as u32).is_subnormal()
            || self == Self::F64 && f64::from_bits(bits as u64).is_subnormal()
    }

    /// How many floats lie from one to the other. Infinity is next to the largest.
    pub fn ulps(self, a: u128, b: u128) -> u128 {
        let ordered =
            |bits: u128| if bits & self.sign_bit() == 0 { bits as i128 } else { -((bits ^ self.sign_bit()) as i128) };
        ordered(a).abs_diff(ordered(b))
    }

    /// Reads a number for a float type: decimal, hex, `inf` or `nan`. One too large becomes infinite.
    pub fn parse_number(self, text: &str) -> Option<u128> {
        let text = text.to_lowercase();
        let magnitude = text.strip_prefix(['-', '+']).unwrap_or(&text);
        let bits = match magnitude.strip_prefix("0x") {
            _ if magnitude.starts_with(['-', '+']) => return None,
            _ if magnitude == "nan" => self.quiet_nan(),
            Some(digits) => self.round(hex_float(digits)?),
            None if self == Self::F32 => magnitude.parse::<f32>().ok()?.to_bits().into(),
            None => self.round(magnitude.parse().ok()?),
        };
        Some(if text.starts_with('-') { bits | self.sign_bit() } else { bits })
    }

    /// Reads one element. For a float, plain hex digits are its bits. A negative integer is taken
    /// in two's complement, for unsigned types too.
    pub fn parse(self, text: &str) -> Result<u128, String> {
        let (lower, too_big) = (text.to_lowercase(), || format!("{text} doesn't fit in {self}"));
        if self.is_float() && (!lower.starts_with("0x") || lower.contains(['p', '.'])) {
            let bits = self.parse_number(text).ok_or_else(|| format!("{text:?} is no number"))?;
            return if self.float(bits).is_infinite() && !lower.contains("inf") { Err(too_big()) } else { Ok(bits) };
        }
        let magnitude = lower.strip_prefix('-').unwrap_or(&lower);
        let (digits, radix) = [("0x", 16), ("0b", 2)]
            .into_iter()
            .find_map(|(prefix, radix)| Some((magnitude.strip_prefix(prefix)?, radix)))
            .unwrap_or((magnitude, 10));
        let value = u128::from_str_radix(&digits.replace('_', ""), radix)
            .map_err(|_| format!("{text:?} is no integer; a float needs a type, as in x:f32=1.5"))?;
        let most = if lower.starts_with('-') {
            self.sign_bit()
        } else if self.is_signed() && radix == 10 {
            self.sign_bit() - 1
        } else {
            self.all_bits()
        };
        (value <= most)
            .then(|| if lower.starts_with('-') { value.wrapping_neg() & self.all_bits() } else { value })
            .ok_or_else(too_big)
    }

    /// Text that [`Self::parse`] reads back to the same bits.
    pub fn show(self, bits: u128) -> String {
        let value = self.float(bits);
        match self {
            _ if self.is_signed() && bits & self.sign_bit() != 0 => {
                format!("-{}", bits.wrapping_neg() & self.all_bits())
            }
            _ if self.is_signed() || !self.is_float() && bits < 10 => bits.to_string(),
            _ if !self.is_float() || value.is_nan() => format!("{bits:#x}"),
            Self::F64 => format!("{value:?}"),
            _ => format!("{:?}", value as f32),
        }
    }

    /// The value, and its bits where those read differently.
    pub fn with_bits(self, bits: u128) -> String {
        let value = if self.is_float() && self.float(bits).is_nan() { "nan".into() } else { self.show(bits) };
        if value.starts_with("0x") {
            value
        } else {
            format!("{value} ({bits:#0width$x})", width = 2 + 2 * self.bytes())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_reads_back_as_it_is_shown() {
        let mut rng = fastrand::Rng::with_seed(1);
        for &scalar in Scalar::ALL {
            let random = std::iter::repeat_with(|| rng.u128(..) & scalar.all_bits()).take(2000);
            for bits in [0, 1, scalar.sign_bit(), scalar.all_bits()].into_iter().chain(random) {
                assert_eq!(scalar.parse(&scalar.show(bits)), Ok(bits), "{scalar} {bits:#x}");
            }
        }
    }

    #[test]
    fn hex_floats_reach_both_ends_of_the_range() {
        assert_eq!(Scalar::F32.parse("-0x1.8p3"), Ok((-12f32).to_bits().into()));
        assert_eq!(Scalar::F64.parse("0x1p-1074"), Ok(1));
        assert_eq!(Scalar::F64.parse("0x1.fffffffffffffp1023"), Ok(f64::MAX.to_bits().into()));
    }
}

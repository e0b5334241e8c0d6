//! Encodings on which an architecture lets each machine do as it likes, so that decoders may too.

use opwatch_model::isa::target::Family;

use super::cpu::Cpu;
use super::spelling::{Spelling, Value};
use super::trial::Trial;

pub const UNDEFINED: &str = "the architecture leaves this encoding's effect open";

/// Whether a decoder's text, which assembles to `given`, only drops the register of an AArch64 system operation.
pub fn drops_idle_register(family: Family, bytes: &[u8], given: &[u8]) -> bool {
    let ([low, middle, high, 0xd5], [given_low, rest @ ..]) = (bytes, given) else { return false };
    family == Family::Aarch64 && high & 0xf8 == 0x08 && rest == [*middle, *high, 0xd5] && *given_low == low | 0x1f
}

/// Whether some bytes differ from the `usual` ones for their text in a way that may be reserved.
pub fn has_idle_bits(family: Family, bytes: &[u8], usual: &[u8]) -> bool {
    let has_prefix = matches!(
        bytes,
        [
            0x26
            | 0x2e
            | 0x36
            | 0x3e
            | 0x40..=0x4f
            | 0x62
            | 0x64..=0x67
            | 0x8f
            | 0xc4
            | 0xc5
            | 0xd5
            | 0xf0
            | 0xf2
            | 0xf3,
            ..,
        ]
    );
    bytes != usual && if family == Family::X86 { has_prefix } else { bytes.len() == usual.len() }
}

/// Whether two words name one x86 register. Where an instruction uses only a part of it, manuals differ in which.
pub fn is_resized(family: Family, a: &Value, b: &Value) -> bool {
    let whole =
        |own: &Value| Some(Cpu::of(Family::X86, "x86_64")?.register(&own.to_string()).filter(|own| own.2 == 1)?.0);
    family == Family::X86 && whole(a).is_some() && whole(a) == whole(b)
}

/// Whether `given` is what an x86 instruction was before a later extension: the same without a prefix, or a `nop`.
pub fn is_older_meaning(family: Family, bytes: &[u8], given: &[u8]) -> bool {
    let was_nop = matches!((bytes, given), ([0x0f, 0x18, modrm, ..], [0x0f, 0x1f, ..]) if modrm & 0x20 != 0);
    let gained_prefix =
        matches!(bytes, [0x66 | 0xf2 | 0xf3, rest @ ..] if rest == given && rest.starts_with(&[0x0f, 0x01]));
    family == Family::X86 && (was_nop || gained_prefix)
}

/// Whether a decoder may refuse an instruction that the reference takes.
pub fn may_be_refused(family: Family, trial: &Trial) -> bool {
    let number = |own: &Value| {
        own.to_string().strip_prefix(['x', 'w', 'r', 'q', 'd', 's']).and_then(|own| own.parse::<u8>().ok())
    };
    let values = || Spelling::new(&trial.text).values;
    match family {
        // A transfer that names a register twice, and most uses of the program counter and the stack pointer.
        Family::Aarch64 | Family::Arm | Family::Thumb => {
            let mut numbers: Vec<u8> = values().iter().filter_map(number).collect();
            numbers.sort_unstable();
            let is_special =
                |own: &Value| matches!(own, Value::Word(word) if ["pc", "sp", "xzr", "wzr"].contains(&word.as_str()));
            let is_transfer = trial.text.contains('[') || family != Family::Aarch64;
            is_transfer && (numbers.windows(2).any(|own| own[0] == own[1]) || values().iter().any(is_special))
        }
        // Later extensions have new encodings for old text, and prefixes mean something only on some instructions.
        Family::X86 => {
            trial.bytes.iter().take(3).any(|byte| [0x62, 0xd5].contains(byte))
                || Spelling::new(&trial.text).head.contains(' ')
        }
        _ => false,
    }
}

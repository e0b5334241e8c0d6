//! Whether two instructions that one decoder prints differently still do the same.

use std::sync::LazyLock;

use opwatch_model::isa::target::Family;
use regex::{Captures, Regex};

use super::spelling::{Spelling, Value, wraps};
use crate::base::numbers;
use crate::base::pattern::regex;
use crate::evaluate::explain::same_instruction;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Same,
    /// One may be an alias of the other.
    Unknown,
    Other,
}

/// Each rewrites an instruction as another with the same effect.
static REWRITES: LazyLock<Vec<(Family, Regex, &str)>> = LazyLock::new(|| {
    use Family::*;
    [
        (Aarch64, r"^orr (\w+), [wx]zr, #", "mov $1, #"),
        (Aarch64, r"^movz (\w+), #0(?:x0)?, lsl #\d+$", "mov $1, #0"),
        (Aarch64, r"^mov (\w+), #0(?:x0)?, lsl #\d+$", "mov $1, #0"),
        (Aarch64, r"^dupm (z)", "mov $1"),
        (Aarch64, r"^(add|sub|adds|subs|cmp|cmn) (.*#0(?:x0)?), lsl #12$", "$1 $2"),
        (Amdgpu, r"\blit(?:64)?\((\w+)\)", "$1"),
        (X86, r"^\{e?vex[23]?\} ", ""),
        (X86, r"^vpcmpnle([bwdq]) ", "vpcmpgt$1 "),
        (X86, r"^movabs", "mov"),
        (X86, r"^(mov [c-gs]s, ?)[re]?([a-d]x|[sd]i|[sb]p)$", "$1$2"),
        (X86, r"^(mov [c-gs]s, ?r\d+)[dw]$", "$1"),
        (X86, r"^sal", "shl"),
        (X86, r"^(sh[lr]|sar|r[oc][lr]) (.*), ?(?:0x)?1$", "$1 $2"),
        (X86, r"^xchg (?:ax, ?ax|rax, ?rax)$", "nop"),
        (X86, r"^int (?:0x)?3$", "int3"),
        (X86, r"^wait$", "fwait"),
        (X86, r"^cbw$", "movsx ax, al"),
        (X86, r"^cwde$", "movsx eax, ax"),
        (X86, r"^cdqe$", "movsxd rax, eax"),
        (X86, r"\bst\(0\)", "st"),
    ]
    .map(|(family, pattern, with)| (family, regex(pattern), with))
    .into()
});

/// A float or a negative number.
static SHORT: LazyLock<Regex> = LazyLock::new(|| regex(r"[ |](-?\d\.\d|-\d)"));
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| regex(r"\[([^\]]*)\]"));
static TERM: LazyLock<Regex> = LazyLock::new(|| regex(r"([+-]?) ?(?:(\d)\*)?(\w+)(?:\*(\d))?"));

/// Instructions that never set the upper half of their destination, and moves, which may not.
static NARROW: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(mov|str|sldt|lsl|lar|crc32|movzx|v?pextr[bw]|v?extractps|v?p?movmsk\w+) r(?:([a-z]{2})|(\d+))\b(?:, ?(.*))?$",
    )
});

/// A write to 32 bits of an x86 register clears the others.
fn narrowed(wide: &Captures) -> String {
    let source = wide.get(4).map_or("", |own| own.as_str());
    let is_narrow = &wide[1] != "mov"
        || source.len() == 2 && source.ends_with('s')
        || numbers::parse(source).is_some_and(|own| own >> 32 == 0);
    match wide.get(2) {
        _ if !is_narrow => wide[0].to_owned(),
        Some(name) => format!("{} e{}, {source}", &wide[1], name.as_str()),
        None => format!("{} r{}d, {source}", &wide[1], &wide[3]),
    }
    .trim_end_matches([',', ' '])
    .to_owned()
}

/// An x86 address as a sum in one order, so that `[2*rax]` is `[rax + rax + 0]`.
fn summed(address: &Captures) -> String {
    let (mut registers, mut offset) = (std::collections::BTreeMap::<String, u32>::new(), 0u32);
    for term in TERM.captures_iter(&address[1]) {
        match numbers::parse(&format!("{}{}", &term[1], &term[3])) {
            Some(number) => offset = offset.wrapping_add(number as u32),
            None if term[3].ends_with("iz") => {}
            None => {
                let scale = term.get(2).or(term.get(4)).and_then(|scale| scale.as_str().parse().ok());
                *registers.entry(term[3].to_owned()).or_default() += scale.unwrap_or(1);
            }
        }
    }
    let registers: String = registers.iter().map(|(name, scale)| format!("{name}*{scale} ")).collect();
    if registers.is_empty() { address[0].to_owned() } else { format!("[{registers}{offset}]") }
}

fn rewritten(family: Family, text: &str) -> String {
    let own = REWRITES.iter().filter(|(own, ..)| *own == family);
    let text = own.fold(text.to_lowercase(), |text, (_, pattern, with)| pattern.replace_all(&text, *with).into_owned());
    if family == Family::X86 {
        ADDRESS.replace_all(&NARROW.replace(&text, narrowed), summed).into_owned()
    } else {
        text
    }
}

/// The operands that an alias would have to show.
fn telling(spelling: &Spelling) -> Vec<&Value> {
    let is_zero = |value: &&Value| match value {
        Value::Word(word) => ["xzr", "wzr", "zero"].contains(&word.as_str()),
        Value::Number(number) => *number == 0,
    };
    let mut values: Vec<&Value> = spelling.values.iter().filter(|value| !is_zero(value)).collect();
    values.dedup();
    values
}

pub fn compare(family: Family, a: &str, b: &str) -> Effect {
    // A literal and a short constant may be one value in two notations.
    let is_literal = family == Family::Amdgpu
        && a.contains("lit(") != b.contains("lit(")
        && [a, b].iter().any(|own| SHORT.is_match(own));
    let [a_text, b_text] = [a, b].map(|text| rewritten(family, text));
    let [a, b] = [&a_text, &b_text].map(|text| Spelling::new(text));
    // Only a move has an immediate as wide as its register.
    let widths: &[u32] =
        if a.values.first().is_some_and(|first| first.to_string().starts_with(['w', 'e'])) { &[32] } else { &[64] };
    let alike = |pair: (&Value, &Value)| match pair {
        (Value::Number(a), Value::Number(b)) if wraps(*a, *b, widths) => true,
        (a, b) => a == b,
    };
    if (&a.head, &a.frame) == (&b.head, &b.frame) && a.values.iter().zip(&b.values).all(alike)
        || family == Family::X86 && same_instruction(&a_text, &b_text)
    {
        return Effect::Same;
    }
    let is_compressed = |own: &Spelling| family == Family::Riscv && own.head.starts_with("c.");
    let may_be_alias = a.head != b.head && (a.values.len() != b.values.len() || is_compressed(&a) != is_compressed(&b));
    if is_literal || may_be_alias && telling(&a) == telling(&b) { Effect::Unknown } else { Effect::Other }
}

#[cfg(test)]
mod tests {
    use super::Family::*;
    use super::*;

    #[test]
    fn only_what_does_the_same_is_the_same() {
        for (family, a, b, effect) in [
            (Aarch64, "orr x14, xzr, #0xffffffffffffffc0", "mov x14, #-64", Effect::Same),
            (Aarch64, "orr x14, xzr, #0xffffffc0", "mov x14, #-64", Effect::Other),
            (Aarch64, "orr x14, x1, #0x40", "mov x14, #64", Effect::Other),
            (X86, "lea eax, [2*rax + 4]", "lea eax, [rax + rax + 4]", Effect::Same),
            (X86, "lea eax, [4*rax]", "lea eax, [rax + rax]", Effect::Other),
            (X86, "mov rax, 4294967295", "mov eax, 4294967295", Effect::Same),
            (X86, "mov rax, -1", "mov eax, 4294967295", Effect::Other),
            (X86, "test al, bl", "test bl, al", Effect::Same),
            (X86, "fadd st, st(0)", "fadd st(0), st", Effect::Same),
            (X86, "fadd st, st(1)", "fadd st(1), st", Effect::Other),
            (Amdgpu, "s_or_b32 s0, lit(0x0), lit(0x0)", "s_or_b32 s0, 0, 0", Effect::Same),
            (X86, "movsx ax, al", "cbw", Effect::Same),
            (X86, "{evex} kmovb k1, k0", "kmovb k1, k0", Effect::Same),
            (X86, "{nf} add eax, 1", "add eax, 1", Effect::Other),
            (X86, "vpcmpnleb k1, xmm2, xmm3", "vpcmpgtb k1, xmm2, xmm3", Effect::Same),
            (X86, "smsw ax", "smsw eax", Effect::Other),
            (Riscv, "c.addi zero, 1", "li zero, 1", Effect::Unknown),
            (Riscv, "fsgnj.d fa0, fa1, fa2", "fmv.d fa0, fa1", Effect::Other),
            (Riscv, "add a0, a1, a2", "sub a0, a1, a2", Effect::Other),
        ] {
            assert_eq!([compare(family, a, b), compare(family, b, a)], [effect; 2], "{a}");
        }
    }
}

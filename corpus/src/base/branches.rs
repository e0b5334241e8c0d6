//! Operands whose text or encoding depends on where the instruction stands.

use std::ops::Range;
use std::sync::LazyLock;

use opwatch_model::isa::instruction::parts;
use opwatch_model::isa::target::Family;
use regex::Regex;

use super::numbers;
use super::pattern::regex;

/// How an instruction encodes the address in its last operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// A branch, by its distance.
    Branch,
    /// Data, by its distance.
    Near,
    /// By the distance between 4 KiB pages.
    Page,
    /// By the address itself, or its low bits.
    Absolute,
}

const X86_BRANCH: &str = r"j[a-z]{1,4}(,p[nt])?|call[wlq]?|loop\w*|xbegin\w?";

static MNEMONICS: LazyLock<Vec<(Family, Reach, Regex)>> = LazyLock::new(|| {
    use Family::*;
    use Reach::*;
    let condition = "(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le|al)?";
    let arm = format!(r"(b|bl|blx){condition}(\.[nw])?|cbn?z|wls\S*|le|letp");
    [
        (X86, Branch, X86_BRANCH),
        (Aarch64, Branch, &format!(r"bl|b{condition}|bc?\.\w+|[ct]bn?z|cb[bh]?{condition}")),
        (Aarch64, Near, "adr|ldr|ldrsw|prfm"),
        (Aarch64, Page, "adrp"),
        (Arm, Branch, &arm),
        (Thumb, Branch, &arm),
        (Riscv, Branch, r"(c\.)?(j|jal|b(eq|ne|lt|ge|gt|le)[uz]?)"),
        (LoongArch, Branch, r"bl?|bc?(eq|ne|lt|ge|gt|le)[uz]?"),
        (Mips, Branch, r"b|bal|balc|bc|b(eq|ne|ge|gt|le|lt|c[0-3]|posge|n?z|nv|ov)[\w.]*"),
        (Mips, Absolute, "j|jal[sx]?"),
        (PowerPc, Branch, r"b(c|[tf]|dn?z[tf]?|lt|le|eq|ge|gt|nl|ne|ng|so|ns|un|nu)?l?[+-]?"),
        (S390, Branch, r"j\w*|br(as|c)l?|br(ct|x)\w*|cl?g?[ri]j\w*"),
        (S390, Near, r"(la|ex|pfd|(l|ll|st|c|cl)g?[fh]?)rl"),
        (Sparc, Branch, r"call|f?b\w*(,\w+)*"),
        (M68k, Branch, r"(d|f|fd)?b(ra|sr|hi|ls|cc|cs|ne|eq|vc|vs|pl|mi|ge|lt|gt|le|f|t)\.?[sbwl]?"),
        (Hexagon, Branch, r"jump|call|(sp\d)?loop[01]"),
        (Xtensa, Branch, r"j|b(eq|ne|ge|lt|all|nall|any|none|b[cs]|[tf])\w*(\.n)?|loop\w*"),
        (Other, Branch, X86_BRANCH),
    ]
    .map(|(family, reach, pattern)| (family, reach, regex(&format!("(?i)^(?:{pattern})$"))))
    .into()
});

/// What branches are called in most instruction sets.
static LIKE_A_BRANCH: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^(c\.|l\.)?([cdft]?b|r?j|r?call|loop|xbegin)"));

static LAST_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:,\s*|^(?:\S+ |if ?\(.*\) )*?[\w.:,+-]+\s+)(#?-?(?:0x[0-9a-f]+|[0-9]+))(?: \})?$"));

/// How an instruction reaches the address that is its last operand, if it is of a kind that does.
pub fn reach(family: Family, text: &str) -> Option<Reach> {
    let mut own = MNEMONICS.iter().filter(|(own, ..)| *own == family);
    let parts = parts(text.rsplit("; ").next().unwrap_or(text));
    let mnemonic = format!("{}{}", parts.opcode, parts.flags);
    // Arm's `ldr x0, [x1], #8` and `blx r3` name no address.
    own.find(|(.., names)| names.is_match(&mnemonic)).filter(|_| !parts.operands.contains('[')).map(|found| found.1)
}

/// The same, for an operand that a disassembler has named with a symbol, and that is therefore an address.
pub fn reach_of_symbol(family: Family, text: &str) -> Reach {
    let usual = family == Family::Other && LIKE_A_BRANCH.is_match(parts(text).opcode);
    reach(family, text).unwrap_or(if usual { Reach::Branch } else { Reach::Absolute })
}

/// Where the last operand is written, if it is a number alone, and its value.
pub fn last_number(text: &str) -> Option<(Range<usize>, u64)> {
    let found = LAST_NUMBER.captures(text)?.get(1)?;
    Some((found.range(), numbers::parse(found.as_str().trim_start_matches('#'))?))
}

/// A distance as assemblers take it: `.+0x10`.
pub fn relative(distance: u64) -> String {
    format!(".{}{:#x}", if (distance as i64) < 0 { '-' } else { '+' }, (distance as i64).unsigned_abs())
}

pub fn is_relative(text: &str) -> bool {
    [".+", ".-", "$+", "$-"].iter().any(|mark| text.contains(mark))
}

/// The distance from one address to another. A 32-bit target's addresses wrap.
pub fn distance(from: u64, to: u64) -> u64 {
    let distance = to.wrapping_sub(from);
    if (from | to) >> 32 == 0 { distance as i32 as u64 } else { distance }
}

/// The text of an instruction at an address, for an assembler that can't be told the address.
pub fn unplaced(family: Family, text: &str, address: u64) -> Option<String> {
    let (span, target) = last_number(text)?;
    let operand = match reach(family, text)? {
        Reach::Branch | Reach::Near => relative(distance(address, target)),
        Reach::Page => (distance(address & !0xfff, target & !0xfff) as i64).to_string(),
        Reach::Absolute => return None,
    };
    Some(format!("{}{operand}{}", &text[..span.start], &text[span.end..]))
}

#[cfg(test)]
mod tests {
    use super::Family::*;
    use super::*;

    #[test]
    fn only_an_operand_that_is_encoded_as_a_distance_is_moved() {
        for (family, text, moved) in [
            (X86, "jmp short 0x1010", Some("jmp short .+0x10")),
            (X86, "bnd call 0xff0", Some("bnd call .-0x10")),
            (X86, "jmp *0x1010", None),
            (X86, "jmp 0x10:0x1010", None),
            (X86, "push 0x1010", None),
            (Aarch64, "tbz w0, #3, 0x1000", Some("tbz w0, #3, .+0x0")),
            (Aarch64, "ldr x0, [x1], #8", None),
            (Aarch64, "adrp x0, 0x3000", Some("adrp x0, 8192")),
            (Aarch64, "brk #0x1010", None),
            (Thumb, "it eq; beq.w 0x1010", Some("it eq; beq.w .+0x10")),
            (Mips, "jal 0x1010", None),
            (Mips, "break 7", None),
            (Riscv, "jal 0x1010", Some("jal .+0x10")),
            (PowerPc, "bla 0x1010", None),
            (PowerPc, "bne- cr7,0x1010", Some("bne- cr7,.+0x10")),
            (S390, "srl %r1,3", None),
        ] {
            assert_eq!(unplaced(family, text, 0x1000).as_deref(), moved, "{text}");
        }
    }
}

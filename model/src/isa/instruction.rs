//! What can be read off an instruction's text without knowing its instruction set.

use crate::base::text;

/// Words that stand before the mnemonic.
const PREFIXES: &[&str] = &[
    "lock", "rep", "repe", "repz", "repne", "repnz", "notrack", "bnd", "xacquire", "xrelease", "data16", "data32",
    "addr16", "addr32", "o16", "o32", "o64", "a16", "a32", "a64", "cs", "ds", "es", "fs", "gs", "ss", "rex", "rex64",
    "rex2", "osp", "asp", "nobnd",
];

/// First parts of dotted mnemonics that name an extension or a type, not the operation.
const NAMESPACES: &[&str] = &[
    "c", "cm", "cv", "th", "sf", "qc", "qk", "vt", "ri", "nds", "mips", "cbo", "l", "lf", "i32", "i64", "f32", "f64",
    "v128", "i8x16", "i16x8", "i32x4", "i64x2", "f16x8", "f32x4", "f64x2", "local", "global", "memory", "table", "ref",
];

/// NASM's directives, which have no dot.
const BARE_DIRECTIVES: &[&str] = &[
    "bits",
    "use16",
    "use32",
    "use64",
    "default",
    "cpu",
    "org",
    "extern",
    "global",
    "common",
    "section",
    "segment",
    "absolute",
    "align",
    "struc",
    "processor",
];

/// Stands between an answer and its extras: an encoder's relocations, or a decoder's details.
pub const WITH: &str = " with ";

/// The most labels, predicates and prefixes that are looked behind.
const MAX_LEADS: usize = 64;

/// An instruction, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct Parts<'a> {
    pub opcode: &'a str,
    /// The dotted suffixes, as in `.LZ.P`.
    pub flags: &'a str,
    pub operands: &'a str,
}

/// An answer without its extras, and those.
pub fn split_extras(answer: &str) -> (&str, &str) {
    answer.split_once(WITH).unwrap_or((answer, ""))
}

/// Whether an answer is the expected one. Its extras count only if some are expected.
pub fn agrees(expected: &str, answer: &str) -> bool {
    identity(expected) == identity(if expected.contains(WITH) { answer } else { split_extras(answer).0 })
}

/// Finds the opcode behind directives, labels, predicates and prefixes.
pub fn parts(text: &str) -> Parts<'_> {
    let mut rest = split_extras(text).0.trim();
    for _ in 0..MAX_LEADS {
        match skip_lead(rest).map(|after| after.trim_start_matches([' ', '\t', ';', '\n'])) {
            None | Some("") => break,
            Some(after) => rest = after,
        }
    }
    if let Some(opcode) = algebraic(rest) {
        return Parts { opcode, flags: "", operands: rest };
    }
    let end = rest.find(|c: char| c.is_whitespace() || ";:,([{".contains(c)).filter(|&end| end > 0);
    let (mnemonic, operands) = rest.split_at(end.unwrap_or(rest.len()));
    let mut dots = mnemonic.match_indices('.').map(|(at, _)| at).filter(|&at| at > 0 && at + 1 < mnemonic.len());
    let split = dots.find(|&at| !NAMESPACES.contains(&&mnemonic[..at])).unwrap_or(mnemonic.len());
    let operands = operands.trim().trim_end_matches([';', ' ']);
    Parts { opcode: &mnemonic[..split], flags: &mnemonic[split..], operands }
}

/// The opcode of an instruction, or `?` for empty text.
pub fn opcode(text: &str) -> String {
    match parts(text).opcode {
        "" => "?".to_owned(),
        opcode => text::clip(opcode, 100),
    }
}

/// Whether a word is an x86 prefix, such as `lock` or `rex.W`.
pub fn is_prefix(word: &str) -> bool {
    let stem = word.split('.').next().unwrap_or(word);
    PREFIXES.iter().any(|prefix| stem.eq_ignore_ascii_case(prefix))
}

/// The label that starts a statement, and what follows it.
pub fn split_label(text: &str) -> Option<(&str, &str)> {
    let name_end = text.find(|c: char| !c.is_alphanumeric() && !"_.$-".contains(c)).filter(|&end| end > 0)?;
    let after = text[name_end..].strip_prefix(':')?;
    // Hexagon's `jump:nt` has a hint.
    (!matches!(after.split(' ').next(), Some("t" | "nt"))).then_some((&text[..name_end], after))
}

/// Whether a statement is meant for the assembler itself.
pub fn is_directive(statement: &str) -> bool {
    let word = statement.trim_start_matches('[').split([' ', '\t', ';', '\n']).next().unwrap_or_default();
    word.strip_prefix(['.', '%']).is_some_and(|name| name.starts_with(char::is_alphanumeric))
        || BARE_DIRECTIVES.iter().any(|name| word.eq_ignore_ascii_case(name))
}

/// The name in a statement such as `size = 4`. Some instruction sets write their instructions so.
pub fn assigned_name(statement: &str) -> Option<&str> {
    let (name, rest) = statement.split_at(statement.find(|c: char| !c.is_alphanumeric() && !"_.$".contains(c))?);
    (!name.is_empty() && rest.trim_start().starts_with('=')).then_some(name)
}

/// Skips one directive, label, predicate, prefix or mark of a bundle.
fn skip_lead(text: &str) -> Option<&str> {
    let word_end = text.find([' ', '\t', ';', '\n']).unwrap_or(text.len());
    let (word, after) = text.split_at(word_end);
    if let Some(inner) = text.strip_prefix('{') {
        let pseudo_prefix = inner.split_once('}').filter(|(name, _)| !name.contains(' ') || name.starts_with("rex2"));
        return Some(pseudo_prefix.map_or(inner, |(_, after)| after));
    }
    if text.starts_with('(') || text.starts_with("if (") || text.starts_with("if(") {
        return text.split_once(')').map(|(_, after)| after);
    }
    if let Some(after) = split_label(text).map(|(_, after)| after).or(text.strip_prefix("||")) {
        return Some(after);
    }
    if is_directive(text) || assigned_name(text).is_some_and(|name| !name.contains(|c: char| c.is_ascii_digit())) {
        return text.split_once([';', '\n']).map(|(_, after)| after);
    }
    if text.starts_with('[') {
        return text.split_once(']').map(|(_, after)| after).filter(|after| !after.trim_start().starts_with('='));
    }
    let prefix = is_prefix(word);
    let operand_follows =
        !after.trim_start_matches([' ', '\t', ';', '\n']).starts_with(|c: char| c.is_alphabetic() || c == '{');
    (word.starts_with('@') || prefix && !operand_follows).then_some(after)
}

/// The operation of `r0 = add(r1, r2)` or `memw(r0) = r1`.
fn algebraic(text: &str) -> Option<&str> {
    let (left, right) = text.split([';', '\n']).next()?.split_once('=')?;
    let target = left.trim_end_matches([' ', '\t', '+', '-', '&', '|', '^', '<', '>', '*', '/', '%']);
    let before_call = target.split('(').next().unwrap_or(target);
    if before_call.contains([' ', '\t', ',']) {
        return None;
    }
    let called = |side: &'_ str| side.contains('(');
    let side = [target, right].into_iter().find(|side| called(side));
    let name =
        side.and_then(|side| side.split('(').next()).map(|name| name.trim().trim_start_matches(['!', '~', '-', '*']));
    Some(name.filter(|name| !name.is_empty() && !name.contains([' ', '#'])).unwrap_or("="))
}

/// A tool's line of output without its trailing comment, such as `; encoding: [0x00]`.
pub fn without_comment(text: &str) -> &str {
    let start = [" ; ", " // ", " # ", " @ ", " ! ", " ## "].iter().filter_map(|marker| text.find(marker)).min();
    &text[..start.unwrap_or(text.len())]
}

/// Text with each run of blanks made one space, and none at the ends.
pub fn normalise(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !out.is_empty() {
            out.push(' ');
        }
        out.push_str(word);
    }
    out
}

/// A case's text with each line normalised, and no empty line.
pub fn normalise_lines(text: &str) -> String {
    if !text.contains('\n') {
        return normalise(text);
    }
    text.lines().map(normalise).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Text without the blanks that carry no meaning, so that `add a, b ;` and `add a,b` are one.
pub fn identity(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for word in text.trim_end_matches([';', ' ', '\t']).split_whitespace() {
        if !out.is_empty() && !out.ends_with(',') && !word.starts_with(',') {
            out.push(' ');
        }
        out.push_str(word);
    }
    out
}

/// The shape of the operands, with each number replaced: `R#, [R#+#]`.
pub fn form(operands: &str) -> String {
    let mut out = String::new();
    let mut chars = operands.chars().peekable();
    while let Some(c) = chars.next() {
        if !c.is_ascii_digit() {
            out.push(c);
            continue;
        }
        if c == '0' && chars.next_if_eq(&'x').is_some() {
            while chars.next_if(char::is_ascii_hexdigit).is_some() {}
        }
        while chars.next_if(char::is_ascii_digit).is_some() {}
        if !out.ends_with('#') {
            out.push('#');
        }
    }
    normalise(&out.replace(',', ", "))
}

/// The name that an opcode's encodings share: `v_add_f32` for `v_add_f32_e64_dpp`.
pub fn family(opcode: &str) -> &str {
    let suffixes = ["_e32", "_e64", "_dpp8", "_dpp", "_sdwa"];
    suffixes.iter().find_map(|suffix| opcode.strip_suffix(suffix)).map_or(opcode, family)
}

/// Whether a person who names an opcode means this one: in any letter case, with its other encodings.
pub fn is_named(opcode: &str, name: &str) -> bool {
    name.eq_ignore_ascii_case(opcode) || name.eq_ignore_ascii_case(family(opcode))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_opcode_is_found_behind_whatever_leads() {
        for (text, expected) in [
            ("@P0 TLDS.LZ.P RZ, R0, 0x56 ;", "TLDS"),
            ("@!%p1 rem.s32 d, a, b;", "rem"),
            ("loop: lock incq (%rax)", "incq"),
            ("1:rep; movsb", "movsb"),
            ("{nf} {evex}addl $1, %eax", "addl"),
            ("rex.W jmp *%rax", "jmp"),
            ("lock", "lock"),
            ("ds 0(1)", "ds"),
            ("(p6) add r1 = r2, r3", "add"),
            ("c.addi a0, 1", "c.addi"),
            ("i32.add", "i32.add"),
            ("add. 1, 2, 3", "add."),
            ("EXIT;", "EXIT"),
            ("{ r0 = add(r1, r2) }", "add"),
            ("if (p0) memw(r0+#4) = r1", "memw"),
            ("ldr r0, =label", "ldr"),
            (".word 5", ".word"),
            (".code16; push bx", "push"),
            ("bits 16\n[default rel]\nagain:\njmp again", "jmp"),
            ("n=1; push $n", "push"),
            ("r1 <<= 0x20", "="),
            (".L1: bne .L1", "bne"),
            ("if (p0.new) jump:nt 0x10", "jump"),
            ("|| [!A0] ADD .L1 A1,A2,A3", "ADD"),
            ("[MII] mov r1 = r2", "mov"),
            ("{rex2 0x10} add r16, rax", "add"),
            ("nop with Groups: a=b", "nop"),
            ("", "?"),
        ] {
            assert_eq!(opcode(text), expected, "{text}");
        }
    }

    #[test]
    fn flags_and_operands_are_kept_apart() {
        let parts = parts("@P0 LDG.E.CV R4, [R2+0x1a0] ;");
        assert_eq!((parts.flags, form(parts.operands).as_str()), (".E.CV", "R#, [R#+#]"));
        assert_eq!(family("v_add_f32_e64_dpp"), "v_add_f32");
        assert_eq!(identity("add\t a , b ;"), identity("add a,b"));
    }
}

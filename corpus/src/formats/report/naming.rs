//! The opcode under which a test of another harness is listed.

use opwatch_model::base::text::clip;
use opwatch_model::isa::instruction;

const EXTENSIONS: &[&str] = &[
    "asm", "bats", "c", "cc", "cl", "cpp", "cu", "cxx", "d", "exe", "exp", "f", "f90", "h", "hlsl", "js", "ll", "mir",
    "pl", "ptx", "py", "rs", "s", "sh", "t", "tap", "test", "ts", "txt", "yaml",
];

/// A file's name without its folders and extension, if it looks like a test's file.
pub fn stem(path: &str) -> Option<&str> {
    let (stem, extension) = path.rsplit('/').next()?.rsplit_once('.')?;
    (!stem.is_empty() && EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))).then_some(stem)
}

/// The stem of the file that a name starts with, the mnemonic of a name that reads as an
/// instruction, or a name of one word without its parameters. Otherwise `subject`, or the whole name.
pub fn opcode(name: &str, subject: &str) -> String {
    let mut words = name.split_whitespace();
    let (first, second) = (words.next().unwrap_or_default().trim_end_matches([',', ':']), words.next());
    let operand = |word: &str| word.contains(|c: char| c.is_ascii_digit() || ",%$#[".contains(c));
    let bare = first.split(['[', '(']).next().unwrap_or_default();
    let own = match stem(first) {
        Some(stem) => stem.to_owned(),
        None if second.is_none() || bare != first => bare.rsplit([':', '/']).next().unwrap_or_default().to_owned(),
        None if second.is_some_and(operand) || name.contains(", ") && words.any(operand) => instruction::opcode(name),
        None => stem(name).unwrap_or_default().to_owned(),
    };
    clip([&own, subject, name].into_iter().find(|text| !text.is_empty()).unwrap_or("?"), 60)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_gives_the_most_telling_opcode_that_it_can() {
        for (name, subject, opcode) in [
            ("X86/avx512.vl/vaddps.s", "", "vaddps"),
            ("X86/colour output.s", "", "colour output"),
            ("gcc.dg/pr1.c -O2 execution test", "dg", "pr1"),
            ("lock incq (%rax), r1", "", "incq"),
            ("add r1, r2", "i386", "add"),
            ("test_encode[add r1, r2]", "tests", "test_encode"),
            ("encoder::tests::branches", "", "branches"),
            ("c.addi", "", "c.addi"),
            ("unwind info", "cfi", "cfi"),
            ("unwind info", "", "unwind info"),
            ("", "", "?"),
        ] {
            assert_eq!(super::opcode(name, subject), opcode, "{name}");
        }
    }
}

//! One line of a disassembler's output: an address, some bytes and an instruction.

use std::sync::LazyLock;

use opwatch_model::isa::instruction::{is_prefix, normalise};
use regex::Regex;

use super::pattern::regex;

/// A comment in any target's syntax, or the relocation that `objdump -rw` adds.
static TAIL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\s(?:##?|@|;|!)(?:\s|$)|\t;|\s/[/*]|\s\(File Offset|\s[0-9a-f]+:\s+[A-Za-z]"));

static UNDECODED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\(bad\)|<unknown>|<UNDEFINED>|^(?:unknown|\*unknown\*|undefined|<invalid>|0x[0-9a-f]+)$|\sundefined$|^Address .* out of bounds",
    )
});

#[derive(Debug, PartialEq)]
pub struct Printed<'a> {
    pub address: u64,
    /// Groups of hex digits, set apart by spaces.
    pub words: &'a str,
    /// Empty on a line that only continues the bytes before it.
    pub text: &'a str,
}

pub fn is_hex(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|c| c.is_ascii_hexdigit())
}

/// Splits off the groups of hex digits that start a text. They have one width, which tells them from a
/// mnemonic such as `fadd`.
pub fn split_words(text: &str) -> (&str, &str) {
    let column = text.split('\t').next().unwrap_or_default().split("  ").next().unwrap_or_default();
    let width = column.find(' ').unwrap_or(column.len());
    let fits = |word: &&str| word.len() == width && width.is_multiple_of(2) && is_hex(word);
    let mut count = column.split(' ').take_while(fits).count();
    let split = |count: usize| text.split_at((count * (width + 1)).saturating_sub(1));
    // What follows a mnemonic that reads as hex is an operand.
    let (words, rest) = split(count);
    let first = rest.split_whitespace().next().unwrap_or_default();
    let may_be_mnemonic = (count == 1 || words.len() < column.trim_end().len())
        && words.rsplit(' ').take(1).all(|last| last.bytes().all(|c| c.is_ascii_lowercase()));
    if may_be_mnemonic
        && (first.starts_with(['%', '$', '#'])
            || first.ends_with(',')
            || first.contains(',') && first.starts_with(char::is_numeric))
    {
        count = count.saturating_sub(1);
    }
    let (words, rest) = split(count);
    (words, rest.trim())
}

impl<'a> Printed<'a> {
    /// Reads a line of objdump, llvm-objdump or gdb, which has a colon or a symbol after its address.
    pub fn by_objdump(line: &'a str) -> Option<Self> {
        let line = line.trim_start();
        let line = line.strip_prefix("0x").unwrap_or(line);
        let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_hexdigit())?);
        let rest = match rest.strip_prefix(" <") {
            Some(named) => named.split_once(">:\t").or(named.split_once(">: ")).or(named.split_once("> "))?.1,
            None => rest.strip_prefix(':').filter(|rest| rest.starts_with([' ', '\t', '*']))?,
        };
        // A kernel's report marks a line here, and `--visualize-jumps` draws its arrows.
        let rest = rest.trim_start_matches([' ', '\t', '*', '|', '/', '\\', '-', '>', '+', 'X', ',', '\'']);
        let (words, text) = split_words(rest.strip_prefix("0x").unwrap_or(rest));
        Some(Self { address: u64::from_str_radix(digits, 16).ok()?, words, text })
    }

    /// Reads a line of ndisasm or cstool, whose columns are set apart by spaces.
    pub fn in_columns(line: &'a str) -> Option<Self> {
        let (digits, rest) = line.trim_start().split_once(' ').filter(|(digits, _)| is_hex(digits))?;
        let (words, text) = split_words(rest.trim_start());
        let plain = rest.starts_with(' ') || digits.len() == 8;
        (plain && !words.is_empty() && text.starts_with(|c: char| c.is_alphabetic() || "{.[(|".contains(c)))
            .then_some(Self { address: u64::from_str_radix(digits, 16).ok()?, words, text })
    }

    /// How many bytes the line holds.
    pub fn size(&self) -> u64 {
        self.words.bytes().filter(|&c| c != b' ').count() as u64 / 2
    }
}

/// An instruction without the comment or relocation after it.
pub fn without_tail(text: &str) -> String {
    normalise(&text[..TAIL.find(text).map_or(text.len(), |tail| tail.start())])
}

/// Whether the disassembler says that the bytes are no instruction.
pub fn is_undecoded(text: &str) -> bool {
    UNDECODED.is_match(text)
}

/// Whether a text is x86 prefixes with no instruction after them.
pub fn is_prefixes_alone(text: &str) -> bool {
    text.split(' ').all(is_prefix)
}

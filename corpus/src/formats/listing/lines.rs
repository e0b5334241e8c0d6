//! Listings that give an instruction and its bytes on one line. A file may mix the tools' styles.

use std::sync::LazyLock;

use opwatch_model::Kind;
use opwatch_model::isa::instruction::normalise;
use opwatch_model::isa::target::{Family, Isa};
use regex::Regex;

use super::gather::{Entry, Gatherer, Style};
use super::unmarked;
use crate::base::pattern::regex;
use crate::base::printed::{Printed, is_hex, split_words, without_tail};
use crate::base::row::{LineError, Row};

/// `llvm-mc -show-encoding`.
static ENCODING: LazyLock<Regex> = LazyLock::new(|| regex(r"^(.*?)(?://|##?|[;@!])\s*encoding: \[(.*)\]"));

/// llvm-objdump and Mesa put AMDGPU's words in a comment.
static AMDGPU: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^\s*([a-z]+_\w.*?)\s*(?://\s*([0-9A-Fa-f]+):|;)\s*((?:[0-9A-Fa-f]{8} )*[0-9A-Fa-f]{8})(?: <.*>)?\s*$")
});

static AMDGPU_LABEL: LazyLock<Regex> = LazyLock::new(|| regex(r"^(s_(?:c?branch\w*|call_b64 \S+,) )[A-Za-z_.]\S*$"));

static RELOCATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^\s*[0-9a-f]+:\s+(?:[A-Z][A-Z0-9]*_[\w/]+|DISP\d+|BRANCH\d+|(?:dir|rva|secrel)\d+)(?:\s|$)")
});

/// The directives with which llvm-mc shows a change of mode.
static MODE: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*\.(?:code\s*(?:16|32|64)|(?:intel|att)_syntax.*)\s*$"));

/// What bytes before an instruction look like.
static LIKE_A_CASE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(?:(?:^|\s)(?:0x)?[0-9a-fA-F]+|>):\s+(?:[0-9a-fA-F]{2}){1,8}\s+\S",
        r"\b[0-9a-fA-F]{8}\s+(?:[0-9a-fA-F]{2})+\s+[a-z]",
        r"^\s*(?:[0-9a-f]{2} ){2,}\s*[a-z]{2}",
        r"^\s*(?:\S+\s+){0,2}(?:(?:[0-9a-f]{2})+ ?|(?:[0-9A-F]{2})+ ?)+(?:\t|  )\s*[a-z]{2}",
        r"encoding: \[",
    ];
    regex(&forms.join("|"))
});

/// Whether any line is of these styles.
pub fn are_in(text: &str) -> bool {
    unmarked(text).any(|(line, _)| {
        let printed = Printed::by_objdump(line).or_else(|| Printed::in_columns(line));
        printed.is_some_and(|own| !own.words.is_empty() && !own.text.is_empty())
            || ENCODING.is_match(line)
            || AMDGPU.is_match(line)
    })
}

fn is_comment(line: &str) -> bool {
    ["#", "//", "/*", ";", "@", "Code:"].iter().any(|start| line.trim_start().starts_with(start))
}

/// For a line that no style reads.
pub fn refuse_if_like_a_case(line: &str, number: u32) -> Result<(), LineError> {
    let cause = "this looks like an instruction, but not as this listing's tool prints it; remove what was added to the \
                 line, or start it with `#`";
    if LIKE_A_CASE.is_match(line) && !is_comment(line) { Err(LineError(number, cause.into())) } else { Ok(()) }
}

pub fn read(text: &str, variant: &str, kind: Kind) -> Result<Vec<Row>, LineError> {
    let mut gatherer = Gatherer::new(variant);
    let (mut in_columns, mut in_dump, mut statement) = (false, false, "");
    // The directives in force for the size of the code, and for its syntax.
    let mut modes: [String; 2] = Default::default();
    for ((line, number), marked) in unmarked(text).zip(text.lines()) {
        let entry = |own: Printed<'_>, style, gatherer: &mut Gatherer| {
            gatherer.add(&Entry { line: number, address: Some(own.address), words: own.words, text: own.text, style })
        };
        if let Some((_, format)) = line.split_once("file format ") {
            gatherer.isa = Isa::of(variant).with_format(format.trim());
        } else if line.starts_with("Contents of section") || line.starts_with("Disassembly of") {
            in_dump = line.starts_with('C');
        } else if in_dump || in_columns && line.starts_with('\t') || RELOCATION.is_match(line) {
            // These are the dump of `objdump -s`, the details that cstool prints, and a relocation.
        } else if MODE.is_match(line) {
            modes[usize::from(line.contains("syntax"))] = normalise(line);
        } else if let Some(words) = marked.trim().strip_prefix('-').filter(|words| in_columns && is_hex(words)) {
            gatherer.add(&Entry { line: number, address: None, words, text: "", style: Style::Placed })?;
        } else if let Some(own) = Printed::by_objdump(line) {
            in_columns = false;
            match own.words {
                "" if own.text.is_empty()
                    || own.text.starts_with("(File Offset")
                    || own.text.contains("out of bounds") => {}
                // A numbered label of the source that `objdump -S` shows.
                "" if !line.starts_with([' ', '\t']) && line.find(':') < Some(3) => {}
                "" => {
                    let cause = "the instruction has no bytes; list it without objdump's `--no-show-raw-insn`, or with \
                                 gdb's `disassemble /r`";
                    return Err(LineError(number, cause.into()));
                }
                _ if own.text.starts_with('|') && own.text.ends_with('|') => {
                    return Err(LineError(
                        number,
                        "a Markdown table needs format `table`, and the columns `asm` and `bytes`".into(),
                    ));
                }
                _ => {
                    let is_llvms = line.contains('\t')
                        && line
                            .split_once(':')
                            .is_some_and(|(start, rest)| rest.starts_with(' ') && !start.contains('<'));
                    entry(
                        without_hexagons_word(own, &mut gatherer.isa),
                        if is_llvms { Style::Llvm } else { Style::Words },
                        &mut gatherer,
                    )?
                }
            }
        } else if let Some(own) = Printed::in_columns(line) {
            in_columns = true;
            entry(own, Style::Placed, &mut gatherer)?;
        } else if let Some(found) = ENCODING.captures(line) {
            // Another comment may come first, and push the encoding onto a line of its own.
            let text = Some(found[1].trim()).filter(|text| !text.is_empty()).unwrap_or(statement);
            gatherer.is_thumb = [".code 16", ".code 32"].iter().position(|own| *own == modes[0]).map(|at| at == 0);
            shown_encoding(&mut gatherer, number, text, &found[2])?;
            let is_new = |row: &&mut Row| row.line == number && kind == Kind::Encode && gatherer.is_thumb.is_none();
            if let Some(row) = gatherer.rows.last_mut().filter(is_new) {
                row.asm = modes
                    .iter()
                    .filter(|mode| !mode.is_empty())
                    .rfold(row.asm.clone(), |asm, mode| format!("{mode}; {asm}"));
            }
        } else if let Some(found) = AMDGPU.captures(line) {
            let distance = u32::from_str_radix(&found[3][..8], 16).unwrap_or_default() & 0xffff;
            let text = &AMDGPU_LABEL.replace(&found[1], format!("${{1}}{distance}"));
            gatherer.isa = Isa::of("amdgcn");
            gatherer.add(&Entry { line: number, address: None, words: &found[3], text, style: Style::Words })?;
        } else if !is_comment(line) {
            refuse_if_like_a_case(line, number)?;
            statement = line.trim();
        }
    }
    Ok(gatherer.rows)
}

/// llvm-objdump prints each of Hexagon's words twice: as bytes, and as a number.
fn without_hexagons_word<'a>(printed: Printed<'a>, isa: &mut Isa) -> Printed<'a> {
    let (word, text) = split_words(printed.text);
    if word.len() != 8 || printed.words.rsplit(' ').collect::<String>() != word {
        return printed;
    }
    *isa = Isa { family: Family::Hexagon, big_endian: Some(false) };
    Printed { text, ..printed }
}

/// Adds a line of `llvm-mc -show-encoding`. Its letters stand for the bits that a fixup fills in.
fn shown_encoding(gatherer: &mut Gatherer, line: u32, text: &str, list: &str) -> Result<(), LineError> {
    let known = |byte: &str| u8::from_str_radix(byte.trim().strip_prefix("0x")?, 16).ok();
    let is_open = |byte: &str| byte.trim().trim_end_matches('\'').contains(|c: char| c.is_ascii_uppercase());
    if list.split(',').any(|byte| known(byte).is_none() && !is_open(byte))
        || without_tail(text).trim_matches('}').is_empty()
    {
        return Err(LineError(line, "the line needs an instruction, and bytes such as `[0x48,0xc3]`".into()));
    }
    let words = &hex::encode(list.split(',').map(|byte| known(byte).unwrap_or_default()).collect::<Vec<_>>());
    gatherer.add(&Entry { line, address: None, words, text, style: Style::Source })?;
    if let Some(row) = gatherer.rows.last_mut().filter(|_| list.split(',').any(|byte| known(byte).is_none())) {
        row.unsupported = Some("the listing leaves some of its bits to a fixup");
    }
    Ok(())
}

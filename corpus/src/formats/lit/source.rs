//! The instructions of a test file, each with the context that gives it its meaning.

use std::collections::{BTreeMap, HashMap};

use opwatch_model::isa::encoding::Encoding;
use opwatch_model::isa::instruction::{normalise, parts};

pub struct Statement {
    pub line: u32,
    pub text: String,
    /// Otherwise it is a directive, a label or a bracket.
    pub is_instruction: bool,
    /// It stands in an `.if`, so it may not be assembled.
    pub conditional: bool,
    pub context: String,
}

pub struct Source {
    pub statements: Vec<Statement>,
    /// For each line, from 1: whether it is empty.
    pub blank: Vec<bool>,
    pub has_macros: bool,
    /// Its statements are lines of bytes.
    pub decoding: bool,
}

/// What starts a comment for a target, apart from `//`.
pub fn comment_sign(triple: &str) -> char {
    let is = |names: &[&str]| names.iter().any(|name| triple.starts_with(name));
    match () {
        () if is(&["arm64", "aarch64"])
            && ["apple", "darwin", "ios", "macos"].iter().any(|name| triple.contains(name)) =>
        {
            ';'
        }
        () if is(&["arm64", "aarch64", "hexagon"]) => '\0',
        () if is(&["arm", "thumb"]) => '@',
        () if is(&["amdgcn", "r600", "avr", "msp430", "m68k", "arc"]) => ';',
        () if is(&["sparc", "lanai"]) => '!',
        () => '#',
    }
}

/// A line without its comments. `in_block` carries a `/* */` comment from line to line.
fn code(mut line: &str, sign: char, in_block: &mut bool) -> String {
    let mut kept = String::new();
    while !line.is_empty() {
        if *in_block {
            let Some((_, after)) = line.split_once("*/") else { break };
            (line, *in_block) = (after, false);
        }
        if kept.trim().is_empty() && line.trim_start().starts_with(['#', ';', '@', '!', '*']) {
            break;
        }
        let mut quoted = false;
        let comment = line.char_indices().find(|&(at, c)| {
            quoted ^= c == '"';
            !quoted && (c == sign || c == '/' && line[at + 1..].starts_with(['/', '*']))
        });
        let (before, after) = line.split_at(comment.map_or(line.len(), |(at, _)| at));
        kept += before;
        *in_block = after.starts_with("/*");
        line = after.strip_prefix("/*").unwrap_or_default();
    }
    normalise(&kept)
}

/// The directives in force, and the symbols defined so far.
#[derive(Default)]
struct Modes {
    current: BTreeMap<String, String>,
    saved: Vec<BTreeMap<String, String>>,
    symbols: HashMap<String, String>,
    /// An instruction that governs the next few, and how many are left.
    governor: Option<(String, usize)>,
}

impl Modes {
    fn directive(&mut self, text: &str) {
        let (name, argument) = text.split_once(' ').unwrap_or((text, ""));
        let class = match (name, argument) {
            (".option" | ".set" | ".machine", "push") => return self.saved.push(self.current.clone()),
            (".option" | ".set" | ".machine", "pop") => return self.current = self.saved.pop().unwrap_or_default(),
            (".set" | ".equ", _) if argument.contains(',') => {
                return self.define(argument.split(',').next().unwrap_or_default(), text);
            }
            (_, _) if argument.starts_with('=') || argument.starts_with(".req ") => return self.define(name, text),
            (".intel_syntax" | ".att_syntax" | ".syntax", _) => "syntax".into(),
            (".code16" | ".code16gcc" | ".code32" | ".code64" | ".code" | ".thumb" | ".arm", _) => "code".into(),
            (".arch" | ".cpu" | ".fpu" | ".machine", _) => name.into(),
            (".attribute", _) if argument.starts_with("arch") => name.into(),
            (".option" | ".set" | ".module" | ".arch_extension", _) => {
                format!("{name} {}", argument.trim_start_matches("no").split('=').next().unwrap_or_default())
            }
            _ => return,
        };
        self.current.insert(class, text.to_owned());
    }

    fn define(&mut self, symbol: &str, text: &str) {
        self.symbols.insert(symbol.trim().to_owned(), text.to_owned());
    }

    fn context_of(&mut self, instruction: &str) -> String {
        let mut context: Vec<&str> = self.current.values().map(String::as_str).collect();
        if !self.symbols.is_empty() {
            context.extend(
                instruction
                    .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.')
                    .filter_map(|word| self.symbols.get(word))
                    .map(String::as_str),
            );
        }
        context.extend(self.governor.as_ref().map(|(text, _)| text.as_str()));
        let context = context.join("; ");
        let opcode = instruction.split([' ', '.']).next().unwrap_or_default().to_ascii_lowercase();
        let block = ["it", "vpst", "vpt"]
            .iter()
            .find_map(|start| opcode.strip_prefix(start))
            .filter(|rest| rest.len() <= 3 && rest.chars().all(|c| "te".contains(c)));
        self.governor = match (block, self.governor.take()) {
            (Some(rest), _) => Some((instruction.to_owned(), rest.len() + 1)),
            _ if opcode == "movprfx" => Some((instruction.to_owned(), 1)),
            (None, governor) => governor.filter(|(_, left)| *left > 1).map(|(text, left)| (text, left - 1)),
        };
        context
    }
}

/// An instruction without the labels before it.
fn unlabelled(mut text: &str) -> &str {
    while let Some((_, rest)) = text
        .split_once(':')
        .filter(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.$@?\"".contains(c)))
    {
        text = rest.trim_start();
    }
    text
}

/// Reads assembly, or with `decoding` the lines of bytes that `llvm-mc -disassemble` takes.
pub fn read(text: &str, sign: char, decoding: bool) -> Source {
    let mut source = Source { statements: Vec::new(), blank: vec![true], has_macros: false, decoding };
    let (mut modes, mut in_block, mut depth) = (Modes::default(), false, 0usize);
    for (raw, line) in text.lines().zip(1..) {
        source.blank.push(raw.trim().is_empty());
        let whole = code(raw, if decoding { '#' } else { sign }, &mut in_block);
        if whole.is_empty() {
            continue;
        }
        let text = if decoding { &whole } else { unlabelled(&whole) };
        let name = text.split(' ').next().unwrap_or_default();
        let assigns = sign != '\0'
            && text
                .split_once('=')
                .is_some_and(|(left, _)| !left.trim().contains([' ', '(']) && !left.starts_with(['r', 'w', '*']));
        let is_instruction = if decoding {
            bytes(text).is_some()
        } else {
            (!name.starts_with('.') || name == ".insn" || name.starts_with(".inst"))
                && text.contains(char::is_alphabetic)
                && !assigns
                && !text.contains(" .req ")
        };
        source.has_macros |= [".macro", ".rept", ".rep", ".irp", ".irpc", ".include"].contains(&name);
        depth = (depth + usize::from(name.starts_with(".if"))).saturating_sub(usize::from(name == ".endif"));
        if !is_instruction {
            modes.directive(&if assigns { normalise(&text.replacen('=', " = ", 1)) } else { text.to_owned() });
        }
        let context = if is_instruction && !decoding { modes.context_of(text) } else { String::new() };
        source.statements.push(Statement {
            line,
            text: if text.is_empty() { whole.clone() } else { text.to_owned() },
            is_instruction,
            conditional: depth > 0,
            context,
        });
    }
    source
}

/// The bytes on a line of disassembler input.
pub fn bytes(text: &str) -> Option<Vec<u8>> {
    let words = text.split([' ', ',', '[', ']']).filter(|word| !word.is_empty());
    let byte = |word: &str| match word.get(..2) {
        Some("0x" | "0X") => u8::from_str_radix(&word[2..], 16).ok(),
        Some("0b") => u8::from_str_radix(&word[2..], 2).ok(),
        _ => word.parse().ok(),
    };
    let listed = words.map(byte).collect::<Option<Vec<u8>>>().filter(|bytes| !bytes.is_empty());
    listed.or_else(|| Some(Encoding::parse(text)?.bytes))
}

/// Whether a word could be a mnemonic.
pub fn mnemonic(text: &str) -> Option<&str> {
    Some(parts(text).opcode).filter(|word| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || "_.+-".contains(c))
    })
}

impl Source {
    /// The index of the statement on a line.
    pub fn at_line(&self, line: u32) -> Option<usize> {
        self.statements.binary_search_by_key(&line, |statement| statement.line).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_carry_what_gives_them_their_meaning() {
        let text = ".option push\n.option norvc\nN = 4\nf: addi a0, N # add\n.option pop\n/* a\nb */ ite eq\nmoveq r0\nmovne r0\nnop\n";
        let source = read(text, '#', false);
        let found: Vec<_> = source
            .statements
            .iter()
            .filter(|line| line.is_instruction)
            .map(|line| (line.line, &*line.text, &*line.context))
            .collect();
        assert_eq!(
            found,
            [
                (4, "addi a0, N", ".option norvc; N = 4"),
                (7, "ite eq", ""),
                (8, "moveq r0", "ite eq"),
                (9, "movne r0", "ite eq"),
                (10, "nop", "")
            ]
        );
        assert_eq!(bytes("[0x0f, 0x1] 255"), Some(vec![15, 1, 255]));
    }
}

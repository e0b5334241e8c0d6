//! A line of a `.d` file: a regular expression in Tcl's dialect, which often shows one instruction.

use std::iter::Peekable;
use std::str::Chars;
use std::sync::LazyLock;

use opwatch_model::isa::instruction::normalise;
use regex::Regex;

use crate::base::pattern::regex;
use crate::base::printed::{split_words, without_tail};
use crate::formats::dump::{Role, Shown};

/// Stands for any text in a sample.
pub const ANY: &str = "…";

/// What objdump prints before an instruction's bytes.
const ANY_ADDRESS: &str = r"\s*(?:0x)?[0-9a-f]+(?::| <.*?>)";

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| regex(r"^[ …]*(?:0x)?[0-9a-f?.…]*(?::| ?<.*>|>)$"));
static RELOCATION: LazyLock<Regex> = LazyLock::new(|| regex(r"^…?(?:[A-Z]+\d*_[A-Z0-9]|(?:dir|DISP|rva|secrel)\d+\b)"));
static INLINE_RELOCATION: LazyLock<Regex> = LazyLock::new(|| regex(r"\s[0-9a-f?…]+: (R_\w+.*)"));

/// The smallest part of a pattern that may be repeated: as the regex library takes it, and a text that shows what it means.
#[derive(Default)]
struct Atom {
    regex: String,
    sample: String,
}

fn literal(c: char) -> Atom {
    Atom { regex: regex_lite::escape(&c.to_string()), sample: c.to_string() }
}

fn escape(c: char) -> Atom {
    let (regex, sample) = match c {
        't' | 's' | 'r' | 'n' | 'f' | 'v' => (format!(r"\{c}"), " "),
        'd' => (r"\d".into(), "?"),
        'w' | 'W' | 'S' | 'D' | '1'..='9' => (format!(r"\{c}"), ANY),
        'y' | 'm' | 'M' => (r"\b".into(), ""),
        _ => return literal(c),
    };
    Atom { regex, sample: sample.into() }
}

/// Reads what follows a `[`.
fn class(chars: &mut Peekable<Chars>) -> Atom {
    let negated = chars.next_if_eq(&'^').is_some();
    let (mut regex, mut members) = (String::new(), String::new());
    while let Some(c) = chars.next().filter(|&c| c != ']' || regex.is_empty()) {
        let own = match c {
            '[' if chars.peek() == Some(&':') => {
                let name: String = chars.by_ref().take_while(|&c| c != ']').collect();
                Atom {
                    regex: format!("[{name}]"),
                    sample: if name.contains("space") || name.contains("blank") { " " } else { "az" }.into(),
                }
            }
            '\\' => escape(chars.next().unwrap_or(c)),
            '-' if !regex.is_empty() && !regex.ends_with('-') && chars.peek() != Some(&']') => {
                Atom { regex: "-".into(), sample: "-".into() }
            }
            _ => literal(c),
        };
        regex += &own.regex;
        members += &own.sample;
    }
    let sample = match members.chars().next() {
        _ if negated => ANY.into(),
        _ if members.trim().is_empty() => " ".into(),
        Some(first) if !members.contains('-') && members.len() <= 3 => first.into(),
        _ if members.contains(' ') => format!(" {ANY} "),
        _ => "?".into(),
    };
    Atom { regex: format!("[{}{regex}]", if negated { "^" } else { "" }), sample }
}

/// Applies any `*`, `+`, `?` or `{n,m}` that follows an atom.
fn repeat(atom: &mut Atom, chars: &mut Peekable<Chars>) {
    let is_bound = chars.peek() == Some(&'{') && chars.clone().nth(1).is_some_and(|c| c.is_ascii_digit());
    if is_bound {
        let bound: String = chars.by_ref().take_while(|&c| c != '}').collect();
        let least = bound[1..].split(',').next().and_then(|least| least.parse().ok()).unwrap_or(1);
        (atom.regex, atom.sample) = (format!("{}{bound}}}", atom.regex), atom.sample.repeat(usize::min(least, 64)));
    } else if let Some(sign) = chars.next_if(|c| "*+?".contains(*c)) {
        atom.regex.push(sign);
        atom.sample = match (&*atom.sample, sign) {
            (" " | "\t", _) => " ".into(),
            (_, '?') => String::new(),
            _ if atom.regex.starts_with('.') || atom.sample == "?" => ANY.into(),
            (own, _) if sign == '+' || own.contains(ANY) || own == "0" => own.into(),
            _ => String::new(),
        };
    } else {
        return;
    }
    atom.regex.extend(chars.next_if_eq(&'?'));
}

/// Reads up to the end of a group. Of alternatives, the first gives the sample.
fn atoms(chars: &mut Peekable<Chars>, depth: usize) -> Vec<Atom> {
    let (mut all, mut is_first) = (Vec::new(), true);
    while let Some(c) = chars.next().filter(|&c| c != ')' || depth == 0) {
        let mut atom = match c {
            '\\' => escape(chars.next().unwrap_or(c)),
            '[' => class(chars),
            '(' if depth < 50 => {
                let kind: String =
                    chars.next_if_eq(&'?').into_iter().flat_map(|sign| [Some(sign), chars.next()]).flatten().collect();
                let inner = atoms(chars, depth + 1);
                let regex = inner.iter().map(|atom| &*atom.regex).collect::<String>();
                Atom { regex: format!("({kind}{regex})"), sample: inner.iter().map(|atom| &*atom.sample).collect() }
            }
            '.' => Atom { regex: ".".into(), sample: ".".into() },
            '^' | '$' | '|' => Atom { regex: c.into(), sample: String::new() },
            _ => literal(c),
        };
        is_first &= c != '|';
        repeat(&mut atom, chars);
        all.push(if is_first { atom } else { Atom { sample: String::new(), ..atom } });
    }
    all
}

/// The role of what follows an address, in a sample or in objdump's output.
pub fn role_of(words: &str, text: &str) -> Role {
    let relocation =
        INLINE_RELOCATION.captures(text).map(|found| format!(" {}", normalise(&found[1]))).unwrap_or_default();
    let bare = without_tail(&INLINE_RELOCATION.replace(text, ""));
    let shown =
        Shown { words: normalise(words), text: format!("{}{relocation}", bare.trim_end_matches(ANY).trim_end()) };
    match &*shown.text {
        text if text.is_empty() && !shown.words.is_empty() || RELOCATION.is_match(text) => Role::More(shown),
        text if text.starts_with("file format")
            || !text.starts_with(|c: char| c.is_alphabetic() || "{(.[|@".contains(c)) =>
        {
            Role::Other
        }
        _ => Role::Instruction(shown),
    }
}

/// The first of these is built far faster, which counts with 300,000 lines. Only the second takes `\1` and `(?!`.
pub enum Compiled {
    Plain(regex_lite::Regex),
    Fancy(Box<fancy_regex::Regex>),
}

impl Compiled {
    pub fn new(regex: &str) -> Result<Self, String> {
        let fancy =
            |_| fancy_regex::Regex::new(regex).map(|own| Self::Fancy(own.into())).map_err(|error| error.to_string());
        regex_lite::Regex::new(regex).map(Self::Plain).or_else(fancy)
    }

    pub fn is_match(&self, text: &str) -> bool {
        match self {
            Self::Plain(own) => own.is_match(text),
            Self::Fancy(own) => own.is_match(text).unwrap_or(false),
        }
    }
}

pub struct Pattern(Vec<Atom>);

impl Pattern {
    pub fn parse(text: &str) -> Self {
        Self(atoms(&mut text.chars().peekable(), 0))
    }

    fn regex_from(&self, at: usize) -> String {
        self.0[at..].iter().map(|atom| &*atom.regex).collect()
    }

    fn sample_of(atoms: &[Atom]) -> String {
        atoms.iter().map(|atom| &*atom.sample).collect()
    }

    pub fn sample(&self) -> String {
        normalise(&Self::sample_of(&self.0))
    }

    /// How many atoms match the address.
    fn address(&self) -> Option<usize> {
        let end = 1 + self.0.iter().position(|atom| atom.regex == ":" || atom.regex == ">")?;
        let is_label = self.0.get(end).is_none_or(|next| next.regex == ":");
        (!is_label && ADDRESS.is_match(&Self::sample_of(&self.0[..end]).replace('\t', " "))).then_some(end)
    }

    pub fn anywhere(&self) -> String {
        self.regex_from(0)
    }

    pub fn exact(&self) -> String {
        format!("^{}$", self.regex_from(0))
    }

    /// A regex for the same line of a disassembly at any address.
    pub fn at_any_address(&self) -> String {
        self.address()
            .map_or_else(|| self.exact(), |end| format!("^{ANY_ADDRESS}{}$|{}", self.regex_from(end), self.exact()))
    }

    /// What the line is, in a disassembly.
    pub fn role(&self) -> Role {
        let starts_anywhere = self.0.len() > 2 && self.0[0].regex == ".*" && self.0[1].sample.trim().is_empty();
        let Some(start) = self.address().or(starts_anywhere.then_some(1)) else { return Role::Other };
        let sample = normalise(&Self::sample_of(&self.0[start..]));
        let is_vague = |word: &str| {
            word.contains(['.', '?', '…']) && word.chars().all(|c| c.is_ascii_hexdigit() || ".?…".contains(c))
        };
        let mut rest = &*sample;
        loop {
            rest = split_words(rest).1;
            match rest.split_once(' ').unwrap_or((rest, "")) {
                (word, after) if is_vague(word) && !word.starts_with(char::is_alphabetic) => rest = after,
                _ => break,
            }
        }
        let text = rest.trim_start_matches(ANY);
        role_of(&sample[..sample.len() - rest.len()], text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role(pattern: &str) -> String {
        match Pattern::parse(pattern).role() {
            Role::Instruction(Shown { words, text }) => format!("{words}|{text}"),
            Role::More(Shown { words, text }) => format!("+{words}|{text}"),
            _ => String::new(),
        }
    }

    #[test]
    fn the_instruction_is_read_from_each_targets_way_of_writing_it() {
        for (pattern, expected) in [
            ("[ \t]*[0-9a-f]+:\tf0 01 03   \tlock add %eax,\\(%ebx\\)", "f0 01 03|lock add %eax,(%ebx)"),
            ("[^:]+:[ \t]+0505[ \t]+sext.b[ \t]+a0,a0 # .*", "0505|sext.b a0,a0"),
            ("0+0004 <[^>]*> e1a00000 ?\tnop", "e1a00000|nop"),
            (".*:\t(7c 00|00 7c) \tbc 4,lt,.*", "7c 00|bc 4,lt,"),
            (" +[a-f0-9]+:\teb ..\\s+jmp +[0-9a-f]+ <top>", "eb ..|jmp … <top>"),
            ("[^>]*> vadd\\.f32\ts0, s1", "|vadd.f32 s0, s1"),
            ("  1f:\t00 00 ", "+00 00|"),
            ("\t+1: R_386_32\tfoo", "+|R_386_32 foo"),
            (".*: +file format .*", ""),
            ("0+000 <foo>:", ""),
            ("Disassembly of section \\.text:", ""),
        ] {
            assert_eq!(role(pattern), expected, "{pattern}");
        }
    }

    #[test]
    fn tcls_dialect_matches_what_tcl_would() {
        for (pattern, line) in [
            (r"a\<b\>", "a<b>"),
            (r"(\d+) b \1", "12 b 12"),
            ("v{k1}{z}", "v{k1}{z}"),
            (r"[][]+ [^]]", "[] x"),
            (r"a{2}\ [[:digit:]-]+", "aa 1-"),
        ] {
            let regex = Compiled::new(&Pattern::parse(pattern).exact()).unwrap();
            assert!(regex.is_match(line) && !regex.is_match(&format!("{line}]")), "{pattern}");
        }
    }
}

//! How one decoding differs from another, with no knowledge of the instruction set.

use std::sync::LazyLock;

use opwatch_model::isa::instruction::{form, is_prefix, parts};
use regex::Regex;

use crate::base::pattern::regex;

/// A mnemonic whose first operand is its destination and whose others are its sources, and what
/// says that it has a second destination or works on memory after all.
static ARITHMETIC: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)(^|[_.])[fisuv]{0,2}(add|sub|mul|div|fma|mad|mac|min|max|and|or|xor|eor|dot)[a-z0-9]{0,4}($|[_.])")
});
static IRREGULAR: LazyLock<Regex> =
    LazyLock::new(|| regex(r"atomic|^ds_|_co_|_scale|_[iu]64_[iu]32|^v_(addc|subb)|%|(^|[ ,])\[|\([a-z]"));

/// `first` for 0.
pub fn ordinal(at: usize) -> String {
    ORDINALS.get(at).map_or_else(|| format!("{}th", at + 1), |name| (*name).to_owned())
}

const ORDINALS: [&str; 8] = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"];

/// An opcode with its flags, as in `fadd.s`.
pub fn mnemonic(text: &str) -> (&str, &str) {
    let parts = parts(text);
    (parts.opcode, parts.flags)
}

/// How many instructions a decoding holds, apart from prefixes and brackets on lines of their own.
pub fn statements(text: &str) -> usize {
    if !text.contains(';') {
        return 1;
    }
    text.split("; ").filter(|piece| piece.starts_with(char::is_alphabetic) && !is_prefix(piece)).count()
}

/// A name or a number: `v[4:5]`, `-8`, `op_sel:[0,1]`.
#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    start: usize,
}

/// An instruction's text in words.
pub struct Words<'a> {
    text: &'a str,
    words: Vec<Word<'a>>,
    /// Where each operand after the first starts.
    commas: Vec<usize>,
}

/// What in the text a bit drives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The words at these places.
    Words(Vec<usize>),
    /// Words that appear before this place. The text is the shape of the first.
    Added(usize, String),
    /// Marks such as `-` and `|` before the word at this place. The text is the first.
    Marks(usize, String),
}

/// How a decoding changed.
#[derive(Debug, PartialEq)]
pub struct Effect {
    pub part: Part,
    /// From 0.
    pub operand: usize,
    /// The instruction has the same form as before, with other numbers or another modifier.
    pub mild: bool,
    /// By how much a number changed.
    pub step: Option<u64>,
}

/// A word without its register's number or its value: `v#.8b`.
pub fn shape(word: &str) -> String {
    let (name, suffix) = word.split_at(word.find('.').unwrap_or(word.len()));
    form(name).replace('-', "") + suffix
}

/// A text with little but its mnemonic, its marks and the first letters of its operands: `ldr x, [x, ##]`.
pub fn outline(text: &str) -> String {
    let start = text.find(' ').unwrap_or(text.len());
    let (mut out, mut last) = (text[..start].to_owned(), ' ');
    for c in text[start..].chars().filter(|&c| c != '-') {
        if !c.is_ascii_alphanumeric() || !last.is_ascii_alphanumeric() || last == '.' {
            out.push(if c.is_ascii_digit() && last != '.' { '#' } else { c });
        }
        last = c;
    }
    out
}

/// The first number in a word.
fn number(word: &str) -> Option<i128> {
    let (before, digits) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    let value = i128::from_str_radix(digits.split(|c: char| !c.is_digit(radix)).next()?, radix).ok()?;
    Some(if before.ends_with('-') { -value } else { value })
}

impl<'a> Words<'a> {
    pub fn new(text: &'a str) -> Self {
        let (bytes, mut words, mut commas) = (text.as_bytes(), Vec::new(), Vec::new());
        let in_word = |at: usize| {
            let negative = bytes[at] == b'-' && bytes.get(at + 1).is_some_and(u8::is_ascii_digit);
            bytes[at].is_ascii_alphanumeric() || b"_.:".contains(&bytes[at]) || !bytes[at].is_ascii() || negative
        };
        let past = |at: usize, end: &str| text[at..].find(end).map_or(text.len(), |found| at + found + end.len());
        let (mut at, mut depth) = (0, 0usize);
        while at < bytes.len() {
            let start = at;
            while at < bytes.len() && (in_word(at) || at > start && bytes[at] == b'[') {
                at = if bytes[at] == b'[' { past(at, "]") } else { at + 1 };
            }
            if at > start {
                words.push(Word { text: &text[start..at], start });
                continue;
            }
            match bytes[at] {
                b'/' if bytes.get(at + 1) == Some(&b'*') => {
                    at = past(at, "*/");
                    continue;
                }
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                b',' if depth == 0 => commas.push(at),
                _ => {}
            }
            at += 1;
        }
        Self { text, words, commas }
    }

    /// The shapes of all its words.
    pub fn shape(&self) -> Vec<String> {
        self.words.iter().map(|word| shape(word.text)).collect()
    }

    /// The shape of the word that a part starts with.
    pub fn shape_of(&self, part: &Part) -> String {
        match part {
            Part::Words(places) => shape(self.words[places[0]].text),
            Part::Added(_, first) | Part::Marks(_, first) => first.clone(),
        }
    }

    fn operand_at(&self, offset: usize) -> usize {
        self.commas.partition_point(|&comma| comma < offset)
    }

    /// `None` when the texts are the same.
    pub fn effect(&self, other: &Words) -> Option<Effect> {
        let (old, new) = (&self.words, &other.words);
        let same = |(a, b): &(&Word, &Word)| a.text == b.text;
        let first = old.iter().zip(new).take_while(same).count();
        let last = old[first..].iter().rev().zip(new[first..].iter().rev()).take_while(same).count();
        let (gone, come) = (first..old.len() - last, &new[first..new.len() - last]);
        let magnitude = |step: i128| u64::try_from(step.unsigned_abs()).ok();
        let numbers = |words: &[Word]| words.iter().rev().find_map(|word| number(word.text)).and_then(magnitude);
        let (part, operand, mild, step) = match (gone.len(), come.len()) {
            (0, 0) => {
                let at = self.text.bytes().zip(other.text.bytes()).take_while(|(a, b)| a == b).count();
                let longer = if self.text.len() > other.text.len() { self.text } else { other.text };
                let mark = longer.get(at..)?.chars().next()?.to_string();
                (Part::Marks(old.partition_point(|word| word.start < at), mark), self.operand_at(at), true, None)
            }
            (0, _) => (Part::Added(first, shape(come[0].text)), other.operand_at(come[0].start), true, numbers(come)),
            (_, 0) => {
                let operand = self.operand_at(old[gone.end - 1].start);
                (Part::Words(vec![gone.end - 1]), operand, true, numbers(&old[gone]))
            }
            (before, after) if before == after => {
                let places: Vec<usize> = gone.filter(|&at| old[at].text != new[at].text).collect();
                let mild = places.iter().all(|&at| shape(old[at].text) == shape(new[at].text));
                let values = number(old[first].text).zip(number(new[first].text)).filter(|_| mild);
                let step = values.and_then(|(a, b)| magnitude(a - b)).filter(|&step| step > 0);
                (Part::Words(places), self.operand_at(old[first].start), mild, step)
            }
            _ => (Part::Words(gone.collect()), self.operand_at(old[first].start), false, None),
        };
        Some(Effect { part, operand, mild, step })
    }

    /// What to call the bits that have an effect.
    pub fn label(&self, effect: &Effect) -> String {
        let parts = parts(self.text);
        let regular = ARITHMETIC.is_match(parts.opcode) && !IRREGULAR.is_match(self.text) && !self.commas.is_empty();
        let operand = match effect.operand {
            0 if regular => "destination".to_owned(),
            at if regular && self.commas.len() > 1 && at <= self.commas.len() => format!("{} source", ordinal(at - 1)),
            at => format!("{} operand", ordinal(at)),
        };
        let named = |word: &str| {
            word.split_once(':').map(|(name, _)| name.to_owned()).filter(|name| !name.is_empty() && !name.contains('['))
        };
        match &effect.part {
            Part::Marks(..) => format!("modifier of the {operand}"),
            Part::Added(_, first) if first.chars().all(|c| c.is_ascii_alphabetic() || c == '_') => first.clone(),
            Part::Added(_, first) => named(first).unwrap_or(operand),
            Part::Words(places) if places.len() > 1 && !effect.mild => "form".into(),
            Part::Words(places) if self.words[places[0]].text.strip_prefix(parts.opcode) == Some(parts.flags) => {
                "flags".into()
            }
            Part::Words(places) => named(self.words[places[0]].text).unwrap_or(operand),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(before: &str, after: &str) -> (String, bool, Option<u64>) {
        let words = Words::new(before);
        let effect = words.effect(&Words::new(after)).unwrap();
        (words.label(&effect), effect.mild, effect.step)
    }

    #[test]
    fn a_change_is_placed_and_named() {
        let fma = "v_pk_fma_f32 v[8:9], v[0:1], s[0:1], v[4:5]";
        for (before, after, label, mild, step) in [
            (fma, "v_pk_fma_f32 v[8:9], v[0:1], s[0:1], v[6:7]", "third source", true, Some(2)),
            (fma, "v_pk_fma_f32 v[8:9], v[0:1], 1.0, v[4:5]", "second source", false, None),
            (fma, "v_pk_fma_f32 v[8:9], v[0:1], s[0:1], v[4:5] op_sel:[1,0,0]", "op_sel", true, Some(1)),
            (fma, "v_pk_fma_f32 v[8:9], v[0:1], s[0:1], v[4:5] clamp", "clamp", true, None),
            ("v_add_f32 v5, v1, v2", "v_add_f32 v5, |v1|, v2", "modifier of the first source", true, None),
            ("v_mov v5, v1", "v_mov v5, s1/*Invalid, so*/", "second operand", false, None),
            ("sw a0, 8(a1)", "sw a0, -2040(a1)", "second operand", true, Some(2048)),
            ("ldr x0, [x1]", "ldr x0, [x1, #16]", "second operand", true, Some(16)),
            ("add v0.8b, v1.8b, v2.8b", "add v0.16b, v1.16b, v2.16b", "form", false, None),
            ("add z0.b, p0/m, z0.b, z1.b", "add z4.b, p0/m, z4.b, z1.b", "destination", true, Some(4)),
            ("fadd.s f0, f1, f2", "fadd.d f0, f1, f2", "flags", false, None),
            ("addl %eax, %ebx", "addl %ecx, %ebx", "first operand", false, None),
        ] {
            assert_eq!(read(before, after), (label.into(), mild, step), "{after}");
        }
        assert_eq!(Words::new(fma).effect(&Words::new(fma)), None);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_two_texts_have_a_label_unless_they_are_the_same(a in r"[aé1:.,\[\]/* -]{0,12}", b in r"[aé1:.,\[\]/* -]{0,12}") {
            let words = Words::new(&a);
            if let Some(effect) = words.effect(&Words::new(&b)) {
                proptest::prop_assert!(a != b && !words.label(&effect).is_empty());
            }
        }
    }
}

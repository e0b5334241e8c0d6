//! An instruction's text without its letter case, its blanks and the bases of its numbers.

use opwatch_model::isa::instruction::{parts, split_extras, without_comment};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    Word(String),
    Number(i128),
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spelling {
    /// The mnemonic, and any prefixes before it.
    pub head: String,
    /// The operands' marks, with `w` for each word and `n` for each number: `w,[w,#n]!`.
    pub frame: String,
    pub values: Vec<Value>,
}

/// A decoder's text without what it adds for the reader.
pub fn bare(text: &str) -> &str {
    let text = without_comment(split_extras(text).0);
    text.strip_suffix('>').and_then(|rest| rest.rsplit_once(" <")).map_or(text, |(before, _)| before).trim()
}

/// Whether two numbers are the same bits, read with a sign and without, in a field of one of these widths.
pub fn wraps(a: i128, b: i128, widths: &[u32]) -> bool {
    let (low, high) = (a.min(b), a.max(b));
    low < 0
        && high > 0
        && widths.iter().any(|&width| high.checked_sub(low) == Some(1 << width) && high >> (width - 1) == 1)
}

fn value(word: &str, is_negative: bool) -> Value {
    let hex =
        word.strip_prefix("0x").or(word.strip_suffix('h')).filter(|_| word.starts_with(|c: char| c.is_ascii_digit()));
    let sign = if is_negative { "-" } else { "" };
    match hex.map_or_else(|| word.parse(), |digits| i128::from_str_radix(digits, 16)) {
        Ok(number) => Value::Number(if is_negative { -number } else { number }),
        Err(_)
            if word.contains('.')
                && let Ok(float) = word.parse::<f64>() =>
        {
            Value::Word(format!("{sign}{float:?}"))
        }
        Err(_) => Value::Word(format!("{sign}{word}")),
    }
}

impl Spelling {
    pub fn new(text: &str) -> Self {
        let text = text.trim_end_matches([';', ' ']).to_ascii_lowercase();
        let operands = parts(&text).operands;
        let head = &text[..text.rfind(operands).unwrap_or_default()];
        let head = head.split([' ', ';']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let (mut frame, mut values, mut rest) = (String::new(), Vec::new(), operands);
        let in_word = |c: char| c.is_alphanumeric() || "_.".contains(c);
        let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        while let Some(first) = rest.chars().next() {
            let signed = rest.strip_prefix('-').map(str::trim_start).filter(|after| is_number(after));
            let start = signed.unwrap_or(rest);
            let mut end = start.find(|c| !in_word(c)).unwrap_or(start.len());
            if is_number(start)
                && start[..end].contains('.')
                && start[..end].ends_with('e')
                && start[end..].starts_with(['+', '-'])
            {
                end += 1 + start[end + 1..].find(|c| !in_word(c)).unwrap_or(start.len() - end - 1);
            }
            if end == 0 {
                frame.extend(Some(first).filter(|mark| !" +".contains(*mark)));
                rest = &rest[first.len_utf8()..];
                continue;
            }
            let value = value(&start[..end], signed.is_some());
            frame.push(if matches!(value, Value::Number(_)) { 'n' } else { 'w' });
            values.push(value);
            rest = &start[end..];
        }
        Self { head, frame, values }
    }

    /// The operand, from 0, that holds the value at a place.
    pub fn operand(&self, place: usize) -> usize {
        let (mut operand, mut depth, mut values) = (0, 0, 0);
        for mark in self.frame.chars() {
            match mark {
                'w' | 'n' if values == place => break,
                'w' | 'n' => values += 1,
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth -= 1,
                ',' if depth <= 0 => operand += 1,
                _ => {}
            }
        }
        operand
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_case_blanks_and_bases_are_left_out() {
        for (a, b, same) in [
            ("LDR X0, [X1, #0x10]", "ldr x0,[x1,#16]", true),
            ("mov eax, [rbx - 8]", "mov eax,[rbx-0x8]", true),
            ("mov al, 0ah", "mov al, 10", true),
            ("mov al, ah", "mov al, 10", false),
            ("fmov d0, #1.250000000000000000e-01", "fmov d0, #0.12500000", true),
            ("fmov d0, #-1.0", "fmov d0, #1.0", false),
            ("lock; inc [rax]", "lock inc [rax]", true),
            ("lock inc [rax]", "inc [rax]", false),
            ("ldr x0, [x1, #8]", "ldr x0, [x1], #8", false),
            ("ldr x0, [x1, #8]!", "ldr x0, [x1, #8]", false),
            ("v_add v0, -v1", "v_add v0, v1", false),
        ] {
            assert_eq!(Spelling::new(a) == Spelling::new(b), same, "{a}");
        }
        assert_eq!([0, 1, 2, 3].map(|place| Spelling::new("op a, [b, 4], c").operand(place)), [0, 1, 1, 2]);
        assert!(wraps(-1, 0xffff, &[16]) && !wraps(-1, 0xfff, &[16]) && !wraps(-65535, 1, &[16]));
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_has_a_place_in_its_frame_for_each_value(text in "[aeéx01.,;=#\\[\\]{}+ -]{0,16}") {
            let spelling = Spelling::new(&text);
            proptest::prop_assert_eq!(spelling.frame.matches(['w', 'n']).count(), spelling.values.len());
        }
    }
}

//! One `ok` or `not ok` line.

use std::sync::LazyLock;

use opwatch_model::Status;
use regex::Regex;

use crate::base::pattern::regex;

/// What node-tap and Linux's selftests add to a description. It differs from run to run, so it is no part of a name.
static REMARK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|\s)# (?:time=\S+(?: \{)?|(exit=\d+|TIMEOUT(?: \d+ seconds)?))$"));

/// What a line says, apart from whether it is `ok`.
pub struct Point {
    pub number: Option<usize>,
    /// Empty if the line has none.
    pub description: String,
    directive: Option<Directive>,
    /// What follows the directive, or how the test ended.
    pub reason: String,
}

#[derive(Clone, Copy)]
enum Directive {
    Skip,
    Todo,
}

pub fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.get(..word.len()).filter(|start| start.eq_ignore_ascii_case(word)).map(|_| &text[word.len()..])
}

/// The number that starts a text and stands alone, and what follows it.
pub fn leading_number(text: &str) -> Option<(usize, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    (!digits.is_empty() && rest.chars().next().is_none_or(|c| c.is_whitespace() || c == '#'))
        .then(|| (digits.parse().unwrap_or(usize::MAX), rest))
}

/// Whether a test point is `ok`, and the rest of its line.
pub fn verdict(line: &str) -> Option<(bool, &str)> {
    let (ok, rest) = line.strip_prefix("not ").map_or((true, line), |rest| (false, rest));
    rest.strip_prefix("ok").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace)).map(|rest| (ok, rest))
}

pub fn unescape(text: &str) -> String {
    let (mut plain, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        plain.push(chars.next_if(|next| c == '\\' && matches!(next, '\\' | '#')).unwrap_or(c));
    }
    plain
}

/// The directive and its reason in what follows a `#`. One that touches its `#` must be a whole word, so that an
/// operand such as `#skip_count` is none.
fn directive(text: &str) -> Option<(Directive, &str)> {
    let words = [("SKIP", Directive::Skip), ("TODO", Directive::Todo)];
    let (rest, directive) =
        words.into_iter().find_map(|(word, directive)| Some((after_word(text.trim_start(), word)?, directive)))?;
    let (suffix, reason) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let whole = ["", "ped"].iter().any(|ending| suffix.trim_end_matches(':').eq_ignore_ascii_case(ending));
    (whole || text.starts_with(char::is_whitespace)).then_some((directive, reason))
}

/// The description, and the directive behind it. None can follow the first `#` that stands alone.
fn split(text: &str) -> (&str, Option<(Directive, &str)>) {
    let (mut chars, blank) = (text.char_indices(), |c: Option<char>| c.is_none_or(char::is_whitespace));
    while let Some((at, c)) = chars.next() {
        if c == '\\' {
            chars.next();
        } else if c == '#' {
            let (before, after) = (blank(text[..at].chars().next_back()), blank(text[at + 1..].chars().next()));
            match (before || after).then(|| directive(&text[at + 1..])).flatten() {
                Some(found) => return (&text[..at], Some(found)),
                None if before && after => break,
                None => {}
            }
        }
    }
    (text, None)
}

impl Point {
    /// Reads what follows `ok`.
    pub fn read(text: &str) -> Self {
        let text = text.trim();
        let (number, text) = leading_number(text).map_or((None, text), |(number, rest)| (Some(number), rest));
        let remark = text.contains('#').then(|| REMARK.captures(text)).flatten();
        let ending = remark.as_ref().and_then(|found| found.get(1)).map_or("", |ending| ending.as_str());
        let (description, directive) = split(&text[..text.len() - remark.map_or(0, |found| found[0].len())]);
        let description = match description.trim() {
            "-" => "",
            text => text.strip_prefix("- ").unwrap_or(text),
        };
        Self {
            number,
            description: unescape(description),
            directive: directive.map(|(directive, _)| directive),
            reason: unescape(directive.map_or(ending, |(_, reason)| reason)),
        }
    }

    /// The status in TAP's words, and in ours.
    pub fn status(&self, ok: bool) -> (&'static str, Status) {
        match (ok, self.directive) {
            (true, Some(Directive::Todo)) => ("ok # TODO", Status::Xpass),
            (false, Some(Directive::Todo)) => ("not ok # TODO", Status::Xfail),
            (_, Some(Directive::Skip)) => ("# SKIP", Status::Unsupported),
            (true, None) => ("ok", Status::Pass),
            (false, None) => ("not ok", Status::Fail),
        }
    }

    /// The description, or failing that a name made of the number.
    pub fn name(&self, number: usize) -> String {
        if self.description.is_empty() { format!("test {number}") } else { self.description.clone() }
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::report::tests::{observed, outline};

    #[test]
    fn points_are_read_as_the_specification_says() {
        for (line, read) in [
            ("ok", "pass test 1"),
            ("not ok 1 -", "fail test 1"),
            ("ok 1 - mov r0, \\#1 \\\\ # time=3ms", "pass mov r0, #1 \\"),
            ("ok 1 - a \\# time=3ms", "pass a # time=3ms"),
            ("not ok 1 - mov r0, \\#1 # todo later", "xfail mov r0, #1"),
            ("not ok 1 - mov r0, #1 # ToDo later", "xfail mov r0, #1"),
            ("ok 1 - mov r0, #1 # SKIP", "unsupported mov r0, #1"),
            ("not ok 1 - mov r0, #skip_count", "fail mov r0, #skip_count"),
            ("not ok 1 a \\# TODO", "fail a # TODO"),
            ("not ok 1 a \\\\# TODO", "xfail a \\"),
            ("ok 1 a # b # TODO", "pass a # b # TODO"),
            ("ok 1 a.html#skip", "pass a.html#skip"),
            ("ok 1 a #TODO", "xpass a"),
            ("not ok 1 # Skipped: no FPU", "unsupported test 1"),
            ("not ok 1 x86: fsgsbase # exit=139", "fail x86: fsgsbase"),
            ("ok 64-bit mode", "pass 64-bit mode"),
        ] {
            assert_eq!(outline(&format!("{line}\n1..1")), (vec![read.into()], String::new()), "{line}");
        }
        assert_eq!(observed("ok # skip no \\#imm\nnot ok b # exit=1\n"), ["# SKIP: no #imm", "not ok: exit=1"]);
    }
}

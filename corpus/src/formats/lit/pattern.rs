//! FileCheck patterns: text with `{{regex}}` and `[[@LINE]]` in it.
//!
//! Most patterns differ only in their text, so each regex is compiled once for the whole process,
//! and the pieces are matched one after another.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use memchr::memmem;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::{Anchored, Input, MatchKind};

/// A pattern whose pieces could be tried in more ways than this at one place is matched no further there.
const MAX_STEPS: usize = 100_000;

/// Matching recurses once for each piece.
const MAX_PIECES: usize = 500;

/// For all the compiled regexes of the process. Any more are left to FileCheck.
const COMPILED_BYTES: usize = 128 << 20;

struct Fragment {
    dfa: dense::DFA<Vec<u32>>,
    spans_lines: bool,
}

enum Piece {
    Text(String),
    Regex(Arc<Fragment>),
}

pub struct Pattern {
    pieces: Vec<Piece>,
    /// The line that its `@LINE` expression names.
    pub line: Option<u32>,
}

/// How FileCheck was asked to match.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub strict_whitespace: bool,
    pub full_lines: bool,
    /// `{LITERAL}`
    pub literal: bool,
}

/// POSIX extended syntax, with no match across a newline, in the syntax of the regex crate.
fn translate(posix: &str) -> Option<String> {
    let (mut out, mut chars) = (String::new(), posix.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\\' => out += &regex::escape(&chars.next().filter(|next| !next.is_ascii_digit())?.to_string()),
            '{' if !chars.peek().is_some_and(char::is_ascii_digit) => out += "\\{",
            '(' if matches!(chars.peek(), Some('?' | '|')) => return None,
            '|' if matches!(chars.peek(), None | Some('|' | ')')) => return None,
            '[' => {
                out += if chars.next_if_eq(&'^').is_some() { "[^\\n" } else { "[" };
                out.extend(chars.next_if(|first| "]-".contains(*first)).map(|first| format!("\\{first}")));
                loop {
                    match chars.next()? {
                        ']' => break out.push(']'),
                        '[' if chars.peek() == Some(&':') => {
                            out += &format!("[{}]", chars.by_ref().take_while(|&c| c != ']').collect::<String>())
                        }
                        special @ ('[' | '\\' | '&' | '~') => out.extend(['\\', special]),
                        plain => out.push(plain),
                    }
                }
            }
            _ => out.push(c),
        }
    }
    Some(out)
}

fn fragment(posix: &str) -> Option<Arc<Fragment>> {
    type Compiled = HashMap<String, Option<Arc<Fragment>>>;
    static COMPILED: LazyLock<Mutex<(Compiled, usize)>> = LazyLock::new(Mutex::default);
    let compile = || {
        let config = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .match_kind(MatchKind::All)
            .accelerate(false)
            .dfa_size_limit(Some(1 << 20))
            .determinize_size_limit(Some(8 << 20));
        let syntax = regex_automata::util::syntax::Config::new().unicode(false).utf8(false).multi_line(true);
        let nfa = regex_automata::nfa::thompson::Config::new().utf8(false).nfa_size_limit(Some(1 << 20));
        let dfa =
            dense::Builder::new().configure(config).syntax(syntax).thompson(nfa).build(&translate(posix)?).ok()?;
        Some(Arc::new(Fragment { dfa, spans_lines: posix.contains(":space:") || posix.contains(":cntrl:") }))
    };
    let (compiled, bytes) = &mut *COMPILED.lock().ok()?;
    if !compiled.contains_key(posix) && *bytes < COMPILED_BYTES {
        let fragment = compile();
        *bytes += posix.len() + fragment.as_ref().map_or(0, |fragment| fragment.dfa.memory_usage());
        compiled.insert(posix.to_owned(), fragment);
    }
    compiled.get(posix)?.clone()
}

impl Fragment {
    /// Every place at which a match that starts at `start` can end.
    fn ends(&self, text: &[u8], start: usize) -> Vec<usize> {
        let mut ends = Vec::new();
        let Ok(mut state) = self.dfa.start_state_forward(&Input::new(text).range(start..).anchored(Anchored::Yes))
        else {
            return ends;
        };
        // The automaton reports a match one byte late.
        for (at, &byte) in text.iter().enumerate().skip(start) {
            state = self.dfa.next_state(state, byte);
            if self.dfa.is_match_state(state) {
                ends.push(at);
            } else if self.dfa.is_dead_state(state) {
                return ends;
            }
        }
        ends.extend(self.dfa.is_match_state(self.dfa.next_eoi_state(state)).then_some(text.len()));
        ends
    }
}

impl Pattern {
    /// Reads a pattern that stands on `line`. The error names what is not supported here.
    pub fn parse(mut rest: &str, line: u32, manner: Manner) -> Result<Self, &'static str> {
        let mut pattern = Self { pieces: Vec::new(), line: None };
        let edge = |regex: &str| fragment(regex).map(Piece::Regex).ok_or("a regex that only FileCheck reads");
        if manner.full_lines {
            pattern.pieces.push(edge(if manner.strict_whitespace { "^" } else { "^ *" })?);
        }
        while !rest.is_empty() {
            if pattern.pieces.len() > MAX_PIECES {
                return Err("a pattern of too many parts");
            }
            let opens = |at: &usize| {
                rest[*at..].starts_with("{{") || rest[*at..].starts_with("[[") && !rest[*at..].starts_with("[[[")
            };
            let special = memchr::memchr2_iter(b'{', b'[', rest.as_bytes())
                .find(opens)
                .filter(|_| !manner.literal)
                .unwrap_or(rest.len());
            pattern.push_text(&rest[..special]);
            rest = &rest[special..];
            if let Some(inside) = rest.strip_prefix("{{") {
                let (regex, after) = inside.split_once("}}").ok_or("an unclosed regex")?;
                pattern.pieces.push(edge(regex)?);
                rest = after;
            } else if let Some(inside) = rest.strip_prefix("[[") {
                let (expression, after) = inside.split_once("]]").ok_or("an unclosed variable")?;
                rest = after;
                if expression == "#" {
                    pattern.pieces.push(edge("[0-9]+")?);
                    continue;
                }
                let expression =
                    expression.strip_prefix('#').map_or(expression.to_owned(), |numeric| numeric.replace(' ', ""));
                let offset = expression
                    .strip_prefix("@LINE")
                    .filter(|offset| offset.is_empty() || offset.starts_with(['+', '-']));
                let offset = offset.and_then(|offset| if offset.is_empty() { Some(0) } else { offset.parse().ok() });
                let named = offset.and_then(|offset| line.checked_add_signed(offset)).ok_or("FileCheck variables")?;
                pattern.line.get_or_insert(named);
                pattern.push_text(&named.to_string());
            }
        }
        if manner.full_lines {
            pattern.pieces.push(edge(if manner.strict_whitespace { "$" } else { " *$" })?);
        }
        Ok(pattern)
    }

    fn push_text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            _ if text.is_empty() => {}
            Some(Piece::Text(last)) => *last += text,
            _ => self.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    /// The end of the longest match of `pieces` at `start`.
    fn longest(pieces: &[Piece], text: &[u8], start: usize, steps: &mut usize) -> Option<usize> {
        *steps = steps.checked_sub(1)?;
        match pieces {
            [] => Some(start),
            [Piece::Text(own), rest @ ..] => text[start..]
                .starts_with(own.as_bytes())
                .then(|| Self::longest(rest, text, start + own.len(), steps))?,
            [Piece::Regex(regex), rest @ ..] => {
                regex.ends(text, start).into_iter().filter_map(|end| Self::longest(rest, text, end, steps)).max()
            }
        }
    }

    /// The leftmost match within part of the text, and the longest of those. As in FileCheck, the
    /// part's own ends count as the ends of lines.
    pub fn find(&self, text: &[u8], within: Range<usize>) -> Option<Range<usize>> {
        let (offset, text) = (within.start, text.get(within)?);
        let at = |start: usize| {
            Self::longest(&self.pieces, text, start, &mut { MAX_STEPS }).map(|end| offset + start..offset + end)
        };
        let texts = self
            .pieces
            .iter()
            .filter_map(|piece| if let Piece::Text(own) = piece { Some(own.as_bytes()) } else { None });
        let spans_lines = self.pieces.iter().any(|piece| matches!(piece, Piece::Regex(regex) if regex.spans_lines));
        let mut from = 0;
        match (self.pieces.first()?, texts.max_by_key(|own| own.len()).filter(|_| !spans_lines)) {
            (Piece::Text(first), _) => loop {
                from += search(&text[from..], first.as_bytes())?;
                match at(from) {
                    None => from += 1,
                    found => return found,
                }
            },
            // Only a line that holds the longest text can match.
            (Piece::Regex(_), Some(needle)) => loop {
                let hit = from + search(&text[from..], needle)?;
                let start = memchr::memrchr(b'\n', &text[from..hit]).map_or(from, |newline| from + newline + 1);
                from = memchr::memchr(b'\n', &text[hit..]).map_or(text.len(), |newline| hit + newline);
                if let Some(found) = (start..from).find_map(at) {
                    return Some(found);
                }
            },
            (Piece::Regex(_), None) => (0..=text.len()).find_map(at),
        }
    }
}

/// A match is nearly always within a line or two, where building a searcher costs more than it saves.
fn search(text: &[u8], needle: &[u8]) -> Option<usize> {
    let near = &text[..text.len().min(256)];
    let mut starts = memchr::memchr_iter(needle[0], near);
    starts.find(|&start| text[start..].starts_with(needle)).or_else(|| memmem::find(text, needle))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
        Pattern::parse(pattern, 10, Manner::default())
            .unwrap()
            .find(text.as_bytes(), 0..text.len())
            .map(|range| &text[range])
    }

    #[test]
    fn matches_are_leftmost_then_longest_and_stay_on_their_line() {
        assert_eq!(found(":[[@LINE-1]]:{{[0-9]+}}: error", "a:9: x\na:9:12: error"), Some(":9:12: error"));
        assert_eq!(found("{{a|ab}}", "xaby"), Some("ab"));
        assert_eq!(found("{{.*}}b{{$}}", "ab c\nxb\n"), Some("xb"));
        assert_eq!(found("a{{[^x]*}}b", "a\nb"), None);
        assert_eq!(found("{{\\d}}{{[\\]]}}[[[#@LINE + 1]]]", "1 d\\][11]"), Some("d\\][11]"));
    }

    #[test]
    fn what_only_filecheck_reads_is_named() {
        for pattern in ["[[R:r[0-9]]]", "[[#%x,N:]]", "{{(a)\\1}}", "{{a", &"{{a?}}".repeat(100_000)] {
            assert!(Pattern::parse(pattern, 1, Manner::default()).is_err(), "{pattern}");
        }
    }
}

//! A tool's output by lines, and the diagnostics in it.

use std::ops::Range;

use crate::drivers::llvm::diagnostics::diagnostic;

pub struct Output<'a> {
    pub text: &'a [u8],
    /// Where each line starts.
    starts: Vec<usize>,
}

impl<'a> Output<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            starts: std::iter::once(0).chain(memchr::memchr_iter(b'\n', text).map(|newline| newline + 1)).collect(),
        }
    }

    pub fn lines(&self) -> usize {
        self.starts.len()
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset) - 1
    }

    /// Without its newline.
    pub fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts.get(line + 1).map_or(self.text.len(), |next| next - 1)
    }

    /// For each line, the source line that it is about: a diagnostic, its quoted source and its caret.
    pub fn subjects(&self) -> Vec<Option<u32>> {
        let mut subjects = vec![None; self.lines()];
        for line in 0..self.lines() {
            if let Some((subject, _)) = diagnostic(&String::from_utf8_lossy(&self.text[self.span(line)])) {
                subjects[line..self.lines().min(line + 3)].fill(Some(subject));
            }
        }
        subjects
    }

    /// Some lines as an outcome shows them: with no file name, line number or address, which
    /// change when a test moves.
    pub fn show(&self, lines: impl IntoIterator<Item = usize>) -> String {
        let (mut shown, mut last) = (String::new(), None);
        for line in lines.into_iter().filter(|&line| last.replace(line) != Some(line)) {
            let text = String::from_utf8_lossy(&self.text[self.span(line)]);
            let (head, tail) = text.split_once(':').unwrap_or_default();
            let is_address = text.starts_with([' ', '\t'])
                && tail.starts_with([' ', '\t'])
                && head.trim_start().bytes().all(|c| c.is_ascii_hexdigit());
            let located = tail.starts_with(|c: char| c.is_ascii_digit()) && !text.starts_with([' ', '\t']);
            let (lead, rest) = match located.then(|| diagnostic(&text)).flatten() {
                Some((_, said)) => (":LINE:", said),
                None => ("", if is_address { tail } else { &*text }),
            };
            if !shown.is_empty() {
                shown.push('\n');
            }
            shown += lead;
            shown += rest.trim();
        }
        shown
    }
}

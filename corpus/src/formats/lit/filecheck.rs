//! FileCheck's flags, directives and result. Anything not covered here is left to the real program.

use std::borrow::Cow;
use std::ops::Range;

use super::pattern::{Manner, Pattern};

const MAX_COUNT: usize = 10_000;
/// For the text of the copies that a file's COUNT directives stand for.
const COUNTED_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Options {
    pub check_file: Option<String>,
    pub input_file: Option<String>,
    prefixes: Vec<String>,
    pub implicit_not: Vec<String>,
    manner: Manner,
    allow_empty: bool,
    allow_unused_prefixes: bool,
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self, &'static str> {
        let (mut options, mut words) = (Self::default(), arguments.iter());
        while let Some(word) = words.next() {
            let flag = word.trim_start_matches('-');
            let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let mut value = || {
                attached
                    .or_else(|| words.next().map(String::as_str))
                    .map(str::to_owned)
                    .ok_or("a FileCheck flag with no value")
            };
            match (name, attached) {
                _ if flag == word && options.check_file.is_none() => options.check_file = Some(word.clone()),
                ("check-prefix" | "check-prefixes", _) => {
                    options.prefixes.extend(value()?.split(',').map(str::to_owned))
                }
                ("implicit-check-not", _) => options.implicit_not.push(value()?),
                ("input-file", _) => options.input_file = Some(value()?),
                ("dump-input" | "dump-input-context" | "dump-input-filter", _) => drop(value()?),
                ("strict-whitespace", None) => options.manner.strict_whitespace = true,
                ("match-full-lines", None) => options.manner.full_lines = true,
                ("allow-empty", None) => options.allow_empty = true,
                ("allow-unused-prefixes", None) => options.allow_unused_prefixes = true,
                _ => return Err("a FileCheck flag that only FileCheck knows"),
            }
        }
        if options.prefixes.is_empty() {
            options.prefixes.push("CHECK".into());
        }
        let repeated = (1..options.prefixes.len()).any(|at| options.prefixes[..at].contains(&options.prefixes[at]));
        if repeated || options.prefixes.iter().any(String::is_empty) {
            Err("a check prefix that FileCheck refuses")
        } else {
            Ok(options)
        }
    }

    /// Text as FileCheck sees it: with Unix line ends, and each run of blanks one space.
    pub fn canonical<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let squeeze = !self.manner.strict_whitespace;
        if memchr::memchr2(b'\r', b'\t', text).is_none() && (!squeeze || !text.windows(2).any(|pair| pair == b"  ")) {
            return text.into();
        }
        let mut out: Vec<u8> = Vec::with_capacity(text.len());
        for &byte in text {
            match (byte, out.last()) {
                (b' ' | b'\t', Some(b' ')) if squeeze => {}
                (b'\t', _) if squeeze => out.push(b' '),
                (b'\n', Some(b'\r')) => *out.last_mut().unwrap_or(&mut 0) = byte,
                _ => out.push(byte),
            }
        }
        out.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Plain,
    Next,
    Same,
    Empty,
    Label,
    Not,
    /// Read here only for the notes of a diagnostic, which stay with their instruction.
    Dag,
}

pub struct Check {
    pub line: u32,
    /// Which of the RUN line's prefixes it has.
    pub prefix: usize,
    pub rule: Rule,
    pub text: String,
    pub pattern: Pattern,
}

pub struct Checks {
    pub options: Options,
    pub list: Vec<Check>,
    pub implicit_not: Vec<Pattern>,
}

/// A word that ends in a colon, and so may be a directive.
pub struct Label<'a> {
    pub line: u32,
    pub word: &'a str,
    /// The rest of the line.
    pub rest: &'a str,
}

/// Every possible directive of a file, found once for all its RUN lines.
pub fn labels(text: &str) -> Vec<Label<'_>> {
    let mut labels = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        for colon in memchr::memchr_iter(b':', line.as_bytes()) {
            let stem = line[..colon].trim_end_matches("{LITERAL}").as_bytes();
            let start = stem
                .iter()
                .rposition(|&c| !c.is_ascii_alphanumeric() && c != b'-' && c != b'_')
                .map_or(0, |before| before + 1);
            labels.extend((start < stem.len()).then(|| Label {
                line: number,
                word: &line[start..colon],
                rest: &line[colon + 1..],
            }));
        }
    }
    labels
}

/// The rule and the count that follow a prefix, or `None` when the word is no directive.
fn rule_of(suffix: &str) -> Option<Result<(Rule, usize), &'static str>> {
    const KNOWN: [(&str, Rule); 6] = [
        ("", Rule::Plain),
        ("-NEXT", Rule::Next),
        ("-SAME", Rule::Same),
        ("-EMPTY", Rule::Empty),
        ("-LABEL", Rule::Label),
        ("-NOT", Rule::Not),
    ];
    if let Some((_, rule)) = KNOWN.iter().find(|(name, _)| *name == suffix) {
        return Some(Ok((*rule, 1)));
    }
    if let Some(count) = suffix.strip_prefix("-COUNT-") {
        return Some(
            count
                .parse()
                .ok()
                .filter(|count| (1..=MAX_COUNT).contains(count))
                .map(|count| (Rule::Plain, count))
                .ok_or("a COUNT that is out of range"),
        );
    }
    let is_rule = |word: &str| ["NEXT", "SAME", "EMPTY", "LABEL", "NOT", "DAG"].contains(&word);
    match suffix.split(['-', '_']).collect::<Vec<_>>()[..] {
        ["", "DAG"] if suffix.starts_with('-') => Some(Ok((Rule::Dag, 1))),
        ["", word] if is_rule(word) => Some(Err("a misspelt directive")),
        ["", first, second] if is_rule(first) && is_rule(second) => Some(Err("a misspelt directive")),
        _ => None,
    }
}

impl Checks {
    /// The error names why only the real FileCheck can judge.
    pub fn parse(options: Options, labels: &[Label]) -> Result<Self, &'static str> {
        let (mut list, mut done_line): (Vec<Check>, u32) = (Vec::new(), 0);
        let mut counted = 0;
        for label in labels {
            let word = label.word.trim_end_matches("{LITERAL}");
            let named = |(index, prefix): (usize, &String)| {
                Some((index, prefix.len(), rule_of(word.strip_prefix(prefix.as_str())?)?))
            };
            if label.line == done_line {
                continue;
            } else if matches!(word, "RUN" | "COM") {
                done_line = label.line;
            } else if let Some((prefix, _, rule)) =
                options.prefixes.iter().enumerate().filter_map(named).max_by_key(|(_, length, _)| *length)
            {
                let (rule, count) = rule?;
                let manner = Manner {
                    literal: word != label.word,
                    full_lines: options.manner.full_lines && rule != Rule::Not,
                    ..options.manner
                };
                let text = if options.manner.strict_whitespace && options.manner.full_lines {
                    label.rest
                } else {
                    label.rest.trim_matches([' ', '\t'])
                };
                let text = String::from_utf8_lossy(&options.canonical(text.as_bytes())).into_owned();
                let follows_nothing = matches!(rule, Rule::Next | Rule::Same | Rule::Empty)
                    && list.iter().rev().all(|check| check.rule == Rule::Not);
                if text.is_empty() != (rule == Rule::Empty) || follows_nothing {
                    return Err("a directive that FileCheck refuses");
                }
                counted += (count - 1) * text.len();
                if counted > COUNTED_BYTES {
                    return Err("a COUNT that is out of range");
                }
                for _ in 0..count {
                    list.push(Check {
                        line: label.line,
                        prefix,
                        rule,
                        pattern: Pattern::parse(&text, label.line, manner)?,
                        text: text.clone(),
                    });
                }
                done_line = label.line;
            }
        }
        let plain_around = |pair: &[Check]| {
            pair.iter().all(|check| check.rule != Rule::Dag)
                || pair[0].rule != Rule::Not && matches!(pair[1].rule, Rule::Plain | Rule::Dag)
        };
        let is_note =
            |check: &Check| check.rule != Rule::Dag || check.text.contains("note:") && options.implicit_not.is_empty();
        if !list.iter().all(is_note) || !list.windows(2).all(plain_around) {
            return Err("CHECK-DAG");
        }
        let unused = (0..options.prefixes.len()).any(|prefix| list.iter().all(|check| check.prefix != prefix));
        if list.is_empty() || unused && !options.allow_unused_prefixes {
            return Err("a prefix with no checks");
        }
        let implicit_not = options
            .implicit_not
            .iter()
            .map(|text| Pattern::parse(text.trim_end(), 0, Manner::default()))
            .collect::<Result<_, _>>()?;
        Ok(Self { options, list, implicit_not })
    }

    /// Where each check matches, if FileCheck would pass. A NOT check has no place.
    pub fn verify(&self, text: &[u8]) -> Option<Vec<Option<Range<usize>>>> {
        if text.is_empty() && !self.options.allow_empty {
            return None;
        }
        let (mut places, mut at) = (Vec::with_capacity(self.list.len()), 0);
        let mut banned: Vec<&Pattern> = Vec::new();
        let clear = |banned: &[&Pattern], gap: Range<usize>| {
            banned.iter().copied().chain(&self.implicit_not).all(|pattern| pattern.find(text, gap.clone()).is_none())
        };
        for section in self.list.split_inclusive(|check| check.rule == Rule::Label) {
            let end = match section.last().filter(|check| check.rule == Rule::Label) {
                Some(label) => label.find(text, at..text.len())?.end,
                None => text.len(),
            };
            let (mut unordered_from, mut unordered) = (at, Vec::new());
            for check in section {
                if check.rule == Rule::Not {
                    banned.push(&check.pattern);
                    places.push(None);
                    continue;
                }
                if check.rule == Rule::Dag {
                    let place = check.find_apart(text, unordered_from..end, &unordered)?;
                    at = at.max(place.end);
                    unordered.push(place.clone());
                    places.push(Some(place));
                    continue;
                }
                let place = check
                    .find(text, at..end)
                    .filter(|place| check.may_follow(&text[at..place.start]) && clear(&banned, at..place.start))?;
                banned.clear();
                (at, unordered_from) = (place.end, place.end);
                unordered.clear();
                places.push(Some(place));
            }
            at = if section.last().is_some_and(|check| check.rule == Rule::Label) { end } else { at };
        }
        clear(&banned, at..text.len()).then_some(places)
    }
}

impl Check {
    pub fn find(&self, text: &[u8], within: Range<usize>) -> Option<Range<usize>> {
        if self.rule != Rule::Empty {
            return self.pattern.find(text, within);
        }
        let mut starts = memchr::memchr_iter(b'\n', &text[within.clone()]).map(|newline| within.start + newline + 1);
        starts.find(|&start| start == within.end || text[start] == b'\n').map(|start| start..start)
    }

    /// The first match that overlaps none of those `taken`.
    pub fn find_apart(&self, text: &[u8], mut within: Range<usize>, taken: &[Range<usize>]) -> Option<Range<usize>> {
        loop {
            let place = self.find(text, within.clone())?;
            match taken.iter().find(|other| other.start < place.end && place.start < other.end) {
                Some(other) => within.start = other.end,
                None => return Some(place),
            }
        }
    }

    /// Whether it may stand after this much text since the match before it.
    pub fn may_follow(&self, between: &[u8]) -> bool {
        let newlines = || memchr::memchr_iter(b'\n', between).take(2).count();
        match self.rule {
            Rule::Next | Rule::Empty => newlines() == 1,
            Rule::Same => newlines() == 0,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    /// The newest of Debian's FileChecks.
    fn real_filecheck() -> String {
        let versioned = (14..40).rev().map(|version| format!("FileCheck-{version}"));
        versioned
            .chain(["FileCheck".into()])
            .find(|name| Command::new(name).arg("--version").output().is_ok())
            .expect("FileCheck is installed")
    }

    #[test]
    fn case_results_agree_with_the_real_filecheck_on_random_files() {
        let (real, dir) = (real_filecheck(), tempfile::tempdir().unwrap());
        let (file, mut passes) = (dir.path().join("checks"), 0);
        for seed in 0..250 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
            let input: String = (0..8).map(|_| pick(&["a\n", "a  b\n", "b\ta\n", "c\n", "\n", "ab\r\n"])).collect();
            let mut text = format!("# CHECK: {}\n", pick(&["a", "b"]));
            for _ in 0..2 {
                let rule = pick(&["", "", "", "-NEXT", "-SAME", "-NOT", "-LABEL", "-COUNT-2", "-EMPTY"]);
                text += &format!(
                    "# CHECK{rule}: {}\n",
                    if rule == "-EMPTY" { "" } else { pick(&["a", "b", "a b", "{{[bc]$}}", "{{^}}a", "a{{.*}}"]) }
                );
            }
            let flags: Vec<String> =
                pick(&["", "", "", "--strict-whitespace", "--implicit-check-not=c", "--match-full-lines"])
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect();
            std::fs::write(&file, &text).unwrap();
            let mut child = Command::new(&real)
                .arg(&file)
                .args(&flags)
                .stdin(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
            let checks = Checks::parse(Options::parse(&flags).unwrap(), &labels(&text)).unwrap();
            let ours = checks.verify(&checks.options.canonical(input.as_bytes())).is_some();
            assert_eq!(ours, child.wait().unwrap().success(), "{flags:?}\n{text}{input:?}");
            passes += u32::from(ours);
        }
        assert!(passes > 20, "only {passes} of the files pass, so few paths were compared");
    }
}

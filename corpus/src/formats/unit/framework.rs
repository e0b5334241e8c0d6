//! The test frameworks whose cases can be listed, and run a few at a time.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::pattern::regex;
use crate::base::scrub::{gist, scrub};
use crate::tool::driver::Answer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    /// With whether it is version 3.
    Catch2(bool),
    GoogleTest,
    /// Rust's own.
    Libtest,
    Pytest,
}

/// Each finds a test's `name`, its `result` and, if it is near, `why` it failed.
static CATCH2: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?s)<TestCase name="(?<name>[^"]*)"(?<why>.*?)<OverallResult (?<result>success="\w+"(?: skips="\d+")?)"#)
});
static GOOGLE_TEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?s)\[ RUN      \] (?<name>\S+)\n(?<why>.*?)\[ +(?<result>OK|FAILED|SKIPPED) +\]"));
static LIBTEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^test (?<name>\S+)(?: - should panic)? \.\.\. (?<result>ok|FAILED|ignored)"));
static PYTEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?<name>\S+::.+?) (?<result>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b"));

static ELEMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?s)<(?:Expanded|Exception|Failure|FatalErrorCondition)\b[^>]*>(.*?)</"));

fn unescaped(xml: &str) -> String {
    quick_xml::escape::unescape(xml).map_or_else(|_| xml.into(), Into::into)
}

impl Framework {
    /// Tells the framework that a program was linked with, by the flags that it holds.
    pub fn of_program(bytes: &[u8]) -> Option<Self> {
        let has = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        if has("--list-reporters") {
            return Some(Self::Catch2(!has("--list-test-names-only")));
        }
        (has("[ RUN      ]") && has("list_tests")).then_some(Self::GoogleTest)
    }

    pub fn listing(self) -> &'static [&'static str] {
        match self {
            Self::Catch2(false) => &["--list-test-names-only"],
            Self::Catch2(true) => &["--list-tests", "--verbosity", "quiet"],
            Self::GoogleTest => &["--gtest_list_tests"],
            Self::Libtest => &["--list", "--format", "terse"],
            Self::Pytest => &["--collect-only", "--verbosity=-1", "--color=no", "-p", "no:cacheprovider"],
        }
    }

    /// The names in what [`Self::listing`] prints.
    pub fn names(self, listed: &str) -> Vec<String> {
        let (lines, mut suite) = (listed.lines().filter(|line| !line.trim().is_empty()), "");
        let name = |line: &'_ str| match self {
            Self::Catch2(_) => Some(
                line.strip_prefix("\"#")
                    .and_then(|own| own.strip_suffix('"'))
                    .map_or(line.into(), |own| format!("#{own}")),
            ),
            Self::Libtest => line.strip_suffix(": test").map(str::to_owned),
            _ => Some(line.to_owned()).filter(|line| line.contains("::") && !line.starts_with([' ', '='])),
        };
        if self != Self::GoogleTest {
            return lines.take_while(|line| self != Self::Pytest || !line.starts_with('=')).filter_map(name).collect();
        }
        let mut names = Vec::new();
        for line in lines {
            let word = line.split_whitespace().next().unwrap_or_default();
            match line.starts_with("  ") {
                true if suite.ends_with('.') => names.push(format!("{suite}{word}")),
                true => {}
                false => suite = word,
            }
        }
        names
    }

    /// The arguments that run just these tests.
    pub fn choosing(self, names: &[&str]) -> Vec<String> {
        let escaped = |name: &&str| {
            name.chars()
                .flat_map(|c| (!c.is_alphanumeric() && c != ' ').then_some('\\').into_iter().chain([c]))
                .collect::<String>()
        };
        let (flags, names): (&[&str], Vec<String>) = match self {
            Self::Catch2(_) => (&["--reporter", "xml"], vec![names.iter().map(escaped).collect::<Vec<_>>().join(",")]),
            Self::GoogleTest => (&["--gtest_color=no"], vec![format!("--gtest_filter={}", names.join(":"))]),
            Self::Libtest => (&["--exact", "--test-threads=1"], names.iter().map(|&name| name.into()).collect()),
            Self::Pytest => {
                let flags =
                    &["--verbosity=1", "--color=no", "--tb=no", "-rfE", "--maxfail=0", "-p", "no:cacheprovider"];
                (flags, names.iter().map(|&name| name.into()).collect())
            }
        };
        flags.iter().map(|&flag| flag.into()).chain(names).collect()
    }

    fn cause(self, output: &str, name: &str, near: &str) -> String {
        let after = |mark: String| output.split_once(&mark).map_or("", |(_, rest)| rest);
        let telling = |text: &str| {
            scrub(
                &text
                    .lines()
                    .skip(1)
                    .take_while(|line| !line.is_empty() && !line.starts_with("note:") && *line != "stack backtrace:")
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        match self {
            Self::Catch2(_) => scrub(&ELEMENT.captures(near).map(|found| unescaped(&found[1])).unwrap_or_default()),
            Self::GoogleTest => near.find(": Failure\n").map_or_else(|| gist(near), |at| telling(&near[at..])),
            Self::Libtest => after(format!("---- {name} stdout ----"))
                .split_once("panicked at")
                .map(|(_, rest)| telling(rest))
                .unwrap_or_default(),
            Self::Pytest => scrub(after(format!("{name} - ")).lines().next().unwrap_or_default()),
        }
    }

    /// The result of each test that a run's output tells of. Of several for one name, a failure stands.
    pub fn results(self, output: &str) -> HashMap<String, Answer> {
        let pattern = match self {
            Self::Catch2(_) => &CATCH2,
            Self::GoogleTest => &GOOGLE_TEST,
            Self::Libtest => &LIBTEST,
            Self::Pytest => &PYTEST,
        };
        let mut all = HashMap::new();
        for found in pattern.captures_iter(output) {
            let name =
                if matches!(self, Self::Catch2(_)) { unescaped(&found["name"]) } else { found["name"].to_owned() };
            let near = found.name("why").map_or("", |why| why.as_str());
            let answer = match &found["result"] {
                _ if near.contains("<FatalErrorCondition") => Answer::Crashed(self.cause(output, &name, near)),
                result
                    if result.contains("true")
                        && (near.contains("[!mayfail]") || near.contains("[!shouldfail]"))
                        && near.contains("success=\"false\"") =>
                {
                    Answer::Unsupported("it is expected to fail".into())
                }
                "OK" | "ok" | "PASSED" | "XPASS" | "success=\"true\"" | "success=\"true\" skips=\"0\"" => {
                    Answer::Text(String::new())
                }
                "XFAIL" => Answer::Unsupported("it is expected to fail".into()),
                result if ["SKIPPED", "ignored"].contains(&result) || result.contains("true") => {
                    Answer::Unsupported("skipped".into())
                }
                _ => Answer::Nonsense(
                    format!("failure: {}", self.cause(output, &name, near)).trim_end_matches([':', ' ']).into(),
                ),
            };
            if !matches!(all.get(&name), Some(Answer::Nonsense(_))) {
                all.insert(name, answer);
            }
        }
        all
    }

    /// A test's name without its file, module or suite.
    pub fn own_name(self, name: &str) -> &str {
        match self {
            Self::Catch2(_) => name,
            Self::GoogleTest => name.split_once('.').map_or(name, |(_, own)| own),
            _ => &name[name.split('[').next().and_then(|path| path.rfind("::")).map_or(0, |at| at + 2)..],
        }
    }
}

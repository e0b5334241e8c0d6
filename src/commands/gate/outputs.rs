//! A gate's verdict, in each of the forms that a CI job uses.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use opwatch_model::base::text::{clip, count, printable};
use opwatch_model::findings::gate::{BrokenCase, GateState, Verdict};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::support::exit::{CASE_FAILED, COULD_NOT_RUN, SUCCESS};

/// How many broken cases are spelt out in the job's log.
const SHOWN: usize = 50;

#[derive(clap::Args)]
#[group(id = "outputs")]
pub struct Outputs {
    /// Write the verdict to this file as JSON
    #[arg(long, value_name = "FILE")]
    verdict: Option<PathBuf>,
    /// Write the verdict to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the verdict to this file as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Print an annotation for GitHub Actions at each broken case
    #[arg(long)]
    annotations: bool,
}

/// Text that neither a terminal nor a CI runner takes for a command.
pub fn inert(text: &str) -> String {
    let line = |line: &str| format!("{}{line}", if line.trim_start().starts_with("::") { "|" } else { "" });
    printable(text).replace("##[", "## [").lines().map(line).collect::<Vec<_>>().join("\n")
}

fn plain(verdict: &Verdict) -> String {
    let mut parts: Vec<String> = verdict.broken.iter().take(SHOWN).map(|case| case.describe() + "\n").collect();
    let unlisted = verdict.counts.broke.saturating_sub(parts.len() as u64);
    parts.extend((unlisted > 0).then(|| format!("Not listed: {}.", count(unlisted, "broken case"))));
    let changed = verdict.counts.answers_changed;
    parts.extend((changed > 0).then(|| format!("{} changed without failing the gate:\n", count(changed, "answer"))));
    parts.extend(verdict.changed.iter().take(SHOWN).map(|case| case.describe() + "\n"));
    parts.push(match verdict.state {
        GateState::NoVerdict => format!("No verdict: {}", verdict.reason),
        _ => verdict.headline(),
    });
    parts.extend(verdict.aside());
    parts.extend(verdict.url.clone());
    inert(&parts.join("\n"))
}

fn annotations(verdict: &Verdict) -> Vec<String> {
    let message = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| message(text).replace(':', "%3A").replace(',', "%2C");
    let at_case = |case: &BrokenCase| {
        let (file, title) = (property(&case.file), property(&format!("{} broke", case.opcode)));
        format!("::error file={file},line={},title={title}::{}", case.line.max(1), message(&case.describe()))
    };
    let no_verdict = verdict.state == GateState::NoVerdict;
    let whole = no_verdict.then(|| format!("::error title=No verdict::{}", message(&verdict.reason)));
    whole.into_iter().chain(verdict.broken.iter().take(SHOWN).map(at_case)).collect()
}

/// One test for the verdict itself, so that the file is never empty, and one for each broken case.
fn junit(verdict: &Verdict) -> Result<String> {
    let xml = |text: &str| printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let failed = |kind, message: &str, description: &str| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(xml(message)).set_description(xml(description));
        status
    };
    let mut suite = TestSuite::new("opwatch");
    let mut add = |class: &str, name: &str, status| {
        let mut test = TestCase::new(xml(name), status);
        test.set_classname(xml(class));
        suite.add_test_case(test);
    };
    let whole = match verdict.state {
        GateState::Pass => TestCaseStatus::success(),
        GateState::Fail => failed(NonSuccessKind::Failure, &verdict.headline(), &verdict.reason),
        _ => failed(NonSuccessKind::Error, &verdict.headline(), &verdict.reason),
    };
    add("opwatch", "gate", whole);
    for case in &verdict.broken {
        let variant = if case.variant.is_empty() { String::new() } else { format!(" ({})", case.variant) };
        let name = clip(&format!("{} {}{variant}", case.kind, case.input), 500);
        let message = case.difference.map_or(case.status.name(), |difference| difference.describe());
        let status = failed(NonSuccessKind::Failure, message, &case.describe());
        add(&format!("{}.{}", case.suite, case.opcode), &name, status);
    }
    let mut report = Report::new("opwatch");
    Ok(report.add_test_suite(suite).to_string()?)
}

impl Outputs {
    /// Writes all that was asked for, and returns the exit code. Where standard output is `taken`
    /// by JSON, the text goes to standard error.
    pub fn deliver(&self, verdict: &Verdict, taken: bool) -> Result<u8> {
        let mut out: Box<dyn Write> = if taken { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        let annotations = if self.annotations { annotations(verdict) } else { Vec::new() };
        let printed = annotations.iter().try_for_each(|line| writeln!(out, "{line}")).and(match verdict.state {
            GateState::NoVerdict => writeln!(std::io::stderr(), "{}", plain(verdict)),
            _ => writeln!(out, "{}", plain(verdict)),
        });
        let json = serde_json::to_string_pretty(verdict)? + "\n";
        for (path, text) in
            [(&self.verdict, json), (&self.junit, junit(verdict)?), (&self.markdown, verdict.markdown())]
        {
            if let Some(path) = path {
                std::fs::write(path, text).with_context(|| format!("can't write {}", path.display()))?;
            }
        }
        printed?;
        Ok(match verdict.state {
            GateState::Pass => SUCCESS,
            GateState::Fail => CASE_FAILED,
            GateState::Pending | GateState::NoVerdict => COULD_NOT_RUN,
        })
    }
}

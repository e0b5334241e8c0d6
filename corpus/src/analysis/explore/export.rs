//! Findings as tests to commit. Each expects what the good build did.

use std::sync::LazyLock;

use opwatch_model::config::Suite;
use opwatch_model::{CaseResult, Kind};
use regex::Regex;

use crate::base::pattern::regex;
use crate::drivers::llvm;
use crate::drivers::llvm::Target;
use crate::formats::suite::SuiteExt;

/// What FileCheck would read as a pattern, and lit or FileCheck as a directive.
static SPECIAL: LazyLock<Regex> = LazyLock::new(|| regex(r"\{\{|\[\[|[A-Z]:"));

/// A table with a row for each `decode` case.
pub fn table<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> String {
    let decoded = cases.into_iter().filter(|case_result| case_result.case.kind == Kind::Decode);
    crate::formats::table::write(
        decoded.map(|CaseResult { case, outcome, .. }| [&*case.input, &outcome.expected, &case.variant]),
    )
}

fn check(statement: &str) -> String {
    let literal = |found: &regex::Captures| match &found[0] {
        "{{" => "{{[{][{]}}".to_owned(),
        "[[" => r"{{\[\[}}".to_owned(),
        label => format!("{}{{{{:}}}}", &label[..1]),
    };
    // A brace at its end would join the braces of the pattern after it.
    let text = SPECIAL.replace_all(statement, literal);
    let text = text.strip_suffix('{').map_or(text.to_string(), |rest| format!("{rest}{{{{[{{]}}}}"));
    format!("# CHECK: {text}{{{{( [;#/@!].*)?}}}}\n")
}

/// A lit test of the `decode` and `reject` cases under one variant of llvm-mc.
pub fn lit<'a>(variant: &str, cases: impl IntoIterator<Item = &'a CaseResult>) -> String {
    let flags = Target::parse(&variant.split_whitespace().collect::<Vec<_>>()).flags();
    let flags = shlex::try_join(flags.iter().map(String::as_str)).unwrap_or_default();
    let (mut body, mut decodes, mut rejects) = (String::new(), false, false);
    for CaseResult { case, outcome, .. } in cases.into_iter().filter(|case_result| case_result.case.variant == variant)
    {
        let checks = match case.kind {
            Kind::Decode => outcome.expected.split("; ").map(check).collect(),
            Kind::Reject => "# INVALID: :[[@LINE+1]]:{{[0-9]+}}: warning: invalid instruction encoding\n".to_owned(),
            _ => continue,
        };
        (decodes, rejects) = (decodes || case.kind == Kind::Decode, rejects || case.kind == Kind::Reject);
        let bytes = hex::decode(&case.input).unwrap_or_default();
        let bytes: Vec<String> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
        body += &format!("\n{checks}[{}]\n", bytes.join(","));
    }
    let run = format!("# RUN: {}llvm-mc {flags} --disassemble %s", if rejects { "not " } else { "" });
    let runs = [
        (decodes, format!("{run} | FileCheck --match-full-lines %s\n")),
        (rejects, format!("{run} 2>&1 >/dev/null | FileCheck --check-prefix=INVALID %s\n")),
    ];
    runs.into_iter().filter_map(|(wanted, line)| wanted.then_some(line)).chain([body]).collect()
}

/// Whether a suite's findings can be written as lit tests, which run llvm-mc.
pub fn suits_lit(suite: &Suite) -> bool {
    suite.asking("", Kind::Decode).is_some_and(|own| own.driver.as_deref() == Some(llvm::DRIVER.name))
}

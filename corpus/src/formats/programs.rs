//! Format `programs`: programs that check themselves, run by the suite's simulator.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use object::{Object, ObjectSymbol};
use opwatch_model::{Case, CaseResult, Difference, Location, Outcome, Status};
use regex::Regex;

use super::descriptor::{FormatDescriptor, Method, Scripts};
use super::each_file::{SUCCESS, each_file, stem, unanswered, whole_test};
use crate::base::files::{File, text_of};
use crate::base::host::{Exit, Finished, Host};
use crate::base::pattern::regex;
use crate::base::request::{Request, Sink, Summary};
use crate::base::scrub::{gist, scrub};
use crate::tool::driver::{Batch, BatchFailure, CouldNotRun, Direction, ended, missing_program};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "programs",
    reads: |file| {
        ["", "elf", "bin", "hex", "com", "rom"].contains(&file.extension)
            && !["makefile", "makefrag", "readme", "license"].contains(&file.stem)
    },
    options: &["answer", "variants"],
    method: Method::Scripts(Scripts { run, placeholder: Some("{program}"), instructions: None }),
};

/// Where a source defines a numbered check.
static DEFINED: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:TEST_\w+\s*\(\s*(\d+)\s*,|test_(\d+):)"));

/// A line in which a program gives one check's result.
static REPORTED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?im)^(ok|not ok) (\d+)\b|\b(?:test|check|case)[ _#]*(\d+)\W+(pass|ok|fail)|\b(pass|fail)(?:ed)?\W+(?:(?:at|on|in) )?(?:test|check|case)[ _#]*(\d+)|\bfailed\W+tohost = (\d+)",
    )
});

/// A simulator may print the program's status, and itself end well.
static STATUS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\bexit(?:ed with)? (?:code|status)\W{1,3}(0x[0-9a-f]+|\d+)"));
static FAILED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?im)^.*\bfail(?:ed|ures?)?\b.*$"));

/// A total of no failures.
static NONE_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)(?:^|[,;:] *)(?:0|no) (?:tests? )?fail|\bfail(?:ed|ures)[:=]? *0(?:[,;)]|\s*$|\s+[a-z])")
});

/// The numbered checks that a program is known to have, in the order in which they run, each with its line.
#[derive(Default)]
struct Checks {
    numbers: Vec<(u64, u32)>,
    /// It follows riscv-tests, where check `n` fails with the status `2 * n + 1`.
    doubles: bool,
}

impl Checks {
    fn of(bytes: &[u8]) -> Self {
        if let Ok(file) = object::File::parse(bytes) {
            let number = |symbol: object::Symbol| {
                Some((symbol.address(), symbol.name().ok()?.strip_prefix("test_")?.parse().ok()?))
            };
            let mut placed: Vec<(u64, u64)> = file.symbols().filter_map(number).collect();
            placed.sort_unstable();
            let doubles = file.architecture() == object::Architecture::Riscv32
                || file.architecture() == object::Architecture::Riscv64;
            return Self { numbers: placed.into_iter().map(|(_, number)| (number, 1)).collect(), doubles };
        }
        let text = text_of(bytes);
        let number = |(line, at)| {
            DEFINED.captures(line).and_then(|found| Some((found.get(1).or(found.get(2))?.as_str().parse().ok()?, at)))
        };
        Self { numbers: text.lines().zip(1..).filter_map(number).collect(), doubles: text.contains("RVTEST_") }
    }

    /// The check that a status stands for.
    fn named_by(&self, status: u64) -> Option<u64> {
        let number = if self.doubles && status % 2 == 1 { status / 2 } else { status };
        self.numbers.iter().any(|(own, _)| *own == number).then_some(number)
    }
}

/// `rv32ui-p-add` and `add-01.elf` test `add`, and `fcvt_w` stays whole.
fn opcode_of(file: &File) -> String {
    let name = stem(file);
    name.rsplit('-').find(|part| part.contains(char::is_alphabetic)).unwrap_or(&name).to_owned()
}

/// What a run says: each check that it reports on, and whether that passed.
fn reported(said: &str, answer: Option<&Regex>) -> BTreeMap<u64, bool> {
    if let Some(answer) = answer {
        return answer
            .captures_iter(said)
            .filter_map(|found| Some((found.get(1)?.as_str().parse().ok()?, false)))
            .collect();
    }
    let mut all = BTreeMap::new();
    for found in REPORTED.captures_iter(said) {
        let parts = || found.iter().skip(1).flatten().map(|part| part.as_str().to_lowercase());
        let passed = parts().any(|part| part == "ok" || part == "pass");
        parts()
            .filter_map(|part| part.parse().ok())
            .for_each(|number: u64| *all.entry(number).or_insert(true) &= passed);
    }
    all
}

/// The outcome of the program, and of each check with its line.
fn judge(finished: &Finished, checks: &Checks, answer: Option<&Regex>) -> (Outcome, Vec<(u64, u32, Outcome)>) {
    let said = format!("{}\n{}", finished.out(), finished.err());
    let mut results = reported(&said, answer);
    let number =
        |text: &str| text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok();
    let printed = STATUS.captures_iter(&said).filter_map(|found| number(&found[1])).find(|&status| status != 0);
    let status = printed.or(if let Exit::Code(code @ 1..) = finished.exit { Some(code as u64) } else { None });
    let complaint = match answer {
        Some(answer) => answer.find(&said),
        None => FAILED.find_iter(&said).find(|line| !NONE_FAILED.is_match(line.as_str())),
    };
    if results.values().all(|&passed| passed) && answer.is_none() {
        results.extend(status.and_then(|status| checks.named_by(status)).map(|number| (number, false)));
    }
    let failed = results.iter().find(|(_, passed)| !**passed).map(|(&number, _)| number);
    let whole = match (failed, complaint, status) {
        (Some(number), ..) => Outcome::failed(Difference::WrongValue, SUCCESS, format!("check {number} failed")),
        _ if let (false, BatchFailure::Batch { answer, .. }) = (ended(finished), BatchFailure::of(finished, None)) => {
            unanswered(SUCCESS, &answer)
        }
        (_, Some(line), _) => Outcome::failed(Difference::Other, SUCCESS, scrub(line.as_str())),
        (.., Some(status)) => {
            Outcome::failed(Difference::Other, SUCCESS, format!("exit status {status}")).noting(gist(&finished.err()))
        }
        _ => Outcome::passed(SUCCESS),
    };
    let unlisted = results.keys().filter(|number| checks.numbers.iter().all(|(own, _)| own != *number));
    let all: Vec<(u64, u32)> = checks.numbers.iter().copied().chain(unlisted.map(|&number| (number, 1))).collect();
    let stop = checks.numbers.iter().position(|(number, _)| Some(*number) == failed).unwrap_or(0);
    let outcome = |at: usize, number| match results.get(&number) {
        Some(false) => Outcome::failed(Difference::WrongValue, SUCCESS, "failure"),
        None if whole.status != Status::Pass && at >= stop => {
            Outcome::new(Status::Unsupported, SUCCESS, "the program failed, and may not have come to this check")
        }
        _ => Outcome::passed(SUCCESS),
    };
    let each = all.iter().enumerate().map(|(at, &(number, line))| (number, line, outcome(at, number))).collect();
    (whole, each)
}

fn run(request: &Request, files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let suite = &request.suite;
    let answer =
        suite.answer.as_deref().map(|own| regex::RegexBuilder::new(own).multi_line(true).build()).transpose()?;
    let simulate = |file: &File| {
        let batch = Batch {
            host,
            direction: Direction::Execute,
            variant: suite.variant_of(&file.name),
            rows: &[],
            timeout: FORMAT.timeout(suite),
        };
        let values = [("program", std::path::absolute(&file.path)?.to_string_lossy().into_owned())];
        let finished = batch.run_with(suite.command.as_deref().unwrap_or_default(), &[], String::new(), &values);
        let finished = finished.map_err(|failure| anyhow!("{failure:?}"))?;
        // Any status may be a check's number, so only the shell's own words say that the simulator is missing.
        match missing_program(&finished).filter(|_| finished.err().starts_with("sh: ")) {
            Some(said) => bail!(CouldNotRun::Missing(said)),
            None => Ok(finished),
        }
    };
    let (hung, _) = each_file(request, files, host, sink, &|file| {
        let (finished, variant) = (simulate(file)?, suite.variant_of(&file.name));
        let (whole, checks) = judge(&finished, &Checks::of(&file.bytes()?), answer.as_ref());
        let mut whole = whole_test(file, variant, whole);
        whole.case.opcode = opcode_of(file);
        let of_check = |(number, line, outcome)| CaseResult {
            case: Case { input: format!("{} check {number}", whole.case.input), ..whole.case.clone() },
            outcome,
            locations: vec![Location { file: file.name.clone(), line }],
        };
        let mut case_results: Vec<CaseResult> = checks.into_iter().map(of_check).collect();
        case_results.push(whole);
        Ok((case_results, finished.exit == Exit::TimedOut))
    })?;
    if request.only.is_none() && hung.len() > 1 && hung.iter().all(|&hung| hung) {
        bail!(CouldNotRun::Hangs);
    }
    Ok(Summary::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_report_a_check_is_understood() {
        let checks = Checks::of(b"RVTEST_CODE_BEGIN\nTEST_RR_OP( 2, add)\nTEST_RR_OP(3, add)\ntest_5:\n");
        for (code, said, expected) in [
            (0, "3 passed, 0 FAILED", "pass: pass pass pass"),
            (7, "", "fail: pass fail unsupported"),
            (0, "inferior exit code 11", "fail: pass pass fail"),
            (3, "*** FAILED *** (tohost = 3)", "fail: pass fail unsupported"),
            (0, "test 2: FAIL\ntest 3: PASS\ntest 5 passed", "fail: fail pass pass"),
            (0, "not ok 9", "fail: unsupported unsupported unsupported fail"),
            (0, "exit code 0x7", "fail: pass fail unsupported"),
            (0, "add: failed", "fail: unsupported unsupported unsupported"),
            (0, "expected 5, got 0 FAIL", "fail: unsupported unsupported unsupported"),
            (0, "FAIL: 0 != 1", "fail: unsupported unsupported unsupported"),
            (0, "passed: 3, failed: 0", "pass: pass pass pass"),
            (0, "FAIL", "fail: unsupported unsupported unsupported"),
            (1, "", "fail: unsupported unsupported unsupported"),
            (139, "", "crash: unsupported unsupported unsupported"),
        ] {
            let (whole, each) =
                judge(&Finished { exit: Exit::Code(code), stdout: said.into(), stderr: Vec::new() }, &checks, None);
            let each: Vec<&str> = each.iter().map(|(.., outcome)| outcome.status.name()).collect();
            assert_eq!(format!("{}: {}", whole.status, each.join(" ")), expected, "{said}");
        }
    }
}

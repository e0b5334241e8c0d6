//! Format `offload`: the files of llvm/offload-test-suite, unchanged, with one case for each result.

mod conditions;
mod device;
mod features;
mod pipeline;

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, ensure};
use opwatch_model::isa::value::{Expectation, Rule};
use opwatch_model::{Case, CaseResult, Difference, Kind, Location, Outcome, Status};
use regex::Regex;

use self::device::{Device, Ran};
use self::pipeline::{Pipeline, Wanted};
use super::descriptor::{FormatDescriptor, Method, Scripts};
use super::each_file::stem;
use super::lit::script::Standing;
use super::lit::shell::{self, Expect, Stage};
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::parallel::parallel;
use crate::base::pattern::regex;
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::LineError;
use crate::evaluate::{selection, xfail};

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "offload",
    reads: |file| file.extension == "test",
    options: &["features"],
    method: Method::Scripts(Scripts { run, placeholder: None, instructions: None }),
};

static MARKER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^(?:#|//)--- *(\S+).*\n?"));
static PRINTED: LazyLock<Regex> = LazyLock::new(|| regex(r"CHECK[A-Z-]*: +(?:- )?(?:Name: (\w+)|Data: \[([^\]{]*)\])"));

pub struct Test {
    source: String,
    yaml: String,
    /// For the compiler, without its files.
    flags: Vec<String>,
    pipeline: Pipeline,
    /// Its results are FileCheck lines on what `offloader` prints.
    printed: bool,
}

/// The text of the section that a RUN line names as `%t/NAME`, and the number of its first line.
fn section<'a>(text: &'a str, word: &str) -> Option<(&'a str, u32)> {
    let name = word.strip_prefix("%t/")?;
    let start = MARKER.captures_iter(text).find(|marker| &marker[1] == name)?.get(0)?.end();
    let end = MARKER.find_at(text, start).map_or(text.len(), |next| next.start());
    Some((&text[start..end], text[..start].lines().count() as u32 + 1))
}

/// The results of a file that has none but `CHECK: Data: [ … ]` lines, each for the buffer last named.
fn printed_results(text: &str, pipeline: &Pipeline) -> Vec<Wanted> {
    let (mut results, mut named) = (Vec::new(), None);
    for (found, line) in text.lines().zip(1..).filter_map(|(line, number)| Some((PRINTED.captures(line)?, number))) {
        named = found.get(1).map(|name| name.as_str()).or(named);
        let (Some(list), Some((name, buffer))) =
            (found.get(2), named.and_then(|name| pipeline.buffers.get_key_value(name)))
        else {
            continue;
        };
        let elements: Result<_, _> =
            list.as_str().split(',').map(|item| pipeline::element(buffer.scalar, item.trim()).map(Some)).collect();
        let expectation = elements.ok().map(|elements| Expectation {
            scalar: buffer.scalar,
            elements,
            rule: Rule::Printed,
            flushable: false,
        });
        results.extend(expectation.map(|expectation| Wanted {
            name: name.clone(),
            line,
            actual: name.clone(),
            expectation,
        }));
    }
    results
}

/// The test, or `None` when it is not one shader run on one pipeline with results to compare.
pub fn read(text: &str, runs: &[(u32, String)]) -> Result<Option<Test>, LineError> {
    let mut stages: Vec<Stage> = Vec::new();
    for (line, run) in runs {
        stages.extend(
            shell::parse(run)
                .map_err(|cause| LineError(*line, cause))?
                .into_iter()
                .flat_map(|pipeline| pipeline.stages),
        );
    }
    let only = |program: &str| match stages.iter().filter(|stage| stage.words[0] == program).collect::<Vec<_>>()[..] {
        [stage] if stage.expect == Expect::Success => {
            Some((&stage.words[1..], stage.words.iter().find_map(|word| section(text, word))?))
        }
        _ => None,
    };
    let (Some((words, (source, _))), Some((_, (yaml, first)))) = (only("%dxc_target"), only("%offloader")) else {
        return Ok(None);
    };
    let mut pipeline = pipeline::read(yaml, first)?;
    let printed = pipeline.results.is_empty();
    if printed {
        pipeline.results = printed_results(text, &pipeline);
    }
    let flags = words.iter().filter(|word| *word != "-Fo" && !word.starts_with("%t")).cloned().collect();
    Ok((!pipeline.results.is_empty()).then(|| Test {
        source: source.into(),
        yaml: yaml.into(),
        flags,
        pipeline,
        printed,
    }))
}

fn grade(wanted: &Wanted, expected: String, ran: &Ran) -> Outcome {
    let expectation = &wanted.expectation;
    let (bytes, said_failed) = match ran {
        Ran::Unsupported(why) => return Outcome::new(Status::Unsupported, expected, why),
        Ran::Failed(difference, said) => return Outcome::failed(*difference, expected, said),
        Ran::Graded(failed) => match failed.get(&wanted.name) {
            Some(elements) => (elements.iter().flat_map(|&bits| expectation.scalar.to_bytes(bits)).collect(), true),
            None => return Outcome::new(Status::Pass, expected.clone(), expected),
        },
        Ran::Buffers(buffers) => match buffers.get(&wanted.actual) {
            Some(bytes) => (bytes.clone(), false),
            None => {
                return Outcome::failed(
                    Difference::Other,
                    expected,
                    format!("the buffer {} did not come back", wanted.actual),
                );
            }
        },
    };
    let compared = expectation.compare(&wanted.actual, &bytes);
    let observed = expectation.show(Some(&compared.elements), ", ") + &tolerance(expectation);
    let passes = compared.passes && !said_failed;
    if passes {
        Outcome::new(Status::Pass, expected, observed)
    } else {
        Outcome::failed(Difference::WrongValue, expected, observed)
    }
    .noting(compared.note)
}

fn tolerance(expectation: &Expectation) -> String {
    match expectation.rule {
        Rule::Ulp { most, .. } => format!(" (within {most} ULP)"),
        Rule::Epsilon(epsilon) => format!(" (within {epsilon})"),
        _ => String::new(),
    }
}

/// A file's results, and what is wrong with it if it can't be read or judged.
fn run_file(
    request: &Request,
    device: &Device,
    host: &dyn Host,
    file: &File,
    text: &str,
) -> Result<(Vec<CaseResult>, Option<String>)> {
    let stem = stem(file);
    let intrinsic = stem.split('.').next().unwrap_or_default().trim_end_matches("_mat");
    let case_result = |kind, input, line, outcome| {
        let case = Case {
            kind,
            variant: request.suite.variant.clone().unwrap_or_default(),
            input,
            context: String::new(),
            twin: String::new(),
            opcode: intrinsic.to_owned(),
        };
        CaseResult { case, outcome, locations: vec![Location { file: file.name.clone(), line }] }
    };
    let unread = |line, why: &str| {
        vec![case_result(Kind::Test, stem.to_string(), line, Outcome::new(Status::Unsupported, "success", why))]
    };
    let parsed = conditions::read(text, &device.features)
        .and_then(|(script, undecided)| Ok((read(text, &script.runs)?, script.standing, undecided)));
    let (test, standing, undecided) = match parsed {
        Ok((Some(test), standing, undecided)) => (test, standing, undecided),
        Ok((None, ..)) => {
            return Ok((unread(1, "it is not one shader, run on one pipeline, with results to compare"), None));
        }
        Err(LineError(line, cause)) => {
            return Ok((unread(line, &cause), Some(format!("{}:{line}: {cause}", file.name))));
        }
    };
    let mut case_results: Vec<CaseResult> = Vec::new();
    for wanted in &test.pipeline.results {
        let expected = wanted.expectation.show(None, ", ") + &tolerance(&wanted.expectation);
        case_results.push(case_result(
            Kind::Execute,
            format!("{stem}: {}", wanted.name),
            wanted.line,
            Outcome::new(Status::Unsupported, expected, ""),
        ));
    }
    if let Some(only) = &request.only {
        let keys: HashSet<_> = only.keys.iter().copied().collect();
        if !case_results
            .iter()
            .any(|case_result| selection::is_among(&keys, &case_result.case, &case_result.outcome.expected))
        {
            return Ok((Vec::new(), None));
        }
    }
    let (ran, problem) = match (conditions::barred_by_folder(&file.path, &device.features, host), undecided, &standing)
    {
        (Ok(Some(why)), ..) => (Ran::Unsupported(why), None),
        (_, Some(LineError(line, cause)), _) => {
            (Ran::Unsupported(cause.clone()), Some(format!("{}:{line}: {cause}", file.name)))
        }
        (_, _, Standing::Unsupported(why)) => (Ran::Unsupported(why.clone()), None),
        (Err(problem), ..) => {
            (Ran::Unsupported("lit.local.cfg asks for a feature that is undecided".into()), Some(problem))
        }
        _ => (device.run(&test)?, None),
    };
    for (case_result, wanted) in case_results.iter_mut().zip(&test.pipeline.results) {
        case_result.outcome = grade(wanted, std::mem::take(&mut case_result.outcome.expected), &ran);
    }
    if standing == Standing::ExpectedToFail {
        xfail::expect_failure(&mut case_results);
    }
    Ok((case_results, problem))
}

pub fn run(request: &Request, files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let (mut device, sink) = (Device::open(host, FORMAT.timeout(&request.suite))?, Mutex::new(sink));
    device.features.declare(&request.suite.features);
    let results = parallel(host.jobs(), &files, |file| {
        let text = file.text()?;
        let (case_results, problem) = run_file(request, &device, host, file, &text)?;
        sink.lock().unwrap_or_else(std::sync::PoisonError::into_inner)(case_results);
        let note = conditions::lacking_colon(&text)
            .map(|LineError(line, cause)| format!("warning: {}:{line}: {cause}", file.name));
        anyhow::Ok((problem, note))
    });
    let (mut problems, mut notes) = (Vec::new(), vec![format!("Run by {}.", device.name)]);
    for result in results {
        let (problem, note) = result?;
        problems.extend(problem);
        notes.extend(note);
    }
    ensure!(problems.len() < files.len(), "{}", problems.join("\n"));
    Ok(Summary { notes, problems, unresolved: 0 })
}

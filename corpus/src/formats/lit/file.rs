//! One test file: planning its RUN lines, running them, and collecting its results.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use opwatch_model::isa::instruction::normalise;
use opwatch_model::{Case, CaseResult, Difference, Kind, Location, Outcome, Status};

use super::assign::{Words, assign};
use super::chain::{self, Place};
use super::exec::{Ended, Shell, locate};
use super::filecheck::{Checks, Label, Options, labels};
use super::recover::{Attempt, Recovery};
use super::script::{self, Standing};
use super::shell::{self, Expect, Pipeline, Then};
use super::source::{self, Source};
use super::split::{Judged, Split, UNNAMED};
use super::{Context, Tally, explain};
use crate::base::files::File;
use crate::base::host::Exit;
use crate::base::row::LineError;
use crate::base::scrub::gist;
use crate::drivers::llvm::{Llvm, Target};
use crate::evaluate::tool::Tool;
use crate::evaluate::xfail;
use crate::tool::driver::CouldNotRun;
use crate::tool::isolate::Unusable;

/// The opcode of cases that are whole tests.
const WHOLE: &str = "(whole test)";

/// A file's text, and what its RUN lines share of it.
struct Text<'a> {
    text: &'a str,
    labels: Vec<Label<'a>>,
    check_lines: Vec<bool>,
    sources: HashMap<(char, bool), (Arc<Source>, Vec<Words>)>,
}

impl<'a> Text<'a> {
    fn new(text: &'a str) -> Self {
        let labels = labels(text);
        let mut check_lines = vec![false; text.lines().count() + 1];
        for label in labels.iter().filter(|label| {
            label.word.len() > 1
                && !label.word.contains(char::is_lowercase)
                && !["RUN", "FIXME", "TODO", "NOTE"].contains(&label.word)
        }) {
            check_lines[label.line as usize] = true;
        }
        Self { text, labels, check_lines, sources: HashMap::new() }
    }

    /// Splits the FileCheck at `place` by instruction, or says why not.
    fn split(&mut self, pipelines: &[Pipeline], place: Place) -> Result<Split, &'static str> {
        let stage = &pipelines[place.0].stages[place.1];
        if stage.expect != Expect::Success || place.1 + 1 < pipelines[place.0].stages.len() {
            return Err("FileCheck's own result is under test");
        }
        let options = Options::parse(&stage.words[1..])?;
        let chain = chain::trace(pipelines, place, &options)?;
        let (sign, decoding) = (source::comment_sign(&chain.target.triple), chain.target.decoding);
        let (source, words) = self.sources.entry((sign, decoding)).or_insert_with(|| {
            let source = source::read(self.text, sign, decoding);
            let words = source.statements.iter().map(|statement| Words::of(statement.text.as_bytes())).collect();
            (Arc::new(source), words)
        });
        if source.has_macros {
            return Err("it has macros, repeats or includes");
        }
        let checks = Checks::parse(options, &self.labels)?;
        let owners = assign(source, words, &self.check_lines, &checks.list);
        let (pipeline, index) = chain.places[0];
        Split::new(chain, checks, source.clone(), owners, pipelines[pipeline].stages[index].expect == Expect::Success)
    }

    /// Digests of its code and of its checks. The first tells a whole test from others with the
    /// same RUN line, however the file is moved or reordered; the second shows an edit of its expectations.
    fn digests(&self) -> [String; 2] {
        let lines = || self.text.lines().zip(&self.check_lines[1..]).filter(|(line, _)| !line.contains("RUN:"));
        let code = lines()
            .filter(|(line, check)| !**check && !line.trim_start().starts_with(['#', ';', '@', '/', '!']))
            .map(|(line, _)| normalise(line));
        let checks = lines().filter(|(_, check)| **check).map(|(line, _)| normalise(line));
        [code.filter(|line| !line.is_empty()).collect(), checks.collect()].map(|mut lines: Vec<String>| {
            lines.sort();
            opwatch_model::digest_hex(lines)[..8].to_owned()
        })
    }
}

/// Collects a file's results.
struct Collector<'a> {
    file: &'a File,
    text: Text<'a>,
    digests: Option<[String; 2]>,
    case_results: Vec<CaseResult>,
    tally: Tally,
}

impl Collector<'_> {
    fn push(&mut self, line: u32, case: Case, outcome: Outcome) {
        self.case_results.push(CaseResult {
            case,
            outcome,
            locations: vec![Location { file: self.file.name.clone(), line }],
        });
    }

    /// A `test` case. `ending` is `None` for a pass.
    fn whole(&mut self, line: u32, input: String, variant: String, ending: Option<(Status, String)>) {
        let [code, checks] = self.digests.get_or_insert_with(|| self.text.digests());
        let (expected, context) = (format!("success (checks {checks})"), format!("source {code}"));
        let (status, observed) = ending.unwrap_or((Status::Pass, expected.clone()));
        let difference = [
            (Status::Fail, Difference::Other),
            (Status::Crash, Difference::Crash),
            (Status::Timeout, Difference::Timeout),
        ]
        .into_iter()
        .find(|(own, _)| *own == status);
        let outcome = Outcome {
            difference: difference.map(|(_, difference)| difference),
            ..Outcome::new(status, expected, observed)
        };
        self.push(
            line,
            Case { kind: Kind::Test, variant, input, context, twin: String::new(), opcode: WHOLE.into() },
            outcome,
        );
    }

    fn instructions(&mut self, split: Split, outcomes: Vec<Outcome>) {
        self.tally.split += outcomes.len();
        for (mut subject, outcome) in split.subjects.into_iter().zip(outcomes) {
            if subject.case.opcode == UNNAMED && subject.case.kind != Kind::Reject && !subject.checks.is_empty() {
                subject.case.opcode = source::mnemonic(&outcome.observed)
                    .filter(|_| outcome.status == Status::Pass)
                    .unwrap_or(UNNAMED)
                    .to_owned();
            }
            self.push(subject.line, subject.case, outcome);
        }
    }
}

fn command(pipeline: &Pipeline) -> String {
    pipeline.stages.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | ")
}

fn variant(pipeline: &Pipeline) -> String {
    pipeline
        .stages
        .iter()
        .find(|stage| stage.program() == "llvm-mc")
        .map(|stage| Target::parse(&stage.words[1..]).to_string())
        .unwrap_or_default()
}

fn failure(ended: &Ended) -> (Status, String) {
    let status = if ended.exit == Exit::TimedOut {
        Status::Timeout
    } else if ended.crashed() {
        Status::Crash
    } else {
        Status::Fail
    };
    (status, format!("{}: {}", ended.exit, gist(&ended.stderr)).trim_end_matches([':', ' ']).to_owned())
}

/// The file's RUN lines as pipelines, with the line of each.
pub(super) fn read_script(
    context: &Context,
    file: &File,
    text: &str,
) -> Result<(Vec<u32>, Vec<Pipeline>, Standing), LineError> {
    let local =
        context.features.local(std::path::absolute(&file.path).unwrap_or_default().parent().unwrap_or(&file.path));
    let configured =
        context.request.suite.substitutions.iter().rev().map(|(name, value)| (name.clone(), value.clone()));
    let script = script::read(text, &configured.chain(local.substitutions).collect::<Vec<_>>(), &|name| {
        context.features.has(name)
    })?;
    let (mut lines, mut pipelines) = (Vec::new(), Vec::new());
    for (line, run) in script.runs {
        pipelines.extend(shell::parse(&run).map_err(|cause| LineError(line, cause))?);
        lines.resize(pipelines.len(), line);
    }
    Ok((lines, pipelines, local.unsupported.map_or(script.standing, Standing::Unsupported)))
}

pub fn run(context: &Context, file: &File) -> Result<(Vec<CaseResult>, Tally)> {
    let (bytes, host) = (file.bytes()?, context.host);
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let mut collector =
        Collector { file, text: Text::new(&text), digests: None, case_results: Vec::new(), tally: Tally::default() };
    let (lines, pipelines, mut standing) = match read_script(context, file, &text) {
        Ok(script) if !script.1.is_empty() => script,
        unusable => {
            let LineError(line, cause) = unusable.err().unwrap_or(LineError(1, "it has no RUN line".into()));
            collector.tally.problems.push(format!("{}:{line}: {cause}", file.name));
            collector.whole(line, "(unreadable)".into(), String::new(), Some((Status::Unsupported, cause)));
            return Ok((collector.case_results, collector.tally));
        }
    };

    let places = || {
        pipelines.iter().enumerate().flat_map(|(at, pipeline)| {
            pipeline.stages.iter().enumerate().map(move |(index, stage)| ((at, index), stage))
        })
    };
    let mut splits: HashMap<Place, Result<Split, &'static str>> = places()
        .filter(|(_, stage)| stage.program() == "FileCheck")
        .map(|(place, _)| (place, collector.text.split(&pipelines, place)))
        .collect();
    let covered: Vec<Place> = splits
        .iter()
        .filter_map(|(place, split)| Some(split.as_ref().ok()?.chain.places.iter().copied().chain([*place])))
        .flatten()
        .collect();
    let is_split = |place: &Place| splits.get(place).is_some_and(Result::is_ok);
    let lacking = places()
        .filter(|(place, _)| !is_split(place))
        .find_map(|(place, stage)| Some((lines[place.0], context.check_tool(stage, locate(host, stage)).err()?)));
    if let Some((line, cause)) = lacking.filter(|_| !matches!(standing, Standing::Unsupported(_))) {
        collector.tally.problems.push(format!("{}:{line}: {cause}", file.name));
        standing = Standing::Unsupported(cause);
    }

    let scratch = tempfile::tempdir()?;
    let mut shell = Shell::new(
        host,
        super::FORMAT.timeout(&context.request.suite),
        &std::path::absolute(&file.path)?,
        scratch.path(),
    );
    let mut ended: HashMap<Place, Ended> = HashMap::new();
    let mut skipping = false;
    for (at, pipeline) in pipelines.iter().enumerate() {
        let (mut pipe, mut ending, mut reason) = (Vec::new(), None, "it has no FileCheck");
        for (index, stage) in pipeline.stages.iter().enumerate() {
            match (splits.remove(&(at, index)).transpose().inspect_err(|why| reason = why).ok().flatten(), &standing) {
                (split, Standing::Unsupported(why)) => {
                    let unsupported = |split: &Split| {
                        split
                            .subjects
                            .iter()
                            .map(|subject| Outcome::new(Status::Unsupported, subject.expected.clone(), why.clone()))
                            .collect()
                    };
                    split.into_iter().for_each(|split| {
                        let outcomes = unsupported(&split);
                        collector.instructions(split, outcomes);
                    });
                    ending = Some((Status::Unsupported, why.clone()));
                }
                _ if skipping => {}
                (None, _) => {
                    let own = shell.run(stage, &mut pipe)?;
                    if own.exit == Exit::TimedOut && stage.program().starts_with("llvm-") {
                        let emptied = shell.without_lines(&bytes, |_| true)?.run(stage, &mut Vec::new())?;
                        ensure!(emptied.exit != Exit::TimedOut, CouldNotRun::Hangs);
                    }
                    if !own.as_expected && !covered.contains(&(at, index)) {
                        ending.get_or_insert_with(|| failure(&own));
                    }
                    ended.insert((at, index), own);
                }
                (Some(split), _) => {
                    let input_file = split.checks.options.input_file.as_deref().or(stage.input());
                    let input = input_file
                        .map_or_else(|| std::mem::take(&mut pipe), |file| shell.read(file).unwrap_or_default());
                    let attempt = Attempt {
                        ended: split.chain.places.iter().filter_map(|place| ended.get(place).cloned()).collect(),
                        input,
                    };
                    let stages = split.chain.places.iter().map(|&(at, index)| &pipelines[at].stages[index]).collect();
                    let Judged { mut outcomes, residue } =
                        Recovery { split: &split, shell: &shell, stages, input_file, text: &bytes }.judge(attempt)?;
                    let (driver, variant) = (Llvm::new(None), split.chain.target.to_string());
                    let tool = Tool {
                        driver: &driver,
                        host,
                        variant: &variant,
                        timeout: shell.timeout,
                        unusable: Unusable::IsError,
                    };
                    explain::classify(tool, &split, &mut outcomes);
                    if context.round_trips {
                        explain::doubt(tool, &split, &mut outcomes);
                    }
                    // History needs this case while it passes too, or its failure would not be a break.
                    if residue.is_some() || context.request.for_history {
                        let input = format!("what no instruction accounts for in {}", stage.words.join(" "));
                        collector.whole(
                            lines[at],
                            input,
                            split.chain.variant.clone(),
                            residue.map(|said| (Status::Fail, said)),
                        );
                    }
                    collector.instructions(split, outcomes);
                }
            }
        }
        skipping = pipeline.then == Then::Or && (skipping || ending.is_none());
        if pipeline.then == Then::And && (0..pipeline.stages.len()).any(|index| !covered.contains(&(at, index))) {
            *collector.tally.whole.entry(reason).or_default() += 1;
            collector.whole(lines[at], command(pipeline), variant(pipeline), ending);
        }
    }
    if standing == Standing::ExpectedToFail {
        xfail::expect_failure(&mut collector.case_results);
    }
    Ok((collector.case_results, collector.tally))
}

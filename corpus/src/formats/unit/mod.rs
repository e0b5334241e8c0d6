//! Format `unit`: a project's own unit tests, down to the single case.

mod framework;
mod naming;
mod runner;

use anyhow::{Result, ensure};
use opwatch_model::{Case, CaseResult, Kind, Location, Outcome};

use self::framework::Framework;
use self::runner::{Program, Runner, Tests};
use super::descriptor::{FormatDescriptor, Method};
use super::each_file::{SUCCESS, unanswered};
use super::report;
use crate::base::host::{Call, Exit, Finished, Host};
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::Row;
use crate::base::scrub::gist;
use crate::evaluate::selection::Selector;
use crate::tool::driver::{Answer, Batch, BatchFailure, Direction, Driver, ended};
use crate::tool::isolate::{Unusable, ask_all};

pub const FORMAT: FormatDescriptor =
    FormatDescriptor { name: "unit", reads: |_| true, options: &[], method: Method::Command(run) };

/// The limit for one run of a test program, unless the suite sets one.
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

impl Program {
    fn run(&self, batch: Batch, arguments: Vec<String>) -> Result<Finished> {
        batch.host.run(Call {
            argv: [self.start.argv.clone(), arguments].concat(),
            timeout: batch.timeout,
            ..self.start.clone()
        })
    }

    fn list(&self, batch: Batch) -> Result<Finished> {
        self.run(batch, self.framework.listing().iter().map(|&flag| flag.into()).chain(self.paths.clone()).collect())
    }

    /// Catch2 2 exits with the number of tests that it lists.
    fn has_listed(&self, finished: &Finished) -> bool {
        finished.exit == Exit::Code(0)
            || self.framework == Framework::Catch2(false)
                && matches!(finished.exit, Exit::Code(_))
                && !finished.stdout.is_empty()
    }
}

/// A row's text is a test's name.
impl Driver for Program {
    fn batch_rows(&self) -> usize {
        500
    }

    fn ask(&self, batch: Batch) -> Result<Vec<Answer>, BatchFailure> {
        let names: Vec<&str> = batch.rows.iter().map(|row| &*row.asm).collect();
        if names.is_empty() {
            let listed = self.list(batch)?;
            return if self.has_listed(&listed) { Ok(Vec::new()) } else { Err(BatchFailure::of(&listed, None)) };
        }
        let finished = self.run(batch, self.framework.choosing(&names))?;
        let results = self.framework.results(&finished.out());
        let answers: Vec<Option<Answer>> = names.iter().map(|&name| results.get(name).cloned()).collect();
        let unanswered = answers.iter().position(Option::is_none);
        // A program may fail after its tests have passed, as when a sanitizer finds a leak.
        let has_failure = results.values().any(|answer| matches!(answer, Answer::Nonsense(_) | Answer::Crashed(_)));
        if unanswered.is_some()
            || finished.exit != Exit::Code(0)
                && !has_failure
                && !(ended(&finished) && results.values().all(|own| matches!(own, Answer::Unsupported(_))))
        {
            return Err(BatchFailure::of(
                &Finished { stdout: b"it reported no result".into(), ..finished },
                unanswered,
            ));
        }
        Ok(answers.into_iter().flatten().collect())
    }
}

fn run_program(request: &Request, batch: Batch, program: &Program, notes: &mut Vec<String>) -> Result<Vec<CaseResult>> {
    let listed = program.list(batch)?;
    ensure!(
        program.has_listed(&listed),
        "the tests could not be listed: {}: {}",
        listed.exit,
        gist(listed.out().split_once("\nE ").map_or(&listed.err(), |(_, error)| error))
    );
    let case_of = |name: String| {
        let opcode = naming::opcode(program.framework.own_name(&name));
        Case { context: program.name.clone(), ..Case::new(Kind::Test, name, opcode) }
    };
    let selector = request.only.as_ref().map(Selector::new);
    let mut cases: Vec<Case> = program.framework.names(&listed.out()).into_iter().map(case_of).collect();
    notes.extend(cases.is_empty().then(|| format!("The program {} lists no tests.", program.name)));
    cases.retain(|case| selector.as_ref().is_none_or(|selector| selector.wants(case, SUCCESS)));
    let is_disabled = |case: &Case| program.framework == Framework::GoogleTest && case.input.contains("DISABLED_");
    let (disabled, cases): (Vec<Case>, Vec<Case>) = cases.into_iter().partition(is_disabled);
    let disabled = disabled.into_iter().map(|case| {
        (Case { input: case.input.replace("DISABLED_", ""), ..case }, Answer::Unsupported("disabled".into()))
    });
    let rows: Vec<Row> = cases.iter().map(|case| Row { asm: case.input.clone(), ..Row::default() }).collect();
    let answers = ask_all(program, Batch { rows: &Vec::from_iter(&rows), ..batch }, 0, Unusable::IsError)?;
    let result = |(case, answer): (Case, Answer)| {
        let outcome =
            if matches!(answer, Answer::Text(_)) { Outcome::passed(SUCCESS) } else { unanswered(SUCCESS, &answer) };
        let file =
            if program.name.is_empty() { case.input.split("::").next().unwrap_or_default() } else { &program.name };
        CaseResult { locations: vec![Location { file: file.into(), line: 1 }], case, outcome }
    };
    Ok(cases.into_iter().zip(answers).chain(disabled).map(result).collect())
}

fn run(request: &Request, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let (suite, _turn) = (&request.suite, report::take_turn(request, host)?);
    let runner = Runner { host, command: suite.command.as_deref().unwrap_or_default(), timeout: suite.suite_timeout() };
    let Tests { programs, whole } = runner.tests()?;
    let (mut case_results, mut summary) = whole.map(|results| results.finish(request)).transpose()?.unwrap_or_default();
    for CaseResult { case, .. } in &mut case_results {
        let own = case.input.rsplit(" :: ").next().unwrap_or_default();
        // ctest names a case that it has found in a GoogleTest program as that does.
        let is_suite = |(suite, _): &(&str, &str)| {
            suite.starts_with(char::is_uppercase) && suite.contains(char::is_lowercase) && !suite.contains(' ')
        };
        case.opcode = naming::opcode(own.split_once('.').filter(is_suite).map_or(own, |(_, name)| name));
    }
    let batch = Batch {
        host,
        direction: Direction::Execute,
        variant: "",
        rows: &[],
        timeout: suite.timeout.unwrap_or(TIMEOUT),
    };
    for program in &programs {
        case_results.extend(run_program(request, batch, program, &mut summary.notes)?);
    }
    ensure!(!case_results.is_empty(), "no test ran");
    sink(case_results);
    Ok(summary)
}

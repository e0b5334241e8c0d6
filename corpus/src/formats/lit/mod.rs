//! Format `lit`: LLVM's tests, unchanged, with one result for each instruction.

mod align;
pub mod assign;
mod chain;
pub mod conditions;
mod exec;
mod explain;
mod file;
pub mod filecheck;
mod output;
mod pattern;
mod recover;
pub mod rows;
pub mod script;
pub mod shell;
pub mod source;
mod split;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use opwatch_model::base::text::{count, thousands};
use opwatch_model::{CaseResult, Kind, Status};

use self::conditions::Features;
use super::descriptor::{FormatDescriptor, Instructions, Method, Scripts};
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::parallel::until_error;
use crate::base::request::{Request, Sink, Summary};
use crate::drivers::llvm;
use crate::evaluate::selection;

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "lit",
    reads: |file| {
        ["s", "txt", "ll", "test", "c", "mir", "yaml"].contains(&file.extension)
            && !file.path.iter().any(|part| part == "Inputs")
            && !["readme", "license", "cmakelists"].contains(&file.stem)
    },
    options: &["substitutions", "features"],
    method: Method::Scripts(Scripts {
        run,
        instructions: Some(Instructions {
            driver: &llvm::DRIVER,
            // The variant of a pipeline goes on to name its later stages.
            variant: |variant| variant.split(" | ").next().unwrap_or(variant),
            rows: rows::read,
            failure: |case, outcome| {
                let of_bytes = case.kind == Kind::Roundtrip && hex::decode(&case.input).is_ok();
                explain::question(case, outcome, case.kind == Kind::Decode || of_bytes)
            },
        }),
    }),
};

struct Context<'a> {
    request: &'a Request,
    host: &'a dyn Host,
    features: Features<'a>,
    round_trips: bool,
}

impl Context<'_> {
    /// Refuses the machine's own llvm-mc where the project's build should have made one.
    fn check_tool(&self, stage: &shell::Stage, located: Result<Option<PathBuf>, String>) -> Result<(), String> {
        match located? {
            Some(path) if stage.program().starts_with("llvm-") => self.request.check_own(&path),
            _ => Ok(()),
        }
    }
}

/// How much of some files was split.
#[derive(Default)]
struct Tally {
    split: usize,
    /// Commands that stayed whole, by the reason.
    whole: BTreeMap<&'static str, usize>,
    problems: Vec<String>,
}

impl Tally {
    fn summary(mut self) -> Summary {
        let whole: usize = self.whole.values().sum();
        let mut notes = vec![format!(
            "Split into {}; {} stayed whole.",
            count(self.split, "instruction case"),
            count(whole, "command")
        )];
        let mut reasons: Vec<_> = self.whole.into_iter().collect();
        reasons.sort_by_key(|(_, commands)| std::cmp::Reverse(*commands));
        notes.extend(
            reasons.into_iter().map(|(reason, commands)| format!("{:>7}  {reason}", thousands(commands as u64))),
        );
        self.problems.sort();
        Summary { notes, problems: self.problems, unresolved: 0 }
    }
}

pub fn run(request: &Request, mut files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let round_trips = request.only.is_none() && request.suite.round_trips.unwrap_or(request.for_history);
    let context = Context { request, host, features: Features::new(host, &request.suite.features), round_trips };
    // The largest go first, so that none is left running alone at the end.
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.path.metadata().map_or(0, |stat| stat.len())));
    let mut wanted: HashSet<_> = request.only.iter().flat_map(|only| only.keys.iter().copied()).collect();
    let (likely, others): (Vec<File>, Vec<File>) = files
        .into_iter()
        .partition(|file| request.only.as_ref().is_none_or(|only| only.files.iter().any(|name| **name == *file.name)));

    let (mut tally, mut ran) = (Tally::default(), false);
    // Chosen cases are looked for in other files only when they have moved.
    for files in [likely, others] {
        let shared = Mutex::new((&mut *sink, &mut tally, &mut wanted, &mut ran));
        until_error(host.jobs(), &files, |file| {
            let (case_results, own): (Vec<CaseResult>, Tally) = file::run(&context, file)?;
            let (sink, tally, wanted, ran) = &mut *shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            tally.split += own.split;
            own.whole.into_iter().for_each(|(reason, commands)| *tally.whole.entry(reason).or_default() += commands);
            tally.problems.extend(own.problems);
            **ran |= case_results.iter().any(|case_result| case_result.outcome.status != Status::Unsupported);
            case_results.iter().for_each(|case_result| selection::strike(wanted, case_result));
            sink(case_results);
            anyhow::Ok(())
        })?;
        if wanted.is_empty() {
            break;
        }
    }
    ensure!(ran || tally.problems.is_empty(), "{}", tally.summary().problems[0]);
    Ok(tally.summary())
}

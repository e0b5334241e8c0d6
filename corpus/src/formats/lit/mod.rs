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

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use opwatch_model::Kind;
use opwatch_model::base::text::{count, thousands};

use self::conditions::Features;
use super::descriptor::{FormatDescriptor, Instructions, Method, Scripts};
use super::each_file::{each_file, summary};
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::request::{Request, Sink, Summary};
use crate::drivers::llvm;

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
        placeholder: None,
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
    fn notes(&self) -> Vec<String> {
        let whole: usize = self.whole.values().sum();
        let mut notes = vec![format!(
            "Split into {}; {} stayed whole.",
            count(self.split, "instruction case"),
            count(whole, "command")
        )];
        let mut reasons: Vec<_> = self.whole.clone().into_iter().collect();
        reasons.sort_by_key(|(_, commands)| std::cmp::Reverse(*commands));
        notes.extend(
            reasons.into_iter().map(|(reason, commands)| format!("{:>7}  {reason}", thousands(commands as u64))),
        );
        notes
    }
}

pub fn run(request: &Request, files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let round_trips = request.only.is_none() && request.suite.round_trips.unwrap_or(request.for_history);
    let context = Context { request, host, features: Features::new(host, &request.suite.features), round_trips };
    let ((tallies, ran), mut tally) =
        (each_file(request, files, host, sink, &|file| file::run(&context, file))?, Tally::default());
    for own in tallies {
        tally.split += own.split;
        own.whole.into_iter().for_each(|(reason, commands)| *tally.whole.entry(reason).or_default() += commands);
        tally.problems.extend(own.problems);
    }
    let notes = tally.notes();
    summary(tally.problems, ran, notes)
}

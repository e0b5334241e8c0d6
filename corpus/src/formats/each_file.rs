//! Running a corpus a file at a time.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use opwatch_model::{Case, CaseResult, Difference, Kind, Location, Outcome, Status};

use crate::base::files::File;
use crate::base::host::Host;
use crate::base::parallel::until_error;
use crate::base::request::{Request, Sink, Summary};
use crate::base::row::Row;
use crate::evaluate::{selection, tool};
use crate::tool::driver::Answer;

/// What a test expects when it only passes or fails.
pub const SUCCESS: &str = "success";

/// Gives a file's results, and whatever else the format learns from it.
type RunFile<'a, T> = dyn Fn(&File) -> Result<(Vec<CaseResult>, T)> + Sync + 'a;

/// Sends each file's results to the sink. Returns what else the files gave, and whether any case could be run.
pub fn each_file<T: Send>(
    request: &Request,
    mut files: Vec<File>,
    host: &dyn Host,
    sink: Sink,
    run: &RunFile<T>,
) -> Result<(Vec<T>, bool)> {
    // The largest go first, so that none is left running alone at the end.
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.path.metadata().map_or(0, |stat| stat.len())));
    let mut wanted: HashSet<_> = request.only.iter().flat_map(|only| only.keys.iter().copied()).collect();
    let (likely, others): (Vec<File>, Vec<File>) = files
        .into_iter()
        .partition(|file| request.only.as_ref().is_none_or(|only| only.files.iter().any(|name| **name == *file.name)));

    let (mut all, mut ran) = (Vec::new(), false);
    // Chosen cases are looked for in other files only when they have moved.
    for files in [likely, others] {
        let shared = Mutex::new((&mut *sink, &mut wanted, &mut ran));
        all.extend(until_error(host.jobs(), &files, |file| {
            let (case_results, own) = run(file)?;
            let (sink, wanted, ran) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            **ran |= case_results.iter().any(|case_result| case_result.outcome.status != Status::Unsupported);
            case_results.iter().for_each(|case_result| selection::strike(wanted, case_result));
            sink(case_results);
            anyhow::Ok(own)
        })?);
        if wanted.is_empty() {
            break;
        }
    }
    Ok((all, ran))
}

/// The summary of a run in which these files could not be run. It is an error if nothing else could.
pub fn summary(mut problems: Vec<String>, ran: bool, notes: Vec<String>) -> Result<Summary> {
    problems.sort();
    ensure!(ran || problems.is_empty(), "{}", problems[0]);
    Ok(Summary { notes, problems, unresolved: 0 })
}

/// A file's name without its folders and its extension.
pub fn stem(file: &File) -> String {
    file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The case of a test as a whole. It keeps its history when its file moves to another folder.
pub fn whole_test(file: &File, variant: &str, outcome: Outcome) -> CaseResult {
    let input = file.path.file_name().unwrap_or_default().to_string_lossy().into();
    let case = Case { variant: variant.into(), ..Case::new(Kind::Test, input, stem(file)) };
    CaseResult { case, outcome, locations: vec![Location { file: file.name.clone(), line: 1 }] }
}

/// The outcome of a case to which the tool gave no proper answer.
pub fn unanswered(expected: &str, answer: &Answer) -> Outcome {
    let observed = tool::show(&Row::default(), answer);
    let difference = match answer {
        Answer::Unsupported(_) => return Outcome::new(Status::Unsupported, expected, observed),
        Answer::Rejected(_) => Difference::Rejected,
        Answer::Crashed(_) => Difference::Crash,
        Answer::TimedOut => Difference::Timeout,
        _ => Difference::Other,
    };
    Outcome::failed(difference, expected, observed)
}

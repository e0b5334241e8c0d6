//! Format `gas`: the `.d` tests of GNU as, unchanged, with one result for each instruction.

pub mod expected;
mod options;
mod pattern;
mod plan;
mod target;
mod test;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use opwatch_model::{CaseResult, Outcome, Status};

use self::options::Options;
use self::plan::{Plan, Planned};
use self::target::Target;
use self::test::Test;
use super::descriptor::{FormatDescriptor, Method, Scripts};
use super::each_file::{SUCCESS, each_file, summary, whole_test};
use crate::base::files::File;
use crate::base::host::Host;
use crate::base::request::{Request, Sink, Summary};
use crate::tool::driver::CouldNotRun;

pub const FORMAT: FormatDescriptor = FormatDescriptor {
    name: "gas",
    reads: |file| file.extension == "d",
    options: &[],
    method: Method::Scripts(Scripts { run, placeholder: None, instructions: None }),
};

fn folder_of(file: &File) -> Result<PathBuf> {
    Ok(std::path::absolute(&file.path)?.parent().unwrap_or(Path::new("/")).canonicalize()?)
}

fn skipped(file: &File, why: String) -> Vec<CaseResult> {
    vec![whole_test(file, "", Outcome::new(Status::Unsupported, SUCCESS, why))]
}

fn run_file(request: &Request, host: &dyn Host, target: &Target, plan: &Plan, file: &File) -> Result<Vec<CaseResult>> {
    let plain = vec![Planned::default()];
    let Some(runs) = plan.as_ref().map_or(Some(&plain), |plan| plan.get(&file.path.canonicalize().ok()?)) else {
        return Ok(skipped(file, format!("no `.exp` script beside it runs it for {}", target.triplet)));
    };
    let (text, folder, timeout) = (file.text()?, &folder_of(file)?, FORMAT.timeout(&request.suite));
    let (mut case_results, mut excluded) = (Vec::new(), None);
    for planned in runs {
        let options = &Options::read(&text, &planned.options)?;
        excluded = options.excludes(target)?;
        for flags in options.flags().iter().filter(|_| excluded.is_none()) {
            let flags = &format!("{} {flags}", planned.flags);
            case_results.extend(Test { host, target, file, folder, options, flags, timeout }.run()?);
        }
    }
    Ok(match excluded.filter(|_| case_results.is_empty()) {
        Some(option) => skipped(file, format!("its `{option}` rules out {}", target.triplet)),
        None => case_results,
    })
}

fn run(request: &Request, files: Vec<File>, host: &dyn Host, sink: Sink) -> Result<Summary> {
    let (target, mut plans) = (Target::new(request, host)?, BTreeMap::new());
    for folder in files.iter().map(folder_of).collect::<Result<BTreeSet<_>>>()? {
        let plan = match plan::of_folder(&folder, &target, host, FORMAT.timeout(&request.suite)) {
            Err(error) if error.is::<CouldNotRun>() => return Err(error),
            plan => plan.map_err(|error| format!("{error:#}")),
        };
        plans.insert(folder, plan);
    }
    let (problems, ran) = each_file(request, files, host, sink, &|file| {
        let plan = plans[&folder_of(file)?].as_ref();
        let problem = match plan.map(|plan| run_file(request, host, &target, plan, file)) {
            Ok(Ok(case_results)) => return Ok((case_results, None)),
            Ok(Err(error)) if error.is::<CouldNotRun>() => return Err(error),
            Ok(Err(error)) => format!("{}: {error:#}", file.name),
            Err(problem) => problem.clone(),
        };
        Ok((skipped(file, problem.clone()), Some(problem)))
    })?;
    summary(problems.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect(), ran, Vec::new())
}

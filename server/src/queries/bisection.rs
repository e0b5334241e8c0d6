//! What `opwatch bisect` reads of one range: its progress, and what was found.

use std::collections::BTreeMap;

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::SetupId;
use opwatch_model::base::text::{count, indented, short};
use opwatch_model::findings::diagnosis::DiagnosisState;
use opwatch_model::findings::regression::State;
use opwatch_model::isa::instruction::family;
use opwatch_model::plan::TaskKind;
use opwatch_model::protocol::Ending;
use opwatch_model::{CaseId, CaseSet, CellDiff, Change, Commit, Difference};
use serde::Serialize;

use super::commit::CommitRow;
use super::regression_detail::{RegressionDetail, plain};
use super::{Reader, case, commit, opcodes, regression_detail};
use crate::error::{Result, bail, ensure};
use crate::store;
use crate::store::cases::CaseRow;
use crate::store::diagnoses::About;
use crate::store::projects::Range;
use crate::store::setups::Setup;
use crate::store::{runs, states};

#[derive(Serialize)]
pub struct FlakyCase {
    pub suite: String,
    pub opcode: String,
    pub input: String,
    /// The commit that made it flaky, where that is known.
    pub since: Option<String>,
}

pub struct Findings {
    pub regressions: Vec<RegressionDetail>,
    /// Commits known to have made a change that the project's `follow` names.
    pub followed: Vec<CommitRow>,
    pub flaky: Vec<FlakyCase>,
    pub notes: Vec<String>,
    /// Some suite has no result at an end.
    pub incomplete: bool,
}

/// How many cases a note spells out.
pub const NOTED: usize = 5;

/// Why a suite has no result at a commit, with the end of its log.
async fn why_not(reader: &mut Reader<'_>, setup: SetupId, commit: Commit) -> Result<String> {
    let failed = runs::list(
        &mut reader.db,
        reader.project.id,
        runs::Filter { commit: Some(commit), only_failed: true, id: None },
        100,
    )
    .await?;
    let Some(run) = failed.iter().find(|run| run.setup_id == setup) else { return Ok("it was not tried".into()) };
    let log =
        if run.ending == Ending::BuildFailed { runs::logs(&mut reader.db, run.id).await?.0 } else { String::new() };
    let lines: Vec<&str> = log.lines().collect();
    let tail = indented(&lines[lines.len().saturating_sub(12)..].join("\n"));
    Ok(format!("suite {} did not run at {}: {}\n{tail}", run.suite, short(&run.commit), run.reason)
        .trim_end()
        .to_owned())
}

fn is_chosen(range: &Range, opcode: &str) -> bool {
    range.opcodes.is_empty()
        || range
            .opcodes
            .iter()
            .any(|chosen| chosen.eq_ignore_ascii_case(opcode) || chosen.eq_ignore_ascii_case(family(opcode)))
}

async fn followed(reader: &mut Reader<'_>, within: &[Commit]) -> Result<Vec<CommitRow>> {
    let changes: Vec<Change> = reader.project.config.follow.iter().flatten().map(|follow| follow.change()).collect();
    // What comes of following a new case is a regression.
    let changes: Vec<Change> = changes.into_iter().filter(|&change| change != Change::Added).collect();
    let (graph, results) = (reader.project.graph(&mut reader.db).await?, reader.results(Some(within)).await?);
    let exact = results.iter().rev().filter(|result| result.neighbour == graph.parents(result.commit).first().copied());
    let mut commits: Vec<Commit> = exact.map(|result| result.commit).collect();
    commits.dedup();
    let mut rows = commit::rows(reader, &commits).await?;
    rows.iter_mut().for_each(|row| row.changes.retain(|made| changes.contains(&made.change)));
    rows.retain(|row| !row.changes.is_empty());
    Ok(rows)
}

/// What the tool gave for the first few cases that fail at both ends.
async fn failing_at_both(reader: &mut Reader<'_>, setup: &Setup, diffs: &[CellDiff]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for row in case::rows(&mut reader.db, setup, &diffs[..diffs.len().min(NOTED)]).await? {
        let before = row.before.iter().map(|before| format!("\ngood end  {}", before.observed));
        notes.push(format!("This fails at both ends:\n{}", indented(&(plain(&row) + &before.collect::<String>()))));
    }
    let more = diffs.len().saturating_sub(NOTED);
    notes.extend((more > 0).then(|| format!("So do {} more of suite {}.", count(more, "case"), setup.suite)));
    Ok(notes)
}

/// What the good end refused of the cases that are held to it, which a search that found nothing would otherwise hide.
async fn refusals(reader: &mut Reader<'_>, setup: &Setup, good: Commit, held: CaseSet) -> Result<Vec<String>> {
    let mut refused = Vec::new();
    for run in runs::of_track(&mut reader.db, setup.suite_id.into(), Some(&[good])).await? {
        let Some(state) = run.state.filter(|_| run.setup == setup.id && run.task.is_whole()) else { continue };
        let cells = reader.app.states.load(&mut reader.db, state).await?;
        let own = held.iter().map(|case| case::standing(case, states::get(&cells, case)));
        refused = own.filter(|diff| diff.after.failing() && diff.after.expects_nothing()).take(NOTED).collect();
    }
    let said = |row: CaseRow| Some(format!("The tool refuses `{}`: {}", row.case.input, row.outcome?.observed));
    Ok(case::rows(&mut reader.db, setup, &refused).await?.into_iter().filter_map(said).collect())
}

pub async fn gather(reader: &mut Reader<'_>, range: &Range) -> Result<Findings> {
    let (project, graph) = (reader.project.id, reader.project.graph(&mut reader.db).await?);
    let (within, base) =
        (graph.range(range.good, range.bad), graph.merge_base(range.good, range.bad).unwrap_or(range.good));
    let in_range = |commit: &Commit| within.binary_search(commit).is_ok();
    let mut stored = store::regressions::list(&mut reader.db, project, None).await?;
    let (current, parts) = (reader.current_setups(), store::regressions::parts(&mut reader.db, project, None).await?);
    stored.retain(|regression| {
        let (found, is_current) =
            (&regression.found, |part: &store::regressions::Part| current.iter().any(|setup| setup.id == part.setup));
        let chosen = found.opcodes.iter().any(|opcode| is_chosen(range, opcode));
        found.stands()
            && found.state != State::Accepted
            && chosen
            && found.candidates.iter().any(in_range)
            && parts.iter().any(|part| part.regression == regression.id && is_current(part))
    });
    stored.sort_by_key(|regression| regression.found.candidates.last().copied());
    let mut findings = Findings {
        regressions: Vec::new(),
        followed: followed(reader, &within).await?,
        flaky: Vec::new(),
        notes: Vec::new(),
        incomplete: false,
    };
    for regression in &stored {
        findings.regressions.push(regression_detail::view(reader, regression.id).await?);
    }

    let (mut compared, mut differs, mut names) = (false, false, Vec::new());
    for setup in current {
        let results = store::results::of_suite(&mut reader.db, setup.suite_id).await?;
        for end in [range.good, range.bad].into_iter().filter(|end| !results.contains_key(end)) {
            findings.notes.push(why_not(reader, setup.id, end).await?);
            findings.incomplete = true;
        }
        let tested = results.keys().filter(|commit| in_range(commit) || **commit == base).count();
        compared |= tested > 1 || tested == 1 && within.is_empty();
        let catalog = reader.app.catalogs.get(&mut reader.db, setup.suite_id).await?;
        names.extend(catalog.opcodes.keys().cloned());

        let rows = store::flaky::all(&mut reader.db, setup.suite_id).await?.into_iter();
        let rows = rows.filter(|row| row.counted_cell.aside && (in_range(&row.commit) || row.commit == base));
        let flaky: BTreeMap<CaseId, Option<Commit>> = rows.map(|row| (row.case, row.made_by)).collect();
        for case in
            store::cases::get(&mut reader.db, setup.suite_id, &flaky.keys().copied().collect::<Vec<_>>()).await?
        {
            let since = reader.commits(flaky[&case.id]).await?.into_values().next().map(|commit| commit.sha);
            findings.flaky.push(FlakyCase {
                suite: setup.suite.clone(),
                opcode: case.opcode,
                input: case.input,
                since,
            });
        }
        let [Some(good), Some(fork), Some(bad)] = [range.good, base, range.bad].map(|commit| results.get(&commit))
        else {
            continue;
        };
        let states = &reader.app.states;
        let (good, fork, bad) = (
            states.load(&mut reader.db, good.state).await?,
            states.load(&mut reader.db, fork.state).await?,
            states.load(&mut reader.db, bad.state).await?,
        );
        let chosen = |case: CaseId| !flaky.contains_key(&case) && is_chosen(range, catalog.opcode(case));
        let mut diffs = CellDiff::between(&good, &bad);
        diffs.retain(|diff| chosen(diff.case));
        let broke: Vec<CellDiff> = diffs.extract_if(.., |diff| diff.change() == Some(Change::Broke)).collect();
        differs |= !broke.is_empty() || diffs.iter().any(|diff| diff.change().is_some());
        if findings.regressions.is_empty() {
            let ends = (0..bad.len() as CaseId).map(|case| CellDiff {
                case,
                before: states::get(&good, case),
                after: bad[case as usize],
            });
            let both: Vec<CellDiff> =
                ends.filter(|ends| ends.before.failing() && ends.after.failing() && chosen(ends.case)).collect();
            findings.notes.extend(failing_at_both(reader, &setup, &both).await?);
            let held = good.iter().zip(0..).filter(|(cell, case)| cell.passing() && chosen(*case));
            findings.notes.extend(refusals(reader, &setup, range.good, held.map(|(_, case)| case).collect()).await?);
        }
        // Such a case has nothing to be held to, so it is not known whether it broke.
        findings.incomplete |=
            good.iter().zip(0..).any(|(cell, case)| cell.failing() && cell.expects_nothing() && chosen(case));
        let counted = setup.spec.suite.rules(&reader.project.config).counted;
        let uncounted = broke
            .iter()
            .filter(|diff| !counted.contains(&diff.after.difference().unwrap_or(Difference::Other)))
            .count();
        if uncounted > 0 {
            findings.notes.push(format!("{} of suite {} changed in ways that don't count as regressions, such as spelling, and were not followed; see --spelling.", count(uncounted, "case"), setup.suite));
        }
        let never_passed = broke.iter().filter(|diff| !states::get(&fork, diff.case).passing()).count();
        if never_passed > 0 {
            let base = reader.commit(base).await?;
            findings.notes.push(format!(
                "{} of suite {} already failed at the merge base, {}: only the good side has their fix.",
                count(never_passed, "case"),
                setup.suite,
                short(&base.sha)
            ));
        }
    }
    ensure!(compared, "there is nothing to compare: {}", findings.notes.join("\n"));
    if let Some(unknown) = range.opcodes.iter().find(|chosen| {
        !names.iter().any(|name| is_chosen(&Range { opcodes: vec![(*chosen).clone()], ..range.clone() }, name))
    }) {
        bail!(
            "no case has the opcode {unknown:?}; the nearest are: {}",
            opcodes::near(unknown, names.iter().map(|name| &**name)).join(", ")
        );
    }
    if findings.regressions.is_empty() && findings.followed.is_empty() {
        let (good, bad) = (reader.commit(range.good).await?, reader.commit(range.bad).await?);
        let (good, bad) = (short(&good.sha), short(&bad.sha));
        findings.notes.push(match (findings.incomplete, differs) {
            (true, _) => format!("It is not known whether anything broke between {good} and {bad}."),
            (false, true) => format!("Some cases differ between {good} and {bad}, but none makes a regression."),
            (false, false) => format!("No change to bisect: no case that passes at {good} is broken at {bad}."),
        });
    }
    Ok(findings)
}

/// How far the work on the range has come.
pub enum Progress {
    Done,
    /// The job that is running, in words, if one is.
    Working(Option<String>),
}

/// A job that this machine has failed at this often ends the bisection.
const MAX_ATTEMPTS: i32 = 5;

pub async fn progress(reader: &mut Reader<'_>) -> Result<Progress> {
    let project = reader.project.id;
    let status = store::projects::status(&mut reader.db, project).await?;
    let jobs = store::jobs::list(&mut reader.db, project).await?;
    if jobs.is_empty() && status.planned == status.version && !super::diagnosis::is_busy(reader).await? {
        return Ok(Progress::Done);
    }
    reader.app.check_tasks()?;
    if let Some(job) = jobs.iter().find(|job| job.attempts >= MAX_ATTEMPTS) {
        bail!("can't test {} on this machine: {}", short(&job.commit), job.last_error.as_deref().unwrap_or_default());
    }
    let Some(job) = jobs.iter().find(|job| job.running()) else { return Ok(Progress::Working(None)) };
    let regressions = store::regressions::list(&mut reader.db, project, None).await?;
    if job.task == TaskKind::Trial {
        for regression in &regressions {
            let stored = store::diagnoses::get(&mut reader.db, project, About::Regression(regression.id)).await?;
            let own = stored.filter(|own| own.wanted.iter().any(|own| own.commit == job.seq as Commit));
            let Some(progress) = own.and_then(|own| own.diagnosis.progress) else { continue };
            let (commit, most) = (short(&job.commit), reader.project.config.explain_builds);
            return Ok(Progress::Working(Some(match progress.state {
                DiagnosisState::Searching => {
                    format!("building a part of {commit}: trial {} of at most {most}", progress.builds + 1)
                }
                _ => format!("proving a repair on {commit} ({})", job.suite),
            })));
        }
    }
    let standing = regressions.iter().map(|regression| &regression.found).filter(|found| found.stands());
    let (blamed, open): (Vec<_>, Vec<_>) = standing.partition(|found| found.culprit().is_some());
    let left: usize = open.iter().map(|found| found.candidates.len()).sum();
    let left = if left == 0 { String::new() } else { format!(", {} left", count(left, "candidate")) };
    let (action, culprits) =
        (if job.task == TaskKind::Repeat { "rerunning" } else { "testing" }, count(blamed.len(), "culprit"));
    Ok(Progress::Working(Some(format!("{action} {} ({}): {culprits} so far{left}", short(&job.commit), job.suite))))
}

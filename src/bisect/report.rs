//! What `opwatch bisect` found, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;

use anyhow::{Result, bail, ensure};
use opwatch_corpus::SuiteExt;
use opwatch_model::base::text::{count, short, some_of};
use opwatch_model::isa::instruction::family;
use opwatch_model::{CaseId, Change, Commit, Difference, Shift};
use opwatch_server::store::projects::Range;
use opwatch_server::store::setups::Setup;
use opwatch_server::store::{self, runs, states};
use opwatch_server::views::commit::{self, CommitRow};
use opwatch_server::views::verdict::{self, Verdict, plain};
use opwatch_server::views::{Reader, case, opcodes};
use serde::Serialize;

use crate::print::indented;

#[derive(Serialize)]
struct FlakyCase {
    suite: String,
    opcode: String,
    input: String,
    /// The commit that made it flaky, where that is known.
    since: Option<String>,
}

pub struct Findings {
    regressions: Vec<Verdict>,
    /// Commits known to have made a change that the project's `follow` names.
    followed: Vec<CommitRow>,
    flaky: Vec<FlakyCase>,
    notes: Vec<String>,
    /// Some suite has no result at an end.
    incomplete: bool,
}

/// How many cases a note spells out.
const NOTED: usize = 5;

/// Why a suite has no result at a commit, with the end of its log.
pub async fn why_not(reader: &mut Reader<'_>, setup: i32, commit: Commit) -> Result<String> {
    let failed = runs::list(
        &mut reader.db,
        reader.project.id,
        runs::Filter { commit: Some(commit), only_failed: true, id: None },
        100,
    )
    .await?;
    let Some(run) = failed.iter().find(|run| run.setup_id == setup) else { return Ok("it was not tried".into()) };
    let log = if run.ending == "build-failed" { runs::logs(&mut reader.db, run.id).await?.0 } else { String::new() };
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
async fn failing_at_both(reader: &mut Reader<'_>, setup: &Setup, shifts: &[Shift]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for row in case::rows(&mut reader.db, setup, &shifts[..shifts.len().min(NOTED)]).await? {
        let before = row.before.iter().map(|before| format!("\ngood end  {}", before.observed));
        notes.push(format!("This fails at both ends:\n{}", indented(&(plain(&row) + &before.collect::<String>()))));
    }
    let more = shifts.len().saturating_sub(NOTED);
    notes.extend((more > 0).then(|| format!("So do {} more of suite {}.", count(more, "case"), setup.suite)));
    Ok(notes)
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
        findings.regressions.push(verdict::view(reader, regression.id).await?);
    }

    let (mut compared, mut differs, mut names) = (false, false, Vec::new());
    for setup in current {
        let results = store::results::of_setup(&mut reader.db, setup.id).await?;
        for end in [range.good, range.bad].into_iter().filter(|end| !results.contains_key(end)) {
            findings.notes.push(why_not(reader, setup.id, end).await?);
            findings.incomplete = true;
        }
        let tested = results.keys().filter(|commit| in_range(commit) || **commit == base).count();
        compared |= tested > 1 || tested == 1 && within.is_empty();
        let catalog = reader.app.catalogs.get(&mut reader.db, setup.suite_id).await?;
        names.extend(catalog.opcodes.keys().cloned());

        let rows = store::flaky::all(&mut reader.db, setup.id).await?.into_iter();
        let rows = rows.filter(|row| row.ruling.aside && (in_range(&row.commit) || row.commit == base));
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
        let mut shifts = Shift::between(&good, &bad);
        shifts.retain(|shift| chosen(shift.case));
        let broke: Vec<Shift> = shifts.extract_if(.., |shift| shift.change() == Some(Change::Broke)).collect();
        differs |= !broke.is_empty() || shifts.iter().any(|shift| shift.change().is_some());
        if findings.regressions.is_empty() {
            let ends = (0..bad.len() as CaseId).map(|case| Shift {
                case,
                before: states::get(&good, case),
                after: bad[case as usize],
            });
            let both: Vec<Shift> =
                ends.filter(|ends| ends.before.failing() && ends.after.failing() && chosen(ends.case)).collect();
            findings.notes.extend(failing_at_both(reader, &setup, &both).await?);
        }
        let counted = setup.spec.suite.rules(&reader.project.config).counted;
        let uncounted = broke
            .iter()
            .filter(|shift| !counted.contains(&shift.after.difference().unwrap_or(Difference::Other)))
            .count();
        if uncounted > 0 {
            findings.notes.push(format!("{} of suite {} changed in ways that don't count as regressions, such as spelling, and were not followed; see --spelling.", count(uncounted, "case"), setup.suite));
        }
        let never_passed = broke.iter().filter(|shift| !states::get(&fork, shift.case).passing()).count();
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

fn describe(verdict: &Verdict) -> String {
    let regression = &verdict.regression;
    let mut text = String::new();
    match &verdict.commit {
        Some(culprit) => {
            let commit = &culprit.commit;
            let _ = writeln!(
                text,
                "culprit   {}\nauthor    {}, {}\n\n{}\n",
                commit.sha,
                commit.author,
                commit.committed_at.date_naive(),
                indented(&culprit.message)
            );
            let files: Vec<String> =
                culprit.files.iter().map(|file| format!("{} (+{} -{})", file.path, file.added, file.removed)).collect();
            let _ = writeln!(text, "files     {}", some_of(&files, 8));
            if culprit.lines_name_opcode {
                let lines: Vec<String> = culprit
                    .lines
                    .iter()
                    .take(12)
                    .map(|line| format!("{}:{}: {}", line.path, line.line, line.text))
                    .collect();
                let _ = writeln!(text, "\n{}", indented(&lines.join("\n")));
            }
        }
        None => {
            let suspects: Vec<String> =
                verdict.suspects.iter().map(|commit| format!("{} {}", short(&commit.sha), commit.subject)).collect();
            let _ = writeln!(text, "{}\n\n{}", regression.progress(), indented(&suspects.join("\n")));
        }
    }
    for cause in &regression.causes {
        let _ = writeln!(text, "\n{}. The smallest:\n{}", cause.headline(), indented(&plain(&cause.example)));
    }
    if let Some(fix) = &regression.fix_commit {
        let _ = writeln!(text, "\nfixed by  {} {}", fix.sha, fix.subject);
    }
    if let Some(related) = &regression.related {
        let _ = writeln!(text, "\n{} of #{}", related.relation, related.id);
    }
    let _ = writeln!(text, "\nreproduce {}", verdict.reproduce.as_deref().unwrap_or_default());
    format!(
        "Regression #{}: {} ({})\n\n{}\n",
        regression.id,
        some_of(&regression.opcodes, 20),
        count(regression.cases, "case"),
        indented(&text)
    )
}

impl Findings {
    /// Says what the good end refused, which a search that found nothing would otherwise hide.
    pub fn note_refusals(&mut self, refusals: Vec<String>) {
        let shown = refusals.iter().take(NOTED).filter(|_| self.regressions.is_empty());
        self.notes.splice(0..0, shown.map(|refusal| format!("The tool refuses {refusal}")).collect::<Vec<_>>());
    }

    /// Returns the exit code.
    pub fn print(&self, builds: u32, json: bool) -> Result<u8> {
        self.write(builds, json)?;
        Ok(if self.incomplete && self.regressions.is_empty() { crate::COULD_NOT_RUN } else { crate::SUCCESS })
    }

    fn write(&self, builds: u32, json: bool) -> Result<()> {
        let mut out = std::io::stdout().lock();
        if json {
            self.notes.iter().for_each(|note| eprintln!("{note}"));
            return Ok(writeln!(
                out,
                "{}",
                serde_json::json!({ "builds": builds, "regressions": self.regressions, "followed": self.followed, "flaky": self.flaky, "notes": self.notes })
            )?);
        }
        self.regressions.iter().try_for_each(|verdict| writeln!(out, "{}", describe(verdict)))?;
        for (commit, made) in self.followed.iter().flat_map(|row| row.changes.iter().map(|made| (&row.commit, made))) {
            let (cases, opcodes) = (count(made.cases, "case"), made.named.join(", "));
            writeln!(
                out,
                "{cases} of {opcodes}: {} by {} {}",
                made.change.describe(),
                short(&commit.sha),
                commit.subject
            )?;
        }
        for case in self.flaky.iter().take(20) {
            let since = case.since.as_deref().map(|sha| format!(", since {}", short(sha))).unwrap_or_default();
            writeln!(out, "Flaky{since}: {}", case.input)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        Ok(writeln!(out, "{}, {}.", count(self.regressions.len(), "regression"), count(builds, "build"))?)
    }
}

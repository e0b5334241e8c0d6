//! One regression in full: what a maintainer needs to act on it.

use std::collections::HashMap;
use std::fmt::Write;

use opwatch_model::base::ids::{EventId, RegressionId};
use opwatch_model::base::text::{clip, count, fenced, printable, short};
use opwatch_model::findings::diagnosis::Diagnosis;
use opwatch_model::isa::instruction;
use serde::Serialize;

use super::case::standing;
use super::presence::{self, Release};
use super::regression::RegressionView;
use super::{Page, Reader, Window, reproduce};
use crate::error::{Error, Result};
use crate::store::acceptances::{Acceptance, Subject};
use crate::store::cases::CaseRow;
use crate::store::commits::Summary;
use crate::store::projects::Ref;
use crate::store::regressions::Part;
use crate::store::triage::Event;
use crate::store::{self, states};

const FILES: usize = 30;
const DIFF_LINES: usize = 40;
const LISTED_CANDIDATES: usize = 100;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct ChangedFile {
    pub path: String,
    pub added: u32,
    pub removed: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct DiffLine {
    pub path: String,
    /// In the new file, or in the old one for a removed line.
    pub line: u32,
    /// With its leading `+` or `-`.
    pub text: String,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Culprit {
    #[serde(flatten)]
    pub commit: Summary,
    pub message: String,
    /// The first few of `file_count`.
    pub files: Vec<ChangedFile>,
    pub file_count: usize,
    /// The changed lines that name an opcode; or else all of a small diff.
    pub lines: Vec<DiffLine>,
    pub lines_name_opcode: bool,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct RegressionDetail {
    #[serde(flatten)]
    pub regression: RegressionView,
    /// The tested commits on each side.
    pub good: Summary,
    pub bad: Summary,
    pub commit: Option<Culprit>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// The worst kind of failure's case with the shortest input.
    pub smallest: Option<CaseRow>,
    pub reproduce: Option<String>,
    #[serde(skip)]
    pub needs_token: bool,
    pub still_failing: u64,
    /// The watched branches that have the fix.
    pub fixed_on: Vec<String>,
    pub releases: Vec<Release>,
    pub events: Vec<Event>,
    /// Those that were given here, newest first.
    pub acceptances: Vec<Acceptance>,
    /// The newest of the candidates, newest first.
    #[serde(skip)]
    pub suspects: Vec<Summary>,
}

/// Every added or removed line of a unified diff.
fn changed_lines(diff: &str) -> Vec<DiffLine> {
    let (mut lines, mut path, mut numbers) = (Vec::new(), "", None::<[u32; 2]>);
    for text in diff.lines() {
        if text.starts_with("diff --git ") {
            (path, numbers) = (text.rsplit_once(" b/").map_or("", |(_, path)| path), None);
        } else if let Some(header) = text.strip_prefix("@@ ") {
            let mut starts = header
                .split(' ')
                .map(|range| range.split(',').next().and_then(|start| start.get(1..)?.parse().ok()).unwrap_or(0));
            numbers = Some([starts.next().unwrap_or(0), starts.next().unwrap_or(0)]);
        } else if let Some([old, new]) = &mut numbers {
            if let Some(line) = text.starts_with('-').then_some(*old).or(text.starts_with('+').then_some(*new)) {
                lines.push(DiffLine { path: printable(path), line, text: printable(&clip(text, 400)) });
            }
            *old += u32::from(text.starts_with(['-', ' ']));
            *new += u32::from(text.starts_with(['+', ' ']));
        }
    }
    lines
}

/// The lines that name an opcode as a word, or failing that as the start or end of one (`ADD32rr`, `OP_ADD`).
fn naming(lines: &[DiffLine], opcodes: &[String]) -> Vec<DiffLine> {
    let names: Vec<String> =
        opcodes.iter().take(200).map(|opcode| instruction::family(opcode).to_lowercase()).collect();
    let by = |joins: fn(char) -> bool| {
        let mentions = |line: &&DiffLine| {
            let text = line.text.to_lowercase();
            let alone =
                |(at, name): (usize, &str)| !text[..at].ends_with(joins) && !text[at + name.len()..].starts_with(joins);
            names.iter().any(|name| text.match_indices(name.as_str()).any(alone))
        };
        Some(lines.iter().filter(mentions).take(DIFF_LINES).cloned().collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    };
    by(|c| c.is_alphanumeric() || c == '_').or_else(|| by(char::is_alphabetic)).unwrap_or_default()
}

async fn culprit(reader: &Reader<'_>, commit: Summary, opcodes: Vec<String>) -> Result<Culprit> {
    reader
        .project
        .git(move |mirror| {
            let (all, files) = (
                changed_lines(&mirror.diff(&commit.sha).unwrap_or_default()),
                mirror.changed_files(&commit.sha).unwrap_or_default(),
            );
            let named = naming(&all, &opcodes);
            Ok(Culprit {
                message: printable(&clip(&mirror.message(&commit.sha).unwrap_or(commit.subject.clone()), 5000)),
                file_count: files.len(),
                files: files
                    .into_iter()
                    .take(FILES)
                    .map(|file| ChangedFile { path: printable(&file.path), added: file.added, removed: file.removed })
                    .collect(),
                lines_name_opcode: !named.is_empty(),
                lines: if named.is_empty() && all.len() <= DIFF_LINES { all } else { named },
                commit,
            })
        })
        .await
}

pub async fn view(reader: &mut Reader<'_>, id: RegressionId) -> Result<RegressionDetail> {
    let missing = || Error::not_found(format!("There is no regression #{id}."));
    let stored = store::regressions::list(&mut reader.db, reader.project.id, Some(id)).await?;
    let mut regression = reader.regression_views(&stored).await?.pop().ok_or_else(missing)?;
    // The fields may have been learned since its examples were chosen.
    let suite = reader.setups.first().ok_or_else(missing)?.suite_id;
    let examples: Vec<&mut CaseRow> = regression.causes.iter_mut().map(|cause| &mut cause.example).collect();
    super::fields::label(&mut reader.db, suite, examples).await?;
    let parts = store::regressions::parts(&mut reader.db, reader.project.id, Some(id)).await?;
    let smallest = regression.causes.first().map(|cause| cause.example.clone());
    let of_smallest = |part: &&Part| {
        reader.setup(part.track.suite).is_ok_and(|setup| {
            smallest.as_ref().is_some_and(|row| (&row.suite, row.inquiry) == (&setup.suite, part.track.inquiry))
        })
    };
    let part = parts.iter().find(of_smallest).or(parts.first()).ok_or_else(missing)?;
    let (good, bad) = (reader.commit(part.good).await?, reader.commit(part.bad).await?);

    let releases = presence::releases(reader, &stored[0].found, &parts).await?;
    let graph = reader.project.graph(&mut reader.db).await?;
    let has_fix = |branch: &&Ref| {
        let fix = stored[0].found.fix_candidates.last();
        !branch.is_tag
            && !regression.open_on.contains(&branch.name)
            && fix.is_some_and(|&fix| graph.is_ancestor(fix, branch.commit))
    };
    let fixed_on = reader.refs.iter().filter(has_fix).map(|branch| branch.name.clone()).collect();
    let newest: Vec<_> = stored[0]
        .found
        .candidates
        .iter()
        .rev()
        .take(LISTED_CANDIDATES.min(regression.candidates.len()))
        .copied()
        .collect();
    let mut suspects = reader.commits(newest.clone()).await?;
    let commit = match regression.culprit_commit.clone() {
        Some(commit) => Some(culprit(reader, commit, regression.opcodes.clone()).await?),
        None => None,
    };
    // The command runs a case of a configured suite, from the commit's own corpus.
    let mut runnable = smallest.as_ref().filter(|row| row.inquiry.is_none());
    if let Some(state) = part.state {
        let cells = reader.app.states.load(&mut reader.db, state).await?;
        runnable.take_if(|row| states::get(&cells, row.case.id).borrowed());
    }
    Ok(RegressionDetail {
        reproduce: runnable.and_then(|row| reproduce::command(reader, row, &bad.sha)),
        needs_token: reproduce::needs_token(reader.project, &reader.setup(part.track.suite)?),
        fixed_on,
        diagnosis: super::diagnosis::of_loaded(reader, &stored[0], &parts).await?.0,
        still_failing: parts.iter().map(|part| part.still_failing.len()).sum(),
        events: store::triage::events(&mut reader.db, id).await?,
        acceptances: super::acceptances::of(reader, Subject::Regression(id)).await?,
        suspects: newest.iter().filter_map(|commit| suspects.remove(commit)).collect(),
        regression,
        good,
        bad,
        commit,
        smallest,
        releases,
    })
}

/// A regression's cases, as they are at the bad end of its range.
pub async fn cases(reader: &mut Reader<'_>, id: RegressionId, window: Window) -> Result<Page<CaseRow>> {
    let (mut diffs, mut asked_by) = (Vec::new(), HashMap::new());
    for part in store::regressions::parts(&mut reader.db, reader.project.id, Some(id)).await? {
        if let Some(state) = part.state {
            let cells = reader.app.states.load(&mut reader.db, state).await?;
            let (suite, own) = (part.track.suite, Some(part.bad).filter(|_| part.track.inquiry.is_none()));
            let mut counted_cells = store::flaky::counted_cells(&mut reader.db, suite, own).await?;
            counted_cells.retain(|&case, counted_cell| counted_cell.ran == states::get(&cells, case));
            let cell = |case| {
                counted_cells.get(&case).map_or(states::get(&cells, case), |counted_cell| counted_cell.counts_as)
            };
            let new = part
                .cases
                .iter()
                .filter(|&case| *asked_by.entry((suite, case)).or_insert(part.track.inquiry) == part.track.inquiry);
            diffs.extend(new.map(|case| (suite, standing(case, cell(case)))));
        }
    }
    diffs.sort_by_key(|(_, diff)| diff.after.difference());
    let mut page = reader.case_page(window, diffs).await?;
    for row in &mut page.items {
        let suite = reader.setups.iter().find(|setup| setup.suite == row.suite);
        row.inquiry = suite.and_then(|setup| *asked_by.get(&(setup.suite_id, row.case.id))?);
    }
    Ok(page)
}

/// A failing case in a few aligned lines.
pub fn plain(row: &CaseRow) -> String {
    let case = &row.case;
    let mut fields =
        vec![(case.kind.name(), case.input.as_str()), ("variant", &case.variant), ("context", &case.context)];
    if let Some(outcome) = &row.outcome {
        fields.extend([
            ("expected", outcome.expected.as_str()),
            ("observed", &outcome.observed),
            ("note", &outcome.note),
        ]);
        let is_wrong = !outcome.difference.is_some_and(|own| own.equivalent());
        fields.extend(row.fields.as_deref().map(|label| (if is_wrong { "wrong in" } else { "differ in" }, label)));
        fields.extend(row.before.iter().filter(|_| outcome.suspect).map(|before| ("before", before.observed.as_str())));
    }
    let lines = fields
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("{name:9} {}", text.replace('\n', "\n          ")));
    lines.collect::<Vec<_>>().join("\n")
}

impl RegressionDetail {
    pub fn newest_event(&self) -> EventId {
        self.events.iter().map(|event| event.id).max().unwrap_or_default()
    }

    /// A bug report. All that came from the repository or the tool stands in code spans and fences.
    pub fn markdown(&self) -> String {
        let regression = &self.regression;
        let mut text = format!("### {}: {}\n\n", fenced(&regression.title(), None), regression.fault());
        let _ = match &self.commit {
            Some(Culprit { commit, .. }) => {
                writeln!(
                    text,
                    "{} broke at {} ({}, by {}).",
                    count(regression.cases, "case"),
                    commit.sha,
                    fenced(&commit.subject, None),
                    fenced(&commit.author, None)
                )
            }
            None => writeln!(
                text,
                "{} broke between {} and {}; {}.",
                count(regression.cases, "case"),
                self.good.sha,
                self.bad.sha,
                regression.progress()
            ),
        };
        if let Some(fix) = &regression.fixed_by {
            let _ = writeln!(text, "Fixed by {}.", short(fix));
            if !regression.open_on.is_empty() {
                let _ = writeln!(text, "It is still open on {}.", fenced(&regression.open_on.join(", "), None));
            }
        }
        for commit in &regression.altered_by {
            let _ = writeln!(text, "The wrong answer changed at {}.", short(commit));
        }
        if let Some(commit) = &regression.deleted_by {
            let _ = writeln!(text, "Its failing cases were deleted by {}.", short(commit));
        }
        for cause in regression.causes.iter().take(3) {
            let _ = write!(text, "\n{}\n\n{}\n", cause.headline(), fenced(&plain(&cause.example), Some("")));
        }
        text += &self.diagnosis.markdown();
        let lines = self.commit.as_ref().map(|culprit| &culprit.lines);
        if let Some(lines) = lines.filter(|lines| !lines.is_empty() && self.diagnosis.guilty.is_empty()) {
            let diff: Vec<&str> = lines.iter().map(|line| line.text.as_str()).collect();
            let _ = write!(text, "\nFrom its diff:\n\n{}\n", fenced(&diff.join("\n"), Some("diff")));
        }
        if let Some(command) = &self.reproduce {
            let _ = write!(text, "\nTo reproduce:\n\n{}\n", fenced(command, Some("sh")));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_name_the_opcode_come_with_their_place() {
        let diff = "diff --git a/t.pm b/t.pm\n--- a/t.pm\n+++ b/t.pm\n@@ -7,3 +9,3 @@ x\n ctx\n-TLDS => 1\n+TLDS => 2\n+TLDSX\n+OP_ADD\n";
        let found = |opcode: &str| {
            naming(&changed_lines(diff), &[opcode.into()])
                .iter()
                .map(|line| format!("{}:{} {}", line.path, line.line, line.text))
                .collect::<Vec<_>>()
        };
        assert_eq!(found("TLDS"), ["t.pm:8 -TLDS => 1", "t.pm:10 +TLDS => 2"]);
        assert_eq!(found("add"), ["t.pm:12 +OP_ADD"]);
    }
}

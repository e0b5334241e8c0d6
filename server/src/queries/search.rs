//! Search by opcode, instruction text, bytes, commit or regression.

use std::cmp::Reverse;

use opwatch_model::base::text;
use opwatch_model::isa::search::{Sought, keys};
use serde::Serialize;

use super::case::standing;
use super::commit::{self, CommitRow};
use super::opcodes::{self, OpcodeRow};
use super::regression::RegressionView;
use super::{Filter, Page, Reader, Window};
use crate::error::Result;
use crate::store::cases::CaseRow;
use crate::store::{self, states};

/// The most cases of a suite that are found by a part of their text.
const CASES: usize = 1000;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Matches {
    pub project: String,
    pub regressions: Vec<RegressionView>,
    pub opcodes: Page<OpcodeRow>,
    /// Where no opcode matches, those with a name like it.
    pub near: Vec<String>,
    pub commits: Vec<CommitRow>,
    /// Whole matches first. Where one is of an answer that the case gave at some other commit, `before` holds that.
    pub cases: Page<CaseRow>,
    /// More cases hold the text than are counted.
    pub cut_short: bool,
}

impl Matches {
    pub fn is_empty(&self) -> bool {
        self.regressions.len() + self.opcodes.total + self.commits.len() + self.cases.total == 0
    }
}

async fn commits(reader: &mut Reader<'_>, text: &str, sought: &Sought) -> Result<Vec<CommitRow>> {
    let (project, mut commits) = (reader.project.id, Vec::new());
    for name in sought.commits.iter().map(String::as_str).chain([text]) {
        let found = store::commits::find(&mut reader.db, project, name).await?;
        commits.extend(found.filter(|commit| !commits.contains(commit)));
    }
    if commits.is_empty() {
        commits = store::commits::search(&mut reader.db, project, text, 8).await?;
    }
    commit::rows(reader, &commits).await
}

/// Shows why a case matches, where that is not its answer now.
async fn recall(reader: &mut Reader<'_>, rows: &mut [CaseRow], wanted: &[String]) -> Result<()> {
    let matches = |text: &str| keys(text).iter().any(|key| wanted.contains(key));
    for setup in reader.current_setups() {
        let is_plain = |row: &CaseRow| row.outcome.iter().any(|now| matches(&now.expected) || matches(&now.observed));
        let own: Vec<&mut CaseRow> = rows.iter_mut().filter(|row| row.suite == setup.suite && !is_plain(row)).collect();
        let ids: Vec<_> = own.iter().map(|row| row.case.id).collect();
        let outcomes = store::outcomes::load(&mut reader.db, setup.suite_id, &ids).await?;
        for row in own {
            let mut all = outcomes.all(row.case.id).iter();
            row.before = all.rfind(|then| matches(&then.expected) || matches(&then.observed)).cloned();
        }
    }
    Ok(())
}

/// Searches for `filter.q`, and gives the cases as they are at `filter.at`.
pub async fn view(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Matches> {
    let text = text::printable(filter.q.trim());
    let (sought, snapshots) = (Sought::read(&text), reader.latest(&filter.at).await?);
    let opcodes = opcodes::rows(&snapshots, &Filter { q: text.clone(), ..Filter::default() });
    let opcodes = reader.app.pager.cut(Window::first(20), opcodes, |row| row.opcode.clone())?;
    let named = match sought.regression {
        Some(id) => store::regressions::list(&mut reader.db, reader.project.id, Some(id.into())).await?,
        None => Vec::new(),
    };
    // A line of a listing is a whole instruction, and `#1` is not meant as an operand if a regression has that number.
    let may_be_part = named.is_empty() && (sought.text.is_empty() || sought.bytes.is_empty());
    let (wanted, mut found, mut cut_short) = (sought.keys(), Vec::new(), false);
    for now in &snapshots {
        let mut cases = store::answer_keys::find(&mut reader.db, now.result.suite, &wanted).await?;
        if may_be_part {
            let holding =
                store::cases::search(&mut reader.db, now.result.suite, &sought.part(), CASES as i64 + 1).await?;
            cut_short |= holding.len() > CASES;
            holding.into_iter().take(CASES).for_each(|case| _ = cases.entry(case).or_default());
        }
        found.extend(
            cases
                .into_iter()
                .map(|(case, weight)| (weight, now.result.suite, standing(case, states::get(&now.cells, case)))),
        );
    }
    found.sort_by_key(|(weight, _, diff)| {
        (Reverse(*weight), !diff.after.failing(), diff.after.status().is_none(), diff.case)
    });
    let mut cases = reader.case_page(window, found.into_iter().map(|(_, suite, diff)| (suite, diff)).collect()).await?;
    recall(reader, &mut cases.items, &wanted).await?;
    let mut matches = Matches {
        project: reader.project.name().to_owned(),
        regressions: reader.regression_views(&named).await?,
        opcodes,
        near: Vec::new(),
        commits: commits(reader, &text, &sought).await?,
        cases,
        cut_short,
    };
    if matches.is_empty() {
        matches.near = opcodes::near(
            &sought.text,
            snapshots.iter().flat_map(|now| now.catalog.opcodes.keys()).map(|name| &**name),
        );
    }
    Ok(matches)
}

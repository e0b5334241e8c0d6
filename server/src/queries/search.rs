//! Search by opcode, instruction text, hex bytes or commit.

use opwatch_model::base::text;
use serde::Serialize;

use super::case::standing;
use super::commit::{self, CommitRow};
use super::opcodes::{self, OpcodeRow};
use super::{Filter, Page, Reader, Window};
use crate::error::Result;
use crate::store::cases::CaseRow;
use crate::store::{self, states};

/// The most cases that one search looks for in a suite.
const CASES: i64 = 1000;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Matches {
    pub project: String,
    pub opcodes: Page<OpcodeRow>,
    /// Where no opcode matches, those with a name like it.
    pub near: Vec<String>,
    pub commits: Vec<CommitRow>,
    pub cases: Page<CaseRow>,
}

impl Matches {
    pub fn is_empty(&self) -> bool {
        self.opcodes.total + self.commits.len() + self.cases.total == 0
    }
}

pub async fn view(reader: &mut Reader<'_>, text: &str, window: Window) -> Result<Matches> {
    let text = text::printable(text.trim());
    let (snapshots, project) = (reader.latest("").await?, reader.project.id);
    let opcodes = opcodes::rows(&snapshots, &Filter { q: text.clone(), ..Filter::default() });
    let opcodes = reader.app.pager.cut(Window::first(20), opcodes, |row| row.opcode.clone())?;
    let mut commits: Vec<_> = store::commits::find(&mut reader.db, project, &text).await?.into_iter().collect();
    if commits.is_empty() {
        commits = store::commits::search(&mut reader.db, project, &text, 8).await?;
    }
    let mut found = Vec::new();
    for now in &snapshots {
        let ids = store::cases::search(&mut reader.db, now.result.suite, &text, CASES).await?;
        found.extend(ids.into_iter().map(|case| (now.result.suite, standing(case, states::get(&now.cells, case)))));
    }
    found.sort_by_key(|(_, diff)| (!diff.after.failing(), diff.after.status().is_none(), diff.case));
    let cases = reader.case_page(window, found).await?;
    let names = snapshots.iter().flat_map(|now| now.catalog.opcodes.keys()).map(|name| &**name);
    let near = if opcodes.total + cases.total + commits.len() == 0 { opcodes::near(&text, names) } else { Vec::new() };
    Ok(Matches {
        project: reader.project.name().to_owned(),
        opcodes,
        near,
        commits: commit::rows(reader, &commits).await?,
        cases,
    })
}

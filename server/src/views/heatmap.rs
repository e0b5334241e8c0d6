//! Opcodes by commits, along one branch's first parents, with quiet stretches folded.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use opwatch_model::{Change, Commit};
use serde::Serialize;

use super::opcodes::{in_scope, totals};
use super::{Filter, Page, Reader, Window};
use crate::store;
use crate::store::changes::Counted;
use crate::store::commits::Summary;
use crate::store::results::{Shown, Totals};

const COLUMNS: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stretch {
    /// One tested commit that changed something, or has a tag, or is the first.
    Changed,
    /// It ends at a tested commit, and no run in it shows a change.
    Quiet,
    Untested,
    /// Untested, and some of its commits failed to build or run.
    NotRun,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = HeatmapColumn)]
pub struct Column {
    pub stretch: Stretch,
    /// The newest of its commits.
    pub commit: Summary,
    pub commits: usize,
    pub tested: usize,
    pub tags: Vec<String>,
    pub is_merge: bool,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = HeatmapSquare)]
pub struct Square {
    /// `None` where the column is untested.
    pub totals: Option<Totals>,
    /// The gravest of its changes.
    pub change: Option<Change>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = HeatmapRow)]
pub struct Row {
    pub opcode: String,
    pub squares: Vec<Square>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Heatmap {
    /// Oldest first.
    pub columns: Vec<Column>,
    pub rows: Page<Row>,
    /// The commit at which the window before this one ends.
    pub older: Option<String>,
}

/// A stretch, its newest commit, how many commits it has, and how many of them are tested.
type Folded = (Stretch, Commit, usize, usize);

/// Folds a line of commits, newest first.
/// Returns the commit after the last one used, too.
fn fold(line: impl Iterator<Item = Commit>, classify: impl Fn(Commit) -> Stretch) -> (Vec<Folded>, Option<Commit>) {
    let mut columns: Vec<Folded> = Vec::new();
    for commit in line {
        let stretch = classify(commit);
        let tested = usize::from(matches!(stretch, Stretch::Changed | Stretch::Quiet));
        let full = columns.len() == COLUMNS;
        match columns.last_mut() {
            Some((open, _, commits, count))
                if *open != Stretch::Changed
                    && stretch != Stretch::Changed
                    && if *open == Stretch::Quiet { stretch != Stretch::NotRun } else { tested == 0 } =>
            {
                (*commits, *count) = (*commits + 1, *count + tested);
                if *open == Stretch::Untested {
                    *open = stretch;
                }
            }
            _ if full => return (columns, Some(commit)),
            _ => columns.push((stretch, commit, 1, tested)),
        }
    }
    (columns, None)
}

/// The changes at some commits. The stored counts are by opcode alone, so a filter needs the cases.
async fn changes(
    reader: &mut Reader<'_>,
    results: &[Shown],
    commits: &[Commit],
    filter: &Filter,
) -> Result<Vec<Counted>> {
    let mut changes = store::changes::list(&mut reader.db, reader.project.id, &[], commits).await?;
    if filter.suite.is_empty() && filter.variant.is_empty() {
        return Ok(changes);
    }
    let mut wanted = BTreeSet::new();
    for result in results.iter().filter(|result| result.neighbour.is_some() && commits.contains(&result.commit)) {
        let (suite, catalog) =
            (reader.setup(result.setup)?.suite, reader.app.catalogs.get(&mut reader.db, result.suite).await?);
        for shift in
            store::results::shifts(&mut reader.db, result.setup, &[result.commit]).await?.into_values().flatten()
        {
            let series = catalog.series_of(shift.case);
            wanted.extend(
                in_scope(filter, &suite, series).then(|| (result.commit, series.opcode.clone(), shift.change())),
            );
        }
    }
    changes.retain(|counted| wanted.contains(&(counted.commit, counted.opcode.as_str().into(), Some(counted.change))));
    Ok(changes)
}

pub async fn view(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Heatmap> {
    let (head, project) = (reader.head(&filter.at).await?, reader.project.id);
    let (graph, results) = (reader.project.graph(&mut reader.db).await?, reader.results(None).await?);
    let tested: BTreeSet<Commit> = results.iter().map(|result| result.commit).collect();
    let mut marked: BTreeSet<Commit> =
        store::changes::commits(&mut reader.db, project, None, true).await?.into_iter().collect();
    marked.extend(results.iter().filter(|result| result.neighbour.is_none()).map(|result| result.commit));
    marked.extend(reader.refs.iter().filter(|tag| tag.is_tag).map(|tag| tag.commit));
    let not_run: BTreeSet<Commit> = store::runs::not_run(&mut reader.db, project).await?.into_iter().collect();
    let classify = |commit| match (tested.contains(&commit), marked.contains(&commit), not_run.contains(&commit)) {
        (true, true, _) => Stretch::Changed,
        (true, false, _) => Stretch::Quiet,
        (false, _, true) => Stretch::NotRun,
        (false, _, false) => Stretch::Untested,
    };
    let (mut folded, older) = fold(head.into_iter().flat_map(|head| graph.first_parents(head)), classify);
    folded.reverse();
    let shown: Vec<Commit> = folded.iter().map(|column| column.1).collect();

    let mut gravest: BTreeMap<String, BTreeMap<Commit, Change>> = BTreeMap::new();
    let mut weights: BTreeMap<String, (Change, std::cmp::Reverse<(Commit, u32)>)> = BTreeMap::new();
    for counted in changes(reader, &results, &shown, filter).await? {
        let weight = (counted.change, std::cmp::Reverse((counted.commit, counted.cases)));
        weights.entry(counted.opcode.clone()).and_modify(|best| *best = weight.min(*best)).or_insert(weight);
        gravest
            .entry(counted.opcode)
            .or_default()
            .entry(counted.commit)
            .and_modify(|change| *change = counted.change.min(*change))
            .or_insert(counted.change);
    }
    let mut opcodes: Vec<String> =
        super::opcodes::rows(&reader.latest(&filter.at).await?, filter).into_iter().map(|row| row.opcode).collect();
    opcodes.sort_by_cached_key(|opcode| weights.get(opcode).map_or((true, None), |weight| (false, Some(*weight))));
    let page = window.cut(opcodes);

    let mut rows: Vec<Row> =
        page.items.iter().map(|opcode| Row { opcode: opcode.clone(), squares: Vec::new() }).collect();
    for &commit in &shown {
        let mut snapshots = Vec::new();
        for result in results.iter().filter(|result| result.commit == commit) {
            snapshots.push(reader.snapshot(result.clone()).await?);
        }
        for row in &mut rows {
            let mut sum = Totals::default();
            for then in &snapshots {
                let series =
                    then.catalog.series_named(&row.opcode).filter(|series| in_scope(filter, &then.setup.suite, series));
                series.for_each(|series| sum += totals(series, &then.cells));
            }
            let change = gravest.get(&row.opcode).and_then(|changes| changes.get(&commit)).copied();
            row.squares.push(Square { totals: Some(sum).filter(|_| !snapshots.is_empty()), change });
        }
    }
    let commits = reader.commits(shown.iter().copied().chain(older).collect::<Vec<_>>()).await?;
    let column = |(stretch, commit, count, tested): Folded| {
        let tags =
            reader.refs.iter().filter(|tag| tag.is_tag && tag.commit == commit).map(|tag| tag.name.clone()).collect();
        Column {
            stretch,
            commit: commits[&commit].clone(),
            commits: count,
            tested,
            tags,
            is_merge: graph.parents(commit).len() > 1,
        }
    };
    Ok(Heatmap {
        columns: folded.into_iter().map(column).collect(),
        rows: page.with(rows),
        older: older.map(|commit| commits[&commit].sha.clone()),
    })
}

#[cfg(test)]
mod tests {
    use super::Stretch::*;
    use super::*;

    #[test]
    fn an_untested_commit_joins_a_quiet_stretch_only_below_a_tested_one() {
        let line = [Untested, Quiet, Untested, Quiet, Changed, Untested, NotRun, Untested, Changed, Changed];
        let (columns, older) = fold(0..line.len() as Commit, |commit| line[commit as usize]);
        assert_eq!(
            columns,
            [
                (Untested, 0, 1, 0),
                (Quiet, 1, 3, 2),
                (Changed, 4, 1, 1),
                (NotRun, 5, 3, 0),
                (Changed, 8, 1, 1),
                (Changed, 9, 1, 1)
            ]
        );
        assert_eq!((older, fold(0..99, |_| Changed).1), (None, Some(COLUMNS as Commit)));
    }
}

//! Opcodes by commits, along one branch's first parents, with quiet stretches folded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use opwatch_model::base::ids::SuiteId;
use opwatch_model::{Change, Commit};
use serde::Serialize;

use super::opcodes::{in_scope, totals};
use super::{Filter, Page, Reader, Window};
use crate::error::Result;
use crate::store;
use crate::store::changes::Counted;
use crate::store::commits::Summary;
use crate::store::results::{Shown, Totals};

const COLUMNS: usize = 28;
const MOST_COLUMNS: usize = 200;
const MOST_ROWS: usize = 500;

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
    /// That of the commit asked about. Unless it is `done`, the rest may be about an earlier commit.
    pub state: super::commit_state::CommitState,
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
fn fold(
    line: impl Iterator<Item = Commit>,
    most: usize,
    classify: impl Fn(Commit) -> Stretch,
) -> (Vec<Folded>, Option<Commit>) {
    let mut columns: Vec<Folded> = Vec::new();
    for commit in line {
        let stretch = classify(commit);
        let tested = usize::from(matches!(stretch, Stretch::Changed | Stretch::Quiet));
        let full = columns.len() == most;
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
    let mut changes = store::changes::at(&mut reader.db, reader.project.id, commits).await?;
    if filter.suite.is_empty() && filter.variant.is_empty() {
        return Ok(changes);
    }
    let mut wanted = BTreeSet::new();
    for result in results.iter().filter(|result| result.neighbour.is_some() && commits.contains(&result.commit)) {
        let (suite, catalog) =
            (reader.setup(result.suite)?.suite, reader.app.catalogs.get(&mut reader.db, result.suite).await?);
        for diff in store::results::diffs(&mut reader.db, result.suite, &[result.commit]).await?.into_values().flatten()
        {
            let series = catalog.series_of(diff.case);
            wanted.extend(
                in_scope(filter, &suite, series).then(|| (result.commit, series.opcode.clone(), diff.change())),
            );
        }
    }
    changes.retain(|counted| wanted.contains(&(counted.commit, counted.opcode.as_str().into(), Some(counted.change))));
    Ok(changes)
}

/// The columns, newest first, the results in them, and the commit that follows the last.
async fn columns(reader: &mut Reader<'_>, filter: &Filter) -> Result<(Vec<Folded>, Vec<Shown>, Option<Commit>)> {
    let most = filter.columns.parse().unwrap_or(COLUMNS).clamp(1, MOST_COLUMNS);
    let (head, graph) = (reader.head(&filter.at).await?, reader.project.graph(&mut reader.db).await?);
    let not_run: BTreeSet<Commit> =
        store::runs::not_run(&mut reader.db, reader.project.id).await?.into_iter().collect();
    let mut marked: BTreeSet<Commit> = reader.refs.iter().filter(|tag| tag.is_tag).map(|tag| tag.commit).collect();
    let (mut line, mut results, mut tested) = (Vec::new(), Vec::new(), BTreeSet::new());
    // More of the line is read until it fills the columns.
    loop {
        let more = head.into_iter().flat_map(|head| graph.first_parents(head)).skip(line.len());
        let more: Vec<Commit> = more.take(most + 1 + 3 * line.len()).collect();
        for result in reader.results(Some(&more)).await? {
            tested.insert(result.commit);
            marked.extend((result.changed || result.neighbour.is_none()).then_some(result.commit));
            results.push(result);
        }
        line.extend(&more);
        let classify = |commit| match (tested.contains(&commit), marked.contains(&commit), not_run.contains(&commit)) {
            (true, true, _) => Stretch::Changed,
            (true, false, _) => Stretch::Quiet,
            (false, _, true) => Stretch::NotRun,
            (false, _, false) => Stretch::Untested,
        };
        let (folded, older) = fold(line.iter().copied(), most, classify);
        if older.is_some() || more.is_empty() {
            results.retain(|result| Some(result.commit) > older);
            return Ok((folded, results, older));
        }
    }
}

/// Each opcode's totals at each tested commit. A suite's newest state is read, and the rest follow
/// from undoing each commit's diffs.
async fn squares(
    reader: &mut Reader<'_>,
    results: &[Shown],
    opcodes: &[String],
    filter: &Filter,
) -> Result<HashMap<Commit, Vec<Totals>>> {
    let mut by_suite: BTreeMap<SuiteId, Vec<&Shown>> = BTreeMap::new();
    results.iter().for_each(|result| by_suite.entry(result.suite).or_default().push(result));
    let mut sums: HashMap<Commit, Vec<Totals>> = HashMap::new();
    for (suite, results) in by_suite {
        let (name, catalog) = (reader.setup(suite)?.suite, reader.app.catalogs.get(&mut reader.db, suite).await?);
        let mut row_of = vec![None; catalog.series.len()];
        for (row, opcode) in opcodes.iter().enumerate() {
            for &series in catalog.opcodes.get(opcode.as_str()).into_iter().flatten() {
                row_of[series] = in_scope(filter, &name, &catalog.series[series]).then_some(row);
            }
        }
        for chain in results.chunk_by(|new, old| new.neighbour == Some(old.commit)) {
            let cells = reader.app.states.load(&mut reader.db, chain[0].state).await?;
            let mut now = vec![Totals::default(); opcodes.len()];
            for (series, row) in catalog.series.iter().zip(&row_of).filter_map(|(series, row)| Some((series, (*row)?)))
            {
                now[row] += totals(series, &cells);
            }
            let moved = chain.windows(2).filter(|pair| pair[0].state != pair[1].state).map(|pair| pair[0].commit);
            let mut diffs = store::results::diffs(&mut reader.db, suite, &moved.collect::<Vec<_>>()).await?;
            for result in chain {
                let sum = sums.entry(result.commit).or_insert_with(|| vec![Totals::default(); opcodes.len()]);
                sum.iter_mut().zip(&now).for_each(|(sum, own)| *sum += *own);
                for diff in diffs.remove(&result.commit).unwrap_or_default() {
                    if let Some(row) = row_of[catalog.series_number(diff.case)] {
                        now[row].recount(diff.after, diff.before);
                    }
                }
            }
        }
    }
    Ok(sums)
}

pub async fn view(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Heatmap> {
    reader.check(filter).await?;
    let state = super::commit_state::state_at(reader, filter).await?;
    let (mut folded, results, older) = columns(reader, filter).await?;
    folded.reverse();
    let shown: Vec<Commit> = folded.iter().map(|column| column.1).collect();

    let changes = changes(reader, &results, &shown, filter).await?;
    let mut weights = HashMap::new();
    for counted in &changes {
        let weight = (counted.change, std::cmp::Reverse((counted.commit, counted.cases)));
        weights.entry(&*counted.opcode).and_modify(|best| *best = weight.min(*best)).or_insert(weight);
    }
    let mut opcodes: Vec<String> =
        super::opcodes::rows(&reader.latest(&filter.at).await?, filter).into_iter().map(|row| row.opcode).collect();
    opcodes.sort_by_cached_key(|opcode| weights.get(&**opcode).map_or((true, None), |weight| (false, Some(*weight))));
    let page = reader.app.pager.cut(Window { size: window.size.min(MOST_ROWS), ..window }, opcodes, String::clone)?;

    let mut gravest: HashMap<&str, BTreeMap<Commit, Change>> =
        page.items.iter().map(|opcode| (opcode.as_str(), BTreeMap::new())).collect();
    for counted in &changes {
        if let Some(change) =
            gravest.get_mut(&*counted.opcode).map(|row| row.entry(counted.commit).or_insert(counted.change))
        {
            *change = counted.change.min(*change);
        }
    }
    let sums = squares(reader, &results, &page.items, filter).await?;
    let row = |(row, opcode): (usize, &String)| {
        let square = |commit| Square {
            totals: sums.get(commit).map(|sums| sums[row]),
            change: gravest[opcode.as_str()].get(commit).copied(),
        };
        Row { opcode: opcode.clone(), squares: shown.iter().map(square).collect() }
    };
    let (rows, graph) = (page.items.iter().enumerate().map(row).collect(), reader.project.graph(&mut reader.db).await?);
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
        state,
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
        let (columns, older) = fold(0..line.len() as Commit, COLUMNS, |commit| line[commit as usize]);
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
        assert_eq!((older, fold(0..99, COLUMNS, |_| Changed).1), (None, Some(COLUMNS as Commit)));
    }
}

//! One opcode: its history, where it stands under each variant, and its cases.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::SuiteId;
use opwatch_model::isa::instruction;
use opwatch_model::isa::instruction::{family, form, parts};
use opwatch_model::{CaseId, CaseSet, Cell, Change};
use serde::Serialize;

use super::case::standing;
use super::course;
use super::opcodes::{in_scope, near, target, totals};
use super::regression::RegressionView;
use super::timeline::{self, Timeline};
use super::{Filter, Page, Reader, Snapshot, Window, admits};
use crate::error::{Error, Result, bail, ensure};
use crate::store::cases::CaseRow;
use crate::store::commits::Summary;
use crate::store::results::Totals;
use crate::store::{self, states};

const TIMELINES: usize = 120;
const GROUPS: usize = 30;

/// The opcode's own names: itself in any letter case, with its other encodings if `with_family`.
async fn names(reader: &mut Reader<'_>, opcode: &str, with_family: bool) -> Result<Vec<String>> {
    let mut all = BTreeSet::new();
    for suite in reader.setups.iter().map(|setup| setup.suite_id).collect::<BTreeSet<_>>() {
        all.extend(reader.app.catalogs.get(&mut reader.db, suite).await?.opcodes.keys().cloned());
    }
    let root = |name| if with_family { family(name) } else { name };
    let matching = |same: fn(&str, &str) -> bool| {
        all.iter().filter(|name| same(root(name), root(opcode))).map(|name| name.to_string()).collect::<Vec<_>>()
    };
    let found = Some(matching(|a, b| a == b))
        .filter(|exact| !exact.is_empty())
        .unwrap_or_else(|| matching(str::eq_ignore_ascii_case));
    if found.is_empty() {
        bail!(Error::NotFound {
            message: format!("{} has no opcode {opcode:?}.", reader.project.name()),
            near: near(opcode, all.iter().map(|name| &**name))
        });
    }
    Ok(found)
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct HistoryItem {
    pub commit: String,
    pub subject: String,
    pub author: String,
    pub committed_at: chrono::DateTime<chrono::Utc>,
    /// The tested commit that it is compared with. `None` for the first.
    pub neighbour: Option<String>,
    /// The neighbour is its parent, so this very commit made the change.
    pub exact: bool,
    pub suite: String,
    pub opcode: String,
    pub change: Change,
    pub cases: u32,
    /// A merge brought the change in from its branch.
    pub inherited: bool,
}

async fn history_of(
    reader: &mut Reader<'_>,
    changes: Vec<store::changes::Counted>,
    window: Window,
) -> Result<Page<HistoryItem>> {
    let key = |counted: &store::changes::Counted| {
        (counted.suite, counted.commit, counted.opcode.clone(), counted.change, counted.inherited)
    };
    let (page, graph) = (reader.app.pager.cut(window, changes, key)?, reader.project.graph(&mut reader.db).await?);
    let commits = reader
        .commits(
            page.items
                .iter()
                .flat_map(|change| change.neighbour.into_iter().chain([change.commit]))
                .collect::<Vec<_>>(),
        )
        .await?;
    let item = |change: &store::changes::Counted| {
        let Summary { sha, subject, author, committed_at, .. } = commits[&change.commit].clone();
        Ok(HistoryItem {
            commit: sha,
            subject,
            author,
            committed_at,
            neighbour: change.neighbour.map(|neighbour| commits[&neighbour].sha.clone()),
            exact: change.neighbour == graph.parents(change.commit).first().copied(),
            suite: reader.setup(change.suite)?.suite,
            opcode: change.opcode.clone(),
            change: change.change,
            cases: change.cases,
            inherited: change.inherited,
        })
    };
    Ok(page.with(page.items.iter().map(item).collect::<Result<_>>()?))
}

/// The changes that a history lists: those in `reached` that pass the filters.
fn listed(
    reader: &Reader,
    all: &[store::changes::Counted],
    reached: &CaseSet,
    filter: &Filter,
) -> Vec<store::changes::Counted> {
    let in_suite = |id| reader.setups.iter().any(|setup| setup.suite_id == id && admits(&filter.suite, &setup.suite));
    let wanted = all.iter().filter(|change| {
        reached.contains(change.commit) && in_suite(change.suite) && admits(&filter.change, change.change.name())
    });
    course::without_inherited(wanted.cloned().collect())
}

/// Newest first.
pub async fn history(
    reader: &mut Reader<'_>,
    opcode: &str,
    filter: &Filter,
    window: Window,
) -> Result<Page<HistoryItem>> {
    reader.check(filter).await?;
    let names = names(reader, opcode, false).await?;
    let all = store::changes::of_opcodes(&mut reader.db, reader.project.id, &names).await?;
    let reached = reader.reached(&filter.at).await?;
    let changes = listed(reader, &all, &reached, filter);
    history_of(reader, changes, window).await
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = CaseGroup)]
pub struct Group {
    pub flags: String,
    pub form: String,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = OpcodeRelease)]
pub struct Release {
    pub tag: String,
    /// `None` where the tag is untested.
    pub totals: Option<Totals>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct OpcodeView {
    /// That of the commit asked about. Unless it is `done`, the rest may be about an earlier commit.
    pub state: super::commit_state::CommitState,
    pub opcode: String,
    pub encodings: Vec<String>,
    pub targets: Vec<String>,
    pub at: Option<Summary>,
    #[serde(flatten)]
    pub totals: Totals,
    pub regressions: Vec<RegressionView>,
    /// The first of `timeline_count`, by target.
    pub timelines: Vec<Timeline>,
    pub timeline_count: usize,
    pub releases: Vec<Release>,
    pub history: Page<HistoryItem>,
    /// The first of `group_count`, failing ones first.
    pub groups: Vec<Group>,
    pub group_count: usize,
    pub cases: Page<CaseRow>,
}

impl OpcodeView {
    pub fn by_target(&self) -> Vec<&[Timeline]> {
        self.timelines.chunk_by(|a, b| a.target == b.target).collect()
    }
}

/// The opcode's present cases with their flags and operand form, failing ones first.
async fn shaped_cases(
    reader: &mut Reader<'_>,
    snapshots: &[Snapshot],
    names: &[String],
    filter: &Filter,
) -> Result<Vec<((String, String), SuiteId, CaseId, Cell)>> {
    let mut shaped = Vec::new();
    for now in snapshots {
        let series = names
            .iter()
            .flat_map(|name| now.catalog.series_named(name))
            .filter(|series| in_scope(filter, &now.setup.suite, series));
        let ids: Vec<CaseId> = series
            .flat_map(|series| series.cases.iter().copied())
            .filter(|&case| Totals::of([states::get(&now.cells, case)]).all() > 0)
            .collect();
        let cases = store::cases::get(&mut reader.db, now.result.suite, &ids).await?;
        let is_bytes =
            |case: &store::cases::StoredCase| !case.input.to_lowercase().contains(&family(&case.opcode).to_lowercase());
        let decoded: Vec<CaseId> = cases.iter().filter(|case| is_bytes(case)).map(|case| case.id).collect();
        let outcomes = store::outcomes::load(&mut reader.db, now.result.suite, &decoded).await?;
        for case in &cases {
            let cell = states::get(&now.cells, case.id);
            let text = outcomes.of(case.id, cell).map_or(&case.input, |outcome| &outcome.expected);
            let parts = parts(instruction::without_comment(text.lines().next().unwrap_or_default()));
            shaped.push(((parts.flags.to_owned(), form(parts.operands)), now.result.suite, case.id, cell));
        }
    }
    shaped.sort_by_key(|(_, _, _, cell)| (!cell.failing(), !cell.suspect()));
    Ok(shaped)
}

pub async fn view(reader: &mut Reader<'_>, opcode: &str, filter: &Filter, window: Window) -> Result<OpcodeView> {
    reader.check(filter).await?;
    let encodings = names(reader, opcode, true).await?;
    let names: Vec<String> = encodings.iter().filter(|name| admits(&filter.opcode, name)).cloned().collect();
    ensure!(!names.is_empty(), Error::not_found(format!("{:?} is no encoding of {opcode}.", filter.opcode)));
    let (snapshots, head) = (reader.latest(&filter.at).await?, reader.head(&filter.at).await?);
    let reached = reader.project.graph(&mut reader.db).await?.reachable(head);
    let mut known = store::changes::of_opcodes(&mut reader.db, reader.project.id, &names).await?;
    known.retain(|change| reached.contains(change.commit));
    let changes = listed(reader, &known, &reached, filter);

    let (mut chosen, mut targets, mut all) = (Vec::new(), BTreeSet::new(), Totals::default());
    let mut in_view: Vec<(SuiteId, CaseSet)> = Vec::new();
    for now in &snapshots {
        let mut cases = CaseSet::new();
        for series in names.iter().flat_map(|name| now.catalog.series_named(name)) {
            targets.extend(Some(target(&series.variant).to_owned()).filter(|target| !target.is_empty()));
            if in_scope(filter, &now.setup.suite, series) {
                let totals = totals(series, &now.cells);
                all += totals;
                cases.extend(&series.cases);
                chosen.push((now, series, totals));
            }
        }
        in_view.extend((!cases.is_empty()).then_some((now.result.suite, cases)));
    }
    let timeline_count = chosen.len();
    chosen.sort_by_key(|(_, _, totals)| totals.failing == 0);
    chosen.truncate(TIMELINES);
    let mut timelines = timeline::all(reader, &chosen, &known, &changes).await?;
    timelines
        .sort_by(|a, b| (&a.target, &a.variant, &a.opcode, a.kind).cmp(&(&b.target, &b.variant, &b.opcode, b.kind)));
    let releases = reader.releases().await?;
    let releases = releases.into_iter().map(|(tag, place)| Release { tag, totals: place.totals(&in_view) }).collect();

    let shaped = shaped_cases(reader, &snapshots, &names, filter).await?;
    let mut groups: BTreeMap<&(String, String), Totals> = BTreeMap::new();
    shaped.iter().for_each(|(shape, _, _, cell)| groups.entry(shape).or_default().count(*cell));
    let mut groups: Vec<Group> = groups
        .into_iter()
        .map(|((flags, form), totals)| Group { flags: flags.clone(), form: form.clone(), totals })
        .collect();
    groups.sort_by_key(|group| std::cmp::Reverse((group.totals.failing, group.totals.all())));
    let group_count = groups.len();
    let any_shape = filter.flags.is_empty() && filter.form.is_empty();
    if !any_shape && !groups.iter().any(|group| group.flags == filter.flags && group.form == filter.form) {
        let shape = format!("the flags {:?} and the form {:?}", filter.flags, filter.form);
        return Err(Error::not_found(format!("No case of {opcode} has {shape}.")));
    }
    groups.truncate(GROUPS);
    let has_status = |cell: Cell| match &*filter.status {
        "fail" => cell.failing(),
        "pass" => cell.passing(),
        _ => true,
    };
    let chosen = shaped.iter().filter(|((flags, form), _, _, cell)| {
        (any_shape || (flags, form) == (&filter.flags, &filter.form)) && has_status(*cell)
    });
    let cases =
        reader.case_page(window, chosen.map(|&(_, suite, case, cell)| (suite, standing(case, cell))).collect()).await?;

    let involved = |store::regressions::Regression { found, .. }: &store::regressions::Regression| {
        let is_here = found.candidates.last().is_some_and(|&commit| reached.contains(commit));
        found.stands() && is_here && found.opcodes.iter().any(|opcode| names.contains(opcode))
    };
    Ok(OpcodeView {
        state: super::commit_state::state_at(reader, filter).await?,
        opcode: if names.len() == 1 { names[0].clone() } else { family(&names[0]).to_owned() },
        targets: targets.into_iter().collect(),
        at: match snapshots.iter().map(|now| now.result.commit).max() {
            Some(commit) => Some(reader.commit(commit).await?),
            None => None,
        },
        totals: all,
        regressions: reader.regressions_where(Window::first(20), involved).await?.items,
        timelines,
        timeline_count,
        releases,
        history: history_of(reader, changes, Window::first(50)).await?,
        groups,
        group_count,
        cases,
        encodings,
    })
}

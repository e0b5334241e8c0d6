//! One opcode: its history, where it stands under each variant, and its cases.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use opwatch_model::base::ids::SuiteId;
use opwatch_model::isa::instruction;
use opwatch_model::isa::instruction::{family, form, parts};
use opwatch_model::{CaseId, Cell, Change, Commit, Kind};
use serde::Serialize;

use super::case::standing;
use super::opcodes::{in_scope, near, target, totals};
use super::regression::RegressionView;
use super::{Filter, Page, Reader, Snapshot, Window, admits};
use crate::error::{Error, Result, bail};
use crate::store::cases::CaseRow;
use crate::store::commits::Summary;
use crate::store::results::Totals;
use crate::store::{self, states};

/// How many of the newest changing commits the timelines show.
const TIMELINE_COMMITS: usize = 40;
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

/// The changes on `filter.at`, or on anything watched. Those that a merge only inherited are left out.
async fn changes(reader: &mut Reader<'_>, names: &[String], filter: &Filter) -> Result<Vec<store::changes::Counted>> {
    let reached = reader.reached(&filter.at).await?;
    let mut changes = store::changes::of_opcodes(&mut reader.db, reader.project.id, names).await?;
    let in_suite = |id| reader.setups.iter().any(|setup| setup.suite_id == id && admits(&filter.suite, &setup.suite));
    changes.retain(|change| {
        reached.contains(change.commit) && in_suite(change.suite) && admits(&filter.change, change.change.name())
    });
    // An inherited change whose own commit is untested has only the merge to stand for it.
    let own: Vec<_> = changes
        .iter()
        .filter(|change| !change.inherited)
        .map(|change| (change.suite, change.opcode.clone(), change.change, change.commit))
        .collect();
    changes.retain(|merge| {
        !merge.inherited
            || !own.iter().any(|(suite, opcode, change, at)| {
                (*suite, opcode, *change) == (merge.suite, &merge.opcode, merge.change) && *at < merge.commit
            })
    });
    Ok(changes)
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
    let changes = changes(reader, &names, filter).await?;
    history_of(reader, changes, window).await
}

#[derive(Clone, Serialize, utoipa::ToSchema)]
pub struct Moment {
    pub commit: Summary,
    /// `None` at the first tested commit.
    pub change: Option<Change>,
    pub cases: u32,
    /// Whether any of those cases fails afterwards.
    pub failing: bool,
    /// Some case that fails now began to fail here.
    pub lasting: bool,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Timeline {
    pub suite: String,
    pub target: String,
    pub opcode: String,
    pub variant: String,
    pub kind: Kind,
    #[serde(flatten)]
    pub totals: Totals,
    /// Oldest first.
    pub moments: Vec<Moment>,
}

impl Timeline {
    /// The moment since which no case has failed, or since which some have.
    pub fn since(&self) -> Option<&Moment> {
        let mut newest_first = self.moments.iter().rev();
        if self.totals.failing > 0 {
            return newest_first.find(|moment| moment.lasting);
        }
        let last_failure = self.moments.iter().rposition(|moment| moment.failing);
        newest_first
            .find(|moment| moment.change == Some(Change::Fixed))
            .or(self.moments.get(last_failure.map_or(0, |at| at + 1)))
    }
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

type SeriesKey = (SuiteId, std::sync::Arc<str>, String, Kind);

/// Each series' changes at the newest commits that changed the opcode, oldest first.
async fn moments(
    reader: &mut Reader<'_>,
    snapshots: &[Snapshot],
    names: &[String],
    changes: &[store::changes::Counted],
) -> Result<HashMap<SeriesKey, Vec<Moment>>> {
    let mut steps: Vec<(Commit, SuiteId, Option<Commit>)> =
        changes.iter().map(|change| (change.commit, change.suite, change.neighbour)).collect();
    steps.dedup();
    steps.truncate(TIMELINE_COMMITS);
    let commits = reader.commits(steps.iter().map(|step| step.0).collect::<Vec<_>>()).await?;
    let mut moments: HashMap<SeriesKey, Vec<Moment>> = HashMap::new();
    for (commit, suite, neighbour) in steps.into_iter().rev() {
        let first = neighbour.is_none();
        let catalog = reader.app.catalogs.get(&mut reader.db, suite).await?;
        let diffs = store::flaky::counted_diffs(&mut reader.db, suite, neighbour, commit).await?;
        for series in names.iter().flat_map(|name| catalog.series_named(name)) {
            let mut counts: BTreeMap<Change, (u32, bool, bool)> = BTreeMap::new();
            let own = series
                .cases
                .iter()
                .filter_map(|case| Some(diffs[diffs.binary_search_by_key(case, |diff| diff.case).ok()?]));
            for (change, diff) in own.filter_map(|diff| Some((diff.change()?, diff))) {
                let count = counts.entry(change).or_default();
                let fails_now = snapshots
                    .iter()
                    .any(|now| now.result.suite == suite && states::get(&now.cells, diff.case).failing());
                let begins = diff.after.failing() && !diff.before.failing();
                *count = (count.0 + 1, count.1 || diff.after.failing(), count.2 || begins && fails_now);
            }
            let moment = |(change, (cases, failing, lasting))| Moment {
                commit: commits[&commit].clone(),
                change: Some(change).filter(|_| !first),
                cases,
                failing,
                lasting,
            };
            moments
                .entry((suite, series.opcode.clone(), series.variant.clone(), series.kind))
                .or_default()
                .extend(counts.into_iter().map(moment));
        }
    }
    Ok(moments)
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
            .filter(|&case| states::get(&now.cells, case) != Cell::ABSENT)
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
    let names = names(reader, opcode, true).await?;
    let (snapshots, changes) = (reader.latest(&filter.at).await?, changes(reader, &names, filter).await?);
    let mut moments = moments(reader, &snapshots, &names, &changes).await?;
    let (mut timelines, mut targets, mut all) = (Vec::new(), BTreeSet::new(), Totals::default());
    for now in &snapshots {
        for series in names.iter().flat_map(|name| now.catalog.series_named(name)) {
            targets.extend(Some(target(&series.variant).to_owned()).filter(|target| !target.is_empty()));
            if in_scope(filter, &now.setup.suite, series) {
                let moments = moments
                    .remove(&(now.result.suite, series.opcode.clone(), series.variant.clone(), series.kind))
                    .unwrap_or_default();
                let (suite, variant, totals) =
                    (now.setup.suite.clone(), series.variant.clone(), totals(series, &now.cells));
                all += totals;
                timelines.push(Timeline {
                    suite,
                    target: target(&variant).to_owned(),
                    opcode: series.opcode.to_string(),
                    variant,
                    kind: series.kind,
                    totals,
                    moments,
                });
            }
        }
    }
    let timeline_count = timelines.len();
    timelines.sort_by_key(|timeline| timeline.totals.failing == 0);
    timelines.truncate(TIMELINES);
    timelines
        .sort_by(|a, b| (&a.target, &a.variant, &a.opcode, a.kind).cmp(&(&b.target, &b.variant, &b.opcode, b.kind)));

    let mut releases = Vec::new();
    for (tag, results) in reader.releases().await? {
        let mut sum = None::<Totals>;
        for result in results {
            let then = reader.snapshot(result).await?;
            let sum = sum.get_or_insert_default();
            let series = names
                .iter()
                .flat_map(|name| then.catalog.series_named(name))
                .filter(|series| in_scope(filter, &then.setup.suite, series));
            series.for_each(|series| *sum += totals(series, &then.cells));
        }
        releases.push(Release { tag, totals: sum });
    }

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
    let chosen = shaped.iter().filter(|((flags, form), _, _, cell)| {
        (any_shape || (flags, form) == (&filter.flags, &filter.form)) && (filter.status != "fail" || cell.failing())
    });
    let cases =
        reader.case_page(window, chosen.map(|&(_, suite, case, cell)| (suite, standing(case, cell))).collect()).await?;

    let involved = |regression: &store::regressions::Regression| {
        regression.found.stands() && regression.found.opcodes.iter().any(|opcode| names.contains(opcode))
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
        encodings: names,
    })
}

//! What became of an opcode's cases of one variant and kind, on one branch.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::{CaseSet, Change, Commit, Kind};
use serde::Serialize;

use super::course::{self, Branch, Step};
use super::opcodes::target;
use super::{Reader, Snapshot};
use crate::context::catalog::Series;
use crate::error::Result;
use crate::store::changes::Counted;
use crate::store::commits::Summary;
use crate::store::results::Totals;
use crate::store::states;

/// How many of the newest changing commits the timelines show.
const COMMITS: usize = 40;

#[derive(Clone, Default, Serialize, utoipa::ToSchema)]
pub struct Moment {
    pub commit: Summary,
    /// `None` at the first tested commit.
    pub change: Option<Change>,
    pub cases: u32,
    /// Whether any of those cases fails afterwards.
    pub failing: bool,
    /// Some case that fails now has failed since here.
    pub lasting: bool,
}

/// The first break that still stands or, where no case fails, the end of the last failure.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Since {
    pub commit: Summary,
    pub change: Option<Change>,
    /// Without this, it may have been an earlier commit, at which the cases were not run.
    pub exact: bool,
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
    pub since: Option<Since>,
    /// Oldest first.
    pub moments: Vec<Moment>,
}

impl Timeline {
    /// What has been so since then.
    pub fn claim(&self) -> &'static str {
        match self.since.as_ref().and_then(|since| since.change) {
            _ if self.totals.failing > 0 => "Fails",
            Some(Change::Removed) => "Lacks its failing cases",
            _ if self.totals.passing > 0 => "Works",
            _ => "Neither passes nor fails",
        }
    }
}

/// A timeline for each series. `known` are all the opcode's changes on the branch, and `listed` those that are to be shown.
pub async fn all(
    reader: &mut Reader<'_>,
    chosen: &[(&Snapshot, &Series, Totals)],
    known: &[Counted],
    listed: &[Counted],
) -> Result<Vec<Timeline>> {
    let (graph, mut timelines) = (reader.project.graph(&mut reader.db).await?, Vec::new());
    let mut shown: Vec<_> = listed.iter().map(|change| (change.commit, change.suite)).collect();
    shown.dedup();
    let shown: BTreeSet<_> = shown.into_iter().take(COMMITS).collect();
    let unread = |seq| Summary { seq, ..Summary::default() };
    for (suite, now) in chosen.iter().map(|(now, ..)| (now.result.suite, now)).collect::<BTreeMap<_, _>>() {
        let own = || chosen.iter().filter(|(own, ..)| own.result.suite == suite);
        let cases: CaseSet = own().flat_map(|(_, series, _)| series.cases.iter().copied()).collect();
        let steps = course::steps(&mut reader.db, suite, known, &cases).await?;
        let mut branch = Branch::new(&graph, now.result.commit);
        for &(_, series, totals) in own() {
            let (mut breaks, mut moments) = (Vec::new(), BTreeMap::<(Commit, Change), Moment>::new());
            let courses: Vec<&[Step]> = series.cases.iter().filter_map(|case| Some(&steps.get(case)?[..])).collect();
            for course in &courses {
                let fails = states::get(&now.cells, course[0].diff.case).failing();
                let standing = if fails { branch.fails_since(course) } else { None };
                breaks.extend(standing);
                for step in course.iter().filter(|step| shown.contains(&(step.commit, suite))) {
                    let Some(change) = step.diff.change() else { continue };
                    let moment = moments.entry((step.commit, change)).or_default();
                    (moment.commit.seq, moment.change) = (step.commit, step.neighbour.map(|_| change));
                    moment.cases += 1;
                    moment.failing |= step.diff.after.failing();
                    moment.lasting |= standing.is_some_and(|(_, first)| first == *step);
                }
            }
            let since = match totals {
                Totals { failing: 1.., .. } => {
                    breaks.into_iter().min_by_key(|(landed, step)| (*landed, step.commit)).map(|(_, step)| step)
                }
                _ => branch.works_since(&courses).filter(|_| totals.all() > 0),
            };
            timelines.push(Timeline {
                suite: now.setup.suite.clone(),
                target: target(&series.variant).to_owned(),
                opcode: series.opcode.to_string(),
                variant: series.variant.clone(),
                kind: series.kind,
                totals,
                since: since.map(|step| Since {
                    commit: unread(step.commit),
                    change: step.neighbour.and(step.diff.change()),
                    exact: step.is_exact(&graph),
                }),
                moments: moments.into_values().collect(),
            });
        }
    }
    let mut named: Vec<&mut Summary> = Vec::new();
    for Timeline { since, moments, .. } in &mut timelines {
        named.extend(since.iter_mut().map(|since| &mut since.commit));
        named.extend(moments.iter_mut().map(|moment| &mut moment.commit));
    }
    let commits = reader.commits(named.iter().map(|commit| commit.seq).collect::<BTreeSet<_>>()).await?;
    named.into_iter().for_each(|commit| *commit = commits[&commit.seq].clone());
    Ok(timelines)
}

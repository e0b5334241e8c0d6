//! Making one state of all the runs of a commit: its shards, its reruns and its borrowed cases.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{StateId, SuiteId};
use opwatch_model::plan::Task;
use opwatch_model::protocol::Ending;
use opwatch_model::results::history::{Evidence, RerunResult, Split};
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseId, Cell, Commit};

use crate::error::Result;
use crate::store::Db;
use crate::store::runs::Run;
use crate::store::states::{self, States};

/// The states that make up a commit's result.
pub struct Sources {
    /// Each shard's.
    whole: BTreeMap<Shard, BTreeSet<StateId>>,
    borrowed: BTreeSet<StateId>,
    pub clean: bool,
    /// How many cells a good build had judged otherwise, of those that it may hold.
    pub corrections: usize,
}

/// Whether every shard of a run in `of` parts is among these.
fn covered<'a>(shards: impl Iterator<Item = &'a Shard>, of: u16) -> bool {
    shards.filter(|shard| shard.of == of).collect::<BTreeSet<_>>().len() == usize::from(of)
}

impl Sources {
    /// Sorts a commit's runs into the evidence. A clean build overrules incremental ones, even by
    /// failing. A commit that lacks some shard is untested.
    pub fn of(commit: Commit, runs: Vec<Run>, evidence: &mut Evidence) -> Option<Self> {
        let overrules =
            |run: &&Run| run.clean && (run.task == Task::CleanRun || run.task == Task::Run && run.state.is_some());
        let cleaned: BTreeSet<Shard> = runs.iter().filter(overrules).map(|run| run.shard).collect();
        let clean = cleaned.iter().any(|shard| covered(cleaned.iter(), shard.of));
        let mut sources = Self { whole: BTreeMap::new(), borrowed: BTreeSet::new(), clean, corrections: 0 };
        let whole = runs.iter().filter(|run| matches!(run.task, Task::Run | Task::CleanRun) && run.state.is_some());
        let workers: BTreeSet<String> = whole.map(|run| run.worker.clone()).collect();
        let first_rerun_result = evidence.rerun_results.len();
        let (mut repeatable, mut tried) = (true, BTreeSet::new());
        for run in runs {
            let counts = run.clean || !clean;
            match run.task {
                Task::Run | Task::CleanRun => {
                    tried.insert(run.shard);
                    if let Some(state) = run.state.filter(|_| run.clean || !cleaned.contains(&run.shard)) {
                        sources.whole.entry(run.shard).or_default().insert(state);
                    }
                    if run.task == Task::Run {
                        // A person's rerun gives the commit another chance.
                        repeatable |= run.state.is_some();
                        evidence.rerun_results[first_rerun_result..]
                            .iter_mut()
                            .for_each(|rerun_result| rerun_result.superseded |= run.state.is_some());
                    } else {
                        repeatable &= run.ending != Ending::Cancelled;
                    }
                }
                Task::Borrow { cases, .. } if counts => {
                    sources.borrowed.extend(run.state);
                    *evidence.borrowed.entry(commit).or_default() |= cases;
                }
                Task::Analysis { .. } => {}
                Task::Explain { cells } => {
                    for ((case, asked), judged) in cells.into_iter().zip(run.explanations.into_iter().flatten()) {
                        evidence.explanations.entry((case, Cell(asked))).or_default().push((commit, judged));
                    }
                }
                Task::Repeat { .. } => {
                    let elsewhere = !workers.contains(&run.worker);
                    evidence.rerun_results.extend(
                        run.rerun_result
                            .filter(|_| counts)
                            .map(|rerun_result| RerunResult { elsewhere, ..rerun_result }),
                    );
                    repeatable &= run.ending == Ending::Done;
                }
                Task::Borrow { cases, .. } => {
                    let refused = cases.iter().filter(|_| run.ending != Ending::Done);
                    evidence.borrowed.entry(commit).or_default().extend(refused);
                }
            }
        }
        let done: BTreeSet<Shard> = sources.whole.keys().copied().collect();
        sources.whole.retain(|shard, _| covered(done.iter(), shard.of));
        if sources.whole.is_empty() {
            evidence.not_run.extend((!tried.is_subset(&done)).then_some(commit));
            return None;
        }
        evidence.not_repeatable.extend((!repeatable).then_some(commit));
        Some(sources)
    }

    /// All that the commit's state depends on: its states, and the corrections as a negative number.
    pub fn ids(&self) -> Vec<StateId> {
        self.whole
            .values()
            .flatten()
            .chain(&self.borrowed)
            .copied()
            .chain((self.corrections > 0).then_some(StateId(-(self.corrections as i64))))
            .collect()
    }

    /// Whether some cases may have run twice.
    pub fn may_disagree(&self) -> bool {
        let ways: BTreeSet<u16> = self.whole.keys().map(|shard| shard.of).collect();
        self.whole.values().chain([&self.borrowed]).any(|states| states.len() > 1) || ways.len() > 1
    }

    /// The runs' own cells for the cases that their fold, `state`, shows to disagree.
    pub async fn split(&self, states: &States, db: &mut Db, state: StateId) -> Result<Split> {
        let folded = states.load(db, state).await?;
        let flaky = folded.iter().zip(0..).filter(|(cell, _)| **cell == Cell::FLAKY);
        let mut split: Split = flaky.map(|(_, case)| (case, [Cell::ABSENT; 2])).collect();
        let own = self.whole.values().flatten().map(|&id| (id, false));
        for (id, lent) in own.chain(self.borrowed.iter().map(|&id| (id, true))).collect::<Vec<_>>() {
            let cells = if split.is_empty() { break } else { states.load(db, id).await? };
            for (&case, sides) in &mut split {
                let cell = states::get(&cells, case);
                if cell != Cell::ABSENT && sides[usize::from(cell.failing())] == Cell::ABSENT {
                    sides[usize::from(cell.failing())] = if lent { cell.as_borrowed() } else { cell };
                }
            }
        }
        Ok(split)
    }

    /// The commit's state. `near` is a whole state that it is likely to resemble, and `judged`
    /// gives what a good build made of a cell.
    pub async fn fold(
        &self,
        states: &States,
        db: &mut Db,
        (suite, near): (SuiteId, Option<StateId>),
        judged: impl Fn(CaseId, Cell) -> Option<Cell>,
    ) -> Result<StateId> {
        let ids = self.ids();
        if let [only] = ids[..] {
            return Ok(only);
        }
        let mut cells = Vec::new();
        for (shard, reruns) in &self.whole {
            let mut own = Vec::new();
            for &id in reruns {
                merge(&mut own, &states.load(db, id).await?, Cell::fold);
            }
            // Shards that share a case hold it at different places, so the worse one stands.
            let worse = |a: Cell, b: Cell| std::cmp::max_by_key(a, b, |cell| (cell.failing(), *cell));
            merge(&mut cells, &own, |so_far, cell| if shard.of > 1 { worse(so_far, cell) } else { so_far.fold(cell) });
        }
        for &id in &self.borrowed {
            merge(&mut cells, &states.load(db, id).await?, |so_far, cell| match so_far {
                _ if so_far == Cell::ABSENT || so_far.borrowed() => so_far.fold(cell.as_borrowed()),
                own => own,
            });
        }
        for (cell, case) in cells.iter_mut().zip(0..).filter(|(cell, _)| cell.failing()) {
            *cell = judged(case, *cell).unwrap_or(*cell);
        }
        states.save(db, suite, &ids.first().copied().into_iter().chain(near).collect::<Vec<_>>(), cells).await
    }
}

fn merge(cells: &mut Vec<Cell>, more: &[Cell], combine: impl Fn(Cell, Cell) -> Cell) {
    for (&cell, case) in more.iter().zip(0..).filter(|(cell, _)| **cell != Cell::ABSENT) {
        let combined = combine(states::get(cells, case), cell);
        states::set(cells, case, combined);
    }
}

//! Making one state of the verdicts on all the runs of a commit: its shards, its reruns and its added cases.

use opwatch_model::base::ids::{SetupId, StateId};
use opwatch_model::results::history::{RerunResult, Split};
use opwatch_model::{CaseId, Cell};

use super::judge::Judge;
use super::sources::{Source, Sources};
use crate::context::app::App;
use crate::error::Result;
use crate::store::Db;
use crate::store::setups::Setups;
use crate::store::states::{self, State, merge};

pub struct Folder<'a> {
    pub app: &'a App,
    pub setups: &'a Setups,
    pub today: SetupId,
    pub judge: &'a mut Judge,
}

impl Folder<'_> {
    async fn verdicts(&mut self, db: &mut Db, cells: State, under: SetupId, before: &[Cell]) -> Result<State> {
        self.judge.judge(self.app, db, [&self.setups[self.today], &self.setups[under]], cells, before).await
    }

    async fn load(&mut self, db: &mut Db, (state, under): Source, before: &[Cell]) -> Result<State> {
        let cells = self.app.states.load(db, state).await?;
        self.verdicts(db, cells, under, before).await
    }

    /// The state of a commit's only run, if its verdicts all stand. That is the usual case, and needs no copy.
    pub async fn as_it_ran(&mut self, db: &mut Db, sources: &Sources, before: &[Cell]) -> Result<Option<StateId>> {
        let (Some(&(state, under)), 1) = (sources.whole.values().flatten().next(), sources.states().count()) else {
            return Ok(None);
        };
        let ran = self.app.states.load(db, state).await?;
        Ok(State::ptr_eq(&self.verdicts(db, ran.clone(), under, before).await?, &ran).then_some(state))
    }

    /// The commit's cells, and the runs' own for the cases on which they disagree. `before` is the
    /// commit before, and `explained` gives what a good build made of a cell.
    pub async fn fold(
        &mut self,
        db: &mut Db,
        sources: &Sources,
        before: &[Cell],
        explained: impl Fn(CaseId, Cell) -> Option<Cell>,
    ) -> Result<(Vec<Cell>, Split)> {
        let (mut cells, mut all) = (Vec::new(), Vec::new());
        for (shard, reruns) in &sources.whole {
            let mut own = Vec::new();
            for &source in reruns {
                let verdicts = self.load(db, source, before).await?;
                merge(&mut own, &verdicts, Cell::fold);
                all.extend(sources.may_disagree().then_some((verdicts, false)));
            }
            // Shards that share a case hold it at different places, so the worse one stands.
            let worse = |a: Cell, b: Cell| std::cmp::max_by_key(a, b, |cell| (cell.failing(), *cell));
            merge(&mut cells, &own, |so_far, cell| if shard.of > 1 { worse(so_far, cell) } else { so_far.fold(cell) });
        }
        for &source in sources.added.iter().rev() {
            let verdicts = self.load(db, source, before).await?;
            merge(&mut cells, &verdicts, |so_far, cell| if so_far == Cell::ABSENT { cell } else { so_far });
        }
        for &source in &sources.borrowed {
            let verdicts = self.load(db, source, before).await?;
            merge(&mut cells, &verdicts, |so_far, cell| match so_far {
                _ if so_far == Cell::ABSENT || so_far.borrowed() => so_far.fold(cell.as_borrowed()),
                own => own,
            });
            all.extend(sources.may_disagree().then_some((verdicts, true)));
        }

        let mut split = Split::new();
        for (cell, case) in cells.iter_mut().zip(0..).filter(|(cell, _)| cell.failing() || **cell == Cell::FLAKY) {
            if *cell != Cell::FLAKY {
                *cell = explained(case, *cell).unwrap_or(*cell);
                continue;
            }
            let sides = split.entry(case).or_default();
            for (verdicts, lent) in all.iter().rev() {
                let own = states::get(verdicts, case);
                if own != Cell::ABSENT {
                    sides[usize::from(own.failing())] = if *lent { own.as_borrowed() } else { own };
                }
            }
        }
        Ok((cells, split))
    }

    /// A commit's reruns, with their failures counted against what its `cells` expect.
    pub async fn reruns(&mut self, db: &mut Db, sources: &Sources, cells: &[Cell]) -> Result<Vec<RerunResult>> {
        let mut reruns = Vec::new();
        for (rerun_result, first) in &sources.reruns {
            let mut counted = rerun_result.clone();
            if let &Some((state, under)) = first {
                let (all, mut ran) = (self.app.states.load(db, state).await?, Vec::new());
                rerun_result.cases.iter().for_each(|case| states::set(&mut ran, case, states::get(&all, case)));
                let ran = State::new(ran);
                let now = self.verdicts(db, ran.clone(), under, cells).await?;
                for case in rerun_result.cases.iter().filter(|&case| ran[case as usize].status().is_some()) {
                    counted.recount(case, ran[case as usize], now[case as usize]);
                }
            }
            reruns.push(counted);
        }
        Ok(reruns)
    }
}

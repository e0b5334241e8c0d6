//! Judging the answers of a run against today's expectations, without running anything.

use std::collections::HashMap;

use anyhow::Context;
use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{AcceptanceId, SetupId, StateId};
use opwatch_model::results::verdict::Expectations;
use opwatch_model::{CaseId, Cell, Kind, Outcome};

use crate::context::app::App;
use crate::error::Result;
use crate::store::setups::Setup;
use crate::store::states::{self, State};
use crate::store::{self, Db, Lock};

/// So many verdicts are worked out at a time, which bounds the text that is held.
const CHUNK: usize = 5000;

/// Where expectations come from, besides the corpus that a run itself read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Basis {
    pub setup: SetupId,
    /// An outside corpus as it is today, with the digest of its files.
    pub listing: Option<(StateId, String)>,
    pub acceptances: Vec<AcceptanceId>,
    /// The answers of the build that was named as good.
    pub good_end: Vec<StateId>,
}

/// All that one verdict depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question {
    case: CaseId,
    ran: Cell,
    listed: Cell,
    before: Cell,
}

/// It lasts for as long as its basis does.
#[derive(Default)]
pub struct Judge {
    pub basis: Basis,
    pub listing: Option<State>,
    pub accepted: HashMap<CaseId, Vec<Cell>>,
    good_end: Vec<Cell>,
    verdicts: HashMap<Question, Cell>,
}

impl Judge {
    pub async fn new(app: &App, db: &mut Db, setup: &Setup, basis: Basis) -> Result<Self> {
        let mut judge = Self::default();
        if let Some((listing, _)) = basis.listing {
            judge.listing = Some(app.states.load(db, listing).await?);
        }
        let accepted = store::acceptances::failures(db, &basis.acceptances).await?.remove(&setup.suite_id);
        for (case, cell) in accepted.unwrap_or_default() {
            judge.accepted.entry(case).or_default().push(cell);
        }
        for &shard in &basis.good_end {
            states::merge(&mut judge.good_end, &app.states.load(db, shard).await?, Cell::fold);
        }
        Ok(Self { basis, ..judge })
    }

    /// The verdicts on the cells of a run that was made `under` a setup. `before` holds the verdicts whose
    /// expectations carry over. A case that has left the corpus, or must be run again to be judged, is absent.
    pub async fn judge(
        &mut self,
        app: &App,
        db: &mut Db,
        [today, under]: [&Setup; 2],
        mut cells: State,
        before: &[Cell],
    ) -> Result<State> {
        // What a script's cases are depends on the run, so only another corpus is overruled.
        let overrules = |(_, digest): &(_, String)| today.spec.suite.has_rows() || *digest != under.files;
        let listing = self.listing.clone().filter(|_| self.basis.listing.as_ref().is_some_and(overrules));
        let is_watched = |some: &[Cell]| some.iter().fold(false, |any, cell| any | cell.expects_nothing());
        if listing.is_none() && self.accepted.is_empty() && !cells.chunks(4096).any(is_watched) {
            return Ok(cells);
        }
        let (mut verdicts, mut open) = (Vec::new(), Vec::new());
        for (&ran, case) in cells.iter().zip(0..).filter(|(cell, _)| cell.status().is_some()) {
            let listed = listing.as_ref().map_or(ran, |listing| states::get(listing, case));
            let inherits = listed.expects_nothing() || !self.accepted.is_empty() && self.accepted.contains_key(&case);
            if listed == Cell::ABSENT {
                verdicts.push((case, Cell::ABSENT));
            } else if inherits || listed.expectation() != ran.expectation() && listed.status().is_some() {
                let before = if inherits { states::get(before, case).as_own() } else { Cell::ABSENT };
                let question = Question { case, ran, listed, before };
                match self.verdicts.get(&question) {
                    Some(&verdict) => verdicts.push((case, verdict)),
                    None => open.push(question),
                }
            }
        }
        for questions in open.chunks(CHUNK) {
            self.work_out(app, db, today, questions).await?;
        }
        for (case, verdict) in verdicts.into_iter().chain(open.iter().map(|own| (own.case, self.verdicts[own]))) {
            if cells[case as usize] != verdict {
                State::make_mut(&mut cells)[case as usize] = verdict;
            }
        }
        Ok(cells)
    }

    async fn work_out(&mut self, app: &App, db: &mut Db, setup: &Setup, questions: &[Question]) -> Result<()> {
        let (suite, cases) = (&setup.spec.suite, questions.iter().map(|own| own.case).collect::<Vec<_>>());
        let catalog = app.catalogs.get(db, setup.suite_id).await?;
        let outcomes = store::outcomes::load(db, setup.suite_id, &cases).await?;
        let explains = [Kind::Encode, Kind::Decode].iter().all(|&kind| suite.asking("", kind).is_some());
        let mut new: Vec<(Question, Outcome)> = Vec::new();
        for &question in questions {
            let Question { case, ran, listed, before } = question;
            let of = |cell| outcomes.of(case, cell);
            let accepted = self.accepted.get(&case).into_iter().flatten().filter_map(|&cell| of(cell).cloned());
            let accepted: Vec<Outcome> = accepted.collect();
            let expectations = Expectations {
                kind: catalog.series_of(case).kind,
                written: of(listed).map(|listed| listed.expected.as_str()),
                whole_answers: suite.has_rows(),
                accepted: &accepted,
                at_good_end: of(states::get(&self.good_end, case)),
                before: of(before),
            };
            let given = of(ran).context("an outcome is missing")?;
            match expectations.judge(given) {
                Some(verdict) if verdict != *given => new.push((question, verdict)),
                same => drop(self.verdicts.insert(question, same.map_or(Cell::ABSENT, |_| ran))),
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        store::lock(db, Lock::Suite(setup.suite_id)).await?;
        let (questions, new): (Vec<_>, Vec<_>) = new.into_iter().map(|(own, new)| (own, (own.case, new))).unzip();
        let cells = store::outcomes::intern(db, setup.suite_id, new).await?;
        let cells = cells.into_iter().map(|cell| if explains { cell.unexplained() } else { cell });
        self.verdicts.extend(questions.into_iter().zip(cells));
        Ok(())
    }
}

//! Choosing which of a commit's runs count.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_model::base::ids::{SetupId, StateId};
use opwatch_model::plan::Task;
use opwatch_model::protocol::Ending;
use opwatch_model::results::history::RerunResult;
use opwatch_model::results::shard::Shard;
use opwatch_model::{CaseId, CaseSet, Cell};

use crate::store::runs::Run;
use crate::store::setups::{Setup, Setups};

/// A run's cells, and the setup under which it gave them.
pub type Source = (StateId, SetupId);

/// What the runs of one commit come to, before any answer is judged.
#[derive(Default)]
pub struct Sources {
    /// That of the runs which count. `None` if the commit is untested.
    pub setup: Option<SetupId>,
    /// Each shard's.
    pub whole: BTreeMap<Shard, BTreeSet<Source>>,
    /// The cases that were run alone: from the commit's own corpus, and from another's.
    pub added: BTreeSet<Source>,
    pub borrowed: BTreeSet<Source>,
    pub asked: CaseSet,
    /// Each with its first sample.
    pub reruns: Vec<(RerunResult, Option<Source>)>,
    /// A cell of a later commit, and what this one's build made of it.
    pub explanations: Vec<((CaseId, Cell), Cell)>,
    /// The runs of the whole suite that did not happen.
    pub failures: Vec<(SetupId, Ending)>,
    pub clean: bool,
    pub not_repeatable: bool,
    /// The setups of other tools that gave the same answers here.
    pub joined: Vec<SetupId>,
}

/// Whether every shard of a run in `of` parts is among these.
pub fn covered<'a>(shards: impl Iterator<Item = &'a Shard>, of: u16) -> bool {
    shards.filter(|shard| shard.of == of).collect::<BTreeSet<_>>().len() == usize::from(of)
}

impl Sources {
    /// The runs of one tool count: today's if it has run the commit. Otherwise one that is asked as today's is
    /// goes first, and then the one that the config named last, so that a corrected typo never counts again.
    pub fn of(runs: &[Run], setups: &Setups, today: SetupId) -> Self {
        let has_run = |tool: &Setup| runs.iter().any(|run| run.task.is_whole() && tool.runs_like(&setups[run.setup]));
        let earlier = setups.iter().filter(|own| own.suite_id == setups[today].suite_id && has_run(own));
        let mut earlier: Vec<&Setup> = earlier.collect();
        earlier.sort_by_key(|own| !own.asks_like(&setups[today]));
        let mut tools: Vec<SetupId> = vec![today];
        for own in earlier {
            if !tools.iter().any(|&tool| setups[tool].runs_like(own)) {
                tools.push(own.id);
            }
        }
        let mut sources = Self::default();
        for tool in tools {
            let own = |run: &&Run| run.task.is_whole() && setups[tool].runs_like(&setups[run.setup]);
            sources.take_whole(&runs.iter().filter(own).collect::<Vec<_>>(), setups, today);
            if sources.setup.is_some() {
                break;
            }
        }
        sources.take_others(runs, setups);
        sources
    }

    /// A clean build overrules incremental ones, even by failing. A commit that lacks some shard is untested.
    fn take_whole(&mut self, runs: &[&Run], setups: &Setups, today: SetupId) {
        let overrules = |run: &&&Run| run.clean && (run.task == Task::CleanRun || run.state.is_some());
        let cleaned: BTreeSet<Shard> = runs.iter().filter(overrules).map(|run| run.shard).collect();
        self.clean = cleaned.iter().any(|shard| covered(cleaned.iter(), shard.of));
        let mut counted: Vec<&Run> = runs.to_vec();
        counted.retain(|run| run.state.is_some() && (run.clean || !cleaned.contains(&run.shard)));
        let done: BTreeSet<Shard> = counted.iter().map(|run| run.shard).collect();
        counted.retain(|run| covered(done.iter(), run.shard.of));
        // Where an edited corpus gives another result, that is no second sample of the same test.
        let of_today = |run: &&Run| setups[run.setup].files == setups[today].files;
        let shards: Vec<Shard> = counted.iter().copied().filter(of_today).map(|run| run.shard).collect();
        let is_whole = |run: &&Run| of_today(run) && covered(shards.iter(), run.shard.of);
        if counted.iter().any(is_whole) {
            counted.retain(is_whole);
        }
        for run in &counted {
            self.whole.entry(run.shard).or_default().extend(run.state.map(|state| (state, run.setup)));
        }
        self.setup = counted.iter().rfind(|run| !of_today(run)).or(counted.last()).map(|run| run.setup);
        let made_good = |run: &Run| counted.iter().any(|own| (own.setup, own.shard) == (run.setup, run.shard));
        let failed = runs.iter().filter(|run| run.state.is_none() && !made_good(run));
        let failed = failed.filter(|run| !counted.is_empty() || !done.contains(&run.shard));
        self.failures.extend(failed.map(|run| (run.setup, run.ending)));
    }

    fn take_others(&mut self, runs: &[Run], setups: &Setups) {
        let setup = self.setup;
        let same_tool = |run: &Run| setup.is_none_or(|own| setups[own].tool == setups[run.setup].tool);
        let whole = runs.iter().filter(|run| run.task.is_whole() && run.state.is_some());
        let workers: BTreeSet<&str> = whole.map(|run| &*run.worker).collect();
        let agrees =
            |run: &Run| self.whole.get(&run.shard).is_some_and(|own| own.iter().any(|own| Some(own.0) == run.state));
        let is_other =
            |run: &&Run| run.task.is_whole() && setup.is_some_and(|own| !setups[own].runs_like(&setups[run.setup]));
        self.joined = runs.iter().filter(is_other).filter(|run| agrees(run)).map(|run| run.setup).collect();
        for run in runs {
            let (counts, source) = (run.clean || !self.clean, run.state.map(|state| (state, run.setup)));
            match &run.task {
                Task::Explain { cells } => {
                    let asked = cells.iter().map(|&(case, cell)| (case, Cell(cell)));
                    self.explanations.extend(asked.zip(run.explanations.iter().flatten().copied()));
                }
                Task::Repeat { .. } => {
                    if let Some(own) = run.rerun_result.clone().filter(|_| counts) {
                        // The older commit of a pair is run with the newer one's tool on purpose.
                        let (elsewhere, superseded) = (!workers.contains(&*run.worker), !own.older && !same_tool(run));
                        self.reruns.push((RerunResult { elsewhere, superseded, ..own }, source));
                    }
                    self.not_repeatable |= run.ending != Ending::Done && same_tool(run);
                }
                _ if !same_tool(run) => {}
                // A person's rerun gives the commit another chance.
                Task::Run if run.state.is_some() => {
                    self.not_repeatable = false;
                    self.reruns.iter_mut().for_each(|(own, _)| own.superseded = true);
                }
                Task::CleanRun => self.not_repeatable |= run.ending == Ending::Cancelled,
                Task::Borrow { cases, from } if counts || run.ending != Ending::Done => {
                    if *from == run.commit { &mut self.added } else { &mut self.borrowed }.extend(source);
                    self.asked |= cases;
                }
                Task::Run | Task::Borrow { .. } | Task::Trial { .. } | Task::Analysis { .. } => {}
            }
        }
    }

    /// The states that make up the commit's.
    pub fn states(&self) -> impl Iterator<Item = StateId> {
        self.whole.values().flatten().chain(&self.added).chain(&self.borrowed).map(|(state, _)| *state)
    }

    /// Whether some cases may have run twice.
    pub fn may_disagree(&self) -> bool {
        let ways: BTreeSet<u16> = self.whole.keys().map(|shard| shard.of).collect();
        self.whole.values().chain([&self.borrowed]).any(|states| states.len() > 1) || ways.len() > 1
    }
}

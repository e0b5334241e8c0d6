//! Which setup a commit is run under. Old commits keep the one that built their neighbours.

use std::collections::BTreeSet;

use opwatch_model::Commit;
use opwatch_model::base::ids::SetupId;
use opwatch_model::plan::Task;
use opwatch_model::protocol::Ending;

use super::PlanContext;
use super::derive::Ledger;
use crate::store::setups::Setup;

/// How many later tested commits are looked at for one that descends from a commit.
const NEAR: usize = 16;

pub struct Recipes<'a> {
    context: &'a PlanContext<'a>,
    today: &'a Setup,
    ledger: &'a Ledger,
}

impl<'a> Recipes<'a> {
    pub fn new(context: &'a PlanContext<'a>, today: &'a Setup, ledger: &'a Ledger) -> Self {
        Self { context, today, ledger }
    }

    /// The setup of a tested commit's runs.
    pub fn own(&self, commit: Commit) -> Option<&'a Setup> {
        Some(&self.context.setups[self.ledger.sources.get(&commit)?.setup?])
    }

    /// The setups to try on an untested commit, in order. A head or a request shows whether today's
    /// config works, and a request must not get rights that the config has since taken away.
    fn candidates(&self, commit: Commit) -> Vec<&'a Setup> {
        let (context, graph) = (self.context, &self.context.graph);
        if context.heads.contains(&commit) || context.proposals.contains(commit) || !context.has_earlier(self.today) {
            return vec![self.today];
        }
        let later = self.ledger.judged.range(commit..).map(|(&later, _)| later);
        let mut later = later.filter(|&later| !context.proposals.contains(later)).take(NEAR);
        let later = later.find(|&later| graph.is_ancestor(commit, later)).and_then(|later| self.own(later));
        let earlier = graph.first_parents(commit).find_map(|earlier| self.own(earlier));
        later.into_iter().chain([self.today]).chain(earlier).collect()
    }

    /// Whether the commit is known not to run under a setup. Today's gets another try after an edit that may help.
    pub fn has_failed(&self, commit: Commit, setup: &Setup) -> bool {
        let stands = |&(under, ending): &(SetupId, Ending)| {
            let under = &self.context.setups[under];
            let same_limits = || under.spec.recipe == setup.spec.recipe && under.environment == setup.environment;
            let limits =
                |own: &'a Setup| (own.spec.suite.timeout, own.spec.suite.suite_timeout, &own.spec.suite.labels);
            let same_suite = || limits(under) == limits(self.today) && under.files == setup.files;
            under.tool == setup.tool
                && match ending {
                    _ if setup.id != self.today.id => true,
                    Ending::Cancelled | Ending::Withdrawn => true,
                    Ending::BuildFailed => same_limits(),
                    _ => same_limits() && same_suite(),
                }
        };
        self.ledger.sources.get(&commit).is_some_and(|sources| sources.failures.iter().any(stands))
    }

    /// A run of a tested commit brings it up to date. Any other work on it uses the build that it has.
    pub fn choose(&self, commit: Commit, task: &Task) -> SetupId {
        let setup = match (self.own(commit), task) {
            (Some(own), Task::CleanRun) => own,
            (Some(own), _) if *task != Task::Run && own.tool != self.today.tool => own,
            (Some(_), _) => self.today,
            (None, _) => {
                self.candidates(commit).into_iter().find(|own| !self.has_failed(commit, own)).unwrap_or(self.today)
            }
        };
        setup.id
    }
}

/// Notes which of some commits failed, and which ran under an earlier tool. Returns whether any has or had
/// one, which bears on every case.
pub fn sort_commits(context: &PlanContext, today: &Setup, ledger: &mut Ledger, commits: &BTreeSet<Commit>) -> bool {
    let mut any_earlier = false;
    for &commit in commits {
        let recipes = Recipes::new(context, today, ledger);
        let earlier = recipes.own(commit).filter(|own| !own.runs_like(today));
        let number = |own: &Setup| {
            context.setups.iter().filter(|other| other.runs_like(own)).map(|other| other.id.0 as usize).min()
        };
        let is_outdated = earlier.is_some() && !recipes.has_failed(commit, today);
        let earlier_number = earlier.and_then(number);
        let (sources, evidence) = (&ledger.sources[&commit], &mut ledger.history.evidence);
        any_earlier |= evidence.earlier_tools.remove(&commit).or(earlier_number).is_some();
        evidence.earlier_tools.extend(earlier_number.map(|way| (commit, way)));
        evidence.joined.extract_if((commit, 0)..=(commit, usize::MAX), |_| true).for_each(drop);
        evidence.joined.extend(sources.joined.iter().filter_map(|&own| Some((commit, number(&context.setups[own])?))));
        let has_failed = sources.setup.is_none() && !sources.failures.is_empty();
        for (set, holds) in [(&mut evidence.outdated, is_outdated), (&mut ledger.failed, has_failed)] {
            if holds {
                set.insert(commit)
            } else {
                set.remove(&commit)
            };
        }
    }
    any_earlier
}

/// Notes the commits that no setup can run.
pub fn find_hopeless(context: &PlanContext, today: &Setup, ledger: &mut Ledger) {
    let recipes = Recipes::new(context, today, ledger);
    let is_hopeless =
        |&commit: &Commit| recipes.candidates(commit).iter().all(|setup| recipes.has_failed(commit, setup));
    ledger.history.evidence.not_run = ledger.failed.iter().copied().filter(is_hopeless).collect();
}

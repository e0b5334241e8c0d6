//! The four promises, checked against the world's truth once the work has settled.

use anyhow::{Result, ensure};
use opwatch_model::findings::regression::Triage;
use opwatch_model::plan::Stage;
use opwatch_model::protocol::Work;

use super::Life;
use super::steps::Step;
use super::world::{BRANCHES, CorpusKind, MISTYPED, Typo, bytes, number};
use crate::queries::standing;
use crate::store;
use crate::store::regressions::Regression;

fn opcodes(regression: &Regression) -> impl Iterator<Item = usize> {
    regression.found.opcodes.iter().map(|name| name[2..].parse().unwrap())
}

impl Life<'_> {
    pub async fn regressions(&self) -> Result<Vec<Regression>> {
        Ok(store::regressions::list(&mut *self.rig.app.db().await?, self.rig.project().id, None).await?)
    }

    /// The regressions in which an opcode may still fail on a branch.
    pub async fn open_on(&self, branch: usize, opcode: usize) -> Result<Vec<Regression>> {
        let mut all = self.regressions().await?;
        all.retain(|own| {
            own.found.open_on.iter().any(|name| name == BRANCHES[branch]) && opcodes(own).any(|own| own == opcode)
        });
        // A regression stays open for its other cases.
        all.retain(|own| {
            own.found.opcodes.len() == 1
                || self.world.tree(self.world.heads[branch]).answers[opcode] != 0 && !self.is_accepted(branch, opcode)
        });
        Ok(all)
    }

    /// Neither the machine nor an acceptance has ever touched the opcode.
    pub fn is_plain(&self, opcode: usize) -> bool {
        !self.noisy.contains(&opcode) && !self.ever_accepted.contains(&opcode)
    }

    fn is_accepted(&self, branch: usize, opcode: usize) -> bool {
        let answer = bytes(opcode, self.world.tree(self.world.heads[branch]).answers[opcode]);
        self.accepted.iter().any(|(_, _, own)| *own == answer)
    }

    /// The opcodes that a branch's corpus shows to be wrong, and that were right at the first commit.
    fn broken(&self, branch: usize) -> Vec<usize> {
        let (world, head) = (&self.world, self.world.heads[branch]);
        let rows = world.rows_at(head).iter().filter(|(_, expected)| **expected != Some(MISTYPED));
        let broken = rows.map(|(&opcode, _)| opcode).filter(|&opcode| world.tree(head).answers[opcode] != 0);
        broken.filter(|&opcode| !self.is_accepted(branch, opcode) && world.miscompiled != Some(opcode)).collect()
    }

    async fn green_means_right(&self) -> Result<()> {
        let (db, project) = (&mut *self.rig.app.db().await?, self.rig.project().id);
        let refs = store::projects::refs(db, project).await?;
        for (branch, standing) in standing::of(db, project, &refs.iter().collect::<Vec<_>>()).await?.iter().enumerate()
        {
            let (name, broken, runs) =
                (BRANCHES[branch], self.broken(branch), self.world.runs_today(self.world.heads[branch]));
            let is_green = standing.words() == "no regressions";
            let is_meant = self.world.config.typo == Some(Typo::Flag) && !self.accepted.is_empty();
            ensure!(!is_green || runs || is_meant, "{name} is green, and its head does not run");
            ensure!(!is_green || broken.is_empty() || is_meant, "{name} is green, and {broken:?} are broken");
            ensure!(standing.words() != "testing", "{name} is being tested for ever");
        }
        Ok(())
    }

    async fn blame_is_proven(&self, regressions: &[Regression]) -> Result<()> {
        let world = &self.world;
        for own in regressions {
            let Some(culprit) = own.found.culprit().map(|commit| commit as usize) else { continue };
            let differs = |opcode: usize| {
                world.nodes[culprit]
                    .parents
                    .iter()
                    .any(|&parent| world.tree(parent).answers[opcode] != world.tree(culprit).answers[opcode])
            };
            ensure!(
                opcodes(own).any(differs),
                "#{} blames {culprit}, which changes none of {:?}",
                own.id,
                own.found.opcodes
            );
        }
        for branch in (0..world.heads.len()).filter(|&branch| world.runs_today(world.heads[branch])) {
            for opcode in self.broken(branch).into_iter().filter(|&opcode| self.is_plain(opcode)) {
                let open = self.open_on(branch, opcode).await?;
                let searched = |own: &Regression| {
                    // A merged branch may have forked from a commit that does not build.
                    let is_hidden = |commit: usize| {
                        world.nodes[commit].parents.iter().chain([&commit]).any(|&own| !world.runs_today(own))
                    };
                    let is_known = own.found.stage == Stage::Found
                        || own.found.candidates.iter().any(|&commit| is_hidden(commit as usize));
                    is_known
                        && own.found.candidates.iter().any(|&commit| {
                            world.changes(commit as usize, opcode) || world.nodes[commit as usize].parents.len() > 1
                        })
                };
                ensure!(
                    open.iter().any(searched),
                    "op{opcode} is broken on {}, and its culprit is not named",
                    BRANCHES[branch]
                );
            }
        }
        Ok(())
    }

    /// A regression that is open on a branch has a case that is wrong there.
    fn no_false_alarm(&self, regressions: &[Regression]) -> Result<()> {
        for branch in (0..self.world.heads.len()).filter(|&branch| self.world.runs_today(self.world.heads[branch])) {
            let head = self.world.heads[branch];
            for own in regressions.iter().filter(|own| own.found.open_on.iter().any(|name| name == BRANCHES[branch])) {
                let may_fail = |opcode: usize| {
                    let is_unjudged = match self.world.rows_at(head).get(&opcode) {
                        Some(expected) => *expected == Some(MISTYPED),
                        None => self.world.kind == CorpusKind::InTree,
                    };
                    self.world.tree(head).answers[opcode] != 0 || !self.is_plain(opcode) || is_unjudged
                };
                ensure!(
                    opcodes(own).any(may_fail),
                    "#{} is open on {}, where its cases are right",
                    own.id,
                    BRANCHES[branch]
                );
            }
        }
        Ok(())
    }

    fn only_evidence_changes_history(
        &self,
        step: &Step,
        before: &[Regression],
        now: &[Regression],
        jobs: usize,
    ) -> Result<()> {
        let done = &self.rig.jobs[self.rig.jobs.len() - jobs..];
        let is_outside = self.world.kind == CorpusKind::Outside;
        let all_run = self.world.heads.iter().all(|&head| self.world.runs_today(head));
        let runs_nothing = matches!(step, Step::Restart | Step::Rename | Step::Triage(_));
        ensure!(!runs_nothing || done.is_empty(), "{step:?} ran {jobs} jobs");
        if matches!(step, Step::EditTimeout | Step::EditLabels | Step::ToggleExpectation(_)) && is_outside && all_run {
            let known = |commit: &str| {
                self.rig.jobs[..self.rig.jobs.len() - jobs]
                    .iter()
                    .any(|job| job.commit == commit && job.recipe.build == done[0].recipe.build)
            };
            let again = done.iter().find(|job| {
                matches!(job.work, Work::All) && known(&job.commit) && self.world.runs_today(number(&job.commit))
            });
            ensure!(again.is_none(), "{step:?} ran commit {} again", again.unwrap().commit);
        }
        let is_edit = matches!(
            step,
            Step::EditTimeout
                | Step::EditLabels
                | Step::EditBuild
                | Step::ChangeEnvironment
                | Step::Mistype(_)
                | Step::ToggleExpectation(_)
        );
        for (old, new) in before.iter().zip(now).filter(|(old, _)| old.found.culprit().is_some()) {
            let facts = |own: &Regression| (own.found.culprit(), own.found.state, own.triage);
            let is_plain = opcodes(old).all(|opcode| self.is_plain(opcode));
            let stays = runs_nothing && !matches!(step, Step::Triage(_)) || is_edit && is_plain && self.was_steady;
            ensure!(
                !stays || facts(old) == facts(new),
                "{step:?} changed #{} from {:?} to {:?}",
                old.id,
                facts(old),
                facts(new)
            );
        }
        for own in now.iter().filter(|own| own.triage != Triage::New && own.found.culprit().is_some()) {
            // A regression that nobody triaged may have split from one that somebody did.
            let given = || self.triaged.iter().filter(|(id, _)| **id == own.id || !self.triaged.contains_key(&own.id));
            let seen = |opcode: &String| given().any(|(_, opcodes)| opcodes.contains(opcode));
            ensure!(
                own.found.opcodes.iter().all(seen),
                "#{} has triage that nobody gave to {:?}",
                own.id,
                own.found.opcodes
            );
        }
        for id in self.triaged.keys() {
            ensure!(now.iter().any(|own| own.id == *id && own.triage != Triage::New), "#{id} has lost its triage");
        }
        Ok(())
    }

    /// A triaged break of `main` alone, whose wrong answers outlive a force-push, is still that regression.
    fn a_rewritten_culprit_keeps_its_triage(&self, before: &[Regression], now: &[Regression]) -> Result<()> {
        let (world, on_main) = (&self.world, [BRANCHES[0]]);
        let head = world.heads[0];
        for (old, new) in before.iter().zip(now).filter(|(old, _)| old.triage != Triage::New) {
            let Some(culprit) = old.found.culprit().map(|commit| commit as usize) else { continue };
            let outlives = |opcode: usize| {
                let answer = world.tree(culprit).answers[opcode];
                let is_as_broken = |commit: usize| world.tree(commit).answers[opcode] == answer;
                let breaks = world.line(head).take_while(|&commit| is_as_broken(commit)).last();
                let is_plain_break = |commit: usize| {
                    let &[parent] = &world.nodes[commit].parents[..] else { return false };
                    world.tree(parent).answers[opcode] == 0
                        && [commit, parent].map(|own| world.runs_today(own)) == [true; 2]
                };
                self.is_plain(opcode) && self.broken(0).contains(&opcode) && breaks.is_some_and(is_plain_break)
            };
            let is_held_by_dev = world.heads.get(1).is_some_and(|&dev| world.holds(dev, culprit));
            let stands = old.found.open_on == on_main && !is_held_by_dev && opcodes(old).all(outlives);
            let all_run = self.was_steady && world.runs_today(head);
            ensure!(!stands || !all_run || new.found.open_on == on_main, "#{} did not follow its culprit", old.id);
        }
        Ok(())
    }

    async fn nothing_is_dropped(&self) -> Result<()> {
        let (db, project) = (&mut *self.rig.app.db().await?, self.rig.project().id);
        for &head in self.world.heads.iter().filter(|&&head| self.world.runs_today(head)) {
            let result = store::results::shown(db, project, Some(&[head as u32])).await?.pop();
            let Some(result) = result else { anyhow::bail!("the head {head} has no result") };
            let listed = self.rig.app.states.load(db, result.state).await?.iter().filter(|cell| cell.listed()).count();
            ensure!(listed == self.world.rows_at(head).len(), "the head {head} has {listed} cases");
        }
        Ok(())
    }

    /// `before` are the regressions as the step found them, if the work had settled then.
    pub async fn check(&self, step: &Step, before: Option<&[Regression]>, jobs: usize) -> Result<Vec<Regression>> {
        let now = self.regressions().await?;
        self.green_means_right().await?;
        self.blame_is_proven(&now).await?;
        self.no_false_alarm(&now)?;
        before.iter().try_for_each(|before| self.only_evidence_changes_history(step, before, &now, jobs))?;
        if let (Step::ForcePush(..), Some(before)) = (step, before) {
            self.a_rewritten_culprit_keeps_its_triage(before, &now)?;
        }
        self.nothing_is_dropped().await?;
        self.rig.plan_afresh().await?;
        Ok(now)
    }
}

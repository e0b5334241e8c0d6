//! What happens in a life. Any step makes sense after any other, so that a life can be shrunk.

use anyhow::{Result, ensure};
use fastrand::Rng;
use opwatch_model::base::ids::RegressionId;
use opwatch_model::findings::gate::GateState;
use opwatch_model::findings::regression::{State, Triage};

use super::Life;
use super::world::{CorpusKind, MISTYPED, Mishap, OPCODES, START, Typo};
use crate::commands::acceptances::{self, AcceptRequest};
use crate::commands::gates;
use crate::commands::triage::{TriageRequest, triage};
use crate::store;
use crate::store::acceptances::Subject;

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Idle,
    Break(usize),
    /// Breaks an opcode, and the last one, which is in no corpus at first.
    BreakTwo(usize),
    Fix(usize),
    /// Takes back the commit before.
    Revert,
    /// This commit alone does not build.
    Unbuildable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Landing {
    Never,
    Merge,
    Squash,
    Rebase,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// To `main` or to `dev`, which the first push to it makes.
    Push(usize, Vec<Edit>),
    /// Of a branch that forked so many commits back.
    Merge(usize, Vec<Edit>),
    /// Of `dev` into `main`, which may keep its own answers.
    MergeDev(bool),
    /// Rewrites so many commits of `main`, and may drop the first.
    ForcePush(usize, bool),
    /// Adds a case, or deletes it.
    ToggleCase(usize),
    /// Mistypes an expectation, or corrects it.
    ToggleExpectation(usize),
    Rename,
    EditTimeout,
    EditLabels,
    EditBuild,
    ChangeEnvironment,
    Mistype(Typo),
    CorrectConfig,
    MoveToCmake,
    /// A request that breaks an opcode, whether it is accepted, and how it lands.
    Request(usize, bool, Landing),
    /// Of the nth open regression, or the nth acceptance.
    Accept(usize),
    Undo(usize),
    Triage(usize),
    Mishap(Mishap),
    Toolchain(Option<usize>),
    Restart,
}

impl Step {
    pub fn random(rng: &mut Rng) -> Self {
        let edits = |rng: &mut Rng, most: usize| {
            let edit = |rng: &mut Rng| match rng.u8(..20) {
                0..3 => Edit::Break(rng.usize(..OPCODES)),
                3 => Edit::BreakTwo(rng.usize(..OPCODES)),
                4..10 => Edit::Fix(rng.usize(..OPCODES)),
                10 => Edit::Revert,
                11 => Edit::Unbuildable,
                _ => Edit::Idle,
            };
            (0..rng.usize(1..=most)).map(|_| edit(rng)).collect()
        };
        let (opcode, nth) = (rng.usize(..OPCODES), rng.usize(..8));
        let landing = [Landing::Never, Landing::Merge, Landing::Squash, Landing::Rebase][rng.usize(..4)];
        match rng.u8(..60) {
            0 => Self::MergeDev(rng.bool()),
            1..14 => Self::Push(0, edits(rng, 3)),
            14..16 => Self::Push(0, edits(rng, 12)),
            16..19 => Self::Push(1, edits(rng, 3)),
            19..22 => Self::Merge(rng.usize(..4), edits(rng, 3)),
            22..25 => Self::ForcePush(rng.usize(1..8), rng.bool()),
            25..28 => Self::ToggleCase(opcode),
            28 => Self::ToggleCase(OPCODES - 1),
            29..31 => Self::ToggleExpectation(opcode),
            31 => Self::Rename,
            32 => Self::EditTimeout,
            33 => Self::EditLabels,
            34 => Self::EditBuild,
            35 => Self::ChangeEnvironment,
            36 => Self::Mistype([Typo::Build, Typo::Command, Typo::Flag][rng.usize(..3)]),
            37..43 => Self::CorrectConfig,
            43 => Self::MoveToCmake,
            44..48 => Self::Request(opcode, rng.bool(), landing),
            48 => Self::Accept(nth),
            49 => Self::Undo(nth),
            50..53 => Self::Triage(nth),
            53..55 => Self::Mishap([Mishap::Flake(opcode), Mishap::Stall, Mishap::CouldNotRun][rng.usize(..3)]),
            55 => Self::Toolchain(Some(opcode)),
            56..58 => Self::Toolchain(None),
            _ => Self::Restart,
        }
    }
}

impl Life<'_> {
    /// Returns the last of the new commits.
    fn commit_all(&mut self, mut head: usize, edits: &[Edit]) -> usize {
        for &edit in edits {
            let (new, parent) = (self.world.new_answer(), self.world.line(head).nth(1).unwrap_or(head));
            let earlier = self.world.tree(parent).answers;
            head = self.world.commit(&[head], |tree| {
                tree.compiles = !matches!(edit, Edit::Unbuildable);
                match edit {
                    Edit::Break(opcode) => tree.answers[opcode] = new,
                    Edit::BreakTwo(opcode) => (tree.answers[opcode], tree.answers[OPCODES - 1]) = (new, new),
                    Edit::Fix(opcode) => tree.answers[opcode] = 0,
                    Edit::Revert => tree.answers = earlier,
                    Edit::Idle | Edit::Unbuildable => {}
                }
            });
        }
        head
    }

    /// Commits what changed from `old` to `new` on top of `parents[0]`.
    fn apply(&mut self, parents: &[usize], old: usize, new: usize) -> usize {
        let (old, new) = (self.world.tree(old).clone(), self.world.tree(new).clone());
        self.world.commit(parents, |tree| {
            (0..OPCODES)
                .filter(|&at| old.answers[at] != new.answers[at])
                .for_each(|at| tree.answers[at] = new.answers[at]);
            tree.rows = if old.rows == new.rows { tree.rows.clone() } else { new.rows };
            (tree.compiles, tree.uses_cmake) = (new.compiles, tree.uses_cmake || new.uses_cmake);
        })
    }

    fn force_push(&mut self, length: usize, drops_first: bool) {
        let line: Vec<usize> =
            self.world.line(self.world.heads[0]).filter(|&at| at >= START).take(length + 1).collect();
        let mut head = line[line.len() - 1];
        for (at, pair) in line.windows(2).rev().enumerate() {
            let moves = self.world.tree(pair[0]).uses_cmake != self.world.tree(pair[1]).uses_cmake;
            head = if at == 0 && drops_first && !moves { head } else { self.apply(&[head], pair[1], pair[0]) };
        }
        self.world.heads[0] = head;
    }

    async fn toggle_row(&mut self, opcode: usize, new: Option<Option<u16>>) -> Result<()> {
        let edit = |rows: &mut super::world::Rows| {
            rows.remove(&opcode);
            rows.extend(new.map(|expected| (opcode, expected)));
        };
        match self.world.kind {
            CorpusKind::InTree => {
                self.world.heads[0] = self.world.commit(&[self.world.heads[0]], |tree| edit(&mut tree.rows))
            }
            _ => edit(&mut self.world.rows),
        }
        self.rig.read_corpus(&self.world).await
    }

    async fn gate_state(&mut self, gate: opwatch_model::base::ids::GateId) -> Result<GateState> {
        self.rig.settle(&mut self.world).await?;
        let gate = store::gates::get(&mut *self.rig.app.db().await?, self.rig.project().id, gate).await?;
        Ok(gate.unwrap().verdict.state)
    }

    async fn request(&mut self, opcode: usize, accepts: bool, landing: Landing) -> Result<()> {
        let (base, may_not_run) = (self.world.heads[0], self.world.mishap == Some(Mishap::CouldNotRun));
        let head = self.commit_all(base, &[Edit::Break(opcode)]);
        self.rig.fetch(&self.world).await?;
        let gate = gates::open_at(&self.rig.app, self.rig.project(), [head as u32, base as u32], None, "ci").await?;
        let state = self.gate_state(gate).await?;
        let is_tested = self.world.rows_at(base).get(&opcode).is_some_and(|expected| *expected != Some(MISTYPED));
        let breaks = is_tested && self.world.tree(base).answers[opcode] == 0 && self.is_plain(opcode);
        let runs = self.world.runs_today(head) && self.world.runs_today(base);
        let is_unknown = may_not_run && state == GateState::NoVerdict;
        ensure!(
            !breaks || !runs || state == GateState::Fail || is_unknown,
            "a gate over a break of op{opcode} says {state}"
        );
        ensure!(self.world.config.typo != Some(Typo::Build) || state != GateState::Pass, "a gate passes with no build");
        let accepts = accepts && state == GateState::Fail;
        if accepts {
            self.accept(Subject::Gate(gate)).await?;
            let state = self.gate_state(gate).await?;
            ensure!(state != GateState::Fail, "an accepted gate still fails");
        }
        let onto = if landing == Landing::Rebase { self.commit_all(base, &[Edit::Idle]) } else { base };
        self.world.heads[0] = match landing {
            Landing::Never => return Ok(()),
            Landing::Merge => self.apply(&[onto, head], base, head),
            Landing::Squash | Landing::Rebase => self.apply(&[onto], base, head),
        };
        if accepts && breaks && runs {
            self.rig.fetch(&self.world).await?;
            self.rig.settle(&mut self.world).await?;
            ensure!(self.open_on(0, opcode).await?.is_empty(), "op{opcode} is broken after its accepted change landed");
        }
        Ok(())
    }

    async fn accept(&mut self, subject: Subject) -> Result<()> {
        let (app, project) = (&self.rig.app, self.rig.project());
        let Ok(id) = acceptances::accept(app, project, "maintainer", subject, &AcceptRequest::default()).await else {
            return Ok(());
        };
        let db = &mut *app.db().await?;
        for (suite, cells) in store::acceptances::failures(db, &[id]).await? {
            let cases: Vec<_> = cells.iter().map(|(case, _)| *case).collect();
            let outcomes = store::outcomes::load(db, suite, &cases).await?;
            let catalog = app.catalogs.get(db, suite).await?;
            for (case, cell) in cells {
                let opcode = catalog.opcode(case)[2..].parse()?;
                self.accepted.push((id, opcode, outcomes.of(case, cell).unwrap().observed.clone()));
                self.ever_accepted.insert(opcode);
            }
        }
        Ok(())
    }

    async fn nth_open(&self, nth: usize) -> Result<Option<RegressionId>> {
        let all = self.regressions().await?;
        let open: Vec<_> = all.iter().filter(|own| own.found.state == State::Open).collect();
        Ok(open.get(nth % open.len().max(1)).map(|own| own.id))
    }

    pub async fn take(&mut self, step: &Step) -> Result<()> {
        let (main, before) = (self.world.heads[0], self.world.toml("") + &self.world.config.environment.to_string());
        match *step {
            Step::Push(branch, ref edits) => {
                self.world.heads.resize(self.world.heads.len().max(branch + 1), main);
                self.world.heads[branch] = self.commit_all(self.world.heads[branch], edits);
            }
            Step::Merge(back, ref edits) => {
                let fork = self.world.line(main).take(back + 1).last().unwrap();
                let tip = self.commit_all(fork, edits);
                self.world.heads[0] = self.apply(&[main, tip], fork, tip);
            }
            Step::MergeDev(keeps_own) => {
                if let Some(&dev) = self.world.heads.get(1).filter(|&&dev| dev != main) {
                    let answers = self.world.tree(if keeps_own { main } else { dev }).answers;
                    self.world.heads[0] = self.world.commit(&[main, dev], |tree| tree.answers = answers);
                }
            }
            Step::ForcePush(length, drops_first) => self.force_push(length, drops_first),
            Step::ToggleCase(_) | Step::ToggleExpectation(_) if self.world.kind == CorpusKind::InputsAlone => {}
            Step::ToggleCase(opcode) => {
                let rows = self.world.rows_at(main);
                self.toggle_row(opcode, Some(Some(0)).filter(|_| !rows.contains_key(&opcode) || rows.len() < 4))
                    .await?;
            }
            Step::ToggleExpectation(opcode) => {
                // In a repository, a break under an edited expectation is a matter for review, and no regression.
                if let (Some(&old), CorpusKind::Outside) = (self.world.rows.get(&opcode), self.world.kind) {
                    self.toggle_row(opcode, Some(Some(if old == Some(0) { MISTYPED } else { 0 }))).await?;
                }
            }
            Step::Rename => self.world.config.name += 1,
            Step::EditTimeout => self.world.config.timeout += 1,
            Step::EditLabels => self.world.config.label ^= true,
            Step::EditBuild => self.world.config.flags += 1,
            Step::ChangeEnvironment => self.world.config.environment += 1,
            Step::Mistype(typo) => self.world.config.typo = Some(typo),
            Step::CorrectConfig => self.world.config.typo = None,
            Step::MoveToCmake => {
                self.world.heads[0] = self.world.commit(&[main], |tree| tree.uses_cmake = true);
                self.world.config.uses_cmake = true;
            }
            Step::Request(opcode, accepts, landing) => self.request(opcode, accepts, landing).await?,
            Step::Accept(nth) => {
                if let Some(id) = self.nth_open(nth).await? {
                    self.accept(Subject::Regression(id)).await?;
                }
            }
            Step::Undo(nth) => {
                if let Some(&(id, ..)) = self.accepted.get(nth % self.accepted.len().max(1)) {
                    acceptances::undo(&self.rig.app, self.rig.project(), "maintainer", id).await?;
                    self.accepted.retain(|own| own.0 != id);
                }
            }
            Step::Triage(nth) => {
                if let Some(id) = self.nth_open(nth).await? {
                    let request = TriageRequest { triage: Some(Triage::Acknowledged), ..TriageRequest::default() };
                    triage(&self.rig.app, self.rig.project(), "maintainer", id, request).await?;
                    let own = self.regressions().await?.into_iter().find(|own| own.id == id).unwrap();
                    self.triaged.entry(id).or_default().extend(own.found.opcodes);
                }
            }
            Step::Mishap(mishap) => {
                self.world.mishap = Some(mishap);
                self.noisy
                    .extend((0..OPCODES).filter(|&opcode| [Mishap::Stall, Mishap::Flake(opcode)].contains(&mishap)));
            }
            Step::Toolchain(opcode) => {
                self.world.miscompiled = opcode;
                self.noisy.extend(opcode);
            }
            Step::Restart => self.rig.restart(&self.world).await?,
        }
        if before != self.world.toml("") + &self.world.config.environment.to_string() {
            self.rig.restart(&self.world).await?;
        }
        self.rig.fetch(&self.world).await
    }
}

//! Random lives of a toy project whose truth is known, lived against the real scheduler and store.
//!
//! `OPWATCH_LIVES=0..1000` chooses the seeds. A life that breaks a promise is printed with as few steps as still do.

mod known;
mod pages;
mod promises;
mod rig;
mod steps;
mod worker;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result};
use fastrand::Rng;
use opwatch_model::base::ids::{AcceptanceId, RegressionId};

use self::rig::Rig;
use self::steps::Step;
use self::world::{CorpusKind, Typo, World};
use crate::Database;

const STEPS: usize = 50;
/// So many lives share a database.
const BATCH: usize = 10;

/// A step, and how many jobs are done before the next. With `None`, all are.
type Turn = (Step, Option<usize>);

pub struct Life<'a> {
    world: World,
    rig: Rig<'a>,
    /// The opcodes whose answers the machine has ever changed.
    noisy: BTreeSet<usize>,
    /// The answers that are accepted, each with its opcode.
    accepted: Vec<(AcceptanceId, usize, String)>,
    ever_accepted: BTreeSet<usize>,
    /// The opcodes that each regression had when it was triaged.
    triaged: BTreeMap<RegressionId, BTreeSet<String>>,
    /// A mistyped config or expectation has, at some time, made right answers look wrong.
    was_misled: bool,
    /// Before the step in hand, every head ran, and no expectation was mistyped.
    was_steady: bool,
    reads_pages: bool,
}

impl Life<'_> {
    async fn live(&mut self, turns: &[Turn]) -> Result<()> {
        self.rig.settle(&mut self.world).await?;
        let mut before = Some(Vec::new());
        for (at, (step, jobs)) in turns.iter().enumerate() {
            let (done, world) = (self.rig.jobs.len(), &self.world);
            self.was_steady = world.heads.iter().all(|&head| world.runs_today(head))
                && world.rows.values().all(|expected| *expected != Some(world::MISTYPED));
            self.was_misled |= matches!(step, Step::Mistype(Typo::Command | Typo::Flag) | Step::ToggleExpectation(_));
            let turn = async {
                self.take(step).await?;
                if let Some(jobs) = jobs {
                    for _ in 0..*jobs {
                        self.rig.work(&mut self.world).await?;
                    }
                    return Ok(None);
                }
                self.rig.settle(&mut self.world).await?;
                self.check(step, before.as_deref(), self.rig.jobs.len() - done).await.map(Some)
            };
            before = turn.await.with_context(|| format!("at step {at}"))?;
        }
        if self.reads_pages {
            self.rig.settle(&mut self.world).await?;
            self.check_pages().await.context("on the pages")?;
        }
        Ok(())
    }

    async fn account(&self) -> Result<String> {
        let mut text = format!("heads {:?}, {:?}\n", self.world.heads, self.world.config);
        for (at, node) in self.world.nodes.iter().enumerate() {
            let world::Tree { answers, compiles, uses_cmake, .. } = &node.tree;
            writeln!(
                text,
                "commit {at} after {:?}: {answers:?}, compiles {compiles}, cmake {uses_cmake}",
                node.parents
            )?;
        }
        for job in &self.rig.jobs {
            let work = serde_json::to_value(&job.work)?;
            let (beside, build) = (work["beside"]["commit"].as_str().map(world::number), &job.recipe.build);
            writeln!(
                text,
                "job {} at {:?} beside {beside:?}: {build:?} {:?}",
                work["do"],
                world::number(&job.commit),
                job.suite.command
            )?;
        }
        for own in self.regressions().await? {
            let found = own.found;
            writeln!(
                text,
                "#{} {} {} {:?} at {:?} on {:?}, {}",
                own.id, found.state, found.stage, found.opcodes, found.candidates, found.open_on, own.triage
            )?;
        }
        Ok(text)
    }
}

/// The promise that a life breaks, and an account of how it ended.
async fn broken_promise(
    database: &Database,
    kind: CorpusKind,
    turns: &[Turn],
    reads_pages: bool,
) -> Option<(anyhow::Error, String)> {
    let world = World::new(kind);
    let rig = Rig::new(database, &world).await.unwrap();
    let (noisy, accepted, ever_accepted, triaged) = Default::default();
    let mut life =
        Life { world, rig, noisy, accepted, ever_accepted, triaged, was_misled: false, was_steady: true, reads_pages };
    let error = life.live(turns).await.err()?;
    Some((error, life.account().await.unwrap()))
}

/// Drops ever smaller stretches of steps, for as long as some promise is still broken.
async fn shrink(database: &Database, kind: CorpusKind, mut turns: Vec<Turn>) -> Vec<Turn> {
    for length in [16, 8, 4, 2, 1] {
        let mut end = turns.len();
        while end > 0 {
            let start = end.saturating_sub(length);
            let fewer = [&turns[..start], &turns[end..]].concat();
            if broken_promise(database, kind, &fewer, true).await.is_some() {
                turns = fewer;
            }
            end = start;
        }
    }
    turns
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_life_breaks_a_promise() {
    let lives = std::env::var("OPWATCH_LIVES").unwrap_or("0..4".into());
    let [first, end] = <[&str; 2]>::from(lives.split_once("..").unwrap()).map(|seed| seed.parse::<u64>().unwrap());
    let mut wrong = Vec::new();
    for seeds in (first..end).collect::<Vec<_>>().chunks(BATCH) {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::own(&folder.path().join("data"), None).await.unwrap();
        for sql in ["ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()"] {
            sqlx::raw_sql(sql).execute(&database.pool).await.unwrap();
        }
        for &seed in seeds {
            let mut rng = Rng::with_seed(seed);
            let kind = [CorpusKind::Outside, CorpusKind::InTree, CorpusKind::Outside, CorpusKind::InputsAlone]
                [seed as usize % 4];
            let turn = |_| (Step::random(&mut rng), (rng.u8(..6) == 0).then(|| rng.usize(..4)));
            let turns: Vec<Turn> = (0..STEPS).map(turn).collect();
            if broken_promise(&database, kind, &turns, true).await.is_some() {
                let turns = shrink(&database, kind, turns).await;
                let (error, account) = broken_promise(&database, kind, &turns, true).await.unwrap();
                eprintln!("seed {seed}, {kind:?}: {error:#}\n{turns:?}\n{account}");
                wrong.push(seed);
            }
        }
        database.close().await;
        eprintln!("lived {seeds:?}");
    }
    assert!(wrong.is_empty(), "the lives with these seeds broke a promise: {wrong:?}");
}

//! Finding the guilty hunks of a culprit, or of a request that fails its gate.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use opwatch_corpus::SuiteExt;
use opwatch_git::Repo;
use opwatch_git::edits::{Change, Changes};
use opwatch_model::findings::diagnosis::GuiltyHunk;
use opwatch_model::plan::Task;
use opwatch_model::plan::hunks::{self, Edits, Question, Seen};
use opwatch_model::results::verdict::Answer;
use opwatch_model::{CaseId, CaseSet};

use super::clues::Clues;
use super::trials::{self, Bench, Tried};
use crate::error::Result;
use crate::queries::Reader;
use crate::queries::diagnosis::{Broken, Subject};
use crate::store::jobs::Wanted;
use crate::store::{self, states};

/// The most cases of one suite that each trial runs, and the most hunks that are given.
const MOST_CASES: usize = 1000;
const MOST_HUNKS: usize = 200;

pub struct Guilty {
    pub builds: usize,
    /// The jobs of the next trial. Until there are none, the rest is empty.
    pub wanted: Vec<Wanted>,
    pub edits: Edits,
    pub hunks: Vec<GuiltyHunk>,
    pub is_smallest: bool,
}

/// A case that broke, and all its words.
struct Sample {
    opcode: String,
    text: String,
}

/// The first case of each opcode comes before the second of any.
async fn bench(reader: &mut Reader<'_>, subject: &Subject, broken: &Broken) -> Result<Bench> {
    let (track, at) = (broken.track, subject.bad);
    let (catalog, mut turns) =
        (reader.app.catalogs.get(&mut reader.db, track.suite).await?, HashMap::<&str, usize>::new());
    let mut turn = |case: CaseId| (*turns.entry(catalog.opcode(case)).and_modify(|own| *own += 1).or_default(), case);
    let cases: CaseSet = broken
        .cases
        .iter()
        .map(&mut turn)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .take(MOST_CASES)
        .map(|own| own.1)
        .collect();
    let today = reader.setup(track.suite)?;
    let setup = reader
        .results(Some(&[at]))
        .await?
        .iter()
        .find(|own| own.suite == track.suite)
        .map_or(today.id, |own| own.setup);
    let cells = reader.app.states.load(&mut reader.db, broken.state).await?;
    let borrowed: CaseSet = cases.iter().filter(|&case| states::get(&cells, case).borrowed()).collect();
    let lender = |run: store::runs::Run| match run.task {
        Task::Borrow { cases: lent, from } if 2 * borrowed.len() > cases.len() && !lent.is_disjoint(&borrowed) => {
            Some(from)
        }
        _ => None,
    };
    let lent = store::runs::of_track(&mut reader.db, track, Some(&[at])).await?.into_iter().find_map(lender);
    let from = today.spec.suite.rules(&reader.project.config).can_borrow.then_some(lent.unwrap_or(at));
    Ok(Bench { track, setup, at, cases: Some(cases), from })
}

/// What each of a bench's cases gave in each trial, by the trial's name.
async fn seen(
    reader: &mut Reader<'_>,
    bench: &Bench,
    broken: &Broken,
    samples: &mut Vec<Sample>,
) -> Result<HashMap<String, Vec<Seen>>> {
    let (suite, cases) = (bench.track.suite, Vec::from_iter(bench.cases.iter().flatten()));
    let (bad, catalog) = (
        reader.app.states.load(&mut reader.db, broken.state).await?,
        reader.app.catalogs.get(&mut reader.db, suite).await?,
    );
    let inputs: HashMap<CaseId, String> =
        store::cases::get(&mut reader.db, suite, &cases).await?.into_iter().map(|own| (own.id, own.input)).collect();
    trials::judge(reader, bench.track, [&bad, &[]], &cases, |Tried { case, before, .. }| {
        let answers = before.map(|own| format!("{} {}", own.expected, own.observed)).unwrap_or_default();
        samples.push(Sample {
            opcode: catalog.opcode(case).to_owned(),
            text: format!("{} {answers}", inputs.get(&case).map_or("", String::as_str)),
        });
    })
    .await?;
    let mut by_name = HashMap::new();
    for (name, run) in bench.runs(reader).await? {
        let (mut seen, given) = (
            Vec::new(),
            if let Some(state) = run.state {
                reader.app.states.load(&mut reader.db, state).await?
            } else {
                Default::default()
            },
        );
        trials::judge(reader, bench.track, [&bad, &given], &cases, |Tried { case, before, given, passes }| {
            let answer = |outcome| Answer::of(catalog.series_of(case).kind, outcome);
            seen.push(match given {
                Some(given) if before.map(answer) == Some(answer(given)) => Seen::Shows,
                _ if passes => Seen::Clear,
                _ => Seen::Unknown,
            });
        })
        .await?;
        by_name.insert(name, seen);
    }
    Ok(by_name)
}

/// Each cause's edits, hunk by hunk. Each cause comes with its opcodes.
fn spell_out(mirror: &Repo, changes: &Changes, causes: Vec<(Edits, Vec<String>)>) -> anyhow::Result<Vec<GuiltyHunk>> {
    let mut guilty = Vec::new();
    for ((edits, opcodes), cause) in causes.into_iter().zip(1..) {
        let hunks = changes.hunks.iter().map(|hunk| edits.range(hunk.clone()).copied().collect::<Edits>());
        for own in hunks.filter(|own| !own.is_empty()).take(MOST_HUNKS.saturating_sub(guilty.len())) {
            let first = &changes.edits[own.first().copied().unwrap_or_default()];
            let path =
                changes.files[first.file].sides.iter().flatten().next_back().map(|own| own.name()).unwrap_or_default();
            let line = if let Change::Lines([_, new]) = &first.change { new.start as u32 + 1 } else { 1 };
            let patch = mirror.patch(&changes.old, &mirror.tree_with(changes, &own)?)?;
            guilty.push(GuiltyHunk { path, line, patch, cause, opcodes: opcodes.clone() });
        }
    }
    Ok(guilty)
}

pub async fn find(reader: &mut Reader<'_>, subject: &Subject, changes: &Arc<Changes>) -> Result<Guilty> {
    let (mut benches, mut samples, mut known) = (Vec::new(), Vec::new(), Vec::new());
    for broken in &subject.broken {
        let own = bench(reader, subject, broken).await?;
        known.push(seen(reader, &own, broken, &mut samples).await?);
        benches.push(own);
    }
    let name = |edits: &Edits| opwatch_model::digest_hex([format!("{} {edits:?}", changes.old)]);
    let search = tokio::task::block_in_place(|| {
        let clues = Clues::read(changes);
        hunks::search(&Question {
            hunks: &clues.hunks,
            cases: samples.len(),
            weights: &|case| clues.weights(&samples[case].opcode, &samples[case].text),
            tried: &|edits| {
                Some(known.iter().map(|own| own.get(&name(edits)).cloned()).collect::<Option<Vec<_>>>()?.concat())
            },
            budget: reader.project.config.explain_builds as usize,
        })
    });
    let (own, mut wanted) = (changes.clone(), Vec::new());
    if let Some(edits) = search.next {
        let name = name(&edits);
        let commit = reader
            .project
            .git(move |mirror| mirror.write_commit(&own.old, &mirror.tree_with(&own, &edits)?, "A trial"))
            .await?;
        wanted.extend(benches.iter().map(|bench| bench.job(&commit, &name)));
    }
    let opcodes = |cases: &[usize]| {
        Vec::from_iter(cases.iter().map(|&case| samples[case].opcode.clone()).collect::<BTreeSet<_>>())
    };
    let causes: Vec<_> = search.causes.iter().map(|cause| (cause.edits.clone(), opcodes(&cause.cases))).collect();
    let (own, edits) = (changes.clone(), search.causes.into_iter().flat_map(|cause| cause.edits).collect());
    let hunks = reader.project.git(move |mirror| spell_out(mirror, &own, causes)).await?;
    Ok(Guilty { builds: search.builds, wanted, edits, hunks, is_smallest: search.is_smallest })
}

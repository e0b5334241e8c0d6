//! Undoing the guilty hunks on a branch's head, and proving that this helps and does no harm.

use std::sync::Arc;

use opwatch_corpus::analysis::add_tests::{self, NewTests};
use opwatch_git::Repo;
use opwatch_git::edits::{Changes, Entry, Writes};
use opwatch_model::base::ids::TrackId;
use opwatch_model::base::text::{count, short, some_of};
use opwatch_model::config::{CorpusSource, Suite};
use opwatch_model::findings::diagnosis::Repair;
use opwatch_model::plan::hunks::Edits;
use opwatch_model::{CaseId, CaseResult, CaseSet, Cell, Commit};

use super::trials::{self, Bench, Tried};
use crate::error::Result;
use crate::queries::Reader;
use crate::queries::diagnosis::Subject;
use crate::store::jobs::Wanted;
use crate::store::{self, states};

/// The most repairs that are built for one head, and the most cases that one adds as tests.
const MOST_TRIED: usize = 4;
const MOST_TESTS: usize = 5;

pub enum Proof {
    Wanted(Vec<Wanted>),
    /// With the commit that was built.
    Proven(Repair, String),
    Hindered(String),
}

/// What may be undone, best first: the guilty lines, their whole hunks, and then each hunk alone, since the others
/// may only be needed to build it.
fn candidates(changes: &Changes, guilty: &Edits) -> Vec<Edits> {
    let hunks: Vec<_> = changes.hunks.iter().filter(|hunk| guilty.range((*hunk).clone()).next().is_some()).collect();
    let mut all = vec![guilty.clone(), hunks.iter().flat_map(|&hunk| hunk.clone()).collect()];
    all.dedup();
    all.extend(
        hunks.iter().rev().filter(|_| hunks.len() > 1).map(|&hunk| guilty.range(hunk.clone()).copied().collect()),
    );
    all.truncate(MOST_TRIED);
    all
}

/// The cases that a suite's corpus in the tree lacks.
async fn lacking(reader: &mut Reader<'_>, subject: &Subject, head: Commit) -> Result<Vec<(Suite, Vec<CaseResult>)>> {
    let mut lacking = Vec::new();
    for broken in subject.broken.iter().filter(|own| own.track.inquiry.is_some()) {
        let (db, suite) = (&mut *reader.db, broken.track.suite);
        let Some(state) = store::results::state(db, suite, head).await? else { continue };
        let (own, bad) = (reader.app.states.load(db, state).await?, reader.app.states.load(db, broken.state).await?);
        let cases: Vec<CaseId> =
            broken.cases.iter().filter(|&case| !states::get(&own, case).listed()).take(MOST_TESTS).collect();
        let outcomes = store::outcomes::load(db, suite, &cases).await?;
        let tests = store::cases::get(db, suite, &cases).await?.into_iter().filter_map(|case| {
            let outcome = outcomes.of(case.id, states::get(&bad, case.id))?.clone();
            Some(CaseResult { case: case.case(), outcome, locations: Vec::new() })
        });
        let tests = tests.collect();
        lacking.push((reader.setup(suite)?.spec.suite, tests));
    }
    Ok(lacking)
}

fn add_tests(
    mirror: &Repo,
    head: &str,
    name: &str,
    (suite, tests): &(Suite, Vec<CaseResult>),
    writes: &mut Writes,
) -> anyhow::Result<()> {
    let CorpusSource::Tree { path, pin: None } = &suite.corpus else { return Ok(()) };
    let files: Vec<Entry> = mirror.entries(head, path.as_bytes())?.into_iter().filter(Entry::is_regular).collect();
    let now = |file: &Entry| writes.get(&file.path).cloned().flatten().unwrap_or(file.clone());
    let read =
        |wanted: &str| files.iter().find(|file| file.name() == wanted).and_then(|file| mirror.blob(&now(file).id).ok());
    let names: Vec<String> = files.iter().map(Entry::name).collect();
    for (path, bytes) in add_tests::files(&NewTests { suite, root: path, files: &names, read: &read, name, tests }) {
        let mode = files.iter().find(|file| file.name() == path).map_or("100644".into(), |file| file.mode.clone());
        writes.insert(path.clone().into(), Some(Entry { path: path.into(), mode, id: mirror.write_blob(&bytes)? }));
    }
    Ok(())
}

/// The names of some of a suite's cases.
async fn named(reader: &mut Reader<'_>, track: TrackId, cases: &[CaseId]) -> Result<String> {
    let stored = store::cases::get(&mut reader.db, track.suite, &cases[..cases.len().min(4)]).await?;
    let inputs: Vec<String> = stored.iter().map(|own| format!("`{}`", own.input)).collect();
    Ok(format!(
        "{} of suite {}, such as {}",
        count(cases.len(), "case"),
        reader.setup(track.suite)?.suite,
        some_of(&inputs, 4)
    ))
}

/// What is wrong with a repair in one track. `head` holds the verdicts without it, and `broken` must pass.
async fn fault(
    reader: &mut Reader<'_>,
    track: TrackId,
    [head, given]: [&[Cell]; 2],
    broken: &CaseSet,
) -> Result<Option<String>> {
    let cells = |case| [head, given].map(|cells| states::get(cells, case));
    let may_be_worse = |&case: &CaseId| {
        let [before, after] = cells(case);
        before != after && (before.passing() && !before.borrowed() || before == Cell::ABSENT && after.failing())
    };
    let doubted: CaseSet = (0..head.len().max(given.len()) as CaseId).filter(may_be_worse).chain(broken).collect();
    let (mut unfixed, mut worse) = (Vec::new(), Vec::new());
    trials::judge(reader, track, [head, given], &Vec::from_iter(doubted), |Tried { case, passes, .. }| {
        if !passes {
            if broken.contains(case) { &mut unfixed } else { &mut worse }.push(case);
        }
    })
    .await?;
    Ok(match (&unfixed[..], &worse[..]) {
        ([], []) => None,
        (_, [_, ..]) => Some(format!("it would break {}", named(reader, track, &worse).await?)),
        _ => Some(format!("it does not fix {}", named(reader, track, &unfixed).await?)),
    })
}

/// Has every suite run on a repair, and the inquiries whose cases it is for.
async fn prove(
    reader: &mut Reader<'_>,
    subject: &Subject,
    head: Commit,
    commit: &str,
) -> Result<Result<Vec<Wanted>, String>> {
    let setups = reader.current_setups().into_iter().filter(|setup| !setup.is_imported());
    let inquiries = subject.broken.iter().map(|own| own.track).filter(|track| track.inquiry.is_some());
    let mut wanted = Vec::new();
    for track in setups.map(|setup| setup.suite_id.into()).chain(inquiries).collect::<Vec<TrackId>>() {
        let (setup, broken) = (reader.setup(track.suite)?, subject.broken.iter().find(|own| own.track == track));
        let (bench, name) =
            (Bench { track, setup: setup.id, at: head, cases: None, from: None }, format!("{commit} {}", setup.id));
        let before = if track.inquiry.is_some() {
            broken.map(|own| own.state)
        } else {
            store::results::state(&mut reader.db, track.suite, head).await?
        };
        let Some(before) = before else {
            return Ok(Err(format!("suite {} has no result there to compare with", setup.suite)));
        };
        let Some((_, run)) = bench.runs(reader).await?.into_iter().find(|own| own.0 == name) else {
            wanted.push(bench.job(commit, &name));
            continue;
        };
        let Some(state) = run.state else {
            return Ok(Err(format!("suite {} does not run with it: {}", setup.suite, run.reason)));
        };
        let (before, given) = (
            reader.app.states.load(&mut reader.db, before).await?,
            reader.app.states.load(&mut reader.db, state).await?,
        );
        // A case may have left the corpus since.
        let cases = broken
            .iter()
            .flat_map(|own| &own.cases)
            .filter(|&case| track.inquiry.is_some() || states::get(&before, case).listed());
        if let Some(fault) = fault(reader, track, [&before, &given], &cases.collect()).await? {
            return Ok(Err(fault));
        }
    }
    Ok(Ok(wanted))
}

pub async fn find(
    reader: &mut Reader<'_>,
    subject: &Subject,
    head: Commit,
    changes: &Arc<Changes>,
    guilty: &Edits,
) -> Result<Proof> {
    let (base, tests) = (reader.commit(head).await?.sha, Arc::new(lacking(reader, subject, head).await?));
    let (culprit, mut obstacle) = (short(&changes.new).to_owned(), None);
    for edits in candidates(changes, guilty) {
        let (own, head_sha, tests, name) = (changes.clone(), base.clone(), tests.clone(), format!("opwatch-{culprit}"));
        let message = format!("{}\n\nThis undoes a part of {}.\n", subject.title, changes.new);
        let made = reader.project.git(move |mirror| {
            let mut writes = match mirror.undo(&own, &edits, &head_sha)? {
                Ok(writes) => writes,
                Err(why) => return Ok(Err(why)),
            };
            tests.iter().try_for_each(|tests| add_tests(mirror, &head_sha, &name, tests, &mut writes))?;
            let tree = mirror.write_tree(&head_sha, &writes)?;
            let commit = mirror.write_commit(&head_sha, &tree, &message)?;
            Ok(Ok((commit, mirror.patch(&head_sha, &tree)?)))
        });
        let why = match made.await? {
            Ok((commit, patch)) => match prove(reader, subject, head, &commit).await? {
                Ok(wanted) if wanted.is_empty() => return Ok(Proof::Proven(Repair { base, patch }, commit)),
                Ok(wanted) => return Ok(Proof::Wanted(wanted)),
                Err(why) => why,
            },
            Err(why) => why,
        };
        obstacle.get_or_insert(why);
    }
    Ok(Proof::Hindered(format!("One was tried on {}, but {}.", short(&base), obstacle.unwrap_or_default())))
}

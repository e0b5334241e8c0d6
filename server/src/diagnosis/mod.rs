//! From a culprit to its guilty hunks and a proven repair. It asks git for much, so it is no part of a plan: it stores
//! the jobs that it wants, and each plan queues them if a worker is idle.

mod clues;
mod guilty;
mod repair;
mod trials;

use std::collections::HashMap;
use std::sync::Arc;

use opwatch_model::base::ids::GateId;
use opwatch_model::findings::diagnosis::{Diagnosis, DiagnosisProgress, DiagnosisState};

use self::repair::Proof;
use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Result, ensure};
use crate::queries::Reader;
use crate::queries::diagnosis::{Subject, subjects};
use crate::store::diagnoses::{About, Stored};
use crate::store::{self, Db, Lock};

/// How many diagnoses are worked on at a time.
const AT_ONCE: usize = 4;

/// The basis for which this process has made each diagnosis's trial commits. Another server's are in its own mirror.
pub type Made = HashMap<About, String>;

async fn advance(reader: &mut Reader<'_>, subject: &Subject) -> Result<Stored> {
    let (good, bad) = (reader.commit(subject.good).await?.sha, reader.commit(subject.bad).await?.sha);
    let (mut stored, mut progress) =
        (Stored::new(subject.about, subject.bad, &subject.basis), DiagnosisProgress::default());
    crate::repo::other_servers::supply(reader.app, reader.project, vec![good.clone(), bad.clone()]).await?;
    let changes = Arc::new(reader.project.git(move |mirror| mirror.changes(&good, &bad)).await?);
    ensure!(!changes.edits.is_empty(), "it changes no file");
    let found = guilty::find(reader, subject, &changes).await?;
    (progress.hunks, progress.builds, progress.is_smallest) =
        (changes.hunks.len() as u32, found.builds as u32, found.is_smallest);
    let mut repair = None;
    (progress.state, stored.wanted) = match subject.head {
        _ if !found.wanted.is_empty() => (DiagnosisState::Searching, found.wanted),
        None => (DiagnosisState::Done, Vec::new()),
        Some(_) if !subject.is_head_tested => (DiagnosisState::Proving, Vec::new()),
        Some(head) => match repair::find(reader, subject, head, &changes, &found.edits).await? {
            Proof::Wanted(wanted) => (DiagnosisState::Proving, wanted),
            Proof::Proven(own, commit) => {
                (repair, stored.repair_commit) = (Some(own), Some(commit));
                (DiagnosisState::Done, Vec::new())
            }
            Proof::Hindered(why) => {
                progress.obstacle = Some(opwatch_model::base::text::printable(&why));
                (DiagnosisState::Done, Vec::new())
            }
        },
    };
    stored.diagnosis = Diagnosis { guilty: found.hunks, repair, progress: Some(progress) };
    Ok(stored)
}

/// A diagnosis that keeps failing ends with the reason, so that it holds up no other.
async fn advance_or_give_up(reader: &mut Reader<'_>, subject: &Subject) -> Stored {
    let mut obstacle = None;
    for wait in [0, 1, 4] {
        tokio::time::sleep(std::time::Duration::from_secs(wait)).await;
        match advance(reader, subject).await {
            Ok(stored) => return stored,
            Err(error) => obstacle = Some(format!("The commit can't be taken apart: {error:#}.")),
        }
    }
    let progress = Some(DiagnosisProgress { state: DiagnosisState::Done, obstacle, ..DiagnosisProgress::default() });
    Stored {
        diagnosis: Diagnosis { progress, ..Diagnosis::default() },
        ..Stored::new(subject.about, subject.bad, &subject.basis)
    }
}

async fn mark_gate(app: &App, db: &mut Db, project: &Project, id: GateId) -> Result<()> {
    let guilty = store::diagnoses::of_gate(db, project.id, id).await?;
    if !store::gates::set_guilty(db, id, &guilty).await? {
        return Ok(());
    }
    crate::notify::statuses::post_gate(app, db, project, id).await
}

/// Takes each diagnosis that can go on one step further.
pub async fn pass(app: &App, project: &Project, made: &mut Made) -> Result<()> {
    let mut reader = Reader::open(app, project).await?;
    let (subjects, standing) =
        (subjects(&mut reader).await?, store::diagnoses::standing(&mut reader.db, project.id).await?);
    let waiting = store::diagnoses::wanted(&mut reader.db, project.id).await?;
    let is_done =
        |own: &&Subject| standing.get(&own.about).is_some_and(|(basis, is_done)| *basis == own.basis && *is_done);
    let due: Vec<&Subject> = subjects.iter().filter(|own| !is_done(own)).take(AT_ONCE).collect();
    let idle: Vec<About> =
        waiting.iter().map(|own| own.0).filter(|about| due.iter().all(|own| own.about != *about)).collect();
    if !idle.is_empty() {
        let mut transaction = app.pool.begin().await?;
        store::diagnoses::want_nothing(&mut transaction, project.id, &idle).await?;
        project.commit(transaction).await?;
    }
    made.retain(|about, _| due.iter().any(|own| own.about == *about));
    for subject in due {
        let lacks_head = subject.head.is_some() && !subject.is_head_tested;
        let is_waiting = waiting.iter().any(|own| own.0 == subject.about)
            || lacks_head
                && store::diagnoses::get(&mut reader.db, project.id, subject.about)
                    .await?
                    .is_some_and(|old| old.wanted.is_empty());
        if is_waiting && made.get(&subject.about) == Some(&subject.basis) {
            continue;
        }
        let new = advance_or_give_up(&mut reader, subject).await;
        made.insert(subject.about, subject.basis.clone());
        let mut transaction = app.pool.begin().await?;
        store::lock(&mut transaction, Lock::Plan(project.id)).await?;
        store::diagnoses::save(&mut transaction, project.id, &new).await?;
        match subject.about {
            About::Gate(id) if new.is_done() => mark_gate(app, &mut transaction, project, id).await?,
            About::Regression(_) if new.is_done() && !new.diagnosis.guilty.is_empty() => {
                crate::notify::culprits::diagnosed(&mut transaction, project, subject.bad).await?
            }
            _ => {}
        }
        project.commit(transaction).await?;
    }
    Ok(())
}

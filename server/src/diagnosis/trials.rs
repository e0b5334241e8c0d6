//! What the builds of commits that opwatch made itself gave.

use opwatch_model::base::ids::{SetupId, TrackId};
use opwatch_model::plan::{Purpose, Task};
use opwatch_model::results::verdict::Expectations;
use opwatch_model::{CaseId, CaseSet, Cell, Commit, Outcome, Status};

use crate::error::Result;
use crate::queries::Reader;
use crate::store::jobs::Wanted;
use crate::store::runs::Run;
use crate::store::{self, states};

/// So many cases are judged at a time, which bounds the text that is held.
const CHUNK: usize = 5000;

/// How some of a track's cases are run on trial commits that stand in for one of its own.
pub struct Bench {
    pub track: TrackId,
    pub setup: SetupId,
    pub at: Commit,
    /// `None` for all of them.
    pub cases: Option<CaseSet>,
    /// The commit whose corpus is used, if not the trial's own.
    pub from: Option<Commit>,
}

impl Bench {
    /// `name` tells the trial from every other.
    pub fn job(&self, commit: &str, name: &str) -> Wanted {
        let task = Task::Trial { commit: commit.into(), name: name.into(), cases: self.cases.clone(), from: self.from };
        let (setup, inquiry) = (self.setup, self.track.inquiry);
        Wanted { setup, inquiry, commit: self.at, task, purpose: Purpose::Diagnosis, rank: 0 }
    }

    /// Its trials that have ended, each with its name.
    pub async fn runs(&self, reader: &mut Reader<'_>) -> Result<Vec<(String, Run)>> {
        let named = |run: Run| match &run.task {
            Task::Trial { name, cases, from, .. } if (cases, from) == (&self.cases, &self.from) => {
                Some((name.clone(), run))
            }
            _ => None,
        };
        Ok(store::runs::of_track(&mut reader.db, self.track, Some(&[self.at]))
            .await?
            .into_iter()
            .filter_map(named)
            .collect())
    }
}

/// One case in a trial.
pub struct Tried<'a> {
    pub case: CaseId,
    /// Its verdict at the commit that the trial stands in for, and what the trial gave.
    pub before: Option<&'a Outcome>,
    pub given: Option<&'a Outcome>,
    pub passes: bool,
}

/// Judges some cases of a trial as they would be judged in a commit that follows the one with the cells `before`.
pub async fn judge(
    reader: &mut Reader<'_>,
    track: TrackId,
    [before, given]: [&[Cell]; 2],
    cases: &[CaseId],
    mut take: impl FnMut(Tried),
) -> Result<()> {
    let (db, suite) = (&mut *reader.db, track.suite);
    let (catalog, in_force) =
        (reader.app.catalogs.get(db, suite).await?, store::acceptances::in_force(db, suite).await?);
    let accepted = store::acceptances::failures(db, &in_force).await?.remove(&suite).unwrap_or_default();
    for cases in cases.chunks(CHUNK) {
        let outcomes = store::outcomes::load(db, suite, cases).await?;
        for &case in cases {
            let [before, given] = [before, given].map(|cells| outcomes.of(case, states::get(cells, case).as_own()));
            let own = accepted.iter().filter(|own| own.0 == case).filter_map(|own| outcomes.of(case, own.1).cloned());
            let (kind, accepted) = (catalog.series_of(case).kind, &own.collect::<Vec<_>>());
            let expectations =
                Expectations { kind, written: None, whole_answers: true, accepted, at_good_end: None, before };
            let passes = given.and_then(|own| expectations.judge(own)).is_some_and(|own| own.status == Status::Pass);
            take(Tried { case, before, given, passes });
        }
    }
    Ok(())
}

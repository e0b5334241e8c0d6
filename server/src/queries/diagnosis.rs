//! What is to be diagnosed, and what is known of it.

use opwatch_model::base::ids::{RegressionId, StateId, TrackId};
use opwatch_model::base::text::{clip, some_of};
use opwatch_model::findings::diagnosis::{Diagnosis, DiagnosisProgress, DiagnosisState, Repair};
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::plan::TaskKind;
use opwatch_model::{CaseSet, Commit};

use super::Reader;
use crate::error::{Error, Result};
use crate::store::diagnoses::About;
use crate::store::regressions::{Part, Regression};
use crate::store::{self};
use crate::sync::locked;

/// Some broken cases of one track, and the state that holds their cells.
pub struct Broken {
    pub track: TrackId,
    pub cases: CaseSet,
    pub state: StateId,
}

/// A regression with a culprit, or a gate that fails.
pub struct Subject {
    pub about: About,
    pub good: Commit,
    pub bad: Commit,
    pub broken: Vec<Broken>,
    /// Where a repair goes, if one is needed, and whether its own runs have ended.
    pub head: Option<Commit>,
    pub is_head_tested: bool,
    /// For the repair's commit.
    pub title: String,
    /// A digest of all that its diagnosis depends on.
    pub basis: String,
}

impl Reader<'_> {
    /// `None` if no suite of it can be run.
    fn subject(&self, about: About, [good, bad]: [Commit; 2], mut broken: Vec<Broken>) -> Option<Subject> {
        let can_run = |own: &Broken| {
            self.setups.of_suite(own.track.suite).is_some_and(|own| own.is_current && !own.is_imported())
        };
        broken.retain(|own| can_run(own) && !own.cases.is_empty());
        let cases: Vec<_> = broken.iter().map(|own| (own.track.suite, own.track.inquiry, &own.cases)).collect();
        let basis =
            opwatch_model::digest_hex([
                serde_json::json!([good, bad, cases, self.project.config.explain_builds]).to_string()
            ]);
        let subject =
            Subject { about, good, bad, broken, head: None, is_head_tested: false, title: String::new(), basis };
        Some(subject).filter(|own| !own.broken.is_empty())
    }

    /// A server diagnoses what is open, and `bisect` all that it finds.
    async fn of_regression(&mut self, regression: &Regression, parts: &[Part]) -> Result<Option<Subject>> {
        let (found, range) = (&regression.found, locked(&self.project.only_range).clone());
        let is_wanted = self.project.config.explain
            && regression.triage != Triage::Intended
            && (found.state == State::Open || range.is_some());
        let Some(bad) = found.culprit().filter(|_| is_wanted) else { return Ok(None) };
        let (graph, parts) =
            (self.project.graph(&mut self.db).await?, parts.iter().filter(|part| part.regression == regression.id));
        let parents = graph.parents(bad);
        let Some(good) =
            parts.clone().map(|part| part.good).find(|good| parents.contains(good)).or(parents.first().copied())
        else {
            return Ok(None);
        };
        let head = match range {
            Some(range) if !graph.is_ancestor(bad, range.bad) || graph.is_ancestor(bad, range.good) => return Ok(None),
            Some(range) => {
                Some(range.bad).filter(|&end| found.ended_by().is_none_or(|fix| !graph.is_ancestor(fix, end)))
            }
            None => self.refs.iter().find(|own| !own.is_tag && found.open_on.contains(&own.name)).map(|own| own.commit),
        };
        let broken =
            parts.filter_map(|part| Some(Broken { track: part.track, cases: part.cases.clone(), state: part.state? }));
        let Some(subject) = self.subject(About::Regression(regression.id), [good, bad], broken.collect()) else {
            return Ok(None);
        };
        let results: Vec<_> =
            self.results(Some(head.as_slice())).await?.iter().map(|own| (own.suite, own.state)).collect();
        let setups: Vec<_> = self.current_setups().iter().map(|own| own.id).collect();
        let basis = opwatch_model::digest_hex([serde_json::json!([subject.basis, head, results, setups]).to_string()]);
        let title = format!("Repair {}", clip(&some_of(&found.opcodes, 4), 60)).replace(char::is_control, " ");
        Ok(Some(Subject { head, title, basis, ..subject }))
    }
}

/// Gates come first, and then the newest regressions.
pub async fn subjects(reader: &mut Reader<'_>) -> Result<Vec<Subject>> {
    let (project, mut subjects) = (reader.project.id, Vec::new());
    if !reader.project.config.explain {
        return Ok(subjects);
    }
    let is_watching = locked(&reader.project.only_range).is_none();
    for gate in store::gates::failing(&mut reader.db, project).await?.into_iter().filter(|_| is_watching) {
        let state = |suite| gate.broken_states.get(&suite).copied();
        let broken = gate.broke.iter().filter_map(|(&suite, cases)| {
            Some(Broken { track: suite.into(), cases: cases.clone(), state: state(suite)? })
        });
        subjects.extend(reader.subject(
            About::Gate(gate.id),
            [gate.commits.base, gate.commits.tested],
            broken.collect(),
        ));
    }
    let (jobs, parts) = (
        store::jobs::list(&mut reader.db, project).await?,
        store::regressions::parts(&mut reader.db, project, None).await?,
    );
    let runs = jobs.iter().filter(|job| matches!(job.task, TaskKind::Run | TaskKind::Borrow));
    let busy: CaseSet = runs.map(|job| job.seq as Commit).collect();
    for regression in store::regressions::list(&mut reader.db, project, None).await?.iter().rev() {
        let subject = reader.of_regression(regression, &parts).await?;
        subjects.extend(
            subject.map(|own| Subject { is_head_tested: own.head.is_some_and(|head| !busy.contains(head)), ..own }),
        );
    }
    Ok(subjects)
}

/// Whether any diagnosis has yet to end.
pub async fn is_busy(reader: &mut Reader<'_>) -> Result<bool> {
    let (subjects, standing) =
        (subjects(reader).await?, store::diagnoses::standing(&mut reader.db, reader.project.id).await?);
    Ok(subjects.into_iter().any(|own| standing.get(&own.about) != Some(&(own.basis, true))))
}

/// As `of_loaded`, by its id.
pub async fn of_regression(reader: &mut Reader<'_>, id: RegressionId) -> Result<(Diagnosis, Option<String>)> {
    let project = reader.project.id;
    let Some(regression) = store::regressions::list(&mut reader.db, project, Some(id)).await?.pop() else {
        return Ok(Default::default());
    };
    let parts = store::regressions::parts(&mut reader.db, project, Some(id)).await?;
    of_loaded(reader, &regression, &parts).await
}

/// A repair is given only while the head on which it was proven is still the head. It comes with its commit.
pub(super) async fn of_loaded(
    reader: &mut Reader<'_>,
    regression: &Regression,
    parts: &[Part],
) -> Result<(Diagnosis, Option<String>)> {
    let (subject, stored) = (
        reader.of_regression(regression, parts).await?,
        store::diagnoses::get(&mut reader.db, reader.project.id, About::Regression(regression.id)).await?,
    );
    let Some(mut stored) = stored.filter(|own| regression.found.culprit() == Some(own.commit)) else {
        return Ok((
            Diagnosis { progress: subject.map(|_| DiagnosisProgress::default()), ..Diagnosis::default() },
            None,
        ));
    };
    if subject.as_ref().is_none_or(|own| own.basis != stored.basis) {
        let (Diagnosis { guilty, progress, .. }, state) = (stored.diagnosis, subject.map(|_| DiagnosisState::Proving));
        let state = if guilty.is_empty() {
            state.map(|_| DiagnosisState::Searching)
        } else {
            state.or(Some(DiagnosisState::Done))
        };
        let progress = progress.zip(state).map(|(own, state)| DiagnosisProgress { state, obstacle: None, ..own });
        (stored.diagnosis, stored.repair_commit) = (Diagnosis { guilty, repair: None, progress }, None);
    }
    Ok((stored.diagnosis, stored.repair_commit))
}

pub async fn repair(reader: &mut Reader<'_>, id: RegressionId) -> Result<Repair> {
    let missing = || Error::not_found(format!("Regression #{id} has no repair that is proven on its branch's head."));
    of_regression(reader, id).await?.0.repair.ok_or_else(missing)
}

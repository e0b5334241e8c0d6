//! Inquiries: what each build made of an instruction, and the regression that it became.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use opwatch_corpus::SuiteExt;
use opwatch_corpus::analysis::explore::export;
use opwatch_model::base::ids::{InquiryId, RunId};
use opwatch_model::config::Suite;
use opwatch_model::findings::inquiry::{Question, answer_of};
use opwatch_model::results::coverage::Tried;
use opwatch_model::{Case, CaseId, CaseResult, Cell, Commit, Kind, Outcome, Status};
use serde::Serialize;

use super::regression::RegressionView;
use super::{Page, Reader, Window};
use crate::context::project::Project;
use crate::error::{Error, Result};
use crate::store::commits::Summary;
use crate::store::inquiries::{Inquiry, Which};
use crate::store::{self, Db, states};

/// The suites that can be asked, each with the variants of its cases.
pub async fn offered<'a>(reader: &mut Reader<'a>) -> Result<Vec<(&'a Suite, BTreeSet<String>)>> {
    let mut offered = Vec::new();
    for setup in reader.current_setups() {
        let Some(suite) = reader.project.config.suites.iter().find(|suite| suite.name == setup.suite) else { continue };
        let catalog = reader.app.catalogs.get(&mut reader.db, setup.suite_id).await?;
        let series = catalog.series.iter().filter(|series| Tried::counts(series.kind) || series.kind == Kind::Reject);
        let variants: BTreeSet<&str> = series.map(|series| &*series.variant).collect();
        if !variants.is_empty() && [Kind::Encode, Kind::Decode].iter().any(|&kind| suite.asking("", kind).is_some()) {
            offered.push((suite, variants.into_iter().map(str::to_owned).collect()));
        }
    }
    Ok(offered)
}

pub async fn find(db: &mut Db, project: &Project, id: InquiryId) -> Result<Inquiry> {
    let found = store::inquiries::list(db, project.id, Which::These(&[id])).await?.pop();
    found.ok_or_else(|| Error::not_found(format!("There is no inquiry {id}.")))
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum InquiryState {
    /// Some build has yet to answer.
    Pending,
    Answered,
    /// It is being bisected, or run at each push until it is fixed.
    Followed,
    Closed,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct InquiryRow {
    pub id: InquiryId,
    pub state: InquiryState,
    /// The suite whose build and tool it uses.
    pub suite: String,
    /// Who typed it. Null for what exploration found.
    pub actor: Option<String>,
    pub kind: Kind,
    pub questions: Vec<Question>,
    pub created_at: DateTime<Utc>,
}

impl From<Inquiry> for InquiryRow {
    fn from(inquiry: Inquiry) -> Self {
        let state = match () {
            () if inquiry.closed => InquiryState::Closed,
            () if inquiry.range.is_some() => InquiryState::Followed,
            () if inquiry.answered => InquiryState::Answered,
            () => InquiryState::Pending,
        };
        let Inquiry { id, suite, actor, kind, questions, created_at, .. } = inquiry;
        Self { id, state, suite, actor, kind, questions, created_at }
    }
}

/// Newest first.
pub async fn list(reader: &mut Reader<'_>, window: Window) -> Result<Page<InquiryRow>> {
    let ids = store::inquiries::ids(&mut reader.db, reader.project.id).await?;
    let page = reader.app.pager.cut(window, ids, |&id| id)?;
    let items = store::inquiries::list(&mut reader.db, reader.project.id, Which::These(&page.items)).await?;
    Ok(page.with(items.into_iter().map(InquiryRow::from).collect()))
}

/// What one commit's build made of the instruction.
#[derive(Serialize, utoipa::ToSchema)]
pub struct BuildReply {
    pub commit: Summary,
    /// Null until the build has been asked.
    pub run: Option<RunId>,
    /// The bytes, the text, the rejection or the crash.
    pub observed: Option<String>,
    /// Why there is none, as when the build is no longer cached.
    pub reason: Option<String>,
    /// What other builds could be held to.
    #[serde(skip)]
    pub answer: Option<String>,
}

impl BuildReply {
    /// Rejections agree, however they are worded.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.observed == other.observed || self.answer.is_some() && self.answer == other.answer
    }
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct InquiryView {
    #[serde(flatten)]
    pub inquiry: InquiryRow,
    /// Oldest first.
    pub builds: Vec<BuildReply>,
    /// The ends of the range, once it is bisected.
    pub good: Option<Summary>,
    pub bad: Option<Summary>,
    pub regressions: Vec<RegressionView>,
    /// Some job of its own is waiting or running.
    pub busy: bool,
    /// Once it is bisected: a table that expects the good end's answers, where it gave any.
    pub table: Option<String>,
    /// The same as lit tests, one for each variant, where llvm-mc decodes.
    pub lit: Vec<String>,
}

/// The inquiry as tests to commit: a table, and lit tests.
fn exports(project: &Project, inquiry: &Inquiry) -> (Option<String>, Vec<String>) {
    let test = |Question { variant, input, answer }: &Question| {
        let (input, answer) = (input.clone(), answer.clone()?);
        let kind = if answer.is_empty() { Kind::Reject } else { Kind::Decode };
        // A row that gives both text and bytes serves either direction.
        let (input, text) = if inquiry.kind == Kind::Encode { (answer, input) } else { (input, answer) };
        let (context, twin, opcode) = Default::default();
        let case = Case { kind, variant: variant.clone(), input, context, twin, opcode };
        Some(CaseResult { case, outcome: Outcome::new(Status::Pass, text, ""), locations: Vec::new() })
    };
    let tests: Vec<CaseResult> = inquiry.questions.iter().filter_map(test).collect();
    let suite = project.config.suites.iter().find(|own| own.name == inquiry.suite);
    let is_llvm = inquiry.kind == Kind::Decode && suite.is_some_and(export::suits_lit);
    let variants: BTreeSet<&str> = tests.iter().filter(|_| is_llvm).map(|test| &*test.case.variant).collect();
    let table = tests.iter().any(|test| test.case.kind == Kind::Decode).then(|| export::table(&tests));
    (table, variants.into_iter().map(|variant| export::lit(variant, &tests)).collect())
}

/// Neighbouring builds that agree.
pub struct Stretch<'a> {
    pub oldest: &'a BuildReply,
    pub newest: &'a BuildReply,
    pub builds: usize,
    /// The build before, which answered differently.
    pub before: Option<&'a BuildReply>,
}

impl InquiryView {
    /// Newest first.
    pub fn stretches(&self) -> Vec<Stretch<'_>> {
        let answered: Vec<&BuildReply> = self.builds.iter().filter(|reply| reply.observed.is_some()).collect();
        let mut stretches: Vec<Stretch> = Vec::new();
        for run in answered.chunk_by(|a, b| a.agrees_with(b)) {
            let before = stretches.last().map(|stretch| stretch.newest);
            stretches.push(Stretch { oldest: run[0], newest: run[run.len() - 1], builds: run.len(), before });
        }
        stretches.reverse();
        stretches
    }

    /// Newest first.
    pub fn unanswered(&self) -> Vec<&BuildReply> {
        self.builds.iter().rev().filter(|reply| reply.observed.is_none()).collect()
    }
}

async fn builds(reader: &mut Reader<'_>, inquiry: &Inquiry) -> Result<Vec<BuildReply>> {
    let mut commits = reader.commits(inquiry.surveyed.clone()).await?;
    let reply = |commit| {
        Some(BuildReply { commit: commits.remove(commit)?, run: None, observed: None, reason: None, answer: None })
    };
    let mut builds: Vec<BuildReply> = inquiry.surveyed.iter().filter_map(reply).collect();
    let Some(survey) = inquiry.survey.map(|survey| reader.setup(survey)).transpose()? else { return Ok(builds) };
    for run in store::inquiries::replies(&mut reader.db, survey.id).await? {
        let Some(build) = builds.iter_mut().find(|build| build.commit.seq == run.seq as Commit) else { continue };
        (build.run, build.reason) = (Some(run.id), Some(run.reason).filter(|reason| !reason.is_empty()));
        let Some(state) = run.state_id else { continue };
        let cells = reader.app.states.load(&mut reader.db, state).await?;
        let Some(case) = (0..cells.len() as CaseId).find(|&case| states::get(&cells, case) != Cell::ABSENT) else {
            continue;
        };
        let outcomes = store::outcomes::load(&mut reader.db, survey.suite_id, &[case]).await?;
        let outcome = outcomes.of(case, states::get(&cells, case));
        (build.observed, build.answer) = (outcome.map(|outcome| outcome.observed.clone()), outcome.and_then(answer_of));
    }
    Ok(builds)
}

pub async fn view(reader: &mut Reader<'_>, id: InquiryId) -> Result<InquiryView> {
    let project = reader.project.id;
    // Read in the order in which a plan makes them stale, so that work in hand never looks absent.
    let status = store::projects::status(&mut reader.db, project).await?;
    let jobs = store::jobs::list(&mut reader.db, project).await?;
    let inquiry = find(&mut reader.db, reader.project, id).await?;
    reader.setups = store::setups::all(&mut reader.db, project).await?;
    let ids = store::inquiries::regressions(&mut reader.db, id).await?;
    let own =
        |regression: &store::regressions::Regression| ids.contains(&regression.id) && regression.merged_into.is_none();
    let mut ends = reader.commits(inquiry.range.into_iter().flat_map(<[Commit; 2]>::from).collect::<Vec<_>>()).await?;
    let (good, bad) = inquiry.range.and_then(|(good, bad)| ends.remove(&good).zip(ends.remove(&bad))).unzip();
    let bisecting = status.planned < status.version || jobs.iter().any(|job| job.suite == inquiry.own_suite());
    let (table, lit) = exports(reader.project, &inquiry);
    Ok(InquiryView {
        table,
        lit,
        builds: builds(reader, &inquiry).await?,
        good,
        bad,
        regressions: reader.regressions_where(Window::ALL, own).await?.items,
        busy: !inquiry.closed && (!inquiry.answered || inquiry.range.is_some() && bisecting),
        inquiry: inquiry.into(),
    })
}

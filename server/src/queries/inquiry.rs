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
        let series = catalog
            .series
            .iter()
            .filter(|series| Tried::counts(series.kind) || matches!(series.kind, Kind::Reject | Kind::Execute));
        let variants: BTreeSet<&str> = series.map(|series| &*series.variant).collect();
        if !variants.is_empty()
            && [Kind::Encode, Kind::Decode, Kind::Execute].iter().any(|&kind| suite.asking("", kind).is_some())
        {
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
    /// Who typed it. Null for what an exploration or an audit found.
    pub actor: Option<String>,
    /// An audit found it, and the suite's reference judges it.
    pub by_reference: bool,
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
        let Inquiry { id, suite, actor, by_reference, kind, questions, created_at, .. } = inquiry;
        Self { id, state, suite, actor, by_reference, kind, questions, created_at }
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
    /// The suite has the case too, and passes it at this commit.
    #[serde(skip)]
    pub is_expected: bool,
}

impl BuildReply {
    /// Whether it gave bytes, text or values.
    pub fn gives_answer(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| !answer.is_empty())
    }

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
    /// The change that is bisected is a fix. It opens no regression, and `builds` shows where it was made.
    pub is_fix: bool,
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
    let test = |Question { variant, input, answer, execution }: &Question| {
        let (input, answer) = (input.clone(), answer.clone().filter(|_| execution.is_none())?);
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

/// Those of the survey, and those that a bisection has asked on the same line of commits.
async fn builds(reader: &mut Reader<'_>, inquiry: &Inquiry) -> Result<Vec<BuildReply>> {
    let setup = reader.setups.iter().find(|setup| setup.suite == inquiry.suite);
    let Some((suite, &newest)) =
        setup.map(|setup| setup.suite_id).zip(inquiry.surveyed.last().filter(|_| !inquiry.by_reference))
    else {
        return Ok(Vec::new());
    };
    let (replies, graph) =
        (store::inquiries::replies(&mut reader.db, inquiry.id).await?, reader.project.graph(&mut reader.db).await?);
    let asked: BTreeSet<Commit> =
        replies.iter().map(|reply| reply.commit).chain(inquiry.surveyed.iter().copied()).collect();
    let line = graph.first_parents(newest).take_while(|&commit| commit >= inquiry.surveyed[0]);
    let mut commits: Vec<Summary> =
        reader.commits(line.filter(|commit| asked.contains(commit))).await?.into_values().collect();
    commits.sort_by_key(|commit| commit.seq);
    let mut builds = Vec::new();
    for commit in commits {
        let reply = replies.iter().find(|reply| reply.commit == commit.seq);
        let (run, reason) =
            (reply.map(|own| own.id), reply.map(|own| own.reason.clone()).filter(|reason| !reason.is_empty()));
        let mut build = BuildReply { commit, run, reason, observed: None, answer: None, is_expected: false };
        if let Some(state) = reply.and_then(|own| own.state) {
            let cells = reader.app.states.load(&mut reader.db, state).await?;
            let case = cells.iter().rposition(|&cell| cell != Cell::ABSENT).unwrap_or_default() as CaseId;
            let outcomes = store::outcomes::load(&mut reader.db, suite, &[case]).await?;
            let outcome = outcomes.of(case, states::get(&cells, case));
            (build.observed, build.answer) = (outcome.map(|own| own.observed.clone()), outcome.and_then(answer_of));
            if let Some(own) = store::results::state(&mut reader.db, suite, build.commit.seq).await? {
                build.is_expected = states::get(&reader.app.states.load(&mut reader.db, own).await?, case).passing();
            }
        }
        builds.push(build);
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
    let bisecting = status.planned < status.version
        || jobs.iter().any(|job| job.inquiry == Some(id) && job.task != opwatch_model::plan::TaskKind::Trial);
    let (table, lit) = exports(reader.project, &inquiry);
    Ok(InquiryView {
        is_fix: inquiry.is_fix(),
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

//! How a project's tools agree with their references: by suite, by opcode, and finding by finding.

use std::collections::HashMap;

use opwatch_model::base::ids::{FindingId, InquiryId, RegressionId, SuiteId};
use opwatch_model::findings::audit::{Agreement, Decision};
use opwatch_model::plan::Purpose;
use opwatch_model::{CaseId, Difference, Kind, Status};
use serde::Serialize;

use super::{Filter, Page, Reader, Window, admits};
use crate::error::Result;
use crate::store::audits::{AuditPoint, Finding};
use crate::store::inquiries::Which;
use crate::store::regressions::Part;
use crate::store::{self, states};

#[derive(Serialize, utoipa::ToSchema)]
pub struct AuditedSuite {
    pub suite: String,
    pub references: Vec<String>,
    /// An audit, or work on what one found, is waiting or running.
    pub busy: bool,
    /// The latest 200, newest first.
    pub audits: Vec<AuditPoint>,
}

impl AuditedSuite {
    pub fn finished(&self) -> Vec<&AuditPoint> {
        self.audits.iter().filter(|own| own.error.is_none()).collect()
    }

    /// How many inputs of each finished audit differed, oldest first.
    pub fn differing(&self) -> Vec<u32> {
        self.finished().iter().rev().map(|own| own.agreement.differ as u32).collect()
    }
}

/// The suites that have a reference, and that the filter lets through.
fn audited(reader: &Reader, only: &str) -> Vec<(SuiteId, String, Vec<String>)> {
    let suites =
        reader.project.config.suites.iter().filter(|own| !own.references.is_empty() && admits(only, &own.name));
    let named = suites.filter_map(|own| {
        let setup = reader.setups.iter().find(|setup| setup.is_current && setup.suite == own.name)?;
        Some((setup.suite_id, own.name.clone(), own.references.iter().map(|own| own.name()).collect()))
    });
    named.collect()
}

pub async fn suites(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<AuditedSuite>> {
    let (jobs, mut suites) = (store::jobs::list(&mut reader.db, reader.project.id).await?, Vec::new());
    for (id, suite, references) in audited(reader, &filter.suite) {
        let busy =
            jobs.iter().any(|job| job.suite_id == id && !matches!(job.purpose, Purpose::Gate | Purpose::Diagnosis));
        suites.push(AuditedSuite { suite, references, busy, audits: store::audits::recent(&mut reader.db, id).await? });
    }
    reader.app.pager.cut(window, suites, |own| own.suite.clone())
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct OpcodeAgreement {
    pub suite: String,
    pub opcode: String,
    #[serde(flatten)]
    pub agreement: Agreement,
    /// Why some inputs are unproven, each with an example.
    pub reasons: Vec<String>,
}

/// In each suite's newest audit that finished. Those that differ most come first.
pub async fn opcodes(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<OpcodeAgreement>> {
    let (mut rows, wanted) = (Vec::new(), filter.q.trim().to_lowercase());
    for (id, suite, _) in audited(reader, &filter.suite) {
        let details = store::audits::details(&mut reader.db, id).await?;
        let mut reasons: HashMap<&str, Vec<String>> = HashMap::new();
        for own in &details.apart {
            let said = own
                .outcome
                .note
                .strip_prefix("unproven: ")
                .map(|why| format!("{why}: {} gives “{}”", own.case.input, own.outcome.observed));
            reasons.entry(&own.case.opcode).or_default().extend(said);
        }
        for (opcode, &agreement) in details.opcodes.iter().filter(|(opcode, _)| opcode.to_lowercase().contains(&wanted))
        {
            let reasons = reasons.remove(opcode.as_str()).unwrap_or_default();
            rows.push(OpcodeAgreement { suite: suite.clone(), opcode: opcode.clone(), agreement, reasons });
        }
    }
    rows.sort_by_key(|own| {
        std::cmp::Reverse((own.agreement.differ, own.agreement.unproven, own.agreement.lacking > 0))
    });
    reader.app.pager.cut(window, rows, |own| (own.suite.clone(), own.opcode.clone()))
}

/// What is known of a finding's past and present.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingState {
    /// Older builds are being asked.
    Pending,
    /// An older build agreed with the reference.
    Regressed,
    /// None did, back to the commit `since`.
    AlwaysSo,
    /// No older build could be asked, or its example is no longer proven right or wrong.
    Unknown,
    /// Its example no longer shows it.
    Fixed,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct FindingRow {
    pub id: FindingId,
    pub suite: String,
    pub state: FindingState,
    /// For `always-so`, the oldest commit that was asked. For `fixed`, the first that was audited without it.
    pub since: Option<String>,
    pub regression: Option<RegressionId>,
    pub inquiry: Option<InquiryId>,
    pub opcode: String,
    /// What differs, such as `second operand`.
    pub place: String,
    /// The same for findings that seem to share one fault.
    pub cause: String,
    /// How many inputs of an audit showed it.
    pub inputs: u64,
    pub kind: Kind,
    pub input: String,
    pub context: String,
    pub expected: String,
    pub observed: String,
    pub difference: Option<Difference>,
    pub note: String,
    /// Shell commands that show it.
    pub commands: String,
    pub decision: Decision,
    pub actor: Option<String>,
    pub reason: String,
}

/// Whether a finding still counts against the tool.
fn is_open(finding: &Finding) -> bool {
    (finding.gone_at.is_none() || finding.is_unsure) && !finding.decision.clears_the_tool()
}

async fn of_audited(reader: &mut Reader<'_>, suite: &str) -> Result<Vec<Finding>> {
    let (suites, mut all) = (audited(reader, suite), store::audits::findings(&mut reader.db, reader.project.id).await?);
    all.retain(|finding| suites.iter().any(|own| own.0 == finding.suite));
    Ok(all)
}

pub async fn count_open(reader: &mut Reader<'_>) -> Result<usize> {
    Ok(if audited(reader, "").is_empty() {
        0
    } else {
        of_audited(reader, "").await?.iter().filter(|own| is_open(own)).count()
    })
}

/// What the older builds made of an example, and the oldest that answered.
async fn past(reader: &mut Reader<'_>, inquiry: InquiryId, case: CaseId) -> Result<(FindingState, Option<u32>)> {
    let own = store::inquiries::list(&mut reader.db, reader.project.id, Which::These(&[inquiry])).await?.pop();
    let mut answered = Vec::new();
    for reply in store::inquiries::replies(&mut reader.db, inquiry).await? {
        let Some(state) = reply.state else { continue };
        let status = states::get(&reader.app.states.load(&mut reader.db, state).await?, case).status();
        // A build that lacks the instruction does not have its fault.
        answered.extend(status.filter(|&own| own != Status::Unsupported).map(|status| (reply.commit, status)));
    }
    let is_alone = own.as_ref().is_some_and(|own| own.surveyed.len() == 1);
    Ok(match answered.first() {
        _ if answered.iter().any(|own| own.1 == Status::Pass) => (FindingState::Regressed, None),
        _ if own.is_some_and(|own| !own.answered && !own.closed) => (FindingState::Pending, None),
        Some(&(oldest, _)) if answered.len() > 1 || is_alone => (FindingState::AlwaysSo, Some(oldest)),
        _ => (FindingState::Unknown, None),
    })
}

async fn row(reader: &mut Reader<'_>, finding: Finding, parts: &[Part]) -> Result<FindingRow> {
    let part = parts.iter().rfind(|part| part.track.suite == finding.suite && part.cases.contains(finding.case));
    let (state, since) = match (finding.gone_at, finding.inquiry) {
        (Some(gone), _) if !finding.is_unsure => (FindingState::Fixed, Some(gone)),
        (None, _) if part.is_some() => (FindingState::Regressed, None),
        (None, Some(inquiry)) => past(reader, inquiry, finding.case).await?,
        _ => (FindingState::Unknown, None),
    };
    let Finding { id, disagreement: own, inquiry, decision, actor, reason, .. } = finding;
    let (case, outcome) = (own.example.case, own.example.outcome);
    Ok(FindingRow {
        id,
        suite: reader.setup(finding.suite)?.suite,
        state,
        since: reader.commits(since).await?.into_values().next().map(|own| own.sha),
        regression: part.map(|part| part.regression),
        inquiry,
        opcode: case.opcode,
        place: own.place,
        cause: own.cause,
        inputs: own.inputs,
        kind: case.kind,
        input: case.input,
        context: case.context,
        expected: outcome.expected,
        observed: outcome.observed,
        difference: outcome.difference,
        note: outcome.note,
        commands: own.commands,
        decision,
        actor,
        reason,
    })
}

/// Those that count against the tool come first, and the worst of them, with those of one cause together.
pub async fn findings(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<FindingRow>> {
    let (mut all, wanted) = (of_audited(reader, &filter.suite).await?, filter.q.trim().to_lowercase());
    all.retain(|own| own.disagreement.example.case.opcode.to_lowercase().contains(&wanted));
    all.sort_by_cached_key(|own| {
        (
            !is_open(own),
            own.gone_at.is_some(),
            own.disagreement.example.outcome.difference,
            own.disagreement.cause.clone(),
        )
    });
    let (page, mut rows) = (reader.app.pager.cut(window, all, |own| own.id)?, Vec::new());
    let parts = store::regressions::parts(&mut reader.db, reader.project.id, None).await?;
    for finding in page.items.clone() {
        rows.push(row(reader, finding, &parts).await?);
    }
    Ok(page.with(rows))
}

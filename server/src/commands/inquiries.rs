//! What people can ask of an instruction that no corpus holds: to try it, to bisect it, and to stop.

use std::collections::BTreeSet;

use anyhow::Context;
use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::InquiryId;
use opwatch_model::base::text::some_of;
use opwatch_model::config::Sandbox;
use opwatch_model::findings::inquiry::{Execution, Question, typed_bytes, typed_text};
use opwatch_model::{Commit, Kind};
use serde::Deserialize;

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::{Error, Result, bail, ensure};
use crate::queries::{Reader, inquiry};
use crate::store::inquiries::Inquiry;
use crate::store::{self, Db, Lock};

/// How many inquiries one person may make in a project.
const PER_MINUTE: i64 = 10;
const PER_HOUR: i64 = 100;

/// How many of a project's inquiries may be bisected and not yet fixed. Each is run at every push.
pub const MOST_FOLLOWED: i64 = 100;

/// How many of the newest builds are asked, and how many more from the rest of the history.
const NEWEST: usize = 20;
const OLDER: usize = 20;

/// An instruction to try on the cached builds. Give either `asm` or `bytes`; a simulator may need both.
#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InquiryRequest {
    /// Text to assemble. It may have several lines, labels, and directives that choose a mode.
    pub asm: String,
    /// Hex, to decode.
    pub bytes: String,
    /// A variant that some case has. It may be left out where there is only one.
    pub variant: String,
    /// The suite whose tool is asked. Without it, the first that has the variant and can answer.
    pub suite: String,
    /// The branch or commit whose history is asked. Without it, the first watched branch.
    pub at: String,
    /// An older commit of that history to ask as well. It is built if need be.
    pub from: String,
    /// For a simulator: the registers and memory to set, such as `rax=5 rbx=7`.
    pub inputs: String,
    /// For a simulator: those to read afterwards, such as `rax xmm0:f32x4`.
    pub outputs: String,
}

/// Two builds that answered differently. Without them, the newest such pair.
#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InquiryRange {
    /// The older one, whose answer is taken to be right.
    pub good: String,
    pub bad: String,
}

fn typed_field(request: &InquiryRequest) -> &'static str {
    if request.asm.trim().is_empty() { "bytes" } else { "asm" }
}

/// The suite and the variant to ask. A variant becomes the tool's flags, so only a case's is taken.
async fn choose(reader: &mut Reader<'_>, request: &InquiryRequest, kind: Kind) -> Result<(String, String)> {
    let mut offered = inquiry::offered(reader).await?;
    offered.retain(|(suite, _)| {
        (request.suite.is_empty() || suite.name == request.suite) && suite.asking("", kind).is_some()
    });
    let verb = match kind {
        Kind::Encode => "assemble text",
        Kind::Execute => "execute an instruction",
        _ => "decode bytes",
    };
    let named = if request.suite.is_empty() { String::new() } else { format!(" named {:?}", request.suite) };
    ensure!(
        !offered.is_empty(),
        Error::invalid(typed_field(request), format!("no tested suite{named} has a tool to {verb} with"))
    );
    let all: BTreeSet<&String> = offered.iter().flat_map(|(_, variants)| variants).collect();
    let only = all.first().filter(|_| all.len() == 1 && request.variant.trim().is_empty());
    let variant = only.map_or(request.variant.trim(), |only| only.as_str());
    // A suite that tests this direction comes before one that only has a command for it.
    let having = offered.iter().filter(|(_, variants)| variants.contains(variant)).map(|(suite, _)| suite);
    let Some(suite) = having.min_by_key(|suite| suite.kind() != kind) else {
        let some = some_of(&all.iter().map(|variant| format!("{variant:?}")).collect::<Vec<_>>(), 8);
        bail!(Error::invalid("variant", format!("`variant` must be one that a case has: {some}")));
    };
    Ok((suite.name.clone(), variant.to_owned()))
}

/// The newest of the tested commits, newest first, with some spread over the rest. Oldest first.
fn spread(tested: &[Commit]) -> Vec<Commit> {
    let (newest, older) = tested.split_at(tested.len().min(NEWEST));
    let older = older.iter().rev().step_by(older.len().div_ceil(OLDER).max(1));
    older.chain(newest.iter().rev()).copied().collect()
}

async fn check_rate(db: &mut Db, project: &Project, actor: &str) -> Result<()> {
    let counts = store::inquiries::counts(db, project.id, Some(actor)).await?;
    ensure!(
        counts.in_minute < PER_MINUTE && counts.in_hour < PER_HOUR,
        Error::TooMany(format!(
            "One person may try {PER_MINUTE} instructions a minute, and {PER_HOUR} an hour. Try again later."
        ))
    );
    Ok(())
}

/// What was typed, or why it can't be asked. The variant says in which order a word's bytes go.
fn question(request: &InquiryRequest, kind: Kind, variant: String) -> Result<Question> {
    let at = |field| move |message: String| Error::invalid(field, message);
    let [asm, bytes] = [&request.asm, &request.bytes].map(|text| Some(text.trim()).filter(|text| !text.is_empty()));
    let asm = asm.map(typed_text).transpose().map_err(at("asm"))?.unwrap_or_default();
    let bytes = bytes.map(|text| typed_bytes(text, &variant)).transpose().map_err(at("bytes"))?.unwrap_or_default();
    let input = if asm.is_empty() { bytes.clone() } else { asm.clone() };
    let execution = (kind == Kind::Execute).then(|| Execution::typed(asm, bytes, &request.inputs, &request.outputs));
    Ok(Question { variant, input, answer: None, execution: execution.transpose().map_err(at("inputs"))? })
}

/// Has an instruction tried on the cached builds. Returns the inquiry's id.
pub async fn ask(app: &App, project: &Project, actor: &str, request: &InquiryRequest) -> Result<InquiryId> {
    let kind = match (request.asm.trim(), request.bytes.trim()) {
        (asm, bytes) if !request.outputs.trim().is_empty() && [asm, bytes] != ["", ""] => Kind::Execute,
        _ if !request.inputs.trim().is_empty() => {
            bail!(Error::invalid("outputs", "with `inputs`, give an instruction and its `outputs`"))
        }
        (asm, "") if !asm.is_empty() => Kind::Encode,
        ("", bytes) if !bytes.is_empty() => Kind::Decode,
        _ => bail!(Error::invalid("asm", "give either an instruction in `asm`, or its `bytes`")),
    };
    question(request, kind, String::new())?;
    ensure!(
        kind == Kind::Decode || project.config.sandbox != Some(Sandbox::None),
        Error::invalid(
            "asm",
            "typed text is assembled or run only in a sandbox, and this project has none; bytes can be decoded"
        )
    );
    let mut reader = Reader::open(app, project).await?;
    let (suite, variant) = choose(&mut reader, request, kind).await?;
    let head = reader.head(&request.at).await?.context("a tested project has a commit")?;
    let from = if request.from.trim().is_empty() { None } else { Some(reader.find_for("from", &request.from).await?) };
    let (graph, results) = (project.graph(&mut reader.db).await?, reader.results(None).await?);
    ensure!(
        from.is_none_or(|from| graph.first_parents(head).any(|commit| commit == from)),
        Error::invalid("from", "`from` must be on the history that is asked, along first parents")
    );
    let own = results.iter().filter(|result| reader.setups[result.setup].suite == suite);
    let tested: BTreeSet<Commit> = own.map(|result| result.commit).collect();
    let line: Vec<Commit> = graph.first_parents(head).filter(|at| tested.contains(at)).collect();
    ensure!(!line.is_empty(), Error::Invalid(format!("suite {suite} has not been run on that history")));
    drop(reader);

    let new = Inquiry::new(&suite, kind, vec![question(request, kind, variant)?]);
    let surveyed = spread(&line).into_iter().chain(from).collect::<BTreeSet<_>>().into_iter().collect();
    let new = Inquiry { actor: Some(actor.to_owned()), surveyed, build_from: from, ..new };
    let mut transaction = app.pool.begin().await?;
    store::lock(&mut transaction, Lock::Plan(project.id)).await?;
    check_rate(&mut transaction, project, actor).await?;
    let id = store::inquiries::insert(&mut transaction, project.id, &new).await?;
    project.commit(transaction).await?;
    Ok(id)
}

/// Has the change between two of an inquiry's answers bisected. Returns the inquiry that follows it,
/// which is a copy where this one has already followed another.
pub async fn bisect(
    app: &App,
    project: &Project,
    actor: &str,
    id: InquiryId,
    request: &InquiryRange,
) -> Result<InquiryId> {
    let mut reader = Reader::open(app, project).await?;
    let replies = inquiry::view(&mut reader, id).await?.builds;
    let mut ends = [None, None];
    for (end, name) in ends.iter_mut().zip([&request.good, &request.bad]).filter(|(_, name)| !name.is_empty()) {
        *end = Some(reader.find(name).await?);
    }
    drop(reader);
    let answered: Vec<_> = replies.iter().filter(|reply| reply.observed.is_some()).collect();
    let place = |end: Commit| answered.iter().position(|reply| reply.commit.seq == end);
    let differ = |&(good, bad): &(usize, usize)| good < bad && !answered[good].agrees_with(answered[bad]);
    let chosen = match ends {
        [Some(good), Some(bad)] => place(good).zip(place(bad)).filter(differ),
        [None, None] => (1..answered.len()).rev().map(|bad| (bad - 1, bad)).find(differ),
        _ => bail!(Error::Invalid("give both `good` and `bad`, or neither".into())),
    };
    let Some((earlier, good, bad)) = chosen.map(|(good, bad)| (&answered[..good], answered[good], answered[bad]))
    else {
        bail!(Error::Invalid(
            "a bisection needs two builds that have answered differently, the good one being the older".into()
        ));
    };
    let comes_back = earlier.iter().any(|reply| reply.agrees_with(bad));
    let is_fix = bad.gives_answer() && (!good.gives_answer() || bad.is_expected || comes_back && !good.is_expected);
    ensure!(
        is_fix || good.answer.is_some(),
        Error::Invalid(
            "the older build gave no answer to hold the others to: it crashed, hung or made no sense".into()
        )
    );
    let range = Some((good.commit.seq, bad.commit.seq));

    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    let mut own = inquiry::find(db, project, id).await?;
    if own.range == range && !own.closed {
        return Ok(id);
    }
    ensure!(
        store::inquiries::counts(db, project.id, None).await?.followed < MOST_FOLLOWED,
        Error::TooMany(format!("{MOST_FOLLOWED} inquiries are being followed already. Close one first."))
    );
    let is_used = std::mem::replace(&mut own.range, range).is_some() || own.closed;
    own.questions.iter_mut().for_each(|question| question.answer = good.answer.clone().filter(|_| !is_fix));
    if is_used {
        check_rate(db, project, actor).await?;
        own.id = store::inquiries::insert(
            db,
            project.id,
            &Inquiry { actor: Some(actor.to_owned()), answered: false, ..own.clone() },
        )
        .await?;
    } else {
        store::inquiries::update(db, &own).await?;
    }
    project.commit(transaction).await?;
    Ok(own.id)
}

/// Stops all work on an inquiry. An open regression that has no other case is withdrawn.
pub async fn close(app: &App, project: &Project, actor: &str, id: InquiryId) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let db: &mut Db = &mut transaction;
    store::lock(db, Lock::Plan(project.id)).await?;
    let own = inquiry::find(db, project, id).await?;
    for regression in store::inquiries::regressions(db, id).await?.into_iter().filter(|_| !own.closed) {
        store::triage::log(db, regression, actor, "closed", &format!("inquiry {id}")).await?;
    }
    store::inquiries::update(db, &Inquiry { closed: true, ..own }).await?;
    project.commit(transaction).await
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_survey_takes_both_ends_of_any_history_and_at_most_40_builds() {
        for length in 1..200 {
            let chosen = super::spread(&(0..length).rev().collect::<Vec<_>>());
            assert_eq!((chosen[0], chosen[chosen.len() - 1]), (0, length - 1));
            assert!(
                chosen.is_sorted_by(|a, b| a < b) && chosen.len() <= 40 && chosen.len() >= length.min(30) as usize,
                "{chosen:?}"
            );
        }
    }
}

//! Work on inquiries. Each runs as a small table suite of its own, with its parent's build and driver.
//!
//! Their setups are never current, which keeps them out of every total. First the cached builds are
//! asked, with no answer expected. Once a range is chosen, the good end's answers are expected, and
//! the planner takes the inquiry as it would any suite.

use std::collections::{BTreeMap, BTreeSet};

use opwatch_corpus::SuiteExt;
use opwatch_model::base::ids::{SetupId, SuiteId};
use opwatch_model::config::Suite;
use opwatch_model::findings::inquiry::Question;
use opwatch_model::plan::{self, Break, Inputs, Purpose, Rules, Task, TaskKind};
use opwatch_model::protocol::Corpus;
use opwatch_model::results::history::History;
use opwatch_model::{Commit, Difference, Kind, digest_hex};

use super::{PlanCache, PlanContext, derive};
use crate::error::Result;
use crate::store::inquiries::{Inquiry, MARK, Which};
use crate::store::jobs::Wanted;
use crate::store::setups::{Setup, Spec};
use crate::store::{self, Db};

const TABLE: &str = "inquiry.csv";

/// What the inquiries add to a plan.
#[derive(Default)]
pub struct Followed {
    pub wanted: Vec<Wanted>,
    /// By suite.
    pub breaks: Vec<(SuiteId, Break)>,
    histories: Vec<(Setup, History)>,
}

impl Followed {
    /// Each suite's setup and history.
    pub fn histories(&self) -> impl Iterator<Item = (SuiteId, (SetupId, &History))> {
        self.histories.iter().map(|(setup, history)| (setup.suite_id, (setup.id, history)))
    }

    /// The project's setups, with those that are being followed taken for current.
    pub fn among(&self, setups: &[Setup]) -> Vec<Setup> {
        let own = self.histories.iter().map(|(setup, _)| Setup { is_current: true, ..setup.clone() });
        setups
            .iter()
            .filter(|setup| self.histories.iter().all(|(own, _)| own.id != setup.id))
            .cloned()
            .chain(own)
            .collect()
    }
}

/// The questions as a table. With `expecting`, it holds their answers too.
fn table(inquiry: &Inquiry, expecting: bool) -> Result<Vec<u8>> {
    let mut rows = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    rows.write_record(["asm", "bytes", "variant"])?;
    for Question { variant, input, answer } in &inquiry.questions {
        let (input, answer) = (input.as_str(), answer.as_deref().filter(|_| expecting).unwrap_or_default());
        let (asm, bytes) = if inquiry.kind == Kind::Encode { (input, answer) } else { (answer, input) };
        rows.write_record([asm, bytes, variant])?;
    }
    Ok(rows.into_inner()?)
}

/// The setup that puts the questions to the parent's tool as it is now configured, stored if it is new.
async fn ensure_setup(
    context: &PlanContext<'_>,
    db: &mut Db,
    setups: &[Setup],
    inquiry: &Inquiry,
    expecting: bool,
) -> Result<Option<Setup>> {
    let name = if expecting { inquiry.own_suite() } else { format!("{MARK}of-{}", inquiry.suite) };
    let Some(parent) = setups.iter().find(|setup| setup.is_current && setup.suite == inquiry.suite) else {
        return Ok(None);
    };
    let Some(suite) = parent.spec.suite.asking(&name, inquiry.kind) else { return Ok(None) };
    let rejected = inquiry.questions.iter().filter(|question| expecting && question.answer.as_deref() == Some(""));
    let answers: BTreeMap<_, _> =
        rejected.map(|own| (Suite::answer_key(&own.variant, &own.input), String::new())).collect();
    let (suite, table) = (Suite { answers: Some(answers), ..suite }, table(inquiry, expecting)?);

    let config = digest_hex([serde_json::json!([parent.spec.recipe, suite, inquiry.id]).to_string()]);
    let corpus = digest_hex([TABLE.as_bytes(), &table]);
    let digests = [config.as_str(), &corpus, &parent.environment];
    let same = |setup: &&Setup| [&*setup.config_digest, &setup.corpus_digest, &setup.environment] == digests;
    if let Some(known) = setups.iter().find(same) {
        return Ok(Some(known.clone()));
    }
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(table.len() as u64);
    header.set_mode(0o644);
    tar.append_data(&mut header, TABLE, &table[..])?;
    store::setups::save_corpus(db, &corpus, &zstd::encode_all(&tar.into_inner()?[..], 3)?).await?;
    let spec =
        Spec { suite, corpus: Corpus::Archive { digest: corpus.clone(), path: TABLE.into() }, ..parent.spec.0.clone() };
    let id = store::setups::activate(db, context.project.id, &spec, digests).await?;
    let new = store::setups::all(db, context.project.id).await?.into_iter().find(|setup| setup.id == id);
    if let Some(new) = &new {
        store::setups::retire(db, new.suite_id).await?;
    }
    Ok(new)
}

/// The jobs that ask the builds that have yet to answer.
async fn survey(
    context: &PlanContext<'_>,
    db: &mut Db,
    setups: &[Setup],
    inquiry: &mut Inquiry,
) -> Result<Vec<Wanted>> {
    let Some(setup) = ensure_setup(context, db, setups, inquiry, false).await? else {
        inquiry.closed = true;
        return Ok(Vec::new());
    };
    let replied: BTreeSet<Commit> =
        store::inquiries::replies(db, setup.id).await?.iter().map(|run| run.seq as Commit).collect();
    let job = |&commit| Wanted { setup: setup.id, commit, task: Task::Run, purpose: Purpose::Inquiry, rank: 0 };
    let wanted: Vec<Wanted> = inquiry.surveyed.iter().filter(|commit| !replied.contains(commit)).map(job).collect();
    (inquiry.survey, inquiry.answered) = (Some(setup.id), wanted.is_empty());
    Ok(wanted)
}

/// Plans an inquiry's bisection, and tests the heads until its regressions are fixed.
async fn follow(
    context: &PlanContext<'_>,
    db: &mut Db,
    setup: Setup,
    inquiry: &mut Inquiry,
    cache: &mut PlanCache,
    followed: &mut Followed,
) -> Result<()> {
    let Some((good, bad)) = inquiry.range else { return Ok(()) };
    let history = derive::update_history(context, db, &setup, &mut Default::default()).await?;
    let mut rules = Rules { follow: Vec::new(), ..setup.spec.suite.rules(&context.project.config) };
    if inquiry.actor.is_some() {
        // A person asked about this very change, whatever its kind.
        rules.counted = Difference::ALL.to_vec();
    }
    context.learn_relevance(db, context.graph.range(good, bad), cache).await?;
    let running =
        context.jobs.iter().filter(|job| job.setup_id == setup.id && job.running() && job.task == TaskKind::Run);
    let running = running.map(|job| job.seq as Commit).collect();
    let plan = plan::plan(&Inputs {
        graph: &context.graph,
        history: &history,
        rules: &rules,
        heads: &context.heads,
        watched: &context.watched,
        ranges: &[plan::Range { good, bad, only: None, max_builds: None }],
        irrelevant: &cache.irrelevant,
        running: &running,
        slots: 1,
    });
    let failing_on = plan.breaks.iter().flat_map(|found| &found.open).filter(|(_, failing)| !failing.is_empty());
    let heads: BTreeSet<Commit> = failing_on.map(|(head, _)| *head).collect();
    inquiry.closed = plan.wants.is_empty() && heads.is_empty();

    let purpose = if inquiry.actor.is_some() { Purpose::Bisect } else { Purpose::Explore };
    let job = |commit, task, rank| Wanted { setup: setup.id, commit, task, purpose, rank };
    let rank = |want: &plan::Want| 2 * u16::from(want.rank) + u16::from(want.task == Task::Run);
    followed.wanted.extend(plan.wants.iter().map(|want| job(want.commit, want.task.clone(), rank(want))));
    followed
        .wanted
        .extend(heads.into_iter().filter(|&head| history.is_untried(head)).map(|head| job(head, Task::Run, 40)));
    followed.breaks.extend(plan.breaks.into_iter().map(|found| (setup.suite_id, found)));
    followed.histories.push((setup, history));
    Ok(())
}

pub async fn advance(
    context: &PlanContext<'_>,
    db: &mut Db,
    setups: &[Setup],
    cache: &mut PlanCache,
) -> Result<Followed> {
    let mut followed = Followed::default();
    if context.watched.is_empty() {
        return Ok(followed);
    }
    for mut inquiry in store::inquiries::list(db, context.project.id, Which::Live).await? {
        let before = (inquiry.survey, inquiry.answered, inquiry.closed);
        if !inquiry.answered {
            followed.wanted.extend(survey(context, db, setups, &mut inquiry).await?);
        }
        if inquiry.range.is_some() {
            match ensure_setup(context, db, setups, &inquiry, true).await? {
                Some(setup) => follow(context, db, setup, &mut inquiry, cache, &mut followed).await?,
                None => inquiry.closed = true,
            }
        }
        if before != (inquiry.survey, inquiry.answered, inquiry.closed) {
            store::inquiries::update(db, &inquiry).await?;
        }
    }
    Ok(followed)
}

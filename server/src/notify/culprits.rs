//! Announcing a culprit, once.

use opwatch_model::base::ids::RegressionId;
use opwatch_model::base::text::{clip, count, short};
use opwatch_model::findings::message::{Channel, Message, Place, Status, StatusState};
use opwatch_model::findings::regression::{State, Triage};
use opwatch_model::{Commit, Graph};

use crate::context::app::App;
use crate::context::project::Project;
use crate::error::Result;
use crate::integrations::announcement::Announcement;
use crate::integrations::error::SendError;
use crate::integrations::forge::api::{Api, Earlier};
use crate::queries::{Reader, regression_detail};
use crate::repo::other_servers;
use crate::store::commits::Summary;
use crate::store::regressions::{Found, Regression};
use crate::store::{self, Db};

/// Each channel that is set up, and for mail each address. `None` there stands for the commit's author.
fn recipients(project: &Project) -> Vec<(Channel, Option<String>)> {
    let mail = &project.config.announce;
    let addresses = mail.to.iter().cloned().map(Some).chain(mail.author.then_some(None)).map(|to| (Channel::Mail, to));
    let all = [(Channel::Forge, None), (Channel::Slack, None)].into_iter().chain(addresses);
    all.filter(|own| project.integrations.sends(own.0)).collect()
}

/// Queues a regression's announcements, if its culprit came to a branch while that was watched.
/// What a backfill or a bisection finds in older history is news to nobody.
pub async fn culprit_found(
    db: &mut Db,
    project: &Project,
    graph: &Graph,
    id: RegressionId,
    found: &Found,
) -> Result<()> {
    let recipients = recipients(project);
    let Some(culprit) = found.culprit().filter(|_| found.state == State::Open && !recipients.is_empty()) else {
        return Ok(());
    };
    let first_heads = store::first_heads::of_regression(db, id).await?;
    if first_heads.into_iter().all(|head| graph.is_ancestor(culprit, head)) {
        return Ok(());
    }
    let commit = store::commits::summary(db, project.id, culprit).await?.sha;
    for (channel, to) in recipients {
        let message = Message::Culprit { commit: commit.clone(), to, with_hunks: false };
        store::deliveries::put(db, project.id, channel, None, &message).await?;
    }
    Ok(())
}

/// Tells those who were just told of a culprit its guilty hunks and its repair, once.
pub async fn diagnosed(db: &mut Db, project: &Project, culprit: Commit) -> Result<()> {
    let commit = store::commits::summary(db, project.id, culprit).await?.sha;
    for (channel, to) in recipients(project) {
        let message = |with_hunks| Message::Culprit { commit: commit.clone(), to: to.clone(), with_hunks };
        if store::deliveries::is_recent(db, project.id, channel, &message(false)).await? {
            store::deliveries::put(db, project.id, channel, None, &message(true)).await?;
        }
    }
    Ok(())
}

/// The culprit, and what is said of it. `None` if it has since been cleared, or marked as intended.
pub async fn announcement(app: &App, project: &Project, sha: &str) -> Result<Option<(Summary, Announcement)>> {
    other_servers::supply(app, project, vec![sha.to_owned()]).await?;
    let mut reader = Reader::open(app, project).await?;
    let commit = reader.find(sha).await?;
    let blames =
        |regression: &Regression| regression.found.culprit() == Some(commit) && regression.triage != Triage::Intended;
    let Some(worst) = reader.regressions_where(crate::queries::Window::first(1), blames).await?.items.pop() else {
        return Ok(None);
    };
    let commit = reader.commit(commit).await?;
    let detail = regression_detail::view(&mut reader, worst.id).await?;
    let announcement = Announcement {
        project: project.name().to_owned(),
        commit: short(&commit.sha).to_owned(),
        subject: commit.subject.clone(),
        author: commit.author.clone(),
        number: worst.id.to_string(),
        url: app.page_url(project, &format!("/regressions/{}", worst.id)),
        title: worst.title(),
        damage: format!("{}: {}", count(worst.cases, "case"), clip(&worst.fault(), 300)),
        report: detail.markdown(),
        diagnosis: detail.diagnosis,
    };
    Ok(Some((commit, announcement)))
}

/// The number of the merged request that brought the commit in.
async fn merged_by(app: &App, project: &Project, commit: &Summary) -> Result<Option<i64>> {
    let mut db = app.db().await?;
    let graph = project.graph(&mut db).await?;
    let merges = store::requests::merged_since(&mut db, project.id, commit.seq).await?;
    let brought = |&(_, merge): &(i64, u32)| {
        let had_it = graph.parents(merge).first().is_some_and(|&before| graph.is_ancestor(commit.seq, before));
        !had_it && graph.is_ancestor(commit.seq, merge)
    };
    Ok(merges.into_iter().find(brought).map(|(number, _)| number))
}

/// Comments on the culprit's request, or else on the commit. Where commits take no comments, it
/// gets a status of its own.
pub async fn on_forge(
    app: &App,
    project: &Project,
    api: &Api,
    known: Earlier<'_>,
    commit: &Summary,
    announcement: &Announcement,
) -> Result<(), SendError> {
    let request = merged_by(app, project, commit).await?;
    if let Some(thread) = api.thread(request.map_or(Place::Commit(&commit.sha), Place::Request)) {
        return api.comment(&thread, known, &announcement.markdown()).await.map(drop);
    }
    let (context, url) = (format!("{}/culprit", project.config.forge.context), announcement.url.clone());
    let status = Status::new(commit.sha.clone(), context, StatusState::Failure, announcement.headline(), url);
    api.status(&status, &known).await
}

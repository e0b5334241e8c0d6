//! Sending what the outbox holds, one delivery at a time for each account.

use std::time::Duration;

use anyhow::Context;
use opwatch_model::config;
use opwatch_model::findings::message::{Channel, Message, Place};
use reqwest::StatusCode;

use super::culprits;
use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::idle;
use crate::error::Result;
use crate::integrations::error::{Next, SendError};
use crate::integrations::forge::api::Earlier;
use crate::store::deliveries::{self, Due, Ending};
use crate::store::exclusive::ExclusiveLock;

/// The replies that may mean that the token has expired, or lacks a right.
const REFUSALS: [StatusCode; 3] = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];

/// A channel's account, named by its secret's variable, and the least time between its deliveries.
/// Projects that share a token then share its rate limit.
fn account(project: &config::Project, channel: Channel) -> (&str, Duration) {
    let (variable, pace) = match channel {
        Channel::Forge => (project.forge.secret_variable(), project.forge.pace),
        Channel::Slack => (project.announce.slack_env.as_ref(), Duration::from_secs(1)),
        Channel::Mail => (project.announce.smtp_env.as_ref(), Duration::ZERO),
    };
    (variable.map_or("", String::as_str), pace)
}

pub async fn drain(app: &App, project: &Project, channel: Channel) -> Result<()> {
    let (account, pace) = account(&project.config, channel);
    let next = async || deliveries::next(&mut *app.db().await?, project.id, channel, account).await;
    if next().await?.is_none() {
        return Ok(());
    }
    let Some(mut lock) = ExclusiveLock::take(&app.pool, &format!("outbox {account}")).await? else { return Ok(()) };
    while let Some(due) = deliveries::next(lock.db(), project.id, channel, account).await? {
        deliveries::begin(lock.db(), due.id).await?;
        let (ending, pause) = match send(app, project, channel, &due).await {
            Ok(ending) => (ending, pace),
            Err(fault) => {
                if channel == Channel::Forge && (fault.is(&REFUSALS) || fault.location.is_some()) {
                    project.integrations.refused.notify_one();
                }
                let SendError { cause, text, .. } = fault;
                tracing::warn!("{}: {} ({}): {text}", project.name(), due.message.describe(), channel.name());
                match cause.next(due.attempts + 1) {
                    Next::Pause(wait) => (Ending::Retry(wait, text), wait.max(pace)),
                    Next::Retry(wait) => (Ending::Retry(wait, text), pace),
                    Next::GiveUp => (Ending::Failed(text), pace),
                }
            }
        };
        let labels = vec![("channel", channel.name().to_owned()), ("outcome", ending.name().to_owned())];
        app.metrics.delivery_attempts.get_or_create(&labels).inc();
        deliveries::pause(lock.db(), account, pause).await?;
        deliveries::end(lock.db(), &due, ending).await?;
        idle(async {}).await;
    }
    lock.end().await
}

async fn send(app: &App, project: &Project, channel: Channel, due: &Due) -> Result<Ending, SendError> {
    let integrations = &project.integrations;
    let api = || integrations.api.as_ref().context("the project has no API token");
    let known = Earlier { marker: &due.marker, begun: due.begun, id: due.comment_id };
    match &due.message {
        Message::Status(status) => api()?.status(status, &known).await?,
        Message::Comment { number, text } => {
            let thread = api()?.thread(Place::Request(*number)).context("the forge takes no comments")?;
            return Ok(Ending::Sent(api()?.comment(&thread, known, text).await?));
        }
        Message::Culprit { commit, to, .. } => {
            let Some((culprit, announcement)) = culprits::announcement(app, project, commit).await? else {
                return Ok(Ending::Dropped("the commit is no longer to blame"));
            };
            match (channel, &integrations.slack, &integrations.mail) {
                (Channel::Slack, Some(slack), _) => slack.announce(&announcement).await?,
                (Channel::Mail, _, Some(mail)) => {
                    let sha = commit.clone();
                    let address = match to {
                        Some(address) => address.clone(),
                        None => project.git(move |mirror| mirror.author_address(&sha)).await?,
                    };
                    if to.is_none() && mail.is_listed(&address) {
                        return Ok(Ending::Dropped("the author is mailed already"));
                    }
                    mail.announce(&announcement, &address, &due.marker).await?;
                }
                _ => culprits::on_forge(app, project, api()?, known, &culprit, &announcement).await?,
            }
        }
    }
    Ok(Ending::Sent(None))
}

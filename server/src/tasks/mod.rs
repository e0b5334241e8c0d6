//! What a server does in the background. The supervisor starts each task again if it dies or stalls.

pub mod catching_up;
pub mod coverage;
pub mod database;
pub mod deliveries;
pub mod diagnosing;
pub mod fetching;
pub mod planning;
pub mod preparing;
pub mod requests;
pub mod retention;

use std::sync::Arc;

use opwatch_model::findings::message::Channel;
use tokio::task::JoinSet;

use crate::context::app::App;
use crate::context::project::Project;
use crate::context::supervisor::TaskName;
use crate::db::database::Database;

/// Starts all that a watching server does, once its repositories have been fetched or given a moment.
pub async fn start(app: &Arc<App>, tasks: &mut JoinSet<()>) {
    fetching::start(app, tasks).await;
    start_after_fetching(app, tasks);
}

// This is not `async`, so that the tasks are compiled in this crate and not again in its caller's.
fn start_after_fetching(app: &Arc<App>, tasks: &mut JoinSet<()>) {
    for project in &app.projects {
        if project.config.webhook.is_some() {
            app.spawn(tasks, project, TaskName::Requests, requests::keep_following);
        }
        if project.integrations.api.is_some() {
            app.spawn(tasks, project, TaskName::CatchingUp, catching_up::keep_catching_up);
        }
        for channel in Channel::ALL.iter().copied().filter(|&channel| project.integrations.sends(channel)) {
            app.spawn(tasks, project, TaskName::Deliveries, move |app, project| {
                deliveries::keep_sending(app, project, channel)
            });
        }
        start_planning(app, project, tasks);
        app.spawn(tasks, project, TaskName::Coverage, coverage::keep_counting);
        app.spawn(tasks, project, TaskName::Preparing, preparing::keep_preparing);
    }
    let own = app.clone();
    app.metrics.supervisor.spawn(tasks, TaskName::Retention, move || retention::keep_sweeping(own.clone()));
}

pub fn start_planning(app: &Arc<App>, project: &Arc<Project>, tasks: &mut JoinSet<()>) {
    app.spawn(tasks, project, TaskName::Planning, planning::keep_planning);
    if project.config.explain {
        app.spawn(tasks, project, TaskName::Diagnosis, diagnosing::keep_diagnosing);
    }
}

pub fn supervise_database(app: &App, database: &Database, tasks: &mut JoinSet<()>) {
    if let Some(cluster) = database.cluster() {
        app.metrics.supervisor.spawn(tasks, TaskName::Database, move || self::database::keep_alive(cluster.clone()));
    }
}

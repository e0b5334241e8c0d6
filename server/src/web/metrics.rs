//! `/metrics`.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::auth::{Caller, Credentials};
use super::error::Result;
use crate::context::app::App;
use crate::context::metrics::Labels;
use crate::context::project::Project;
use crate::store;
use crate::store::metrics::Figures;

/// A gauge's name, its help, and where its value is.
type PerProject = (&'static str, &'static str, fn(&Figures) -> i64);

const PER_PROJECT: [PerProject; 13] = [
    ("jobs_waiting", "Jobs that a worker could take now", |of| of.waiting),
    ("jobs_running", "Jobs that a worker holds", |of| of.running),
    ("jobs_delayed", "Jobs that wait out a pause after a fault", |of| of.delayed),
    ("jobs_oldest_waiting_seconds", "How long the oldest waiting job has waited", |of| of.oldest_waiting),
    ("workers", "Workers that may serve the project and were heard from in the last 30 s", |of| of.workers),
    ("worker_slots", "How many jobs those workers run at once", |of| of.slots),
    ("regressions_open", "Regressions that a watched branch still has", |of| of.regressions),
    ("plan_behind", "Events that the scheduler has yet to take into account", |of| of.plan_behind),
    ("fetch_failing", "1 when the repository or a corpus could not be read last time", |of| of.fetch_failing.into()),
    ("fetch_timestamp_seconds", "When the repository was last tried", |of| of.fetched_at),
    ("deliveries_waiting", "Statuses, comments and announcements that have yet to be sent", |of| of.deliveries_waiting),
    ("deliveries_failed", "Those that were given up on", |of| of.deliveries_failed),
    ("deliveries_oldest_waiting_seconds", "How long the oldest waiting delivery has waited", |of| of.oldest_delivery),
];

async fn add_projects(registry: &mut Registry, app: &App, caller: &Caller) -> crate::error::Result<()> {
    let projects: Vec<&Arc<Project>> = app.projects.iter().filter(|project| caller.may_read(project)).collect();
    let (mut db, mut figures, runs) = (app.db().await?, Vec::new(), Family::<Labels, Counter>::default());
    let refused = Family::<Labels, Gauge>::default();
    for project in projects {
        let labels = vec![("project", project.name().to_owned())];
        refused.get_or_create(&labels).set(project.integrations.trouble().is_some().into());
        for (ending, count) in store::metrics::runs(&mut db, project.id).await? {
            runs.get_or_create(&[labels.clone(), vec![("ending", ending)]].concat()).inc_by(count.unsigned_abs());
        }
        figures.push((labels, store::metrics::figures(&mut db, project.id).await?));
    }
    for (name, help, read) in PER_PROJECT {
        let family = Family::<Labels, Gauge<i64, AtomicI64>>::default();
        for (labels, figures) in &figures {
            family.get_or_create(labels).set(read(figures));
        }
        registry.register(name, help, family);
    }
    registry.register("forge_access_failing", "1 when the forge's token or app is refused, or lacks a right", refused);
    registry.register("runs", "Stored runs", runs);
    Ok(())
}

/// Answers without the database too, since that is when it is needed most.
pub async fn scrape(State(app): State<Arc<App>>, request: Request) -> Result<Response> {
    let credentials = Credentials::of(&app, request.headers(), request.extensions());
    let mut registry = Registry::with_prefix("opwatch");
    let stored = async {
        store::ping(&mut *app.db().await.ok()?).await.ok()?;
        Some(match credentials.check(&app).await {
            Ok(caller) => add_projects(&mut registry, &app, &caller).await.map_err(Into::into),
            Err(refusal) => Err(refusal),
        })
    };
    let up = tokio::time::timeout(super::probes::PATIENCE, stored).await.ok().flatten().transpose()?.is_some();

    let own = &app.metrics;
    registry.register("database_up", "1 when the database answered this scrape", ConstGauge::new(i64::from(up)));
    registry.register("reload_failed", "1 when the last reload of the config was refused", own.reload_failed.clone());
    registry.register("plan_seconds", "The time that plans take", own.plan_seconds.clone());
    registry.register("leases_lost", "Jobs whose worker vanished", own.leases_lost.clone());
    registry.register("delivery_attempts", "Attempts to send a delivery", own.delivery_attempts.clone());
    registry.register("task_restarts", "Background tasks that died or stalled", own.supervisor.restarts.clone());
    registry.register(
        "tasks_failing",
        "Those of them that have yet to get going again",
        own.supervisor.failing.clone(),
    );
    registry.register("http_requests", "Requests answered", own.requests.clone());
    registry.register("http_request_seconds", "Time until a reply began", own.seconds.clone());
    registry.register("build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

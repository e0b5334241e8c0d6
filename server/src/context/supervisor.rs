//! Starting a background task again when it dies or stalls.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use strum::VariantArray;
use tokio::task::JoinSet;

use crate::sync::locked;

/// The kinds of background task. No project is named, since anyone may ask for the server's health.
#[derive(Clone, Copy, Debug, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum TaskName {
    Fetching,
    Planning,
    Diagnosis,
    Coverage,
    Preparing,
    Requests,
    CatchingUp,
    Deliveries,
    Retention,
    Database,
}

impl TaskName {
    /// How long a round may take. The limit doubles with each stall, so slow work ends at last.
    fn limit(self) -> Duration {
        Duration::from_mins(if matches!(self, Self::Fetching) { 60 } else { 15 })
    }

    fn label(self) -> Label {
        [("task", self.to_string())]
    }
}

type Label = [(&'static str, String); 1];

/// How often tasks are looked at, and how long one that died is left.
const LOOK: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Supervisor {
    pub restarts: Family<Label, Counter>,
    /// The tasks that have not ended a round since they were started again.
    pub failing: Family<Label, Gauge>,
}

/// What a task tells its supervisor.
#[derive(Default)]
struct Heartbeat {
    /// When its round began. `None` while it rests.
    working: Option<Instant>,
    ended_a_round: bool,
}

tokio::task_local! {
    static HEARTBEAT: Arc<Mutex<Heartbeat>>;
}

/// Ends a round of the task that calls it, which then waits for as long as it likes.
pub async fn idle<T>(wait: impl Future<Output = T>) -> T {
    let note =
        |working| HEARTBEAT.try_with(|heartbeat| *locked(heartbeat) = Heartbeat { working, ended_a_round: true });
    let _ = note(None);
    let waited = wait.await;
    let _ = note(Some(Instant::now()));
    waited
}

/// Counts a task as failing for as long as it is held.
struct Failing(Gauge);

impl Drop for Failing {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Supervisor {
    pub fn failing_tasks(&self) -> Vec<String> {
        let fails = |name: &&TaskName| self.failing.get(&name.label()).is_some_and(|tasks| tasks.get() > 0);
        TaskName::VARIANTS.iter().filter(fails).map(TaskName::to_string).collect()
    }

    /// Keeps a task running for as long as `tasks` lasts. The task must [`rest`] after each round.
    pub fn spawn<F>(&self, tasks: &mut JoinSet<()>, name: TaskName, start: impl Fn() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        tasks.spawn(self.clone().keep(name, name.limit(), start));
    }

    async fn keep<F>(self, name: TaskName, mut limit: Duration, start: impl Fn() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let restarts = self.restarts.get_or_create_owned(&name.label());
        let (gauge, mut failing) = (self.failing.get_or_create_owned(&name.label()), None);
        loop {
            let heartbeat = Arc::new(Mutex::new(Heartbeat { working: Some(Instant::now()), ended_a_round: false }));
            // Dropping the set ends the task.
            let mut task = JoinSet::new();
            task.spawn(HEARTBEAT.scope(heartbeat.clone(), start()));
            let cause = loop {
                if tokio::time::timeout(LOOK, task.join_next()).await.is_ok() {
                    break "died";
                }
                let heartbeat = locked(&heartbeat);
                failing.take_if(|_| heartbeat.ended_a_round);
                if heartbeat.working.is_some_and(|since| since.elapsed() > limit) {
                    limit *= 2;
                    break "stalled";
                }
            };
            drop(task);
            tracing::error!(task = %name, "a background task {cause}, and is started again");
            restarts.inc();
            failing.get_or_insert_with(|| {
                gauge.inc();
                Failing(gauge.clone())
            });
            tokio::time::sleep(4 * LOOK).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_task_that_dies_or_stalls_is_started_again_and_fails_until_it_ends_a_round() {
        let (supervisor, (started, mut starts)) = (Supervisor::default(), mpsc::unbounded_channel());
        let (seen, lives) = (supervisor.clone(), std::sync::atomic::AtomicU32::new(0));
        let _task = tokio::spawn(supervisor.clone().keep(TaskName::Planning, LOOK, move || {
            started.send(seen.failing_tasks()).unwrap();
            let life = lives.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            async move {
                match life {
                    0 => panic!("as a bug would"),
                    1 => std::future::pending().await,
                    _ => idle(std::future::pending()).await,
                }
            }
        }));
        for failing in [vec![], vec!["planning"], vec!["planning"]] {
            assert_eq!(starts.recv().await.unwrap(), failing);
        }
        while !supervisor.failing_tasks().is_empty() {
            tokio::time::sleep(LOOK).await;
        }
        tokio::time::sleep(8 * LOOK).await;
        assert_eq!(supervisor.restarts.get_or_create(&TaskName::Planning.label()).get(), 2, "a rest is no stall");
    }
}

//! What this process counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use super::supervisor::Supervisor;

pub type Labels = Vec<(&'static str, String)>;

/// What this process has counted. The rest is read from the database at each scrape.
pub struct Metrics {
    pub requests: Family<Labels, Counter>,
    pub seconds: Family<Labels, Histogram>,
    pub plan_seconds: Histogram,
    pub leases_lost: Counter,
    pub delivery_attempts: Family<Labels, Counter>,
    pub reload_failed: Gauge,
    pub supervisor: Supervisor,
}

impl Default for Metrics {
    fn default() -> Self {
        let buckets: fn() -> Histogram = || Histogram::new([0.005, 0.02, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0]);
        let (requests, leases_lost, delivery_attempts, reload_failed, supervisor) = Default::default();
        Self {
            requests,
            seconds: Family::new_with_constructor(buckets),
            plan_seconds: buckets(),
            leases_lost,
            delivery_attempts,
            reload_failed,
            supervisor,
        }
    }
}

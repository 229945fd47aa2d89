//! Counts for Prometheus. Every label's value comes from a fixed set, and none from a request.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use sandbox_core::{Answer, Load, RunResult};

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels<3>, Counter>,
    request_time: Family<Labels<1>, Histogram>,
    runs: Family<Labels<2>, Counter>,
    judgements: Family<Labels<2>, Counter>,
    /// In the order of [`GAUGES`].
    gauges: [Gauge; 4],
}

const GAUGES: [(&str, &str); 4] = [
    ("running", "Runs, steps and submissions that have their turn"),
    ("waiting", "Runs, steps and submissions in the queue"),
    ("sessions", "Sessions that hold a container"),
    ("workspaces", "Workspaces that are open"),
];

impl Metrics {
    pub(crate) fn new() -> Self {
        let from_a_millisecond = || Histogram::new(exponential_buckets(0.001, 3.0, 13));
        let mut metrics = Self {
            registry: Registry::with_prefix("atlas_sandbox"),
            requests: Family::default(),
            request_time: Family::new_with_constructor(from_a_millisecond),
            runs: Family::default(),
            judgements: Family::default(),
            gauges: Default::default(),
        };
        let Self { registry, requests, request_time, runs, judgements, gauges } = &mut metrics;
        registry.register(
            "requests",
            "HTTP requests; 499 is a caller who hung up",
            requests.clone(),
        );
        registry.register("request_seconds", "Time until a reply began", request_time.clone());
        registry.register("runs", "Runs and steps, by how they ended", runs.clone());
        registry.register("judgements", "Submissions, by verdict", judgements.clone());
        for ((name, help), gauge) in GAUGES.into_iter().zip(gauges) {
            registry.register(name, help, gauge.clone());
        }
        metrics
    }

    pub(crate) fn count_request(&self, method: &str, route: &str, code: u16, took: Duration) {
        let route = ("route", route.to_owned());
        let labels = [("method", method.into()), route.clone(), ("code", code.to_string())];
        self.requests.get_or_create(&labels).inc();
        self.request_time.get_or_create(&[route]).observe(took.as_secs_f64());
    }

    pub(crate) fn count_run(&self, image: &str, run: &RunResult) {
        let labels = [("image", image.into()), ("status", run.status().to_string())];
        self.runs.get_or_create(&labels).inc();
    }

    pub(crate) fn count_answer(&self, image: &str, answer: &Answer) {
        if let Answer::Run(run) = answer {
            self.count_run(image, run);
        } else if let Answer::Judged(judgement) = answer {
            let labels = [("image", image.into()), ("verdict", judgement.verdict().to_string())];
            self.judgements.get_or_create(&labels).inc();
        }
    }

    pub(crate) fn text(&self, load: Load, workspaces: usize) -> String {
        let now = [load.running, load.waiting, load.sessions, workspaces];
        for (gauge, value) in self.gauges.iter().zip(now) {
            gauge.set(value as i64);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

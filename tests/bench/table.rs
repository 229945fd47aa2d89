//! Samples, and the rows that compare them.

use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let began = Instant::now();
        let outcome = work.await;
        self.add(began.elapsed());
        outcome
    }

    pub fn add(&mut self, time: Duration) {
        self.0.push(time.as_secs_f64() * 1e3);
    }

    /// By the nearest rank.
    fn percentile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(share * sorted.len() as f64).ceil() as usize - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(0.5)
    }

    pub fn cell(&self) -> String {
        let digits = if self.median() < 10.0 { 2 } else { usize::from(self.median() < 100.0) };
        format!("{:.digits$} / {:.digits$}", self.median(), self.percentile(0.95))
    }
}

pub fn heading() {
    println!("| Work | Ours, ms (median / p95) | Against | Theirs, ms | Ratio | Samples |");
    println!("| --- | --- | --- | --- | --- | --- |");
}

pub fn row(work: &str, ours: &Samples, against: &str, theirs: &Samples) {
    let ratio = theirs.median() / ours.median();
    let digits = if ratio < 10.0 { 2 } else { 0 };
    let count = ours.0.len();
    println!(
        "| {work} | {} | {against} | {} | {ratio:.digits$} | {count} |",
        ours.cell(),
        theirs.cell()
    );
}

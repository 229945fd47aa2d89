//! The judge: runs a submission's tests one after another in one container, and compares on the host.
//!
//! Each test is a new process with a wiped scratch. The container is told a test's input when that
//! test starts, and nothing at all of any answer, not even its length.

mod literal;
mod output;
mod plan;
mod value;
mod verdict;

use self::plan::Plan;
use super::{
    exchange::{self, GuestState},
    executor::Executor,
};
use crate::{
    Error, Judgement, Submission, TestResult, Verdict, api::result::Notes, schedule::guest::Guest,
};

/// A submission that is being judged.
struct Trial<'a> {
    executor: &'a Executor,
    plan: Plan,
    results: Vec<TestResult>,
    notes: Notes,
}

/// An error means that no code was sent.
pub(crate) async fn judge(executor: &Executor, submission: Submission) -> Result<Judgement, Error> {
    let caller = submission.request.caller.clone();
    let plan = Plan::new(submission, &executor.settings)?;
    let _turn = executor.unless_closed(executor.queue.turn(caller)).await?;
    let mut trial = Trial { executor, plan, results: Vec::new(), notes: Notes::default() };
    // A test that leaves what cannot be wiped costs its container, and the rest get another.
    while !trial.is_over() {
        match trial.use_a_container().await {
            Ok(()) => {}
            Err(error) if trial.results.is_empty() => return Err(error),
            Err(error) => trial.give_the_rest(Verdict::NoVerdict, Some(error.to_string())),
        }
    }
    trial.give_the_rest(Verdict::Skipped, None);
    Ok(Judgement::new(trial.results, trial.notes))
}

impl Trial<'_> {
    fn is_over(&self) -> bool {
        let has_failed = self.results.last().is_some_and(|test| test.verdict != Verdict::Accepted);
        self.results.len() == self.plan.tests.len() || (has_failed && self.plan.stop_on_failure)
    }

    fn give_the_rest(&mut self, verdict: Verdict, error: Option<String>) {
        self.results.resize(self.plan.tests.len(), TestResult::not_run(verdict, error));
    }

    async fn use_a_container(&mut self) -> Result<(), Error> {
        let (executor, limits) = (self.executor, self.plan.program.limits);
        let mut guest = executor.lease(limits).await?;
        if executor.reuses() {
            let is_fit = self.run_tests(&mut guest).await;
            executor.release(guest, is_fit);
        } else {
            executor.pool.replacing(limits, self.run_tests(&mut guest)).await;
        }
        Ok(())
    }

    /// Goes on while the container can. Returns whether that is then fit for another's code.
    async fn run_tests(&mut self, guest: &mut Guest) -> bool {
        let mut is_fit = true;
        while !self.is_over() {
            let test = &self.plan.tests[self.results.len()];
            let (program, mut output) = self.plan.prepare(test);
            let observed = exchange::observe(guest, &program, std::future::pending(), |bytes| {
                output.as_mut().is_some_and(|output| output.accept(bytes))
            });
            let (seen, state) = match observed.await {
                Ok(observed) => observed,
                Err(error) => {
                    self.results
                        .push(TestResult::not_run(Verdict::NoVerdict, Some(error.to_string())));
                    return false;
                }
            };
            self.executor.count_run(guest, state);
            is_fit &= seen.ending.as_ref().is_ok_and(|end| !end.spoilt);
            self.results.push(verdict::of(test, &program, seen, output, &mut self.notes));
            if state != GuestState::Reusable {
                return false;
            }
        }
        is_fit
    }
}

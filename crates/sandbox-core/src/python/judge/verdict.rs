//! A pure function from what was observed of a test to its verdict.

use super::{
    literal,
    output::{Difference, OutputCheck, SHOWN_CHARS},
    plan::Planned,
};
use crate::{
    RunResult, Status, TestResult, Verdict,
    api::{limits::megabytes, result::Notes, submission::Task},
    python::{
        bounds::MAX_RESULT_BYTES,
        classify::{Observation, classify},
        note::{Claim, Name, Unsendable},
        order,
        program::Program,
        reply::End,
    },
    text::{shorten, thousands},
};

const MAX_ERROR_CHARS: usize = 300;
/// A test's verdict says all that these would.
const UNWANTED_NOTES: [&str; 3] = ["ended_early", "no_stdin", "starved"];

type Failure = (Verdict, String);

pub(super) fn of(
    test: &Planned,
    program: &Program,
    mut seen: Observation,
    mut output: Option<OutputCheck>,
    notes: &mut Notes,
) -> TestResult {
    let end = seen.ending.clone().unwrap_or_default();
    let unsendable = seen.mail.claims.iter().find_map(|claim| match claim {
        Claim::Unsendable { why, name, .. } => Some((*why, name.clone())),
        _ => None,
    });
    let returned = seen.mail.literal.take();
    let run = classify(program, seen);
    for note in run.notes.iter().filter(|note| !UNWANTED_NOTES.contains(&note.code)) {
        notes.add(note.clone());
    }
    let failure = match &mut output {
        Some(output) if output.is_over_limit() => Some((
            Verdict::OutputLimit,
            format!("it printed over {} bytes", thousands(output.limit as usize)),
        )),
        _ if !matches!(run.status, Status::Ok | Status::BadResult) => {
            Some(failed(&run, &end, program))
        }
        Some(output) => output.difference().map(wrong_output),
        None => wrong_return(test, returned.as_deref(), unsendable),
    };
    let given =
        || output.map(|output| output.start()).or(returned).unwrap_or_else(|| run.stdout().into());
    TestResult {
        verdict: failure.as_ref().map_or(Verdict::Accepted, |(verdict, _)| *verdict),
        cpu_time: run.cpu_time,
        duration: run.duration,
        peak_memory_bytes: run.peak_memory_bytes,
        output: failure.is_some().then(|| given().chars().take(SHOWN_CHARS).collect()),
        error: failure.map(|(_, error)| shorten(&error, MAX_ERROR_CHARS)),
    }
}

/// The verdict on code that did not exit with status 0.
fn failed(run: &RunResult, end: &End, program: &Program) -> Failure {
    let error = run.error().unwrap_or_default().to_owned();
    let raised = run.exception();
    let was_denied = order::was_denied_its_time(program, end.waited());
    match run.status {
        Status::Timeout if !end.is_past_cpu_limit(program) && was_denied => {
            let why = "the machine was too busy to give the code its time; run fewer at once";
            (Verdict::NoVerdict, why.into())
        }
        Status::Timeout => (Verdict::TimeLimit, error),
        Status::Oom => (Verdict::MemoryLimit, error),
        Status::Exception | Status::Exit | Status::Signal => {
            let is_memory =
                end.oom_kills > 0 || raised.is_some_and(|e| e.type_name == "MemoryError");
            let place = raised.and_then(|e| e.line).map(|line| format!(" (line {line})"));
            let verdict = if is_memory { Verdict::MemoryLimit } else { Verdict::RuntimeError };
            (verdict, error + &place.unwrap_or_default())
        }
        _ => (Verdict::NoVerdict, error),
    }
}

fn wrong_output(difference: Difference) -> Failure {
    let error = match difference {
        Difference::AtLine(line) => format!("the output is wrong at line {line}"),
        Difference::EndsEarly => "the output ends too soon".into(),
    };
    (Verdict::WrongAnswer, error)
}

fn wrong_return(
    test: &Planned,
    returned: Option<&str>,
    unsendable: Option<(Unsendable, Name)>,
) -> Option<Failure> {
    match unsendable {
        Some((Unsendable::TooLarge, _)) => {
            let most = megabytes(MAX_RESULT_BYTES as u64);
            return Some((
                Verdict::OutputLimit,
                format!("it returned a value whose repr is over {most}"),
            ));
        }
        Some((why, name)) => {
            let error = format!("what it returned cannot be compared: {}", why.reason(&name));
            return Some((Verdict::WrongAnswer, error));
        }
        None => {}
    }
    let (Some(returned), Task::Call { expected, .. }) = (returned, &test.task) else {
        return Some((Verdict::RuntimeError, "it exited before the call returned".into()));
    };
    let error = match literal::matches(returned, expected, test.tolerance) {
        Some(true) => return None,
        Some(false) => "it returned a wrong value",
        None => "it returned a value that JSON cannot hold, so only `expect_repr` could match it",
    };
    Some((Verdict::WrongAnswer, error.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Limits, Request, python::program::Lifetime};

    #[test]
    fn a_test_that_was_never_given_its_time_has_no_verdict() {
        let program = Program::build(Request::new(""), Limits::default(), Lifetime::Test).unwrap();
        // It may take 105 s to get its 10.
        for (waited_s, ran_out_of_cpu, verdict) in [
            (94, false, Verdict::TimeLimit),
            (96, false, Verdict::NoVerdict),
            (96, true, Verdict::TimeLimit),
        ] {
            let end = End { waited_us: waited_s * 1_000_000, ran_out_of_cpu, ..End::default() };
            assert_eq!(failed(&RunResult::new(Status::Timeout), &end, &program).0, verdict);
        }
    }
}

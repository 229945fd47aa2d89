//! The fields that make a JSON request a submission to the judge.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{
    json_fields::Fields,
    submission::{Expectation, check_count, in_test},
};
use crate::{Compare, Error, Request, Submission, Test, text::quoted};

/// The fields of a request that mean nothing without `tests`.
pub(super) const SETTINGS: [&str; 3] = ["compare", "tolerance", "stop_on_failure"];
const FIELDS: &[&str] = &["stdin", "expect", "call", "args", "expect_repr", "compare", "tolerance"];

pub(super) fn take(request: Request, fields: &mut Fields<'_>) -> Result<Submission, Error> {
    // Counting takes no memory, however many there are.
    let all = fields.0.get("tests").and_then(|json| serde_json::from_str(json.get()).ok());
    all.map_or(Ok(()), |all: Vec<IgnoredAny>| check_count(all.len()))?;
    let tests: Vec<&RawValue> = fields.take("tests", "an array of tests")?.unwrap_or_default();
    let manner = manner(fields, (Compare::default(), 0.0))?;
    let tests = tests.into_iter().enumerate();
    let tests = tests.map(|(at, json)| test(json, manner).map_err(|error| in_test(at, &error)));
    let submission = Submission::new(request, tests.collect::<Result<Vec<_>, _>>()?);
    Ok(submission
        .stop_on_failure(fields.take("stop_on_failure", "true or false")?.unwrap_or(false)))
}

/// `compare` and `tolerance`, which a request gives to every test that lacks its own.
fn manner(fields: &mut Fields<'_>, default: (Compare, f64)) -> Result<(Compare, f64), Error> {
    let compare = match fields.take::<String>("compare", "tokens, lines or exact")?.as_deref() {
        None => default.0,
        Some("tokens") => Compare::Tokens,
        Some("lines") => Compare::Lines,
        Some("exact") => Compare::Exact,
        Some(other) => {
            let message = format!("`compare` is {}; give tokens, lines or exact", quoted(other));
            return Err(Error::invalid(message));
        }
    };
    Ok((compare, fields.take("tolerance", "a number")?.unwrap_or(default.1)))
}

fn test(json: &RawValue, default: (Compare, f64)) -> Result<Test, Error> {
    let mut fields = Fields(serde_json::from_str::<BTreeMap<_, _>>(json.get()).map_err(|_| {
        let example = r#"{"stdin": "1 2", "expect": "3"}"#;
        Error::invalid(format!("{:.60} is not an object such as {example}", json.get()))
    })?);
    let (compare, tolerance) = manner(&mut fields, default)?;
    let stdin = fields.bytes("stdin")?.unwrap_or_default();
    let test = match fields.take::<String>("call", "a name, such as \"solve\"")? {
        Some(call) => call_test(call, &mut fields),
        None => output_test(&mut fields),
    };
    // A misspelt field is the likelier cause of one that is missing.
    fields
        .0
        .retain(|name, _| test.is_ok() || !["args", "expect", "expect_repr"].contains(&&**name));
    fields.finish(FIELDS)?;
    Ok(test?.stdin(stdin).compare(compare).tolerance(tolerance))
}

fn output_test(fields: &mut Fields<'_>) -> Result<Test, Error> {
    if let Some(name) = ["args", "expect_repr"].into_iter().find(|name| fields.has(name)) {
        return Err(Error::invalid(format!("`{name}` needs the `call` that it is for")));
    }
    let missing = || Error::invalid("`expect` is missing; give the output as a string");
    fields.bytes("expect")?.map(Test::prints).ok_or_else(missing)
}

fn call_test(call: String, fields: &mut Fields<'_>) -> Result<Test, Error> {
    let args = fields.take::<&RawValue>("args", "an array")?.map_or("[]", RawValue::get);
    let literal = fields.take("expect_repr", "a string")?;
    // A function may be expected to return `None`, so here `null` is a value.
    let json = fields.0.remove("expect").map(RawValue::get);
    let expected = match (json, literal) {
        (None | Some("null"), Some(literal)) => Expectation::Literal(literal),
        (Some(json), None) => Expectation::Json(json.into()),
        _ => return Err(Error::invalid("a `call` needs one of `expect` and `expect_repr`")),
    };
    Ok(Test::calling(call, Ok(args.into()), Ok(expected)))
}

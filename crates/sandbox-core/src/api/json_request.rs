//! A request as JSON: the one format behind every door.

use std::{collections::BTreeMap, io::BufRead};

use serde_json::value::RawValue;

use super::{
    json_fields::{Contents, Fields},
    json_tests, salvage,
};
use crate::{Error, InputFile, Request, Submission, text::quoted};

const FIELDS: &[&str] = &[
    "code",
    "id",
    "input",
    "stdin",
    "files",
    "fetch",
    "mode",
    "env",
    "allow",
    "capture",
    "session",
    "close",
    "timeout_s",
    "cpu_limit_s",
    "mem_mb",
    "scratch_mb",
    "max_output_chars",
    "tests",
    "compare",
    "tolerance",
    "stop_on_failure",
];

/// A request that came as a JSON object, such as `{"id": 7, "code": "6 * 7"}`.
///
/// One that is not acceptable keeps its `id` and its session, if those can be read, so that its
/// sender can be answered.
#[derive(Debug)]
pub struct JsonRequest {
    reply_to: ReplyTo,
    pub(crate) work: Work,
}

/// What there is to do, or why there is nothing.
#[derive(Debug)]
pub(crate) enum Work {
    Run(Result<Request, Error>),
    Judge(Result<Submission, Error>),
}

/// The fields that say whose request it is: `id`, `session` and `close`.
#[derive(Debug, Default)]
pub struct ReplyTo {
    id: Option<Box<RawValue>>,
    session: Option<String>,
    close: bool,
    /// It could not be parsed, and has `tests`, so its sender expects a verdict.
    is_submission: bool,
}

fn not_an_object(text: &str, error: serde_json::Error) -> Error {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    if let Some(word) = ["NaN", "Infinity"].into_iter().find(|&word| rest.starts_with(word)) {
        let column = error.column();
        let message =
            format!("{word} at column {column} is not JSON; send null or a string instead");
        return Error::invalid(message).with_source(error);
    }
    let cause = match text.trim_start().chars().next() {
        Some('[') => "it is an array (`jq -c '.[]'` splits one)".into(),
        Some('{') if text.contains("}\r{") => "its lines end in CR alone, not LF or CRLF".into(),
        Some('{') => error.to_string().replace("line 1 ", ""),
        _ => format!("{} is not a JSON object", quoted(text)),
    };
    Error::invalid(format!(
        "{cause}; write one JSON object a line, such as {{\"code\": \"1 + 1\"}}"
    ))
    .with_source(error)
}

impl JsonRequest {
    /// Reads one JSON object.
    pub fn parse(text: &str) -> Self {
        // Files that were joined with `cat` have a BOM in the middle.
        let text = text.trim_start_matches('\u{feff}').trim_end();
        match serde_json::from_str(text) {
            Ok(fields) => {
                let (mut fields, mut reply_to) = (Fields(fields), ReplyTo::default());
                let addressed = reply_to.take_from(&mut fields);
                let work = match fields.has("tests") {
                    true => Work::Judge(addressed.and_then(|()| submission(fields, &reply_to))),
                    false => Work::Run(addressed.and_then(|()| run(fields, &reply_to))),
                };
                Self { reply_to, work }
            }
            Err(error) => Self::refused(ReplyTo::find(text.as_bytes()), not_an_object(text, error)),
        }
    }

    /// A request that was refused before it could be parsed.
    pub fn refused(reply_to: ReplyTo, error: Error) -> Self {
        let work =
            if reply_to.is_submission { Work::Judge(Err(error)) } else { Work::Run(Err(error)) };
        Self { reply_to, work }
    }

    /// Adds what JSON cannot say, such as a listener, or refuses the request with an error.
    #[must_use]
    pub fn and_then(self, adjust: impl FnOnce(Request) -> Result<Request, Error>) -> Self {
        let work = match self.work {
            Work::Run(request) => Work::Run(request.and_then(adjust)),
            Work::Judge(submission) => Work::Judge(submission.and_then(|submission| {
                Ok(Submission { request: adjust(submission.request)?, ..submission })
            })),
        };
        Self { work, ..self }
    }

    /// Whether it has `tests`, and so is for the judge.
    pub fn is_submission(&self) -> bool {
        matches!(self.work, Work::Judge(_))
    }

    /// The `id` to put in the reply.
    pub fn id(&self) -> Option<&RawValue> {
        self.reply_to.id.as_deref()
    }

    /// The name of the session that it is a step of.
    pub fn session(&self) -> Option<&str> {
        self.reply_to.session.as_deref()
    }

    /// Whether its session ends after it.
    pub fn closes(&self) -> bool {
        self.reply_to.close
    }
}

impl ReplyTo {
    /// Finds the `id` and the session in text that need not be JSON or UTF-8, holding little of it.
    pub fn find(source: impl BufRead) -> Self {
        let mut reply_to = Self::default();
        salvage::members(source, |member| {
            let is_tests = member[1..].trim_ascii_start().starts_with(b"\"tests\"");
            reply_to.is_submission |= is_tests && !member.ends_with(b"null}");
            if let Ok(fields) = serde_json::from_slice(member) {
                // The request is being refused already.
                let _ = reply_to.take_from(&mut Fields(fields));
            }
        });
        // The sender will want to send the line again, to the same session.
        Self { close: false, ..reply_to }
    }

    fn take_from(&mut self, fields: &mut Fields<'_>) -> Result<(), Error> {
        if let Some(id) = fields.0.remove("id") {
            self.id = RawValue::from_string(id.get().replace(['\r', '\n'], " ")).ok();
        }
        match fields.take("session", "a string or a number")? {
            Some(serde_json::Value::String(name)) => self.session = Some(name),
            Some(serde_json::Value::Number(number)) => self.session = Some(number.to_string()),
            Some(_) => return Err(Error::invalid("`session` must be a string or a number")),
            None => {}
        }
        self.close |= fields.take("close", "true or false")?.unwrap_or(false);
        Ok(())
    }
}

fn run(mut fields: Fields<'_>, reply_to: &ReplyTo) -> Result<Request, Error> {
    if let Some(name) = json_tests::SETTINGS.into_iter().find(|name| fields.has(name)) {
        return Err(Error::invalid(format!("`{name}` is for the judge; add `tests`")));
    }
    let request = request(&mut fields, reply_to)?;
    fields.finish(FIELDS).map(|()| request)
}

fn submission(mut fields: Fields<'_>, reply_to: &ReplyTo) -> Result<Submission, Error> {
    if reply_to.session.is_some() {
        return Err(Error::invalid("each test runs in a process of its own; leave out `session`"));
    }
    let submission = json_tests::take(request(&mut fields, reply_to)?, &mut fields)?;
    fields.finish(FIELDS).map(|()| submission)
}

fn request(fields: &mut Fields<'_>, reply_to: &ReplyTo) -> Result<Request, Error> {
    if reply_to.close && reply_to.session.is_none() {
        return Err(Error::invalid("`close` needs the `session` that it ends"));
    }
    let code = match fields.take("code", "a string")? {
        Some(code) => code,
        None if reply_to.close => String::new(),
        None => return Err(Error::invalid("`code` is missing; give the program as a string")),
    };
    let fetch = fields.take("fetch", "true or false")?.unwrap_or(false);
    let mut request = Request { fetch, ..Request::new(code).file_contents(fetch) };
    if let Some(input) = fields.0.remove("input") {
        request = request.input(input);
    }
    if let Some(stdin) = fields.bytes("stdin")? {
        request = request.stdin(stdin);
    }
    let expected = "an object from names to text or {\"base64\": ...}";
    for (name, contents) in
        fields.take::<BTreeMap<String, Contents>>("files", expected)?.unwrap_or_default()
    {
        let bytes = contents.into_bytes(format_args!("the file {}", quoted(&name)))?;
        request = request.files([InputFile::new(&name, bytes)?]);
    }
    let expected = "an object from names to strings";
    for (name, value) in
        fields.take::<BTreeMap<String, String>>("env", expected)?.unwrap_or_default()
    {
        request = request.env(name, value);
    }
    request.allow = fields.take("allow", "a list of hosts, such as [\"example.com\"]")?;
    request.mode =
        fields.take::<String>("mode", "a string")?.map(|name| name.parse()).transpose()?;
    request.timeout = fields.time("timeout_s")?;
    request.cpu_limit = fields.time("cpu_limit_s")?;
    request.memory_mb = fields.count("mem_mb")?;
    request.scratch_mb = fields.count("scratch_mb")?;
    request.max_output_chars = fields.count("max_output_chars")?.map(|chars| chars as usize);
    Ok(request.capture(fields.take("capture", "true or false")?.unwrap_or(true)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_its_id_and_its_session_wherever_they_stand() {
        for (fault, cause) in [
            (r#""input": {"x": [NaN, "\"},"], "id": 0}"#, "NaN at column"),
            (r#""input": Infinity"#, "Infinity at column"),
            (r#""timeout_s": -Infinity"#, "Infinity at column"),
            (r#""code": "\x""#, "invalid escape"),
            ("\"code\": \"a\tb\"", "control character"),
            (r#""\ud800": 1"#, "hex escape"),
            (r#""capture": True"#, "expected value"),
            (r#""code": 5"#, "must be a string"),
        ] {
            let ours = r#""id": [7, "}"], "session": "a", "close": true"#;
            for text in [format!("{{{ours}, {fault}}}"), format!("\u{feff} {{{fault}, {ours}}}")] {
                let json = JsonRequest::parse(&text);
                let Work::Run(Err(error)) = &json.work else { panic!("{json:?}") };
                assert!(error.to_string().contains(cause), "{json:?}");
                let found = (json.id().map(RawValue::get), json.session(), json.closes());
                assert_eq!(
                    found,
                    (Some(r#"[7, "}"]"#), Some("a"), cause == "must be a string"),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn a_submission_that_cannot_be_parsed_is_still_one() {
        let long = format!(r#"{{"tests": [{} NaN], "id": 1}}"#, "0,".repeat(50_000));
        for text in [r#"{"id": 1, "tests": [{"expect": Infinity}]}"#, r#"{"tests": [{"#, &long] {
            assert!(matches!(JsonRequest::parse(text).work, Work::Judge(Err(_))), "{text:.60}");
        }
    }

    #[test]
    fn an_id_that_may_be_incomplete_or_anothers_is_not_taken() {
        for text in
            [r#"{"id": 12"#, r#"[{"id": 1}]"#, r#"{"input": {"id": 1}, x}"#, r#"{"id": NaN}"#]
        {
            assert!(JsonRequest::parse(text).id().is_none(), "{text}");
        }
        assert_eq!(JsonRequest::parse(r#"{"id": 12, "code": "cut"#).id().unwrap().get(), "12");
    }
}

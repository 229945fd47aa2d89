//! A request as JSON: the one format behind every door.

use std::{collections::BTreeMap, io::BufRead, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::salvage;
use crate::{Error, InputFile, Request};

const FIELDS: &str = "code, id, input, stdin, files, capture, session, close, timeout_s, mem_mb, \
                      scratch_mb and max_output_chars";

/// A request that came as a JSON object, such as `{"id": 7, "code": "6 * 7"}`.
///
/// One that is not acceptable keeps its `id` and its session, if those can be read, so that its
/// sender can be answered.
#[derive(Debug)]
pub struct JsonRequest {
    reply_to: ReplyTo,
    request: Result<Request, Error>,
}

/// The fields that say whose request it is: `id`, `session` and `close`.
#[derive(Debug, Default)]
pub struct ReplyTo {
    id: Option<Box<RawValue>>,
    session: Option<String>,
    close: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Contents {
    Text(String),
    Binary { base64: String },
}

/// `{:?}` ignores a precision, so the text is cut first.
fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.60}"))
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
                let request =
                    reply_to.take_from(&mut fields).and_then(|()| fields.into_request(&reply_to));
                Self { reply_to, request }
            }
            Err(error) => Self::refused(ReplyTo::find(text.as_bytes()), not_an_object(text, error)),
        }
    }

    /// A request that was refused before it could be parsed.
    pub fn refused(reply_to: ReplyTo, error: Error) -> Self {
        Self { reply_to, request: Err(error) }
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

    /// What to run, or why there is nothing to.
    pub fn request(&self) -> Result<Request, Error> {
        self.request.clone()
    }
}

impl ReplyTo {
    /// Finds the `id` and the session in text that need not be JSON or UTF-8, holding little of it.
    pub fn find(source: impl BufRead) -> Self {
        let mut reply_to = Self::default();
        salvage::members(source, |member| {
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

struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    fn into_request(mut self, reply_to: &ReplyTo) -> Result<Request, Error> {
        if reply_to.close && reply_to.session.is_none() {
            return Err(Error::invalid("`close` needs the `session` that it ends"));
        }
        let code = match self.take("code", "a string")? {
            Some(code) => code,
            None if reply_to.close => String::new(),
            None => return Err(Error::invalid("`code` is missing; give the program as a string")),
        };
        let request = self.apply(Request::new(code).file_contents(false))?;
        // A misspelt limit would otherwise be silently ignored.
        match self.0.keys().next() {
            Some(name) => Err(Error::invalid(format!(
                "{} is not a field; the fields are {FIELDS}",
                quoted(name)
            ))),
            None => Ok(request),
        }
    }

    /// `null` counts as absent.
    fn take<T: Deserialize<'a>>(&mut self, name: &str, expected: &str) -> Result<Option<T>, Error> {
        let Some(json) = self.0.remove(name).map(RawValue::get) else { return Ok(None) };
        serde_json::from_str(json).map_err(|error| {
            Error::invalid(match error.is_syntax() {
                true => format!("`{name}` is not valid: {error}"),
                false => format!("`{name}` must be {expected}, not {json:.60}"),
            })
        })
    }

    fn count(&mut self, name: &str) -> Result<Option<u64>, Error> {
        let expected = "a whole number above 0";
        match self.take::<f64>(name, expected)? {
            Some(number) if number < 0.0 || number.fract() != 0.0 => {
                Err(Error::invalid(format!("`{name}` must be {expected}, not {number}")))
            }
            number => Ok(number.map(|number| number as u64)),
        }
    }

    fn apply(&mut self, mut request: Request) -> Result<Request, Error> {
        if let Some(input) = self.0.remove("input") {
            request = request.input(input);
        }
        if let Some(stdin) = self.take::<String>("stdin", "a string")? {
            request = request.stdin(stdin);
        }
        let expected = "an object from names to text or {\"base64\": ...}";
        for (name, contents) in
            self.take::<BTreeMap<String, _>>("files", expected)?.unwrap_or_default()
        {
            let bytes = match contents {
                Contents::Text(text) => text.into_bytes(),
                Contents::Binary { base64 } => BASE64_STANDARD.decode(base64).map_err(|error| {
                    Error::invalid(format!("the file {} is not base64: {error}", quoted(&name)))
                })?,
            };
            request = request.files([InputFile::new(&name, bytes)?]);
        }
        if let Some(seconds) = self.take::<f64>("timeout_s", "a number of seconds")? {
            let refused =
                |_| Error::invalid(format!("`timeout_s` must be a time above 0, not {seconds:?}"));
            request = request.timeout(Duration::try_from_secs_f64(seconds).map_err(refused)?);
        }
        if let Some(memory) = self.count("mem_mb")? {
            request = request.memory_mb(memory);
        }
        if let Some(scratch) = self.count("scratch_mb")? {
            request = request.scratch_mb(scratch);
        }
        if let Some(chars) = self.count("max_output_chars")? {
            request = request.max_output_chars(chars as usize);
        }
        Ok(request.capture(self.take("capture", "true or false")?.unwrap_or(true)))
    }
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
                assert!(json.request().unwrap_err().to_string().contains(cause), "{json:?}");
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
    fn an_id_that_may_be_incomplete_or_anothers_is_not_taken() {
        for text in
            [r#"{"id": 12"#, r#"[{"id": 1}]"#, r#"{"input": {"id": 1}, x}"#, r#"{"id": NaN}"#]
        {
            assert!(JsonRequest::parse(text).id().is_none(), "{text}");
        }
        assert_eq!(JsonRequest::parse(r#"{"id": 12, "code": "cut"#).id().unwrap().get(), "12");
    }
}

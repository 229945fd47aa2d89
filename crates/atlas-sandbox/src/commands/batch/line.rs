//! One line of a batch, as a request.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox_core::{Error, ErrorKind, InputFile, Request};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::text;

const FIELDS: &str = "code, id, input, stdin, files, capture, session, close, timeout_s, mem_mb, \
                      scratch_mb and max_output_chars";

#[derive(Debug)]
pub(super) struct Line {
    pub(super) number: u64,
    pub(super) bytes: usize,
    pub(super) id: Option<Box<RawValue>>,
    pub(super) session: Option<String>,
    pub(super) close: bool,
    request: Result<Request, Error>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Contents {
    Text(String),
    Binary { base64: String },
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// `{:?}` ignores a precision, so the text is cut first.
fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.60}"))
}

fn not_an_object(text: &str, error: &serde_json::Error) -> Error {
    let cause = match text.trim_start().chars().next() {
        Some('[') => "it is an array (`jq -c '.[]'` splits one)".into(),
        Some('{') if text.contains("}\r{") => "its lines end in CR alone, not LF or CRLF".into(),
        Some('{') => error.to_string().replace("line 1 ", ""),
        _ => format!("{} is not a JSON object", quoted(text)),
    };
    invalid(format!("{cause}; write one JSON object a line, such as {{\"code\": \"1 + 1\"}}"))
}

impl Line {
    pub(super) fn refused(number: u64, bytes: usize, error: Error) -> Self {
        Self { number, bytes, id: None, session: None, close: false, request: Err(error) }
    }

    /// A bad line keeps its `id` and its session, if those can be read.
    pub(super) fn parse(number: u64, bytes: Vec<u8>) -> Self {
        let mut line = Self::refused(number, bytes.len(), invalid(""));
        line.request =
            text::utf8(bytes).map_err(|(_, why)| invalid(why)).and_then(|text| line.read(&text));
        line
    }

    pub(super) fn take_request(&mut self) -> Result<Request, Error> {
        std::mem::replace(&mut self.request, Err(invalid("")))
    }

    fn read(&mut self, text: &str) -> Result<Request, Error> {
        // Files that were joined with `cat` have a BOM in the middle.
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let mut fields = Fields(serde_json::from_str(text).map_err(|e| not_an_object(text, &e))?);
        let id = fields.0.remove("id").map(|id| RawValue::from_string(id.get().replace('\r', " ")));
        self.id = id.and_then(Result::ok);
        self.session = match fields.take("session", "a string or a number")? {
            Some(serde_json::Value::String(name)) => Some(name),
            Some(serde_json::Value::Number(number)) => Some(number.to_string()),
            Some(_) => return Err(invalid("`session` must be a string or a number")),
            None => None,
        };
        self.close = fields.take("close", "true or false")?.unwrap_or(false);
        if self.close && self.session.is_none() {
            return Err(invalid("`close` needs the `session` that it ends"));
        }
        let code: Option<String> = fields.take("code", "a string")?;
        let code = code.or_else(|| self.close.then(String::new));
        let code =
            code.ok_or_else(|| invalid("`code` is missing; give the program as a string"))?;
        let request = fields.apply(Request::new(code).file_contents(false))?;
        // A misspelt limit would otherwise be silently ignored.
        match fields.0.keys().next() {
            Some(name) => {
                Err(invalid(format!("{} is not a field; the fields are {FIELDS}", quoted(name))))
            }
            None => Ok(request),
        }
    }
}

struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    /// `null` counts as absent.
    fn take<T: Deserialize<'a>>(&mut self, name: &str, expected: &str) -> Result<Option<T>, Error> {
        let Some(json) = self.0.remove(name).map(RawValue::get) else { return Ok(None) };
        serde_json::from_str(json).map_err(|error| {
            invalid(match error.is_syntax() {
                true => format!("`{name}` is not valid: {error}"),
                false => format!("`{name}` must be {expected}, not {json:.60}"),
            })
        })
    }

    fn count(&mut self, name: &str) -> Result<Option<u64>, Error> {
        let expected = "a whole number above 0";
        match self.take::<f64>(name, expected)? {
            Some(number) if number < 0.0 || number.fract() != 0.0 => {
                Err(invalid(format!("`{name}` must be {expected}, not {number}")))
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
                    invalid(format!("the file {} is not base64: {error}", quoted(&name)))
                })?,
            };
            request = request.files([InputFile::new(&name, bytes)?]);
        }
        if let Some(seconds) = self.take::<f64>("timeout_s", "a number of seconds")? {
            let refused =
                |_| invalid(format!("`timeout_s` must be a time above 0, not {seconds:?}"));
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

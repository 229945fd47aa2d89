//! A lenient view of a response. Servers leave fields out, and the service adds item types.

use sandbox_core::Message;
use serde_json::Value;

use super::{Price, price::Tokens, refusal, text_of};
use crate::{Ending, Error, ErrorKind, Usage, settings::STORE};

/// What a screenshot or a figure costs, roughly, whatever the length of its text.
const IMAGE_TOKENS: u64 = 1500;

pub(crate) struct Response {
    body: Value,
    pub(crate) output: Vec<Value>,
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::ModelUnavailable, format!("the model's service {why}"))
}

impl Response {
    pub(crate) fn read(mut body: Value) -> Result<Self, Error> {
        if body["status"] == "failed" || body["error"].is_object() {
            let said = text_of(&body["error"], "message").trim_end_matches('.');
            let cause = format!("the model's service failed: {said:.500}");
            return Err(refusal::explain(cause, None, &body["error"]));
        }
        match body.get_mut("output").map(Value::take) {
            Some(Value::Array(output)) => Ok(Self { body, output }),
            _ => Err(unusable(
                "sent no `output`; check that OPENAI_BASE_URL serves the Responses API",
            )),
        }
    }

    pub(crate) fn id(&self) -> Result<&str, Error> {
        self.body["id"].as_str().ok_or_else(|| {
            let message = Message::from("the model's service sent no `id` to go on from");
            Error::from_message(
                ErrorKind::ModelUnavailable,
                message.advise("; use {}", [STORE.to(false)]),
            )
        })
    }

    /// A count that is missing is estimated, or a budget would never run out.
    pub(crate) fn add_usage(&self, request: &Value, price: Option<Price>, usage: &mut Usage) {
        let [input, output] =
            ["input_tokens", "output_tokens"].map(|name| self.body["usage"][name].as_u64());
        usage.estimated |= input.is_none() || output.is_none();
        let input = input.unwrap_or_else(|| estimate(request));
        let output = output.unwrap_or_else(|| self.output.iter().map(estimate).sum());
        usage.input_tokens = usage.input_tokens.saturating_add(input);
        usage.output_tokens = usage.output_tokens.saturating_add(output);
        if let Some(price) = price {
            let [cached, written_to_cache] = ["cached_tokens", "cache_write_tokens"]
                .map(|name| self.body["usage"]["input_tokens_details"][name].as_u64().unwrap_or(0));
            usage.microdollars +=
                price.microdollars(Tokens { input, cached, written_to_cache, output });
            usage.cost_usd = Some(usage.microdollars / 1e6);
        }
    }

    /// Text beside a call is never the answer, whatever its phase.
    pub(crate) fn commentary(&self, has_calls: bool) -> String {
        self.parts("output_text", "text", |is_commentary| is_commentary || has_calls)
            .unwrap_or_default()
    }

    /// Gives `None` if the conversation should go on.
    pub(crate) fn ending(&self, has_calls: bool) -> Option<Ending> {
        if self.body["status"] != "completed" {
            let reason = self.body["incomplete_details"]["reason"].as_str();
            let status = || format!("its status is {}", self.body["status"]);
            return Some(Ending::Incomplete(reason.map_or_else(status, String::from)));
        }
        if let Some(words) = self.parts("refusal", "refusal", |_| true) {
            return Some(Ending::Refused(words));
        }
        match self.parts("output_text", "text", |is_commentary| !is_commentary) {
            _ if has_calls => None,
            Some(answer) if !answer.trim().is_empty() => Some(Ending::Answered(answer)),
            _ if !self.commentary(false).is_empty() => None,
            _ => Some(Ending::Incomplete("it has neither an answer nor a call".into())),
        }
    }

    fn parts(&self, kind: &str, field: &str, is_wanted: impl Fn(bool) -> bool) -> Option<String> {
        let messages = self.output.iter().filter(|item| item["type"] == "message");
        let wanted = messages.filter(|message| is_wanted(message["phase"] == "commentary"));
        let parts = wanted.flat_map(|message| message["content"].as_array()).flatten();
        let texts: Vec<_> =
            parts.filter(|part| part["type"] == kind).map(|part| text_of(part, field)).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }
}

fn estimate(value: &Value) -> u64 {
    match value {
        Value::String(text) if text.starts_with("data:image/") => IMAGE_TOKENS,
        Value::String(text) => text.len().div_ceil(4) as u64,
        Value::Array(items) => items.iter().map(estimate).sum(),
        Value::Object(fields) => fields.values().map(estimate).sum(),
        _ => 0,
    }
}

//! What the service's refusal of a request means, and what would help. No I/O.

use sandbox_core::Message;
use serde_json::Value;

use super::text_of;
use crate::{Error, ErrorKind, error::Unsupported, settings::MODEL};

const NO_CREDIT: [&str; 3] =
    ["insufficient_quota", "billing_hard_limit_reached", "billing_not_active"];
const AGAINST_POLICY: [&str; 6] = [
    "bio_policy",
    "content_policy_violation",
    "cyber_policy",
    "image_content_policy_violation",
    "invalid_prompt",
    "misalignment_policy_violation",
];

/// `cause` is what happened, in words, and `error` the service's own object. There is no `status`
/// if a response came, and said that it had failed.
pub(super) fn explain(cause: String, status: Option<u16>, error: &Value) -> Error {
    let rejected = |message: Message| Error::from_message(ErrorKind::ModelRejected, message);
    let check_model =
        || Message::from(cause.clone()).advise("; check {} and OPENAI_BASE_URL", [MODEL]);
    let (code, said) = (text_of(error, "code"), text_of(error, "message"));
    let param = text_of(error, "param").split('[').next().unwrap_or_default();
    let is_bad_request = matches!(status, Some(400 | 404 | 422));
    let is_about_storing = matches!(param, "store" | "previous_response_id")
        || code == "previous_response_not_found"
        || ["Zero Data Retention", "previous_response_id"].iter().any(|words| said.contains(words))
        || said
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| word.eq_ignore_ascii_case("store"));
    match status {
        _ if is_out_of_credit(error) => rejected((cause + "; add credit to the account").into()),
        _ if AGAINST_POLICY.contains(&code) => rejected(
            (cause + "; it would refuse this again, so change the task or the data").into(),
        ),
        _ if code == "context_length_exceeded" => rejected(
            Message::from(
                cause + "; the conversation has outgrown the model, so ask for less at a time",
            )
            .advise(", or choose a larger one with {}", [MODEL]),
        ),
        _ if code == "data_residency_mismatch" => {
            rejected((cause + "; set OPENAI_BASE_URL to that of the project's region").into())
        }
        _ if code.contains("image") => rejected(
            Message::from(cause + "; it would refuse the picture again")
                .advise(", so choose a model that takes it with {}", [MODEL]),
        ),
        _ if code == "model_not_found" => rejected(check_model()),
        _ if is_bad_request
            && (param == "include" || said.contains("Encrypted content is not")) =>
        {
            rejected(check_model()).because_of(Unsupported::EncryptedReasoning)
        }
        _ if is_bad_request && is_about_storing => {
            rejected(check_model()).because_of(Unsupported::Storing)
        }
        Some(401 | 403) => rejected((cause + "; check OPENAI_API_KEY").into()),
        Some(408 | 409 | 429 | 500..) => {
            Error::new(ErrorKind::ModelUnavailable, cause + "; try again later")
        }
        Some(_) => rejected(check_model()),
        None => Error::new(ErrorKind::ModelUnavailable, cause + "; try again"),
    }
}

/// This comes with the status 429, and yet no wait will end it.
pub(super) fn is_out_of_credit(error: &Value) -> bool {
    ["code", "type"].iter().any(|field| NO_CREDIT.contains(&text_of(error, field)))
}

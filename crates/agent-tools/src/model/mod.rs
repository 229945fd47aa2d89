//! The model, behind a small trait.

mod openai;
mod price;
mod refusal;
pub(crate) mod response;
mod retry;

use async_trait::async_trait;
pub use openai::{OpenAi, OpenAiBuilder};
pub use price::Price;
use serde_json::Value;

use crate::{Context, Error};

/// Something that answers requests of the Responses API.
///
/// Both sides are plain JSON, so that items and fields of which we know nothing pass untouched.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// The request's `model`.
    fn name(&self) -> &str;

    /// Sends the body of a request, and gives the body of the response.
    async fn respond(&self, request: &Value, context: &Context) -> Result<Value, Error>;

    /// Its price, if that is known.
    fn price(&self) -> Option<Price> {
        None
    }

    /// Whether a tool's output may hold images.
    fn takes_images(&self) -> bool {
        false
    }
}

pub(crate) fn text_of<'a>(item: &'a Value, field: &str) -> &'a str {
    item[field].as_str().unwrap_or_default()
}

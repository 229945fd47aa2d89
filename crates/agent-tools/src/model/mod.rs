//! The model, behind a small trait.

mod openai;
pub(crate) mod response;
mod retry;

use async_trait::async_trait;
pub use openai::{OpenAi, OpenAiBuilder};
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

/// What a model's tokens cost.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    input: f64,
    output: f64,
}

impl Price {
    /// A price in US dollars for a million tokens in, and for a million out.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output }
    }
}

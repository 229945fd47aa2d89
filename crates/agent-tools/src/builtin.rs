//! Tools that the model's service defines, such as `computer`.

use std::ops::ControlFlow;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Context, Ending, Error};

/// A tool that the service defines, with a type of call of its own.
#[async_trait]
pub trait BuiltinTool: Send + Sync {
    /// Its entry in `tools`.
    fn definition(&self) -> Value;

    /// The `type` of its calls.
    fn call_type(&self) -> &str;

    /// Called once, before the first request.
    async fn begin(&self, context: &Context) -> Result<(), Error>;

    /// Answers one call with items for the model's next input, or ends the run.
    async fn answer(
        &self,
        call: &Value,
        context: &Context,
    ) -> Result<ControlFlow<Ending, Vec<Value>>, Error>;
}

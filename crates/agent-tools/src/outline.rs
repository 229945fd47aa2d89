//! Tools to list while the real ones cannot be made.

use std::marker::PhantomData;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Context, Tool, ToolError, ToolOutput};

/// A tool that is known by its name and its arguments, and has yet to be made.
pub(crate) struct Outline<A> {
    name: &'static str,
    description: String,
    arguments: PhantomData<fn(A)>,
}

impl<A> Outline<A> {
    pub(crate) fn new(name: &'static str, description: impl Into<String>) -> Self {
        Self { name, description: description.into(), arguments: PhantomData }
    }
}

#[async_trait]
impl<A: DeserializeOwned + JsonSchema + Send + 'static> Tool for Outline<A> {
    type Arguments = A;

    fn name(&self) -> &str {
        self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    async fn call(&self, _: A, _: &Context) -> Result<ToolOutput, ToolError> {
        Err("this is only the outline of a tool, which cannot be called".into())
    }
}

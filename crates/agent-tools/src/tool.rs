//! Functions that a model can call.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Context, Error, made::Made, schema};

/// A function that a model can call. Its schema is derived from its arguments, doc comments too.
///
/// ```
/// use agent_tools::{Context, Tool, ToolError, ToolOutput, async_trait};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     terms: Vec<f64>,
/// }
///
/// struct Add;
///
/// #[async_trait]
/// impl Tool for Add {
///     type Arguments = Sum;
///
///     fn name(&self) -> &str {
///         "add"
///     }
///
///     fn description(&self) -> &str {
///         "Adds numbers."
///     }
///
///     async fn call(&self, sum: Sum, _: &Context) -> Result<ToolOutput, ToolError> {
///         Ok(sum.terms.iter().sum::<f64>().to_string().into())
///     }
/// }
/// ```
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// A struct. A strict schema has no room for maps or for values of any type.
    type Arguments: DeserializeOwned + JsonSchema + Send;

    /// What the model calls it: up to 64 letters, digits, `_` and `-`.
    fn name(&self) -> &str;

    /// What the model is told of it.
    fn description(&self) -> &str;

    /// The time limit that the tool keeps for itself, if it has one. By default, an agent gives
    /// its calls that much on top of the usual [`tool_timeout`](crate::Agent::tool_timeout).
    fn own_timeout(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether its arguments may hold a password. If so they are kept out of the events, and the
    /// tool should [record](Context::action) what is safe to show.
    fn takes_secrets(&self) -> bool {
        false
    }

    /// Does the work. An error goes back to the model, so that it can correct itself.
    async fn call(
        &self,
        arguments: Self::Arguments,
        context: &Context,
    ) -> Result<ToolOutput, ToolError>;
}

/// What a tool gives the model.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ToolOutput {
    pub(crate) text: String,
    pub(crate) images: Vec<Vec<u8>>,
    #[cfg_attr(not(feature = "mcp"), expect(dead_code, reason = "only a server offers files"))]
    pub(crate) files: Vec<Made>,
    pub(crate) failed: bool,
}

impl ToolOutput {
    /// Adds a PNG image, which is sent if the model takes images.
    pub fn with_png(mut self, png: impl Into<Vec<u8>>) -> Self {
        self.images.push(png.into());
        self
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// Why a call failed. Anything that can be displayed converts to one, so `?` works in a tool.
#[derive(Debug)]
pub struct ToolError(pub(crate) Failure);

#[derive(Debug)]
pub(crate) enum Failure {
    /// The model is told, and can try something else.
    ForModel(String),
    /// The run ends.
    Fatal(Error),
    /// The run ends, because this was not approved.
    Declined(String),
}

impl ToolError {
    /// A failure that the model can do nothing about. It ends the run, with this error.
    pub fn fatal(error: impl Into<Error>) -> Self {
        Self(Failure::Fatal(error.into()))
    }

    /// Ends the run as [`Ending::Declined`](crate::Ending::Declined), for this action.
    pub fn declined(action: impl Into<String>) -> Self {
        Self(Failure::Declined(action.into()))
    }

    /// Whether it ends the run.
    pub fn is_fatal(&self) -> bool {
        !matches!(self.0, Failure::ForModel(_))
    }

    /// What went wrong.
    pub fn message(&self) -> String {
        match &self.0 {
            Failure::ForModel(text) => text.clone(),
            Failure::Fatal(error) => error.to_string(),
            Failure::Declined(action) => format!("approval was declined for {action}"),
        }
    }
}

impl<E: std::fmt::Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(Failure::ForModel(error.to_string()))
    }
}

/// A tool without the type of its arguments.
#[async_trait]
pub(crate) trait AnyTool: Send + Sync {
    fn tool_name(&self) -> &str;

    fn extra_time(&self) -> Duration;

    fn withholds_arguments(&self) -> bool;

    fn definition(&self) -> Result<Value, Error>;

    /// Unlike the definition's, it says which arguments may be left out, and their order.
    fn plain_schema(&self) -> Value;

    async fn call_json(&self, arguments: &str, context: &Context) -> Result<ToolOutput, ToolError>;
}

#[async_trait]
impl<T: Tool> AnyTool for T {
    fn tool_name(&self) -> &str {
        self.name()
    }

    fn extra_time(&self) -> Duration {
        self.own_timeout()
    }

    fn withholds_arguments(&self) -> bool {
        self.takes_secrets()
    }

    fn definition(&self) -> Result<Value, Error> {
        let name = self.name();
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !plain || !(1..=64).contains(&name.len()) {
            return Err(Error::invalid(format!(
                "{name:?} cannot name a tool; use a-z, 0-9, _ and -"
            )));
        }
        let parameters = schema::strict::<T::Arguments>()
            .map_err(|why| Error::invalid(format!("the arguments of the tool `{name}` {why}")))?;
        Ok(json!({
            "type": "function",
            "name": name,
            "description": self.description(),
            "strict": true,
            "parameters": parameters,
        }))
    }

    fn plain_schema(&self) -> Value {
        schema::plain::<T::Arguments>().into()
    }

    async fn call_json(&self, arguments: &str, context: &Context) -> Result<ToolOutput, ToolError> {
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        let arguments = serde_json::from_str(arguments).map_err(|error| {
            // The error quotes a value of the wrong type.
            let quotes = self.takes_secrets() && error.to_string().starts_with("invalid");
            let why = if quotes { "a value has the wrong type".into() } else { error.to_string() };
            format!("invalid arguments: {why:.500}. Send one JSON object that fits the schema.")
        })?;
        self.call(arguments, context).await
    }
}

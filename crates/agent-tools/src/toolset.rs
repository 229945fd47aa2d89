//! Tools that belong together, for an agent or for an MCP client.

use std::{fmt, pin::Pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use crate::{Context, Error, Tool, ToolError, ToolOutput, tool::AnyTool};

type Hook = Arc<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

/// A list of tools. Give it to [`Agent::toolset`](crate::Agent::toolset), or serve it over MCP.
/// Clones share the tools.
///
/// ```no_run
/// use agent_tools::{Agent, Error, OpenAi, Toolset};
///
/// async fn fix(workspace: sandbox_core::Workspace) -> Result<(), Error> {
///     let tools = Toolset::workspace(&workspace).await?;
///     Agent::new(OpenAi::builder().build()?).toolset(tools).run("Make the tests pass.").await?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Toolset(pub(crate) Vec<Arc<dyn AnyTool>>);

impl Toolset {
    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.0.push(Arc::new(tool));
        self
    }

    /// Adds all the tools of another.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Awaits `hook` after each call of the tools added so far, before the model is answered.
    /// It runs to its end even if the call is cancelled.
    pub fn after_each_call<F>(self, hook: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let hook: Hook = Arc::new(move || Box::pin(hook()));
        Self(self.0.into_iter().map(|tool| Arc::new(Hooked(tool, hook.clone())) as _).collect())
    }
}

impl fmt::Debug for Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|tool| tool.tool_name())).finish()
    }
}

struct Hooked(Arc<dyn AnyTool>, Hook);

#[async_trait]
impl AnyTool for Hooked {
    fn tool_name(&self) -> &str {
        self.0.tool_name()
    }

    fn extra_time(&self) -> Duration {
        self.0.extra_time()
    }

    fn withholds_arguments(&self) -> bool {
        self.0.withholds_arguments()
    }

    fn definition(&self) -> Result<Value, Error> {
        self.0.definition()
    }

    fn plain_schema(&self) -> Value {
        self.0.plain_schema()
    }

    async fn call_json(&self, arguments: &str, context: &Context) -> Result<ToolOutput, ToolError> {
        let (under_way, ended) = tokio::sync::oneshot::channel::<()>();
        let hook = self.1.clone();
        let after = tokio::spawn(async move {
            let _ = ended.await;
            hook().await;
        });
        let outcome = self.0.call_json(arguments, context).await;
        drop(under_way);
        let _ = after.await;
        outcome
    }
}

//! A server for the Model Context Protocol.

use std::pin::Pin;

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use sandbox_core::Spelling;
use serde_json::{Value, json};
use tokio::{io, sync::OnceCell};

use crate::{
    Context, Error, ErrorKind, RunPythonBuilder, ToolError, ToolOutput, Toolset,
    settings::FOR_MODEL,
    tool::{AnyTool, Failure},
};

/// Serves `run_python` and `reset_python`, as [`serve_toolset`] does.
pub async fn serve_stdio(python: RunPythonBuilder) -> Result<(), Error> {
    let spelling = python.spelling;
    let make = move || {
        let building = python.clone().build();
        async { building.await.map(Toolset::python) }
    };
    serve_toolset(make, spelling).await
}

/// Serves one client on standard input and output, until it hangs up or stops reading.
///
/// The tools are made when they are first asked for, so that building an image does not hold up
/// the handshake. If that fails, the client's user is told in `spelling`, and it is tried again.
pub async fn serve_toolset<F>(
    make: impl Fn() -> F + Send + Sync + 'static,
    spelling: Spelling,
) -> Result<(), Error>
where
    F: Future<Output = Result<Toolset, Error>> + Send + 'static,
{
    let failed = |error: &dyn std::fmt::Display| {
        Error::invalid(format!("MCP: {error}; this command is for an MCP client to start"))
    };
    let server =
        Server { make: Box::new(move || Box::pin(make())), tools: OnceCell::new(), spelling };
    // rmcp would go on serving after a reply could not be written, so the writing is done here.
    let (replies, mut to_write) = io::duplex(1 << 16);
    let serve = async {
        let running = server.serve((io::stdin(), replies)).await.map_err(|error| failed(&error))?;
        running.waiting().await.map(drop).map_err(|error| failed(&error))
    };
    let write = async {
        io::copy(&mut to_write, &mut io::stdout()).await.map_err(|error| {
            let message = format!("MCP: cannot reply: {error}; start the client again");
            Error::new(ErrorKind::ClientGone, message)
        })
    };
    let (served, _) = tokio::try_join!(async { Ok(serve.await) }, write)?;
    served
}

type Making = Pin<Box<dyn Future<Output = Result<Toolset, Error>> + Send>>;

struct Server {
    make: Box<dyn Fn() -> Making + Send + Sync>,
    tools: OnceCell<Toolset>,
    spelling: Spelling,
}

/// A strict schema requires every field, and lets an optional one be null. MCP's clients expect to
/// leave that one out.
fn listed(tool: &dyn AnyTool) -> Result<Tool, Error> {
    let mut definition = tool.definition()?;
    let mut schema = definition["parameters"].take();
    let fields = schema["properties"].as_object().cloned().unwrap_or_default();
    let may_be_null = |field: &Value| {
        let mut choices = field["anyOf"].as_array().into_iter().flatten();
        field["type"].as_array().is_some_and(|kinds| kinds.contains(&json!("null")))
            || choices.any(|choice| choice["type"] == "null")
    };
    schema["required"] = fields
        .iter()
        .filter(|(_, field)| !may_be_null(field))
        .map(|(name, _)| name.as_str())
        .collect();
    if fields.is_empty() {
        // Some clients make up an argument for a tool that has none.
        schema = json!({"type": "object", "properties": {}});
    }
    let description = definition["description"].as_str().unwrap_or_default().to_owned();
    Ok(Tool::new(
        tool.tool_name().to_owned(),
        description,
        schema.as_object().cloned().unwrap_or_default(),
    ))
}

impl Server {
    async fn tools(&self) -> Result<&Toolset, Error> {
        self.tools.get_or_try_init(&self.make).await
    }

    /// Gives `None` if there is no such tool.
    async fn call(&self, name: &str, arguments: &str) -> Result<Option<ToolOutput>, ToolError> {
        let tools = self.tools().await.map_err(ToolError::fatal)?;
        match tools.0.iter().find(|tool| tool.tool_name() == name) {
            Some(tool) => tool.call_json(arguments, &Context::default()).await.map(Some),
            None => Ok(None),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("atlas-sandbox", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let internal =
            |error: Error| ErrorData::internal_error(error.message().spelled(self.spelling), None);
        let tools = self.tools().await.map_err(internal)?.0.iter().map(|tool| listed(&**tool));
        Ok(ListToolsResult::with_all_items(tools.collect::<Result<_, _>>().map_err(internal)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default()).to_string();
        // Dropping the call interrupts a step, and kills a command.
        let output =
            match context.ct.run_until_cancelled(self.call(&request.name, &arguments)).await {
                Some(Ok(Some(output))) => output,
                Some(Ok(None)) => {
                    let message = format!("there is no tool {:?}", request.name);
                    return Err(ErrorData::invalid_params(message, None));
                }
                Some(Err(ToolError(Failure::Fatal(error)))) => {
                    ToolOutput { failed: true, ..error.message().spelled(FOR_MODEL).into() }
                }
                Some(Err(error)) => ToolOutput { failed: true, ..error.message().into() },
                None => ToolOutput { failed: true, .."The call was cancelled.".into() },
            };
        let images = output
            .images
            .iter()
            .map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
        let content = [ContentBlock::text(output.text)].into_iter().chain(images).collect();
        Ok(if output.failed {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }
}

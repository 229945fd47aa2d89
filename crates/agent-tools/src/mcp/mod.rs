//! A server for the Model Context Protocol.

mod asking;

use std::{fmt, pin::Pin, sync::Arc};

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

pub use self::asking::AskClient;
use self::asking::{Call, Parked, Progress};
use crate::{
    Approver, Context, Error, ErrorKind, Event, RunPythonBuilder, ToolError, ToolOutput, Toolset,
    context::Listener,
    settings::FOR_MODEL,
    tool::{AnyTool, Failure},
};

/// Serves `run_python` and `reset_python`, as [`Server::serve_stdio`] does.
pub async fn serve_stdio(python: RunPythonBuilder) -> Result<(), Error> {
    let spelling = python.spelling;
    let make = move || {
        let building = python.clone().build();
        async { building.await.map(Toolset::python) }
    };
    Server::new(make).spelling(spelling).serve_stdio().await
}

type Making = Pin<Box<dyn Future<Output = Result<Toolset, Error>> + Send>>;

/// Serves a [`Toolset`] to one client.
#[must_use]
pub struct Server {
    make: Box<dyn Fn() -> Making + Send + Sync>,
    approver: Arc<dyn Approver>,
    listeners: Vec<Listener>,
    spelling: Spelling,
}

impl Server {
    /// The tools are made when they are first asked for, so that building an image does not hold
    /// up the handshake. If that fails, the client's user is told, and it is tried again.
    pub fn new<F>(make: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Toolset, Error>> + Send + 'static,
    {
        Self {
            make: Box::new(move || Box::pin(make())),
            approver: Arc::new(AskClient),
            listeners: Vec::new(),
            spelling: Spelling::default(),
        }
    }

    /// Sets who approves actions. The default is [`AskClient`].
    pub fn approver(self, approver: impl Approver) -> Self {
        Self { approver: Arc::new(approver), ..self }
    }

    /// Adds a listener, which is called with each event as it happens.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Sets how settings are named to the client's user.
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { spelling, ..self }
    }

    /// Serves on standard input and output, until the client hangs up or stops reading.
    pub async fn serve_stdio(self) -> Result<(), Error> {
        let failed = |error: &dyn fmt::Display| {
            Error::invalid(format!("MCP: {error}; this command is for an MCP client to start"))
        };
        let handler = Handler {
            make: self.make,
            tools: OnceCell::new(),
            context: Context::new(self.approver, self.listeners, self.spelling),
            parked: Parked::default(),
        };
        // rmcp would go on serving after a reply could not be written, so the writing is done here.
        let (replies, mut to_write) = io::duplex(1 << 16);
        let serve = async {
            let running = handler.serve((io::stdin(), replies)).await;
            let ended = running.map_err(|error| failed(&error))?.waiting().await;
            ended.map(drop).map_err(|error| failed(&error))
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
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}

struct Handler {
    make: Box<dyn Fn() -> Making + Send + Sync>,
    tools: OnceCell<Toolset>,
    context: Context,
    parked: Parked,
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

fn failure(text: impl Into<ToolOutput>) -> ToolOutput {
    ToolOutput { failed: true, ..text.into() }
}

async fn call(tool: Arc<dyn AnyTool>, arguments: String, context: Context) -> ToolOutput {
    context.called(tool.tool_name(), &arguments, tool.withholds_arguments());
    let output = match tool.call_json(&arguments, &context).await {
        Ok(output) => output,
        Err(ToolError(Failure::Fatal(error))) => failure(error.message().spelled(FOR_MODEL)),
        Err(error) => failure(error.message()),
    };
    context.told_model(tool.tool_name(), output.text.clone(), output.failed);
    output
}

impl Handler {
    async fn tools(&self) -> Result<&Toolset, Error> {
        self.tools.get_or_try_init(&self.make).await
    }

    async fn advance(
        &self,
        params: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Result<Progress, ErrorData> {
        if params.request_state.is_some() {
            return match self.parked.resume(&params) {
                Some(call) => self.parked.drive(call, request).await,
                None => Ok(Progress::Done(failure("The answer came too late. Call again."))),
            };
        }
        let tools = match self.tools().await {
            Ok(tools) => tools,
            Err(error) => return Ok(Progress::Done(failure(error.message().spelled(FOR_MODEL)))),
        };
        let Some(tool) = tools.0.iter().find(|tool| tool.tool_name() == params.name) else {
            let message = format!("there is no tool {:?}", params.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let arguments = Value::Object(params.arguments.unwrap_or_default()).to_string();
        let work = call(tool.clone(), arguments, self.context.clone());
        self.parked.drive(Call::start(work, request), request).await
    }
}

impl ServerHandler for Handler {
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
            |error: Error| ErrorData::internal_error(self.context.spell(error.message()), None);
        let tools = self.tools().await.map_err(internal)?.0.iter().map(|tool| listed(&**tool));
        Ok(ListToolsResult::with_all_items(tools.collect::<Result<_, _>>().map_err(internal)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let output = match context.ct.run_until_cancelled(self.advance(request, &context)).await {
            Some(progress) => match progress? {
                Progress::Done(output) => output,
                Progress::Asking(question) => return Ok(question.into()),
            },
            None => failure("The call was cancelled."),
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

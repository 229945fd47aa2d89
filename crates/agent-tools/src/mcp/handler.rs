//! Answers a client's requests.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest,
        CustomResult, ErrorCode, Implementation, ListResourcesResult, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
        ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ServerCapabilities,
        ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    asking::{Call, Parked, Progress},
    resources::Resources,
    startup::{Listing, Startup},
};
use crate::{
    Context, Error, ToolError, ToolOutput, Toolset, lock,
    pictures::Pictures,
    settings::FOR_MODEL,
    tool::{AnyTool, Failure},
};

/// A client may count its time limit from the last progress.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
const MAX_LINKS: usize = 20;

type Request = RequestContext<RoleServer>;

pub(super) struct Handler {
    startup: Startup,
    context: Context,
    parked: Parked,
    resources: Resources,
    /// The tools of an outline that the client was given, until it has the real description of each.
    outlined: Mutex<Vec<Tool>>,
    /// Tells the client to list them again.
    herald: Mutex<Option<AbortOnDropHandle<()>>>,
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

fn all_listed(tools: &Toolset) -> Result<Vec<Tool>, Error> {
    tools.0.iter().map(|tool| listed(&**tool)).collect()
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

/// From 2026-07-28, a client that has not subscribed is sent no news.
fn takes_news(request: &Request) -> bool {
    request.protocol_version().is_none_or(|version| version < ProtocolVersion::V_2026_07_28)
}

impl Handler {
    pub(super) fn new(startup: Startup, context: Context) -> Self {
        Self {
            startup,
            context,
            parked: Parked::default(),
            resources: Resources::default(),
            outlined: Mutex::default(),
            herald: Mutex::default(),
        }
    }

    async fn tools(&self, request: &Request) -> Result<Vec<Tool>, Error> {
        let outline = match self.startup.for_listing().await? {
            Listing::Outline(tools) => all_listed(&tools)?,
            Listing::Real(tools) => {
                lock(&self.outlined).clear();
                return all_listed(&tools);
            }
        };
        lock(&self.outlined).clone_from(&outline);
        if takes_news(request) {
            let (made, peer) = (self.startup.when_made(), request.peer.clone());
            *lock(&self.herald) = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                if made.await {
                    let _ = peer.notify_tool_list_changed().await;
                }
            })));
        }
        Ok(outline)
    }

    /// Many clients list the tools only once, so a tool's first result says what its outline did not.
    fn untold_description(&self, tool: &dyn AnyTool) -> Option<String> {
        let is_its = |outline: &mut Tool| outline.name == tool.tool_name();
        let outline = lock(&self.outlined).extract_if(.., is_its).next()?;
        let real = listed(tool)
            .ok()?
            .description
            .filter(|real| outline.description.as_ref() != Some(real))?;
        Some(format!("The sandbox has started. This tool's full description: {real}"))
    }

    /// Gives any text that is to follow the tool's own, too.
    async fn advance(
        &self,
        params: CallToolRequestParams,
        request: &Request,
    ) -> Result<(Progress, Option<String>), ErrorData> {
        let failed = |text: String| Ok((Progress::Done(failure(text)), None));
        if params.request_state.is_some() {
            return match self.parked.resume(&params) {
                Some(call) => Ok((self.parked.drive(call, request).await?, None)),
                None => failed("The answer came too late. Call again.".into()),
            };
        }
        let tools = match self.startup.for_call().await {
            Ok(tools) => tools,
            Err(why) => return failed(why),
        };
        let Some(tool) = tools.0.iter().find(|tool| tool.tool_name() == params.name) else {
            let message = format!("there is no tool {:?}", params.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let arguments = Value::Object(params.arguments.unwrap_or_default()).to_string();
        let work = call(tool.clone(), arguments, self.context.clone());
        let progress = self.parked.drive(Call::start(work, request), request).await?;
        Ok((progress, self.untold_description(&**tool)))
    }

    async fn keep_sending_progress<Never>(&self, request: &Request) -> Never {
        let Some(token) = request.meta.get_progress_token() else {
            return std::future::pending().await;
        };
        let began = Instant::now();
        loop {
            sleep(PROGRESS_EVERY).await;
            let seconds = began.elapsed().as_secs();
            let message =
                self.startup.building().unwrap_or_else(|| format!("Running for {seconds} s"));
            let progress = ProgressNotificationParam::new(token.clone(), seconds as f64);
            let _ = request.peer.notify_progress(progress.with_message(message)).await;
        }
    }

    async fn content(&self, output: ToolOutput, request: &Request) -> Vec<ContentBlock> {
        let Pictures { pngs, notes } = match Pictures::are_too_large(&output.images) {
            true => Pictures::fitted(output.images).await,
            false => Pictures { pngs: output.images, notes: Vec::new() },
        };
        let image = |png: &Vec<u8>| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png");
        let mut content = vec![ContentBlock::text(output.text)];
        content.extend(pngs.iter().map(image));
        content.extend((!notes.is_empty()).then(|| ContentBlock::text(notes.join(" "))));
        let saved = self.resources.add(output.files);
        if request.protocol_version().is_some_and(|v| v >= ProtocolVersion::V_2025_06_18) {
            content.extend(saved.into_iter().take(MAX_LINKS).map(ContentBlock::resource_link));
        }
        content
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_resources()
            .enable_tools()
            .enable_tool_list_changed();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("atlas-sandbox", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        let internal =
            |error: Error| ErrorData::internal_error(self.context.spell(error.message()), None);
        self.tools(&request).await.map(ListToolsResult::with_all_items).map_err(internal)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let (progress, after) = tokio::select! {
            advanced = self.advance(params, &request) => advanced?,
            () = request.ct.cancelled() => (Progress::Done(failure("The call was cancelled.")), None),
            never = self.keep_sending_progress(&request) => never,
        };
        let output = match progress {
            Progress::Done(output) => output,
            Progress::Asking(question) => return Ok(question.into()),
        };
        let result = if output.failed { CallToolResult::error } else { CallToolResult::success };
        let mut content = self.content(output, &request).await;
        content.extend(after.map(ContentBlock::text));
        Ok(result(content).into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(self.resources.list()))
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        _: Request,
    ) -> Result<ReadResourceResponse, ErrorData> {
        Ok(ReadResourceResult::new(vec![self.resources.read(&params.uri).await?]).into())
    }

    /// A request of a known method comes here if its `params` are wrong.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: Request,
    ) -> Result<CustomResult, ErrorData> {
        let needs = match request.method.as_str() {
            "tools/call" => "`name`, a string, and `arguments`, an object",
            "resources/read" => "`uri`, a string",
            _ => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None)),
        };
        Err(ErrorData::invalid_params(format!("{} takes {needs}", request.method), None))
    }
}

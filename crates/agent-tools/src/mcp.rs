//! A server for the Model Context Protocol, with `run_python` and `reset_python`.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::{io, sync::OnceCell};

use crate::{
    Context, Error, ErrorKind, RunPython, RunPythonBuilder, ToolError, ToolOutput,
    settings::FOR_MODEL,
    tool::{AnyTool, Failure},
};

const RESET: &str = "reset_python";

/// Serves one client on standard input and output, until it hangs up or stops reading.
///
/// The tool is built when it is first asked for, so that building an image does not hold up the
/// handshake.
pub async fn serve_stdio(python: RunPythonBuilder) -> Result<(), Error> {
    let failed = |error: &dyn std::fmt::Display| {
        Error::invalid(format!("MCP: {error}; this command is for an MCP client to start"))
    };
    let server = Server { settings: python, python: OnceCell::new() };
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

struct Server {
    settings: RunPythonBuilder,
    python: OnceCell<RunPython>,
}

fn listed(name: &str, description: &str, schema: &Value) -> Tool {
    Tool::new(
        name.to_owned(),
        description.to_owned(),
        schema.as_object().cloned().unwrap_or_default(),
    )
}

impl Server {
    async fn python(&self) -> Result<&RunPython, Error> {
        self.python.get_or_try_init(|| self.settings.clone().build()).await
    }

    async fn call(&self, name: &str, arguments: &str) -> Result<ToolOutput, ToolError> {
        let python = self.python().await.map_err(ToolError::fatal)?;
        if name == RESET {
            python.reset().await;
            return Ok("The session is clean.".into());
        }
        python.call_json(arguments, &Context::default()).await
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
        let internal = |error: Error| {
            ErrorData::internal_error(error.message().spelled(self.settings.spelling), None)
        };
        let python = self.python().await.map_err(internal)?;
        let schema = &python.definition().map_err(internal)?["parameters"];
        let reset =
            "Forgets every variable, import and file of the Python session, and starts clean.";
        Ok(ListToolsResult::with_all_items(vec![
            listed(python.tool_name(), crate::Tool::description(python), schema),
            listed(RESET, reset, &json!({"type": "object", "properties": {}})),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !["run_python", RESET].contains(&&*request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", request.name),
                None,
            ));
        }
        let arguments = Value::Object(request.arguments.unwrap_or_default()).to_string();
        // Dropping the call interrupts the step.
        let output =
            match context.ct.run_until_cancelled(self.call(&request.name, &arguments)).await {
                Some(Ok(output)) => output,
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

//! MCP over streamable HTTP. `agent-tools` speaks the protocol, and this puts it behind a route.

use std::{sync::Arc, time::Duration};

use agent_tools::{RunPython, mcp};
use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Method},
    response::Response,
    routing::{MethodFilter, on},
};
use futures_util::StreamExt;
use sandbox_core::{Sandbox, Spelling};
use tokio_util::io::ReaderStream;

use crate::{
    http::{body::Whole, parts::Caller},
    problem::Problem,
    state::{App, Shared},
};

pub(crate) fn server(sandbox: Sandbox, spelling: Spelling, idle: Duration) -> Arc<mcp::Http> {
    let make = move || mcp::Server::python(RunPython::builder(sandbox.clone()).spelling(spelling));
    Arc::new(mcp::Server::http(make, idle))
}

pub(crate) fn routes(server: Arc<mcp::Http>) -> Router<Arc<Shared>> {
    let handler = async move |State(shared): App,
                              Caller(caller): Caller,
                              method: Method,
                              headers: HeaderMap,
                              Whole(bytes, room): Whole| {
        let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let reply =
            server.answer(&caller, method.as_str(), headers.collect::<Vec<_>>(), bytes).await;
        let reply = reply.map_err(|error| Problem::invalid(error.to_string()))?;
        // The stream of a GET is for news, and never ends, so a drain does not wait for it.
        let held = (room, (method != Method::GET).then(|| shared.under_way.token()));
        let pieces = ReaderStream::new(reply.body).inspect(move |_| {
            let _until_the_end = &held;
        });
        let mut response = Response::builder().status(reply.status);
        for (name, value) in reply.headers {
            response = response.header(name, value);
        }
        response
            .body(Body::from_stream(pieces))
            .map_err(|error| Problem::invalid(error.to_string()))
    };
    let methods = MethodFilter::GET.or(MethodFilter::POST).or(MethodFilter::DELETE);
    Router::new().route("/mcp", on(methods, handler))
}

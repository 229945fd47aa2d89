//! What a request passes before its handler, and the record that is kept of it.

use std::sync::Arc;

use axum::{
    body::HttpBody,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tokio::time::Instant;

use crate::{
    problem::Problem,
    state::{App, Shared},
};

/// The status that is recorded for a request whose caller hung up, as nginx has it.
const HUNG_UP: u16 = 499;
const METHODS: [&str; 5] = ["GET", "HEAD", "POST", "PUT", "DELETE"];

/// It has the route's pattern and never the path, which may hold an id, a secret or a file's name.
struct Record {
    shared: Arc<Shared>,
    method: &'static str,
    route: Option<MatchedPath>,
    code: u16,
    began: Instant,
}

impl Drop for Record {
    fn drop(&mut self) {
        let (method, code, took) = (self.method, self.code, self.began.elapsed());
        let route = self.route.as_ref().map_or("none", MatchedPath::as_str);
        self.shared.metrics.count_request(method, route, code, took);
        tracing::info!(method, route, code, ?took, "request");
    }
}

pub(crate) async fn record(State(shared): App, request: Request, next: Next) -> Response {
    let method = METHODS.into_iter().find(|method| request.method() == method).unwrap_or("other");
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut record = Record { shared, method, route, code: HUNG_UP, began: Instant::now() };
    let response = next.run(request).await;
    record.code = response.status().as_u16();
    response
}

/// A refusal may leave the body unread, which ends the connection. A caller that was not told so
/// would lose its next request on it.
pub(crate) async fn close_after_refusal(request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = next.run(request).await;
    if has_body && !response.status().is_success() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// A browser names a page's origin in all that could change anything, and a page cannot stop it.
pub(crate) async fn no_web_pages(request: Request, next: Next) -> Response {
    if request.headers().contains_key(header::ORIGIN) {
        let error = "this server does not answer web pages; send no `Origin` header";
        return Problem::new(StatusCode::FORBIDDEN, error).into_response();
    }
    next.run(request).await
}

pub(crate) async fn token(State(shared): App, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::AUTHORIZATION).map(|value| value.as_bytes());
    let bearer = given.and_then(|value| value.split_at_checked("Bearer ".len()));
    let error = match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer ")) {
        Some((_, token)) if shared.token.is(token.trim_ascii()) => return next.run(request).await,
        Some(_) => "the token is not this server's; use the one that it was given, or printed",
        None => "this needs the server's token, in the header `Authorization: Bearer TOKEN`",
    };
    Problem::new(StatusCode::UNAUTHORIZED, error).into_response()
}

/// For routes that begin work. A drain refuses them, and waits for those that have begun. The
/// header lets a caller see that a restart has taken its sessions.
pub(crate) async fn work(State(shared): App, request: Request, next: Next) -> Response {
    let _under_way = shared.under_way.token();
    match shared.refuse_if_draining() {
        Ok(()) => ([("atlas-instance", &shared.instance)], next.run(request).await).into_response(),
        Err(problem) => problem.into_response(),
    }
}

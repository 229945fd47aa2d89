//! Who may do what: the API key, a sandbox's token, and the one user inside.

use std::{ops::Deref, sync::Arc};

use axum::{
    extract::{FromRequest, FromRequestParts, Request, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::de::DeserializeOwned;

use super::{
    fault::{Fault, Kind},
    life::{Change, Phase},
    sandbox::{Sandbox, USER, not_running},
    service::Service,
};
use crate::{
    http::body::{Parsed, Room},
    secret::Secret,
    state::{App, Shared},
};

/// Older SDKs take no key but this prefix and hexadecimal digits.
const KEY_PREFIX: &str = "e2b_";
/// Calls on contexts carry only the second. A sandbox gives one token for both.
const TOKEN_HEADERS: [&str; 2] = ["x-access-token", "e2b-traffic-access-token"];

fn key_secret(shared: &Shared) -> Secret {
    shared.token.derive("e2b")
}

pub(crate) fn api_key(shared: &Shared) -> String {
    format!("{KEY_PREFIX}{}", key_secret(shared).reveal())
}

fn bytes_of<'a>(headers: &'a HeaderMap, name: &str) -> &'a [u8] {
    headers.get(name).map(|value| value.as_bytes()).unwrap_or_default()
}

pub(super) async fn has_key(
    State(shared): App,
    request: Request,
    next: Next,
) -> Result<Response, Fault> {
    let offered = bytes_of(request.headers(), "x-api-key").strip_prefix(KEY_PREFIX.as_bytes());
    if !offered.is_some_and(|offered| key_secret(&shared).is(offered)) {
        let message = "the API key is not this server's; use the E2B_API_KEY that it printed";
        return Err(Fault::new(Kind::Unauthenticated, message));
    }
    Ok(next.run(request).await)
}

/// A drain waits for what has begun, and refuses all else but removals.
pub(super) async fn work(
    State(shared): App,
    request: Request,
    next: Next,
) -> Result<Response, Fault> {
    let _under_way = shared.under_way.token();
    if request.method() != Method::DELETE {
        shared.refuse_if_draining()?;
    }
    Ok(next.run(request).await)
}

pub(super) fn check_user(name: &str) -> Result<(), Fault> {
    if name == USER || name.is_empty() {
        return Ok(());
    }
    Err(Fault::invalid(format!(
        "nothing runs as {:?}: atlas-sandbox has no root, and no user but \"{USER}\"; leave out \
         `user`, and have what needs root built into the template's image",
        format!("{name:.100}")
    )))
}

/// The SDK names a user as HTTP's basic scheme does, with no password.
fn named_user(headers: &HeaderMap) -> Result<String, Fault> {
    let authorization = bytes_of(headers, header::AUTHORIZATION.as_str());
    let encoded = authorization.strip_prefix(b"Basic ").unwrap_or_default();
    let decoded = STANDARD.decode(encoded);
    let pair = decoded.map_err(|_| Fault::invalid("the user's name is not in base64"))?;
    Ok(String::from_utf8_lossy(&pair).split(':').next().unwrap_or_default().into())
}

pub(super) fn service(parts: &Parts) -> Result<&Arc<Service>, Fault> {
    parts.extensions.get().ok_or_else(|| not_running(Phase::Gone))
}

/// A running sandbox, which the caller has shown its right to.
#[derive(Clone)]
pub(super) struct Inside(pub(super) Arc<Sandbox>);

impl Inside {
    pub(super) async fn enter(sandbox: Arc<Sandbox>) -> Result<Self, Fault> {
        let life = &sandbox.life;
        if life.spell().phase == Phase::Paused && life.policy.auto_resume {
            life.change(Change::Resume(life.policy.timeout)).await;
        }
        Self::if_running(sandbox)
    }

    fn if_running(sandbox: Arc<Sandbox>) -> Result<Self, Fault> {
        match sandbox.life.spell().phase {
            Phase::Running => Ok(Self(sandbox)),
            phase => Err(not_running(phase)),
        }
    }
}

impl Deref for Inside {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Inside {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Fault> {
        Self::enter(opened_by(parts)?).await
    }
}

/// The SDK asks this whenever a pause breaks off a call, so it must not resume the sandbox.
pub(super) async fn health(parts: Parts) -> Result<StatusCode, Fault> {
    Inside::if_running(opened_by(&parts)?).map(|_| StatusCode::NO_CONTENT)
}

fn opened_by(parts: &Parts) -> Result<Arc<Sandbox>, Fault> {
    let unauthenticated = |message| Fault::new(Kind::Unauthenticated, message);
    let Some(id) = parts.headers.get("e2b-sandbox-id") else {
        return Err(unauthenticated("this needs the header `E2b-Sandbox-Id`, and its token"));
    };
    let sandbox = service(parts)?.find(id.to_str().unwrap_or_default());
    let sandbox = sandbox.ok_or_else(|| not_running(Phase::Gone))?;
    if !TOKEN_HEADERS.iter().any(|name| sandbox.token.is(bytes_of(&parts.headers, name))) {
        return Err(unauthenticated("the access token is not this sandbox's; `connect` to it"));
    }
    check_user(&named_user(&parts.headers)?)?;
    Ok(sandbox)
}

/// A JSON body. Keys that we do not know are passed over, since each new SDK sends more.
pub(super) struct Sent<T>(pub(super) T, pub(super) Room);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<Shared>> for Sent<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Fault> {
        let Parsed(value, room) = Parsed::from_request(request, shared).await?;
        Ok(Self(value, room))
    }
}

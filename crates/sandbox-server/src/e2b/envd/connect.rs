//! The Connect protocol, with its JSON codec.
//!
//! A unary call is plain JSON. In a stream each message is a frame: a byte of flags, a length in
//! four bytes, and JSON. The reply's status is then 200, and its last frame says how the call went.

use std::{io, sync::Arc};

use axum::{
    Json,
    body::{Body, BodyDataStream, Bytes},
    extract::{FromRequest, Request},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, TryStreamExt, stream::MapErr};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio_util::{
    codec::{FramedRead, LengthDelimitedCodec},
    io::StreamReader,
};

use crate::{
    Ceilings,
    e2b::fault::{Fault, Kind},
    http::body::Whole,
    state::Shared,
};

pub(super) const STREAM: &str = "application/connect+json";
const HEADER: usize = 5;
const MESSAGE: u8 = 0;
const END: u8 = 2;
const MAX_MESSAGE_BYTES: u64 = 32 << 20;

fn framed(flags: u8, message: &Value) -> Vec<u8> {
    let json = message.to_string();
    [&[flags][..], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat()
}

pub(super) fn frame(message: &Value) -> Vec<u8> {
    framed(MESSAGE, message)
}

pub(super) fn last_frame(outcome: Result<(), Fault>) -> Vec<u8> {
    framed(END, &outcome.map_or_else(|fault| json!({"error": fault.for_connect()}), |()| json!({})))
}

pub(super) fn whole_stream(frames: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, STREAM)], frames).into_response()
}

type BodyReader = StreamReader<MapErr<BodyDataStream, fn(axum::Error) -> io::Error>, Bytes>;

/// The messages of a request that is a stream.
pub(super) struct Messages(FramedRead<BodyReader, LengthDelimitedCodec>);

impl Messages {
    pub(super) fn new(body: Body, ceilings: Ceilings) -> Self {
        let pieces = body.into_data_stream().map_err(io::Error::other as fn(_) -> _);
        let frames = LengthDelimitedCodec::builder()
            .length_field_offset(1)
            .length_adjustment(HEADER as isize)
            .num_skip(0)
            .max_frame_length(MAX_MESSAGE_BYTES.min(ceilings.body_bytes()) as usize)
            .new_read(StreamReader::new(pieces));
        Self(frames)
    }

    pub(super) async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Fault> {
        let Some(frame) = self.0.next().await else { return Ok(None) };
        let frame = frame.map_err(|_| {
            Fault::invalid("a message was cut short, or is too long; send it in smaller parts")
        })?;
        if frame[0] != MESSAGE {
            return Err(Fault::unsupported("compressed messages", "send them as they are"));
        }
        serde_json::from_slice(&frame[HEADER..])
            .map_err(|error| Fault::invalid(format!("a message is wrong: {error:.600}")))
    }
}

/// The one message of a request that is answered with a stream.
pub(super) struct Only<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequest<Arc<Shared>> for Only<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Fault> {
        let Whole(bytes, _room) = Whole::from_request(request, shared).await?;
        let mut messages = Messages::new(bytes.into(), shared.ceilings);
        match (messages.next().await?, messages.next::<IgnoredAny>().await?) {
            (Some(message), None) => Ok(Self(message)),
            _ => Err(Fault::invalid("this call takes one message")),
        }
    }
}

/// Words a handler's fault as this protocol does. That a sandbox is gone is said by E2B's proxy,
/// which knows nothing of Connect, so clients expect that one as it is.
pub(super) async fn word_faults(request: Request, next: Next) -> Response {
    let media_type = request.headers().get(header::CONTENT_TYPE);
    let media_type = media_type.and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_stream = media_type.starts_with("application/connect+");
    let mut response = match media_type.contains("json") {
        true => next.run(request).await,
        false => Fault::unsupported("codec but JSON", "use E2B's own SDK").into_response(),
    };
    match response.extensions_mut().remove::<Fault>() {
        Some(fault) if fault.kind == Kind::Gone => response,
        Some(fault) if is_stream => {
            // The request may be unread, which ends the connection.
            ([(header::CONNECTION, "close")], whole_stream(last_frame(Err(fault)))).into_response()
        }
        Some(fault) => (response.status(), Json(fault.for_connect())).into_response(),
        None => response,
    }
}

//! Reads a request's body within the ceiling on one, and the room for all.

use std::{io, panic::resume_unwind, sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream, Bytes, HttpBody},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use futures_util::{Stream, StreamExt, stream};
use sandbox_core::{Error, ErrorKind};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

use crate::{Ceilings, problem::Problem, state::Shared};

/// A body up to this size needs no room, so that large ones cannot keep it out, and is parsed on
/// the thread that read it.
const SMALL: usize = 64 * 1024;
const SILENCE: Duration = Duration::from_secs(60);

/// Room for four of the largest bodies.
pub(crate) fn room(ceilings: &Ceilings) -> Arc<Semaphore> {
    let kibibytes = usize::try_from(ceilings.body_bytes() / 256).unwrap_or(usize::MAX);
    Arc::new(Semaphore::new(kibibytes.min(Semaphore::MAX_PERMITS)))
}

/// A body as it comes.
pub(crate) struct Pieces {
    stream: BodyDataStream,
    left: u64,
    ceilings: Ceilings,
    /// Why it stopped short, if it has.
    pub(crate) fault: Option<Error>,
}

impl Pieces {
    /// One that says that it is too long is refused unread.
    pub(crate) fn new(body: Body, ceilings: Ceilings) -> Result<Self, Error> {
        if body.size_hint().lower() > ceilings.body_bytes() {
            return Err(ceilings.body_too_large());
        }
        let (stream, left) = (body.into_data_stream(), ceilings.body_bytes());
        Ok(Self { stream, left, ceilings, fault: None })
    }

    pub(crate) fn as_stream(&mut self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::try_unfold(self, async |pieces| {
            Ok(pieces.next().await.map_err(io::Error::other)?.map(|piece| (piece, pieces)))
        })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        self.read().await.inspect_err(|error| self.fault = Some(error.clone()))
    }

    async fn read(&mut self) -> Result<Option<Bytes>, Error> {
        let Ok(Ok(piece)) = timeout(SILENCE, self.stream.next()).await.map(Option::transpose)
        else {
            let message = "the request's body stopped before its end; send it again";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let left = self.left.checked_sub(piece.as_ref().map_or(0, Bytes::len) as u64);
        self.left = left.ok_or_else(|| self.ceilings.body_too_large())?;
        Ok(piece)
    }
}

/// The room that a body takes. Keep it for as long as what was made from that body.
pub(crate) struct Room {
    _permits: Vec<OwnedSemaphorePermit>,
}

/// A whole body.
pub(crate) struct Whole(pub(crate) Vec<u8>, pub(crate) Room);

impl Whole {
    pub(crate) async fn parse<T: Send + 'static>(self, parse: fn(&[u8]) -> T) -> (T, Room) {
        let Self(bytes, room) = self;
        if bytes.len() <= SMALL {
            return (parse(&bytes), room);
        }
        let parsed = spawn_blocking(move || (parse(&bytes), room)).await;
        parsed.unwrap_or_else(|panic| resume_unwind(panic.into_panic()))
    }
}

impl FromRequest<Arc<Shared>> for Whole {
    type Rejection = Problem;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let declared = request.body().size_hint().lower() as usize;
        let pieces = Pieces::new(request.into_body(), shared.ceilings);
        let mut pieces = pieces.map_err(|error| shared.problem(error))?;
        let (mut bytes, mut permits, mut held) = (Vec::new(), Vec::new(), SMALL);
        while let Some(piece) = pieces.next().await.map_err(|error| shared.problem(error))? {
            // Room for all of it is taken at once, so that bodies do not each get half-way.
            let needed = declared.max(bytes.len() + piece.len());
            if needed > held {
                let more = u32::try_from((needed - held).div_ceil(1024)).unwrap_or(u32::MAX);
                let permit = shared.room_for_bodies.clone().try_acquire_many_owned(more);
                permits.push(permit.map_err(|_| {
                    let error = "large requests fill the server's memory; send this one again";
                    Problem::new(StatusCode::TOO_MANY_REQUESTS, error)
                })?);
                held += more as usize * 1024;
            }
            bytes.reserve(needed - bytes.len());
            bytes.extend_from_slice(&piece);
        }
        Ok(Self(bytes, Room { _permits: permits }))
    }
}

/// A JSON body, whatever type it claims. An empty one is an empty object.
pub(crate) struct Parsed<T>(pub(crate) T, pub(crate) Room);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<Shared>> for Parsed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let (parsed, room) = Whole::from_request(request, shared).await?.parse(object).await;
        Ok(Self(parsed.map_err(|cause| Problem::invalid(format!("the body {cause:.600}")))?, room))
    }
}

fn object<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let bytes = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        bytes @ [b'{', ..] => bytes,
        _ => return Err("is not a JSON object; send one, in UTF-8".into()),
    };
    let mut json = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut json);
    let value = value.map_err(|error| format!("is wrong: {error}"))?;
    json.end().map(|()| value).map_err(|error| format!("is wrong: {error}"))
}

//! The contents of files, which are streamed both ways and never held.

use std::{
    io,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use async_compression::tokio::bufread::GzipDecoder;
use axum::{
    Json,
    body::Body,
    extract::{FromRequestParts, State},
    http::{HeaderMap, Method, header, request::Parts},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use futures_util::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use multer::{Multipart, bytes::Bytes};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{
    e2b::{
        access::{Inside, check_user, service},
        fault::{Fault, Kind},
        sandbox::{Sandbox, resolve},
    },
    http::{body::Pieces, parts::Params},
    state::App,
};

/// A form's parser holds all that it reads until it comes to a file's contents.
const MAX_BYTES_BETWEEN_FILES: usize = 4 << 20;

#[derive(Deserialize)]
struct Query {
    #[serde(default)]
    path: String,
    #[serde(default)]
    username: String,
    signature: Option<String>,
    /// In seconds since 1970.
    signature_expiration: Option<i64>,
}

impl Query {
    /// The SDK signs a URL for one path and one operation, so that it can be handed on.
    fn is_signed_for(&self, sandbox: &Sandbox, operation: &str, signature: &str) -> bool {
        let Self { path, username, signature_expiration: expiry, .. } = self;
        let token = sandbox.token.reveal();
        let until = expiry.map(|expiry| format!(":{expiry}")).unwrap_or_default();
        let hash = Sha256::digest(format!("{path}:{operation}:{username}:{token}{until}"));
        let right = format!("v1_{}", STANDARD_NO_PAD.encode(hash));
        bool::from(right.as_bytes().ct_eq(signature.as_bytes()))
            && expiry.is_none_or(|expiry| Timestamp::now().as_second() <= expiry)
    }
}

/// A path as it was given, in a sandbox that a token or a signature has opened.
pub(super) struct Target {
    sandbox: Inside,
    path: String,
}

impl<S: Sync> FromRequestParts<S> for Target {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Fault> {
        let Params::<Query>(query) = Params::from_request_parts(parts, state).await?;
        check_user(&query.username)?;
        let Some(signature) = &query.signature else {
            let sandbox = Inside::from_request_parts(parts, state).await?;
            return Ok(Self { sandbox, path: query.path });
        };
        // A signed URL does not say which sandbox it is for.
        let operation = if parts.method == Method::POST { "write" } else { "read" };
        let mut sandboxes = service(parts)?.all().into_iter();
        let Some(sandbox) = sandboxes.find(|it| query.is_signed_for(it, operation, signature))
        else {
            let message = "the signature is wrong or has expired, or its sandbox is gone";
            return Err(Fault::new(Kind::Unauthenticated, message));
        };
        Ok(Self { sandbox: Inside::enter(sandbox).await?, path: query.path })
    }
}

pub(super) async fn download(
    State(shared): App,
    Target { sandbox, path }: Target,
) -> Result<Response, Fault> {
    let (workspace, path) = (sandbox.workspace(), resolve(&path));
    let file = workspace.fs().open(&path).await.map_err(|error| sandbox.fault(error))?;
    if file.size() > workspace.limits().scratch_mb() << 20 {
        let message = format!("{path:?} is larger than a folder holds; read it with a command");
        return Err(Fault::invalid(message));
    }
    let under_way = shared.under_way.token();
    let pieces = ReaderStream::with_capacity(file, 256 * 1024).inspect(move |_| {
        let _until_the_end = &under_way;
    });
    // A browser that is given a signed URL must save the file, and never show it.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

pub(super) async fn upload(
    State(shared): App,
    target: Target,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Vec<Value>>, Fault> {
    let refused = |error| Fault::from(shared.problem(error));
    let mut pieces = Pieces::new(body, shared.ceilings).map_err(refused)?;
    let written = target.receive(&headers, pieces.as_stream()).await;
    // A client that is still sending would see a broken connection, and not our reply.
    while pieces.next().await.map_err(refused)?.is_some() {}
    written.map(Json)
}

impl Target {
    async fn receive(
        &self,
        headers: &HeaderMap,
        body: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<Vec<Value>, Fault> {
        let text_of = |name| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let (body, path) = (pin!(body), &self.path);
        let boundary = multer::parse_boundary(text_of(header::CONTENT_TYPE)).ok();
        let written = match (text_of(header::CONTENT_ENCODING), boundary) {
            ("", Some(boundary)) => return self.receive_form(body, boundary).await,
            ("", None) => self.write(path, StreamReader::new(body)).await?,
            ("gzip", None) => {
                let mut contents = GzipDecoder::new(StreamReader::new(body));
                contents.multiple_members(true);
                self.write(path, contents).await?
            }
            _ => return Err(Fault::unsupported("such encoding", "only a raw file may be in gzip")),
        };
        Ok(vec![written])
    }

    async fn receive_form(
        &self,
        body: impl Stream<Item = io::Result<Bytes>> + Send,
        boundary: String,
    ) -> Result<Vec<Value>, Fault> {
        let held = AtomicUsize::new(0);
        let bounded =
            body.map(|piece| match held.fetch_add(piece.as_ref().map_or(0, Bytes::len), Relaxed) {
                ..=MAX_BYTES_BETWEEN_FILES => piece,
                _ => Err(io::Error::other("over 4 MiB is no part of a file; check its boundary")),
            });
        let (mut form, mut written) = (Multipart::new(bounded, boundary), Vec::new());
        let malformed = |error| {
            let cause = match error {
                multer::Error::StreamReadFailed(cause) => cause.to_string(),
                error => error.to_string(),
            };
            Fault::invalid(format!("the form is wrong: {cause:.600}"))
        };
        while let Some(field) = form.next_field().await.map_err(malformed)? {
            if field.name() != Some("file") {
                continue;
            }
            // With several files there is no path, and each has its own as its name, in quotes.
            let path = match (self.path.as_str(), written.is_empty()) {
                ("", _) => field.file_name().unwrap_or_default().replace(r"\\", r"\"),
                (path, true) => path.to_owned(),
                (_, false) => return Err(Fault::invalid("with several files, leave out `path`")),
            };
            let pieces = field.inspect(|_| held.store(0, Relaxed));
            let contents = StreamReader::new(pieces.map_err(io::Error::other));
            written.push(self.write(&path, contents).await?);
        }
        Ok(written)
    }

    async fn write(&self, given: &str, contents: impl AsyncRead + Unpin) -> Result<Value, Fault> {
        let path = resolve(given) + if given.ends_with('/') { "/" } else { "" };
        let written = self.sandbox.workspace().fs().write_from(&path, contents).await;
        written.map_err(|error| self.sandbox.fault(error))?;
        Ok(json!({"name": path.rsplit('/').next(), "type": "file", "path": path}))
    }
}

//! A reply that is written while its work goes on.

use std::io;

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::state::Shared;

/// What we add to a program's own output starts with this.
pub(super) const OUR_VOICE: &str = "[atlas-sandbox]";

pub(super) struct Pieces(mpsc::Sender<io::Result<Vec<u8>>>);

impl Pieces {
    /// Waits while the caller is behind.
    pub(super) async fn send(&self, piece: Vec<u8>) {
        // Once the caller has gone, the work is about to be dropped.
        let _ = self.0.send(Ok(piece)).await;
    }

    /// Ends the connection without ending the body.
    pub(super) async fn break_off(&self) {
        let _ = self.0.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
    }
}

/// The work is dropped if the caller hangs up.
pub(super) fn respond<F: Future<Output = ()> + Send + 'static>(
    shared: &Shared,
    media_type: &'static str,
    work: impl FnOnce(Pieces) -> F,
) -> Response {
    let (pieces, coming) = mpsc::channel(2);
    let task = AbortOnDropHandle::new(shared.under_way.spawn(work(Pieces(pieces))));
    let body = stream::unfold((coming, task), async |(mut coming, task)| {
        Some((coming.recv().await?, (coming, task)))
    });
    ([(header::CONTENT_TYPE, media_type)], Body::from_stream(body)).into_response()
}

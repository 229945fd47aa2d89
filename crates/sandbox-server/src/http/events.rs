//! A reply that is a JSON object a line, written while its work goes on.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::{problem::Problem, state::Shared};

/// How many events that were [sent](Events::send) may wait for the caller to read them.
const BACKLOG: usize = 4;

enum Item {
    Line(Vec<u8>, Option<OwnedSemaphorePermit>),
    End(Result<Vec<u8>, Problem>),
}

#[derive(Clone)]
pub(crate) struct Events {
    items: mpsc::UnboundedSender<Item>,
    backlog: Arc<Semaphore>,
}

/// `{"NAME": VALUE}`. JSON that is passed on as it came from the code may have line breaks, though
/// never inside a string.
fn line(name: &str, value: impl Serialize) -> Vec<u8> {
    let mut line = format!("{{\"{name}\":").into_bytes();
    // Our values have no map whose keys are not text, so this cannot fail.
    let _ = serde_json::to_writer(&mut line, &value);
    line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    line.extend(b"}\n");
    line
}

impl Events {
    /// For events whose total size has a bound of its own.
    pub(crate) fn push(&self, name: &str, value: impl Serialize) {
        let _ = self.items.send(Item::Line(line(name, value), None));
    }

    /// Waits while the caller is behind.
    pub(crate) async fn send(&self, name: &str, value: impl Serialize) {
        let place = self.backlog.clone().acquire_owned().await.ok();
        let _ = self.items.send(Item::Line(line(name, value), place));
    }
}

/// The last event is `result` or `problem`. A problem that comes before any event is an ordinary
/// reply, with its status. The work is dropped if the caller hangs up.
pub(crate) async fn respond<T: Serialize, F>(
    shared: &Shared,
    work: impl FnOnce(Events) -> F,
) -> Result<Response, Problem>
where
    F: Future<Output = Result<T, Problem>> + Send + 'static,
{
    #[expect(clippy::disallowed_methods, reason = "`push` and `send` each have a bound")]
    let (items, mut coming) = mpsc::unbounded_channel();
    let work = work(Events { items: items.clone(), backlog: Arc::new(Semaphore::new(BACKLOG)) });
    // In a task of its own, it gives up its turn on time even if the caller stops reading.
    let task = AbortOnDropHandle::new(shared.under_way.spawn(async move {
        let end = work.await.map(|result| line("result", result));
        let _ = items.send(Item::End(end));
    }));
    let first = match coming.recv().await {
        Some(Item::End(Err(problem))) => return Err(problem),
        first => first,
    };
    let lines = stream::unfold(Some((first, coming, task)), async |state| {
        let (first, mut coming, task) = state?;
        let item = if first.is_some() { first } else { coming.recv().await };
        let (line, state) = match item? {
            Item::Line(line, _place) => (line, Some((None, coming, task))),
            Item::End(end) => (end.unwrap_or_else(|problem| line("problem", problem)), None),
        };
        Some((Ok::<_, Infallible>(line), state))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn json_from_the_code_cannot_forge_an_event() {
        let forged = RawValue::from_string("[\r\n{\"result\": \"a\\nb\"}\n]".into()).unwrap();
        assert_eq!(line("call", forged), b"{\"call\":[  {\"result\": \"a\\nb\"} ]}\n");
    }
}

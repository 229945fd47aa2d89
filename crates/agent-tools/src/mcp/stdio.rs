//! Messages on standard input and output. rmcp's own transport drops a line that it cannot parse,
//! which leaves the client waiting for a reply.

use std::{fmt, io, sync::LazyLock};

use regex::bytes::Regex;
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::{
    Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
};
use tokio_util::task::AbortOnDropHandle;

const MAX_LINE_BYTES: usize = 16 << 20;
/// Of a line that is too long, so much of the end is kept too.
const TAIL_BYTES: usize = 512;

/// TypeScript's client writes the id last.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static LAST_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#",\s*"id"\s*:\s*(-?[0-9]+|"[^"\\]*")\s*\}\s*$"#).unwrap());

pub(super) struct Stdio {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    replies: mpsc::Sender<String>,
    _reader: AbortOnDropHandle<io::Result<()>>,
}

/// The future writes the replies, until the transport is dropped.
pub(super) fn open() -> (Stdio, impl Future<Output = io::Result<()>>) {
    let ((messages, received), (replies, mut lines)) = (mpsc::channel(1), mpsc::channel(16));
    let reader = tokio::spawn(read(messages, replies.clone()));
    let write = async move {
        let mut stdout = tokio::io::stdout();
        while let Some(line) = lines.recv().await {
            stdout.write_all(format!("{line}\n").as_bytes()).await?;
            stdout.flush().await?;
        }
        Ok(())
    };
    (Stdio { received, replies, _reader: AbortOnDropHandle::new(reader) }, write)
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (replies, line) = (self.replies.clone(), serde_json::to_string(&message));
        async move { replies.send(line?).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.received.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn read(
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    replies: mpsc::Sender<String>,
) -> io::Result<()> {
    let mut stdin = BufReader::new(tokio::io::stdin());
    while let Some(line) = next_line(&mut stdin).await? {
        // A send fails only when the server is ending.
        match parse(&line) {
            Ok(message) => drop(messages.send(message).await),
            Err(Some(refusal)) => drop(replies.send(refusal.to_string()).await),
            Err(None) => {}
        }
    }
    Ok(())
}

/// A line that is too long stays so, and loses its middle.
async fn next_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") && input.take(1 << 16).read_until(b'\n', &mut line).await? > 0 {
        if line.len() > MAX_LINE_BYTES + TAIL_BYTES {
            line.drain(MAX_LINE_BYTES..line.len() - TAIL_BYTES);
        }
    }
    Ok((!line.is_empty()).then_some(line))
}

/// An error is the reply that is owed, if one is.
fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Option<Value>> {
    let is_too_long = line.len() > MAX_LINE_BYTES;
    let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return Err(None);
    }
    let head = Head::of(line);
    if is_too_long {
        let why = format!("the message is over {} MiB; send less", MAX_LINE_BYTES >> 20);
        return Err(head.refuse(ErrorCode::INVALID_REQUEST, &why));
    }
    let json = serde_json::from_slice(line).map_err(|error| {
        let mut why = format!("the message is not JSON: {error}");
        if why.contains("surrogate") || why.contains("hex escape") {
            why += "; text that was cut inside a character causes this, so send whole characters";
        }
        head.refuse(ErrorCode::PARSE_ERROR, &why)
    })?;
    let why = "a request has `jsonrpc` \"2.0\", a `method`, an `id` that is a string or an integer, \
               and an object as its `params`";
    match json {
        Value::Array(batch) => Err(Some(refuse_batch(&batch))),
        json => match serde_json::from_value(json) {
            // A request whose id is of no valid type passes for a notification.
            Ok(ClientJsonRpcMessage::Notification(_)) if head.id.is_some() => {
                Err(head.refuse(ErrorCode::INVALID_REQUEST, why))
            }
            Ok(message) => Ok(message),
            Err(_) if head.has_method && head.id.is_none() => Err(None),
            Err(_) => Err(head.refuse(ErrorCode::INVALID_REQUEST, why)),
        },
    }
}

fn refusal(id: Option<&Value>, code: ErrorCode, why: &str) -> Value {
    let id = id.filter(|id| id.is_string() || id.is_number());
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}})
}

fn refuse_batch(batch: &[Value]) -> Value {
    let refuse = |id| refusal(id, ErrorCode::INVALID_REQUEST, "send each request on its own line");
    let each: Vec<_> = batch.iter().filter_map(|one| one.get("id")).map(Some).map(refuse).collect();
    if each.is_empty() { refuse(None) } else { each.into() }
}

/// What can be read of a message, however it goes on.
#[derive(Default)]
struct Head {
    id: Option<Value>,
    has_method: bool,
    is_response: bool,
}

impl Head {
    fn of(line: &[u8]) -> Self {
        let mut head = Self::default();
        if serde_json::Deserializer::from_slice(line).deserialize_map(&mut head).is_err() {
            let tail = &line[line.len().saturating_sub(TAIL_BYTES)..];
            let last = || serde_json::from_slice(&LAST_ID.captures(tail)?[1]).ok();
            head.id = head.id.or_else(last);
        }
        head
    }

    /// The id of a response is one of ours, and the client would take it for one of its own.
    fn refuse(&self, code: ErrorCode, why: &str) -> Option<Value> {
        (self.has_method || !self.is_response).then(|| refusal(self.id.as_ref(), code, why))
    }
}

impl<'de> Visitor<'de> for &mut Head {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            self.has_method |= name == "method";
            self.is_response |= name == "result" || name == "error";
            match name.as_str() {
                "id" => self.id = Some(fields.next_value()?),
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(line: &[u8]) -> Option<(Value, Value)> {
        let reply = parse(line).expect_err("it is refused")?;
        Some((reply["id"].clone(), reply["error"]["code"].clone()))
    }

    #[test]
    fn a_broken_request_is_answered_by_its_id() {
        let deep =
            format!(r#"{{"method":"m","params":{}{},"id":4}}"#, "[".repeat(999), "]".repeat(999));
        for (line, id, code) in [
            (&br#"{"jsonrpc":"2.0","id":90,"method": "#[..], json!(90), -32700),
            (br#"{"method":"m","params":{"a":"\ud83d"},"id":"x","b":1}"#, json!("x"), -32700),
            (br#"{"method":"m","params":{"a":NaN},"id":7}"#, json!(7), -32700),
            (b"{\"method\":\"m\",\"params\":{\"a\":\"\xe9\"},\"id\":8}", json!(8), -32700),
            (deep.as_bytes(), json!(4), -32700),
            (b"hello", Value::Null, -32700),
            (br#"{"id":1,"method":"ping"}"#, json!(1), -32600),
            (br#"{"jsonrpc":"2.0","id":2}"#, json!(2), -32600),
            (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, json!(1.5), -32600),
            (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Value::Null, -32600),
            (b"3", Value::Null, -32600),
            (b"[]", Value::Null, -32600),
        ] {
            assert_eq!(reply(line), Some((id, code.into())), "{}", line.escape_ascii());
        }
        let batch = parse(br#"[{"id":1},{},{"id":2}]"#).unwrap_err().unwrap();
        assert_eq!([&batch[0]["id"], &batch[1]["id"]], [1, 2]);
    }

    #[test]
    fn what_is_no_request_gets_no_reply() {
        for line in [" \r\n", r#"{"method":"notifications/initialized"}"#, r#"{"id":1,"result":"#] {
            assert_eq!(reply(line.as_bytes()), None, "{line}");
        }
    }

    #[tokio::test]
    async fn a_line_that_is_too_long_costs_only_itself() {
        let ping = "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":6,\"method\":\"ping\"}\r\n";
        let text = format!("{{\"method\":\"{}\",\"id\":5}}\n{ping}", "x".repeat(17 << 20));
        let mut input = text.as_bytes();
        let long = next_line(&mut input).await.unwrap().unwrap();
        assert_eq!(long.len(), MAX_LINE_BYTES + TAIL_BYTES);
        assert_eq!(reply(&long), Some((json!(5), json!(-32600))));
        assert!(parse(&next_line(&mut input).await.unwrap().unwrap()).is_ok());
    }
}

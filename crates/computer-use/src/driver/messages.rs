//! Screens what the driver says, before playwright-rs holds any of it.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::objects::Objects;

/// A screenshot of noise, in base64, with room to spare. playwright-rs would accept 4 GiB.
const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// Each JSON value costs far more to hold than its text.
const MAX_MESSAGE_VALUES: usize = 200_000;
/// The other events that we need. Of some, such as console messages, playwright-rs keeps all.
const EVENTS: [&str; 7] = ["page", "close", "crash", "dialog", "event", "navigated", "loadstate"];
/// A page's whole tree has far more values than that, so it is passed on as text.
const MAX_TREE_BYTES: usize = 32 << 20;
const TREE_START: &[u8] = br#""result":{"result":{"documents":"#;
/// A reply starts with its `id`, which is within so many bytes.
const ID_BYTES: usize = 128;

/// Passes on the driver's messages that are of use and of a sane size.
pub(super) async fn screen(
    mut from_driver: impl AsyncRead + Unpin,
    mut to_playwright: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut objects = Objects::default();
    loop {
        let length = from_driver.read_u32_le().await? as usize;
        let mut message = vec![0; length.min(ID_BYTES)];
        from_driver.read_exact(&mut message).await?;
        let tree_id = split_id(&message).filter(|(_, rest)| rest.starts_with(TREE_START));
        let tree_id = tree_id.map(|(id, _)| id);
        let most = if tree_id.is_some() { MAX_TREE_BYTES } else { MAX_MESSAGE_BYTES };
        // An ordinary page can cause a long one, with a large data: URL or WebSocket message.
        let kept = if length > most { ID_BYTES } else { length };
        message.resize(kept, 0);
        from_driver.read_exact(&mut message[length.min(ID_BYTES)..]).await?;
        let mut rest = (&mut from_driver).take((length - kept) as u64);
        tokio::io::copy(&mut rest, &mut tokio::io::sink()).await?;

        if let Some(id) = tree_id.filter(|_| kept == length) {
            let reply = json!({"id": id, "result": {"result": String::from_utf8_lossy(&message)}});
            send(&mut to_playwright, reply.to_string().as_bytes()).await?;
            continue;
        }
        let values = count_values(&message);
        if kept < length || values > MAX_MESSAGE_VALUES {
            if let Some(refusal) = refusal_of(&message) {
                send(&mut to_playwright, refusal.to_string().as_bytes()).await?;
            }
        } else if admit(&message, length + 32 * values, &mut objects)? {
            while objects.is_over_budget() {
                let too_many =
                    || io::Error::other("its pages made too many frames, tabs or dialogs");
                let guid = objects.give_up_oldest().ok_or_else(too_many)?;
                let dispose = json!({"guid": guid, "method": "__dispose__", "params": {}});
                send(&mut to_playwright, dispose.to_string().as_bytes()).await?;
            }
            send(&mut to_playwright, &message).await?;
        }
    }
}

async fn send(to_playwright: &mut (impl AsyncWrite + Unpin), message: &[u8]) -> io::Result<()> {
    to_playwright.write_u32_le(message.len() as u32).await?;
    to_playwright.write_all(message).await
}

/// Counts the marks that start a value, outside strings.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// The id of a reply, and what follows it.
fn split_id(message: &[u8]) -> Option<(Value, &[u8])> {
    let rest = message[..message.len().min(ID_BYTES)].strip_prefix(br#"{"id":"#)?;
    let comma = rest.iter().position(|&byte| byte == b',')?;
    Some((serde_json::from_slice(&rest[..comma]).ok()?, &rest[comma + 1..]))
}

/// Takes the place of a reply that is too large, whose caller would otherwise wait in vain.
fn refusal_of(message: &[u8]) -> Option<Value> {
    let (id, _) = split_id(message)?;
    let (megabytes, values) = (MAX_MESSAGE_BYTES >> 20, MAX_MESSAGE_VALUES);
    let why = format!("the reply is over {megabytes} MB or {values} values; ask for less");
    Some(json!({"id": id, "error": {"error": {"message": why}}}))
}

/// Tells whether playwright-rs needs the message, and counts what it will then hold.
fn admit(message: &[u8], cost: usize, objects: &mut Objects) -> io::Result<bool> {
    #[derive(Deserialize)]
    struct Envelope {
        method: Option<String>,
        #[serde(default)]
        guid: String,
    }
    let Envelope { method, guid } = serde_json::from_slice(message)?;
    let params = || serde_json::from_slice::<Value>(message).map(|mut all| all["params"].take());
    match method.as_deref() {
        Some("__create__") => objects.create(&guid, &params()?, cost),
        Some("__adopt__") => objects.adopt(&guid, &params()?, cost),
        Some("__dispose__") => objects.dispose(&guid),
        Some(event) => return Ok(EVENTS.contains(&event)),
        None => {}
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::{super::objects::BUDGET, *};

    fn framed(message: &str) -> Vec<u8> {
        [&(message.len() as u32).to_le_bytes(), message.as_bytes()].concat()
    }

    async fn passed(bytes: &[u8]) -> (Vec<u8>, String) {
        let mut passed = Vec::new();
        let complaint = screen(bytes, &mut passed).await.unwrap_err();
        (passed, complaint.to_string())
    }

    #[tokio::test]
    async fn the_driver_cannot_make_us_hold_much() {
        let (answer, noise) = (framed(r#"{"id":1}"#), framed(r#"{"method":"console"}"#));
        let wide =
            framed(&format!(r#"{{"id":"a@2","result":[{}0]}}"#, "0,".repeat(MAX_MESSAGE_VALUES)));
        let refusal = framed(&refusal_of(br#"{"id":"a@2","#).unwrap().to_string());
        let both = [refusal, answer.clone()].concat();
        assert_eq!(passed(&[noise, wide, answer.clone()].concat()).await.0, both);
        let long =
            framed(&format!(r#"{{"id":"a@2","result":"{}"}}"#, "x".repeat(MAX_MESSAGE_BYTES)));
        assert_eq!(passed(&[long, answer.clone(), vec![0xff; 8]].concat()).await.0, both);
        let object =
            framed(&format!(r#"{{"method":"__create__","params":"{}"}}"#, "x".repeat(1 << 20)));
        let (kept, complaint) = passed(&object.repeat(20)).await;
        assert!(kept.len() < BUDGET && complaint.contains("too many"));
    }

    fn created(kind: &str, guid: &str, parent: &str) -> Vec<u8> {
        let params = json!({"type": kind, "guid": guid, "initializer": "x".repeat(1 << 20)});
        framed(&json!({"guid": parent, "method": "__create__", "params": params}).to_string())
    }

    #[tokio::test]
    async fn what_is_disposed_of_is_refunded_and_what_is_old_is_given_up() {
        let closed = framed(r#"{"guid":"tab","method":"__dispose__"}"#);
        let tab = [created("Page", "tab", ""), created("CDPSession", "session", "tab"), closed];
        assert!(passed(&tab.concat().repeat(20)).await.1.contains("end of file"));

        let many =
            |kind| (0..40).flat_map(|n| created(kind, &format!("@{n}"), "")).collect::<Vec<_>>();
        assert!(passed(&many("Page")).await.1.contains("too many"));
        let (kept, complaint) = passed(&many("Request")).await;
        let kept = String::from_utf8_lossy(&kept);
        assert!(complaint.contains("end of file") && kept.matches("__dispose__").count() == 25);
        assert!(kept.contains(r#"{"guid":"@0","method":"__dispose__""#));
    }
}

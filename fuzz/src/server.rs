//! Any request goes to a real server, on loopback. It must be answered, and never with 500. One
//! that has no credential must get nothing, and cause no work.
//!
//! An input is a method and a path, lines of headers, an empty line, and a body. `$T`, `$K` and `$F`
//! stand for the token, E2B's key and SandboxFusion's path; `$W` for a workspace that is open; and
//! `$S` and `$A` for an E2B sandbox and its token.

use std::{future::pending, time::Duration};

use sandbox_core::{Sandbox, Workspace};
use sandbox_server::{E2b, Server};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::yield_now,
    time::timeout,
};

use crate::{block_on, model::Model};

const TOKEN: &str = "a-token-that-no-input-has";
const OPEN_PATHS: [&str; 2] = ["/healthz", "/openapi.json"];

/// Gives what came before the connection ended. An open stream of events is given some minutes.
async fn exchange(address: &str, head: &[u8], body: &[u8]) -> Vec<u8> {
    let mut lines = head.split(|&byte| byte == b'\n');
    let ours = format!(
        " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}",
        body.len()
    );
    let first = [lines.next().unwrap_or_default(), ours.as_bytes()].concat();
    let lines = [&first[..]].into_iter().chain(lines).chain([&b""[..], body]);
    let mut stream = TcpStream::from_std({
        let stream = std::net::TcpStream::connect(address).unwrap();
        stream.set_nonblocking(true).map(|()| stream).unwrap()
    })
    .unwrap();
    // Or the ports would run out.
    stream.set_zero_linger().unwrap();
    stream.write_all(&lines.collect::<Vec<_>>().join(&b"\r\n"[..])).await.unwrap();
    let mut reply = Vec::new();
    // The clock would leap while bytes are on their way, so it is let go only a step at a time.
    for _ in 0..200 {
        for _ in 0..8 {
            yield_now().await;
        }
        if timeout(Duration::from_secs(1), stream.read_to_end(&mut reply)).await.is_ok() {
            break;
        }
    }
    reply
}

async fn created(address: &str, head: String, body: &str) -> Value {
    let reply = String::from_utf8(exchange(address, head.as_bytes(), body.as_bytes()).await);
    let reply = reply.unwrap();
    assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
}

pub fn check(bytes: &[u8]) {
    let at = bytes.windows(2).position(|pair| pair == b"\n\n").unwrap_or(bytes.len());
    let (mut head, body) =
        (String::from_utf8_lossy(&bytes[..at]).into_owned(), bytes.get(at + 2..));
    // The server rightly waits for the rest of a request in chunks, and hangs up on HTTP/2.
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    if ["transfer-encoding", "pri * http/2", TOKEN].iter().any(|word| text.contains(word)) {
        return;
    }
    block_on(async {
        let guests = Model::default();
        let sandbox = Sandbox::builder(guests.clone()).warm(0).build().unwrap();
        let workspaces = Workspace::builder().warm(0).pool(guests.clone()).unwrap();
        let builder = Server::builder(sandbox, workspaces).token(TOKEN).sandbox_fusion(true);
        let server = builder.e2b(E2b::default()).bind("0").await.unwrap();
        let address = server.url().replace("http://", "");
        let fusion = server.sandbox_fusion_url().unwrap().replace(server.url(), "");
        let (_, key) = server.e2b_variables().into_iter().find(|it| it.0 == "E2B_API_KEY").unwrap();
        tokio::spawn(server.serve(pending()));

        let has_credential = ["$T", "$K", "$F", "$A"].iter().any(|word| head.contains(word));
        if head.contains("$W") {
            let request = format!("POST /v1/workspaces\nAuthorization: Bearer {TOKEN}");
            head = head.replace("$W", created(&address, request, "").await["id"].as_str().unwrap());
        }
        if head.contains("$S") {
            let request = format!("POST /sandboxes\nX-API-KEY: {key}");
            let made =
                created(&address, request, r#"{"templateID": "base", "timeout": 900}"#).await;
            head = head.replace("$S", made["sandboxID"].as_str().unwrap());
            head = head.replace("$A", made["envdAccessToken"].as_str().unwrap());
        }
        let head = head.replace("$T", TOKEN).replace("$K", &key).replace("$F", &fusion);
        let work_before = guests.state().work_done;
        let reply = exchange(&address, head.as_bytes(), body.unwrap_or_default()).await;
        let reply = String::from_utf8_lossy(&reply);
        let status = reply.get(9..12).unwrap_or_else(|| panic!("no answer to {head:?}"));
        assert_ne!(status, "500", "{head:?}: {reply}");
        if !has_credential {
            let is_open = OPEN_PATHS.iter().any(|path| head.contains(path));
            // In Connect's streams, a refusal too has the status 200.
            let is_refusal = !status.starts_with('2') || reply.contains(r#"{"error":"#);
            assert!(is_open || is_refusal, "{head:?}: {reply}");
            assert_eq!(guests.state().work_done, work_before, "{head:?}");
        }
    });
}

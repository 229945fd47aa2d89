//! Any bytes from a browser go to the proxy. Nothing is allowed, so nothing may be let through.
//!
//! The proxy is private to its crate, so its source and the allowlist's are compiled in here.
#![no_main]
#![allow(dead_code)]

extern crate self as agent_tools;

#[path = "../../crates/agent-tools/src/allowlist.rs"]
mod allowlist;
#[path = "../../crates/agent-tools/src/error.rs"]
mod error;
#[path = "../../crates/computer-use/src/egress/proxy.rs"]
mod proxy;

use std::sync::{Arc, Mutex, MutexGuard};

use allowlist::{Allowlist, Refusal};
use error::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[derive(Debug, Clone, Default)]
struct Context;

impl Context {
    /// The advice that the user is given must be safe to paste, and must work.
    fn blocked(&self, refusal: Refusal) {
        if let Some(advice) = refusal.allow() {
            assert!(advice.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b)));
            let url = format!("http://{}/", refusal.target()).parse().unwrap();
            assert!(Allowlist::new().allow(advice).unwrap().check(&url).is_ok());
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The runtime has no I/O driver, so an attempt to connect would panic.
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let (mut browser, lane) = tokio::io::duplex(1 << 20);
        let client = async move {
            browser.write_all(bytes).await.unwrap();
            // The proxy drops a request whose sender has hung up, so it is given turns first.
            for _ in 0..4 {
                tokio::task::yield_now().await;
            }
            browser.shutdown().await.unwrap();
            let mut reply = Vec::new();
            browser.read_to_end(&mut reply).await.unwrap();
            assert!(!matches!(reply.get(9), Some(b'2' | b'3' | b'5')));
        };
        tokio::join!(Arc::new(proxy::Proxy::new(Allowlist::new())).serve(lane), client);
    });
});

//! Any bytes from a browser go to the proxy. Nothing is allowed, so nothing may be let through.

use std::sync::Arc;

use sandbox_egress::{Allowlist, Proxy, Refusal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The advice that the user is given must be safe to paste, and must work.
fn check_advice(refusal: &Refusal) {
    if let Some(advice) = refusal.allow() {
        assert!(advice.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b)));
        let url = format!("http://{}/", refusal.target()).parse().unwrap();
        assert!(Allowlist::new().allow(advice).unwrap().check(&url).is_ok());
    }
}

pub fn check(bytes: &[u8]) {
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
        let proxy = Arc::new(Proxy::new(Allowlist::new()));
        proxy.on_refusal(check_advice);
        tokio::join!(proxy.serve(lane), client);
    });
}

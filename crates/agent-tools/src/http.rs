//! What the model's client and the text browser share of HTTP.

use std::{error::Error as StdError, sync::Arc, time::Duration};

use rustls_platform_verifier::BuilderVerifierExt;

use crate::Error;

/// A client that follows no redirect. It names its own TLS provider, and leaves the process's
/// default to the application.
pub(crate) fn client(
    adjust: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> Result<reqwest::Client, Error> {
    let failed = |error: &dyn StdError| {
        Error::invalid(format!(
            "cannot set up HTTPS: {}; install ca-certificates",
            root_cause(error)
        ))
    };
    // ring lacks post-quantum key exchange, but the engine's client links it already.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .map_err(|error| failed(&error))?
        .with_no_client_auth();
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("atlas-sandbox/", env!("CARGO_PKG_VERSION")));
    adjust(builder).build().map_err(|error| failed(&error))
}

pub(crate) fn root_cause(mut error: &dyn StdError) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Reads up to `limit` bytes of a body, and tells whether there was more.
pub(crate) async fn read_body(
    response: &mut reqwest::Response,
    limit: usize,
) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

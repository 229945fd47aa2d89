//! The way out of a container that has no network. `sandbox-egress` implements it.
//!
//! With a [`Gateway`], the code finds a proxy at a port of its own loopback. Each connection to that
//! port becomes a lane, and the gateway is given the other end. Nothing here reads those bytes.
//!
//! As with [`Backend`](crate::Backend), implementing these traits is not yet stable.

pub(crate) mod access;
mod journal;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Error, Message};

/// The code's name for the host's own loopback. Inside, `localhost` is the sandbox.
pub const HOST_NAME: &str = "host.sandbox.internal";

/// Decides what code may reach, and takes it there.
pub trait Gateway: fmt::Debug + Send + Sync + 'static {
    /// A few sentences that tell a model what it can reach, and how.
    fn describe(&self) -> String;

    /// Variables for the code, beside those that name the proxy. They are read once.
    fn variables(&self) -> Vec<(String, String)>;

    /// Certificate authorities for the code to trust beside the image's, as PEM. If there are ever
    /// any, there always are. They are read again now and then.
    fn authorities(&self) -> Option<Arc<str>>;

    /// Starts to serve one run, step or workspace. `allow` narrows what it may reach.
    fn open(&self, allow: Option<&[String]>, notify: Notify) -> Result<Arc<dyn Passage>, Error>;
}

/// Adds a note to the result, given its code and its text. The same note is given once.
pub type Notify = Arc<dyn Fn(&'static str, Message) + Send + Sync>;

/// What a [`Gateway`] keeps for one run, step or workspace.
#[async_trait]
pub trait Passage: Send + Sync {
    /// Serves one connection to the proxy. Dropping the future must close all that it opened.
    async fn serve(&self, connection: Box<dyn Connection>);
}

/// A stream from the code, which is untrusted.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

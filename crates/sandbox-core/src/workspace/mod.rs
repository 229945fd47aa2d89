//! A container in which several programs run at once, each spoken to over a lane.
//!
//! This is what the browser runs on. Like implementing a backend, it is not stable yet.

use std::fmt;

use serde_json::{Value, json};

pub use crate::link::lane::Lane;
use crate::{
    Backend, Error, ErrorKind, Image, Limits,
    backend::Launch,
    link::{
        cause::Cause,
        connection::Capacity,
        container::{self, Census, Container, Hello, PATIENCE, Role},
    },
    patience::patiently,
};

const CAPACITY: Capacity = Capacity { window: 256 * 1024, guest_lanes: 256 };

/// A verified container that starts programs and hands over connections. Dropping it removes it.
pub struct Relay {
    container: Container,
    census: Census,
}

impl Relay {
    /// Starts the container. Its image needs `python3`, and its programs get `environment`.
    pub async fn start(
        backend: &dyn Backend,
        image: Image,
        limits: Limits,
        environment: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let mut launch = Launch::new(image, container::command("python3"), limits);
        launch.environment =
            environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let hello = Hello {
            role: Role::Workspace,
            capacity: CAPACITY,
            environment: Default::default(),
            settings: Value::Null,
        };
        let census = Census::new(1);
        let container = Container::boot(backend.launch(&launch).await?, &launch, hello, &census);
        Ok(Self { container: container.await?, census })
    }

    /// Starts a program, and gives its standard input and output. If it cannot be started, they
    /// are closed.
    pub fn spawn(&self, command: &[&str]) -> Lane {
        self.container.link.open(&json!({"type": "command", "command": command}))
    }

    /// Listens on a port of the container's loopback, for [`accept`](Self::accept).
    pub async fn listen(&self, port: u16) -> Result<(), Error> {
        let mut lane = self.container.link.open(&json!({"type": "listen", "port": port}));
        match patiently(2 * PATIENCE, lane.receive()).await.unwrap_or(Err(Cause::Silent)) {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(Error::invalid(format!("port {port} is not free; choose another"))),
            Err(cause) => Err(lost(cause)),
        }
    }

    /// Waits for a program inside to connect to such a port. Up to 256 connections may be open.
    pub async fn accept(&mut self) -> Result<Lane, Error> {
        self.container.link.accept().await.map_err(lost)
    }

    /// Ends every program and lane, and returns once the container is gone.
    pub async fn close(self) {
        drop(self.container);
        self.census.all_gone().await;
    }
}

fn lost(cause: Cause) -> Error {
    Error::new(ErrorKind::Unavailable, cause.to_string())
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").finish_non_exhaustive()
    }
}

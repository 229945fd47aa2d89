//! Connections to and from a workspace's own loopback. Each is a lane, so it still has no network.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    client::{Call, Client, Done},
    order::Order,
};
use crate::{
    Error,
    link::{connection::Acceptor, lane::Lane},
};

/// How many connections to an exposed port are carried at once. The rest wait.
const MAX_INWARD: usize = 128;
/// The same for a listener.
const MAX_OUTWARD: usize = 256;

pub(super) async fn connect(client: &Client, port: u16) -> Result<Lane, Error> {
    let mut call = client.begin(&Order::Connect { port }).await?;
    call.reply::<Done>().await?;
    Ok(call.lane)
}

/// A port of the host's loopback that leads into a workspace. Dropping it closes the port, and
/// every connection to it.
#[derive(Debug)]
#[must_use]
pub struct ExposedPort {
    address: SocketAddr,
    _forwarder: AbortOnDropHandle<Option<()>>,
}

impl ExposedPort {
    pub(super) async fn open(client: &Client, port: u16, host_port: u16) -> Result<Self, Error> {
        let unbound = |error| {
            let message =
                format!("cannot listen on the host's port {host_port}: {error}; choose another");
            Error::invalid(message).with_source(error)
        };
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, host_port)).await.map_err(unbound)?;
        let address = listener.local_addr().map_err(unbound)?;
        let (client, ended) = (client.clone(), client.lanes.until_ended());
        let forwarder = tokio::spawn(async move {
            tokio::select! {
                () = ended => None,
                stopped = forward(listener, client, port) => stopped,
            }
        });
        Ok(Self { address, _forwarder: AbortOnDropHandle::new(forwarder) })
    }

    /// Where to connect to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

async fn forward(listener: TcpListener, client: Client, port: u16) -> Option<()> {
    let (places, mut connections) = (Arc::new(Semaphore::new(MAX_INWARD)), JoinSet::new());
    loop {
        let place = places.clone().acquire_owned().await.ok()?;
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(carry(socket, client.clone(), port, place))),
            // The host is out of descriptors, for now.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn carry(mut socket: TcpStream, client: Client, port: u16, _place: OwnedSemaphorePermit) {
    let _ = socket.set_nodelay(true);
    match connect(&client, port).await {
        Ok(mut lane) => drop(copy_bidirectional(&mut socket, &mut lane).await),
        Err(error) => tracing::debug!(%error, "a connection to an exposed port was closed"),
    }
}

/// The port is open for as long as the call is kept.
pub(super) async fn listen(
    client: &Client,
    port: u16,
    most: usize,
) -> Result<(Call, Acceptor), Error> {
    let acceptor = client.lanes.listen(most);
    let mut call = client.begin(&Order::Listen { port, listener: acceptor.number, most }).await?;
    call.reply::<Done>().await?;
    Ok((call, acceptor))
}

/// A port inside a workspace at which the host answers. Dropping it closes the port.
pub struct Listener {
    call: Call,
    acceptor: Acceptor,
}

impl Listener {
    pub(super) async fn open(client: &Client, port: u16) -> Result<Self, Error> {
        let (call, acceptor) = listen(client, port, MAX_OUTWARD).await?;
        Ok(Self { call, acceptor })
    }

    /// Waits for a program inside to connect. Up to 256 connections are open at once, and others wait.
    pub async fn accept(&mut self) -> Result<Lane, Error> {
        match self.acceptor.accept().await {
            Ok(lane) => Ok(lane),
            Err(cause) => Err(self.call.client.lost(cause).await),
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

//! A workspace's proxy, which lasts as long as the workspace does.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{client::Client, order::Order, ports};
use crate::{
    Error,
    gateway::access::{Access, MAX_CONNECTIONS, PROXY_PORT, TRUST_FILE},
};

/// A certificate authority may be renewed before a workspace ends.
const RENEW_EVERY: Duration = Duration::from_secs(3600);

/// Returns once commands can use it.
pub(super) async fn start(client: &Client, access: Access) -> Result<(), Error> {
    let ((port, acceptor), mut trusted) = tokio::try_join!(
        ports::listen(client, PROXY_PORT, MAX_CONNECTIONS),
        trust(client, &access, None)
    )?;
    let client = client.clone();
    tokio::spawn(async move {
        let renew = async {
            loop {
                sleep(RENEW_EVERY).await;
                trusted = trust(&client, &access, trusted.take()).await.unwrap_or_default();
            }
        };
        tokio::select! {
            () = access.clone().serve(acceptor) => drop(port),
            () = renew => {}
        }
    });
    Ok(())
}

/// Gives the authorities that the workspace has now.
async fn trust(
    client: &Client,
    access: &Access,
    trusted: Option<Arc<str>>,
) -> Result<Option<Arc<str>>, Error> {
    let wanted = access.gateway.authorities();
    if let Some(pem) = wanted.as_ref().filter(|_| wanted != trusted) {
        client.tell(&Order::Trust { path: TRUST_FILE, pem }).await?;
    }
    Ok(wanted)
}

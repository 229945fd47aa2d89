//! Looking names up.

use std::{
    io,
    net::{IpAddr, ToSocketAddrs},
};

use async_trait::async_trait;
use tokio::{sync::Semaphore, task::spawn_blocking};

/// A look-up cannot be cancelled, and holds a thread that others in the process may need.
const AT_ONCE: usize = 64;

/// Turns a name into addresses.
#[async_trait]
pub trait Resolver: Send + Sync + 'static {
    /// Looks up one name.
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

pub(crate) struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let host = (name.to_owned(), 0);
        Ok(in_turn(move || host.to_socket_addrs()).await??.map(|address| address.ip()).collect())
    }
}

/// The turn lasts as long as the work, even if its caller has gone.
async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
    let turn = TURNS.acquire().await;
    Ok(spawn_blocking(move || (work(), turn).0).await?)
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, RwLock};

    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    #[test]
    fn look_ups_that_are_given_up_hold_no_more_threads_than_the_bound() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (_inside, gate) = (runtime.enter(), Arc::new(RwLock::new(())));
        let _shut = gate.write().unwrap();
        for gate in vec![gate.clone(); 4 * AT_ONCE] {
            assert!(unconstrained(in_turn(move || drop(gate.read()))).now_or_never().is_none());
        }
        assert_eq!(Arc::strong_count(&gate), 1 + AT_ONCE);
    }
}

//! The sandboxes that are running or paused.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use axum::Extension;
use tokio::sync::OnceCell;

use super::{life::Phase, sandbox::Sandbox, settings::E2b};
use crate::lock;

pub(super) type TheService = Extension<Arc<Service>>;
/// The sandbox that was made for an idempotency key.
pub(super) type Claim = OnceCell<Arc<Sandbox>>;

pub(super) struct Service {
    pub(super) settings: E2b,
    by_id: Mutex<HashMap<String, Arc<Sandbox>>>,
    claims: Mutex<HashMap<Vec<u8>, Weak<Claim>>>,
}

impl Service {
    pub(super) fn new(settings: E2b) -> Self {
        Self { settings, by_id: Mutex::default(), claims: Mutex::default() }
    }

    pub(super) fn add(&self, sandbox: Arc<Sandbox>) {
        lock(&self.by_id).insert(sandbox.id.clone(), sandbox);
    }

    pub(super) fn remove(&self, id: &str) {
        lock(&self.by_id).remove(id);
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Sandbox>> {
        lock(&self.by_id).get(id).filter(|sandbox| is_there(sandbox)).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Sandbox>> {
        lock(&self.by_id).values().filter(|sandbox| is_there(sandbox)).cloned().collect()
    }

    /// Requests with one key share a claim, for as long as anything holds it.
    pub(super) fn claim(&self, key: &[u8]) -> Arc<Claim> {
        let mut claims = lock(&self.claims);
        claims.retain(|_, claim| claim.strong_count() > 0);
        let claim = claims.get(key).and_then(Weak::upgrade).unwrap_or_default();
        claims.insert(key.into(), Arc::downgrade(&claim));
        claim
    }
}

fn is_there(sandbox: &Sandbox) -> bool {
    sandbox.life.spell().phase != Phase::Gone
}

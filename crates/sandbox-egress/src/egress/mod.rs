//! The proxy as the code of a sandbox or a workspace meets it.

mod authority;
mod intercept;
mod loopback;
mod meter;
mod notes;
mod passage;
mod scrub;
mod swap;
mod trust;

use std::{fmt, sync::Arc, time::Duration};

use sandbox_core::{
    Error, Message, Setting,
    gateway::{self, Gateway, HOST_NAME, Notify},
};
use tokio::sync::Semaphore;

use self::{
    authority::Authority, meter::Meter, notes::Notes, passage::Passage, swap::Key, trust::Trust,
};
use crate::{Allowlist, Secrets, allowlist::parse, rule::Rule};

/// For all runs together. Each takes a descriptor, and many systems give a process 1,024.
const MAX_CONNECTIONS: usize = 512;
const MAX_NARROWING_PATTERNS: usize = 1000;

/// What code may reach, and the secrets that it may use there. Cloning is cheap.
///
/// ```no_run
/// # fn example(backend: impl sandbox_core::Backend) -> Result<(), Box<dyn std::error::Error>> {
/// use sandbox_egress::{Allowlist, Egress, Secrets};
///
/// let secrets = Secrets::new().with("TOKEN", "api.example.com", &std::env::var("TOKEN")?)?;
/// let egress = Egress::new(Allowlist::new().allow("*.example.org")?).secrets(secrets)?;
/// let sandbox = sandbox_core::Sandbox::builder(backend).egress(egress).build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Egress {
    allowlist: Allowlist,
    keys: Vec<Arc<Key>>,
    /// There is one if there are keys.
    authority: Option<Arc<Authority>>,
    trust: Arc<Trust>,
    max_transfer_mb: u64,
    idle_timeout: Duration,
    places: Arc<Semaphore>,
}

impl Egress {
    /// The default of [`max_transfer_mb`](Self::max_transfer_mb).
    pub const DEFAULT_MAX_TRANSFER_MB: u64 = 4096;

    /// Lets code reach these hosts. It knows this machine's loopback as `host.sandbox.internal`.
    pub fn new(allowlist: impl Into<Allowlist>) -> Self {
        let mut allowlist = allowlist.into();
        allowlist.rules = allowlist.rules.iter().map(loopback::as_host_knows).collect();
        Self {
            allowlist,
            keys: Vec::new(),
            authority: None,
            trust: Arc::default(),
            max_transfer_mb: Self::DEFAULT_MAX_TRANSFER_MB,
            idle_timeout: Duration::from_secs(600),
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        }
    }

    /// Allows each secret's host, and gives the code a variable of its name that holds a
    /// placeholder. That becomes the value in the headers of requests to that host, over HTTPS or
    /// to this machine's loopback, and the value becomes the placeholder in the replies.
    pub fn secrets(mut self, secrets: Secrets) -> Result<Self, Error> {
        let keys: Result<Vec<_>, _> = secrets.0.iter().map(Key::all_of).collect();
        let keys = keys.map_err(|_| invalid("a secret is too long to be searched for"))?;
        for key in keys.into_iter().flatten() {
            self.allowlist.rules.push(key.rule.clone());
            self.keys.push(Arc::new(key));
        }
        if self.authority.is_none() && !self.keys.is_empty() {
            let failed = |error| invalid(format!("cannot make a certificate authority: {error}"));
            self.authority = Some(Arc::new(Authority::new().map_err(failed)?));
        }
        Ok(self)
    }

    /// Trusts these certificate authorities beside the usual ones, both in the code and where a
    /// secret's host is verified. All but the certificates in the PEM text is left out.
    pub fn trust(self, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let trust = Trust::from_pem(pem.as_ref());
        let trust = trust.map_err(|why| invalid(Message::about(Setting::TRUST, why)))?;
        Ok(Self { trust: Arc::new(trust), ..self })
    }

    /// Sets how many megabytes one run, step or workspace may send and receive, in all.
    pub fn max_transfer_mb(self, max_transfer_mb: u64) -> Self {
        Self { max_transfer_mb, ..self }
    }

    /// Sets how long a connection may go without a byte either way. The default is 10 minutes.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// The rules as the code would write them.
    fn hosts(&self) -> impl Iterator<Item = Rule> {
        self.allowlist.rules.iter().map(loopback::as_code_knows)
    }

    fn has_loopback(&self) -> bool {
        self.hosts().any(|rule| loopback::is_alias(&rule.host))
    }

    fn narrowing(&self, patterns: &[String]) -> Result<Vec<Rule>, Error> {
        if patterns.len() > MAX_NARROWING_PATTERNS {
            let why = format!("`allow` may have {MAX_NARROWING_PATTERNS} hosts; name fewer");
            return Err(invalid(why));
        }
        let rule = |pattern: &String| {
            let asked = parse(pattern).map_err(|error| invalid(error.to_string()))?;
            let rule = loopback::as_code_knows(&asked);
            if self.hosts().any(|allowed| allowed.overlaps(&rule)) {
                return Ok(rule);
            }
            let text = format!(
                "`allow` can only narrow what the sandbox allows, and {asked} is not in that"
            );
            let remedy = Setting::ALLOW.to(loopback::as_host_knows(&asked));
            Err(invalid(Message::from(text).advise("; {} would admit it", [remedy])))
        };
        patterns.iter().map(rule).collect()
    }
}

impl Gateway for Egress {
    fn describe(&self) -> String {
        let mut hosts: Vec<_> = self.hosts().map(|rule| rule.to_string()).collect();
        hosts.sort();
        hosts.dedup();
        if hosts.is_empty() {
            return "No network.".into();
        }
        let mut text = format!(
            "The network reaches only these hosts, through the proxy in `https_proxy`, which usual \
             HTTP clients obey by themselves: {}.",
            hosts.join(", ")
        );
        if self.has_loopback() {
            text += &format!(" {HOST_NAME} is the user's machine; `localhost` is the sandbox.");
        }
        for key in &self.keys {
            text += &format!(
                " The environment variable {} stands for a secret, and works in the headers of \
                 requests to {}.",
                key.name,
                loopback::as_code_knows(&key.rule)
            );
        }
        text
    }

    fn variables(&self) -> Vec<(String, String)> {
        let secrets = self.keys.iter().map(|key| (key.name.clone(), key.placeholder.clone()));
        // pip takes plain HTTP from `localhost` alone, and this is the user's localhost.
        let pip = self.has_loopback().then(|| ("PIP_TRUSTED_HOST".into(), HOST_NAME.into()));
        secrets.chain(pip).collect()
    }

    fn authorities(&self) -> Option<Arc<str>> {
        match &self.authority {
            Some(own) => Some([&*own.pem(), &self.trust.pem].concat().into()),
            None => Some(self.trust.pem.clone()).filter(|pem| !pem.is_empty()),
        }
    }

    fn open(
        &self,
        allow: Option<&[String]>,
        notify: Notify,
    ) -> Result<Arc<dyn gateway::Passage>, Error> {
        let narrowing = allow.map(|patterns| self.narrowing(patterns)).transpose()?;
        let notes = Notes(notify);
        let meter = Meter::new(self.max_transfer_mb, self.idle_timeout, notes.clone());
        Ok(Arc::new(Passage::new(self.clone(), narrowing, meter, notes)))
    }
}

impl fmt::Debug for Egress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let secrets: Vec<_> = self.keys.iter().map(|key| &key.name).collect();
        f.debug_struct("Egress")
            .field("allowlist", &self.allowlist)
            .field("secrets", &secrets)
            .finish_non_exhaustive()
    }
}

fn invalid(message: impl Into<Message>) -> Error {
    Error::from_message(sandbox_core::ErrorKind::InvalidInput, message.into())
}

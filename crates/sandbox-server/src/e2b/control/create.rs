//! Makes a sandbox, with no more than the operator allows.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use jiff::Timestamp;
use sandbox_core::{Error, Message};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{check_cpus, check_keeps_memory, info, timeout};
use crate::{
    e2b::{
        access::Sent,
        fault::{Fault, Kind},
        kernel::{Kernel, Language},
        life::{Life, Policy},
        sandbox::{HOME, Sandbox},
        service::{Claim, Service, TheService},
    },
    secret::Secret,
    settings::E2B_TEMPLATES,
    state::{App, Shared, images::Pools},
};

const EVERYWHERE: &str = "0.0.0.0/0";
const MAX_METADATA_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewSandbox {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<u64>,
    metadata: Option<BTreeMap<String, String>>,
    env_vars: Option<BTreeMap<String, String>>,
    cpu_count: Option<u64>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u64>,
    auto_pause: Option<bool>,
    auto_pause_memory: Option<bool>,
    auto_resume: Option<AutoResume>,
    paused_retention_seconds: Option<u64>,
    #[serde(rename = "allow_internet_access")]
    allow_internet_access: Option<bool>,
    network: Option<Network>,
    mcp: Unread,
    iam: Unread,
    volume_mounts: Unread,
}

#[derive(Deserialize)]
struct AutoResume {
    enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    allow_out: Option<Vec<String>>,
    deny_out: Option<Vec<String>>,
    rules: Unread,
    egress_proxy: Unread,
}

/// What we only refuse.
type Unread = Option<Box<RawValue>>;

fn is_asked_for(json: &Unread) -> bool {
    let is_filling = |letter: char| letter.is_whitespace() || "{}[]".contains(letter);
    json.as_ref().is_some_and(|json| !json.get().chars().all(is_filling))
}

impl NewSandbox {
    fn check(&self, network: &Network) -> Result<(), Fault> {
        for (value, what, instead) in [
            (&self.volume_mounts, "volumes", "use `files.write`"),
            (&self.mcp, "MCP gateway in a sandbox", "leave out `mcp`"),
            (&self.iam, "workload identity", "leave out `iam`"),
            (&network.rules, "network `rules`", "the server's operator sets secrets for hosts"),
            (&network.egress_proxy, "`egress_proxy`", "the server's own proxy is used"),
        ] {
            if is_asked_for(value) {
                return Err(Fault::unsupported(what, instead));
            }
        }
        let pairs = self.metadata.iter().flatten();
        if pairs.map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_METADATA_BYTES {
            return Err(Fault::invalid("`metadata` is over 64 KiB; keep the rest in a file"));
        }
        check_keeps_memory(self.auto_pause_memory)
    }

    fn policy(&self, shared: &Shared, service: &Service) -> Result<Policy, Fault> {
        let longest = service.settings.keep_paused;
        let asked = self.paused_retention_seconds.map_or(longest, Duration::from_secs);
        Ok(Policy {
            timeout: timeout(shared, self.timeout)?,
            auto_pause: self.auto_pause == Some(true),
            auto_resume: self.auto_resume.as_ref().is_some_and(|it| it.enabled == Some(true)),
            keep_paused: asked.min(longest),
        })
    }
}

impl Network {
    /// Which of the operator's hosts it may reach, unless that is all of them. Asking for the
    /// internet, as most clients do unasked, adds none.
    fn narrowing(self, allows_internet: bool) -> Result<Option<Vec<String>>, Fault> {
        let (allowed, denied) =
            (self.allow_out.unwrap_or_default(), self.deny_out.unwrap_or_default());
        let has_everywhere = |list: &[String]| list.iter().any(|entry| entry == EVERYWHERE);
        if has_everywhere(&allowed) {
            return Ok(None);
        }
        if !allowed.is_empty() || !allows_internet || has_everywhere(&denied) {
            return Ok(Some(allowed));
        }
        if !denied.is_empty() {
            let instead = "name the hosts that it needs in `allow_out`";
            return Err(Fault::unsupported("`deny_out` for some addresses only", instead));
        }
        Ok(None)
    }
}

fn pools<'a>(shared: &'a Shared, service: &Service, template: &str) -> Result<&'a Pools, Fault> {
    let templates = &service.settings.templates;
    let Some(image) = templates.get(template) else {
        let (name, names) = (format!("{template:.200}"), Vec::from_iter(templates.keys()));
        let text = format!("there is no template {name:?}; give one of {names:?}");
        let message = Message::from(text).advise(", or add it with {}", [E2B_TEMPLATES]);
        return Err(Fault::new(Kind::NotFound, message.spelled(shared.spelling)));
    };
    Ok(shared.images.named(&image.to_string()).map_err(|error| shared.problem(error))?)
}

/// The SDK sends a request again, with the same key, if it did not hear the reply.
pub(super) async fn create(
    State(shared): App,
    Extension(service): TheService,
    headers: HeaderMap,
    Sent(asked, _room): Sent<NewSandbox>,
) -> Result<(StatusCode, Json<Value>), Fault> {
    let key = headers.get("idempotency-key");
    let claim = key.map(|key| service.claim(key.as_bytes())).unwrap_or_default();
    let sandbox = claim.get_or_try_init(|| open(shared, service, asked, claim.clone())).await?;
    Ok((StatusCode::CREATED, Json(info::with_token(sandbox))))
}

async fn open(
    shared: Arc<Shared>,
    service: Arc<Service>,
    mut asked: NewSandbox,
    claim: Arc<Claim>,
) -> Result<Arc<Sandbox>, Fault> {
    let refused = |error: Error| Fault::from(shared.problem(error));
    let network = asked.network.take().unwrap_or_default();
    asked.check(&network)?;
    let allow = network.narrowing(asked.allow_internet_access != Some(false))?;
    let policy = asked.policy(&shared, &service)?;
    let workspaces = &pools(&shared, &service, &asked.template)?.workspaces;
    let usual = workspaces.limits();
    let limits = usual.with_memory_mb(asked.memory_mb.unwrap_or(usual.memory_mb()));
    shared.ceilings.check(limits).map_err(refused)?;
    check_cpus(&shared, asked.cpu_count, limits.cpus())?;

    let workspace = workspaces.open_with(limits, allow.as_deref()).await.map_err(refused)?;
    let variables = asked.env_vars.unwrap_or_default();
    let python = Kernel::new(&workspace, &variables, Language::Python, HOME.into());
    let kernels = vec![Arc::new(python.map_err(refused)?.into_default())];
    let token = Secret::random().map_err(refused)?;
    let (life, keeping) = Life::begin(workspace.clone(), policy);
    let (id, open) = shared.workspaces.add(workspace, variables).map_err(refused)?;
    let sandbox = Arc::new(Sandbox {
        id: id.clone(),
        token,
        template: asked.template,
        metadata: asked.metadata.unwrap_or_default(),
        created: Timestamp::now(),
        life,
        open,
        spelling: shared.spelling,
        processes: Default::default(),
        kernels: kernels.into(),
    });
    service.add(sandbox.clone());
    tokio::spawn(async move {
        keeping.await;
        service.remove(&id);
        shared.workspaces.remove(&id);
        drop(claim);
    });
    Ok(sandbox)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_network_is_only_ever_narrowed() {
        let narrowing = |network, allows_internet| {
            let network: Network = serde_json::from_value(network).unwrap();
            network.narrowing(allows_internet).map_err(|fault| fault.kind)
        };
        let (nothing, one) = (Ok(Some(vec![])), Ok(Some(vec!["a.test".to_owned()])));
        assert_eq!(narrowing(json!({}), true), Ok(None));
        assert_eq!(narrowing(json!({"allowOut": [EVERYWHERE]}), true), Ok(None));
        assert_eq!(narrowing(json!({}), false), nothing);
        assert_eq!(narrowing(json!({"denyOut": [EVERYWHERE, "::/0"]}), true), nothing);
        assert_eq!(narrowing(json!({"allowOut": ["a.test"], "denyOut": [EVERYWHERE]}), true), one);
        assert_eq!(narrowing(json!({"allowOut": ["a.test"]}), false), one);
        assert_eq!(narrowing(json!({"denyOut": ["10.0.0.0/8"]}), true), Err(Kind::Unsupported));
    }
}

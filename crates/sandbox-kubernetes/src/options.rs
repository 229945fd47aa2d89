//! What a user chooses about every pod.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use sandbox_core::{Message, Setting};
use serde_json::{Value, json};

use crate::{
    DEFAULT_REGISTRY,
    error::Fault,
    settings::{CPU_REQUEST, POD_TIMEOUT, REGISTRY, TOLERATION},
};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) registry: String,
    pub(crate) runtime: Option<String>,
    pub(crate) node_selector: BTreeMap<String, String>,
    pub(crate) tolerations: Vec<String>,
    pub(crate) pull_secrets: Vec<String>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) cpu_request: Option<f64>,
    pub(crate) pod_timeout: Duration,
    pub(crate) listener: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            registry: DEFAULT_REGISTRY.into(),
            runtime: None,
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            pull_secrets: Vec::new(),
            labels: BTreeMap::new(),
            cpu_request: None,
            pod_timeout: Duration::from_secs(120),
            listener: Arc::new(|news| tracing::warn!("{news}")),
        }
    }
}

impl Options {
    /// Names and labels are left to the API server, whose rules they are.
    pub(crate) fn validate(&self) -> Result<(), Fault> {
        if self.pod_timeout < Duration::from_secs(1) || self.pod_timeout > LONGEST_TIMEOUT {
            let seconds = self.pod_timeout.as_secs_f64();
            return Err(invalid(POD_TIMEOUT, format!("is {seconds} s; give 1 s to a day")));
        }
        if let Some(cpus) = self.cpu_request.filter(|cpus| !(0.001..=1024.0).contains(cpus)) {
            return Err(invalid(CPU_REQUEST, format!("is {cpus}; give 0.001 to 1024")));
        }
        let registry = &self.registry;
        let path = registry.split_once('/').map_or("", |(_, path)| path);
        if registry.contains("://") || path.contains(|c: char| c.is_uppercase() || c == ':') {
            let text = format!("is {registry:?}; give HOST or HOST/PATH, in small letters");
            return Err(invalid(REGISTRY, text));
        }
        self.tolerations.iter().try_for_each(|taint| toleration(taint).map(drop))
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("registry", &self.registry).finish_non_exhaustive()
    }
}

/// Reads a taint as `kubectl taint` does. A part that is left out matches any.
pub(crate) fn toleration(taint: &str) -> Result<Value, Fault> {
    let (pair, effect) =
        taint.split_once(':').map_or((taint, None), |(pair, effect)| (pair, Some(effect)));
    let (key, value) = pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value)));
    if key.is_empty() || effect.is_some_and(|effect| !EFFECTS.contains(&effect)) {
        let effects = EFFECTS.join(", ");
        let text = format!("is {taint:?}; give KEY[=VALUE][:EFFECT], with an effect of {effects}");
        return Err(invalid(TOLERATION, text));
    }
    let operator = if value.is_some() { "Equal" } else { "Exists" };
    Ok(json!({"key": key, "operator": operator, "value": value, "effect": effect}))
}

fn invalid(setting: Setting, text: String) -> Fault {
    Fault::Invalid(Message::about(setting, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taint_is_read_as_kubectl_reads_it() {
        assert_eq!(
            toleration("pool=sandbox:NoSchedule").unwrap(),
            json!({"key": "pool", "operator": "Equal", "value": "sandbox", "effect": "NoSchedule"})
        );
        assert_eq!(
            toleration("example.com/spot").unwrap(),
            json!({"key": "example.com/spot", "operator": "Exists", "value": null, "effect": null})
        );
        for bad in ["", ":NoSchedule", "=x", "pool:noschedule", "pool:"] {
            assert!(toleration(bad).is_err(), "{bad}");
        }
    }
}

//! The flags that say where sandboxes run.

use std::{env, time::Duration};

use clap::{Args, ValueEnum};
use sandbox_kubernetes::{Kubernetes, KubernetesBuilder};

use crate::{failure::Failure, terminal, values::seconds};

pub(crate) const REGISTRY: &str = "ATLAS_SANDBOX_REGISTRY";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    // A variable that is empty names none.
    #[value(alias = "")]
    Docker,
    Kubernetes,
}

/// Enough to find what was left behind.
#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Backend")]
pub(crate) struct Place {
    /// Where sandboxes run: on Docker or Podman, or on the cluster that kubectl uses
    #[arg(long, env = "ATLAS_SANDBOX_BACKEND", default_value = "docker", hide_env_values = true)]
    backend: Kind,

    /// The namespace for pods [default: kubectl's]
    #[arg(long, value_name = "NAME", env = "ATLAS_SANDBOX_NAMESPACE", hide_env_values = true)]
    namespace: Option<String>,
}

impl Place {
    pub(crate) fn is_a_cluster(&self) -> bool {
        self.backend == Kind::Kubernetes
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    /// Gives `None` for Docker.
    pub(crate) fn cluster(&self) -> Result<Option<KubernetesBuilder>, Failure> {
        self.needs_a_cluster("namespace", self.namespace.is_some())?;
        let mut builder = Kubernetes::builder().on_wait(|news| terminal::say(news));
        if let Some(namespace) = self.namespace() {
            builder = builder.namespace(namespace);
        }
        Ok(self.is_a_cluster().then_some(builder))
    }

    /// A variable may be set for the times when a cluster is used. A flag is meant for now.
    fn needs_a_cluster(&self, flag: &str, has_value: bool) -> Result<(), Failure> {
        let variable = format!("ATLAS_SANDBOX_{}", flag.to_uppercase().replace('-', "_"));
        if has_value && !self.is_a_cluster() && env::var_os(variable).is_none() {
            return Err(Failure::input(format_args!(
                "--{flag} is for a cluster; add --backend kubernetes, or leave it out"
            )));
        }
        Ok(())
    }
}

#[derive(Debug, Args)]
pub(crate) struct BackendArgs {
    #[command(flatten)]
    pub(crate) place: Place,

    /// Container runtime, by its name in the engine's settings, or a RuntimeClass
    #[arg(long, value_name = "NAME")]
    pub(crate) runtime: Option<String>,

    /// Where a cluster finds the built-in images [default: loaded on each node]
    #[arg(long, value_name = "PREFIX", env = REGISTRY, hide_env_values = true)]
    registry: Option<String>,

    /// A Secret with the registry's login; may be repeated
    #[arg(
        long,
        value_name = "NAME",
        env = "ATLAS_SANDBOX_PULL_SECRET",
        hide_env_values = true,
        value_delimiter = ','
    )]
    pull_secret: Vec<String>,

    /// A label that a pod's node must have; may be repeated
    #[arg(
        long,
        value_name = "KEY=VALUE",
        env = "ATLAS_SANDBOX_NODE_SELECTOR",
        hide_env_values = true,
        value_delimiter = ','
    )]
    node_selector: Vec<String>,

    /// A taint that pods tolerate, as KEY[=VALUE][:EFFECT]; may be repeated
    #[arg(
        long,
        value_name = "TAINT",
        env = "ATLAS_SANDBOX_TOLERATION",
        hide_env_values = true,
        value_delimiter = ','
    )]
    toleration: Vec<String>,

    /// CPUs that each pod reserves [default: a quarter of its limit]
    #[arg(
        long,
        value_name = "N",
        env = "ATLAS_SANDBOX_CPU_REQUEST",
        hide_env_values = true,
        allow_negative_numbers = true
    )]
    cpu_request: Option<f64>,

    /// How long a pod may wait for quota, a node and its image [default: 120]
    #[arg(long, value_name = "SECONDS", env = "ATLAS_SANDBOX_POD_TIMEOUT", hide_env_values = true, value_parser = seconds, allow_negative_numbers = true)]
    pod_timeout: Option<Duration>,
}

impl BackendArgs {
    /// Gives `None` for Docker.
    pub(crate) fn cluster(&self) -> Result<Option<KubernetesBuilder>, Failure> {
        for (flag, has_value) in [
            ("registry", self.registry.is_some()),
            ("pull-secret", !self.pull_secret.is_empty()),
            ("node-selector", !self.node_selector.is_empty()),
            ("toleration", !self.toleration.is_empty()),
            ("cpu-request", self.cpu_request.is_some()),
            ("pod-timeout", self.pod_timeout.is_some()),
        ] {
            self.place.needs_a_cluster(flag, has_value)?;
        }
        let Some(mut builder) = self.place.cluster()? else { return Ok(None) };
        if let Some(runtime) = given(&self.runtime).next() {
            builder = builder.runtime(runtime);
        }
        if let Some(registry) = given(&self.registry).next() {
            builder = builder.registry(registry);
        }
        if let Some(cpus) = self.cpu_request {
            builder = builder.cpu_request(cpus);
        }
        if let Some(timeout) = self.pod_timeout {
            builder = builder.pod_timeout(timeout);
        }
        for secret in given(&self.pull_secret) {
            builder = builder.pull_secret(secret);
        }
        for taint in given(&self.toleration) {
            builder = builder.toleration(taint);
        }
        for label in given(&self.node_selector) {
            let (name, value) = label.split_once('=').ok_or_else(|| {
                Failure::input(format_args!("--node-selector is {label:?}; give KEY=VALUE"))
            })?;
            builder = builder.node_selector(name, value);
        }
        Ok(Some(builder))
    }
}

/// A variable that is empty names none.
fn given<'a>(values: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = &'a String> {
    values.into_iter().filter(|value| !value.is_empty())
}

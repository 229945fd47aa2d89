//! The backend itself, and its settings.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use kube::api::ListParams;
use sandbox_core::{
    Backend, Error,
    backend::{Launch, Process, owner},
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::Api,
    image_name,
    options::Options,
    start::Start,
    sweep::{keep_sweeping, sweep},
    waiting::Waiting,
};

/// We may not read nodes, and a cluster is shared. This only sets the default concurrency.
const ASSUMED_CPUS: usize = 4;

/// A namespace of a Kubernetes cluster, as a [`Backend`]. Clones share one connection.
#[derive(Clone)]
pub struct Kubernetes(Arc<Inner>);

struct Inner {
    api: Api,
    options: Options,
    waiting: Waiting,
    _sweeper: AbortOnDropHandle<()>,
}

impl Kubernetes {
    /// Connects to the cluster and namespace that `kubectl` would use, or else to those of the pod
    /// that this runs in.
    pub async fn connect() -> Result<Self, Error> {
        Self::builder().connect().await
    }

    /// Starts to make a connection with other settings.
    pub fn builder() -> KubernetesBuilder {
        KubernetesBuilder { namespace: None, options: Options::default() }
    }

    /// Deletes the pods that have ended or whose owner has died, and returns their number. A
    /// connection also does this by itself, soon after it is made and then every minute.
    pub async fn sweep(&self) -> Result<usize, Error> {
        Ok(sweep(&self.0.api).await?)
    }
}

#[async_trait]
impl Backend for Kubernetes {
    async fn launch(&self, launch: &Launch) -> Result<Process, Error> {
        launch.limits.validate()?;
        let Inner { api, options, waiting, .. } = &*self.0;
        let image = image_name(&options.registry, &launch.image)?;
        Ok(Start { api, options, waiting, launch, image, began: Instant::now() }.run().await?)
    }

    fn cpus(&self) -> usize {
        ASSUMED_CPUS
    }
}

impl fmt::Debug for Kubernetes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubernetes")
            .field("namespace", &self.0.api.namespace)
            .finish_non_exhaustive()
    }
}

/// Settings for a [`Kubernetes`].
#[derive(Debug, Clone)]
#[must_use]
pub struct KubernetesBuilder {
    namespace: Option<String>,
    options: Options,
}

impl KubernetesBuilder {
    /// Sets the namespace in which pods are made.
    pub fn namespace(mut self, name: impl Into<String>) -> Self {
        self.namespace = Some(name.into());
        self
    }

    /// Sets where the built-in images are, such as `registry.example/team`: see [`image_name`].
    pub fn registry(mut self, prefix: impl Into<String>) -> Self {
        self.options.registry = prefix.into();
        self
    }

    /// Adds a Secret of the namespace's that holds a registry's login.
    pub fn pull_secret(mut self, name: impl Into<String>) -> Self {
        self.options.pull_secrets.push(name.into());
        self
    }

    /// Sets the pods' RuntimeClass. Its kernel has to be Linux, which gVisor's is not.
    pub fn runtime(mut self, name: impl Into<String>) -> Self {
        self.options.runtime = Some(name.into());
        self
    }

    /// Adds a label that a pod's node must have.
    pub fn node_selector(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.node_selector.insert(name.into(), value.into());
        self
    }

    /// Adds a taint that pods tolerate, as `KEY[=VALUE][:EFFECT]`. A part left out matches any.
    pub fn toleration(mut self, taint: impl Into<String>) -> Self {
        self.options.tolerations.push(taint.into());
        self
    }

    /// Adds a label to every pod.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.labels.insert(name.into(), value.into());
        self
    }

    /// Sets the CPUs that each pod reserves, up to its limit. The default is a quarter of that.
    pub fn cpu_request(mut self, cpus: f64) -> Self {
        self.options.cpu_request = Some(cpus);
        self
    }

    /// Sets how long a pod may wait for quota, a node and its image. The default is two minutes.
    pub fn pod_timeout(mut self, timeout: Duration) -> Self {
        self.options.pod_timeout = timeout;
        self
    }

    /// Tells `listener` now and then why a pod is slow to start. By default, that is logged.
    pub fn on_wait(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.options.listener = Arc::new(listener);
        self
    }

    /// Connects, and checks that the cluster answers this user.
    pub async fn connect(mut self) -> Result<Kubernetes, Error> {
        self.options.validate()?;
        self.options.labels.extend(owner::labels());
        let api = Api::new(self.namespace).await?;
        api.list(&ListParams::default().limit(1)).await?;
        Ok(Kubernetes(Arc::new(Inner {
            _sweeper: AbortOnDropHandle::new(tokio::spawn(keep_sweeping(api.clone()))),
            api,
            options: self.options,
            waiting: Waiting::default(),
        })))
    }
}

//! A client for the cluster that `kubectl` would use, or for the one that we run in.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioExecutor};
use kube::{
    Client, Config,
    client::ConfigExt,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use sandbox_core::backend::patiently;
use tokio::task::spawn_blocking;
use tower::{BoxError, ServiceBuilder};

use crate::error::{Fault, causes};

/// A login program may wait for its user at a browser.
const LOGIN_TIME: Duration = Duration::from_secs(120);

/// kube's own search refuses a list with a missing file, and passes over a file that is broken.
pub(crate) async fn config() -> Result<Config, Fault> {
    let list = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()).map(PathBuf::from);
    let list = list.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".kube/config"));
    let files: Vec<_> = env::split_paths(&list).filter(|file| file.exists()).collect();
    if files.is_empty() {
        let cause = format!("there is no file at {}, and this is not a pod", list.display());
        return Config::incluster().map_err(|_| Fault::NoConfig(cause));
    }
    let mut merged = Kubeconfig::default();
    for file in &files {
        let read = Kubeconfig::read_from(file).and_then(|next| merged.merge(next));
        merged = read.map_err(|error| unusable(file, &error))?;
    }
    let config = Config::from_custom_kubeconfig(merged, &KubeConfigOptions::default()).await;
    config.map_err(|error| unusable(&list, &error))
}

/// After its first line, an error quotes the file, which has keys in it.
fn unusable(file: &Path, error: &KubeconfigError) -> Fault {
    let cause = causes(error);
    Fault::NoConfig(format!("{}: {}", file.display(), cause.lines().next().unwrap_or_default()))
}

pub(crate) async fn client(mut config: Config) -> Result<Client, Fault> {
    // We bound each call ourselves, and know which may be made again.
    (config.read_timeout, config.write_timeout, config.default_retry) = (None, None, false);
    let program = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone());
    // This runs the login program, if there is one.
    let making = spawn_blocking(move || {
        let has_proxy = config.proxy_url.is_some();
        let client = if has_proxy { config.try_into() } else { without_delay(&config) };
        client.map_err(|error| causes(&error))
    });
    let cause = match patiently(LOGIN_TIME, making).await.and_then(Result::ok) {
        Some(Ok(client)) => return Ok(client),
        Some(Err(cause)) => cause,
        None => format!("it did not finish in {} s", LOGIN_TIME.as_secs()),
    };
    Err(match program {
        Some(program) => Fault::NoLogin { program, cause },
        None => Fault::NoConfig(cause),
    })
}

/// kube's own client leaves Nagle's algorithm on, which can hold a frame back for 40 ms.
fn without_delay(config: &Config) -> Result<Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

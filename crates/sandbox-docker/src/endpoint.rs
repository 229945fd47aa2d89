//! Finds the engine as the `docker` command does, or else where Podman listens.

use std::path::{Path, PathBuf};

use crate::{
    error::Fault,
    sha256,
    user_config::{UserConfig, json_in, text_of},
};

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    /// The folder with `ca.pem`, `cert.pem` and `key.pem`.
    pub(crate) tls: Option<PathBuf>,
}

/// In order: the host given, `DOCKER_HOST`, `DOCKER_CONTEXT`, the current context, and the first
/// of the usual sockets that exists.
pub(crate) fn find(
    given: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Endpoint, Fault> {
    let config = UserConfig::find(&variable);
    if let Some(host) = given.or_else(|| variable("DOCKER_HOST")) {
        let certificates = variable("DOCKER_CERT_PATH").map_or(config.folder, PathBuf::from);
        let tls = variable("DOCKER_TLS_VERIFY").or_else(|| variable("DOCKER_TLS"));
        return Ok(Endpoint { host, tls: tls.map(|_| certificates) });
    }
    match variable("DOCKER_CONTEXT").or_else(|| config.context()).filter(|name| name != "default") {
        Some(name) => context(&config.folder, &name),
        None => {
            let found = usual_sockets(variable).find(|socket| Path::new(socket).exists());
            let socket = found.unwrap_or_else(|| SYSTEM_SOCKET.to_owned());
            Ok(Endpoint { host: format!("unix://{socket}"), tls: None })
        }
    }
}

fn usual_sockets(variable: impl Fn(&str) -> Option<String>) -> impl Iterator<Item = String> {
    let under = |name, rest| variable(name).map(|folder| format!("{folder}/{rest}"));
    let sockets = [
        Some(SYSTEM_SOCKET.to_owned()),
        under("XDG_RUNTIME_DIR", "docker.sock"),
        variable("CONTAINER_HOST").and_then(|host| host.strip_prefix("unix://").map(String::from)),
        under("XDG_RUNTIME_DIR", "podman/podman.sock"),
        Some("/run/podman/podman.sock".to_owned()),
        // On macOS that folder is the user's own. Elsewhere anyone could put a socket there.
        under("TMPDIR", "podman/podman-machine-default-api.sock")
            .filter(|_| cfg!(target_os = "macos")),
    ];
    sockets.into_iter().flatten()
}

fn context(config: &Path, name: &str) -> Result<Endpoint, Fault> {
    let id = sha256(&[name]);
    let meta = config.join("contexts/meta").join(&id).join("meta.json");
    let host = text_of(&json_in(&meta).unwrap_or_default()["Endpoints"]["docker"]["Host"])
        .ok_or_else(|| Fault::Endpoint {
            what: format!("the Docker context `{name}`"),
            cause: format!("{} names no engine", meta.display()),
            remedy: "choose another with `docker context use`, or set DOCKER_HOST",
        })?;
    let tls = config.join("contexts/tls").join(&id).join("docker");
    Ok(Endpoint { host, tls: tls.is_dir().then_some(tls) })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn variables_outrank_the_current_context() {
        let config = tempfile::tempdir().unwrap();
        fs::write(config.path().join("config.json"), r#"{"currentContext": "rootless"}"#).unwrap();
        for name in ["rootless", "other"] {
            let folder = config.path().join("contexts/meta").join(sha256(&[name]));
            let meta =
                serde_json::json!({"Endpoints": {"docker": {"Host": format!("unix:///{name}")}}});
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("meta.json"), meta.to_string()).unwrap();
        }
        let host = |set: &[(&str, &str)]| {
            let all = [set, &[("DOCKER_CONFIG", config.path().to_str().unwrap())]].concat();
            let variable = |name: &str| all.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
            find(None, variable).map_or_else(|fault| fault.to_string(), |endpoint| endpoint.host)
        };
        assert_eq!(host(&[]), "unix:///rootless");
        assert_eq!(host(&[("DOCKER_CONTEXT", "other")]), "unix:///other");
        assert_eq!(host(&[("DOCKER_CONTEXT", "default")]), "unix:///var/run/docker.sock");
        assert_eq!(host(&[("DOCKER_CONTEXT", "other"), ("DOCKER_HOST", "unix:///x")]), "unix:///x");
        assert!(host(&[("DOCKER_CONTEXT", "gone")]).contains("`docker context use`"));
    }
}

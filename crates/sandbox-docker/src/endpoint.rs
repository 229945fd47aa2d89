//! Finds the engine as the `docker` command does.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{error::Fault, sha256};

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    /// The folder with `ca.pem`, `cert.pem` and `key.pem`.
    pub(crate) tls: Option<PathBuf>,
}

/// In order: the host given, `DOCKER_HOST`, `DOCKER_CONTEXT`, the current context, the system's
/// socket, and a rootless engine's.
pub(crate) fn find(
    given: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Endpoint, Fault> {
    let config = match variable("DOCKER_CONFIG") {
        Some(folder) => PathBuf::from(folder),
        None => Path::new(&variable("HOME").unwrap_or_default()).join(".docker"),
    };
    if let Some(host) = given.or_else(|| variable("DOCKER_HOST")) {
        let certificates = variable("DOCKER_CERT_PATH").map_or(config, PathBuf::from);
        let tls = variable("DOCKER_TLS_VERIFY").or_else(|| variable("DOCKER_TLS"));
        return Ok(Endpoint { host, tls: tls.map(|_| certificates) });
    }
    let current = || text_at(&config.join("config.json"), "/currentContext");
    match variable("DOCKER_CONTEXT").or_else(current).filter(|name| name != "default") {
        Some(name) => context(&config, &name),
        None => {
            let rootless = variable("XDG_RUNTIME_DIR").map(|folder| folder + "/docker.sock");
            let socket = rootless
                .filter(|own| !Path::new(SYSTEM_SOCKET).exists() && Path::new(own).exists())
                .unwrap_or_else(|| SYSTEM_SOCKET.to_owned());
            Ok(Endpoint { host: format!("unix://{socket}"), tls: None })
        }
    }
}

fn context(config: &Path, name: &str) -> Result<Endpoint, Fault> {
    let id = sha256(&[name]);
    let meta = config.join("contexts/meta").join(&id).join("meta.json");
    let host = text_at(&meta, "/Endpoints/docker/Host").ok_or_else(|| Fault::Endpoint {
        what: format!("the Docker context `{name}`"),
        cause: format!("{} names no engine", meta.display()),
        remedy: "choose another with `docker context use`, or set DOCKER_HOST",
    })?;
    let tls = config.join("contexts/tls").join(&id).join("docker");
    Ok(Endpoint { host, tls: tls.is_dir().then_some(tls) })
}

fn text_at(file: &Path, pointer: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    json.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(String::from)
}

#[cfg(test)]
mod tests {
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

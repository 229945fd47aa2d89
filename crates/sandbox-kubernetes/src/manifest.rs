//! The pod that we ask for: the whole of its confinement but the seal, built without I/O.
//!
//! Whoever may read pods reads this, so it holds no code, input or variable of a user's.

use sandbox_core::backend::Launch;
use serde_json::{Value, json};

use crate::{
    error::Fault,
    guards, images,
    options::{Options, toleration},
    pod::{PORTER, SANDBOX},
};

/// The annotation that tells a sweep for how many seconds the owner waits for a start.
pub(crate) const PATIENCE: &str = "atlas.sandbox/timeout";

const SEAL: &str = include_str!("../pod/seal.py");
const ENTER: &str = include_str!("../pod/enter.py");
const PORTER_SOURCE: &str = include_str!("../pod/porter.py");
const LODGE: &str = include_str!("../pod/lodge.py");
/// Git refuses a repository in a folder of another user's, and a volume belongs to root.
const MAKE_FOLDERS: &str = "import os, sys\nfor volume in sys.argv[1:]: os.mkdir(volume + '/own')";
/// Above the users that systemd gives to containers, and below those that look negative.
const USERS: std::ops::Range<u32> = 1_900_000_000..2_100_000_000;
const FILES_IN_ETC: [&str; 4] = ["hosts", "gai.conf", "passwd", "group"];

/// What sets one pod apart from the next.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) name: String,
    /// The porter's is the next.
    user: u32,
}

impl Identity {
    pub(crate) fn random() -> Self {
        let name = format!("atlas-sandbox-{:016x}", fastrand::u64(..));
        Self { name, user: fastrand::u32(USERS) & !1 }
    }
}

pub(crate) fn pod(
    identity: &Identity,
    launch: &Launch,
    image: &str,
    options: &Options,
    silent_nodes: &[String],
) -> Result<Value, Fault> {
    let parts = Parts { launch, image, options, user: identity.user };
    let tolerations: Result<Vec<_>, _> =
        options.tolerations.iter().map(|it| toleration(it)).collect();
    let secrets: Vec<_> = options.pull_secrets.iter().map(|name| json!({"name": name})).collect();
    let mut labels = options.labels.clone();
    labels.insert("sidecar.istio.io/inject".into(), "false".into());
    labels.insert("istio.io/dataplane-mode".into(), "none".into());
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": identity.name, "labels": labels, "annotations": parts.annotations()},
        "spec": {
            "os": {"name": "linux"},
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": "sandbox",
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "securityContext": {
                "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
            },
            "initContainers": Vec::from_iter(parts.folder_maker()),
            "containers": [parts.sandbox(), parts.porter()],
            "volumes": parts.volumes(),
            "runtimeClassName": options.runtime,
            "nodeSelector": options.node_selector,
            "tolerations": tolerations?,
            "imagePullSecrets": secrets,
            "affinity": away_from(silent_nodes),
        },
    }))
}

/// The porter's source is a variable of its container's, since a command travels in a URL.
pub(crate) fn porter_command(launch: &Launch) -> Vec<String> {
    python(launch, "import os; exec(os.environ['PORTER'])")
}

/// Python, deaf to the image's variables and site.
pub(crate) fn python(launch: &Launch, source: &str) -> Vec<String> {
    let program = launch.command.first().map_or("", String::as_str);
    [program, "-I", "-S", "-c", source].map(String::from).into()
}

struct Parts<'a> {
    launch: &'a Launch,
    image: &'a str,
    options: &'a Options,
    user: u32,
}

impl Parts<'_> {
    fn sandbox(&self) -> Value {
        let Launch { limits, scratch, environment, .. } = self.launch;
        let no_programs = if scratch.is_executable() { &[] } else { scratch.folders() };
        let mut command = python(self.launch, &with_seal(ENTER));
        command.extend([(self.user + 1).to_string(), limits.pids().to_string()]);
        command.push([&["/dev"], no_programs].concat().join(":"));
        command.extend(environment.iter().map(|(name, value)| format!("{name}={value}")));
        command.push("--".into());
        command.extend(self.launch.command.iter().cloned());

        let mut mounts = vec![json!({"name": "shm", "mountPath": "/dev/shm"})];
        mounts.extend(scratch.folders().iter().map(|folder| {
            let own = is_the_users(folder).then_some("own");
            json!({"name": volume_for(folder), "mountPath": folder, "subPath": own})
        }));
        mounts.extend(FILES_IN_ETC.map(|file| {
            let path = format!("/etc/{file}");
            json!({"name": "etc", "mountPath": path, "subPath": file, "readOnly": true})
        }));

        // systemd rounds a quota up to a hundredth of a CPU, which would pass the limit.
        let cpu = thousandths(limits.cpus()) / 10 * 10;
        let reserved = self.options.cpu_request.map_or(cpu / 4, thousandths).min(cpu);
        // Memory that is not reserved is the first that a node takes back, and may be swapped.
        let memory = mebibytes(limits.memory_mb() + guards::headroom_mb(limits));
        let mut sandbox = self.container(SANDBOX, self.user, &command);
        sandbox["workingDir"] = "/tmp".into();
        sandbox["volumeMounts"] = mounts.into();
        sandbox["resources"] = json!({
            "requests": {"cpu": format!("{reserved}m"), "memory": memory},
            "limits": {"cpu": format!("{cpu}m"), "memory": memory},
        });
        sandbox
    }

    fn porter(&self) -> Value {
        let mut porter = self.container(PORTER, self.user + 1, &python(self.launch, LODGE));
        porter["env"] = json!([{"name": "PORTER", "value": literal(&with_seal(PORTER_SOURCE))}]);
        porter
    }

    fn folder_maker(&self) -> Option<Value> {
        let folders = self.launch.scratch.folders().iter().filter(|folder| is_the_users(folder));
        let mut command = python(self.launch, MAKE_FOLDERS);
        command.extend(folders.clone().map(ToString::to_string));
        let mounts: Vec<_> = folders
            .map(|folder| json!({"name": volume_for(folder), "mountPath": folder}))
            .collect();
        (!mounts.is_empty()).then(|| {
            let mut maker = self.container("folders", self.user, &command);
            maker["volumeMounts"] = mounts.into();
            maker
        })
    }

    fn container(&self, name: &str, user: u32, command: &[String]) -> Value {
        json!({
            "name": name,
            "image": self.image,
            "imagePullPolicy": images::is_never_pulled(self.image).then_some("Never"),
            "command": Vec::from_iter(command.iter().map(|word| literal(word))),
            "workingDir": "/",
            "resources": {
                "requests": {"cpu": "10m", "memory": "16Mi"},
                "limits": {"cpu": "500m", "memory": "64Mi"},
            },
            // This is a file on the node's disk that anybody may write, so it is put out of reach.
            "terminationMessagePath": "/root/termination-log",
            // The log has only what is printed before the porter comes.
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "runAsUser": user,
                "runAsGroup": user,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        })
    }

    fn volumes(&self) -> Vec<Value> {
        let Launch { limits, scratch, .. } = self.launch;
        let files = FILES_IN_ETC.map(|file| {
            let field = format!("metadata.annotations['atlas.sandbox/{file}']");
            json!({"path": file, "fieldRef": {"fieldPath": field}})
        });
        let mut volumes = vec![
            json!({"name": "etc", "downwardAPI": {"items": files}}),
            in_memory("shm", format!("{}Ki", limits.memory_mb() * 1024 / 16)),
        ];
        let size = || mebibytes(limits.scratch_mb());
        volumes.extend(scratch.folders().iter().map(|it| in_memory(&volume_for(it), size())));
        volumes
    }

    /// Four of these become files. No image knows the pod's user. The node's `/etc/hosts` would
    /// give the pod's name an address that no socket can use, and glibc would put IPv6's first.
    fn annotations(&self) -> Value {
        let variable = |wanted: &str| {
            let mut variables = self.launch.environment.iter();
            variables.find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
        };
        let (name, home) = (variable("USER").unwrap_or("nobody"), variable("HOME").unwrap_or("/"));
        let id = self.user;
        json!({
            "atlas.sandbox/hosts": "127.0.0.1 localhost sandbox\n",
            "atlas.sandbox/gai.conf": "precedence ::ffff:0:0/96 100\n",
            "atlas.sandbox/passwd":
                format!("root:x:0:0::/root:/bin/sh\n{name}:x:{id}:{id}::{home}:/bin/bash\n"),
            "atlas.sandbox/group": format!("root:x:0:\n{name}:x:{id}:\n"),
            PATIENCE: self.options.pod_timeout.as_secs().to_string(),
            "linkerd.io/inject": "disabled",
        })
    }
}

/// The scheduler goes on choosing a dead node for most of a minute.
fn away_from(nodes: &[String]) -> Option<Value> {
    let others = |node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
    let wish = json!({"matchFields": Vec::from_iter(nodes.iter().map(others))});
    let wishes = json!([{"weight": 100, "preference": wish}]);
    (!nodes.is_empty()).then(
        || json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wishes}}),
    )
}

fn with_seal(program: &str) -> String {
    SEAL.to_owned() + &program.replace("from __future__ import annotations\n", "")
}

/// Kubernetes would expand `$(NAME)`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn in_memory(name: &str, size: String) -> Value {
    json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": size}})
}

fn is_the_users(folder: &str) -> bool {
    !folder.ends_with("/tmp")
}

fn volume_for(folder: &str) -> String {
    folder.trim_start_matches('/').replace('/', "-")
}

fn mebibytes(megabytes: u64) -> String {
    format!("{megabytes}Mi")
}

fn thousandths(cpus: f64) -> u64 {
    (cpus * 1000.0).round() as u64
}

#[cfg(test)]
mod tests {
    use sandbox_core::{Image, Limits, backend::Scratch};

    use super::*;

    #[test]
    fn the_pod_of_a_workspace() {
        let command = ["python3", "$(HOME)"].map(String::from).into();
        let mut launch = Launch::new(Image::named("any"), command, Limits::workspace());
        launch.scratch = Scratch::Executable;
        launch.environment.push(("HOME".into(), "/home/user".into()));
        let identity = Identity { name: "one".into(), user: USERS.start };
        let mut pod =
            pod(&identity, &launch, "any", &Options::default(), &["dead".into()]).unwrap();
        for source in ["0/command/4", "1/command/4", "1/env/0/value"] {
            *pod.pointer_mut(&format!("/spec/containers/{source}")).unwrap() = "SOURCE".into();
        }
        insta::with_settings!({sort_maps => true}, { insta::assert_json_snapshot!(pod) });
    }
}

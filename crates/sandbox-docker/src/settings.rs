//! The request that creates a container: the whole of the confinement, built without I/O.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig,
    ResourcesUlimits,
};
use sandbox_core::backend::{Launch, OPEN_FILES};

use crate::ImageInfo;

const HOSTNAME: &str = "sandbox";
const MB: i64 = 1 << 20;

pub(crate) fn container(
    launch: &Launch,
    image: &ImageInfo,
    runtime: Option<&str>,
    labels: HashMap<String, String>,
) -> ContainerCreateBody {
    let limits = &launch.limits;
    let memory = limits.memory_mb() as i64 * MB;
    let scratch = limits.scratch_mb() as i64 * MB;

    // An image's volume would be writable disk on the host, whatever the root is.
    let covered = image.volumes.iter().map(|path| (path.clone(), "ro,size=4k,mode=755".to_owned()));
    let mut tmpfs: HashMap<_, _> = covered.collect();
    let inodes = 4096 + scratch / 2048;
    let exec = if launch.scratch.is_executable() { "exec" } else { "noexec" };
    for &folder in launch.scratch.folders() {
        // git refuses a repository in a folder of another user's.
        let owner = if folder.ends_with("/tmp") { "1777" } else { "755,uid=65534,gid=65534" };
        let options =
            format!("rw,{exec},nosuid,nodev,size={scratch},nr_inodes={inodes},mode={owner}");
        tmpfs.insert(folder.into(), options);
    }

    let ulimit = |name: &str, value| ResourcesUlimits {
        name: Some(name.into()),
        soft: Some(value),
        hard: Some(value),
    };
    let host_config = HostConfig {
        network_mode: Some("none".into()),
        extra_hosts: Some(vec![format!("{HOSTNAME}:127.0.0.1")]),
        readonly_rootfs: Some(true),
        tmpfs: Some(tmpfs),
        shm_size: Some(memory / 16),
        ipc_mode: Some("private".into()),
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        memory: Some(memory),
        memory_swap: Some(memory),
        nano_cpus: Some((limits.cpus() * 1e9) as i64),
        pids_limit: Some(limits.pids() as i64),
        ulimits: Some(vec![ulimit("nofile", OPEN_FILES as i64), ulimit("core", 0)]),
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        auto_remove: Some(true),
        // The engine may be set to add an init, and the supervisor has to be PID 1.
        init: Some(false),
        runtime: runtime.map(String::from),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(image.id.clone()),
        // With an entrypoint of ours, neither the image's nor its command applies.
        entrypoint: Some(launch.command.clone()),
        env: Some(environment(launch, image)),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        user: Some("65534:65534".into()),
        working_dir: Some("/tmp".into()),
        hostname: Some(HOSTNAME.into()),
        labels: Some(labels),
        // This halves the time to start, and empties /etc/hosts.
        network_disabled: Some(image.resolves_localhost),
        // When our connection drops, for whatever reason, the engine closes the process's stdin.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    }
}

/// An image's variables that say where its software is are kept. Any other could be a secret, or
/// change what code does: `PYTHONOPTIMIZE` would turn every `assert` off.
fn environment(launch: &Launch, image: &ImageInfo) -> Vec<String> {
    let is_ours = |name: &str| launch.environment.iter().any(|(own, _)| own == name);
    // A name without a value unsets it.
    let unset = image.environment.iter().filter(|(name, value)| {
        !is_ours(name) && name != "PATH" && !value.trim_start_matches(':').starts_with('/')
    });
    let set = launch.environment.iter().map(|(name, value)| format!("{name}={value}"));
    set.chain(unset.map(|(name, _)| name.clone())).collect()
}

#[cfg(test)]
mod tests {
    use sandbox_core::{Image, Limits};

    use super::*;

    #[test]
    fn the_create_request() {
        let inherited =
            [("PATH", "bin:/bin"), ("DATA", "/data"), ("TOKEN", "x"), ("HOME", "/root")];
        let image = ImageInfo {
            id: "sha256:0123".into(),
            environment: inherited.map(|(name, value)| (name.into(), value.into())).into(),
            volumes: vec!["/data".into(), "/tmp".into()],
            ..ImageInfo::unknown()
        };
        let mut launch =
            Launch::new(Image::named("any"), vec!["python3".into()], Limits::default());
        launch.environment.push(("HOME".into(), "/tmp".into()));
        let request =
            serde_json::to_value(container(&launch, &image, None, HashMap::new())).unwrap();
        insta::with_settings!({sort_maps => true}, { insta::assert_json_snapshot!(request) });
    }
}

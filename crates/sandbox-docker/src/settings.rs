//! The request that creates a container: the whole of the confinement, built without I/O.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig,
    ResourcesUlimits,
};
use sandbox_core::backend::{KEPT_VARIABLES, Launch, OPEN_FILES};

use crate::{ImageInfo, engine::Engine, guards};

const HOSTNAME: &str = "sandbox";
/// Under a read-only root, Podman mounts the first two with no bound, and lets programs run from
/// them. In the last it puts the host's subscription keys.
const ADDED_BY_PODMAN: [&str; 3] = ["/var/tmp", "/run", "/run/secrets"];
/// At most, for each process in the container.
const GVISOR_THREADS: i64 = 4;
const MB: i64 = 1 << 20;

pub(crate) fn container(
    launch: &Launch,
    image: &ImageInfo,
    engine: &Engine,
    runtime: Option<&str>,
    labels: HashMap<String, String>,
) -> ContainerCreateBody {
    let limits = &launch.limits;
    let memory = limits.memory_mb() as i64 * MB;
    let mut security = vec!["no-new-privileges".to_owned()];
    if engine.needs_builtin_filter() {
        security.push("seccomp=builtin".into());
    }
    let ulimit = |name: &str, value| ResourcesUlimits {
        name: Some(name.into()),
        soft: Some(value),
        hard: Some(value),
    };
    // The guest lowers the limit on cores itself, since an engine's own may be lower still.
    let mut ulimits = vec![ulimit("nofile", OPEN_FILES as i64)];
    let mut pids = limits.pids() as i64;
    if guards::is_gvisor(engine.runtime(runtime)) {
        // gVisor counts the container's processes itself. The host counts gVisor's own, and one
        // that it is refused ends the container.
        ulimits.push(ulimit("nproc", pids));
        pids = GVISOR_THREADS * (pids + 64);
    }
    let host_config = HostConfig {
        network_mode: Some("none".into()),
        extra_hosts: Some(vec![format!("{HOSTNAME}:127.0.0.1")]),
        readonly_rootfs: Some(true),
        tmpfs: Some(mounts(launch, image, engine)),
        shm_size: Some(memory / 16),
        ipc_mode: Some("private".into()),
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(security),
        memory: Some(memory),
        memory_swap: Some(memory),
        nano_cpus: Some((limits.cpus() * 1e9) as i64),
        pids_limit: Some(pids),
        ulimits: Some(ulimits),
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        // Podman tells of a kill for memory only while the container exists.
        auto_remove: Some(!engine.is_podman()),
        // The engine may be set to add an init, and the supervisor has to be PID 1.
        init: Some(false),
        runtime: runtime.map(String::from),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(image.id.clone()),
        // With an entrypoint of ours, neither the image's nor its command applies.
        entrypoint: Some(launch.command.clone()),
        env: Some(environment(launch, image, engine)),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        user: Some("65534:65534".into()),
        // To remove a container by force, Podman sends this and then waits.
        stop_signal: Some("SIGKILL".into()),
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

fn mounts(launch: &Launch, image: &ImageInfo, engine: &Engine) -> HashMap<String, String> {
    let scratch = launch.limits.scratch_mb() as i64 * MB;
    // Podman takes no number of inodes, which the memory limit then bounds, and no owner's number.
    // Unless it is told not to, it fills a mount with what the image has there.
    let (added, of_all, inodes, owned) = if engine.is_podman() {
        (&ADDED_BY_PODMAN[..], ",notmpcopyup", String::new(), "U")
    } else {
        (&[][..], "", format!(",nr_inodes={}", 4096 + scratch / 2048), "uid=65534,gid=65534")
    };
    let mut mounts = HashMap::new();
    // An image's volume would be writable disk on the host, whatever the root is.
    for covered in image.volumes.iter().map(String::as_str).chain(added.iter().copied()) {
        mounts.insert(covered.into(), format!("ro,size=4k,mode=755{of_all}"));
    }
    let exec = if launch.scratch.is_executable() { "exec" } else { "noexec" };
    for &folder in launch.scratch.folders() {
        // git refuses a repository in a folder of another user's.
        let mode = if folder.ends_with("/tmp") { "1777".into() } else { format!("755,{owned}") };
        let options = format!("rw,{exec},nosuid,nodev,size={scratch}{inodes},mode={mode}{of_all}");
        mounts.insert(folder.into(), options);
    }
    mounts
}

/// An image's variables that say where its software is are kept. Any other could be a secret, or
/// change what code does: `PYTHONOPTIMIZE` would turn every `assert` off.
fn environment(launch: &Launch, image: &ImageInfo, engine: &Engine) -> Vec<String> {
    let is_ours = |name: &str| launch.environment.iter().any(|(own, _)| own == name);
    let inherited = image.environment.iter().filter(|(name, _)| !is_ours(name));
    let (kept, unwanted): (Vec<_>, Vec<_>) = inherited.partition(|(name, value)| {
        name == "PATH" || value.trim_start_matches(':').starts_with('/')
    });
    let mut variables: Vec<_> =
        launch.environment.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if engine.is_podman() {
        // Podman unsets nothing, and adds variables of its own, so the guest has to drop them.
        variables.extend(unwanted.iter().map(|(name, _)| format!("{name}=")));
        let wanted = launch.environment.iter().chain(kept).map(|(name, _)| name.as_str());
        let program = launch.command.first().map(String::as_str);
        let names: Vec<_> = program.into_iter().chain(wanted).chain(["PATH", "HOSTNAME"]).collect();
        variables.push(format!("{KEPT_VARIABLES}={}", names.join("=")));
    } else {
        // A name without a value unsets it.
        variables.extend(unwanted.iter().map(|(name, _)| name.clone()));
    }
    variables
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
        let request = serde_json::to_value(container(
            &launch,
            &image,
            &Engine::default(),
            None,
            HashMap::new(),
        ))
        .unwrap();
        insta::with_settings!({sort_maps => true}, { insta::assert_json_snapshot!(request) });
    }
}

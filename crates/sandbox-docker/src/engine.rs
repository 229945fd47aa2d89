//! What an engine says of itself: which it is, and how large.

use bollard::models::{SystemInfo, SystemVersion};
use sandbox_core::{Limits, Message, Setting};

use crate::error::Fault;

#[derive(Debug, Default)]
pub(crate) struct Engine {
    pub(crate) info: SystemInfo,
    pub(crate) version: SystemVersion,
}

impl Engine {
    pub(crate) fn cpus(&self) -> usize {
        self.info.ncpu.unwrap_or(1).max(1) as usize
    }

    pub(crate) fn memory_mb(&self) -> Option<u64> {
        self.info.mem_total.filter(|&bytes| bytes > 0).map(|bytes| bytes as u64 >> 20)
    }

    pub(crate) fn is_podman(&self) -> bool {
        self.version.components.iter().flatten().any(|part| part.name == "Podman Engine")
    }

    pub(crate) fn is_rootless(&self) -> bool {
        self.security_option("rootless").is_some()
    }

    pub(crate) fn claims_a_filter(&self) -> bool {
        self.filters_by_default() || self.needs_builtin_filter()
    }

    /// Whether a container that names no seccomp profile gets one.
    fn filters_by_default(&self) -> bool {
        self.security_option("seccomp").is_some_and(|option| !option.contains("unconfined"))
    }

    /// Whether a container should name Docker's own profile. Before API 1.42 that has no name.
    pub(crate) fn needs_builtin_filter(&self) -> bool {
        let api = self.version.api_version.as_deref().unwrap_or_default();
        let minor = api.strip_prefix("1.").and_then(|minor| minor.parse().ok()).unwrap_or(0);
        !self.filters_by_default() && !self.is_podman() && minor >= 42
    }

    fn security_option(&self, name: &str) -> Option<&String> {
        let mut options = self.info.security_options.iter().flatten();
        options.find(|option| option.split(',').next() == Some(&format!("name={name}")))
    }

    /// The runtime that is asked for, or else the engine's own.
    pub(crate) fn runtime<'a>(&'a self, asked: Option<&'a str>) -> &'a str {
        asked.or(self.info.default_runtime.as_deref()).unwrap_or("runc")
    }

    /// Whether what listens on our loopback can be reached from the engine's host network. One in a
    /// virtual machine or elsewhere has another name, and rootless Docker has a network of its own.
    pub(crate) fn shares_our_loopback(&self) -> bool {
        let system = rustix::system::uname();
        cfg!(target_os = "linux")
            && self.info.name.as_deref() == system.nodename().to_str().ok()
            && (self.is_podman() || !self.is_rootless())
    }

    /// Refuses what no container could be started with.
    pub(crate) fn admit(&self, limits: &Limits, runtime: Option<&str>) -> Result<(), Fault> {
        if self.info.os_type.as_deref() != Some("linux") {
            let remedy = "switch Docker Desktop to Linux containers";
            return Err(Fault::Unenforceable { what: "Linux containers".into(), remedy });
        }
        if self.is_podman() && self.runtime(runtime) != self.runtime(None) {
            let text = "is ignored by Podman's socket; set `runtime` in containers.conf instead";
            return Err(Fault::invalid(Message::about(Setting::RUNTIME, text)));
        }
        if let Some(memory_mb) = self.memory_mb().filter(|&all| limits.memory_mb() > all) {
            let text = format!("is {}; the engine has only {memory_mb} MB", limits.memory_mb());
            return Err(Fault::invalid(Message::about(Setting::MEMORY, text)));
        }
        if limits.cpus() > self.cpus() as f64 {
            let text = format!("is {}; the engine has only {}", limits.cpus(), self.cpus());
            return Err(Fault::invalid(Message::about(Setting::CPUS, text)));
        }
        Ok(())
    }
}

//! What the engine says that it can enforce. Where it cannot, we refuse.

use bollard::models::SystemInfo;
use sandbox_core::{Limits, Message, Setting};

use crate::error::Fault;

#[derive(Debug)]
pub(crate) struct Engine(pub(crate) SystemInfo);

impl Engine {
    pub(crate) fn cpus(&self) -> usize {
        self.0.ncpu.unwrap_or(1).max(1) as usize
    }

    /// Whether containers run on the engine's own kernel, as they do under the usual runtimes.
    pub(crate) fn shares_kernel(&self, runtime: Option<&str>) -> bool {
        let runtime = runtime.or(self.0.default_runtime.as_deref()).unwrap_or("runc");
        !["runsc", "gvisor", "kata"].iter().any(|own_kernel| runtime.contains(own_kernel))
    }

    pub(crate) fn admit(&self, limits: &Limits) -> Result<(), Fault> {
        let info = &self.0;
        let seccomp =
            |option: &String| option.contains("seccomp") && !option.contains("unconfined");
        let guards = [
            (info.os_type.as_deref() == Some("linux"), "Linux containers"),
            (info.memory_limit == Some(true), "a memory limit"),
            (info.swap_limit == Some(true), "a limit on swap"),
            (info.pids_limit == Some(true), "a process limit"),
            (info.cpu_cfs_quota == Some(true), "a CPU limit"),
            (info.security_options.iter().flatten().any(seccomp), "a seccomp profile"),
        ];
        let missing: Vec<_> =
            guards.iter().filter(|(has, _)| !has).map(|&(_, name)| name).collect();
        if !missing.is_empty() {
            return Err(Fault::Unenforceable(missing.join(", ")));
        }
        let memory_mb = info.mem_total.map_or(u64::MAX, |bytes| bytes as u64 >> 20);
        if limits.memory_mb() > memory_mb {
            let asked = limits.memory_mb();
            let message = Message::about(
                Setting::MEMORY,
                format!("is {asked}; the engine has only {memory_mb} MB"),
            );
            return Err(Fault::invalid(message));
        }
        if limits.cpus() > self.cpus() as f64 {
            let message = Message::about(
                Setting::CPUS,
                format!("is {}; the engine has only {}", limits.cpus(), self.cpus()),
            );
            return Err(Fault::invalid(message));
        }
        Ok(())
    }
}

//! How the command line names the libraries' settings: by flag, and by `batch` field.

use agent_tools::settings as agent;
use sandbox_core::{Remedy, Setting, Spelling};
use sandbox_kubernetes::settings as cluster;
use sandbox_server::settings as server;

pub(crate) const FLAGS: Spelling = Spelling::new(subject, remedy);

pub(crate) fn flag(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::TIMEOUT => "--timeout",
        Setting::CPU_LIMIT => "--cpu-limit",
        Setting::MODE => "--mode",
        Setting::ENV => "--env",
        Setting::MEMORY => "--memory",
        Setting::SCRATCH => "--scratch",
        Setting::CPUS => "--cpus",
        Setting::PIDS => "--pids",
        Setting::MAX_OUTPUT => "--max-output",
        Setting::CONCURRENCY => "--jobs",
        Setting::MAX_QUEUED => "--max-queued",
        Setting::MAX_WORKSPACES => "--max-workspaces",
        Setting::MAX_SESSIONS => "--max-sessions",
        Setting::RUNS_PER_CONTAINER => "--reuse-limit",
        Setting::SESSION_IDLE => "--session-idle",
        Setting::IMAGE => "--image",
        Setting::FILES => "--file",
        Setting::EXCLUDE => "--exclude",
        Setting::STDIN => "--stdin",
        Setting::OUT_DIR => "--out",
        Setting::RUNTIME => "--runtime",
        Setting::ALLOW => "--allow",
        Setting::MAX_TRANSFER => "--max-transfer",
        cluster::NAMESPACE => "--namespace",
        cluster::REGISTRY => "--registry",
        cluster::PULL_SECRET => "--pull-secret",
        cluster::NODE_SELECTOR => "--node-selector",
        cluster::TOLERATION => "--toleration",
        cluster::POD_TIMEOUT => "--pod-timeout",
        cluster::CPU_REQUEST => "--cpu-request",
        server::ADDRESS => "--listen",
        server::TOKEN => "ATLAS_SANDBOX_TOKEN",
        server::IMAGES => "--images",
        server::E2B_TEMPLATES => "--e2b-template",
        server::CEILING_TIMEOUT => "--ceiling-timeout",
        server::CEILING_MEMORY => "--ceiling-memory",
        server::CEILING_SCRATCH => "--ceiling-scratch",
        server::CEILING_OUTPUT => "--ceiling-output",
        server::CEILING_BODY => "--ceiling-body",
        agent::MAX_STEPS => "--max-steps",
        agent::MAX_TOKENS => "--max-tokens",
        agent::MODEL => "--model",
        agent::MODEL_TIMEOUT => "--model-timeout",
        agent::PRICE => "--price",
        Setting::TRUST => "SSL_CERT_FILE",
        _ => return None,
    })
}

pub(crate) fn field(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::TIMEOUT => "timeout_s",
        Setting::CPU_LIMIT => "cpu_limit_s",
        Setting::MODE => "mode",
        Setting::MEMORY => "mem_mb",
        Setting::SCRATCH => "scratch_mb",
        Setting::MAX_OUTPUT => "max_output_chars",
        Setting::STDIN => "stdin",
        _ => return None,
    })
}

fn subject(setting: Setting) -> String {
    let name = match setting {
        Setting::CONCURRENCY => Some("the concurrency"),
        Setting::SESSION_IDLE => Some("the idle time in ms"),
        Setting::MAX_SESSIONS | Setting::RUNS_PER_CONTAINER => Some(setting.name()),
        _ => field(setting),
    };
    match (name, flag(setting)) {
        (Some(name), Some(flag)) => format!("{name} ({flag})"),
        (_, flag) => flag.unwrap_or(setting.name()).to_owned(),
    }
}

fn remedy(remedy: &Remedy) -> Option<String> {
    if remedy.setting() == agent::STORE {
        return Some("--no-store".into());
    }
    let mut text = flag(remedy.setting())?.to_owned();
    if let Some(value) = remedy.value() {
        text += &format!(" {value}");
    }
    if let Some(field) = field(remedy.setting()) {
        text += &format!(" ({field})");
    }
    Some(text)
}

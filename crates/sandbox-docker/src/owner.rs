//! Labels that say which process a container belongs to, and whether that process still lives.

use std::{collections::HashMap, fs};

use rustix::{io::Errno, process::Pid};

use crate::sha256;

pub(crate) const LABEL: &str = "atlas.sandbox";
const MACHINE: &str = "atlas.sandbox.machine";
const PID: &str = "atlas.sandbox.pid";
const STARTED: &str = "atlas.sandbox.started";

pub(crate) fn labels() -> HashMap<String, String> {
    let pid = std::process::id().to_string();
    let started = status(&pid).map(|(_, started)| started).unwrap_or_default();
    [(LABEL, "1".into()), (MACHINE, machine()), (PID, pid), (STARTED, started)]
        .map(|(name, value)| (name.to_owned(), value))
        .into()
}

/// Gives `None` for an owner that we cannot see: one on another machine, or in another container.
pub(crate) fn is_alive(labels: &HashMap<String, String>) -> Option<bool> {
    if *labels.get(MACHINE)? != machine() {
        return None;
    }
    let pid = labels.get(PID)?;
    Some(match status(pid) {
        Some((state, started)) => state != "Z" && Some(&started) == labels.get(STARTED),
        None => {
            rustix::process::test_kill_process(Pid::from_raw(pid.parse().ok()?)?)
                != Err(Errno::SRCH)
        }
    })
}

/// Tells apart the places in which a process number means the same process.
fn machine() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    sha256(&[&name, &boot, &namespace.to_string_lossy()])[..16].to_owned()
}

/// A process's state, and its start time, which tells it from a later one with its number.
fn status(pid: &str) -> Option<(String, String)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').map(String::from);
    Some((fields.next()?, fields.nth(18)?))
}

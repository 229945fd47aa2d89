//! What a run may use.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use crate::{Error, Message, Setting};

pub(crate) const MB: u64 = 1 << 20;
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

/// What a run may use. Zero never means unlimited: it is refused.
///
/// ```
/// use std::time::Duration;
///
/// let limits = sandbox_core::Limits::default().with_timeout(Duration::from_secs(30));
/// assert_eq!(limits.memory_mb(), 256);
/// assert!(limits.with_memory_mb(0).validate().is_err());
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Limits {
    timeout: Duration,
    cpu_limit: Option<Duration>,
    memory_mb: u64,
    scratch_mb: u64,
    cpus: f64,
    pids: u64,
    max_output_chars: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            cpu_limit: None,
            memory_mb: 256,
            scratch_mb: 16,
            cpus: 1.0,
            pids: 64,
            max_output_chars: 20_000,
        }
    }
}

impl Limits {
    /// The most that a request's code, input, stdin and files may come to, in bytes.
    pub const MAX_REQUEST_BYTES: u64 = 256 * MB;

    /// The defaults of a [`Workspace`](crate::Workspace): 10 minutes for a command, 1,024 MB of
    /// memory, 512 MB of scratch, 256 processes and 1,000,000 characters of output.
    pub fn workspace() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            memory_mb: 1024,
            scratch_mb: 512,
            pids: 256,
            max_output_chars: 1_000_000,
            ..Self::default()
        }
    }

    /// Sets the wall time, which starts when the code does. The default is 10 s.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets the CPU time of all the code's processes together. By default there is no such limit.
    pub fn with_cpu_limit(self, cpu_limit: Duration) -> Self {
        Self { cpu_limit: Some(cpu_limit), ..self }
    }

    /// Sets the memory, in MiB. Files in scratch count towards it. The default is 256.
    pub fn with_memory_mb(self, memory_mb: u64) -> Self {
        Self { memory_mb, ..self }
    }

    /// Sets the room in `/tmp` beside the files sent, in MiB. The default is 16.
    pub fn with_scratch_mb(self, scratch_mb: u64) -> Self {
        Self { scratch_mb, ..self }
    }

    /// Sets the CPU time per second of wall time. The default is 1.
    pub fn with_cpus(self, cpus: f64) -> Self {
        Self { cpus, ..self }
    }

    /// Sets the number of processes and threads. The default is 64.
    pub fn with_pids(self, pids: u64) -> Self {
        Self { pids, ..self }
    }

    /// Sets how many characters are kept of stdout, and of stderr. The default is 20,000.
    pub fn with_max_output_chars(self, max_output_chars: usize) -> Self {
        Self { max_output_chars, ..self }
    }

    /// The wall time.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The CPU time, if that is limited.
    pub fn cpu_limit(&self) -> Option<Duration> {
        self.cpu_limit
    }

    /// The memory, in MiB.
    pub fn memory_mb(&self) -> u64 {
        self.memory_mb
    }

    /// The room in `/tmp`, in MiB.
    pub fn scratch_mb(&self) -> u64 {
        self.scratch_mb
    }

    /// The CPU time per second of wall time.
    pub fn cpus(&self) -> f64 {
        self.cpus
    }

    /// The number of processes and threads.
    pub fn pids(&self) -> u64 {
        self.pids
    }

    /// How many characters are kept of each output stream.
    pub fn max_output_chars(&self) -> usize {
        self.max_output_chars
    }

    /// Refuses zero and absurd values. A [`Sandbox`](crate::Sandbox) does this for every request.
    pub fn validate(&self) -> Result<(), Error> {
        let times = 0.001..=MAX_TIMEOUT.as_secs_f64();
        within(Setting::TIMEOUT, self.timeout.as_secs_f64(), times.clone(), " seconds")?;
        if let Some(cpu_limit) = self.cpu_limit {
            within(Setting::CPU_LIMIT, cpu_limit.as_secs_f64(), times, " seconds")?;
        }
        within(Setting::MEMORY, self.memory_mb, 32..=1 << 20, " MB")?;
        within(Setting::SCRATCH, self.scratch_mb, 1..=1 << 16, " MB")?;
        within(Setting::CPUS, self.cpus, 0.1..=1024.0, "")?;
        within(Setting::PIDS, self.pids, 4..=32_768, "")?;
        within(Setting::MAX_OUTPUT, self.max_output_chars, 1..=10_000_000, "")
    }

    /// Whether a container made for `other` will do. Time and output are enforced run by run.
    pub(crate) fn same_container(&self, other: &Self) -> bool {
        (self.memory_mb, self.scratch_mb, self.cpus, self.pids)
            == (other.memory_mb, other.scratch_mb, other.cpus, other.pids)
    }

    /// How much may come back in files, and again in figures. Only a sparse or a linked file can
    /// be larger than the memory that holds it, and the host would have to hold all of that.
    pub(crate) fn bytes_out(&self) -> u64 {
        self.scratch_mb.min(self.memory_mb) * MB
    }

    /// Stretches an allowance for our own work in the container to suit its share of a CPU.
    pub(crate) fn slowed(&self, allowance: Duration) -> Duration {
        allowance.div_f64(self.cpus.min(1.0))
    }
}

pub(crate) fn within<T: PartialOrd + Display>(
    setting: Setting,
    value: T,
    range: RangeInclusive<T>,
    unit: &str,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    let text = format!("is {value}; give a value from {low} to {high}{unit}");
    Err(Error::invalid(Message::about(setting, text)))
}

/// A size as people write it.
pub(crate) fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / MB as f64).replace(".0 ", " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_and_absurd_values_are_refused_by_name() {
        let limits = Limits::default();
        assert!(limits.validate().is_ok());
        for (bad, name) in [
            (limits.with_timeout(Duration::ZERO), "timeout"),
            (limits.with_timeout(Duration::MAX), "timeout"),
            (limits.with_cpu_limit(Duration::ZERO), "cpu_limit"),
            (limits.with_memory_mb(0), "memory_mb"),
            (limits.with_memory_mb(u64::MAX), "memory_mb"),
            (limits.with_scratch_mb(0), "scratch_mb"),
            (limits.with_cpus(f64::NAN), "cpus"),
            (limits.with_cpus(-1.0), "cpus"),
            (limits.with_pids(0), "pids"),
            (limits.with_max_output_chars(0), "max_output_chars"),
        ] {
            assert!(bad.validate().unwrap_err().to_string().contains(name), "{bad:?}");
        }
    }
}

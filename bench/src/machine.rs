//! The machine, and what this process has used of it.

use std::{fmt, fs, time::Duration};

use anyhow::{Context, Result};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::Serialize;

#[derive(Serialize)]
pub struct Machine {
    processor: Option<String>,
    cores: usize,
    /// Over the minute before the first row. Other work makes every figure worse.
    load_average: Option<f64>,
}

impl Machine {
    pub fn describe() -> Self {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        Self {
            processor: field("/proc/cpuinfo", "model name"),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            load_average: load.split(' ').next().and_then(|load| load.parse().ok()),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let processor = self.processor.as_deref().unwrap_or("an unknown processor");
        write!(f, "{} cores of {processor}", self.cores)?;
        self.load_average
            .map_or(Ok(()), |load| write!(f, ", load average {load}"))
    }
}

/// User and system time of all threads so far.
pub fn cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(micros.try_into()?))
}

/// The most memory that was resident at once. `getrusage` would start from the parent's peak.
pub fn peak_memory_bytes(process: u32) -> Result<u64> {
    let peak = field(&format!("/proc/{process}/status"), "VmHWM")
        .context("the benchmark needs Linux's /proc")?;
    Ok(peak.trim_end_matches(" kB").parse::<u64>()? * 1024)
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

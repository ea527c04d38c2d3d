//! Runs a program, and says what it cost.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub const BENCHES: &str = env!("CARGO_MANIFEST_DIR");

pub struct Run {
    pub stdout: Vec<u8>,
    pub seconds: f64,
    /// These two include the processes that it waited for.
    pub cpu_seconds: f64,
    pub peak_resident_bytes: u64,
}

#[expect(unsafe_code, reason = "std does not give a child's resource usage")]
pub fn measure(command: &mut Command) -> Result<Run> {
    let started = Instant::now();
    let mut child =
        command.stdout(Stdio::piped()).spawn().with_context(|| format!("cannot run {command:?}"))?;
    let (mut stdout, mut status) = (Vec::new(), -1);
    child.stdout.take().context("no output")?.read_to_end(&mut stdout)?;
    // SAFETY: the usage is plain integers, and both pointers are to locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
        usage
    };
    ensure!(status == 0, "{command:?} failed");
    let cpu_seconds = [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum();
    Ok(Run {
        stdout,
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds,
        peak_resident_bytes: usage.ru_maxrss as u64 * 1024,
    })
}

pub fn median_by<T>(mut all: Vec<T>, key: impl Fn(&T) -> f64) -> T {
    all.sort_by(|first, second| key(first).total_cmp(&key(second)));
    all.swap_remove(all.len() / 2)
}

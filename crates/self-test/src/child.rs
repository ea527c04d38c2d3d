//! What runs in a workload's own process.

use std::time::Duration;

use vramtrace_device::Nvml;

use crate::error::Error;
use crate::process::{READY, Workload, encode_answer};
use crate::workloads::Bench;
use crate::{facts, workloads};

/// How long a workload's process may run. Six of these are a minute.
pub const WORKLOAD_TIME: Duration = Duration::from_secs(10);

/// Runs `workload` and gives its answer to `print`. Only an import has a `handle`.
pub fn run_workload(workload: Workload, uuid: &str, handle: &[u64], print: impl Fn(&str)) {
    let bench = || Bench::new(uuid);
    print(&match workload {
        Workload::Known => encode_answer(bench().and_then(|bench| workloads::known(&bench))),
        Workload::Capture => encode_answer(bench().and_then(|bench| workloads::capture(&bench))),
        Workload::PairTime => encode_answer(bench().and_then(|bench| workloads::pair_time(&bench))),
        Workload::Attached => encode_answer(
            bench().and_then(|bench| workloads::attached(&bench, || print(&format!("{READY}\n")))),
        ),
        Workload::Facts => {
            encode_answer(facts::observe(uuid, |fact| print(&serde_json::json!(fact).to_string())))
        }
        Workload::Import => encode_answer(bench().and_then(|bench| facts::import(&bench, handle))),
        Workload::CountGpus => {
            encode_answer(Nvml::load().and_then(|nvml| nvml.gpu_count()).map_err(Error::from))
        }
    });
}

/// What a workload's process prints when `WORKLOAD_TIME` is up.
pub fn timed_out() -> String {
    encode_answer(Err::<(), _>(Error::TimedOut(WORKLOAD_TIME)))
}

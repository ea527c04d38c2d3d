//! The figures of a whole recording.

use vramtrace_format::{Bytes, Clock, MarkCounts, Provenance, Source};

use super::{HeapReport, HostReport, LogReport, ObjectReport};
use crate::{FailedCalls, Finding, FindingKind, Flaw, HeapName};

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub source: Source,
    /// `None` for a snapshot of vramtrace's own.
    pub provenance: Option<Provenance>,
    pub complete: bool,
    pub flaws: Vec<Flaw>,
    pub has_uses: bool,
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub started_unix_ns: Option<u64>,
    /// Unless `clock` is time, every figure called seconds counts events or samples instead.
    pub duration_seconds: f64,
    pub clock: Clock,
    /// The cap that it was recorded under.
    pub max_size_bytes: Option<Bytes>,
    /// The events until then have rolled off. The figures still cover them.
    pub detail_from_seconds: Option<f64>,
    pub marks: MarkCounts,
    /// The first `cuInit` that failed.
    pub init_failure: Option<FailedCalls>,
    /// What the command under `record` exited with, if that was not zero.
    pub exit_code: Option<i32>,
    /// Why NVML gave no readings.
    pub nvml_error: Option<String>,
    /// The version of a Python whose frames the stacks lack.
    pub unknown_python: Option<String>,
    /// Most of the bytes allocated are at sites without a line number, and a debug file could help.
    pub lacks_lines: bool,
    pub objects: Vec<ObjectReport>,
    pub host: Option<HostReport>,
    /// Most urgent first.
    pub findings: Vec<Finding>,
    /// Those that prove or suggest a leak, and that one of the `findings` tells as part of its cause.
    pub folded_findings: Vec<Finding>,
    /// The outermost heap on each GPU, and last the calls that had no device.
    pub devices: Vec<HeapReport>,
    /// The heaps inside those.
    pub sub_allocators: Vec<HeapReport>,
    pub pinned_host: Option<HeapReport>,
    /// Other processes' memory that this one has mapped.
    pub imported: Option<HeapReport>,
    /// A log has these in place of heaps.
    pub logs: Vec<LogReport>,
}

impl Report {
    /// Scripts look for the kind `leak`, so they get one even where another finding tells of it.
    pub fn findings_for_scripts(&self) -> Vec<&Finding> {
        let leaks = self.folded_findings.iter().filter(|finding| finding.kind() == FindingKind::Leak);
        let mut findings: Vec<_> = self.findings.iter().chain(leaks).collect();
        findings.sort_by_key(|finding| finding.rank());
        findings
    }

    /// The heaps whose leaks are this process's own.
    pub fn own_heaps(&self) -> impl Iterator<Item = &HeapReport> {
        self.tensors().chain(&self.devices).chain(self.programs_sub_allocators()).chain(&self.pinned_host)
    }

    /// The `sub_allocators` that are no framework's.
    pub fn programs_sub_allocators(&self) -> impl Iterator<Item = &HeapReport> {
        self.sub_allocators.iter().filter(|memory| !memory.heap.has_tensors_in_slabs())
    }

    /// The frameworks' heaps among the `sub_allocators`.
    pub fn tensors(&self) -> impl Iterator<Item = &HeapReport> {
        self.sub_allocators.iter().filter(|memory| memory.heap.has_tensors_in_slabs())
    }

    pub fn tensors_in(&self, parent: &HeapReport) -> impl Iterator<Item = &HeapReport> + use<'_> {
        let parent = parent.place();
        self.tensors().filter(move |memory| memory.heap.parents.contains(&parent))
    }

    /// The heap that says most about who uses a GPU: its largest heap of tensors if slabs are most of its
    /// peak, or else the GPU's own.
    pub fn leading<'a>(&'a self, gpu: &'a HeapReport) -> &'a HeapReport {
        let peak = |memory: &HeapReport| memory.held.as_ref().map(|held| held.peak.bytes);
        let is_mostly_slabs =
            gpu.held.as_ref().is_some_and(|held| held.open_slabs.at_peak.0 > held.peak.bytes.0 / 2);
        self.tensors_in(gpu).filter(|_| is_mostly_slabs).max_by_key(|memory| peak(memory)).unwrap_or(gpu)
    }

    pub fn heaps(&self) -> impl Iterator<Item = &HeapReport> {
        self.own_heaps().chain(&self.imported)
    }

    pub fn heap_named(&self, name: &HeapName) -> Option<&HeapReport> {
        self.heaps().find(|memory| memory.heap.name == *name)
    }

    /// The devices that the program asked for memory.
    pub fn gpus(&self) -> impl Iterator<Item = &HeapReport> {
        self.devices.iter().filter(|device| device.has_had_blocks() || device.failed_allocations > 0)
    }

    /// Whether it has samples of whole GPUs in place of calls.
    pub fn is_log(&self) -> bool {
        !self.logs.is_empty()
    }

    /// This log's figures for what is `gpu` in `other`. A job with one GPU may be given another next time.
    pub fn log_like(&self, gpu: &LogReport, other: &Self) -> Option<&LogReport> {
        let is_only_pair = self.logs.len() == 1 && other.logs.len() == 1;
        let is_same_gpu = |own: &&LogReport| is_only_pair || own.device.index == gpu.device.index;
        self.logs.iter().find(is_same_gpu).filter(|own| own.log.memory_track() == gpu.log.memory_track())
    }
}

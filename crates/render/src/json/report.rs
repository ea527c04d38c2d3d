//! `report --json`.

use serde::Serialize;
use vramtrace_analysis::{self as analysis, HeapReport, Moment, Report, job};
use vramtrace_format::{Bytes, Clock, DeviceIndex, MarkCount, Nanos};

use super::codes::Code;
use super::common::{Failure, Flaw, SCHEMA, Site, each, timed};
use super::heap::Heap;
use super::log::LoggedGpu;
use crate::Reported;
use crate::sentences::{self, Wording, caveats};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: Option<&'static str>,
    complete: bool,
    findings: Vec<Finding<'a>>,
    recordings: Vec<Recording<'a>>,
    job_gpus: Vec<SharedGpu<'a>>,
    devices: Vec<Device<'a>>,
    pinned_host: Vec<Heap<'a>>,
    imported: Vec<Heap<'a>>,
    sub_allocators: Vec<Heap<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Device<'a> {
    Recorded(Box<Heap<'a>>),
    Logged(Box<LoggedGpu<'a>>),
}

pub fn report<'a>(
    files: &'a [Reported<'_>],
    job_gpus: &'a [job::SharedGpu],
    at: Option<&Moment>,
) -> impl Serialize + 'a {
    let reports = || files.iter().map(|file| &file.report);
    let heaps = |pick: fn(&Report) -> &[HeapReport]| -> Vec<_> {
        let of_report =
            |(index, report)| pick(report).iter().map(move |heap| Heap::new(index, report, heap, at));
        reports().enumerate().flat_map(of_report).collect()
    };
    let recorded = heaps(|report| &report.devices).into_iter().map(|heap| Device::Recorded(Box::new(heap)));
    let logged = reports().enumerate().flat_map(|(index, report)| {
        report.logs.iter().map(move |gpu| Device::Logged(Box::new(LoggedGpu::new(index, gpu))))
    });
    let findings = reports().enumerate().flat_map(|(index, report)| {
        report
            .findings_for_scripts()
            .into_iter()
            .map(move |finding| Finding::new(index, finding, report.clock))
    });
    Document {
        schema: SCHEMA,
        // One simulated recording makes the whole simulated.
        source: reports().map(|report| report.source).max().map(|source| source.name()),
        complete: reports().all(|report| report.complete),
        findings: findings.collect(),
        recordings: each(files, Recording::new),
        job_gpus: each(job_gpus, SharedGpu::new),
        devices: recorded.chain(logged).collect(),
        pinned_host: heaps(|report| report.pinned_host.as_slice()),
        imported: heaps(|report| report.imported.as_slice()),
        sub_allocators: heaps(|report| &report.sub_allocators),
    }
}

#[derive(Serialize)]
struct Finding<'a> {
    recording: usize,
    kind: &'static str,
    device: Option<DeviceIndex>,
    site: Option<Site<'a>>,
    text: String,
    details: Vec<String>,
    next_step: Option<String>,
}

impl<'a> Finding<'a> {
    fn new(recording: usize, of: &'a analysis::Finding, clock: Clock) -> Self {
        let Wording { text, details, next_step } = sentences::finding(of, clock);
        Self {
            recording,
            kind: of.kind().code(),
            device: of.device(),
            site: of.site().map(Site::new),
            text,
            details,
            next_step,
        }
    }
}

#[derive(Serialize)]
struct Recording<'a> {
    file: String,
    /// How long after the start of its job it began.
    offset_seconds: Option<f64>,
    source: &'static str,
    complete: bool,
    flaws: Vec<Flaw<'a>>,
    pid: Option<u32>,
    program: Option<&'a str>,
    started_unix_ns: Option<u64>,
    duration_seconds: Option<f64>,
    imported_from: Option<&'static str>,
    notes: &'a [String],
    max_size_bytes: Option<Bytes>,
    detail_from_seconds: Option<f64>,
    marks: Vec<Mark<'a>>,
    lists_all_marks: bool,
    init_failure: Option<Failure<'a>>,
    exit_code: Option<i32>,
    nvml_error: Option<&'a str>,
    lacks_lines: bool,
    objects: Vec<Objects<'a>>,
    host: Option<Host>,
}

impl<'a> Recording<'a> {
    fn new(reported: &'a Reported<'_>) -> Self {
        let (of, clock) = (&reported.report, reported.report.clock);
        Self {
            file: reported.file.display().to_string(),
            offset_seconds: timed(clock, reported.offset.map(Nanos::as_seconds)),
            source: of.source.name(),
            complete: of.complete,
            flaws: Flaw::all_of(of),
            pid: of.pid,
            program: of.program.as_deref(),
            started_unix_ns: of.started_unix_ns,
            duration_seconds: timed(clock, of.duration_seconds),
            imported_from: of.provenance.as_ref().map(|provenance| provenance.kind),
            notes: caveats::notes(of),
            max_size_bytes: of.max_size_bytes,
            detail_from_seconds: timed(clock, of.detail_from_seconds),
            marks: each(&of.marks.names, |marked| Mark::new(marked, clock)),
            lists_all_marks: !of.marks.has_dropped_names,
            init_failure: of.init_failure.as_ref().map(|failed| Failure::new(failed, clock)),
            exit_code: of.exit_code,
            nvml_error: of.nvml_error.as_deref(),
            lacks_lines: of.lacks_lines,
            objects: each(&of.objects, Objects::new),
            host: of.host.map(Host::new),
        }
    }
}

#[derive(Serialize)]
struct Mark<'a> {
    name: &'a str,
    count: Option<u64>,
    first_seconds: Option<f64>,
    last_seconds: Option<f64>,
}

impl<'a> Mark<'a> {
    fn new(of: &'a MarkCount, clock: Clock) -> Self {
        Self {
            name: &of.name,
            count: of.count,
            first_seconds: timed(clock, of.first.map(Nanos::as_seconds)),
            last_seconds: timed(clock, of.last.as_seconds()),
        }
    }
}

#[derive(Serialize)]
struct Objects<'a> {
    kind: &'static str,
    created: u64,
    peak: u64,
    live: u64,
    peak_sites: Vec<Creator<'a>>,
    live_sites: Vec<Creator<'a>>,
}

impl<'a> Objects<'a> {
    fn new(of: &'a analysis::ObjectReport) -> Self {
        Self {
            kind: of.kind.code(),
            created: of.created,
            peak: of.peak,
            live: of.live,
            peak_sites: each(&of.peak_sites, Creator::new),
            live_sites: each(&of.live_sites, Creator::new),
        }
    }
}

#[derive(Serialize)]
struct Creator<'a> {
    #[serde(flatten)]
    site: Site<'a>,
    count: u64,
}

impl<'a> Creator<'a> {
    fn new(of: &'a analysis::Creator) -> Self {
        Self { site: Site::new(&of.site), count: of.count }
    }
}

#[derive(Serialize)]
struct Host {
    resident_bytes: Bytes,
    cgroup_used_bytes: Option<Bytes>,
    cgroup_limit_bytes: Option<Bytes>,
}

impl Host {
    fn new(of: analysis::HostReport) -> Self {
        Self {
            resident_bytes: of.resident_bytes,
            cgroup_used_bytes: of.cgroup_used_bytes,
            cgroup_limit_bytes: of.cgroup_limit_bytes,
        }
    }
}

#[derive(Serialize)]
struct SharedGpu<'a> {
    uuid: &'a str,
    name: Option<&'a str>,
    peak_bytes: Bytes,
    is_peak_exact: bool,
    peak_seconds: f64,
    ledger: Option<SharedLedger>,
    processes: Vec<Tenant>,
}

impl<'a> SharedGpu<'a> {
    fn new(of: &'a job::SharedGpu) -> Self {
        Self {
            uuid: &of.uuid,
            name: of.name.as_deref(),
            peak_bytes: of.peak_bytes,
            is_peak_exact: of.is_peak_exact,
            peak_seconds: of.peak_seconds,
            ledger: of.ledger.map(SharedLedger::new),
            processes: each(&of.processes, Tenant::new),
        }
    }
}

#[derive(Serialize)]
struct SharedLedger {
    seconds: f64,
    nvml_bytes: Bytes,
    driver_reserved_bytes: Bytes,
    other_processes_bytes: Bytes,
}

impl SharedLedger {
    fn new(of: job::SharedLedger) -> Self {
        Self {
            seconds: of.seconds,
            nvml_bytes: of.nvml_bytes,
            driver_reserved_bytes: of.driver_reserved_bytes,
            other_processes_bytes: of.other_processes_bytes,
        }
    }
}

#[derive(Serialize)]
struct Tenant {
    recording: usize,
    index: DeviceIndex,
    pid: Option<u32>,
    bytes_at_peak: Option<Bytes>,
    bytes_in_ledger: Option<Bytes>,
}

impl Tenant {
    fn new(of: &job::Tenant) -> Self {
        Self {
            recording: of.recording,
            index: of.index,
            pid: of.pid,
            bytes_at_peak: of.bytes_at_peak,
            bytes_in_ledger: of.bytes_in_ledger,
        }
    }
}

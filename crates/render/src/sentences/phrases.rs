//! Pieces that several sentences and tables share.

use vramtrace_analysis::{HeapName, Report, Site};
use vramtrace_format::{Bytes, Cache, Device, Holding, PeakBounds};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, counted};

use crate::{Label, capitalised};

/// `./server (pid 12)`, or the kind of file where there is no program.
pub fn subject(report: &Report) -> String {
    let kind = report.provenance.as_ref().map(|provenance| provenance.kind);
    let program = report.program.as_deref().or(kind).unwrap_or("unknown program");
    format!("{program}{}", report.pid.map_or(String::new(), |pid| format!(" (pid {pid})")))
}

/// Its subject, and its length if it is more than a moment.
pub fn title(report: &Report) -> String {
    match report.duration_seconds > 1e-6 {
        true => format!("{}, {}", subject(report), report.clock.length(report.duration_seconds)),
        false => subject(report),
    }
}

/// `GPU 0`, `Pinned host memory` or `Device unknown`.
pub fn heading(heap: &HeapName) -> String {
    match heap {
        HeapName::UnknownDevice => "Device unknown".to_owned(),
        HeapName::Tensors(..) => heap.label().into_owned(),
        _ => capitalised(&heap.label()),
    }
}

/// `GPU 0: NVIDIA L4, 22.49 GiB`, with its UUID.
pub fn card(device: &Device) -> String {
    let facts = [device.name.clone(), device.capacity.map(bytes), device.uuid.clone()];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    format!("GPU {}{}{}", device.index.0, if facts.is_empty() { "" } else { ": " }, facts.join(", "))
}

pub fn overlap(bounds: PeakBounds) -> String {
    format!(
        "Calls of several threads overlapped at the peak, so the true peak was between {} and {}.",
        exactly(bounds.lower),
        exactly(bounds.upper)
    )
}

/// `on GPU 0`, or `in pinned host memory`.
pub fn whereabouts(heap: &HeapName) -> String {
    let is_a_device = matches!(heap, HeapName::Gpu(_) | HeapName::UnknownDevice);
    format!("{} {}", if is_a_device { "on" } else { "in" }, heap.label())
}

/// `3 blocks averaging 4.00 GiB`.
pub fn blocks(holding: Holding) -> String {
    match holding.count {
        0 | 1 => counted(holding.count, "block"),
        count => {
            format!("{} averaging {}", counted(count, "block"), bytes(Bytes(holding.bytes.0 / count)))
        }
    }
}

/// `4.00 KiB (4,096 bytes)`.
pub fn exactly(size: Bytes) -> String {
    format!("{} ({})", bytes(size), counted(size.0, "byte"))
}

pub fn bytes_or_unknown(size: Option<Bytes>) -> String {
    size.map_or("unknown".to_owned(), bytes)
}

/// The parts of what a caching allocator has reserved.
pub fn cache_lines(cache: &Cache) -> [(&'static str, Bytes); 4] {
    [
        ("live allocations", cache.requested_bytes),
        ("rounding to blocks", cache.rounding_bytes),
        ("idle, and cannot be given back", cache.fragmented_bytes),
        ("idle, and can be given back", cache.releasable_bytes),
    ]
}

/// The same, where the recording sees the slabs and not what the allocator may do with them.
pub fn slab_lines(cache: &Cache) -> [(&'static str, Bytes); 4] {
    [
        ("live tensors", cache.requested_bytes),
        ("rounding to blocks", cache.rounding_bytes),
        ("fragmented: gaps between tensors", cache.fragmented_bytes),
        ("cached: slabs with no tensor", cache.releasable_bytes),
    ]
}

/// `main.rs:27 → llama.rs:279 → matmul`.
pub fn arrows(site: &Site, steps: &[String]) -> String {
    [&[site.short_label()], steps].concat().join(" → ")
}

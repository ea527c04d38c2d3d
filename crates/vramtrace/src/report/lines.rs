//! Prometheus series for a few lines of each heap.

use std::collections::BTreeMap;

use vramtrace_analysis::{HeapName, HeapReport, Held, Report, Site};
use vramtrace_text::exposition::{Exposition, label};
use vramtrace_text::words::inert;

const MAX_LINES: usize = 10;

type Lines<'a> = Vec<(&'a Site, Option<f64>)>;

pub fn metrics(report: &Report) -> String {
    let heaps =
        || report.own_heaps().filter_map(|memory| Some((labels(report, memory)?, memory.held.as_ref()?)));
    let mut text = Exposition::default();
    let mut family = |name: &str, help: &str, lines: fn(&Held) -> Lines<'_>| {
        // Two files can have one short name, and a series must not come twice.
        let mut series = BTreeMap::<String, f64>::new();
        for (heap, held) in heaps() {
            for (site, value) in lines(held).into_iter().take(MAX_LINES) {
                value.inspect(|value| {
                    *series.entry(format!("{heap},{}", label("line", &inert(site.label())))).or_default() +=
                        value
                });
            }
        }
        text.family(name, "gauge", help, series.into_iter().map(|(labels, value)| (labels, Some(value))));
    };
    family(
        "vramtrace_line_allocated_bytes",
        "Requested bytes of the live blocks of the largest lines.",
        |held| {
            held.live_sites.iter().map(|share| (&share.site, Some(share.holding.bytes.0 as f64))).collect()
        },
    );
    family("vramtrace_line_leaked_bytes", "What each line that leaks has gained.", |held| {
        held.verdicts.growing().map(|leak| (&leak.site, Some(leak.bytes.0 as f64))).collect()
    });
    family("vramtrace_line_leak_bytes_per_second", "How fast each line that leaks has gained.", |held| {
        held.verdicts.growing().map(|leak| (&leak.site, leak.bytes_per_second)).collect()
    });
    let counts = heaps().map(|(heap, held)| (heap, Some(held.verdicts.growing().count())));
    text.family("vramtrace_leaking_lines", "gauge", "How many lines are known to leak.", counts);
    text.into_text()
}

/// `None` for a heap that is not in VRAM.
fn labels(report: &Report, memory: &HeapReport) -> Option<String> {
    let sub_allocator = match &memory.heap.name {
        HeapName::Gpu(_) => None,
        HeapName::Tensors(framework, _) => Some(framework.code()),
        HeapName::SubAllocator(name) => Some(name.as_deref()?),
        _ => return None,
    };
    let device = memory.heap.gpu_or_tensors().map(|index| label("device", &index.0.to_string()));
    let all = [
        Some(label("source", report.source.name())),
        device,
        sub_allocator.map(|name| label("sub_allocator", name)),
    ];
    Some(Vec::from_iter(all.into_iter().flatten()).join(","))
}

//! Runs every diagnosis that a recording has the evidence for.

use vramtrace_format::PlaceSummary;

use super::{
    contexts, evidence, failures, growth, host, idle, logs, no_leaks, objects, one_cause, peak, pools, slabs,
    unexplained,
};
use crate::finding::Fact;
use crate::site_index::SiteIndex;
use crate::{Doubt, Finding, FindingKind, HeapReport, Recording, Report};

/// Most urgent first.
pub fn findings(recording: &Recording, report: &Report, sites: &SiteIndex<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for memory in report.heaps() {
        let Some(place) = recording.place(memory.place()) else { continue };
        let facts = of_heap(recording, report, memory, place, sites);
        findings.extend(facts.into_iter().map(|fact| Finding { heap: Some(memory.heap.clone()), fact }));
    }
    let of_process = |fact| Finding { heap: None, fact };
    findings.extend(report.objects.iter().flat_map(failures::of_objects).map(of_process));
    if report.devices.iter().all(|device| device.held.is_some()) {
        findings.extend(
            report
                .objects
                .iter()
                .flat_map(|of_kind| objects::growth(recording, of_kind, sites))
                .map(of_process),
        );
        one_cause::drop_shadows(report, &mut findings);
        findings
            .extend(contexts::spare(recording, report).filter(|_| !recording.is_joined()).map(of_process));
        findings.extend(host::growth(recording, report, &findings).map(of_process));
    }
    if evidence::has_failed(recording, report) {
        // A run that ended while it was loading says nothing of those lines.
        findings.retain(|finding| !matches!(&finding.fact, Fact::SiteGrowth(growth) if growth.leader.doubt == Some(Doubt::LikeLoading)));
        let is_explained = findings.iter().any(|finding| finding.kind() == FindingKind::OutOfMemory);
        findings.extend(
            evidence::failure(recording).filter(|_| !is_explained).map(Fact::RunFailed).map(of_process),
        );
    } else if report.devices.iter().all(|device| device.held.is_some()) {
        findings.extend(no_leaks::conclude(recording, report, &findings).map(of_process));
    }
    findings.extend(report.logs.iter().filter_map(logs::growth).map(of_process));
    findings.sort_by_key(Finding::rank);
    findings
}

fn of_heap(
    recording: &Recording,
    report: &Report,
    memory: &HeapReport,
    place: &PlaceSummary,
    sites: &SiteIndex<'_>,
) -> Vec<Fact> {
    let mut facts = failures::of_heap(report, memory, place);
    let Some(held) = &memory.held else { return facts };
    facts.extend(growth::of_sites(held));
    facts.extend(idle::in_cache(memory));
    if memory.heap.has_ledger() {
        facts.extend(unexplained::growth(recording, report, place));
        facts.extend(idle::in_driver(report, memory, held, place, sites));
        // These go by every block that the pool has.
        if !recording.is_joined() {
            facts.extend(pools::unusable(place, sites));
        }
    }
    // A cache of pinned memory takes no VRAM, so it matters only while it grows.
    if memory.heap.has_ledger() || held.verdicts.closed_slabs_gained.is_some() {
        facts.extend(slabs::hidden(recording, report, held, place, sites));
    }
    // Who holds a peak that is mostly slabs is told by the tensors in them.
    if memory.heap.gpu_or_tensors().is_some() && report.leading(memory).place() == memory.place() {
        facts.extend(peak::describe(recording, memory, held, place, sites));
    }
    facts.extend(peak::savings(held));
    facts
}

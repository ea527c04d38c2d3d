//! Picks the wording for each kind of fact.

use vramtrace_analysis::finding::Fact;
use vramtrace_analysis::{Finding, HeapName, Owner};
use vramtrace_format::{Clock, ObjectKind};

use super::{
    Wording, code, failures, growth, idle, objects, out_of_memory, peak, pools, summary, unproven, untraced,
};

pub fn finding(finding: &Finding, clock: Clock) -> Wording {
    let heap = finding.heap.as_ref().map_or(&HeapName::UnknownDevice, |heap| &heap.name);
    let owner = finding.heap.as_ref().map_or(Owner::Driver, |heap| heap.owner);
    let has_ledger = finding.heap.as_ref().is_some_and(|heap| heap.has_ledger());
    match &finding.fact {
        Fact::OutOfMemory(shortage) => out_of_memory::shortage(shortage, heap, owner, clock),
        Fact::NoRoomForObject { kind, site, attempts, pile } => {
            objects::no_room(*kind, site, *attempts, pile.as_ref())
        }
        Fact::FailedFrees(failed) => failures::frees(failed),
        Fact::SiteGrowth(growth) if *heap == HeapName::Imported && growth.leader.doubt.is_none() => {
            objects::of_imports(growth::of_sites(growth, heap, has_ledger, clock))
        }
        Fact::UnreleasedHandles(growth) => {
            objects::of_unreleased_handles(growth::of_sites(growth, heap, has_ledger, clock))
        }
        Fact::ObjectsInDoubt { kind, site, count } => objects::in_doubt(*kind, site, *count),
        Fact::ContextsPileUp { pile, refused } => objects::contexts(pile, refused.as_ref()),
        Fact::FragmentedPool { idle, live, seconds, pinner } => {
            pools::fragmented(*idle, *live, *seconds, pinner, heap, clock)
        }
        Fact::FreesOnAnotherStream { frees, most_reserved, most_live } => {
            pools::other_stream(frees, *most_reserved, *most_live, heap)
        }
        Fact::SiteGrowth(growth) => growth::of_sites(growth, heap, has_ledger, clock),
        Fact::ObjectGrowth { kind: ObjectKind::Module, site, count } => code::copies(site, *count),
        Fact::UnidentifiedModules { site, count } => code::unidentified(site, *count),
        Fact::ObjectGrowth { kind, site, count } => objects::growth(*kind, site, *count),
        Fact::UnexplainedGrowth(growth) => untraced::unexplained(growth, heap, clock),
        Fact::LateRise { bytes } => untraced::late_rise(*bytes, heap),
        Fact::DeviceGrowth { device, track, growth, top_riser } => {
            untraced::in_log(*device, *track, growth, top_riser.as_ref(), clock)
        }
        Fact::HostGrowth { resident, bytes_per_second, cgroup } => {
            untraced::host(*resident, *bytes_per_second, *cgroup)
        }
        Fact::IdlePool { idle, live, grown_by } => idle::pool(*idle, *live, grown_by.as_ref(), heap),
        Fact::IdleCache { cache, is_at_peak: false } => idle::cache(cache, heap),
        Fact::IdleCache { cache, is_at_peak: true } => idle::cache_at_peak(cache, heap, owner),
        Fact::IdleGraphMemory { idle, live, executables } => {
            idle::graphs(*idle, *live, executables.as_ref(), heap)
        }
        Fact::SpareContexts { count, bytes, devices, creators } => {
            idle::spare_contexts(*count, *bytes, devices, creators)
        }
        Fact::ContextRemains { bytes } => idle::context(*bytes, heap),
        Fact::RunFailed(failure) => unproven::failed_run(*failure),
        Fact::Unproven(lack) => unproven::lack(lack),
        Fact::NoLeaks(facts) => summary::no_leaks(facts, clock),
        Fact::ClosedSlabs(slabs) => summary::closed_slabs(slabs, heap),
        Fact::SilentSubAllocator { name, bytes } => summary::silent_sub_allocator(name, *bytes, heap),
        Fact::PoolChurn { waits, after_falls, fall, threshold, high_water } => {
            pools::churn([*after_falls, *waits], *fall, *threshold, *high_water, heap)
        }
        Fact::Savings { peak, savings } => peak::savings(*peak, savings, heap),
        Fact::Peak(facts) => peak::holders(facts, heap, clock),
    }
}

//! Makes one finding of those that have one cause.

use vramtrace_format::{Bytes, ObjectKind};

use crate::contexts::{self, ContextPile};
use crate::finding::{Fact, OutOfMemory, SiteGrowth};
use crate::shortage::is_one_pass;
use crate::site_index::SiteIndex;
use crate::{Cause, Culprit, Entry, Finding, FindingKind, ObjectPile, Recording, Report, Site};

/// cudarc keeps two events with each block. This leaves as much again to spare.
const EVENTS_PER_BLOCK: u64 = 4;
/// Contexts are why there is no room for an object if they take one part in this many of the card.
const PILE_DIVISOR: u64 = 10;

/// Drops what would pass for a leak, and is only another finding's or a verdict's shadow.
pub fn drop_shadows(report: &Report, findings: &mut Vec<Finding>) {
    let explains_pool = |finding: &&Finding| {
        matches!(finding.fact, Fact::FreesOnAnotherStream { .. } | Fact::FragmentedPool { .. })
    };
    let explained: Vec<_> = findings.iter().filter(explains_pool).map(Finding::place).collect();
    findings.retain(|finding| match &finding.fact {
        Fact::ObjectGrowth { kind: ObjectKind::Event, site, count }
        | Fact::ObjectsInDoubt { kind: ObjectKind::Event, site, count } => {
            *count > most_blocks(report, site).saturating_mul(EVENTS_PER_BLOCK)
        }
        Fact::UnexplainedGrowth(growth) => {
            growth.entry != Entry::PoolIdle || !explained.contains(&finding.place())
        }
        Fact::IdlePool { .. } => !explained.contains(&finding.place()),
        _ => true,
    });
}

/// Takes out the findings that another one covers. Returns those of them that `check` or a script needs.
pub fn fold(recording: &Recording, findings: &mut Vec<Finding>, sites: &SiteIndex<'_>) -> Vec<Finding> {
    name_unmapped_handles(findings);
    findings.extend(pile_of_contexts(recording, findings, sites).map(|fact| Finding { heap: None, fact }));
    let all = findings.clone();
    let folded = findings.extract_if(.., |finding| all.iter().any(|other| covers(other, finding)));
    let proofs = folded.filter(is_evidence).collect();
    findings.sort_by_key(Finding::rank);
    proofs
}

/// A late rise counts, because it may be more than the objects that cover it, which can be suppressed.
fn is_evidence(finding: &Finding) -> bool {
    matches!(finding.fact, Fact::ObjectGrowth { .. } | Fact::LateRise { .. })
        || finding.kind() == FindingKind::Leak
}

fn covers(whole: &Finding, part: &Finding) -> bool {
    match (&whole.fact, &part.fact) {
        (Fact::OutOfMemory(shortage), _) if shortage.recoveries.is_none() => {
            is_told_by(shortage, whole, part)
        }
        (Fact::NoRoomForObject { pile: Some(pile), .. }, fact) => is_about(pile, fact),
        (Fact::ObjectGrowth { kind: ObjectKind::MemoryPool, .. }, fact) => is_about_idle_pools(fact),
        (Fact::ObjectGrowth { kind: ObjectKind::GraphExecutable, .. }, Fact::LateRise { .. }) => true,
        (Fact::ContextsPileUp { refused, .. }, Fact::NoRoomForObject { .. }) => refused.is_some(),
        (Fact::ContextsPileUp { .. }, fact) => is_about_contexts(fact),
        (
            Fact::UnreleasedHandles(growth),
            Fact::ObjectGrowth { kind: ObjectKind::UnmappedHandle, site, .. },
        ) => growth.members.iter().any(|(member, _)| member.key() == site.key()),
        (Fact::ObjectGrowth { kind: ObjectKind::GreenContext, .. }, Fact::UnexplainedGrowth(growth)) => {
            growth.entry == Entry::Contexts
        }
        (Fact::UnexplainedGrowth(growth), Fact::ObjectGrowth { kind, site, .. }) => {
            let mut creators = growth
                .objects
                .iter()
                .filter(|climb| climb.kind == *kind)
                .flat_map(|climb| &climb.top_creator);
            !matches!(kind, ObjectKind::Context | ObjectKind::GreenContext | ObjectKind::MemoryPool)
                && creators.any(|creator| creator.key() == site.key())
        }
        _ => false,
    }
}

/// `shortage` is the fact of `whole`.
fn is_told_by(shortage: &OutOfMemory, whole: &Finding, part: &Finding) -> bool {
    let (is_same_heap, is_same_gpu) = (whole.place() == part.place(), whole.device() == part.device());
    match (shortage.cause, &part.fact) {
        (_, Fact::ContextRemains { .. }) if is_same_gpu => true,
        (_, Fact::SiteGrowth(growth)) => is_same_heap && repeats_the_cause(shortage, growth),
        (_, fact) if matches!(&shortage.culprit, Some(Culprit::Objects(pile)) if is_about(pile, fact)) => {
            true
        }
        (Cause::Contexts, Fact::ContextsPileUp { .. }) => true,
        (Cause::Contexts, fact) => is_about_contexts(fact),
        (Cause::IdlePool, Fact::IdlePool { .. })
        | (Cause::Fragmentation, Fact::FragmentedPool { .. } | Fact::IdlePool { .. })
        | (Cause::OtherStream, Fact::FreesOnAnotherStream { .. } | Fact::IdlePool { .. })
        | (Cause::GraphMemory, Fact::IdleGraphMemory { .. }) => is_same_gpu,
        (Cause::Fragmentation, Fact::IdleCache { .. }) => is_same_heap,
        _ => false,
    }
}

fn repeats_the_cause(shortage: &OutOfMemory, growth: &SiteGrowth) -> bool {
    let leads = |site: &Site| growth.leader.site.key() == site.key();
    match (&shortage.culprit, growth.leader.doubt) {
        // A leak's own finding has the evidence, which only stranded buffers can do without.
        (Some(Culprit::EverLarger(share)), None) => leads(&share.site) && growth.members.len() == 1,
        (_, None) => false,
        (Some(Culprit::EverLarger(share)), _) => leads(&share.site),
        (Some(Culprit::Gainer { site, .. }), _) => leads(site),
        (Some(Culprit::Burst { holders, .. }), _) => holders.iter().any(|share| leads(&share.site)),
        (_, Some(doubt)) => shortage.cause == Cause::WorkingSet && is_one_pass(doubt),
    }
}

/// Whether it tells only of those objects, or of the memory that they take.
fn is_about(pile: &ObjectPile, fact: &Fact) -> bool {
    match fact {
        Fact::ObjectGrowth { kind, site, .. } => *kind == pile.kind && site.key() == pile.creator.key(),
        _ if pile.kind == ObjectKind::MemoryPool => is_about_idle_pools(fact),
        Fact::UnexplainedGrowth(growth) => growth.entry == Entry::Unexplained,
        Fact::LateRise { .. } => true,
        _ => false,
    }
}

fn is_about_idle_pools(fact: &Fact) -> bool {
    match fact {
        Fact::UnexplainedGrowth(growth) => growth.entry == Entry::PoolIdle,
        _ => matches!(fact, Fact::IdlePool { .. }),
    }
}

fn is_about_contexts(fact: &Fact) -> bool {
    match fact {
        Fact::ObjectGrowth { kind, .. } | Fact::NoRoomForObject { kind, .. } => *kind == ObjectKind::Context,
        Fact::UnexplainedGrowth(growth) => growth.entry == Entry::Contexts,
        Fact::SpareContexts { .. } | Fact::ContextRemains { .. } => true,
        _ => false,
    }
}

/// For contexts that keep coming, or that have left no room for another object.
fn pile_of_contexts(recording: &Recording, findings: &[Finding], sites: &SiteIndex<'_>) -> Option<Fact> {
    let readings = recording.gpus().flat_map(|(_, place)| place.readings.series.with_last());
    let fullest = readings.max_by_key(|reading| reading.sample.contexts)?;
    let pile = contexts::pile(recording, fullest, sites)?;
    let fills_the_card = |pile: &ContextPile| {
        let least = fullest.sample.card.map(|card| Bytes(card.total.0 / PILE_DIVISOR));
        pile.spare_bytes.zip(least).is_some_and(|(spare, least)| spare >= least)
    };
    let is_growing = findings.iter().any(|finding| {
        matches!(&finding.fact, Fact::ObjectGrowth { kind: ObjectKind::Context, site, .. } if site.key() == pile.creator.key())
    });
    let refused = findings.iter().find_map(|finding| match &finding.fact {
        Fact::NoRoomForObject { kind, site, .. } if is_growing || fills_the_card(&pile) => {
            Some((*kind, site.clone()))
        }
        _ => None,
    });
    (is_growing || refused.is_some()).then_some(Fact::ContextsPileUp { pile, refused })
}

fn name_unmapped_handles(findings: &mut [Finding]) {
    let unmapped = findings.iter().filter_map(|finding| match &finding.fact {
        Fact::ObjectGrowth { kind: ObjectKind::UnmappedHandle, site, .. } => Some(site.key()),
        _ => None,
    });
    let unmapped: Vec<_> = unmapped.collect();
    for finding in findings {
        if let Fact::SiteGrowth(growth) = &finding.fact
            && growth.leader.doubt.is_none()
            && unmapped.contains(&growth.leader.site.key())
        {
            finding.fact = Fact::UnreleasedHandles(growth.clone());
        }
    }
}

/// How many blocks a line held at its heaps' peaks, or at the end.
fn most_blocks(report: &Report, site: &Site) -> u64 {
    let held = report.own_heaps().flat_map(|memory| &memory.held);
    let shares = held.flat_map(|held| held.peak_sites.iter().chain(&held.live_sites));
    shares.filter(|share| share.site.key() == site.key()).map(|share| share.holding.count).max().unwrap_or(0)
}

//! An allocation that found no room: its cause, and the advice that follows from that.

use vramtrace_analysis::finding::OutOfMemory;
use vramtrace_analysis::{Cause, Culprit, HeapName, Owner, SiteShare};
use vramtrace_format::{Bytes, Clock, Framework};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted};

use super::{Wording, objects, pools};
use crate::sentences::phrases::blocks;
use crate::{Label, capitalised};

const NAMED_SITES: usize = 3;

pub fn shortage(shortage: &OutOfMemory, heap: &HeapName, owner: Owner, clock: Clock) -> Wording {
    let free = shortage.free.map_or(String::new(), |free| format!(", with {} free", bytes(free)));
    let recovery = match shortage.recoveries {
        None if shortage.earlier_recoveries > 0 => {
            format!(" It had recovered from {}.", counted(shortage.earlier_recoveries, "earlier failure"))
        }
        None => String::new(),
        Some(..=1) => " The program recovered and went on.".to_owned(),
        Some(times) => {
            format!(" The program went on, and recovered from {} in all.", counted(times, "such failure"))
        }
    };
    let subject = match heap {
        HeapName::Tensors(framework, gpu) => {
            format!("{} ran out of memory on GPU {}", framework.name(), gpu.0)
        }
        _ => format!("{} ran out of memory", capitalised(&heap.label())),
    };
    let kind = match (shortage.is_managed, &*shortage.managed_holders) {
        (true, _) => " of managed memory",
        (false, []) => "",
        (false, _) => " of plain memory",
    };
    let text = format!(
        "{subject} at {}: {} asked for {}{kind}{free}.{recovery}",
        clock.moment(shortage.seconds),
        shortage.site.label(),
        bytes(shortage.request),
    );
    // A culprit that is certain says more, and the report lists every holder further down.
    let is_open = matches!(shortage.culprit, None | Some(Culprit::Gainer { .. }));
    let holder = shortage.largest_holder.as_ref().filter(|_| is_open).map(|top| {
        let of = if shortage.managed_holders.is_empty() { "" } else { " of plain memory" };
        let (site, size) = (top.site.label(), bytes(top.holding.bytes));
        format!("The largest holder{of} was {site}: {size} in {}.", blocks(top.holding))
    });
    let fallout = (shortage.fallout > 0)
        .then(|| format!("{} failed afterwards.", counted(shortage.fallout, "more allocation")));
    Wording::new(text)
        .with([format!("The likely cause is {}.", cause(shortage, owner))])
        .with(shortage.culprit.as_ref().map(|found| culprit(found, clock)))
        .with(holder)
        .with(managed(&shortage.managed_holders))
        .with(fallout)
        .next(advice(shortage, owner))
}

fn cause(shortage: &OutOfMemory, owner: Owner) -> String {
    let amount = bytes(shortage.cause_bytes);
    if let Some(Culprit::Objects(pile)) = &shortage.culprit {
        return format!("{}s that pile up, which took up to {amount}", pile.kind.label());
    }
    match shortage.cause {
        Cause::HugeRequest => format!("one huge request, of {amount}"),
        Cause::Leak => format!("a leak, which held {amount}"),
        Cause::StrandedBuffers => format!("{amount} of stranded buffers"),
        Cause::Burst => format!("a burst of short-lived blocks, which held {amount}"),
        Cause::StillGrowing => {
            format!("{amount} that lines gained during the run and kept: either a leak, or a model that does not fit")
        }
        Cause::Earlier => format!("what the process had before the recording began, {amount} of it"),
        Cause::Contexts => "contexts that pile up".to_owned(),
        Cause::IdlePool => format!("an idle pool, which had reserved {amount} that this call could not use"),
        Cause::Fragmentation => {
            format!("fragmentation: {amount} was reserved but idle, in pieces too small for this request")
        }
        Cause::OtherStream => format!("frees on another stream: the pool had {amount} idle, and could not reuse it"),
        Cause::GraphMemory => format!("idle graph memory, {amount} of it"),
        Cause::Managed => format!("managed memory, {amount} of which had moved to the card"),
        Cause::Neighbour => format!("a neighbour: other processes held {amount}"),
        Cause::Unexplained if shortage.may_count_neighbours => {
            format!("{amount} that this process's calls do not explain, which may be another process's")
        }
        Cause::Unexplained => format!("{amount} that no allocation call explains"),
        Cause::WorkingSet => {
            let kind = if shortage.managed_holders.is_empty() { "" } else { " of plain memory" };
            format!("the working set: {amount}{kind} was live, and little or none of it is a proven leak")
        }
        Cause::Unknown if matches!(owner, Owner::Framework(_)) || shortage.free.is_some() => {
            "unknown, as the recording does not show what filled the card".to_owned()
        }
        Cause::Unknown => {
            "unknown, as there is no NVML reading of that instant and the recorded allocations do not fill the card"
                .to_owned()
        }
    }
}

fn culprit(culprit: &Culprit, clock: Clock) -> String {
    match culprit {
        Culprit::Leak(site) => format!("Most of the leak is at {}.", site.label()),
        Culprit::EverLarger(SiteShare { site, holding, .. }) => format!(
            "{} made {} ever larger buffers, {} in all, and kept each of them.",
            site.label(),
            count(holding.count),
            bytes(holding.bytes)
        ),
        Culprit::Importer(site) => {
            format!(
                "{} imports memory and never closes it, which keeps that memory on the card.",
                site.label()
            )
        }
        Culprit::Burst { usual, holders } => {
            format!("They were from {}. The usual level before that was {}.", listed(holders), bytes(*usual))
        }
        Culprit::Gainer { site, bytes: gain, from_seconds, to_seconds } => format!(
            "{} gained most: {} between {} and {}.",
            site.label(),
            bytes(*gain),
            clock.moment(*from_seconds),
            clock.moment(*to_seconds)
        ),
        Culprit::Objects(pile) => objects::leaked(pile),
        Culprit::Contexts(pile) => objects::pile(pile),
        Culprit::Pinner(pinner) => pools::pinned(pinner),
        Culprit::OtherStream(frees) => pools::crossed(frees),
    }
}

fn managed(holders: &[SiteShare]) -> Option<String> {
    let total: Bytes = holders.iter().map(|share| share.holding.bytes).sum();
    (!holders.is_empty()).then(|| {
        format!(
            "The program also had {} of managed memory, from {}. Managed memory can page to the host, so it may \
             exceed the card. Plain memory has to fit.",
            bytes(total),
            listed(holders)
        )
    })
}

fn listed(holders: &[SiteShare]) -> String {
    let named = holders.iter().take(NAMED_SITES);
    let mut parts: Vec<_> =
        named.map(|share| format!("{} ({})", share.site.label(), bytes(share.holding.bytes))).collect();
    parts.extend(
        (holders.len() > NAMED_SITES).then(|| counted((holders.len() - NAMED_SITES) as u64, "more line")),
    );
    match parts.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}

fn advice(shortage: &OutOfMemory, owner: Owner) -> String {
    let advice = match (shortage.cause, &shortage.culprit) {
        (_, Some(Culprit::Objects(pile))) => return objects::destroy_each(pile.kind),
        (_, Some(Culprit::EverLarger(_))) => {
            "Free each buffer when a larger one takes its place, or allocate the largest size once."
        }
        (_, Some(Culprit::Importer(_))) => objects::CLOSE_IMPORTS,
        (_, Some(Culprit::Pinner(_))) => pools::SEPARATE_LIFETIMES,
        (Cause::Leak | Cause::StrandedBuffers, _) => "Fix the leak, which has a finding of its own.",
        (Cause::HugeRequest | Cause::WorkingSet, _)
            if !shortage.is_managed && !shortage.managed_holders.is_empty() =>
        {
            "Ask for less plain memory, make that memory managed too, or use a larger card."
        }
        (Cause::HugeRequest, _) => "Do that work in smaller pieces, or use a larger card.",
        (Cause::Burst, _) => {
            "Limit the size of one input or batch, or work on it in pieces. Freeing each temporary sooner helps too."
        }
        (Cause::StillGrowing, _) => {
            "If the program was still loading, use less memory or a larger card. Otherwise find what keeps the gained blocks."
        }
        (Cause::Contexts, _) => objects::REUSE_A_CONTEXT,
        (Cause::IdlePool, _) => {
            "Synchronise and trim the pool before this call, or lower the pool's release threshold."
        }
        (Cause::Fragmentation, _) if owner == Owner::Framework(Framework::PyTorch) => {
            "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or make tensor sizes vary less."
        }
        (Cause::Fragmentation, _) => "Make tensor sizes vary less.",
        (Cause::OtherStream, _) => pools::ORDER_THE_STREAMS,
        (Cause::GraphMemory, _) => "Call cuDeviceGraphMemTrim after destroying graphs.",
        (Cause::Managed, _) => {
            "Make the plain allocations first, or move managed memory to the host with cuMemPrefetchAsync."
        }
        (Cause::Earlier, _) => {
            "See whether a line is still growing, or record from the start with vramtrace record."
        }
        (Cause::Neighbour, _) => "Stop those processes, or pick another card with CUDA_VISIBLE_DEVICES.",
        (Cause::Unexplained, _) if shortage.may_count_neighbours => {
            "NVML has no figure for this process alone. Run nvidia-smi outside any container, to look for another \
             process on the card."
        }
        (Cause::Unexplained, _) => {
            "Look at the counts of graphs, modules and contexts, under Driver objects."
        }
        (Cause::WorkingSet, _) => "Shrink the largest holders, or use a larger card.",
        (Cause::Unknown, _) if matches!(owner, Owner::Framework(_)) => {
            "Look for a limit that the program set, as with set_per_process_memory_fraction or gpu_mem_limit."
        }
        (Cause::Unknown, _) if shortage.free.is_some() => "See the ledger for what was on the card.",
        (Cause::Unknown, _) => "Record again where NVML is available.",
    };
    advice.to_owned()
}

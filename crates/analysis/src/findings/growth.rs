//! Findings about sites that grow.

use vramtrace_format::{Bytes, ObjectKind, Place, Tag};
use vramtrace_text::ClockWords;

use super::{Finding, FindingKind, name};
use crate::{Basis, Confirmation, Doubt, FreeSite, Leak, MemoryReport, ObjectReport, Verdicts};
use vramtrace_text::words::{bytes, count, counted, seconds};

/// Sites are named one by one up to this many, and then counted.
const NAMED_SITES: usize = 4;
const MAX_LAZY_MODULES: u64 = 32;
const NAMED_STEPS: usize = 2;
const NAMED_TAGS: usize = 6;

pub fn of_memory(memory: &MemoryReport, verdicts: &Verdicts) -> Vec<Finding> {
    let leaders =
        verdicts.leaks.iter().enumerate().filter(|(index, leak)| {
            verdicts.leaks[..*index].iter().all(|earlier| earlier.group != leak.group)
        });
    let finding = |(_, leader): (usize, &Leak)| {
        let group: Vec<_> = verdicts.leaks.iter().filter(|leak| leak.group == leader.group).collect();
        let gained: Bytes = group.iter().map(|leak| leak.bytes).sum();
        let who = match group.len() - 1 {
            0 => leader.site.label(),
            others => {
                format!("{} and {} growing with it", leader.site.label(), counted(others as u64, "site"))
            }
        };
        let members = group
            .iter()
            .filter(|_| group.len() > 1)
            .take(NAMED_SITES)
            .map(|leak| format!("{} gained {}.", leak.site.label(), bytes(leak.bytes)));
        let finding = match leader.doubt {
            Some(doubt) => {
                let (why, settle) = explain(doubt, leader);
                Finding::new(
                    FindingKind::Inconclusive,
                    format!(
                        "Too early to say: {who} gained {} {}, but {why}.",
                        bytes(gained),
                        whereabouts(memory)
                    ),
                )
                .with(leader.per_step.first().map(|kept| {
                    format!(
                        "It kept {} per {}, over {}.",
                        bytes(kept.bytes),
                        kept.step,
                        counted(kept.count, "step")
                    )
                }))
                .next(settle)
            }
            None => leak(memory, leader, &group, &who, gained),
        };
        let details = tags(leader).into_iter().chain(finding.details.clone()).chain(members).collect();
        Finding { details, ..finding.at(&leader.site) }
    };
    leaders.map(finding).collect()
}

fn leak(memory: &MemoryReport, leader: &Leak, group: &[&Leak], who: &str, gained: Bytes) -> Finding {
    let speed: f64 = group.iter().filter_map(|leak| leak.bytes_per_second).sum();
    let until_full = leader
        .seconds_until_full
        .zip(leader.bytes_per_second)
        .map(|(alone, own_speed)| alone * own_speed / speed);
    let per_step = leader.per_step.iter().take(NAMED_STEPS).map(|first| {
        let all = group.iter().flat_map(|leak| &leak.per_step).filter(|each| each.step == first.step);
        format!(" or {} per {}", bytes(all.map(|each| each.bytes).sum()), first.step)
    });
    let room = if matches!(memory.place, Place::SubAllocator(_)) { "its slabs are" } else { "the card is" };
    let text = format!(
        "Leak {}: {who} gained {}, at {}{}.{}",
        whereabouts(memory),
        bytes(gained),
        memory.clock.rate(speed),
        per_step.collect::<String>(),
        until_full.map_or(String::new(), |left| format!(" At that rate {room} full in {}.", seconds(left))),
    );
    let how = leader.count.map_or("as its blocks were replaced by larger ones".to_owned(), |blocks| {
        format!("by {}", counted(blocks, "block"))
    });
    let (from, to) = (memory.clock.moment(leader.from_seconds), memory.clock.moment(leader.to_seconds));
    let evidence = format!(
        "From {from} to {to} its floor rose in {} of {} windows, {how}.",
        leader.rises, leader.windows
    );
    let (holder, next_step) = match (&leader.held_by, leader.never_freed, &leader.siblings_freed_by) {
        (Some(holder), ..) => (
            Some(format!("They were held until shutdown, and freed {}.", freed(holder))),
            "Remove entries from that holder as they are finished with, or bound its size.".to_owned(),
        ),
        (None, Some(ages), siblings) => {
            let siblings =
                siblings.as_ref().map_or("Nor was any other block from this line.".to_owned(), |site| {
                    format!("Their siblings were, {}.", freed(site))
                });
            let (youngest, oldest) =
                (memory.clock.length(ages.youngest_seconds), memory.clock.length(ages.oldest_seconds));
            (
                Some(format!("They were never freed, and are {youngest} to {oldest} old. {siblings}")),
                format!(
                    "Find what keeps the result of {}, or the path on which it is not freed.",
                    leader.site.short_label()
                ),
            )
        }
        (None, None, _) => (None, "Bound the size of that buffer, or reset it between requests.".to_owned()),
    };
    let cross_check = memory.index.filter(|_| memory.cache.is_none()).map(|_| match (leader.nvml, leader.nvml_rise_bytes.unwrap_or_default()) {
        (Confirmation::Confirmed, rise) => {
            let mut ledgers = memory.held.iter().flat_map(|held| &held.end_ledger);
            let caveat = match ledgers.any(|ledger| ledger.process_basis == Basis::Inferred) {
                true => " That is the whole card's rise, as NVML has no figure for this process.",
                false => "",
            };
            format!("NVML confirms it: its floor rose by {} from the first quarter of that time to the last.{caveat}", bytes(rise))
        }
        (Confirmation::InsidePool, _) => {
            "NVML does not show it yet: it is filling memory that its pool had reserved.".to_owned()
        }
        (Confirmation::TooSmall, _) => "It is still too small for NVML to show.".to_owned(),
        (Confirmation::NotConfirmed, rise) => {
            format!("NVML does not confirm it: its floor rose by only {} from the first quarter of that time to the last.", bytes(rise))
        }
        (Confirmation::Unknown, _) => {
            "Whether NVML confirms it is unknown: there are too few readings.".to_owned()
        }
    });
    Finding::new(FindingKind::Leak, text)
        .with([Some(evidence), holder, cross_check].into_iter().flatten())
        .next(next_step)
}

fn whereabouts(memory: &MemoryReport) -> String {
    format!(
        "{} {}",
        if matches!(memory.place, Place::Device(_) | Place::Unknown) { "on" } else { "in" },
        name(memory)
    )
}

/// The tags that at least a quarter of the gain has.
fn tags(leak: &Leak) -> Option<String> {
    let common = leak.tags.iter().filter(|share| {
        share.holding.bytes.0 >= leak.bytes.0 / 4 && ![Tag::OTHER, Tag::DROPPED].contains(&&*share.tag.value)
    });
    let named = common.take(NAMED_TAGS).map(|share| {
        match 100.0 * share.holding.bytes.0 as f64 / leak.bytes.0 as f64 {
            percent if percent < 100.0 => format!("{} ({:.0}%)", share.tag, percent.min(99.0)),
            _ => share.tag.to_string(),
        }
    });
    named.reduce(|list, tag| format!("{list}, {tag}")).map(|list| format!("Its blocks are tagged {list}."))
}

fn freed(FreeSite { site, dropped_type }: &FreeSite) -> String {
    let article = |name: &str| if name.starts_with(['A', 'E', 'I', 'O']) { "an" } else { "a" };
    let dropping = dropped_type
        .as_ref()
        .map_or(String::new(), |name| format!(", by the drop of {} {name}", article(name)));
    format!("at {}{dropping}", site.label())
}

/// Why there is no verdict, and what would give one.
fn explain(doubt: Doubt, leak: &Leak) -> (String, &'static str) {
    match doubt {
        Doubt::TooFewSteps => (
            format!("on too few occasions ({} at most)", leak.rises),
            "Record until it has happened at least five times.",
        ),
        Doubt::JustBegan => ("only near the end".to_owned(), "Record for about twice as long."),
        Doubt::JustStopped => {
            ("it stopped just before the end".to_owned(), "Record for about twice as long.")
        }
        Doubt::Slowing => (
            "ever more slowly, as a cache does while it fills".to_owned(),
            "Record for about three times as long, to see whether it levels off.",
        ),
        Doubt::LikeLoading => (
            "with little else going on, as when weights are loaded".to_owned(),
            match leak.per_step.is_empty() {
                true => "Record the program while it serves some requests.",
                false => "Unless those steps load the model, this is a leak.",
            },
        ),
        Doubt::WithinOneStep => (
            "none of it outlived the outermost step around it".to_owned(),
            "If that step may keep it, as a request keeps its KV pages, all is well. If it lasts long, as a connection does, this is a leak.",
        ),
        Doubt::StepsStopped => (
            "the steps that left it behind stopped coming".to_owned(),
            "If those were a warm-up, all is well. Otherwise record more of them.",
        ),
        Doubt::LikeOneRequest => (
            "it all went together, as one long request's KV cache does".to_owned(),
            "Record several requests, to see whether it is released between them.",
        ),
    }
}

pub fn of_objects(objects: &ObjectReport) -> Vec<Finding> {
    let finding = |leak: &Leak| {
        let text = format!(
            "{} keeps creating {}s and not destroying them: {} so far.",
            leak.site.label(),
            objects.noun(),
            count(leak.bytes.0)
        );
        Finding::new(FindingKind::ObjectGrowth, text)
            .at(&leak.site)
            .next("Destroy them when they are done with, or bound the cache that holds them.")
    };
    // Frameworks load a dozen or two of modules as their kernels are first used.
    let is_notable = |leak: &&Leak| objects.kind != ObjectKind::Module || leak.bytes.0 > MAX_LAZY_MODULES;
    objects.verdicts.growing().filter(is_notable).map(finding).collect()
}

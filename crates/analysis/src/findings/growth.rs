//! Findings about sites that grow.

use vramtrace_format::Bytes;

use super::{Finding, FindingKind, name};
use crate::words::{bytes, count, counted, rate, seconds};
use crate::{Confirmation, Doubt, FreeSite, Leak, MemoryReport, ObjectReport, Verdicts};

/// Sites are named one by one up to this many, and then counted.
const NAMED_SITES: usize = 4;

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
                        "Too early to say: {who} gained {} on {}, but {why}.",
                        bytes(gained),
                        name(memory)
                    ),
                )
                .next(settle)
            }
            None => leak(memory, leader, &group, &who, gained),
        };
        finding.at(&leader.site).with(members)
    };
    leaders.map(finding).collect()
}

fn leak(memory: &MemoryReport, leader: &Leak, group: &[&Leak], who: &str, gained: Bytes) -> Finding {
    let speed: f64 = group.iter().filter_map(|leak| leak.bytes_per_second).sum();
    let until_full = leader
        .seconds_until_full
        .zip(leader.bytes_per_second)
        .map(|(alone, own_speed)| alone * own_speed / speed);
    let text = format!(
        "Leak {} {}: {who} gained {}, at {}.{}",
        if memory.index.is_some() { "on" } else { "in" },
        name(memory),
        bytes(gained),
        rate(speed),
        until_full
            .map_or(String::new(), |left| format!(" At that rate the card is full in {}.", seconds(left))),
    );
    let how = leader.count.map_or("as its blocks were replaced by larger ones".to_owned(), |blocks| {
        format!("by {}", counted(blocks, "block"))
    });
    let (from, to) = (seconds(leader.from_seconds), seconds(leader.to_seconds));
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
            let (youngest, oldest) = (seconds(ages.youngest_seconds), seconds(ages.oldest_seconds));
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
    let cross_check = memory.index.map(|_| match (leader.nvml, leader.nvml_rise_bytes.unwrap_or_default()) {
        (Confirmation::Confirmed, rise) => {
            format!("NVML confirms it: its floor rose by {} from the first quarter of that time to the last.", bytes(rise))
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

fn freed(FreeSite { site, dropped_type }: &FreeSite) -> String {
    let dropping = dropped_type.as_ref().map_or(String::new(), |name| format!(", by the drop of a {name}"));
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
            "Record the program while it serves some requests.",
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
    objects.verdicts.growing().map(finding).collect()
}

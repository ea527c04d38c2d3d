//! Lines whose memory grows.

use vramtrace_analysis::finding::SiteGrowth;
use vramtrace_analysis::{Confirmation, Doubt, FreeSite, HeapName, Leak, Reread};
use vramtrace_format::{Bytes, Clock, Holding};
use vramtrace_text::ClockWords;
use vramtrace_text::words::{bytes, count, counted};

use super::Wording;
use crate::sentences::phrases::{blocks, whereabouts};

const NAMED_SITES: usize = 4;
const NAMED_STEPS: usize = 2;
const NAMED_TAGS: usize = 6;

pub fn of_sites(growth: &SiteGrowth, heap: &HeapName, has_ledger: bool, clock: Clock) -> Wording {
    let (leader, members) = (&growth.leader, &growth.members);
    let who = match members.len().saturating_sub(1) {
        0 => leader.site.label(),
        others => format!("{} and {} growing with it", leader.site.label(), counted(others as u64, "site")),
    };
    let mut wording = match leader.doubt {
        Some(doubt) => {
            let (why, next_step) = explain(doubt, leader);
            let opening = match doubt {
                Doubt::Stopped => "Kept after warm-up",
                Doubt::ReadAgain => "A cache, and no leak so far",
                _ => "Too early to say",
            };
            let text =
                format!("{opening}: {who} gained {} {}, but {why}.", bytes(growth.bytes), whereabouts(heap));
            let per_step = leader.per_step.first().map(|kept| {
                format!(
                    "The line kept {} per {}, over {}.",
                    bytes(kept.bytes),
                    kept.step,
                    counted(kept.count, "step")
                )
            });
            Wording::new(text)
                .with((doubt == Doubt::Stopped).then(|| evidence(growth, clock)))
                .with(per_step)
                .next(next_step)
        }
        None => {
            let (fate, next_step) = fate(leader, clock);
            Wording::new(headline(growth, &who, heap, clock))
                .with([evidence(growth, clock)])
                .with(
                    leader
                        .stopped_with_its_work
                        .then(|| "It stopped then only because the program turned to other work.".to_owned()),
                )
                .with(leader.reread.map(|reread| {
                    format!("None of its {} was read again.", counted(reread.blocks, "older block"))
                }))
                .with(fate)
                .with(has_ledger.then(|| cross_check(growth)))
                .next(next_step)
        }
    };
    wording.details.splice(..0, path(leader).into_iter().chain(tags(growth)));
    let named = members.iter().filter(|_| members.len() > 1).take(NAMED_SITES);
    wording.with(named.map(|(site, gained)| format!("{} gained {}.", site.label(), bytes(*gained))))
}

/// Where the user's line only calls a library, the line inside it is the one that matters.
fn path(leak: &Leak) -> Option<String> {
    let names_a_line = leak
        .steps
        .iter()
        .any(|step| step.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok()));
    names_a_line.then(|| {
        format!("Most of it was allocated through {} → {}.", leak.site.short_label(), leak.steps.join(" → "))
    })
}

fn headline(growth: &SiteGrowth, who: &str, heap: &HeapName, clock: Clock) -> String {
    let per_step = growth.per_step.iter().take(NAMED_STEPS);
    let per_step: String =
        per_step.map(|kept| format!(" or {} per {}", bytes(kept.bytes), kept.step)).collect();
    let room = if let HeapName::SubAllocator(_) = heap { "its slabs are" } else { "the card is" };
    let until_full = growth
        .seconds_until_full
        .map_or(String::new(), |left| format!(" At that rate {room} full in {}.", clock.length(left)));
    format!(
        "Leak {}: {who} gained {}, at {}{per_step}.{until_full}",
        whereabouts(heap),
        bytes(growth.bytes),
        clock.rate(growth.bytes_per_second),
    )
}

fn evidence(SiteGrowth { leader, members, .. }: &SiteGrowth, clock: Clock) -> String {
    let who = if members.len() > 1 { leader.site.short_label() } else { "this line".to_owned() };
    let what = match leader.count {
        Some(count) => format!("left behind {}", blocks(Holding { bytes: leader.bytes, count })),
        None => "kept replacing its blocks with larger ones".to_owned(),
    };
    match [leader.from_seconds, leader.to_seconds].map(|seconds| clock.moment(seconds)) {
        [from, to] if from == to => format!("At {from}, {who} {what}."),
        [from, to] => format!("Between {from} and {to}, {who} {what}."),
    }
}

/// What became of the leaked blocks, and the next step that follows from it.
fn fate(leak: &Leak, clock: Clock) -> (Option<String>, String) {
    match (&leak.held_by, leak.never_freed) {
        (Some(holder), _) if holder.is_pythons_shutdown => (
            Some("Those blocks were kept until Python shut down.".to_owned()),
            format!("Find the list, dict or cache that keeps the result of {}.", leak.site.short_label()),
        ),
        (Some(holder), _) => (
            Some(format!("Those blocks were kept until shutdown, and then freed {}.", freed(holder))),
            "Find the collection that keeps them. Remove each block once it is no longer needed, or limit its size.".to_owned(),
        ),
        (None, Some(ages)) => {
            let others = leak.siblings_freed_by.as_ref().map_or(
                "No other recorded block from this line was freed either.".to_owned(),
                |site| format!("Other blocks from this line were freed {}.", freed(site)),
            );
            let [youngest, oldest] = [ages.youngest_seconds, ages.oldest_seconds].map(|age| clock.length(age));
            (
                Some(format!("Those blocks were never freed, and were {youngest} to {oldest} old at the end. {others}")),
                format!("Find what keeps the result of {}, or the code path that skips the free.", leak.site.short_label()),
            )
        }
        (None, None) => (None, "Limit the size of that buffer, or reset it between requests.".to_owned()),
    }
}

fn cross_check(growth: &SiteGrowth) -> String {
    let rise = bytes(growth.leader.nvml_rise_bytes.unwrap_or_default());
    let period = "between the first and the last quarter of that period";
    match growth.leader.nvml {
        Confirmation::Confirmed if growth.may_count_neighbours => format!(
            "NVML confirms the leak: the whole card's memory rose by {rise} {period}. NVML has no figure for this \
             process alone, so another process may account for the rise."
        ),
        Confirmation::Confirmed => format!("NVML confirms the leak: the process's total memory rose by {rise} {period}."),
        Confirmation::InsidePool => {
            "NVML does not show the leak yet, because it is filling memory that the pool had already reserved.".to_owned()
        }
        Confirmation::TooSmall => "The leak is still too small for NVML to show.".to_owned(),
        Confirmation::NotConfirmed => {
            format!("NVML does not confirm the leak: the process's memory rose by only {rise} {period}.")
        }
        Confirmation::Unknown => "There are too few NVML readings to confirm the leak.".to_owned(),
    }
}

fn tags(growth: &SiteGrowth) -> Option<String> {
    let Bytes(gained) = growth.leader.bytes;
    let named = growth.common_tags.iter().take(NAMED_TAGS).map(|share| {
        match 100.0 * share.holding.bytes.0 as f64 / gained as f64 {
            percent if percent < 100.0 => format!("{} ({:.0}%)", share.tag, percent.min(99.0)),
            _ => share.tag.to_string(),
        }
    });
    named.reduce(|list, tag| format!("{list}, {tag}")).map(|list| format!("The blocks are tagged {list}."))
}

fn freed(FreeSite { site, dropped_type, is_pythons_shutdown }: &FreeSite) -> String {
    if *is_pythons_shutdown {
        return "as Python shut down".to_owned();
    }
    let article = |name: &str| if name.starts_with(['A', 'E', 'I', 'O']) { "an" } else { "a" };
    let dropping = dropped_type
        .as_ref()
        .map_or(String::new(), |name| format!(", when {} {name} was dropped", article(name)));
    format!("at {}{dropping}", site.label())
}

/// Why there is no verdict, and what would give one.
fn explain(doubt: Doubt, leak: &Leak) -> (String, &'static str) {
    let (why, next_step) = match doubt {
        Doubt::TooFewSteps => {
            let why = format!("it grew on too few separate occasions to tell ({} at most)", leak.rises);
            return (why, "Record for longer, until its growth is spread over at least eight occasions.");
        }
        Doubt::ReadAgain => {
            let Reread { blocks, read_again } = leak.reread.unwrap_or(Reread { blocks: 0, read_again: 0 });
            let why =
                format!("{} of its {} were read again", count(read_again), counted(blocks, "older block"));
            return (
                why,
                "Make sure that this cache has a limit. It had not reached one when the recording ended.",
            );
        }
        Doubt::JustBegan => {
            ("it began to grow only near the end of the run", "Record for about twice as long.")
        }
        Doubt::JustStopped => {
            ("it stopped growing just before the end of the run", "Record for about twice as long.")
        }
        Doubt::Slowing => (
            "it grew ever more slowly, as a cache does while it fills",
            "Record for about three times as long, to see whether the memory levels off.",
        ),
        Doubt::LikeLoading => (
            "the program did little else meanwhile, as when it loads weights",
            match leak.per_step.is_empty() {
                true => "Record the program while it serves some requests.",
                false => "Unless those steps load the model, this is a leak.",
            },
        ),
        Doubt::WithinOneStep => (
            "none of that memory outlived the outermost step that it was allocated in",
            "If that step is meant to keep the memory, as a request keeps its KV pages, all is well. If the step lasts \
             long, as a connection does, this is a leak.",
        ),
        Doubt::Stopped => (
            "then it stopped, and none of that memory has been freed or replaced since",
            "Unless that is a full cache or state that is set up once, find what the program did in that period.",
        ),
        Doubt::LikeOnePass => (
            "this may be one pass over a model's layers, or blocks that replace others",
            "Record several requests or training steps. A leak grows with each of them.",
        ),
        Doubt::LikeCache => (
            "it began with the first request and grew at odd times, as a free list or a cache does",
            "Record for longer under steady traffic, to see whether the memory levels off.",
        ),
        Doubt::ReplacesEarlier => (
            "blocks from before the recording were freed meanwhile, so a full cache may only be replacing them",
            "Record for longer, until the earlier blocks have stopped going.",
        ),
        Doubt::LikeLoad => (
            "the line also frees its blocks, so more traffic or a few long lives may explain that",
            "Record for longer under steady traffic, to see whether the memory levels off.",
        ),
        Doubt::LikeOneRequest => (
            "all of that may belong to one long request",
            "Record several requests, to see whether the memory is freed between them.",
        ),
    };
    (why.to_owned(), next_step)
}

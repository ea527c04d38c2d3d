//! Changes that would lower the peak, and the memory that gets no advice.

use vramtrace_analysis::{
    Saving, SavingKind, Savings, Site, Unlogged, Unseen, UseLog, WhyWithheld, Withheld,
};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, count, counted};

use super::phrases::exactly;

/// "`att` from llama.rs:341 is last used at llama.rs:346 and dropped at llama.rs:352. Drop it there, and the peak
/// falls by 2.00 GiB."
pub fn advice(saving: &Saving) -> String {
    let gain = match saving.bytes {
        Bytes(0) => format!("and {} less is live then", bytes(saving.blocks.bytes)),
        gain => format!("and the peak falls by {}", bytes(gain)),
    };
    format!("{} {}, {gain}.", observation(saving), change(saving))
}

pub const PROVISO: &str = "The advice holds for the paths that this run took. A block goes only with its last \
    reference, which may be a view's or the autograd graph's.";

/// The line that makes the blocks and the one that last uses them, with their numbers.
pub fn source_lines(saving: &Saving) -> impl Iterator<Item = (u32, &str)> {
    let used_at = saving.used_at.as_ref().filter(|used_at| **used_at != saving.site);
    [&saving.site].into_iter().chain(used_at).filter_map(|site| site.line.zip(site.source_text.as_deref()))
}

pub fn least_peak(peak: Bytes, savings: &Savings) -> String {
    format!("With all the savings, the peak falls from {} to {}.", bytes(peak), exactly(savings.least_peak))
}

/// `None` if there is nothing to withhold.
pub fn all_withheld(savings: &Savings) -> Option<String> {
    let size = Some(savings.withheld_bytes()).filter(|size| size.0 > 0)?;
    Some(format!(
        "{} that looks unused at the peak gets no advice, because it may be needed unseen.",
        bytes(size)
    ))
}

pub fn withheld(Withheld { why, site, .. }: &Withheld) -> String {
    let at = site.short_label();
    match why {
        WhyWithheld::Unseen(Unseen::UnknownCall) => {
            format!("live during a call at {at} that may have used any block")
        }
        WhyWithheld::Unseen(Unseen::Uploaded) => format!("its address was copied to the GPU at {at}"),
        WhyWithheld::Unseen(Unseen::Stored) => {
            format!("a kernel could have stored its address for the one at {at}")
        }
        WhyWithheld::Unseen(Unseen::Described) => {
            format!("its address went into a tensor map or a texture at {at}")
        }
        WhyWithheld::Unseen(Unseen::Exported) => format!("exported at {at}"),
        WhyWithheld::Unseen(Unseen::Captured) => format!("in a CUDA graph, at {at}"),
        WhyWithheld::Unseen(Unseen::OtherStream) => format!("used on a second stream at {at}"),
        WhyWithheld::Unseen(Unseen::Managed) => format!("managed memory from {at}, which the CPU can read"),
        WhyWithheld::Unseen(Unseen::NoAddress) => format!("an array or virtual memory from {at}"),
        WhyWithheld::Unseen(Unseen::Interrupted) => {
            format!("still live when the program failed or the recording ended ({at})")
        }
        WhyWithheld::Siblings => format!("other blocks from {at} are needed at that point, or may be"),
        WhyWithheld::NoStack => format!("a stack of a block from {at} is missing or cut short"),
    }
}

/// Why there is nothing to list.
pub fn none(savings: &Savings) -> String {
    match savings.unlogged {
        None => "No change is certain to lower the peak.".to_owned(),
        Some(Unlogged::Incomplete) => {
            "Savings need every event of the run, and this recording lacks some. Record a shorter run, with no --max-size.".to_owned()
        }
        Some(Unlogged::TooLong) => format!(
            "Savings are worked out for at most {} allocations, frees and uses. Record fewer requests.",
            count(UseLog::MAX_ENTRIES as u64)
        ),
        Some(Unlogged::NotFollowed) => "The uses of these blocks cannot be seen, so they get no advice.".to_owned(),
    }
}

fn is_plural(saving: &Saving) -> bool {
    saving.variable.is_none() && saving.blocks.count > 1
}

fn label(site: &Option<Site>) -> String {
    site.as_ref().map_or("an unknown line".to_owned(), Site::short_label)
}

fn observation(saving: &Saving) -> String {
    let what = match (&saving.variable, saving.blocks.count) {
        (Some(name), _) => format!("`{name}`"),
        (None, 1) => format!("The block of {}", bytes(saving.blocks.bytes)),
        (None, blocks) => format!("The {}", counted(blocks, "block")),
    };
    let through: String = saving.steps.iter().map(|step| format!(", through {step},")).collect();
    let subject = format!(
        "{what} from {}{through} {}",
        saving.site.short_label(),
        if is_plural(saving) { "are" } else { "is" }
    );
    let (used_at, until) = (label(&saving.used_at), label(&saving.until));
    match saving.kind {
        SavingKind::NeverUsed => format!("{subject} never used."),
        SavingKind::AllocatedEarly if saving.is_in_loop => {
            format!("{subject} not used until {until}, and there more than once.")
        }
        SavingKind::AllocatedEarly => format!("{subject} first used at {until}."),
        SavingKind::IdleAcrossPeak => format!("{subject} idle from {used_at} until {until}."),
        SavingKind::FreedLate => {
            let fate = match (&saving.on_return_of, &saving.until) {
                (Some(function), _) => format!("dropped when {function} returns"),
                (None, Some(_)) if saving.until == saving.used_at => {
                    "dropped at the end of that statement".to_owned()
                }
                (None, Some(_)) => format!("dropped at {until}"),
                (None, None) => "kept until the end".to_owned(),
            };
            match saving.is_never_read {
                _ if saving.is_in_loop => format!("{subject} used more than once at {used_at}, and {fate}."),
                true => format!("{subject} written at {used_at}, never read, and {fate}."),
                false => format!("{subject} last used at {used_at} and {fate}."),
            }
        }
    }
}

fn change(saving: &Saving) -> String {
    let it = if is_plural(saving) { "them" } else { "it" };
    let after = match &saving.within_line {
        _ if saving.is_in_loop => "after the last time".to_owned(),
        Some(callee) => format!("right after that line's call to {callee}"),
        None if saving.kind == SavingKind::IdleAcrossPeak => "in between".to_owned(),
        None => "there".to_owned(),
    };
    match saving.kind {
        SavingKind::NeverUsed => format!("Do not allocate {it}"),
        SavingKind::AllocatedEarly if saving.is_in_loop => {
            format!("Allocate {it} before the first time")
        }
        SavingKind::AllocatedEarly => format!("Allocate {it} there"),
        SavingKind::IdleAcrossPeak => format!("Move {it} to the host {after}, or make {it} again later"),
        SavingKind::FreedLate => format!("Drop {it} {after}"),
    }
}

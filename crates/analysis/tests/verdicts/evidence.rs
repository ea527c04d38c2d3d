//! The verdicts other than a doubt, and the figures that come with a leak.

use vramtrace_analysis::{FindingKind, FreeSite, Verdict};
use vramtrace_format::{Bytes, Place};

use crate::programs::{healthy, judge, leaking};
use crate::support::*;

fn freed_at(free: &Option<FreeSite>) -> Option<&str> {
    free.as_ref().map(|free| line_of(&free.site))
}

#[test]
fn weights_are_one_off_and_temporaries_have_no_verdict() {
    let mut run = Run::loaded();
    run.serve_cleanly(200);
    let judged = run.exit();
    let verdicts = ["weights", "hidden", "scratch"].map(|line| judged.verdict(line));
    assert_eq!(verdicts, [Some(Verdict::OneOff), None, None]);
    judged.assert_all_clear();
}

#[test]
fn a_cache_that_filled_is_a_plateau() {
    let judged = judge(healthy::lru_cache, 1);
    assert_eq!(judged.verdict("cache"), Some(Verdict::Plateau));
    judged.assert_all_clear();
}

#[test]
fn a_workspace_that_settled_is_one_off() {
    let judged = judge(healthy::workspace_doubles_then_settles, 1);
    assert_eq!(judged.verdict("workspace"), Some(Verdict::OneOff));
    judged.assert_all_clear();
}

#[test]
fn a_leak_has_its_size_its_rate_and_the_time_until_the_card_is_full() {
    let mut run = Run::loaded();
    run.serve_and_keep(500, 4 * MIB);
    let judged = run.exit();
    judged.assert_leaks_at("kept");
    let leak = judged.leak("kept");
    assert_eq!((leak.bytes, leak.count), (Bytes(2000 * MIB), Some(500)));
    // A hundred requests a second.
    let rate = (400 * MIB) as f64;
    assert_near(leak.bytes_per_second.unwrap(), rate, 0.02);
    let room = CARD_BYTES - CONTEXT_BYTES - WEIGHT_BYTES - 2000 * MIB;
    assert_near(leak.seconds_until_full.unwrap(), room as f64 / rate, 0.02);
}

#[test]
fn a_leak_says_when_it_grew_and_idle_time_does_not_dilute_its_rate() {
    let mut run = Run::loaded();
    run.wait_micros(20_000_000);
    run.serve_and_keep(500, 4 * MIB);
    run.wait_micros(20_000_000);
    let judged = run.exit();
    judged.assert_leaks_at("kept");
    let leak = judged.leak("kept");
    assert_near(leak.from_seconds, 20.0, 0.01);
    assert_near(leak.to_seconds, 25.0, 0.01);
    assert_near(leak.bytes_per_second.unwrap(), (400 * MIB) as f64, 0.02);
    let ages = leak.never_freed.unwrap();
    assert_near(ages.oldest_seconds, 25.0, 0.01);
    assert_near(ages.youngest_seconds, 20.0, 0.01);
}

#[test]
fn a_large_first_block_is_warm_up_and_not_part_of_the_leak() {
    let mut run = Run::loaded();
    run.alloc("kept", GIB);
    run.serve_and_keep(500, MIB);
    let judged = run.exit();
    judged.assert_leaks_at("kept");
    assert!((480 * MIB..=500 * MIB).contains(&judged.leak("kept").bytes.0), "{:?}", judged.leak("kept"));
}

#[test]
fn a_leak_that_is_dropped_at_exit_names_its_holder() {
    let judged = judge(leaking::map_dropped_at_exit, 1);
    let leak = judged.leak("leak");
    assert_eq!((freed_at(&leak.held_by), leak.never_freed), (Some("holder"), None));
}

#[test]
fn a_leak_that_is_never_freed_names_where_the_other_blocks_were() {
    let judged = judge(leaking::rare_error_path, 1);
    let leak = judged.leak("leak");
    assert_eq!((freed_at(&leak.held_by), freed_at(&leak.siblings_freed_by)), (None, Some("sibling")));
    let ages = leak.never_freed.unwrap();
    assert!(ages.oldest_seconds > ages.youngest_seconds);
}

#[test]
fn a_buffer_that_is_regrown_gains_bytes_and_no_blocks() {
    let (mut run, mut history) = (Run::loaded(), None);
    run.serve(500, |run, request| {
        let outgrown = history.replace(run.alloc("history", (request + 1) * MIB));
        run.free_all("outgrown", outgrown);
    });
    let judged = run.exit();
    judged.assert_leaks_at("history");
    let leak = judged.leak("history");
    assert_eq!(leak.count, None);
    assert!((470 * MIB..=500 * MIB).contains(&leak.bytes.0), "{leak:?}");
}

#[test]
fn lines_that_grow_together_are_one_finding() {
    let judged = judge(leaking::two_together, 1);
    assert_eq!((judged.growing().len(), judged.lines_in(FindingKind::Leak)), (2, vec!["leak"]));
}

#[test]
fn lines_that_grow_at_different_times_are_findings_of_their_own_with_the_larger_first() {
    let mut run = Run::loaded();
    run.serve(600, |run, request| {
        run.alloc("from the start", MIB);
        if request >= 300 {
            run.alloc("from halfway", 8 * MIB);
        }
    });
    assert_eq!(run.exit().lines_in(FindingKind::Leak), ["from halfway", "from the start"]);
}

#[test]
fn a_leak_is_split_by_the_tags_of_its_blocks() {
    let mut run = Run::loaded();
    run.serve(400, |run, request| {
        let tenant = if request % 4 == 0 { "small" } else { "large" };
        run.tagged("tenant", tenant, |run| run.alloc("kept", MIB));
    });
    let judged = run.exit();
    let tags = judged.leak("kept").tags.iter().map(|share| (&*share.tag.value, share.holding.bytes.0));
    assert_eq!(Vec::from_iter(tags), [("large", 300 * MIB), ("small", 100 * MIB)]);
}

#[test]
fn pinned_host_memory_leaks_too() {
    let mut run = Run::loaded();
    run.serve(200, |run, _| _ = run.alloc_in(Memory::PinnedHost, "staging", MIB));
    let judged = run.exit();
    judged.assert_leaks_at("staging");
    assert_eq!(judged.growing(), [("staging", Place::PinnedHost)]);
}

#[test]
fn pinned_buffers_that_are_set_up_before_the_work_do_not() {
    let mut run = Run::loaded();
    for _buffer in 0..50 {
        run.alloc_in(Memory::PinnedHost, "staging", MIB);
    }
    run.serve_cleanly(200);
    run.exit().assert_all_clear();
}

#[test]
fn pages_leak_inside_a_slab_that_does_not_grow() {
    let mut run = Run::loaded();
    run.slab("slab", GIB);
    run.serve(256, |run, _| _ = run.alloc_in(Memory::Page, "page", MIB));
    let judged = run.exit();
    judged.assert_leaks_at("page");
    assert_eq!(judged.verdict("slab"), Some(Verdict::OneOff));
    // The slab is what fills: a quarter of it went in 2.56 s.
    assert_near(judged.leak("page").seconds_until_full.unwrap(), 3.0 * 2.56, 0.02);
}

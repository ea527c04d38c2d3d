//! Each reason to withhold a verdict, beside a run that has the evidence which was missing.
//! The two doubts that need steps are in `steps.rs`.

use vramtrace_analysis::{Doubt, Verdict};

use crate::programs::{healthy, judge};
use crate::support::{Judged, MIB, Run};

/// A server that keeps a block after those of its requests that `is_kept` picks.
fn keeping(requests: u64, is_kept: impl Fn(u64) -> bool) -> Judged {
    let mut run = Run::loaded();
    run.serve(requests, |run, request| {
        if is_kept(request) {
            run.alloc("kept", MIB);
        }
    });
    run.exit()
}

#[test]
fn three_requests_are_too_few() {
    keeping(3, |_| true).assert_in_doubt("kept", Doubt::TooFewSteps);
    keeping(8, |_| true).assert_leaks_at("kept");
}

#[test]
fn three_occasions_in_a_long_run_are_too_few() {
    keeping(900, |request| request % 300 == 250).assert_in_doubt("kept", Doubt::TooFewSteps);
    keeping(1800, |request| request % 300 == 250).assert_leaks_at("kept");
}

#[test]
fn growth_that_just_began_needs_a_longer_run() {
    keeping(1000, |request| request >= 900).assert_in_doubt("kept", Doubt::JustBegan);
    keeping(2000, |request| request >= 900).assert_leaks_at("kept");
}

#[test]
fn growth_that_stopped_is_a_finding_unless_it_was_warm_up() {
    keeping(1000, |request| request < 920).assert_in_doubt("kept", Doubt::JustStopped);
    keeping(2000, |request| request < 920).assert_in_doubt("kept", Doubt::Stopped);
    keeping(6000, |request| (900..1100).contains(&request)).assert_in_doubt("kept", Doubt::Stopped);
    let warm_up = keeping(2000, |request| request < 200);
    assert_eq!(warm_up.verdict("kept"), Some(Verdict::Plateau));
    warm_up.assert_all_clear();
}

#[test]
fn growth_that_slows_may_be_a_cache_that_fills() {
    // The total goes with the square root of the requests.
    let total = |requests: u64| (100 * requests).isqrt();
    keeping(2000, |request| total(request + 1) > total(request)).assert_in_doubt("kept", Doubt::Slowing);
    keeping(2000, |request| request % 5 == 0).assert_leaks_at("kept");
}

#[test]
fn growth_with_nothing_else_going_on_may_be_loading() {
    const TENSORS: [&str; 4] = ["queries", "keys", "values", "norm"];
    let load_and_serve = |requests| {
        let mut run = Run::new();
        for tensor in TENSORS.repeat(32) {
            run.alloc(tensor, 32 * MIB);
        }
        run.serve_cleanly(requests);
        run.exit()
    };
    let (unused, used) = (load_and_serve(0), load_and_serve(100));
    for tensor in TENSORS {
        unused.assert_in_doubt(tensor, Doubt::LikeLoading);
        assert_eq!(used.verdict(tensor), Some(Verdict::OneOff));
    }
    used.assert_all_clear();
}

#[test]
fn blocks_that_are_regrown_in_step_may_be_one_request() {
    judge(healthy::one_long_request, 1).assert_in_doubt("kv", Doubt::LikeOneRequest);
    judge(healthy::kv_regrown_within_requests, 1).assert_all_clear();
}

#[test]
fn blocks_that_go_by_the_usual_free_may_be_one_request() {
    judge(healthy::last_request_is_the_longest, 1).assert_in_doubt("page", Doubt::LikeOneRequest);
    judge(healthy::kv_paged_within_requests, 1).assert_all_clear();
}

#[test]
fn growth_that_just_began_in_a_light_loop_is_not_taken_for_loading() {
    let mut run = Run::loaded();
    for request in 0..300 {
        let scratch = run.alloc("scratch", 64 * MIB);
        run.free("scratch freed", scratch);
        if request >= 275 {
            run.alloc("kept", MIB);
        }
    }
    run.exit().assert_in_doubt("kept", Doubt::JustBegan);
}

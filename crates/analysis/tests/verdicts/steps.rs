//! What a program's own steps add to a verdict. Most tests judge the same calls with and without.

use std::collections::VecDeque;

use vramtrace_analysis::{Doubt, Verdict};

use crate::support::{Block, Judged, MIB, Run};

/// Each request is a step, and keeps a block if `is_kept` picks it.
fn serve_in_steps(run: &mut Run, requests: u64, is_kept: impl Fn(u64) -> bool) {
    for request in 0..requests {
        run.step("request", |run| {
            run.work();
            if is_kept(request) {
                run.alloc("kept", MIB);
            }
        });
    }
}

fn keeping_in_steps(requests: u64, is_kept: impl Fn(u64) -> bool) -> Judged {
    let mut run = Run::loaded();
    serve_in_steps(&mut run, requests, is_kept);
    run.exit()
}

/// The name of each kind of step, the bytes that `kept` kept per step, and the number of steps.
fn per_step(judged: &Judged) -> Vec<(&str, u64, u64)> {
    judged.leak("kept").per_step.iter().map(|each| (&*each.step, each.bytes.0, each.count)).collect()
}

fn token(run: &mut Run) -> Block {
    run.work();
    run.alloc("page", MIB)
}

/// Each request takes a page for each of its tokens, and frees them all before it ends.
fn paged_requests(lengths: &[u64], token: impl Fn(&mut Run) -> Block) -> Judged {
    let mut run = Run::loaded();
    for length in lengths {
        run.step("request", |run| {
            let pages: Vec<_> = (0..*length).map(|_| token(run)).collect();
            run.free_all("pages freed", pages);
        });
    }
    run.exit()
}

#[test]
fn a_leak_is_given_per_step() {
    let judged = keeping_in_steps(200, |_| true);
    judged.assert_leaks_at("kept");
    assert_eq!(per_step(&judged), [("request", MIB, 200)]);
}

#[test]
fn a_leak_in_some_steps_is_spread_over_all() {
    let judged = keeping_in_steps(400, |request| request % 4 == 0);
    judged.assert_leaks_at("kept");
    assert_eq!(per_step(&judged), [("request", MIB / 4, 400)]);
}

#[test]
fn a_leak_is_given_for_inner_and_outer_steps() {
    let mut run = Run::loaded();
    for _request in 0..50 {
        run.step("request", |run| {
            for _token in 0..4 {
                run.step("token", |run| run.serve_and_keep(1, MIB));
            }
        });
    }
    assert_eq!(per_step(&run.exit()), [("request", 4 * MIB, 50), ("token", MIB, 200)]);
}

#[test]
fn three_steps_in_a_row_that_each_keep_a_block_are_a_leak() {
    keeping_in_steps(3, |_| true).assert_leaks_at("kept");
    assert_eq!(keeping_in_steps(2, |_| true).growing(), []);
}

#[test]
fn steps_do_not_make_a_leak_of_growth_that_just_began_stopped_or_slows() {
    keeping_in_steps(1000, |request| request >= 900).assert_in_doubt("kept", Doubt::JustBegan);
    keeping_in_steps(1000, |request| request < 920).assert_in_doubt("kept", Doubt::JustStopped);
    let total = |requests: u64| (100 * requests).isqrt();
    keeping_in_steps(2000, |request| total(request + 1) > total(request))
        .assert_in_doubt("kept", Doubt::Slowing);
}

#[test]
fn scattered_steps_that_keep_blocks_evenly_settle_a_doubt() {
    let after_much_other_work = |serve: fn(&mut Run)| {
        let mut run = Run::loaded();
        run.serve_cleanly(1800);
        serve(&mut run);
        run.exit()
    };
    after_much_other_work(|run| run.serve_and_keep(200, MIB)).assert_in_doubt("kept", Doubt::JustBegan);
    after_much_other_work(|run| serve_in_steps(run, 200, |request| request % 4 == 0)).assert_leaks_at("kept");
}

#[test]
fn steps_do_not_make_a_leak_of_loading() {
    let mut run = Run::new();
    for _layer in 0..32 {
        run.step("layer", |run| ["queries", "keys", "values", "norm"].map(|line| run.alloc(line, 32 * MIB)));
    }
    run.exit().assert_in_doubt("keys", Doubt::LikeLoading);
}

#[test]
fn blocks_that_never_outlive_a_step_have_no_verdict_however_long_the_last_step() {
    let judged = paged_requests(&[10, 10, 10, 400], token);
    assert_eq!(judged.verdict("page"), None);
    judged.assert_all_clear();
}

#[test]
fn blocks_that_outlive_only_inner_steps_are_in_doubt() {
    paged_requests(&[10, 10, 10, 400], |run| run.step("token", token))
        .assert_in_doubt("page", Doubt::WithinOneStep);
}

#[test]
fn growth_within_the_only_step_is_in_doubt() {
    paged_requests(&[400], token).assert_in_doubt("page", Doubt::WithinOneStep);

    let mut run = Run::loaded();
    run.unfinished_step("connection", |run| run.serve_and_keep(400, MIB));
    run.exit().assert_in_doubt("kept", Doubt::WithinOneStep);
}

#[test]
fn steps_that_pile_up_are_a_leak() {
    let (mut run, mut queue) = (Run::loaded(), VecDeque::new());
    run.serve(400, |run, _| {
        queue.extend([(); 2].map(|()| run.unfinished_step("request", |run| run.alloc("queued", MIB))));
        let (step, block) = queue.pop_front().unwrap();
        run.free("served", block);
        run.end_step(step);
    });
    run.exit().assert_leaks_at("queued");
}

#[test]
fn a_few_steps_that_keep_blocks_are_a_warm_up_and_many_are_a_leak() {
    let before_other_work = |requests| {
        let mut run = Run::loaded();
        serve_in_steps(&mut run, requests, |_| true);
        run.serve_cleanly(600);
        run.exit()
    };
    let warm_up = before_other_work(40);
    assert_eq!(warm_up.verdict("kept"), Some(Verdict::Plateau));
    warm_up.assert_all_clear();

    let judged = before_other_work(300);
    judged.assert_leaks_at("kept");
    assert!(judged.leak("kept").stopped_with_its_work);
    assert_eq!(per_step(&judged), [("request", MIB, 300)]);
}

#[test]
fn a_cache_whose_entries_outlive_their_steps_is_a_plateau() {
    let (mut run, mut cache) = (Run::loaded(), VecDeque::new());
    for _request in 0..600 {
        run.step("request", |run| {
            run.work();
            cache.push_back(run.alloc("cache", MIB));
            if cache.len() > 50 {
                run.free_all("evicted", cache.pop_front());
            }
        });
    }
    let judged = run.exit();
    assert_eq!(judged.verdict("cache"), Some(Verdict::Plateau));
    judged.assert_all_clear();
}

#[test]
fn a_workspace_from_the_first_step_is_one_off() {
    let judged = keeping_in_steps(200, |request| request == 0);
    assert_eq!(judged.verdict("kept"), Some(Verdict::OneOff));
    judged.assert_all_clear();
}

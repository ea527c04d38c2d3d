//! A leak repeats with the program's own cycle, by the clock of its work. "No leaks" needs that cycle too.

use std::collections::VecDeque;

use vramtrace_analysis::FindingKind::*;
use vramtrace_analysis::{Doubt, Verdict};
use vramtrace_format::ObjectKind;

use crate::support::*;

const LAYERS: u64 = 48;

fn with_model() -> Run {
    let mut run = Run::new();
    for _layer in 0..LAYERS {
        run.alloc("weights", 64 * MIB);
    }
    run
}

/// The gradients stay until the next step, and so does the optimiser's state from the first.
fn train(run: &mut Run, steps: u64, mut after_each: impl FnMut(&mut Run)) {
    let mut gradients = Vec::new();
    for step in 0..steps {
        run.free_all("zero_grad", gradients.drain(..));
        let activations: Vec<_> = (0..LAYERS).map(|_| launched(run, "activation", 16 * MIB)).collect();
        for activation in activations.into_iter().rev() {
            gradients.push(launched(run, "gradient", 64 * MIB));
            run.free("activation used", activation);
        }
        for _tensor in 0..LAYERS {
            if step == 0 {
                run.alloc("moment", 64 * MIB);
            }
            let update = launched(run, "update", 64 * MIB);
            run.free("update applied", update);
        }
        after_each(run);
    }
}

fn launched(run: &mut Run, line: Line, bytes: u64) -> Block {
    let block = run.alloc(line, bytes);
    run.launch(5);
    block
}

/// A pool grows for the first request, and the others need nothing new.
fn pool_that_never_frees(hides_launches: bool) -> Judged {
    let mut run = Run::loaded();
    run.hides_launches = hides_launches;
    for request in 0..300 {
        for _batch in 0..40 {
            if request == 0 {
                run.alloc_in(Memory::Plain, "pool", 16 * MIB);
            }
            run.launch(3);
            run.wait_micros(100);
        }
    }
    run.exit()
}

#[test]
fn a_pool_that_grew_and_then_served_is_a_plateau() {
    let judged = pool_that_never_frees(false);
    assert_eq!(judged.verdict("pool"), Some(Verdict::Plateau));
    judged.assert_all_clear();
}

#[test]
fn where_launches_are_not_counted_that_pool_is_neither_accused_nor_cleared() {
    pool_that_never_frees(true).assert_in_doubt("pool", Doubt::LikeLoading);
}

#[test]
fn one_training_step_is_no_leak_and_no_proof_either() {
    for hides_launches in [false, true] {
        let mut run = with_model();
        run.hides_launches = hides_launches;
        train(&mut run, 1, |_| {});
        let judged = run.exit();
        assert_eq!(judged.growing(), []);
        assert!(judged.has(Inconclusive) && !judged.has(NoLeaks), "{:?}", judged.kinds());
    }
}

#[test]
fn many_training_steps_are_judged() {
    let trained = |keeps_loss: bool| {
        let mut run = with_model();
        train(&mut run, 20, |run| _ = keeps_loss.then(|| run.alloc("loss", 4)));
        run.exit()
    };
    assert_eq!(trained(false).kinds()[0], NoLeaks);
    trained(true).assert_leaks_at("loss");
}

#[test]
fn one_pass_that_keeps_a_block_for_each_layer_is_no_leak() {
    let passes = |count| {
        let mut run = with_model();
        for _layer in 0..count * LAYERS {
            for line in ["queries", "scores", "feed-forward"] {
                let block = launched(&mut run, line, 32 * MIB);
                run.free("used", block);
            }
            run.alloc("keys", MIB);
        }
        run.exit()
    };
    passes(1).assert_in_doubt("keys", Doubt::LikeOnePass);
    passes(10).assert_leaks_at("keys");
}

#[test]
fn one_pass_that_keeps_nothing_proves_nothing() {
    let passes = |count| {
        let mut run = with_model();
        for _layer in 0..count * LAYERS {
            let block = launched(&mut run, "scores", 32 * MIB);
            run.free("used", block);
        }
        run.exit()
    };
    assert_eq!(passes(1).kinds(), [Inconclusive, Peak]);
    passes(10).assert_all_clear();
}

#[test]
fn blocks_that_replace_others_are_no_leak() {
    let mut run = Run::loaded();
    let mut earlier: Vec<_> = (0..400).map(|_| run.alloc("earlier state", 8 * MIB)).collect();
    run.serve(400, |run, _| {
        run.alloc("new state", 8 * MIB);
        run.free_all("replaced", earlier.pop());
    });
    run.exit().assert_in_doubt("new state", Doubt::LikeOnePass);
}

#[test]
fn more_blocks_are_load_unless_each_also_lives_longer() {
    let with_life = |life: fn(u64) -> u64| {
        let (mut run, mut open, random) = (Run::loaded(), VecDeque::new(), Random::new(1));
        run.serve(2000, |run, request| {
            if random.between(0, 2000) < 200 + request {
                open.push_back((request + life(request), run.alloc("session", MIB)));
            }
            while open.front().is_some_and(|(end, _)| *end <= request) {
                run.free_all("closed", open.pop_front().map(|(_, block)| block));
            }
        });
        run.exit()
    };
    with_life(|_| 70).assert_all_clear();
    with_life(|request| request / 2).assert_leaks_at("session");
}

#[test]
fn a_buffer_that_doubles_for_ever_is_a_leak() {
    for requests in [1100, 1500, 2000] {
        let (mut run, mut buffer) = (Run::loaded(), None);
        run.serve(requests, |run, request| {
            if request.is_power_of_two() {
                let outgrown = buffer.replace(run.alloc("history", 2 * request * MIB));
                run.free_all("outgrown", outgrown);
            }
        });
        run.exit().assert_leaks_at("history");
    }
}

#[test]
fn a_leak_that_stopped_because_its_work_did_is_a_leak() {
    let mut run = Run::loaded();
    run.serve_and_keep(400, MIB);
    other_work(&mut run);
    let judged = run.exit();
    judged.assert_leaks_at("kept");
    assert!(judged.leak("kept").stopped_with_its_work && judged.leak("kept").seconds_until_full.is_none());
}

#[test]
fn a_free_list_under_rising_traffic_is_not_called_a_leak() {
    let (mut run, random, mut blocks) = (Run::loaded(), Random::new(2), 0);
    run.serve(2000, |run, request| {
        while blocks < random.between(1, 3 + request / 100) {
            blocks += 1;
            run.alloc("free list", MIB);
        }
    });
    let judged = run.exit();
    assert_eq!((judged.growing(), judged.has(NoLeaks)), (vec![], false));
}

#[test]
fn a_failed_run_is_not_cleared_and_its_leak_is_still_found() {
    let mut loading = Run::new();
    for _tensor in 0..200 {
        loading.alloc("weights", 64 * MIB);
    }
    assert_eq!(loading.exit_with(1).kinds(), [RunFailed, Peak]);

    let serving = |leaks: bool, code| {
        let mut run = Run::loaded();
        run.serve(200, |run, _| _ = leaks.then(|| run.alloc("kept", MIB)));
        run.exit_with(code).kinds()
    };
    assert_eq!(serving(false, 1), [RunFailed, Peak]);
    assert_eq!(serving(true, 1), [Leak, RunFailed, Peak]);
    assert_eq!(serving(false, 130), [NoLeaks, Peak]);
}

#[test]
fn no_leaks_needs_work_after_the_last_gain() {
    let with_requests_after = |requests| {
        let mut run = Run::loaded();
        run.serve_cleanly(200);
        run.alloc("late", GIB);
        run.serve_cleanly(requests);
        run.exit()
    };
    assert_eq!(with_requests_after(0).lines_in(Inconclusive), ["late"]);
    with_requests_after(20).assert_all_clear();
}

#[test]
fn two_requests_that_each_keep_a_block_are_not_cleared() {
    let mut run = Run::loaded();
    for _request in 0..2 {
        run.alloc("kept", GIB);
        run.serve_cleanly(32);
    }
    run.exit().assert_in_doubt("kept", Doubt::TooFewSteps);
}

#[test]
fn no_leaks_needs_readings() {
    let mut run = Run::with_nvml(Nvml::Nothing);
    run.serve_cleanly(200);
    assert_eq!(run.exit().kinds(), [Inconclusive, Peak]);
}

#[test]
fn a_model_that_one_line_loads_just_before_the_exit_is_no_leak() {
    let mut run = Run::new();
    for tensor in 0..700 {
        run.alloc("weights", if tensor % 40 < 20 { 16 * MIB } else { 4 * KIB });
    }
    run.exit().assert_in_doubt("weights", Doubt::LikeLoading);
}

#[test]
fn state_from_the_first_step_does_not_hide_a_leak_on_the_same_line() {
    let mut run = Run::loaded();
    run.serve(30, |run, step| {
        run.alloc("step", MIB);
        run.enter("optimiser");
        (0..if step == 0 { 8 } else { 0 }).for_each(|_| _ = run.alloc("step", MIB));
        run.leave();
    });
    let judged = run.exit();
    judged.assert_leaks_at("step");
    assert_eq!(judged.leak("step").count, Some(30));
}

#[test]
fn a_late_import_is_no_host_growth() {
    let mut run = Run::loaded();
    run.serve_cleanly(20);
    for _module in 0..600 {
        run.heap_bytes += MIB;
        run.wait_micros(10_000);
    }
    run.serve_cleanly(20);
    run.exit().assert_all_clear();
}

fn other_work(run: &mut Run) {
    for _batch in 0..8000 {
        let block = run.alloc("other work", MIB);
        run.free("other work done", block);
    }
}

#[test]
fn light_or_few_requests_that_kept_blocks_before_other_work_are_not_cleared() {
    for (requests, temporaries) in [(3000, 1), (500, 1), (60, 8)] {
        let mut run = Run::loaded();
        for _request in 0..requests {
            for _ in 0..temporaries {
                let block = launched(&mut run, "scratch", 20 * MIB);
                run.free("used", block);
            }
            run.alloc("kept", 8 * MIB);
        }
        other_work(&mut run);
        let judged = run.exit();
        assert_eq!(judged.suspects(), [("kept", (requests < 3000).then_some(Doubt::Stopped))]);
    }
}

#[test]
fn a_load_in_the_middle_is_a_finding_unless_it_replaces_one() {
    let reloading = |frees_the_old: bool| {
        let mut run = Run::new();
        let old: Vec<_> = (0..40).map(|_| run.alloc("weights", 64 * MIB)).collect();
        run.serve_cleanly(400);
        (0..40).for_each(|_| _ = run.alloc("new weights", 64 * MIB));
        run.free_all("unloaded", old.into_iter().filter(|_| frees_the_old));
        run.serve_cleanly(400);
        run.exit()
    };
    reloading(false).assert_in_doubt("new weights", Doubt::Stopped);
    assert_eq!(reloading(true).kinds()[0], NoLeaks);
}

#[test]
fn a_pool_of_events_is_set_up_and_a_spell_of_streams_is_not() {
    let mut run = Run::loaded();
    (0..2000).for_each(|_| _ = run.create("pool", ObjectKind::Event));
    run.serve_cleanly(300);
    run.exit().assert_all_clear();

    let mut run = Run::loaded();
    run.serve(900, |run, request| {
        _ = (300..500).contains(&request).then(|| run.create("stream", ObjectKind::Stream))
    });
    assert_eq!(run.exit().lines_in(Inconclusive), ["stream"]);
}

#[test]
fn running_out_of_memory_in_the_first_pass_is_no_leak() {
    let mut run = with_model();
    loop {
        let block = launched(&mut run, "scratch", 100 * MIB);
        if run.try_alloc_in(Memory::Pool, "activation", 2 * GIB).is_none() {
            break;
        }
        run.free("used", block);
    }
    run.exit().assert_in_doubt("activation", Doubt::LikeOnePass);
}

#[test]
fn a_sweep_over_sizes_is_no_leak_and_a_buffer_that_quadruples_is_not_cleared() {
    let mut run = Run::loaded();
    for size in 1..=20 {
        let buffer = run.alloc("buffer", size * 64 * MIB);
        run.serve_cleanly(30);
        run.free("measured", buffer);
    }
    assert_eq!(run.exit().growing(), []);

    let (mut run, mut buffer) = (Run::loaded(), None);
    run.serve(3500, |run, request| {
        if request.is_power_of_two() && request.ilog2() % 2 == 0 {
            let outgrown = buffer.replace(run.alloc("history", 4 * request * MIB));
            run.free_all("outgrown", outgrown);
        }
    });
    assert_eq!(run.exit().suspects().len(), 1);
}

#[test]
fn the_phases_of_one_step_on_one_line_are_no_leak_together() {
    let mut run = with_model();
    for phase in ["backward", "first moments", "second moments"] {
        run.enter(phase);
        for _tensor in 0..150 {
            for _ in 0..2 {
                let block = launched(&mut run, "temporary", 8 * MIB);
                run.free("used", block);
            }
            run.alloc("step", 8 * MIB);
        }
        run.leave();
    }
    run.exit().assert_in_doubt("step", Doubt::LikeOnePass);
}

#[test]
fn a_block_for_each_replay_of_a_graph_is_a_leak() {
    let with_each = |work: fn(&mut Run)| {
        let mut run = Run::loaded();
        for _request in 0..100 {
            work(&mut run);
            run.alloc("kept", MIB);
        }
        run.wait_micros(1_000_000);
        run.exit()
    };
    with_each(Run::launch_graph).assert_leaks_at("kept");
    with_each(|run| run.launch(1)).assert_in_doubt("kept", Doubt::LikeLoading);
}

#[test]
fn a_flat_loop_is_one_pass_unless_each_round_waits_for_its_result() {
    let rounds = |count, waits: bool| {
        let mut run = Run::new();
        run.alloc("weights", 4 * GIB);
        for _ in 0..count {
            let scratch = launched(&mut run, "scratch", 80 * MIB);
            run.alloc("kept", 50 * MIB);
            run.free("used", scratch);
            waits.then(|| run.synchronise());
        }
        run.exit()
    };
    rounds(32, false).assert_in_doubt("kept", Doubt::LikeOnePass);
    rounds(32, true).assert_leaks_at("kept");
    rounds(200, false).assert_leaks_at("kept");
}

#[test]
fn a_spell_after_long_work_in_place_is_no_warm_up() {
    let mut run = Run::loaded();
    for request in 0..1500 {
        run.launch(140);
        (450..650).contains(&request).then(|| run.alloc("kept", MIB));
    }
    run.exit().assert_in_doubt("kept", Doubt::Stopped);
}

#[test]
fn a_leak_that_fills_the_card_is_found_after_two_recoveries() {
    let mut run = Run::loaded();
    let mut spares: Vec<_> = (0..2).map(|_| run.alloc("spare", GIB)).collect();
    for _request in 0..400 {
        run.launch(200);
        if run.try_alloc_in(Memory::Plain, "kept", GIB / 2).is_none() {
            run.free_all("made room", spares.pop());
        }
    }
    assert_eq!(run.exit().leak("kept").verdict, Verdict::Growing);
}

#[test]
fn light_requests_that_copy_in_and_out_are_no_load() {
    let mut run = Run::loaded();
    for request in 0..3000 {
        (request < 900).then(|| run.alloc("kept", 8 * MIB));
        run.copy();
        run.launch(2);
        run.copy();
    }
    run.exit().assert_in_doubt("kept", Doubt::Stopped);
}

#[test]
fn a_long_cleanup_hides_no_leak() {
    let (mut run, mut map) = (Run::loaded(), Vec::new());
    run.serve(2000, |run, _| map.push(run.alloc("kept", 4 * MIB)));
    for block in map {
        run.launch(2);
        run.free("dropped", block);
    }
    run.exit().assert_leaks_at("kept");
}

#[test]
fn gigabytes_that_come_after_warm_up_are_no_set_up() {
    let mut run = Run::loaded();
    run.serve(1000, |run, request| _ = (request == 500).then(|| run.alloc("late", 8 * GIB)));
    run.exit().assert_in_doubt("late", Doubt::Stopped);
}

#[test]
fn one_pass_with_a_loop_over_heads_is_no_leak() {
    let mut run = with_model();
    for _layer in 0..LAYERS {
        run.alloc("keys", 64 * MIB);
        for _head in 0..16 {
            let scores = launched(&mut run, "scores", MIB);
            run.free("used", scores);
        }
    }
    run.copy();
    run.exit().assert_in_doubt("keys", Doubt::LikeOnePass);
}

#[test]
fn a_cache_that_began_to_evict_near_the_end_is_no_leak() {
    let (mut run, mut entries) = (Run::loaded(), VecDeque::new());
    run.serve(3000, |run, request| {
        run.free_all("evicted", entries.pop_front_if(|_| request >= 2600));
        entries.push_back(run.alloc("cache", 4 * MIB));
    });
    assert_eq!(run.exit().growing(), []);
}

#[test]
fn buffers_for_each_batch_size_are_not_stranded() {
    let mut run = Run::new();
    (1..=24).for_each(|size| _ = run.alloc("buckets", size * 8 * MIB));
    run.exit().assert_in_doubt("buckets", Doubt::LikeLoading);
}

/// The scheduler decides where a window ends, and so whether it parts a staging buffer from its free.
#[test]
fn a_staged_load_is_set_up_wherever_its_windows_end() {
    for seed in 0..300 {
        let mut run = Run::on_a_noisy_machine(seed);
        let tensors =
            [("tables", 2, 16 * MIB), ("attention", 32, MIB / 2), ("mlp", 24, MIB), ("norms", 17, 1024)];
        for (kind, count, bytes) in tensors {
            run.enter(kind);
            for _ in 0..count {
                let staged = run.alloc("staged", 2 * bytes);
                run.wait_micros(if seed % 3 == 0 && kind == "tables" { u64::from(seed) } else { 0 });
                run.alloc("weights", bytes);
                run.free("converted", staged);
            }
            run.leave();
        }
        for _ in 0..360 + seed % 50 {
            let temporary = run.alloc("temporary", 1024);
            run.free("used", temporary);
        }
        let judged = run.exit();
        assert!(judged.suspects().is_empty(), "seed {seed}: {:?}", judged.suspects());
    }
}

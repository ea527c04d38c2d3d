//! Each kind of finding, beside a similar run in which it must stay quiet. The two kinds for
//! running out of memory are in `out_of_memory.rs`.

use vramtrace_analysis::FindingKind::*;
use vramtrace_format::{
    Bytes, CallResult, CardMemory, Chunk, Event, EventIndex, EventRun, Nanos, Note, ObjectKind, Telemetry,
};

use crate::support::*;

/// Five seconds of serving.
fn serving(after_each: impl FnMut(&mut Run, u64)) -> Judged {
    let mut run = Run::loaded();
    run.serve(500, after_each);
    run.exit()
}

/// Something happens once, after the tenth request.
fn serving_after(mut event: impl FnMut(&mut Run)) -> Judged {
    serving(|run, request| {
        if request == 10 {
            event(run);
        }
    })
}

#[test]
fn a_leak_takes_the_place_of_the_all_clear() {
    assert_eq!(serving(|run, _| _ = run.alloc("kept", MIB)).kinds(), [Leak, Peak]);
    serving_after(|run| _ = run.alloc("kept", MIB)).assert_all_clear();
}

#[test]
fn a_program_that_allocates_nothing_is_not_cleared() {
    let mut run = Run::new();
    run.wait_micros(1_000_000);
    assert_eq!(run.exit().kinds(), []);
}

#[test]
fn the_peak_names_its_largest_holder() {
    let with_spike = |bytes| {
        serving_after(|run| {
            let spike = run.alloc_in(Memory::Plain, "spike", bytes);
            run.free("spike freed", spike);
        })
    };
    assert_eq!(with_spike(2 * WEIGHT_BYTES).lines_in(Peak), ["spike"]);
    assert_eq!(with_spike(WEIGHT_BYTES / 2).lines_in(Peak), ["weights"]);
}

#[test]
fn a_failed_free_matters_unless_the_driver_is_shutting_down() {
    const INVALID_CONTEXT: CallResult = CallResult(201);
    const DEINITIALIZED: CallResult = CallResult(4);
    let failing_with = |result| {
        serving_after(|run| {
            let block = run.alloc("buffer", MIB);
            run.try_free("drop", block, result);
        })
    };
    let judged = failing_with(INVALID_CONTEXT);
    assert_eq!((judged.kinds(), judged.lines_in(FailedFrees)), (vec![FailedFrees, Peak], vec!["drop"]));
    failing_with(DEINITIALIZED).assert_all_clear();
}

#[test]
fn growth_that_no_call_shows_is_unexplained_unless_it_is_a_neighbours() {
    assert_eq!(serving(|run, _| run.card().hidden_bytes += MIB).kinds(), [UnexplainedGrowth, Peak]);
    serving(|run, _| run.card().neighbour_bytes += MIB).assert_all_clear();
}

#[test]
fn unexplained_growth_points_at_the_objects_that_climb_with_it() {
    let judged = serving(|run, _| {
        run.create("instantiate", ObjectKind::GraphExecutable);
        run.card().hidden_bytes += 2 * MIB;
    });
    assert_eq!(judged.lines_in(UnexplainedGrowth), ["instantiate"]);
}

#[test]
fn one_unexplained_jump_is_inconclusive_late_in_the_run_and_nothing_early_in_it() {
    let jump_at =
        |when| serving(|run, request| run.card().hidden_bytes = u64::from(request >= when) * 64 * MIB);
    assert_eq!(jump_at(400).kinds(), [Inconclusive, Peak]);
    jump_at(10).assert_all_clear();
}

#[test]
fn unexplained_memory_that_comes_and_goes_is_not_growth() {
    serving(|run, request| run.card().hidden_bytes = u64::from(request % 5 == 0) * request * MIB)
        .assert_all_clear();
}

#[test]
fn objects_grow_unless_they_are_destroyed() {
    for kind in [ObjectKind::Stream, ObjectKind::GraphExecutable] {
        let judged = serving(|run, _| _ = run.create("create", kind));
        assert_eq!(judged.kinds(), [ObjectGrowth, Peak]);
        assert_eq!(judged.lines_in(ObjectGrowth), ["create"]);

        let destroyed = serving(|run, _| {
            let object = run.create("create", kind);
            run.free("destroy", object);
        });
        destroyed.assert_all_clear();
    }
}

#[test]
fn host_memory_grows_unless_it_is_only_starting_up() {
    assert_eq!(serving(|run, _| run.heap_bytes += MIB).kinds(), [HostGrowth, Peak]);
    serving(|run, request| run.heap_bytes += u64::from(request < 100) * MIB).assert_all_clear();

    let mut brief = Run::loaded();
    brief.serve(100, |run, _| run.heap_bytes += MIB);
    brief.exit().assert_all_clear();

    let mut importing = Run::new();
    importing.alloc("weights", GIB);
    for _ in 0..600 {
        importing.heap_bytes += MIB;
        importing.wait_micros(10_000);
    }
    importing.serve_cleanly(50);
    importing.exit().assert_all_clear();
}

#[test]
fn a_leak_of_pinned_memory_is_not_host_growth_as_well() {
    assert_eq!(serving(|run, _| _ = run.alloc_in(Memory::PinnedHost, "staging", MIB)).warnings(), [Leak]);
}

#[test]
fn a_monitors_log_shows_a_card_that_climbs_and_not_one_that_steps_up() {
    let log = |used_bytes: fn(u64) -> u64| {
        let sample = |second: u64| {
            let card =
                CardMemory { used: Bytes(used_bytes(second)), reserved: Bytes(0), total: Bytes(CARD_BYTES) };
            let telemetry = Telemetry { card: Some(card), ..Telemetry::default() };
            Event::Note(Nanos(second * 1_000_000_000), Box::new(Note::Telemetry(telemetry)))
        };
        Judged::new([Chunk::Events(EventRun {
            first: EventIndex(0),
            events: (0..300).map(sample).collect(),
        })])
    };
    assert_eq!(log(|second| GIB + second * 8 * MIB).kinds(), [DeviceGrowth]);
    assert_eq!(log(|second| if second < 150 { GIB } else { 4 * GIB }).kinds(), []);
}

#[test]
fn idle_memory_is_no_leak_and_is_named_until_it_is_trimmed() {
    for (memory, kind) in [(Memory::Pool, IdlePool), (Memory::Graph, IdleGraphMemory)] {
        let after_spike = |bytes, is_trimmed| {
            serving_after(|run| {
                let spike = run.alloc_in(memory, "spike", bytes);
                run.free("spike freed", spike);
                if is_trimmed {
                    run.card().trim();
                }
            })
        };
        let idle = after_spike(8 * GIB, false);
        assert_eq!(idle.kinds(), [NoLeaks, kind, Peak]);
        if kind == IdlePool {
            assert_eq!(idle.lines_in(IdlePool), ["spike"]);
        }
        after_spike(8 * GIB, true).assert_all_clear();
        after_spike(WEIGHT_BYTES / 8, false).assert_all_clear();
    }
}

#[test]
fn a_pool_that_empties_only_at_exit_is_not_idle() {
    let mut run = Run::new();
    let weights = run.alloc("weights", 8 * GIB);
    run.serve_cleanly(100);
    run.free("shutdown", weights);
    run.exit().assert_all_clear();
}

#[test]
fn a_few_contexts_that_are_slow_to_create_are_not_growth() {
    let with_workers = |count| {
        let mut run = Run::new();
        run.alloc("weights", GIB);
        for _ in 0..count {
            run.create("worker", ObjectKind::Context);
            (0..30).for_each(|_| run.wait_micros(10_000));
        }
        run.exit().warnings()
    };
    assert_eq!([with_workers(3), with_workers(8)], [[SpareContexts, Inconclusive]; 2]);
    assert_eq!(with_workers(40)[0], ObjectGrowth);
}

#[test]
fn a_context_is_spare_unless_the_program_needs_it_to_allocate() {
    assert_eq!(
        serving_after(|run| _ = run.create("worker", ObjectKind::Context)).warnings(),
        [SpareContexts]
    );
    assert_eq!(
        serving_after(|run| [1, 0].into_iter().for_each(|gpu| run.use_device(gpu))).warnings(),
        [SpareContexts]
    );

    let on_both_gpus = serving_after(|run| {
        run.use_device(1);
        run.alloc("second model", GIB);
        run.use_device(0);
    });
    assert_eq!(on_both_gpus.kinds(), [NoLeaks, Peak, Peak]);
}

#[test]
fn only_the_slab_is_visible_until_its_sub_allocator_reports_blocks() {
    assert_eq!(serving_after(|run| run.slab("slab", GIB)).warnings(), [ClosedSlabs]);
    let reporting = serving_after(|run| {
        run.slab("slab", GIB);
        let page = run.alloc_in(Memory::Page, "page", MIB);
        run.free("page freed", page);
    });
    reporting.assert_all_clear();
}

#[test]
fn only_slabs_are_visible_under_a_frameworks_caching_allocator() {
    let judged = serving_after(|run| _ = run.alloc("c10::cuda::CUDACachingAllocator::malloc", GIB));
    assert_eq!(judged.warnings(), [ClosedSlabs]);
}

#[test]
fn the_context_remains_once_everything_is_given_back() {
    let unloaded_for = |micros| {
        let mut run = Run::new();
        let weights = run.alloc("weights", 8 * GIB);
        run.serve_cleanly(100);
        run.free("unload", weights);
        run.card().trim();
        run.wait_micros(micros);
        run.exit()
    };
    assert_eq!(unloaded_for(1_000_000).warnings(), [ContextRemains]);
    unloaded_for(0).assert_all_clear();
}

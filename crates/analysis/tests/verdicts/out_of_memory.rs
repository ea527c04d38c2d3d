//! The cause that is given for running out of memory. `Fragmentation` is missing because it needs a
//! caching allocator's figures, which driver calls do not have.

use vramtrace_analysis::FindingKind::{OutOfMemory, RecoveredOutOfMemory};
use vramtrace_analysis::{Cause, Culprit};
use vramtrace_format::{Bytes, ObjectKind};

use crate::support::*;

/// A plain allocation, which cannot use what is idle in a pool.
#[track_caller]
fn be_refused(run: &mut Run, line: Line, bytes: u64) {
    assert!(run.try_alloc_in(Memory::Plain, line, bytes).is_none(), "{bytes} bytes fit");
}

/// Ends the run with a request that does not fit. Gives the cause, and how much that takes.
#[track_caller]
fn cause_of_refusing(mut run: Run, bytes: u64) -> (Cause, u64) {
    be_refused(&mut run, "refused", bytes);
    let judged = run.exit();
    assert_eq!((judged.kinds()[0], judged.lines_in(OutOfMemory)), (OutOfMemory, vec!["refused"]));
    let [shortage] = judged.shortages()[..] else { panic!("{:#?}", judged.shortages()) };
    assert_eq!(
        (line_of(&shortage.site), shortage.bytes, shortage.recovered),
        ("refused", Bytes(bytes), false)
    );
    (shortage.cause, shortage.cause_bytes.0)
}

/// A healthy server with a KV cache of this size beside its weights.
fn serving(cache_bytes: u64) -> Run {
    let mut run = Run::loaded();
    run.alloc_in(Memory::Plain, "kv cache", cache_bytes);
    run.serve_cleanly(100);
    run.card().trim();
    run
}

fn use_once(run: &mut Run, memory: Memory, bytes: u64) {
    let spike = run.alloc_in(memory, "spike", bytes);
    run.free("spike freed", spike);
}

#[test]
fn one_huge_request() {
    assert_eq!(cause_of_refusing(serving(40 * GIB), 50 * GIB), (Cause::HugeRequest, 50 * GIB));
}

#[test]
fn the_working_set() {
    assert_eq!(cause_of_refusing(serving(76 * GIB), 2 * GIB), (Cause::WorkingSet, 76 * GIB + WEIGHT_BYTES));
}

#[test]
fn a_leak() {
    let mut run = serving(37 * GIB);
    run.serve_and_keep(320, 128 * MIB);
    assert_eq!(cause_of_refusing(run, GIB), (Cause::Leak, 40 * GIB));
}

#[test]
fn a_small_leak_is_not_blamed_for_a_card_that_was_nearly_full() {
    let mut run = serving(77 * GIB);
    run.serve_and_keep(320, MIB);
    assert_eq!(cause_of_refusing(run, 256 * MIB).0, Cause::WorkingSet);
}

#[test]
fn lines_that_were_still_growing() {
    let mut run = Run::new();
    for _layer in 0..79 {
        run.alloc("weights", GIB);
    }
    assert_eq!(cause_of_refusing(run, GIB), (Cause::StillGrowing, 79 * GIB));
}

/// Keeps each layer's activations until the card is full.
fn forward(run: &mut Run) {
    loop {
        let Some(scratch) = run.try_alloc_in(Memory::Plain, "scratch", 256 * MIB) else { return };
        run.launch(1);
        let Some(_) = run.try_alloc_in(Memory::Plain, "activations", 1536 * MIB) else { return };
        run.free("scratch freed", scratch);
    }
}

#[test]
fn the_first_pass_is_the_working_set_whether_it_or_the_weights_take_most() {
    for (weights, declares_steps) in [(8, false), (48, false), (8, true), (48, true)] {
        let mut run = Run::new();
        (0..64).for_each(|_| _ = run.alloc("weights", weights * GIB / 64));
        if declares_steps {
            run.unfinished_step("train", forward);
        } else {
            forward(&mut run);
        }
        let judged = run.exit();
        assert_eq!(
            (judged.shortages()[0].cause, judged.warnings()),
            (Cause::WorkingSet, vec![OutOfMemory]),
            "{weights} GiB, {declares_steps}"
        );
    }
}

fn layers(run: &mut Run, line: Line, count: u64, each: u64) -> Vec<Block> {
    let layer = |_| {
        run.launch(1);
        run.alloc_in(Memory::Plain, line, each)
    };
    (0..count).map(layer).collect()
}

#[test]
fn the_stages_of_the_first_step_do_not_add_up_to_a_leak() {
    let mut run = Run::new();
    layers(&mut run, "weights", 40, 550 * MIB);
    for activation in layers(&mut run, "activations", 40, 250 * MIB) {
        layers(&mut run, "gradients", 1, 550 * MIB);
        run.free("backward", activation);
    }
    layers(&mut run, "optimiser", 33, 1100 * MIB);
    assert_eq!(cause_of_refusing(run, 1200 * MIB).0, Cause::WorkingSet);
}

#[test]
fn activations_that_fitted_in_the_first_step_are_no_burst_in_the_second() {
    let mut run = Run::new();
    layers(&mut run, "weights", 40, 500 * MIB);
    let activations = layers(&mut run, "activations", 40, 750 * MIB);
    run.free_all("backward", activations);
    layers(&mut run, "optimiser", 40, 1000 * MIB);
    run.wait_micros(2000);
    layers(&mut run, "activations", 27, 750 * MIB);
    assert_ne!(cause_of_refusing(run, 1500 * MIB).0, Cause::Burst);
}

#[test]
fn a_burst_leaves_out_the_weights_of_its_line() {
    let mut run = Run::new();
    (0..300).for_each(|_| _ = run.alloc_in(Memory::Plain, "tensor", 100 * MIB));
    run.serve(200, |run, _| {
        let result = run.alloc_in(Memory::Plain, "tensor", 8 * MIB);
        run.free("tensor freed", result);
    });
    (0..24).for_each(|_| _ = run.alloc_in(Memory::Plain, "tensor", 2 * GIB));
    be_refused(&mut run, "tensor", 4 * GIB);
    let judged = run.exit();
    let Some(Culprit::Burst { holders, .. }) = &judged.shortages()[0].culprit else {
        panic!("{:?}", judged.shortages()[0].cause)
    };
    let holders = holders.iter().map(|share| (line_of(&share.site), share.holding.bytes.0));
    assert_eq!(Vec::from_iter(holders), [("tensor", 48 * GIB)]);
    assert_eq!(judged.warnings(), [OutOfMemory]);
}

#[test]
fn an_idle_pool() {
    let mut run = serving(40 * GIB);
    use_once(&mut run, Memory::Pool, 30 * GIB);
    assert_eq!(cause_of_refusing(run, 10 * GIB), (Cause::IdlePool, 30 * GIB));
}

#[test]
fn an_idle_pool_is_not_blamed_if_the_request_would_not_fit_without_it_either() {
    let mut run = serving(40 * GIB);
    use_once(&mut run, Memory::Pool, 30 * GIB);
    assert_eq!(cause_of_refusing(run, 50 * GIB), (Cause::HugeRequest, 50 * GIB));
}

#[test]
fn idle_graph_memory() {
    let mut run = serving(40 * GIB);
    use_once(&mut run, Memory::Graph, 30 * GIB);
    assert_eq!(cause_of_refusing(run, 10 * GIB), (Cause::GraphMemory, 30 * GIB));
}

#[test]
fn a_neighbour() {
    let mut run = serving(40 * GIB);
    run.card().neighbour_bytes = 30 * GIB;
    assert_eq!(cause_of_refusing(run, 10 * GIB), (Cause::Neighbour, 30 * GIB));
}

#[test]
fn memory_that_no_call_explains() {
    let mut run = serving(40 * GIB);
    run.card().hidden_bytes = 30 * GIB;
    assert_eq!(cause_of_refusing(run, 10 * GIB), (Cause::Unexplained, 30 * GIB));
}

#[test]
fn of_two_causes_that_would_each_do_the_larger_is_named() {
    for (pool, neighbour, cause) in [(20, 10, Cause::IdlePool), (10, 20, Cause::Neighbour)] {
        let mut run = serving(40 * GIB);
        use_once(&mut run, Memory::Pool, pool * GIB);
        run.card().neighbour_bytes = neighbour * GIB;
        assert_eq!(cause_of_refusing(run, 10 * GIB), (cause, 20 * GIB));
    }
}

#[test]
fn without_nvml_a_neighbour_leaves_the_cause_unknown() {
    let mut run = Run::with_nvml(Nvml::Nothing);
    run.card().neighbour_bytes = 75 * GIB;
    run.serve_cleanly(100);
    assert_eq!(cause_of_refusing(run, 10 * GIB).0, Cause::Unknown);
}

#[test]
fn failures_in_a_row_are_one_shortage_which_lists_its_holders() {
    let mut run = serving(76 * GIB);
    for line in ["first", "second", "third"] {
        be_refused(&mut run, line, 2 * GIB);
    }
    let judged = run.exit();
    assert_eq!((judged.warnings(), judged.lines_in(OutOfMemory)), (vec![OutOfMemory], vec!["first"]));
    let shortage = judged.shortages()[0];
    let holders = shortage.holders.iter().map(|share| (line_of(&share.site), share.holding.bytes.0));
    assert_eq!(Vec::from_iter(holders), [("kv cache", 76 * GIB), ("weights", WEIGHT_BYTES)]);
    assert_eq!(shortage.fallout, 2);
}

#[test]
fn a_program_that_goes_on_has_recovered() {
    let recovered = || {
        let mut run = serving(40 * GIB);
        be_refused(&mut run, "probe", 50 * GIB);
        run.serve_cleanly(100);
        run
    };
    assert_eq!(recovered().exit().warnings(), [RecoveredOutOfMemory]);

    let mut run = recovered();
    be_refused(&mut run, "fatal", 60 * GIB);
    let judged = run.exit();
    assert_eq!([OutOfMemory, RecoveredOutOfMemory].map(|kind| judged.lines_in(kind)), [["fatal"], ["probe"]]);
}

#[test]
fn no_room_for_a_context_is_out_of_memory() {
    let mut run = serving(77 * GIB + 400 * MIB);
    assert!(run.try_alloc_in(Memory::Object(ObjectKind::Context), "worker", 1).is_none());
    assert_eq!(run.exit().lines_in(OutOfMemory), ["worker"]);
}

#[test]
fn a_full_slab_is_routine_unless_a_leak_filled_it() {
    let with_slab = |after_each: fn(&mut Run, u64)| {
        let mut run = Run::loaded();
        run.slab("slab", 256 * MIB);
        run.serve(400, after_each);
        run.exit()
    };
    let busy = with_slab(|run, _| {
        let pages: Vec<_> = std::iter::from_fn(|| run.try_alloc_in(Memory::Page, "page", 64 * MIB)).collect();
        run.free_all("pages freed", pages);
    });
    busy.assert_all_clear();

    let leaking = with_slab(|run, request| {
        let page = run.try_alloc_in(Memory::Page, "page", 2 * MIB);
        if request % 2 == 0 {
            run.free_all("page freed", page);
        }
    });
    leaking.assert_leaks_at("page");
    assert_eq!((leaking.lines_in(OutOfMemory), leaking.shortages()[0].cause), (vec!["page"], Cause::Leak));
}

#[test]
fn a_burst_does_not_raise_its_own_usual_level_however_long_it_takes() {
    for requests in [200, 1000, 5000] {
        let mut run = Run::loaded();
        for request in 0..=requests {
            let tokens = 0..if request < requests { 8 } else { u64::MAX };
            let pages: Vec<_> = tokens
                .map_while(|_| {
                    run.launch(2);
                    run.try_alloc_in(Memory::Plain, "page", 64 * MIB)
                })
                .collect();
            run.free_all("request ended", pages.into_iter().filter(|_| request < requests));
        }
        let judged = run.exit_with(1);
        let shortage = judged.shortages()[0];
        assert_eq!((shortage.cause, judged.growing()), (Cause::Burst, vec![]), "{requests}");
        assert_near(shortage.cause_bytes.0 as f64, (CARD_BYTES - WEIGHT_BYTES) as f64, 0.03);
    }
}

#[test]
fn a_small_leak_that_ate_the_headroom_is_the_cause() {
    let mut run = Run::loaded();
    run.alloc_in(Memory::Plain, "arena", CARD_BYTES - WEIGHT_BYTES - 3 * GIB);
    while run.try_alloc_in(Memory::Plain, "kept", 4 * MIB).is_some() {
        run.launch(200);
    }
    assert_eq!(run.exit_with(1).shortages()[0].cause, Cause::Leak);
}

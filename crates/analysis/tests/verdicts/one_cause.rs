//! Runs that several diagnoses notice, and that have one cause.

use vramtrace_analysis::FindingKind::*;
use vramtrace_analysis::finding::Fact;
use vramtrace_analysis::{Cause, Culprit};
use vramtrace_format::ObjectKind;

use crate::support::*;

/// The cause of the last shortage, and its line.
fn blamed(judged: &Judged) -> (Cause, Option<&str>) {
    let shortage = *judged.shortages().last().unwrap();
    (shortage.cause, shortage.culprit.as_ref().and_then(Culprit::site).map(line_of))
}

#[track_caller]
fn be_refused(mut run: Run, bytes: u64) -> Judged {
    assert!(run.try_alloc_in(Memory::Plain, "refused", bytes).is_none(), "{bytes} bytes fit");
    run.exit()
}

#[test]
fn stranded_buffers_are_one_finding_and_a_proven_leak_stays_for_scripts() {
    let stranding = |size: fn(u64) -> u64| {
        let mut run = Run::loaded();
        for buffer in 1.. {
            run.serve_cleanly(3);
            if run.try_alloc_in(Memory::Plain, "workspace", size(buffer)).is_none() {
                break;
            }
        }
        run.exit()
    };
    let (many, few) = (stranding(|buffer| buffer * 8 * MIB), stranding(|buffer| buffer * 4 * GIB));
    for judged in [&many, &few] {
        assert_eq!((judged.warnings(), blamed(judged).1), (vec![OutOfMemory], Some("workspace")));
    }
    assert_eq!(many.kinds_for_scripts(), [OutOfMemory, Leak, Peak]);
}

#[test]
fn growth_in_doubt_that_fills_the_card_is_named_by_the_shortage() {
    let mut run = Run::loaded();
    run.serve_cleanly(500);
    run.serve_and_keep(300, 256 * MIB);
    run.serve_cleanly(2200);
    let judged = be_refused(run, 4 * GIB);
    assert_eq!(
        (judged.warnings(), blamed(&judged)),
        (vec![OutOfMemory], (Cause::StillGrowing, Some("kept")))
    );
}

#[test]
fn refusals_that_are_retried_are_one_finding() {
    let mut run = Run::loaded();
    run.serve(700, |run, _| {
        run.launch(10);
        let batch = run.try_alloc_in(Memory::Plain, "batch", 512 * MIB);
        run.free_all("batch freed", batch);
        run.try_alloc_in(Memory::Plain, "kept", 128 * MIB);
    });
    let judged = run.exit();
    assert_eq!(judged.shortages().len(), 2);
    assert_eq!((judged.warnings(), blamed(&judged)), (vec![OutOfMemory, Leak], (Cause::Leak, Some("kept"))),);
    assert!(
        judged.facts().any(|fact| matches!(fact, Fact::OutOfMemory(last) if last.earlier_recoveries > 0))
    );
}

fn leaking_executables(requests: u64, each: u64) -> Run {
    let mut run = Run::loaded();
    run.serve(requests, |run, _| {
        run.create("instantiate", ObjectKind::GraphExecutable);
        run.card().hidden_bytes += each;
    });
    run
}

#[test]
fn graph_executables_that_fill_the_card_are_one_finding() {
    let judged = be_refused(leaking_executables(2400, 32 * MIB), 4 * GIB);
    assert_eq!(blamed(&judged), (Cause::Unexplained, Some("instantiate")));
    assert_eq!((judged.warnings(), judged.folded_kinds()), (vec![OutOfMemory], vec![ObjectGrowth]));

    let mut run = leaking_executables(2400, 32 * MIB);
    run.card().neighbour_bytes = 4 * GIB;
    assert!(run.try_alloc_in(Memory::Object(ObjectKind::GraphExecutable), "instantiate", 1).is_none());
    let judged = run.exit();
    assert_eq!((judged.warnings(), judged.folded_kinds()), (vec![OutOfMemory], vec![ObjectGrowth]));
}

#[test]
fn a_few_graph_executables_are_not_blamed_for_a_full_card() {
    let mut run = leaking_executables(300, 0);
    run.card().hidden_bytes = 75 * GIB;
    let judged = be_refused(run, 4 * GIB);
    assert_eq!(blamed(&judged), (Cause::Unexplained, None));
    assert_eq!(judged.lines_in(ObjectGrowth), ["instantiate"]);
}

#[test]
fn graph_executables_explain_a_late_rise() {
    let mut run = Run::loaded();
    run.serve(500, |run, request| {
        run.create("instantiate", ObjectKind::GraphExecutable);
        run.card().hidden_bytes = u64::from(request >= 400) * GIB;
    });
    assert_eq!(run.exit().warnings(), [ObjectGrowth]);
}

#[test]
fn pools_that_pile_up_are_a_leak_and_not_idle_memory() {
    let leaking_pools = || {
        let mut run = Run::loaded();
        run.serve(600, |run, request| {
            run.create("new pool", ObjectKind::MemoryPool);
            // The card has one pool, which stands for them all.
            let block = run.alloc("result", (request + 1) * 128 * MIB);
            run.free("result freed", block);
        });
        run
    };
    let judged = leaking_pools().exit();
    assert_eq!((judged.warnings(), judged.lines_in(ObjectGrowth)), (vec![ObjectGrowth], vec!["new pool"]));

    let judged = be_refused(leaking_pools(), 4 * GIB);
    assert_eq!(blamed(&judged), (Cause::IdlePool, Some("new pool")));
    assert_eq!((judged.warnings(), judged.folded_kinds()), (vec![OutOfMemory], vec![ObjectGrowth]));
}

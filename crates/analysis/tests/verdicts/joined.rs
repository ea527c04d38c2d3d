//! What NVML proves of a process that was running before its recording, or its first reading, began.

use vramtrace_analysis::Confirmation;
use vramtrace_analysis::FindingKind::*;
use vramtrace_format::Bytes;

use crate::support::*;

const REQUESTS: u64 = 400;

/// NVML first lists the process after request `listed_after`, or else at the end. A listing is dropped if the
/// program allocates meanwhile, so the first may come at any time.
fn serve(mut run: Run, listed_after: u64, mut after_each: impl FnMut(&mut Run)) -> Judged {
    run.serve(REQUESTS, |run, request| {
        after_each(run);
        run.card().is_between_listings = request < listed_after;
    });
    run.card().is_between_listings = false;
    run.exit()
}

#[test]
fn a_ring_that_replaces_earlier_blocks_is_never_confirmed_as_growth() {
    let cross_check = |nvml, listed_after| {
        let judged = serve(Run::joined(nvml), listed_after, |run| {
            run.card().hidden_bytes -= 4 * MIB;
            run.alloc_in(Memory::Plain, "ring", 4 * MIB);
        });
        (judged.leak("ring").nvml, judged.leak("ring").nvml_rise_bytes)
    };
    let flat = (Confirmation::NotConfirmed, Some(Bytes(0)));
    assert_eq!(cross_check(Nvml::CardAndProcess, 0), flat);
    assert_eq!(cross_check(Nvml::CardAndProcess, 100), flat);
    assert_eq!(cross_check(Nvml::CardAndProcess, REQUESTS), (Confirmation::Unknown, None));
    assert_eq!(cross_check(Nvml::CardOnly, 0), flat);
}

#[test]
fn a_leak_is_confirmed_by_the_cards_figure_alone() {
    let judged = serve(Run::joined(Nvml::CardOnly), 0, |run| _ = run.alloc("kept", 4 * MIB));
    assert_eq!(judged.leak("kept").nvml, Confirmation::Confirmed);
    assert_near(judged.leak("kept").nvml_rise_bytes.unwrap().0 as f64, (300 * 4 * MIB) as f64, 0.05);
}

#[test]
fn earlier_blocks_are_no_room_in_the_pool() {
    let judged = serve(Run::joined(Nvml::CardAndProcess), 0, |run| {
        run.card().hidden_bytes -= 4 * MIB;
        run.alloc("kept", 4 * MIB);
    });
    assert_eq!(judged.leak("kept").nvml, Confirmation::NotConfirmed);
}

#[test]
fn a_hidden_leak_is_never_cleared_however_late_the_first_listing_is() {
    for start in [Run::joined, Run::read_late] {
        for listed_after in [0, 100, 200, 300, 380, 395, REQUESTS] {
            let with = |leaked| {
                serve(start(Nvml::CardAndProcess), listed_after, |run| run.card().hidden_bytes += leaked)
                    .kinds()
            };
            assert_eq!(with(0), [NoLeaks, Peak], "{listed_after}");
            for kinds in [MIB / 8, MIB].map(with) {
                assert!(matches!(kinds[0], UnexplainedGrowth | Inconclusive), "{listed_after}: {kinds:?}");
            }
        }
    }
}

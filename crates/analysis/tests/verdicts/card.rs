//! Findings that rest on a card's figures: code, pools, and readings between slow listings.

use vramtrace_analysis::FindingKind::*;
use vramtrace_analysis::finding::Fact;
use vramtrace_format::ObjectKind;

use crate::support::*;

fn serving(after_each: impl FnMut(&mut Run, u64)) -> Run {
    let mut run = Run::loaded();
    run.serve(500, after_each);
    run
}

/// Every tenth request loads a module of 2 MiB, and each request loses `leaked` bytes inside the driver.
fn loading(fingerprint: fn(u64) -> u64, leaked: u64) -> Judged {
    let load = |run: &mut Run, request: u64| {
        run.card().hidden_bytes += leaked;
        if request % 10 == 9 {
            run.load_code("load", fingerprint(request / 10));
            run.card().hidden_bytes += 2 * MIB;
        }
    };
    serving(load).exit()
}

#[test]
fn code_is_a_leak_only_if_the_same_is_loaded_for_ever() {
    loading(|number| number, 0).assert_all_clear();
    loading(|number| number / 2, 0).assert_all_clear();
    for again in [|_| 7, |number| number % 8, |number| number * (number % 2)] {
        let judged = loading(again, 0);
        assert_eq!((judged.warnings(), judged.lines_in(ObjectGrowth)), (vec![ObjectGrowth], vec!["load"]));
    }
}

#[test]
fn a_hidden_leak_shows_beside_code() {
    assert_eq!(loading(|number| number, MIB).warnings(), [UnexplainedGrowth]);
}

#[test]
fn modules_of_unknown_content_are_neither_a_leak_nor_cleared() {
    let mut run = Run::loaded();
    run.card().hides_kernels = true;
    run.serve(500, |run, _| {
        run.create("load", ObjectKind::Module);
        run.card().hidden_bytes += 2 * MIB;
    });
    assert_eq!(run.exit().kinds(), [Inconclusive, Peak]);
}

#[test]
fn a_pool_that_follows_the_programs_own_spikes_is_not_growth() {
    let mut run = Run::loaded();
    run.serve(500, |run, request| {
        let spike = run.alloc("spike", (request + 1) * 8 * MIB);
        run.free("spike freed", spike);
    });
    assert!(!run.exit().kinds().contains(&UnexplainedGrowth));
}

#[test]
fn the_cards_figure_is_evidence_between_listings_and_a_listing_says_whose_growth_it_is() {
    let is_proven = |own, neighbours, is_listed_at_the_end: bool| {
        let mut run = serving(|run, _| {
            run.card().is_between_listings = true;
            run.card().hidden_bytes += own;
            run.card().neighbour_bytes += neighbours;
        });
        run.card().is_between_listings = !is_listed_at_the_end;
        run.exit().facts().find_map(|fact| match fact {
            Fact::UnexplainedGrowth(growth) => Some(!growth.may_count_neighbours),
            _ => None,
        })
    };
    assert_eq!(is_proven(MIB, 0, true), Some(true));
    assert_eq!(is_proven(0, MIB, true), None);
    assert_eq!([is_proven(MIB, 0, false), is_proven(0, MIB, false)], [Some(false); 2]);
}

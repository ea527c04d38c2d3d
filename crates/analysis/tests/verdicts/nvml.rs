//! Whether NVML confirms a leak. The verdict stands either way.

use vramtrace_analysis::Confirmation;
use vramtrace_format::Bytes;

use crate::support::*;

/// NVML's word on the line `kept`, and the rise that it saw.
#[track_caller]
fn cross_check(run: Run) -> (Confirmation, Option<Bytes>) {
    let judged = run.exit();
    judged.assert_leaks_at("kept");
    (judged.leak("kept").nvml, judged.leak("kept").nvml_rise_bytes)
}

#[test]
fn a_leak_that_takes_memory_from_the_card_is_confirmed() {
    for nvml in [Nvml::CardAndProcess, Nvml::CardOnly] {
        let mut run = Run::with_nvml(nvml);
        run.serve_and_keep(400, 4 * MIB);
        let (confirmation, rise) = cross_check(run);
        assert_eq!(confirmation, Confirmation::Confirmed);
        // From the first quarter of the run to the last.
        assert_near(rise.unwrap().0 as f64, (300 * 4 * MIB) as f64, 0.05);
    }
}

#[test]
fn a_leak_into_what_the_pool_had_reserved_does_not_show() {
    let mut run = Run::loaded();
    let spike = run.alloc("spike", 4 * GIB);
    run.free("spike freed", spike);
    run.serve_and_keep(400, 4 * MIB);
    assert_eq!(cross_check(run), (Confirmation::InsidePool, Some(Bytes(0))));
}

#[test]
fn a_leak_of_kilobytes_is_too_small_to_show() {
    let mut run = Run::loaded();
    run.serve_and_keep(400, KIB);
    assert_eq!(cross_check(run), (Confirmation::TooSmall, Some(Bytes(0))));
}

#[test]
fn a_leak_is_not_confirmed_while_other_memory_shrinks_as_fast() {
    let mut run = Run::loaded();
    run.card().hidden_bytes = 2 * GIB;
    run.serve(400, |run, _| {
        run.card().hidden_bytes -= 4 * MIB;
        run.alloc_in(Memory::Plain, "kept", 4 * MIB);
    });
    assert_eq!(cross_check(run), (Confirmation::NotConfirmed, Some(Bytes(0))));
}

#[test]
fn room_in_a_pool_does_not_hide_blocks_that_are_outside_it() {
    let mut run = Run::loaded();
    let spike = run.alloc("spike", 4 * GIB);
    run.free("spike freed", spike);
    run.card().hidden_bytes = 2 * GIB;
    run.serve(400, |run, _| {
        run.card().hidden_bytes -= 4 * MIB;
        run.alloc_in(Memory::Plain, "kept", 4 * MIB);
    });
    assert_eq!(cross_check(run), (Confirmation::NotConfirmed, Some(Bytes(0))));
}

#[test]
fn a_neighbour_that_grows_confirms_nothing() {
    let mut run = Run::loaded();
    run.serve(400, |run, _| {
        run.card().neighbour_bytes += 4 * MIB;
        run.alloc("kept", KIB);
    });
    assert_eq!(cross_check(run), (Confirmation::TooSmall, Some(Bytes(0))));
}

#[test]
fn without_nvml_there_is_no_telling() {
    let mut run = Run::with_nvml(Nvml::Nothing);
    run.serve_and_keep(400, 4 * MIB);
    assert_eq!(cross_check(run), (Confirmation::Unknown, None));
}

#[test]
fn a_run_that_ends_before_the_next_sample_leaves_no_telling() {
    let mut run = Run::loaded();
    for _request in 0..400 {
        run.alloc("kept", 8 * MIB);
    }
    assert_eq!(cross_check(run), (Confirmation::Unknown, None));
}

//! Which loop a site's gains came with. A loop over a model differs from the program's cycle in three
//! ways: it has little inside it, it is no longer than a model, and it leaves a sign. Gains that fit no
//! row of [`MODEL_LOOPS`] came with the cycle. `docs/leaks.md` has the same table.

use vramtrace_format::Bytes;

use super::circumstances::{Circumstances, Ending, Round};
use super::clock::total;
use super::kept::only_accumulates;
use super::loops::{MAX_LAYERS, MAX_TENSORS, MIN_LAYERS};

/// Any program may begin with this many blocks.
pub const FEW_LOADED_BLOCKS: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Loading,
    OnePass,
    Cycle,
}

type Sign = fn(&Circumstances<'_>) -> bool;

/// What it is, the most that runs between two gains, the most blocks from one stack, and the sign.
const MODEL_LOOPS: [(Origin, Round, u64, Sign); 10] = [
    (Origin::Loading, Round::Bare, FEW_LOADED_BLOCKS, |_| true),
    (Origin::Loading, Round::Bare, MAX_LAYERS, |it| it.has_ended || it.is_from_many_stacks()),
    (Origin::Loading, Round::Bare, 2 * MAX_LAYERS, |it| !it.has_ended && it.has_slowed_in_time()),
    (Origin::Loading, Round::Bare, MAX_TENSORS, |it| has_many_sizes(it) || has_stopped_like_a_load(it)),
    (Origin::Loading, Round::Bare, u64::MAX, only_fills_blocks),
    (Origin::Loading, Round::Flat, MAX_TENSORS, converts_weights),
    (Origin::OnePass, Round::Flat, MAX_LAYERS, is_one_for_each_layer),
    (Origin::OnePass, Round::Flat, MAX_LAYERS, never_waits_for_a_result),
    (Origin::OnePass, Round::ShortLoop, MAX_TENSORS, |it| is_one_for_each_tensor(it) || is_a_later_phase(it)),
    (Origin::OnePass, Round::LongLoop, MAX_LAYERS, |it| {
        is_one_for_each_tensor(it) && never_waits_for_a_result(it)
    }),
];

pub fn of(gains: &Circumstances<'_>) -> Origin {
    let round = gains.round();
    let row = MODEL_LOOPS.into_iter().find(|(_, most_inside, most_blocks, sign)| {
        round <= *most_inside && gains.repeats <= *most_blocks && sign(gains)
    });
    match row {
        Some((origin, ..)) => origin,
        None if gains.replaces_other_blocks() => Origin::OnePass,
        None => Origin::Cycle,
    }
}

/// As a model's matrices and vectors have.
fn has_many_sizes(it: &Circumstances<'_>) -> bool {
    let sizes = it.gains.iter().map(|gain| gain.blocks.bytes.0 / gain.blocks.count.max(1));
    sizes.clone().max().zip(sizes.min()).is_some_and(|(largest, least)| largest / 2 > least)
}

/// The program failed, or the gains stopped with nothing freed meanwhile but staging buffers.
fn has_stopped_like_a_load(it: &Circumstances<'_>) -> bool {
    match it.ending {
        _ if it.has_ended => it.is_first_load() || it.freed().0 < total(it.gains).bytes.0 / 16,
        Ending::CutShort => true,
        Ending::OutOfMemory => it.freed() == Bytes(0) || is_staged(it),
        Ending::Normally => false,
    }
}

/// As when a dataset is uploaded, or a pool is set up.
fn only_fills_blocks(it: &Circumstances<'_>) -> bool {
    match it.has_ended {
        true => is_uploading(it) || it.turnover().1 < it.repeats as f64 / 8.0,
        false => is_uploading(it) && it.gpu_work().launches == 0,
    }
}

/// Converting each tensor takes more temporaries than a bare load has.
fn converts_weights(it: &Circumstances<'_>) -> bool {
    let was_cut_short = !it.has_ended && it.ending != Ending::Normally;
    match it.is_from_many_stacks() {
        true => !it.has_ended && (was_cut_short && has_stopped_like_a_load(it) || it.has_slowed_in_time()),
        false => {
            let has_stopped = it.repeats <= MAX_LAYERS && (it.has_ended || it.has_slowed_in_time());
            it.is_first_load() && is_uploading(it) || is_staged(it) && (was_cut_short || has_stopped)
        }
    }
}

/// A failed run may have got through only some of them. For gains that ended, a looser fit will do.
pub fn is_one_for_each_layer(it: &Circumstances<'_>) -> bool {
    let (blocks, loaded_by) = (it.most_allocated(), end_of_loading(it));
    let fits = |loaded: u64| match it.ending {
        _ if it.has_ended => loaded.is_multiple_of(blocks),
        Ending::Normally => loaded == blocks,
        _ => loaded >= blocks.max(MIN_LAYERS),
    };
    it.loops.is_number_of_layers(blocks, loaded_by) || it.loops.loaded_counts(loaded_by).any(fits)
}

/// A request waits for its result or copies it back. A layer only launches its kernels.
fn never_waits_for_a_result(it: &Circumstances<'_>) -> bool {
    let work = it.gpu_work();
    work.launches >= it.repeats && work.synchronisations + work.copies < it.repeats / 2 && !it.is_first_load()
}

fn is_one_for_each_tensor(it: &Circumstances<'_>) -> bool {
    let blocks = it.most_allocated();
    blocks >= MIN_LAYERS && it.loops.loaded_counts(end_of_loading(it)).any(|loaded| loaded == blocks)
}

/// It came with a loop that had not run before, after as much other work, as a backward pass does.
fn is_a_later_phase(it: &Circumstances<'_>) -> bool {
    let (before, during) = it.turnover();
    before >= during.max(it.repeats as f64)
        && (it.has_a_new_loop() || it.own_phase().is_none() && !it.has_ended)
}

/// A staging buffer is at least as large as the tensor that is made from it.
fn is_staged(it: &Circumstances<'_>) -> bool {
    it.is_first_load()
        && it.stacks.iter().all(|stack| only_accumulates(stack))
        && it.freed().0 >= total(it.gains).bytes.0 / 10 * 9
}

/// About one copy for each block. A request copies its input and its result.
fn is_uploading(it: &Circumstances<'_>) -> bool {
    let copies = it.gpu_work().copies as f64;
    (0.5 * total(it.gains).count as f64..=1.5 * it.blocks_of_all_stacks()).contains(&copies)
}

/// What was loaded by this tick came before the gains, and is not these gains themselves.
fn end_of_loading(it: &Circumstances<'_>) -> f64 {
    it.span().from + it.slack().min(it.span().length() / 2.0)
}

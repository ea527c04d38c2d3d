//! Programs that do not leak, though most look for a while as if they did.

use super::{Program, empty_slots};
use crate::support::{GIB, KIB};

pub fn steady(program: &mut Program) {
    program.load_weights();
    program.serve_cleanly();
}

pub fn weights_never_freed(program: &mut Program) {
    steady(program);
    program.kept.clear();
}

pub fn slow_load(program: &mut Program) {
    for _layer in 0..program.between(24, 80) {
        let staging = program.alloc("staging", 80 * program.unit);
        program.keep("matrix", 40 * program.unit);
        program.run.free("staging freed", staging);
        program.sleep_micros(program.between(1000, 3000));
    }
    program.requests = program.between(4, 12);
    program.serve_cleanly();
}

pub fn load_and_exit(program: &mut Program) {
    for _layer in 0..program.between(24, 80) {
        program.keep("queries", 40 * program.unit);
        program.keep("keys", 10 * program.unit);
        program.keep("feed-forward", 90 * program.unit);
        program.keep("norm", program.unit / 8);
    }
}

pub fn reloads_cleanly(program: &mut Program) {
    program.requests = program.between(5, 40);
    for _reload in 0..program.between(2, 9) {
        program.drop_kept();
        steady(program);
    }
}

/// Some keys are far more popular than others, so some entries are never evicted.
pub fn lru_cache(program: &mut Program) {
    let capacity = program.between(16, 64) as usize;
    let (mut blocks, mut keys, mut used) =
        (empty_slots(capacity as u64), vec![0; capacity], vec![0; capacity]);
    program.load_weights();
    program.busier(6);
    program.serve(|program, request| {
        let key = 1 + program.between(0, 30) * program.between(0, 30);
        let slot = keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            let oldest = (0..capacity).min_by_key(|slot| used[*slot]).unwrap();
            program.replace(&mut blocks[oldest], "cache", (1 + key % 7) * program.unit);
            oldest
        });
        (keys[slot], used[slot]) = (key, request + 1);
    });
}

pub fn fifo_cache_that_fills_slowly(program: &mut Program) {
    let capacity = program.requests * program.between(20, 60) / 100;
    let mut cache = empty_slots(capacity);
    program.load_weights();
    program.serve(|program, request| {
        program.replace(&mut cache[(request % capacity) as usize], "cache", program.unit);
    });
}

pub fn cache_by_shape(program: &mut Program) {
    let shapes = program.between(10, 40);
    let mut seen = vec![false; shapes as usize];
    program.load_weights();
    program.requests = shapes * program.between(8, 30);
    program.max_pause_micros /= 4;
    program.serve(|program, _| {
        let shape = program.between(0, shapes - 1);
        if !std::mem::replace(&mut seen[shape as usize], true) {
            program.keep("cache", (shape + 1) * program.unit);
        }
    });
}

pub fn kv_regrown_within_requests(program: &mut Program) {
    program.load_weights();
    for _request in 0..program.between(4, 25) {
        let mut cache = empty_slots(4);
        for token in 0..program.between(20, 60) {
            for layer in &mut cache {
                program.regrow(layer, "kv", (token + 1) * program.unit);
            }
            program.work();
        }
        program.run.free_all("kv freed", cache.into_iter().flatten());
    }
}

pub fn kv_paged_within_requests(program: &mut Program) {
    program.load_weights();
    for _request in 0..program.between(3, 20) {
        paged_request(program, program.between(30, 100));
    }
}

pub fn last_request_is_the_longest(program: &mut Program) {
    program.load_weights();
    for _request in 1..program.between(3, 8) {
        paged_request(program, program.between(5, 20));
    }
    paged_request(program, program.between(200, 600));
}

pub fn one_long_request(program: &mut Program) {
    let mut cache = empty_slots(8);
    program.load_weights();
    program.serve(|program, token| {
        for layer in &mut cache {
            program.regrow(layer, "kv", (token + 10) * program.unit);
        }
    });
}

pub fn workspace_doubles_then_settles(program: &mut Program) {
    let (mut workspace, mut size) = (None, 0);
    let settled = program.requests * program.between(10, 60) / 100;
    let doublings = program.between(4, 11);
    program.load_weights();
    program.serve(|program, request| {
        let needed = (64 * KIB) << (doublings * request.min(settled) / settled);
        if needed > size {
            size = needed;
            program.replace(&mut workspace, "workspace", size);
        }
    });
}

pub fn workspace_for_the_largest_request(program: &mut Program) {
    let (mut workspace, mut size) = (None, 0);
    program.load_weights();
    program.serve(|program, _| {
        let needed = program.between(1, 1000) * program.unit;
        if needed > size {
            size = needed;
            program.regrow(&mut workspace, "workspace", size);
        }
    });
}

pub fn bursts(program: &mut Program) {
    program.load_weights();
    program.requests = program.between(5, 30);
    for _burst in 0..program.between(4, 12) {
        program.serve_cleanly();
        let items = 0..program.between(20, 200);
        let batch: Vec<_> =
            items.map(|_| program.alloc("batch", program.between(1, 20) * program.unit)).collect();
        program.called_from("whole batch", Program::work);
        program.run.free_all("batch freed", batch);
    }
}

pub fn idle_pool(program: &mut Program) {
    program.load_weights();
    let spike = program.alloc("spike", program.between(5, 30) * GIB);
    program.run.free("spike freed", spike);
    program.serve_cleanly();
}

pub fn sessions_of_any_length(program: &mut Program) {
    let count = program.between(5, 50);
    let mut sessions = empty_slots(count);
    program.load_weights();
    program.busier(4);
    program.serve(|program, _| {
        let slot = &mut sessions[program.between(0, count - 1) as usize];
        program.replace(slot, "session", program.between(1, 40) * program.unit);
    });
}

pub fn second_model_loaded_midway(program: &mut Program) {
    let when = program.requests * program.between(30, 80) / 100;
    program.load_weights();
    program.serve(|program, request| {
        if request == when {
            program.called_from("second model", Program::load_weights);
        }
    });
}

pub fn results_gathered_at_the_end(program: &mut Program) {
    steady(program);
    for _result in 0..program.between(2, 12) {
        program.keep("result", program.unit);
    }
}

/// Each token takes a page, and all go when the request ends.
fn paged_request(program: &mut Program, tokens: u64) {
    let mut pages = Vec::new();
    for _token in 0..tokens {
        pages.push(program.alloc("page", program.unit));
        program.work();
    }
    program.run.free_all("pages freed", pages);
}

//! Programs that leak. Each leaking line has `leak` in its name.

use std::collections::VecDeque;

use super::{Program, empty_slots};
use crate::support::{GIB, KIB, MIB, Memory};

pub fn forgotten(program: &mut Program) {
    program.load_weights();
    program.serve(|program, _| _ = program.alloc("leak", program.unit));
}

pub fn nothing_but_the_leak(program: &mut Program) {
    for _request in 0..program.requests {
        program.run.alloc_in(Memory::Plain, "leak", program.unit);
    }
}

pub fn map_dropped_at_exit(program: &mut Program) {
    program.load_weights();
    program.serve(|program, _| program.keep("leak", program.between(1, 9) * program.unit));
}

pub fn work_after_the_drop(program: &mut Program) {
    load_and_keep_a_block_per_request(program);
    program.drop_kept();
    program.called_from("last request", Program::work);
}

pub fn rare_error_path(program: &mut Program) {
    program.load_weights();
    program.requests = program.between(1500, 3000);
    program.max_pause_micros /= 10;
    program.serve(|program, _| {
        let reply = program.alloc("leak", 2 * program.unit);
        if program.between(1, 100) > 1 {
            program.run.free("sibling", reply);
        }
    });
}

pub fn starting_late(program: &mut Program) {
    let first = program.requests * program.between(55, 78) / 100;
    program.load_weights();
    program.serve(|program, request| {
        if request >= first {
            program.keep("leak", program.unit);
        }
    });
}

pub fn slow_under_noise(program: &mut Program) {
    let mut in_flight = empty_slots(8);
    program.load_weights();
    program.busier(5);
    program.serve(|program, request| {
        let slot = &mut in_flight[program.between(0, 7) as usize];
        program.replace(slot, "noise", program.between(100, 4000) * MIB);
        if request % 7 == 0 {
            program.alloc("leak", 256);
        }
    });
    program.run.free_all("drained", in_flight.into_iter().flatten());
}

pub fn same_line_as_gigabytes(program: &mut Program) {
    let mut in_flight = empty_slots(6);
    program.load_weights();
    program.busier(4);
    program.serve(|program, request| {
        if program.between(1, 10) == 1 {
            program.alloc("leak", 4 * KIB);
        } else {
            program.regrow(&mut in_flight[request as usize % 6], "leak", program.between(500, 4000) * MIB);
        }
    });
    program.run.free_all("drained", in_flight.into_iter().flatten());
}

pub fn same_line_as_the_weights(program: &mut Program) {
    for _layer in 0..program.layers {
        program.called_from("load", |program| program.keep("leak", 400 * program.unit));
    }
    program.serve(|program, _| {
        program.called_from("request", |program| _ = program.alloc("leak", program.unit));
    });
}

pub fn once_per_reload(program: &mut Program) {
    program.requests = program.between(5, 40);
    for _reload in 0..program.between(5, 9) {
        program.load_weights();
        program.alloc("leak", 16 * program.unit);
        program.serve_cleanly();
        program.drop_kept();
    }
}

pub fn whole_model_per_reload(program: &mut Program) {
    program.requests = program.between(20, 40);
    for _reload in 0..program.between(5, 9) {
        for _layer in 0..program.layers {
            program.alloc("leak", 40 * program.unit);
        }
        program.serve_cleanly();
    }
}

pub fn regrown_history(program: &mut Program) {
    let mut history = None;
    program.load_weights();
    program.serve(|program, request| program.regrow(&mut history, "leak", (request + 1) * program.unit));
    program.run.free_all("drained", history);
}

pub fn two_together(program: &mut Program) {
    program.load_weights();
    program.serve(|program, _| {
        program.keep("leak", 3 * program.unit);
        program.keep("smaller leak", program.unit);
    });
}

pub fn beside_a_cache(program: &mut Program) {
    let mut cache = empty_slots(12);
    program.load_weights();
    program.serve(|program, request| {
        program.replace(&mut cache[request as usize % 12], "cache", 100 * program.unit);
        program.alloc("leak", program.unit / 4);
    });
}

pub fn in_bursts(program: &mut Program) {
    program.load_weights();
    program.requests /= 6;
    for _burst in 0..6 {
        program.serve(|program, _| program.keep("leak", program.unit));
        program.sleep_micros(program.between(1000, 30_000));
    }
}

pub fn then_idle(program: &mut Program) {
    load_and_keep_a_block_per_request(program);
    program.sleep_micros(300_000);
}

pub fn killed(program: &mut Program) {
    load_and_keep_a_block_per_request(program);
    program.sleep_micros(100_000);
    program.is_killed = true;
}

pub fn on_the_second_gpu(program: &mut Program) {
    program.load_weights();
    program.serve(|program, _| {
        program.run.use_device(1);
        program.alloc("leak", program.unit);
        program.run.use_device(0);
    });
}

pub fn queue_backs_up(program: &mut Program) {
    let mut queue = VecDeque::new();
    program.load_weights();
    program.requests *= program.between(1, 10);
    program.max_pause_micros /= 10;
    program.serve(|program, _| {
        queue.extend([(); 2].map(|()| program.alloc("leak", program.unit)));
        program.run.free_all("served", queue.pop_front());
    });
    program.kept.extend(queue);
}

pub fn fills_the_card_and_lives_on(program: &mut Program) {
    let run = &mut program.run;
    run.alloc_in(Memory::Plain, "flag", 4);
    for _request in 0..program.requests {
        for _layer in 0..20 {
            let scalar = run.alloc_in(Memory::Plain, "scalar", 4);
            run.free("scalar freed", scalar);
        }
        run.try_alloc_in(Memory::Pool, "leak", 150 * GIB / program.requests);
    }
}

fn load_and_keep_a_block_per_request(program: &mut Program) {
    program.load_weights();
    program.serve(|program, _| program.keep("leak", program.unit));
}

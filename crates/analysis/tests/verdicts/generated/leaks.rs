//! The ways to leak. Each allocates at the line `leak`.

use std::collections::VecDeque;

use super::parts::{self, Maker};
use super::world::{Part, World};

pub const ALL: &[(&str, Maker)] = &[
    ("every_request", |_| in_requests(0.0, 1.0, 1.0)),
    ("some_requests", |world| in_requests(0.0, 1.0, rare(world))),
    ("starting_late", starting_late),
    ("incident", incident),
    ("error_path", error_path),
    ("forgotten_sessions", |world| parts::sessions(world, "leak", rare(world))),
    ("every_layer", |_| {
        Box::new(|world| (0..world.layers).for_each(|_| world.keep("leak", world.unit / 16)))
    }),
    ("doubling", doubling),
    ("regrown", regrown),
    ("backlog", backlog),
    ("stranded_buffers", stranded_buffers),
    ("periodic", periodic),
    ("first_kind_of_work", |_| Box::new(|world| world.keep_if(world.phase == 0))),
];

/// A share of the requests at which about a dozen leak, or more.
fn rare(world: &World) -> f64 {
    world.random.magnitude((12.0 / world.requests as f64).min(0.3), 0.4)
}

fn in_requests(from: f64, to: f64, share: f64) -> Part {
    Box::new(move |world| {
        world.keep_if((from..=to).contains(&world.progress()) && world.random.chance(share))
    })
}

/// One or two blocks are no leak to anyone, so about eight at least.
fn starting_late(world: &World) -> Part {
    let from = world.random.real(0.2, 0.8);
    let least_share = 8.0 / ((1.0 - from) * world.requests as f64);
    in_requests(from, 1.0, world.random.magnitude(0.2, 1.0).max(least_share))
}

/// A bad spell, after which the program is healthy again.
fn incident(world: &World) -> Part {
    let from = world.random.real(0.1, 0.6);
    in_requests(from, from + world.random.real(0.05, 0.3), 1.0)
}

fn error_path(world: &World) -> Part {
    let share = rare(world);
    Box::new(move |world| {
        let reply = world.run.alloc("leak", world.sized(1));
        if !world.random.chance(share) {
            world.run.free("reply sent", reply);
        }
    })
}

/// A history that is moved to a larger buffer whenever it is full.
fn doubling(world: &World) -> Part {
    let (factor, frees_first) = (world.random.pick(&[1.5, 2.0, 2.0]), world.random.chance(0.3));
    let is_by_length = world.random.chance(0.5);
    let (mut block, mut used, mut room) = (None, 0, world.unit);
    Box::new(move |world| {
        used += if is_by_length { world.sized(1) } else { world.unit };
        if used > room || block.is_none() {
            room = used.max((room as f64 * factor) as u64);
            world.regrow(&mut block, "leak", room, frees_first);
        }
    })
}

/// A history that is copied to make room for each new entry.
fn regrown(_: &World) -> Part {
    let (mut block, mut size) = (None, 0);
    Box::new(move |world| {
        size += world.sized(1);
        world.regrow(&mut block, "leak", size, false);
    })
}

/// A queue that is served more slowly than it is filled.
fn backlog(world: &World) -> Part {
    let (shortfall, mut queue) = (world.random.magnitude(0.1, 0.6), VecDeque::new());
    Box::new(move |world| {
        queue.push_back(world.run.alloc("leak", world.unit));
        if !world.random.chance(shortfall) {
            world.run.free_all("dequeued", queue.pop_front());
        }
    })
}

/// A pool that never finds a buffer large enough, as the context grows.
fn stranded_buffers(world: &World) -> Part {
    let (slack, mut largest) = (world.random.real(1.02, 1.1), 0);
    Box::new(move |world| {
        let needed = (world.request + 20) * world.unit / 16;
        if needed > largest {
            largest = (needed as f64 * slack) as u64;
            world.keep("leak", largest);
        }
    })
}

/// At each reload, checkpoint or evaluation.
fn periodic(world: &World) -> Part {
    let (period, blocks) = (world.requests / world.random.between(5, 15), world.random.pick(&[1, 1, 12, 40]));
    Box::new(move |world| {
        if world.request % period == period - 1 {
            (0..blocks).for_each(|_| world.keep("leak", 4 * world.unit));
        }
    })
}

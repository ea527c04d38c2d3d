//! What a program keeps from one request to the next without leaking. Each part is bounded.

use std::collections::{BTreeSet, VecDeque};

use super::traffic::Lengths;
use super::world::{Part, World};
use crate::support::{Block, Line};

pub type Maker = fn(&World) -> Part;

pub const OF_SERVERS: &[(&str, Maker)] = &[
    ("lru_cache", lru_cache),
    ("fifo_cache", fifo_cache),
    ("cache_by_shape", cache_by_shape),
    ("free_list", free_list),
    ("sessions", |world| sessions(world, "session", 0.0)),
    ("workspace", workspace),
    ("lazy_table", lazy_table),
];

pub const OF_TRAINING: &[(&str, Maker)] = &[
    ("cache_by_shape", cache_by_shape),
    ("workspace", workspace),
    ("lazy_table", lazy_table),
    ("fifo_cache", fifo_cache),
    ("collected_now_and_then", collected_now_and_then),
];

/// Keys are as popular as Zipf's law says.
fn lru_cache(world: &World) -> Part {
    let capacity = (world.requests as f64 * world.random.magnitude(0.005, 0.25)) as usize + 2;
    let keys = capacity as f64 * world.random.magnitude(4.0, 1000.0);
    let mut entries = VecDeque::<(u64, Block)>::new();
    Box::new(move |world| {
        let key = world.random.magnitude(1.0, keys) as u64;
        let known =
            entries.iter().position(|(known, _)| *known == key).and_then(|index| entries.remove(index));
        entries.push_back(
            known.unwrap_or_else(|| (key, world.run.alloc("lru entry", (1 + key % 5) * world.unit))),
        );
        if entries.len() > capacity {
            world.run.free_all("lru evicted", entries.pop_front().map(|(_, block)| block));
        }
    })
}

fn fifo_cache(world: &World) -> Part {
    let capacity = (world.requests as f64 * world.random.magnitude(0.01, 0.7)) as usize + 1;
    let mut entries = VecDeque::new();
    Box::new(move |world| {
        entries.push_back(world.run.alloc("fifo entry", world.unit));
        if entries.len() > capacity {
            world.run.free_all("fifo evicted", entries.pop_front());
        }
    })
}

/// A mask for each bucket of lengths, never evicted.
fn cache_by_shape(world: &World) -> Part {
    let buckets = world.random.magnitude(2.0, (world.requests as f64 / 10.0).clamp(3.0, 64.0));
    let mut seen = BTreeSet::new();
    Box::new(move |world| {
        let bucket = (world.length.min(2.0) / 2.0 * buckets) as u64;
        if seen.insert(bucket) {
            let scratch = world.run.alloc("mask on the way", (bucket + 1) * world.unit);
            world.keep("mask", (bucket + 1) * world.unit);
            world.run.free("mask made", scratch);
        }
    })
}

/// A buffer for each request in flight. One is allocated only when none is free, and none is released.
fn free_list(world: &World) -> Part {
    let (usual_in_flight, lengths) = (world.random.magnitude(1.0, 12.0), Lengths::draw(&world.random));
    let mut busy_until: Vec<f64> = Vec::new();
    Box::new(move |world| {
        let until = world.time + usual_in_flight * lengths.sample(&world.random).min(20.0);
        match busy_until.iter_mut().find(|busy| **busy <= world.time) {
            Some(free) => *free = until,
            None => {
                busy_until.push(until);
                world.keep("free list", 4 * world.unit);
            }
        }
    })
}

/// Each lasts for a time of its own. A share of them, `forgotten`, never ends.
pub fn sessions(world: &World, line: Line, forgotten: f64) -> Part {
    let usual = world.requests as f64 * world.random.magnitude(0.001, 0.03);
    let (lengths, share) = (Lengths::draw(&world.random), world.random.real(0.2, 1.0));
    let mut open: Vec<(f64, Block)> = Vec::new();
    Box::new(move |world| {
        let now = world.time;
        world
            .run
            .free_all("session closed", open.extract_if(.., |(end, _)| *end <= now).map(|(_, block)| block));
        let is_forgotten = world.random.chance(forgotten);
        if is_forgotten || world.random.chance(share) {
            let block = world.run.alloc(line, world.sized(1));
            open.extend((!is_forgotten).then(|| (now + usual * lengths.sample(&world.random), block)));
        }
    })
}

/// As large as the longest request so far has needed.
fn workspace(world: &World) -> Part {
    let (rounds_up, frees_first) = (world.random.chance(0.5), world.random.chance(0.5));
    let (mut block, mut size) = (None, 0);
    Box::new(move |world| {
        let needed = world.sized(8);
        if needed > size {
            size = if rounds_up { needed.next_power_of_two() } else { needed };
            world.regrow(&mut block, "workspace", size, frees_first);
        }
    })
}

/// Made by the first request that needs it.
fn lazy_table(world: &World) -> Part {
    let when = (world.requests as f64 * world.random.real(0.0, 0.9)) as u64;
    Box::new(move |world| {
        if world.request == when {
            world.keep("table", 30 * world.unit);
        }
    })
}

/// Results that wait for a garbage collector, or for the end of an epoch.
fn collected_now_and_then(world: &World) -> Part {
    let period = (world.requests as f64 * world.random.magnitude(0.02, 0.3)) as u64 + 2;
    let mut garbage = Vec::new();
    Box::new(move |world| {
        garbage.push(world.run.alloc("garbage", world.unit));
        if world.request % period == period - 1 {
            world.run.free_all("collected", garbage.drain(..));
        }
    })
}

//! When a call began and returned, as far as the allocations and frees around it tell.
//!
//! Two calls in a row from one line look like one. That makes a saving smaller, and hides a loop.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use vramtrace_format::ThreadId;

use super::paths::{Call, Path, Paths};
use crate::replay::{HeapLog, Position, Used};

/// The threads that can have made a call. The others' allocations say nothing of it.
pub type Threads = [ThreadId; 3];

/// A call's first or last use is looked for among this many. Past that, it is taken to last until the next change.
pub const MAX_USES_SEARCHED: usize = 64;

pub struct Calls<'a> {
    log: &'a HeapLog,
    paths: &'a Paths,
    /// The extents that have been found, by their start, of calls and of loops. Each change is then gone through
    /// once for a call, however many blocks that uses.
    found: HashMap<(Call<'a>, Threads, Extent), BTreeMap<Position, Position>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Extent {
    OfCall,
    OfLoop,
}

impl<'a> Calls<'a> {
    pub fn new(log: &'a HeapLog, paths: &'a Paths) -> Self {
        Self { log, paths, found: HashMap::new() }
    }

    /// The changes inside the call that was under way at `position`.
    pub fn extent(&mut self, call: Call<'a>, threads: Threads, position: Position) -> Range<Position> {
        if call.callee.is_none() {
            return position..position;
        }
        self.remembered((call, threads, Extent::OfCall), position, |calls| {
            calls.widen(position..position, threads, |path| call.contains(path))
        })
    }

    /// The changes inside the loop that made the call at both ends of `round`.
    pub fn extent_of_loop(
        &mut self,
        call: Call<'a>,
        threads: Threads,
        round: Range<Position>,
    ) -> Range<Position> {
        let found = self.remembered((call, threads, Extent::OfLoop), round.start, |calls| {
            let stacks: HashSet<_> =
                calls.log.changes[round.clone()].iter().map(|change| change.stack).collect();
            let lines = stacks.into_iter().filter_map(|stack| call.line_in(calls.paths.of(stack)));
            let body: HashSet<_> = lines.chain([call.line()]).collect();
            calls.widen(round.clone(), threads, |path| {
                call.line_in(path).is_some_and(|line| body.contains(&line))
            })
        });
        found.start..found.end.max(self.extent(call, threads, round.end).end)
    }

    /// How many uses the heap has had, at most, when the call that made `used` returns at `end`.
    pub fn uses_by_end(&self, call: Call<'_>, threads: Threads, used: &Used, end: Position) -> usize {
        let from = self.log.uses.partition_point(|other| other.position() < end).max(used.number() + 1);
        let later = self.log.uses[from..].iter().take(MAX_USES_SEARCHED);
        self.first_outside(call, threads, later, end).map_or(usize::MAX, Used::number)
    }

    /// How many it has had, at least, when that call begins at `start`.
    pub fn uses_before(&self, call: Call<'_>, threads: Threads, used: &Used, start: Position) -> usize {
        let to = self.log.uses.partition_point(|other| other.position() <= start).min(used.number());
        let earlier = self.log.uses[..to].iter().rev().take(MAX_USES_SEARCHED);
        self.first_outside(call, threads, earlier, start).map_or(0, |outside| outside.number() + 1)
    }

    fn first_outside<'b>(
        &self,
        call: Call<'_>,
        threads: Threads,
        mut uses: impl Iterator<Item = &'b Used>,
        position: Position,
    ) -> Option<&'b Used> {
        uses.find(|used| {
            used.position() != position
                || threads.contains(&used.thread) && !call.is_made_by(self.paths.of(used.stack))
        })
    }

    /// Whether the call's line allocates more after the call, which has returned at `end`.
    pub fn allocates_after(&self, call: Call<'_>, end: Position) -> bool {
        let changes = &self.log.changes[end.saturating_sub(1)..];
        let on_line =
            changes.windows(2).take_while(|pair| self.paths.of(pair[1].stack).starts_with(call.path));
        on_line.into_iter().any(|pair| pair[1].level > pair[0].level)
    }

    fn remembered(
        &mut self,
        key: (Call<'a>, Threads, Extent),
        position: Position,
        find: impl FnOnce(&Self) -> Range<Position>,
    ) -> Range<Position> {
        let known = self.found.get(&key).and_then(|extents| extents.range(..=position).next_back());
        if let Some((start, end)) = known.filter(|(_, end)| position <= **end) {
            return *start..*end;
        }
        let extent = find(self);
        self.found.entry(key).or_default().insert(extent.start, extent.end);
        extent
    }

    fn widen(
        &self,
        known: Range<Position>,
        threads: Threads,
        is_inside: impl Fn(&Path) -> bool,
    ) -> Range<Position> {
        let changes = &self.log.changes;
        let is_outside = |position: &Position| {
            threads.contains(&changes[*position].thread)
                && !is_inside(self.paths.of(changes[*position].stack))
        };
        let start = (0..known.start).rfind(is_outside).map_or(0, |outside| outside + 1);
        start..(known.end..changes.len()).find(is_outside).unwrap_or(changes.len())
    }
}

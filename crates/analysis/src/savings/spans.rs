//! The stretches for which each block is live and not needed, between points at which its holder can be changed.
//!
//! A block's holder is the innermost function that is on the stacks both of its use and of its free. A weight is
//! used deep inside `forward`, but its holder is `main`, which can drop it only once `forward` has returned.

use std::collections::HashSet;
use std::ops::Range;

use vramtrace_format::{Access, Bytes};

use super::SavingKind;
use super::calls::{Calls, MAX_USES_SEARCHED, Threads};
use super::paths::{Call, Depth, Line, Path, Paths, parting, shared};
use crate::replay::{HeapLog, Life, Position, Used};

/// A smaller block is not worth moving to the host and back.
const MIN_IDLE_BYTES: Bytes = Bytes(1 << 20);
/// Nor is one whose pause is this many times shorter than the call that it was last used in.
const MAX_CALL_PER_PAUSE: usize = 4;

#[derive(Clone)]
pub struct Span<'a> {
    pub life: &'a Life,
    pub kind: SavingKind,
    /// The changes whose levels would not have the block.
    pub changes: Range<Position>,
    /// How many uses the heap has had when it goes, and when it comes back. That is after one more change.
    pub leaves_after_uses: usize,
    pub returns_after_uses: Option<usize>,
    /// The block's allocation, and the depth of the line that makes it for its holder.
    pub allocation: &'a Path,
    pub origin: Depth,
    /// The uses before and after.
    pub after: Option<Call<'a>>,
    pub before: Option<Call<'a>>,
    pub freed_at: Option<Line>,
    /// It is freed as the function of `after` returns.
    pub is_freed_on_return: bool,
    pub repeats: Repeats,
}

/// Whether the call that bounds a span uses the block more than once, and so the span begins or ends with a loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repeats {
    No,
    /// With no allocation in between, a loop around the call looks like one inside it.
    Perhaps,
    InLoop,
    /// As a cache's entries are.
    InLoopThatMadeIt,
}

pub struct SpanFinder<'a> {
    log: &'a HeapLog,
    paths: &'a Paths,
    pub calls: Calls<'a>,
    /// The current block's, in order.
    uses: Vec<&'a Used>,
}

/// One block's paths.
struct Subject<'a> {
    life: &'a Life,
    allocation: &'a Path,
    /// Empty if it was never freed.
    free: &'a Path,
    end: Position,
}

impl<'a> SpanFinder<'a> {
    pub fn new(log: &'a HeapLog, paths: &'a Paths) -> Self {
        Self { log, paths, calls: Calls::new(log, paths), uses: Vec::new() }
    }

    /// Adds the block's spans, which do not overlap. False if a stack that it takes is missing.
    pub fn find(&mut self, life: &'a Life, spans: &mut Vec<Span<'a>>) -> bool {
        let (log, paths) = (self.log, self.paths);
        self.uses.clear();
        self.uses.extend(log.uses_of(life));
        self.uses.reverse();
        let subject = Subject {
            life,
            allocation: paths.of(log.allocation(life).stack),
            free: life.freed().map_or(&[], |freed| paths.of(log.changes[freed].stack)),
            end: life.freed().unwrap_or(log.changes.len()),
        };
        if subject.allocation.is_empty() || self.uses.iter().any(|used| paths.of(used.stack).is_empty()) {
            return false;
        }
        // An empty one still shows that the same code's other blocks must stay for the loop.
        let counts = |span: &Span<'a>| !span.changes.is_empty() || span.repeats != Repeats::No;
        let mut add = |span: Option<Span<'a>>| spans.extend(span.filter(counts));
        if self.uses.is_empty() {
            add(Some(self.never_used(&subject)));
            return true;
        }
        let (early, first_pause) = self.allocated_early(&subject).unzip();
        add(early);
        if life.size >= MIN_IDLE_BYTES {
            (first_pause.unwrap_or(0)..self.uses.len() - 1)
                .for_each(|index| add(self.idle_after(&subject, index)));
        }
        add(self.freed_late(&subject));
        true
    }

    fn never_used(&self, subject: &Subject<'a>) -> Span<'a> {
        let own = || subject.allocation.iter().rposition(|line| self.paths.site(*line).is_own);
        let origin = parting(subject.allocation, subject.free).or_else(own).unwrap_or(0);
        subject.span(SavingKind::NeverUsed, subject.life.born()..subject.end, origin)
    }

    /// With the number of fills that would move along with the allocation.
    fn allocated_early(&mut self, subject: &Subject<'a>) -> Option<(Span<'a>, usize)> {
        let after_birth = subject.life.born() + 1;
        let is_its_fill = |used: &&&Used| {
            let path = self.paths.of(used.stack);
            let is_on_its_line = parting(subject.allocation, path).is_some_and(|depth| {
                shared(subject.allocation, path) > depth || !self.paths.site(path[depth]).is_own
            });
            used.access == Access::Write && used.position() == after_birth && is_on_its_line
        };
        let fills = self.uses.iter().take_while(is_its_fill).count();
        let first = *self.uses.get(fills)?;
        let path = self.paths.of(first.stack);
        let depth =
            parting(subject.allocation, path).filter(|depth| shared(subject.allocation, path) == *depth)?;
        let (call, threads) = (Call::new(path, depth), self.threads(subject, first));
        // Whatever else the filling call allocates would have to move too.
        let making = self.calls.extent(Call::new(subject.allocation, depth), threads, after_birth);
        if fills > 0 && making.len() > 1 {
            return None;
        }
        let mut start = self.calls.extent(call, threads, first.position());
        let again = self.uses[fills + 1..].iter().rfind(|used| self.is_another_round(call, used, &start));
        if let Some(again) = again {
            start = self.calls.extent_of_loop(call, threads, first.position()..again.position());
        }
        let span = subject.span(
            SavingKind::AllocatedEarly,
            subject.life.born()..start.start.saturating_sub(1),
            depth,
        );
        let returns =
            if again.is_some() { 0 } else { self.calls.uses_before(call, threads, first, start.start) };
        Some((
            Span {
                before: Some(call),
                returns_after_uses: Some(returns),
                repeats: if again.is_some() { Repeats::InLoop } else { self.repeats_within(call) },
                ..span
            },
            fills,
        ))
    }

    fn idle_after(&mut self, subject: &Subject<'a>, index: usize) -> Option<Span<'a>> {
        let [earlier, later] = [self.uses[index], self.uses[index + 1]];
        if later.position() < earlier.position() + 2 {
            return None;
        }
        let [from, to] = [earlier, later].map(|used| self.paths.of(used.stack));
        let depth = parting(from, to)?.min(self.holder(subject, from).0).min(self.holder(subject, to).0);
        let (after, before) = (Call::new(from, depth), Call::new(to, depth));
        let working = self.calls.extent(after, self.threads(subject, earlier), earlier.position());
        let next = self.calls.extent(before, self.threads(subject, later), later.position());
        let changes = working.end..next.start.saturating_sub(1);
        let origin = parting(subject.allocation, from).unwrap_or(0).min(depth);
        (changes.len() * MAX_CALL_PER_PAUSE >= working.len()).then(|| Span {
            after: Some(after),
            before: Some(before),
            leaves_after_uses: self.calls.uses_by_end(
                after,
                self.threads(subject, earlier),
                earlier,
                working.end,
            ),
            returns_after_uses: Some(self.calls.uses_before(
                before,
                self.threads(subject, later),
                later,
                next.start,
            )),
            ..subject.span(SavingKind::IdleAcrossPeak, changes, origin)
        })
    }

    fn freed_late(&mut self, subject: &Subject<'a>) -> Option<Span<'a>> {
        let (last, earlier) = self.uses.split_last()?;
        if last.position() >= subject.end && earlier.is_empty() {
            return None;
        }
        let path = self.paths.of(last.stack);
        let (depth, is_freed_on_return) = self.holder(subject, path);
        let (call, threads) = (Call::new(path, depth), self.threads(subject, last));
        let mut extent = self.calls.extent(call, threads, last.position());
        let before = earlier.iter().find(|used| self.is_another_round(call, used, &extent));
        if let Some(before) = before {
            extent = self.calls.extent_of_loop(call, threads, before.position()..last.position());
        }
        // A worker's stack has no function in common with those of the thread that holds the block.
        let of_holder = parting(subject.allocation, subject.free);
        let origin =
            parting(subject.allocation, path).map_or(of_holder.unwrap_or(0), |origin| origin.min(depth));
        let free_depth = parting(path, subject.free).or(of_holder).or(subject.free.len().checked_sub(1));
        Some(Span {
            after: Some(call),
            leaves_after_uses: if before.is_some() {
                usize::MAX
            } else {
                self.calls.uses_by_end(call, threads, last, extent.end)
            },
            freed_at: free_depth.map(|depth| subject.free[depth]),
            is_freed_on_return,
            repeats: match before {
                None => self.repeats_within(call),
                Some(_) if extent.start > subject.life.born() => Repeats::InLoop,
                Some(_) => Repeats::InLoopThatMadeIt,
            },
            ..subject.span(SavingKind::FreedLate, extent.end..subject.end, origin)
        })
    }

    /// For a call that no allocation or free shows to have been made twice.
    fn repeats_within(&self, call: Call<'_>) -> Repeats {
        let is_inside = |used: &Used| call.is_made_by(self.paths.of(used.stack));
        let (mut stacks, mut own) = (HashSet::new(), self.uses.iter().filter(|used| is_inside(used)));
        let Some(first) = own.clone().next() else { return Repeats::No };
        let between = &self.log.uses[first.number()..own.clone().next_back().map_or(0, |last| last.number())];
        let has_left = between
            .iter()
            .take(MAX_USES_SEARCHED)
            .any(|used| used.thread == first.thread && !is_inside(used));
        if has_left || own.any(|used| !stacks.insert(used.stack)) { Repeats::Perhaps } else { Repeats::No }
    }

    /// Whether `used` came from the same call as one with this extent, made another time.
    fn is_another_round(&self, call: Call<'_>, used: &Used, extent: &Range<Position>) -> bool {
        let is_inside = call.callee.is_some() && (extent.start..=extent.end).contains(&used.position());
        !is_inside && call.is_made_by(self.paths.of(used.stack))
    }

    /// The holder's depth in the path of a use, and whether it frees the block by returning.
    fn holder(&self, subject: &Subject<'_>, used: &Path) -> (Depth, bool) {
        let of_allocation = parting(used, subject.allocation);
        let Some(depth) = parting(used, subject.free) else { return (of_allocation.unwrap_or(0), false) };
        // Python frees a function's variables once the caller is running again.
        let is_python = |path: &Path| path.get(depth + 1).is_some_and(|line| self.paths.is_python(*line));
        let is_local = shared(used, subject.free) > depth && of_allocation > Some(depth);
        if is_local && is_python(used) && !is_python(subject.free) {
            (depth + 1, true)
        } else {
            (depth, false)
        }
    }

    fn threads(&self, subject: &Subject<'_>, used: &Used) -> Threads {
        let free = subject.life.freed().map_or(used.thread, |freed| self.log.changes[freed].thread);
        [used.thread, self.log.allocation(subject.life).thread, free]
    }
}

impl<'a> Subject<'a> {
    fn span(&self, kind: SavingKind, changes: Range<Position>, origin: Depth) -> Span<'a> {
        Span {
            life: self.life,
            kind,
            changes,
            leaves_after_uses: usize::MAX,
            returns_after_uses: None,
            allocation: self.allocation,
            origin,
            after: None,
            before: None,
            freed_at: None,
            is_freed_on_return: false,
            repeats: Repeats::No,
        }
    }
}

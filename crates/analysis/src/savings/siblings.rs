//! A change to the code hits every block that the code makes. This finds the blocks that it would harm.

use std::collections::{HashMap, HashSet};

use vramtrace_format::{Access, StackId};

use super::SavingKind;
use super::paths::{Depth, Path, Paths};
use super::spans::Span;
use crate::Unseen;
use crate::replay::HeapLog;

/// What became of the blocks of one stack, with each different course kept once.
#[derive(Default)]
struct Courses {
    /// The stack of a use, and that of the same block's last use. That is `None` if uses may have gone unseen.
    uses: HashSet<(StackId, Option<StackId>)>,
    /// The first use, and the first that was no fill or copy to it.
    first_uses: HashSet<(StackId, Option<StackId>)>,
    /// `None` for a block that was never freed.
    frees: HashSet<Option<StackId>>,
    has_unseen: bool,
}

pub struct Siblings<'a> {
    paths: &'a Paths,
    by_allocation: Vec<(&'a Path, Courses)>,
}

impl<'a> Siblings<'a> {
    pub fn new(log: &HeapLog, paths: &'a Paths) -> Self {
        let mut by_stack = HashMap::<StackId, Courses>::new();
        for life in &log.lives {
            let courses = by_stack.entry(log.allocation(life).stack).or_default();
            let is_unseen = life.unseen.is_some_and(|(why, _)| why != Unseen::Interrupted);
            let last = log.uses_of(life).next().map(|used| used.stack).filter(|_| !is_unseen);
            let (mut first, mut first_read) = (None, None);
            for used in log.uses_of(life) {
                courses.uses.insert((used.stack, last));
                first = Some(used.stack);
                first_read = first.filter(|_| used.access != Access::Write).or(first_read);
            }
            courses.first_uses.extend(first.map(|first| (first, first_read)));
            courses.frees.insert(life.freed().map(|freed| log.changes[freed].stack));
            courses.has_unseen |= is_unseen;
        }
        let by_allocation = by_stack.into_iter().map(|(stack, courses)| (paths.of(stack), courses)).collect();
        Self { paths, by_allocation }
    }

    /// Whether the change that would remove `span` is safe for all blocks from the same code, whoever called it.
    pub fn allow(&self, span: &Span<'_>) -> bool {
        let path = |stack: &StackId| self.paths.of(*stack);
        self.made_by(&span.allocation[span.origin..]).all(|courses| {
            match (span.kind, span.after, span.before) {
                (SavingKind::FreedLate, Some(call), _) => courses.uses.iter().all(|(used, last)| {
                    !call.is_anywhere_in(path(used))
                        || last.is_some_and(|last| call.is_anywhere_in(path(&last)))
                }),
                (SavingKind::IdleAcrossPeak, Some(call), _) => {
                    courses.uses.iter().all(|(used, last)| last.is_some() || !call.is_anywhere_in(path(used)))
                }
                (SavingKind::AllocatedEarly, _, Some(call)) => {
                    let is_moved = |stack: &StackId| path(stack).contains(&span.allocation[span.origin]);
                    let fits = |(first, read): &(StackId, Option<StackId>)| {
                        call.is_anywhere_in(path(first))
                            || is_moved(first) && read.is_none_or(|read| call.is_anywhere_in(path(&read)))
                    };
                    !courses.has_unseen && courses.first_uses.iter().all(fits)
                }
                _ => !courses.has_unseen && courses.uses.is_empty(),
            }
        })
    }

    /// The innermost line, from `origin` outwards, of which no block is ever used. A helper may allocate for others too.
    pub fn unused_from(&self, allocation: &Path, origin: Depth) -> Option<Depth> {
        let is_unused = |courses: &Courses| !courses.has_unseen && courses.uses.is_empty();
        (0..=origin).rfind(|depth| self.made_by(&allocation[*depth..]).all(is_unused))
    }

    /// How many lines below `origin` tell this allocation from the others that outlive that line. Zero if there
    /// are none.
    pub fn lines_to_tell_apart(&self, allocation: &Path, origin: Depth) -> usize {
        let line = &allocation[..=origin];
        let outlives =
            |free: &Option<StackId>| free.is_none_or(|free| !self.paths.of(free).starts_with(line));
        let others = self.by_allocation.iter().filter(|(path, courses)| {
            *path != allocation && path.starts_with(line) && courses.frees.iter().any(outlives)
        });
        others.map(|(path, _)| super::paths::shared(path, allocation) - origin).max().unwrap_or(0)
    }

    fn made_by(&self, code: &Path) -> impl Iterator<Item = &Courses> {
        self.by_allocation.iter().filter(move |(path, _)| path.ends_with(code)).map(|(_, courses)| courses)
    }
}

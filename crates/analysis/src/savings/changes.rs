//! Groups the spans by the change to the code that would remove them, and tries each change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use vramtrace_format::{Access, Bytes, Holding, PlaceSummary, StackId};

use super::levels::{Levels, absences};
use super::paths::{Call, Line, Path, Paths};
use super::siblings::Siblings;
use super::spans::{Repeats, Span, SpanFinder};
use super::{Saving, SavingKind, Savings, WhyWithheld, Withheld, variable};
use crate::replay::{HeapLog, Life, Position};
use crate::site_index::SiteIndex;
use crate::{Recording, slabs};

/// The peak with all savings so far is worked out for this many.
const MAX_RUNNING_TOTALS: usize = 32;
/// A saving that does nothing by itself is listed if it frees one part in this many of what all do.
const LATER_DIVISOR: u64 = 100;

/// A change has to free this much at some time, or one part in this many of the peak. A scalar such as a loss is
/// often still needed as a name.
const MIN_BYTES: Bytes = Bytes(1 << 20);
const MIN_PEAK_DIVISOR: u64 = 1000;

/// The code that makes the blocks, and the calls between which they would be gone.
type ChangeKey<'a> = (SavingKind, &'a Path, [Option<(Line, Option<u32>)>; 2]);

/// `None` unless the recording has uses.
pub fn find(recording: &Recording, place: &PlaceSummary, sites: &SiteIndex<'_>) -> Option<Savings> {
    let log = match recording.uses.as_ref()?.of(place.place) {
        Ok(log) => log,
        Err(why) => {
            return Some(Savings { least_peak: place.peak.bytes, unlogged: Some(why), ..Savings::default() });
        }
    };
    // A slab's use is that of the tensors in it, and a workspace is not the program's to free.
    let slabs = place.stacks.iter().filter(|stack| {
        slabs::kind(recording, sites, place.place, stack).is_some()
            || sites.attribution.is_cublas_workspace(stack.stack)
    });
    let paths = Paths::new(log, sites);
    let mut search = Search {
        log,
        sites,
        paths: &paths,
        finder: SpanFinder::new(log, &paths),
        siblings: Siblings::new(log, &paths),
        levels: Levels::new(log),
        peak: place.peak.bytes,
        at_peak: log.changes.iter().position(|change| change.level == place.peak.bytes).unwrap_or(0),
        withheld: BTreeMap::new(),
    };
    let changes = search.safe_changes(&slabs.map(|stack| stack.stack).collect());
    Some(search.try_each(changes))
}

struct Search<'a> {
    log: &'a HeapLog,
    sites: &'a SiteIndex<'a>,
    paths: &'a Paths,
    finder: SpanFinder<'a>,
    siblings: Siblings<'a>,
    levels: Levels<'a>,
    peak: Bytes,
    at_peak: Position,
    /// With the size of the largest block, and the call that is to blame for it.
    withheld: BTreeMap<WhyWithheld, (Holding, (Bytes, StackId))>,
}

impl<'a> Search<'a> {
    /// In the order of their first blocks.
    fn safe_changes(&mut self, slabs: &HashSet<StackId>) -> Vec<Vec<Span<'a>>> {
        let (log, mut spans) = (self.log, Vec::new());
        let (mut changes, mut positions) =
            (Vec::<Vec<Span<'a>>>::new(), HashMap::<ChangeKey<'a>, usize>::new());
        let mut unused_from = HashMap::new();
        for life in log.lives.iter().filter(|life| !slabs.contains(&log.allocation(life).stack)) {
            let stack = log.allocation(life).stack;
            if !self.finder.find(life, &mut spans)
                && (life.born()..life.freed().unwrap_or(usize::MAX)).contains(&self.at_peak)
            {
                self.withhold(life, WhyWithheld::NoStack, stack);
            }
            for mut span in spans.drain(..) {
                if let Some((why, call)) = life.unseen {
                    self.withhold_span(
                        &span,
                        WhyWithheld::Unseen(why),
                        if call == StackId::UNKNOWN { stack } else { call },
                    );
                    continue;
                } else if span.kind == SavingKind::NeverUsed {
                    let found = || self.siblings.unused_from(span.allocation, span.origin);
                    span.origin =
                        unused_from.entry((stack, span.origin)).or_insert_with(found).unwrap_or(span.origin);
                }
                let calls = [span.after, span.before].map(|call| call.map(|call| (call.line(), call.callee)));
                let position = *positions
                    .entry((span.kind, &span.allocation[span.origin..], calls))
                    .or_insert(changes.len());
                changes.resize_with(changes.len().max(position + 1), Vec::new);
                changes[position].push(span);
            }
        }
        changes.iter_mut().for_each(|spans| self.keep_safe(spans));
        let least = MIN_BYTES.min(Bytes(self.peak.0 / MIN_PEAK_DIVISOR));
        changes.retain(|spans| absences(spans).iter().any(|(_, absent)| *absent >= least));
        changes
    }

    /// `spans` are those of one change.
    fn keep_safe(&mut self, spans: &mut Vec<Span<'a>>) {
        let first = &spans[0];
        let line = first.after.or(first.before).map_or(first.allocation[first.origin], |call| call.line());
        if !self.paths.can_be_edited(line) {
            return spans.clear();
        }
        // The change has to wait for the widest loop, and where that ends is known only of the blocks that it repeats.
        let widest = spans.iter().map(|span| span.repeats).max().filter(|_| self.siblings.allow(first));
        spans.retain_mut(|span| {
            let is_safe = widest.is_some_and(|widest| span.repeats == widest || widest == Repeats::Perhaps);
            if !is_safe {
                self.withhold_span(span, WhyWithheld::Siblings, self.log.allocation(span.life).stack);
            }
            span.repeats = widest.unwrap_or(span.repeats);
            is_safe && !span.changes.is_empty()
        });
    }

    fn withhold_span(&mut self, span: &Span<'_>, why: WhyWithheld, call: StackId) {
        if span.changes.contains(&self.at_peak) {
            self.withhold(span.life, why, call);
        }
    }

    fn withhold(&mut self, life: &Life, why: WhyWithheld, call: StackId) {
        let (blocks, largest) = self.withheld.entry(why).or_default();
        *blocks += Holding::block(life.size);
        *largest = (*largest).max((life.size, call));
    }

    fn try_each(&self, changes: Vec<Vec<Span<'a>>>) -> Savings {
        let least_peak = self.levels.peak_without(changes.iter().flatten());
        let tried = changes.iter().filter_map(|spans| {
            let highest = spans.iter().max_by_key(|span| self.height(span))?;
            (self.height(highest).0 > least_peak).then(|| (self.describe(highest, spans), spans))
        });
        let mut tried: Vec<_> = tried.collect();
        tried.sort_by_key(|(saving, _)| (Reverse(saving.bytes), saving.kind, Reverse(saving.blocks.bytes)));
        let is_notable =
            |saving: &Saving| saving.blocks.bytes.0 >= (self.peak - least_peak).0 / LATER_DIVISOR;
        tried.retain(|(saving, _)| saving.bytes.0 > 0 || is_notable(saving));
        // Of those that do nothing by themselves, the smallest go if the others do as well without them.
        let with_listed = self.levels.peak_without(tried.iter().flat_map(|(_, spans)| *spans));
        for index in (0..tried.len()).rev().take(MAX_RUNNING_TOTALS) {
            let others = tried
                .iter()
                .enumerate()
                .filter(|(other, _)| *other != index)
                .flat_map(|(_, (_, spans))| *spans);
            if tried[index].0.bytes.0 == 0 && self.levels.peak_without(others) == with_listed {
                tried.remove(index);
            }
        }
        for count in 1..=tried.len().min(MAX_RUNNING_TOTALS) {
            let so_far = tried[..count].iter().flat_map(|(_, spans)| *spans);
            tried[count - 1].0.peak_so_far = Some(self.levels.peak_without(so_far));
        }
        let (list, later) =
            tried.into_iter().map(|(saving, _)| saving).partition(|saving| saving.bytes.0 > 0);
        let withheld = self.withheld.iter().map(|(why, (blocks, (_, call)))| Withheld {
            why: *why,
            blocks: *blocks,
            site: self.sites.of(*call).0,
        });
        let mut withheld: Vec<_> = withheld.collect();
        withheld.sort_by_key(|withheld| Reverse(withheld.blocks.bytes));
        let dead = absences(changes.iter().flatten().filter(|span| span.kind != SavingKind::IdleAcrossPeak));

        Savings { list, later, least_peak, withheld, unlogged: None, dead: dead.into() }
    }

    fn height(&self, span: &Span<'_>) -> (Bytes, Bytes) {
        (self.levels.highest(span.changes.clone()), span.life.size)
    }

    /// `highest` is one of `spans`, and stands for them.
    fn describe(&self, highest: &Span<'a>, spans: &[Span<'a>]) -> Saving {
        let Span { kind, allocation, origin, after, before, freed_at, .. } = *highest;
        let is_in_loop = highest.repeats != Repeats::No;
        let site = |line: Line| self.paths.site(line).clone();
        let moment = highest
            .changes
            .clone()
            .max_by_key(|position| self.levels.highest(*position..position + 1))
            .unwrap_or(0);
        let mut blocks = Holding::default();
        spans
            .iter()
            .filter(|span| span.changes.contains(&moment))
            .for_each(|span| blocks += Holding::block(span.life.size));

        let below = self.siblings.lines_to_tell_apart(allocation, origin);
        let is_temporary = freed_at == Some(allocation[origin]);
        let made_at = site(allocation[origin]);
        let callee = |call: Call<'_>| {
            let mut uses = self.log.uses_of(highest.life).map(|used| self.paths.of(used.stack));
            uses.find(|path| call.contains(path))
                .and_then(|path| self.paths.site(path[call.path.len()]).function_name())
        };
        let goes_on =
            |call: &Call<'_>| !is_in_loop && self.finder.calls.allocates_after(*call, highest.changes.start);
        let is_written =
            |span: &Span<'_>| self.log.uses_of(span.life).all(|used| used.access == Access::Write);
        let own = allocation[..=origin].iter().rfind(|line| self.paths.site(**line).is_own);
        Saving {
            kind,
            called_from: own.copied().map(site).filter(|own| *own != made_at),
            variable: made_at
                .source_text
                .as_deref()
                .filter(|_| below == 0 && !is_temporary)
                .and_then(variable::bound_by),
            steps: Vec::from_iter(
                allocation
                    .get(origin + below)
                    .filter(|_| below > 0)
                    .map(|line| site(*line).brief_description()),
            ),
            site: made_at,
            bytes: self.peak - self.levels.peak_without(spans),
            peak_so_far: None,
            blocks,
            time: self.log.changes[moment].time,
            allocation: highest.life.born(),
            used_at: after.map(|call| site(call.line())),
            within_line: after.filter(goes_on).and_then(callee),
            until: before.map(|call| call.line()).or(freed_at).map(site),
            on_return_of: after
                .filter(|_| highest.is_freed_on_return)
                .and_then(|call| site(call.line()).function_name()),
            is_in_loop,
            is_never_read: kind == SavingKind::FreedLate && spans.iter().all(is_written),
        }
    }
}

//! The figures of one device, or of another place.

use std::collections::BTreeMap;

use vramtrace_format::{
    Bytes, Cache, Call, CallResult, DeviceSample, Ending, Failures, Fullest, Holders, Holding, Lifetime,
    Managed, Nanos, PeakBounds, Place, PlaceSummary, Reading, Shortage, StackId, TagId, TagSetId, TagSummary,
    Work,
};

use crate::backing::{self, BackingTally};
use crate::block::BlockNumber;
use crate::fullest::FullestTally;
use crate::slabs::SlabTally;
use crate::stack::StackTally;
use crate::stacks::Stacks;
use crate::tags::TagTally;
use crate::{history, instant, managed, pools, readings, shortage, windows};

pub struct PlaceTally {
    /// Its lists of stacks, tags and failures stay empty: the maps below hold their contents.
    totals: PlaceSummary,
    /// Counts the new peaks, so that a stack can tell whether it missed one.
    peak_number: u64,
    numbered_blocks: u64,
    /// The most that was live since `take_high`.
    high: Bytes,
    fullest: FullestTally,
    max_windows: usize,
    room: windows::Room,
    stacks: Stacks,
    tags: TagTally,
    backing: BackingTally,
    /// Only a framework's heap has any.
    slabs: Option<Box<SlabTally>>,
    /// Steady or not. No checkpoint has it.
    latest_sample: Option<DeviceSample>,
    /// For the refusal that comes next.
    free_on_card: Option<Bytes>,
    failed_allocations: FailureTally,
    failed_frees: FailureTally,
}

impl PlaceTally {
    pub(crate) fn new(place: Place) -> Self {
        Self::restore(PlaceSummary { place, ..PlaceSummary::default() })
    }

    pub(crate) fn restore(mut totals: PlaceSummary) -> Self {
        let mut stacks = std::mem::take(&mut totals.stacks);
        // Release 1 kept no count of the imports of unknown size, and gave each one byte.
        for stack in stacks.iter_mut().filter(|_| totals.place == Place::Imported) {
            if stack.allocated.bytes.0 == stack.allocated.count {
                stack.unsized_blocks = stack.unsized_blocks.max(stack.allocated.count);
            }
        }
        Self {
            peak_number: 0,
            numbered_blocks: 0,
            high: Bytes(0),
            fullest: FullestTally::default(),
            max_windows: windows::MAX_WINDOWS,
            room: windows::Room::default(),
            free_on_card: None,
            stacks: Stacks::restore(stacks),
            tags: TagTally::restore(std::mem::take(&mut totals.tags)),
            backing: BackingTally::default(),
            slabs: totals.slabs.take().map(|slabs| Box::new(SlabTally::restore(slabs))),
            latest_sample: None,
            failed_allocations: FailureTally::restore(std::mem::take(&mut totals.failed_allocations)),
            failed_frees: FailureTally::restore(std::mem::take(&mut totals.failed_frees)),
            totals,
        }
    }

    pub(crate) fn restore_live(&mut self, block: &Call) -> BlockNumber {
        self.backing.add(block);
        self.slabs.iter_mut().for_each(|slabs| slabs.add(block));
        if let Some(stack) = self.stacks.get_mut(block.stack) {
            stack.add_tagged(block);
        }
        self.take_number()
    }

    #[inline]
    pub(crate) fn take_number(&mut self) -> BlockNumber {
        self.numbered_blocks += 1;
        BlockNumber(self.numbered_blocks - 1)
    }

    pub fn place(&self) -> Place {
        self.totals.place
    }

    pub fn live(&self) -> Holding {
        self.totals.live
    }

    pub fn latest_reading(&self) -> Option<&Reading> {
        self.totals.readings.latest.as_ref()
    }

    pub fn latest_sample(&self) -> Option<&DeviceSample> {
        self.latest_sample.as_ref()
    }

    pub fn slabs(&self) -> Option<&SlabTally> {
        self.slabs.as_deref()
    }

    pub(crate) fn slabs_mut(&mut self) -> &mut SlabTally {
        self.slabs.get_or_insert_default()
    }

    /// A program that gets its tensors from the framework's cache has got past the driver's refusal.
    pub(crate) fn grant_from_slab(&mut self, size: Bytes) {
        shortage::grant(&mut self.totals.out_of_memory, size);
    }

    pub fn allocated(&self) -> Holding {
        self.totals.allocated
    }

    pub fn freed(&self) -> Holding {
        self.totals.freed
    }

    pub fn failed_allocations(&self) -> u64 {
        self.failed_allocations.0.values().map(|group| group.count).fold(0, u64::saturating_add)
    }

    /// What the live blocks take from the card, with the pools as they were last sampled. `None`
    /// if there are pools or graphs that could not be asked.
    pub fn reserved(&self) -> Option<Bytes> {
        let sample =
            self.latest_sample.filter(|sample| sample.pools_reserved.and(sample.graphs_reserved).is_some());
        sample.map(|sample| backing::reserved(&self.backing.totals, &sample))
    }

    /// Its `at_peak` may be out of date.
    pub fn tag(&self, tag: TagId) -> Option<&TagSummary> {
        self.tags.get(tag)
    }

    pub(crate) fn holders(&self) -> Holders {
        Holders {
            place: self.place(),
            stacks: holding_some(self.stacks.holders()),
            tags: holding_some(self.tags.holders()),
        }
    }

    pub(crate) fn escape(&mut self, block: &Call) {
        if let Some(stack) = self.stacks.get_mut(block.stack) {
            stack.escape();
        }
    }

    pub(crate) fn entries(&self) -> usize {
        let series = self.totals.history.buckets.len() + self.totals.readings.series.kept.len();
        let series = series + self.slabs().map_or(0, |slabs| slabs.live().count());
        series + self.tags.entries() + self.stacks.all.iter().map(StackTally::entries).sum::<usize>()
    }

    pub(crate) fn notice_gpu_work(&mut self) {
        self.room = windows::Room::default();
    }

    pub(crate) fn notice_wait(&mut self) {
        self.totals.pools.iter_mut().for_each(|pools| pools::wait(pools, self.backing.totals.pools));
    }

    pub(crate) fn stack_count(&self) -> usize {
        self.stacks.all.len()
    }

    /// The highest level since the last call, and who held it.
    pub(crate) fn take_fullest(&mut self, now: Nanos) -> (Bytes, Fullest) {
        let (level, stacks) = (self.fullest.level, self.fullest.take_holders(&self.stacks));
        let fullest = Fullest { place: self.place(), time: self.fullest.time, stacks };
        self.restart_fullest(now);
        (level, fullest)
    }

    pub(crate) fn restart_fullest(&mut self, now: Nanos) {
        self.fullest.restart(self.totals.live.bytes, now);
    }

    pub(crate) fn take_high(&mut self) -> Bytes {
        std::mem::replace(&mut self.high, Bytes(0))
    }

    /// True if the windows are, or will be, fewer than they would have been.
    pub(crate) fn coarsen_history(&mut self) -> bool {
        let limit = windows::tighter_limit(&self.totals.windows);
        if limit <= self.totals.windows.list.len() {
            self.max_windows = self.max_windows.min(limit);
        }
        self.max_windows < windows::MAX_WINDOWS
    }

    /// For an allocation whose block there is no room to follow.
    #[cold]
    pub(crate) fn count_unfollowed(&mut self, call: &Call) {
        self.totals.allocated += Holding::block(call.size);
        shortage::grant(&mut self.totals.out_of_memory, call.size);
    }

    #[inline(always)]
    pub(crate) fn allocate(&mut self, call: &Call, tags: &[TagId], time: Nanos, work: &Work) {
        let block = Holding::block(call.size);
        let window = self.advance(time, work);
        self.touch(call.stack, window).allocate(call, time, work.ticks());
        for tag in tags {
            self.tags.allocate(*tag, block, window, self.peak_number);
        }
        self.backing.add(call);
        if pools::is_pooled(call) {
            pools::allocate(&mut self.totals.pools, call, self.backing.totals.pools, time);
        }
        self.slabs.iter_mut().for_each(|slabs| slabs.add(call));
        let totals = &mut self.totals;
        totals.allocated += block;
        totals.live += block;
        if let Some(window) = totals.windows.list.last_mut() {
            window.allocated += block;
        }
        if totals.managed.is_some() || call.api.is_managed() {
            managed::allocate(totals, call, self.backing.totals.managed);
        }
        self.high = self.high.max(totals.live.bytes);
        if totals.live.bytes > totals.peak.bytes {
            totals.peak = totals.live;
            totals.peak_time = time;
            self.peak_number += 1;
            self.slabs.iter_mut().for_each(|slabs| slabs.keep_as_peak());
        }
        let reserved = backing::reserved(&self.backing.totals, &DeviceSample::default());
        totals.readings.peak_reserved = totals.readings.peak_reserved.max(reserved);
        shortage::grant(&mut totals.out_of_memory, call.size);
        history::record(&mut totals.history, time, totals.live.bytes);
        self.fullest.change(call.stack, call.size.0, totals.live.bytes, time, &self.stacks);
    }

    #[inline(always)]
    pub(crate) fn free(
        &mut self,
        allocation: &Call,
        tags: &[TagId],
        stack: StackId,
        time: Nanos,
        work: &Work,
    ) {
        self.totals.freed += Holding::block(allocation.size);
        self.release(allocation, tags, stack, time, work);
    }

    /// Notes on which stream a pool's block was freed.
    #[inline(always)]
    pub(crate) fn free_into_pool(&mut self, block: &Call, free: &Call, time: Nanos) {
        if let Some(pools) = self.totals.pools.as_mut().filter(|_| pools::is_pooled(block)) {
            pools::free(pools, block, free, time);
        }
    }

    /// After a sample that became the latest reading. See [`pools::survey`].
    pub(crate) fn survey_pools(&mut self, live: impl Iterator<Item = Call>, cost: u64) {
        if let Some((pools, reading)) = self.totals.pools.as_mut().zip(self.totals.readings.latest.as_ref()) {
            pools::survey(pools, reading, live, cost);
        }
    }

    /// Ends a block that must have gone, since its address was handed out again.
    pub(crate) fn retire_unmatched(&mut self, allocation: &Call, tags: &[TagId], time: Nanos, work: &Work) {
        self.totals.unmatched_allocations = self.totals.unmatched_allocations.saturating_add(1);
        self.release(allocation, tags, StackId::UNKNOWN, time, work);
    }

    pub(crate) fn count_unmatched_free(&mut self) {
        self.totals.unmatched_frees = self.totals.unmatched_frees.saturating_add(1);
    }

    pub(crate) fn free_earlier(&mut self, size: Bytes, time: Nanos) {
        let earlier = self.totals.earlier_frees.get_or_insert_default();
        earlier.peak_rise = earlier.rise_given(self.totals.peak.bytes);
        let mut totals = earlier.all();
        totals.freed += Holding::block(size);
        totals.unsized_blocks = totals.unsized_blocks.saturating_add((size.0 == 0).into());
        totals.time = time;
        readings::append(&mut earlier.totals, totals);
    }

    pub(crate) fn bound_peak(&mut self, below: Bytes, above: Bytes) {
        let peak = self.totals.peak.bytes;
        self.totals.peak_bounds = Some(PeakBounds { peak, lower: peak - below, upper: peak + above });
    }

    pub(crate) fn set_cache(&mut self, cache: Cache) {
        self.totals.cache = Some(cache);
    }

    pub(crate) fn expect_refusal(&mut self, free_on_card: Bytes) {
        self.free_on_card = Some(free_on_card);
    }

    /// Returns what was free on the card, if the allocator has said so. `live` is the place's live blocks.
    pub(crate) fn fail_allocation(
        &mut self,
        call: &Call,
        live: impl Iterator<Item = Call> + Clone,
    ) -> Option<Bytes> {
        let free_on_card = self.free_on_card.take();
        self.failed_allocations.add(call);
        if call.result == CallResult::OUT_OF_MEMORY {
            shortage::refuse(&mut self.totals.out_of_memory, call, || {
                let holders = holding_some(self.stacks.holders());
                let describe = || instant::describe(self.backing.totals, self.totals.pools.as_ref(), live);
                Shortage {
                    call: *call,
                    fallout: 0,
                    instant: matches!(call.place, Place::Device(_)).then(describe),
                    holders,
                    reading: self.totals.readings.latest,
                    free_on_card,
                }
            });
        }
        free_on_card
    }

    pub(crate) fn fail_free(&mut self, call: &Call) {
        self.failed_frees.add(call);
    }

    /// True if it became the latest reading.
    pub(crate) fn sample(
        &mut self,
        sample: DeviceSample,
        live_objects: [u64; 4],
        code_pieces: u64,
        time: Nanos,
    ) -> bool {
        self.latest_sample = Some(sample);
        if let Some(pools) = &mut self.totals.pools {
            let reserved = sample.pools_reserved.unwrap_or_default();
            pools.most_reserved = pools.most_reserved.max(reserved).max(sample.pool_high_water);
        }
        readings::record(
            &mut self.totals.readings,
            sample,
            self.backing.totals,
            live_objects,
            code_pieces,
            time,
        )
    }

    /// `live` is the place's live blocks. Without them, what follows from them is left out.
    pub(crate) fn summary(&self, live: Option<impl Iterator<Item = Call> + Clone>) -> PlaceSummary {
        let cache =
            self.slabs().zip(live.clone()).map(|(slabs, live)| slabs.cache(live)).or(self.totals.cache);
        let mut by_birth = BTreeMap::<(StackId, u8, TagSetId), Holding>::new();
        for block in live.into_iter().flatten() {
            let born = windows::at(&self.totals.windows, block.time);
            *by_birth.entry((block.stack, born, block.tags)).or_default() += Holding::block(block.size);
        }
        let summarise = |tally: &StackTally| {
            let stack = tally.stack();
            let live = by_birth.range((stack, 0, TagSetId(0))..=(stack, u8::MAX, TagSetId(u32::MAX)));
            let live = live.map(|(&(_, born, tags), &blocks)| Lifetime { born, ended: None, blocks, tags });
            tally.summary(self.peak_number, live)
        };
        let mut stacks: Vec<_> = self.stacks.all.iter().map(summarise).collect();
        stacks.sort_by_key(|figures| figures.stack);
        PlaceSummary {
            stacks,
            cache,
            slabs: self.slabs().map(SlabTally::summary),
            managed: self
                .totals
                .managed
                .clone()
                .map(|managed| Managed { live: self.backing.totals.managed, ..managed }),
            tags: self.tags.summary(self.peak_number),
            failed_allocations: self.failed_allocations.list(),
            failed_frees: self.failed_frees.list(),
            ..self.totals.clone()
        }
    }

    #[inline(always)]
    fn release(&mut self, allocation: &Call, tags: &[TagId], stack: StackId, time: Nanos, work: &Work) {
        let block = Holding::block(allocation.size);
        let ending = Ending { window: self.advance(time, work), stack };
        let born = windows::at(&self.totals.windows, allocation.time);
        self.touch(allocation.stack, ending.window).free(allocation, born, ending);
        for tag in tags {
            self.tags.free(*tag, block, ending.window, self.peak_number);
        }
        self.backing.remove(allocation);
        self.slabs.iter_mut().for_each(|slabs| slabs.remove(allocation));
        self.totals.live -= block;
        if let Some(window) = self.totals.windows.list.last_mut() {
            window.freed += block;
        }
        history::record(&mut self.totals.history, time, self.totals.live.bytes);
        self.fullest.change(
            allocation.stack,
            allocation.size.0.wrapping_neg(),
            self.totals.live.bytes,
            time,
            &self.stacks,
        );
    }

    /// The window for a call at `time`.
    #[inline(always)]
    fn advance(&mut self, time: Nanos, work: &Work) -> u8 {
        if !self.room.take(&mut self.totals.windows, time, work) {
            self.advance_windows(time, work);
        }
        windows::current(&self.totals.windows)
    }

    #[cold]
    fn advance_windows(&mut self, time: Nanos, work: &Work) {
        if windows::advance(&mut self.totals.windows, self.max_windows, time, work) {
            self.stacks.all.iter_mut().for_each(StackTally::halve_windows);
            self.tags.halve_windows();
        }
        self.room = windows::Room::after_call(&self.totals.windows, work);
    }

    /// A stack's tally, ready for its live bytes to change.
    #[inline(always)]
    fn touch(&mut self, stack: StackId, window: u8) -> &mut StackTally {
        let peak_number = self.peak_number;
        let tally = self.stacks.get_or_add(stack, peak_number);
        tally.catch_up(peak_number, window);
        tally
    }
}

fn holding_some<Id: Copy + Ord>(all: impl Iterator<Item = (Id, Holding)>) -> Vec<(Id, Holding)> {
    let mut holders: Vec<_> = all.filter(|(_, live)| live.count > 0).collect();
    holders.sort_by_key(|(id, _)| *id);
    holders
}

struct FailureTally(BTreeMap<(StackId, CallResult), Failures>);

impl FailureTally {
    fn restore(list: Vec<Failures>) -> Self {
        Self(list.into_iter().map(|group| ((group.first.stack, group.first.result), group)).collect())
    }

    fn add(&mut self, call: &Call) {
        let first = || Failures { first: *call, ..Failures::default() };
        let group = self.0.entry((call.stack, call.result)).or_insert_with(first);
        group.count = group.count.saturating_add(1);
        group.largest = group.largest.max(call.size);
        group.total += call.size;
    }

    fn list(&self) -> Vec<Failures> {
        self.0.values().cloned().collect()
    }
}

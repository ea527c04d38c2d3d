//! Works out a recording's [`Report`].

use std::collections::BTreeSet;

use vramtrace_format::{
    Bytes, Device, DeviceIndex, Failures, Holding, HostSample, Nanos, ObjectKind, Place, PlaceSummary,
    Reading, StackId, StackSummary, State, TagSummary,
};
use vramtrace_sites::SiteKey;

use crate::earlier;
use crate::report::KeptMoment;
use crate::site_index::SiteIndex;
use crate::{
    Creator, Entry, FailedCalls, Flaw, Heap, HeapName, HeapReport, Held, HostReport, Ledger, LogReport,
    ManagedReport, ObjectReport, OpenSlabs, Owner, OwnershipRules, Recording, Report, SiteShare, Timeline,
    UnknownSizes, Verdicts, When, diagnose, failures, imports, savings, shortage, steps, tags,
};

impl Report {
    pub fn new(recording: &Recording, rules: &OwnershipRules) -> Self {
        let builder = Builder { recording, sites: SiteIndex::new(&recording.catalog, rules) };
        let (process, summary) = (recording.process.as_ref(), &recording.summary);
        let mut report = Self {
            source: recording.source,
            complete: recording.flaws.is_empty(),
            flaws: recording.flaws.clone(),
            has_uses: recording.uses.is_some(),
            pid: process.map(|process| process.pid).filter(|pid| *pid > 0),
            program: process.and_then(|process| process.program.clone()),
            started_unix_ns: recording.started_unix_ns(),
            clock: recording.clock(),
            provenance: recording.provenance.clone(),
            duration_seconds: recording.duration.as_seconds(),
            max_size_bytes: process.and_then(|process| process.max_size),
            detail_from_seconds: recording.detail_from.map(Nanos::as_seconds),
            marks: summary.mark_counts.clone(),
            init_failure: summary.init_failure.and_then(|first| {
                builder.failures(&[Failures { first, count: 1, ..Failures::default() }]).pop()
            }),
            nvml_error: recording.catalog.nvml_error().map(str::to_owned),
            exit_code: recording.catalog.exit_code(),
            unknown_python: recording.catalog.unknown_python().map(str::to_owned),
            lacks_lines: false,
            objects: Vec::new(),
            host: summary.host.last.map(|reading| {
                let HostSample { resident, cgroup_used, cgroup_limit, .. } = reading.sample;
                HostReport {
                    resident_bytes: resident,
                    cgroup_used_bytes: cgroup_used,
                    cgroup_limit_bytes: cgroup_limit,
                }
            }),
            findings: Vec::new(),
            folded_findings: Vec::new(),
            devices: Vec::new(),
            pinned_host: None,
            imported: None,
            sub_allocators: Vec::new(),
            logs: Vec::from_iter(recording.logs.iter().map(|(index, log)| LogReport {
                device: builder.card(*index),
                log: log.clone(),
                clock: recording.clock(),
            })),
        };
        for place in &summary.places {
            let heap = recording.heap(place.place);
            match (place.place, &heap.name) {
                _ if !was_used(&heap, place) => {}
                // Nearly every handle is unmapped a moment before it is released.
                (Place::Objects(ObjectKind::UnmappedHandle), _)
                    if place.peak.count <= 1 && place.live.count == 0 => {}
                (Place::Objects(kind), _) => report.objects.push(builder.objects(kind, place)),
                (_, HeapName::Gpu(_) | HeapName::UnknownDevice) => {
                    report.devices.push(builder.heap(heap, place))
                }
                (_, HeapName::PinnedHost) => report.pinned_host = Some(builder.heap(heap, place)),
                (_, HeapName::Imported) => report.imported = Some(builder.heap(heap, place)),
                (_, HeapName::SubAllocator(_) | HeapName::Tensors(..)) => {
                    report.sub_allocators.push(builder.heap(heap, place))
                }
            }
        }
        report.objects.extend(builder.counted_imports(&report));
        report.blame_imports();
        report.blame_objects();
        report.blame_the_card();
        // A framework's own frames come with all the names that they will ever have.
        report.lacks_lines = recording.coverage.sees_driver && report.lacks_lines();
        report.findings = diagnose::findings(recording, &report, &builder.sites);
        report.folded_findings = diagnose::fold(recording, &mut report.findings, &builder.sites);
        report
    }

    fn blame_imports(&mut self) {
        let Some(imports) = self.imported.as_ref().and_then(|imported| imported.held.as_ref()) else {
            return;
        };
        let shortages = self.devices.iter_mut().flat_map(|device| &mut device.out_of_memory);
        shortages.for_each(|shortage| shortage.consider_imports(&imports.verdicts));
    }

    fn blame_objects(&mut self) {
        for pile in self.objects.iter().filter_map(ObjectReport::pile) {
            let shortages = self.devices.iter_mut().flat_map(|device| &mut device.out_of_memory);
            shortages.for_each(|shortage| shortage.consider_objects(&pile));
        }
    }

    /// A framework knows only its own slabs. Where the driver's refusal shows what else filled the card, that is the cause.
    fn blame_the_card(&mut self) {
        for tensors in self.sub_allocators.iter_mut().filter(|memory| memory.heap.has_tensors_in_slabs()) {
            let parents = self.devices.iter().filter(|device| tensors.heap.parents.contains(&device.place()));
            for of_driver in parents.flat_map(|device| &device.out_of_memory) {
                let same =
                    tensors.out_of_memory.iter_mut().filter(|own| own.recovered == of_driver.recovered);
                same.for_each(|own| own.learn_from(of_driver));
            }
        }
    }

    fn lacks_lines(&self) -> bool {
        let (mut with_lines, mut without) = (Bytes(0), Bytes(0));
        for memory in self.devices.iter().map(|device| self.leading(device)).chain(&self.pinned_host) {
            let allocated = memory.allocating_sites.iter().map(|share| (&share.site, share.holding.bytes));
            let refused = memory.allocation_failures.iter().map(|failed| (&failed.site, Bytes(failed.count)));
            // A call without a stack says nothing of the program's debug information.
            for (site, weight) in
                allocated.chain(refused).filter(|(site, _)| site.key() != SiteKey::Address(None))
            {
                *if site.line.is_some() { &mut with_lines } else { &mut without } += weight;
            }
        }
        without > with_lines
    }
}

fn ledger(heap: &Heap, reading: Option<&Reading>) -> Option<Ledger> {
    reading.filter(|_| heap.has_ledger()).map(Ledger::new)
}

fn was_used(heap: &Heap, place: &PlaceSummary) -> bool {
    let failed = !place.failed_allocations.is_empty() || !place.failed_frees.is_empty();
    let is_misreported = heap.owner == Owner::Program && place.unmatched_frees > 0;
    let has_freed_earlier = place.earlier_frees.is_some() && heap.gpu_or_tensors().is_some();
    place.allocated.count > 0
        || has_freed_earlier
        || failed
        || is_misreported
        || place.readings.latest.is_some()
}

struct Builder<'a> {
    recording: &'a Recording,
    sites: SiteIndex<'a>,
}

impl Builder<'_> {
    fn card(&self, index: DeviceIndex) -> Device {
        let unknown = Device { index, uuid: None, name: None, capacity: None };
        self.recording.catalog.device(index).cloned().unwrap_or(unknown)
    }

    /// For a figure that would lack the blocks and slabs from before the recording.
    fn unless_joined<T>(&self, figure: T) -> Option<T> {
        (!self.recording.is_joined()).then_some(figure)
    }

    fn heap(&self, heap: Heap, place: &PlaceSummary) -> HeapReport {
        let card = heap.gpu().map(|index| self.card(index));
        let capacity = match &heap.name {
            HeapName::SubAllocator(Some(name)) => {
                tags::slab_bytes(&self.recording.summary, &heap.parents, name)
            }
            HeapName::Tensors(..) => self.unless_joined(place.readings.peak_reserved),
            _ => card.as_ref().and_then(|card| card.capacity),
        };
        let count = |groups: &[Failures]| groups.iter().map(|group| group.count).fold(0, u64::saturating_add);
        let sees_all_calls = !self.recording.flaws.iter().any(Flaw::hides_calls);
        let unknown_sizes = self.unknown_sizes(place, sees_all_calls);
        let held = (sees_all_calls && unknown_sizes.is_none()).then(|| self.held(&heap, place, capacity));
        let joined = self.recording.coverage.of(heap.place);
        let has_all_frees = self.recording.summary.over_budget.unfollowed_blocks == 0;
        let unmatched_frees = if has_all_frees { place.unmatched_frees } else { 0 };
        let (probes, failed) = failures::probes_and_failures(place);
        HeapReport {
            clock: self.recording.clock(),
            card,
            capacity_bytes: capacity,
            earlier_blocks: joined.earlier.count,
            frees_of_earlier_blocks: place
                .earlier_frees
                .as_ref()
                .map_or(joined.earlier_frees, |frees| frees.all().freed.count),
            since_joining: self
                .recording
                .is_joined()
                .then(|| earlier::since_joining(self.recording, place, &heap, held.is_some())),
            cache: self.unless_joined(place.cache).flatten(),
            cache_at_peak: self.unless_joined(&place.slabs).and_then(|slabs| Some(slabs.as_ref()?.at_peak)),
            allocations: place.allocated.count.saturating_sub(joined.earlier.count),
            frees: place.freed.count,
            has_all_frees,
            failed_allocations: count(&failed),
            failed_frees: count(&place.failed_frees),
            unmatched_calls: unmatched_frees.saturating_add(place.unmatched_allocations),
            allocated_bytes: place.allocated.bytes - joined.earlier.bytes,
            freed_bytes: place.freed.bytes,
            peak_device_used_bytes: place.readings.peak_card_used,
            allocating_sites: self.allocating_sites(place),
            allocation_failures: self.failures(&failed),
            probes: self.failures(&probes),
            free_failures: self.failures(&place.failed_frees),
            out_of_memory: held.as_ref().map_or(Vec::new(), |held| {
                shortage::reports(
                    self.recording,
                    place,
                    &heap,
                    capacity.filter(|_| !heap.has_tensors_in_slabs()),
                    &held.verdicts,
                    &self.sites,
                )
            }),
            held,
            unknown_sizes,
            heap,
        }
    }

    /// The blocks that the recorder had no memory to follow are in the totals only, so they get the unknown site.
    fn allocating_sites(&self, place: &PlaceSummary) -> Vec<SiteShare> {
        let followed = place.stacks.iter().map(|stack| (stack.stack, stack.allocated));
        let left_out = (self.recording.summary.over_budget.unfollowed_blocks > 0).then(|| {
            let mut rest = place.allocated;
            followed.clone().for_each(|(_, allocated)| rest -= allocated);
            (StackId::UNKNOWN, rest)
        });
        self.sites.shares(followed.chain(left_out))
    }

    fn unknown_sizes(&self, place: &PlaceSummary, sees_all_calls: bool) -> Option<UnknownSizes> {
        let stacks = || place.stacks.iter().filter(|stack| stack.unsized_blocks > 0);
        Some(UnknownSizes {
            blocks: stacks().map(|stack| stack.unsized_blocks).reduce(u64::saturating_add)?,
            sites: stacks().map(|stack| self.sites.of(stack.stack).0.key()).collect(),
            live_sites: sees_all_calls.then(|| self.shares(place, |stack| stack.live)),
        })
    }

    fn held(&self, heap: &Heap, place: &PlaceSummary, capacity: Option<Bytes>) -> Held {
        let (readings, joined) = (&place.readings, self.recording.coverage.of(heap.place));
        let peak_ledger = ledger(heap, readings.fullest.as_ref());
        let free_bytes = self.room(heap, place, capacity);
        let summary = &self.recording.summary;
        let by_tag = |pick: fn(&TagSummary) -> Holding| {
            tags::shares(
                &summary.tags,
                place.tags.iter().map(|tag| (tag.tag, pick(tag))).filter(|(_, held)| held.count > 0),
            )
        };
        let mut verdicts = Verdicts::new(self.recording, place, &self.sites, free_bytes);
        // A trace that caught only a moment of the run cannot tell that anything has settled.
        if place.allocated.count < joined.earlier.count.saturating_mul(2) {
            verdicts.settled.clear();
        }
        Held {
            peak: place.peak,
            peak_bounds: place
                .peak_bounds
                .map(|bounds| bounds.given(place.peak.bytes))
                .filter(|bounds| !bounds.is_exact()),
            peak_seconds: place.peak_time.as_seconds(),
            peak_sites: self.shares(place, |stack| stack.at_peak),
            peak_tags: by_tag(|tag| tag.at_peak),
            live: place.live,
            live_tags: by_tag(|tag| tag.live),
            live_sites: self.shares(place, |stack| stack.live),
            timeline: Timeline { history: place.history.clone(), duration: self.recording.duration },
            tags: tags::reports(
                &summary.tags,
                place,
                &Vec::from_iter(verdicts.growing().flat_map(|leak| &leak.tags)),
            ),
            steps: steps::reports(summary, place.place, &self.sites),
            savings: savings::find(self.recording, place, &self.sites),
            verdicts,
            open_slabs: self.open_slabs(place),
            managed: ManagedReport::new(place, &self.sites),
            peak_reserved: readings.latest.and(self.unless_joined(readings.peak_reserved)),
            end_ledger: ledger(heap, readings.last_with_context.as_ref().or(readings.latest.as_ref())),
            peak_ledger,
            moments: self
                .recording
                .moments
                .iter()
                .filter(|(_, state)| joined.earlier.count == 0 || state.time >= joined.joined_at)
                .map(|(when, state)| self.moment(when, state, heap))
                .collect(),
        }
    }

    /// How much higher the peak could have been. The card is full when the peak, and not the floor, reaches its top.
    fn room(&self, heap: &Heap, place: &PlaceSummary, capacity: Option<Bytes>) -> Option<Bytes> {
        let fullest = ledger(heap, place.readings.fullest.as_ref());
        if self.recording.is_joined() && fullest.as_ref().is_none_or(|ledger| ledger.nvml_bytes.is_none()) {
            return None;
        }
        let beside_allocations = fullest.map_or(Bytes(0), |ledger| {
            use Entry::*;
            [Earlier, Rounding, Contexts, Code, OtherProcesses, Unexplained]
                .map(|entry| ledger.at_least(entry))
                .into_iter()
                .sum::<Bytes>()
                + ledger.contexts_and_others.unwrap_or_default()
        });
        let on_card = place.managed.as_ref().map_or(place.peak.bytes, |managed| managed.peak_of_the_rest);
        let own = capacity? - on_card - beside_allocations;
        // A framework takes more slabs for as long as the card has room.
        let HeapName::Tensors(_, device) = heap.name else { return Some(own) };
        let parent = self.recording.place(Place::Device(device))?;
        Some(own + self.room(&self.recording.heap(parent.place), parent, self.card(device).capacity)?)
    }

    fn open_slabs(&self, place: &PlaceSummary) -> OpenSlabs {
        let (slabs, others): (Vec<_>, Vec<_>) =
            place.stacks.iter().partition(|stack| self.recording.is_open_slab(place.place, stack.stack));
        if slabs.is_empty() {
            return OpenSlabs::default();
        }
        let sites = |stacks: &[&StackSummary]| {
            BTreeSet::from_iter(stacks.iter().map(|stack| self.sites.of(stack.stack).0.key()))
        };
        OpenSlabs {
            allocations: slabs.iter().map(|stack| stack.allocated.count).fold(0, u64::saturating_add),
            at_peak: slabs.iter().map(|stack| stack.at_peak.bytes).sum(),
            sites: &sites(&slabs) - &sites(&others),
        }
    }

    fn moment(&self, when: &When, moment: &State, heap: &Heap) -> KeptMoment {
        let place = heap.place;
        let then = moment.places.iter().find(|then| then.place == place).cloned().unwrap_or_default();
        KeptMoment {
            when: when.clone(),
            seconds: moment.time.as_seconds(),
            sites: self.sites.shares(then.stacks),
            tags: tags::shares(&self.recording.summary.tags, then.tags),
            ledger: ledger(
                heap,
                moment.readings.iter().find(|reading| Place::Device(reading.sample.device) == place),
            ),
        }
    }

    /// Imports whose bytes are not all known are judged as objects are.
    fn counted_imports(&self, report: &Report) -> Option<ObjectReport> {
        report.imported.as_ref()?.unknown_sizes.as_ref()?.live_sites.as_ref()?;
        let counted =
            self.objects(ObjectKind::Import, &imports::by_count(self.recording.place(Place::Imported)?));
        Some(ObjectReport { failures: Vec::new(), ..counted })
    }

    fn objects(&self, kind: ObjectKind, place: &PlaceSummary) -> ObjectReport {
        let creators = |pick| {
            self.shares(place, pick)
                .into_iter()
                .map(|share| Creator { site: share.site, count: share.holding.count })
                .collect()
        };
        ObjectReport {
            kind,
            created: place.allocated.count,
            peak: place.peak.count,
            live: place.live.count,
            peak_sites: creators(|stack| stack.at_peak),
            live_sites: creators(|stack| stack.live),
            verdicts: Verdicts::new(self.recording, place, &self.sites, None),
            failures: self.failures(&place.failed_allocations),
        }
    }

    fn shares(&self, place: &PlaceSummary, pick: fn(&StackSummary) -> Holding) -> Vec<SiteShare> {
        self.sites.shares(place.stacks.iter().map(|stack| (stack.stack, pick(stack))))
    }

    fn failures(&self, groups: &[Failures]) -> Vec<FailedCalls> {
        failures::by_site(groups, &self.recording.catalog, &self.sites)
    }
}

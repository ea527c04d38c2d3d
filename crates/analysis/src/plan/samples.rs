//! Measures each request: how much it held at each of its allocations.

use std::collections::{BTreeMap, HashMap, HashSet};

use vramtrace_format::{Bytes, Call, Event, Item, Note, Place, StackId, StepId, TagSetId, Tags};
use vramtrace_sites::SiteKey;
use vramtrace_tally::{BlockNumber, Change, Tally};

use super::{Refusal, Sizes};
use crate::replay::Listener;
use crate::site_index::SiteIndex;
use crate::{Flaw, HeapName, HeapReport, OwnershipRules, Recording, Replay, Report, Site, StackLine, steps};

/// Of a stack that allocates more often in one request, only the highest level is kept.
pub const MAX_OCCURRENCES: usize = 256;
/// Requests of further sizes are passed over.
const MAX_SAMPLES: usize = 512;

/// Stands for one stack in all the recordings.
pub type PathId = usize;

/// What the requests of one size did.
#[derive(Clone, Default)]
pub struct Sample(pub HashMap<PathId, Heights>);

/// The request's live bytes at one stack's allocations.
#[derive(Clone, Default)]
pub struct Heights {
    /// In order.
    pub each: Vec<Bytes>,
    pub highest: Bytes,
    pub largest_block: Bytes,
}

/// The samples of one GPU.
pub struct OfHeap {
    pub name: HeapName,
    pub step: Option<String>,
    pub samples: BTreeMap<Sizes, Sample>,
    /// The most that was live beside the requests' own blocks.
    pub base: Bytes,
    /// The most that pools and caches took from the card beyond a recording's peak.
    pub slack: Bytes,
}

#[derive(Default)]
pub struct Measurements {
    pub(super) heaps: Vec<OfHeap>,
    /// By [`PathId`]: a site, and the path below it.
    pub(super) paths: Vec<(Site, Vec<String>)>,
    ids: HashMap<Vec<(SiteKey, Option<String>)>, PathId>,
}

/// Takes a recording's items a second time.
pub struct Measuring<'a> {
    replay: Replay,
    gauges: Gauges<'a>,
}

struct Gauges<'a> {
    heaps: &'a mut [OfHeap],
    each: Vec<Gauge>,
}

struct Gauge {
    /// A position in the heaps.
    heap: usize,
    place: Place,
    paths: HashMap<StackId, PathId>,
    /// Stacks whose blocks one request makes for all, such as a library's workspace.
    set_up: HashSet<StackId>,
    /// By the order in which they began. A whole recording is the only one.
    requests: HashMap<usize, Request>,
    requests_begun: usize,
    /// The request that each open step is, or is inside.
    steps: HashMap<StepId, usize>,
    owners: BTreeMap<BlockNumber, usize>,
    held_by_requests: Bytes,
}

#[derive(Default)]
struct Request {
    step: StepId,
    sizes: Sizes,
    live: Bytes,
    sample: Sample,
    was_refused: bool,
}

impl Measurements {
    /// With `sizes`, the whole recording is one sample. Otherwise each step called `step` is one, or each of the
    /// outermost kind that has numbers among its tags.
    pub fn measure(
        &mut self,
        (recording, report): (&Recording, &Report),
        rules: &OwnershipRules,
        sizes: Option<&Sizes>,
        step: Option<&str>,
    ) -> Result<Measuring<'_>, Refusal> {
        let is_whole = report.complete
            && report.exit_code.is_none()
            && report.heaps().all(|heap| heap.fatal_shortage().is_none());
        let is_enough_for_steps =
            report.flaws.iter().all(|flaw| matches!(flaw, Flaw::CutShort | Flaw::HistoryCoarsened));
        if !if sizes.is_some() {
            is_whole && report.detail_from_seconds.is_none()
        } else {
            is_enough_for_steps
        } {
            return Err(Refusal::Incomplete);
        }
        let (sites, mut each) = (SiteIndex::new(&recording.catalog, rules), Vec::new());
        for gpu in report.gpus() {
            let memory = report.leading(gpu);
            let step = sizes.is_none().then(|| step_with_sizes(recording, memory, step)).transpose()?;
            let heap = self.heap(memory, step);
            let taken = gpu
                .held
                .as_ref()
                .map_or(Bytes(0), |held| held.peak.bytes.max(held.peak_reserved.unwrap_or_default()));
            let slack = taken - memory.held.as_ref().map_or(taken, |held| held.peak.bytes);
            self.heaps[heap].slack = self.heaps[heap].slack.max(slack);
            let stacks = recording.place(memory.place()).into_iter().flat_map(|place| &place.stacks);
            let whole_run = sizes.map(|sizes| (0, Request { sizes: sizes.clone(), ..Request::default() }));
            each.push(Gauge {
                heap,
                place: memory.place(),
                paths: stacks.map(|stack| (stack.stack, self.path_of(stack.stack, &sites))).collect(),
                set_up: set_up_stacks(recording, memory.place(), self.heaps[heap].step.as_deref()),
                requests: whole_run.into_iter().collect(),
                requests_begun: 0,
                steps: HashMap::new(),
                owners: BTreeMap::new(),
                held_by_requests: Bytes(0),
            });
        }
        if each.is_empty() {
            return Err(Refusal::NoAllocations);
        }
        Ok(Measuring { replay: Replay::default(), gauges: Gauges { heaps: &mut self.heaps, each } })
    }

    fn heap(&mut self, memory: &HeapReport, step: Option<String>) -> usize {
        let name = &memory.heap.name;
        self.heaps.iter().position(|known| known.name == *name && known.step == step).unwrap_or_else(|| {
            self.heaps.push(OfHeap {
                name: name.clone(),
                step,
                samples: BTreeMap::new(),
                base: Bytes(0),
                slack: Bytes(0),
            });
            self.heaps.len() - 1
        })
    }

    fn path_of(&mut self, stack: StackId, sites: &SiteIndex<'_>) -> PathId {
        let lines = sites.attribution.stack_lines(stack).into_iter().filter_map(|line| match line {
            StackLine::Frame(site) => Some((site.key(), site.address.clone())),
            _ => None,
        });
        *self.ids.entry(lines.collect()).or_insert_with(|| {
            self.paths.push(sites.of(stack));
            self.paths.len() - 1
        })
    }
}

impl Measuring<'_> {
    pub fn feed(&mut self, item: Item) {
        self.replay.feed_with(item, &mut self.gauges);
    }

    pub fn finish(self) {
        for mut gauge in self.gauges.each {
            let heap = &mut self.gauges.heaps[gauge.heap];
            if let Some(whole_run) = gauge.requests.remove(&0).filter(|_| heap.step.is_none()) {
                heap.add(whole_run);
            }
        }
    }
}

impl Listener for Gauges<'_> {
    fn applied(&mut self, event: &Event, change: &Change, tally: &Tally) {
        for gauge in &mut self.each {
            let heap = &mut self.heaps[gauge.heap];
            match (event, change) {
                (Event::Allocation(call), _) if call.place != gauge.place => {}
                (Event::Allocation(call), Change::Began { number, .. }) => {
                    gauge.allocate(call, *number, heap, tally)
                }
                (Event::Allocation(call), Change::Refused { .. }) => {
                    let request =
                        gauge.steps.get(&call.step).and_then(|request| gauge.requests.get_mut(request));
                    request.into_iter().for_each(|request| request.was_refused = true);
                }
                (_, Change::Ended(block)) if block.call.place == gauge.place => {
                    gauge.free(block.number, block.call.size)
                }
                (Event::Note(_, note), _) => gauge.note(note, heap, tally.tags()),
                _ => {}
            }
        }
    }
}

impl Gauge {
    fn note(&mut self, note: &Note, heap: &mut OfHeap, tags: &Tags) {
        match note {
            Note::StepBegan(start) if self.steps.contains_key(&start.parent) => {
                self.steps.insert(start.id, self.steps[&start.parent]);
            }
            Note::StepBegan(start) if heap.step.as_ref() == Some(&start.name) => {
                self.requests_begun += 1;
                self.steps.insert(start.id, self.requests_begun);
                let request =
                    Request { step: start.id, sizes: numbers(tags, start.tags), ..Request::default() };
                self.requests.insert(self.requests_begun, request);
            }
            Note::StepEnded { id } => {
                let ended = self
                    .steps
                    .remove(id)
                    .filter(|request| self.requests.get(request).is_some_and(|own| own.step == *id));
                if let Some(request) = ended.and_then(|request| self.requests.remove(&request)) {
                    self.held_by_requests -= request.live;
                    heap.add(request);
                }
            }
            _ => {}
        }
    }

    fn allocate(&mut self, call: &Call, number: BlockNumber, heap: &mut OfHeap, tally: &Tally) {
        let owner = if heap.step.is_none() { Some(0) } else { self.steps.get(&call.step).copied() };
        let Some((owner, request)) = owner.and_then(|owner| Some((owner, self.requests.get_mut(&owner)?)))
        else {
            return;
        };
        if let Some(path) = self.paths.get(&call.stack).filter(|_| !self.set_up.contains(&call.stack)) {
            // The tags may have been put on after the step began.
            if request.sample.0.is_empty() && call.step == request.step && heap.step.is_some() {
                request.sizes.append(&mut numbers(tally.tags(), call.tags));
            }
            self.owners.insert(number, owner);
            self.held_by_requests += call.size;
            request.live += call.size;
            let heights = request.sample.0.entry(*path).or_default();
            heights.each.extend((heights.each.len() <= MAX_OCCURRENCES).then_some(request.live));
            (heights.highest, heights.largest_block) =
                (heights.highest.max(request.live), heights.largest_block.max(call.size));
        }
        let live = tally.find_place(self.place).map_or(Bytes(0), |place| place.live().bytes);
        heap.base = heap.base.max(live - self.held_by_requests);
    }

    fn free(&mut self, number: BlockNumber, size: Bytes) {
        if let Some(request) = self.owners.remove(&number).and_then(|owner| self.requests.get_mut(&owner)) {
            request.live -= size;
            self.held_by_requests -= size;
        }
    }
}

impl OfHeap {
    fn add(&mut self, Request { sizes, sample, was_refused, .. }: Request) {
        let has_room = self.samples.len() < MAX_SAMPLES || self.samples.contains_key(&sizes);
        if was_refused || sample.0.is_empty() || !has_room {
            return;
        }
        let known = self.samples.entry(sizes).or_default();
        for (path, Heights { each, highest, largest_block }) in sample.0 {
            let known = known.0.entry(path).or_default();
            known.each.resize(known.each.len().max(each.len()), Bytes(0));
            known.each.iter_mut().zip(each).for_each(|(known, new)| *known = new.max(*known));
            (known.highest, known.largest_block) =
                (known.highest.max(highest), known.largest_block.max(largest_block));
        }
    }
}

fn numbers(tags: &Tags, set: TagSetId) -> Sizes {
    tags.of(set).filter_map(|tag| Some((tag.key.clone(), tag.value.parse().ok()?))).collect()
}

fn step_with_sizes(
    recording: &Recording,
    memory: &HeapReport,
    wanted: Option<&str>,
) -> Result<String, Refusal> {
    let (summary, kinds) = (&recording.summary, steps::in_place(&recording.summary, memory.place()));
    let found = match wanted {
        Some(name) => kinds.iter().find(|(_, kind, _)| kind.name == name),
        None => kinds
            .iter()
            .find(|(_, _, figures)| !numbers(&summary.tags, figures.highest.tags).is_empty())
            .or(kinds.first()),
    };
    found.map(|(_, kind, _)| kind.name.clone()).ok_or_else(|| match wanted {
        Some(name) => Refusal::NoSuchStep {
            name: name.to_owned(),
            known: kinds.iter().map(|(_, kind, _)| kind.name.clone()).collect(),
        },
        None => Refusal::NoSizes { has_steps: false },
    })
}

/// All their blocks were made in one step, and outlasted all the others.
fn set_up_stacks(recording: &Recording, place: Place, step: Option<&str>) -> HashSet<StackId> {
    let kinds = steps::in_place(&recording.summary, place);
    let Some((_, kind, figures)) = kinds.into_iter().find(|(_, kind, _)| Some(&*kind.name) == step) else {
        return HashSet::new();
    };
    let allocations: HashMap<_, _> = recording
        .place(place)
        .into_iter()
        .flat_map(|place| &place.stacks)
        .map(|stack| (stack.stack, stack.allocated))
        .collect();
    let once = figures.stacks.iter().filter(|blocks| blocks.steps == 1 && blocks.first_step < kind.ended);
    once.filter(|blocks| allocations.get(&blocks.stack) == Some(&blocks.held_after(kind.ended)))
        .map(|blocks| blocks.stack)
        .collect()
}

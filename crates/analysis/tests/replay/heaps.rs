//! Where a heap stands in a report follows from its definition and the recording's coverage.

use vramtrace_analysis::diff::compare;
use vramtrace_analysis::{Cause, HeapName, Moment, Owner, Report};
use vramtrace_format::*;

use crate::support::*;

const INNER: Place = Place::SubAllocator(SubAllocatorId(0));
const SECOND: DeviceIndex = DeviceIndex(1);

/// 600 bytes of tensors in 1,000 reserved, and a request for 300 that fails.
fn tensors(sees_driver: bool) -> Report {
    let heap = SubAllocator {
        id: SubAllocatorId(0),
        name: "pytorch".to_owned(),
        framework: Some(Framework::PyTorch),
        device: Some(SECOND),
    };
    let tensor = |time, address, size| Call { api: Api::TorchAllocator, ..call(time, INNER, address, size) };
    let slab = sees_driver.then(|| Event::Allocation(call(1, Place::Device(SECOND), 4096, 1000)));
    let events = Vec::from_iter(slab.into_iter().chain([
        note(2, Note::Heap { place: INNER, fact: HeapFact::Reserved(Bytes(1000)) }),
        Event::Allocation(tensor(3, 8, 600)),
        note(4, Note::Heap { place: INNER, fact: HeapFact::FreeOnCard(Bytes(50)) }),
        Event::Allocation(Call { result: CallResult::OUT_OF_MEMORY, ..tensor(4, 0, 300) }),
    ]));
    let front = [
        item(Chunk::Definitions(Definitions { sub_allocators: vec![heap], ..Definitions::default() })),
        Item::Coverage(Coverage { sees_driver, ..Coverage::default() }),
    ];
    // By way of a checkpoint, which has to keep what the heap said of itself.
    report([&front[..], &with_gap(&events, 0..events.len())].concat())
}

#[test]
fn a_frameworks_heap_has_the_same_figures_with_and_without_the_driver_around_it() {
    let (alone, nested) = (tensors(false), tensors(true));
    assert_eq!((alone.devices.len(), alone.sub_allocators.len()), (1, 0));
    assert_eq!(
        (nested.devices[0].heap.owner, nested.devices[0].needed_bytes()),
        (Owner::Driver, Some(Bytes(1000)))
    );

    let (alone, nested) = (&alone.devices[0], &nested.sub_allocators[0]);
    assert_eq!((&alone.heap.name, &*alone.heap.parents), (&HeapName::Gpu(SECOND), &[][..]));
    assert_eq!(nested.heap.name, HeapName::Tensors(Framework::PyTorch, SECOND));
    assert_eq!(nested.heap.parents, [Place::Device(SECOND)]);
    for memory in [alone, nested] {
        let (held, shortage) = (memory.held.as_ref().unwrap(), memory.fatal_shortage().unwrap());
        assert_eq!(
            (memory.heap.device, held.peak.bytes, held.peak_reserved),
            (Some(SECOND), Bytes(600), Some(Bytes(1000)))
        );
        assert_eq!(
            (shortage.cause, shortage.cause_bytes, shortage.free_bytes),
            (Cause::Fragmentation, Bytes(400), Some(Bytes(50)))
        );
        assert_eq!((&held.end_ledger, &shortage.ledger), (&None, &None));
    }
}

#[test]
fn a_programs_heap_is_on_the_gpu_that_has_its_slabs() {
    let device_of = |gpus: &[u32]| {
        let heap = SubAllocator { name: "kv".to_owned(), ..SubAllocator::default() };
        let slab = |gpu: &u32| {
            let place = Place::Device(DeviceIndex(*gpu));
            Event::Allocation(Call { tags: TagSetId(1), ..call(1, place, 4096 << gpu, 100) })
        };
        let mut events =
            vec![note(1, Note::TagSet { id: TagSetId(1), tags: vec![Tag::new(Tag::SLAB, "kv")] })];
        events.extend(gpus.iter().map(slab).chain([Event::Allocation(call(2, INNER, 8, 10))]));
        let definitions =
            item(Chunk::Definitions(Definitions { sub_allocators: vec![heap], ..Definitions::default() }));
        let inner = report([vec![definitions], whole(&events)].concat()).sub_allocators.remove(0);
        (inner.heap.device, inner.capacity_bytes)
    };
    assert_eq!(device_of(&[1]), (Some(SECOND), Some(Bytes(100))));
    assert_eq!(device_of(&[0, 1]), (None, Some(Bytes(200))));
    assert_eq!(device_of(&[]), (None, None));
}

#[test]
fn an_import_of_unknown_size_makes_its_heaps_bytes_unknown_and_keeps_its_blocks() {
    let import = |address, size| Event::Allocation(call(1, Place::Imported, address, size));
    let mut release_1 = checkpoint(&[import(8, 1), import(16, 1)]);
    release_1.summary.places[0].stacks[0].unsized_blocks = 0;
    let files = [
        (whole(&[import(8, 0), import(16, 4096)]), 1),
        (whole(&[import(8, 1), import(16, 4096)]), 1),
        (vec![item(Chunk::Checkpoint(release_1))], 2),
    ];
    for (items, blocks) in files {
        let imported = report(items).imported.unwrap();
        assert_eq!(
            (imported.unknown_sizes.as_ref().unwrap().blocks, imported.live_blocks()),
            (blocks, Some(2))
        );
        assert_eq!((&imported.held, imported.bytes_of(&imported.allocating_sites[0])), (&None, None));
    }
    let known = report(whole(&[import(16, 4096)])).imported.unwrap();
    assert_eq!((&known.unknown_sizes, known.needed_bytes()), (&None, Some(Bytes(4096))));
}

#[test]
fn a_comparison_pairs_heaps_by_their_names() {
    let places = [Place::Device(SECOND), Place::PinnedHost, Place::Unknown];
    let blocks = (1..).zip(places).map(|(number, place)| Event::Allocation(call(1, place, number, number)));
    let (before, after) = (tensors(false), report(whole(&Vec::from_iter(blocks))));
    let compared = compare([&before, &after], &[[Moment::End, Moment::End]]).unwrap();
    assert_eq!(
        Vec::from_iter(compared.into_iter().map(|each| (each.heap, each.comparison.change_bytes))),
        [(HeapName::Gpu(SECOND), -599), (HeapName::PinnedHost, 2), (HeapName::UnknownDevice, 3)]
    );
}

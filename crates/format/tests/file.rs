//! The reader against the writer, on whole and on damaged files.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vramtrace_format::*;

fn call() -> impl Strategy<Value = Call> {
    (any::<[u64; 4]>(), any::<[u32; 3]>(), 0..45u64, 0..20u64).prop_map(
        |([time, stream, address, size], [thread, stack, result], api, place)| Call {
            time: Nanos(time),
            thread: ThreadId(thread),
            stack: StackId(stack),
            api: api.into(),
            place: place.into(),
            stream: stream.into(),
            address: Address(address),
            size: Bytes(size),
            result: CallResult(result),
            ..Call::default()
        },
    )
}

fn allocation() -> impl Strategy<Value = Call> {
    (call(), any::<(u32, u32, u16)>()).prop_map(|(call, (tags, step, outlived))| Call {
        tags: TagSetId(tags),
        step: StepId(step),
        outlived: StepKinds(outlived),
        ..call
    })
}

/// Events with few different values, which a table stores against earlier ones.
fn repetitive_events() -> impl Strategy<Value = Vec<Event>> {
    let pauses = prop::sample::select(vec![0, 1, 2, 999, 1000, 200_000]);
    prop::collection::vec((any::<[u8; 8]>(), pauses), 0..300).prop_map(|rows| {
        let (mut time, mut rounder) = (Nanos(0), TimeRounder::default());
        let event = |([kind, thread, stack, api, address, size, step, rounding], pause): ([u8; 8], u64)| {
            time += Nanos(pause);
            let call = Call {
                time: rounder.round(time),
                thread: ThreadId((thread % 20).into()),
                stack: StackId(u32::from(stack % 4) * 512),
                api: [Api::MemAlloc, Api::TorchTensor][usize::from(api % 2)],
                address: Address(u64::from(address % 8) << 20),
                size: Bytes((size % 3).into()),
                step: StepId((step % 2).into()),
                rounding_bytes: (rounding % 2).into(),
                ..Call::default()
            };
            let Call { address: block, thread, stack, .. } = call;
            match kind % 3 {
                0 => Event::Allocation(call),
                1 => Event::Free(call),
                _ => Event::Note(
                    call.time,
                    Box::new(Note::Use(Use {
                        block,
                        access: Access::from_code((size % 12).into()),
                        thread,
                        stack,
                    })),
                ),
            }
        };
        rows.into_iter().map(event).collect()
    })
}

fn chunk() -> impl Strategy<Value = Chunk> {
    let event = prop_oneof![
        allocation().prop_map(Event::Allocation),
        call().prop_map(Event::Free),
        Just(Event::Allocation(Call::default())),
        call().prop_map(|call| Event::Note(call.time, Box::new(Note::InitFailed(call)))),
    ];
    prop_oneof![
        (any::<u64>(), prop::collection::vec(event, 0..20))
            .prop_map(|(first, events)| Chunk::Events(EventRun { first: EventIndex(first), events })),
        repetitive_events().prop_map(|events| Chunk::Events(EventRun { events, ..EventRun::default() })),
        prop::collection::vec(allocation(), 0..5)
            .prop_map(|live| { Chunk::Checkpoint(Checkpoint { summary: Summary::default(), live }) }),
        ".*".prop_map(|program| Chunk::Process(Process { program: Some(program), ..Process::default() })),
    ]
}

/// The file, and the offset at which each chunk ends.
fn write(chunks: &[Chunk]) -> (Vec<u8>, Vec<usize>) {
    let mut file = file_header().to_vec();
    let mut encoder = Encoder::default();
    let mut ends = Vec::new();
    for chunk in chunks {
        encoder.encode(Source::Simulator, chunk, &mut file).unwrap();
        ends.push(file.len());
    }
    (file, ends)
}

fn read(file: &[u8]) -> (Vec<Chunk>, Vec<Damage>) {
    let (mut chunks, mut damage) = (Vec::new(), Vec::new());
    for item in Reader::new(file).unwrap() {
        match item.unwrap() {
            Item::Chunk(source, chunk) => {
                assert_eq!(source, Source::Simulator);
                chunks.push(chunk);
            }
            Item::Damage(found) => damage.push(found),
            Item::Coverage(_) | Item::Provenance(_) => panic!("no snapshot stores that"),
        }
    }
    (chunks, damage)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read(chunks in prop::collection::vec(chunk(), 0..6)) {
        prop_assert_eq!(read(&write(&chunks).0), (chunks, vec![]));
    }

    #[test]
    fn a_cut_keeps_every_chunk_before_it(chunks in prop::collection::vec(chunk(), 1..6), at: prop::sample::Index) {
        let (file, ends) = write(&chunks);
        let cut = 17 + at.index(file.len() - 17);
        let (saved, damage) = read(&file[..cut]);
        prop_assert_eq!(&saved[..], &chunks[..ends.partition_point(|end| *end <= cut)]);
        prop_assert_eq!(damage.iter().any(|damage| damage.is_tail), !ends.contains(&cut));
    }

    #[test]
    fn a_changed_byte_costs_at_most_its_own_chunk(
        mut chunks in prop::collection::vec(chunk(), 1..6),
        at: prop::sample::Index,
        flip in 1..=255u8,
    ) {
        let (mut file, ends) = write(&chunks);
        let at = at.index(file.len());
        file[at] ^= flip;
        if at >= file_header().len() {
            chunks.remove(ends.partition_point(|end| *end <= at));
        }
        let (saved, damage) = read(&file);
        prop_assert_eq!(saved, chunks);
        prop_assert_eq!(damage.len(), 1);
    }
}

#[test]
fn chunks_appended_after_a_torn_one_are_found() {
    let names = Chunk::Names(Names::default());
    let (mut file, _) = write(&[Chunk::Process(Process::default())]);
    file.truncate(file.len() - 30);
    Encoder::default().encode(Source::Simulator, &names, &mut file).unwrap();
    assert_eq!(read(&file).0, [names]);
}

#[test]
fn a_chunk_of_an_unknown_kind_is_not_damage() {
    let (mut file, _) = write(&[Chunk::End(End::default())]);
    file[16 + 4] = 200;
    let checksum = crc32fast::hash(&file[16..36]);
    file[36..40].copy_from_slice(&checksum.to_le_bytes());
    assert_eq!(read(&file), (vec![], vec![]));
}

//! Whatever is found by seeking has to equal what a replay of every event gives.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use vramtrace_analysis::explore::*;
use vramtrace_analysis::{Replay, When};
use vramtrace_format::{
    Bytes, Checkpoint, Chunk, ChunkKind, DeviceIndex, EventIndex, Item, Nanos, Place, Player, Progress,
    Reader, Stretch,
};
use vramtrace_store::read::{Follower, Input, Start};

use crate::support::*;

const GPU: Place = Place::Device(DeviceIndex(0));
/// Far fewer than the recordings have.
const EVENTS_HELD: u64 = 200_000;

fn record(pairs: u32) -> Lab {
    let lab = Lab::new();
    lab.build("long_churn.c", "long_churn", "-O0");
    lab.record(&format!("./long_churn 1 {pairs}")).succeeded();
    lab
}

/// Each chunk's kind and its bytes, after the file's header.
fn chunks(file: &[u8]) -> Vec<(Option<ChunkKind>, Vec<u8>)> {
    let (mut reader, mut all) = (Reader::new(file).unwrap().only(&[]), vec![(None, file[..16].to_vec())]);
    while let Some(stored) = reader.next_stored().unwrap() {
        all.push((stored.kind, stored.bytes.to_vec()));
    }
    all
}

/// Counts the events that a replay is given.
struct Counting(Replay, usize);

impl Player for Counting {
    fn feed(&mut self, item: Item) {
        self.1 += if let Item::Chunk(_, Chunk::Events(run)) = &item { run.events.len() } else { 0 };
        self.0.feed(item);
    }

    fn position(&self) -> EventIndex {
        self.0.position()
    }

    fn may_skip(&self, from: &Progress, to: &Progress, total: EventIndex) -> bool {
        self.0.may_skip(from, to, total)
    }

    fn skip_to(&mut self, checkpoint: Checkpoint) -> bool {
        self.0.skip_to(checkpoint)
    }

    fn take_stretch(&mut self, is_forced: bool) -> Option<Stretch> {
        self.0.take_stretch(is_forced)
    }
}

fn events_decoded(file: &Path, moments: Option<When>) -> usize {
    let mut counting = Counting(Replay::with_moments(moments), 0);
    Input::new(file, Default::default()).play(|_| ControlFlow::Continue(()), &mut counting).unwrap();
    counting.1
}

#[test]
fn reports_of_whole_cut_and_damaged_files_equal_a_replays() {
    let (lab, mut random) = (record(300_000), Rng::with_seed(1));
    assert_eq!(events_decoded(&lab.path("run.vram"), None), 0);
    // A moment between two checkpoints needs the events.
    let early = When::Time { at: Nanos(1_000_000), has_unit: true };
    assert!(events_decoded(&lab.path("run.vram"), Some(early)) > 0);

    let whole = fs::read(lab.path("run.vram")).unwrap();
    let seconds = lab.report("run.vram")["recordings"][0]["duration_seconds"].as_f64().unwrap();
    for round in 0..10 {
        let (mut file, mut parts) = (whole.clone(), chunks(&whole));
        let events: Vec<_> =
            (0..parts.len()).filter(|index| parts[*index].0 == Some(ChunkKind::Events)).collect();
        let (byte, chunk) = (random.usize(file.len() / 4..file.len()), events[random.usize(1..events.len())]);
        match round % 5 {
            0 => {}
            1 => file.truncate(byte),
            2 => file[byte] ^= 0x10,
            fault => {
                if fault == 3 {
                    _ = parts.remove(chunk)
                } else {
                    parts.insert(chunk, parts[chunk].clone())
                }
                file = parts.into_iter().flat_map(|(_, bytes)| bytes).collect();
            }
        }
        lab.write("-", file);
        let at = if round < 5 { String::new() } else { format!("--at {}s", random.f64() * seconds / 2.0) };
        // A pipe cannot seek.
        let [sought, replayed] = ["./-", "- <./-"].map(|file| {
            lab.sh(&format!("vramtrace report --json {at} {file} 2>&1")).stdout.replace("./-", "-")
        });
        assert!(sought == replayed, "round {round} {at}:\n{sought}\n{replayed}");
        assert!(
            round >= 5 || sought.contains("\"complete\": false") == (1..4).contains(&round),
            "round {round}: {sought}"
        );
    }
}

struct Opened {
    explorer: Explorer,
    follower: Follower,
    exploration: Arc<Exploration>,
}

impl Opened {
    fn new(file: &Path, events_held: u64) -> Self {
        Self::go_on(
            Explorer::holding(events_held, Default::default()),
            Follower::new(Default::default(), Start::FirstEvent),
            file,
        )
    }

    fn go_on(mut explorer: Explorer, mut follower: Follower, file: &Path) -> Self {
        follower.play(file, |_| ControlFlow::Continue(()), &mut explorer, Explorer::restart).unwrap();
        let mut exploration = explorer.exploration().unwrap();
        explorer.survey(&mut exploration, follower.archive().unwrap()).unwrap();
        Self { explorer, follower, exploration: Arc::new(exploration) }
    }

    #[track_caller]
    fn assert_equals(&mut self, whole: &Arc<Exploration>, rounds: usize) {
        assert!(self.exploration.is_large() && !whole.is_large() && self.exploration.report == whole.report);
        let (from, to, mut random) = (whole.exact().from.0, whole.recording.duration.0, Rng::with_seed(2));
        let held = |exploration: &Exploration, focus| {
            exploration
                .holders(GPU, focus, Lens::Everything)
                .map(|found| (found.time, found.total, found.by_site))
        };

        // Each column is some moment's own state, and the fullest of all is among them.
        let stacking = Stacking::new(self.exploration.clone(), GPU, &Grouping::Site, Lens::Everything, None);
        let slices =
            stacking.slices(&Vec::from_iter((0..=40).map(|edge| Nanos(from + (to - from) * edge / 40))));
        for slice in slices.iter().flatten().step_by(4) {
            let (_, _, by_site) = held(whole, Focus::At(slice.time.unwrap())).unwrap();
            let of_band =
                |band: &Band| Some(by_site.get(&band.site?).map_or(Bytes(0), |holding| holding.bytes));
            assert!(
                stacking
                    .bands
                    .iter()
                    .zip(slice.bytes)
                    .all(|(band, bytes)| of_band(band).is_none_or(|own| own == bytes))
            );
        }
        let highest = held(whole, Focus::Range(Nanos(from), Nanos(to))).unwrap().1.bytes;
        assert_eq!(slices.iter().flatten().map(Slice::total).max(), Some(highest));

        for _ in 0..rounds {
            let (archive, start) = (self.follower.archive().unwrap(), Nanos(random.u64(from + 1..to)));
            for focus in [Focus::At(start), Focus::Range(start, Nanos(random.u64(start.0..=to)))] {
                let found = self.explorer.seek(&self.exploration, archive, GPU, focus).unwrap().unwrap();
                assert_eq!(held(&found, focus), held(whole, focus), "{focus:?}");
            }
            let view = Period { from: start, to: Nanos(to.min(start.0 + 100_000)) };
            let zoomed = self.explorer.zoom(&self.exploration, archive, view).unwrap().unwrap();
            let [found, expected] =
                [&zoomed, &**whole].map(|each| each.lifetimes(GPU, view.from, view.to, usize::MAX).unwrap());
            let as_seen = |block: Allocation| match block.free.filter(|(end, _)| *end > zoomed.exact().to) {
                Some(_) => Allocation { free: None, is_freed_later: true, ..block },
                None => block,
            };
            assert_eq!(found, Vec::from_iter(expected.into_iter().map(as_seen)), "{view:?}");
        }
    }
}

#[test]
fn holders_and_single_blocks_equal_a_replays() {
    let lab = record(900_000);
    let (file, parts) = (lab.path("run.vram"), chunks(&fs::read(lab.path("run.vram")).unwrap()));
    assert!(parts.iter().any(|(kind, _)| *kind == Some(ChunkKind::Waypoint)));
    let whole = Opened::new(&file, u64::MAX).exploration;
    Opened::new(&file, EVENTS_HELD).assert_equals(&whole, 3);
}

#[test]
fn so_do_those_of_growing_trimmed_and_gzipped_files_and_of_one_without_stretches() {
    let lab = record(200_000);
    let (bytes, copy) = (fs::read(lab.path("run.vram")).unwrap(), lab.path("copy.vram"));
    let whole = Opened::new(&lab.path("run.vram"), u64::MAX).exploration;

    lab.write("copy.vram", &bytes[..bytes.len() * 3 / 4]);
    let mut growing = Opened::new(&copy, EVENTS_HELD / 2);
    growing.assert_equals(&Opened::new(&copy, u64::MAX).exploration, 2);
    lab.sh(&format!("tail -c +{} run.vram >>copy.vram", bytes.len() * 3 / 4 + 1)).succeeded();
    Opened::go_on(growing.explorer, growing.follower, &copy).assert_equals(&whole, 2);

    // As release 1 wrote them.
    let plain = chunks(&bytes)
        .into_iter()
        .filter(|(kind, _)| !matches!(kind, Some(ChunkKind::Stretch | ChunkKind::Waypoint)));
    lab.write("copy.vram", Vec::from_iter(plain.flat_map(|(_, bytes)| bytes)));
    lab.sh("gzip -1 copy.vram").succeeded();
    Opened::new(&lab.path("copy.vram.gz"), EVENTS_HELD).assert_equals(&whole, 2);

    lab.sh("vramtrace record --simulate --max-size 4MiB -o copy.vram -- ./long_churn 2 400000").succeeded();
    let trimmed = Opened::new(&copy, u64::MAX).exploration;
    assert!(trimmed.recording.detail_from.is_some());
    Opened::new(&copy, EVENTS_HELD / 10).assert_equals(&trimmed, 2);
}

#[test]
fn a_spike_where_events_are_rare_is_no_plateau() {
    let lab = Lab::with("spike");
    lab.record("./spike").succeeded();
    let [found, whole] = [EVENTS_HELD, u64::MAX].map(|held| {
        let exploration = Opened::new(&lab.path("run.vram"), held).exploration;
        let columns = Digest::new(&exploration, GPU, 500, 100).unwrap().columns;
        (exploration.is_large(), columns.iter().flatten().filter(|slice| slice.total().0 > 8 << 30).count())
    });
    // A spike across the edge of two columns may be drawn in one.
    assert!(found.0 && (1..=whole.1 + 2).contains(&found.1) && whole.1 > 0, "{found:?} {whole:?}");
}

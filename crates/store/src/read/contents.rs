//! A snapshot's table of contents, by which it is played without the events that a checkpoint stands for.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};

use vramtrace_format::{
    self as format, Archive, Chunk, ChunkKind, EventIndex, Glance, Item, Nanos, Player, Process, Reader,
    Stretch, StretchHead,
};

use super::stretches::Stretches;
use super::watched::Watched;
use super::{Progress, ReadError};

/// Fewer events are replayed about as soon as a checkpoint is read.
const MIN_EVENTS_SKIPPED: u64 = 1 << 16;

pub struct Contents {
    file: File,
    /// The offsets until which the chunks have been listed, and played.
    listed: u64,
    played: u64,
    process: Option<Process>,
    /// Nothing after the start of a second recording is listed.
    has_ended: bool,
    /// The latest events that follow one another with none missing.
    unbroken: Range<EventIndex>,
    stops: Vec<Stop>,
    /// The offsets of the checkpoints and waypoints whose times are known.
    ways: BTreeMap<Nanos, u64>,
    damage: HashSet<u64>,
    /// `None` unless a timeline is wanted.
    stretches: Option<Stretches>,
}

/// A checkpoint that can be skipped to.
#[derive(Clone, Copy)]
struct Stop {
    offset: u64,
    at: format::Progress,
    /// The file has every event from this one until the checkpoint.
    unbroken_from: EventIndex,
}

impl Contents {
    pub(super) fn new(file: File, keeps_stretches: bool) -> Self {
        Self {
            file,
            listed: 0,
            played: 0,
            process: None,
            has_ended: false,
            unbroken: EventIndex(0)..EventIndex(0),
            stops: Vec::new(),
            ways: BTreeMap::new(),
            damage: HashSet::new(),
            stretches: keeps_stretches.then(Stretches::default),
        }
    }

    /// Plays what the file has gained. Returns the offset to go on from.
    pub(super) fn catch_up(
        &mut self,
        mut progress: impl Progress,
        player: &mut impl Player,
    ) -> Result<u64, ReadError> {
        if !self.has_ended {
            let second = self.list(|share| progress(share / 2.0), player)?;
            self.play(|share| progress(0.5 + share / 2.0), player)?;
            self.has_ended = second.map(|process| player.feed(process)).is_some();
        }
        Ok(self.listed)
    }

    /// Tests every checksum, and feeds all but the events and checkpoints. Returns the start of a second recording.
    fn list(&mut self, progress: impl Progress, player: &mut impl Player) -> Result<Option<Item>, ReadError> {
        let (start, mut latest) = (self.listed, None::<format::Progress>);
        let input = self.input(start..u64::MAX, progress)?;
        let mut reader = if start == 0 { Reader::new(input)? } else { Reader::resume(input, start)? };
        self.listed = reader.offset();
        while let Some((offset, glance)) = reader.next_glance()? {
            let before = latest.take().filter(|at| at.events == self.unbroken.end);
            match glance {
                Glance::Events(events)
                    if (self.unbroken.start..=self.unbroken.end).contains(&events.start) =>
                {
                    self.unbroken.end = self.unbroken.end.max(events.end)
                }
                Glance::Events(events) => self.unbroken = events,
                Glance::Stretch(head) => {
                    latest = Some(head.end);
                    self.stretches.as_mut().into_iter().for_each(|all| all.add_stored(head.clone(), offset));
                }
                Glance::Checkpoint | Glance::Waypoint => {
                    self.ways.extend(before.map(|at| (at.time, offset)));
                    let stop = |at| Stop { offset, at, unbroken_from: self.unbroken.start };
                    self.stops.extend(before.filter(|_| matches!(glance, Glance::Checkpoint)).map(stop));
                }
                // The rest of a torn chunk may yet arrive, so it is read again next time, and told only once.
                Glance::Item(Item::Damage(damage)) if damage.is_tail => {
                    (start == 0).then(|| player.feed(Item::Damage(damage)));
                    break;
                }
                Glance::Item(item) => {
                    match &item {
                        Item::Damage(_) => _ = self.damage.insert(offset),
                        Item::Chunk(_, Chunk::Process(new))
                            if self.process.get_or_insert_with(|| new.clone()) != new =>
                        {
                            return Ok(Some(item));
                        }
                        Item::Chunk(_, Chunk::Names(_)) => latest = before,
                        _ => {}
                    }
                    player.feed(item);
                }
            }
            self.listed = reader.offset();
        }
        Ok(None)
    }

    fn play(&mut self, mut progress: impl Progress, player: &mut impl Player) -> io::Result<()> {
        let mut trusts_checkpoints = true;
        while self.played < self.listed {
            if let Some(stop) = self.furthest_stop(player).filter(|_| trusts_checkpoints) {
                let mut reader = self.reader(stop.offset, &[ChunkKind::Checkpoint], &mut progress)?;
                let (item, end) = (reader.next().transpose()?, reader.offset());
                // Its buffers are as large as the checkpoint.
                drop(reader);
                trusts_checkpoints = match item {
                    Some(Item::Chunk(_, Chunk::Checkpoint(found))) => {
                        found.summary.events == stop.at.events && player.skip_to(found)
                    }
                    _ => false,
                };
                if trusts_checkpoints {
                    self.played = end;
                }
            }
            self.play_to_a_checkpoint(&mut progress, player)?;
        }
        self.stretches.as_mut().map_or(Ok(()), |stretches| stretches.fill_in(player, true))
    }

    fn furthest_stop(&self, player: &impl Player) -> Option<Stop> {
        let (behind, ahead) =
            self.stops.split_at(self.stops.partition_point(|stop| stop.offset < self.played));
        let (from, position) = (behind.last().map(|stop| stop.at).unwrap_or_default(), player.position());
        let is_allowed = |stop: &&Stop| {
            stop.unbroken_from <= position && player.may_skip(&from, &stop.at, self.unbroken.end)
        };
        ahead
            .iter()
            .take_while(is_allowed)
            .last()
            .filter(|stop| (stop.at.events - position).0 >= MIN_EVENTS_SKIPPED)
            .copied()
    }

    fn play_to_a_checkpoint(&mut self, progress: impl Progress, player: &mut impl Player) -> io::Result<()> {
        let mut reader = self.reader(self.played, &[ChunkKind::Events, ChunkKind::Checkpoint], progress)?;
        while let Some((offset, item)) = reader.next_placed()? {
            match &item {
                Item::Damage(_) if offset == 0 || self.damage.contains(&offset) => {}
                Item::Chunk(_, Chunk::Checkpoint(checkpoint)) => {
                    self.ways.insert(checkpoint.summary.time, offset);
                    self.played = reader.offset();
                    drop(reader);
                    player.feed(item);
                    return Ok(());
                }
                _ => player.feed(item),
            }
            self.stretches.as_mut().map_or(Ok(()), |stretches| stretches.fill_in(player, false))?;
        }
        self.played = self.listed;
        Ok(())
    }

    /// At offset zero, it takes the file's header for damage.
    fn reader<P: Progress>(
        &self,
        offset: u64,
        wanted: &'static [ChunkKind],
        progress: P,
    ) -> io::Result<Reader<impl Read + use<P>>> {
        Ok(Reader::resume(self.input(offset..self.listed, progress)?, offset)?.only(wanted))
    }

    /// It shares its position with the file, so only the latest can be read.
    fn input<P: Progress>(&self, offsets: Range<u64>, progress: P) -> io::Result<impl Read + use<P>> {
        let (mut input, length) = (self.file.try_clone()?, self.file.metadata()?.len());
        let offset = input.seek(SeekFrom::Start(offsets.start))?;
        Ok(Watched { input, offset, length, progress }.take(offsets.end - offsets.start))
    }
}

impl Archive for Contents {
    fn heads(&self) -> &[StretchHead] {
        self.stretches.as_ref().map_or(&[], Stretches::heads)
    }

    fn stretch(&mut self, index: usize) -> io::Result<Stretch> {
        self.stretches.as_mut().ok_or(io::ErrorKind::NotFound)?.read(index, &self.file)
    }

    fn play_from(&mut self, time: Nanos, take: &mut dyn FnMut(Item) -> ControlFlow<()>) -> io::Result<()> {
        let start = self.ways.range(..time).next_back().map_or(0, |(_, offset)| *offset);
        let wanted = &[ChunkKind::Events, ChunkKind::Checkpoint, ChunkKind::Waypoint];
        let mut reader = self.reader(start, wanted, |_| ControlFlow::Continue(()))?;
        while let Some(placed) = reader.next_placed()? {
            let item = match placed {
                (offset, Item::Chunk(source, Chunk::Waypoint(blocks))) if offset == start => {
                    Item::Chunk(source, Chunk::Checkpoint(blocks))
                }
                (_, item) => item,
            };
            if take(item).is_break() {
                break;
            }
        }
        Ok(())
    }
}

//! The two sides of seeking: whoever has the file, and whoever works out its figures.

use std::io;
use std::ops::ControlFlow;

use crate::{Checkpoint, EventIndex, Item, Nanos, Progress, Stretch, StretchHead};

/// Takes a file's items, and says which of its events it can do without.
pub trait Player {
    /// Definitions, names and damage may come before the events that precede them in the file.
    fn feed(&mut self, item: Item);

    /// How many events it has applied, or skipped.
    fn position(&self) -> EventIndex;

    /// Whether a checkpoint at `to` would do as well as the events until then. The player is at `from` or beyond it,
    /// and the file has `total` events.
    fn may_skip(&self, from: &Progress, to: &Progress, total: EventIndex) -> bool;

    /// False if this checkpoint tells less than the events would.
    fn skip_to(&mut self, checkpoint: Checkpoint) -> bool;

    /// For a file that lacks stretches: the events since the last call, if they are enough or `is_forced`.
    fn take_stretch(&mut self, is_forced: bool) -> Option<Stretch>;
}

/// A file that has been read once, and can be read again from anywhere.
pub trait Archive {
    /// In order.
    fn heads(&self) -> &[StretchHead];

    /// The stretch with the head at this position.
    fn stretch(&mut self, index: usize) -> io::Result<Stretch>;

    /// Hands over events and checkpoints, from the start or from the live blocks of some moment before `time`. Those
    /// come as a checkpoint, whose figures may be blank.
    fn play_from(&mut self, time: Nanos, take: &mut dyn FnMut(Item) -> ControlFlow<()>) -> io::Result<()>;
}

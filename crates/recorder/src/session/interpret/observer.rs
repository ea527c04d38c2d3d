//! The figures that only the running program asks for: peaks since some moment, and measurements.

use vramtrace_format::{Bytes, Call, DeviceIndex, Event, Place, StepId, ThreadId};
use vramtrace_tally::Tally;

#[derive(Default)]
pub struct Observer {
    /// A list, because a process has few places.
    highs: Vec<(Place, Highs)>,
    probes: Vec<Probe>,
}

#[derive(Clone, Copy, Default)]
struct Highs {
    since_reset: Bytes,
    since_poll: Bytes,
}

/// One measurement: it follows the blocks of one step and one thread, on devices and in slabs.
struct Probe {
    step: StepId,
    /// `None` for all threads.
    thread: Option<ThreadId>,
    tally: Tally,
}

impl Probe {
    #[inline(never)]
    fn allocated(&mut self, call: &Call, whole: &Tally) {
        let place = match call.place {
            // All devices as one, so that the peak is that of their sum.
            Place::Device(_) => Place::Device(DeviceIndex(0)),
            Place::SubAllocator(_) => call.place,
            _ => return,
        };
        if self.thread.is_none_or(|thread| thread == call.thread) || whole.is_within(call.step, self.step) {
            self.tally.apply(&Event::Allocation(Call { place, ..*call }));
        }
    }

    #[inline(never)]
    fn freed(&mut self, call: &Call) {
        if self.tally.has_block(call.address) {
            self.tally.apply(&Event::Free(*call));
        }
    }
}

impl Observer {
    /// To be called before the peaks are read or reset.
    pub fn catch_up(&mut self, tally: &mut Tally) {
        for (place, high) in tally.take_highs().filter(|(_, high)| high.0 > 0) {
            let highs = self.highs_of(place);
            *highs =
                Highs { since_reset: highs.since_reset.max(high), since_poll: highs.since_poll.max(high) };
        }
    }

    /// `tally` has applied the allocation.
    #[inline(always)]
    pub fn allocated(&mut self, call: &Call, tally: &Tally) {
        self.probes.iter_mut().for_each(|probe| probe.allocated(call, tally));
    }

    #[inline(always)]
    pub fn freed(&mut self, call: &Call) {
        self.probes.iter_mut().for_each(|probe| probe.freed(call));
    }

    pub fn peaks_since_reset(&self) -> Vec<(Place, Bytes)> {
        self.highs.iter().map(|(place, highs)| (*place, highs.since_reset)).collect()
    }

    pub fn reset_peaks(&mut self, tally: &Tally) {
        self.highs.iter_mut().for_each(|(place, highs)| highs.since_reset = live_bytes(tally, *place));
    }

    /// The most that was live since the last call, so that no spike is missed.
    pub fn poll(&mut self, place: Place, tally: &Tally) -> Bytes {
        std::mem::replace(&mut self.highs_of(place).since_poll, live_bytes(tally, place))
    }

    fn highs_of(&mut self, place: Place) -> &mut Highs {
        let position = self.highs.iter().position(|(own, _)| *own == place).unwrap_or_else(|| {
            self.highs.push((place, Highs::default()));
            self.highs.len() - 1
        });
        &mut self.highs[position].1
    }

    pub fn add_probe(&mut self, step: StepId, thread: Option<ThreadId>) {
        self.probes.push(Probe { step, thread, tally: Tally::default() });
    }

    pub fn take_probe(&mut self, step: StepId) -> Option<Tally> {
        Some(self.probes.remove(self.probes.iter().position(|probe| probe.step == step)?).tally)
    }
}

fn live_bytes(tally: &Tally, place: Place) -> Bytes {
    tally.find_place(place).map_or(Bytes(0), |place| place.live().bytes)
}

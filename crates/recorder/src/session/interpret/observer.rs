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

impl Observer {
    /// `tally` has applied `event`.
    #[inline]
    pub fn see(&mut self, event: &Event, tally: &Tally) {
        if let Event::Allocation(call) = event {
            let (highs, live) = (self.highs_of(call.place), live_bytes(tally, call.place));
            *highs =
                Highs { since_reset: highs.since_reset.max(live), since_poll: highs.since_poll.max(live) };
        }
        for probe in &mut self.probes {
            match event {
                Event::Allocation(call @ Call { place: Place::Device(_) | Place::SubAllocator(_), .. })
                    if probe.thread.is_none_or(|thread| thread == call.thread)
                        || tally.is_within(call.step, probe.step) =>
                {
                    // All devices as one, so that the peak is that of their sum.
                    let place = if let Place::Device(_) = call.place {
                        Place::Device(DeviceIndex(0))
                    } else {
                        call.place
                    };
                    probe.tally.apply(&Event::Allocation(Call { place, ..*call }));
                }
                Event::Free(call) if probe.tally.block(call.address).is_some() => {
                    _ = probe.tally.apply(event)
                }
                _ => {}
            }
        }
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

    #[inline]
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

#[inline]
fn live_bytes(tally: &Tally, place: Place) -> Bytes {
    tally.find_place(place).map_or(Bytes(0), |place| place.live().bytes)
}

//! The figures that only the running program asks for: peaks since some moment, and measurements.

use foldhash::HashMap;
use vramtrace_format::{Bytes, Call, DeviceIndex, Event, Place, StepId};
use vramtrace_tally::Tally;

#[derive(Default)]
pub struct Observer {
    highs: HashMap<Place, Highs>,
    probes: Vec<Probe>,
}

#[derive(Clone, Copy, Default)]
struct Highs {
    since_reset: Bytes,
    since_poll: Bytes,
}

/// Follows the device blocks of one step, or all that are allocated while it is open.
struct Probe {
    step: StepId,
    takes_everything: bool,
    tally: Tally,
}

impl Observer {
    /// `tally` has applied `event`.
    #[inline]
    pub fn see(&mut self, event: &Event, tally: &Tally) {
        if let Event::Allocation(call) = event {
            let (highs, live) = (self.highs.entry(call.place).or_default(), live_bytes(tally, call.place));
            *highs =
                Highs { since_reset: highs.since_reset.max(live), since_poll: highs.since_poll.max(live) };
        }
        for probe in &mut self.probes {
            match event {
                Event::Allocation(call @ Call { place: Place::Device(_), .. })
                    if probe.takes_everything || tally.is_within(call.step, probe.step) =>
                {
                    // All on one device, so that the peak is that of their sum.
                    probe
                        .tally
                        .apply(&Event::Allocation(Call { place: Place::Device(DeviceIndex(0)), ..*call }));
                }
                Event::Free(call) if probe.tally.block(call.address).is_some() => probe.tally.apply(event),
                _ => {}
            }
        }
    }

    pub fn peak_since_reset(&self, place: Place) -> Bytes {
        self.highs.get(&place).map_or(Bytes(0), |highs| highs.since_reset)
    }

    pub fn reset_peaks(&mut self, tally: &Tally) {
        self.highs.iter_mut().for_each(|(place, highs)| highs.since_reset = live_bytes(tally, *place));
    }

    /// The most that was live since the last call, so that no spike is missed.
    pub fn poll(&mut self, place: Place, tally: &Tally) -> Bytes {
        std::mem::replace(&mut self.highs.entry(place).or_default().since_poll, live_bytes(tally, place))
    }

    pub fn add_probe(&mut self, step: StepId, takes_everything: bool) {
        self.probes.push(Probe { step, takes_everything, tally: Tally::default() });
    }

    pub fn take_probe(&mut self, step: StepId) -> Option<Tally> {
        Some(self.probes.remove(self.probes.iter().position(|probe| probe.step == step)?).tally)
    }
}

#[inline]
fn live_bytes(tally: &Tally, place: Place) -> Bytes {
    tally.find_place(place).map_or(Bytes(0), |place| place.live().bytes)
}

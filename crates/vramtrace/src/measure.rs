//! The memory that one closure takes, and assertions about it.

use vramtrace_format::{Holding, Place, PlaceSummary, StackId, StackSummary};
use vramtrace_recorder::labels::step_names;
use vramtrace_recorder::{Reach, linked};
use vramtrace_tally::Tally;

use crate::errors::Unavailable;
use crate::holder::{self, Holder};
use crate::scope::step;

/// Runs `work`, and measures the peak of the device memory that it allocates, and how much of that it
/// leaves allocated.
///
/// Only blocks from this thread count, and blocks from other threads that `work` hands its
/// [`Scope`](crate::Scope) to. So tests that run in parallel do not see each other. For a library that
/// allocates on threads of its own, use [`measure_process`].
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// vramtrace::ensure_started();
/// let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
///
/// let (outcome, memory) = vramtrace::measure(|| stream.alloc_zeros::<f32>(1000).map(drop));
/// outcome?;
/// assert_eq!(memory.peak_bytes()?, 4000);
/// memory.assert_peak_at_most(1 << 20);
/// memory.assert_nothing_left();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Measurement) {
    run(work, Reach::Scope)
}

/// As [`measure`], but every allocation of the process counts while `work` runs.
pub fn measure_process<T>(work: impl FnOnce() -> T) -> (T, Measurement) {
    run(work, Reach::Process)
}

fn run<T>(work: impl FnOnce() -> T, reach: Reach) -> (T, Measurement) {
    let scope = step(step_names::MEASURE);
    let probe = linked::Probe::begin(scope.labels().step, reach);
    let outcome = scope.run(work);
    (outcome, Measurement(probe.and_then(linked::Probe::finish).map(Measured::new).map_err(Unavailable::new)))
}

/// What a closure allocated, in requested bytes on all GPUs together. Blocks that were there before
/// it do not count.
///
/// If the figures are [`Unavailable`], the getters say why, and the assertions fail.
#[derive(Clone, Debug)]
pub struct Measurement(Result<Measured, Unavailable>);

#[derive(Clone, Debug)]
struct Measured {
    at_peak: Vec<(StackId, Holding)>,
    left: Vec<(StackId, Holding)>,
    left_in_slabs: Vec<(StackId, Holding)>,
}

impl Measured {
    fn new(tally: Tally) -> Self {
        let (on_devices, in_slabs): (Vec<_>, Vec<_>) =
            tally.summary().places.into_iter().partition(|place| matches!(place.place, Place::Device(_)));
        let holders = |places: &[PlaceSummary], pick: fn(&StackSummary) -> Holding| {
            let stacks = places.iter().flat_map(|place| &place.stacks);
            stacks.map(|stack| (stack.stack, pick(stack))).filter(|(_, holding)| holding.count > 0).collect()
        };
        Self {
            at_peak: holders(&on_devices, |stack| stack.at_peak),
            left: holders(&on_devices, |stack| stack.live),
            left_in_slabs: holders(&in_slabs, |stack| stack.live),
        }
    }
}

impl Measurement {
    /// The most bytes that the closure's blocks held at one time.
    ///
    /// # Errors
    ///
    /// If nothing was recording, or the figure could be wrong.
    pub fn peak_bytes(&self) -> Result<u64, Unavailable> {
        self.measured().map(|measured| total(&measured.at_peak))
    }

    /// The bytes that the closure's blocks held when it returned, including any blocks in its result.
    ///
    /// # Errors
    ///
    /// As for [`peak_bytes`](Self::peak_bytes).
    pub fn left_bytes(&self) -> Result<u64, Unavailable> {
        self.measured().map(|measured| total(&measured.left))
    }

    /// The lines that held the peak. This reads the program's debug information, which takes a moment.
    ///
    /// # Errors
    ///
    /// As for [`peak_bytes`](Self::peak_bytes).
    pub fn peak_holders(&self) -> Result<Vec<Holder>, Unavailable> {
        self.measured().map(|measured| holders(&measured.at_peak))
    }

    /// The lines whose blocks were still live when the closure returned. This takes as long as
    /// [`peak_holders`](Self::peak_holders).
    ///
    /// # Errors
    ///
    /// As for [`peak_bytes`](Self::peak_bytes).
    pub fn left_holders(&self) -> Result<Vec<Holder>, Unavailable> {
        self.measured().map(|measured| holders(&measured.left))
    }

    /// Checks the peak against a limit.
    ///
    /// # Panics
    ///
    /// If the peak was higher, or is unknown. The message names the lines that held the peak.
    #[track_caller]
    pub fn assert_peak_at_most(&self, limit_bytes: u64) {
        let at_peak = &self.expect_measured().at_peak;
        let [peak, limit] = [total(at_peak), limit_bytes].map(holder::exactly);
        assert!(
            total(at_peak) <= limit_bytes,
            "the peak{} was {peak}, over the limit of {limit}:{}",
            origin(),
            describe(at_peak)
        );
    }

    /// Checks that the closure freed all that it allocated, from the driver and from
    /// [`SubAllocator`](crate::SubAllocator)s.
    ///
    /// # Panics
    ///
    /// If a block was left, or the figures are unknown. The message names the lines that left blocks.
    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let Measured { left, left_in_slabs, .. } = self.expect_measured();
        for (left, place) in [(left, ""), (left_in_slabs, " inside slabs")] {
            let size = holder::exactly(total(left));
            assert!(left.is_empty(), "{size} stayed allocated{place}{}:{}", origin(), describe(left));
        }
    }

    fn measured(&self) -> Result<&Measured, Unavailable> {
        self.0.as_ref().map_err(|reason| *reason)
    }

    #[track_caller]
    fn expect_measured(&self) -> &Measured {
        match self.measured() {
            Ok(measured) => measured,
            Err(reason) => panic!(
                "nothing was measured: {reason}. Call vramtrace::ensure_started() first in every test."
            ),
        }
    }
}

fn total(stacks: &[(StackId, Holding)]) -> u64 {
    stacks.iter().map(|(_, holding)| holding.bytes.0).sum()
}

fn describe(stacks: &[(StackId, Holding)]) -> String {
    holder::list(&holders(stacks))
}

fn holders(stacks: &[(StackId, Holding)]) -> Vec<Holder> {
    let lines = linked::lines_from_debug_information(&Vec::from_iter(stacks.iter().map(|(stack, _)| *stack)));
    Holder::group(lines.into_iter().zip(stacks).map(|(line, (_, holding))| (line, None, *holding)))
}

/// Words to put after a figure, so that a simulated one is never taken for a GPU's.
fn origin() -> &'static str {
    if linked::is_simulated() { " on the simulator" } else { "" }
}

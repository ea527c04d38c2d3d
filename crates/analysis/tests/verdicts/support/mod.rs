//! Builds a synthetic run, and judges it.

mod card;
mod judged;
mod random;
mod run;
mod stacks;

pub use card::{CARD_BYTES, CONTEXT_BYTES, Nvml};
pub use judged::{Judged, line_of};
pub use random::Random;
pub use run::{Block, Memory, Run};
pub use stacks::Line;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// What [`Run::loaded`] holds from the start.
pub const WEIGHT_BYTES: u64 = 2 * GIB;

/// The ordinary server that most tests start from.
impl Run {
    pub fn loaded() -> Self {
        let mut run = Self::new();
        for _layer in 0..8 {
            run.alloc("weights", WEIGHT_BYTES / 8);
        }
        run
    }

    /// One request's ordinary traffic. It takes 10 ms, and leaves nothing behind.
    pub fn work(&mut self) {
        let hidden = self.alloc("hidden", 8 * MIB);
        for _layer in 0..4 {
            let scratch = self.alloc("scratch", 16 * MIB);
            self.wait_micros(2500);
            self.free("scratch freed", scratch);
        }
        self.free("hidden freed", hidden);
    }

    /// Calls `after_each` with the number of each request, from zero.
    pub fn serve(&mut self, requests: u64, mut after_each: impl FnMut(&mut Self, u64)) {
        for request in 0..requests {
            self.work();
            after_each(self, request);
        }
    }

    pub fn serve_cleanly(&mut self, requests: u64) {
        self.serve(requests, |_, _| {});
    }

    /// Each request leaves one block behind, from the line `kept`.
    pub fn serve_and_keep(&mut self, requests: u64, bytes: u64) {
        self.serve(requests, |run, _| _ = run.alloc("kept", bytes));
    }
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}

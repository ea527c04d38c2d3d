//! Programs whose truth is known. A seed varies their sizes, lengths and timing.

pub mod healthy;
pub mod leaking;

use crate::support::{Block, Judged, KIB, Line, Random, Run};

/// `usleep` oversleeps by about this much.
const TIMER_SLACK_MICROS: u64 = 55;

pub type Scenario = fn(&mut Program);

pub fn judge(scenario: Scenario, seed: u32) -> Judged {
    let mut program = Program::new(seed);
    scenario(&mut program);
    if program.is_killed {
        return program.run.kill();
    }
    program.called_from("main", Program::drop_kept);
    program.run.exit()
}

/// A server that loads a model and answers requests. What it keeps is freed as it exits.
pub struct Program {
    run: Run,
    random: Random,
    requests: u64,
    layers: u64,
    /// Most sizes are a multiple of this.
    unit: u64,
    max_pause_micros: u64,
    kept: Vec<Block>,
    is_killed: bool,
}

impl Program {
    fn new(seed: u32) -> Self {
        let random = Random::new(seed);
        Self {
            run: Run::on_a_noisy_machine(!seed),
            requests: random.between(60, 400),
            layers: random.between(4, 32),
            unit: random.between(16, 2048) * KIB,
            max_pause_micros: random.between(0, 2) * 100,
            random,
            kept: Vec::new(),
            is_killed: false,
        }
    }

    fn between(&self, low: u64, high: u64) -> u64 {
        self.random.between(low, high)
    }

    /// Serves `times` as many requests in about the same time.
    fn busier(&mut self, times: u64) {
        self.requests *= times;
        self.max_pause_micros /= times;
    }

    fn sleep_micros(&mut self, micros: u64) {
        self.run.wait_micros(micros + TIMER_SLACK_MICROS);
    }

    /// Gives the calls in `body` stacks of their own.
    fn called_from(&mut self, line: Line, body: impl FnOnce(&mut Self)) {
        self.run.enter(line);
        body(self);
        self.run.leave();
    }

    fn alloc(&mut self, line: Line, bytes: u64) -> Block {
        self.run.alloc(line, bytes)
    }

    fn keep(&mut self, line: Line, bytes: u64) {
        self.kept.push(self.run.alloc(line, bytes));
    }

    fn drop_kept(&mut self) {
        self.run.free_all("holder", self.kept.drain(..).rev());
    }

    /// Frees what is in `slot`, and then allocates its successor.
    fn replace(&mut self, slot: &mut Option<Block>, line: Line, bytes: u64) {
        self.run.free_all("evicted", slot.take());
        *slot = Some(self.alloc(line, bytes));
    }

    /// Allocates the successor first, as a buffer must that is copied into a larger one.
    fn regrow(&mut self, slot: &mut Option<Block>, line: Line, bytes: u64) {
        let outgrown = slot.replace(self.alloc(line, bytes));
        self.run.free_all("outgrown", outgrown);
    }

    fn load_weights(&mut self) {
        self.keep("embedding", 200 * self.unit);
        for _layer in 0..self.layers {
            self.keep("matrix", 40 * self.unit);
            self.keep("norm", self.unit / 8);
        }
    }

    /// One request's ordinary traffic.
    fn work(&mut self) {
        let hidden = self.alloc("hidden", self.between(1, 30) * self.unit);
        for _layer in 0..self.between(2, 6) {
            let scratch = self.alloc("scratch", self.between(1, 50) * self.unit);
            self.run.free("scratch freed", scratch);
        }
        self.run.free("hidden freed", hidden);
        if self.max_pause_micros > 0 {
            self.sleep_micros(self.between(0, self.max_pause_micros));
        }
    }

    fn serve(&mut self, mut after_each: impl FnMut(&mut Self, u64)) {
        for request in 0..self.requests {
            self.work();
            after_each(self, request);
        }
    }

    fn serve_cleanly(&mut self) {
        self.serve(|_, _| {});
    }
}

fn empty_slots(count: u64) -> Vec<Option<Block>> {
    (0..count).map(|_| None).collect()
}

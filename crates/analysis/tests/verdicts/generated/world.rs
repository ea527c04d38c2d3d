//! One generated program while it runs: its model, its cycle, and what its parts share.

use super::traffic::{Lengths, Traffic};
use crate::support::{Block, Judged, KIB, Line, Random, Run};

/// Something that the program does at each request.
pub type Part = Box<dyn FnMut(&mut World)>;

const LAYER_LINES: [[Line; 3]; 2] =
    [["attention", "scores", "feed-forward"], ["other attention", "other scores", "other feed-forward"]];
const LAYER_TENSORS: [(Line, u64); 4] = [("queries", 40), ("keys", 10), ("matrix", 90), ("norm", 1)];
/// The longest request is this many times the usual one.
const MAX_LENGTH: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cycle {
    /// Allocates the result of each operation, as candle and PyTorch do.
    Inference,
    /// The same, and a KV cache that grows with each token until the request ends.
    Generation,
    /// Launches kernels on buffers that it set up once, as llama.cpp does.
    InPlace,
    /// One buffer and a few kernels, with no loop over layers.
    Flat,
    Training,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weights {
    ByKindOfTensor,
    FromOneLine,
    /// As llama.cpp has them.
    OneBlock,
}

#[derive(Clone, Copy, Debug)]
pub struct Outline {
    pub cycle: Cycle,
    pub traffic: Traffic,
    pub lengths: Lengths,
    /// The share of the requests after which it turns to other work.
    pub turns_at: Option<f64>,
    pub reloads: u64,
    pub weights: Weights,
    pub stages_weights: bool,
    /// It waits for the result of each request.
    pub synchronises: bool,
    /// The line that may leak also loads the weights and makes temporaries, as `model.forward(…)` does.
    pub shares_its_line: bool,
    /// Each layer of a forward pass keeps a block.
    pub keeps_keys: bool,
    pub frees_at_exit: bool,
}

pub struct World {
    pub run: Run,
    pub random: Random,
    pub outline: Outline,
    pub requests: u64,
    pub layers: u64,
    /// Most sizes are a multiple of this.
    pub unit: u64,
    /// These four are of the current request. Time is in usual pauses between two requests.
    pub request: u64,
    pub phase: usize,
    pub length: f64,
    pub time: f64,
    weights: Vec<Block>,
    kept: Vec<Block>,
}

impl World {
    pub fn draw(seed: u32) -> Self {
        let random = Random::new(seed);
        let cycle = random.pick(&[
            Cycle::Inference,
            Cycle::Inference,
            Cycle::Generation,
            Cycle::InPlace,
            Cycle::Flat,
            Cycle::Training,
            Cycle::Training,
        ]);
        let is_training = cycle == Cycle::Training;
        let outline = Outline {
            cycle,
            traffic: if is_training { Traffic::Steady } else { Traffic::draw(&random) },
            lengths: Lengths::draw(&random),
            turns_at: random.chance(0.25).then(|| random.real(0.25, 0.8)),
            reloads: if !is_training && random.chance(0.25) { random.between(1, 6) } else { 0 },
            weights: random.pick(&[Weights::ByKindOfTensor, Weights::FromOneLine, Weights::OneBlock]),
            stages_weights: random.chance(0.5),
            synchronises: random.chance(0.5),
            shares_its_line: random.chance(0.25),
            keeps_keys: false,
            frees_at_exit: random.chance(0.5),
        };
        Self {
            run: Run::on_a_noisy_machine(!seed),
            requests: if is_training {
                random.magnitude(60.0, 800.0)
            } else {
                random.magnitude(200.0, 2500.0)
            } as u64,
            layers: random.between(4, 14),
            unit: random.between(16, 512) * KIB,
            outline,
            random,
            request: 0,
            phase: 0,
            length: 1.0,
            time: 0.0,
            weights: Vec::new(),
            kept: Vec::new(),
        }
    }

    pub fn play(mut self, mut parts: Vec<Part>) -> Judged {
        self.load();
        let reload_period = self.requests / (self.outline.reloads + 1) + 1;
        for request in 0..self.requests {
            self.request = request;
            self.phase = usize::from(self.outline.turns_at.is_some_and(|share| self.progress() > share));
            self.length = self.outline.lengths.sample(&self.random).min(MAX_LENGTH);
            self.wait_for_request();
            if (request + 1).is_multiple_of(reload_period) {
                self.run.enter("reload");
                self.load();
                self.run.leave();
            }
            self.serve();
            if self.outline.synchronises {
                self.run.synchronise();
            }
            parts.iter_mut().for_each(|part| part(&mut self));
        }
        if self.outline.frees_at_exit {
            self.run.free_all("holder", self.kept.drain(..).chain(self.weights.drain(..)));
        }
        self.run.exit()
    }

    pub fn progress(&self) -> f64 {
        self.request as f64 / self.requests as f64
    }

    /// A size that goes with the request's length.
    pub fn sized(&self, units: u64) -> u64 {
        (self.length * (units * self.unit) as f64) as u64 + 1
    }

    pub fn keep(&mut self, line: Line, bytes: u64) {
        self.kept.push(self.run.alloc(line, bytes));
    }

    pub fn keep_if(&mut self, leaks: bool) {
        if leaks {
            self.keep("leak", self.sized(1));
        }
    }

    pub fn regrow(&mut self, slot: &mut Option<Block>, line: Line, bytes: u64, frees_first: bool) {
        self.run.free_all("outgrown", slot.take_if(|_| frees_first));
        let outgrown = slot.replace(self.run.alloc(line, bytes));
        self.run.free_all("outgrown", outgrown);
    }

    /// Requests come at random. The usual pause is long enough that the program keeps up.
    fn wait_for_request(&mut self) {
        const USUAL_PAUSE_SECONDS: f64 = 0.004;
        self.time -= self.random.fraction().ln() / self.outline.traffic.rate(self.progress());
        let early_by = self.time * USUAL_PAUSE_SECONDS - self.run.seconds();
        self.run.wait_micros((early_by * 1e6) as u64);
    }

    /// The new weights are loaded before the old ones go.
    fn load(&mut self) {
        let old = std::mem::take(&mut self.weights);
        let tensors = match self.outline.weights {
            Weights::ByKindOfTensor => LAYER_TENSORS.repeat(self.layers as usize),
            Weights::FromOneLine => {
                LAYER_TENSORS.map(|(_, units)| ("weights", units)).repeat(self.layers as usize)
            }
            Weights::OneBlock => vec![("weights", 141 * self.layers)],
        };
        for (line, units) in tensors {
            let staging =
                self.outline.stages_weights.then(|| self.run.alloc("staging", 2 * units * self.unit));
            let block = self.on_own_or_shared(line, units * self.unit);
            self.weights.push(block);
            self.run.copy();
            self.run.launch(staging.is_some().into());
            self.run.free_all("staging freed", staging);
        }
        self.run.free_all("unloaded", old);
    }

    fn on_own_or_shared(&mut self, line: Line, bytes: u64) -> Block {
        self.run.enter(line);
        let block = self.run.alloc(if self.outline.shares_its_line { "leak" } else { line }, bytes);
        self.run.leave();
        block
    }

    fn serve(&mut self) {
        match self.outline.cycle {
            Cycle::InPlace => self.run.launch(12 * self.layers),
            Cycle::Flat => {
                let batch = self.on_own_or_shared(LAYER_LINES[self.phase][0], self.sized(6));
                self.run.launch(3);
                self.run.free("request ended", batch);
            }
            Cycle::Training if self.phase == 0 => self.train(),
            Cycle::Inference | Cycle::Training => self.forward(),
            Cycle::Generation => {
                let mut pages = Vec::new();
                for _token in 0..(self.length * 2.0).ceil() as u64 {
                    pages.push(self.run.alloc("kv page", self.unit));
                    self.run.launch(12 * self.layers);
                }
                self.forward();
                self.run.free_all("request ended", pages);
            }
        }
    }

    fn forward(&mut self) {
        let [attention, scores, feed_forward] = LAYER_LINES[self.phase];
        for _layer in 0..self.layers {
            let blocks = [(attention, 2), (scores, 6), (feed_forward, 4)]
                .map(|(line, units)| self.on_own_or_shared(line, self.sized(units)));
            if self.outline.keeps_keys {
                self.keep("cached keys", self.unit);
            }
            self.run.launch(6);
            self.run.free_all("layer ended", blocks);
        }
    }

    /// Gradients replace the activations, and the first step makes the optimiser's state.
    fn train(&mut self) {
        let activations: Vec<_> =
            (0..self.layers).map(|_| self.launched("activation", self.sized(6))).collect();
        let mut gradients = Vec::new();
        for activation in activations.into_iter().rev() {
            gradients.push(self.launched("gradient", 40 * self.unit));
            self.run.free("activation used", activation);
        }
        for _tensor in 0..self.layers {
            if self.request == 0 {
                self.keep("first moment", 40 * self.unit);
                self.keep("second moment", 40 * self.unit);
            }
            let update = self.launched("update", 40 * self.unit);
            self.run.free("update applied", update);
        }
        self.run.free_all("zero_grad", gradients);
    }

    fn launched(&mut self, line: Line, bytes: u64) -> Block {
        let block = self.run.alloc(line, bytes);
        self.run.launch(4);
        block
    }
}

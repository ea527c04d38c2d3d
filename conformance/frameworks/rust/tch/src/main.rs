//! Trains a small model with tch-rs: `with-tch leak|healthy [start]`.

use tch::nn::{self, Module, OptimizerConfig};
use tch::{Device, Kind, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_asked = |word: &str| std::env::args().any(|argument| argument == word);
    let _recording = is_asked("start").then(|| vramtrace::start("run.vram")).transpose()?;
    assert!(tch::Cuda::is_available());

    let variables = nn::VarStore::new(Device::Cuda(0));
    let layer =
        |name, inputs, outputs| nn::linear(variables.root() / name, inputs, outputs, Default::default());
    let model = nn::seq().add(layer("in", 1000, 3000)).add_fn(Tensor::relu).add(layer("out", 3000, 1024));
    let mut optimiser = nn::AdamW::default().build(&variables, 1e-3)?;
    let mut kept = Vec::new();
    for _ in 0..150 {
        let _step = vramtrace::step("batch").enter();
        let output = model.forward(&Tensor::randn([256, 1000], (Kind::Float, variables.device())));
        optimiser.backward_step(&output.square().mean(Kind::Float)); // site: backward
        kept.push(output.detach() * 2); // site: leak
        if !is_asked("leak") {
            kept.clear();
        }
    }
    if is_asked("start") {
        print!("{}", vramtrace::prometheus());
    }
    Ok(())
}

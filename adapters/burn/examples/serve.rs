//! A burn program for the conformance suite: `serve [leak|healthy|threads|train|run-out]`.
//!
//! It writes what cubecl itself says of its memory to truth.json, and ends with its tensors live.

use std::sync::Barrier;

use burn::backend::Autodiff;
use burn::nn::LinearConfig;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::relu;
use cubecl::Runtime;
use vramtrace_burn::{Cuda, CudaDevice, CudaRuntime};

const REQUESTS: usize = 150;

/// Threads meet at `pace` for each request, so that the leak lasts as long as the others' work.
fn serve(rows: usize, leaks: bool, pace: &Barrier, device: &CudaDevice) -> Vec<Tensor<Cuda, 2>> {
    let weights = TensorData::zeros::<f32, _>([512, 1024]);
    let weights = Tensor::<Autodiff<Cuda>, 2>::from_data(weights, device).require_grad(); // site: weights
    let mut kept = Vec::new();
    for _ in 0..REQUESTS {
        pace.wait();
        let input = Tensor::ones([rows, 512], device);
        let output = relu(input.matmul(weights.clone()));
        let gradients = output.clone().powi_scalar(2).mean().backward();
        // Fusion runs these three lines as one kernel, and only when the fourth asks for a result.
        let shifted = output.inner() + 1.0;
        kept.push(shifted.clone() * 2.0); // site: leak
        let scores = shifted.exp();
        drop((scores.sum().into_data(), weights.grad(&gradients).map(Tensor::into_data)));
        if !leaks {
            kept.clear();
        }
    }
    kept.push(weights.inner());
    kept
}

/// With a tag, and so with `start` linked in.
fn train(device: &CudaDevice) -> Vec<Tensor<Cuda, 2>> {
    let mut layer = LinearConfig::new(512, 1024).init::<Autodiff<Cuda>>(device);
    let (mut optimiser, mut kept) = (AdamConfig::new().init(), Vec::new());
    for _ in 0..REQUESTS {
        let _scope = vramtrace::tag("phase", "train").step("batch").enter();
        let output = layer.forward(Tensor::<_, 2>::ones([256, 512], device));
        kept.push(output.clone().inner().tanh()); // site: kept in training
        let gradients = GradientsParams::from_grads(output.mean().backward(), &layer);
        layer = optimiser.step(1e-3, layer, gradients);
    }
    kept
}

fn main() {
    let scenario = std::env::args().nth(1).unwrap_or_default();
    let _recording = (scenario == "train").then(|| vramtrace::start("run.vram").unwrap());
    let device = CudaDevice::default();
    let pace = &Barrier::new(if scenario == "threads" { 3 } else { 1 });
    let _kept = match &*scenario {
        "train" => train(&device),
        "threads" => std::thread::scope(|scope| {
            for rows in [100, 300] {
                scope.spawn(move || drop(serve(rows, false, pace, &Default::default())));
            }
            serve(256, true, pace, &device)
        }),
        "run-out" => {
            let block = || Tensor::ones([4096, 4096], &device); // site: hoard
            (0..100).map(|_| block()).take_while(|_| Cuda::<f32>::sync(&device).is_ok()).collect()
        }
        scenario => serve(256, scenario == "leak", pace, &device),
    };
    Cuda::<f32>::sync(&device).unwrap();
    Cuda::<f32>::memory_cleanup(&device);
    let usage = CudaRuntime::client(&device).memory_usage().unwrap();
    let truth = format!(
        r#"{{"blocks": {}, "bytes_in_use": {}, "bytes_reserved": {}}}"#,
        usage.number_allocs, usage.bytes_in_use, usage.bytes_reserved
    );
    std::fs::write("truth.json", truth).unwrap();
    std::process::exit(0);
}

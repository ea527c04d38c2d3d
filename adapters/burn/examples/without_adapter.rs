//! For the conformance suite: keeps as many tensors of 1 MiB as its argument says, on burn's own backend.

use burn::backend::Cuda;
use burn::prelude::*;

fn main() {
    let count = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("a number of tensors");
    let (device, mut kept) = (Default::default(), Vec::new());
    for _ in 0..count {
        kept.push(Tensor::<Cuda, 2>::ones([256, 1024], &device) * 2.0);
        Cuda::<f32>::sync(&device).unwrap();
    }
}

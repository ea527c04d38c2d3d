//! After candle's issue 2277: each new `x` hides the one before, which lives on until the end of the scope.

use candle_core::{DType, Device, Result, Tensor};

fn main() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let x = Tensor::zeros(1 << 30, DType::F32, &device)?; // site: first
    let x = x.exp()?;
    let x = x.sqrt()?;
    println!("{}", x.sum_all()?.to_scalar::<f32>()?);
    Ok(())
}

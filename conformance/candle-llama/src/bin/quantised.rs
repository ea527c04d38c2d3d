//! Multiplies by quantised weights, which calls functions that nvcc compiles and not only PTX.

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{DType, Device, Module, Result, Tensor};

fn main() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let zeros = Tensor::zeros((1024, 2048), DType::F32, &Device::Cpu)?;
    let weights = QMatMul::from_qtensor(QTensor::quantize_onto(&zeros, GgmlDType::Q4K, &device)?)?; // site: weights
    for rows in [1, 100] {
        weights.forward(&Tensor::zeros((rows, 2048), DType::F32, &device)?)?;
    }
    Ok(())
}

//! The frameworks' real CUDA builds on the simulator, compared with their own figures.

mod python;
mod pytorch;
mod pytorch_headroom;
mod slow;
pub mod support;

//! The program that `vramtrace demo` records. It is an ordinary CUDA program, and does not use vramtrace.

#![cfg(target_os = "linux")]

mod server;

use cudarc::driver::CudaContext;

pub use server::serve;

pub fn has_gpu() -> bool {
    // cudarc panics at the first call if there is no driver.
    #[allow(unsafe_code)]
    // SAFETY: Loads the CUDA driver, as any CUDA program does.
    let has_driver = unsafe { cudarc::driver::sys::is_culib_present() };
    has_driver && CudaContext::device_count().is_ok_and(|count| count > 0)
}

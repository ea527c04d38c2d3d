//! What the code that nvcc generates needs around a kernel.

use std::cell::Cell;

use super::client::{Word, finish, in_context};
use crate::api::{Out, entry};

/// A launch's grid and block, its shared memory and its stream.
type Launch = ([[u32; 3]; 2], usize, Word);

thread_local! {
    static LAUNCH: Cell<Launch> = const { Cell::new(([[1; 3]; 2], 0, 0)) };
}

/// The fields that `cudaFuncAttributes` has always begun with: three sizes, the most threads in a
/// block, the registers, and the versions of the PTX and the binary.
#[repr(C)]
struct KernelAttributes([usize; 3], [i32; 4]);

#[unsafe(no_mangle)]
extern "C" fn cudaFuncGetAttributes(out: Out<KernelAttributes>) -> u32 {
    entry::call("cudaFuncGetAttributes", || out.set(KernelAttributes([0; 3], [1024, 32, 90, 90])))
}

#[unsafe(no_mangle)]
extern "C" fn __cudaGetKernel(out: Out<Word>, function: Word) -> u32 {
    entry::call("__cudaGetKernel", || out.set(function))
}

#[repr(C)]
struct Dimensions([u32; 3]);

/// No kernel runs, so only the arguments and the stream are passed on. That is the fifth word of a `CUlaunchConfig`.
macro_rules! launches {
    ($($($name:ident)+ = $function:literal;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            kernel: Word, _grid: Dimensions, _block: Dimensions, arguments: Word, _shared_bytes: usize, stream: Word,
        ) -> u32 {
            entry::keep_distinct(stringify!($name));
            let configuration: [Word; 7] = [0, 0, 0, 0, stream, 0, 0];
            finish(in_context($function, &[configuration.as_ptr() as Word, kernel, arguments]))
        }
    )+)*};
}

launches! {
    cudaLaunchKernel __cudaLaunchKernel cudaLaunchCooperativeKernel = c"cuLaunchKernelEx";
    cudaLaunchKernel_ptsz __cudaLaunchKernel_ptsz = c"cuLaunchKernelEx_ptsz";
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dimensions,
    block: Dimensions,
    shared_bytes: usize,
    stream: Word,
) -> u32 {
    LAUNCH.set(([grid.0, block.0], shared_bytes, stream));
    0
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: Out<[u32; 3]>,
    block: Out<[u32; 3]>,
    shared_bytes: Out<usize>,
    stream: Out<Word>,
) -> u32 {
    let ([pushed_grid, pushed_block], pushed_bytes, pushed_stream) = LAUNCH.get();
    entry::call("__cudaPopCallConfiguration", || {
        grid.set(pushed_grid)
            .and(block.set(pushed_block))
            .and(shared_bytes.set(pushed_bytes))
            .and(stream.set(pushed_stream))
    })
}

//! A healthy server's calls, as fast as they can be made: each request has an ID of its own, and
//! sizes are random, so that the events compress badly.

use std::collections::VecDeque;

use anyhow::Result;
use cudarc::driver::{CudaContext, result};

const WEIGHTS: u64 = 300;
const WEIGHT_BYTES: u64 = 50 << 20;
const SPIKE_BYTES: u64 = 20 << 30;
pub const PEAK_BYTES: u64 = WEIGHTS * WEIGHT_BYTES + SPIKE_BYTES;
const BLOCKS_PER_REQUEST: u64 = 20;
const CACHED_BLOCKS: usize = 100;

pub fn requests(calls: u64) -> u64 {
    calls / (2 * BLOCKS_PER_REQUEST)
}

pub fn run(calls: u64) -> Result<()> {
    let _recording = vramtrace::start("run.vram")?;
    let stream = CudaContext::new(0)?.default_stream();
    let _weights = (0..WEIGHTS)
        .map(|_| stream.alloc_zeros::<u8>(WEIGHT_BYTES as usize))
        .collect::<Result<Vec<_>, _>>()?;
    drop(stream.alloc_zeros::<u8>(SPIKE_BYTES as usize)?);
    stream.synchronize()?;
    println!("{}", std::process::id());

    let (mut cache, mut random) = (VecDeque::new(), 1u64);
    for request in 0..requests(calls) {
        let _request =
            vramtrace::tag("route", request % 3).tag("request_id", request).step("request").enter();
        for block in 0..BLOCKS_PER_REQUEST {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            allocate_and_free(&stream, 1 + (random >> 44) as usize, |pointer| match block {
                0 => {
                    cache.push_back(pointer);
                    (cache.len() > CACHED_BLOCKS).then(|| cache.pop_front()).flatten()
                }
                _ => Some(pointer),
            })?;
        }
    }
    Ok(())
}

/// Frees what `exchange` gives back. A `CudaSlice` would spend most of the time on its events.
#[allow(unsafe_code)]
fn allocate_and_free(
    stream: &cudarc::driver::CudaStream,
    size: usize,
    exchange: impl FnOnce(u64) -> Option<u64>,
) -> Result<()> {
    // SAFETY: The memory is never touched, and each pointer is freed at most once.
    unsafe {
        let freed = exchange(result::malloc_async(stream.cu_stream(), size)?);
        Ok(freed.map_or(Ok(()), |pointer| result::free_async(pointer, stream.cu_stream()))?)
    }
}

//! Runs a model with the `ort` crate: `with-ort MODEL [ARENA_LIMIT]`.
//!
//! It prints the arena's own statistics as JSON, and ends with the session live.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use ort::AsPointer;
use ort::ep::CUDA;
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::value::Tensor;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let limit = arguments.get(2).map_or(Ok(usize::MAX), |bytes| bytes.parse())?;
    let provider = CUDA::default().with_memory_limit(limit).build().error_on_failure();
    let environment = ort::init_from(std::env::var("ORT_DYLIB_PATH")?)?.build()?;
    let mut builder = Session::builder(&environment)?.with_execution_providers([provider])?;
    let mut session = builder.commit_from_file(&arguments[1])?; // site: load
    for rows in [7, 1000, 1000, 33, 5000, 1000] {
        let input = Tensor::from_array(([rows, 1000], vec![0f32; rows * 1000]))?;
        let outcome = session.run(ort::inputs!["x" => input]); // site: run
        outcome.inspect_err(|error| eprintln!("{error}")).ok();
    }
    let on_gpu = MemoryInfo::new(AllocationDevice::CUDA, 0, AllocatorType::Arena, MemoryType::Default)?;
    let pairs = statistics(&Allocator::new(&session, on_gpu)?);
    println!("{{{}}}", pairs.join(", "));
    std::process::exit(0)
}

/// `ort` has no safe wrapper for `AllocatorGetStats`.
fn statistics(allocator: &Allocator) -> Vec<String> {
    let (mut pairs, mut keys, mut values, mut count) = (null_mut(), null(), null(), 0);
    // SAFETY: The calls are as ONNX Runtime's header describes them, and the pairs are never released.
    unsafe {
        assert!((ort::api().AllocatorGetStats)(allocator.ptr(), &mut pairs).0.is_null());
        (ort::api().GetKeyValuePairs)(pairs, &mut keys, &mut values, &mut count);
        let text = |all: *const *const c_char, index| CStr::from_ptr(*all.add(index)).to_string_lossy();
        (0..count).map(|index| format!("{:?}: {}", text(keys, index), text(values, index))).collect()
    }
}

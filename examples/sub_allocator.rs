//! A paged KV cache that loses pages. The driver sees one slab that never changes.
//!
//! ```text
//! cargo build --example sub_allocator
//! cargo run -- simulate -- target/debug/examples/sub_allocator   # or run it directly, on a GPU
//! cargo run -- report run.vram
//! ```

use cudarc::driver::CudaContext;
use vramtrace::SubAllocator;

const PAGES: u64 = 1024;
const PAGE_BYTES: u64 = 128 << 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _recording = vramtrace::start("run.vram")?;
    let stream = CudaContext::new(0)?.default_stream();
    let cache = SubAllocator::new("kv-cache");
    let _slab = cache.slab(|| stream.alloc_zeros::<u8>((PAGES * PAGE_BYTES) as usize))?;
    let mut free_pages: Vec<_> = (0..PAGES).collect();

    for _ in 0..200 {
        let _request = vramtrace::step("request").enter();
        let pages = free_pages.split_off(free_pages.len() - 8);
        for page in &pages {
            cache.allocated(*page, PAGE_BYTES); // site: leak
        }
        // The bug: the first page is never given back.
        for page in &pages[1..] {
            cache.freed(*page);
            free_pages.push(*page);
        }
    }
    Ok(())
}

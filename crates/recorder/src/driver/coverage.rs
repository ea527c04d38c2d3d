//! What a recording has to admit about the driver: that it is the simulator, or that some calls bypass
//! the hooks. The hooks find these things out, possibly before there is a session.

use std::sync::atomic::{AtomicBool, Ordering};

use vramtrace_format::Source;

/// The functions whose calls must all be seen for the figures to be right, as `cuGetProcAddress` names them.
pub const ESSENTIAL: [&str; 12] = [
    "cuGetProcAddress",
    "cuMemAlloc",
    "cuMemAllocManaged",
    "cuMemAllocPitch",
    "cuMemFree",
    "cuMemAllocAsync",
    "cuMemAllocFromPoolAsync",
    "cuMemFreeAsync",
    "cuMemAllocHost",
    "cuMemFreeHost",
    "cuMemCreate",
    "cuMemRelease",
];

/// Zero at first, so that the auditing copy can set it before its twin is relocated.
pub static SIMULATOR_SEEN: AtomicBool = AtomicBool::new(false);
static MAY_MISS_USES: AtomicBool = AtomicBool::new(false);
static UNHOOKED: [AtomicBool; ESSENTIAL.len()] = [const { AtomicBool::new(false) }; _];

/// `Simulator` as soon as the simulator has been loaded, even if a real driver is loaded too.
pub fn source() -> Source {
    if SIMULATOR_SEEN.load(Ordering::Relaxed) { Source::Simulator } else { Source::Driver }
}

/// Notes that the program was handed a variant of the function `name` that has no hook.
pub fn note_unhooked(name: &[u8]) {
    if let Some(index) = ESSENTIAL.iter().position(|essential| essential.as_bytes() == name) {
        UNHOOKED[index].store(true, Ordering::Relaxed);
    }
}

/// The essential functions that the program can call without being seen.
pub fn unhooked_functions() -> impl Iterator<Item = &'static str> {
    ESSENTIAL
        .into_iter()
        .zip(&UNHOOKED)
        .filter_map(|(name, flag)| flag.load(Ordering::Relaxed).then_some(name))
}

/// Notes that the program was handed a variant of a launch, a copy or a fill that has no hook.
pub fn note_unhooked_use() {
    MAY_MISS_USES.store(true, Ordering::Relaxed);
}

pub fn may_miss_uses() -> bool {
    MAY_MISS_USES.load(Ordering::Relaxed)
}

//! The stacks that are captured equal `backtrace`'s, and come from the fast path.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::hint::black_box;
use std::process::Command;
use std::sync::Mutex;

use vramtrace_format::{Definitions, Stack};

use super::cache::StackCache;
use super::reference::MAX_DEPTH;
use super::registers::Registers;
use super::table::StackTable;
use super::unwind::StackMemory;
use crate::os;

#[derive(Default)]
struct Shared {
    table: Mutex<StackTable>,
    definitions: Mutex<Definitions>,
}

struct Captured {
    stack: Stack,
    was_fast: bool,
}

/// Captures as a hook does, and compares with a backtrace of its own.
#[inline(never)]
fn capture_and_compare(cache: &mut StackCache, shared: &Shared) -> Captured {
    let registers = Registers::here();
    let bounds = os::stack_bounds();
    let memory = StackMemory::above(&registers, &bounds);
    let was_fast = memory.is_some_and(|memory| cache.recall(&registers, &memory).is_some());
    let id = cache.capture(&registers, &bounds, &shared.table, &shared.definitions);

    let mut frames = Vec::new();
    backtrace::trace(|frame| {
        frames.push((frame.symbol_address(), frame.ip()));
        true
    });
    let own =
        frames.iter().position(|(function, _)| *function == capture_and_compare as *mut c_void).unwrap();
    let callers = frames[own + 1..].iter().map(|(_, ip)| *ip).filter(|ip| !ip.is_null());
    let expected: Vec<_> = callers.take(MAX_DEPTH).map(file_and_offset).collect();

    let definitions = os::lock(&shared.definitions);
    let stack = definitions.stacks.iter().find(|stack| stack.id == id).unwrap().clone();
    let path = |id| definitions.modules.iter().find(|module| module.id == id).unwrap().path.clone();
    let found: Vec<_> = stack.frames.iter().map(|frame| (path(frame.module), frame.offset)).collect();
    assert_eq!(found, expected);
    Captured { stack, was_fast }
}

fn file_and_offset(address: *mut c_void) -> (String, u64) {
    // SAFETY: `info` is plain data, and `address` lies in a loaded object.
    let (name, base) = unsafe {
        let mut info = std::mem::zeroed();
        assert_ne!(libc::dladdr(address, &mut info), 0);
        (CStr::from_ptr(info.dli_fname).to_str().unwrap(), info.dli_fbase as u64)
    };
    (std::fs::canonicalize(name).unwrap().display().to_string(), address as u64 - base)
}

#[inline(never)]
fn nest(depth: usize, innermost: &mut dyn FnMut()) {
    if depth == 0 {
        innermost()
    } else {
        nest(black_box(depth - 1), innermost)
    }
    black_box(depth);
}

/// `frames.c`, built and loaded.
struct Library {
    handle: *mut c_void,
    _dir: tempfile::TempDir,
}

/// Unloading a library sends stacks in every thread down the slow path once.
static LOADER: Mutex<()> = Mutex::new(());

impl Library {
    fn load(flags: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (source, path) = (dir.path().join("frames.c"), dir.path().join("libframes.so"));
        std::fs::write(&source, include_str!("frames.c")).unwrap();
        let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        assert!(
            compiler
                .args(["-shared", "-fPIC", "-o"])
                .args([&path, &source])
                .args(flags)
                .status()
                .unwrap()
                .success()
        );
        let path = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: The library has no constructors.
        Self { handle: unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }, _dir: dir }
    }

    fn call_through(&self, function: &CStr, size: usize, mut next: &mut dyn FnMut()) {
        extern "C" fn trampoline(next: *mut c_void) {
            // SAFETY: The pointer is the one passed below.
            unsafe { (*next.cast::<&mut dyn FnMut()>())() }
        }
        type Function = extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, usize);
        // SAFETY: Every function in `frames.c` has this signature.
        let function: Option<Function> =
            unsafe { std::mem::transmute(libc::dlsym(self.handle, function.as_ptr())) };
        function.unwrap()(trampoline, (&raw mut next).cast(), size);
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: No frame of the library is live.
        unsafe { libc::dlclose(self.handle) };
    }
}

/// Captures the same stack several times, with a different `alloca` size each time. Says which
/// captures were fast.
fn rounds(cache: &mut StackCache, shared: &Shared, library: &Library, function: &CStr) -> Vec<bool> {
    let mut were_fast = Vec::new();
    // An unrolled loop would make five different stacks.
    for size in black_box(vec![1, 4000, 72, 300, 1]) {
        // The outer frame shifts the inner one, so that its alignment padding varies.
        library.call_through(c"with_alloca", size, &mut || {
            library.call_through(function, size * 3, &mut || {
                nest(3, &mut || were_fast.push(capture_and_compare(cache, shared).was_fast));
            });
        });
    }
    were_fast
}

const FAST_AFTER_THE_FIRST: [bool; 5] = [false, true, true, true, true];

#[test]
fn c_frames_in_a_library_loaded_later() {
    let _loader = os::lock(&LOADER);
    let (mut cache, shared) = (StackCache::default(), Shared::default());
    capture_and_compare(&mut cache, &shared);
    for optimisation in ["-O0", "-O2"] {
        let library = Library::load(&[optimisation, "-fomit-frame-pointer", "-DPADDING=64"]);
        for function in [c"plain", c"with_alloca", c"over_aligned"] {
            assert_eq!(rounds(&mut cache, &shared, &library, function), FAST_AFTER_THE_FIRST, "{function:?}");
        }
        // Right by either path, which `capture_and_compare` checks.
        assert_eq!(rounds(&mut cache, &shared, &library, c"alloca_and_over_aligned").len(), 5);
        assert_eq!(rounds(&mut cache, &shared, &library, c"on_another_stack"), [false; 5]);
    }
}

#[test]
fn a_library_that_replaces_an_unloaded_one_is_told_apart() {
    let _loader = os::lock(&LOADER);
    let (mut cache, shared) = (StackCache::default(), Shared::default());
    // The first two have the same code, and the third another frame size at the same addresses.
    for padding in black_box(vec!["-DPADDING=512", "-DPADDING=512", "-DPADDING=2048"]) {
        let library = Library::load(&["-O2", padding]);
        assert_eq!(rounds(&mut cache, &shared, &library, c"plain"), FAST_AFTER_THE_FIRST);
    }
}

#[test]
fn rust_frames_on_many_threads_share_their_ids() {
    #[repr(align(512))]
    struct OverAligned([u8; 512]);

    let _loader = os::lock(&LOADER);
    let shared = Shared::default();
    let work = || {
        let mut cache = StackCache::default();
        let aligned = OverAligned([0; 512]);
        let mut ids = Vec::new();
        for round in 0..black_box(60) {
            nest(round % 20, &mut || {
                let captured = capture_and_compare(&mut cache, &shared);
                assert_eq!(captured.was_fast, round >= 20);
                ids.push(captured.stack.id);
            });
        }
        black_box(&aligned.0);
        ids
    };
    let ids =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()));
    assert!(ids.iter().all(|of_thread| *of_thread == ids[0]));
    assert_eq!(os::lock(&shared.definitions).stacks.len(), 20);
}

#[test]
fn a_stack_beyond_the_limit_keeps_its_innermost_frames() {
    let _loader = os::lock(&LOADER);
    let (mut cache, shared) = (StackCache::default(), Shared::default());
    for extra in 0..black_box(3) {
        nest(MAX_DEPTH + extra, &mut || {
            let Captured { stack, was_fast } = capture_and_compare(&mut cache, &shared);
            assert_eq!((stack.truncated, stack.frames.len(), was_fast), (true, MAX_DEPTH, extra > 0));
        });
    }
}

#[test]
fn stacks_of_one_depth_are_told_apart() {
    let _loader = os::lock(&LOADER);
    let (mut cache, shared) = (StackCache::default(), Shared::default());
    let library = Library::load(&["-O2", "-fomit-frame-pointer", "-DPADDING=64"]);
    // The same frames in other orders, and two that grow in turn by the same amount in all.
    let orders = [
        [c"plain", c"with_alloca", c"with_alloca"],
        [c"with_alloca", c"plain", c"with_alloca"],
        [c"with_alloca", c"with_alloca", c"plain"],
    ];
    for round in 0..black_box(90) {
        let ([outer, middle, inner], size) = (orders[round % 3], 64 * (round / 3 % 5));
        let sizes = if outer == c"plain" { [0, size, 512 - size] } else { [size, 512 - size, 512 - size] };
        library.call_through(outer, sizes[0], &mut || {
            library.call_through(middle, sizes[1], &mut || {
                library.call_through(inner, sizes[2], &mut || {
                    assert_eq!(capture_and_compare(&mut cache, &shared).was_fast, round >= 3)
                });
            });
        });
    }
    assert_eq!(os::lock(&shared.definitions).stacks.len(), 3);
}

/// Each new stack shortens runs that earlier ones had made, and those must still be known afterwards.
#[test]
fn random_stacks_are_unwound_once_each() {
    let _loader = os::lock(&LOADER);
    for frame_pointers in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let (mut cache, shared) = (StackCache::default(), Shared::default());
        let library = Library::load(&["-O2", frame_pointers, "-DPADDING=4000"]);
        let (mut state, mut seen) = (1u64, std::collections::HashSet::new());
        for _ in 0..black_box(600) {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            descend(&library, state >> 33, (state >> 62) + 1, &mut || {
                let Captured { stack, was_fast } = capture_and_compare(&mut cache, &shared);
                assert_eq!(was_fast, !seen.insert(stack.id));
            });
        }
        assert!((100..=120).contains(&seen.len()), "{}", seen.len());
    }
}

/// `path` picks the function of each level, and the size of its `alloca`.
#[inline(never)]
fn descend(library: &Library, path: u64, levels: u64, innermost: &mut dyn FnMut()) {
    let Some(levels) = levels.checked_sub(1) else { return innermost() };
    let function = [c"plain", c"with_alloca", c"over_aligned"][path as usize % 3];
    library
        .call_through(function, path as usize % 997, &mut || descend(library, path / 3, levels, innermost));
}

//! ONNX Runtime's arena.
//!
//! The library exports nothing of it, so its virtual table is found by the class's name. That layout is
//! private, and the hook is tied to the versions in `VERSIONS`. Around every call it reads the arena's own
//! statistics, which give the block's size and show whether any call has gone past the hook.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;

use vramtrace_format::{Address, Bytes, Framework, HookProblem, Stream};

use super::patch::{NotHooked, Real, UNKNOWN_VERSION, in_library, in_only_object};
use super::tensors::{self, Tensor, Whereabouts};
use crate::os::{self, LoadedObject, VirtualTable};
use crate::stack::Registers;
use crate::{hook_status, lifecycle};

/// As they stand among the library's constants, between two zeros.
const VERSIONS: [&[u8]; 1] = [b"\x001.32.0\x00"];
const ARENA_CLASS: &CStr = c"N11onnxruntime19StreamAwareBFCArenaE";
/// The slots of `Alloc`, `AllocOnStream` and `Reserve`. The second takes a stream, which the others ignore.
const ALLOCATING_SLOTS: [usize; 3] = [2, 4, 6];
const FREE_SLOT: usize = 5;
const STATISTICS_SLOT: usize = 7;

type Arena = usize;

/// `AllocatorStats`, with room to spare.
#[derive(Default)]
#[repr(C)]
struct Statistics {
    allocations: u64,
    _other_counts: [u64; 3],
    bytes_in_use: u64,
    _rest: [u64; 27],
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Totals {
    allocations: u64,
    bytes_in_use: u64,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    totals: Totals,
    first_block: Option<Address>,
}

static REAL_ALLOCATE: [Real<unsafe extern "C-unwind" fn(Arena, usize, usize) -> usize>; 3] =
    [const { Real::new() }; _];
static REAL_FREE: Real<unsafe extern "C-unwind" fn(Arena, usize)> = Real::new();
static GET_STATISTICS: Real<unsafe extern "C-unwind" fn(Arena, &mut Statistics)> = Real::new();

/// Each arena's totals after its last call. An arena serves one call at a time anyway, and there are several
/// locks so that arenas seldom wait for each other.
static LAST_SEEN: [Mutex<BTreeMap<Arena, Seen>>; 31] = [const { Mutex::new(BTreeMap::new()) }; _];

thread_local! {
    static IS_IN_ARENA: Cell<bool> = const { Cell::new(false) };
}

pub fn install() -> Result<(), NotHooked> {
    in_library("libonnxruntime_providers_cuda", |_| Ok(()))?;
    // The arena throws when it is out of memory, and such a program would abort as that passed the hook.
    if cfg!(panic = "abort") {
        return Err(NotHooked::Problem(HookProblem::NotInstalled));
    }
    let has_arena = |object: &LoadedObject<'_>| {
        let may_be_core = object.name.is_empty()
            || object.is_named("libonnxruntime")
            || object.is_named("onnxruntime_pybind11_state");
        may_be_core && VirtualTable::find(object, ARENA_CLASS).is_some()
    };
    let outcome = in_only_object(has_arena, |library| {
        // Under `start`, the program holds this very module's copy of the version.
        let is_known = |version: &&[u8]| {
            os::find_text(library, version).is_some_and(|at| at != version.as_ptr() as usize)
        };
        let table = VirtualTable::find(library, ARENA_CLASS)
            .filter(|_| VERSIONS.iter().any(is_known))
            .ok_or(UNKNOWN_VERSION)?;
        let hooks = [allocate::<0>, allocate::<1>, allocate::<2>].map(|hook| hook as usize);
        // SAFETY: Those are the functions in these slots, in the versions that are known.
        unsafe {
            GET_STATISTICS.set(*(table.slot(STATISTICS_SLOT) as *const usize));
            REAL_FREE.replace(library, table.slot(FREE_SLOT), free as *const () as usize)?;
            (0..hooks.len()).try_for_each(|index| {
                REAL_ALLOCATE[index].replace(library, table.slot(ALLOCATING_SLOTS[index]), hooks[index])
            })
        }
    });
    outcome.map_err(|why| if matches!(why, NotHooked::Absent) { UNKNOWN_VERSION } else { why })
}

unsafe extern "C-unwind" fn allocate<const INDEX: usize>(arena: Arena, bytes: usize, stream: usize) -> usize {
    let registers = Registers::here();
    // SAFETY: The caller's own arguments.
    let real = || unsafe { REAL_ALLOCATE[INDEX].get()(arena, bytes, stream) };
    let Some(mut call) = WatchedCall::begin(arena).filter(|_| bytes > 0) else { return real() };
    let beside = call.before.first_block.unwrap_or_default();
    let mut refusal = Refusal { requested: Some(Bytes(bytes as u64)), beside, registers: &registers };
    let (address, after) = (real(), totals(arena));
    if let Some(requested) = refusal.requested.take_if(|_| address != 0) {
        let block = Bytes(after.bytes_in_use.wrapping_sub(call.before.totals.bytes_in_use));
        if after.allocations != call.before.totals.allocations + 1 || block < requested {
            hook_status::stand_down(Framework::OnnxRuntime, HookProblem::Mismatch);
        }
        let tensor = Tensor { address: Address(address as u64), requested, block, stream: Stream::NONE };
        call.before.first_block.get_or_insert(tensor.address);
        tensors::allocated(Framework::OnnxRuntime, tensor, &registers);
    }
    address
}

unsafe extern "C-unwind" fn free(arena: Arena, address: usize) {
    let call = WatchedCall::begin(arena);
    if call.is_some() {
        tensors::freed(Framework::OnnxRuntime, Address(address as u64), &Registers::here());
    }
    // SAFETY: The caller's own arguments.
    unsafe { REAL_FREE.get()(arena, address) }
}

fn totals(arena: Arena) -> Totals {
    let mut statistics = Statistics::default();
    // SAFETY: `arena` is the object whose function was called, and the function only copies its statistics.
    unsafe { GET_STATISTICS.get()(arena, &mut statistics) };
    Totals { allocations: statistics.allocations, bytes_in_use: statistics.bytes_in_use }
}

/// Lasts for one call into an arena, however that call ends.
struct WatchedCall {
    arena: Arena,
    before: Seen,
    last_seen: std::sync::MutexGuard<'static, BTreeMap<Arena, Seen>>,
}

impl WatchedCall {
    /// `None` if the call is only to be passed on.
    fn begin(arena: Arena) -> Option<Self> {
        if !hook_status::is_followed(Framework::OnnxRuntime)
            || !lifecycle::is_recording()
            || IS_IN_ARENA.replace(true)
        {
            return None;
        }
        let last_seen = os::lock(&LAST_SEEN[arena % LAST_SEEN.len()]);
        let now = totals(arena);
        // A new arena may have the address of an old one.
        let before = last_seen.get(&arena).copied().filter(|_| now != Totals::default()).unwrap_or_default();
        if before.totals != now {
            hook_status::stand_down(Framework::OnnxRuntime, HookProblem::Mismatch);
        }
        Some(Self { arena, before, last_seen })
    }
}

impl Drop for WatchedCall {
    fn drop(&mut self) {
        self.last_seen.insert(self.arena, Seen { totals: totals(self.arena), ..self.before });
        IS_IN_ARENA.set(false);
    }
}

/// Records a request that got no block, also when the arena throws.
struct Refusal<'a> {
    requested: Option<Bytes>,
    beside: Address,
    registers: &'a Registers,
}

impl Drop for Refusal<'_> {
    fn drop(&mut self) {
        self.requested.inspect(|requested| {
            tensors::refused(
                Framework::OnnxRuntime,
                Whereabouts::Beside(self.beside),
                *requested,
                self.registers,
            )
        });
    }
}

//! Puts the hooks in place after CUDA is in use, when the program has kept pointers to the driver's functions.
//!
//! Each of those functions calls through a word of its own in the driver's data, its dispatch slot. A hook
//! that is stored there gets every call, and storing the old value back leaves no trace. No code is changed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CString, c_char, c_int, c_void};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use vramtrace_format::Place;

use super::install::{REQUIRED, RecorderCopy, is_driver_name, loaded_drivers};
use super::intercept;
use super::table::{DRIVER_SLOTS, Hooked, SLOTS};
use crate::driver::abi::{CUdeviceptr, CUresult};
use crate::driver::{Query, Stub, coverage};
use crate::os::{self, LoadedObject};
use crate::session::Session;

/// For each driver and function: the address of the dispatch slot that has our hook, or zero.
static TAKEN: [[AtomicUsize; Hooked::COUNT]; DRIVER_SLOTS] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the process has not loaded the CUDA driver (libcuda.so.1)")]
    NoDriver,
    #[error("the CUDA driver lacks {0}")]
    MissingSymbol(&'static str),
    #[error(
        "the process records itself, or has before: its CUDA driver is hooked by `vramtrace::start` or the like"
    )]
    Hooked,
    #[error("another tool, such as a profiler, has hooked {0} in the CUDA driver")]
    Taken(&'static str),
    #[error("the code of {0} in this CUDA driver is not of a form that vramtrace knows")]
    UnknownCode(&'static str),
    #[error("cuGetProcAddress hands out a variant of {0} that vramtrace cannot hook")]
    UnknownVariant(&'static str),
    #[error("a test call of cuMemFree_v2 did not go through the CUDA driver's dispatch slot")]
    Unproven,
    #[error("more than {DRIVER_SLOTS} copies of the CUDA driver are loaded")]
    TooManyDrivers,
}

/// One loaded copy of the driver, whose entry points have been looked at.
struct Survey {
    index: usize,
    bias: usize,
    exports: HashMap<&'static str, usize>,
    entries: Vec<Entry>,
}

struct Entry {
    function: Hooked,
    stub: usize,
    slot: &'static AtomicUsize,
    /// What the slot had.
    found: usize,
}

/// Whether the program may have blocks, or pointers to the driver's functions. It loads no driver.
pub fn is_cuda_in_use() -> bool {
    let mut counters = Vec::new();
    for_each_driver(|driver| counters.extend(driver.export("cuDeviceGetCount").map(|export| export.address)));
    // SAFETY: That is its signature. It writes one integer, and fails until `cuInit` has succeeded.
    let count = |address| unsafe {
        std::mem::transmute::<usize, extern "C" fn(&mut c_int) -> CUresult>(address)(&mut 0)
    };
    counters.into_iter().any(|address| count(address).succeeded())
}

/// Hooks every loaded driver, or none.
pub fn hook() -> Result<(), Refusal> {
    os::pin_own_module();
    // The slots are used for as long as the process lives.
    loaded_drivers().iter().for_each(|name| os::load_library(name));
    let (mut surveys, mut free) =
        (Vec::new(), (0..DRIVER_SLOTS).filter(|index| SLOTS[*index].driver.bias() == 0));
    for_each_driver(|driver| {
        let index = RecorderCopy::OWN.slot_at(driver.bias).or_else(|| free.next());
        surveys.push(index.ok_or(Refusal::TooManyDrivers).and_then(|index| Survey::of(driver, index)));
    });
    let surveys: Vec<_> = surveys.into_iter().collect::<Result<_, _>>()?;
    if surveys.is_empty() {
        return Err(Refusal::NoDriver);
    }
    surveys.iter().try_for_each(|survey| survey.check_lookups().and_then(|()| survey.prove()))?;
    surveys.iter().try_for_each(Survey::take).inspect_err(|_| unhook())
}

/// Touches only atomics, so a forked child may call it. A slot that another tool has taken since stays theirs.
pub fn unhook() {
    for (index, function, taken) in all_taken() {
        // SAFETY: Only the addresses of slots are stored, and their drivers are never unloaded.
        if let Some(slot) = unsafe { (taken.swap(0, AcqRel) as *const AtomicUsize).as_ref() } {
            let _ = slot.compare_exchange(
                function.hooks()[index],
                SLOTS[index].real.get(function),
                AcqRel,
                Acquire,
            );
        }
    }
}

/// A function whose slot has been overwritten, so that its calls go unseen.
pub fn lost_hook() -> Option<&'static str> {
    let is_lost = |(index, function, taken): &(usize, Hooked, &AtomicUsize)| {
        // SAFETY: As in `unhook`.
        let slot = unsafe { (taken.load(Acquire) as *const AtomicUsize).as_ref() };
        slot.is_some_and(|slot| slot.load(Acquire) != function.hooks()[*index])
    };
    all_taken().find(is_lost).map(|(_, function, _)| function.name())
}

/// Begins to sample the devices that the process is on, so that one that makes no call has a ledger too.
pub fn watch_active_devices(session: &'static Session) {
    for driver in SLOTS.iter().map(|slot| &slot.driver).filter(|driver| driver.bias() != 0) {
        driver.active_devices().for_each(|index| _ = intercept::watch(session, Place::Device(index), driver));
    }
}

fn all_taken() -> impl Iterator<Item = (usize, Hooked, &'static AtomicUsize)> {
    let of_driver = |index| {
        Hooked::ALL.into_iter().zip(&TAKEN[index]).map(move |(function, taken)| (index, function, taken))
    };
    (0..DRIVER_SLOTS).flat_map(of_driver)
}

fn for_each_driver(mut visit: impl FnMut(&LoadedObject<'_>)) {
    os::for_each_object::<()>(|object| {
        if is_driver_name(object.name, object.soname()) {
            visit(object);
        }
        ControlFlow::Continue(())
    });
}

impl Survey {
    fn of(driver: &LoadedObject<'_>, index: usize) -> Result<Self, Refusal> {
        let all: HashMap<_, _> =
            driver.exports().map(|export| (export.name.to_bytes(), export.address)).collect();
        let names = Hooked::ALL
            .map(Hooked::name)
            .into_iter()
            .chain(Query::ALL.map(Query::name))
            .chain(["cuDriverGetVersion"]);
        let exports: HashMap<_, _> =
            names.filter_map(|name| Some((name, *all.get(name.as_bytes())?))).collect();
        if let Some(missing) = REQUIRED.into_iter().find(|name| !exports.contains_key(name)) {
            return Err(Refusal::MissingSymbol(missing));
        } else if !exports.values().all(|address| driver.has_address(*address)) {
            return Err(Refusal::Hooked);
        }
        let (mut entries, mut guard, mut slots) = (Vec::new(), None, BTreeSet::new());
        for function in Hooked::ALL {
            let Some(&stub) = exports.get(function.name()) else { continue };
            let decoded = driver.code_at(stub).and_then(|code| Stub::decode(code, stub)).filter(|decoded| {
                *guard.get_or_insert(decoded.guard) == decoded.guard && slots.insert(decoded.slot)
            });
            let slot = decoded.and_then(|decoded| driver.variable_at(decoded.slot));
            // SAFETY: The driver is never unloaded.
            let slot = unsafe { &*std::ptr::from_ref(slot.ok_or(Refusal::UnknownCode(function.name()))?) };
            let found = slot.load(Acquire);
            // A tool that came after an earlier recording puts our hook back when it goes.
            if found != function.hooks()[index] && driver.code_at(found).is_none() {
                return Err(Refusal::Taken(function.name()));
            }
            entries.push(Entry { function, stub, slot, found });
        }
        RecorderCopy::OWN.look_for_simulator(driver);
        Ok(Self { index, bias: driver.bias, exports, entries })
    }

    /// The program may have looked a function up for any version of CUDA, and for either default stream.
    fn check_lookups(&self) -> Result<(), Refusal> {
        const FIRST_WITH_LOOKUPS: c_int = 11_030;
        const PER_THREAD_STREAM: u64 = 2;
        type LookUp = extern "C" fn(*const c_char, &mut *mut c_void, c_int, u64) -> CUresult;
        let Some((look_up, get_version)) =
            self.exports.get("cuGetProcAddress").zip(self.exports.get("cuDriverGetVersion"))
        else {
            return Ok(());
        };
        // SAFETY: Those are their signatures, and neither needs an initialised driver.
        let (look_up, get_version) = unsafe {
            (
                std::mem::transmute::<usize, LookUp>(*look_up),
                std::mem::transmute::<usize, extern "C" fn(&mut c_int) -> CUresult>(*get_version),
            )
        };
        let mut newest = FIRST_WITH_LOOKUPS;
        get_version(&mut newest);
        let is_hooked = |name: &str, version, flags| {
            let (mut found, name) = (std::ptr::null_mut(), CString::new(name).unwrap_or_default());
            !look_up(name.as_ptr(), &mut found, version, flags).succeeded()
                || found.is_null()
                || self.entries.iter().any(|entry| entry.stub == found as usize)
        };
        let is_covered = |name: &&str| {
            [FIRST_WITH_LOOKUPS, newest].into_iter().all(|version| {
                [0, PER_THREAD_STREAM].into_iter().all(|flags| is_hooked(name, version, flags))
            })
        };
        coverage::ESSENTIAL
            .into_iter()
            .find(|name| !is_covered(name))
            .map_or(Ok(()), |name| Err(Refusal::UnknownVariant(name)))
    }

    /// Frees an address that no block can have, through a probe that keeps just that call from the driver.
    fn prove(&self) -> Result<(), Refusal> {
        type Free = unsafe extern "C" fn(CUdeviceptr) -> CUresult;
        const NO_BLOCK: u64 = u64::MAX - 0x7672_616d;
        static REAL: [AtomicUsize; DRIVER_SLOTS] = [const { AtomicUsize::new(0) }; _];
        static WAS_REACHED: AtomicBool = AtomicBool::new(false);
        unsafe extern "C" fn probe<const INDEX: usize>(pointer: CUdeviceptr) -> CUresult {
            if pointer.0 == NO_BLOCK {
                WAS_REACHED.store(true, Release);
                return CUresult::SUCCESS;
            }
            // SAFETY: It is another thread's call, and goes to what was in the slot.
            unsafe { std::mem::transmute::<usize, Free>(REAL[INDEX].load(Acquire))(pointer) }
        }
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.function == Hooked::cuMemFree_v2)
            .ok_or(Refusal::Unproven)?;
        let probe = [probe::<0>, probe::<1>, probe::<2>, probe::<3>][self.index] as usize;
        REAL[self.index].store(entry.found, Release);
        WAS_REACHED.store(false, Release);
        entry.replace(probe)?;
        // SAFETY: That is its signature, and the driver checks the address if it gets it.
        unsafe { std::mem::transmute::<usize, Free>(entry.stub)(CUdeviceptr(NO_BLOCK)) };
        let _ = entry.slot.compare_exchange(probe, entry.found, AcqRel, Acquire);
        WAS_REACHED.load(Acquire).then_some(()).ok_or(Refusal::Unproven)
    }

    fn take(&self) -> Result<(), Refusal> {
        let (driver, real) = (&SLOTS[self.index].driver, &SLOTS[self.index].real);
        for entry in self.entries.iter().filter(|entry| entry.found != entry.function.hooks()[self.index]) {
            // SAFETY: The entry point of that name passes its arguments on to this function.
            unsafe { real.set(entry.function, entry.found) };
        }
        for query in Query::ALL {
            // The recorder's own questions must not come back to the hooks.
            let hooked = self.entries.iter().find(|entry| entry.function.name() == query.name());
            let address =
                hooked.map(|entry| real.get(entry.function)).or(self.exports.get(query.name()).copied());
            // SAFETY: It is the export of that name, or what that calls.
            unsafe { driver.functions.set(query, address.unwrap_or(0)) };
        }
        driver.mark_loaded_at(self.bias);
        // A lookup's answer is an entry point, which the program may keep for longer than the hooks stay.
        for entry in
            self.entries.iter().filter(|entry| !entry.function.name().starts_with("cuGetProcAddress"))
        {
            entry.replace(entry.function.hooks()[self.index])?;
            TAKEN[self.index][entry.function as usize].store(entry.slot.as_ptr() as usize, Release);
        }
        Ok(())
    }
}

impl Entry {
    fn replace(&self, with: usize) -> Result<(), Refusal> {
        let replaced = self.slot.compare_exchange(self.found, with, AcqRel, Acquire);
        replaced.map(drop).map_err(|_| Refusal::Taken(self.function.name()))
    }
}

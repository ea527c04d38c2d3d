//! Puts the hooks in place, by pointing the driver's own symbol table at them. Every later
//! import and `dlsym` then finds the hook, with no need to hook the loader.

use std::ffi::{CStr, CString};
use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use super::table::{DRIVER_SLOTS, Hooked, SLOTS, Slot, hook_for};
use crate::driver::{Query, coverage};
use crate::os::{self, LoadedObject};

/// The simulator exports this, so that its figures are never taken for a GPU's.
const SIMULATOR_MARK: &CStr = c"vramtrace_simulator";

/// Without these there is nothing to record, or no device to put it on. An old driver may lack
/// any of the others: then the program cannot call them either.
pub(super) const REQUIRED: [&str; 3] = ["cuMemAlloc_v2", "cuMemFree_v2", "cuCtxGetDevice"];

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("no CUDA driver (libcuda.so.1) was found")]
    NoDriver,
    #[error("the CUDA driver lacks {0}")]
    MissingSymbol(&'static str),
    #[error("another recorder has hooked the CUDA driver")]
    Taken,
    #[error("more than {DRIVER_SLOTS} copies of the CUDA driver are loaded")]
    TooManyDrivers,
    #[error("the CUDA driver cannot be hooked: {0}")]
    Protected(#[from] io::Error),
}

/// What to do if the driver's table points at another recorder's hooks.
#[derive(Clone, Copy, PartialEq)]
pub enum ForeignHooks {
    Refuse,
    ForwardTo,
}

pub struct Installed {
    /// The program may then hold pointers to the driver's functions, and call past the hooks.
    pub cuda_was_in_use: bool,
}

pub fn is_driver_name(path: &CStr, soname: Option<&CStr>) -> bool {
    let file_name = path.to_bytes().rsplit(|byte| *byte == b'/').next();
    [file_name, soname.map(CStr::to_bytes)].into_iter().flatten().any(|name| name.starts_with(b"libcuda.so"))
}

pub(super) fn loaded_drivers() -> Vec<CString> {
    let mut names = Vec::new();
    os::for_each_object::<()>(|object| {
        names.extend(is_driver_name(object.name, object.soname()).then(|| object.name.to_owned()));
        ControlFlow::Continue(())
    });
    names
}

/// Loads the driver if need be, hooks it, and rebinds the imports that are already bound. If another
/// recorder has hooked the driver, `may_chain` is called, and says whether that one has stood down.
pub fn install_in_running_process(may_chain: fn() -> bool) -> Result<Installed, InstallError> {
    os::pin_own_module();
    let mut names = loaded_drivers();
    if names.is_empty() {
        // cudarc prefers the second name, which may be another file.
        names = vec![c"libcuda.so.1".to_owned(), c"libcuda.so".to_owned()];
    }
    names.iter().for_each(|name| os::load_library(name));

    let hook_all = |foreign_hooks| {
        let mut outcomes = Vec::new();
        os::for_each_object::<()>(|object| {
            let is_driver = is_driver_name(object.name, object.soname());
            outcomes.extend(is_driver.then(|| RecorderCopy::OWN.hook(object, foreign_hooks)));
            ControlFlow::Continue(())
        });
        outcomes
    };
    let mut outcomes = hook_all(ForeignHooks::Refuse);
    if outcomes.iter().any(|outcome| matches!(outcome, Err(InstallError::Taken))) && may_chain() {
        outcomes = hook_all(ForeignHooks::ForwardTo);
    }
    if !outcomes.iter().any(Result::is_ok) {
        return Err(outcomes.into_iter().find_map(Result::err).unwrap_or(InstallError::NoDriver));
    }
    os::for_each_object(|object| {
        rebind_imports(object).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })
    .map_or(Ok(()), Err)?;
    Ok(Installed { cuda_was_in_use: SLOTS.iter().any(|slot| slot.driver.is_initialised()) })
}

/// Matches by address, not by name, so that a call bound to a quota shim still goes through it.
fn rebind_imports(object: &LoadedObject<'_>) -> io::Result<()> {
    if is_driver_name(object.name, object.soname()) {
        return Ok(());
    }
    for import in object.import_slots() {
        if let Some(hook) = hook_for(import.value) {
            // SAFETY: The hook has the signature of the function in the slot, and forwards to it.
            unsafe { object.redirect_import(&import, hook) }?;
        }
    }
    Ok(())
}

/// A copy of this code in memory, to which hooked calls will go.
pub struct RecorderCopy {
    /// From this copy's addresses to that copy's.
    distance: usize,
}

impl RecorderCopy {
    pub(super) const OWN: Self = Self { distance: 0 };

    /// # Safety
    ///
    /// This same library must be mapped for good, `distance` bytes above this copy.
    pub unsafe fn twin(distance: usize) -> Self {
        Self { distance }
    }

    pub fn translate(&self, address: usize) -> usize {
        address.wrapping_add(self.distance)
    }

    /// That copy's instance of one of this library's statics.
    ///
    /// # Safety
    ///
    /// `own` must be a static that is valid without relocation.
    pub unsafe fn counterpart<T: Sync>(&self, own: &'static T) -> &'static T {
        // SAFETY: Both copies have the same layout.
        unsafe { &*(self.translate(std::ptr::from_ref(own) as usize) as *const T) }
    }

    pub fn hook(&self, object: &LoadedObject<'_>, foreign_hooks: ForeignHooks) -> Result<(), InstallError> {
        if self.slot_at(object.bias).is_some() {
            return Ok(());
        }
        let find = |name: &str| object.export(name);
        if let Some(missing) = REQUIRED.into_iter().find(|name| find(name).is_none()) {
            return Err(InstallError::MissingSymbol(missing));
        }
        let hooked = Hooked::ALL.map(|function| find(function.name()));
        let queries = Query::ALL.map(|function| find(function.name()));
        let is_taken =
            hooked.iter().chain(&queries).flatten().any(|export| !object.extent().contains(&export.address));
        if is_taken && foreign_hooks == ForeignHooks::Refuse {
            return Err(InstallError::Taken);
        }
        let index = self.slot_at(0).ok_or(InstallError::TooManyDrivers)?;
        let Slot { driver, real } = &self.slots()[index];
        // SAFETY: Each address is that of the driver's export with the function's name.
        unsafe {
            for (function, export) in Hooked::ALL.into_iter().zip(&hooked) {
                real.set(function, export.as_ref().map_or(0, |export| export.address));
            }
            for (function, export) in Query::ALL.into_iter().zip(&queries) {
                driver.functions.set(function, export.as_ref().map_or(0, |export| export.address));
            }
        }
        self.look_for_simulator(object);
        driver.mark_loaded_at(object.bias);
        for (function, export) in Hooked::ALL.into_iter().zip(&hooked) {
            if let Some(export) = export {
                // SAFETY: The hook has the export's signature and forwards to it.
                unsafe { object.redirect_export(export, self.translate(function.hooks()[index])) }?;
            }
        }
        Ok(())
    }

    /// The slot of the driver at `bias`, or for zero a free one.
    pub(super) fn slot_at(&self, bias: usize) -> Option<usize> {
        self.slots().iter().position(|slot| slot.driver.bias() == bias)
    }

    pub(super) fn look_for_simulator(&self, driver: &LoadedObject<'_>) {
        if driver.exports().any(|export| export.name == SIMULATOR_MARK) {
            // SAFETY: `SIMULATOR_SEEN` starts as zero.
            unsafe { self.counterpart(&coverage::SIMULATOR_SEEN) }.store(true, Ordering::Relaxed);
        }
    }

    /// Frees the slot of the driver at `bias`, which is being unloaded.
    pub fn release(&self, bias: usize) {
        self.slots().iter().for_each(|slot| slot.driver.mark_unloaded_from(bias));
    }

    fn slots(&self) -> &'static [Slot; DRIVER_SLOTS] {
        // SAFETY: `SLOTS` starts as zeros.
        unsafe { self.counterpart(&SLOTS) }
    }
}

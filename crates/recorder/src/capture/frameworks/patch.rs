//! Finds a framework's library, and points its functions at hooks.

use std::io;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use vramtrace_format::HookProblem;

use crate::os::{self, LoadedObject};

pub enum NotHooked {
    Absent,
    StillLoading,
    Problem(HookProblem),
}

pub const UNKNOWN_VERSION: NotHooked = NotHooked::Problem(HookProblem::UnknownVersion);

impl From<io::Error> for NotHooked {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock => Self::StillLoading,
            _ => Self::Problem(HookProblem::NotInstalled),
        }
    }
}

/// The address of one of a framework's own functions, whose pointer type is `F`.
pub struct Real<F>(AtomicUsize, PhantomData<F>);

impl<F: Copy> Real<F> {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0), PhantomData)
    }

    /// # Safety
    ///
    /// It must have been set, and its library must still be loaded.
    #[inline]
    pub unsafe fn get(&self) -> F {
        // SAFETY: Whoever set it vouched for the type.
        unsafe { std::mem::transmute_copy(&self.0.load(Ordering::Acquire)) }
    }

    /// # Safety
    ///
    /// The function at `address` must have the type `F`.
    pub unsafe fn set(&self, address: usize) {
        self.0.store(address, Ordering::Release);
    }

    /// # Safety
    ///
    /// The library's export of that name must have the type `F`.
    pub unsafe fn look_up(&self, library: &LoadedObject<'_>, name: &str) -> Result<(), NotHooked> {
        // SAFETY: Passed on from the caller.
        library.export(name).map(|export| unsafe { self.set(export.address) }).ok_or(UNKNOWN_VERSION)
    }

    /// Sends every call of an export to `hook`, which is to forward here. A C++ name may be given by its start.
    ///
    /// # Safety
    ///
    /// The export and `hook` must both have the type `F`.
    pub unsafe fn interpose(&self, library: &str, name: &str, hook: usize) -> Result<(), NotHooked> {
        let is_it = |found: &[u8]| {
            found.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.is_empty() || name.starts_with("_Z"))
        };
        in_library(library, |library| {
            let export =
                library.exports().find(|export| is_it(export.name.to_bytes())).ok_or(UNKNOWN_VERSION)?;
            if export.address != hook {
                // SAFETY: Passed on from the caller.
                unsafe {
                    self.set(export.address);
                    library.redirect_export(&export, hook)?;
                }
            }
            Ok(())
        })?;
        let real = self.0.load(Ordering::Acquire);
        let failure = os::for_each_object(|object| {
            let mut bound = object.import_slots().filter(|import| import.value == real);
            // SAFETY: Passed on from the caller.
            bound
                .try_for_each(|import| unsafe { object.redirect_import(&import, hook) })
                .map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    /// The same for the function in a slot of one of the library's virtual tables.
    ///
    /// # Safety
    ///
    /// `slot` must lie in such a table, and its function and `hook` must both have the type `F`.
    pub unsafe fn replace(
        &self,
        library: &LoadedObject<'_>,
        slot: usize,
        hook: usize,
    ) -> Result<(), NotHooked> {
        // SAFETY: Passed on from the caller.
        unsafe {
            let function = AtomicUsize::from_ptr(slot as *mut usize).load(Ordering::Relaxed);
            if function != hook {
                self.set(function);
                library.overwrite(slot, hook)?;
            }
        }
        Ok(())
    }
}

pub fn in_library<T>(
    stem: &str,
    work: impl FnOnce(&LoadedObject<'_>) -> Result<T, NotHooked>,
) -> Result<T, NotHooked> {
    in_only_object(|object| object.is_named(stem), work)
}

/// A hook forwards to one copy of its framework, so a process with two gets no hook.
pub fn in_only_object<T>(
    is_it: impl Fn(&LoadedObject<'_>) -> bool,
    work: impl FnOnce(&LoadedObject<'_>) -> Result<T, NotHooked>,
) -> Result<T, NotHooked> {
    let mut found = Vec::new();
    os::for_each_object::<()>(|object| {
        found.extend(is_it(object).then_some(object.bias));
        ControlFlow::Continue(())
    });
    if found.len() > 1 {
        return Err(NotHooked::Problem(HookProblem::NotInstalled));
    }
    let mut work = Some(work);
    let outcome = os::for_each_object(|object| match work.take_if(|_| found.contains(&object.bias)) {
        Some(work) => ControlFlow::Break(work(object)),
        None => ControlFlow::Continue(()),
    });
    outcome.unwrap_or(Err(NotHooked::Absent))
}

//! A replaceable global that needs no lock, and so survives a fork.

use std::sync::atomic::{AtomicPtr, Ordering};

pub struct LeakedSlot<T>(AtomicPtr<T>);

impl<T: Sync + 'static> LeakedSlot<T> {
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: Only null and `'static` references are ever stored.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        let pointer = value.map_or(std::ptr::null(), std::ptr::from_ref);
        self.0.store(pointer.cast_mut(), Ordering::Release);
    }
}

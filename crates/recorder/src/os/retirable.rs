//! A global that any thread may use without a lock, and that can still be freed.

use std::ops::Deref;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

const COUNTERS: usize = 16;

#[repr(align(128))]
struct Users(AtomicUsize);

/// Its users are counted, each thread mostly in a cache line of its own. One that never comes back, as after
/// `longjmp`, keeps values from being freed, which is the harmless way to fail.
pub struct Retirable<T> {
    value: AtomicPtr<T>,
    users: [Users; COUNTERS],
}

/// Keeps a value from being freed.
pub struct Held<T: 'static> {
    value: &'static T,
    /// `None` for a value that is never freed, which costs nothing to hold.
    users: Option<&'static Users>,
}

/// A value that gets no new users.
pub struct Retired<T: 'static> {
    value: &'static T,
    /// The counters that have not been seen at zero since.
    busy: Vec<&'static Users>,
}

impl<T: Sync + 'static> Retirable<T> {
    pub const fn empty() -> Self {
        Self { value: AtomicPtr::new(null_mut()), users: [const { Users(AtomicUsize::new(0)) }; _] }
    }

    pub fn set(&self, value: &'static T) {
        self.value.store(std::ptr::from_ref(value).cast_mut(), SeqCst);
    }

    /// Leaks the value. It touches only an atomic, so a forked child may call it.
    pub fn forget(&self) {
        self.value.store(null_mut(), SeqCst);
    }

    #[inline]
    pub fn hold(&'static self) -> Option<Held<T>> {
        NonNull::new(self.value.load(Relaxed))?;
        let hash = (super::thread::thread_handle() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let users = &self.users[(hash >> (u64::BITS - COUNTERS.ilog2())) as usize];
        users.0.fetch_add(1, SeqCst);
        // SAFETY: This was read after the count went up, so whoever retires it sees the count.
        let value = unsafe { self.value.load(SeqCst).as_ref() };
        if value.is_none() {
            users.0.fetch_sub(1, Release);
        }
        Some(Held { value: value?, users: Some(users) })
    }

    pub fn retire(&'static self) -> Option<Retired<T>> {
        // SAFETY: Only references are stored, and this one has not been freed as it was not retired.
        let value = unsafe { self.value.swap(null_mut(), SeqCst).as_ref() }?;
        Some(Retired { value, busy: self.users.iter().collect() })
    }
}

impl<T> Held<T> {
    #[inline]
    pub fn for_good(value: &'static T) -> Self {
        Self { value, users: None }
    }

    /// The reference may outlive `self` only on a thread that is waited for before the value is freed.
    #[inline]
    pub fn shared(&self) -> &'static T {
        self.value
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> Drop for Held<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(users) = self.users {
            users.0.fetch_sub(1, Release);
        }
    }
}

impl<T> Retired<T> {
    /// The value, once nobody holds it.
    pub fn if_unused(&mut self) -> Option<&'static T> {
        self.busy.retain(|users| users.0.load(SeqCst) != 0);
        self.busy.is_empty().then_some(self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retired_value_waits_for_its_users_and_gets_no_more() {
        static SLOT: Retirable<u8> = Retirable::empty();
        SLOT.set(&1);
        let (held, mut retired) = (SLOT.hold().unwrap(), SLOT.retire().unwrap());
        assert!(SLOT.hold().is_none() && retired.if_unused().is_none());
        drop(held);
        assert_eq!(retired.if_unused(), Some(&1));
    }
}

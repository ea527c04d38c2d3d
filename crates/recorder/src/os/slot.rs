//! A value for each thread, dropped when the thread ends.
//!
//! `thread_local!` would register its destructor under the dynamic loader's lock. That deadlocks
//! if a library's constructor, which holds the lock, waits for a thread that allocates.

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::memory::is_short_of_memory;
use super::undisturbed::Undisturbed;

pub struct ThreadSlot<T> {
    key: OnceLock<Option<libc::pthread_key_t>>,
    value: PhantomData<fn() -> T>,
}

impl<T: Default> ThreadSlot<T> {
    pub const fn new() -> Self {
        Self { key: OnceLock::new(), value: PhantomData }
    }

    /// If the process has run out of keys or of memory, `work` gets a new value each time.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        match self.cell() {
            Some(cell) => work(&mut cell.borrow_mut()),
            None => work(&mut T::default()),
        }
    }

    #[inline]
    fn cell(&self) -> Option<&RefCell<T>> {
        unsafe extern "C" fn destroy<T>(cell: *mut c_void) {
            // SAFETY: The pointer is the box that was stored below, and libc has cleared the slot.
            drop(unsafe { Box::from_raw(cell.cast::<RefCell<T>>()) });
        }
        // SAFETY: The slot holds null or this thread's box, which lives until the thread ends.
        unsafe {
            let create = || {
                let mut key = 0;
                (libc::pthread_key_create(&mut key, Some(destroy::<T>)) == 0).then_some(key)
            };
            let key = (*self.key.get().unwrap_or_else(|| {
                let _undisturbed = Undisturbed::new();
                self.key.get_or_init(create)
            }))?;
            let stored = || libc::pthread_getspecific(key).cast::<RefCell<T>>().as_ref();
            stored().or_else(|| {
                let _undisturbed = Undisturbed::new();
                if !is_short_of_memory() {
                    libc::pthread_setspecific(key, Box::into_raw(Box::<RefCell<T>>::default()).cast());
                }
                stored()
            })
        }
    }
}

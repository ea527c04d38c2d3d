//! The simulator uses files, and a thread that was cancelled there would abort the process.

#![allow(unsafe_code)]

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

// SAFETY: It writes one integer.
unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, previous: &mut c_int) -> c_int;
}

/// Defers `pthread_cancel` until it is dropped.
pub struct NoCancel(c_int);

impl NoCancel {
    pub fn new() -> Self {
        let mut previous = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous);
        Self(previous)
    }
}

impl Drop for NoCancel {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

//! The exported C functions. Each unpacks its arguments and calls the model.

#![allow(unsafe_code, non_snake_case)]

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::error::{Error, Result};

#[macro_use]
mod entry_point;

/// Defines exported functions and lists them for `cuGetProcAddress`. A body that names `|sim|`
/// needs an initialised driver. With `/ twin`, a second function is defined, in which the null
/// handle of the `stream` argument means the calling thread's stream.
macro_rules! exports {
    ($(fn $name:ident $(/ $twin:ident)? ($($arguments:tt)*) $(|$sim:ident $(, $stream:ident)?|)? $body:block)*) => {
        $(exports!(@define $name [$($twin)?] ($($arguments)*) [$($sim $($stream)?)?] $body);)*

        pub fn exports() -> Vec<super::Export> {
            vec![$((stringify!($name), $name as _), $((stringify!($twin), $twin as _),)?)*]
        }
    };
    (@define $name:ident [$twin:ident] $arguments:tt $bindings:tt $body:block) => {
        exports!(@function $name Legacy $arguments $bindings $body);
        exports!(@function $twin PerThread $arguments $bindings $body);
    };
    (@define $name:ident [] $arguments:tt $bindings:tt $body:block) => {
        exports!(@function $name Legacy $arguments $bindings $body);
    };
    (@function $name:ident $default:ident ($($argument:ident: $type:ty),*) [$($sim:ident $($stream:ident)?)?] $body:block) => {
        entry_point!($name($($argument: $type),*) {
            crate::api::entry::call(stringify!($name), || {
                $(
                    let mut guard = crate::api::entry::simulator()?;
                    let $sim = &mut *guard;
                    $(let $stream = crate::model::Stream::new($stream, crate::model::Stream::$default);)?
                )?
                $body
            })
        });
    };
}

mod context;
mod copy;
mod device;
mod entry;
mod graph;
mod green;
mod host_function;
mod images;
mod kernel;
mod libraries;
mod lookup;
mod mapping;
mod memory;
mod nvml;
mod operands;
mod refusal;
mod runtime;
mod stream;
mod toolkit;
mod unserved;

type Export = (&'static str, *mut c_void);

/// A pointer through which a function returns a value.
#[repr(transparent)]
struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    fn set(self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// Does not run `make` if there is nowhere to put its value.
    fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        self.0.ok_or(Error::InvalidValue)?.write(make()?);
        Ok(())
    }
}

/// Tells a recorder that these figures are not a GPU's.
#[unsafe(no_mangle)]
static vramtrace_simulator: u32 = 1;

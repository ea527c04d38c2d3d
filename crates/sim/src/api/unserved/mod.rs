//! The rest of NVIDIA's libraries. A program binds its imports as it loads, so each has to exist.
//!
//! The names are those that CUDA 12.9 and 13.2 export, and those that cudarc binds. To simulate
//! one, take it out of its list.

macro_rules! refusals {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> u32 {
            crate::api::refusal::refuse(stringify!($name))
        }
    )*};
}

/// The driver's, which `cuGetProcAddress` finds too.
macro_rules! listed_refusals {
    ($($name:ident)*) => {
        $(entry_point!($name() { crate::api::refusal::refuse(stringify!($name)) });)*
        pub static EXPORTS: &[(&str, unsafe extern "C" fn() -> u32)] = &[$((stringify!($name), $name)),*];
    };
}

mod cublas;
pub mod driver;
mod others;
mod runtime;

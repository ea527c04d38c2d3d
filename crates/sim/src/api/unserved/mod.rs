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

/// For `cuGetProcAddress`.
macro_rules! listed_refusals {
    ($($name:ident)*) => {
        refusals!($($name)*);
        pub static EXPORTS: &[(&str, extern "C" fn() -> u32)] = &[$((stringify!($name), $name)),*];
    };
}

mod cublas;
pub mod driver;
mod others;
mod runtime;

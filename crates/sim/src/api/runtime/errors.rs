//! The last error, and what errors are called.

use std::ffi::c_char;

use super::client::LAST_ERROR;
use crate::error;

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> u32 {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: u32) -> *const c_char {
    let name = match code {
        0 => c"cudaSuccess",
        1 => c"cudaErrorInvalidValue",
        2 => c"cudaErrorMemoryAllocation",
        101 => c"cudaErrorInvalidDevice",
        801 => c"cudaErrorNotSupported",
        _ => c"cudaErrorUnknown",
    };
    name.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: u32) -> *const c_char {
    error::describe(code).map_or(c"unknown error", |(_, text)| text).as_ptr()
}

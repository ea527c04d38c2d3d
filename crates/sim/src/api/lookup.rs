//! `cuGetProcAddress`: from a base name, a CUDA version and flags to one of the exports.

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

use super::{Out, context, copy, device, graph, green, kernel, mapping, memory, stream, unserved};
use crate::error::{Error, Result};

const PER_THREAD_DEFAULT_STREAM: u64 = 2;
const STATUS_NOT_FOUND: u32 = 1;

/// The CUDA version from which a variant is the one meant by its base name.
fn introduced_in(name: &str) -> i32 {
    match name {
        "cuDevicePrimaryCtxRelease_v2" | "cuDevicePrimaryCtxReset_v2" => 11000,
        "cuDeviceGetUuid_v2" | "cuCtxCreate_v3" => 11040,
        "cuGetProcAddress_v2" | "cuGraphExecUpdate_v2" => 12000,
        "cuGraphAddNode_v2" => 12030,
        "cuCtxCreate_v4" | "cuStreamGetCtx_v2" => 12050,
        "cuEventElapsedTime_v2" => 12080,
        "cuCtxSynchronize_v2" => 13000,
        "cuGraphAddNode_v3" => 13040,
        _ if name.ends_with("_v2") => 3020,
        _ => 0,
    }
}

fn unserved_address_of(name: &str) -> Option<usize> {
    unserved::driver::EXPORTS
        .iter()
        .find(|(export, _)| *export == name)
        .map(|(_, function)| *function as usize)
}

fn address_of(name: &str) -> Option<usize> {
    static ALL: LazyLock<Vec<(&str, usize)>> = LazyLock::new(|| {
        let lists = [
            exports,
            context::exports,
            copy::exports,
            device::exports,
            graph::exports,
            green::exports,
            mapping::exports,
            kernel::exports,
            memory::exports,
            stream::exports,
        ];
        lists.into_iter().flat_map(|list| list()).map(|(name, address)| (name, address as usize)).collect()
    });
    ALL.iter().find(|(export, _)| *export == name).map(|(_, address)| *address)
}

/// Null for an unknown name, which is no error.
///
/// # Safety
///
/// `name` must be null or a C string.
unsafe fn find(name: *const c_char, version: i32, flags: u64) -> Result<*mut c_void> {
    if name.is_null() || version > device::DRIVER_VERSION {
        return Err(Error::InvalidValue);
    }
    // SAFETY: Passed on from the caller.
    let base = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let variants = ["_v4", "_v3", "_v2", ""].map(|suffix| format!("{base}{suffix}"));
    let twins: &[&str] = if flags == PER_THREAD_DEFAULT_STREAM { &["_ptsz", "_ptds", ""] } else { &[""] };
    let mut eligible = variants.iter().filter(|variant| introduced_in(variant) <= version);
    let found =
        eligible.find_map(|variant| twins.iter().find_map(|twin| address_of(&format!("{variant}{twin}"))));
    Ok(found.or_else(|| unserved_address_of(&base)).unwrap_or(0) as *mut c_void)
}

exports! {
    fn cuGetProcAddress(name: *const c_char, out: Out<*mut c_void>, version: i32, flags: u64) {
        // SAFETY: The caller passes a C string.
        out.set(unsafe { find(name, version, flags) }?)
    }
    fn cuGetProcAddress_v2(name: *const c_char, out: Out<*mut c_void>, version: i32, flags: u64, status: Out<u32>) {
        // SAFETY: The caller passes a C string.
        let found = unsafe { find(name, version, flags) }?;
        // The status is optional.
        let _ = status.set(if found.is_null() { STATUS_NOT_FOUND } else { 0 });
        out.set(found)
    }
}

//! The driver's names for the results that memory calls return.

use std::fmt;

use vramtrace_format::CallResult;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaError(pub CallResult);

impl CudaError {
    pub const NOT_PERMITTED: Self = Self(CallResult(800));
    pub const NOT_SUPPORTED: Self = Self(CallResult(801));
    pub const NOT_INITIALIZED: Self = Self(CallResult(3));
    pub const DEINITIALIZED: Self = Self(CallResult(4));
    pub const INVALID_CONTEXT: Self = Self(CallResult(201));
}

impl fmt::Display for CudaError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.0.0 {
            1 => "INVALID_VALUE",
            2 => "OUT_OF_MEMORY",
            3 => "NOT_INITIALIZED",
            4 => "DEINITIALIZED",
            34 => "STUB_LIBRARY",
            46 => "DEVICE_UNAVAILABLE",
            100 => "NO_DEVICE",
            101 => "INVALID_DEVICE",
            201 => "INVALID_CONTEXT",
            214 => "ECC_UNCORRECTABLE",
            304 => "OPERATING_SYSTEM",
            400 => "INVALID_HANDLE",
            700 => "ILLEGAL_ADDRESS",
            709 => "CONTEXT_IS_DESTROYED",
            710 => "ASSERT",
            719 => "LAUNCH_FAILED",
            800 => "NOT_PERMITTED",
            801 => "NOT_SUPPORTED",
            803 => "SYSTEM_DRIVER_MISMATCH",
            900 => "STREAM_CAPTURE_UNSUPPORTED",
            901 => "STREAM_CAPTURE_INVALIDATED",
            999 => "UNKNOWN",
            code => return write!(formatter, "CUDA error {code}"),
        };
        write!(formatter, "CUDA_ERROR_{name}")
    }
}

//! The driver functions that events come from.

use serde::{Deserialize, Serialize};

macro_rules! apis {
    ($($variant:ident = $code:literal, $name:literal;)*) => {
        /// The driver function that was called.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(from = "u64", into = "u64")]
        pub enum Api {
            /// A function that this version has no code for.
            #[default]
            Other = 0,
            $($variant = $code,)*
        }

        impl Api {
            pub fn name(self) -> &'static str {
                match self {
                    Self::Other => "unknown call",
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl From<u64> for Api {
            #[inline(always)]
            fn from(code: u64) -> Self {
                const BY_CODE: [Api; 128] = {
                    let mut all = [Api::Other; _];
                    $(all[$code] = Api::$variant;)*
                    all
                };
                usize::try_from(code).ok().and_then(|code| BY_CODE.get(code)).copied().unwrap_or_default()
            }
        }
    };
}

apis! {
    MemAlloc = 1, "cuMemAlloc";
    MemAllocPitch = 2, "cuMemAllocPitch";
    MemAllocManaged = 3, "cuMemAllocManaged";
    MemAllocAsync = 4, "cuMemAllocAsync";
    MemAllocFromPoolAsync = 5, "cuMemAllocFromPoolAsync";
    MemAllocHost = 6, "cuMemAllocHost";
    MemHostAlloc = 7, "cuMemHostAlloc";
    MemFree = 8, "cuMemFree";
    MemFreeAsync = 9, "cuMemFreeAsync";
    MemFreeHost = 10, "cuMemFreeHost";
    Init = 11, "cuInit";
    MemCreate = 12, "cuMemCreate";
    MemRelease = 13, "cuMemRelease";
    MemMap = 14, "cuMemMap";
    MemUnmap = 15, "cuMemUnmap";
    MemRetainAllocationHandle = 16, "cuMemRetainAllocationHandle";
    ArrayCreate = 17, "cuArrayCreate";
    ArrayDestroy = 18, "cuArrayDestroy";
    MemHostRegister = 19, "cuMemHostRegister";
    MemHostUnregister = 20, "cuMemHostUnregister";
    IpcOpenMemHandle = 21, "cuIpcOpenMemHandle";
    IpcCloseMemHandle = 22, "cuIpcCloseMemHandle";
    MemPoolImportPointer = 23, "cuMemPoolImportPointer";
    ExternalMemoryGetMappedBuffer = 24, "cuExternalMemoryGetMappedBuffer";
    GraphAddMemAllocNode = 25, "cuGraphAddMemAllocNode";
    GraphAddMemFreeNode = 26, "cuGraphAddMemFreeNode";
    GraphInstantiate = 27, "cuGraphInstantiate";
    GraphExecUpdate = 28, "cuGraphExecUpdate";
    GraphLaunch = 29, "cuGraphLaunch";
    GraphExecDestroy = 30, "cuGraphExecDestroy";
    GraphDestroy = 31, "cuGraphDestroy";
    CtxCreate = 32, "cuCtxCreate";
    CtxDestroy = 33, "cuCtxDestroy";
    DevicePrimaryCtxRetain = 34, "cuDevicePrimaryCtxRetain";
    DevicePrimaryCtxRelease = 35, "cuDevicePrimaryCtxRelease";
    DevicePrimaryCtxReset = 36, "cuDevicePrimaryCtxReset";
    StreamCreate = 37, "cuStreamCreate";
    StreamDestroy = 38, "cuStreamDestroy";
    ModuleLoad = 39, "cuModuleLoad";
    ModuleUnload = 40, "cuModuleUnload";
    SubAllocate = 41, "SubAllocator::allocated";
    SubFree = 42, "SubAllocator::freed";
    SubAllocatorDrop = 43, "SubAllocator::drop";
    TorchAllocator = 44, "PyTorch's allocator";
    TorchTensor = 45, "PyTorch's allocator";
    CubeclTensor = 46, "cubecl's memory pool";
    GgmlTensor = 47, "ggml's allocator";
    OnnxRuntimeBlock = 48, "ONNX Runtime's arena";
    EventCreate = 49, "cuEventCreate";
    EventDestroy = 50, "cuEventDestroy";
    GreenCtxCreate = 51, "cuGreenCtxCreate";
    GreenCtxDestroy = 52, "cuGreenCtxDestroy";
    MemPoolCreate = 53, "cuMemPoolCreate";
    MemPoolDestroy = 54, "cuMemPoolDestroy";
    MemAllocFromManagedPool = 64, "cuMemAllocFromPoolAsync";
}

impl Api {
    /// Whether the driver moves its blocks between the card and the host.
    #[inline]
    pub fn is_managed(self) -> bool {
        matches!(self, Self::MemAllocManaged | Self::MemAllocFromManagedPool)
    }
}

impl From<Api> for u64 {
    #[inline]
    fn from(api: Api) -> Self {
        api as Self
    }
}

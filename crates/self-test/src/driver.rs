//! The driver's functions that the self-test calls. Unlike cudarc's, a missing one is an error.

#![allow(unsafe_code)]

use std::ptr::{from_mut, from_ref};

use libloading::Library;
use vramtrace_watch::doctor::CudaLibrary;

const STUB_LIBRARY: u32 = 34;

/// A handle, a device pointer, a size or a flag: whatever goes in an integer register.
pub type Word = usize;
pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0} was not found")]
    Missing(&'static str),
    #[error("{0} failed with error {1}")]
    Code(&'static str, u32),
}

#[derive(Clone, Copy)]
pub enum PoolFigure {
    Reserved = 5,
    UsedHigh = 8,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle(pub [u64; 8]);

pub struct Driver(Library);

/// Asks for its version, and does not initialise it.
pub fn cuda_library() -> CudaLibrary {
    match Driver::load("libcuda.so.1").and_then(|driver| driver.ask("cuDriverGetVersion", &[])) {
        Ok(version) => CudaLibrary::Version(version as i32),
        Err(Failure::Code(_, STUB_LIBRARY)) => CudaLibrary::Stub,
        Err(_) => CudaLibrary::Missing,
    }
}

impl Driver {
    pub fn start() -> Outcome<Self> {
        let driver = Self::load("libcuda.so.1")?;
        driver.call("cuInit", &[0]).map(|()| driver)
    }

    fn load(name: &'static str) -> Outcome<Self> {
        // SAFETY: Loads one of NVIDIA's libraries, as any CUDA program does. It is never unloaded.
        let library = unsafe { Library::new(name).inspect(|_| std::mem::forget(Library::new(name))) };
        library.map(Self).map_err(|_| Failure::Missing(name))
    }

    fn call(&self, name: &'static str, arguments: &[Word]) -> Outcome {
        let [a, b, c, d, e] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: Only this file calls it, each time with what `cuda.h` says that the function takes.
        // The function ignores arguments beyond its own, and checks its handles.
        let code = unsafe {
            let function =
                self.0.get::<unsafe extern "C" fn(Word, Word, Word, Word, Word) -> u32>(name.as_bytes());
            function.map_err(|_| Failure::Missing(name))?(a, b, c, d, e)
        };
        if code == 0 { Ok(()) } else { Err(Failure::Code(name, code)) }
    }

    /// For a function whose first argument is where its answer goes.
    fn ask(&self, name: &'static str, arguments: &[Word]) -> Outcome<Word> {
        let mut answer: Word = 0;
        self.call(name, &[&[from_mut(&mut answer) as Word], arguments].concat()).map(|()| answer)
    }

    /// For one whose last is.
    fn ask_last(&self, name: &'static str, arguments: &[Word]) -> Outcome<Word> {
        let mut answer: Word = 0;
        self.call(name, &[arguments, &[from_mut(&mut answer) as Word]].concat()).map(|()| answer)
    }

    /// Makes the first visible GPU's primary context the calling thread's.
    pub fn enter(&self) -> Outcome {
        self.call("cuCtxSetCurrent", &[self.ask("cuDevicePrimaryCtxRetain", &[0])?])
    }

    pub fn uuid(&self) -> Outcome<u128> {
        let mut bytes = [0; 16];
        self.call("cuDeviceGetUuid_v2", &[from_mut(&mut bytes) as Word, 0])
            .map(|()| u128::from_be_bytes(bytes))
    }

    pub fn free_bytes(&self) -> Outcome<Word> {
        self.ask("cuMemGetInfo_v2", &[from_mut(&mut 0usize) as Word])
    }

    pub fn synchronise(&self) -> Outcome {
        self.call("cuCtxSynchronize", &[])
    }

    pub fn stream(&self) -> Outcome<Word> {
        const NON_BLOCKING: Word = 1;
        self.ask("cuStreamCreate", &[NON_BLOCKING])
    }

    pub fn allocate(&self, size: Word) -> Outcome<Word> {
        self.ask("cuMemAlloc_v2", &[size])
    }

    pub fn free(&self, block: Word) -> Outcome {
        self.call("cuMemFree_v2", &[block])
    }

    pub fn allocate_async(&self, size: Word, stream: Word) -> Outcome<Word> {
        self.ask("cuMemAllocAsync", &[size, stream])
    }

    pub fn free_async(&self, block: Word, stream: Word) -> Outcome {
        self.call("cuMemFreeAsync", &[block, stream])
    }

    pub fn pool_figure(&self, figure: PoolFigure) -> Outcome<Word> {
        self.ask_last(
            "cuMemPoolGetAttribute",
            &[self.ask("cuDeviceGetDefaultMemPool", &[0])?, figure as Word],
        )
    }

    pub fn graph_memory(&self) -> Outcome<Word> {
        self.ask_last("cuDeviceGetGraphMemAttribute", &[0, 0])
    }

    /// Captures a fill of `block`, in the global mode, while `meanwhile` runs. Then it launches the graph.
    pub fn capture(&self, block: Word, meanwhile: impl FnOnce()) -> Outcome {
        let stream = self.stream()?;
        self.call("cuStreamBeginCapture_v2", &[stream, 0])?;
        let filled = self.call("cuMemsetD8Async", &[block, 1, 1, stream]);
        meanwhile();
        let graph =
            self.ask_last("cuStreamEndCapture", &[stream]).and_then(|graph| filled.map(|()| graph))?;
        self.call("cuGraphLaunch", &[self.ask("cuGraphInstantiateWithFlags", &[graph, 0])?, stream])?;
        self.synchronise()
    }

    /// Maps two pages side by side. The inner outcome is that of unmapping both in one call.
    pub fn unmap_two_at_once(&self) -> Outcome<Outcome> {
        // `CUmemAllocationProp`: pinned memory on device 0.
        let properties: [u32; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
        let page = self.ask("cuMemGetAllocationGranularity", &[from_ref(&properties) as Word, 0])?;
        let start = self.ask("cuMemAddressReserve", &[2 * page])?;
        for address in [start, start + page] {
            self.call(
                "cuMemMap",
                &[address, page, 0, self.ask("cuMemCreate", &[page, from_ref(&properties) as Word])?],
            )?;
        }
        Ok(self.call("cuMemUnmap", &[start, 2 * page]))
    }

    pub fn export(&self, block: Word) -> Outcome<IpcHandle> {
        let mut handle = IpcHandle([0; 8]);
        self.call("cuIpcGetMemHandle", &[from_mut(&mut handle) as Word, block]).map(|()| handle)
    }

    pub fn import(&self, handle: IpcHandle) -> Outcome {
        const NAME: &str = "cuIpcOpenMemHandle_v2";
        // SAFETY: That is its signature.
        let code = unsafe {
            let function =
                self.0.get::<unsafe extern "C" fn(&mut Word, IpcHandle, u32) -> u32>(NAME.as_bytes());
            function.map_err(|_| Failure::Missing(NAME))?(&mut 0, handle, 1)
        };
        if code == 0 { Ok(()) } else { Err(Failure::Code(NAME, code)) }
    }

    /// The handle lasts until the process ends.
    pub fn create_cublas_handle() -> Outcome {
        let cublas = Self::load("libcublas.so.13")
            .or_else(|_| Self::load("libcublas.so.12"))
            .or_else(|_| Self::load("libcublas.so.11"));
        cublas.map_err(|_| Failure::Missing("cuBLAS"))?.ask("cublasCreate_v2", &[]).map(drop)
    }
}

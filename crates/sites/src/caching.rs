//! Recognises allocators that keep slabs and hand out parts of them, by their frames.

use vramtrace_format::{Framework, Location, Module};

use crate::ownership::{Role, file_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CachingAllocator {
    /// The recorder has a hook for it.
    Of(Framework),
    /// Of any framework. No hook sees inside these.
    OfPinnedMemory,
    CuPy,
    /// XLA's, in JAX and TensorFlow.
    Xla,
    Rmm,
}

/// Text in a function's name, in a library's source path, or in a binary's file name.
const MARKS: [(&str, CachingAllocator); 12] = [
    ("PinnedMemoryStorage", CachingAllocator::OfPinnedMemory),
    ("CachingHostAllocator", CachingAllocator::OfPinnedMemory),
    ("CUDAHostAllocator", CachingAllocator::OfPinnedMemory),
    ("CUDACachingAllocator", CachingAllocator::Of(Framework::PyTorch)),
    ("libc10_cuda", CachingAllocator::Of(Framework::PyTorch)),
    ("cubecl", CachingAllocator::Of(Framework::Cubecl)),
    ("BFCArena", CachingAllocator::Of(Framework::OnnxRuntime)),
    ("libonnxruntime_providers_cuda", CachingAllocator::Of(Framework::OnnxRuntime)),
    ("BFCAllocator", CachingAllocator::Xla),
    ("SingleDeviceMemoryPool", CachingAllocator::CuPy),
    ("rmm::mr::pool_memory_resource", CachingAllocator::Rmm),
    ("rmm::mr::arena_memory_resource", CachingAllocator::Rmm),
];
/// Text in a binary's path. These allocate with their cache off too, so they count only if stripped of their names.
const UNNAMED_MARKS: [(&str, CachingAllocator); 2] =
    [("/cupy/cuda/memory.", CachingAllocator::CuPy), ("/xla_cuda_plugin.", CachingAllocator::Xla)];

impl CachingAllocator {
    /// A user's project may well have a framework's name in its folders, so those do not count.
    pub(crate) fn of_frame(location: &Location, module: Option<&Module>, role: Role) -> Option<Self> {
        if module.is_some_and(|module| module.path == Module::PYTHON) {
            return None;
        }
        let unnamed = module.filter(|_| location.function.is_none());
        let is_in = |mark: &str| unnamed.is_some_and(|module| module.path.contains(mark));
        if let Some((_, allocator)) = UNNAMED_MARKS.into_iter().find(|(mark, _)| is_in(mark)) {
            return Some(allocator);
        }
        let binary = module.filter(|module| !module.is_program).map(|module| file_name(&module.path));
        let texts =
            [location.function.as_deref(), location.path.as_deref().filter(|_| role != Role::User), binary];
        let is_marked = |mark: &str| texts.iter().flatten().any(|text| text.contains(mark));
        MARKS.into_iter().find(|(mark, _)| is_marked(mark)).map(|(_, allocator)| allocator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CUPY: &str = "/env/site-packages/cupy/cuda/memory.cpython-312-x86_64-linux-gnu.so";
    const XLA: &str = "/env/xla_cuda_plugin.so";

    fn of(binary: &str, function: &str, path: &str, role: Role) -> Option<CachingAllocator> {
        let module = Module {
            id: vramtrace_format::ModuleId::UNKNOWN,
            path: binary.to_owned(),
            identity: None,
            is_program: false,
        };
        let function = (!function.is_empty()).then(|| function.into());
        let location = Location { function, path: Some(path.into()), ..Location::default() };
        CachingAllocator::of_frame(&location, Some(&module), role)
    }

    #[test]
    fn an_allocator_is_known_by_its_binary_or_function_and_not_by_the_users_folders() {
        assert_eq!(of(CUPY, "", "", Role::Library), Some(CachingAllocator::CuPy));
        assert_eq!(of(XLA, "", "", Role::Library), Some(CachingAllocator::Xla));
        let in_static_build = of("/app/server", "c10::cuda::CUDACachingAllocator::malloc", "", Role::Library);
        assert_eq!(in_static_build, Some(CachingAllocator::Of(Framework::PyTorch)));
        assert_eq!(of("/app/server", "main", "/home/me/cubecl-demo/main.rs", Role::User), None);
    }

    #[test]
    fn with_the_cache_off_the_same_binaries_make_no_slabs() {
        for (binary, function, allocator) in [
            (
                CUPY,
                "__pyx_f_4cupy_4cuda_6memory_22SingleDeviceMemoryPool__malloc",
                Some(CachingAllocator::CuPy),
            ),
            (CUPY, "__pyx_f_4cupy_4cuda_6memory__malloc", None),
            (XLA, "tsl::BFCAllocator::Extend", Some(CachingAllocator::Xla)),
            (XLA, "stream_executor::gpu::CudaExecutor::Allocate", None),
        ] {
            assert_eq!(of(binary, function, "", Role::Library), allocator, "{function}");
        }
    }
}

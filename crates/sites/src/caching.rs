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
    ("xla_cuda_plugin", CachingAllocator::Xla),
    ("rmm::mr::pool_memory_resource", CachingAllocator::Rmm),
    ("rmm::mr::arena_memory_resource", CachingAllocator::Rmm),
];
/// Its file is only called `memory`, so the folder has to tell.
const CUPY_POOL: &str = "/cupy/cuda/memory.";

impl CachingAllocator {
    /// A user's project may well have a framework's name in its folders, so those do not count.
    pub(crate) fn of_frame(location: &Location, module: Option<&Module>, role: Role) -> Option<Self> {
        if module.is_some_and(|module| module.path.contains(CUPY_POOL)) {
            return Some(Self::CuPy);
        } else if module.is_some_and(|module| module.path == Module::PYTHON) {
            return None;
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

    #[test]
    fn an_allocator_is_known_by_its_binary_or_function_and_not_by_the_users_folders() {
        let of = |binary: &str, function: &str, path: &str, role| {
            let module = Module {
                id: vramtrace_format::ModuleId::UNKNOWN,
                path: binary.to_owned(),
                identity: None,
                is_program: false,
            };
            let location =
                Location { function: Some(function.into()), path: Some(path.into()), ..Location::default() };
            CachingAllocator::of_frame(&location, Some(&module), role)
        };
        let cupy = "/env/site-packages/cupy/cuda/memory.cpython-312-x86_64-linux-gnu.so";
        assert_eq!(of(cupy, "", "", Role::Library), Some(CachingAllocator::CuPy));
        assert_eq!(of("/env/xla_cuda_plugin.so", "", "", Role::Library), Some(CachingAllocator::Xla));
        let in_static_build = of("/app/server", "c10::cuda::CUDACachingAllocator::malloc", "", Role::Library);
        assert_eq!(in_static_build, Some(CachingAllocator::Of(Framework::PyTorch)));
        assert_eq!(of("/app/server", "main", "/home/me/cubecl-demo/main.rs", Role::User), None);
    }
}

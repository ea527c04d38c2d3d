//! Decides whose the Python frames and libtorch's frames are, in a recording or in a PyTorch snapshot.

use vramtrace_format::{Location, Module};

use crate::Catalog;
use crate::ownership::{Role, file_name, package};

/// Wrappers that stand between any two of a model's own frames.
const PYTHON_PLUMBING: [&str; 5] =
    ["_call_impl", "_wrapped_call_impl", "decorate_context", "decorate_autocast", "handle_torch_function"];
/// PyTorch built from source, and code that it generated.
const TORCH_PATHS: [&str; 11] = [
    "/torch/_",
    "/torch/nn/",
    "/torch/optim/",
    "/torch/autograd/",
    "/torch/cuda/",
    "/torch/utils/",
    "/torch/distributed/",
    "/torch/amp/",
    "/torch/functional.py",
    "/torchinductor_",
    "/transformers_modules/",
];
const INTERPRETER_PATHS: [&str; 3] = ["/lib/python3", "/lib64/python3", "/Lib/"];
const NATIVE_NAMESPACES: [&str; 6] = ["at::", "c10::", "torch::", "pybind11::", "caffe2::", "std::"];
const CPYTHON_PATHS: [&str; 5] = ["/Objects/", "/Python/", "/Modules/", "/Include/", "/sysdeps/"];

pub fn is_its_library(file_name: &str) -> bool {
    file_name.starts_with("libtorch") || file_name.starts_with("libc10")
}

/// Where the `torch` package is, with its final separator. That need not be among the installed packages.
pub fn own_folder(catalog: &Catalog) -> Option<&str> {
    let mut libraries = catalog.modules().filter(|module| is_its_library(file_name(&module.path)));
    libraries.find_map(|module| Some(&module.path[..module.path.rfind("/torch/lib/")? + "/torch/".len()]))
}

pub fn role_of_python(location: &Location, torch_folder: Option<&str>) -> Role {
    let path = location.path.as_deref().unwrap_or_default().replace('\\', "/");
    let contains_any = |marks: &[&str]| marks.iter().any(|mark| path.contains(mark));
    let is_torchs = torch_folder.is_some_and(|folder| path.starts_with(folder));
    if is_torchs
        || package(&path).is_some()
        || contains_any(&TORCH_PATHS)
        || path.starts_with("<eval_with_key")
    {
        let is_plumbing = location.function.as_deref().is_some_and(|name| PYTHON_PLUMBING.contains(&name));
        if is_plumbing { Role::Runtime } else { Role::Library }
    } else if contains_any(&INTERPRETER_PATHS)
        || path.starts_with("<frozen")
        || is_windows_standard_library(&path)
    {
        Role::Runtime
    } else {
        Role::User
    }
}

/// The folder that has all the user's Python files, with its final separator.
pub fn project_folder(catalog: &Catalog) -> Option<&str> {
    let in_python = catalog.named().filter(|(frame, _)| {
        catalog.module(frame.module).is_some_and(|module| module.path == Module::PYTHON)
    });
    let torch_folder = own_folder(catalog);
    let own = in_python
        .flat_map(|(_, locations)| locations)
        .filter(|location| role_of_python(location, torch_folder) == Role::User);
    let paths = own.filter_map(|location| location.path.as_deref()).filter(|path| !path.starts_with('<'));
    let folder = paths.map(|path| &path[..path.len() - file_name(path).len()]).reduce(|shared, other| {
        let folders = |path| str::split_inclusive(path, ['/', '\\']);
        &shared[..folders(shared)
            .zip(folders(other))
            .take_while(|(first, second)| first == second)
            .map(|(folder, _)| folder.len())
            .sum()]
    });
    folder.filter(|folder| folder.len() > r"C:\".len())
}

/// `None` for a frame that is neither PyTorch's nor Python's, and has a line.
pub fn role_of_native(location: &Location) -> Option<Role> {
    let (function, path) = (location.function.as_deref().unwrap_or_default(), location.path.as_deref());
    let is_torchs = NATIVE_NAMESPACES.iter().any(|namespace| {
        function
            .split('<')
            .next()
            .is_some_and(|name| name.contains(namespace) && !path.is_some_and(|path| path.ends_with(".rs")))
    });
    let is_cpythons = path
        .is_some_and(|path| !path.ends_with(".rs") && CPYTHON_PATHS.iter().any(|mark| path.contains(mark)));
    if is_backward(location) || operation(function).is_some() {
        Some(Role::Library)
    } else {
        (is_torchs || is_cpythons || location.line.is_none()).then_some(Role::Runtime)
    }
}

/// The autograd engine's threads have no Python frames, so a node of the graph stands in.
pub fn is_backward(location: &Location) -> bool {
    location.function.as_deref().and_then(backward_node).is_some()
}

/// `MmBackward0` for `torch::autograd::generated::MmBackward0::apply(…)`.
pub fn backward_node(function: &str) -> Option<&str> {
    let name = function.strip_prefix("torch::autograd::")?;
    let arguments = name.match_indices('(').find(|(at, _)| !name[*at..].starts_with("(anonymous namespace)"));
    let name = &name[..arguments.map_or(name.len(), |(at, _)| at)];
    let node = name
        .split([':', '<', '>'])
        .find(|segment| segment.contains("Backward") || segment.contains("AccumulateGrad"))?;
    node.split("_apply").next()
}

/// `matmul` for `at::_ops::matmul::call`.
pub fn operation(function: &str) -> Option<&str> {
    function.strip_prefix("at::_ops::")?.split_once("::call").map(|(name, _)| name)
}

/// These take cuBLAS's workspace from the caching allocator, at a thread's first matrix product on a stream.
pub fn takes_workspace(location: &Location) -> bool {
    let name = location.function.as_deref().and_then(|function| function.strip_prefix("at::cuda::"));
    name.is_some_and(|name| {
        name.starts_with("getCurrentCUDABlasHandle") || name.starts_with("getCUDABlasLtWorkspace")
    })
}

/// Such as the two around an optimiser's `step`.
pub fn is_decorator(location: &Location) -> bool {
    matches!(location.function.as_deref(), Some("wrapper" | "wrapped" | "_use_grad" | "__torch_function__"))
}

pub fn is_in_torch(location: &Location) -> bool {
    location.path.as_deref().is_some_and(|path| path.contains("/torch/") || path.contains("\\torch\\"))
}

/// There it is in `lib`, in the interpreter's own folder.
fn is_windows_standard_library(path: &str) -> bool {
    path.split_once("/lib/").is_some_and(|(root, _)| {
        let folder = file_name(root).to_lowercase();
        path.get(1..2) == Some(":")
            && (folder.contains("python") || folder.contains("conda") || root.contains("/envs/"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backward_node_is_found_in_a_name_and_not_in_its_arguments() {
        for (function, node) in [
            ("generated::MmBackward0::apply(std::vector<at::Tensor>&&)", Some("MmBackward0")),
            ("(anonymous namespace)::AccumulateGrad_apply_impl", Some("AccumulateGrad")),
            ("Engine::evaluate_function(torch::autograd::AccumulateGrad*)", None),
        ] {
            assert_eq!(backward_node(&format!("torch::autograd::{function}")), node);
        }
    }

    #[test]
    fn the_users_files_are_told_from_packages_and_the_standard_library() {
        for (path, role) in [
            ("/home/me/lib/train.py", Role::User),
            (r"C:\work\lib\train.py", Role::User),
            ("/tmp/ipykernel_7/1234.py", Role::User),
            ("/home/me/torch/train.py", Role::User),
            ("/app/lib/python_utils/x.py", Role::User),
            ("<stdin>", Role::User),
            ("/env/lib/python3.12/site-packages/peft/lora.py", Role::Library),
            (r"D:\app\.venv\Lib\site-packages\torch\nn\init.py", Role::Library),
            ("/src/pytorch/torch/optim/adam.py", Role::Library),
            ("/usr/lib/python3.12/runpy.py", Role::Runtime),
            (r"C:\uv\cpython-3.10\lib\copy.py", Role::Runtime),
            ("<frozen runpy>", Role::Runtime),
        ] {
            assert_eq!(
                role_of_python(&Location { path: Some(path.into()), ..Location::default() }, None),
                role,
                "{path}"
            );
        }
    }
}

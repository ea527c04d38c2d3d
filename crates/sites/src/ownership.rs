//! Decides which frames are the user's own code.

use vramtrace_format::{Frame, Location, Module};

use crate::function_name::first_segment;
use crate::{Catalog, ggml, pytorch};

const RUNTIME_PATHS: [&str; 4] = ["/rustc/", "/rust/deps/", "/rustlib/src/", "/include/c++/"];
const RUNTIME_CRATES: [&str; 5] = ["std", "core", "alloc", "hashbrown", "__rustc"];
const RUNTIME_MODULES: [&str; 9] =
    ["libffi", "libc.so", "libc-", "libpthread", "ld-", "libstdc++", "libgcc_s", "python", "libpython"];
/// Without source paths, only its name tells a library from the user's own crates.
const LIBRARY_PREFIXES: [&str; 20] = [
    "candle_core",
    "candle_nn",
    "candle_transformers",
    "candle_flash",
    "candle_kernels",
    "cubecl",
    "burn_",
    "tokio",
    "rayon",
    "crossbeam",
    "futures",
    "tracing",
    "hyper",
    "axum",
    "tower",
    "safetensors",
    "tch",
    "c10",
    "onnxruntime",
    "thrust",
];
/// As packages and as the first segment of a function's name.
const BINDING_CRATES: [&str; 6] =
    ["cudarc", "vramtrace", "vramtrace-recorder", "vramtrace_recorder", "vramtrace-burn", "vramtrace_burn"];
/// `/crates/recorder/src/` is left out, because a user's workspace may have such a folder. Of the recorder, only
/// the hooks that wrap a framework's allocator are ever on a stack.
const BINDING_PATHS: [&str; 4] = [
    "/include/cuda_runtime",
    "/crates/vramtrace/src/",
    "/recorder/src/capture/frameworks/",
    "/adapters/burn/src/",
];
/// The CUDA runtime, the simulator's stand-in for it, and the preload library.
const BINDING_MODULES: [&str; 3] = ["libcudart", "libcuda.so", "libvramtrace_preload"];
/// The folder of the standard library's extension modules.
const PYTHON_EXTENSIONS: &str = "/lib-dynload/";
/// The folder after each of these is a package's.
const PACKAGE_ROOTS: [&str; 4] = ["/git/checkouts/", "/vendor/", "/site-packages/", "/dist-packages/"];
const REGISTRY_ROOT: &str = "/registry/src/";
const INSTALLED_PATHS: [&str; 5] =
    ["/usr/include/", "/usr/lib", "/usr/local/cuda", "/opt/cuda", "-linux/include/"];

/// Text to look for in a frame's source path, function name or binary's path.
#[derive(Clone, Debug, Default)]
pub struct OwnershipRules {
    /// Frames that match are the user's.
    pub own: Vec<String>,
    /// Frames that match are not, even if they match `own` too.
    pub fold: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    /// A framework, such as candle or cuBLAS.
    Library,
    /// A thin layer over the driver: cudarc, the CUDA runtime, vramtrace.
    Binding,
    /// The language's standard library, and libc.
    Runtime,
}

pub struct Ownership<'a> {
    rules: &'a OwnershipRules,
    /// The crate that holds `main` is the user's, even if it was installed from a registry.
    main: Option<&'a Location>,
    is_rust: bool,
    has_live_python: bool,
    torch_folder: Option<&'a str>,
}

impl<'a> Ownership<'a> {
    pub fn new(catalog: &'a Catalog, rules: &'a OwnershipRules) -> Self {
        let main_at = |frame: Frame| {
            catalog.module(frame.module).filter(|module| module.is_program)?;
            catalog.locations(frame).iter().find(|location| {
                let function = location.function.as_deref().and_then(|function| function.split_once("::"));
                function.is_some_and(|(_, rest)| rest == "main" || rest.starts_with("main::{"))
            })
        };
        // The distinct frames are far fewer, but are in no order.
        let main =
            catalog.distinct_frames().find_map(main_at).and_then(|_| catalog.frames().find_map(main_at));
        let functions = catalog
            .distinct_frames()
            .flat_map(|frame| catalog.locations(frame))
            .filter_map(|location| location.function.as_deref());
        let is_rust = functions
            .into_iter()
            .any(|function| function.starts_with("std::rt::") || function.starts_with("std::sys::"));
        Self {
            rules,
            main,
            is_rust,
            has_live_python: catalog.has_live_python(),
            torch_folder: pytorch::own_folder(catalog),
        }
    }

    pub fn main_crate(&self) -> Option<&'a str> {
        first_segment(self.main?.function.as_deref()?)
    }

    pub fn role(&self, location: &Location, module: Option<&Module>) -> Role {
        let module_path = module.map(|module| &*module.path);
        let matches = |patterns: &[String]| matches_any(patterns, location, module);
        let module_name = file_name(module_path.unwrap_or_default());
        let by_default = match &location.path {
            _ if module_name == Module::PYTHON && self.has_live_python && is_console_script(location) => {
                Role::Runtime
            }
            _ if module_name == Module::PYTHON => pytorch::role_of_python(location, self.torch_folder),
            _ if module_name == Module::TENSORS => Role::Runtime,
            _ if pytorch::is_its_library(module_name) => {
                pytorch::role_of_native(location).unwrap_or(Role::Library)
            }
            path if module_name == Module::NATIVE => pytorch::role_of_native(location)
                .unwrap_or_else(|| self.role_of_source(path.as_deref().unwrap_or_default(), "")),
            _ if RUNTIME_MODULES.iter().any(|prefix| module_name.starts_with(prefix)) => Role::Runtime,
            _ if module_path.is_some_and(|path| path.contains(PYTHON_EXTENSIONS)) => Role::Runtime,
            _ if BINDING_MODULES.iter().any(|prefix| module_name.starts_with(prefix)) => Role::Binding,
            Some(path) => self.role_of_source(path, module_path.unwrap_or_default()),
            None => self.role_of_function(
                location.function.as_deref(),
                module.is_some_and(|module| module.is_program),
            ),
        };
        match by_default {
            Role::User if matches(&self.rules.fold) => Role::Library,
            _ if matches(&self.rules.own) && !matches(&self.rules.fold) => Role::User,
            role => role,
        }
    }

    pub fn is_claimed(&self, location: &Location, module: Option<&Module>) -> bool {
        matches_any(&self.rules.own, location, module)
    }

    fn role_of_source(&self, path: &str, module_path: &str) -> Role {
        let contains_any = |text: &str, marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let main_dir = self.main.and_then(|main| main.build_dir.as_deref());
        // Inside the main crate's folder, only what follows it can mark a dependency.
        let within_main =
            main_dir.and_then(|dir| path.strip_prefix(dir)).filter(|rest| rest.starts_with('/'));
        let package = package(within_main.unwrap_or(path));
        if contains_any(path, &RUNTIME_PATHS) || path.starts_with("library/") {
            Role::Runtime
        } else if contains_any(path, &BINDING_PATHS) || package.is_some_and(is_binding_package) {
            Role::Binding
        } else if package.is_some()
            || contains_any(path, &INSTALLED_PATHS)
            || is_installed_library(module_path)
        {
            Role::Library
        } else {
            Role::User
        }
    }

    fn role_of_function(&self, function: Option<&str>, is_in_program: bool) -> Role {
        let Some(function) = function else { return Role::Library };
        let is_static_cudart =
            ["libcudart_static", "__cuda", "cudart::"].iter().any(|prefix| function.starts_with(prefix))
                || function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase));
        match first_segment(function) {
            Some(name) if Some(name) == self.main_crate() => Role::User,
            Some(name) if RUNTIME_CRATES.contains(&name) => Role::Runtime,
            Some(name) if BINDING_CRATES.contains(&name) => Role::Binding,
            _ if is_static_cudart => Role::Binding,
            // In a Rust program, `main` without a crate is the compiler's entry point.
            None if function.starts_with('_') || (function == "main" && self.is_rust) => Role::Runtime,
            Some(name) if LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => Role::Library,
            _ if is_in_program && !ggml::is_its_function(function) => Role::User,
            _ => Role::Library,
        }
    }
}

/// The file that pip writes for an installed command. Every stack of the main thread has its one line.
fn is_console_script(location: &Location) -> bool {
    let in_bin = location.path.as_deref().and_then(|path| path.rsplit_once('/'));
    location.function.as_deref() == Some("<module>")
        && in_bin.is_some_and(|(folder, name)| folder.ends_with("/bin") && !name.ends_with(".py"))
        && location.source.as_deref().is_none_or(|text| text.trim_start().starts_with("sys.exit("))
}

fn matches_any(patterns: &[String], location: &Location, module: Option<&Module>) -> bool {
    let texts = [location.path.as_deref(), location.function.as_deref(), module.map(|module| &*module.path)];
    texts.iter().flatten().any(|text| patterns.iter().any(|pattern| text.contains(&**pattern)))
}

/// The folder name of the third-party package that a source file is part of.
pub fn package(path: &str) -> Option<&str> {
    let after = |root: &str| path.rsplit_once(root).map(|(_, rest)| rest.split('/'));
    // A registry's packages lie one folder further down.
    after(REGISTRY_ROOT)
        .and_then(|mut folders| folders.nth(1))
        .or_else(|| PACKAGE_ROOTS.into_iter().find_map(|root| after(root)?.next()))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// `cudarc`, `cudarc-0.19.10` or `cudarc-` and a checkout's hash.
fn is_binding_package(package: &str) -> bool {
    let versionless = package.rsplit_once('-').filter(|(_, suffix)| {
        suffix.starts_with(|first: char| first.is_ascii_hexdigit()) && suffix.len() > 3
    });
    BINDING_CRATES.contains(&versionless.map_or(package, |(name, _)| name))
}

fn is_installed_library(module_path: &str) -> bool {
    file_name(module_path).contains(".so")
        && (package(module_path).is_some()
            || INSTALLED_PATHS.iter().any(|root| module_path.starts_with(root)))
}

#[cfg(test)]
mod tests {
    use vramtrace_format::ModuleId;

    use super::*;

    const REGISTRY: &str = "/home/me/.cargo/registry/src/index-1949";

    fn role(main_dir: &str, rules: &OwnershipRules, path: Option<&str>, function: &str) -> Role {
        let main = Location {
            function: Some("server::main".into()),
            build_dir: Some(main_dir.into()),
            ..Location::default()
        };
        let location = Location {
            path: path.map(str::to_owned),
            function: Some(function.into()),
            ..Location::default()
        };
        let program = Module { id: ModuleId(1), path: "/srv/bin".into(), identity: None, is_program: true };
        Ownership { has_live_python: false, rules, main: Some(&main), is_rust: true, torch_folder: None }
            .role(&location, Some(&program))
    }

    #[test]
    fn frames_are_told_apart_by_path_or_else_by_name() {
        let by_path = |path: &str| role("/app", &OwnershipRules::default(), Some(path), "f");
        assert_eq!(by_path("/app/src/main.rs"), Role::User);
        assert_eq!(by_path("/elsewhere/engine/src/lib.rs"), Role::User);
        assert_eq!(by_path("/app/vendor/candle-core/src/lib.rs"), Role::Library);
        assert_eq!(by_path(&format!("{REGISTRY}/candle-nn-0.11.1/src/linear.rs")), Role::Library);
        assert_eq!(by_path(&format!("{REGISTRY}/cudarc-0.19.10/src/driver/result.rs")), Role::Binding);
        assert_eq!(by_path("/vramtrace/crates/vramtrace/src/scope/thread.rs"), Role::Binding);
        assert_eq!(by_path(&format!("{REGISTRY}/vramtrace-recorder-0.1.0/src/lib.rs")), Role::Binding);
        assert_eq!(by_path("/app/crates/recorder/src/lib.rs"), Role::User);
        assert_eq!(by_path("/rustc/5980/library/core/src/ptr/mod.rs"), Role::Runtime);

        let by_name = |function| role("/app", &OwnershipRules::default(), None, function);
        assert_eq!(by_name("<server::Engine as core::Drop>::drop"), Role::User);
        assert_eq!(by_name("candle_core::Tensor::zeros"), Role::Library);
        assert_eq!(by_name("my_engine::step"), Role::User);
        assert_eq!(by_name("cudaMalloc"), Role::Binding);
        assert_eq!(by_name("vramtrace::scope::thread::called_from"), Role::Binding);
        assert_eq!(by_name("vramtrace_recorder::capture::reports::mark"), Role::Binding);
        assert_eq!(by_name("main"), Role::Runtime);
    }

    #[test]
    fn a_program_installed_from_a_registry_is_still_the_users() {
        let dir = format!("{REGISTRY}/server-1.0.0");
        assert_eq!(
            role(&dir, &OwnershipRules::default(), Some(&format!("{dir}/src/main.rs")), "f"),
            Role::User
        );
    }

    #[test]
    fn rules_override_the_defaults() {
        let rules = OwnershipRules { own: vec!["candle-nn".into()], fold: vec!["helper".into()] };
        let in_candle = format!("{REGISTRY}/candle-nn-0.11.1/src/linear.rs");
        assert_eq!(role("/app", &rules, Some(&in_candle), "forward"), Role::User);
        assert_eq!(role("/app", &rules, Some(&in_candle), "helper"), Role::Library);
        assert_eq!(role("/app", &rules, Some("/app/src/main.rs"), "server::helper"), Role::Library);
    }
}

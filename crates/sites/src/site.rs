//! From a stack to its site, the user's own line, and the path below it that matters.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;

use vramtrace_format::{Frame, Framework, Location, Module, ModuleId, StackId};
use vramtrace_text::words;

use crate::function_name::{dropped_type, first_segment, last_segment};
use crate::ownership::{self, Ownership, OwnershipRules, Role, file_name};
use crate::{CachingAllocator, Catalog, WholeStack, ggml, pytorch};

/// Names that say nothing about the work being done.
const DISPATCHERS: [&str; 5] = ["forward", "forward_t", "apply", "call", "operator"];

static NO_LOCATION: Location =
    Location { function: None, path: None, build_dir: None, line: None, source: None };

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// Relative to the folder that the program was built in, where it lies inside it.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    pub source_text: Option<String>,
    pub full_path: Option<String>,
    /// The binary and the offset in it, as in `server+0x1a2b`. Given where the line is unknown.
    pub address: Option<String>,
    /// False if the stack holds no frame of the user's, so that a library's stands in.
    pub is_own: bool,
}

/// Stacks with equal keys share a site.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SiteKey {
    Line(String, u32),
    Function(String),
    Address(Option<String>),
}

impl Site {
    pub fn key(&self) -> SiteKey {
        match (&self.full_path, self.line, &self.function) {
            (Some(path), Some(line), _) => SiteKey::Line(path.clone(), line),
            (_, _, Some(function)) => SiteKey::Function(function.clone()),
            _ => SiteKey::Address(self.address.clone()),
        }
    }

    /// `src/main.rs:27`, or else a function or an address.
    pub fn label(&self) -> String {
        let by_line = self.file.as_ref().zip(self.line).map(|(file, line)| format!("{file}:{line}"));
        by_line
            .or_else(|| self.function.clone().or(self.address.clone()))
            .unwrap_or_else(|| "an unknown site".to_owned())
    }

    /// `src/main.rs:27 in main`, or as much of that as is known.
    pub fn description(&self) -> String {
        match (self.file.as_ref().and(self.line), &self.function) {
            (Some(_), Some(function)) => format!("{} in {function}", self.label()),
            _ => self.label(),
        }
    }

    /// `main.rs:27 main`, for where there is little room.
    pub fn brief_description(&self) -> String {
        match (self.file.as_ref().and(self.line), &self.function) {
            (Some(_), Some(function)) => format!("{} {}", self.short_label(), last_segment(function)),
            _ => self.short_label(),
        }
    }

    /// As `brief_description`, with the package of a library's line: `mod.rs:153 f (candle-core)`.
    pub fn placed_description(&self) -> String {
        match self.package().filter(|_| !self.is_own) {
            Some(package) => format!("{} ({package})", self.brief_description()),
            None => self.brief_description(),
        }
    }

    /// The crate or Python package that the line is in, without its version.
    fn package(&self) -> Option<&str> {
        let package = ownership::package(self.full_path.as_deref()?)?;
        let version = package.match_indices('-').find(|(at, _)| {
            package[at + 1..].split_once('.').is_some_and(|(major, _)| major.parse::<u32>().is_ok())
        });
        Some(version.map_or(package, |(at, _)| &package[..at]))
    }

    /// `matmul`, without its module or type.
    pub fn function_name(&self) -> Option<String> {
        self.function.as_deref().map(short_name)
    }

    /// The shortest text that identifies it: `main.rs:27`, or else a function or an address.
    pub fn short_label(&self) -> String {
        match (&self.file, self.line, &self.function) {
            (Some(file), Some(line), _) => format!("{}:{line}", file_name(file)),
            (_, _, Some(function)) => short_name(function),
            _ => self.address.clone().unwrap_or_else(|| "unknown".to_owned()),
        }
    }
}

/// A row of a stack as it is shown, innermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StackLine {
    /// An attribution makes one for each frame, however many stacks have it.
    Frame(Arc<Site>),
    /// This many frames of std, libc, cudarc and the like.
    Folded(usize),
    /// The stack was deeper than the recorder's limit.
    Truncated,
}

/// A function on a stack, inlined or not.
struct Call<'a> {
    frame: Frame,
    module: Option<&'a Module>,
    location: &'a Location,
    role: Role,
    /// Its role was a guess from its name, and the user has said that it is theirs.
    is_claimed: bool,
}

impl Call<'_> {
    fn is_python(&self) -> bool {
        self.module.is_some_and(|module| module.path == Module::PYTHON)
    }

    /// Tells one library from another.
    fn library(&self) -> Option<&str> {
        let by_path = self.location.path.as_deref().map(|path| {
            // Crates that share a git checkout differ in the folder above `src`.
            path.rsplit_once("/src/").map_or(path, |(root, _)| root)
        });
        by_path
            .or_else(|| first_segment(self.location.function.as_deref()?))
            .or(self.module.map(|module| &*module.path))
    }

    fn name(&self) -> Option<String> {
        self.location.function.as_deref().map(short_name)
    }
}

pub struct Attribution<'a> {
    catalog: &'a Catalog,
    ownership: Ownership<'a>,
    python_folder: Option<&'a str>,
    /// The frames that are a caching allocator's. Most recordings have none.
    caching_frames: OnceCell<HashMap<Frame, CachingAllocator>>,
    /// Each function's role at a frame, and whether it is claimed.
    known_roles: RefCell<HashMap<Frame, Vec<(Role, bool)>>>,
    /// By the frame, the location's address, and whether it is the user's.
    known_sites: RefCell<HashMap<(Frame, usize, bool), Arc<Site>>>,
}

impl<'a> Attribution<'a> {
    pub fn new(catalog: &'a Catalog, rules: &'a OwnershipRules) -> Self {
        Self {
            catalog,
            ownership: Ownership::new(catalog, rules),
            python_folder: pytorch::project_folder(catalog),
            caching_frames: OnceCell::new(),
            known_roles: RefCell::default(),
            known_sites: RefCell::default(),
        }
    }

    /// A stack's site, and at most two steps from there towards the driver.
    pub fn site_and_path(&self, stack: StackId) -> (Site, Vec<String>) {
        let (site, path) = self.shared_site_and_path(stack);
        (Site::clone(&site), path)
    }

    pub fn shared_site_and_path(&self, stack: StackId) -> (Arc<Site>, Vec<String>) {
        let calls = self.calls(stack);
        let in_package = |call: &Call<'_>| {
            self.catalog.has_live_python() && call.is_python() && call.role == Role::Library
        };
        let preferences: [&dyn Fn(&Call<'_>) -> bool; 10] = [
            &|call| call.role == Role::User && call.is_claimed,
            &|call| call.role == Role::User && call.location.line.is_some(),
            &|call| call.role == Role::User,
            &|call| in_package(call) && !pytorch::is_in_torch(call.location),
            &|call| pytorch::is_backward(call.location),
            &in_package,
            &|call| ggml::purpose(call.location).is_some(),
            &|call| call.role == Role::Library && call.location.function.is_some(),
            &|call| call.role == Role::Library,
            &|_| true,
        ];
        match preferences.iter().find_map(|is_preferred| calls.iter().position(is_preferred)) {
            Some(index) => {
                let path = match self.has_workspace(&calls) {
                    true => Some(vec!["cuBLAS workspace".to_owned()]),
                    false => path_through_ggml(&calls[..=index]),
                };
                let path = path.unwrap_or_else(|| self.path_through(&calls[..index]));
                (self.site(&calls[index]), path)
            }
            None => Default::default(),
        }
    }

    pub fn stack_lines(&self, stack: StackId) -> Vec<StackLine> {
        let mut lines = Vec::new();
        for call in self.calls(stack) {
            match (call.role, lines.last_mut()) {
                (Role::User | Role::Library, _) => lines.push(StackLine::Frame(self.site(&call))),
                (_, Some(StackLine::Folded(count))) => *count += 1,
                _ => lines.push(StackLine::Folded(1)),
            }
        }
        lines.extend(WholeStack::of(self.catalog, stack).truncated.then_some(StackLine::Truncated));
        lines
    }

    /// The Rust type whose drop, at the stack's site, led to this call.
    pub fn dropped_type(&self, stack: StackId) -> Option<String> {
        let calls = self.calls(stack);
        let below_site = calls.iter().take_while(|call| call.role != Role::User);
        below_site.filter_map(|call| dropped_type(call.location.function.as_deref()?)).last()
    }

    /// Python runs no frame while it frees what is left at its end.
    pub fn is_pythons_shutdown(&self, stack: StackId) -> bool {
        if !self.catalog.has_live_python() {
            return false;
        }
        let is_finalising = |call: &Call<'_>| {
            let function = call.location.function.as_deref().unwrap_or_default();
            call.role == Role::Runtime
                && ["Py_Finalize", "Py_RunMain", "Py_BytesMain"].iter().any(|name| function.starts_with(name))
        };
        let calls = self.calls(stack);
        calls.iter().any(is_finalising) && !calls.iter().any(Call::is_python)
    }

    pub fn is_cublas_workspace(&self, stack: StackId) -> bool {
        // Asked of every stack, so the calls are not worked out for a recording that cannot have one.
        self.has_live_pytorch() && self.has_workspace(&self.calls(stack))
    }

    fn has_workspace(&self, calls: &[Call<'_>]) -> bool {
        self.has_live_pytorch() && calls.iter().any(|call| pytorch::takes_workspace(call.location))
    }

    /// The paths of a snapshot that PyTorch wrote stay as release 1 gave them.
    fn has_live_pytorch(&self) -> bool {
        self.catalog.hook(Framework::PyTorch).is_some()
    }

    pub fn caching_allocator(&self, stack: StackId) -> Option<CachingAllocator> {
        let marked = self.caching_frames.get_or_init(|| {
            let mut calls = Vec::new();
            self.catalog.distinct_frames().for_each(|frame| self.add_calls_at(frame, &mut calls));
            calls
                .into_iter()
                .filter_map(|call| {
                    Some((call.frame, CachingAllocator::of_frame(call.location, call.module, call.role)?))
                })
                .collect()
        });
        let frames = (!marked.is_empty()).then(|| WholeStack::of(self.catalog, stack).frames)?;
        frames.iter().find_map(|frame| marked.get(frame)).copied()
    }

    /// The deepest line in the file that the user called into, such as a model's, then the
    /// operation that it asked of the next library.
    fn path_through(&self, below_site: &[Call<'_>]) -> Vec<String> {
        let of_role = |role| below_site.iter().rev().filter(move |call| call.role == role);
        let libraries: Vec<_> = of_role(Role::Library).collect();
        let Some(entry) = libraries.first() else {
            return of_role(Role::Binding).find_map(Call::name).into_iter().collect();
        };
        if let Some(node) =
            libraries.iter().rev().find_map(|call| pytorch::backward_node(call.location.function.as_deref()?))
        {
            return entry.name().filter(|name| name != node).into_iter().chain([node.to_owned()]).collect();
        } else if entry.is_python() {
            return self.path_through_python(&libraries);
        }
        let (first, deeper) =
            libraries.split_at(libraries.iter().take_while(|call| call.library() == entry.library()).count());
        let operation = |calls: &[&Call<'_>]| {
            let mut names = calls.iter().filter_map(|call| call.name());
            names.find(|name| !name.starts_with('{') && !DISPATCHERS.contains(&&**name))
        };
        let Some(deeper_operation) = operation(deeper) else {
            return operation(first).or_else(|| entry.name()).into_iter().collect();
        };
        let same_file = first.iter().rfind(|call| call.location.path == entry.location.path).unwrap_or(entry);
        vec![self.site(same_file).short_label(), deeper_operation]
    }

    /// The deepest line of a package above PyTorch, then what it asked of PyTorch. Outermost first.
    fn path_through_python(&self, libraries: &[&Call<'_>]) -> Vec<String> {
        let is_above_torch = |call: &&Call<'_>| call.is_python() && !pytorch::is_in_torch(call.location);
        let above = libraries.iter().rposition(is_above_torch);
        let is_live = self.has_live_pytorch();
        let is_decorator = |call: &&&Call<'_>| is_live && pytorch::is_decorator(call.location);
        let mut in_torch = libraries[above.map_or(0, |index| index + 1)..].iter().skip_while(is_decorator);
        let below = in_torch.next().map(|call| match call.name() {
            Some(name) if !DISPATCHERS.contains(&&*name) => name,
            _ => self.site(call).short_label(),
        });
        let above = above.map(|index| self.site(libraries[index]).short_label());
        let mut path: Vec<_> = above.into_iter().chain(below).collect();
        // Such as `container.py:253`, which says nothing of the layer that it called.
        if is_live && path.len() == 1 {
            let operation =
                libraries.iter().find_map(|call| pytorch::operation(call.location.function.as_deref()?));
            path.extend(operation.filter(|name| *name != path[0]).map(str::to_owned));
        }
        path
    }

    /// The functions that were inlined there, innermost first, then the one that holds them.
    fn add_calls_at(&self, frame: Frame, calls: &mut Vec<Call<'a>>) {
        let (module, known) = (self.catalog.module(frame.module), self.catalog.locations(frame));
        let locations = known.iter().chain(known.is_empty().then_some(&NO_LOCATION));
        let role = |location: &Location| {
            (
                self.ownership.role(location, module),
                location.line.is_none() && self.ownership.is_claimed(location, module),
            )
        };
        let mut known_roles = self.known_roles.borrow_mut();
        let roles = known_roles.entry(frame).or_insert_with(|| locations.clone().map(role).collect());
        calls.extend(locations.zip(roles).map(|(location, &mut (role, is_claimed))| Call {
            frame,
            module,
            location,
            role,
            is_claimed,
        }));
    }

    /// Innermost first.
    fn calls(&self, stack: StackId) -> Vec<Call<'a>> {
        let frames = WholeStack::of(self.catalog, stack).frames;
        let mut calls = Vec::with_capacity(frames.len());
        frames.into_iter().for_each(|frame| self.add_calls_at(frame, &mut calls));
        let Some(location) = self.catalog.caller(stack) else { return calls };
        let is_caller = |call: &Call<'_>| {
            let [file, callers] = [call.location, location].map(|at| at.path.as_deref().map(file_name));
            (file, call.location.line) == (callers, location.line)
        };
        match calls.iter().position(is_caller) {
            // The functions in between have `#[track_caller]`, and so have asked to be passed over.
            Some(index) if calls[index].role == Role::User => {
                for call in calls[..index].iter_mut().filter(|call| call.role == Role::User) {
                    call.role = Role::Library;
                }
            }
            Some(_) => {}
            None => {
                let (frame, role) =
                    (Frame { module: ModuleId::UNKNOWN, offset: 0 }, self.ownership.role(location, None));
                calls.insert(0, Call { frame, module: None, location, role, is_claimed: false });
            }
        }
        calls
    }

    fn site(&self, call: &Call<'_>) -> Arc<Site> {
        let key = (call.frame, std::ptr::from_ref(call.location).addr(), call.role == Role::User);
        self.known_sites.borrow_mut().entry(key).or_insert_with(|| Arc::new(self.new_site(call))).clone()
    }

    fn new_site(&self, call: &Call<'_>) -> Site {
        let Location { function, path, build_dir, line, source } = call.location;
        let without_main_crate = |function: &str| {
            let rest =
                self.ownership.main_crate().and_then(|name| function.strip_prefix(name)?.strip_prefix("::"));
            rest.unwrap_or(function).to_owned()
        };
        let binary = call.module.map_or("unknown", |module| file_name(&module.path));
        Site {
            file: path.as_deref().map(|path| {
                let in_project = self
                    .python_folder
                    .filter(|_| call.role == Role::User)
                    .and_then(|folder| path.strip_prefix(folder));
                words::plain_path(in_project.unwrap_or_else(|| shorten(path, build_dir.as_deref())))
            }),
            line: *line,
            function: function.as_deref().map(without_main_crate),
            source_text: source.clone(),
            full_path: path.clone(),
            address: (line.is_none() && !call.module.is_some_and(Module::has_no_binary))
                .then(|| format!("{binary}+{:#x}", call.frame.offset)),
            is_own: call.role == Role::User,
        }
    }
}

/// The last segment of every operation of PyTorch's is `call` or `apply`, so those go by their class.
fn short_name(function: &str) -> String {
    let operation = pytorch::operation(function).or_else(|| pytorch::backward_node(function));
    operation.map_or_else(|| last_segment(function), str::to_owned)
}

/// What the buffer is for, then the name of the tensor in it. `None` unless the calls have either.
fn path_through_ggml(calls: &[Call<'_>]) -> Option<Vec<String>> {
    let purpose = calls.iter().find_map(|call| ggml::purpose(call.location));
    let tensor =
        calls.first().filter(|call| call.module.is_some_and(|module| module.path == Module::TENSORS));
    let name = tensor.and_then(|call| call.location.function.as_deref());
    Some(Vec::from_iter(purpose.into_iter().chain(name).map(str::to_owned))).filter(|path| !path.is_empty())
}

/// A dependency's path from its package's name on, and the user's from the build folder on.
fn shorten<'p>(path: &'p str, build_dir: Option<&str>) -> &'p str {
    let from_package =
        ownership::package(path).and_then(|package| Some(&path[path.rfind(&format!("/{package}/"))? + 1..]));
    let from_build_dir = || path.strip_prefix(build_dir?)?.strip_prefix('/');
    let on_windows = || Some(path.rsplit_once("\\site-packages\\")?.1);
    from_package.or_else(on_windows).or_else(from_build_dir).unwrap_or(path).trim_start_matches("./")
}

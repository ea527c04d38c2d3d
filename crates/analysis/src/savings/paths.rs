//! Stacks as lists of source lines, so that two can be compared for the function in which they part.

use std::collections::HashMap;

use vramtrace_format::StackId;
use vramtrace_sites::SiteKey;

use crate::replay::HeapLog;
use crate::site_index::SiteIndex;
use crate::{Site, StackLine};

/// One frame. Equal lines have equal numbers, and so do equal functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub number: u32,
    pub function: u32,
}

/// Outermost first, without the frames of the language's runtime and of the driver's bindings.
pub type Path = [Line];

/// A position in a path.
pub type Depth = usize;

#[derive(Default)]
pub struct Paths {
    /// Empty for a stack whose outer frames are unknown.
    by_stack: HashMap<StackId, Box<Path>>,
    /// By the line's number.
    sites: Vec<Site>,
}

impl Paths {
    pub fn new(log: &HeapLog, sites: &SiteIndex<'_>) -> Self {
        let mut paths = Self::default();
        let mut lines = HashMap::<(SiteKey, Option<String>, u32), Line>::new();
        let mut functions = HashMap::new();
        for stack in
            log.changes.iter().map(|change| change.stack).chain(log.uses.iter().map(|used| used.stack))
        {
            paths.by_stack.entry(stack).or_insert_with(|| {
                let frames = sites.attribution.stack_lines(stack);
                if frames.contains(&StackLine::Truncated) {
                    return Box::default();
                }
                let line = |frame| {
                    let StackLine::Frame(site) = frame else { return None };
                    let count = functions.len() as u32;
                    let function =
                        *functions.entry((site.full_path.clone(), site.function.clone())).or_insert(count);
                    Some(*lines.entry((site.key(), site.address.clone(), function)).or_insert_with(|| {
                        paths.sites.push(Site::clone(&site));
                        Line { number: paths.sites.len() as u32 - 1, function }
                    }))
                };
                frames.into_iter().rev().filter_map(line).collect()
            });
        }
        paths
    }

    pub fn of(&self, stack: StackId) -> &Path {
        self.by_stack.get(&stack).map_or(&[], |path| path)
    }

    pub fn site(&self, line: Line) -> &Site {
        &self.sites[line.number as usize]
    }

    pub fn is_python(&self, line: Line) -> bool {
        self.site(line).file.as_ref().is_some_and(|file| file.ends_with(".py") || file.starts_with('<'))
    }

    /// Nobody can be told to change a library at an address, and PyTorch's own lines only call its C++.
    pub fn can_be_edited(&self, line: Line) -> bool {
        let site = self.site(line);
        site.is_own
            || site.line.is_some() && !site.file.as_ref().is_some_and(|file| file.starts_with("torch/"))
    }
}

/// How many outer lines two paths share.
pub fn shared(a: &Path, b: &Path) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The innermost function that both paths go through, by the same calls.
pub fn parting(a: &Path, b: &Path) -> Option<Depth> {
    let depth = shared(a, b);
    let is_one_function = a.get(depth).zip(b.get(depth)).is_some_and(|(a, b)| a.function == b.function);
    if is_one_function { Some(depth) } else { depth.checked_sub(1) }
}

/// What one line of a function calls. It is the finest point at which that function can be changed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call<'a> {
    /// It ends with the line.
    pub path: &'a Path,
    /// `None` if that is the driver, or a binding.
    pub callee: Option<u32>,
}

impl<'a> Call<'a> {
    pub fn new(path: &'a Path, depth: Depth) -> Self {
        Self { path: &path[..=depth], callee: path.get(depth + 1).map(|line| line.function) }
    }

    pub fn line(&self) -> Line {
        self.path[self.path.len() - 1]
    }

    /// A call to the driver has nothing inside it.
    pub fn contains(&self, path: &Path) -> bool {
        self.callee.is_some() && self.is_made_by(path)
    }

    pub fn is_made_by(&self, path: &Path) -> bool {
        path.starts_with(self.path) && path.get(self.path.len()).map(|line| line.function) == self.callee
    }

    /// The same, whoever called the function.
    pub fn is_anywhere_in(&self, path: &Path) -> bool {
        let is_it = |(depth, line): (Depth, &Line)| {
            *line == self.line() && path.get(depth + 1).map(|next| next.function) == self.callee
        };
        path.iter().enumerate().any(is_it)
    }

    /// The line of the same function, under the same callers, that `path` goes through.
    pub fn line_in(&self, path: &Path) -> Option<Line> {
        let depth = self.path.len() - 1;
        let line = path.get(depth).filter(|line| line.function == self.line().function);
        line.copied().filter(|_| path.starts_with(&self.path[..depth]))
    }
}

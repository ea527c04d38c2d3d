//! Says which file a loaded object came from, and which build of it.

use vramtrace_format::BinaryIdentity;

use crate::os::LoadedObject;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ModuleFile {
    pub path: String,
    pub identity: Option<BinaryIdentity>,
    pub is_program: bool,
}

impl ModuleFile {
    /// For frames that come with their names.
    pub fn without_binary(path: &str) -> Self {
        Self { path: path.to_owned(), identity: None, is_program: false }
    }

    pub fn of(object: &LoadedObject<'_>) -> Self {
        // The loader's name can be relative to a folder that the program has left since.
        // It has none for the program, whose link can be read even without a free descriptor.
        let program = || std::fs::read_link("/proc/thread-self/exe").ok()?.to_str().map(str::to_owned);
        let mapped = mapped_path(object.extent().start).or_else(|| object.name.is_empty().then(program)?);
        let deleted = mapped.as_deref().and_then(|path| path.strip_suffix(" (deleted)"));
        let path =
            deleted.or(mapped.as_deref()).map_or_else(|| object.name.to_string_lossy().into(), str::to_owned);
        let stamp = || {
            let still_there = mapped.as_ref().filter(|_| deleted.is_none())?;
            BinaryIdentity::from_metadata(&std::fs::metadata(still_there).ok()?)
        };
        let identity = object.build_id().map(BinaryIdentity::from_build_id).or_else(stamp);
        Self { path, identity, is_program: object.name.is_empty() }
    }
}

fn mapped_path(address: usize) -> Option<String> {
    let maps = std::fs::read("/proc/thread-self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&address).then_some(line[line.find('/')?..].to_owned())
    })
}

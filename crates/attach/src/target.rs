//! Looks at a process without touching it, and refuses one that is no fit.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use crate::image::Image;
use crate::process::{Mapping, Memory, Pid};
use crate::{Error, permission};

const SECCOMP_STRICT: &str = "1";
/// A damaged list of libraries may be a circle.
const MAX_LIBRARIES: usize = 4096;

/// A process that may be traced, uses glibc and has loaded the CUDA driver.
pub struct Target {
    pub(crate) pid: Pid,
    pub(crate) memory: Memory,
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) entry_point: u64,
}

impl Target {
    pub fn open(pid: u32) -> Result<Self, Error> {
        let pid = Pid(pid);
        let status = pid.status().map_err(|_| Error::NoProcess)?;
        match (status.numbers("Tgid").next(), status.field("State").chars().next()) {
            (Some(process), _) if process != pid.0 => return Err(Error::Thread(process)),
            (_, Some('Z')) if pid.threads().len() > 1 => return Err(Error::NoMainThread),
            (_, Some('Z' | 'X')) => return Err(Error::Ended),
            (_, Some('T')) => return Err(Error::Stopped),
            _ => {}
        }
        let memory = Memory::open(pid).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Error::NotPermitted(permission::explain(pid)),
            _ => Error::NoGlibc,
        })?;
        let mappings = pid.mappings()?;
        let has = |stem| mappings.iter().any(|mapping| mapping.is_named(stem));
        if has("ld-musl-x86_64") || mappings.iter().any(|mapping| mapping.path.ends_with("musl/libc.so")) {
            return Err(Error::Musl);
        } else if !has("libc") || !mappings.iter().any(Mapping::is_loader) {
            return Err(Error::NoGlibc);
        } else if !has("libcuda") {
            return Err(Error::NoCuda { children: with_cuda_below(pid) });
        }
        let entry_point = pid.entry_point().ok_or(Error::Ended)?;
        let own = Image::around(entry_point, &mappings, &memory).and_then(|program| program.exports(&memory));
        let guards = [
            (status.field("Seccomp") == SECCOMP_STRICT, "strict seccomp"),
            (status.field("x86_Thread_features").contains("shstk"), "a shadow stack"),
            (mappings.iter().any(Mapping::is_sanitizer), "a sanitizer"),
            (
                own.is_some_and(|exports| exports.find("pthread_create").is_some()),
                "its own pthread_create, as a sanitizer has",
            ),
        ];
        if let Some((_, guard)) = guards.into_iter().find(|(is_on, _)| *is_on) {
            return Err(Error::Guarded(guard));
        }
        Ok(Self { pid, memory, entry_point, mappings })
    }

    /// Its root folder, if it sees other files than this process does.
    pub fn own_root(&self) -> Option<File> {
        let identity = |pid: Pid| {
            ["ns/mnt", "root"]
                .map(|name| pid.path(name).metadata().ok().map(|found| (found.dev(), found.ino())))
        };
        (identity(self.pid) != identity(Pid(std::process::id())))
            .then(|| File::open(self.pid.path("root")).ok())?
    }

    pub(crate) fn image_at(&self, address: u64) -> Option<Image> {
        Image::around(address, &self.mappings, &self.memory)
    }

    pub(crate) fn images(&self, is_wanted: impl Fn(&Mapping) -> bool) -> impl Iterator<Item = Image> {
        let wanted = self.mappings.iter().filter(move |mapping| mapping.is_code && is_wanted(mapping));
        // A segment need not begin where its first page does.
        wanted.filter_map(|mapping| {
            (0..16).find_map(|part| {
                self.image_at(mapping.range.start + (mapping.range.end - mapping.range.start) / 16 * part)
            })
        })
    }

    /// The parts of the libc that the program itself uses. An audit library comes with another.
    pub(crate) fn libc(&self) -> Vec<Image> {
        const FIRST_LIBRARY: u64 = 8;
        const NEXT_LIBRARY: u64 = 24;
        let list =
            self.images(Mapping::is_loader).find_map(|loader| loader.exports(&self.memory)?.find("_r_debug"));
        let follow = |from: u64, field| self.memory.word(from + field).filter(|next| *next != 0);
        let libraries = std::iter::successors(list.and_then(|list| follow(list, FIRST_LIBRARY)), |library| {
            follow(*library, NEXT_LIBRARY)
        });
        let biases: Vec<_> =
            libraries.take(MAX_LIBRARIES).filter_map(|library| self.memory.word(library)).collect();
        self.images(Mapping::is_libc).filter(|image| biases.contains(&image.bias)).collect()
    }
}

/// A launcher's or a server's workers are the ones that use the GPU.
fn with_cuda_below(parent: Pid) -> Vec<u32> {
    let has_cuda =
        |pid: Pid| pid.mappings().is_ok_and(|all| all.iter().any(|mapping| mapping.is_named("libcuda")));
    parent
        .children()
        .into_iter()
        .flat_map(|child| if has_cuda(child) { vec![child.0] } else { with_cuda_below(child) })
        .collect()
}

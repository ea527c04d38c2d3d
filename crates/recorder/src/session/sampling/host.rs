//! The process's host memory, and its cgroup's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use vramtrace_format::{Bytes, HostSample};

use crate::os::KeptFile;

/// Version 1 of cgroups spells "no limit" as a number near the largest.
const NO_LIMIT: u64 = 1 << 62;
const STATUS: &str = "/proc/thread-self/status";

pub struct HostMemory {
    status: KeptFile,
    /// The files that hold the cgroup's usage and its limit.
    cgroup: Option<[KeptFile; 2]>,
}

impl HostMemory {
    pub fn find() -> Self {
        let membership = fs::read_to_string("/proc/thread-self/cgroup").unwrap_or_default();
        Self::of(&membership, Path::new("/sys/fs/cgroup"))
    }

    fn of(membership: &str, root: &Path) -> Self {
        let cgroup = cgroup_files(membership, root).map(|paths| paths.map(KeptFile::new));
        Self { status: KeptFile::new(STATUS.into()), cgroup }
    }

    fn sample(&mut self) -> Option<HostSample> {
        let (resident, anonymous) = resident_and_anonymous(&self.status.read()?)?;
        let mut number = |file: usize| self.cgroup.as_mut()?[file].read()?.trim().parse().ok();
        Some(HostSample {
            resident,
            anonymous,
            recorders: Bytes(0),
            cgroup_used: number(0).map(Bytes),
            cgroup_limit: number(1).filter(|limit| *limit < NO_LIMIT).map(Bytes),
        })
    }
}

fn resident_and_anonymous(status: &str) -> Option<(Bytes, Bytes)> {
    let kibibytes = |field: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(Bytes(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10))
    };
    let resident = kibibytes("VmRSS:")?;
    Some((resident, kibibytes("RssAnon:").unwrap_or(resident)))
}

/// The host memory that the recorder takes for debug information, which must not be reported as the
/// program's growth.
#[derive(Default)]
pub struct OwnMemory(Mutex<Bytes>);

impl OwnMemory {
    /// Counts the change in the process's memory during `work` as the recorder's.
    #[cfg(feature = "symbols")]
    pub fn charge<T>(&self, work: impl FnOnce() -> T) -> T {
        let measure = || resident_and_anonymous(&fs::read_to_string(STATUS).ok()?);
        let (mut own, before) = (crate::os::lock(&self.0), measure());
        let outcome = work();
        if let Some(((_, before), (_, after))) = before.zip(measure()) {
            *own = *own + after - before;
        }
        outcome
    }

    /// Runs `release`, then has libc return the freed memory to the system.
    #[cfg(feature = "symbols")]
    pub fn give_back(&self, release: impl FnOnce()) {
        /// Trimming briefly locks each of the program's heaps, so it is done only for a large amount.
        const WORTH_TRIMMING: Bytes = Bytes(8 << 20);
        self.charge(release);
        if *crate::os::lock(&self.0) >= WORTH_TRIMMING {
            self.charge(crate::os::trim_heaps);
        }
    }

    /// `None` while the recorder's own share is changing.
    pub fn sample(&self, host: &mut HostMemory) -> Option<HostSample> {
        let own = self.0.try_lock().ok()?;
        Some(HostSample { recorders: *own, ..host.sample()? })
    }
}

fn cgroup_files(membership: &str, root: &Path) -> Option<[PathBuf; 2]> {
    membership.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, names) = match controllers {
            "" => (root.to_owned(), ["memory.current", "memory.max"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), ["memory.usage_in_bytes", "memory.limit_in_bytes"])
            }
            _ => return None,
        };
        // In a container, the mount is often the group itself.
        let dirs = [mount.join(group.trim_start_matches('/')), mount];
        dirs.into_iter().map(|dir| names.map(|name| dir.join(name))).find(|[usage, _]| usage.exists())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cgroup_is_found_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("app/memory.current", "7"),
            ("app/memory.max", "max"),
            ("memory/memory.usage_in_bytes", "8"),
            ("memory/memory.limit_in_bytes", "9"),
        ];
        for (name, value) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, value)).unwrap();
        }
        let figures = |membership| {
            let sample = HostMemory::of(membership, root.path()).sample().unwrap();
            (sample.cgroup_used, sample.cgroup_limit)
        };
        assert_eq!(figures("0::/app\n"), (Some(Bytes(7)), None));
        assert_eq!(figures("5:cpu:/x\n4:memory:/docker/1\n0::/\n"), (Some(Bytes(8)), Some(Bytes(9))));
        assert_eq!(figures("0::/absent\n"), (None, None));
    }
}

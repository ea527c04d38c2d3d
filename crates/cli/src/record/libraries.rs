//! Unpacks the preload library and the simulator to where the dynamic loader can map them.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::unix::{is_mounted_noexec, user_id};
use crate::terminal::say;

pub const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libvramtrace_preload.so"));
const SIMULATOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libvramtrace_sim.so"));
const PRELOAD_NAME: &str = "libvramtrace_preload.so";
const SIMULATOR_NAME: &str = "libcuda.so.1";
const TOOLKIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libvramtrace_toolkit.so"));
const TOOLKIT_VERSIONS: &str = include_str!("../../toolkit-versions.map");

/// These are links, not copies, so that they are one library with one state.
const SIMULATOR_ALIASES: [&str; 11] = [
    "libcuda.so",
    "libnvidia-ml.so",
    "libnvidia-ml.so.1",
    "libcudart.so",
    "libcublas.so",
    "libcublasLt.so",
    "libcurand.so",
    "libnvrtc.so",
    "libcudnn.so",
    "libnccl.so",
    "libnccl.so.2",
];

/// The unpacked libraries. They stay on disk after the command ends, because the program's children may
/// start later.
pub struct Libraries {
    dir: PathBuf,
}

impl Libraries {
    pub fn unpack() -> Result<Self> {
        let version = format!(
            "{}-{:08x}{:08x}",
            env!("CARGO_PKG_VERSION"),
            crc32fast::hash(PRELOAD),
            crc32fast::hash(SIMULATOR)
        );
        first_usable_dir(|base| {
            let is_separator = |byte: &u8| b": ;$".contains(byte);
            ensure!(
                !base.as_os_str().as_encoded_bytes().iter().any(is_separator),
                "the dynamic loader cannot use a path with a colon, semicolon, space or dollar sign"
            );
            ensure!(!is_mounted_noexec(base), "the folder is mounted noexec");
            let libraries = Self { dir: base.join(&version) };
            libraries.write()?;
            Ok(libraries)
        })
    }

    pub fn preload(&self) -> PathBuf {
        self.dir.join(PRELOAD_NAME)
    }

    pub fn simulator_dir(&self) -> PathBuf {
        self.dir.join("simulator")
    }

    fn write(&self) -> io::Result<()> {
        let simulator_dir = self.simulator_dir();
        DirBuilder::new().recursive(true).mode(0o755).create(&simulator_dir)?;
        write_if_different(&self.dir, PRELOAD_NAME, PRELOAD)?;
        write_if_different(&simulator_dir, SIMULATOR_NAME, SIMULATOR)?;
        // These are copies, so that the simulator can tell which of them the program has loaded.
        for name in TOOLKIT_VERSIONS.lines().filter_map(|line| line.strip_suffix(" {};")) {
            write_if_different(&simulator_dir, name, TOOLKIT)?;
        }
        for alias in SIMULATOR_ALIASES {
            match symlink(SIMULATOR_NAME, simulator_dir.join(alias)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// A folder that only this user can write to.
pub fn private_dir() -> Result<PathBuf> {
    first_usable_dir(|dir| Ok(dir.to_owned()))
}

fn first_usable_dir<T>(attempt: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let personal =
        [cache, variable("XDG_RUNTIME_DIR")].into_iter().flatten().map(|dir| dir.join("vramtrace"));
    let common = [variable("TMPDIR"), Some("/tmp".into()), Some("/var/tmp".into())].into_iter().flatten();
    let dirs: Vec<_> =
        personal.chain(common.map(|dir| dir.join(format!("vramtrace-{}", user_id())))).collect();
    let mut failures = Vec::new();
    for dir in &dirs {
        let private = check_parents(dir).and_then(|()| make_private(dir));
        let outcome = private.and_then(|dir| check_parents(&dir).and_then(|()| attempt(&dir)));
        match outcome.with_context(|| dir.display().to_string()) {
            Ok(value) => return Ok(value),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    // In a container, the only writable folder may be a volume that is open to all.
    for dir in &dirs {
        if let Ok(value) = make_private(dir).and_then(|dir| attempt(&dir)) {
            say(format_args!("there is no private folder, so another user could replace {}", dir.display()));
            return Ok(value);
        }
    }
    Err(anyhow!(
        "no folder for vramtrace's libraries; set XDG_CACHE_HOME to one. Tried {}",
        failures.join("; ")
    ))
}

/// Whoever can rename a folder above `dir` can put another in its place.
fn check_parents(dir: &Path) -> Result<()> {
    const STICKY: u32 = 0o1000;
    // In a user namespace, root's files have another owner.
    let trusted = [user_id(), 0, fs::metadata("/")?.uid()];
    for (parent, found) in
        dir.ancestors().skip(1).filter_map(|parent| Some((parent, parent.metadata().ok()?)))
    {
        ensure!(
            trusted.contains(&found.uid()) && (found.mode() & 0o022 == 0 || found.mode() & STICKY != 0),
            "another user could change {}",
            parent.display()
        );
    }
    Ok(())
}

/// Creates `dir`, checks that only this user can change it, and returns its path without links.
fn make_private(dir: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o755).create(dir)?;
    let found = fs::symlink_metadata(dir)?;
    ensure!(
        found.is_dir() && found.uid() == user_id() && found.mode() & 0o022 == 0,
        "another user could change the folder"
    );
    Ok(dir.canonicalize()?)
}

/// Replaces by renaming, since a running program may have the old file mapped.
fn write_if_different(dir: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    if fs::read(dir.join(name)).is_ok_and(|found| found == contents) {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(dir.join(name))?;
    Ok(())
}

//! What Linux says of a process. Every read can fail, since it may end or be another user's.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// Where the NVIDIA device files are, if not in `/dev`.
pub const DEVICE_FOLDER_VARIABLE: &str = "VRAMTRACE_DEVICE_FOLDER";

const TICKS_PER_SECOND: f64 = 100.0;
const MAX_COMMAND_CHARS: usize = 1024;
const FORKED_WITHOUT_EXEC: u64 = 0x40;
const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Identity {
    pub pid: u32,
    pub name: String,
    pub user: String,
    /// With its arguments.
    pub command: String,
    pub parent_pid: u32,
    /// The start of its ID.
    pub container: Option<String>,
    #[serde(skip)]
    pub user_id: u32,
    /// Since the machine booted.
    #[serde(skip)]
    pub started_ticks: u64,
    /// It is a copy of its first parent, and has run no other program.
    #[serde(skip)]
    pub is_bare_fork: bool,
}

fn path(pid: u32, file: &str) -> PathBuf {
    format!("/proc/{pid}/{file}").into()
}

fn read(pid: u32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path(pid, file)).ok()?).into_owned())
}

/// Its name, and the fields of `stat` from its state on. `None` for one that has ended.
fn stat(pid: u32) -> Option<(String, Vec<String>)> {
    let stat = read(pid, "stat")?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<_> = rest.split_whitespace().map(str::to_owned).collect();
    // A leader that has exited before its threads is a zombie too.
    (fields.first()? != "Z" || fields.get(17)? != "1").then(|| (name.to_owned(), fields))
}

/// Tells a process from a later one with its ID.
pub fn started_ticks(pid: u32) -> Option<u64> {
    stat(pid)?.1.get(19)?.parse().ok()
}

impl Identity {
    pub fn of(pid: u32) -> Option<Self> {
        let ((name, fields), status) = (stat(pid)?, read(pid, "status")?);
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let first_of = |key: &str| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<u32>().ok())
        };
        // Some drivers list a process under the ID of the thread that made its context.
        if let Some(leader) = first_of("Tgid:").filter(|leader| *leader != pid) {
            return Self::of(leader);
        }
        let user_id = first_of("Uid:")?;
        let arguments: String = read(pid, "cmdline")?
            .trim_end_matches('\0')
            .replace('\0', " ")
            .chars()
            .take(MAX_COMMAND_CHARS)
            .collect();
        Some(Self {
            pid,
            user: uzers::get_user_by_uid(user_id)
                .map_or(user_id.to_string(), |user| user.name().to_string_lossy().into_owned()),
            command: if arguments.is_empty() { name.clone() } else { arguments },
            name,
            parent_pid: number(1)? as u32,
            container: read(pid, "cgroup").as_deref().and_then(container_in),
            user_id,
            started_ticks: number(19)?,
            is_bare_fork: number(6)? & FORKED_WITHOUT_EXEC != 0,
        })
    }

    pub fn age_seconds(&self) -> Option<f64> {
        let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split_whitespace().next()?.parse().ok()?;
        Some((uptime - self.started_ticks as f64 / TICKS_PER_SECOND).max(0.0))
    }
}

/// Docker, containerd, CRI-O and Podman all name a cgroup after the container's 64 digits.
fn container_in(cgroups: &str) -> Option<String> {
    cgroups
        .split(|character: char| !character.is_ascii_hexdigit())
        .rfind(|word| word.len() == 64)
        .map(|id| id[..12].to_owned())
}

pub fn program(pid: u32) -> Option<PathBuf> {
    fs::read_link(path(pid, "exe")).ok()
}

pub fn all_pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Each descriptor's number and target.
fn open_files(pid: u32) -> std::io::Result<impl Iterator<Item = (String, PathBuf)>> {
    let entries = fs::read_dir(path(pid, "fd"))?.flatten();
    Ok(entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, fs::read_link(entry.path()).ok()?))))
}

/// The names of the NVIDIA device files that it has open, and of WSL2's.
pub fn open_devices(pid: u32) -> std::io::Result<Vec<String>> {
    let folder = std::env::var_os(DEVICE_FOLDER_VARIABLE).and_then(|folder| fs::canonicalize(folder).ok());
    let device = |(_, target): (String, PathBuf)| {
        let name = target.strip_prefix(folder.as_deref().unwrap_or(Path::new("/dev"))).ok()?.to_str()?;
        (name.starts_with("nvidia") || name == "dxg").then(|| name.to_owned())
    };
    Ok(open_files(pid)?.filter_map(device).collect())
}

/// A path to the snapshot that is being written of it, which works from outside its container too.
pub fn recording_of(pid: u32) -> Option<PathBuf> {
    written_by(pid).or_else(|| written_by(attached_to(pid)?))
}

/// The `vramtrace attach` that writes its recording. The two have one file in memory open.
fn attached_to(pid: u32) -> Option<u32> {
    let is_a_spool =
        |target: &PathBuf| target.as_os_str().as_encoded_bytes().starts_with(b"/memfd:vramtrace-spool-");
    let spool = open_files(pid).ok()?.map(|(_, target)| target).find(is_a_spool)?;
    let has_it =
        |other: &u32| open_files(*other).is_ok_and(|mut files| files.any(|(_, target)| target == spool));
    all_pids().into_iter().filter(has_it).find(|other| written_by(*other).is_some())
}

fn written_by(pid: u32) -> Option<PathBuf> {
    let lock = format!(" {}", vramtrace_format::IN_USE_LOCK_OFFSET);
    let is_recording = |(number, target): &(String, PathBuf)| {
        let is_file = target.is_absolute() && !target.starts_with("/dev/nvidia");
        is_file
            && read(pid, &format!("fdinfo/{number}")).is_some_and(|info| {
                info.lines().any(|line| line.starts_with("lock:") && line.contains(&lock))
            })
    };
    open_files(pid).ok()?.find(is_recording).map(|(number, _)| path(pid, &format!("fd/{number}")))
}

/// WSL2 reaches the GPU through a device file of its own, which its containers get too.
pub fn is_under_wsl() -> bool {
    std::env::var_os(DEVICE_FOLDER_VARIABLE).map_or("/dev".into(), PathBuf::from).join("dxg").exists()
}

/// If so, NVML's process IDs may be the host's.
pub fn is_in_container() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() != HOST_PID_NAMESPACE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_found_in_any_runtimes_cgroup() {
        let id = "0123456789abcdef".repeat(4);
        for cgroup in
            [format!("0::/system.slice/docker-{id}.scope\n"), format!("4:cpu:/kubepods/pod12-ab/{id}\n")]
        {
            assert_eq!(container_in(&cgroup).as_deref(), Some("0123456789ab"));
        }
        assert_eq!(container_in("0::/user.slice/user-1000.slice/session-3.scope\n"), None);
    }
}

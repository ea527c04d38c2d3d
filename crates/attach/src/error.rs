//! Why a process is not attached to, and what to do about it.

use std::io;

const UNDER_RECORD: &str = "Start it under `vramtrace record` instead";

/// Each is to follow "cannot attach to process N: ".
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no such process here. In a container, nvidia-smi may show the host's IDs: take the ID from `ps`"
    )]
    NoProcess,
    #[error("that is a thread of process {0}. Give the process's ID")]
    Thread(u32),
    #[error("it has ended")]
    Ended,
    #[error("its main thread has ended, so /proc no longer shows its memory. {UNDER_RECORD}")]
    NoMainThread,
    #[error("it is stopped. Let it go on first, with `kill -CONT`")]
    Stopped,
    #[error("process {0}, such as a debugger or strace, is tracing it. End that first")]
    Traced(u32),
    #[error("{0}")]
    NotPermitted(String),
    #[error(
        "it is statically linked, or not built for 64-bit glibc, so it cannot load the recorder. Link it dynamically against glibc"
    )]
    NoGlibc,
    #[error(
        "it uses musl, and the recorder needs glibc. Build it for a glibc target, such as x86_64-unknown-linux-gnu"
    )]
    Musl,
    #[error("it has not loaded the CUDA driver (libcuda.so.1). {}", with_cuda(.children))]
    NoCuda { children: Vec<u32> },
    #[error("it runs with {0}, which a thread that is started from outside could upset. {UNDER_RECORD}")]
    Guarded(&'static str),
    #[error("its libc has no {0}. {UNDER_RECORD}")]
    MissingFunction(&'static str),
    #[error("its binaries have no unused room for the code that starts the recorder. {UNDER_RECORD}")]
    NoRoom,
    #[error(
        "for {seconds} s, no thread was at a point where it can safely start another: the last one that was looked at {why}. The process runs on. Start it under `vramtrace record`, or try again when it is less busy"
    )]
    NoSafePoint { seconds: u64, why: &'static str },
    #[error(
        "it started no thread for the recorder. It may be frozen, or at its limit on threads or open files"
    )]
    NoThread,
    #[error("it cannot load the recorder: {0}. {UNDER_RECORD}")]
    CannotLoad(String),
    #[error("{0}")]
    Refused(String),
    #[error(
        "the recorder did not answer within {0} s, and will not record. Another thread may be loading a library: try again"
    )]
    NoAnswer(u64),
    #[error("interrupted. The process runs on")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn with_cuda(children: &[u32]) -> String {
    match children {
        [] => "Attach once it has, and to the process that `vramtrace gpus` lists".to_owned(),
        _ => format!(
            "These of its children have: {}",
            Vec::from_iter(children.iter().map(u32::to_string)).join(", ")
        ),
    }
}

//! The errors that may pass, so that a write is worth trying again.

use std::io::{self, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoSpace,
    NoDescriptor,
    /// A process may give up its privileges for a while.
    NoPermission,
}

impl Obstacle {
    pub fn of(error: &io::Error) -> Option<Self> {
        match (error.kind(), error.raw_os_error()) {
            (ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _) => Some(Self::NoSpace),
            (ErrorKind::PermissionDenied, _) => Some(Self::NoPermission),
            // After `EBADF`, the program has closed the file, which the next try opens again.
            (_, Some(libc::EMFILE | libc::ENFILE | libc::EBADF)) => Some(Self::NoDescriptor),
            _ => None,
        }
    }
}

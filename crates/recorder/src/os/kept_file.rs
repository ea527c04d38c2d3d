//! A file of the kernel's that is read again and again.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

/// Longer than a process's `status`, which grows with the number of CPUs and groups.
const MAX_BYTES: usize = 16 << 10;

type Inode = (u64, u64);

/// It stays open. Each `open` takes the lowest free descriptor, which the program may have just closed in
/// order to get it again, as in `close(0); open("/dev/null")`.
pub struct KeptFile {
    path: PathBuf,
    open: Option<(File, Inode)>,
}

impl KeptFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: None }
    }

    pub fn read(&mut self) -> Option<String> {
        self.let_go_if_closed();
        if self.open.is_none() {
            let file = File::open(&self.path).ok()?;
            // A cloned descriptor is numbered 3 or above.
            let file = if file.as_raw_fd() <= libc::STDERR_FILENO { file.try_clone().ok()? } else { file };
            self.open = inode(&file).map(|inode| (file, inode));
        }
        let mut bytes = [0; MAX_BYTES];
        let length = self.open.as_ref()?.0.read_at(&mut bytes, 0).ok()?;
        // The bytes may be from a file of the program's.
        self.let_go_if_closed();
        self.open.as_ref().map(|_| String::from_utf8_lossy(&bytes[..length]).into_owned())
    }

    /// A daemon may close every descriptor, and open a file of its own under the same number.
    fn let_go_if_closed(&mut self) {
        std::mem::forget(self.open.take_if(|(file, opened)| inode(file) != Some(*opened)));
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        self.let_go_if_closed();
    }
}

fn inode(file: &File) -> Option<Inode> {
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

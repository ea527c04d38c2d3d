//! Memory that the process uses and did not allocate: registered host memory and IPC imports.
//! An import has the exporter's size, and not its contents.

use std::collections::HashMap;

use super::{Handle, Location, Simulator};
use crate::error::{Error, Result};

/// The contents of a `CUipcMemHandle`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct IpcHandle {
    exporter: u64,
    address: u64,
    size: u64,
    padding: [u64; 5],
}

#[derive(Default)]
pub struct Sharing {
    /// The size and the context of each registered range.
    registered: HashMap<u64, (u64, Handle)>,
    /// The address of each import, and how often it has been opened.
    imports: HashMap<IpcHandle, (u64, u32)>,
}

impl Simulator {
    pub fn register_host_memory(&mut self, address: u64, size: u64) -> Result {
        let context = self.current_context()?;
        if address == 0 || size == 0 {
            return Err(Error::InvalidValue);
        }
        if self.sharing.registered.contains_key(&address) {
            return Err(Error::AlreadyRegistered);
        }
        self.sharing.registered.insert(address, (size, context));
        self.account(Location::Host).allocate(size);
        Ok(())
    }

    pub fn unregister_host_memory(&mut self, address: u64) -> Result {
        let (size, _) = self.sharing.registered.remove(&address).ok_or(Error::InvalidValue)?;
        self.account(Location::Host).free(size);
        Ok(())
    }

    pub(super) fn unregister_all_of(&mut self, context: Handle) {
        for (_, (size, _)) in self.sharing.registered.extract_if(|_, (_, owner)| *owner == context) {
            self.books.pinned_host.free(size);
        }
    }

    pub fn export(&self, address: u64) -> Result<IpcHandle> {
        let (address, size) = self.extent_of(address)?;
        Ok(IpcHandle { exporter: std::process::id().into(), address, size, padding: [0; 5] })
    }

    pub fn open_import(&mut self, handle: IpcHandle) -> Result<u64> {
        if handle.exporter == u64::from(std::process::id()) || handle.size == 0 {
            return Err(Error::InvalidContext);
        }
        let known = self
            .sharing
            .imports
            .get(&handle)
            .copied()
            .filter(|(address, _)| self.allocations.contains_key(address));
        let (address, opened) = known.map_or_else(|| Ok((self.allocate_import(handle.size)?, 0)), Ok)?;
        self.sharing.imports.insert(handle, (address, opened + 1));
        Ok(address)
    }

    pub fn close_import(&mut self, address: u64) -> Result {
        let (_, opened) = self
            .sharing
            .imports
            .values_mut()
            .find(|(start, _)| *start == address)
            .ok_or(Error::InvalidValue)?;
        *opened -= 1;
        if *opened == 0 {
            self.sharing.imports.retain(|_, (_, opened)| *opened > 0);
            self.release(address);
        }
        Ok(())
    }
}

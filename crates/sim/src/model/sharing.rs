//! Memory that the process uses and did not allocate: registered host memory and IPC imports.
//! An import has the exporter's size, and not its contents. It keeps the exporter's memory on the card.

use std::collections::HashMap;

use super::heap::BLOCK;
use super::{Handle, Location, Simulator};
use crate::error::{Error, Result};
use crate::shares::SharedBlock;

/// The contents of a `CUipcMemHandle`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct IpcHandle {
    block: SharedBlock,
    size: u64,
    padding: [u64; 3],
}

#[derive(Default)]
pub struct Sharing {
    /// The size and the context of each registered range.
    registered: HashMap<u64, (u64, Handle)>,
    /// By address.
    exports: HashMap<u64, SharedBlock>,
    /// The block at each imported address, and how often it has been opened.
    imports: HashMap<u64, (SharedBlock, u32)>,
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

    /// A block at an address that was exported before gets a new handle.
    pub fn export(&mut self, address: u64) -> Result<IpcHandle> {
        let (address, size) = self.extent_of(address)?;
        let Location::Device(device) = self.location_of(address)? else { return Err(Error::InvalidValue) };
        if !self.sharing.exports.contains_key(&address) {
            let block = SharedBlock {
                owner: std::process::id().into(),
                number: self.new_handle().0 as u64,
                card: self.card(device).0 as u64,
                bytes: if size > BLOCK / 2 { size.next_multiple_of(BLOCK) } else { size },
            };
            self.sharing.exports.insert(address, block);
            self.machine.share(|shares| _ = shares.exports.insert(block));
        }
        Ok(IpcHandle { block: self.sharing.exports[&address], size, padding: [0; _] })
    }

    pub fn open_import(&mut self, IpcHandle { block, size, .. }: IpcHandle) -> Result<u64> {
        if block.owner == u64::from(std::process::id()) || size == 0 {
            return Err(Error::InvalidContext);
        }
        if let Some((address, (_, opened))) =
            self.sharing.imports.iter_mut().find(|(_, (own, _))| *own == block)
        {
            *opened += 1;
            return Ok(*address);
        }
        let address = self.allocate_import(size)?;
        self.sharing.imports.insert(address, (block, 1));
        self.machine.share(|shares| _ = shares.imports.insert(block));
        Ok(address)
    }

    pub fn close_import(&mut self, address: u64) -> Result {
        let (_, opened) = self.sharing.imports.get_mut(&address).ok_or(Error::InvalidValue)?;
        *opened -= 1;
        if *opened == 0 {
            self.release(address);
        }
        Ok(())
    }

    /// For a block that goes, whether it is shared or not.
    pub(super) fn stop_sharing(&mut self, address: u64) {
        if let Some(block) = self.sharing.exports.remove(&address) {
            self.machine.share(|shares| _ = shares.exports.remove(&block));
        } else if let Some((block, _)) = self.sharing.imports.remove(&address) {
            self.machine.share(|shares| _ = shares.imports.remove(&block));
        }
    }
}

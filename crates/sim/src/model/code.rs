//! Modules and their kernels, and the memory that they take.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use super::{Device, Handle, Resource, Simulator};
use crate::awkward::Habit;
use crate::error::{Error, Result};
use crate::image::{Layouts, Parameter};

/// What a module takes, and each of its kernels once it has been launched.
const PIECE_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub struct Code {
    modules: HashMap<Handle, Module>,
    /// The module of each kernel that has been looked up, and not launched yet.
    unlaunched: HashMap<Handle, Handle>,
    /// Of each kernel that has been looked up, if its module said.
    parameters: HashMap<Handle, Vec<Parameter>>,
}

struct Module {
    device: Device,
    bytes: u64,
    kernels: HashMap<CString, Handle>,
    layouts: Layouts,
}

impl Simulator {
    pub fn load_module(&mut self, layouts: Layouts) -> Result<Handle> {
        let device = self.current_device()?;
        let bytes = self.take_for_code(device)?;
        let module = self.create(Resource::Module)?;
        self.code.modules.insert(module, Module { device, bytes, kernels: HashMap::new(), layouts });
        Ok(module)
    }

    pub fn unload_module(&mut self, module: Handle) -> Result {
        self.destroy(Resource::Module, module).map(|()| self.release_code(module))
    }

    /// The same name gives the same handle.
    pub fn kernel(&mut self, module: Handle, name: &CStr) -> Result<Handle> {
        let known = self.code.modules.get(&module).ok_or(Error::InvalidHandle)?.kernels.get(name);
        if let Some(kernel) = known {
            return Ok(*kernel);
        }
        let kernel = self.new_handle();
        self.code
            .modules
            .entry(module)
            .and_modify(|module| _ = module.kernels.insert(name.to_owned(), kernel));
        self.code.unlaunched.insert(kernel, module);
        let layout = self.code.modules[&module].layouts.get(name.to_bytes());
        self.code.parameters.extend(layout.map(|parameters| (kernel, parameters.clone())));
        Ok(kernel)
    }

    pub fn parameters(&self, kernel: Handle) -> Option<&[Parameter]> {
        self.code.parameters.get(&kernel).map(Vec::as_slice)
    }

    /// A kernel is loaded at its first launch.
    pub fn load_kernel(&mut self, kernel: Handle) -> Result {
        let Some(module) = self.code.unlaunched.get(&kernel).copied() else { return Ok(()) };
        let bytes = self.take_for_code(self.code.modules[&module].device)?;
        self.code.modules.entry(module).and_modify(|module| module.bytes += bytes);
        self.code.unlaunched.remove(&kernel);
        Ok(())
    }

    /// After a context has gone, with its resources.
    pub(super) fn release_orphaned_code(&mut self) {
        let orphans = self.code.modules.keys().filter(|module| !self.resources.contains_key(module));
        orphans.copied().collect::<Vec<_>>().into_iter().for_each(|module| self.release_code(module));
    }

    pub(super) fn code_bytes(&self, device: Device) -> u64 {
        self.code.modules.values().filter(|module| module.device == device).map(|module| module.bytes).sum()
    }

    fn take_for_code(&mut self, device: Device) -> Result<u64> {
        let bytes = if Habit::CodeTakesMemory.is_on() { PIECE_BYTES } else { 0 };
        self.machine.reserve(self.card(device), bytes).then_some(bytes).ok_or(Error::OutOfMemory)
    }

    fn release_code(&mut self, module: Handle) {
        let Some(Module { device, bytes, kernels, .. }) = self.code.modules.remove(&module) else { return };
        for kernel in kernels.values() {
            self.code.unlaunched.remove(kernel);
            self.code.parameters.remove(kernel);
        }
        self.machine.release(self.card(device), bytes);
    }
}

//! Green contexts: parts of a device's primary context, each with a handle of its own.

use super::context::Context;
use super::{Device, Handle, Resource, Simulator};
use crate::error::{Error, Result};

const GREEN_CONTEXT_BYTES: u64 = 4 << 20;

impl Simulator {
    /// It retains the primary context.
    pub fn create_green_context(&mut self, device: Device) -> Result<Handle> {
        self.retain_primary(device)?;
        if !self.machine.reserve(self.card(device), GREEN_CONTEXT_BYTES) {
            return self.release_primary(device).and(Err(Error::OutOfMemory));
        }
        let (green, context) = (self.new_handle(), self.new_handle());
        self.contexts.insert(context, Context { device, green: Some(green), bytes: GREEN_CONTEXT_BYTES });
        Ok(green)
    }

    /// What was made in it belongs to the primary context, and goes only with that.
    pub fn destroy_green_context(&mut self, green: Handle) -> Result {
        let handle = self.context_of_green(green)?;
        let context = self.contexts.get_mut(&handle).ok_or(Error::InvalidContext)?;
        let (device, bytes) = (context.device, std::mem::take(&mut context.bytes));
        self.machine.release(self.card(device), bytes);
        self.release_primary(device)
    }

    /// The handle by which calls that take a `CUcontext` know it.
    pub fn context_of_green(&self, green: Handle) -> Result<Handle> {
        let found =
            self.contexts.iter().find(|(_, context)| context.green == Some(green) && context.bytes > 0);
        found.map(|(handle, _)| *handle).ok_or(Error::InvalidContext)
    }

    /// A context's primary and green contexts, or itself and a null handle if it is not green.
    pub fn split_context(&self, handle: Handle) -> Result<(Handle, Handle)> {
        let context = self.contexts.get(&handle).ok_or(Error::InvalidContext)?;
        let primary = self.gpus[context.device.0].primary_context;
        Ok(context.green.map_or((handle, Handle(0)), |green| (primary, green)))
    }

    pub fn create_green_stream(&mut self, green: Handle) -> Result<Handle> {
        let (context, stream) = (self.context_of_green(green)?, self.new_handle());
        self.resources.insert(stream, (Resource::Stream, context));
        self.order.make_non_blocking(stream);
        Ok(stream)
    }

    pub(super) fn green_contexts_on(&self, device: Device) -> Vec<Handle> {
        let green =
            self.contexts.iter().filter(|(_, context)| context.device == device && context.green.is_some());
        green.map(|(handle, _)| *handle).collect()
    }
}

//! Contexts, each thread's stack of them, and the streams, events and modules that they own.

use std::cell::Cell;

use super::{Device, Handle, Simulator};
use crate::error::{Error, Result};

/// What a context costs on an RTX 3090.
const CONTEXT_BYTES: u64 = 256 << 20;
const MAX_NESTING: usize = 16;

thread_local! {
    /// The current context comes first, and null handles fill the rest. It has no destructor,
    /// so it still works while other thread-locals free their memory.
    static STACK: Cell<[Handle; MAX_NESTING]> = const { Cell::new([Handle(0); MAX_NESTING]) };
}

pub struct Context {
    pub device: Device,
    /// The green context that it stands for.
    pub green: Option<Handle>,
    /// What it takes from the card. Zero for a green context that has been destroyed.
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Stream,
    Event,
    Module,
    Array,
}

/// A stream handle, with the null handle resolved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Legacy,
    PerThread,
    Created(Handle),
}

impl Stream {
    pub fn new(handle: Handle, default: Self) -> Self {
        match handle.0 {
            0 => default,
            1 => Self::Legacy,
            2 => Self::PerThread,
            _ => Self::Created(handle),
        }
    }
}

impl Simulator {
    pub fn create_context(&mut self, device: Device) -> Result<Handle> {
        let context = self.new_handle();
        self.activate(context, device)?;
        self.push_context(context).map(|()| context)
    }

    pub fn destroy_context(&mut self, context: Handle) -> Result {
        let is_created = self.contexts.get(&context).is_some_and(|context| context.green.is_none());
        if self.gpus.iter().any(|gpu| gpu.primary_context == context) || !is_created {
            return Err(Error::InvalidContext);
        }
        self.deactivate(context);
        if self.current_handle() == context {
            self.pop_context()?;
        }
        Ok(())
    }

    pub fn retain_primary(&mut self, device: Device) -> Result<Handle> {
        let context = self.gpus[device.0].primary_context;
        if !self.contexts.contains_key(&context) {
            self.activate(context, device)?;
        }
        self.gpus[device.0].primary_retains += 1;
        Ok(context)
    }

    pub fn release_primary(&mut self, device: Device) -> Result {
        let gpu = &mut self.gpus[device.0];
        gpu.primary_retains = gpu.primary_retains.checked_sub(1).ok_or(Error::InvalidContext)?;
        if gpu.primary_retains == 0 {
            self.reset_primary(device);
        }
        Ok(())
    }

    /// Keeps the retain count.
    pub fn reset_primary(&mut self, device: Device) {
        self.green_contexts_on(device).into_iter().for_each(|context| self.deactivate(context));
        self.deactivate(self.gpus[device.0].primary_context);
    }

    pub fn is_primary_active(&self, device: Device) -> bool {
        self.contexts.contains_key(&self.gpus[device.0].primary_context)
    }

    /// Null if the thread has no context.
    pub fn current_handle(&self) -> Handle {
        STACK.get()[0]
    }

    pub fn current_context(&self) -> Result<Handle> {
        self.current_device().map(|_| self.current_handle())
    }

    pub fn current_device(&self) -> Result<Device> {
        match self.current_handle() {
            Handle(0) => Err(Error::InvalidContext),
            context => self.context_device(context).map_err(|_| Error::ContextDestroyed),
        }
    }

    pub fn context_device(&self, context: Handle) -> Result<Device> {
        self.contexts.get(&context).map(|context| context.device).ok_or(Error::InvalidContext)
    }

    pub fn set_context(&mut self, context: Handle) -> Result {
        if context != Handle(0) {
            self.check_context(context)?;
        }
        let _ = self.pop_context();
        if context == Handle(0) { Ok(()) } else { self.push_context(context) }
    }

    pub fn push_context(&mut self, context: Handle) -> Result {
        self.check_context(context)?;
        let mut stack = STACK.get();
        stack.rotate_right(1);
        if std::mem::replace(&mut stack[0], context) != Handle(0) {
            return Err(Error::NotSupported);
        }
        STACK.set(stack);
        Ok(())
    }

    pub fn pop_context(&mut self) -> Result<Handle> {
        let mut stack = STACK.get();
        let popped = std::mem::take(&mut stack[0]);
        stack.rotate_left(1);
        STACK.set(stack);
        if popped == Handle(0) { Err(Error::InvalidContext) } else { Ok(popped) }
    }

    pub fn create(&mut self, kind: Resource) -> Result<Handle> {
        let (context, handle) = (self.current_context()?, self.new_handle());
        self.resources.insert(handle, (kind, context));
        Ok(handle)
    }

    pub fn destroy(&mut self, kind: Resource, handle: Handle) -> Result {
        self.owner(kind, handle)?;
        if kind == Resource::Stream {
            self.complete_stream(Stream::Created(handle));
        }
        self.order.forget(handle);
        self.resources.remove(&handle);
        Ok(())
    }

    /// The context that a stream, event or module belongs to.
    pub fn owner(&self, kind: Resource, handle: Handle) -> Result<Handle> {
        let found = self.resources.get(&handle).filter(|(found, _)| *found == kind);
        found.map(|(_, context)| *context).ok_or(Error::InvalidHandle)
    }

    pub fn stream_context(&self, stream: Stream) -> Result<Handle> {
        match stream {
            Stream::Created(handle) => self.owner(Resource::Stream, handle),
            Stream::Legacy | Stream::PerThread => self.current_context(),
        }
    }

    pub fn stream_device(&self, stream: Stream) -> Result<Device> {
        self.context_device(self.stream_context(stream)?)
    }

    /// Work is done when it is queued, so a synchronisation only makes freed blocks reusable and shrinks
    /// the pools. `None` stands for all of the context's streams.
    pub fn synchronise(&mut self, context: Handle, stream: Option<Stream>) -> Result {
        let device = self.context_device(context)?;
        self.forbid_waiting(context, stream)?;
        match stream {
            Some(stream) => self.complete_stream(stream),
            None => self.complete_pools(&self.pools_on(device)),
        }
        self.finish_synchronising(device);
        Ok(())
    }

    pub fn synchronise_event(&mut self, event: Handle) -> Result {
        let device = self.context_device(self.owner(Resource::Event, event)?)?;
        self.complete_event(event);
        self.finish_synchronising(device);
        Ok(())
    }

    fn finish_synchronising(&mut self, device: Device) {
        self.books.synchronisations += 1;
        self.trim_pools_to_threshold(device);
    }

    /// A primary context can be made current while it is inactive.
    fn check_context(&self, context: Handle) -> Result {
        let is_primary = self.gpus.iter().any(|gpu| gpu.primary_context == context);
        if is_primary { Ok(()) } else { self.context_device(context).map(drop) }
    }

    fn activate(&mut self, context: Handle, device: Device) -> Result {
        if !self.machine.reserve(self.card(device), CONTEXT_BYTES) {
            return Err(Error::OutOfMemory);
        }
        self.books.contexts_created += 1;
        self.contexts.insert(context, Context { device, green: None, bytes: CONTEXT_BYTES });
        Ok(())
    }

    fn deactivate(&mut self, context: Handle) {
        if let Some(Context { device, bytes, .. }) = self.contexts.remove(&context) {
            self.complete_pools(&self.pools_on(device));
            self.resources.retain(|_, (_, owner)| *owner != context);
            self.release_orphaned_code();
            self.free_owned_by(context);
            self.unregister_all_of(context);
            self.machine.release(self.card(device), bytes);
        }
    }
}

//! Stream capture, and the rules on what may be called meanwhile.

use std::cell::Cell;

use super::{Handle, Resource, Simulator, Stream};
use crate::error::{Error, Result};
use crate::fault::Fault;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

impl CaptureMode {
    pub fn new(code: u32) -> Result<Self> {
        [Self::Global, Self::ThreadLocal, Self::Relaxed]
            .get(code as usize)
            .copied()
            .ok_or(Error::InvalidValue)
    }

    /// Sets the calling thread's mode, and returns the one before.
    pub fn exchange(self) -> Self {
        THREAD_MODE.replace(self)
    }
}

thread_local! {
    static THREAD_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

/// Tells the calling thread from the others.
fn this_thread() -> usize {
    THREAD_MODE.with(|mode| std::ptr::from_ref(mode) as usize)
}

pub struct Capture {
    graph: Handle,
    mode: CaptureMode,
    thread: usize,
    context: Handle,
    /// The stream that began it, then those that joined by waiting for one of its `events`.
    streams: Vec<Handle>,
    events: Vec<Handle>,
    is_invalidated: bool,
}

/// The legacy stream cannot be captured.
pub(super) fn identity(stream: Stream) -> Option<Handle> {
    match stream {
        Stream::Legacy => None,
        Stream::PerThread => Some(Handle(this_thread())),
        Stream::Created(handle) => Some(handle),
    }
}

impl Simulator {
    pub fn begin_capture(&mut self, stream: Stream, mode: CaptureMode) -> Result {
        let context = self.stream_context(stream)?;
        let streams = vec![identity(stream).ok_or(Error::CaptureUnsupported)?];
        if self.capture_of(stream).is_some() {
            return Err(Error::IllegalState);
        }
        let graph = self.create_graph();
        self.captures.push(Capture {
            graph,
            mode,
            thread: this_thread(),
            context,
            streams,
            events: Vec::new(),
            is_invalidated: false,
        });
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Stream) -> Result<Handle> {
        let index = self.captures.iter().position(|capture| Some(capture.streams[0]) == identity(stream));
        let capture = self.captures.remove(index.ok_or(Error::IllegalState)?);
        if capture.is_invalidated {
            self.destroy_graph(capture.graph)?;
            return Err(Error::CaptureInvalidated);
        }
        Ok(capture.graph)
    }

    /// The graph that takes a stream's work in place of the device, if any.
    pub fn capturing_graph(&mut self, stream: Stream) -> Result<Option<Handle>> {
        self.stream_context(stream)?;
        match self.capture_of(stream) {
            Some(capture) if capture.is_invalidated => Err(Error::CaptureInvalidated),
            capture => Ok(capture.map(|capture| capture.graph)),
        }
    }

    pub fn record_event(&mut self, event: Handle, stream: Stream) -> Result {
        self.stream_context(stream).and(self.owner(Resource::Event, event))?;
        self.captures.iter_mut().for_each(|capture| capture.events.retain(|recorded| *recorded != event));
        self.capture_of(stream).into_iter().for_each(|capture| capture.events.push(event));
        self.order.record(event, stream);
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: Stream, event: Handle) -> Result {
        self.stream_context(stream).and(self.owner(Resource::Event, event))?;
        if let Some(capture) = self.captures.iter_mut().find(|capture| capture.events.contains(&event)) {
            capture.streams.extend(identity(stream));
        }
        self.order.wait(stream, event);
        Ok(())
    }

    pub fn query_event(&mut self, event: Handle) -> Result {
        self.owner(Resource::Event, event)?;
        self.invalidate(|capture| capture.events.contains(&event)).map_err(|_| Error::CapturedEvent)
    }

    /// For a call that is unsafe during a capture: refuses it, and invalidates the capture.
    pub fn forbid_during_capture(&mut self) -> Result {
        let own_mode = if Fault::StrictCapture.is_on() { CaptureMode::Global } else { THREAD_MODE.get() };
        self.invalidate(|capture| match (capture.mode, own_mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == this_thread(),
        })
    }

    /// Waiting for captured work is an error in any mode and from any thread. `None` stands for
    /// all of the context's streams.
    pub fn forbid_waiting(&mut self, context: Handle, stream: Option<Stream>) -> Result {
        let includes = |capture: &Capture, stream| {
            identity(stream).is_some_and(|stream| capture.streams.contains(&stream))
        };
        self.invalidate(|capture| {
            capture.context == context && stream.is_none_or(|stream| includes(capture, stream))
        })
    }

    fn invalidate(&mut self, is_hit: impl Fn(&Capture) -> bool) -> Result {
        let mut outcome = Ok(());
        for capture in self.captures.iter_mut().filter(|capture| is_hit(capture)) {
            capture.is_invalidated = true;
            outcome = Err(Error::CaptureUnsupported);
        }
        outcome
    }

    fn capture_of(&mut self, stream: Stream) -> Option<&mut Capture> {
        let stream = identity(stream)?;
        self.captures.iter_mut().find(|capture| capture.streams.contains(&stream))
    }
}

//! Tags and steps: what a program says its allocations are for.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use vramtrace_format::StepId;
use vramtrace_recorder::capture::scope::ScopeState;
use vramtrace_recorder::capture::scope::thread::{self, Ticket};
use vramtrace_recorder::labels::in_force::Labels;
use vramtrace_recorder::labels::tags;
use vramtrace_recorder::linked::is_on;

use crate::scoped::Scoped;

/// Returns the current scope with one more tag. Allocations get the tag once you enter that scope.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let _loading = vramtrace::tag("phase", "load").enter();
/// let weights = stream.alloc_zeros::<u8>(1000)?;
///
/// let stats = vramtrace::stats()?;
/// assert_eq!(stats.devices[0].tag("phase", "load").map(|tag| tag.allocated_bytes), Some(1000));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// An inner value replaces an outer one with the same key. The first 64 values of each key are counted
/// separately, and all later ones together as `(other)`, so tagging with request IDs cannot use up
/// memory. Text is cut at 128 bytes. Tags are stored in the file, so keep prompts and secrets out of
/// them.
#[inline]
pub fn tag(key: &str, value: impl Display) -> Scope {
    if is_on() { Scope::current().tag(key, value) } else { Scope(None) }
}

/// Begins a unit of work, such as a request, a batch or a token, inside the current scope.
///
/// The step ends when the last clone of its [`Scope`] is dropped, and the steps inside it have ended.
/// For each name, the report gives the peak and the growth per step, and the lines whose blocks were
/// still live when their step ended. A program can use 15 names.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// for prompt_tokens in [100, 2000] {
///     let _request = vramtrace::step("request").enter();
///     let kv_cache = stream.alloc_zeros::<f32>(prompt_tokens * 1024)?;
///     for _ in 0..16 {
///         let _token = vramtrace::step("token").enter();
///         let logits = stream.alloc_zeros::<f32>(32_000)?;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn step(name: &'static str) -> Scope {
    if is_on() { Scope::current().step(name) } else { Scope(None) }
}

/// Some tags, and perhaps a step, to put on allocations.
///
/// A scope does nothing until it is used: [`enter`](Self::enter) it in plain code, [`wrap`](Self::wrap)
/// a future in it, or send it to another thread and [`run`](Self::run) the work there. Clones are
/// cheap.
///
/// Scopes nest as they are entered, wherever they were made: the inner one keeps the outer one's
/// other tags, and its step if it has none of its own.
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let (jobs, queue) = std::sync::mpsc::channel::<(vramtrace::Scope, usize)>();
/// let engine = std::thread::spawn(move || {
///     queue.iter().map(|(scope, size)| scope.run(|| stream.alloc_zeros::<u8>(size))).collect::<Vec<_>>()
/// });
///
/// let _handler = vramtrace::tag("route", "/embed").enter();
/// jobs.send((vramtrace::Scope::current(), 512))?;
/// drop(jobs);
///
/// let outputs = engine.join().unwrap();
/// assert_eq!(vramtrace::stats()?.devices[0].tag("route", "/embed").unwrap().allocated_bytes, 512);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "a scope tags nothing until `enter`, `run` or `wrap` is called"]
pub struct Scope(
    /// `None` if nothing was recording when the scope was made.
    pub(crate) Option<ScopeState>,
);

impl Scope {
    /// The innermost scope that this thread, or the future that it is polling, has entered.
    #[inline]
    pub fn current() -> Self {
        Self(is_on().then(|| thread::innermost().unwrap_or_default()))
    }

    /// A scope with no tags and no step, for work that does not belong to what started it. Nor does it
    /// inherit any from the scope that it is entered in.
    #[inline]
    pub fn root() -> Self {
        Self(is_on().then(ScopeState::root))
    }

    /// This scope with one more [`tag`].
    #[inline]
    pub fn tag(mut self, key: &str, value: impl Display) -> Self {
        if let Some(state) = &mut self.0 {
            state.add_tag(key, &value);
        }
        self
    }

    /// Begins a [`step`] inside this scope. Tags added before this call also describe the step itself:
    /// the report shows them for the step with the highest peak.
    #[inline]
    pub fn step(mut self, name: &'static str) -> Self {
        if let Some(state) = &mut self.0 {
            state.begin_step(name);
        }
        self
    }

    /// Makes this the thread's current scope, until the guard is dropped.
    ///
    /// Hold the guard across an `.await` only inside a future that [`wrap`](Self::wrap) has wrapped.
    /// Otherwise the thread's other tasks would get its tags.
    #[inline]
    pub fn enter(self) -> Entered {
        let ticket = self.0.map(thread::enter_with_guard);
        Entered { ticket, stays_on_its_thread: PhantomData }
    }

    /// Runs `work` in this scope.
    #[inline]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.clone().enter();
        work()
    }

    /// Runs `future` in this scope, on whichever threads poll it. Other tasks on those threads are not
    /// affected.
    ///
    /// ```
    /// # vramtrace_doctest::on_simulator();
    /// # let _recording = vramtrace::builder().start()?;
    /// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
    /// let request = vramtrace::tag("route", "/generate").step("request").wrap(async move {
    ///     tokio::task::yield_now().await;
    ///     stream.alloc_zeros::<u8>(64)
    /// });
    /// let output = tokio::runtime::Runtime::new()?.block_on(async { tokio::spawn(request).await })??;
    ///
    /// assert_eq!(vramtrace::stats()?.devices[0].tag("route", "/generate").unwrap().allocated_bytes, 64);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn wrap<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scoped::new(self.0, future.into_future())
    }

    pub(crate) fn labels(&self) -> Labels {
        self.0.as_ref().map(ScopeState::labels).unwrap_or_default()
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Labels { tags, step } = self.labels();
        let tags: Vec<_> = tags::describe(tags).iter().map(ToString::to_string).collect();
        formatter
            .debug_struct("Scope")
            .field("tags", &tags)
            .field("in_step", &(step != StepId::NONE))
            .finish()
    }
}

/// A guard that keeps a [`Scope`] current. The guard is not `Send`, so a task that could move to
/// another thread while holding it does not compile.
///
/// ```compile_fail
/// tokio::spawn(async {
///     let _entered = vramtrace::tag("route", "/generate").enter();
///     tokio::task::yield_now().await;
/// });
/// ```
#[derive(Debug)]
#[must_use = "the scope is left when this is dropped: bind it, as in `let _entered = …`"]
pub struct Entered {
    ticket: Option<Ticket>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            thread::leave(ticket);
        }
    }
}

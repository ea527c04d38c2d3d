//! Work that is too slow for a frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};

/// Starts threads, and wakes the window when one is done.
#[derive(Clone)]
pub struct Workers {
    context: egui::Context,
    started: Arc<AtomicU64>,
    ended: Arc<AtomicU64>,
}

impl Workers {
    pub fn new(context: egui::Context) -> Self {
        Self { context, started: Arc::default(), ended: Arc::default() }
    }

    /// How many have been started, if none is still running.
    pub fn idle_count(&self) -> Option<u64> {
        let started = self.started.load(Ordering::Acquire);
        (self.ended.load(Ordering::Acquire) == started).then_some(started)
    }

    fn spawn<V: Send + 'static>(&self, work: impl FnOnce() -> V + Send + 'static) -> Receiver<V> {
        struct Finish(Workers);
        impl Drop for Finish {
            fn drop(&mut self) {
                self.0.ended.fetch_add(1, Ordering::AcqRel);
                self.0.context.request_repaint();
            }
        }
        self.started.fetch_add(1, Ordering::AcqRel);
        let ((sender, receiver), finish) = (mpsc::channel(), Finish(self.clone()));
        std::thread::spawn(move || {
            let _finish = finish;
            // Nobody may be waiting any more.
            let _ = sender.send(work());
        });
        receiver
    }
}

/// The answer to the latest question. One is worked on at a time, and the last answer stays
/// meanwhile, so that nothing flickers.
pub struct Job<K, V> {
    done: Option<(K, Option<Arc<V>>)>,
    running: Option<(K, Receiver<V>)>,
}

impl<K, V> Default for Job<K, V> {
    fn default() -> Self {
        Self { done: None, running: None }
    }
}

impl<K: PartialEq, V: Send + 'static> Job<K, V> {
    /// The newest answer, which is to an earlier `key` while [`is_running`](Self::is_running).
    pub fn get(
        &mut self,
        workers: &Workers,
        key: K,
        work: impl FnOnce() -> V + Send + 'static,
    ) -> Option<Arc<V>> {
        if let Some((asked, receiver)) = self.running.take() {
            match receiver.try_recv() {
                Ok(value) => self.done = Some((asked, Some(Arc::new(value)))),
                // It panicked, and would again.
                Err(TryRecvError::Disconnected) => self.done = Some((asked, None)),
                Err(TryRecvError::Empty) => self.running = Some((asked, receiver)),
            }
        }
        if self.running.is_none() && self.key() != Some(&key) {
            self.running = Some((key, workers.spawn(work)));
        }
        self.done.as_ref()?.1.clone()
    }

    /// The question that the newest answer is to.
    pub fn key(&self) -> Option<&K> {
        self.done.as_ref().map(|(key, _)| key)
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }
}

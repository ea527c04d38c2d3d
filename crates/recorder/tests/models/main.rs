//! Checks the lock-free parts under loom, which tries their threads' interleavings and the stale values
//! that their orderings allow.
//!
//! The files of `src` are compiled here as they are. They find loom behind `crate::sync` and `crate::os`.

#![cfg(can_record)]

mod alarm;
mod intake;
mod lifecycle;
mod os;
mod sampling;
mod sync;

#[allow(dead_code)]
#[path = "../../src/labels"]
mod labels {
    pub mod in_force;
    pub mod step_names;
}

#[path = "../../src/phase.rs"]
mod phase;

#[allow(dead_code)]
#[path = "../../src/session"]
mod session {
    pub mod alarm;
    pub mod intake {
        use crate::os as clock;
        pub mod position;
        pub mod queue;
        pub mod raw;
        pub mod ring;
        pub mod work;
    }
    pub mod sampling {
        pub mod changes;
    }
}

/// Tries every run in which threads are preempted at most `preemptions` times.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(model);
}

/// Runs `work` on a thread of its own.
fn spawn<S: 'static, T: 'static>(
    shared: &std::rc::Rc<S>,
    work: impl FnOnce(&S) -> T + 'static,
) -> loom::thread::JoinHandle<T> {
    let shared = shared.clone();
    loom::thread::spawn(move || work(&shared))
}

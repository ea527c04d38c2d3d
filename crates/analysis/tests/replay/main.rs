//! Replays made-up events: heaps and coverage, marks, and the walk.

mod heaps;
mod marks;
mod support;
mod walk;

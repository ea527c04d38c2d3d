//! The exit from a signal handler, often enough to meet a rare moment.

use crate::exits::*;

#[test]
#[ignore = "takes a while: the conformance suite runs it"]
fn five_hundred_exits_from_a_signal_handler_never_hang() {
    const THREADS: u32 = 4;
    let run = |first: u32| {
        let (lab, seeds) = (lab(), |count| (first..count).step_by(THREADS as usize));
        exit_at_any_moment(&lab, LINKED, seeds(40));
        exit_at_any_moment(&lab, LAUNCHED, seeds(500))
    };
    let complete: usize = std::thread::scope(|threads| {
        let running: Vec<_> = (0..THREADS).map(|first| threads.spawn(move || run(first))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{complete} of 500 recordings are complete");
    assert!(complete >= 490, "{complete}");
}

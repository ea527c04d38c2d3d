//! The exit from a signal handler, often enough to meet a rare moment.

use crate::exits::*;

#[test]
#[ignore = "takes a while: the conformance suite runs it"]
fn five_hundred_exits_from_a_signal_handler_never_hang() {
    let run = |part: u32| {
        let (lab, seeds) = (lab(), |count| part * count..(part + 1) * count);
        exit_at_any_moment(&lab, "exits_linked", seeds(10));
        exit_at_any_moment(&lab, "exits", seeds(125))
    };
    let complete: usize = std::thread::scope(|threads| {
        let parts = [0, 1, 2, 3].map(|part| threads.spawn(move || run(part)));
        parts.into_iter().map(|part| part.join().unwrap()).sum()
    });
    println!("{complete} of 500 recordings are complete");
    assert!(complete >= 490, "{complete}");
}

//! Only `conformance/run --all` runs these.

use crate::stress;

#[test]
#[ignore = "takes minutes: `conformance/run --all` runs it"]
fn the_stress_test_passes_with_many_seeds() {
    const THREADS: usize = 4;
    std::thread::scope(|threads| {
        for first in 0..THREADS {
            // Neighbouring seeds are of different kinds, and each thread gets every kind.
            let seeds = stress::seeds(0..400).filter(move |seed| *seed as usize / 8 % THREADS == first);
            threads.spawn(move || stress::run(seeds));
        }
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "takes minutes: `conformance/run --all` runs it"]
fn a_busy_process_outlives_500_attaches() {
    crate::attach::harmless::attach_and_detach(500);
}

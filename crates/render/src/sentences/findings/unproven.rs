//! Why the report neither finds a leak nor rules one out.

use vramtrace_analysis::{Failure, Lack};
use vramtrace_text::words::bytes;

use super::Wording;

pub fn lack(lack: &Lack) -> Wording {
    match lack {
        Lack::Allocations => Wording::new("The process allocated nothing on a GPU while it was recorded.".to_owned())
            .with(["It was idle, or it reuses memory that it had before, where a leak would not show.".to_owned()])
            .next("Attach while it serves requests, and for as long as nvidia-smi needs to show growth."),
        Lack::Repetition => Wording::new("The run is too short to show a leak: the program did not repeat its work often enough.".to_owned())
            .with(["The layers of one pass through a model do not count as repetitions.".to_owned()])
            .next("Record at least 8 requests or training steps, and better a few dozen."),
        Lack::RepetitionSince(site, kept) => Wording::new(format!(
            "Too early to rule out a leak: {} kept {} near the end of the run, and too little work came after that.",
            site.label(), bytes(*kept)
        ))
        .next("Record at least 8 more requests or training steps after that line has run."),
        Lack::Readings { has_any } => Wording::new(format!(
            "No line keeps growing, but there are {} NVML readings to rule out growth that no allocation call shows.",
            if *has_any { "too few" } else { "no" }
        ))
        .next(match has_any {
            true => "Record for a few seconds at least.",
            false => "Run vramtrace doctor to see why NVML gives no figures.",
        }),
    }
}

pub fn failed_run(failure: Failure) -> Wording {
    let how = match failure {
        Failure::ExitCode(code) => format!("exited with {code}"),
        Failure::Signal(signal) => format!("was killed by signal {signal}"),
    };
    Wording::new(format!("The program failed: it {how}. This run cannot rule out a leak."))
        .next("See the program's own output for the cause, and record a run that succeeds.")
}

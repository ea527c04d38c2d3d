//! What has to be said under a ledger.

use vramtrace_analysis::{Ledger, ProcessFigure};
use vramtrace_text::words::bytes;

pub const OUTSIDE_FRAMEWORK: &str =
    "nvidia-smi also shows the context and other libraries' memory, which the snapshot lacks.";

/// How the process's share was worked out, unless NVML listed it.
pub fn process_share(ledger: &Ledger) -> Option<String> {
    match ledger.process_figure {
        ProcessFigure::Listed | ProcessFigure::Unknown => None,
        ProcessFigure::SinceListing => Some(
            "Listing processes is slow, so what the card gained after the last listing is counted as this process's."
                .to_owned(),
        ),
        ProcessFigure::SinceStart => Some(
            "NVML has no figure for this process, so everything that the card gained after the process started is \
             counted as the process's."
                .to_owned(),
        ),
        ProcessFigure::WithoutContexts => Some(format!(
            "NVML has no figure for this process, and was first read after the process had made its context. So \
             that context cannot be told from other processes: together they take {}.",
            bytes(ledger.contexts_and_others?)
        )),
    }
}

pub fn managed(ledger: &Ledger) -> Option<String> {
    (ledger.managed_bytes.0 > 0).then(|| {
        format!(
            "The live allocations leave out {} of managed memory, which the driver moves between the host and the \
             card. NVML counts what is on the card under no process.",
            bytes(ledger.managed_bytes)
        )
    })
}

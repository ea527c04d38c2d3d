//! Settings from code.

use std::path::Path;
use std::time::Duration;

use vramtrace_format::Bytes;
use vramtrace_recorder::settings::{self, Settings};

use crate::errors::StartError;
use crate::recording::Recording;

/// Returns a [`Builder`], with which to configure a recording and start it.
///
/// ```
/// use vramtrace::Trigger;
///
/// # vramtrace_doctest::on_simulator();
/// let _recording = vramtrace::builder()
///     .output("server.vram")
///     .max_size(256 << 20)
///     .snapshot_on(Trigger::OutOfMemory)
///     .snapshot_on(Trigger::CardPercent(90))
///     .start()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn builder() -> Builder {
    Builder::default()
}

/// The settings of a recording.
///
/// Environment variables override the builder, so whoever runs the program can change a setting without
/// rebuilding it.
///
/// | Variable | Example | Overrides |
/// |---|---|---|
/// | `VRAMTRACE_ENABLED` | `0`, `1` | [`enabled`](Self::enabled) |
/// | `VRAMTRACE_OUTPUT` | `/data/server.vram` | [`output`](Self::output) |
/// | `VRAMTRACE_MAX_SIZE` | `256MiB`, `none` | [`max_size`](Self::max_size) |
/// | `VRAMTRACE_MAX_MEMORY` | `128MiB` | [`max_memory`](Self::max_memory) |
/// | `VRAMTRACE_SNAPSHOT_ON` | `oom,usr2,90%,70GiB`, `none` | [`snapshot_on`](Self::snapshot_on) |
/// | `VRAMTRACE_SNAPSHOT_INTERVAL` | `5min` | [`snapshot_interval`](Self::snapshot_interval) |
/// | `VRAMTRACE_USES` | `0`, `1` | [`uses`](Self::uses) |
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is recorded until `start` is called"]
pub struct Builder(Settings);

impl Builder {
    /// With `false`, nothing is hooked, loaded or written, unless `VRAMTRACE_ENABLED=1`.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.0.enabled = enabled;
        self
    }

    /// The file to record to. Without a file you still get the live figures, and a
    /// [`snapshot`](crate::snapshot) has every total but no individual events.
    pub fn output(mut self, path: impl AsRef<Path>) -> Self {
        self.0.output = Some(path.as_ref().to_owned());
        self
    }

    /// Caps the disk space that the recording, its earlier runs and its automatic snapshots take
    /// together. The default is 1 GiB, the minimum is 1 MiB, and `None` means no cap.
    ///
    /// When the cap is reached, the oldest events are dropped, but every figure is kept: counts, live
    /// blocks, the peak with its holders, the first failure, and the history that leaks are judged by.
    /// Earlier runs lose their events too, and are deleted only if that is not enough.
    pub fn max_size(mut self, bytes: impl Into<Option<u64>>) -> Self {
        (self.0.max_size, self.0.has_chosen_max_size) = (bytes.into().map(Bytes), true);
        self
    }

    /// The budget for the host memory that the recorder takes. The default is 512 MiB, which has room for
    /// three million live blocks, and the minimum is 32 MiB.
    ///
    /// Past the budget the recorder keeps less detail, and the report says what is missing. Once there
    /// have been too many live blocks, the live figures are [unavailable](crate::Unavailable::OverMemoryBudget).
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.0.max_memory = settings::MemoryBudget(Bytes(bytes));
        self
    }

    /// With `true`, also records which blocks each kernel, copy and fill uses. The report then says which
    /// changes would lower the peak, such as dropping a tensor sooner, and by how much.
    ///
    /// That needs every event, so record a few requests to an [`output`](Self::output) that stays below
    /// its cap. Each launch then takes a stack, as an allocation does.
    pub fn uses(mut self, uses: bool) -> Self {
        self.0.uses = uses;
        self
    }

    /// Also writes a snapshot beside the output whenever `trigger` fires, with a name such as
    /// `server.oom-1.vram`. Call this once for each trigger that you want. At most eight snapshots are
    /// kept.
    pub fn snapshot_on(mut self, trigger: Trigger) -> Self {
        self.0.triggers.push(match trigger {
            Trigger::OutOfMemory => settings::Trigger::OutOfMemory,
            Trigger::AllocatedBytes(bytes) => settings::Trigger::AllocatedBytes(bytes),
            Trigger::CardPercent(percent) => settings::Trigger::CardPercent(percent),
            Trigger::Sigusr1 => settings::Trigger::Sigusr1,
            Trigger::Sigusr2 => settings::Trigger::Sigusr2,
        });
        self
    }

    /// The minimum time between two out-of-memory snapshots, and between two threshold snapshots. The
    /// default is a minute.
    pub fn snapshot_interval(mut self, interval: Duration) -> Self {
        self.0.snapshot_interval = interval;
        self
    }

    /// Starts recording. See [`start`](crate::start) for when to call this, and what happens to an
    /// existing file.
    ///
    /// # Errors
    ///
    /// As for [`start`](crate::start), and for an invalid setting.
    pub fn start(self) -> Result<Recording, StartError> {
        Recording::begin(self.0).map_err(StartError::new)
    }
}

/// A reason to write a snapshot.
///
/// A threshold fires once, and again only after the level has been 5% below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// The driver refused an allocation. The failing call waits up to a second for the snapshot to be
    /// written.
    OutOfMemory,
    /// The process's allocations on one device reached this many bytes.
    AllocatedBytes(u64),
    /// A card was this many percent full, counting all the processes on it.
    CardPercent(u8),
    /// The process got `SIGUSR1`. If the program has its own handler for that signal, the handler
    /// stays, a warning is printed and no snapshot is taken.
    Sigusr1,
    /// The process got `SIGUSR2`. The program's own handler stays, as for `SIGUSR1`.
    Sigusr2,
}

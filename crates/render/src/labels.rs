//! What things are called, in every front end.

use std::borrow::Cow;

use vramtrace_analysis::against::{self, RowName};
use vramtrace_analysis::check::Status;
use vramtrace_analysis::log::{ProcessLog, Track};
use vramtrace_analysis::{Basis, CachingAllocator, Entry, FindingKind, HeapName, SavingKind, Verdict};
use vramtrace_format::{Framework, ObjectKind};

pub trait Label {
    /// As it stands inside a sentence, unless it is only ever a heading. It may hold users' text.
    fn label(&self) -> Cow<'static, str>;
}

/// For the start of a sentence or a heading.
pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

macro_rules! fixed_labels {
    ($($kind:ty { $($variant:ident => $label:literal,)* })*) => {$(
        impl Label for $kind {
            fn label(&self) -> Cow<'static, str> {
                Cow::Borrowed(match self { $(Self::$variant => $label,)* })
            }
        }
    )*};
}

fixed_labels! {
    Verdict {
        Growing => "growing",
        Inconclusive => "inconclusive",
        Plateau => "plateau",
        OneOff => "one-off",
    }
    Entry {
        LiveAllocations => "live allocations",
        Rounding => "rounding to pages",
        PoolIdle => "pools, reserved but idle",
        GraphMemory => "graph memory, idle",
        Contexts => "context and libraries",
        Code => "code, loaded later",
        Earlier => "before the recording",
        Managed => "managed, on the card",
        DriverReserved => "reserved by the driver",
        OtherProcesses => "other processes",
        Unexplained => "unexplained",
    }
    Basis {
        Measured => "measured",
        Inferred => "inferred",
        Remainder => "what is left",
        Unknown => "",
    }
    against::Basis {
        Tags => "tagged",
        Lifetimes => "inferred",
        Ledger => "",
    }
    Track {
        Memory => "memory used",
        Utilisation => "utilisation",
        Temperature => "temperature",
        Power => "power",
        Processes => "memory of the listed processes",
    }
    ObjectKind {
        Context => "context",
        GraphExecutable => "graph executable",
        Stream => "stream",
        Module => "module",
        Event => "event",
        GreenContext => "green context",
        MemoryPool => "memory pool",
        UnmappedHandle => "unmapped handle",
        Import => "import",
    }
    SavingKind {
        NeverUsed => "never used",
        FreedLate => "freed late",
        AllocatedEarly => "allocated early",
        IdleAcrossPeak => "idle across the peak",
    }
    Status {
        Suppressed => "suppressed",
        Passed => "passed",
        Undecided => "UNDECIDED",
        Failed => "FAILED",
    }
    FindingKind {
        OutOfMemory => "Out of memory",
        FailedFrees => "Failed frees",
        Leak => "Leak",
        UnexplainedGrowth => "Unexplained growth",
        DeviceGrowth => "Memory grows",
        ObjectGrowth => "Driver objects pile up",
        HostGrowth => "Host memory grows",
        RecoveredOutOfMemory => "Out of memory, recovered",
        FreesOnAnotherStream => "Frees on another stream",
        FragmentedPool => "Fragmented pool",
        PoolChurn => "Pool regrows",
        Savings => "Savings",
        IdlePool => "Idle pool",
        IdleGraphMemory => "Idle graph memory",
        SpareContexts => "Spare contexts",
        Inconclusive => "Inconclusive",
        ClosedSlabs => "Cannot tell",
        NoLeaks => "No leaks",
        RunFailed => "The program failed",
        ContextRemains => "The context remains",
        Peak => "Peak",
    }
}

impl Label for HeapName {
    fn label(&self) -> Cow<'static, str> {
        match self {
            Self::Tensors(framework, index) => {
                format!("{}'s tensors on GPU {}", framework.name(), index.0).into()
            }
            Self::Gpu(index) => format!("GPU {}", index.0).into(),
            Self::PinnedHost => "pinned host memory".into(),
            Self::Imported => "imported memory".into(),
            Self::UnknownDevice => "an unknown device".into(),
            Self::SubAllocator(Some(name)) => format!("sub-allocator {name}").into(),
            Self::SubAllocator(None) => "an unnamed sub-allocator".into(),
        }
    }
}

impl Label for CachingAllocator {
    fn label(&self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Of(Framework::PyTorch) => "PyTorch's caching allocator",
            Self::Of(Framework::Cubecl) => "cubecl's memory pool",
            Self::Of(Framework::Ggml) => "ggml's allocator",
            Self::Of(Framework::OnnxRuntime) => "ONNX Runtime's arena",
            Self::OfPinnedMemory => "the framework's cache of pinned memory",
            Self::CuPy => "CuPy's memory pool",
            Self::Xla => "XLA's allocator",
            Self::Rmm => "RMM's memory pool",
        })
    }
}

impl Label for ProcessLog {
    fn label(&self) -> Cow<'static, str> {
        let name = self.name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        format!("process {}{name}", self.pid).into()
    }
}

impl Label for RowName {
    fn label(&self) -> Cow<'static, str> {
        match self {
            Self::Subject(subject) => subject.to_string().into(),
            Self::Leaks => "leaks".into(),
            Self::Untagged => "not tagged".into(),
            Self::CublasWorkspaces => "cuBLAS workspaces".into(),
            Self::UnusedKvBudget => "KV budget, unused".into(),
            Self::Refused => "refused, above the peak".into(),
            Self::BesideTensors => "slabs beyond the tensors".into(),
            Self::Ledger(entry) => entry.label(),
            Self::Requested => "requested".into(),
            Self::WholeProcess => "the whole process".into(),
        }
    }
}

//! The word that stands for each value of an enum.

use vramtrace_analysis::check::{Check, Status};
use vramtrace_analysis::{
    Basis, Cause, Confirmation, Doubt, Entry, FindingKind, SavingKind, Unlogged, Unseen, Verdict, against,
};
use vramtrace_estimate::{Certainty, Component};
use vramtrace_format::ObjectKind;

pub trait Code {
    fn code(self) -> &'static str;
}

macro_rules! codes {
    ($($kind:ty { $($variant:ident => $code:literal,)* })*) => {$(
        impl Code for $kind {
            fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }
        }
    )*};
}

codes! {
    FindingKind {
        OutOfMemory => "out_of_memory",
        FailedFrees => "failed_frees",
        Leak => "leak",
        UnexplainedGrowth => "unexplained_growth",
        DeviceGrowth => "device_growth",
        ObjectGrowth => "object_growth",
        HostGrowth => "host_growth",
        RecoveredOutOfMemory => "recovered_out_of_memory",
        FreesOnAnotherStream => "frees_on_another_stream",
        FragmentedPool => "fragmented_pool",
        PoolChurn => "pool_churn",
        Savings => "savings",
        IdlePool => "idle_pool",
        IdleGraphMemory => "idle_graph_memory",
        SpareContexts => "spare_contexts",
        Inconclusive => "inconclusive",
        NoLeaks => "no_leaks",
        ClosedSlabs => "only_slabs_visible",
        RunFailed => "run_failed",
        ContextRemains => "context_remains",
        Peak => "peak",
    }
    Verdict {
        Growing => "growing",
        Inconclusive => "inconclusive",
        Plateau => "plateau",
        OneOff => "one-off",
    }
    Doubt {
        TooFewSteps => "too_few_steps",
        JustBegan => "just_began",
        JustStopped => "just_stopped",
        Slowing => "slowing",
        LikeLoading => "like_loading",
        LikeOneRequest => "like_one_request",
        WithinOneStep => "within_one_step",
        LikeOnePass => "like_one_pass",
        LikeCache => "like_cache",
        LikeLoad => "like_load",
        ReplacesEarlier => "replaces_earlier",
        Stopped => "stopped",
        ReadAgain => "read_again",
    }
    SavingKind {
        NeverUsed => "never_used",
        FreedLate => "freed_late",
        AllocatedEarly => "allocated_early",
        IdleAcrossPeak => "idle_across_peak",
    }
    Unseen {
        UnknownCall => "unknown_call",
        Uploaded => "uploaded",
        Stored => "stored",
        Described => "described",
        Exported => "exported",
        Captured => "captured",
        OtherStream => "other_stream",
        Managed => "managed",
        NoAddress => "no_address",
        Interrupted => "interrupted",
    }
    Unlogged {
        Incomplete => "incomplete",
        TooLong => "too_long",
        NotFollowed => "not_followed",
    }
    Confirmation {
        Confirmed => "confirmed",
        InsidePool => "inside_pool",
        TooSmall => "too_small",
        NotConfirmed => "not_confirmed",
        Unknown => "unknown",
    }
    Cause {
        HugeRequest => "huge_request",
        Leak => "leak",
        StillGrowing => "still_growing",
        StrandedBuffers => "stranded_buffers",
        Burst => "burst",
        Contexts => "contexts",
        Earlier => "earlier",
        OtherStream => "other_stream",
        Managed => "managed",
        IdlePool => "idle_pool",
        Fragmentation => "fragmentation",
        GraphMemory => "graph_memory",
        Neighbour => "neighbour",
        Unexplained => "unexplained",
        WorkingSet => "working_set",
        Unknown => "unknown",
    }
    Entry {
        LiveAllocations => "live_allocations",
        Rounding => "rounding",
        PoolIdle => "pool_idle",
        GraphMemory => "graph_memory",
        Contexts => "contexts",
        Code => "code",
        Earlier => "earlier",
        Managed => "managed",
        DriverReserved => "driver_reserved",
        OtherProcesses => "other_processes",
        Unexplained => "unexplained",
    }
    Basis {
        Measured => "measured",
        Inferred => "inferred",
        Remainder => "remainder",
        Unknown => "unknown",
    }
    ObjectKind {
        Context => "context",
        GraphExecutable => "graph_executable",
        Stream => "stream",
        Module => "module",
        Event => "event",
        GreenContext => "green_context",
        UnmappedHandle => "unmapped_handle",
        MemoryPool => "memory_pool",
        Import => "import",
    }
    Status {
        Suppressed => "suppressed",
        Passed => "passed",
        Undecided => "undecided",
        Failed => "failed",
    }
    Check {
        Recording => "recording",
        Peak => "peak",
        TagPeak => "tag_peak",
        Leaks => "leaks",
        Growth => "growth",
        StepPeak => "step_peak",
        StepGrowth => "step_growth",
    }
    against::Meaning {
        Demand => "demand",
        LowerBound => "lower_bound",
        Budget => "budget",
    }
    against::Basis {
        Tags => "tags",
        Lifetimes => "lifetimes",
        Ledger => "ledger",
    }
    Component {
        Weights => "weights",
        Kv => "kv",
        Activations => "activations",
        Buffers => "buffers",
        Context => "context",
    }
    Certainty {
        Exact => "exact",
        Approximate => "approximate",
        AtLeast => "at_least",
    }
    vramtrace_estimate::Verdict {
        Fits => "fits",
        TooClose => "too_close",
        DoesNotFit => "does_not_fit",
        Unknown => "unknown",
    }
}

//! Ways for the driver to misbehave, which a self-test has to notice.

use std::sync::LazyLock;

const VARIABLE: &str = "VRAMTRACE_SIM_FAULT";

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// NVML shows half of what each process has.
    HalvedProcesses,
    /// A pool reports half of what it has reserved and used.
    HalvedPools,
    /// The relaxed mode does not exempt a thread from a capture's rules.
    StrictCapture,
}

impl Fault {
    pub fn is_on(self) -> bool {
        static CHOSEN: LazyLock<Option<Fault>> = LazyLock::new(|| match &*std::env::var(VARIABLE).ok()? {
            "halved-processes" => Some(Fault::HalvedProcesses),
            "halved-pools" => Some(Fault::HalvedPools),
            "strict-capture" => Some(Fault::StrictCapture),
            other => {
                eprintln!("vramtrace simulator: {VARIABLE} cannot be {other:?}, so there is no fault");
                None
            }
        });
        *CHOSEN == Some(self)
    }

    pub fn halve(self, figure: u64) -> u64 {
        if self.is_on() { figure / 2 } else { figure }
    }
}
